"""A meter's updates on the CPU."""

from contextlib import nullcontext
from copy import copy
from typing import Any

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.counting import count_into
from gpumetrics._backends.cpu.screening import screen
from gpumetrics._backends.protocol import Bins, Rows, StoredRows
from gpumetrics._metrics.arrays import Array

# Copying a short batch is several times quicker than counting it, so some wait and count as one.
_SHORT_BATCH = 2048
_MOST_WAITING = 16


class NumpyIntake:
    def __init__(self) -> None:
        self._audit = Audit()
        self._labels: list[Array] = []
        self._scores: list[Array] = []
        self._kind: tuple[Any, ...] = ()
        self._table: Array = None

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return np.zeros(shape, dtype)

    def count(self, rows: Rows, bins: Bins, table: Array) -> None:
        labels, scores = rows.labels, rows.scores
        is_plain = rows.weights is rows.where is None and scores.ndim == 1
        if not is_plain or len(scores) > _SHORT_BATCH or isinstance(bins, np.dtype):
            count_into(table, rows, bins, self._audit)
            return
        kind = labels.dtype, scores.dtype, bins, rows.positive, rows.declared
        if kind != self._kind or len(self._labels) == _MOST_WAITING:
            self._count_waiting()
        self._kind, self._table = kind, table
        self._labels.append(labels.copy())
        self._scores.append(scores.copy())

    def store(self, rows: Rows, into: StoredRows, offset: int) -> None:
        if rows.scores.ndim == 2:
            for task in range(len(rows.scores)):
                self.store(rows.task(task), into[task], offset)
            return
        positive, scores, weights = screen(rows, self._audit)
        kept = slice(offset, offset + len(scores))
        into.classes[kept], into.scores[kept] = positive, scores
        if into.weights is not None:
            into.weights[kept] = weights
        into.classes[kept.stop : offset + len(rows.scores)] = -1

    def settled(self) -> nullcontext[None]:
        self._count_waiting()
        return nullcontext()

    def audit(self) -> Audit:
        return copy(self._audit)

    def clear_audit(self) -> None:
        self._audit = Audit()

    def _count_waiting(self) -> None:
        if self._labels:
            *_, bins, positive, declared = self._kind
            labels, scores = np.concatenate(self._labels), np.concatenate(self._scores)
            self._labels, self._scores = [], []
            rows = Rows(labels, scores, positive=positive, declared=declared)
            count_into(self._table, rows, bins, self._audit)
