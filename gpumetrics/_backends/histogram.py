"""The exact curve of 8-bit and 16-bit scores, from a table with one bin for each value."""

from dataclasses import dataclass

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.stored_curve import StoredCurve


@dataclass(frozen=True)
class Histogram(Bins):
    """A bin for each value of a narrow type of score, in the order of their keys."""

    scores: np.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return 1 << 8 * self.scores.itemsize, 2


def curve_from_table(table: Array, dtype: np.dtype) -> StoredCurve:
    # Reading both classes' flags as one word is several times faster than any(axis=1).
    present = np.flatnonzero((table != 0).view(np.uint16) != 0)
    return curve_from_cells(keys.value_by_key(dtype)[present], table.take(present, axis=0))


def curve_from_cells(scores: Array, cells: Array) -> StoredCurve:
    """From distinct scores, descending, and each one's negatives and positives."""
    sums = np.zeros((2, len(scores) + 1), cells.dtype)
    with np.errstate(over="ignore"):
        cells.T.cumsum(axis=1, out=sums[:, 1:])
    return StoredCurve(scores, tp=sums[1], fp=sums[0])
