"""The source, the argument and the results of search.cu."""

from functools import cache, partialmethod
from operator import ge
from typing import Any

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.cuda import launch
from gpumetrics._backends.cuda.context import DeviceContext, upload
from gpumetrics._metrics.arrays import Array, check_total
from gpumetrics._metrics.cells import LARGEST_TOTAL, NAMES, SMALLEST_TOTAL
from gpumetrics._metrics.counts import unchecked_counts
from gpumetrics._metrics.metric import Ratio, distinct_metrics, named_metric
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.thresholds import comparison_dtype
from gpumetrics._metrics.tuning import TIE, Goal, Measure

# The words of the struct Winner.
_TP, _FP, _MERIT, _ROWS, _EXISTS, _POSITIVES, _NEGATIVES, _LENGTH, _FLAGGED, _UNFLAGGED = range(10)
WORDS = 10


class _Expression:
    """C source that stands in for a number, so that running a formula writes it down."""

    def __init__(self, source: str) -> None:
        self.source = source

    def _binary(self, template: str, other: Any) -> "_Expression":
        operand = other.source if isinstance(other, _Expression) else repr(float(other))
        return _Expression(template.format(self.source, operand))

    __add__, __radd__ = partialmethod(_binary, "({0} + {1})"), partialmethod(_binary, "({1} + {0})")
    __sub__, __rsub__ = partialmethod(_binary, "({0} - {1})"), partialmethod(_binary, "({1} - {0})")
    __mul__, __rmul__ = partialmethod(_binary, "({0} * {1})"), partialmethod(_binary, "({1} * {0})")
    __truediv__ = partialmethod(_binary, "({0} / {1})")
    __rtruediv__ = partialmethod(_binary, "({1} / {0})")
    __eq__ = partialmethod(_binary, "double({0} == {1})")

    def sqrt(self) -> "_Expression":
        """`np.sqrt` calls this."""
        return _Expression(f"sqrt({self.source})")


@cache
def preamble(ratios: tuple[Ratio, ...]) -> str:
    """All the formulas in one function, so that a new goal compiles nothing."""
    tp, fp, fn, tn = map(_Expression, NAMES)
    counts = unchecked_counts(tp, fp, fn, tn)
    return "\n".join(
        [
            f"constexpr double TIE = {TIE!r};",
            f"constexpr double SMALLEST_TOTAL = {SMALLEST_TOTAL!r};",
            f"constexpr double LARGEST_TOTAL = {LARGEST_TOTAL!r};",
            "__device__ double ratio(int number, double tp, double fp, double fn, double tn) {",
            "  switch (number) {",
            *(f"    case {n}: return {r.formula(counts).source};" for n, r in enumerate(ratios)),
            "  }",
            "  __builtin_unreachable();",
            "}\n",
        ]
    )


class DeviceGoal:
    """A goal of named metrics, for scores of one type. Use it inside the context's scope."""

    def __init__(self, context: DeviceContext, goal: Goal, dtype: np.dtype) -> None:
        self._context = context
        self._ratios = tuple(distinct_metrics())
        bounds = [
            (self._number(bound.measure), bound.compare is ge, launch.bits_of(bound.limit))
            for bound in goal.bounds
        ]
        self._bounds = upload(np.array(bounds, np.uint64)) if bounds else None
        is_float = keys.is_float(dtype)
        infinity = np.array([np.inf], comparison_dtype(dtype)) if is_float else None
        self.argument = launch.words_argument(
            self._number(goal.measure),
            launch.bits_of(goal.measure.better),
            0 if self._bounds is None else self._bounds.data.ptr,
            len(bounds),
            is_float,
            int(keys.cut_keys(infinity, dtype)[0]) if is_float else 0,
        )

    def kernel(self, name: str, threads: int = launch.THREADS) -> launch.Kernel:
        return launch.kernel(self._context, "search.cu", name, threads, preamble(self._ratios))

    def _number(self, measure: Measure) -> int:
        return self._ratios.index(named_metric(measure.metric, ""))


def decode(words: Array, goal: Goal, scores: np.dtype, cells: type, midpoint: bool) -> BestPoints:
    """From a row of int64 for each curve, given the types of the scores and of the cells."""
    tp, fp, positives, negatives = (
        words[:, field].view(cells) for field in (_TP, _FP, _POSITIVES, _NEGATIVES)
    )
    with np.errstate(over="ignore"):
        check_total((positives + negatives).max(initial=0))

    def score(field: int) -> Array:
        return keys.widen(keys.decode(words[:, field], scores))

    values = np.where(words[:, _EXISTS], words[:, _MERIT].view(np.float64), np.nan)
    four_cells = [tp.copy(), fp.copy(), positives - tp, negatives - fp]  # the words are reused
    flagged = words[:, _ROWS]
    points = BestPoints.found(
        values * goal.measure.better, four_cells, score(_FLAGGED), flagged > 0
    )
    if not midpoint:
        return points
    return points.at_midpoints(score(_UNFLAGGED), flagged < words[:, _LENGTH])


def best_of_shares(words: Array, goal: Goal, cells: type) -> Array:
    """Of the rows for one curve's shares, that of its best point."""
    merits = np.where(words[:, _EXISTS], words[:, _MERIT].view(np.float64), np.nan)
    tp, fp = (words[None, :, field].view(cells) for field in (_TP, _FP))
    return words[goal.choose_in_rows(merits[None], tp, fp)[0][0]]
