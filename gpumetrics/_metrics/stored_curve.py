"""A curve whose points are all held in arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._metrics import areas, windows
from gpumetrics._metrics.arrays import (
    Array,
    Result,
    Scope,
    like,
    map_blocks,
    on_host,
    to_host,
)
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.thresholds import ThresholdLike, Thresholds
from gpumetrics._metrics.tuning import (
    Goal,
)
from gpumetrics._metrics.windows import Points, Window, WindowedCurve, best_of_curve

# A shorter curve is reduced sooner on the host, copy included, than by a GPU's dozens of launches.
SHORT = 1 << 16


class StoredCurve(WindowedCurve):
    """`Curve` shows one to users, and says what the methods of the same names give."""

    def __init__(
        self,
        thresholds: Array,
        tp: Array,
        fp: Array,
        scope: Scope = nullcontext,
        totals: areas.Totals | None = None,
    ) -> None:
        # tp and fp are one longer than the thresholds: they begin at the origin. In a window on a
        # longer curve they begin at the point before it, and the totals are the longer one's.
        self.thresholds, self.tp, self.fp = thresholds, tp, fp
        if totals is None and type(tp) is np.ndarray:
            totals = areas.Totals(tp.item(-1), fp.item(-1))
        elif totals is None:
            with scope():
                totals = areas.Totals(tp[-1].item(), fp[-1].item())
        super().__init__(totals, scope)

    @cached_property
    def counts(self) -> Counts:
        """The counts at each of `thresholds`."""
        with self.scope():
            return self.counts_from(self.tp[1:], self.fp[1:], self.scope)

    def ks(self) -> float:
        if not all(self.totals):
            return math.nan
        return max(
            self.map_windows(lambda w: float(abs(self.counts_from(w.tp, w.fp).youden_j).max()))
        )

    def eer(self) -> float:
        if not all(self.totals):
            return math.nan

        def points_before(window: Window) -> int:
            counts = self.counts_from(window.tp[1:], window.fp[1:])
            return int((counts.fpr < counts.fnr).sum())

        before = sum(self.map_windows(points_before))
        segment = self._take(np.array([before, before + 1]))
        (fpr0, fpr1), (gap0, gap1) = segment.fpr, segment.fnr - segment.fpr
        return float(fpr0 + (fpr1 - fpr0) * gap0 / (gap0 - gap1))

    def roc(self) -> tuple[Array, Array]:
        positives, negatives = (
            self.totals.positives or math.nan,
            self.totals.negatives or math.nan,
        )
        if len(self) <= SHORT:
            with self.scope():
                return self.fp / negatives, self.tp / positives

        def divide(block: slice) -> None:
            np.divide(self.fp[block], negatives, out=fpr[block])
            np.divide(self.tp[block], positives, out=tpr[block])

        with self.scope():
            fpr, tpr = np.empty_like(self.fp, np.float64), np.empty_like(self.tp, np.float64)
            map_blocks(divide, tpr, len(tpr))
        return fpr, tpr

    def at(self, threshold: ThresholdLike) -> Counts:
        thresholds = Thresholds(threshold)
        cuts = thresholds.cuts(self.thresholds.dtype)
        with self.scope(False):
            reached = self.points_reaching(cuts)
            sums = to_host(np.stack([self.tp[reached], self.fp[reached]]))
        at_cuts = np.empty((2, len(thresholds.values)), sums.dtype)
        at_cuts[:, : len(cuts)], at_cuts[:, len(cuts) :] = sums, 0
        return self.counts_from(*thresholds.in_given_order(at_cuts))

    def top(self, k: ArrayLike) -> Counts:
        most = np.asarray(k.tolist() if hasattr(k, "tolist") else k)
        if most.dtype.kind not in "iuf":
            raise TypeError(f"k must be a number of rows or a sequence of them, not {k!r}.")
        are_counts = self.tp.dtype.kind == "i"
        if not (most >= 0).all() or (are_counts and (most != np.floor(most)).any()):
            raise ValueError(
                f"k must be a whole number of rows, or with weights any amount, from 0 up, not "
                f"{k!r}. For a share of the rows, multiply it by their number and round."
            )
        with self.scope():
            flagged = self.tp + self.fp
            limits = np.minimum(most.ravel().astype(np.float64), sum(self.totals)).astype(
                flagged.dtype
            )
            points = to_host(flagged.searchsorted(like(flagged, limits), "right")) - 1
        return self._take(points.reshape(most.shape))

    def to_numpy(self) -> Self:
        if on_host(self.tp):
            return self
        with self.scope():
            return self.moved(to_host, nullcontext)

    def whole(self) -> Self:
        return self

    def moved(self, move: Callable[[Array], Array], scope: Scope) -> Self:
        return type(self)(move(self.thresholds), move(self.tp), move(self.fp), scope, self.totals)

    def with_integer_counts(self) -> Self:
        with self.scope():
            tp, fp = self.tp.astype(np.int64), self.fp.astype(np.int64)
        return type(self)(self.thresholds, tp, fp, self.scope)

    def best(self, goal: Goal, midpoint: bool = False) -> BestPoints:
        curve = self._nearby()
        if len(curve) > windows.FEWEST_TO_PRUNE or not on_host(curve.tp):
            return WindowedCurve.best(curve, goal, midpoint)
        return best_of_curve(curve.thresholds, curve.tp, curve.fp, self.totals, goal, midpoint)

    def shortlist(self, goal: Goal) -> Points:
        if len(self) <= SHORT or goal.calls_user_code:
            return super().shortlist(goal)
        # Most windows need no visit, and on a GPU each takes dozens of launches.
        with self.scope():
            runs = to_host(self._promising_runs(self.tp, self.fp, goal)).tolist() or [0]
        first, last = runs[0] * windows.RUN, (runs[-1] + 1) * windows.RUN + 1
        tp, fp = self.tp[first : last + 1], self.fp[first : last + 1]
        part = StoredCurve(self.thresholds[first:last], tp, fp, self.scope, self.totals)
        highest = StoredCurve(
            self.thresholds[:1], self.tp[:2], self.fp[:2], self.scope, self.totals
        )
        parts = [highest, part] if first else [part]
        return Points.joined([WindowedCurve.shortlist(one, goal) for one in parts])

    def map_windows(
        self, function: Callable[[Window], Result], threaded: bool = True
    ) -> list[Result]:
        curve = self._nearby()

        def apply(block: slice) -> Result:
            def thresholds_at(positions: Array) -> Array:
                return to_host(curve.thresholds[positions + (block.start - 1)])

            points = slice(block.start, block.stop + 1)
            return function(Window(curve.tp[points], curve.fp[points], thresholds_at))

        with curve.scope():
            return map_blocks(apply, curve.tp, len(curve), threaded)

    def within(self, above: list[Any], below: list[Any]) -> Self:
        """This curve as a window on a longer one, given the positives and negatives outside it."""
        with self.scope():
            tp, fp = self.tp + above[0], self.fp + above[1]
        totals = areas.Totals(*map(sum, zip(self.totals, above, below, strict=True)))
        return type(self)(self.thresholds, tp, fp, self.scope, totals)

    def points_reaching(self, cuts: Array) -> Array:
        """Inside the scope: how many thresholds reach each of some host cuts."""
        descending = self.thresholds
        cuts = np.asarray(cuts + cuts.dtype.type(0), like=descending)  # -0.0 becomes 0.0
        if on_host(descending) or descending.dtype != np.float32:
            return len(descending) - descending[::-1].searchsorted(cuts)
        # CuPy flushes float32 subnormals to zero, so bits are compared. Signed, they order the
        # scores from 0 up and put the rest below. Unsigned, they order the negative ones.
        bits = cuts.view(np.int32)
        from_zero = len(descending) - descending.view(np.int32)[::-1].searchsorted(bits)
        below_zero = descending.view(np.uint32).searchsorted(bits.view(np.uint32), "right")
        return np.where(bits >= 0, from_zero, below_zero)

    def thresholds_at(self, index: Array) -> Array:
        with self.scope():
            return to_host(self.thresholds[index])

    def _nearby(self) -> Self:
        return self.to_numpy() if len(self) < SHORT else self

    def _take(self, index: Array) -> Counts:
        """The counts, on the host, after so many points."""
        with self.scope():
            return self.counts_from(to_host(self.tp[index]), to_host(self.fp[index]))

    def __len__(self) -> int:
        return len(self.thresholds)
