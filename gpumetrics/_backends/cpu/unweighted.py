"""Ranking unweighted rows, each packed into one word as wide as its key.

A key and a label may need one bit more than that. So the key's top bit picks the front or the
back side instead of being stored. The other bits move up, and the label takes the lowest.
"""

import numpy as np
from numpy import count_nonzero

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.keying import Keying
from gpumetrics._backends.cpu.labelled import LabelledWords, are_positive
from gpumetrics._backends.cpu.ranking import (
    SortedRows,
    Stretch,
    at_ends,
    write_counts,
)
from gpumetrics._backends.cpu.screening import Block
from gpumetrics._backends.cpu.sorting import block_size, pieces_between_ties, sorted_sides
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.areas import PRECISION, ROC, Area, Sum, Totals
from gpumetrics._metrics.arrays import Array, are_last


def rank_unweighted(rows: Rows, audit: Audit) -> SortedRows:
    keying = Keying(rows.scores)
    top_bit = 1 << (8 * keying.word.itemsize - 1)

    def pack(_: slice, block: Block) -> tuple[Array, Array]:
        positive, scores, _weights = block
        words = keying.encode(scores)
        to_back = words >= top_bit
        words <<= 1
        words |= positive
        if not to_back.any():
            return words, words[:0]
        return words.compress(~to_back), words.compress(to_back)

    front, back = sorted_sides(rows, audit, keying.word, pack)
    size = block_size(len(rows.scores))
    stretches: list[Stretch] = [
        (_Tie if words[0] >> 1 == words[-1] >> 1 else _Labelled)(words, side_bit, keying)
        for side, side_bit in ((front, 0), (back, top_bit))
        for words in pieces_between_ties(side, size, payload_bits=1)
    ]
    return SortedRows(stretches, len(front) + len(back), rows.scores.dtype, int)


class _Labelled(Stretch):
    def __init__(self, words: Array, side_bit: int, keying: Keying) -> None:
        self._keying = keying
        self._words = words
        self._side_bit = side_bit

    def prepare(self) -> Totals:
        positives = int(count_nonzero(are_positive(self._words)))
        return Totals(positives, len(self._words) - positives)

    def is_end(self) -> Array:
        return are_last(self._words >> 1)

    def write_sums(self, ends: Array, before: Totals, tp: Array, fp: Array) -> None:
        write_counts(self._words & 1, ends, before, tp, fp)

    def fold(self, area: Area, before: Totals, totals: Totals) -> Sum:
        """The two common areas follow from where the positives lie, in half the time."""
        words = LabelledWords(self._words, np.array([0, len(self._words)]), self._keying.decode)
        if area is PRECISION:
            tp, fp, *_ = words.gaining_curves()
            tp += before.positives
            fp += before.negatives
            return area.fold(tp, fp, totals)
        if area is not ROC or not totals.exact:
            return super().fold(area, before, totals)
        folded = words.fold_roc().of_curve(0)
        return folded.low + 2 * before.positives * folded.negatives

    def scores(self, ends: Array) -> Array:
        row_keys = at_ends(self._words, ends) >> 1
        if self._side_bit:
            row_keys |= self._side_bit
        return self._keying.decode(row_keys)


class _Tie(_Labelled):
    """One score, on any number of rows: a search finds where the negatives end."""

    def prepare(self) -> Totals:
        negatives = int(self._words.searchsorted(self._words[0] | 1))
        return Totals(len(self._words) - negatives, negatives)

    def is_end(self) -> Array:
        return np.ones(1, bool)  # any row can stand for the last

    def write_sums(self, ends: Array, before: Totals, tp: Array, fp: Array) -> None:
        tp[0], fp[0] = np.add(before, self.prepare())

    def fold(self, area: Area, before: Totals, totals: Totals) -> Sum:
        return Stretch.fold(self, area, before, totals)
