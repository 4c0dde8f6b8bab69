"""Rows by group. Counting needs only each row's group, and ranking only each group's rows."""

import math
from functools import cached_property, reduce
from operator import call, or_
from typing import NamedTuple

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends.cpu.keying import RangeKeys
from gpumetrics._backends.cpu.screening import gather
from gpumetrics._backends.cpu.sorting import stable_order
from gpumetrics._metrics import ragged
from gpumetrics._metrics.arrays import Array

# A row's place in its chunk and its key share a 32-bit word.
CHUNK_BITS = 18
_MOST_KEYS = 1 << 15
_MARKED_AT_ONCE = 1 << 15


class NumpyGrouping:
    """Keys are dense if they are integers whose range is no longer than the rows.

    A key's offset from the lowest then leads to its group, and the rows are sorted only on demand.
    """

    def __init__(self, codes: Array, counting: bool) -> None:
        self._codes = codes.view(np.uint8) if codes.dtype.kind == "b" else codes
        self._threads = threads.threads_for(threads.SEGMENT_COST * len(codes))
        self._span = 0
        if codes.dtype.kind in "biu" and len(codes):
            ends = [self._codes.min, self._codes.max]
            self._lowest, highest = threads.parallel_map(call, ends, self._threads)
            if int(highest) - int(self._lowest) < len(codes):
                self._span = int(highest) - int(self._lowest) + 1
        if self._span and counting:
            offsets = self._present_offsets().astype(self._codes.dtype)
            self.codes = (offsets + self._lowest).view(codes.dtype)
        else:
            order, starts, sizes = self._sorted
            self.codes = codes[order[starts[np.arange(len(starts)), sizes.argmax(axis=1)]]]

    @cached_property
    def sizes(self) -> Array:
        return self._sorted.sizes.sum(axis=1)

    def numbers(self, rows: slice = slice(None)) -> Array:
        """The groups of some rows. They may be the caller's own array."""
        if not self._span:
            return self._sorted_numbers[rows]
        offsets = self._offsets(self._codes[rows])
        return offsets if len(self.codes) == self._span else gather(offsets, self._by_offset)

    def order(self) -> Array:
        return self.rows_of(np.arange(len(self.codes)))

    def rows_of(self, groups: Array) -> Array:
        """One group's rows, ascending, and then the next one's."""
        order, starts, sizes = self._sorted
        places = ragged.ranges(starts.take(groups, 0).ravel(), sizes.take(groups, 0).ravel())
        return gather(places, order).astype(np.int64, copy=False)

    def _offsets(self, codes: Array) -> Array:
        if not self._lowest:
            return codes.astype(np.intp, copy=False)
        return np.subtract(codes, self._lowest, dtype=np.intp, casting="unsafe")

    def _present_offsets(self) -> Array:
        step = max(_MARKED_AT_ONCE, self._span)

        def mark(share: tuple[int, int]) -> Array:
            """Threads that wrote to one array would take its cache lines from each other."""
            is_seen, codes = np.zeros(self._span, bool), self._codes[slice(*share)]
            for start in range(0, len(codes), step):
                is_seen[self._offsets(codes[start : start + step])] = True
                if is_seen.all():
                    break
            return is_seen

        shares = threads.shares(len(self._codes), self._threads)
        return reduce(or_, threads.parallel_map(mark, shares, self._threads)).nonzero()[0]

    @cached_property
    def _by_offset(self) -> Array:
        numbers = np.zeros(self._span, np.intp)
        numbers[self._offsets(self.codes.view(self._codes.dtype))] = np.arange(len(self.codes))
        return numbers

    @cached_property
    def _sorted_numbers(self) -> Array:
        numbers = np.empty(len(self._codes), np.intp)
        numbers[self._sorted.order] = np.arange(len(self.codes)).repeat(self.sizes)
        return numbers

    @cached_property
    def _sorted(self) -> "_Sorted":
        length = len(self._codes)
        if 0 < self._span <= _MOST_KEYS and length < 1 << 32:
            return self._sorted_in_chunks()
        order, is_end = np.zeros(0, np.int64), np.zeros(0, bool)
        if length:
            keying = RangeKeys(self._codes)
            order, is_end = stable_order(keying.ascending, length, keying.bits)
        bounds = np.append(0, is_end.nonzero()[0] + 1)
        return _Sorted(order, bounds[:-1, None], ragged.sizes_of(bounds)[:, None])

    def _sorted_in_chunks(self) -> "_Sorted":
        """Each chunk is sorted by itself, in cache, as 32-bit words."""
        length, row_bits = len(self._codes), min(32 - (self._span - 1).bit_length(), CHUNK_BITS)
        count = self._threads * math.ceil(length / (self._threads << row_bits))
        chunks = [slice(*share) for share in threads.shares(length, count)]
        order = np.empty(length, np.uint32)
        places = np.arange(chunks[0].stop + 1, dtype=np.uint32)

        def sort_chunk(chunk: slice) -> Array:
            words, offsets = order[chunk], self._offsets(self._codes[chunk])
            np.copyto(words, offsets, "unsafe")
            words <<= row_bits
            words |= places[: len(words)]
            words.sort()
            words &= (1 << row_bits) - 1
            words += chunk.start
            return np.bincount(offsets, None, self._span)

        sizes = np.array(threads.parallel_map(sort_chunk, chunks, self._threads))
        starts = ragged.bounds_of(sizes.ravel())[:-1].reshape(sizes.shape)
        present = sizes.any(axis=0)
        return _Sorted(order, starts.T[present], sizes.T[present])


class _Sorted(NamedTuple):
    """The rows' numbers, and for each group where its pieces start among them and their sizes."""

    order: Array
    starts: Array
    sizes: Array
