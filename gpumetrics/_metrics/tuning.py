"""The choice of a threshold."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Real
from operator import ge, le
from typing import Any, Generic, TypeAlias

import numpy as np

from gpumetrics._metrics.arrays import Array, Value, exact_array
from gpumetrics._metrics.cells import NAMES
from gpumetrics._metrics.counts import Counts, cells_of, counts_from_arrays, unchecked_counts
from gpumetrics._metrics.group_keys import as_keys, plain_keys
from gpumetrics._metrics.metric import HIGHER, named_metric
from gpumetrics._metrics.names import Names, check_order
from gpumetrics._types import Flag, Flags, Number, Numbers
from gpumetrics._untraced import untraced

MetricLike: TypeAlias = str | Callable[[Counts], Value]
Constraints: TypeAlias = Mapping[Any, float] | None
"""Bounds, keyed by `MetricLike`."""

GOAL_OPTIONS = {
    "metric": """The name of a property of `Counts`, which knows its better direction, or a function
        of `Counts` to maximise. A function gets NumPy arrays, one entry for each candidate."""
}

# A value within this relative distance of the best, a few ulps, ties with it.
TIE = 4 * math.ulp(1.0)
# A margin for pruning, far larger than any rounding error in a metric.
SLACK = 1e-9


@dataclass(frozen=True, repr=False)
class OperatingPoint(Generic[Number, Flag]):
    """A chosen threshold, with the metric's value and the counts there.

    If no threshold qualifies, `feasible` is False and all else is NaN. A point can be passed
    wherever a threshold is asked for.

    With `axis` or `groups`, each field is an array, and the counts of an entry that is not feasible
    are 0. `confusion` and `binarize` pair its thresholds with their models and groups' keys.

    >>> import gpumetrics as gm
    >>> point = gm.best_threshold([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], "f1")
    >>> point.threshold, point.value
    (0.35, 0.8)
    >>> gm.confusion([1, 0], [0.5, 0.2], point).accuracy
    1.0
    """

    threshold: Number
    """The lowest score that is flagged, or inf if none is."""
    value: Number
    """The metric's, there."""
    counts: Counts[Number]
    feasible: Flag
    """Whether any threshold met the bounds and gave the metric a value."""
    groups: Numbers | None = None
    """The keys along the last axis, if there were groups."""
    names: Names | None = None
    """The names of the models, and of the parts of a key, if they came from data frames. Frames
    that have them in another order are refused."""

    @untraced
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, OperatingPoint):
            return NotImplemented
        return replace(self, names=None).to_dict() == replace(other, names=None).to_dict()

    def __repr__(self) -> str:
        # NumPy would round the thresholds, and typed back they would flag other rows.
        with np.printoptions(floatmode="unique"):
            shown = ", ".join(f"{k}={v!r}" for k, v in vars(self).items() if k != "names" or v)
        return f"OperatingPoint({shown})"

    def __hash__(self) -> int:
        return hash(self.counts)

    @untraced
    def to_dict(self) -> dict[str, Any]:
        """Plain values, which pass through strict JSON and `torch.load(weights_only=True)`.

        NaN becomes None, an infinity "inf" or "-inf", and a key that is a date its ISO text.

        Returns:
            A dict of numbers, lists, text and None, which `from_dict` reads.

        >>> import gpumetrics as gm
        >>> point = gm.best_threshold([0, 1], [0.25, 0.75])
        >>> OperatingPoint.from_dict(point.to_dict()) == point
        True
        """
        return {
            "threshold": _saved(self.threshold),
            "value": _saved(self.value),
            "feasible": _saved(self.feasible),
            "counts": dict(zip(NAMES, map(_saved, cells_of(self.counts)), strict=True)),
            "groups": None if self.groups is None else plain_keys(self.groups),
        } | ({"names": deepcopy(self.names)} if self.names else {})

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> OperatingPoint:
        """The point that `to_dict` saved.

        Args:
            saved: What it gave, perhaps after a trip through JSON.

        Returns:
            An equal point.

        Raises:
            ValueError: If `saved` is something else, or is damaged.
        """
        try:
            threshold, value, feasible = (
                _loaded(saved[key]) for key in ("threshold", "value", "feasible")
            )
            cells = [np.asarray(_loaded(saved["counts"][name])) for name in NAMES]
            groups = None if saved["groups"] is None else as_keys(saved["groups"])
            names = {what: list(given) for what, given in dict(saved.get("names", {})).items()}
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"saved is not what OperatingPoint.to_dict() gives: {error!r}."
            ) from None
        shapes = {np.shape(field) for field in (threshold, value, feasible, *cells)}
        if len(shapes) > 1 or (groups is not None and groups.shape != cells[0].shape[-1:]):
            raise ValueError("saved has fields of different shapes. Load an intact copy.")
        return cls(threshold, value, counts_from_arrays(*cells), feasible, groups, names or None)


OnePoint: TypeAlias = OperatingPoint[float, bool]
ManyPoints: TypeAlias = OperatingPoint[Numbers, Flags]


def paired_thresholds(
    point: OperatingPoint,
    tasks: tuple[int, ...],
    keys: Array | None,
    names: Names,
    is_strict: bool = True,
) -> Array:
    """The thresholds for models of this shape and, if given, for the groups with these keys.

    A key that was not tuned for raises, or without `is_strict` gets any threshold.
    """
    check_order(names, "these rows", point.names or {}, "those that threshold was tuned on")
    thresholds = point.threshold
    tuned = thresholds.shape if point.groups is None else thresholds.shape[:-1]
    if tuned != tasks:
        raise ValueError(
            f"threshold was tuned for models of shape {tuned}, but y_score has models of shape "
            f"{tasks}. Pass the same models, and say where their rows run with axis=."
        )
    if point.groups is None:
        return thresholds if keys is None else thresholds[..., None].repeat(len(keys), axis=-1)
    if keys is None:
        raise ValueError("threshold was tuned for each group. Pass groups= for these rows too.")
    numbers = {key: number for number, key in enumerate(plain_keys(point.groups))}
    wanted = plain_keys(keys)
    if is_strict and (unknown := [key for key in wanted if key not in numbers]):
        raise ValueError(
            f"groups has {len(unknown):,} keys that threshold was not tuned for, such as "
            f"{unknown[0]!r}. Leave their rows out, or tune on rows of every group."
        )
    return thresholds[..., [numbers.get(key, 0) for key in wanted]]


def _saved(value: Value) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return list(map(_saved, value))
    return value if math.isfinite(value) else None if math.isnan(value) else str(value)


def _loaded(saved: Any) -> Value:
    def number(one: Any) -> Any:
        return math.nan if one is None else one if isinstance(one, int) else float(one)

    if not isinstance(saved, list):
        return number(saved)
    return exact_array(np.frompyfunc(number, 1, 1)(np.array(saved, object)).tolist())


INFEASIBLE = OperatingPoint(
    math.nan, math.nan, unchecked_counts(math.nan, math.nan, math.nan, math.nan), feasible=False
)


class Goal:
    """A metric to make as good as possible, under constraints."""

    def __init__(
        self,
        metric: MetricLike,
        at_least: Constraints,
        at_most: Constraints,
        argument: str = "metric",
    ) -> None:
        self.measure = Measure(metric, argument)
        self.bounds = _bounds(at_least, "at_least", ge) + _bounds(at_most, "at_most", le)

    @property
    def calls_user_code(self) -> bool:
        return self.measure.is_custom or any(bound.measure.is_custom for bound in self.bounds)

    def choose_in_rows(self, merits: Array, tp: Array, fp: Array) -> tuple[Array, Array]:
        """The best of the points in each row of a matrix, which run from the highest threshold.

        It gives a column of indices, and values that may be NaN.
        """
        ties = ties_for_best(merits)
        # Lower thresholds only add rows. So the first tie can be dominated only by one with the
        # same false positives and more true ones.
        rivals = ties & (fp == pick(fp, ties.argmax(axis=1)[:, None]))
        index = np.where(rivals, tp, -1).argmax(axis=1)[:, None]
        return index, pick(merits, index)[:, 0] * self.measure.better

    def merits(self, counts: Counts) -> Array:
        """The metric, signed so that higher is better, and NaN where a constraint fails."""
        merits = self.measure(counts) * float(self.measure.better)
        for bound in self.bounds:
            merits = np.where(bound.holds(bound.measure(counts)), merits, math.nan)
        return merits

    def may_hold_best(self, corners: Counts) -> Array:
        """Which boxes may, given a column of four corners for each, of which the first is a point.

        This needs each metric to be monotonic in tp and in fp, as the tests check of every one.
        """
        merits = self.measure(corners) * float(self.measure.better)
        reached, ceilings = merits[0], merits.max(axis=0)
        possible = np.ones_like(ceilings, bool)
        for bound in self.bounds:
            values = bound.measure(corners)
            reached = np.where(bound.holds(values[0]), reached, math.nan)
            margin = SLACK * (abs(values) + 1)
            is_near = bound.holds(values + margin) | bound.holds(values - margin)
            possible &= (is_near | ~np.isfinite(values)).any(axis=0)
        best = np.fmax(reached, -math.inf).max()
        # A corner that is NaN bounds nothing.
        return possible & ~(ceilings < best - SLACK * (abs(best) + 1))


def pick(matrix: Array, column: Array) -> Array:
    """One entry from each row."""
    return np.take_along_axis(matrix, column, axis=1)


def ties_for_best(merits: Array) -> Array:
    """Which entries of each row are within a few ulps of its highest. NaN never is."""
    return merits >= lowest_tie(np.fmax(merits, -math.inf).max(axis=1, keepdims=True))


def lowest_tie(best: Array) -> Array:
    return best * np.where(best > 0, 1 - TIE, 1 + TIE)


class Measure:
    """A named metric or the caller's function, applied to an array of counts."""

    def __init__(self, metric: MetricLike, argument: str) -> None:
        self.metric = metric
        self._argument = argument
        self.is_custom = callable(metric)
        self.better = HIGHER if self.is_custom else named_metric(metric, argument).better

    def __call__(self, counts: Counts) -> Array:
        if isinstance(self.metric, str):
            return getattr(counts, self.metric)
        advice = (
            f"The function in {self._argument} gets Counts of NumPy arrays and must return one "
            "value for each entry: use np.minimum and np.where, not min and if."
        )
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.metric(counts), dtype=np.float64)
        except (TypeError, ValueError) as error:
            error.add_note(advice)
            raise
        if values.shape != counts.shape:
            raise ValueError(f"{advice} It returned shape {values.shape} for {counts.shape}.")
        return values


@dataclass
class Bound:
    measure: Measure
    limit: float
    compare: Callable[[Array, float], Array]

    def holds(self, values: Array) -> Array:
        return self.compare(values, self.limit)


def _bounds(
    constraints: Constraints, argument: str, compare: Callable[[Array, float], Array]
) -> list[Bound]:
    if constraints is None:
        return []
    if not isinstance(constraints, Mapping):
        raise TypeError(
            f"{argument} must be a mapping such as {{'sensitivity': 0.95}}, not {constraints!r}."
        )
    for metric, bound in constraints.items():
        if not isinstance(bound, Real):
            raise TypeError(f"{argument}[{metric!r}] must be a number, not {bound!r}.")
        if math.isnan(bound):
            raise ValueError(f"{argument}[{metric!r}] is NaN. Pass a number, or leave it out.")
    return [
        Bound(Measure(metric, argument), float(bound), compare)
        for metric, bound in constraints.items()
    ]
