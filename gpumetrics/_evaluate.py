"""The functions that evaluate all rows in one call."""

from __future__ import annotations

from functools import partial
from typing import Any, Unpack, overload

from numpy.typing import ArrayLike

from gpumetrics._backends.choice import BackendName
from gpumetrics._curves import Curves
from gpumetrics._docstrings import documented
from gpumetrics._inputs.arrays import copied
from gpumetrics._inputs.groups import Groups, RowKeys, read_keys
from gpumetrics._inputs.names import key_names
from gpumetrics._inputs.rows import Batch, NanPolicy, RowArguments
from gpumetrics._inputs.shapes import Axis, OneTask
from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import Value
from gpumetrics._metrics.averages import Average
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.curve import Curve, as_curve
from gpumetrics._metrics.thresholds import ThresholdLike
from gpumetrics._metrics.tuning import (
    GOAL_OPTIONS,
    Constraints,
    Goal,
    ManyPoints,
    MetricLike,
    OnePoint,
    OperatingPoint,
)
from gpumetrics._segments import Segments
from gpumetrics._types import Numbers
from gpumetrics._untraced import untraced


class _RocArguments(RowArguments, total=False):
    max_fpr: float | None


class _GoalArguments(RowArguments, total=False):
    at_least: Constraints
    at_most: Constraints
    midpoint: bool


@overload
def confusion(
    y_true: ArrayLike,
    y_score: ArrayLike,
    threshold: float | OnePoint | None = None,
    *,
    axis: OneTask = None,
    groups: None = None,
    **options: Unpack[RowArguments],
) -> Counts[float]: ...
@overload
def confusion(
    y_true: ArrayLike,
    y_score: ArrayLike,
    threshold: ThresholdLike | None = None,
    *,
    axis: Axis = None,
    groups: ArrayLike | None = None,
    **options: Unpack[RowArguments],
) -> Counts[Numbers]: ...
@untraced
@documented()
def confusion(
    y_true: ArrayLike,
    y_score: ArrayLike,
    threshold: ThresholdLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: ArrayLike | None = None,
    backend: BackendName = None,
) -> Counts:
    """The confusion matrix of `y_score >= threshold`, from which every ratio follows.

    The counts' axes are the models, then the groups, then the thresholds, of those there are.

    Returns:
        `Counts` on the host: numbers, or NumPy arrays with `axis`, `groups` or many thresholds.

    >>> counts = confusion([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.8], 0.5)
    >>> counts
    Counts(tp=2, fp=1, fn=0, tn=1)
    >>> counts.specificity
    0.5
    """
    hard = threshold is None
    batch = Batch(
        y_true,
        y_score,
        sample_weight,
        pos_label,
        where,
        nan_policy,
        backend,
        axis,
        hard,
        True,
        groups,
    )
    return Segments(batch).counts(threshold)


@overload
def curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    axis: OneTask = None,
    groups: None = None,
    **options: Unpack[RowArguments],
) -> Curve: ...
@overload
def curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    axis: Axis = None,
    groups: ArrayLike | None = None,
    **options: Unpack[RowArguments],
) -> Curves: ...
@untraced
@documented()
def curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: ArrayLike | None = None,
    backend: BackendName = None,
) -> Curve | Curves:
    """The counts at every distinct score, on the scores' device.

    Returns:
        A `Curve`, from which areas, the ROC and the best threshold are read without the rows. With
        many tasks or with groups it is a `Curves`, which keeps a copy of the rows.

    >>> fpr, tpr = curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).roc()
    >>> tpr
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    batch = Batch(y_true, y_score, sample_weight, pos_label, where, nan_policy, backend, axis)
    if not batch.tasks and groups is None:
        return as_curve(Segments(batch).curve())
    Segments(batch).counts(1)  # which refuses any fault now, and not when a curve is asked for
    rows = batch.rows.map(partial(copied, batch.backend))
    owned = Batch.checked(batch.backend, rows, batch.tasks, None, batch.names | key_names(groups))
    if groups is not None:
        codes, names = read_keys(groups, batch.layout or rows.scores.shape[-1], batch.backend)
        owned.divide(Groups(RowKeys(copied(batch.backend, codes), names), 0, batch.backend))
    return Curves(Segments(owned))


@overload
def roc_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average | None = None,
    axis: OneTask = None,
    groups: None = None,
    **options: Unpack[_RocArguments],
) -> float: ...
@overload
def roc_auc(  # type: ignore[overload-overlap]
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average,
    axis: Axis = None,
    groups: None = None,
    **options: Unpack[_RocArguments],
) -> float: ...
@overload
def roc_auc(  # type: ignore[overload-overlap]
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average,
    axis: OneTask = None,
    groups: ArrayLike,
    **options: Unpack[_RocArguments],
) -> float: ...
@overload
def roc_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average | None = None,
    axis: Axis = None,
    groups: ArrayLike | None = None,
    **options: Unpack[_RocArguments],
) -> Numbers: ...
@untraced
@documented()
def roc_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    max_fpr: float | None = None,
    average: Average | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: ArrayLike | None = None,
    backend: BackendName = None,
) -> Value:
    """The exact area under the ROC curve, or NaN without both classes.

    It is the chance that a positive outscores a negative, with a tie counting half.

    Returns:
        A float, or a NumPy array with an entry for each task and group that is not averaged over.

    >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    area = areas.roc_area(max_fpr)
    batch = Batch(
        y_true, y_score, sample_weight, pos_label, where, nan_policy, backend, axis, groups=groups
    )
    return _area(batch, area, average)


@overload
def average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average | None = None,
    axis: OneTask = None,
    groups: None = None,
    **options: Unpack[RowArguments],
) -> float: ...
@overload
def average_precision(  # type: ignore[overload-overlap]
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average,
    axis: Axis = None,
    groups: None = None,
    **options: Unpack[RowArguments],
) -> float: ...
@overload
def average_precision(  # type: ignore[overload-overlap]
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average,
    axis: OneTask = None,
    groups: ArrayLike,
    **options: Unpack[RowArguments],
) -> float: ...
@overload
def average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average | None = None,
    axis: Axis = None,
    groups: ArrayLike | None = None,
    **options: Unpack[RowArguments],
) -> Numbers: ...
@untraced
@documented()
def average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: ArrayLike | None = None,
    backend: BackendName = None,
) -> Value:
    """The step sum under the precision-recall curve, or NaN without positives.

    It is the sum, over the distinct scores, of the gain in recall times the precision there.

    Returns:
        A float, or a NumPy array with an entry for each task and group that is not averaged over.

    >>> average_precision([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.3])
    0.5833333333333333
    """
    batch = Batch(
        y_true, y_score, sample_weight, pos_label, where, nan_policy, backend, axis, groups=groups
    )
    return _area(batch, areas.PRECISION, average)


@overload
def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric: MetricLike = ...,
    *,
    axis: OneTask = None,
    groups: None = None,
    **options: Unpack[_GoalArguments],
) -> OnePoint: ...
@overload
def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric: MetricLike = ...,
    *,
    axis: Axis = None,
    groups: ArrayLike | None = None,
    **options: Unpack[_GoalArguments],
) -> ManyPoints: ...
@untraced
@documented(GOAL_OPTIONS)
def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric: MetricLike = "youden_j",
    *,
    at_least: Constraints = None,
    at_most: Constraints = None,
    midpoint: bool = False,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: ArrayLike | None = None,
    backend: BackendName = None,
) -> OperatingPoint:
    """The threshold with the best `metric`, among every distinct score and flagging nothing.

    Among ties it takes the highest threshold that no other tie dominates.

    Returns:
        An `OperatingPoint`, whose fields are arrays with `axis` or `groups`. If no threshold meets
        the bounds, its `feasible` is False.

    >>> y, s = [0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]
    >>> best_threshold(y, s, "specificity", at_least={"sensitivity": 1}).threshold
    0.35
    """
    goal = Goal(metric, at_least, at_most)
    batch = Batch(
        y_true, y_score, sample_weight, pos_label, where, nan_policy, backend, axis, groups=groups
    )
    return Segments(batch).best(goal, midpoint)


def _area(batch: Batch, area: areas.Area, average: Average | None) -> Value:
    if average is None:
        return Segments(batch).areas(area)
    return Segments(batch).mean_area(area, average, None if batch.keys is None else -1)
