"""Warnings in scikit-learn's classes, so that existing filters keep working."""

from importlib import import_module

from gpumetrics._warnings import warn


class UndefinedMetricWarning(UserWarning):
    """Stands in for scikit-learn's class of this name, where that is not installed."""


def warn_undefined(message: str) -> None:
    try:
        # scikit-learn is slow to import, and nothing else needs it.
        category = import_module("sklearn.exceptions").UndefinedMetricWarning
    except ImportError:
        category = UndefinedMetricWarning
    warn(message, category)
