"""What can be read from a curve a window at a time, so that it need never be held whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, TypeAlias

import numpy as np

from gpumetrics._metrics.areas import Area, Sum, Totals
from gpumetrics._metrics.arrays import Array, Result, Scope, check_total, to_host
from gpumetrics._metrics.counts import Counts, counts_from_arrays
from gpumetrics._metrics.ragged import CurveBlock
from gpumetrics._metrics.search import BestPoints, search
from gpumetrics._metrics.tuning import Goal, ties_for_best

ThresholdsAt: TypeAlias = Callable[[Array], Array]

# Bounds on runs of this many points say which runs are worth searching.
RUN = 128
FEWEST_TO_PRUNE = 64 * RUN


class Window(NamedTuple):
    """Consecutive points, after the one before them, which at first is the origin."""

    tp: Array
    fp: Array
    thresholds_at: ThresholdsAt
    """From positions in `tp`, from 1 up, to host thresholds."""


class Points(NamedTuple):
    """Some of a curve's points, on the host, from the highest threshold and without the origin."""

    thresholds: Array
    tp: Array
    fp: Array

    @classmethod
    def joined(cls, parts: list["Points"]) -> "Points":
        parts = [part for part in parts if len(part.tp)] or parts or [_NO_POINTS]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def from_origin(self) -> tuple[Array, Array, Array]:
        """The thresholds, and tp and fp with a 0 before each."""
        return self.thresholds, np.concatenate([[0], self.tp]), np.concatenate([[0], self.fp])

    def best(self, goal: Goal, midpoint: bool, totals: Totals) -> BestPoints:
        return best_of_curve(*self.from_origin(), totals, goal, midpoint)


_NO_POINTS = Points(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))


def best_of_curve(
    thresholds: Array, tp: Array, fp: Array, totals: Totals, goal: Goal, midpoint: bool
) -> BestPoints:
    """The best of some points on the host, whose tp and fp begin at the origin."""
    block = CurveBlock(tp, fp, np.array([0, len(tp)]), lambda at: thresholds[at - 1])
    return search(block, goal, midpoint, totals)


class WindowedCurve(ABC):
    def __init__(self, totals: Totals, scope: Scope = nullcontext) -> None:
        check_total(totals.positives + totals.negatives)
        self._totals = totals
        self.scope = scope

    @property
    def totals(self) -> Totals:
        return self._totals

    @abstractmethod
    def map_windows(
        self, function: Callable[[Window], Result], threaded: bool = True
    ) -> list[Result]:
        """Apply a function to each window, from the highest threshold down, inside the scope."""

    def area(self, area: Area) -> float:
        return area.value(lambda: self.folds(area), self.totals)

    def folds(self, area: Area) -> list[Sum]:
        return self.map_windows(lambda window: area.fold(window.tp, window.fp, self.totals))

    def counts_from(self, tp: Array, fp: Array, scope: Scope = nullcontext) -> Counts:
        positives, negatives = self.totals
        return counts_from_arrays(tp, fp, positives - tp, negatives - fp, scope=scope)

    def some_points(self, wanted: Callable[[Window], Array], threaded: bool = True) -> Points:
        """Each window's last point, and those at the host positions that `wanted` gives."""

        def read(window: Window) -> Points:
            at = np.unique(np.concatenate([wanted(window), [0, len(window.tp) - 1]]))[1:]
            return Points(window.thresholds_at(at), to_host(window.tp[at]), to_host(window.fp[at]))

        return Points.joined(self.map_windows(read, threaded))

    def best(self, goal: Goal, midpoint: bool = False) -> BestPoints:
        return self.shortlist(goal).best(goal, midpoint, self.totals)

    def shortlist(self, goal: Goal) -> Points:
        """A few points, among which a search finds what it would among all."""
        return self.some_points(lambda w: self._contenders(w, goal), not goal.calls_user_code)

    def _contenders(self, window: Window, goal: Goal) -> Array:
        """The positions of a window's first point, its best ones, and the one after each."""
        tp, fp = window.tp, window.fp
        if goal.calls_user_code:
            tp, fp = to_host(tp), to_host(fp)
        positions: Array = None
        if not goal.calls_user_code and len(tp) > FEWEST_TO_PRUNE:
            runs = self._promising_runs(tp, fp, goal)
            inside = runs[:, None] * RUN + np.ones_like(runs, shape=RUN).cumsum()
            positions = np.minimum(inside.reshape(-1), len(tp) - 1)
        at = slice(1, None) if positions is None else positions
        merits = goal.merits(self.counts_from(tp[at], fp[at]))
        if not len(merits):
            return np.ones(1, np.int64)
        ties = np.flatnonzero(ties_for_best(merits[None]))
        ties = to_host(ties + 1 if positions is None else positions[ties])
        return np.concatenate([[1], ties, np.minimum(ties + 1, len(tp) - 1)])

    def _promising_runs(self, tp: Array, fp: Array, goal: Goal) -> Array:
        """The numbers of those that may hold a best point, or start from one."""
        tp_ends, fp_ends = (np.concatenate([s[:-1:RUN], s[-1:]]) for s in (tp, fp))
        # A run lies in a box, and a named metric is extreme at a corner. The first is a real point.
        corners = self.counts_from(
            np.stack([tp_ends[1:], tp_ends[1:], tp_ends[:-1], tp_ends[:-1]]),
            np.stack([fp_ends[1:], fp_ends[:-1], fp_ends[1:], fp_ends[:-1]]),
        )
        with np.errstate(invalid="ignore"):
            return np.flatnonzero(goal.may_hold_best(corners))


class CurveStack(WindowedCurve):
    """Many curves as the rows of one window, each repeating its last point, with column totals."""

    def __init__(self, tp: Array, fp: Array) -> None:
        self.tp, self.fp = tp, fp
        self._totals, self.scope = Totals(tp[:, -1:], fp[:, -1:]), nullcontext

    def map_windows(
        self, function: Callable[[Window], Result], threaded: bool = True
    ) -> list[Result]:
        return [function(Window(self.tp, self.fp, None))]  # type: ignore[arg-type]
