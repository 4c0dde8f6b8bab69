"""The backend protocol on a CUDA device."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import rows_on_host
from gpumetrics._backends.cpu.backend import NUMPY
from gpumetrics._backends.cuda import folds, goals, launch, segments
from gpumetrics._backends.cuda.accumulator import CupyAccumulator
from gpumetrics._backends.cuda.arrays import CupyArray
from gpumetrics._backends.cuda.audit import AUDIT_WORDS, decode_audit
from gpumetrics._backends.cuda.context import Stream, context_for, upload
from gpumetrics._backends.cuda.counting import Counter
from gpumetrics._backends.cuda.grouping import CupyGrouping
from gpumetrics._backends.cuda.ranking import SortedTask
from gpumetrics._backends.cuda.results import ResultBuffer
from gpumetrics._backends.histogram import Histogram, curve_from_table
from gpumetrics._backends.protocol import Column, Rows
from gpumetrics._metrics.areas import EXACT_ROWS, Area
from gpumetrics._metrics.arrays import Array, Result, Value, on_host, to_host
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import Paired, Thresholds
from gpumetrics._metrics.tuning import Goal

# One task of up to so many rows is ranked by a single block.
ONE_BLOCK = launch.TILE


class CupyBackend:
    most_cells = 1 << 26

    def __init__(self, home: str, device: int) -> None:
        self.device: int | None = device
        self._context = context_for(home, device)
        self._counter_memory = cupy.cuda.MemoryPool()
        self._counter = lru_cache(8)(self._new_counter)

    def binarize(self, scores: Column, thresholds: Thresholds, audit: Audit) -> Array:
        flat = scores.reshape((math.prod(scores.shape),))
        decisions = self._read(self._binarize, Rows(None, flat), thresholds, audit)
        if thresholds.is_scalar:
            return decisions.reshape(scores.shape)
        with self.scope():
            return decisions.T.reshape((*scores.shape, len(decisions)))

    def count(self, rows: Rows, bins: Bins, audit: Audit) -> Array:
        return self._read(self._count, rows, bins, audit).copy()

    def curve(self, rows: Rows, audit: Audit) -> StoredCurve:
        if not keys.is_narrow(rows.scores.dtype):
            return self._context.run(
                lambda *read: SortedTask(self._context, *read).curve(), rows, audit
            )
        curve = self._histogram_curve(rows, audit)
        with self.scope():
            return curve.moved(upload, self.scope)

    windowed_curve = curve

    def areas(self, rows: Rows, area: Area, audit: Audit) -> Value:
        if not rows.segments and rows.scores.shape[0] > ONE_BLOCK:
            return self._long_area(rows, area, audit)
        words = self._read(segments.fold, rows, self._context, area, audit)
        if not rows.segments:
            return area.finish(folds.decode_one(words[0]))
        values = area.finish_each(folds.decode(words))
        for index, segment in self._long_segments(rows):
            values[index] = self._long_area(segment, area, audit)
        return values

    def best_points(self, rows: Rows, goal: Goal, midpoint: bool, audit: Audit) -> BestPoints:
        if not rows.segments and (rows.scores.shape[0] > ONE_BLOCK or goal.calls_user_code):
            return self._long_best(rows, goal, midpoint, audit)
        if goal.calls_user_code:  # it needs curves on the host, and rows are less to copy
            return NUMPY.best_points(rows_on_host(self, rows), goal, midpoint, audit)
        words = self._read(segments.search, rows, self._context, goal, audit)
        points = goals.decode(words, goal, rows.scores.dtype, rows.cell_dtype, midpoint)
        for index, segment in self._long_segments(rows):
            point = self._long_best(segment, goal, midpoint, audit)
            for field, entry in zip(points, point, strict=True):
                field[index] = entry[0]
        return points

    def _long_area(self, rows: Rows, area: Area, audit: Audit) -> float:
        (length,) = rows.scores.shape
        # A histogram adds weights in no fixed order. Tasks that a block might also rank avoid it.
        suits_histogram = rows.weights is None or length > segments.LONGEST
        if keys.is_narrow(rows.scores.dtype) and suits_histogram:
            return self._histogram_curve(rows, audit).area(area)
        if length >= EXACT_ROWS:
            return self.curve(rows, audit).area(area)
        return self._read(lambda *read: SortedTask(self._context, *read).area(area), rows, audit)

    def _long_best(self, rows: Rows, goal: Goal, midpoint: bool, audit: Audit) -> BestPoints:
        if keys.is_narrow(rows.scores.dtype):
            return self._histogram_curve(rows, audit).best(goal, midpoint)
        if goal.calls_user_code:
            return self.curve(rows, audit).best(goal, midpoint)
        return self._read(
            lambda *read: SortedTask(self._context, *read).best(goal, midpoint), rows, audit
        )

    def group(self, codes: Column, counting: bool = False) -> CupyGrouping:
        return self._read(
            lambda stream, rows: CupyGrouping(self._context, stream, rows.scores, counting),
            Rows(None, codes),
        )

    def readable(self, rows: Rows) -> Rows:
        return rows

    def array(self, column: Column, wait: bool = True) -> Array:
        return self._context.run(
            lambda _, rows: rows.scores.as_cupy(), Rows(None, column), wait=wait
        )

    def accumulator(self) -> CupyAccumulator:
        return CupyAccumulator(self._context)

    def scope(self, wait: bool = True) -> AbstractContextManager[object]:
        return self._context.scope(wait)

    def bring(self, array: Array) -> Array:
        if not on_host(array) and array.device.id == self.device:
            return array
        # Gathering another device's values allocates there, and this scope's allocator cannot.
        with cupy.cuda.using_allocator(None):
            array = to_host(array)
        return upload(array)

    def joined(self, arrays: list[Array]) -> Array:
        """`cupy.concatenate` would launch a kernel for each."""
        first, lengths = arrays[0], [array.shape[-1] for array in arrays]
        if len(arrays) == 1:
            return first
        are_alike = all(a.dtype == first.dtype and a.strides[-1] == a.itemsize for a in arrays)
        if not are_alike or len(arrays) > launch.MOST_RUNS:
            return cupy.concatenate(arrays, axis=-1)
        joined = cupy.empty((*first.shape[:-1], sum(lengths)), first.dtype)
        fields = [a.data.ptr for a in arrays], [a.strides[0] for a in arrays], lengths
        chunks = upload(np.stack([*fields, np.cumsum(lengths) - lengths], axis=1, dtype=np.int64))
        kernel = launch.kernel(self._context, "rewrite.cu", f"join_chunks<u{8 * first.itemsize}>")
        shape = math.prod(first.shape[:-1]), len(arrays), max(lengths)
        kernel.over_tiles(self._context.stream(), shape, chunks, sum(lengths), joined)
        return joined

    def _read(self, work: Callable[..., Result], rows: Rows, *extra: Any) -> Result:
        """Run work that ends by reading its answer from the device."""
        return self._context.run(work, rows, *extra, ends_waiting=True)

    def _long_segments(self, rows: Rows) -> Iterator[tuple[int, Rows]]:
        """The index and the rows of each segment that `segments` leaves to the whole device."""
        sizes, tasks = segments.sizes_of(rows)
        for group in segments.too_long(sizes, tasks).tolist():
            for task in range(tasks):
                segment = rows.task(task)
                if rows.groups is not None:
                    segment = self._context.run(_gather, segment, rows.groups, group, wait=False)
                yield task * len(sizes) + group, segment

    def _histogram_curve(self, rows: Rows, audit: Audit) -> StoredCurve:
        dtype = rows.scores.dtype
        return curve_from_table(self._read(self._count, rows, Histogram(dtype), audit), dtype)

    def _count(self, stream: Stream, rows: Rows, bins: Bins, audit: Audit) -> Array:
        """The table, as a view of the result buffer."""
        shape = rows.segments + bins.shape
        make = partial(Counter, self._context) if isinstance(bins, Paired) else self._counter
        counter, size = make(bins, rows.scores.dtype), AUDIT_WORDS + math.prod(shape)
        pieces = counter.pieces_for(rows)
        results = ResultBuffer(stream, size)
        counter.count(stream, rows, results.address(), results.address(AUDIT_WORDS), pieces)
        return results.read_audited(size, audit).reshape(shape).view(bins.dtype(rows.weighted))

    def _new_counter(self, bins: Bins, dtype: np.dtype) -> Counter:
        # It outlives the call, so it takes none of the caller's memory, and suits any stream.
        with self.scope(), cupy.cuda.using_allocator(self._counter_memory.malloc):
            return Counter(self._context, bins, dtype)

    def _binarize(self, stream: Stream, rows: Rows, thresholds: Thresholds, audit: Audit) -> Array:
        """One row of decisions for each threshold."""
        dtype, (size,) = rows.scores.dtype, rows.scores.shape
        cuts, reachable = thresholds.cuts_as_given(dtype)
        kernel = launch.kernel(
            self._context, "rewrite.cu", f"binarize<{launch.format_name(dtype)}>"
        )
        column, results = launch.column_argument(rows.scores), ResultBuffer(stream, AUDIT_WORDS)
        decisions = cupy.empty((len(thresholds.values), size), bool)
        for key, is_reachable, row in zip(
            keys.cut_keys(cuts, dtype), reachable, decisions, strict=True
        ):
            cut = launch.key_argument(key), int(is_reachable)
            kernel.over_tiles(stream, (size,), column, size, *cut, results.address(), row)
        found = decode_audit(results.read(AUDIT_WORDS))
        audit.missing_scores += found.missing_scores // max(len(decisions), 1)
        return decisions


def _gather(_: Stream, rows: Rows, groups: CupyGrouping, group: int) -> Rows:
    members = groups.members(group)

    def gather(column: Column) -> Column:
        return CupyArray(column.as_cupy().take(members), column.dtype, column.device)

    return replace(rows.map(gather), groups=None)
