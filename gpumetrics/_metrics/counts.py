"""Every metric of a confusion matrix. A new ratio is one method here, and nothing else.

Formulas end in a single division where they can. Then equal fractions give equal floats, and a
sensitivity of 19/20 meets a constraint of 0.95.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._metrics.arrays import Value, like
from gpumetrics._metrics.averages import Average, check_average, mean, weights_for
from gpumetrics._metrics.cells import NAMES, Cells
from gpumetrics._metrics.metric import (
    HIGHER,
    LOWER,
    distinct_metrics,
    metric,
    named_metric,
    proportion,
    sqrt,
)
from gpumetrics._metrics.tables import format_counts
from gpumetrics._types import Number, Numbers
from gpumetrics._untraced import untraced

_SUMS = "positives", "negatives", "predicted_positives", "predicted_negatives", "total"


class Counts(Cells[Number]):
    """A confusion matrix, or an array of them, with every ratio as a property.

    A ratio whose denominator is 0 is NaN, or inf if its numerator is not. Counts of one shape add
    with `+`, and arrays of them are indexed like NumPy's.

    Args:
        tp: The true positives: a count or a weight, or an array of them.
        fp: The false positives, in the same shape.
        fn: The false negatives.
        tn: The true negatives.

    Raises:
        ValueError: If the shapes differ, or a cell is negative or not finite.
        TypeError: If the cells are not numbers, or not passed by keyword.

    >>> counts = Counts(tp=40, fp=10, fn=20, tn=30)
    >>> counts.precision
    0.8
    >>> (counts + counts).tp
    80
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @overload
        def __init__(self: Counts[float], *, tp: float, fp: float, fn: float, tn: float): ...
        @overload
        def __init__(
            self: Counts[Numbers], *, tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, tn: ArrayLike
        ): ...
        def __init__(self, **cells: Any) -> None: ...
        def __getitem__(self, index: Any) -> Counts: ...
        def __iter__(self) -> Iterator[Counts]: ...

    @property
    def positives(self) -> Number:
        """Rows labelled positive."""
        return self._sum(self._tp, self._fn)

    @property
    def negatives(self) -> Number:
        """Rows labelled negative."""
        return self._sum(self._fp, self._tn)

    @property
    def predicted_positives(self) -> Number:
        """Rows at or above the threshold."""
        return self._sum(self._tp, self._fp)

    @property
    def predicted_negatives(self) -> Number:
        """Rows below the threshold."""
        return self._sum(self._fn, self._tn)

    @property
    def total(self) -> Number:
        """All rows."""
        return self._sum(self.positives, self.negatives)

    @property
    def _determinant(self) -> Value:
        return self._tp * self._tn - self._fp * self._fn

    @proportion(HIGHER)
    def sensitivity(self) -> tuple[Value, Value]:
        """The share of positives that are flagged."""
        return self.tp, self.positives

    recall = tpr = sensitivity

    @proportion(HIGHER)
    def specificity(self) -> tuple[Value, Value]:
        """The share of negatives that are not flagged."""
        return self.tn, self.negatives

    tnr = specificity

    @proportion(LOWER)
    def fpr(self) -> tuple[Value, Value]:
        """The share of negatives that are flagged."""
        return self.fp, self.negatives

    @proportion(LOWER)
    def fnr(self) -> tuple[Value, Value]:
        """The share of positives that are not flagged."""
        return self.fn, self.positives

    @proportion(HIGHER)
    def ppv(self) -> tuple[Value, Value]:
        """The share of flagged rows that are positive."""
        return self.tp, self.predicted_positives

    precision = ppv

    @proportion(HIGHER)
    def npv(self) -> tuple[Value, Value]:
        """The share of unflagged rows that are negative."""
        return self.tn, self.predicted_negatives

    @metric(HIGHER, lowest=-1)
    def mcc(self) -> Value:
        """The Matthews correlation between labels and decisions."""
        spread = self.predicted_positives * self.predicted_negatives
        # Constant decisions zero both this and the numerator, and the limit is 0.
        spread += spread == 0
        return self._determinant / sqrt(self.positives * self.negatives * spread)

    @proportion(HIGHER)
    def accuracy(self) -> tuple[Value, Value]:
        """The share of decisions that are right."""
        return self.tp + self.tn, self.total

    @metric(HIGHER)
    def balanced_accuracy(self) -> Value:
        """The mean of sensitivity and specificity."""
        positives, negatives = self.positives, self.negatives
        return (self.tp * negatives + self.tn * positives) / (2 * positives * negatives)

    @metric(HIGHER)
    def f1(self) -> Value:
        """The harmonic mean of PPV and sensitivity."""
        return self._f_score(1)

    dice = f1

    @metric(HIGHER, lowest=-1)
    def youden_j(self) -> Value:
        """Sensitivity + specificity - 1."""
        return self._determinant / (self.positives * self.negatives)

    @metric(HIGHER, lowest=-1)
    def markedness(self) -> Value:
        """PPV + NPV - 1."""
        return self._determinant / (self.predicted_positives * self.predicted_negatives)

    @metric(HIGHER, lowest=-1)
    def kappa(self) -> Value:
        """Cohen's kappa: agreement beyond chance."""
        chance_errors = (
            self.predicted_positives * self.negatives + self.predicted_negatives * self.positives
        )
        return 2 * self._determinant / chance_errors

    @proportion(HIGHER)
    def jaccard(self) -> tuple[Value, Value]:
        """The share of rows that are both positive and flagged, among those that are either."""
        return self.tp, self.positives + self.fp

    iou = jaccard

    @proportion(LOWER)
    def fdr(self) -> tuple[Value, Value]:
        """The share of flagged rows that are negative."""
        return self.fp, self.predicted_positives

    @proportion(LOWER)
    def false_omission_rate(self) -> tuple[Value, Value]:
        """The share of unflagged rows that are positive."""
        return self.fn, self.predicted_negatives

    @metric(HIGHER, highest=math.inf)
    def lr_positive(self) -> Value:
        """The likelihood ratio of a flag: sensitivity / FPR."""
        return self.tp * self.negatives / (self.fp * self.positives)

    @metric(LOWER, highest=math.inf)
    def lr_negative(self) -> Value:
        """The likelihood ratio of no flag: FNR / specificity."""
        return self.fn * self.negatives / (self.tn * self.positives)

    @metric(HIGHER, highest=math.inf)
    def diagnostic_odds_ratio(self) -> Value:
        """The odds of a flag among positives, over those among negatives."""
        return self.tp * self.tn / (self.fp * self.fn)

    @metric(HIGHER)
    def fowlkes_mallows(self) -> Value:
        """The geometric mean of PPV and sensitivity."""
        return self.tp / sqrt(self.predicted_positives * self.positives)

    @proportion(HIGHER)
    def prevalence(self) -> tuple[Value, Value]:
        """The share of rows that are positive."""
        return self.positives, self.total

    @proportion(LOWER)
    def predicted_positive_rate(self) -> tuple[Value, Value]:
        """The share of rows that are flagged."""
        return self.predicted_positives, self.total

    @metric(HIGHER, highest=math.inf)
    def lift(self) -> Value:
        """PPV / prevalence."""
        return self.tp * self.total / (self.predicted_positives * self.positives)

    @untraced
    def fbeta(self, beta: float) -> Number:
        """The F-score that counts sensitivity `beta` times as much as PPV.

        Args:
            beta: 0 gives PPV, 1 gives F1, and larger values approach sensitivity.

        Returns:
            (1 + beta²) tp / ((1 + beta²) tp + beta² fn + fp).

        Raises:
            ValueError: If `beta` is negative or not finite.

        >>> Counts(tp=3, fp=1, fn=2, tn=4).fbeta(2)
        0.625
        """
        if not 0 <= beta < math.inf:
            raise ValueError(f"beta must be finite and non-negative, not {beta!r}.")
        return self._evaluate(lambda counts: counts._f_score(float(beta) ** 2))

    @overload
    def net_benefit(self, p: float) -> Number: ...
    @overload
    def net_benefit(self, p: ArrayLike) -> Numbers: ...
    @untraced
    def net_benefit(self, p: ArrayLike) -> Value:
        """The true positives per row, less the false ones at their cost, as in decision curves.

        Args:
            p: The probability of being positive at which acting and not acting are equally good,
                from 0 to below 1. A sequence has one for each entry along the counts' last axis.

        Returns:
            tp / n - fp / n x p / (1 - p), where n is the total (Vickers and Elkin, 2006).

        Raises:
            ValueError: If `p` is out of range, or its length is not that of the last axis.

        >>> Counts(tp=30, fp=20, fn=10, tn=40).net_benefit(0.2)
        0.25
        """
        risk = np.asarray(p.tolist() if hasattr(p, "tolist") else p, np.float64)
        if not ((risk >= 0) & (risk < 1)).all():
            raise ValueError(f"p must be at least 0 and below 1, not {p!r}.")
        if risk.ndim and self.shape and risk.shape != self.shape[-risk.ndim :]:
            raise ValueError(f"p has shape {risk.shape}, but the counts have shape {self.shape}.")
        hits = self._evaluate(lambda counts: counts.tp / counts.total)
        alarms = self._evaluate(lambda counts: counts.fp / counts.total)
        odds = risk / (1 - risk) if risk.ndim else float(risk / (1 - risk))
        with self._scope():
            return hits - alarms * (like(hits, odds) if risk.ndim and self.shape else odds)

    def _f_score(self, miss_cost: float) -> Value:
        hits = (1 + miss_cost) * self.tp
        return hits / (hits + miss_cost * self.fn + self.fp)

    @untraced
    def at_prevalence(self, p: float) -> Self:
        """The counts to expect from as many rows, were a share `p` of them positive.

        Args:
            p: The prevalence, from 0 to 1.

        Returns:
            `Counts` of floats, with the same total, sensitivity and specificity.

        Raises:
            ValueError: If `p` is outside [0, 1].

        >>> Counts(tp=45, fp=5, fn=5, tn=45).at_prevalence(0.1).ppv
        0.5
        """
        if not 0 <= p <= 1:
            raise ValueError(f"p must be between 0 and 1, not {p!r}.")
        with self._scope():
            positives, negatives = self.total * float(p), self.total * (1 - float(p))
            cells = (
                positives * self.sensitivity,
                negatives * self.fpr,
                positives * self.fnr,
                negatives * self.specificity,
            )
        return self._of_arrays(*cells, scope=self._scope) if self.shape else self._of(*cells)

    @overload
    def average(
        self, metric: str | Callable[[Self], Value], average: Average = ..., axis: None = None
    ) -> float: ...
    @overload
    def average(
        self,
        metric: str | Callable[[Self], Value],
        average: Average = ...,
        axis: int | tuple[int, ...] = ...,
    ) -> Numbers: ...
    @untraced
    def average(
        self,
        metric: str | Callable[[Self], Value],
        average: Average = "macro",
        axis: int | tuple[int, ...] | None = None,
    ) -> Value:
        """One value of a metric for many tasks or groups.

        Args:
            metric: The name of a ratio, or a function of `Counts`.
            average: "macro" for the plain mean, "weighted" to weigh by positives, "rows" to weigh
                by rows, or "micro" for the metric of the pooled counts. A mean leaves out the
                undefined entries, and is NaN if all are.
            axis: Which axes to average over. By default, all.

        Returns:
            A float, or a NumPy array with the axes that remain.

        Raises:
            ValueError: If there is no such metric or average.

        >>> Counts(tp=[1, 3, 0], fp=[0, 0, 0], fn=[1, 0, 0], tn=[5, 4, 7]).average("recall")
        0.75
        """
        check_average(average)
        of = metric if callable(metric) else attrgetter(named_metric(metric, "metric").name)
        counts = self.to_numpy()
        if average == "micro":
            return of(self._of_arrays(*(np.sum(cell, axis) for cell in counts._cells)))
        return mean(np.asarray(of(counts), np.float64), weights_for(average, counts), axis)

    @untraced
    def to_dict(self, *names: str, undefined: float = math.nan) -> dict[str, Number]:
        """The named cells and metrics, or else all, as Python numbers or NumPy arrays.

        Args:
            *names: Those of cells, of sums such as "positives", or of ratios.
            undefined: A stand-in for NaN, which ends most frameworks' early stopping at once.

        Returns:
            A value under each name, in the order given.

        Raises:
            ValueError: If there is no such name.

        >>> Counts(tp=0, fp=0, fn=1, tn=3).to_dict("accuracy", "precision", undefined=0.0)
        {'accuracy': 0.75, 'precision': 0.0}
        """
        counts = self.to_numpy()

        def read(name: str) -> Value:
            if name in (*NAMES, *_SUMS):
                return getattr(counts, name)
            value = getattr(counts, named_metric(name, "to_dict").name)
            if counts.shape:
                return np.where(np.isnan(value), undefined, value)
            return undefined if math.isnan(value) else value

        return {n: read(n) for n in names or (*NAMES, *(m.name for m in distinct_metrics()))}

    @untraced
    def __str__(self) -> str:
        return format_counts(self)


# For the package itself, which makes Counts of cells that need no checking.
unchecked_counts = Counts._of
counts_from_arrays = Counts._of_arrays


def cells_of(counts: Counts) -> tuple[Value, Value, Value, Value]:
    """tp, fp, fn and tn."""
    return counts._cells


def pooled_counts(counts: Counts) -> Counts:
    """Host counts, summed along their last axis."""
    sums = np.add.reduce(cells_of(counts), axis=-1)
    return unchecked_counts(*(sums.tolist() if sums.ndim == 1 else sums))
