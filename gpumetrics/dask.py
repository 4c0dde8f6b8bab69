"""Exact metrics on Dask arrays and data-frame columns, with NumPy or CuPy chunks.

Each function takes the arguments of its namesake in `gpumetrics`, computes at once on the current
scheduler, and returns the same result. No task holds much more than one chunk's worth of rows.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import dask

from gpumetrics._backends.choice import BackendName, check_backend_name
from gpumetrics._dask.chunks import aligned_chunks
from gpumetrics._dask.shuffle import MOST_WAYS, map_ranges
from gpumetrics._docstrings import documented
from gpumetrics._inputs.labels import plain_label
from gpumetrics._inputs.rows import NanPolicy, check_nan_policy
from gpumetrics._meters.confusion import ConfusionMeter
from gpumetrics._meters.meter import empty_copy
from gpumetrics._metrics import areas
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import ThresholdLike
from gpumetrics._metrics.tuning import (
    GOAL_OPTIONS,
    Constraints,
    Goal,
    MetricLike,
    OnePoint,
)
from gpumetrics._metrics.windows import Points
from gpumetrics._untraced import untraced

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
    chunks, options = _read(y_true, y_score, sample_weight, pos_label, where, nan_policy, backend)
    blank = ConfusionMeter(threshold, **options)
    meters = [dask.delayed(_count)(blank, chunk) for chunk in chunks]
    while len(meters) > 1:
        groups = (meters[start : start + MOST_WAYS] for start in range(0, len(meters), MOST_WAYS))
        meters = [dask.delayed(_merge)(*group) for group in groups]
    return meters[0].compute().compute()


@untraced
@documented(_OPTIONS)
def roc_auc(
    y_true: Any,
    y_score: Any,
    *,
    max_fpr: float | None = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    where: Any = None,
    nan_policy: NanPolicy = "raise",
    backend: BackendName = None,
) -> float:
    """`gpumetrics.roc_auc`, by partitioning the rows into ranges of scores.

    Returns:
        The area, or NaN where it is undefined.

    >>> import dask.array as da
    >>> scores = da.arange(10, chunks=4)
    >>> roc_auc(scores % 2, scores)
    0.6
    """
    area = areas.roc_area(max_fpr)
    return _area(
        area, *_read(y_true, y_score, sample_weight, pos_label, where, nan_policy, backend)
    )


@untraced
@documented(_OPTIONS)
def average_precision(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    where: Any = None,
    nan_policy: NanPolicy = "raise",
    backend: BackendName = None,
) -> float:
    """`gpumetrics.average_precision`, by partitioning the rows into ranges of scores.

    Returns:
        The area, or NaN where it is undefined.

    >>> import dask.array as da
    >>> scores = da.arange(4, chunks=2)
    >>> average_precision(scores % 2 == 0, scores)
    0.5
    """
    rows = _read(y_true, y_score, sample_weight, pos_label, where, nan_policy, backend)
    return _area(areas.PRECISION, *rows)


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
    backend: BackendName = None,
) -> OnePoint:
    """`gpumetrics.best_threshold`, by partitioning the rows into ranges of scores.

    Returns:
        An `OperatingPoint`. If no threshold meets the bounds, its `feasible` is False.

    >>> import dask.array as da
    >>> scores = da.arange(10, chunks=4)
    >>> best_threshold(scores > 6, scores).threshold
    7
    """
    goal = Goal(metric, at_least, at_most)
    rows = _read(y_true, y_score, sample_weight, pos_label, where, nan_policy, backend)
    lists, totals = zip(
        *map_ranges(lambda part: (part.shortlist(goal), part.totals), *rows), strict=True
    )
    return Points.joined(list(lists)).best(goal, midpoint, totals[0]).as_point()


def _read(
    y_true: Any,
    y_score: Any,
    sample_weight: Any,
    pos_label: Any,
    where: Any,
    nan_policy: NanPolicy,
    backend: BackendName,
) -> tuple[list[Any], dict[str, Any]]:
    check_nan_policy(nan_policy)
    check_backend_name(backend)
    options = {"pos_label": plain_label(pos_label), "nan_policy": nan_policy, "backend": backend}
    chunks = aligned_chunks(
        y_true=y_true, y_score=y_score, sample_weight=sample_weight, where=where
    )
    return chunks, options


def _count(blank: ConfusionMeter, chunk: dict[str, Any]) -> ConfusionMeter:
    meter = empty_copy(blank)
    meter.update(**chunk)
    return meter


def _merge(*meters: ConfusionMeter) -> ConfusionMeter:
    total = empty_copy(meters[0])  # a task may not change its inputs
    for meter in meters:
        total.merge(meter)
    return total


def _area(area: areas.Area, chunks: list[Any], options: dict[str, Any]) -> float:
    parts, totals = zip(*map_ranges(partial(_fold, area), chunks, options), strict=True)
    return area.value(lambda: parts, totals[0])


def _fold(area: areas.Area, window: StoredCurve) -> tuple[areas.Sum, areas.Totals]:
    totals = window.totals
    return sum(window.folds(area)) if area.is_defined(totals) else 0, totals
