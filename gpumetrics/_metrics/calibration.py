"""How well probabilities match outcomes, from a table of sums."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Generic

import numpy as np

from gpumetrics._metrics.arrays import Array, Value, check_total, number, read_only
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.tables import aligned
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._types import Number, Numbers
from gpumetrics._untraced import untraced

CALIBRATION_OPTIONS = {
    "from_logits": """Whether `y_score` holds logits instead of probabilities. The log loss then
        stays exact where their probabilities would round to 0 or 1.""",
    "bins": "A number of equal bins, up to 1,000, or their edges, from 0 to 1.",
}

# A GPU keeps every bin in a block's shared memory.
MOST_BINS = 1000
# Positions in a flattened table. A stray is a score outside [0, 1]: those below 0 come first.
SQUARES, LOSSES, STRAYS, STRAY_SUMS = -6, -5, -4, -2


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Generic[Number]):
    """The losses of some probabilities, and their reliability table.

    With `axis` or `groups` the losses are arrays, and the table's columns have the bins last.

    >>> import gpumetrics as gm
    >>> print(gm.calibration([0, 1, 0, 1], [0.25, 0.25, 0.5, 1], bins=2))
    brier 0.2188, log_loss 0.5918, ece 0.2500
    bin       count  predicted  observed
    [0, 0.5)      2     0.2500    0.5000
    [0.5, 1]      2     0.7500    0.5000
    """

    brier: Number
    """The mean squared error."""
    log_loss: Number
    """In nats, with no clipping: a certainty that is wrong makes it inf."""
    ece: Number
    """The expected calibration error: the mean gap between `predicted` and `observed`."""
    edges: Numbers
    """The bins' bounds, from 0 to 1. A bin holds its lower bound, and the last also holds 1."""
    count: Numbers
    """Each bin's rows, or their weight."""
    predicted: Numbers
    """Each bin's mean probability, or NaN if it is empty."""
    observed: Numbers
    """Each bin's share of positives, or NaN if it is empty."""

    @property
    @untraced
    def normalized_entropy(self) -> Number:
        """The log loss over that of always predicting the base rate. Under 1 beats that."""
        rate = self._mean(self.observed)
        rates = np.stack([rate, 1 - rate])
        entropy = 0.0 - (rates * np.log(np.where(rates > 0, rates, 1))).sum(axis=0)
        return _ratio(self.log_loss, entropy)

    @property
    @untraced
    def ratio(self) -> Number:
        """The mean probability over the base rate."""
        return _ratio(self._mean(self.predicted), self._mean(self.observed))

    def _mean(self, by_bin: Array) -> Value:
        return _ratio(np.nansum(by_bin * self.count, axis=-1), self.count.sum(axis=-1))

    @untraced
    def to_dict(self) -> dict[str, Numbers]:
        """The reliability table, as data frames take it.

        Returns:
            The columns low, high, count, predicted and observed. Many tables follow one another,
            and a column index then says which is which.
        """
        tables, bins = math.prod(self.count.shape[:-1]), len(self.edges) - 1
        index = {"index": np.arange(tables).repeat(bins)} if self.count.ndim > 1 else {}
        bounds = {"low": np.tile(self.edges[:-1], tables), "high": np.tile(self.edges[1:], tables)}
        columns = {name: getattr(self, name).ravel() for name in ("count", "predicted", "observed")}
        return index | bounds | columns

    @untraced
    def __repr__(self) -> str:
        losses = {name: getattr(self, name) for name in ("brier", "log_loss", "ece")}
        if self.count.ndim > 1:
            return "\n".join(f"{name} {values}" for name, values in losses.items())
        lines = [["bin", "count", "predicted", "observed"]]
        table = zip(*(column.tolist() for column in self.to_dict().values()), strict=True)
        for low, high, count, predicted, observed in table:
            bounds = f"[{low:.4g}, {high:.4g}{']' if len(lines) == len(self.count) else ')'}"
            lines.append([bounds, f"{count:,.10g}", f"{predicted:.4f}", f"{observed:.4f}"])
        summary = ", ".join(f"{name} {value:.4f}" for name, value in losses.items())
        return "\n".join([summary, *aligned(lines)])


class Reliability(Bins):
    """Bins of probability, and how to read the float64 table that a backend sums into them.

    A table has three columns. Each bin's line holds its negatives, its positives and its summed
    probabilities. Two more lines hold the squared errors, the log losses, and the number and the
    sum of the scores that are not probabilities.
    """

    holds_sums = True

    def __init__(
        self, edges: tuple[float, ...], from_logits: bool, floor: float, cuts: Any = None
    ) -> None:
        """`cuts` are the inner edges on the scores' own scale, where they come from there."""
        self.edges = read_only(np.array(edges))
        self.from_logits = from_logits
        self.floor = floor
        """The log loss takes no probability to be nearer than this to 0 or 1."""
        if cuts is None:
            cuts = [math.log(p / (1 - p)) if from_logits else p for p in edges[1:-1]]
        self.thresholds = Thresholds(cuts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.edges) + 1, 3

    def check(self, table: Array) -> None:
        extra = table[..., -2:, :].reshape(-1, 6).sum(axis=0).tolist()
        if extra[STRAYS] or extra[STRAYS + 1]:
            sides = (
                _strays(int(extra[STRAYS + side]), extra[STRAY_SUMS + side], name)
                for side, name in enumerate(("below 0", "above 1"))
                if extra[STRAYS + side]
            )
            raise ValueError(
                f"y_score must hold probabilities, but has {' and '.join(sides)}. If that is "
                "rounding, clip the scores to [0, 1]. If they are logits, pass from_logits=True."
            )
        with np.errstate(over="ignore"):
            check_total(table[..., :-2, :2].sum(axis=(-1, -2)).max(initial=0))

    def calibration(self, table: Array, weighted: bool) -> Calibration:
        self.check(table)
        positives, probabilities = table[..., :-2, 1], table[..., :-2, 2]
        count = table[..., :-2, 0] + positives
        sums = table[..., -2, 0], table[..., -2, 1], abs(probabilities - positives).sum(axis=-1)
        with np.errstate(invalid="ignore"):
            means = np.divide(sums, count.sum(axis=-1))
            predicted, observed = probabilities / count, positives / count
        brier, log_loss, ece = means.tolist() if means.ndim == 1 else means
        count = count if weighted else count.astype(np.int64)
        return Calibration(brier, log_loss, ece, self.edges, count, predicted, observed)


def _ratio(top: Value, bottom: Value) -> Value:
    with np.errstate(invalid="ignore", divide="ignore"):
        return number(np.divide(top, bottom))


def _strays(count: int, total: float, side: str) -> str:
    mean = total / count
    # No more digits than float32 has, unless they are needed to show the fault.
    shown = repr(mean) if f"{mean:.7g}" == "1" else f"{mean:.7g}"
    return f"1 value {side} ({shown})" if count == 1 else f"{count:,} {side} (on average {shown})"


# Backends cache what they prepare by the object.
reliability = lru_cache(8)(Reliability)


def read_edges(bins: Any) -> tuple[float, ...]:
    """From a number of equal bins, or their edges."""
    try:
        edges = None if np.ndim(bins) == 0 else tuple(map(float, bins))
        count = operator.index(bins) if edges is None else len(edges) - 1
    except (TypeError, ValueError):
        raise TypeError(f"bins must be an integer or a sequence of edges, not {bins!r}.") from None
    if not 1 <= count <= MOST_BINS:
        raise ValueError(f"bins must make from 1 to {MOST_BINS:,} bins, but makes {count:,}.")
    if edges is None:
        return tuple(edge / count for edge in range(count + 1))
    if (edges[0], edges[-1]) != (0, 1) or not all(low < high for low, high in pairwise(edges)):
        raise ValueError(f"The edges in bins must rise from 0 to 1, but are {bins!r}.")
    return edges
