"""Ranking rows that come in order of score, as those of a ranked list do."""

from itertools import pairwise

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends.audit import Audit, add_audits
from gpumetrics._backends.cpu.keying import as_thresholds
from gpumetrics._backends.cpu.ranking import (
    SortedRows,
    Stretch,
    Weighted,
    write_counts,
)
from gpumetrics._backends.cpu.screening import count_true, screen
from gpumetrics._backends.cpu.sorting import block_size, cuts_between_ties
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.areas import Totals
from gpumetrics._metrics.arrays import Array, are_last, map_blocks


def direction(scores: Array, sample: Array) -> int:
    """1 if the scores never fall, -1 if they never rise, and otherwise 0.

    It is 0 too if they hold a long tie, which would be one stretch with temporaries as long.
    """
    sign, holds = (1, np.less_equal) if scores[0] <= scores[-1] else (-1, np.greater_equal)
    eighth = len(sample) // 8 + 1
    if not holds(sample[:-1], sample[1:]).all() or (sample[eighth:] == sample[:-eighth]).any():
        return 0
    earlier, later = scores[:-1], scores[1:]
    in_order = map_blocks(
        lambda pairs: holds(earlier[pairs], later[pairs]).all(), later, len(later)
    )
    return sign * all(in_order)


def rank_presorted(rows: Rows, audit: Audit, sign: int) -> SortedRows:
    length = len(rows.scores)
    ascending = rows.map(lambda column: column[::sign])
    cuts = cuts_between_ties(ascending.scores, block_size(length))

    def read(bounds: tuple[int, int]) -> tuple[Stretch | None, Audit]:
        places, found = slice(*bounds), Audit()
        # Screened in the order of memory, which is quicker.
        block = screen(ascending.map(lambda column: column[places][::sign]), found)
        positive, scores, weights = (c if c is None else c[::-sign] for c in block)
        kind = _Counted if weights is None else _Weighed
        return kind(positive, scores, weights) if len(block[0]) else None, found

    outcomes = threads.parallel_map(read, [*pairwise(cuts)][::-1], threads.threads_for(length))
    stretches = [stretch for stretch in add_audits(outcomes, audit) if stretch]
    return SortedRows(stretches, length, rows.scores.dtype, int if rows.weights is None else float)


class _InOrder(Stretch):
    def __init__(self, positive: Array, scores: Array, weights: Array) -> None:
        self._positive, self._scores, self._weights = positive, scores, weights

    def is_end(self) -> Array:
        return are_last(self._scores)

    def scores(self, ends: Array) -> Array:
        return as_thresholds(self._scores[ends], self._scores.dtype)


class _Counted(_InOrder):
    def prepare(self) -> Totals:
        positives = int(count_true(self._positive))
        return Totals(positives, len(self._positive) - positives)

    def write_sums(self, ends: Array, before: Totals, tp: Array, fp: Array) -> None:
        write_counts(self._positive, ends, before, tp, fp)


class _Weighed(_InOrder, Weighted):
    def labels_and_weights(self) -> tuple[Array, Array]:
        return self._positive, self._weights
