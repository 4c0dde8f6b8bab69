"""Which rows lie at each point of a curve, for the statistics that pair or cluster rows."""

from collections.abc import Callable
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends import keys
from gpumetrics._backends.cpu.sorting import stable_order
from gpumetrics._backends.rowwise import arange, as_float64, widened
from gpumetrics._metrics import arrays
from gpumetrics._metrics.areas import Totals
from gpumetrics._metrics.arrays import Array, Result, Scope, are_last, map_blocks, on_host, to_host
from gpumetrics._metrics.windows import Window, WindowedCurve

# Fewer rows go to argsort.
FEWEST_WORDS = 1 << 11


class _SortedBlock(NamedTuple):
    """Rows from the highest score down, which share no score with any other block."""

    rows: Array
    is_end: Array
    """Which rows are the last with their score."""


class OrderedRows(WindowedCurve):
    """A curve that knows which rows lie at each point. Each block of rows is one window.

    It takes 10 bytes a row. With weights it also keeps tp and fp, at 16 bytes a point, since
    gathering the weights again would take most of each pass.
    """

    def __init__(
        self, scores: Array, dtype: np.dtype, positive: Array, weights: Array | None, scope: Scope
    ) -> None:
        self._scores, self._dtype = scores, dtype
        self._threads = threads.threads_for(len(scores))
        self._weighted_points: list[Array] | None = None
        with scope():
            self._blocks = _sorted(scores, dtype)
            self._positive = self._map(lambda block: positive.take(self._blocks[block].rows))
            if weights is None:
                self._before = _running_totals(self._map(self._class_counts), 0)
            else:
                points = self._map(lambda block: self._running_weights(block, weights))
                totals = [Totals(*to_host(sums[:, -1]).tolist()) for sums in points]
                self._before = _running_totals(totals, 0.0)
                for (tp, fp), before in zip(points, self._before, strict=False):
                    tp += before.positives
                    fp += before.negatives
                self._weighted_points = points
        super().__init__(self._before[-1], scope)

    def map_rows(
        self,
        at_points: Callable[[Array, Array], tuple[Array, Array]],
        function: Callable[[Array, Array, Array], Result],
        threaded: bool,
    ) -> list[Result]:
        """Call `function(rows, positive, values)` on blocks of rows, inside the scope.

        From a window's tp and fp, `at_points` gives a negative's and a positive's value at each of
        its points.
        """

        def apply(block: int) -> list[Result]:
            (rows, is_end), positive = self._blocks[block], self._positive[block]
            by_class = np.concatenate(at_points(*self._points(block)))
            points = len(by_class) // 2
            if points > 1:
                cells = positive * points
                cells += _point_of_rows(is_end, points)
                return [function(rows, positive, by_class.take(cells))]

            def of_tie(part: slice) -> Result:  # a tie may be of any length
                return function(rows[part], positive[part], by_class.take(positive[part] * 1))

            return map_blocks(of_tie, rows, len(rows), threaded=False)

        with self.scope():
            return list(chain.from_iterable(self._map(apply, threaded)))

    def cell_of_rows(self) -> tuple[Array, int]:
        """Each row's cell in a flat table of (classes, points), and the number of points.

        The first point is the origin, which has no rows.
        """
        with self.scope():
            lengths = [int(np.count_nonzero(block.is_end)) for block in self._blocks]
            *starts, points = accumulate(lengths, initial=1)
            cells = np.empty_like(self._scores, np.int64)
            for (rows, is_end), positive, start, length in zip(
                self._blocks, self._positive, starts, lengths, strict=True
            ):
                cells[rows] = positive * points + _point_of_rows(is_end, length) + start
        return cells, points

    def map_windows(
        self, function: Callable[[Window], Result], threaded: bool = True
    ) -> list[Result]:
        def apply(block: int) -> Result:
            def thresholds_at(positions: Array) -> Array:
                rows, is_end = self._blocks[block]
                ends = rows.take(np.flatnonzero(is_end)[positions - 1])
                return to_host(widened(self._scores.take(ends), self._dtype))

            return function(Window(*self._points(block), thresholds_at))

        with self.scope():
            return self._map(apply, threaded)

    def _map(self, function: Callable[[int], Result], threaded: bool = True) -> list[Result]:
        numbers = range(len(self._blocks))
        return threads.parallel_map(function, numbers, self._threads if threaded else 1)

    def _class_counts(self, block: int) -> Totals:
        positives = int(np.count_nonzero(self._positive[block]))
        return Totals(positives, len(self._positive[block]) - positives)

    def _running_weights(self, block: int, weights: Array) -> Array:
        """tp and fp at each of a block's points, from 0, as the two rows of a matrix."""
        rows, is_end = self._blocks[block]
        ends, of_negatives = np.flatnonzero(is_end), as_float64(weights.take(rows))
        of_positives = of_negatives * self._positive[block]
        of_negatives -= of_positives
        sums = np.zeros_like(rows, np.float64, shape=(2, len(ends) + 1))
        sums[0, 1:], sums[1, 1:] = of_positives.cumsum()[ends], of_negatives.cumsum()[ends]
        return sums

    def _points(self, block: int) -> tuple[Array, Array]:
        """tp and fp, as a `Window` has them."""
        if self._weighted_points is not None:
            tp, fp = self._weighted_points[block]
            return tp, fp
        before, ends = self._before[block], np.flatnonzero(self._blocks[block].is_end)
        tp, fp = np.empty_like(ends, np.int64, shape=(2, len(ends) + 1))
        tp[0], fp[0] = before
        if len(ends) == 1:  # a long tie needs no running sum
            tp[1], fp[1] = self._before[block + 1]
            return tp, fp
        np.add(self._positive[block].astype(np.int64).cumsum().take(ends), tp[0], out=tp[1:])
        ends += 1 + sum(before)  # now the number of rows flagged
        np.subtract(ends, tp[1:], out=fp[1:])
        return tp, fp


def _running_totals(totals: list[Totals], zero: float) -> list[Totals]:
    """The positives and negatives before each block, and then after the last."""
    tp, fp = (accumulate([pair[side] for pair in totals], initial=zero) for side in (0, 1))
    return list(map(Totals, tp, fp))


def _point_of_rows(is_end: Array, points: int) -> Array:
    """For each row of a block, the number of its point, from 0."""
    return arange(is_end, points) if points == len(is_end) else is_end.cumsum() - is_end


def _sorted(scores: Array, dtype: np.dtype) -> list[_SortedBlock]:
    if not on_host(scores) or len(scores) < FEWEST_WORDS:
        row_keys = keys.encode(scores, dtype)
        rows = row_keys.argsort()
        return [_SortedBlock(rows, are_last(row_keys.take(rows)))] if len(rows) else []
    length, size = len(scores), arrays.HOST_BLOCK
    rows, is_end = stable_order(lambda at: keys.encode(scores[at]), length, 8 * scores.itemsize)
    # Blocks are cut between ties, and a long tie is a block by itself.
    cuts = [0]
    while (start := cuts[-1]) < length:
        ends = is_end[start : start + size]
        last = len(ends) - 1 - ends[::-1].argmax() if ends.any() else is_end[start:].argmax()
        cuts.append(start + int(last) + 1)
    return [_SortedBlock(rows[a:b], is_end[a:b]) for a, b in pairwise(cuts)]
