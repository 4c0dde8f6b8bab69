"""Ranking rows that come in order of score, as those of a ranked list do."""

from itertools import pairwise

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.ranking import (
    Ranking,
    Stretch,
    at_ends,
    class_sums,
    counts_at,
    cuts_between_ties,
)
from gpumetrics._backends.cpu.screening import Block, count_true, screen
from gpumetrics._backends.cpu.sorting import block_size
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.areas import Totals
from gpumetrics._metrics.arrays import Array, map_blocks


def direction(scores: Array) -> int:
    """1 if the scores never fall, -1 if they never rise, and otherwise 0."""
    sign, holds = (1, np.less_equal) if scores[0] <= scores[-1] else (-1, np.greater_equal)
    earlier, later = scores[:-1], scores[1:]
    in_order = map_blocks(lambda own: holds(earlier[own], later[own]).all(), later, len(later))
    return sign * all(in_order)


def rank_presorted(rows: Rows, audit: Audit, sign: int) -> Ranking:
    length = len(rows.scores)
    ascending = rows.map(lambda column: column[::sign])
    cuts = cuts_between_ties(ascending.scores, block_size(length))

    def read(bounds: tuple[int, int]) -> tuple[Block, Audit]:
        found = Audit()
        # Screened in the order of memory, which is quicker.
        return screen(ascending.map(lambda c: c[slice(*bounds)][::sign]), found), found

    stretches: list[Stretch] = []
    for block, found in threads.parallel_map(
        read, [*pairwise(cuts)][::-1], threads.threads_for(length)
    ):
        audit.add(found)
        if len(block[0]):
            stretches.append(_InOrder(*(c if c is None else c[::-sign] for c in block)))
    return Ranking(stretches, length, rows.scores.dtype, int if rows.weights is None else float)


class _InOrder(Stretch):
    def __init__(self, positive: Array, scores: Array, weights: Array | None) -> None:
        self._positive, self._scores, self._weights = positive, scores, weights

    def prepare(self) -> Totals:
        if self._weights is None:
            positives = int(count_true(self._positive))
            return Totals(positives, len(self._positive) - positives)
        gains = self._weights * self._positive
        self._sums = class_sums(gains, self._weights - gains, np.empty(len(gains), np.complex128))
        return Totals(self._sums.real.item(-1), self._sums.imag.item(-1))

    def row_keys(self) -> Array:
        return self._scores

    def sums(self, ends: Array) -> tuple[Array, Array]:
        if self._weights is None:
            return counts_at(self._positive, ends)
        sums = at_ends(self._sums, ends)
        return sums.real, sums.imag

    def scores(self, ends: Array) -> Array:
        return at_ends(self._scores, ends) + 0  # which makes -0.0 the 0.0 that keys give
