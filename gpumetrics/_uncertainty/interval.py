"""A confidence interval for one model, or one for each task and group."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends.choice import BackendName
from gpumetrics._docstrings import documented
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.rows import NanPolicy
from gpumetrics._inputs.shapes import Axis, Layout, OneTask
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.curve import Curve, stored_curve
from gpumetrics._metrics.thresholds import ThresholdLike, one_threshold
from gpumetrics._metrics.tuning import Constraints, MetricLike, OperatingPoint, paired_thresholds
from gpumetrics._types import Number, Numbers
from gpumetrics._uncertainty.methods import Methods
from gpumetrics._uncertainty.models import Model, RowModel, SummaryModel
from gpumetrics._uncertainty.options import STATISTIC_OPTIONS, IntervalArguments
from gpumetrics._uncertainty.reading import Columns, RowOptions, refuse_beside_summary, tasks_of
from gpumetrics._uncertainty.resampling import Resampling, progress
from gpumetrics._uncertainty.results import Estimate, stacked_estimates
from gpumetrics._uncertainty.statistic import Statistic
from gpumetrics._untraced import untraced


@overload
def interval(
    y_true: Counts[Number],
    y_score: MetricLike | None = None,
    metric: MetricLike = "roc_auc",
    **options: Unpack[IntervalArguments],
) -> Estimate[Number]: ...
@overload
def interval(
    y_true: ArrayLike | Curve,
    y_score: ArrayLike | MetricLike | None = None,
    metric: MetricLike = "roc_auc",
    *,
    threshold: ThresholdLike | None = None,
    axis: OneTask = None,
    groups: None = None,
    **options: Unpack[IntervalArguments],
) -> Estimate[float]: ...
@overload
def interval(
    y_true: ArrayLike | Curve,
    y_score: ArrayLike | MetricLike | None = None,
    metric: MetricLike = "roc_auc",
    *,
    threshold: ThresholdLike | None = None,
    axis: Axis = None,
    groups: ArrayLike | None = None,
    **options: Unpack[IntervalArguments],
) -> Estimate[Numbers]: ...
@untraced
@documented(STATISTIC_OPTIONS)
def interval(
    y_true: ArrayLike | Counts | Curve,
    y_score: ArrayLike | MetricLike | None = None,
    metric: MetricLike = "roc_auc",
    *,
    threshold: ThresholdLike | None = None,
    at_least: Constraints = None,
    at_most: Constraints = None,
    max_fpr: float | None = None,
    from_logits: bool = False,
    method: str | None = None,
    level: float = 0.95,
    n_resamples: int = 2000,
    clusters: ArrayLike | None = None,
    frequency: ArrayLike | None = None,
    rng: Any = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: ArrayLike | None = None,
    backend: BackendName = None,
) -> Estimate:
    """A metric's value, with a confidence interval.

    By default a proportion gets Wilson's (1927) interval, with Brown, Cai and DasGupta's (2001)
    bound near 0 and 1. An area or a loss gets Wilson's for n = v (1 - v) / variance trials. Here v
    is the value, and the variance sums the squares of the rows' influence, as DeLong's (1988) does.
    Anything else gets Rubin's (1981) Bayesian bootstrap, with one more row in each class.

    Args:
        y_true: The labels. Or, in place of the rows, unweighted `Counts` or a `Curve`.
        y_score: The scores, higher meaning more positive. After `Counts` or a `Curve`, the metric
            may stand here.
        threshold: For a metric of `Counts`: one that was not tuned on these rows, or a point with
            one for each task and group. With no threshold and no constraints, `y_score` must hold
            hard predictions.
        method: A textbook's method in place of the default: "wilson" or "clopper-pearson" for a
            proportion, "delong" for AUROC, or the percentile "bootstrap". Where it would give no
            width, or cannot take clusters, the default is used and the result names it.

    Returns:
        An `Estimate` of floats, or of arrays with `axis`, `groups` or an array of `Counts`. It is
        NaN where the metric is undefined.

    Raises:
        ValueError: If the method, the threshold or a constraint does not suit the metric, if
            `Counts` or a `Curve` hold weights or cannot give the metric, if there is only one
            cluster, or if a frequency is not a whole number.

    >>> y, s = [1] * 20 + [0] * 5, [0.9] * 18 + [0.1] * 7
    >>> print(interval(y, s, "sensitivity", threshold=0.5, method="wilson"))
    0.9000 (95% interval 0.6990 to 0.9721, wilson)
    """
    if isinstance(y_true, Counts | Curve) and (isinstance(y_score, str) or callable(y_score)):
        metric = y_score
        y_score = None
    statistic = Statistic(metric, max_fpr, from_logits)
    goal = statistic.goal(threshold, at_least, at_most)
    methods = Methods(level, Resampling(n_resamples, rng), method)
    options = RowOptions(sample_weight, pos_label, where, nan_policy, backend)
    hard = statistic.measure is not None and threshold is None and goal is None

    def estimate(model: Model, threshold: Any) -> Estimate:
        at = goal if threshold is None else one_threshold(threshold)
        return methods.estimate(statistic.fit(model, at, methods.resampling))

    if isinstance(y_true, Counts | Curve):
        others = {"clusters": clusters, "frequency": frequency, "axis": axis, "groups": groups}
        refuse_beside_summary(y_true, options, y_score=y_score, **others)
        return _of_summary(y_true, threshold, hard, estimate, methods.level)
    if y_score is None:
        raise TypeError("y_score is missing. Pass the labels and the scores, or Counts or a Curve.")
    if axis is None:
        columns = Columns(y_true, {0: y_score}, options, clusters, frequency, hard)
        layout, each = Layout((columns.length,), None), iter([columns])
    else:
        extras = ("clusters", clusters), ("frequency", frequency)
        layout, each = tasks_of(y_true, y_score, options, axis, hard, *extras)
    if not layout.tasks and groups is None:
        return estimate(RowModel(next(each).sample(), 0), threshold)
    return _of_segments(layout, each, groups, threshold, estimate, methods.level)


def _of_summary(
    summary: Counts | Curve,
    threshold: Any,
    hard: bool,
    estimate: Callable[[Model, Any], Estimate],
    level: float,
) -> Estimate:
    if isinstance(summary, Curve):
        if hard:
            raise ValueError("A Curve holds every threshold. Pass threshold, at_least or at_most.")
        return estimate(
            SummaryModel(stored_curve(summary) if isinstance(summary, Curve) else summary),
            threshold,
        )
    if threshold is not None:
        raise ValueError("Counts are already at a threshold, so leave threshold out.")
    if not summary.shape:
        return estimate(
            SummaryModel(stored_curve(summary) if isinstance(summary, Curve) else summary), None
        )
    counts = summary.to_numpy()
    each = [estimate(SummaryModel(counts[index]), None) for index in np.ndindex(counts.shape)]
    return stacked_estimates(each, counts.shape, level, None)


def _of_segments(
    layout: Layout,
    each_task: Iterator[Columns],
    groups: Any,
    threshold: Any,
    estimate: Callable[[Model, Any], Estimate],
    level: float,
) -> Estimate:
    found: list[Estimate] = []
    tasks, grouping, keys, thresholds = layout.tasks, None, None, None
    with progress(math.prod(tasks), "interval") as bar:
        for columns in each_task:
            if groups is not None and grouping is None:
                grouping = Groups(groups, layout, columns.backend)
                keys, bar.total = grouping.keys, math.prod(tasks) * len(grouping.keys)
            thresholds = thresholds or _for_each_segment(threshold, tasks, keys)
            for _, sample in columns.by_group(grouping):
                found.append(estimate(RowModel(sample, 0), thresholds[len(found)]))
                bar.update()
    return stacked_estimates(found, tasks if keys is None else (*tasks, len(keys)), level, keys)


def _for_each_segment(threshold: Any, tasks: tuple[int, ...], keys: Array | None) -> list[Any]:
    if isinstance(threshold, OperatingPoint) and threshold.counts.shape:
        if not threshold.feasible.all():
            raise ValueError(
                "threshold is an OperatingPoint that is not feasible for every task and group. "
                "Leave those out, or loosen its constraints."
            )
        return paired_thresholds(threshold, tasks, keys, {}).ravel().tolist()
    return [threshold] * (math.prod(tasks) * (1 if keys is None else len(keys)))
