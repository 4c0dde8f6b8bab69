"""One value from those of many tasks or groups."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from gpumetrics._metrics.arrays import Array, Value, number

Average: TypeAlias = Literal["macro", "weighted", "rows", "micro"]
Axes: TypeAlias = int | tuple[int, ...] | None


def check_average(average: object) -> None:
    if not isinstance(average, str) or average not in get_args(Average):
        raise ValueError(
            f"average must be 'macro', 'weighted', 'rows' or 'micro', not {average!r}."
        )


def weights_for(average: Average, counts: Any) -> Value:
    """How much each entry of some `Counts` weighs. Not for "micro", which pools instead."""
    return 1 if average == "macro" else counts.positives if average == "weighted" else counts.total


def mean(values: Array, weights: Value, axis: Axes) -> Value:
    """Of the values that are defined, or NaN if none of those has any weight."""
    weights = np.where(np.isnan(values), 0.0, weights)
    with np.errstate(invalid="ignore"):
        terms = np.where(weights > 0, values, 0.0) * weights
        means = terms.sum(axis) / weights.sum(axis)
    return number(means)
