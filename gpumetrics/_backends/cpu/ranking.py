"""Rows in descending order of score, cut into stretches that are summed independently."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy import count_nonzero

from gpumetrics import _threads as threads
from gpumetrics._metrics.areas import ROC, Area, Folded, Sum, Totals
from gpumetrics._metrics.arrays import Array, Result, check_total
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import comparison_dtype
from gpumetrics._metrics.windows import Window, WindowedCurve


class Stretch(ABC):
    """Sorted rows that share no score with any other stretch."""

    @abstractmethod
    def prepare(self) -> Totals:
        """The stretch's positives and negatives. This is called once, before `write_sums`."""

    @abstractmethod
    def is_end(self) -> Array:
        """Which rows are the last with their score."""

    @abstractmethod
    def write_sums(self, ends: Array, before: Totals, tp: Array, fp: Array) -> None:
        """Write the positives and negatives up to each of these rows, with those `before` all."""

    @abstractmethod
    def scores(self, ends: Array) -> Array:
        """The scores of these rows."""

    def points(self, ends: Array, before: Totals) -> tuple[Array, Array]:
        """tp and fp, as a `Window` has them."""
        tp, fp = np.empty((2, len(ends) + 1), type(before.positives))
        tp[0], fp[0] = before
        self.write_sums(ends, before, tp[1:], fp[1:])
        return tp, fp

    def fold(self, area: Area, before: Totals, totals: Totals) -> Sum:
        return area.fold(*self.points(self.ends(), before), totals)

    def ends(self) -> Array:
        return self.is_end().nonzero()[0]


class Weighted(Stretch):
    """To save memory, it reads its weights again at each step instead of keeping running sums."""

    @abstractmethod
    def labels_and_weights(self) -> tuple[Array, Array]:
        """Whether each row is positive, and its weight."""

    def prepare(self) -> Totals:
        positive, weights = self.labels_and_weights()
        gains = weights * positive
        with np.errstate(over="ignore"):
            self._totals = Totals(*(float(c.sum(dtype=float)) for c in (gains, weights - gains)))
        return self._totals

    def write_sums(self, ends: Array, before: Totals, tp: Array, fp: Array) -> None:
        sums = self._sums(ends)
        for running, start, total, out in zip(
            (sums.real, sums.imag), before, self._totals, (tp, fp), strict=True
        ):
            np.add(running, start, out=out)
            # The next stretch begins from the total, which was summed in another order and may
            # round differently. So the sums must end at it, and never pass it.
            out[out.searchsorted(min(out[-1], start + total)) :] = start + total

    def fold_alone(self) -> Folded:
        """For ROC, as if there were no other rows. It needs no `prepare`."""
        sums = self._sums(self.ends())
        tp, fp = sums.real, sums.imag
        totals = Totals(tp.item(-1), fp.item(-1))
        if not totals.negatives:
            return Folded(*totals, 0.0)
        from_origin = tp.item(0) * (fp.item(0) / totals.negatives)
        with np.errstate(over="ignore", invalid="ignore"):
            return Folded(*totals, from_origin + ROC.fold(tp, fp, totals))

    def _sums(self, ends: Array) -> Array:
        return at_ends(class_sums(*self.labels_and_weights())[1:], ends)


def at_ends(values: Array, ends: Array) -> Array:
    """The values of some ascending rows, which without ties are all of them."""
    # "wrap" skips the bounds check.
    return values if len(ends) == len(values) else values.take(ends, mode="wrap")


def write_counts(positive: Array, ends: Array, before: Totals, tp: Array, fp: Array) -> None:
    """`Stretch.write_sums`, from a 1 for each positive and a 0 for each negative."""
    gains = positive.astype(np.int64)
    gains[0] += before.positives
    if len(ends) == len(gains):
        gains.cumsum(out=tp)
    else:
        gains.cumsum().take(ends, out=tp, mode="wrap")
    np.subtract(ends, tp, out=fp)
    fp += 1 + sum(before)


def class_weights(positive: Array, weights: Array) -> Array:
    """After a 0, each row's weight: a real number for a positive, and else an imaginary one.

    A cumulative sum waits on each addition, so a complex one does both classes for one price.
    """
    both = np.empty(len(weights) + 1, np.complex128)
    gains = weights * positive
    both[0], both.real[1:], both.imag[1:] = 0, gains, weights - gains
    return both


def class_sums(positive: Array, weights: Array) -> Array:
    """The running sums of `class_weights`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return class_weights(positive, weights).cumsum()


class _Start(NamedTuple):
    stretch: Stretch
    before: Totals


class SortedRows(WindowedCurve):
    """A curve that is read from its stretches, in threads. Its totals are found when needed."""

    def __init__(
        self, stretches: list[Stretch], rows: int, dtype: np.dtype, mass: type[float]
    ) -> None:
        self._threads = threads.threads_for(rows)
        self._dtype = dtype
        self._is_weighted = mass is float
        self._mass = np.dtype(mass)
        self._stretches = stretches
        self._running: list[Totals] = []
        self.scope = nullcontext

    @property
    def totals(self) -> Totals:
        return self._prepared()[-1]

    @property
    def _starts(self) -> list[_Start]:
        return list(map(_Start, self._stretches, self._prepared()))

    def _prepared(self) -> list[Totals]:
        """The totals before each stretch, and after the last."""
        if not self._running:
            each = self._map(lambda stretch: stretch.prepare(), self._stretches)
            self._running = self._accumulated(each)
        return self._running

    def _accumulated(self, each: list[Any]) -> list[Totals]:
        zero = self._mass.type().item()
        tp, fp = (list(accumulate((part[i] for part in each), initial=zero)) for i in (0, 1))
        check_total(tp[-1] + fp[-1])
        return list(map(Totals, tp, fp))

    def area(self, area: Area) -> float:
        if area is not ROC or not self._is_weighted:
            return super().area(area)
        # Earlier positives only lift a stretch's trapezoids, so its weights are read just once.
        each = self._map(Weighted.fold_alone, self._stretches)
        *before, totals = self._accumulated(each)
        parts = (
            (alone.low + 2 * start.positives) * (alone.negatives / totals.negatives)
            for alone, start in zip(each, before, strict=True)
        )
        return area.value(lambda: parts, totals)

    def _map(self, function: Callable[[Any], Result], jobs: list[Any]) -> list[Result]:
        return threads.parallel_map(function, jobs, self._threads)

    def map_windows(
        self, function: Callable[[Window], Result], threaded: bool = True
    ) -> list[Result]:
        def apply(start: _Start) -> Result:
            ends = start.stretch.ends()

            def thresholds_at(positions: Array) -> Array:
                scores = start.stretch.scores(ends[positions - 1])
                return scores.astype(comparison_dtype(self._dtype), copy=False)

            return function(Window(*start.stretch.points(ends, start.before), thresholds_at))

        return threads.parallel_map(apply, self._starts, self._threads if threaded else 1)

    def folds(self, area: Area) -> list[Sum]:
        def fold(start: _Start) -> Sum:
            is_beyond = area.ends_before(start.before.negatives, self.totals)
            return 0 if is_beyond else start.stretch.fold(area, start.before, self.totals)

        return self._map(fold, self._starts)

    def whole(self) -> StoredCurve:
        sizes = self._map(lambda start: int(count_nonzero(start.stretch.is_end())), self._starts)
        thresholds = np.empty(sum(sizes), comparison_dtype(self._dtype))
        tp, fp = np.empty((2, len(thresholds) + 1), self._mass)
        tp[0] = fp[0] = 0

        def write(job: tuple[_Start, int]) -> None:
            start, first = job
            ends = start.stretch.ends()
            points = slice(first, first + len(ends))
            thresholds[points] = start.stretch.scores(ends)
            start.stretch.write_sums(ends, start.before, tp[1:][points], fp[1:][points])

        jobs = list(zip(self._starts, accumulate(sizes, initial=0), strict=False))
        self._map(write, jobs)
        return StoredCurve(thresholds, tp, fp)
