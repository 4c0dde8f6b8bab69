"""Ranking a few thousand rows, where all that counts is the number of NumPy calls."""

import numpy as np

from gpumetrics._backends.cpu.ranking import last_of_each, sortable
from gpumetrics._backends.cpu.screening import Block, count_true
from gpumetrics._metrics.areas import ROC, Area, Totals
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.curve import Curve
from gpumetrics._metrics.thresholds import comparison_dtype


def small_curve(block: Block) -> Curve:
    scores, tp, fp = _cumulative_sums(block)
    # Adding zero makes -0.0 the 0.0 that keys give.
    return Curve(scores.astype(comparison_dtype(block[1].dtype), copy=False) + 0, tp, fp)


def small_area(block: Block, area: Area) -> float:
    if area is ROC and block[2] is None:
        return _rank_sum(block)
    _, tp, fp = _cumulative_sums(block)
    totals = Totals(tp.item(-1), fp.item(-1))
    return area.value(lambda: (area.fold(tp, fp, totals),), totals)


def _cumulative_sums(block: Block) -> tuple[Array, Array, Array]:
    positive, scores, weights = block
    scores = sortable(scores)
    order = scores.argsort()[::-1]
    scores, positive = scores[order], positive[order]
    sums = np.zeros((2, len(scores) + 1), np.int64 if weights is None else np.float64)
    if weights is None:
        sums[0, 1:], sums[1, 1:] = positive, ~positive
        sums.cumsum(axis=1, out=sums)
    else:
        weights = weights[order]
        sums[0, 1:] = own = weights * positive
        sums[1, 1:] = weights - own
        with np.errstate(over="ignore"):
            sums.cumsum(axis=1, out=sums)
    if _has_ties(scores):
        ends = last_of_each(scores)
        scores, sums = scores.take(ends), sums.take(np.concatenate(([0], ends + 1)), axis=1)
    return scores, sums[0], sums[1]


def _rank_sum(block: Block) -> float:
    positive, scores, _ = block
    everyone = sortable(scores).copy()
    positives = everyone.compress(positive)
    everyone.sort()
    positives.sort()
    ranks = everyone.searchsorted(positives)
    if _has_ties(everyone):
        twice_ranks = int(np.add.reduce(ranks + everyone.searchsorted(positives, "right")))
    else:
        twice_ranks = 2 * int(np.add.reduce(ranks)) + len(ranks)
    totals = Totals(len(positives), len(everyone) - len(positives))
    return ROC.value(lambda: (twice_ranks - len(positives) ** 2,), totals)


def _has_ties(ordered: Array) -> bool:
    return bool(count_true(ordered[1:] == ordered[:-1]))
