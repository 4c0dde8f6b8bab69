"""Exact, fast evaluation of binary classifiers, on NumPy and on CUDA GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpumetrics._calibrate import calibration
from gpumetrics._curves import Curves
from gpumetrics._decide import binarize
from gpumetrics._evaluate import (
    average_precision,
    best_threshold,
    confusion,
    curve,
    roc_auc,
)
from gpumetrics._meters.calibration import CalibrationMeter
from gpumetrics._meters.confusion import ConfusionMeter
from gpumetrics._meters.curve import CurveMeter
from gpumetrics._metrics.calibration import Calibration
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.curve import Curve
from gpumetrics._metrics.tuning import OperatingPoint

if TYPE_CHECKING:
    from gpumetrics import plot as plot
    from gpumetrics._report.build import report
    from gpumetrics._report.report import Report
    from gpumetrics._uncertainty.compare import compare
    from gpumetrics._uncertainty.interval import interval
    from gpumetrics._uncertainty.results import Comparison, Estimate, Selection
    from gpumetrics._uncertainty.select import select

__version__ = "0.1.0"

__all__ = [
    "Calibration",
    "CalibrationMeter",
    "Comparison",
    "ConfusionMeter",
    "Counts",
    "Curve",
    "CurveMeter",
    "Curves",
    "Estimate",
    "OperatingPoint",
    "Report",
    "Selection",
    "average_precision",
    "best_threshold",
    "binarize",
    "calibration",
    "compare",
    "confusion",
    "curve",
    "interval",
    "report",
    "roc_auc",
    "select",
]

# These load on first use, since they would take a third of the import's time.
_MODULE_OF = {
    "Comparison": "_uncertainty.results",
    "Estimate": "_uncertainty.results",
    "Report": "_report.report",
    "Selection": "_uncertainty.results",
    "compare": "_uncertainty.compare",
    "interval": "_uncertainty.interval",
    "report": "_report.build",
    "select": "_uncertainty.select",
}


def _load(name: str) -> Any:
    if name == "plot":
        return import_module("gpumetrics.plot")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gpumetrics' has no attribute {name!r}")
    return globals().setdefault(
        name, getattr(import_module(f"gpumetrics.{_MODULE_OF[name]}"), name)
    )


if not TYPE_CHECKING:  # a type checker would accept any name
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
