"""The curves of many short tasks at once: NumPy sorts and sums along the rows of a matrix."""

from collections.abc import Callable

import numpy as np

from gpumetrics._backends.cpu.keying import Keying, sortable
from gpumetrics._backends.cpu.screening import TaskBlock, count_true
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.stack import CurveStack, running_sums
from gpumetrics._metrics.tuning import pick


def stack_curves(block: TaskBlock) -> CurveStack:
    positive, scores, weights, kept = block
    if weights is None:
        keying = Keying(scores)
        words = keying.encode(scores)
        # There must be room for the label, and perhaps for a word that sorts after all others.
        has_room = int(words.max()) + (kept is not None) < 1 << (8 * words.itemsize - 1)
        if has_room or words.itemsize == 4:
            return _from_words(
                words if has_room else words.astype(np.uint64), positive, kept, keying
            )
    return _from_order(sortable(scores), positive, weights, kept)


def _from_words(words: Array, positive: Array, kept: Array | None, keying: Keying) -> CurveStack:
    words <<= 1
    words |= positive
    dropped = (1 << 8 * words.itemsize) - 2  # not positive
    if kept is not None:
        np.copyto(words, dropped, where=~kept)
    words.sort()
    tp, flagged = running_sums(words & 1, np.int64), np.arange(words.shape[1] + 1)
    if kept is not None:
        flagged = np.minimum(flagged, (words < dropped).sum(axis=1, keepdims=True, dtype=np.int32))
    words >>= 1
    return _without_ties(
        words, tp, flagged - tp, keying.decode, None if kept is None else dropped >> 1
    )


def _from_order(
    scores: Array, positive: Array, weights: Array | None, kept: Array | None
) -> CurveStack:
    masses = np.ones(scores.shape, np.int64) if weights is None else weights
    if kept is not None:
        # A dropped score may be NaN, which takes NumPy's argsort off its vector path.
        scores, masses = np.where(kept, scores, 0), np.where(kept, masses, 0)
    order = scores.argsort()[:, ::-1] + np.arange(0, scores.size, scores.shape[1])[:, None]
    scores, positive, masses = (matrix.take(order) for matrix in (scores, positive, masses))
    gains, dtype = masses * positive, np.int64 if weights is None else np.float64
    tp, fp = running_sums(gains, dtype), running_sums(masses - gains, dtype)
    return _without_ties(scores, tp, fp, lambda own: own)


def _without_ties(
    ordered: Array,
    tp: Array,
    fp: Array,
    decode: Callable[[Array], Array],
    dropped: int | None = None,
) -> CurveStack:
    """From the sums after each row. The points inside a tie are not on the curve."""
    inside = np.zeros(tp.shape, bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=inside[:, 1:-1])
    if dropped is not None:
        inside[:, 1:] &= ordered != dropped  # those repeat a point already
    tied = count_true(inside)
    if 4 * tied > inside.size:
        points = _packed_left(~inside)
        tp, fp = tp.take(points), fp.take(points)
        ordered = np.take_along_axis(ordered, points[:, 1:] - points[:, :1] - 1, axis=1)
    elif tied:
        # Each repeats the point before its tie.
        positions = inside.reshape(-1).nonzero()[0]
        before = positions - 1
        before[1:] *= before[1:] != positions[:-1]
        np.maximum.accumulate(before, out=before)
        for sums in (tp.reshape(-1), fp.reshape(-1)):
            sums[positions] = sums.take(before)
    return CurveStack(tp, fp, lambda at: decode(pick(ordered, at)[:, 0]))


def _packed_left(wanted: Array) -> Array:
    """A row of flat positions for each row of a mask, filled up by repeating its last."""
    positions = wanted.reshape(-1).nonzero()[0]
    starts = positions.searchsorted(np.arange(0, wanted.size + 1, wanted.shape[1]))
    steps = np.arange((starts[1:] - starts[:-1]).max())
    return positions.take(np.minimum(starts[:-1, None] + steps, starts[1:, None] - 1))
