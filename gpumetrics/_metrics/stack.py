"""Many short curves at once, as the rows of a matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import Array, check_total, to_host
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.tuning import Goal, pick


@dataclass
class CurveStack:
    """Each row of `tp` and `fp` is one curve, from the origin.

    A point may be repeated, which is how ties, dropped rows and short curves fill the matrix. That
    adds nothing to an area, and only the first of the repeats is ever chosen.
    """

    tp: Array
    fp: Array
    scores_at: Callable[[Array], Array]
    """From a column of positions after the origin, one for each curve, to host scores."""

    def __post_init__(self) -> None:
        if self.tp.dtype.kind == "f":
            check_total(float(self.tp[:, -1].max()) + float(self.fp[:, -1].max()))

    def area(self, area: Area) -> tuple[Array]:
        with np.errstate(all="ignore"):
            return (to_host(np.minimum(area.of_stack(self.tp, self.fp), 1.0)),)

    def best(self, goal: Goal) -> tuple[Array, ...]:
        """Each curve's threshold, value, tp, fp, fn and tn: NaN and zeros if none is feasible."""
        tp, fp = self.tp, self.fp
        cells = [tp, fp, tp[:, -1:] - tp, fp[:, -1:] - fp]
        # Flagging nothing is no candidate where a score of inf would reach its threshold.
        flags_nothing = tp + fp == 0
        first = np.maximum((~flags_nothing).argmax(axis=1)[:, None], 1) - 1
        has_inf = (self.scores_at(first) == math.inf)[:, None]
        if goal.calls_user_code or has_inf.any():
            cells, flags_nothing = list(map(to_host, cells)), to_host(flags_nothing)
        merits = goal.merits(Counts._of_arrays(*cells))
        if has_inf.any():
            merits[flags_nothing & has_inf] = math.nan

        index, values = goal.choose_in_rows(merits, cells[0], cells[1])
        values = np.where(to_host(flags_nothing[:, -1]), math.nan, to_host(values))  # no rows
        feasible = ~np.isnan(values)
        scores = self.scores_at(np.maximum(index, 1) - 1)
        thresholds = scores.astype(threshold_dtype(scores.dtype)) + 0
        thresholds[to_host(index)[:, 0] == 0] = math.inf
        thresholds[~feasible] = math.nan
        return thresholds, values, *(to_host(pick(cell, index))[:, 0] * feasible for cell in cells)


def threshold_dtype(scores: np.dtype) -> type:
    """A type that holds any of the scores exactly, and also inf and NaN."""
    return object if scores.kind in "iu" and scores.itemsize == 8 else np.float64


def running_sums(masses: Array, dtype: type) -> Array:
    """Along each row, from 0."""
    sums: Array = np.empty_like(masses, dtype, "C", shape=(len(masses), masses.shape[1] + 1))
    sums[:, 0], sums[:, 1:] = 0, masses
    with np.errstate(over="ignore"):
        return sums.cumsum(axis=1, out=sums)
