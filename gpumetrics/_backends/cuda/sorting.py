"""CuPy's radix sorts of 1-D unsigned keys."""

import cupy
import numpy as np

from gpumetrics._metrics.arrays import Array

_SORT_CHECKS_MEMORY = tuple(map(int, cupy.__version__.split(".")[:2])) >= (14, 2)


def sort(words: Array, start: int, stop: int) -> None:
    if stop - start > 1:
        _reserve((stop - start) * words.dtype.itemsize)
        words[start:stop].sort()


def argsort(words: Array) -> Array:
    _reserve(4 * 8 * len(words))
    return np.argsort(words, kind="stable")


def _reserve(size: int) -> None:
    """Raise now if the workspace will not fit. CuPy logs a traceback, or before 14.2 sorts on."""
    if size >= 1 << 23 or not _SORT_CHECKS_MEMORY:
        cupy.empty(size + size // 4 + (1 << 20), np.uint8)
