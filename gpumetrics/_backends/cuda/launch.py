"""Compiling kernels on first use, and launching them over rows."""

import math
import re
import struct
import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.cuda.context import DeviceContext, Stream
from gpumetrics._backends.protocol import Column, Rows
from gpumetrics._metrics.arrays import Array

# As in threads.cuh and rows.cuh.
THREADS, WARP = 256, 32
PER_THREAD = 16
TILE = PER_THREAD * THREADS
# The limit of a grid's z axis.
MOST_RUNS = (1 << 16) - 1
_ROWS = struct.Struct("17q2Q5q")
_NO_COLUMN = _NO_PIECES = (0, 0, 0, 0)

# Fused multiplies and adds would round differently from NumPy, and from kernel to kernel.
OPTIONS = "-std=c++17", "--fmad=false"

# A block's counters have 32 bits, which limits the rows that it may take.
_MOST_TILES_PER_BLOCK = (1 << 31) // TILE
# Every GPU's multiprocessor can run at least this many threads at once.
_THREADS_PER_PROCESSOR = 1024


def source(file: str, included: set[str] | None = None) -> str:
    """A kernel file with its includes pasted in, so that CuPy's cache sees a change to any."""
    included = set() if included is None else included
    if file in included:
        return ""
    included.add(file)
    text = files(__package__).joinpath("kernels", file).read_text(encoding="utf-8")
    text = text.replace("#pragma once", "")
    return re.sub(r'#include "(.+)"', lambda match: source(match[1], included), text)


class Kernel:
    """One instance of a kernel template, loaded on the current device."""

    def __init__(
        self,
        context: DeviceContext,
        file: str,
        name: str,
        threads: int = THREADS,
        preamble: str = "",
    ) -> None:
        options = *OPTIONS, f"-DGPUMETRICS_THREADS={threads}"
        code = preamble + source(file)
        module = cupy.RawModule(code=code, name_expressions=[name], options=options)
        kernel = module.get_function(name)
        self._block = (threads,)
        try:
            # Two names that CuPy does not document. The first saves a microsecond of each launch.
            self._function = kernel.kernel
            occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
            blocks_each = occupancy(self._function.ptr, threads, 0)
        except AttributeError:
            self._function = partial(_launch_on_stream, kernel)
            blocks_each = _THREADS_PER_PROCESSOR // threads
        self.resident_blocks: int = context.processors * blocks_each

    def launch(self, stream: Stream, grid: tuple[int, ...], *arguments: Any) -> None:
        self._function(grid, self._block, arguments, 0, stream)

    def over_tiles(self, stream: Stream, shape: tuple[int, ...], *arguments: Any) -> None:
        """Launch just enough blocks to fill the device, shared among the tasks."""
        tasks, runs = (*shape[:-1], 1, 1)[:2]
        tiles = -(-shape[-1] // TILE)
        if tasks and tiles:
            blocks = max(self.resident_blocks // (tasks * runs), -(-tiles // _MOST_TILES_PER_BLOCK))
            self.launch(stream, (tasks, min(blocks, tiles), runs), *arguments)


def _launch_on_stream(
    kernel: Any, grid: Any, block: Any, arguments: Any, shared_bytes: int, stream: Stream
) -> None:
    outer = cupy.cuda.get_current_stream()
    try:
        stream.use()
        kernel(grid, block, arguments, shared_mem=shared_bytes)
    finally:
        outer.use()


kernel = cache(Kernel)


class Pieces(NamedTuple):
    """Parts of groups, each of which a position on the grid's x axis reads for one task."""

    order: Array
    """The rows' numbers, by group."""
    table: Array
    """A row of int64 for each piece: the struct Piece."""
    groups: int
    longest: int


class RowKernel:
    """A kernel that takes a Reader and the struct Rows, for rows with the same types as these."""

    def __init__(
        self,
        context: DeviceContext,
        file: str,
        template: str,
        rows: Rows,
        hard: bool = False,
        threads: int = THREADS,
    ) -> None:
        scores, labels = rows.scores.dtype, rows.labels.dtype
        weight = "Unweighted" if rows.weights is None else format_name(rows.weights.dtype)
        types = f"{format_name(scores)}, {format_name(labels)}, {weight}, {int(hard)}"
        self._compile: Callable[[str], Kernel] = lambda access: kernel(
            context, file, template.format(f"Reader<{types}, {access}>"), threads
        )
        self._instances: dict[str, Kernel] = {}
        weight_size = 0 if rows.weights is None else rows.weights.dtype.itemsize
        self._contiguous = scores.itemsize, labels.itemsize, weight_size
        self._codes = _code_key(rows.positive, labels), hard and _code_key(rows.positive, scores)

    def launch(
        self,
        stream: Stream,
        rows: Rows,
        *arguments: Any,
        pieces: Pieces | None = None,
        block_each: bool = False,
    ) -> None:
        """Share each segment's tiles among enough blocks, or with `block_each` give it just one."""
        shape, scores, labels = rows.scores.shape, rows.scores.layout(), rows.labels.layout()
        weights = _NO_COLUMN if rows.weights is None else rows.weights.layout()
        where = _NO_COLUMN if rows.where is None else rows.where.layout()
        if pieces is None:
            is_contiguous = (scores[3], labels[3], weights[3]) == self._contiguous and (
                rows.where is None or where[3] == 1
            )
            access, grouping = "CONTIGUOUS" if is_contiguous else "STRIDED", _NO_PIECES
        else:
            count = len(pieces.table)
            shape = math.prod(shape[:-1]) * count, pieces.longest
            access = "GROUPED"
            grouping = pieces.order.data.ptr, pieces.table.data.ptr, count, pieces.groups
        argument = _PER_THREAD.rows
        columns = *scores, *labels, *weights, *where
        _ROWS.pack_into(
            argument.memory, 0, *columns, shape[-1], *self._codes, rows.declared, *grouping
        )
        instance = self._instances.get(access)
        if instance is None:
            instance = self._instances[access] = self._compile(access)
        if block_each:
            instance.launch(stream, (math.prod(shape[:-1]),), argument, *arguments)
        else:
            instance.over_tiles(stream, shape, argument, *arguments)


class _Struct(np.ndarray):
    """A struct to pass by value, which CuPy does for an array of one element."""

    # CuPy reads the address from here on each launch, and NumPy takes microseconds to build it.
    __array_interface__: Any = None
    memory: bytearray

    @classmethod
    def of(cls, memory: bytearray) -> "_Struct":
        array = np.frombuffer(memory, f"V{len(memory)}")
        self = array.view(cls)
        self.memory, self.__array_interface__ = memory, array.__array_interface__
        return self


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.rows = _Struct.of(bytearray(_ROWS.size))  # a launch copies it, so it can be reused


_PER_THREAD = _PerThread()


@cache
def format_name(dtype: np.dtype) -> str:
    """The type's name in formats.cuh."""
    return "Bfloat16" if dtype == keys.BFLOAT16 else dtype.name.capitalize()


def column_argument(column: Column) -> Any:
    """The struct Column."""
    return words_argument(*column.layout())


def words_argument(*words: int) -> Any:
    """A struct of 64-bit integers and addresses."""
    return _Struct.of(bytearray(struct.pack(f"{len(words)}Q", *(word % 2**64 for word in words))))


def bits_of(value: float) -> int:
    """A double as one of those words."""
    return struct.unpack("Q", struct.pack("d", value))[0]


def key_argument(key: Any) -> Any:
    return np.uint64(key)


@lru_cache(256)
def _code_key(code: Any, dtype: np.dtype) -> int:
    if keys.is_float(dtype) and keys.is_narrow(dtype):
        return int(keys.cut_keys(np.array([code], np.float32), dtype)[0])
    return int(keys.encode(np.array([code], np.uint8 if dtype.kind == "b" else dtype))[0])
