"""The rows that a meter holds, as `Segments`, from which all that a call gives can be read."""

import math
from dataclasses import replace

import numpy as np

from gpumetrics._backends.choice import host_backend
from gpumetrics._backends.protocol import Backend, Rows, StoredRows
from gpumetrics._inputs.arrays import adopt
from gpumetrics._inputs.groups import Groups, RowKeys
from gpumetrics._inputs.rows import Batch
from gpumetrics._meters import narrow
from gpumetrics._meters.grouped import with_joint_keys
from gpumetrics._meters.state import State
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import Array, Value, on_host
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.tuning import Goal
from gpumetrics._segments import Segments


def segments_of(backend: Backend, state: State, counting: bool = False) -> Segments:
    """Of a checked state whose tasks are known. With `counting`, groups are never sorted."""
    tasks, pieces, home = state.tasks or (), state.rows, backend
    if state.tables:
        pieces = pieces + [narrow.as_rows(t, name, True) for (name, _), t in state.tables.items()]
        if all(piece.narrow for piece in pieces):  # they are few, and most are there already
            backend = host_backend()
    if not pieces:
        nothing = np.zeros((math.prod(tasks), 0) if tasks else 0, np.float32)
        codes = np.zeros(0, np.int64) if state.is_grouped else None
        pieces = [StoredRows(nothing.astype(np.int8), nothing, None, None, codes)]
    with backend.scope():
        pieces = _alike(backend, pieces)
        stored = StoredRows.joined(
            with_joint_keys(backend, pieces) if state.is_grouped else pieces, backend.joined
        )
        batch = Batch.checked(backend, _as_rows(stored), tasks, None, state.names)
    if stored.keys is not None:
        row_keys = RowKeys(adopt(stored.keys, "")[0], stored.names)
        batch.divide(Groups(row_keys, 0, backend, counting=counting))
    return Tallied(batch, home, not state.weighted) if state.tables else Segments(batch)


def segments_of_samples(backend: Backend, state: State) -> Segments:
    """Likewise for a samplewise meter, whose state's tasks include the samples."""
    if not state.rows:
        return segments_of(backend, state)
    counts, lengths = zip(*(piece.classes.shape for piece in state.rows), strict=True)
    with backend.scope():
        pieces = [piece.map(np.ravel) for piece in _alike(backend, state.rows)]
        rows = _as_rows(StoredRows.joined(pieces, backend.joined))
    if len(set(lengths)) == 1:
        rows = rows.map(lambda column: column.reshape((sum(counts), lengths[0])))
    else:  # images of different sizes are the groups of one long task
        numbers = np.arange(sum(counts), dtype=np.min_scalar_type(sum(counts)))
        rows.groups = backend.group(numbers.repeat(np.repeat(lengths, counts)))
    return Segments(Batch.checked(backend, rows, state.tasks or (), None, state.names))


def keys_of(backend: Backend, pieces: list[StoredRows]) -> Array:
    """The distinct keys of some rows, ascending."""
    if not pieces:
        return np.zeros(0, np.int64)
    with backend.scope():
        pieces = with_joint_keys(backend, [replace(p, keys=backend.bring(p.keys)) for p in pieces])
        codes = adopt(backend.joined([piece.keys for piece in pieces]), "")[0]
    return Groups(RowKeys(codes, pieces[0].names), 0, backend, counting=True).keys


class Tallied(Segments):
    """Rows of which some are a histogram's cells, each weighted by its count.

    If the rows that were tallied had no weights, the results are made of integers again.
    """

    def __init__(self, batch: Batch, home: Backend, are_counts: bool) -> None:
        super().__init__(batch)
        self._home, self._are_counts = home, are_counts

    def tables(self, bins: Bins) -> Array:
        return super().tables(bins).astype(bins.dtype(not self._are_counts))

    def areas(self, area: Area) -> Value:
        if not self._are_counts or 0 in self.batch.shape:
            return super().areas(area)
        if not self.batch.shape:
            return self.windowed_curve().area(area)
        return np.array([self.part(index).areas(area) for index in range(self.batch.shape[0])])

    def curve(self) -> StoredCurve:
        curve = self.windowed_curve()
        with self._home.scope():
            return curve.moved(self._home.bring, self._home.scope)

    def windowed_curve(self) -> StoredCurve:
        curve = super().curve()
        return curve.with_integer_counts() if self._are_counts else curve

    def to_numpy(self) -> Segments:
        return Tallied(super().to_numpy().batch, host_backend(), self._are_counts)

    def best_points(self, goal: Goal, midpoint: bool) -> BestPoints:
        thresholds, values, *cells = super().best_points(goal, midpoint)
        dtype = np.int64 if self._are_counts else np.float64
        return BestPoints(thresholds, values, *(cell.astype(dtype) for cell in cells))

    def _like(self, batch: Batch) -> Segments:
        return Tallied(batch, self._home, self._are_counts)


def _alike(backend: Backend, pieces: list[StoredRows]) -> list[StoredRows]:
    """Inside the backend's scope: the pieces there, with columns that can be joined."""
    weighted = any(piece.weighted for piece in pieces)
    is_mixed = len({piece.narrow for piece in pieces}) > 1

    def alike(piece: StoredRows) -> StoredRows:
        piece = piece.map(backend.bring)
        if piece.narrow and is_mixed:
            scores = backend.bring(narrow.value_by_bits(piece.narrow)).take(piece.scores)
            piece = replace(piece, scores=scores, narrow=None)
        if weighted and not piece.weighted:
            piece.weights = np.ones_like(piece.classes, np.float64)
        return piece

    return list(map(alike, pieces))


def _as_rows(stored: StoredRows) -> Rows:
    classes = stored.classes
    # On a GPU, to ask whether any row was dropped would take a wait.
    if on_host(classes) and classes.min(initial=0) >= 0:
        rows = Rows(classes.view(bool), stored.scores, stored.weights)
    else:
        rows = Rows(classes == 1, stored.scores, stored.weights, classes >= 0)
    rows = rows.map(lambda column: adopt(column, "")[0])
    if stored.narrow:
        rows.scores = rows.scores.view(narrow.DTYPES[stored.narrow])
    return rows
