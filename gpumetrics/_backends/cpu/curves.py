"""The curves of many short segments, end to end, and the sums that their areas need."""

import numpy as np

from gpumetrics._metrics import areas
from gpumetrics._metrics.areas import Area, Folded, PartialRocArea
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.ragged import CurveBlock, find, spread, sums_between


def find_points(is_edge: Array, bounds: Array) -> tuple[Array, Array]:
    """How many sorted rows come before each point, and the bounds of each segment's points.

    `is_edge` has a place before each row and one after the last, and is true between two scores.
    """
    is_edge[bounds] = True
    edges, point_bounds = find(is_edge, bounds)
    point_bounds += np.arange(len(bounds))
    if len(bounds) == 2:
        return edges, point_bounds
    # The edge between two segments is both the end of one curve and the origin of the next.
    reached, is_new = np.empty(point_bounds[-1], np.int64), np.ones(point_bounds[-1], bool)
    is_new[point_bounds[1:-1]] = False
    reached[is_new], reached[point_bounds[1:-1]] = edges, bounds[1:-1]
    return reached, point_bounds


def edges_between(ordered: Array) -> Array:
    """An `is_edge` for `find_points`, which fills in its two ends."""
    is_edge = np.empty(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    return is_edge


def count_points(
    positive: Array, reached: Array, point_bounds: Array, bounds: Array
) -> tuple[Array, Array]:
    """tp and fp without weights, from `find_points` and a 1 for each positive row."""
    gains = np.empty(len(positive) + 1, np.int64)
    gains[0], gains[1:] = 0, positive
    sums = gains.cumsum()  # which would keep the GIL if it worked in place or converted
    tp = sums.take(reached, mode="wrap")
    if len(bounds) == 2:
        return tp, reached - tp
    tp -= spread(sums[bounds[:-1]], point_bounds)
    fp = reached - tp
    fp -= spread(bounds[:-1], point_bounds)
    return tp, fp


def fold_curves(curves: CurveBlock, area: Area) -> Folded:
    """The terms and their order are those of `area.fold`, so that weights round as they do there.

    The term from one curve's end to the next one's origin means nothing, and is never added.
    """
    tp, fp, bounds, _ = curves
    positives, negatives = curves.totals()
    starts, stops = bounds[:-1], bounds[1:] - 1
    is_weighted = tp.dtype.kind == "f"

    def for_each_term(values: Array) -> Array:
        return spread(values, bounds)[: len(tp) - 1]

    with np.errstate(all="ignore"):
        if area is areas.PRECISION:
            gains, precision = areas.precision_steps(tp, fp)
            if is_weighted:
                precision *= gains
                return Folded(positives, negatives, sums_between(precision, starts, stops))
            limbs = areas.fixed_point(precision, for_each_term(areas.limb_sizes(positives)))
            high, low = (sums_between(np.multiply(x, gains, x), starts, stops) for x in limbs)
            return Folded(positives, negatives, low, high)
        terms, heights = areas.trapezoids(tp, fp, for_each_term(negatives) if is_weighted else None)
        terms *= heights
        if not isinstance(area, PartialRocArea):
            return Folded(positives, negatives, sums_between(terms, starts, stops))
        is_inside = fp <= spread(area.most_negatives(negatives, not is_weighted), bounds)
        lasts = starts + sums_between(is_inside, starts, bounds[1:]) - 1
        nexts = np.minimum(lasts + 1, stops)
        crossing = tp[lasts], fp[lasts], tp[nexts], fp[nexts]
        return Folded(positives, negatives, sums_between(terms, starts, lasts), crossing=crossing)
