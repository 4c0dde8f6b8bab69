"""Rows by group, on the GPU: group.cu, around one argsort unless the rows are only counted."""

from functools import cached_property
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.cuda import launch
from gpumetrics._backends.cuda.context import DeviceContext, Stream, upload
from gpumetrics._backends.cuda.results import ResultBuffer
from gpumetrics._backends.cuda.sorting import argsort, sort
from gpumetrics._backends.protocol import Column
from gpumetrics._metrics.arrays import Array

# A larger group is counted by several blocks.
_LONGEST_PIECE = 16 * launch.TILE


class _Sorted(NamedTuple):
    """The rows' numbers by group, and on the host each group's start and its key's offset."""

    order: Array
    starts: Array
    offsets: Array


class CupyGrouping:
    """Make it, and call its methods, inside the context's scope."""

    def __init__(
        self, context: DeviceContext, stream: Stream, codes: Column, counting: bool
    ) -> None:
        self._context, self._row_codes = context, codes
        (self._length,), self.format = codes.shape, launch.format_name(codes.dtype)
        address, *_, stride = codes.layout()
        self._column = launch.words_argument(address, stride, self._length)
        results = ResultBuffer(stream, 2)
        self._run(f"find_range<{self.format}>", self._length, self._column, results.address())
        self._highest, complement = results.read(2).view(np.uint64)
        self._reach = int(self._highest - ~complement) if self._length else 0
        self.dense_keys: Any = None
        """The struct DenseKeys, if the rows can be counted without a sort."""
        if counting and codes.dtype.kind in "biu" and self._reach < min(self._length, 1 << 32):
            offsets = self._marked_offsets(stream)
        else:
            offsets = self._sorted.offsets
        stored = np.dtype(np.uint8) if codes.dtype.kind == "b" else codes.dtype
        self.codes = keys.decode(self._highest - offsets.view(np.uint64), stored).view(codes.dtype)

    @property
    def starts(self) -> Array:
        return self._sorted.starts

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts, append=self._length)

    def order(self) -> Array:
        return self._sorted.order

    def numbers(self) -> Array:
        numbers = cupy.empty_like(self.order())
        positions = cupy.arange(len(numbers))
        numbers[self.order()] = upload(self.starts[1:]).searchsorted(positions, "right")
        return numbers

    def members(self, group: int) -> Array:
        return self.order()[self.starts[group] : self.starts[group] + self.sizes[group]]

    def pieces(self, groups: Array, scratch: Array) -> launch.Pieces:
        """Some whole groups, and where each may sort."""
        return self._pieces(groups, self.starts[groups], self.sizes[groups], scratch)

    @cached_property
    def pieces_to_count(self) -> launch.Pieces:
        """All groups, the large ones in parts."""
        parts = -(-self.sizes // _LONGEST_PIECE)
        groups = np.arange(len(parts)).repeat(parts)
        skipped = (np.arange(len(groups)) - (parts.cumsum() - parts)[groups]) * _LONGEST_PIECE
        lengths = np.minimum(self.sizes[groups] - skipped, _LONGEST_PIECE)
        return self._pieces(groups, self.starts[groups] + skipped, lengths, np.zeros_like(groups))

    def _pieces(
        self, groups: Array, firsts: Array, lengths: Array, scratch: Array
    ) -> launch.Pieces:
        table = upload(np.stack([groups, firsts, lengths, scratch], axis=1))
        return launch.Pieces(self.order(), table, len(self.sizes), int(lengths.max()))

    def _marked_offsets(self, stream: Stream) -> Array:
        words = self._reach // 64 + 1
        results = ResultBuffer(stream, words)
        arguments = self._column, self._highest, 2 * words, results.address()
        self._run(f"mark_offsets<{self.format}>", self._length // launch.PER_THREAD, *arguments)
        is_seen = np.unpackbits(results.read(words).view(np.uint8), bitorder="little")
        offsets, group_at = is_seen.nonzero()[0], 0
        if len(offsets) <= self._reach:
            self._group_at = upload(is_seen.cumsum(dtype=np.uint32) - is_seen)
            group_at = self._group_at.data.ptr
        self.dense_keys = launch.words_argument(
            *self._row_codes.layout(), int(self._highest), group_at, len(offsets)
        )
        return offsets

    @cached_property
    def _sorted(self) -> _Sorted:
        length, stream = self._length, self._context.stream()
        offsets = cupy.empty(length, np.min_scalar_type(self._reach))
        offset = f"u{8 * offsets.itemsize}"
        name = f"write_offsets<{self.format}, {offset}>"
        self._run(name, length, self._column, self._highest, offsets)
        order = argsort(offsets)

        start = np.uint32 if length < 1 << 32 else np.uint64
        starts = cupy.empty(min(length, 1 << 8 * offsets.itemsize), start)
        types, results = f"{offset}, u{8 * starts.itemsize}", ResultBuffer(stream, 1)
        self._run(
            f"list_starts<{types}>", length, offsets, order, length, results.address(), starts
        )
        count = results.read(1).item()
        sort(starts, 0, count)
        results = ResultBuffer(stream, 2 * count)
        arguments = offsets, order, starts, count, results.address()
        self._run(f"describe_groups<{types}>", count, *arguments)
        return _Sorted(order, *results.read(2 * count).reshape(2, count).copy())

    def _run(self, name: str, items: int, *arguments: Any) -> None:
        kernel = launch.kernel(self._context, "group.cu", name)
        blocks = min(-(-items // launch.THREADS), kernel.resident_blocks)
        kernel.launch(self._context.stream(), (max(blocks, 1),), *arguments)
