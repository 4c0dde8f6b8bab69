"""Lining columns up with the scores. Nothing is broadcast silently."""

import math
import operator
from collections.abc import Sequence
from typing import Literal, TypeAlias

from gpumetrics._backends.protocol import Column

Axis: TypeAlias = int | Sequence[int] | Literal["all"] | None
OneTask: TypeAlias = Literal["all"] | None
"""The values of `axis` that never leave an axis of tasks."""

# Shorter runs are quicker to copy together than to read one by one. More would not fit in a grid.
SHORTEST_RUN, _MOST_RUNS = 1 << 10, (1 << 16) - 1


def plain_axis(axis: Axis) -> int | list[int] | Literal["all"] | None:
    if axis is None or (isinstance(axis, str) and axis == "all"):
        return axis
    try:
        if isinstance(axis, tuple | list) and axis:
            return [operator.index(one) for one in axis]
        return operator.index(axis)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(
            f"axis must be an integer, a tuple of them, or 'all', not {axis!r}."
        ) from None


class Layout:
    """Where the rows run in the scores, and so in each other column."""

    def __init__(self, shape: tuple[int, ...], axis: Axis) -> None:
        self.shape, self._axis = shape, axis
        self.tasks: tuple[int, ...] = ()
        """The lengths of the scores' other axes."""
        self.task_axes: list[int] = []
        if axis is None:
            self._rows = _length(shape, "y_score")
            return
        self._row_axes = _row_axes(axis, shape)
        self.task_axes = [one for one in range(len(shape)) if one not in self._row_axes]
        self.row_shape = tuple(shape[one] for one in self._row_axes)
        self._rows = math.prod(self.row_shape)
        self.tasks = tuple(shape[one] for one in self.task_axes)
        self._aligned: tuple[int, ...] = (math.prod(self.tasks), self._rows)

    def avoid_copies(self, columns: Sequence[Column]) -> None:
        """Allow `align` to reorder the rows, and to give `(tasks, runs, rows)`, which counts take.

        The scores come first. Otherwise, joining several axes of rows might have to copy them.
        """
        shape = self.shape
        if self._axis is None or any(column.shape != shape for column in columns):
            return
        wide = [one for one in self._row_axes if shape[one] > 1]
        if len(wide) < 2:
            return
        strides = columns[0].strides
        self._row_axes.sort(key=lambda one: (shape[one] == 1, -abs(strides[one])))
        outer, inner = self._row_axes[:2]
        runs, is_split = shape[outer], strides[outer] != strides[inner] * shape[inner]
        is_split |= any(wide[0] < one < wide[-1] and shape[one] > 1 for one in self.task_axes)
        if self.tasks and is_split and runs <= _MOST_RUNS and self._rows >= runs * SHORTEST_RUN:
            self._aligned = math.prod(self.tasks), runs, self._rows // runs

    def align(self, column: Column, argument: str) -> Column:
        """The column with shape `(rows,)` or `(tasks, rows)`."""
        shape, axis = column.shape, self._axis
        if shape == (self._rows,):
            return column
        if axis is None:
            if _length(shape, argument) == self._rows:
                return column.reshape((self._rows,))
            raise self._mismatch(shape, argument, "Pass one value for each row.")
        if shape != self.shape:
            if shape == self.row_shape:
                return column.reshape((self._rows,))
            if _squeezed(shape) != _squeezed(self.shape):
                shared = f", or {self.row_shape} to share the values" if self.tasks else ""
                remedy = f"With axis={axis!r}, pass that same shape{shared}."
                raise self._mismatch(shape, argument, remedy)
            column = column.reshape(self.shape)
        rows_last = column.transpose((*self.task_axes, *self._row_axes))
        return rows_last.reshape(self._aligned if self.tasks else (self._rows,))

    def spread(self, values: Column, along_rows: bool) -> Column:
        """Values of shape `(tasks, rows)`, or `(tasks, 1)`, ready to broadcast with the scores."""
        if self._axis is None:
            return values.reshape(self.shape if along_rows else ())
        rows = self.row_shape if along_rows else (1,) * len(self.row_shape)
        order = [*self.task_axes, *self._row_axes]
        return values.reshape(self.tasks + rows).transpose([*map(order.index, range(len(order)))])

    @property
    def rows(self) -> int:
        return self._rows

    def _mismatch(self, shape: tuple[int, ...], argument: str, remedy: str) -> ValueError:
        return ValueError(
            f"{argument} has shape {shape}, but y_score has shape {self.shape}. {remedy}"
        )


def _row_axes(axis: Axis, shape: tuple[int, ...]) -> list[int]:
    given = plain_axis(axis)
    if given == "all":
        return list(range(len(shape)))
    axes = given if isinstance(given, list) else [operator.index(given)]  # type: ignore[arg-type]
    if not all(-len(shape) <= one < len(shape) for one in axes):
        raise ValueError(f"axis={axis} is out of range for y_score, which has shape {shape}.")
    distinct = sorted({one % len(shape) for one in axes})
    if len(distinct) < len(axes):
        raise ValueError(f"axis={axis} names an axis twice.")
    return distinct


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _length(shape: tuple[int, ...], argument: str) -> int:
    wide = _squeezed(shape)
    if len(wide) < 2:
        return math.prod(shape)
    remedy = (
        "For many models or tasks, say where the rows run with axis=. If every value is a row, as "
        "in a mask, pass axis='all'."
    )
    if wide[1:] == [2]:
        remedy = f"{advice_on_two_columns(argument)} If they are two tasks, pass axis=0."
    elif wide[1] == 2:
        remedy = (
            f"If axis 1 is the two classes, pass {argument}[:, 1] of probabilities or labels, and "
            f"{argument}[:, 1] - {argument}[:, 0] of logits. {remedy}"
        )
    raise ValueError(f"{argument} has shape {shape}, but must be one column of rows. {remedy}")


def advice_on_two_columns(argument: str) -> str:
    return (
        f"If the columns are the two classes, pass {argument}[:, 1] of probabilities, as from "
        f"predict_proba, or of one-hot labels. Of logits, pass {argument}[:, 1] - {argument}[:, 0]."
    )
