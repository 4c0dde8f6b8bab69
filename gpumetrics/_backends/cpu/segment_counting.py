"""Counting the rows of many tasks or groups at once, each into its segment's table."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit, add_audits
from gpumetrics._backends.cpu.binning import add_at, cuts_reached
from gpumetrics._backends.cpu.calibrating import Calibrator
from gpumetrics._backends.cpu.counting import count_task
from gpumetrics._backends.cpu.grouping import NumpyGrouping
from gpumetrics._backends.cpu.keying import widened
from gpumetrics._backends.cpu.screening import (
    TaskBlock,
    as_matrix,
    by_row,
    lies_by_row,
    screen_matrix,
    take_kept,
    with_bool_labels,
)
from gpumetrics._backends.histogram import Histogram
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.calibration import Reliability
from gpumetrics._metrics.thresholds import Paired, Thresholds

SegmentCounter: TypeAlias = Callable[[TaskBlock, Array, int, Array | int], None]
"""Adds a block to some segments' tables, given the first one's number, and each row's table.

In place of the last, it takes the axis of the block along which each position has a table.
"""

TileCounter: TypeAlias = Callable[[slice, slice, Rows, Array, Audit], None]
"""Given which tasks and rows a tile has, and those rows, it adds them to the tasks' tables."""

# So many scores, with their temporaries, stay in cache.
TILE = 1 << 17
# Shorter tasks are counted many at a time, and their counts fit in int16.
LONG_TASK = 1 << 11
# Tasks with more cells than this would leave a tile too few rows to pay for their tables.
_WIDEST = 1 << 14
_CACHE_LINE = 64
_ROWS, _COLUMNS = 0, 1


def count_into(tables: Array, rows: Rows, bins: Bins, audit: Audit) -> None:
    """Add each row to the table of its segment. Nothing is sorted."""
    scores = rows.scores
    if rows.groups is not None:
        _count_groups(tables, replace(rows, scores=np.atleast_2d(scores)), bins, audit)
    elif scores.ndim == 1:
        count_task(tables, rows, bins, audit)
    elif scores.ndim == 3:
        for run in range(scores.shape[1]):
            count_into(tables, rows.map(itemgetter((slice(None), run))), bins, audit)
    elif lies_by_row(scores):
        _count_columns(tables, rows, bins, audit)
    else:
        _count_tasks(tables, rows, bins, audit)


def _count_tasks(tables: Array, rows: Rows, bins: Bins, audit: Audit) -> None:
    length = rows.scores.shape[1]
    if length >= LONG_TASK:
        for task, table in enumerate(tables):
            count_task(table, rows.task(task), bins.of_segment(task), audit)
        return
    add = segment_counter(bins, rows.scores.dtype)

    def add_tile(tasks: slice, _: slice, tile: Rows, into: Array, found: Audit) -> None:
        add(screen_matrix(tile, found, bins.reads_predictions), into, tasks.start, _ROWS)

    _for_each_tile(tables, rows, audit, TILE // max(length, 1), length, add_tile)


def _count_groups(tables: Array, rows: Rows, bins: Bins, audit: Audit) -> None:
    groups, add = rows.groups, segment_counter(bins, rows.scores.dtype)
    assert isinstance(groups, NumpyGrouping)
    count, length = len(groups.codes), min(rows.scores.shape[1], TILE // 2)
    groups.numbers(slice(0))  # so that the threads find its tables made

    def add_tile(tasks: slice, places: slice, tile: Rows, into: Array, found: Audit) -> None:
        segments = groups.numbers(places)[None]
        if len(into) > count:
            segments = segments + np.arange(0, len(into), count)[:, None]
        add(screen_matrix(tile, found, bins.reads_predictions), into, tasks.start * count, segments)

    _for_each_tile(tables, rows, audit, TILE // 2 // max(length, 1), length, add_tile)


def _count_columns(tables: Array, rows: Rows, bins: Bins, audit: Audit) -> None:
    """Count tasks that lie side by side in memory."""
    rows, dtype, length = with_bool_labels(rows, audit), rows.scores.dtype, rows.scores.shape[1]
    add, are_decisions = segment_counter(bins, dtype), bins.shape == (2, 2) and not rows.weighted

    def add_in_place(tasks: slice, _: slice, tile: Rows, into: Array, found: Audit) -> None:
        add(screen_matrix(by_row(tile), found, bins.reads_predictions), into, tasks.start, _COLUMNS)

    def add_transposed(tasks: slice, _: slice, tile: Rows, into: Array, found: Audit) -> None:
        tile = tile.map(lambda c: as_matrix(c, c.shape) if c.ndim == 2 else c)
        _count_tasks(into, tile, bins.of_segments(tasks), found)

    if (
        length >= LONG_TASK
        and isinstance(bins, Thresholds)
        and not (are_decisions or rows.weighted)
    ):
        # A long task meets many thresholds by sorting its scores, which must lie together.
        height = min(length, TILE // 2)
        width = max(8 * TILE // height, _CACHE_LINE // dtype.itemsize)
        _for_each_tile(tables, rows, audit, width, height, add_transposed)
        return
    width = min(len(tables), max(_WIDEST // tables[0].size, _CACHE_LINE))
    cells = 4 * TILE if are_decisions else TILE // 2  # whose temporaries are only bytes
    _for_each_tile(tables, rows, audit, width, cells // width, add_in_place)


def _for_each_tile(
    tables: Array, rows: Rows, audit: Audit, width: int, height: int, add: TileCounter
) -> None:
    """Call `add`, in threads, on tiles of up to `width` tasks and `height` rows."""
    tasks, length = rows.scores.shape
    if tasks <= width and length <= height:
        add(slice(0, tasks), slice(0, length), rows, tables, audit)
        return
    each, width, height = len(tables) // tasks, max(width, 1), max(height, 1)
    task_slices = [slice(first, first + width) for first in range(0, tasks, width)]
    count = threads.threads_for(tasks * length * (threads.SEGMENT_COST if rows.groups else 1))
    # Threads that share a task each need tables of their own, which must be small beside its rows.
    shares = min(count // len(task_slices), tasks * length // tables.size, -(-length // height))

    def work(job: tuple[slice, tuple[int, int]]) -> tuple[tuple[Array, Array], Audit]:
        (some_tasks, (start, stop)), found = job, Audit()
        target = tables[some_tasks.start * each : some_tasks.stop * each]
        into, of_tasks = np.zeros_like(target) if start else target, rows.task(some_tasks)
        for row in range(start, stop, height):
            places = slice(row, min(row + height, stop))
            add(some_tasks, places, of_tasks.map(itemgetter((..., places))), into, found)
        return (target, into), found

    jobs = list(product(task_slices, threads.shares(length, max(shares, 1))))
    for target, into in add_audits(threads.parallel_map(work, jobs, count), audit):
        if into is not target:
            with np.errstate(over="ignore"):
                target += into


def segment_counter(bins: Bins, dtype: np.dtype) -> SegmentCounter:
    calibrator = Calibrator(bins, dtype) if isinstance(bins, Reliability) else None
    bin_of = _binner(bins, dtype)

    def add(block: TaskBlock, tables: Array, first: int, segments: Array | int) -> None:
        positive, scores, weights, kept = block
        axis = None
        if isinstance(segments, int):
            axis, numbers = 1 - segments, np.arange(len(tables))
            segments = numbers[:, None] if axis else numbers[None]
        if calibrator is not None:
            calibrator.add_segments(block, tables, segments, axis)
            return
        found = bin_of(first, segments, scores)
        if axis is not None and found.dtype.kind == "b" and weights is None:
            sums = _sums_along_rows if axis else _sums_down_columns
            _add_decisions(tables, found, positive, kept, sums)
            return
        # The narrow terms are added first, since a pass over them is the quicker.
        within = found.view(np.uint8) if found.dtype.kind == "b" else found
        within = within if tables.shape[1] <= 128 else within.astype(np.intp, copy=False)
        cells = segments * tables[0].size + (within + within + positive.view(np.uint8))
        columns = [c if c is None else c.ravel() for c in (cells, weights)]
        with np.errstate(over="ignore"):
            add_at(
                tables.reshape(-1),
                *(columns if kept is None else take_kept(kept.ravel(), *columns)),
            )

    return add


def _add_decisions(
    tables: Array,
    flagged: Array,
    positive: Array,
    kept: Array | None,
    sums: Callable[[Array], Array],
) -> None:
    """`sums` says how many of each task's entries in a matrix are true."""
    if kept is not None:
        flagged, positive = flagged & kept, positive & kept
    tp, flags, positives = map(sums, (flagged & positive, flagged, positive))
    total = flagged.size // len(tables) if kept is None else sums(kept)
    tables[:, 0, 0] += total - flags - positives + tp
    tables[:, 0, 1] += positives - tp
    tables[:, 1, 0] += flags - tp
    tables[:, 1, 1] += tp


def _sums_along_rows(flags: Array) -> Array:
    return flags.sum(axis=1, dtype=np.int16)


def _sums_down_columns(flags: Array) -> Array:
    """Bytes add up quickest, so rows are laid side by side until no more than 255 are left."""
    (height, width), flags = flags.shape, flags.view(np.uint8)
    abreast = -(-height // 255)
    whole = height - height % abreast
    sums = np.add.reduce(flags[:whole].reshape(-1, abreast * width), dtype=np.uint8)
    if abreast == 1:
        return sums.astype(np.int32)
    rest = np.concatenate([sums.reshape(abreast, width), flags[whole:]])
    return np.add.reduce(rest, dtype=np.int32)


def _binner(bins: Bins, dtype: np.dtype) -> Callable[[int, Array, Array], Array]:
    """From segments, counted from a first one, and scores to bins: bools if there are two."""
    match bins:
        case Thresholds():
            cuts = bins.cuts(dtype)
            if len(cuts) == len(bins.values) == 1:
                return lambda _first, _segments, scores: widened(scores) >= cuts
            return lambda _first, _segments, scores: cuts_reached(cuts, widened(scores))
        case Paired():
            each, reachable = bins.cuts(dtype)
            return lambda first, segments, scores: (
                (widened(scores) >= each[first:].take(segments)) & reachable[first:].take(segments)
            )
        case Histogram():
            return lambda _first, _segments, scores: keys.encode(scores)
        case _:
            return lambda _first, _segments, predictions: predictions
