"""Dealing out the segments of tasks and groups: the short ones in blocks, the long ones singly."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends.audit import Audit, add_audits
from gpumetrics._backends.cpu.grouping import NumpyGrouping
from gpumetrics._backends.cpu.screening import Block, gather, screen_matrix, with_bool_labels
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics import ragged
from gpumetrics._metrics.arrays import Array

# Up to so many rows, a segment is sorted in a block with others. Without weights, that stays the
# quickest general way until the segment has enough rows for threads.
SHORT_WEIGHTED, SHORT_UNWEIGHTED = 1 << 13, (1 << 19) - 1
# Each NumPy call passes the GIL around, so shorter blocks would make threads wait.
BLOCK_ROWS = 1 << 18
# Moving so many rows, to bring segments of one length together, pays if it spares a call to sort.
_ROWS_PER_CALL = 2000

Fields: TypeAlias = tuple[Array, ...]
"""Arrays with an entry for each of some segments."""


class SegmentBlock(NamedTuple):
    """The good rows of some segments, end to end. Segments of one length are mostly neighbours."""

    positive: Array
    scores: Array
    weights: Array | None
    bounds: Array

    @classmethod
    def of_one(cls, block: Block) -> Self:
        return cls(*block, np.array([0, len(block[0])]))


def longest_short(rows: Rows) -> int:
    return SHORT_UNWEIGHTED if rows.weights is None else SHORT_WEIGHTED


def map_segments(
    rows: Rows,
    audit: Audit,
    of_short: Callable[[SegmentBlock], Fields],
    of_long: Callable[[Rows, Audit], Fields],
    threaded: bool = True,
) -> list[Array]:
    """Every segment's fields, from a function of a block of segments and one of a single task."""
    layout = _Layout(with_bool_labels(rows, audit))
    is_long = layout.sizes > longest_short(rows)

    def short(tasks: slice, members: Array) -> tuple[tuple[Array, Fields], Audit]:
        found = Audit()
        block, segments = layout.block(tasks, members, found)
        return (segments, of_short(block)), found

    def long(task: int, group: int) -> tuple[tuple[Array, Fields], Audit]:
        found = Audit()
        segments = np.array([task * len(is_long) + group])
        return (segments, of_long(layout.segment(task, group), found)), found

    cells = layout.tasks * rows.scores.shape[-1]
    count = threads.threads_for(threads.SEGMENT_COST * cells) if threaded else 1
    # Where there are few blocks, each thread should get as many.
    rounds = max(math.ceil(cells / (count * BLOCK_ROWS)), 1)
    block_size = max(math.ceil(cells / (count * rounds)), 1)
    shared: list[Callable[[], Any]] = []
    with_own_threads: list[Callable[[], Any]] = []
    for group in is_long.nonzero()[0].tolist():
        jobs = with_own_threads if threads.threads_for(layout.sizes.item(group)) > 1 else shared
        jobs += (partial(long, task, group) for task in range(layout.tasks))
    for members in _in_blocks(layout.sizes, (~is_long).nonzero()[0], block_size):
        step = max(round(block_size / max(layout.sizes[members].sum(), 1)), 1)
        firsts = range(0, layout.tasks, step)
        shared += (partial(short, slice(first, first + step), members) for first in firsts)
    outcomes = threads.parallel_map(call, shared, count) + list(map(call, with_own_threads))

    parts = add_audits(outcomes, audit)
    results = [np.empty(layout.tasks * len(is_long), field.dtype) for field in parts[0][1]]
    for segments, fields in parts:
        for result, field in zip(results, fields, strict=True):
            result[segments] = field
    return results


class _Layout:
    """Where each segment's rows lie. Without groups, all of a task's rows are its one group."""

    def __init__(self, rows: Rows) -> None:
        assert rows.groups is None or isinstance(rows.groups, NumpyGrouping)
        self._groups = groups = rows.groups
        self._rows = replace(rows, scores=np.atleast_2d(rows.scores), groups=None)
        self.tasks, length = self._rows.scores.shape
        self.sizes = np.array([length]) if groups is None else groups.sizes

    def segment(self, task: int, group: int) -> Rows:
        rows = self._rows.task(task)
        if self._groups is None:
            return rows
        return rows.map(partial(gather, self._groups.rows_of(np.array([group]))))

    def block(self, tasks: slice, members: Array, audit: Audit) -> tuple[SegmentBlock, Array]:
        """Some groups of some tasks, and the number of each segment in the block."""
        rows, sizes = self._rows.task(tasks), self.sizes[members]
        if self._groups is not None:
            rows = rows.map(partial(gather, self._groups.rows_of(members)))
        task_numbers = np.arange(*tasks.indices(self.tasks))[:, None]
        segments = (task_numbers * len(self.sizes) + members).reshape(-1)
        bounds = ragged.bounds_of(sizes[None].repeat(len(task_numbers), axis=0).reshape(-1))

        *columns, kept = (c if c is None else c.ravel() for c in screen_matrix(rows, audit, False))
        places = None if kept is None else kept.nonzero()[0]
        if places is not None:
            bounds = places.searchsorted(bounds)
        sizes = ragged.sizes_of(bounds)
        if _ROWS_PER_CALL * np.count_nonzero(sizes[1:] < sizes[:-1]) > bounds[-1]:
            order = ragged.by_size(sizes)
            moves = ragged.ranges(bounds[order], sizes[order])
            places = moves if places is None else gather(moves, places)
            segments, bounds = segments[order], ragged.bounds_of(sizes[order])
        if places is not None:
            columns = [c if c is None else gather(places, c) for c in columns]
        positive, scores, weights = columns
        return SegmentBlock(positive, scores, weights, bounds), segments


def _in_blocks(sizes: Array, groups: Array, block_size: int) -> list[Array]:
    """Some groups by size, in lists of about so many rows."""
    if len(groups) == 1:
        return [groups]
    groups = groups[ragged.by_size(sizes[groups])]
    starts = ragged.bounds_of(sizes[groups])
    cuts = starts.searchsorted(np.arange(0, starts[-1] + 1, block_size)).tolist()
    return [groups[slice(*pair)] for pair in pairwise(sorted({*cuts, len(groups)}))]
