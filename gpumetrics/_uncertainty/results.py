"""What `interval`, `compare` and `select` return."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Generic

import numpy as np

from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.tables import aligned
from gpumetrics._types import Number, Numbers

_MOST_LINES = 30


@dataclass(frozen=True)
class Estimate(Generic[Number]):
    """A value with its confidence interval, and the name of the method that gave it.

    With `axis` or `groups`, or from an array of `Counts`, the three numbers are arrays.

    Attributes:
        value: The metric, or NaN if it is undefined.
        low: The interval's lower bound.
        high: Its upper bound.
        method: The method's name, or several if the entries of an array needed different ones.
        level: The confidence, such as 0.95.
        groups: The keys along the last axis, if there were groups.

    >>> print(Estimate(0.8, 0.71, 0.87, "wilson", level=0.95))
    0.8000 (95% interval 0.7100 to 0.8700, wilson)
    """

    value: Number
    low: Number
    high: Number
    method: str
    level: float
    groups: Numbers | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The fields, by name.

        Returns:
            Numbers, or for arrays flat columns, as data frames take them. Columns named "index" and
            "group" then say which entry each row is.
        """
        given = {name: getattr(self, name) for name in ("value", "low", "high", "method", "level")}
        shape = np.shape(self.value)
        if not shape:
            return given
        columns = {name: np.broadcast_to(values, shape).ravel() for name, values in given.items()}
        places = dict(zip(_axis_names(len(shape)), np.indices(shape), strict=True))
        if self.groups is not None:
            places["group"] = self.groups[places.popitem()[1]]
        return {name: place.ravel() for name, place in places.items()} | columns

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Estimate):
            return NotImplemented
        pairs = ((getattr(self, name), getattr(other, name)) for name in vars(self))
        return all(np.array_equal(a, b, equal_nan=np.asarray(a).dtype == float) for a, b in pairs)

    def __hash__(self) -> int:
        return hash((self.method, self.level, np.shape(self.value)))

    def __str__(self) -> str:
        if np.shape(self.value):
            columns = self.to_dict()
            numbers = {name: columns.pop(name) for name in ("value", "low", "high")}
            places = list(columns)[:-2]
            names = [
                ", ".join(map(str, place)) for place in zip(*map(columns.get, places), strict=True)
            ]
            title = f"{100 * self.level:g}% intervals, {self.method}"
            return "\n".join([title, *_table({", ".join(places): names} | numbers)])
        bounds = f"{self.low:.4f} to {self.high:.4f}"
        return f"{self.value:.4f} ({100 * self.level:g}% interval {bounds}, {self.method})"


def gathered_estimates(
    parts: list[tuple[Any, Estimate]], shape: tuple[int, ...], level: float, groups: Array | None
) -> Estimate[Numbers]:
    """One estimate of this shape, from several that each say which flat positions they are for."""
    numbers = np.empty((3, math.prod(shape)))
    for positions, part in parts:
        numbers[:, positions] = part.value, part.low, part.high
    value, low, high = numbers.reshape(3, *shape)
    return Estimate(value, low, high, joined(part.method for _, part in parts), level, groups)


@dataclass(frozen=True)
class Difference:
    """One model against the baseline.

    Attributes:
        value: The model's metric.
        difference: That, less the baseline's.
        low: The lower bound of the difference, not adjusted for the number of models.
        high: Its upper bound.
        p_value: The two-sided p-value for no difference.
        p_adjusted: The same after Holm's (1979) adjustment, over all models but the baseline.
    """

    value: float
    difference: float
    low: float
    high: float
    p_value: float
    p_adjusted: float


@dataclass(frozen=True, repr=False)
class Comparison(Mapping[Hashable, Difference]):
    """Each model's `Difference` from the baseline, by name.

    Attributes:
        metric: The metric's name.
        baseline: The baseline's name. Its own entry has a difference of 0.
        method: The test's name, or several if the models needed different ones.
        level: The confidence of the intervals.

    >>> import gpumetrics as gm
    >>> result = gm.compare([0, 0, 1, 1], {"a": [1, 3, 2, 4], "b": [1, 2, 3, 4]})
    >>> result["b"].difference, result.method
    (0.25, 'paired-mover')
    """

    metric: str
    baseline: Hashable
    method: str
    level: float
    _differences: dict[Hashable, Difference]

    def __getitem__(self, model: Hashable) -> Difference:
        return self._differences[model]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._differences)

    def __len__(self) -> int:
        return len(self._differences)

    def to_dict(self) -> dict[str, list[Any]]:
        """A table with a row for each model.

        Returns:
            A column "model" and one for each field of `Difference`, as data frames take them.
        """
        names = (column.name for column in fields(Difference))
        return {"model": list(self)} | {n: [getattr(d, n) for d in self.values()] for n in names}

    def __repr__(self) -> str:
        title = f"{self.metric} against {self.baseline!r} ({self.method}, {100 * self.level:g}%)"
        return "\n".join([title, *_table(self.to_dict())])


@dataclass(frozen=True)
class Constraint:
    """How well the chosen model and threshold met one of `at_least` and `at_most`.

    Attributes:
        bound: The limit that was asked for.
        apparent: The constrained metric, on the rows that made the choice.
        left_out: Its mean on the rows that each resample left out.
        held: The share of resamples in which those rows met the bound.
    """

    bound: float
    apparent: float
    left_out: float
    held: float


@dataclass(frozen=True, repr=False)
class Selection:
    """The best model and threshold, with what they scored and what to expect of them.

    If no model meets the constraints, `model` is None and the numbers are NaN.

    Attributes:
        metric: The metric's name.
        model: The winner's name: the first, among ties.
        threshold: Its threshold, or None for a metric that needs none.
        apparent: Its value on the rows that chose it.
        corrected: What it will score on new rows.
        constraints: A `Constraint` for each bounded metric.
        win_rate: Each model's share of the resamples. Tied models split one.
        values: Each model's apparent value.
        failed: The models that were left out for their missing scores.

    >>> import gpumetrics as gm
    >>> result = gm.select([0, 0, 1, 1] * 9, {"a": [1, 3, 2, 4] * 9, "b": [1, 2, 3, 4] * 9}, rng=0)
    >>> result.model, result.apparent
    ('b', 1.0)
    """

    metric: str
    model: Hashable | None
    threshold: float | None
    apparent: float
    corrected: Estimate[float]
    constraints: dict[Any, Constraint]
    win_rate: dict[Hashable, float]
    values: dict[Hashable, float]
    failed: list[Hashable]

    def to_dict(self) -> dict[str, list[Any]]:
        """A table with a row for each model that ran, the most frequent winners first.

        Returns:
            The columns "model", "apparent", "win_rate" and "selected", as data frames take them.
        """
        models = sorted(self.win_rate, key=lambda model: -self.win_rate[model])
        return {
            "model": models,
            "apparent": [self.values[model] for model in models],
            "win_rate": [self.win_rate[model] for model in models],
            "selected": [model == self.model for model in models],
        }

    def __repr__(self) -> str:
        at = "" if self.threshold is None else f" at threshold {self.threshold!r}"
        lines = [
            f"best {self.metric}: {self.model!r}{at}",
            f"apparent   {self.apparent:.4f}",
            f"corrected  {self.corrected}",
        ]
        for name, bound in self.constraints.items():
            lines.append(
                f"{constraint_name(name)} bound {bound.bound:g}: {bound.apparent:.4f} "
                f"here, {bound.left_out:.4f} on rows left out, where it held {bound.held:.0%} of "
                "the time"
            )
        lines += ["", *_table({k: v for k, v in self.to_dict().items() if k != "selected"})]
        if self.failed:
            lines += ["", f"failed, with missing scores: {_some(self.failed)}"]
        return "\n".join(lines)


def joined(methods: Iterable[str]) -> str:
    """The name of one method, or of each if some results needed another."""
    return ", ".join(dict.fromkeys(name for names in methods for name in names.split(", ")))


def _axis_names(count: int) -> list[str]:
    return ["index", *(f"index_{axis}" for axis in range(1, count))]


def constraint_name(key: Any) -> str:
    """For a key of `Selection.constraints`."""
    metric = key[0] if isinstance(key, tuple) else key
    return str(getattr(metric, "__name__", metric))


def _table(columns: dict[str, list[Any]]) -> list[str]:
    rows = list(zip(*columns.values(), strict=True))
    lines = [[str(name), *(f"{value:.4g}" for value in values)] for name, *values in rows]
    more = [f"... and {len(rows) - _MOST_LINES:,} more"] * (len(rows) > _MOST_LINES)
    return aligned([list(columns), *lines[:_MOST_LINES]]) + more


def _some(names: list[Hashable]) -> str:
    return ", ".join(map(repr, names[:_MOST_LINES])) + ", ..." * (len(names) > _MOST_LINES)
