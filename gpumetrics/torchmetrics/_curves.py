"""torchmetrics' results from one label's curve: the exact one, or its points at `thresholds`."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch

from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.averages import mean
from gpumetrics._metrics.calibration import read_edges, reliability
from gpumetrics._metrics.counts import Counts, pooled_counts
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._warnings import warn
from gpumetrics.torchmetrics._batches import checked
from gpumetrics.torchmetrics._kept import KeptRows
from gpumetrics.torchmetrics._metric import Reader, ScoreArray

Reading: TypeAlias = Any
"""`KeptRows`, or `Counts` whose axes are the thresholds and any labels."""


class Exact:
    def __init__(self, rows: KeptRows, label: int, are_logits: bool) -> None:
        self._rows, self._label, self._are_logits = rows, label, are_logits

    @property
    def curve(self) -> StoredCurve:
        return self._rows.curves[self._label]

    @cached_property
    def counts(self) -> Counts:
        """On the host, from the highest threshold down."""
        return self.curve.counts.to_numpy()

    @cached_property
    def thresholds(self) -> Array:
        scores = self.curve.to_numpy().thresholds
        return torch.tensor(scores, device="cpu").sigmoid().numpy() if self._are_logits else scores

    def from_origin(self) -> tuple[Counts, Array]:
        curve = self.curve.to_numpy()
        return curve.counts_from(curve.tp, curve.fp), np.insert(self.thresholds, 0, 1)


class Binned:
    """torchmetrics takes these points as they are, without the curve's two ends."""

    def __init__(self, counts: Counts, thresholds: Array) -> None:
        self.counts, self.thresholds = counts[::-1], thresholds[::-1]

    def from_origin(self) -> tuple[Counts, Array]:
        return self.counts, self.thresholds

    @cached_property
    def curve(self) -> StoredCurve:
        """From the origin, through those points that flag any rows."""
        counts = self.counts[self.counts.predicted_positives > 0]
        tp, fp = np.insert(counts.tp, 0, 0), np.insert(counts.fp, 0, 0)
        totals = areas.Totals(self.counts[0].positives, self.counts[0].negatives)
        return StoredCurve(np.zeros(len(tp) - 1), tp, fp, totals=totals)


Points: TypeAlias = Exact | Binned
PointsReader: TypeAlias = Callable[[Points, Any], Any]


def _each_label(reading: Reading, metric: Any) -> list[Points]:
    if isinstance(reading, KeptRows):
        are_logits = reading.are_logits()
        return [Exact(reading, label, are_logits) for label in range(len(reading.ranked))]
    thresholds = metric.thresholds.numpy(force=True)
    if len(reading.shape) == 1:
        return [Binned(reading, thresholds)]
    return [Binned(reading[:, label], thresholds) for label in range(reading.shape[1])]


def for_each_label(read: PointsReader) -> Reader:
    def read_all(reading: Reading, metric: Any) -> Any:
        results = [read(points, metric) for points in _each_label(reading, metric)]
        if not hasattr(metric, "num_labels"):
            return results[0]
        if not isinstance(results[0], tuple):
            return np.array(results)
        parts = [list(part) for part in zip(*results, strict=True)]
        if not np.ndim(parts[0][0]):
            return np.array(parts[0]), np.array(parts[1]).view(ScoreArray)
        if isinstance(reading, KeptRows):
            return tuple(parts)
        return np.array(parts[0]), np.array(parts[1]), parts[2][0]

    return read_all


def averaged(area_for: Callable[[Any], areas.Area], name: str) -> Reader:
    def read(reading: Reading, metric: Any) -> Any:
        area, is_exact = area_for(metric), isinstance(reading, KeptRows)
        average = metric.average if "num_labels" in vars(metric) else None
        if average == "micro" and is_exact:
            reading = reading.pooled
        elif average == "micro":
            reading = pooled_counts(reading)
        values = reading.areas(area) if is_exact else _binned_areas(reading, area)
        defined = _or_zero(values, name)
        if average not in ("macro", "weighted"):
            return defined
        if average == "macro" and (defined is values or not is_exact):
            return defined.sum() / len(defined)
        totals = reading.totals if is_exact else reading[0]
        # A label whose rows are all ignored is left out of the mean.
        weights = totals.total > 0 if average == "macro" else totals.positives
        return np.nan_to_num(mean(defined, weights, None))

    return read


def _binned_areas(counts: Counts, area: areas.Area) -> Any:
    """torchmetrics joins the points as they are, without the curve's two ends."""
    tp, fp, first = counts.tp[::-1], counts.fp[::-1], counts[0]
    if isinstance(area, areas.PartialRocArea):
        totals = areas.Totals(first.positives, first.negatives)
        return StoredCurve(np.zeros(len(tp) - 1), tp, fp, totals=totals).area(area)
    with np.errstate(invalid="ignore"):
        if area is areas.ROC:
            pairs = ((fp[1:] - fp[:-1]) * (tp[1:] + tp[:-1].astype(float))).sum(axis=0)
            return pairs / (2.0 * first.positives * first.negatives)
        gains = np.diff(tp, axis=0, prepend=0)
        return (gains * (tp / np.maximum(tp + fp, 1))).sum(axis=0) / first.positives


def _or_zero(values: Any, what: str) -> Any:
    if not (math.isnan(values) if type(values) is float else np.isnan(values).any()):
        return values
    warn(f"{what} is undefined, since target lacks positives or negatives. It is set to 0.")
    return np.nan_to_num(values)


def eer(points: Points, metric: Any) -> float:
    curve = points.curve
    if isinstance(points, Binned):  # the crossing may lie beyond the last point
        tp, fp = map(np.append, (curve.tp, curve.fp), curve.totals)
        curve = StoredCurve(np.zeros(len(tp) - 1), tp, fp)
    return curve.eer()


def roc(points: Points, metric: Any) -> tuple[Array, Array, Array]:
    counts, thresholds = points.from_origin()
    return _or_zero(counts.fpr, "FPR"), _or_zero(counts.tpr, "TPR"), thresholds.view(ScoreArray)


def precision_recall(points: Points, metric: Any) -> tuple[Array, Array, Array]:
    counts = points.counts[::-1]
    recall = counts.recall
    if isinstance(points, Exact) and np.isnan(recall).any():
        warn("Recall is undefined, since target has no positives. It is set to 1.")
        recall = np.ones_like(recall)
    thresholds = points.thresholds[::-1].view(ScoreArray)
    return np.append(counts.precision, 1), np.append(recall, 0), thresholds


def best_of_pr(goal: str, bounded: str) -> PointsReader:
    """Ties go to the better of the bounded metric, and then to the higher threshold."""

    def read(points: Points, metric: Any) -> tuple[float, Array]:
        values, bounds = getattr(points.counts, goal), getattr(points.counts, bounded)
        (allowed,) = np.nonzero((bounds >= getattr(metric, f"min_{bounded}")) & (values > 0))
        if not len(allowed):
            return 0.0, _threshold(math.nan, points)
        tied = allowed[values[allowed] == values[allowed].max()]
        best = tied[bounds[tied].argmax()]
        return values[best], _threshold(points.thresholds[best], points)

    return read


def best_of_roc(goal: str, bounded: str) -> PointsReader:
    """Ties go to the higher threshold."""

    def read(points: Points, metric: Any) -> tuple[float, Array]:
        _, tpr, thresholds = roc(points, metric)
        counts = points.from_origin()[0]
        rates = {"sensitivity": tpr, "specificity": np.nan_to_num(counts.specificity, nan=1)}
        (allowed,) = np.nonzero(rates[bounded] >= getattr(metric, f"min_{bounded}"))
        if not len(allowed):
            return 0.0, _threshold(1e6, points)
        best = allowed[rates[goal][allowed].argmax()]
        return rates[goal][best], _threshold(thresholds[best], points)

    return read


def _threshold(value: float, points: Points) -> Array:
    return np.array(value, points.thresholds.dtype).view(ScoreArray)


def calibration_error(reading: KeptRows, metric: Any) -> float:
    if reading.is_empty:
        return 0.0
    binning = reliability(read_edges(metric.n_bins), reading.are_logits(), 0.0)
    sums = checked(reading.backend.count, reading.rows, binning)
    try:
        table = binning.calibration(sums, weighted=True)
    except ValueError:  # some have overshot
        return calibration_error(reading.clipped(), metric)
    filled = table.count > 0
    gaps, counts = abs(table.predicted - table.observed)[filled], table.count[filled]
    if metric.norm == "max" or not len(gaps):
        return gaps.max(initial=0)
    power = {"l1": 1, "l2": 2}[metric.norm]
    return (gaps**power @ counts / counts.sum()) ** (1 / power)
