"""Scores against labels of any kind, with the positive one chosen by scikit-learn's rules."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.protocol import Column, Rows
from gpumetrics._inputs.columns import is_text
from gpumetrics._inputs.rows import Batch
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics.sklearn._arguments import (
    Label,
    as_real,
    check_lengths,
    may_drop_rows,
    missing_values,
    read_column,
    read_pos_label,
    read_sample_weight,
)
from gpumetrics.sklearn._table import check_weights, tabulate_one

# From this many rows, checking them first costs less than building a curve for its area alone.
LONG = 1 << 14

_INFINITY = Thresholds(math.inf)
_LOWEST_FLOAT32 = Thresholds(np.finfo(np.float32).min)
_LOWEST_FLOAT64 = Thresholds(np.finfo(np.float64).min)
_USUAL_AUDITS = Audit(labels=(0,)), Audit(), Audit(labels=(-1,))

Rule: TypeAlias = Callable[[Label, list[Label]], Label]
"""From `pos_label` and the labels in `y_true` to the positive label."""


def named_or_one(pos_label: Label, labels: list[Label]) -> Label:
    if pos_label is not None:
        return pos_label
    if labels in ([0, 1], [-1, 1], [0], [1], [-1]):
        return 1
    raise ValueError(
        f"y_true holds {labels}, not 0 and 1 or -1 and 1. Say which label is positive with "
        "pos_label=."
    )


class Scored:
    """Labels, scores and weights with sound shapes. Ranking them checks their values."""

    only_label: list[Label] | None = None
    """Once the rows are ranked: the label in `y_true`, if it has just one."""

    def __init__(
        self, y_true: Any, y_score: Any, weights: Any, pos_label: Label, rule: Rule = named_or_one
    ) -> None:
        self._truth = read_column(y_true, "y_true")
        self.scores = as_real(read_column(y_score, "y_score"), "y_score")
        check_lengths(self._truth, self.scores, ("y_true", "y_score"))
        self._weights = read_sample_weight(weights, self._truth, flat=False)
        self._pos_label, self._rule = read_pos_label(pos_label), rule

    def curve(self) -> StoredCurve:
        """The curve, on the host."""
        curve = self._curve_of_usual_rows()
        if curve is None:
            batch = self._checked_batch()
            curve, audit = batch.audited(batch.backend.curve)
            check_weights(audit, len(curve) > 0)
        return curve.to_numpy()

    def area(self, area: Area) -> float:
        if self.scores.shape[0] < LONG:
            return self.curve().area(area)
        batch = self._checked_batch()
        value, audit = batch.audited(batch.backend.areas, area)
        if audit.bad_weights or math.isnan(value):
            tabulate_one(self._truth, self._weights)  # raises if the weights are at fault
        return value

    def _curve_of_usual_rows(self) -> StoredCurve | None:
        """The curve, unless it shows that the rows are not finite scores of 0s and 1s.

        Every rule makes 1 positive for those, so they need no pass to find the labels.
        """
        if self._pos_label not in (None, 1) or is_text(self._truth) or may_drop_rows(self._weights):
            return None
        batch = Batch(self._truth, self.scores, self._weights, None, None, "raise", None)
        curve, audit = batch.audited(batch.backend.curve)
        if audit not in _USUAL_AUDITS or not all(curve.totals):
            return None
        self._rule(self._pos_label, [0, 1])  # which may refuse a pos_label of None
        curve = curve.to_numpy()
        highest, lowest = curve.thresholds.item(0), curve.thresholds.item(-1)
        return curve if -math.inf < lowest <= highest < math.inf else None

    def _checked_batch(self) -> Batch:
        labels = tabulate_one(self._truth).labels
        self.only_label = labels if len(labels) == 1 else None
        positive = self._rule(self._pos_label, labels)
        batch = batch_of(self._truth, self.scores, self._weights, positive, labels)
        if keys.is_float(self.scores.dtype):
            check_finite(batch)
        return batch


def batch_of(
    truth: Column, scores: Column, weights: Column | None, positive: Label, labels: list[Label]
) -> Batch:
    """A batch whose labels are known. If the positive one is not among them, no row is positive."""
    if positive not in labels:
        truth, positive, labels = np.zeros(truth.shape, bool), 1, [0]
    is_usual = positive == 1 and labels in ([0, 1], [-1, 1], [0], [1])
    return Batch(truth, scores, weights, None if is_usual else positive, None, "raise", None)


def check_finite(batch: Batch) -> None:
    """Refuse NaN and infinite scores, in rows of any weight."""
    given, audit = batch.rows, Audit()
    rows = Rows(given.labels, given.scores, positive=given.positive, declared=given.declared)
    too_high = _INFINITY.counts(batch.backend.count(rows, _INFINITY, audit)).predicted_positives
    if audit.missing_scores:
        raise missing_values("y_score", audit.missing_scores)
    lowest = _LOWEST_FLOAT64 if rows.scores.dtype.itemsize == 8 else _LOWEST_FLOAT32
    too_low = lowest.counts(batch.backend.count(rows, lowest, audit)).predicted_negatives
    if too_high or too_low:
        raise ValueError(
            f"y_score has {too_high + too_low:,} infinite. Clip them, or use the functions of "
            "gpumetrics itself, which rank them."
        )
