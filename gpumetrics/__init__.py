"""Exact, fast evaluation of binary classifiers, on NumPy and on CUDA GPUs."""

from gpumetrics._evaluate import (
    average_precision,
    best_threshold,
    binarize,
    confusion,
    curve,
    roc_auc,
)
from gpumetrics._meters.confusion import ConfusionMeter
from gpumetrics._meters.curve import CurveMeter
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.curve import Curve
from gpumetrics._metrics.tuning import OperatingPoint

__version__ = "0.1.0"

__all__ = [
    "ConfusionMeter",
    "Counts",
    "Curve",
    "CurveMeter",
    "OperatingPoint",
    "average_precision",
    "best_threshold",
    "binarize",
    "confusion",
    "curve",
    "roc_auc",
]
