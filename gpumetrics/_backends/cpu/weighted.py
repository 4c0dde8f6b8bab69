"""Ranking weighted rows with a keys-only sort of 64-bit words.

A word holds a score's key, then a payload, then the label. The payload is the weight if that and
the key have 32 bits each. Otherwise it is the row's number, and leads back to the caller's columns.
"""

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.keying import Keying, as_thresholds
from gpumetrics._backends.cpu.labelled import are_positive
from gpumetrics._backends.cpu.ranking import (
    SortedRows,
    Stretch,
    Weighted,
    at_ends,
)
from gpumetrics._backends.cpu.screening import Block, gather, good_rows
from gpumetrics._backends.cpu.sorting import (
    Numbering,
    block_size,
    pieces_between_ties,
    sorted_sides,
)
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array, are_last

_WORD = np.dtype(np.uint64)


def rank_weighted(rows: Rows, audit: Audit) -> SortedRows:
    assert rows.weights is not None
    keying, length = Keying(rows.scores), len(rows.scores)
    is_inline = keying.bits <= 32 and np.can_cast(rows.weights.dtype, np.float32)
    numbering = Numbering(keying.bits, 32 if is_inline else length.bit_length() + 1)

    def pack(places: slice, block: Block) -> tuple[Array, Array]:
        positive, scores, weights = block
        assert weights is not None
        if is_inline:
            payload = (
                weights.astype(np.float32, copy=False).view(np.uint32) << 1
            )  # the sign bit is free
        else:
            payload = good_rows(rows, places, len(scores)).view(_WORD) << 1
        payload |= positive
        words = numbering.words(keying.encode(scores), payload)
        return words, words[:0]

    words, _ = sorted_sides(rows, audit, _WORD, pack)
    size = -(-block_size(len(words)) // 2)  # their sums are wide, and should stay in cache
    stretches: list[Stretch] = [
        _Inline(piece, keying) if is_inline else _Numbered(piece, rows, numbering)
        for piece in pieces_between_ties(words, size, numbering.payload_bits)
    ]
    return SortedRows(stretches, len(words), rows.scores.dtype, float)


class _Inline(Weighted):
    def __init__(self, words: Array, keying: Keying) -> None:
        self._words = words
        self._keying = keying

    def labels_and_weights(self) -> tuple[Array, Array]:
        low = self._words.astype(np.uint32, copy=False)
        positive = are_positive(low)
        low >>= 1
        return positive, low.view(np.float32)

    def is_end(self) -> Array:
        return are_last(self._words >> 32)

    def scores(self, ends: Array) -> Array:
        return self._keying.decode(at_ends(self._words, ends) >> 32)


class _Numbered(Weighted):
    def __init__(self, words: Array, rows: Rows, numbering: Numbering) -> None:
        self._words, self._rows, self._numbering = words, rows, numbering
        self._is_end: Array | None = None

    def labels_and_weights(self) -> tuple[Array, Array]:
        self.is_end()  # which settles the order
        return are_positive(self._words), self._fetch(self._rows.weights, self._words)

    def is_end(self) -> Array:
        if self._is_end is None:
            self._is_end = self._numbering.settle(
                self._words, lambda words: keys.encode(self._fetch(self._rows.scores, words))
            )
        return self._is_end

    def scores(self, ends: Array) -> Array:
        scores = self._fetch(self._rows.scores, at_ends(self._words, ends))
        return as_thresholds(scores, scores.dtype)

    def _fetch(self, column: Array, words: Array) -> Array:
        numbers = words & self._numbering.mask
        numbers >>= 1
        return gather(numbers.view(np.int64), column)
