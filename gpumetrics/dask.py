"""Exact metrics on Dask arrays and data-frame columns, with NumPy or CuPy chunks.

Each function takes the arguments of its namesake in `gpumetrics`, computes at once on the current
scheduler, and returns the same result. No task holds much more than one chunk's worth of rows, or
its largest group.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np

from gpumetrics._backends.audit import Audit, add_audits
from gpumetrics._backends.choice import BackendName, check_backend_name
from gpumetrics._dask.chunks import Band, Reader, aligned
from gpumetrics._dask.shuffle import Reduction, reduce_segments
from gpumetrics._docstrings import documented
from gpumetrics._inputs.labels import plain_label
from gpumetrics._inputs.rows import NanPolicy, check_nan_policy
from gpumetrics._inputs.shapes import Axis
from gpumetrics._meters.grouped import summed
from gpumetrics._meters.state import Counted
from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import Array, number
from gpumetrics._metrics.averages import Average, check_average, mean, weights_for
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import Decisions, ThresholdLike, decisions
from gpumetrics._metrics.tuning import (
    GOAL_OPTIONS,
    Constraints,
    Goal,
    MetricLike,
    OperatingPoint,
)
from gpumetrics._metrics.windows import Points
from gpumetrics._segments import Segments
from gpumetrics._untraced import untraced

# A task adds up so many chunks' tables, each of which may have a line for every group.
_MOST_ADDED = 8

__all__ = ["average_precision", "best_threshold", "confusion", "roc_auc"]

_OPTIONS = GOAL_OPTIONS | {
    "y_score": "The scores, as a Dask array or column. The other columns are split to match it.",
}


@untraced
@documented(_OPTIONS)
def confusion(
    y_true: Any,
    y_score: Any,
    threshold: ThresholdLike | None = None,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    where: Any = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: Any = None,
    backend: BackendName = None,
) -> Counts:
    """`gpumetrics.confusion`, in one pass with no shuffle.

    Returns:
        `Counts` on the host.

    >>> import dask.array as da
    >>> scores = da.arange(10, chunks=4)
    >>> confusion(scores % 2, scores, 5)
    Counts(tp=3, fp=2, fn=2, tn=3)
    """
    reader, bands = _read(
        y_true, y_score, sample_weight, pos_label, where, nan_policy, axis, groups, backend
    )
    bins_for = partial(decisions, threshold, reader.tasks, names=reader.names)
    bins_for(np.zeros(0) if reader.is_grouped else None)  # which refuses a bad threshold at once
    hard = threshold is None
    totals = [
        _tree_sum(
            [
                dask.delayed(partial(_count, reader, band.tasks, bins_for, hard))(c)
                for c in band.chunks
            ]
        )
        for band in bands
    ]
    parts, audits = zip(*dask.compute(*totals), strict=True)
    reader.raise_on_faults(list(audits))
    table, keys = np.concatenate([part.table for part in parts]), parts[0].keys
    return bins_for(keys).counts(table.reshape(reader.tasks + table.shape[1:]))


@untraced
@documented(_OPTIONS)
def roc_auc(
    y_true: Any,
    y_score: Any,
    *,
    max_fpr: float | None = None,
    average: Average | None = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    where: Any = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: Any = None,
    backend: BackendName = None,
) -> Any:
    """`gpumetrics.roc_auc`, by partitioning the rows into ranges of scores, tasks or keys.

    Returns:
        A float, or a NumPy array with an entry for each task and group that is not averaged over.

    >>> import dask.array as da
    >>> scores = da.arange(10, chunks=4)
    >>> roc_auc(scores % 2, scores)
    0.6
    """
    area = areas.roc_area(max_fpr)
    return _area(
        area,
        average,
        *_read(y_true, y_score, sample_weight, pos_label, where, nan_policy, axis, groups, backend),
    )


@untraced
@documented(_OPTIONS)
def average_precision(
    y_true: Any,
    y_score: Any,
    *,
    average: Average | None = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    where: Any = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: Any = None,
    backend: BackendName = None,
) -> Any:
    """`gpumetrics.average_precision`, by partitioning the rows as `roc_auc` does.

    Returns:
        A float, or a NumPy array with an entry for each task and group that is not averaged over.

    >>> import dask.array as da
    >>> scores = da.arange(4, chunks=2)
    >>> average_precision(scores % 2 == 0, scores)
    0.5
    """
    rows = _read(
        y_true, y_score, sample_weight, pos_label, where, nan_policy, axis, groups, backend
    )
    return _area(areas.PRECISION, average, *rows)


@untraced
@documented(_OPTIONS)
def best_threshold(
    y_true: Any,
    y_score: Any,
    metric: MetricLike = "youden_j",
    *,
    at_least: Constraints = None,
    at_most: Constraints = None,
    midpoint: bool = False,
    sample_weight: Any = None,
    pos_label: Any = None,
    where: Any = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: Any = None,
    backend: BackendName = None,
) -> OperatingPoint:
    """`gpumetrics.best_threshold`, by partitioning the rows into ranges of scores, tasks or keys.

    Returns:
        An `OperatingPoint`. If no threshold meets the bounds, its `feasible` is False.

    >>> import dask.array as da
    >>> scores = da.arange(10, chunks=4)
    >>> best_threshold(scores > 6, scores).threshold
    7
    """
    goal = Goal(metric, at_least, at_most)
    reader, bands = _read(
        y_true, y_score, sample_weight, pos_label, where, nan_policy, axis, groups, backend
    )

    def of_windows(results: list[tuple[Points, areas.Totals]]) -> BestPoints:
        return Points.joined([points for points, _ in results]).best(goal, midpoint, results[0][1])

    reduction = Reduction(
        lambda segments: segments.best_points(goal, midpoint),
        lambda window: (window.shortlist(goal), window.totals),
        of_windows,
    )
    fields, keys = reduce_segments(reduction, reader, bands)
    return BestPoints(*fields).as_point(fields[0].shape, keys, reader.names)


def _read(
    y_true: Any,
    y_score: Any,
    sample_weight: Any,
    pos_label: Any,
    where: Any,
    nan_policy: NanPolicy,
    axis: Axis,
    groups: Any,
    backend: BackendName,
) -> tuple[Reader, list[Band]]:
    check_nan_policy(nan_policy)
    check_backend_name(backend)
    options = {"pos_label": plain_label(pos_label), "nan_policy": nan_policy, "backend": backend}
    columns = {"y_true": y_true, "y_score": y_score, "sample_weight": sample_weight, "where": where}
    return aligned(columns | {"groups": groups}, axis, options)


def _count(
    reader: Reader,
    tasks: slice,
    bins_for: Callable[..., Decisions],
    hard: bool,
    chunk: dict[str, Any],
) -> tuple[Counted, Audit]:
    """A chunk's table, whose axes are the tasks, of which there may be one, and any groups."""
    batch = reader.batch(chunk, hard=hard, counting=True)
    groups = () if batch.keys is None else (len(batch.keys),)
    each = math.prod(groups)
    bins = bins_for(batch.keys).of_segments(slice(tasks.start * each, tasks.stop * each))
    table, audit = (
        bins.empty_table((tasks.stop - tasks.start, *groups), batch.rows.weighted),
        Audit(),
    )
    if table.size:
        found, audit = batch.audited(batch.backend.count, bins)
        table = found.reshape(table.shape)
    return Counted(table, batch.rows.weighted, batch.keys), audit


def _tree_sum(counts: list[Any]) -> Any:
    while len(counts) > 1:
        some = (counts[start : start + _MOST_ADDED] for start in range(0, len(counts), _MOST_ADDED))
        counts = [dask.delayed(_add)(*each) for each in some]
    return counts[0]


def _add(*counts: tuple[Counted, Audit]) -> tuple[Counted, Audit]:
    audit = Audit()
    parts = add_audits(list(counts), audit)
    if parts[0].keys is None:
        with np.errstate(over="ignore"):
            return parts[0]._replace(table=sum(part.table for part in parts)), audit
    return summed(parts)[0], audit


def _area(area: areas.Area, average: Average | None, reader: Reader, bands: list[Band]) -> Any:
    if average is not None:
        check_average(average)
    is_pooled = average == "micro" and not reader.is_grouped
    if average == "micro" and reader.is_grouped:  # each task's groups are pooled
        reader = replace(reader, is_grouped=False)
    is_weighed = average in ("weighted", "rows")

    def of_segments(segments: Segments) -> list[Array]:
        values = segments.areas(area)
        return (
            [values, weights_for(average, segments.counts(1))]
            if average and is_weighed
            else [values]
        )

    def of_window(window: StoredCurve) -> tuple[areas.Sum, areas.Totals]:
        totals = window.totals
        return sum(window.folds(area)) if area.is_defined(totals) else 0, totals

    def of_windows(results: list[tuple[areas.Sum, areas.Totals]]) -> list[Array]:
        parts, (totals, *_) = zip(*results, strict=True)
        weight = totals.positives if average == "weighted" else sum(totals)
        return [area.value(lambda: parts, totals), *[weight] * is_weighed]

    reduction = Reduction(of_segments, of_window, of_windows)
    (values, *weights), keys = reduce_segments(reduction, reader, bands, is_pooled)
    if average in (None, "micro") or not values.ndim:
        return number(values)
    return mean(values, weights[0] if is_weighed else 1, None if keys is None else -1)
