"""Multilabel matrices, with a row for each sample and a column of 0 and 1 for each label."""

from typing import Any

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.keys import NUMERIC
from gpumetrics._backends.protocol import Column
from gpumetrics._inputs.arrays import on_backend
from gpumetrics._inputs.rows import Batch
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import Array, Value, to_host
from gpumetrics._metrics.counts import Counts, cells_of, counts_from_arrays
from gpumetrics._metrics.thresholds import HARD, PREDICTIONS
from gpumetrics._segments import Segments
from gpumetrics.sklearn._arguments import (
    NotBinaryError,
    as_real,
    check_lengths,
    missing_values,
    read_array,
    read_sample_weight,
)
from gpumetrics.sklearn._ranking import check_finite
from gpumetrics.sklearn._table import LabelledCounts, check_weights, tabulate

_LABELS, _SAMPLES = 0, 1


class Matrices:
    """The true labels, and predictions or scores of their shape."""

    def __init__(self, truth: Column, other: Any, sample_weight: Any, hard: bool) -> None:
        name = "y_pred" if hard else "y_score"
        self._truth, self._other, self._hard = truth, read_array(other, name), hard
        if truth.shape != self._other.shape:
            raise NotBinaryError(f"y_true has shape {truth.shape}, but {name} {self._other.shape}.")
        check_lengths(truth, self._other, ("y_true", name))
        self._other = as_real(self._other, name)
        self.labels = list(range(truth.shape[1]))
        self._weights = read_sample_weight(sample_weight, truth[:, 0])
        self.is_whole = self._weights is None or not keys.is_float(self._weights.dtype)
        bins, batch = PREDICTIONS if hard else HARD, self._batch(_LABELS, None)
        table, audit = batch.audited(batch.backend.count, bins)
        if audit.missing_labels or audit.missing_scores:
            missing = "y_true" if audit.missing_labels else name
            raise missing_values(missing, audit.missing_labels or audit.missing_scores)
        if any(audit.labels) or any(audit.predictions):
            raise NotBinaryError("A multilabel matrix must hold only 0 and 1.")
        if not hard and keys.is_float(self._other.dtype):
            check_finite(self._batch("all", None))
        if self._weights is not None:
            batch = self._batch(_LABELS, self._weights)
            table, audit = batch.audited(batch.backend.count, bins)
            check_weights(audit, table.any())
        self.counts = bins.counts(table)
        """Each label's."""

    @property
    def weights(self) -> Array:
        """On the host."""
        weights = np.ones(1, np.int64) if self._weights is None else to_host(self._weights)
        return np.broadcast_to(keys.widen(weights), self._truth.shape[:1])

    def of_labels(self, labels: list[Any]) -> Counts:
        return self.counts if labels is self.labels else self.counts[self._positions(labels)]

    def of_samples(self, labels: list[Any]) -> Counts:
        """Each sample's counts over some labels, times its weight."""
        batch = self._batch(_SAMPLES, None)
        if labels is not self.labels:
            chosen = self._positions(labels)
            batch.rows = batch.rows.map(lambda column: on_backend(batch.backend, column, chosen))
        counts = Segments(batch).counts(None if self._hard else 1)
        return counts_from_arrays(*(cell * self.weights for cell in cells_of(counts)))

    def areas(self, area: Area, average: str | None) -> tuple[Value, Array | None]:
        """Those that an average is of, and their weights in it."""
        if average == "samples":
            return Segments(self._batch(_SAMPLES, None)).areas(area), self.weights
        if average == "micro" and self._weights is None:
            return Segments(self._batch("all", None)).areas(area), None
        segments = Segments(self._batch(_LABELS, self._weights))
        values = (segments.pooled() if average == "micro" else segments).areas(area)
        return values, self.counts.positives if average == "weighted" else None

    def _batch(self, axis: Any, weights: Column) -> Batch:
        return Batch(self._truth, self._other, weights, None, None, "raise", None, axis, self._hard)

    def _positions(self, labels: list[Any]) -> Array:
        if not set(labels) <= set(self.labels):
            raise ValueError(
                f"labels must be the numbers of columns, from 0 to {len(self.labels) - 1}, but "
                f"are {labels}."
            )
        return np.array(labels, np.intp)


def is_matrix(truth: Column) -> bool:
    return len(truth.shape) == 2 and truth.shape[1] > 1 and truth.dtype in NUMERIC


def tabulate_any(y_true: Any, y_pred: Any, sample_weight: Any) -> LabelledCounts | Matrices:
    is_plain = type(y_true) is np.ndarray and y_true.ndim == 1
    truth = y_true if is_plain else read_array(y_true, "y_true")
    if is_matrix(truth):
        return Matrices(truth, y_pred, sample_weight, hard=True)
    return tabulate(truth, y_pred, sample_weight)
