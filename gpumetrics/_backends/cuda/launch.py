"""Compiling kernels on first use, and launching them over rows."""

import re
import struct
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.cuda.places import Place, Stream
from gpumetrics._backends.protocol import Column, Rows

# As in rows.cuh.
THREADS = 256
TILE = 16 * THREADS
_ROWS = struct.Struct("13q2Qq")
_NO_COLUMN = (0, 0, 0)

# A block counts in 32 bits.
_MOST_TILES_PER_BLOCK = (1 << 31) // TILE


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

    def __init__(self, place: Place, file: str, name: str, threads: int) -> None:
        module = cupy.RawModule(code=source(file), name_expressions=[name], options=("-std=c++17",))
        # Calling the inner function saves a microsecond of each launch.
        self._function = module.get_function(name).kernel
        self._block = (threads,)
        occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        self.resident_blocks: int = place.processors * occupancy(self._function.ptr, threads, 0)

    def launch(self, stream: Stream, grid: tuple[int, ...], *arguments: Any) -> None:
        self._function(grid, self._block, arguments, 0, stream)

    def over_tiles(self, stream: Stream, shape: tuple[int, ...], *arguments: Any) -> None:
        """Launch just enough blocks to fill the device, shared among the tasks."""
        tasks = shape[0] if len(shape) == 2 else 1
        tiles = -(-shape[-1] // TILE)
        if tasks and tiles:
            blocks = max(self.resident_blocks // tasks, -(-tiles // _MOST_TILES_PER_BLOCK))
            self.launch(stream, (tasks, min(blocks, tiles)), *arguments)


@cache
def kernel(place: Place, file: str, name: str, threads: int = THREADS) -> Kernel:
    return Kernel(place, file, name, threads)


@cache
def format_name(dtype: np.dtype) -> str:
    """The type's name in formats.cuh."""
    return "Bfloat16" if dtype == keys.BFLOAT16 else dtype.name.capitalize()


def reader_name(rows: Rows, hard: bool = False) -> str:
    weights = None if rows.weights is None else rows.weights.dtype
    return _reader_name(rows.scores.dtype, rows.labels.dtype, weights, hard)


@cache
def _reader_name(scores: np.dtype, labels: np.dtype, weights: np.dtype | None, hard: bool) -> str:
    weight = "Unweighted" if weights is None else format_name(weights)
    return f"Reader<{format_name(scores)}, {format_name(labels)}, {weight}, {str(hard).lower()}>"


def rows_argument(rows: Rows, hard: bool = False) -> Any:
    """The struct Rows."""
    weights, where = rows.weights, rows.where
    packed = _ROWS.pack(
        *rows.scores.layout(),
        *rows.labels.layout(),
        *(_NO_COLUMN if weights is None else weights.layout()),
        *(_NO_COLUMN if where is None else where.layout()),
        rows.scores.shape[-1],
        _code_key(rows.positive, rows.labels.dtype),
        _code_key(rows.positive, rows.scores.dtype) if hard else 0,
        rows.declared,
    )
    return np.frombuffer(packed, _opaque(_ROWS.size))


def column_argument(column: Column) -> Any:
    """The struct Column."""
    return words_argument(*column.layout())


def words_argument(*words: int) -> Any:
    """A struct of 64-bit integers and addresses. CuPy passes a one-element array by value."""
    return np.array(words, np.int64).view(_opaque(8 * len(words)))


def key_argument(key: Any) -> Any:
    return np.uint64(key)


@cache
def _opaque(size: int) -> np.dtype:
    return np.dtype(f"V{size}")


@lru_cache(256)
def _code_key(code: Any, dtype: np.dtype) -> int:
    if keys.is_float(dtype) and keys.is_narrow(dtype):
        return int(keys.cut_keys(np.array([code], np.float32), dtype)[0])
    return int(keys.encode(np.array([code], np.uint8 if dtype.kind == "b" else dtype))[0])
