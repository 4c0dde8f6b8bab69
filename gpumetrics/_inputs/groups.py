"""Reading the keys that divide rows into groups."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.choice import host_backend
from gpumetrics._backends.keys import NUMERIC
from gpumetrics._backends.protocol import Backend, Column
from gpumetrics._inputs import text
from gpumetrics._inputs.arrays import adopt
from gpumetrics._inputs.columns import is_text
from gpumetrics._inputs.names import columns_of, key_names
from gpumetrics._inputs.shapes import Layout
from gpumetrics._metrics.arrays import Array, exact_array, on_host, to_host
from gpumetrics._metrics.group_keys import kind_of, simplest


class RowKeys(NamedTuple):
    """A number for each row, which sorts as the rows' keys do."""

    codes: Column
    names: Array | None = None
    """The key of each number, if the keys are not the numbers themselves."""

    @property
    def kind(self) -> str | None:
        return kind_of(np.zeros(1) if self.names is None else self.names)


class Groups:
    """The distinct keys, ascending, and which rows have each. Row numbers live on `home`.

    `counting` says that the rows will only be counted, so that they may never need sorting.
    """

    def __init__(
        self,
        groups: Any,
        rows: int | Layout,
        home: Backend,
        argument: str = "groups",
        counting: bool = False,
    ) -> None:
        codes, names = read_keys(groups, rows, home, argument)
        self._home = home
        self.grouping = home.group(codes, counting)
        self.keys = self.grouping.codes if names is None else names[self.grouping.codes]

    def numbers(self) -> Array:
        """Each row's group."""
        with self._home.scope():
            return self.grouping.numbers()

    def members(self) -> Iterator[Array]:
        """Each group's rows, ascending."""
        with self._home.scope():
            order = self.grouping.order()
        bounds = [0, *self.grouping.sizes.cumsum().tolist()]
        return (order[start:stop] for start, stop in pairwise(bounds))


def _refuse_missing(missing: Array, argument: str) -> None:
    if count := int(missing.sum()):
        raise ValueError(
            f"{argument} has {count:,} missing. Give those rows a key, such as 'unknown'."
        )


def read_keys(groups: Any, rows: int | Layout, home: Backend, argument: str = "groups") -> RowKeys:
    """From whatever the caller gave. It waits for a GPU only to check keys that are floats."""
    if isinstance(groups, RowKeys):
        return groups
    layout = rows if isinstance(rows, Layout) else Layout((rows,), None)
    if parts := _parts_of_tuples(groups, argument):
        return _combined([Groups(part, layout, host_backend(), argument, True) for part in parts])
    if isinstance(groups, list | tuple) and groups and type(groups[0]) is float:
        groups = exact_array(groups)  # there may be long integers among them
    column, missing = adopt(groups, argument, exact=True)
    if missing is not None:
        _refuse_missing(missing, argument)
    is_column = layout.rows in column.shape and math.prod(column.shape) == layout.rows
    column = (Layout((layout.rows,), None) if is_column else layout).align(column, argument)
    if len(column.shape) > 1:
        raise ValueError(f"{argument} must have one key for each row, which all tasks share.")
    if column.dtype not in NUMERIC:
        return _named(column, argument)
    if keys.is_float(column.dtype):
        column = keys.widen(to_host(column)) if keys.is_narrow(column.dtype) else column
        place = host_backend() if on_host(column) else home
        with place.scope():
            _refuse_missing(np.isnan(place.array(column)), argument)
    return RowKeys(column)


def _combined(parts: list[Groups]) -> RowKeys:
    """The keys that are tuples of these."""
    codes: Array = 0
    columns: list[Array] = []
    for part in parts:
        joint = host_backend().group(codes * len(part.keys) + part.numbers(), counting=True)
        earlier, own = np.divmod(joint.codes, max(len(part.keys), 1))
        codes, columns = joint.numbers(), [*(c[earlier] for c in columns), part.keys[own]]
    return RowKeys(codes, np.fromiter(zip(*(c.tolist() for c in columns), strict=True), object))


def _parts_of_tuples(groups: Any, argument: str) -> list[Any]:
    """The columns of keys that have several: tuples, or the rows of a data frame."""
    if key_names(groups):
        return [groups[name] for name in columns_of(groups)]
    holds_objects = (
        isinstance(groups, list | tuple) or str(getattr(groups, "dtype", "")) == "object"
    )
    if not holds_objects or not isinstance(next(iter(groups), None), tuple):
        return []
    if {len(key) if isinstance(key, tuple) else 0 for key in groups} != {len(next(iter(groups)))}:
        raise TypeError(
            f"{argument} must hold keys of one kind, but not all are tuples of one length."
        )
    return list(zip(*groups, strict=True))


def _named(column: Column, argument: str) -> RowKeys:
    """From text, dates or any other objects."""
    if not is_text(column) and column.dtype.kind != "O":
        _refuse_missing(column != column, argument)
        names, codes = np.unique(column, return_inverse=True)
        return RowKeys(codes, simplest(names))
    try:
        coded = column if is_text(column) else text.from_numpy(column)
        used = host_backend().group(coded.codes, counting=True).codes
        order = used[coded.names[used].argsort(kind="stable")]
    except TypeError as error:
        raise TypeError(
            f"{argument} must hold keys of one kind, which can be sorted: {error}."
        ) from None
    ranks = np.zeros(len(coded.names), np.min_scalar_type(len(order)))
    ranks[order] = np.arange(len(order))
    is_in_order = np.array_equal(order, np.arange(len(order)))
    return RowKeys(coded.codes if is_in_order else ranks[coded.codes], simplest(coded.names[order]))
