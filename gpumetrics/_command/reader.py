"""Reading files through DuckDB, a batch at a time."""

import csv
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import duckdb
import pyarrow as pa
from tqdm import tqdm

from gpumetrics._command import scan, staging
from gpumetrics._command.delimited import Delimited
from gpumetrics._command.errors import BadFileError, BadRowError
from gpumetrics._command.paths import STDIN
from gpumetrics._command.request import Request
from gpumetrics._command.table import Collector, Table
from gpumetrics._threads import threads_for

BATCH_ROWS = 1 << 17

_TYPED = {"parquet": scan.parquet, "json": scan.json_lines}
# Once batches flow, DuckDB's errors arrive as Arrow's, which include OSError.
_FAILURES = (duckdb.Error, pa.ArrowException, OSError, csv.Error)


class _IrregularError(Exception):
    """Text that DuckDB cannot read in place and in parallel."""


def read(paths: list[str], request: Request) -> Table:
    with tempfile.TemporaryDirectory(prefix="gpumetrics-") as scratch:
        files = {path: staging.rereadable(path, scratch) for path in paths}
        with suppress(_IrregularError):
            return _Pass(request, scratch, careful=False).read(files)
        return _Pass(request, scratch, careful=True).read(files)


class _Pass:
    """One reading of all the files."""

    def __init__(self, request: Request, scratch: str, careful: bool) -> None:
        self._request, self._scratch, self._careful = request, scratch, careful
        self._collector = Collector(request)
        self._progress = tqdm(desc="reading", unit="row", **staging.PROGRESS)
        self._database = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "enable_external_file_cache": False,
                "preserve_insertion_order": True,
                "temp_directory": scratch,
                "threads": threads_for(sys.maxsize),
            }
        )

    def read(self, files: dict[str, str]) -> Table:
        with self._database, self._progress:
            for given, path in files.items():
                with _naming(given, self._request):
                    self._read_file(path)
        return self._collector.finish()

    def _read_file(self, path: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as copies:
            path = staging.plain_file(path, self._request.encoding, copies)
            if (kind := staging.kind_of(path)) in _TYPED:
                self._collect(_TYPED[kind](self._database, path, self._request))
            else:
                self._read_delimited(Delimited.find(path, self._request), copies)

    def _read_delimited(self, layout: Delimited, copies: str) -> None:
        source = layout.scan(self._request, copies, self._careful)
        if self._careful:  # on one thread, DuckDB keeps as much of the file as it may
            self._database.sql("SET memory_limit = '256MB'")
        try:
            self._collect(source)
        except BadRowError as error:
            raise layout.pinpoint(error) from None
        except _FAILURES as error:
            if not self._careful:
                raise _IrregularError from None
            raise BadFileError(_summary(error, layout.title_lines)) from None
        self._database.sql("RESET memory_limit")

    def _collect(self, source: scan.Scan) -> None:
        rows = 0
        with self._database.sql(source.query(self._request)).to_arrow_reader(BATCH_ROWS) as batches:
            for batch in batches:
                try:
                    self._collector.add(batch)
                except BadRowError as error:
                    raise replace(error, row=rows + error.row) from None
                rows += len(batch)
                self._progress.update(len(batch))


@contextmanager
def _naming(path: str, request: Request) -> Iterator[None]:
    name = "standard input" if path == STDIN else path
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{name}: is not text in {request.encoding or 'UTF-8'}. Name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16."
        ) from None
    except BadFileError as error:
        raise ValueError(f"{name}: {error}") from None
    except BadRowError as error:
        raise ValueError(f"{name}, {error}") from None
    except _FAILURES as error:
        raise ValueError(f"{name}: {_summary(error)}") from None


def _summary(error: Exception, title_lines: int = 0) -> str:
    """DuckDB's account of a fault, less its advice on options that the command does not have."""
    text = re.split(r"\n+(?:Possible |Try |LINE |  file = )", str(error))[0]
    text = re.sub(r"^[\w ]+ Error: | in file \".*\",", "", text)
    text = re.sub(r"^CSV Error on Line: (\d+)", lambda m: f"Line {int(m[1]) + title_lines}", text)
    # Its line may be one too many.
    text = re.sub(r"at byte \d+ in (line|record/value)", "at or just before line", text)
    # Its count includes the column that was added to catch long rows.
    text = re.sub(r"Expected Number of Columns.*", "It has more cells than the header", text)
    text = re.sub(r"(?s)Invalid unicode.*", "It is not UTF-8, so name its --encoding", text)
    lines = [line.strip().rstrip(".") for line in text.splitlines() if line.strip()]
    return f"cannot be read. {'. '.join(dict.fromkeys(lines[:1] + lines[-1:]))[:300]}."
