"""The one route from a batch to its results, with an entry for each segment.

A segment is the rows of one task, or of one group in one task. A plain call has a single one.
"""

import math
import os
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpumetrics._backends.choice import host_backend, rows_on_host
from gpumetrics._backends.protocol import Rows
from gpumetrics._inputs.arrays import adopt, on_backend
from gpumetrics._inputs.rows import Batch
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import Array, Value
from gpumetrics._metrics.averages import Average, Axes, check_average, mean, weights_for
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.ragged import bounds_of
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import (
    ThresholdLike,
    decisions,
)
from gpumetrics._metrics.tuning import Goal, OperatingPoint
from gpumetrics._metrics.windows import WindowedCurve


class Segments:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def counts(self, threshold: ThresholdLike | None) -> Counts:
        """Without a threshold, the scores are hard predictions."""
        batch = self.batch
        bins = decisions(threshold, batch.tasks, batch.keys, batch.names)
        return bins.counts(self.tables(bins))

    def tables(self, bins: Bins) -> Array:
        batch = self.batch
        if not (shape := batch.shape):
            return batch.evaluate(batch.backend.count, bins)
        # Reading a table takes five times its size: itself, its cumulative sums and the cells.
        if _is_empty(shape, values_each=5 * math.prod(bins.shape)):
            return bins.empty_table(shape, batch.rows.weighted)
        return batch.evaluate(batch.backend.count, bins).reshape(shape + bins.shape)

    def areas(self, area: Area) -> Value:
        batch = self.batch
        if not (shape := batch.shape):
            return batch.evaluate(batch.backend.areas, area)
        if _is_empty(shape, values_each=1):
            return np.zeros(shape)
        return batch.evaluate(batch.backend.areas, area).reshape(shape)

    def mean_area(self, area: Area, average: Average, axis: Axes, areas: Value = None) -> Value:
        """The average along some axes. A caller who has the `areas` can pass them."""
        check_average(average)
        if average == "micro" and self.batch.shape:
            return self._pooled_areas(area, axis)
        areas = self.areas(area) if areas is None else areas
        if not self.batch.shape:
            return areas
        counts = None if average == "macro" else self.counts(1)  # any threshold gives the totals
        return mean(areas, weights_for(average, counts), axis)

    def best(self, goal: Goal, midpoint: bool) -> OperatingPoint:
        batch = self.batch
        return self.best_points(goal, midpoint).as_point(batch.shape, batch.keys, batch.names)

    def best_points(self, goal: Goal, midpoint: bool) -> BestPoints:
        batch = self.batch
        if batch.shape and _is_empty(batch.shape, values_each=len(BestPoints._fields)):
            return BestPoints(*np.zeros((2, 0)), *np.zeros((4, 0), batch.rows.cell_dtype))
        return batch.evaluate(batch.backend.best_points, goal, midpoint)

    def curve(self) -> StoredCurve:
        """The curve of a single segment."""
        return self.batch.evaluate(self.batch.backend.curve)

    def windowed_curve(self) -> WindowedCurve:
        return self.batch.evaluate(self.batch.backend.windowed_curve)

    def part(self, index: int) -> "Segments":
        """The segments at one index of the first axis, of rows that are checked already."""
        batch, rows, tasks = self.batch, self.batch.rows, self.batch.tasks[1:]
        count = math.prod(tasks)
        names = {what: given for what, given in batch.names.items() if "tasks" not in what}
        if rows.tasks:
            rows = rows.task(slice(index * count, (index + 1) * count) if tasks else index)
            return self._like(Batch.checked(batch.backend, rows, tasks, batch.keys, names))
        order, bounds = self._by_group
        members = order[bounds[index * count] : bounds[(index + 1) * count]]
        shape = (count, len(members) // count) if tasks else (len(members),)
        rows = rows.map(lambda column: on_backend(batch.backend, column, members).reshape(shape))
        return self._like(Batch.checked(batch.backend, replace(rows, groups=None), tasks, None, {}))

    def pooled(self) -> "Segments":
        """All the rows as a single segment."""
        return self._with_rows(self.batch.pooled_rows(), ())

    def to_numpy(self) -> "Segments":
        batch, host = self.batch, host_backend()
        if batch.backend.device is None:
            return self
        rows = rows_on_host(batch.backend, batch.rows)
        return self._like(Batch.checked(host, rows, batch.tasks, batch.keys, batch.names))

    def _pooled_areas(self, area: Area, axis: Axes) -> Value:
        batch, backend = self.batch, self.batch.backend
        kept = np.broadcast_to(0, batch.shape).sum(axis, keepdims=True).shape
        shape = np.broadcast_to(0, kept).sum(axis).shape
        if not shape:
            return self.pooled().areas(area)
        if batch.keys is not None and kept == (*batch.tasks, 1):
            return self._with_rows(replace(batch.rows, groups=None), shape).areas(area)
        if 0 in batch.shape or 0 in batch.rows.scores.shape:
            return np.full(shape, math.nan)
        # Each entry of the result becomes a group of all the rows.
        entries = np.broadcast_to(np.arange(math.prod(shape)).reshape(kept), batch.shape)
        with backend.scope():
            entries = backend.bring(entries.reshape(math.prod(batch.rows.tasks), -1))
            if batch.rows.groups is None:
                codes = entries.repeat(batch.rows.scores.shape[-1])
            else:
                codes = entries.take(batch.rows.groups.numbers(), axis=1).ravel()
        rows = replace(batch.pooled_rows(), groups=backend.group(adopt(codes, "")[0]))
        return self._with_rows(rows, shape).areas(area)

    def _with_rows(self, rows: Rows, tasks: tuple[int, ...]) -> "Segments":
        """The same rows in another arrangement, whose faults are still refused."""
        batch = copy(self.batch)
        batch.rows, batch.tasks, batch.keys = rows, tasks, None
        return self._like(batch)

    def _like(self, batch: Batch) -> "Segments":
        return Segments(batch)

    @cached_property
    def _by_group(self) -> tuple[Array, list[int]]:
        """The rows' numbers by group, and where each group's begin."""
        groups = self.batch.rows.groups
        assert groups is not None
        with self.batch.backend.scope():
            return groups.order(), bounds_of(groups.sizes).tolist()


def _is_empty(shape: tuple[int, ...], values_each: int) -> bool:
    """Whether there are no segments. Raises if there are too many for their results to fit."""
    size = 8 * values_each * math.prod(shape)
    has_sysconf = hasattr(os, "sysconf")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if has_sysconf else 1 << 40
    if size > memory:
        raise MemoryError(
            f"The results for shape {shape} would take {size / 1e9:,.1f} GB, and this machine has "
            f"{memory / 1e9:,.1f} GB. Pass fewer models, groups or thresholds."
        )
    return not size
