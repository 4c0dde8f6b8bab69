"""torchmetrics' results from the counts at one threshold. The labels are on the last axis."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpumetrics._metrics.arrays import Array, Value
from gpumetrics._metrics.averages import mean, weights_for
from gpumetrics._metrics.counts import Counts, pooled_counts
from gpumetrics._warnings import warn
from gpumetrics.torchmetrics._metric import Reader


def averaged(ratio: Callable[[Counts, Any], Value], undefined: float | None = None) -> Reader:
    """An undefined ratio counts as `zero_division`, or 0, in a mean too."""

    def read(counts: Counts, metric: Any) -> Value:
        fill = vars(metric).get("zero_division", 0) if undefined is None else undefined
        fill, average = 0.0 if fill == "warn" else float(fill), _average(metric)
        values: Any = ratio(pooled_counts(counts) if average == "micro" else counts, metric)
        if type(values) is float:
            return fill if math.isnan(values) else values
        values[np.isnan(values)] = fill
        if average in (None, "micro"):
            return values
        if not math.isnan(fill) and average == "macro":
            return values.sum(axis=-1) / values.shape[-1]
        means = mean(values, weights_for(average, counts), -1)
        return means if math.isnan(fill) else np.nan_to_num(means)

    return read


def stat_scores(counts: Counts, metric: Any) -> Array:
    average = _average(metric)
    table = np.stack([counts.tp, counts.fp, counts.tn, counts.fn, counts.positives], axis=-1)
    if "num_labels" not in vars(metric):
        return table.squeeze()
    if average is None or average == "micro":
        return table.sum(axis=-2) if average else table
    weights = table[..., -1:] if average == "weighted" else np.ones_like(table)
    with np.errstate(invalid="ignore"):
        return (table * weights).sum(axis=-2) / weights.sum(axis=-2)


def confusion_matrix(counts: Counts, metric: Any) -> Array:
    matrix = np.stack([counts.tn, counts.fp, counts.fn, counts.tp], -1).reshape(*counts.shape, 2, 2)
    if metric.normalize in (None, "none"):
        return matrix
    axes = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}[metric.normalize]
    totals = matrix.sum(axes, keepdims=True)
    if not totals.all():
        warn("The confusion matrix has NaN values, of 0/0, which have been replaced with zeros.")
    return matrix / np.maximum(totals, 1)


def matthews_corrcoef(counts: Counts, metric: Any) -> float:
    counts = pooled_counts(counts) if counts.shape else counts
    if not math.isnan(counts.mcc):
        return counts.mcc
    return {1: 1.0, 0: -1.0}.get(counts.accuracy, 0.0)  # the labels hold one class


def cohen_kappa(counts: Counts, metric: Any) -> float:
    """With two classes, its `weights` change nothing."""
    return counts.kappa


def _average(metric: Any) -> Any:
    average = vars(metric).get("average") if "num_labels" in vars(metric) else None
    return None if average == "none" else average
