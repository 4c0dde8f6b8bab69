"""The counts at every threshold, and all that follows from them."""

from __future__ import annotations

from functools import cached_property
from typing import Any, overload

from numpy.typing import ArrayLike

from gpumetrics._docstrings import documented
from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import (
    Array,
    on_host,
    read_only,
)
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import ThresholdLike
from gpumetrics._metrics.tuning import (
    GOAL_OPTIONS,
    Constraints,
    Goal,
    MetricLike,
    OnePoint,
)
from gpumetrics._types import Numbers
from gpumetrics._untraced import untraced


class Curve:
    """The confusion matrix at each distinct score, from the highest down.

    `gpumetrics.curve` makes one. Its arrays are NumPy's, or CuPy's if the scores were on a GPU.

    >>> import gpumetrics as gm
    >>> curve = gm.curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> curve.thresholds
    array([0.8 , 0.4 , 0.35, 0.1 ])
    >>> curve.counts.tp
    array([1, 1, 2, 2])
    >>> curve.roc_auc
    0.75
    """

    def __init__(self, thresholds: Array, tp: Array, fp: Array) -> None:
        self._stored = StoredCurve(thresholds, tp, fp)

    @property
    @untraced
    def thresholds(self) -> Array:
        """The distinct scores, descending."""
        return read_only(self._stored.thresholds)

    @property
    @untraced
    def counts(self) -> Counts:
        """The counts at each of `thresholds`."""
        return self._stored.counts

    @cached_property
    @untraced
    def roc_auc(self) -> float:
        """The chance that a positive outscores a negative, ties counting half."""
        return self._stored.area(areas.ROC)

    @cached_property
    @untraced
    def average_precision(self) -> float:
        """The sum of each gain in recall times the precision there, with no interpolation."""
        return self._stored.area(areas.PRECISION)

    @untraced
    def partial_roc_auc(self, max_fpr: float, standardized: bool = True) -> float:
        """The area under the left part of the ROC curve.

        Args:
            max_fpr: The false positive rate at which it ends, above 0 and at most 1.
            standardized: Whether to scale it so that chance gives 0.5 and perfection 1 (McClish).

        Returns:
            The area, or NaN without both classes.

        Raises:
            ValueError: If `max_fpr` is out of range.
        """
        return self._stored.area(areas.PartialRocArea(max_fpr, standardized))

    @cached_property
    @untraced
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the largest gap, either way, between TPR and FPR."""
        return self._stored.ks()

    @cached_property
    @untraced
    def eer(self) -> float:
        """The equal error rate: where the ROC curve's straight segments cross FPR = FNR."""
        return self._stored.eer()

    @untraced
    def roc(self) -> tuple[Array, Array]:
        """The ROC curve's points.

        Returns:
            FPR and TPR, on the curve's device. They start at the origin, so each is one longer
            than `thresholds`.
        """
        return self._stored.roc()

    @overload
    def at(self, threshold: float | OnePoint) -> Counts[float]: ...
    @overload
    def at(self, threshold: ThresholdLike) -> Counts[Numbers]: ...
    @untraced
    def at(self, threshold: ThresholdLike) -> Counts:
        """The counts at any threshold, as `confusion` gives them.

        Args:
            threshold: A number, a sequence (for counts at each), or an `OperatingPoint`.

        Returns:
            `Counts` on the host.

        Raises:
            ValueError: If a threshold is NaN, or the point is not feasible.
        """
        return self._stored.at(threshold)

    @overload
    def top(self, k: float) -> Counts[float]: ...
    @overload
    def top(self, k: ArrayLike) -> Counts[Numbers]: ...
    @untraced
    def top(self, k: ArrayLike) -> Counts:
        """The counts when the `k` highest scores are flagged, or fewer if that would cut a tie.

        Args:
            k: A number of rows, or with weights an amount of weight. It may be a sequence.

        Returns:
            `Counts` on the host, whose `precision` is the precision at k.

        Raises:
            ValueError: If `k` is negative or NaN, or without weights is not a whole number.

        >>> import gpumetrics as gm
        >>> gm.curve([1, 0, 1, 0], [0.9, 0.7, 0.7, 0.1]).top([1, 2, 3]).predicted_positives
        array([1, 1, 3])
        """
        return self._stored.top(k)

    @untraced
    @documented(GOAL_OPTIONS)
    def best(
        self,
        metric: MetricLike = "youden_j",
        *,
        at_least: Constraints = None,
        at_most: Constraints = None,
        midpoint: bool = False,
    ) -> OnePoint:
        """The best threshold on this curve, as `gpumetrics.best_threshold` chooses it.

        Returns:
            An `OperatingPoint`. If no threshold meets the bounds, its `feasible` is False.

        Raises:
            ValueError: If there is no such metric, or a bound is NaN.
        """
        return self._stored.best(Goal(metric, at_least, at_most), midpoint).as_point()

    @untraced
    def to_numpy(self) -> Curve:
        """Bring the curve to the host.

        Returns:
            The same curve with NumPy's arrays, which is this one if it has them already.
        """
        return self if on_host(self._stored.tp) else as_curve(self._stored.to_numpy())

    def __len__(self) -> int:
        return len(self._stored)

    @untraced
    def __reduce__(self) -> tuple[Any, ...]:
        stored = self._stored.to_numpy()
        return Curve, (stored.thresholds, stored.tp, stored.fp)

    def __repr__(self) -> str:
        positives, negatives = self._stored.totals
        return (
            f"<Curve: {len(self):,} thresholds, {positives:,} positives, {negatives:,} negatives>"
        )


def as_curve(stored: StoredCurve) -> Curve:
    curve = object.__new__(Curve)
    curve._stored = stored
    return curve


def stored_curve(curve: Curve) -> StoredCurve:
    return curve._stored
