"""How a formula over the four cells becomes a named metric."""

import math
from collections.abc import Callable
from operator import truediv
from typing import Any

import numpy as np

from gpumetrics._metrics.arrays import Value

HIGHER, LOWER = 1, -1


class Metric:
    """A read-only property that evaluates a formula, and knows its name and better direction."""

    def __init__(self, formula: Callable[[Any], Value], better: int) -> None:
        self.formula = formula
        self.name = formula.__name__
        self.better = better
        self.__doc__ = formula.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        METRICS[name] = self

    def __get__(self, counts: Any, owner: type | None = None) -> Value:
        return self if counts is None else counts._evaluate(self.formula)


class Proportion(Metric):
    """A metric that is a share of some rows, and so has a binomial interval."""

    def __init__(self, part_and_whole: Callable[[Any], tuple[Value, Value]], better: int) -> None:
        super().__init__(part_and_whole, better)
        self.part_and_whole = part_and_whole
        self.formula = lambda counts: truediv(*part_and_whole(counts))


METRICS: dict[str, Metric] = {}
"""Every metric, under each of its names, in the order of definition."""


def metric(better: int) -> Callable[[Callable[[Any], Value]], Metric]:
    """Turn a method into a `Metric`. It sees float cells, and may divide by zero."""
    return lambda formula: Metric(formula, better)


def proportion(better: int) -> Callable[[Callable[[Any], tuple[Value, Value]]], Metric]:
    """Like `metric`, for a method that returns a count and the count that it is a share of."""
    return lambda part_and_whole: Proportion(part_and_whole, better)


def distinct_metrics() -> list[Metric]:
    return list(dict.fromkeys(METRICS.values()))


def named_metric(name: object, argument: str) -> Metric:
    if not isinstance(name, str):
        raise TypeError(f"{argument} takes a metric's name or a function of Counts, not {name!r}.")
    if name not in METRICS:
        raise ValueError(
            f"{argument} names {name!r}, which is not a metric of Counts. "
            f"Pass a function of Counts, or one of: {', '.join(METRICS)}."
        )
    return METRICS[name]


def sqrt(value: Value) -> Value:
    return math.sqrt(value) if type(value) is float else np.sqrt(value)
