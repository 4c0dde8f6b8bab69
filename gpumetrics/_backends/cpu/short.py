"""Ranking a block of short segments where they lie. Those of one length are sorted as a matrix."""

import numpy as np

from gpumetrics._backends.cpu.curves import (
    count_points,
    edges_between,
    find_points,
    fold_curves,
)
from gpumetrics._backends.cpu.keying import RangeKeys, as_thresholds, sortable
from gpumetrics._backends.cpu.labelled import LabelledWords
from gpumetrics._backends.cpu.ranking import class_weights
from gpumetrics._backends.cpu.screening import Block, gather
from gpumetrics._backends.cpu.segments import SegmentBlock
from gpumetrics._backends.cpu.sorting import sort_words
from gpumetrics._metrics import ragged
from gpumetrics._metrics.areas import PRECISION, ROC, Area, Folded
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.ragged import CurveBlock
from gpumetrics._metrics.stored_curve import StoredCurve


def short_curve(block: Block) -> StoredCurve:
    """The curve of one task, as a block of one segment."""
    tp, fp, _, scores_at = short_curves(SegmentBlock.of_one(block))
    return StoredCurve(as_thresholds(scores_at(slice(1, None)), block[1].dtype), tp, fp)


def short_area(block: Block, area: Area) -> float:
    """The area of one task, which is finished sooner in Python's numbers than in arrays."""
    reduced = _reduce(SegmentBlock.of_one(block), area)
    if isinstance(reduced, Folded):
        return area.finish(reduced.of_curve(0))
    return area.of_curve(reduced.tp, reduced.fp)


def short_areas(block: SegmentBlock, area: Area) -> Array:
    reduced = _reduce(block, area)
    return area.finish_each(reduced if isinstance(reduced, Folded) else fold_curves(reduced, area))


def short_curves(block: SegmentBlock) -> CurveBlock:
    words = _sorted_words(block)
    return _curves_by_order(block) if words is None else words.curves()


def _reduce(block: SegmentBlock, area: Area) -> Folded | CurveBlock:
    """As little as the area needs."""
    words = _sorted_words(block)
    if words is None:
        return _curves_by_order(block)
    if area is ROC:
        return words.fold_roc()
    return words.gaining_curves() if area is PRECISION else words.curves()


def _sorted_words(block: SegmentBlock) -> LabelledWords | None:
    """None if a word has no room for all of a row."""
    if block.weights is not None or not len(block.scores):
        return None
    keying = RangeKeys(block.scores)
    if keying.bits == 64:
        return None
    words = keying.descending().astype(np.uint32 if keying.bits < 32 else np.uint64, copy=False)
    words += words
    words |= block.positive
    for places, shape in ragged.matrices(block.bounds):
        sort_words(words[places].reshape(shape))
    return LabelledWords(words, block.bounds, keying.decode)


def _curves_by_order(block: SegmentBlock) -> CurveBlock:
    positive, scores, weights, bounds = block
    scores, matrices = sortable(scores), list(ragged.matrices(bounds))
    order = np.empty(scores.shape, np.int64)
    for places, shape in matrices:
        order[places].reshape(shape)[:] = scores[places].reshape(shape).argsort()[:, ::-1]
    if len(bounds) > 2:
        order += ragged.spread(bounds[:-1], bounds)
    scores, positive = gather(order, scores), gather(order, positive)
    reached, point_bounds = find_points(edges_between(scores), bounds)

    def scores_at(points: Array) -> Array:
        return scores.take(reached[points] - 1, mode="wrap")

    if weights is None:
        return CurveBlock(
            *count_points(positive, reached, point_bounds, bounds), point_bounds, scores_at
        )
    sums = class_weights(positive, gather(order, weights))
    with np.errstate(over="ignore", invalid="ignore"):
        for places, shape in matrices:
            matrix = sums[1:][places].reshape(shape)
            matrix.cumsum(axis=1, out=matrix)
    sums = sums.take(reached, mode="wrap")
    sums[point_bounds[:-1]] = 0
    return CurveBlock(sums.real, sums.imag, point_bounds, scores_at)
