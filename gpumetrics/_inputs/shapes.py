"""Lining columns up with the scores. Nothing is broadcast silently."""

import math
import operator

from gpumetrics._backends.protocol import Column


class Layout:
    """Where the rows run in the scores, and so in each other column."""

    def __init__(self, shape: tuple[int, ...], axis: int | None) -> None:
        self._shape = shape
        self._axis = axis
        self.tasks: tuple[int, ...] = ()
        """The scores' other axes."""
        if axis is None:
            self._rows = _length(shape, "y_score")
            return
        if not -len(shape) <= operator.index(axis) < len(shape):
            raise ValueError(f"axis={axis} is out of range for y_score, which has shape {shape}.")
        self._axis = axis = axis % len(shape)
        self._rows = shape[axis]
        self.tasks = shape[:axis] + shape[axis + 1 :]

    def align(self, column: Column, argument: str) -> Column:
        """The column with shape `(rows,)` or `(tasks, rows)`."""
        shape, axis = column.shape, self._axis
        if shape == (self._rows,):
            return column
        if axis is None and _length(shape, argument) == self._rows:
            return column.reshape((self._rows,))
        if axis is not None and shape == self._shape:
            rows_last = (*range(axis), *range(axis + 1, len(shape)), axis)
            return column.transpose(rows_last).reshape((math.prod(self.tasks), self._rows))
        remedy = (
            "Pass one value for each row."
            if axis is None
            else f"With axis={axis}, pass that same shape, or ({self._rows},) to share the values."
        )
        raise ValueError(
            f"{argument} has shape {shape}, but y_score has shape {self._shape}. {remedy}"
        )


def _length(shape: tuple[int, ...], argument: str) -> int:
    wide = [size for size in shape if size != 1]
    if len(wide) < 2:
        return math.prod(shape)
    two_classes = (
        f"If the columns are the two classes, as from predict_proba, pass {argument}[:, 1]. "
        if wide[1:] == [2]
        else ""
    )
    raise ValueError(
        f"{argument} has shape {shape}, but must be one column of rows. {two_classes}"
        "For many models or tasks, say where the rows run with axis=. To pool all values, "
        "pass .ravel()."
    )
