"""Warnings in scikit-learn's classes, so that existing filters keep working."""

import warnings
from importlib import import_module
from pathlib import Path
from sys import _getframe

_PACKAGE = str(Path(__file__).parent)


class UndefinedMetricWarning(UserWarning):
    """Stands in for scikit-learn's class of this name, where that is not installed."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into this package."""
    level, frame = 1, _getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_undefined(message: str) -> None:
    try:
        # scikit-learn is slow to import, and nothing else needs it.
        category = import_module("sklearn.exceptions").UndefinedMetricWarning
    except ImportError:
        category = UndefinedMetricWarning
    warn(message, category)
