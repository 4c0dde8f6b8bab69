"""The layout of a CSV or TSV file.

DuckDB's sniffer may skip rows or take data for the header. There is no need to guess: the header
is the first line that names the columns asked for, and the separator is the one that shows them.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from gpumetrics._command import sql, staging
from gpumetrics._command.errors import BadFileError, BadRowError
from gpumetrics._command.request import Request
from gpumetrics._command.scan import Scan, Shape
from gpumetrics._command.spelling import is_total, matching, shown

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
_LONGEST_LINE = 2_000_000
_SAMPLED_ROWS = 1_000
# So many columns that were not asked for help to tell blank rows and totals from data.
_GLANCED_COLUMNS = 10
# Counting lines is far slower than reading them with DuckDB.
_MOST_RECOUNTED = 1_000_000


@dataclass(frozen=True)
class Delimited:
    path: str
    separator: str
    header: list[str]
    title_lines: int

    @classmethod
    def find(cls, path: str, request: Request) -> Self:
        """If no line names every column, the one that is most like a header."""
        csv.field_size_limit(_LONGEST_LINE)
        with open(path, encoding="utf-8-sig") as text:
            lines = [text.readline(_LONGEST_LINE) for _ in range(_MOST_TITLE_LINES + 1)]
        best, best_merit = None, (0, -1)
        for start in (number for number, line in enumerate(lines) if line.strip()):
            for separator in _SEPARATORS:
                cells = next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True))
                named = sum(bool(matching(name, cells)) for name in request.columns)
                if named == len(request.columns):
                    return cls(path, separator, cells, start)
                merit = named, sum(cell[:1].isalpha() for cell in cells)
                if merit > best_merit:
                    best, best_merit = cls(path, separator, cells, start), merit
        if best is None:
            raise BadFileError("is empty.")
        return best

    def scan(self, request: Request, scratch: str, careful: bool) -> Scan:
        """A careful one is slower, but takes mixed line ends and line breaks within cells."""
        places = request.locate(self.header)
        sample = [cells for _, cells in islice(self._rows(), _SAMPLED_ROWS) if any(cells)]
        label, numbers = places[request.label], [places[name] for name in request.numbers]
        width = len(self.header)
        others = sorted(set(range(width)) - {label, *numbers})[:_GLANCED_COLUMNS]
        # Only padding is NULL, so the last column shows a short row and one more shows a long one.
        last = max(place for place, name in enumerate(self.header) if name.strip() or not place)
        trailing_separator = all(cells[width:] == [""] for cells in sample)
        cells = ", ".join(f"c{place}" for place in {*places.values(), *others, last, width})
        shape = rf"""CASE
            WHEN coalesce(c{label}, '') < '!' AND regexp_full_match(concat({cells}), '\s*')
                THEN {Shape.BLANK}
            WHEN c{last} IS NULL THEN {Shape.SHORT}
            WHEN c{width} {"<> ''" if trailing_separator else "IS NOT NULL"} THEN {Shape.LONG}
            ELSE {Shape.WHOLE} END"""
        first_filled = " ".join(f"WHEN c{place} > '' THEN c{place}" for place in others)
        path = self._bare_copy(scratch) if careful or self.title_lines else self.path
        table = f"""read_csv({sql.file(path)}, auto_detect = false, hive_partitioning = false,
            compression = 'none', delim = '{self.separator}', quote = '"', escape = '"',
            header = true, strict_mode = true, parallel = {not careful},
            null_padding = true, nullstr = chr(10), allow_quoted_nulls = false,
            columns = {sql.text_columns(sql.aliases(width + 1))})"""
        decimal = self._decimal([row[at] for row in sample for at in numbers if at < len(row)])
        caption = f"CASE {first_filled} END" if others else None
        return Scan(table, places, decimal=decimal, shape=shape, caption=caption)

    def pinpoint(self, error: BadRowError) -> BadRowError:
        """The error with its line, and with better advice if that line holds totals."""
        rows = self._rows() if error.row < _MOST_RECOUNTED else iter(())
        line, cells = next(islice(rows, error.row, None), (None, []))
        for name, cell in zip(self.header, cells, strict=False):
            if is_total(cell):
                advice = f"{shown(cell)} in column {shown(name)} suggests a totals row. Remove it."
                return replace(error, line=line, advice=advice)
        return replace(error, line=line)

    def _bare_copy(self, scratch: str) -> str:
        """With one kind of line end and no titles, which DuckDB's `skip` can miscount."""
        with open(self.path, encoding="utf-8-sig") as text:
            for _ in range(self.title_lines):
                text.readline()
            path = staging.copy(text, scratch)
        with open(path, "a", encoding="utf-8") as text:
            # On one thread, DuckDB silently drops all that follows a quote that never closes.
            # After such a quote this row is an error, and otherwise it is blank.
            text.write('\n"\f"\n')
        return path

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Only for samples and line numbers, so faults are left for DuckDB to report."""
        with open(self.path, encoding="utf-8-sig", errors="replace") as text, suppress(csv.Error):
            lines = islice(text, self.title_lines, None)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            next(reader)
            before = reader.line_num
            for cells in reader:
                if cells:
                    yield self.title_lines + before + 1, cells
                before = reader.line_num

    def _decimal(self, cells: list[str]) -> str:
        """The mark that the first numbers prove. A later one that disagrees is refused."""
        telling = [cell for cell in cells if not re.fullmatch(sql.AMBIGUOUS, cell)]
        points, commas = (
            sum(bool(re.fullmatch(rf"[^{mark}]*\d[{mark}]\d[^.,]*", cell)) for cell in telling)
            for mark in ".,"
        )
        if commas > points:
            return ","
        return sql.EITHER_MARK if self.separator == ";" and not points else "."
