"""Warnings that point at the caller's code."""

import warnings
from os.path import dirname
from sys import _getframe

_PACKAGE = dirname(__file__)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into this package."""
    level, frame = 1, _getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
