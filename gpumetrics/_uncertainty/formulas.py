"""Intervals and tests that need no resampling."""

import math
from typing import Any, TypeAlias

import numpy as np

from gpumetrics._metrics.arrays import Value, number

Bounds: TypeAlias = tuple[Value, Value]
"""Floats, or arrays of them for many segments."""

UNDEFINED = math.nan, math.nan
ROUNDING = 1e-14
"""A spread below this share of a value is no spread."""


def special() -> Any:
    """`scipy.special`."""
    from scipy import special  # slow to import

    return special


def z_for(level: float) -> float:
    """The two-sided critical value of the normal distribution."""
    return float(special().ndtri((1 + level) / 2))


def t_for(level: float, dof: Value) -> Value:
    """The two-sided critical value of Student's t."""
    return number(special().stdtrit(dof, (1 + level) / 2))


def wilson(hits: Value, trials: Value, level: float) -> Bounds:
    """Wilson (1927): all p with |hits / trials - p| at most z sqrt(p (1 - p) / trials)."""
    return score_bounds(hits / trials, z_for(level) ** 2 / trials)


def score_bounds(share: Value, z2_over_n: Value) -> Bounds:
    """The roots of (share - p)^2 = z2_over_n p (1 - p), each from a form that loses no digits."""

    def upper_numerator(share: Value) -> Value:
        return share + z2_over_n / 2 + np.sqrt(z2_over_n * (share * (1 - share) + z2_over_n / 4))

    numerator, rest = upper_numerator(share), 1 - share
    high = np.where(
        share < 0.5, numerator / (1 + z2_over_n), 1 - rest * rest / upper_numerator(rest)
    )
    return number(share * share / numerator), number(high)


def modified_wilson(hits: Value, trials: Value, level: float) -> Bounds:
    """Wilson's interval, with a one-sided Poisson bound for 1 to 3 rows from either end.

    From Brown, Cai and DasGupta (2001), "Interval estimation for a binomial proportion".
    """
    means = special().gammaincinv([1, 2, 3], 1 - level)

    def poisson(hits: Value) -> Value:
        is_near = (hits >= 1) & (hits <= np.where(trials <= 50, 2, 3))
        return np.where(is_near, means.take(hits - 1, mode="clip") / trials, 1.0)

    low, high = wilson(hits, trials, level)
    return np.minimum(low, poisson(hits)), np.maximum(high, 1 - poisson(trials - hits))


def clopper_pearson(hits: Value, trials: Value, level: float) -> Bounds:
    """Clopper and Pearson (1934): all p that neither one-sided exact binomial test rejects."""

    def lower(hits: Value) -> Value:
        return np.where(hits, special().betaincinv(hits, trials - hits + 1, (1 - level) / 2), 0.0)

    return lower(hits), 1 - lower(trials - hits)


def symmetric(value: Value, error: Value, multiplier: float) -> Bounds:
    return value - multiplier * error, value + multiplier * error


def mcnemar(gained: float, lost: float, rows: float, level: float) -> tuple[Bounds, float]:
    """An interval for a paired difference in accuracy, and McNemar's exact p-value.

    The interval is Bonett and Price's (2012): Wald's, with one more row gained and one more lost.
    The p-value is twice the tail of a binomial of `gained + lost` fair trials.
    """
    up, down = (gained + 1) / (rows + 2), (lost + 1) / (rows + 2)
    error = math.sqrt((up + down - (up - down) ** 2) / (rows + 2))
    fewer, more = sorted((gained, lost))
    tail = float(special().betainc(more, fewer + 1, 0.5)) if more else 1.0
    return symmetric(up - down, error, z_for(level)), min(2 * tail, 1.0)


def holm(p_values: list[float]) -> list[float]:
    """Holm (1979): the kth smallest of m is multiplied by m - k + 1, and their order is kept.

    NaN stays NaN, and does not count as a test.
    """
    values = np.array(p_values, float)
    tested = np.argsort(values)[: np.count_nonzero(values == values)]
    scaled = values[tested] * np.arange(len(tested), 0, -1)
    values[tested] = np.minimum(np.maximum.accumulate(scaled), 1)
    return values.tolist()
