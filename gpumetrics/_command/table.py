"""Checking batches of rows, and gathering those that count into arrays."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpumetrics._command.columns import Growing, Labels, Segments
from gpumetrics._command.errors import BadRowError
from gpumetrics._command.request import Request
from gpumetrics._command.scan import Shape
from gpumetrics._command.spelling import fold, is_missing, is_total, shown
from gpumetrics._inputs.text import Coded
from gpumetrics._metrics.arrays import Array

# A totals row is among the first or last few, and its word is not an ordinary value of its column.
_EDGE_ROWS = 5
_MARKED_NUMBER = re.compile(r"\s*[+-]?[0-9][0-9.,\s]*%?")

_Gaps = tuple[str, Coded, Array]
"""A column's name, its cells, and which of them are missing."""


@dataclass(frozen=True)
class Table:
    labels: Array
    scores: dict[str, Array]
    weights: Array | None
    segments: Coded | None
    positive_label: str
    dropped_rows: int


class Collector:
    """Takes Arrow batches with the fields of `Scan.query`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._labels = Labels(request.label, request.pos_label)
        self._numbers = [Growing() for _ in request.numbers]
        self._segments = None if request.by is None else Segments(request.by)
        self._dropped = 0
        self._empty = True

    def add(self, batch: Any) -> None:
        request = self._request
        shapes = np.from_dlpack(batch["shape"])
        if (long := shapes == Shape.LONG.value).any():
            advice = "Put quotes around any cell that holds the separator."
            raise BadRowError(_first(long), None, "it has more cells than the header", advice)
        labels = _coded(batch["label"])
        segments = _coded(batch["segment"]) if self._segments else None
        keep = self._complete(shapes != Shape.BLANK.value, self._gaps(batch, labels, segments))
        if (short := keep & (shapes == Shape.SHORT.value)).any():
            raise BadRowError(_first(short), None, "it has fewer cells than the header")
        numbers = [np.from_dlpack(batch[f"number{index}"]) for index in range(len(self._numbers))]
        if request.weight is not None:
            _check_weights(request.weight, numbers[-1], keep)
        if not keep.any():
            return

        rows = slice(None) if keep.all() else keep
        try:
            self._labels.extend(labels[rows])
        except BadRowError as error:
            raise replace(error, row=int(np.flatnonzero(keep)[error.row])) from None
        if "caption" in batch.schema.names:
            _refuse_totals(batch["caption"], np.flatnonzero(keep))
        for column, values in zip(self._numbers, numbers, strict=True):
            column.extend(values[rows])
        if self._segments and segments:
            self._segments.extend(segments[rows])
        self._empty = False

    def finish(self) -> Table:
        if self._empty and self._dropped:
            raise ValueError(f"No row is left: each of the {self._dropped:,} has a missing cell.")
        if self._empty:
            raise ValueError("The input has column names, but no rows.")
        labels, positive_label = self._labels.finish()
        numbers = [column.array() for column in self._numbers]
        weights = None if self._request.weight is None else numbers.pop()
        scores = dict(zip(self._request.scores, numbers, strict=True))
        segments = None if self._segments is None else self._segments.finish()
        return Table(labels, scores, weights, segments, positive_label, self._dropped)

    def _gaps(self, batch: Any, labels: Coded, segments: Coded | None) -> Iterator[_Gaps]:
        request = self._request
        for index, name in enumerate(request.numbers):
            if (unread := batch[f"unread{index}"]).null_count < len(batch):
                yield _missing_numbers(name, unread)
        yield request.label, labels, _where(labels, self._is_missing_label)
        if request.by is not None and segments:
            yield request.by, segments, _where(segments, lambda name: not name.strip())

    def _is_missing_label(self, label: str) -> bool:
        # Beside a class such as "severe", "none" is the other class.
        return is_missing(label) and (self._request.pos_label is None or fold(label) != "none")

    def _complete(self, keep: Array, gaps: Iterable[_Gaps]) -> Array:
        """Those of some rows that have no missing cell."""
        for name, cells, missing in gaps:
            missing &= keep
            if missing.any() and not self._request.drop_missing:
                text = cells.names[cells.codes[row := _first(missing)]].strip()
                problem = f"the value is missing{f' ({shown(text)})' if text else ''}"
                raise BadRowError(row, name, problem, "Fill it in, or pass --drop-missing.")
            self._dropped += int(np.count_nonzero(missing))
            keep &= ~missing
        return keep


def _first(rows: Array) -> int:
    return int(rows.argmax())


def _coded(column: Any) -> Coded:
    """As text, with nulls empty. Arrow's own `to_numpy` would import pandas, which is slow."""
    encoded = column.dictionary_encode(null_encoding="encode")
    names = ["" if name is None else str(name) for name in encoded.dictionary.to_pylist()]
    return Coded(np.from_dlpack(encoded.indices), np.array(names, object))


def _where(cells: Coded, test: Callable[[str], bool]) -> Array:
    passes = np.array([test(name) for name in cells.names], bool)
    return passes.take(cells.codes) if passes.any() else np.zeros(cells.shape, bool)


def _missing_numbers(name: str, unread: Any) -> _Gaps:
    """Text that does not stand for a missing value is refused, even with --drop-missing."""
    cells = _coded(unread)
    if (wrong := _where(cells, lambda text: not is_missing(text))).any():
        text = cells.names[cells.codes[row := _first(wrong)]]
        if not _MARKED_NUMBER.fullmatch(text):
            raise BadRowError(row, name, f"{shown(text)} is not a number")
        problem = f"the marks in {shown(text)} are ambiguous, or unlike those of other numbers"
        advice = "Correct it, or name the decimal mark: --decimal . or --decimal ,"
        raise BadRowError(row, name, problem, advice)
    return name, cells, np.from_dlpack(unread.is_valid().cast("uint8")).astype(bool)


def _check_weights(name: str, weights: Array, keep: Array) -> None:
    if (wrong := keep & ((weights < 0) | np.isinf(weights))).any():
        row = _first(wrong)
        raise BadRowError(row, name, f"a weight must be finite and at least 0, not {weights[row]}")


def _refuse_totals(captions: Any, rows: Array) -> None:
    """For one whose label and scores would pass for data."""
    for row in (*rows[:_EDGE_ROWS].tolist(), *rows[-_EDGE_ROWS:].tolist()):
        text = captions[row].as_py() or ""
        if is_total(text) and np.count_nonzero(_coded(captions).equals(text)) == 1:
            raise BadRowError(row, None, "it is not data", f"Remove the row marked {shown(text)}.")
