"""Intervals and tests that need no resampling."""

import math
from typing import Any, TypeAlias

import numpy as np

from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.windows import Window, WindowedCurve

Bounds: TypeAlias = tuple[float, float]


def special() -> Any:
    from scipy import special  # slow to import

    return special


def z_for(level: float) -> float:
    return float(special().ndtri((1 + level) / 2))


def wilson(hits: float, trials: float, level: float) -> Bounds:
    """Wilson's interval, with the Poisson bound of Brown, Cai and DasGupta near 0 and 1."""
    z = z_for(level)

    def lower(hits: float) -> float:
        spread = z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
        bound = (hits + z * z / 2 - spread) / (trials + z * z) if hits else 0.0
        if 1 <= hits <= (2 if trials <= 50 else 3):
            return min(bound, float(special().gammaincinv(hits, 1 - level)) / trials)
        return bound

    return lower(hits), 1 - lower(trials - hits)


def delong_variance(curve: WindowedCurve, area: float) -> float:
    """The variance of AUROC, from each row's share of the other class that it outranks."""
    positives, negatives = curve._totals
    if min(positives, negatives) < 2:
        return math.nan

    def squares(own: Array, other: Array, size: int, other_size: int, mean: float) -> float:
        centred = (other[1:] + other[:-1]) / (2 * other_size)
        centred -= mean
        centred *= centred
        centred *= own[1:] - own[:-1]
        return float(centred.sum()) / (size * (size - 1))

    def of_window(window: Window) -> float:
        among_positives = squares(window.tp, window.fp, positives, negatives, 1 - area)
        return among_positives + squares(window.fp, window.tp, negatives, positives, area)

    return math.fsum(curve._map_windows(of_window))


def paired_delong_variance(differences: Array, positive: Array) -> float:
    """The same for a difference in AUROC, from each row's difference in `Ranked.placements`."""
    classes = differences[positive], differences[~positive]
    if min(map(len, classes)) < 2:
        return math.nan
    pairs = zip(classes, classes[::-1], strict=True)
    return float(sum(own.var(ddof=1) / (4 * len(other) ** 2 * len(own)) for own, other in pairs))


def symmetric(value: float, error: float, multiplier: float) -> Bounds:
    return value - multiplier * error, value + multiplier * error


def on_logit_scale(value: float, error: float, multiplier: float) -> Bounds:
    """For a value strictly between 0 and 1, whose error shrinks towards either end."""
    bounds = symmetric(special().logit(value), error / (value * (1 - value)), multiplier)
    low, high = special().expit(bounds).tolist()
    return low, high


def newcombe(area: float, positives: float, negatives: float, level: float) -> Bounds:
    """Newcombe's score interval for AUROC, which takes its variance from a model, not the rows."""
    from scipy.optimize import brentq

    others, z = (positives + negatives) / 2 - 1, z_for(level)

    def lower(area: float) -> float:
        def excess(x: float) -> float:
            shape = 1 + others * ((1 - x) / (2 - x) + x / (1 + x))
            return area - x - z * math.sqrt(x * (1 - x) * shape / (positives * negatives))

        return float(brentq(excess, 0, min(area, 1 - 1e-15))) if area else 0.0

    return lower(area), 1 - lower(1 - area)


def normal_p_value(difference: float, error: float) -> float:
    if difference == 0:
        return 1.0
    return math.erfc(abs(difference) / error / math.sqrt(2)) if error else 0.0


def mcnemar(gained: int, lost: int, rows: int, level: float) -> tuple[Bounds, float]:
    """Bonett and Price's interval for a paired difference in accuracy, and the exact p-value."""
    up, down = (gained + 1) / (rows + 2), (lost + 1) / (rows + 2)
    error = math.sqrt((up + down - (up - down) ** 2) / (rows + 2))
    low, high = symmetric(up - down, error, z_for(level))
    fewer, more = sorted((gained, lost))
    tail = float(special().betainc(more, fewer + 1, 0.5)) if more else 1.0
    return (max(low, -1.0), min(high, 1.0)), min(2 * tail, 1.0)


def holm(p_values: list[float]) -> list[float]:
    """Holm's adjustment. NaN stays NaN, and does not count as a test."""
    values = np.array(p_values, float)
    tested = np.argsort(values)[: np.count_nonzero(values == values)]
    scaled = values[tested] * np.arange(len(tested), 0, -1)
    values[tested] = np.minimum(np.maximum.accumulate(scaled), 1)
    return values.tolist()
