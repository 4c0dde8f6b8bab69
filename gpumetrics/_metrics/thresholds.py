"""Thresholds: reading them, rounding them to the scores' type, and the counts they give."""

import math
from collections.abc import Iterable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._metrics.arrays import Array, check_total
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.counts import Counts, counts_from_arrays, unchecked_counts
from gpumetrics._metrics.names import Names
from gpumetrics._metrics.tuning import OperatingPoint, paired_thresholds

ThresholdLike: TypeAlias = ArrayLike | OperatingPoint

_FLOAT32 = np.dtype(np.float32)


def comparison_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which scores meet thresholds: their own, or float32 for 16-bit floats."""
    return _FLOAT32 if dtype.itemsize == 2 and dtype.kind not in "iu" else dtype


class Thresholds(Bins):
    """One threshold or a sequence, as exact Python numbers.

    They cut the scores into bins: a row's bin is the number of thresholds that it reaches. A table
    has shape `(..., bins, 2)`, and counts each bin's negatives and positives.
    """

    __slots__ = ("ascending", "is_scalar", "ranks", "values")

    def __init__(self, threshold: ThresholdLike) -> None:
        given = _plain(threshold)
        self.is_scalar = not isinstance(given, list)
        self.values: list[float] = (
            list(map(_number, given)) if isinstance(given, list) else [_number(given)]
        )
        self.ascending = self.values
        self.ranks: Any = [0]
        if not self.is_scalar:
            order = sorted(range(len(self.values)), key=self.values.__getitem__)
            self.ascending = [self.values[index] for index in order]
            self.ranks = np.argsort(order)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values) + 1, 2

    def cuts(self, dtype: np.dtype) -> Array:
        """The ascending thresholds, for `scores >= cut` on scores of this type.

        Those above an integer type's range are left off the end, since no score reaches them.
        """
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            reachable = (max(value, limits.min) for value in self.ascending if value <= limits.max)
            return np.array([math.ceil(value) for value in reachable], dtype)
        with np.errstate(over="ignore"):
            return np.array(self.ascending, comparison_dtype(dtype))

    def cuts_as_given(self, dtype: np.dtype) -> tuple[Array, Array]:
        """A cut for each threshold, in their own order, and whether any score can reach it."""
        cuts = self.cuts(dtype)
        padded = np.zeros(len(self.values), cuts.dtype)
        padded[: len(cuts)] = cuts
        return padded.take(self.ranks), np.less(self.ranks, len(cuts))

    def in_given_order(self, ascending: Array) -> Array:
        """Rearrange a last axis that follows `ascending`, or drop it for a single threshold."""
        return ascending[..., 0] if self.is_scalar else ascending.take(self.ranks, axis=-1)

    def counts(self, table: Array) -> Counts:
        if self.is_scalar and table.ndim == 2:
            (tn, fn), (fp, tp) = table.tolist()
            check_total(tp + fp + fn + tn)
            return unchecked_counts(tp, fp, fn, tn)
        # Each side has its own sum: a subtraction would lose small weights beside large ones.
        if table.dtype.kind == "f":
            with np.errstate(over="ignore"):
                check_total(table.sum(axis=(-1, -2)).max(initial=0))
        below = table[..., :-1, :].cumsum(axis=-2)
        above = table[..., :0:-1, :].cumsum(axis=-2)[..., ::-1, :]
        cells = above[..., 1], above[..., 0], below[..., 1], below[..., 0]
        return counts_from_arrays(*map(self.in_given_order, cells))


class Paired(Bins):
    """One threshold for each segment, where `Thresholds` applies all to every segment."""

    def __init__(self, each: Array) -> None:
        """A threshold of NaN was not feasible, and its segment counts nothing."""
        self._each = each

    def cuts(self, dtype: np.dtype) -> tuple[Array, Array]:
        """As `Thresholds.cuts_as_given`. No score reaches a threshold that is not feasible."""
        is_feasible = self._each == self._each
        each = np.where(is_feasible, self._each, 0)  # inf would turn large integers into floats
        if each.dtype.kind == "f" and dtype.kind not in "iu":
            with np.errstate(over="ignore"):
                return each.astype(comparison_dtype(dtype)), is_feasible
        cuts, is_reachable = Thresholds(each).cuts_as_given(dtype)
        return cuts, is_reachable & is_feasible

    def of_segments(self, segments: slice) -> "Paired":
        return Paired(self._each[segments])

    def of_segment(self, segment: int) -> Thresholds:
        threshold = self._each.item(segment)
        return Thresholds(threshold if threshold == threshold else math.inf)

    def counts(self, table: Array) -> Counts:
        is_feasible = (self._each == self._each).reshape(*table.shape[:-2], 1, 1)
        return HARD.counts(table * is_feasible)


class Predictions(Bins):
    """Hard predictions, of which the second bin holds the positive ones."""

    reads_predictions = True

    def counts(self, table: Array) -> Counts:
        return HARD.counts(table)


PREDICTIONS = Predictions()
Decisions: TypeAlias = Thresholds | Paired | Predictions
"""The bins whose table gives `Counts`."""


def decisions(
    threshold: ThresholdLike | None, tasks: tuple[int, ...], keys: Array | None, names: Names
) -> Decisions:
    """None stands for hard predictions. A point for many segments gives each its own threshold."""
    if threshold is None:
        return PREDICTIONS
    if (
        isinstance(threshold, OperatingPoint)
        and threshold.counts.shape
        and (tasks or keys is not None)
    ):
        return Paired(paired_thresholds(threshold, tasks, keys, names).ravel())
    return read_thresholds(threshold)


def read_thresholds(threshold: ThresholdLike) -> Thresholds:
    """Like `Thresholds`, but repeated values give the same object, which backends cache by."""
    if type(threshold) is float:
        return _remembered(threshold)
    given = _plain(threshold)
    if isinstance(given, list) and len(given) <= 10_000 and set(map(type, given)) <= {int, float}:
        return _remembered(tuple(given))
    return _remembered(given) if type(given) in (int, float) else Thresholds(given)


_remembered = lru_cache(8)(Thresholds)


def one_threshold(threshold: Any) -> Thresholds:
    read = Thresholds(threshold)
    if not read.is_scalar:
        raise TypeError("threshold must be one number for each model here, not a sequence.")
    return read


def _plain(threshold: Any) -> Any:
    """A Python scalar or list, from whatever holds the thresholds."""
    if isinstance(threshold, OperatingPoint):
        if threshold.counts.shape:
            raise ValueError(
                "threshold is an OperatingPoint for many models or groups. Pass it to confusion "
                "or binarize, with the axis= and groups= that best_threshold had."
            )
        if not threshold.feasible:
            raise ValueError(
                "threshold is an OperatingPoint that is not feasible: no threshold met its "
                "constraints. Check .feasible first, or loosen them."
            )
        return threshold.threshold
    for method in ("tolist", "to_pylist"):
        if hasattr(threshold, method):
            return getattr(threshold, method)()
    if isinstance(threshold, Iterable) and not isinstance(threshold, str | bytes | set | dict):
        return list(threshold)
    return threshold


def _number(value: Any) -> float:
    if type(value) is not float and type(value) is not int:
        value = _plain(value)
        if not isinstance(value, Real):
            raise TypeError(
                "threshold must be a number, a flat sequence of numbers or an OperatingPoint, "
                f"but holds a {type(value).__name__}."
            )
        value = int(value) if isinstance(value, Integral) else float(value)
    if value != value:
        raise ValueError("threshold is NaN. Pass a number; inf flags no finite score.")
    return value


HARD = Thresholds(1)
"""The threshold for scores that are decisions already: 0 or 1."""
