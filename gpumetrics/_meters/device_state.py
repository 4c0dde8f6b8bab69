"""The part of a meter that lives on one backend's device."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.protocol import Backend, Column, Rows, StoredRows
from gpumetrics._inputs.groups import RowKeys
from gpumetrics._meters import narrow
from gpumetrics._meters.grouped import Vocabulary
from gpumetrics._meters.state import Counted, TableKey
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.bins import Bins

_SMALLEST_CHUNK = 256
# Rows with groups wait to be counted until there are so many scores, from so many batches.
_FEWEST_CELLS, _FEWEST_BATCHES = 1 << 17, 32
_DECISIONS = np.dtype(np.uint8)


class DeviceState:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.accumulator = backend, backend.accumulator()
        self.tables: dict[TableKey, Array] = {}
        """A table that updates count into never moves, so a CUDA graph may hold its address."""
        self.counted: list[Counted] = []
        """On the host: the groups' tables, of rows that were stored and then counted."""
        self._buffers: dict[_Kind, _Buffer] = {}
        self._vocabulary = Vocabulary()
        self._batches = 0

    def table(self, key: TableKey, rows: Rows, bins: Bins) -> Array:
        if key not in self.tables:
            self.tables[key] = self.accumulator.zeros(rows.tasks + bins.shape, bins.dtype(key[1]))
        return self.tables[key]

    def take_narrow(self, rows: Rows) -> None:
        """Many tasks keep their rows, until those outgrow the histograms that they fold into."""
        dtype, weighted = rows.scores.dtype, rows.weights is not None
        key, bins = (narrow.NAMES[dtype], weighted), narrow.HISTOGRAMS[dtype]
        if math.prod(rows.tasks) <= self.accumulator.most_histograms:
            self.accumulator.count(rows, bins, self.table(key, rows, bins))
            return
        self.store(rows)
        buffer, table = self._buffers[_Kind(dtype, weighted)], self.tables.get(key)
        if buffer.capacity - buffer.room > narrow.most_rows(key) // (1 if table is None else 4):
            table = self.accumulator.fold(buffer.pieces(), bins, table)
            self.tables[key], self._buffers[_Kind(dtype, weighted)] = table, _EMPTY  # in one step

    def store(self, rows: Rows, row_keys: RowKeys | None = None, hard: bool = False) -> None:
        """Append to the last chunk, and put what does not fit in a new one. Nothing is moved."""
        codes = None
        kind = _Kind(_DECISIONS if hard else rows.scores.dtype, rows.weights is not None)
        if row_keys is not None:
            is_named = row_keys.names is not None
            codes = self._vocabulary.numbers(row_keys) if is_named else row_keys.codes
            kind = kind._replace(keys=codes.dtype, is_named=is_named)
            self._batches += 1
        buffer = self._buffers.get(kind, _EMPTY)
        length, room = rows.scores.shape[-1], buffer.room
        # The rows count only once the buffer is replaced, so an interrupt leaves it as it was.
        if length <= room:
            self._write(rows, codes, buffer.chunks[-1], buffer.used, hard)
            self._buffers[kind] = _Buffer(buffer.chunks, buffer.used + length)
            return
        # A float32 row takes 5 bytes. Growing by half keeps that under 8, with the unused room.
        chunk = self._chunk(rows, kind, max(length - room, buffer.capacity // 2, _SMALLEST_CHUNK))
        if room:
            head = rows.map(lambda column: column[..., :room])
            self._write(
                head, None if codes is None else codes[:room], buffer.chunks[-1], buffer.used, hard
            )
            rows = rows.map(lambda column: column[..., room:])
        self._write(rows, None if codes is None else codes[room:], chunk, 0, hard)
        self._buffers[kind] = _Buffer((*buffer.chunks, chunk), length - room)

    def copy_of(self, rows: Rows) -> StoredRows:
        """The rows, in a chunk of their own that the caller keeps."""
        chunk = self._chunk(rows, _Kind(rows.scores.dtype, rows.weighted), rows.scores.shape[-1])
        self.accumulator.store(rows, chunk, 0)
        return chunk

    def rows(self) -> list[StoredRows]:
        """Views of all the stored rows. Later updates leave them as they are."""
        names = self._vocabulary.names()
        return [
            replace(piece, names=names) if kind.is_named else piece
            for kind, buffer in self._buffers.items()
            for piece in buffer.pieces()
        ]

    def holds_enough_to_count(self, tasks: int) -> bool:
        """Counting is done seldom, as it waits for the device and adds to every group's table."""
        cells = tasks * sum(buffer.capacity - buffer.room for buffer in self._buffers.values())
        are_many = self._batches >= _FEWEST_BATCHES or 4 * cells >= self.backend.most_cells
        return are_many and cells >= max(_FEWEST_CELLS, sum(c.table.size for c in self.counted))

    def replace_rows(self, counted: list[Counted]) -> None:
        self.counted, self._buffers = counted, {}  # in one step
        self._vocabulary, self._batches = Vocabulary(), 0

    def clear(self) -> None:
        self.accumulator.clear(self.tables.values())
        self.replace_rows([])

    def _write(self, rows: Rows, codes: Column, chunk: StoredRows, offset: int, hard: bool) -> None:
        self.accumulator.store(rows, chunk, offset, hard)
        if chunk.keys is not None:
            self.accumulator.copy(codes, chunk.keys[offset : offset + codes.shape[0]])

    def _chunk(self, rows: Rows, kind: "_Kind", capacity: int) -> StoredRows:
        def column(dtype: Any) -> Array:
            return self.accumulator.zeros((*rows.tasks, capacity), dtype, rows.scores)

        name = narrow.NAMES.get(kind.scores)
        scores = column(keys.UNSIGNED[kind.scores.itemsize] if name else kind.scores)
        weights = column(np.float64) if kind.weighted else None
        codes = None if kind.keys is None else self.accumulator.zeros((capacity,), kind.keys)
        return StoredRows(column(np.int8), scores, weights, name, codes)


class _Kind(NamedTuple):
    """What rows must have in common to share a chunk."""

    scores: np.dtype
    weighted: bool
    keys: np.dtype | None = None
    is_named: bool = False


class _Buffer(NamedTuple):
    """Chunks of rows of one type. All are full but the last, of which `used` rows are."""

    chunks: tuple[StoredRows, ...]
    used: int

    def pieces(self) -> list[StoredRows]:
        return [*self.chunks[:-1], *(chunk[..., : self.used] for chunk in self.chunks[-1:])]

    @property
    def room(self) -> int:
        return self.chunks[-1].classes.shape[-1] - self.used if self.chunks else 0

    @property
    def capacity(self) -> int:
        return sum(chunk.classes.shape[-1] for chunk in self.chunks)


_EMPTY = _Buffer((), 0)
