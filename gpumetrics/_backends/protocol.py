"""What a backend is given, and what it must do."""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.histogram import Histogram
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import Array, Value, to_host
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._metrics.tuning import Goal
from gpumetrics._metrics.windows import WindowedCurve

Column: TypeAlias = Any
"""A NumPy array or a `CudaArray`, of a type in `keys` or bool."""


@dataclass(slots=True)
class Rows:
    """Columns whose shapes and types are checked, but whose values are not.

    Scores have shape `(rows,)` or `(tasks, rows)`. Each other column has that shape, or `(rows,)`
    if the tasks share it. Weights are never bool, and only hard predictions may be.

    For counting alone, all columns may instead have the shape `(tasks, runs, rows)`. That spares a
    copy where a task's rows lie in separate runs, as one channel's do in a batch of images.
    """

    labels: Column
    scores: Column
    weights: Column | None = None
    where: Column | None = None
    positive: Any = 1
    """The positive label. The labels' type can hold it, and so can that of hard predictions."""
    declared: bool = False
    """Whether the caller named `positive`, so that any one other label is the negative."""
    groups: "Grouping | None" = None
    """Which rows share a key, in every task."""

    @property
    def columns(self) -> tuple[Column, Column, Column, Column]:
        return self.labels, self.scores, self.weights, self.where

    @property
    def tasks(self) -> tuple[int, ...]:
        """The length of the axis of tasks, if there is one."""
        return self.scores.shape[:-1][:1]

    @property
    def segments(self) -> tuple[int, ...]:
        """The length of the axis of results, unless there are neither tasks nor groups."""
        tasks = self.scores.shape[:-1][:1]
        return tasks if self.groups is None else (math.prod(tasks) * len(self.groups.codes),)

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def cell_dtype(self) -> type[np.number]:
        """That of their counts, or of their summed weights."""
        return np.int64 if self.weights is None else np.float64

    def map(self, function: Callable[[Column], Column]) -> "Rows":
        """The same rows, with `function` applied to each column."""
        labels, scores, weights, where = [c if c is None else function(c) for c in self.columns]
        return Rows(labels, scores, weights, where, self.positive, self.declared, self.groups)

    def counted(self) -> Array | None:
        """On the host: the rows that neither `where` nor a weight of 0 drops. None is all."""
        where = None if self.where is None else to_host(self.where)
        if self.weights is None:
            return where
        weighs = keys.widen(to_host(self.weights)) != 0
        return weighs if where is None else where & weighs

    def task(self, index: int | slice) -> "Rows":
        return self.map(lambda column: column[index] if len(column.shape) > 1 else column)


@dataclass(slots=True)
class StoredRows:
    """Checked rows that a meter owns, with the shape `(..., capacity)`."""

    classes: Array
    """int8: 1 for positive, 0 for negative, -1 for a dropped row."""
    scores: Array
    weights: Array | None
    narrow: str | None = None
    """The name of an 8-bit or 16-bit type of score, of which `scores` then holds the bits."""
    keys: Array | None = None
    """With groups: each row's key, or its position in `names`. All tasks share them."""
    names: Array | None = None
    """On the host, in any order."""

    @property
    def kind(self) -> tuple[str, bool]:
        """The scores' type, and whether there are weights."""
        return self.narrow or self.scores.dtype.name, self.weighted

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def columns(self) -> tuple[Array, Array, Array, Array]:
        return self.classes, self.scores, self.weights, self.keys

    @staticmethod
    def joined(pieces: list["StoredRows"], join: Callable[[list[Array]], Array]) -> "StoredRows":
        """One piece from several of one kind, with the same names. `join` joins each column."""
        columns = zip(*(piece.columns for piece in pieces), strict=True)
        return pieces[0]._of(None if each[0] is None else join(list(each)) for each in columns)

    def map(self, function: Callable[[Array], Array]) -> "StoredRows":
        return self._of(c if c is None else function(c) for c in self.columns)

    def _of(self, columns: Iterable[Array]) -> "StoredRows":
        classes, scores, weights, row_keys = columns
        return StoredRows(classes, scores, weights, self.narrow, row_keys, self.names)

    def __getitem__(self, index: Any) -> "StoredRows":
        return self.map(lambda array: array[index])


class Grouping(Protocol):
    """Which rows share a key. Only the backend that made it reads more of it than this."""

    codes: Array
    """On the host: the distinct keys, ascending."""

    @property
    def sizes(self) -> Array:
        """On the host: how many rows have each."""

    def numbers(self) -> Array:
        """Inside the backend's `scope`: each row's position in `codes`."""

    def order(self) -> Array:
        """Inside the backend's `scope`: the rows' numbers by group, ascending within each."""


class Accumulator(Protocol):
    """A backend's side of a meter: it takes batches without waiting for its device.

    The meter owns the arrays. They come from `zeros`, and are only read inside `settled`.
    """

    most_histograms: int
    """Up to so many tasks of narrow scores are counted at once. More keep their rows at first."""

    def zeros(self, shape: tuple[int, ...], dtype: Any, like: Column = None) -> Array:
        """An array, which may be laid out in memory `like` the scores that it is to take."""

    def count(self, rows: Rows, bins: Bins, table: Array) -> None:
        """Add the rows to a table."""

    def store(self, rows: Rows, into: StoredRows, offset: int, hard: bool = False) -> None:
        """Copy the rows, from `offset` on. With `hard`, predictions become uint8 decisions."""

    def copy(self, column: Column, into: Array) -> None:
        """Copy a column as it is."""

    def fold(self, pieces: list[StoredRows], bins: Histogram, table: Array) -> Array:
        """A new histogram: this one, which may be None, plus stored rows of narrow scores."""

    def settled(self) -> AbstractContextManager[object]:
        """A context in which work follows all the batches."""

    def audit(self) -> Audit:
        """What was wrong with the batches so far."""

    def clear(self, tables: Iterable[Array]) -> None:
        """Set the audit, and these tables, to zero."""


class Backend(Protocol):
    """The only code that loops over rows.

    No method raises on bad values. Each leaves those rows out and counts them in `audit`.

    A segment is the rows of one task, or of one group in one task. Results for segments lie along
    one axis, on the host: the first task's groups, then the second's. Rows with neither tasks nor
    groups are a single segment. There is always at least one.
    """

    device: int | None
    """The number of its GPU, if it has one."""
    most_cells: int
    """How many scores to hand over at once, where there is a choice."""

    def binarize(self, scores: Column, thresholds: Thresholds, audit: Audit) -> Array:
        """`scores >= threshold`, where the scores live. A sequence adds a last axis."""

    def count(self, rows: Rows, bins: Bins, audit: Audit) -> Array:
        """Each segment's table, with no axis for a single one."""

    def areas(self, rows: Rows, area: Area, audit: Audit) -> Value:
        """Each segment's area, or a float for a single one. No other segment affects its bits."""

    def best_points(self, rows: Rows, goal: Goal, midpoint: bool, audit: Audit) -> BestPoints:
        """Each segment's best threshold."""

    def curve(self, rows: Rows, audit: Audit) -> StoredCurve:
        """The curve of a single segment, where the scores live."""

    def windowed_curve(self, rows: Rows, audit: Audit) -> WindowedCurve:
        """The same, for a reader who does not need it whole."""

    def group(self, codes: Column, counting: bool = False) -> Grouping:
        """From a number for each row, of which none is NaN.

        `counting` says that the rows will only be counted, so that they may never need sorting.
        """

    def readable(self, rows: Rows) -> Rows:
        """The rows as the other methods take them, copied only if they must be."""

    def array(self, column: Column, wait: bool = True) -> Array:
        """A column as this backend's own array, copied only if it was elsewhere.

        Without `wait`, it is only for use inside `scope`.
        """

    def accumulator(self) -> Accumulator:
        """A new meter's side of this backend."""

    def scope(self, wait: bool = True) -> AbstractContextManager[object]:
        """A context for work on this backend's arrays."""

    def bring(self, array: Array) -> Array:
        """Inside `scope`: the array on this backend's device, copied only if it was elsewhere."""

    def joined(self, arrays: list[Array]) -> Array:
        """Inside `scope`: this backend's arrays, joined along their last axis, or the only one."""
