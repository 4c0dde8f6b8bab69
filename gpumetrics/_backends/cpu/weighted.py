"""Ranking weighted rows with a keys-only sort of 64-bit words.

A row's mass is its weight, negated if the row is negative. The word holds the score's key, and
below it the mass itself if both fit in 32 bits, or else the number under which the mass is kept.
"""

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.keying import Keying
from gpumetrics._backends.cpu.ranking import (
    Ranking,
    Stretch,
    at_ends,
    class_sums,
    pieces_between_ties,
    write_weights,
)
from gpumetrics._backends.cpu.screening import Block
from gpumetrics._backends.cpu.sorting import block_size, sorted_sides
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.areas import Totals
from gpumetrics._metrics.arrays import Array

_WORD = np.dtype(np.uint64)


def rank_weighted(rows: Rows, audit: Audit) -> Ranking:
    packing = _Packing(rows)
    words, _ = sorted_sides(rows, audit, packing.words, packing.pack)
    pieces = pieces_between_ties(words, block_size(len(words)), packing.payload_bits)
    sums = np.split(packing.sums[: len(words)], np.cumsum([*map(len, pieces)], dtype=int))
    stretches: list[Stretch] = [
        _Weighted(piece, own, packing) for piece, own in zip(pieces, sums, strict=False)
    ]
    return Ranking(stretches, len(words), rows.scores.dtype, float)


class _Packing:
    def __init__(self, rows: Rows) -> None:
        assert rows.weights is not None
        length = len(rows.scores)
        self.keying = Keying(rows.scores)
        self._key_bits = max(self.keying.bits, 32)
        self._inline = self._key_bits == 32 and np.can_cast(rows.weights.dtype, np.float32)
        self.payload_bits = 32 if self._inline else max(length.bit_length(), 64 - self._key_bits)
        # A word may hold only the start of a key. Then the whole is kept beside the mass.
        self._truncated = self._key_bits + self.payload_bits > 64
        # As one allocation, these get huge pages or are reused, and so seldom fault.
        memory = np.empty((3 if self._inline else 4 + self._truncated) * length, _WORD)
        sums, self.words, kept = np.split(memory, [2 * length, 3 * length])
        self.sums = sums.view(np.complex128)
        # A row's mass and key lie side by side, since fetching either misses the cache.
        self._kept = kept.reshape(-1, 1 + self._truncated)

    def pack(self, start: int, block: Block) -> tuple[Array, Array]:
        positive, scores, weights = block
        assert weights is not None
        words = self.keying.encode(scores).astype(_WORD, copy=False)
        own = slice(start, start + len(words))
        if self._truncated:
            self._kept[own, 1] = words
        words <<= 64 - self._key_bits
        signs = positive.astype(np.float32)
        signs -= 0.5
        if self._inline:
            words |= np.copysign(weights, signs, out=signs).view(np.uint32)
        else:
            np.copysign(weights, signs, out=self._kept[own, 0].view(np.float64), dtype=np.float64)
            words &= (1 << 64) - (1 << self.payload_bits)
            words |= np.arange(own.start, own.stop, dtype=_WORD)
        return words, words[:0]

    def unpack(self, words: Array) -> Array:
        """The masses of sorted words, which are replaced by their whole keys."""
        if self._inline:
            masses = words.astype(np.uint32).view(np.float32)
        else:
            numbers = (words & ((1 << self.payload_bits) - 1)).view(np.int64)
            kept = self._kept.take(numbers, axis=0, mode="wrap")
            masses = kept[:, 0].view(np.float64)
        if not self._truncated:
            words >>= self.payload_bits
            return masses
        words[:] = kept[:, 1]
        if (words[1:] < words[:-1]).any():
            order = words.argsort(kind="stable")  # close to linear on nearly sorted keys
            words[:], masses = words.take(order), masses.take(order)
        return masses


class _Weighted(Stretch):
    def __init__(self, words: Array, sums: Array, packing: _Packing) -> None:
        self._words = words
        self._sums = sums
        self._packing = packing

    def prepare(self) -> Totals:
        masses = self._packing.unpack(self._words)
        positive = np.maximum(masses, 0)
        total = class_sums(positive, positive - masses, self._sums).item(-1)
        return Totals(total.real, total.imag)

    def row_keys(self) -> Array:
        return self._words

    def write_sums(self, ends: Array, before: Totals, tp: Array, fp: Array) -> None:
        write_weights(self._sums, ends, before, tp, fp)

    def scores(self, ends: Array) -> Array:
        return self._packing.keying.decode(at_ends(self._words, ends))
