"""Ranking some thousands of rows, where most of the time goes on starting NumPy's calls."""

import numpy as np

from gpumetrics._backends.cpu.keying import as_thresholds, sortable
from gpumetrics._backends.cpu.ranking import class_sums
from gpumetrics._backends.cpu.screening import Block, count_true
from gpumetrics._metrics.areas import ROC, Area, Totals
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.stored_curve import StoredCurve


def small_curve(block: Block) -> StoredCurve:
    scores, tp, fp, points = _sums(block)
    scores = scores if points is None else scores[points[1:] - 1]
    if tp.dtype.kind == "f":
        tp, fp = tp.copy(), fp.copy()  # they were interleaved
    return StoredCurve(as_thresholds(scores, block[1].dtype), tp, fp)


def small_area(block: Block, area: Area) -> float:
    if area is ROC and block[2] is None:
        return _rank_sum(block[0], block[1])
    _, tp, fp, _ = _sums(block)
    return area.of_curve(tp, fp)


def _sums(block: Block) -> tuple[Array, Array, Array, Array | None]:
    """All scores descending, tp and fp from the origin, and if any tie, the rows at each point."""
    positive, scores, weights = block
    if weights is None:
        return _counts(positive, scores)
    scores = sortable(scores)
    order = scores.argsort()[::-1]
    scores, sums = scores[order], class_sums(positive[order], weights[order])
    points = _points(scores)
    at_points = sums if points is None else sums[points]
    return scores, at_points.real, at_points.imag, points


def _counts(positive: Array, scores: Array) -> tuple[Array, Array, Array, Array | None]:
    """The same with no argsort: it looks up either the positives or the points, if fewer."""
    everyone, positives = _sorted(positive, scores)
    points, length = _points(everyone[::-1]), len(everyone)
    if points is None or len(points) > len(positives):
        # A positive counts from the end of its tie.
        tp = np.bincount(length - everyone.searchsorted(positives), minlength=length + 1)
        tp = tp.cumsum() if points is None else tp.take(points).cumsum()
    else:
        tp = len(positives) - positives.searchsorted(everyone.take(length - points, mode="clip"))
        tp[0] = 0
    flagged = np.arange(length + 1) if points is None else points
    return everyone[::-1], tp, flagged - tp, points


def _rank_sum(positive: Array, scores: Array) -> float:
    """From the ranks of the smaller class."""
    positives = int(count_true(positive))
    totals = Totals(positives, len(positive) - positives)
    are_fewer = positives <= totals.negatives
    everyone, fewer = _sorted(positive if are_fewer else ~positive, scores)
    ranks = everyone.searchsorted(fewer)
    if count_true(everyone[1:] == everyone[:-1]):
        twice_ranks = int(np.add.reduce(ranks + everyone.searchsorted(fewer, "right")))
    else:
        twice_ranks = 2 * int(np.add.reduce(ranks)) + len(ranks)
    twice_wins = twice_ranks - len(fewer) ** 2
    twice_area = twice_wins if are_fewer else 2 * positives * totals.negatives - twice_wins
    return ROC.value(lambda: (twice_area,), totals)


def _sorted(members: Array, scores: Array) -> tuple[Array, Array]:
    """All the scores, and those of some rows."""
    everyone = sortable(scores).copy()
    chosen = everyone.compress(members)
    everyone.sort()
    chosen.sort()
    return everyone, chosen


def _points(ordered: Array) -> Array | None:
    """How many rows each point has, from the origin, unless no scores tie."""
    differs = ordered[1:] != ordered[:-1]
    if count_true(differs) == len(differs):
        return None
    is_point = np.empty(len(ordered) + 1, bool)
    is_point[0] = is_point[-1] = True
    is_point[1:-1] = differs
    return is_point.nonzero()[0]
