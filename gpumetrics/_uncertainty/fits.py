"""A metric on one model: its value, its default interval, and each row's influence on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpumetrics._backends.sums import sums_by_resample
from gpumetrics._metrics.arrays import Array, Value, number
from gpumetrics._metrics.metric import Metric
from gpumetrics._uncertainty.design import Moments, Variance
from gpumetrics._uncertainty.formulas import Bounds
from gpumetrics._uncertainty.models import Model
from gpumetrics._uncertainty.sample import RowValues, Sample


class SufficientTable(NamedTuple):
    """A table of (classes, bins) on which alone a metric depends, so a bootstrap can draw it."""

    masses: Array
    evaluate: Callable[[Array], Array]
    """From a stack of such tables to host values."""


class Fit(ABC):
    """Unless `value` is finite, nothing else may be asked for.

    A small sample may lack the rare rows that carry much of the variance, so intervals allow for a
    few *unseen rows*. The steps and `max_influence` say how much one of them would matter. Each is
    a pair, for a negative and for a positive.

    A fit of many segments at once has arrays for numbers, and gives only intervals by formula.
    """

    method: str
    """The name of the method behind `bounds`."""

    def __init__(self, metric: Metric, model: Model, value: Value) -> None:
        self.metric, self.model, self.value = metric, model, value
        self.calls_user_code = False

    @abstractmethod
    def bounds(self, level: float) -> Bounds:
        """The default interval."""

    @abstractmethod
    def influence(self) -> RowValues:
        """The metric's derivative by each row's share of its class."""

    @property
    @abstractmethod
    def moments(self) -> Moments:
        """Of that influence."""

    @property
    @abstractmethod
    def step(self) -> Array:
        """How much a row's influence changes if it crosses the threshold or leaves a tie."""

    @property
    def paired_step(self) -> Array:
        """The same, for a row on which two models disagree."""
        return self.step

    @property
    def outward_step(self) -> Array:
        """The same again, for the bound of a difference that lies further from 0."""
        return self.paired_step

    @property
    def max_influence(self) -> Array:
        """About the largest that any row could have."""
        return self.step

    @property
    def added_variances(self) -> tuple[Value, Value]:
        """What `bounds` adds to the variance for unseen rows: below the value, and above it."""
        return 0.0, 0.0

    @cached_property
    def variance(self) -> Variance:
        return self.model.design.variance(self.moments)

    @property
    def sample(self) -> Sample:
        return self.model.with_rows(self.metric.name).sample

    def table(self) -> SufficientTable | None:
        """None if each row matters by itself."""
        return None

    @abstractmethod
    def under_masses(self) -> Callable[[Array], Array]:
        """From masses of shape (resamples, rows) to host values, inside the backend's scope."""


def through_tables(
    cell_of_row: Array, bins: int, evaluate: Callable[[Array], Array]
) -> Callable[[Array], Array]:
    """`Fit.under_masses`, for a metric of a table of (classes, bins)."""
    return lambda masses: evaluate(
        sums_by_resample(cell_of_row, 2 * bins, masses).reshape(-1, 2, bins)
    )


def through_curves(model: Model, evaluate: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """`Fit.under_masses`, for a metric of the whole curve's table."""
    return through_tables(*model.with_rows("A bootstrap").ordered().cell_of_rows(), evaluate)


def curve_table(tp: Array, fp: Array) -> Array:
    """The table of what each point of a curve adds. The first bin, the origin's, is empty."""
    table = np.stack([fp, tp])
    table[:, 1:] = table[:, 1:] - table[:, :-1]
    return table


def within(metric: Metric, value: Value, bounds: Bounds) -> Bounds:
    """The bounds, stretched to the value and cut to the metric's range."""
    low, high = np.fmin(bounds[0], value), np.fmax(bounds[1], value)
    return number(np.maximum(low, metric.lowest)), number(np.minimum(high, metric.highest))
