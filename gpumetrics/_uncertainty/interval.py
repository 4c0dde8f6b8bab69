"""A confidence interval for one model, or one for each task and group."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends.choice import BackendName
from gpumetrics._curves import Curves
from gpumetrics._docstrings import documented
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.names import key_names
from gpumetrics._inputs.rows import Batch, NanPolicy
from gpumetrics._inputs.shapes import Axis, OneTask
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.catalogue import AreaMetric
from gpumetrics._metrics.counts import Counts, cells_of, counts_from_arrays
from gpumetrics._metrics.curve import Curve, stored_curve
from gpumetrics._metrics.thresholds import HARD, ThresholdLike, one_threshold
from gpumetrics._metrics.tuning import (
    Constraints,
    Goal,
    MetricLike,
    OperatingPoint,
    paired_thresholds,
)
from gpumetrics._segments import Segments
from gpumetrics._threads import SEGMENT_COST, parallel_map, threads_for
from gpumetrics._types import Number, Numbers
from gpumetrics._uncertainty.methods import Methods
from gpumetrics._uncertainty.models import Model, RowModel, SummaryModel
from gpumetrics._uncertainty.options import STATISTIC_OPTIONS, IntervalArguments
from gpumetrics._uncertainty.reading import Columns, RowOptions, one_cluster, refuse_beside_summary
from gpumetrics._uncertainty.resampling import Resampling, progress
from gpumetrics._uncertainty.results import Estimate, gathered_estimates
from gpumetrics._uncertainty.stacks import StackedAreaFit, Stacks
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
    y_true: Curves,
    y_score: MetricLike | None = None,
    metric: MetricLike = "roc_auc",
    *,
    threshold: ThresholdLike | None = None,
    **options: Unpack[IntervalArguments],
) -> Estimate[Numbers]: ...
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
    y_true: ArrayLike | Counts | Curve | Curves,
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
        y_true: The labels. Or, in place of the rows, unweighted `Counts`, a `Curve` or `Curves`.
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
    if isinstance(y_true, Counts | Curve | Curves) and (
        isinstance(y_score, str) or callable(y_score)
    ):
        metric = y_score
        y_score = None
    statistic = Statistic(metric, max_fpr, from_logits)
    goal = statistic.goal(threshold, at_least, at_most)
    question = _Question(statistic, goal, Methods(level, Resampling(n_resamples, rng), method))
    options = RowOptions(sample_weight, pos_label, where, nan_policy, backend)
    hard = statistic.measure is not None and threshold is None and goal is None

    if isinstance(y_true, Counts | Curve | Curves):
        others = {"clusters": clusters, "frequency": frequency, "axis": axis, "groups": groups}
        refuse_beside_summary(y_true, options, y_score=y_score, **others)
        return question.of_summary(y_true, threshold, hard)
    if y_score is None:
        raise TypeError("y_score is missing. Pass the labels and the scores, or Counts or a Curve.")
    columns = Columns(y_true, {0: y_score}, options, clusters, frequency, hard, axis=axis)
    if not columns.layout.tasks and groups is None:
        return question.of_model(RowModel(columns.sample(), 0), threshold)
    return question.of_segments(columns, groups, threshold)


@dataclass
class _Question:
    """All that was asked, but for the rows and their threshold."""

    statistic: Statistic
    goal: Goal | None
    methods: Methods

    def of_model(self, model: Model, threshold: Any) -> Estimate:
        at = self.goal if threshold is None else one_threshold(threshold)
        return self.methods.estimate(self.statistic.fit(model, at, self.methods.resampling))

    def of_summary(self, summary: Counts | Curve | Curves, threshold: Any, hard: bool) -> Estimate:
        if isinstance(summary, Curves):
            each = (
                self.of_summary(summary[at], threshold, hard) for at in np.ndindex(summary.shape)
            )
            return gathered_estimates(
                list(enumerate(each)), summary.shape, self.methods.level, summary.groups
            )
        if isinstance(summary, Curve):
            if hard:
                raise ValueError(
                    "A Curve holds every threshold. Pass threshold, at_least or at_most."
                )
            return self.of_model(SummaryModel(stored_curve(summary)), threshold)
        if threshold is not None:
            raise ValueError("Counts are already at a threshold, so leave threshold out.")
        if not summary.shape:
            return self.of_model(SummaryModel(summary), None)
        return gathered_estimates(self._of_counts(summary), summary.shape, self.methods.level, None)

    def of_segments(self, columns: Columns, groups: Any, threshold: Any) -> Estimate:
        backend, rows, tasks = columns.backend, columns.rows, columns.layout.tasks
        is_ratio = self.statistic.measure is not None and self.goal is None
        is_area = isinstance(self.statistic.metric, AreaMetric)
        is_at_once = (is_ratio or is_area) and not self.methods.resamples_rows
        is_plain = rows.weights is columns.frequency is columns.clusters is None
        only_counts = is_at_once and is_ratio and is_plain
        batch = Batch.checked(
            backend, columns.weighed_rows(), tasks, None, columns.names | key_names(groups)
        )
        grouping = None
        if groups is not None:
            batch.divide(grouping := Groups(groups, columns.layout, backend, counting=only_counts))
        thresholds = _for_each_segment(threshold, batch) if is_ratio else None
        left, parts = np.arange(math.prod(batch.shape)), []
        if only_counts:
            parts, left = (
                self._of_counts(Segments(batch).counts(1 if threshold is None else threshold)),
                left[:0],
            )
        elif is_at_once and len(left) and columns.length:
            stacks = Stacks(columns, batch.rows.groups, thresholds)
            parts, left = self._of_stacks(stacks, batch), stacks.long
        # The other statistics resample each segment, and a long segment pays for a call of its own.
        members = list(grouping.members()) if grouping and len(left) else [None]
        with progress(len(left), "interval") as bar:
            for task, segments in groupby(left.tolist(), lambda segment: segment // len(members)):
                of_task = columns.of_task(task)
                for segment in segments:
                    some = members[segment % len(members)]
                    model = RowModel(of_task.sample_of(some) if grouping else of_task.sample(), 0)
                    at = None if thresholds is None else thresholds.item(segment)
                    parts.append((segment, self.of_model(model, at)))
                    bar.update()
        return gathered_estimates(parts, batch.shape, self.methods.level, batch.keys)

    def _of_counts(self, counts: Counts) -> list[tuple[Any, Estimate]]:
        flat = counts_from_arrays(*(cell.ravel() for cell in cells_of(counts.to_numpy())))
        if self.methods.resamples_rows:
            return [(at, self.of_model(SummaryModel(one), None)) for at, one in enumerate(flat)]
        return [(slice(None), self.of_model(SummaryModel(flat), None))] if len(flat) else []

    def _of_stacks(self, stacks: Stacks, batch: Batch) -> list[tuple[Any, Estimate]]:
        metric, measure = self.statistic.metric, self.statistic.measure
        areas: Array = (
            Segments(batch).areas(metric.area).ravel() if isinstance(metric, AreaMetric) else None
        )

        def of_stack(job: tuple[slice, Array]) -> tuple[Array, Estimate]:
            with batch.backend.scope():
                segments, stack = stacks.stack(*job)
                if (
                    batch.keys is None
                    and stack.design.clusters
                    and (stack.cluster_counts == 1).any()
                ):
                    raise one_cluster()
                if not isinstance(metric, AreaMetric):
                    return segments, self.of_model(stack, None)
                return segments, self.methods.estimate(
                    StackedAreaFit(metric, stack, areas[segments])
                )

        # A ratio's draws take the threads themselves.
        is_threaded = batch.backend.device is None and measure is None
        count = threads_for(SEGMENT_COST * math.prod(batch.rows.scores.shape)) if is_threaded else 1
        return parallel_map(of_stack, list(stacks), count)


def _for_each_segment(threshold: Any, batch: Batch) -> Array:
    """The thresholds, along one axis. Hard predictions are decisions by now, which 1 divides."""
    if isinstance(threshold, OperatingPoint) and threshold.counts.shape:
        if not threshold.feasible.all():
            raise ValueError(
                "threshold is an OperatingPoint that is not feasible for every task and group. "
                "Leave those out, or loosen its constraints."
            )
        return paired_thresholds(threshold, batch.tasks, batch.keys, batch.names).ravel()
    shared = HARD if threshold is None else one_threshold(threshold)
    return np.full(math.prod(batch.shape), shared.values[0])
