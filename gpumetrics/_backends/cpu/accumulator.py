"""A meter's updates on the CPU. Each changes a table in one step, so Ctrl-C cannot tear it."""

from collections.abc import Iterable
from contextlib import nullcontext
from copy import copy
from typing import Any

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.counting import SHORTEST_BLOCK
from gpumetrics._backends.cpu.screening import by_row, lies_by_row, screen, screen_matrix
from gpumetrics._backends.cpu.segment_counting import count_into
from gpumetrics._backends.histogram import Histogram
from gpumetrics._backends.protocol import Column, Rows, StoredRows
from gpumetrics._metrics.arrays import Array, to_host
from gpumetrics._metrics.bins import Bins

# Copying a short batch is several times quicker than counting it, so some wait and count as one.
_SHORT_BATCH = 4096
_MOST_WAITING = 16


class NumpyAccumulator:
    most_histograms = 1

    def __init__(self) -> None:
        self._audit = Audit()
        self._waiting: list[tuple[Array, Array]] = []
        self._kind: tuple[Any, ...] = ()
        self._table: Array = None

    def zeros(self, shape: tuple[int, ...], dtype: Any, like: Column = None) -> Array:
        return np.zeros(shape, dtype, "F" if like is not None and lies_by_row(like) else "C")

    def count(self, rows: Rows, bins: Bins, table: Array) -> None:
        labels, scores = rows.labels, rows.scores
        is_plain = rows.weights is rows.where is None and scores.ndim == 1
        is_histogram = type(bins) is Histogram
        if is_plain and len(scores) <= _SHORT_BATCH and not is_histogram:
            kind = labels.dtype, scores.dtype, bins, rows.positive, rows.declared
            if kind != self._kind or len(self._waiting) == _MOST_WAITING:
                self._count_waiting()
            self._table, self._kind = table, kind
            self._waiting.append((labels.copy(), scores.copy()))
        elif is_histogram and scores.ndim == 1 and len(scores) <= SHORTEST_BLOCK:
            count_into(table, rows, bins, self._audit)  # one np.add.at
        else:
            counted = np.zeros_like(table)
            count_into(counted, rows, bins, self._audit)
            with np.errstate(over="ignore"):
                table += counted

    def store(self, rows: Rows, into: StoredRows, offset: int, hard: bool = False) -> None:
        if rows.scores.ndim == 1 and into.keys is None:
            classes, scores, weights = screen(rows, self._audit)
            if len(scores) < len(rows.scores):
                into.classes[offset + len(scores) : offset + len(rows.scores)] = -1
        else:  # each row must keep its place
            positive: Array
            is_turned = lies_by_row(rows.scores)
            block = screen_matrix(by_row(rows) if is_turned else rows, self._audit, hard)
            positive, scores, weights, kept = (
                c.T if is_turned and c is not None else c for c in block
            )
            classes = positive if kept is None else np.where(kept, positive, np.int8(-1))
        slots = ..., slice(offset, offset + scores.shape[-1])
        into.classes[slots] = classes
        into.scores[slots] = scores.view(into.scores.dtype) if into.narrow else scores
        if into.weights is not None:
            into.weights[slots] = weights

    def copy(self, column: Column, into: Array) -> None:
        into[:] = to_host(column)

    def fold(self, pieces: list[StoredRows], bins: Histogram, table: Array) -> Array:
        for number, piece in enumerate(pieces):
            rows = Rows(
                piece.classes == 1,
                piece.scores.view(bins.scores),
                piece.weights,
                piece.classes >= 0,
            )
            if number == 0:
                table = (
                    bins.empty_table(rows.tasks, rows.weighted) if table is None else table.copy()
                )
            count_into(table, rows, bins, Audit())
        return table

    def settled(self) -> nullcontext[None]:
        self._count_waiting()
        return nullcontext()

    def audit(self) -> Audit:
        return copy(self._audit)

    def clear(self, tables: Iterable[Array]) -> None:
        self._waiting = []
        for table in tables:
            table.fill(0)
        self._audit = Audit()

    def _count_waiting(self) -> None:
        if not self._waiting:
            return
        *_, bins, positive, declared = self._kind
        columns = zip(*self._waiting, strict=True)
        labels, scores = (np.concatenate(column, dtype=column[0].dtype) for column in columns)
        counted, audit = np.zeros_like(self._table), copy(self._audit)
        count_into(counted, Rows(labels, scores, positive=positive, declared=declared), bins, audit)
        # CPython handles signals only at calls and loops, so this is for anything else.
        self._audit.interruptions += 1
        self._table += counted
        self._waiting = []
        self._audit = audit
