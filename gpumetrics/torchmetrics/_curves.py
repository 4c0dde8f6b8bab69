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
from gpumetrics._metrics.calibration import Reliability, read_edges
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._warnings import warn
from gpumetrics.torchmetrics._metric import Reader
from gpumetrics.torchmetrics._recording import KeptRows, Reading, ScoreArray


class Exact:
    def __init__(self, rows: KeptRows, label: int, normalises: bool) -> None:
        self._rows, self._label, self._normalises = rows, label, normalises
        self.ranked = self.ranked_for_roc = rows.ranked[label]

    @property
    def curve(self) -> StoredCurve:
        return self._rows.curves[self._label]

    @property
    def are_logits(self) -> bool:
        return self._normalises and self._rows.are_logits

    @cached_property
    def counts(self) -> Counts:
        """On the host, from the highest threshold down."""
        return self.curve.counts.to_numpy()

    @cached_property
    def thresholds(self) -> Array:
        scores = self.curve.to_numpy().thresholds
        return torch.tensor(scores, device="cpu").sigmoid().numpy() if self.are_logits else scores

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
        return self._curve(np.insert(counts.tp, 0, 0), np.insert(counts.fp, 0, 0))

    @property
    def ranked(self) -> StoredCurve:
        return self.curve

    @property
    def ranked_for_roc(self) -> StoredCurve:
        return self._curve(self.counts.tp, self.counts.fp)

    def _curve(self, tp: Array, fp: Array) -> StoredCurve:
        totals = areas.Totals(self.counts[0].positives, self.counts[0].negatives)
        return StoredCurve(np.zeros(len(tp) - 1), tp, fp, totals=totals)


Points: TypeAlias = Exact | Binned
PointsReader: TypeAlias = Callable[[Points, Any], Any]


def _each_label(reading: Reading, metric: Any) -> list[Points]:
    if isinstance(reading, KeptRows):
        return [Exact(reading, label, _normalises(metric)) for label in range(reading.labels or 1)]
    counts = _binned_counts(reading, metric)
    thresholds = metric.thresholds.numpy(force=True)
    return [Binned(one, thresholds) for one in (counts if len(counts.shape) > 1 else [counts])]


def _pooled(reading: Reading, metric: Any) -> Points:
    if not isinstance(reading, KeptRows):
        first, *others = _binned_counts(reading, metric)
        return Binned(sum(others, first), metric.thresholds.numpy(force=True))
    return Exact(reading.pooled, 0, normalises=False)


def _normalises(metric: Any) -> bool:
    return getattr(metric, "normalization", "sigmoid") is not None


def _binned_counts(reading: Reading, metric: Any) -> Counts:
    return reading.counts if _normalises(metric) else reading.as_probabilities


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


def averaged(read: PointsReader) -> Reader:
    def read_all(reading: Reading, metric: Any) -> Any:
        average = getattr(metric, "average", None) if hasattr(metric, "num_labels") else None
        if average == "micro":
            return read(_pooled(reading, metric), metric)
        values = for_each_label(read)(reading, metric)
        if average not in ("macro", "weighted"):
            return values
        positives = [points.ranked.totals.positives for points in _each_label(reading, metric)]
        return np.nan_to_num(mean(values, 1 if average == "macro" else positives, None))

    return read_all


def _or_zero(values: Any, what: str) -> Any:
    if np.isnan(values).any():
        warn(f"{what} is undefined, since target lacks positives or negatives. It is set to 0.")
    return np.nan_to_num(values)


def roc_auc(points: Points, metric: Any) -> float:
    max_fpr = getattr(metric, "max_fpr", None)
    return _or_zero(points.ranked_for_roc.area(areas.roc_area(max_fpr)), "AUROC")


def average_precision(points: Points, metric: Any) -> float:
    return _or_zero(points.ranked.area(areas.PRECISION), "Average precision")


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
    """As in torchmetrics, a probability of exactly 1 has a bin of its own."""
    edges = read_edges(metric.n_bins)
    binning = Reliability((*edges, 1.0), False, 0.0)
    try:
        table = binning.calibration(reading.segments.tables(binning), weighted=True)
    except ValueError:  # some lie outside [0, 1]
        binning = Reliability(edges, True, 0.0)
        table = binning.calibration(reading.segments.tables(binning), weighted=True)
    filled = table.count > 0
    gaps, counts = abs(table.predicted - table.observed)[filled], table.count[filled]
    if metric.norm == "max" or not len(gaps):
        return gaps.max(initial=0)
    power = {"l1": 1, "l2": 2}[metric.norm]
    return np.average(gaps**power, weights=counts) ** (1 / power)
