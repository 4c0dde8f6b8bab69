"""The search for the best threshold, on the host, for one curve or a block of them at once.

A long curve is first reduced to the few points that could win: see `WindowedCurve.shortlist`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gpumetrics._metrics.arrays import Array, check_total
from gpumetrics._metrics.counts import counts_from_arrays, unchecked_counts
from gpumetrics._metrics.names import Names
from gpumetrics._metrics.ragged import CurveBlock, find, sizes_of, spread, sums_between
from gpumetrics._metrics.tuning import INFEASIBLE, Goal, OperatingPoint, lowest_tie, pick


class BestPoints(NamedTuple):
    """Host arrays with an entry for each curve: NaN and zeros where no threshold is feasible."""

    thresholds: Array
    """Python's numbers for integer scores, since no other type holds those and also inf."""
    values: Array
    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @classmethod
    def found(cls, values: Array, cells: list[Array], scores: Array, flags_any: Array) -> Self:
        """From each winner's value, its four cells, and the lowest score that it flags, if any."""
        scores = np.where(flags_any, scores, 0)
        thresholds = scores.astype(object if scores.dtype.kind in "iu" else np.float64)
        thresholds += 0  # -0.0 becomes 0.0
        thresholds[~flags_any] = math.inf
        if np.count_nonzero(infeasible := np.isnan(values)):
            thresholds[infeasible] = math.nan
            cells = [cell * ~infeasible for cell in cells]
        return cls(thresholds, values, *cells)

    @classmethod
    def joined(cls, parts: Sequence["BestPoints"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at_midpoints(self, lower: Array, has_lower: Array) -> Self:
        """Move each threshold halfway to the highest score that it leaves unflagged, if any."""
        each = zip(self.thresholds.tolist(), lower, has_lower, strict=True)
        moved = [_halfway(score, below) if exists else score for score, below, exists in each]
        return self._replace(thresholds=np.array(moved, self.thresholds.dtype))

    def as_point(
        self, shape: tuple[int, ...] = (), keys: Array | None = None, names: Names | None = None
    ) -> OperatingPoint:
        """The point of numbers for a single curve, or of arrays for curves of this shape."""
        if not shape:
            threshold, value, *cells = (field.item() for field in self)
            if math.isnan(value):
                return INFEASIBLE
            return OperatingPoint(threshold, value, unchecked_counts(*cells), feasible=True)
        thresholds, values, *cells = (field.reshape(shape) for field in self)
        floats = thresholds.astype(np.float64)
        if ((floats.astype(thresholds.dtype) == thresholds) | np.isnan(floats)).all():
            thresholds = floats
        counts = counts_from_arrays(*cells)
        return OperatingPoint(thresholds, values, counts, ~np.isnan(values), keys, names or None)


def search(
    curves: CurveBlock, goal: Goal, midpoint: bool, totals: tuple[Any, Any] | None = None
) -> BestPoints:
    """Each curve's best point. A single curve that stops short of its end needs its `totals`."""
    tp, fp, bounds, _ = curves
    origins, stops = bounds[:-1], bounds[1:]
    if totals is None:
        positives, negatives = curves.totals()
        with np.errstate(over="ignore"):
            check_total((positives + negatives).max(initial=0))
        totals = spread(positives, bounds), spread(negatives, bounds)
    cells = [tp, fp, totals[0] - tp, totals[1] - fp]
    merits = goal.merits(counts_from_arrays(*cells))
    # To flag nothing is no choice without rows, or where a score of inf reaches any threshold.
    has_rows = origins + 1 < stops
    merits[origins[~has_rows | (_scores(curves, origins + 1, has_rows) == math.inf)]] = math.nan
    chosen = _choose(merits, curves, goal)
    flags_any = chosen > origins
    values, winners = merits[chosen] * goal.measure.better, [cell[chosen] for cell in cells]
    points = BestPoints.found(values, winners, _scores(curves, chosen, flags_any), flags_any)
    if not midpoint:
        return points
    # A weight may be too small to change the sums, and then the next point flags no more.
    lower = origins + sums_between(tp + fp <= spread(points.tp + points.fp, bounds), origins, stops)
    return points.at_midpoints(_scores(curves, lower, lower < stops), lower < stops)


def _choose(merits: Array, curves: CurveBlock, goal: Goal) -> Array:
    """Each curve's best position, or its origin if it has none. The goal settles ties."""
    tp, fp, bounds, _ = curves
    best = np.fmax.reduceat(merits, bounds[:-1])
    ties, firsts = find(merits >= spread(lowest_tie(best), bounds), bounds)
    counts, chosen = sizes_of(firsts), bounds[:-1].copy()
    if not np.count_nonzero(counts != 1):
        return ties
    if len(counts) == 1 and len(ties):
        return ties[
            goal.choose_in_rows(merits[None, ties], tp[None, ties], fp[None, ties])[0].ravel()
        ]
    # Curves with like numbers of ties form a matrix, in which each repeats its last.
    scales = np.frexp(counts)[1] // 2
    for scale in set(scales[counts > 0].tolist()):
        members = ((scales == scale) & (counts > 0)).nonzero()[0]
        steps = np.minimum(np.arange(counts[members].max()), counts[members, None] - 1)
        positions = ties.take(firsts[members, None] + steps)
        index, _ = goal.choose_in_rows(*(column[positions] for column in (merits, tp, fp)))
        chosen[members] = pick(positions, index)[:, 0]
    return chosen


def _scores(curves: CurveBlock, positions: Array, wanted: Array) -> Array:
    """The scores at the wanted positions, and 0 for the others."""
    found = curves.scores_at(positions[wanted])
    if len(found) == len(positions):
        return found
    scores = np.zeros(len(positions), found.dtype)
    scores[wanted] = found
    return scores


def _halfway(score: Any, lower: np.generic) -> Any:
    """The score itself if there is no number between the two in their type."""
    if not (math.isfinite(score) and math.isfinite(lower)):
        return score
    if lower.dtype.kind in "iu":
        total = int(score) + int(lower)
        return total / 2 if abs(total) < 1 << 53 else -(-total // 2)
    middle = float(lower.dtype.type(score / 2 + float(lower) / 2))
    return middle if float(lower) < middle else score
