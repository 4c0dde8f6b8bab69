"""The curves of many short tasks at once: NumPy sorts and sums along the rows of a matrix."""

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.cpu.ranking import sortable
from gpumetrics._backends.cpu.screening import TaskBlock
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.stack import CurveStack, running_sums
from gpumetrics._metrics.tuning import pick

_DROPPED = 1 << 33  # sorts after every 32-bit key, and is not positive


def stack_curves(block: TaskBlock) -> CurveStack:
    positive, given, weights, kept = block
    scores = sortable(given)
    if weights is None:
        words = keys.encode(scores)
        has_spare_bit = kept is None and not words.max() >> (8 * words.itemsize - 1)
        if has_spare_bit or words.itemsize == 4:
            words = words if has_spare_bit else words.astype(np.uint64)
            return _from_words(words, positive, kept, scores.dtype)
    return _from_order(scores, positive, weights, kept)


def _from_words(words: Array, positive: Array, kept: Array | None, dtype: np.dtype) -> CurveStack:
    """Unweighted rows whose keys leave room for the label."""
    words <<= 1
    words |= positive
    if kept is not None:
        np.copyto(words, _DROPPED, where=~kept)
    words.sort()
    tp = running_sums(words & 1, np.int64)
    kept = None if kept is None else words < _DROPPED
    fp = (np.arange(tp.shape[1]) if kept is None else running_sums(kept, np.int64)) - tp
    words >>= 1
    _skip_ties(words, tp, fp, kept)
    return CurveStack(tp, fp, lambda at: keys.decode(pick(words, at)[:, 0], dtype))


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
    _skip_ties(scores, tp, fp)
    return CurveStack(tp, fp, lambda at: pick(scores, at)[:, 0])


def _skip_ties(ordered: Array, tp: Array, fp: Array, among: Array | None = None) -> None:
    """Make each point inside a tie repeat the one before the tie."""
    inside = np.zeros(tp.shape, bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=inside[:, 1:-1])
    if among is not None:
        inside[:, 1:] &= among
    tied = inside.reshape(-1).nonzero()[0]
    if len(tied):
        before = tied - 1
        before[1:] *= before[1:] != tied[:-1]
        np.maximum.accumulate(before, out=before)
        for sums in (tp.reshape(-1), fp.reshape(-1)):
            sums[tied] = sums.take(before)
