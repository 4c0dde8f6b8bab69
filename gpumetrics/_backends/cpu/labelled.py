"""Reading sorted words that hold a key above a label. Within a tie, the negatives come first."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpumetrics._backends.cpu.curves import count_points, edges_between, find_points
from gpumetrics._metrics.areas import Folded
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.ragged import CurveBlock, find, sizes_of, spread, sums_between

_ROWS_PER_RARE_TIE = 128
_SIDES = np.outer([-1, 1], np.arange(1, 7))


class LabelledWords:
    """Segments that lie end to end, each sorted. `decode` gives the scores of keys."""

    def __init__(self, words: Array, bounds: Array, decode: Callable[[Array], Array]) -> None:
        self._words, self._bounds, self._decode = words, bounds, decode

    def curves(self) -> CurveBlock:
        words, bounds = self._words, self._bounds
        reached, point_bounds = find_points(self._changes() > 1, bounds)
        tp, fp = count_points(are_positive(words), reached, point_bounds, bounds)
        return CurveBlock(tp, fp, point_bounds, partial(self._scores_at, words, reached))

    def gaining_curves(self) -> CurveBlock:
        """Only the points that add a positive, which are all that average precision needs."""
        at, bounds = find(are_positive(self._words), self._bounds)
        words = self._words.take(at, mode="wrap")
        reached, point_bounds = find_points(edges_between(words), bounds)
        tp = reached - spread(bounds[:-1], point_bounds)
        rows = np.empty(len(at) + 1, np.int64)
        np.add(at, 1, out=rows[1:])
        fp = rows.take(reached, mode="wrap")
        fp -= tp
        fp -= spread(self._bounds[:-1], point_bounds)
        fp[point_bounds[:-1]] = 0
        return CurveBlock(tp, fp, point_bounds, partial(self._scores_at, words, reached))

    def fold_roc(self) -> Folded:
        """The Mann-Whitney statistic, from the ranks of the positives, with no curve."""
        at, bounds = find(are_positive(self._words), self._bounds)
        positives = sizes_of(bounds)
        negatives = sizes_of(self._bounds) - positives
        ranks = sums_between(at, bounds[:-1], bounds[1:]) - positives * self._bounds[:-1]
        twice_wins = positives * (2 * negatives + positives - 1) - 2 * ranks
        return Folded(positives, negatives, twice_wins + self._tied_pairs())

    def _scores_at(self, words: Array, reached: Array, points: Array) -> Array:
        found = words.take(reached[points] - 1, mode="wrap")
        found >>= 1
        return self._decode(found)

    def _tied_pairs(self) -> Array | int:
        """How many pairs of a positive and a negative share a score, in each segment."""
        changes = self._changes()
        # Where only the label changes, a tie's negatives end and its positives begin.
        is_turn = changes == 1
        turns = is_turn.nonzero()[0]
        if not len(turns):
            return 0
        bounds = turns.searchsorted(self._bounds)
        if _ROWS_PER_RARE_TIE * len(turns) < len(changes):
            # Rare ties are short, so a look to each side finds their ends without another pass.
            is_end = changes.take(turns[:, None, None] + _SIDES, mode="clip") != 0
            if is_end.any(axis=2).all():
                pairs = (is_end.argmax(axis=2) + 1).prod(axis=1)
                return sums_between(pairs, bounds[:-1], bounds[1:])
        starts = (changes != 0).nonzero()[0]
        runs = is_turn.take(starts, mode="wrap").nonzero()[0]
        pairs = (turns - starts.take(runs - 1)) * (starts.take(runs + 1) - turns)
        return sums_between(pairs, bounds[:-1], bounds[1:])

    def _changes(self) -> Array:
        """How each word's bits differ from those before. A new segment counts as a new key."""
        words = self._words
        changes = np.empty(len(words) + 1, words.dtype)
        np.bitwise_xor(words[1:], words[:-1], changes[1:-1])
        changes[self._bounds] = 2
        return changes


def are_positive(words: Array) -> Array:
    labels = words.astype(np.uint8)
    labels &= 1
    return labels.view(bool)
