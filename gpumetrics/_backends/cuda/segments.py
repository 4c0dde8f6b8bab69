"""Many segments, or one short one: segments.cu sorts and folds each in a block of its own."""

import math
from typing import Any

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cuda import folds, goals, launch
from gpumetrics._backends.cuda.audit import AUDIT_WORDS
from gpumetrics._backends.cuda.context import DeviceContext, Stream
from gpumetrics._backends.cuda.grouping import CupyGrouping
from gpumetrics._backends.cuda.launch import PER_THREAD, THREADS, TILE, WARP
from gpumetrics._backends.cuda.results import ResultBuffer
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.areas import ROC, Area
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.tuning import Goal

# One block takes milliseconds over a long segment. That pays only beside many others, and never
# past LONGEST: the whole device then sorts them one by one.
LONG, LONGEST, _MANY = 1 << 19, 1 << 20, 32
# A segment of up to this many rows gets a block of one warp.
_SHORT = PER_THREAD * WARP
_EXTENT_WORDS = 2
_NO_SCRATCH = launch.words_argument(0, 0, 0)


def sizes_of(rows: Rows) -> tuple[Array, int]:
    """The lengths of one task's segments, and the number of tasks."""
    sizes = np.array(rows.scores.shape[-1:]) if rows.groups is None else rows.groups.sizes
    return sizes, math.prod(rows.tasks)


def too_long(sizes: Array, tasks: int) -> Array:
    """Which of each task's segments are left out here."""
    long = np.flatnonzero(sizes > LONG)
    return long if len(long) * tasks < _MANY else long[sizes[long] > LONGEST]


def fold(stream: Stream, rows: Rows, context: DeviceContext, area: Area, audit: Audit) -> Array:
    """The words of each segment's struct Folded, as a view of the result buffer."""
    blocks = _Blocks(context, rows, keeps_sorted=False)
    size = AUDIT_WORDS + blocks.segments * folds.WORDS
    results = ResultBuffer(stream, size)
    blocks.launch(stream, results.address(), area, results.address(AUDIT_WORDS), None)
    return results.read_audited(size, audit).view(rows.cell_dtype).reshape(-1, folds.WORDS)


def search(stream: Stream, rows: Rows, context: DeviceContext, goal: Goal, audit: Audit) -> Array:
    """The words of each segment's struct Winner, as a view of the result buffer."""
    blocks = _Blocks(context, rows, keeps_sorted=True)
    size = AUDIT_WORDS + blocks.segments * goals.WORDS
    results = ResultBuffer(stream, size + blocks.segments * (folds.WORDS + _EXTENT_WORDS))
    totals, extents = results.address(size), results.address(size + blocks.segments * folds.WORDS)
    blocks.launch(stream, results.address(), ROC, totals, extents)
    wanted = goals.DeviceGoal(context, goal, rows.scores.dtype)
    threads = THREADS if blocks.longest > _SHORT else WARP
    arguments = blocks.scratch, totals, extents, wanted.argument, results.address(AUDIT_WORDS)
    kernel = wanted.kernel(f"search_segments<{blocks.layout}>", threads)
    kernel.launch(stream, (blocks.segments,), *arguments)
    return results.read_audited(size, audit).reshape(-1, goals.WORDS)


class _Blocks:
    """Which blocks take which segments, and the scratch memory of those that need any."""

    def __init__(self, context: DeviceContext, rows: Rows, keeps_sorted: bool) -> None:
        self._context, self._rows = context, rows
        self._launches: list[tuple[int, launch.Pieces | None]] = []
        tasks, is_weighted = math.prod(rows.tasks), rows.weights is not None
        most_in_shared_memory = 0 if is_weighted or keeps_sorted else TILE
        groups = rows.groups
        if not isinstance(groups, CupyGrouping):
            self.segments, self.longest = tasks, rows.scores.shape[-1]
            self._task_scratch = _padded(self.longest) * (self.longest > most_in_shared_memory)
            if self.longest > LONG and len(too_long(*sizes_of(rows))):
                self._task_scratch = 0
            else:
                self._launches.append((THREADS if self.longest > _SHORT else WARP, None))
        else:
            sizes = groups.sizes.copy()
            sizes[too_long(sizes, tasks)] = 0
            self.segments, self.longest = tasks * len(sizes), sizes.max()
            needs = _padded(sizes) * (sizes > most_in_shared_memory)
            self._task_scratch, starts = int(needs.sum()), needs.cumsum() - needs
            large, small = np.flatnonzero(sizes > _SHORT), np.flatnonzero(sizes <= _SHORT)
            # The longest start first, so that they do not finish alone.
            large, small = large[(-sizes[large]).argsort()], small[sizes[small] > 0]
            for threads, members in ((THREADS, large), (WARP, small)):
                if len(members):
                    self._launches.append((threads, groups.pieces(members, starts[members])))

        key_size, size = max(rows.scores.dtype.itemsize, 4), tasks * self._task_scratch
        self.layout = f"KeysAndValues<u{8 * key_size}, {'double' if is_weighted else 'u8'}>"
        self.scratch = _NO_SCRATCH
        if size:
            value = np.float64 if is_weighted else np.uint8
            self._buffers = [cupy.empty(2 * size, t) for t in (keys.UNSIGNED[key_size], value)]
            self.scratch = launch.words_argument(*(b.data.ptr for b in self._buffers), size)

    def launch(self, stream: Stream, audit: int, area: Area, *results: int | None) -> None:
        arguments = audit, self.scratch, self._task_scratch, folds.argument(area), *results
        for threads, pieces in self._launches:
            kernel = launch.RowKernel(
                self._context, "segments.cu", "rank_segments<{}>", self._rows, threads=threads
            )
            kernel.launch(stream, self._rows, *arguments, pieces=pieces, block_each=True)


def _padded(rows: Any) -> Any:
    """A thread loads its run of sorted rows whole."""
    return -(-rows // PER_THREAD) * PER_THREAD
