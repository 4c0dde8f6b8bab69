"""The curves of many tasks or groups."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, Literal, overload
from weakref import WeakValueDictionary

from gpumetrics._docstrings import documented
from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import Value, read_only
from gpumetrics._metrics.averages import Average
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.curve import as_curve
from gpumetrics._metrics.thresholds import ThresholdLike
from gpumetrics._metrics.tuning import GOAL_OPTIONS, Constraints, Goal, ManyPoints, MetricLike
from gpumetrics._segments import Segments
from gpumetrics._types import Numbers
from gpumetrics._untraced import untraced

_AREAS = {"roc_auc": areas.ROC, "average_precision": areas.PRECISION}
AreaName = Literal["roc_auc", "average_precision"]


class Curves(Sequence[Any]):
    """A sequence of `Curve`, nested like the tasks and then the groups.

    `gpumetrics.curve` and `CurveMeter` make one. It holds the rows, on their device. Its areas,
    counts and best thresholds are found for all curves at once, and are NumPy arrays. A `Curve` is
    built when it is indexed.

    >>> import gpumetrics as gm
    >>> curves = gm.curve([0, 1, 0, 1], [0.1, 0.9, 0.6, 0.4], groups=["a", "a", "b", "b"])
    >>> curves.groups.tolist(), curves.roc_auc
    (['a', 'b'], array([1., 0.]))
    >>> curves[1].thresholds
    array([0.6, 0.4])
    """

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        # An entry that is in use stays the same object, so that `index` finds it as in a list.
        self._in_use: WeakValueDictionary[int, Any] = WeakValueDictionary()

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the tasks' axes, and then the number of groups."""
        return self._segments.batch.shape

    @property
    def groups(self) -> Numbers | None:
        """The keys along the last axis, ascending, if there are groups."""
        return read_only(self._segments.batch.keys)

    @cached_property
    @untraced
    def roc_auc(self) -> Numbers:
        """Each curve's area under the ROC curve, or NaN without both classes."""
        return read_only(self._segments.areas(areas.ROC))

    @cached_property
    @untraced
    def average_precision(self) -> Numbers:
        """Each curve's average precision, or NaN without positives."""
        return read_only(self._segments.areas(areas.PRECISION))

    @untraced
    def partial_roc_auc(self, max_fpr: float, standardized: bool = True) -> Numbers:
        """Each curve's area under the left part of the ROC curve.

        Args:
            max_fpr: The false positive rate at which it ends, above 0 and at most 1.
            standardized: Whether to scale it so that chance gives 0.5 and perfection 1 (McClish).

        Returns:
            The areas, which are NaN without both classes.

        Raises:
            ValueError: If `max_fpr` is out of range.
        """
        return self._segments.areas(areas.PartialRocArea(max_fpr, standardized))

    @overload
    def average(
        self, metric: AreaName = ..., average: Average = ..., axis: None = None
    ) -> float: ...
    @overload
    def average(
        self, metric: AreaName = ..., average: Average = ..., axis: int | tuple[int, ...] = ...
    ) -> Numbers: ...
    @untraced
    def average(
        self,
        metric: AreaName = "roc_auc",
        average: Average = "macro",
        axis: int | tuple[int, ...] | None = None,
    ) -> Value:
        """One area for many curves.

        Args:
            metric: "roc_auc" or "average_precision".
            average: "macro" for the plain mean, "weighted" to weigh by positives, "rows" to weigh
                by rows (GAUC), or "micro" for the area of the pooled rows. A mean leaves out the
                undefined entries, and is NaN if all are.
            axis: Which axes to average over. By default, all.

        Returns:
            A float, or a NumPy array with the axes that remain.

        Raises:
            ValueError: If there is no such metric or average.
        """
        if not isinstance(metric, str) or metric not in _AREAS:
            raise ValueError(
                f"metric must be 'roc_auc' or 'average_precision', not {metric!r}. For a ratio, "
                "use curves.at(threshold).average(metric)."
            )
        each = None if average == "micro" else getattr(self, metric)
        return self._segments.mean_area(_AREAS[metric], average, axis, each)

    @untraced
    def at(self, threshold: ThresholdLike) -> Counts[Numbers]:
        """The counts at any threshold, as `confusion` gives them for these tasks and groups.

        Args:
            threshold: A number, a sequence (for counts at each), or an `OperatingPoint`, which may
                have a threshold for each curve.

        Returns:
            `Counts` of NumPy arrays.

        Raises:
            ValueError: If a threshold is NaN, or the point was tuned for other tasks or groups.
        """
        if threshold is None:
            raise TypeError(
                "threshold must be a number, a sequence or an OperatingPoint, not None."
            )
        return self._segments.counts(threshold)

    @untraced
    @documented(GOAL_OPTIONS)
    def best(
        self,
        metric: MetricLike = "youden_j",
        *,
        at_least: Constraints = None,
        at_most: Constraints = None,
        midpoint: bool = False,
    ) -> ManyPoints:
        """Each curve's best threshold, as `gpumetrics.best_threshold` chooses it.

        Returns:
            An `OperatingPoint` of arrays. Its `feasible` is False where no threshold meets the
            bounds.

        Raises:
            ValueError: If there is no such metric, or a bound is NaN.
        """
        return self._segments.best(Goal(metric, at_least, at_most), midpoint)

    @untraced
    def to_numpy(self) -> Curves:
        """Bring the curves to the host.

        Returns:
            The same curves, with their rows in NumPy's arrays.
        """
        return Curves(self._segments.to_numpy())

    @untraced
    def __getitem__(self, index: Any) -> Any:
        """A `Curve`, the `Curves` that are nested there, or for a slice a list of those."""
        if isinstance(index, tuple):
            return reduce(operator.getitem, map(operator.index, index), self)
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There are {len(self):,} curves, so {index} is out of range.")
        position = operator.index(index) % len(self)
        if (entry := self._in_use.get(position)) is None:
            part = self._segments.part(position)
            entry = Curves(part) if part.batch.shape else as_curve(part.curve())
            self._in_use[position] = entry
        return entry

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return self.shape[0]

    @untraced
    def __reduce__(self) -> tuple[Any, ...]:
        return Curves, (self._segments.to_numpy(),)

    def __repr__(self) -> str:
        groups = "" if self.groups is None else ", of groups along the last axis"
        return f"<Curves: shape {self.shape}{groups}>"
