"""All that a meter has seen, as a value on the host.

States add: `State()` is the identity, and without weights the order changes no result, except
that a samplewise meter's samples follow one another.
"""

from copy import copy
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.protocol import StoredRows
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.names import Names, check_order
from gpumetrics._metrics.thresholds import comparison_dtype

TableKey = tuple[str, bool]
"""What a table's bins are, and whether it holds weights."""


class Counted(NamedTuple):
    """The tables of some groups, of shape (*tasks, groups, ...), or of some samples' tasks."""

    table: Array
    weighted: bool
    keys: Array | None = None


@dataclass
class State:
    family: str | None = None
    """The `score_family` of the batches, once there has been one."""
    tasks: tuple[int, ...] | None = None
    """The shape of the batches without their axes of rows, and of samples, likewise."""
    audit: Audit = field(default_factory=Audit)
    tables: dict[TableKey, Array] = field(default_factory=dict)
    rows: list[StoredRows] = field(default_factory=list)
    """In a samplewise meter, each piece holds other samples, and not more rows of the same."""
    counted: list[Counted] = field(default_factory=list)
    """The tables that grow."""
    is_grouped: bool | None = None
    key_kind: str | None = None
    names: Names = field(default_factory=dict)

    def __add__(self, other: "State") -> "State":
        """A new state. It may share arrays with these two, since nobody writes to a state's."""
        family, tasks = (
            joint_family(self.family, other.family),
            joint_tasks(self.tasks, other.tasks),
        )
        is_grouped, key_kind = self._joint_grouping(other)
        check_order(other.names, "these rows", self.names, "those that the meter has had")
        audit, tables = copy(self.audit), self.tables | other.tables
        audit.add(other.audit)
        with np.errstate(over="ignore"):
            for key in self.tables.keys() & other.tables.keys():
                tables[key] = self.tables[key] + other.tables[key]
        rows, counted = self.rows + other.rows, self.counted + other.counted
        names = other.names | self.names
        return State(family, tasks, audit, tables, rows, counted, is_grouped, key_kind, names)

    @property
    def weighted(self) -> bool:
        parts: list[Counted | StoredRows] = [*self.counted, *self.rows]
        return any(weighted for _, weighted in self.tables) or any(part.weighted for part in parts)

    def _joint_grouping(self, other: "State") -> tuple[bool | None, str | None]:
        if {self.is_grouped, other.is_grouped} == {False, True}:
            has = "has groups, and these rows have none" if self.is_grouped else "has no groups"
            raise ValueError(f"This meter {has}. Pass groups= in every update or in none.")
        if self.key_kind and other.key_kind and self.key_kind != other.key_kind:
            raise TypeError(
                f"groups holds {other.key_kind}, but this meter's keys are {self.key_kind}. "
                "Convert them to one kind."
            )
        is_grouped = other.is_grouped if self.is_grouped is None else self.is_grouped
        return is_grouped, self.key_kind or other.key_kind


@cache
def score_family(dtype: np.dtype) -> str:
    """Scores may be mixed within a family, where one type holds them all and thresholds agree."""
    if dtype.kind in "iu":
        return "uint64" if dtype == np.uint64 else "integer"
    return comparison_dtype(dtype).name


def joint_family(held: str | None, new: str | None) -> str | None:
    if held is not None and new is not None and held != new:
        raise TypeError(
            f"A meter cannot mix {new} scores with the {held} scores that it holds: a threshold "
            "would not mean the same for both. Convert y_score to one type. (16-bit floats count "
            "as float32, and a list of floats is float64.)"
        )
    return held or new


def joint_tasks(
    held: tuple[int, ...] | None, new: tuple[int, ...] | None
) -> tuple[int, ...] | None:
    if held is not None and new is not None and held != new:
        raise ValueError(
            f"y_score has tasks of shape {new}, but this meter's have shape {held}. Only the axis "
            "of rows may differ between batches; other tasks need a new meter."
        )
    return new if held is None else held
