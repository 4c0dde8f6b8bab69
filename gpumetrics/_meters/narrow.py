"""8-bit and 16-bit scores, which a meter holds as rows or as a histogram, whichever is smaller."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.choice import host_backend
from gpumetrics._backends.histogram import Histogram
from gpumetrics._backends.protocol import StoredRows
from gpumetrics._meters.grouped import with_joint_keys
from gpumetrics._meters.state import State, TableKey
from gpumetrics._metrics.arrays import Array

DTYPES = {name: np.dtype(name) for name in ("int8", "uint8", "int16", "uint16", "float16")}
DTYPES["bfloat16"] = keys.BFLOAT16
NAMES = {dtype: name for name, dtype in DTYPES.items()}
HISTOGRAMS = {dtype: Histogram(dtype) for dtype in NAMES}
# Pieces of rows are joined past this many, since each merge takes time for every piece.
_MOST_PIECES = 64


@cache
def most_rows(key: TableKey) -> int:
    """So many of a task's rows take as much room as its histogram."""
    name, weighted = key
    row_bytes = 1 + DTYPES[name].itemsize + 8 * weighted
    return 8 * math.prod(HISTOGRAMS[DTYPES[name]].shape) // row_bytes


@cache
def value_by_bits(name: str) -> Array:
    dtype = DTYPES[name]
    with np.errstate(invalid="ignore"):  # signalling NaNs are among them
        return keys.widen(
            np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
        )


def folded(state: State) -> State:
    """The same host state, with histograms for rows that have outgrown them or have one already."""
    for key in {piece.kind for piece in state.rows if piece.narrow and piece.keys is None}:
        pieces = [piece for piece in state.rows if piece.kind == key]
        others = [piece for piece in state.rows if piece.kind != key]
        if key in state.tables or sum(p.classes.shape[-1] for p in pieces) > most_rows(key):
            table = (
                host_backend()
                .accumulator()
                .fold(pieces, HISTOGRAMS[DTYPES[key[0]]], state.tables.get(key))
            )
            state = replace(state, tables=state.tables | {key: table}, rows=others)
        elif len(pieces) > _MOST_PIECES:
            state = replace(state, rows=[*others, StoredRows.joined(pieces, host_backend().joined)])
    return state


def smallest(state: State) -> State:
    """The same host state, with one piece of rows for each type, or else its histogram."""
    state = folded(state)
    tables, rows = {}, list(state.rows)
    for key, table in state.tables.items():
        if key[0] in DTYPES and _most_rows_in(table, key[1]) <= most_rows(key):
            rows.append(as_rows(table, key[0], key[1]))
        else:
            tables[key] = table
    kinds = dict.fromkeys(piece.kind for piece in rows)
    rows = with_joint_keys(host_backend(), rows) if state.is_grouped else rows
    rows = [
        StoredRows.joined([piece for piece in rows if piece.kind == kind], host_backend().joined)
        for kind in kinds
    ]
    return replace(state, tables=tables, rows=rows)


def _most_rows_in(table: Array, are_cells: bool) -> int:
    tasks = table.reshape(-1, table.shape[-2] * 2)
    return int((np.count_nonzero(tasks, axis=1) if are_cells else tasks.sum(axis=1)).max())


def as_rows(table: Array, name: str, weighted: bool) -> StoredRows:
    """A histogram's rows. If they are to be `weighted`, each cell is just one."""
    tasks, dtype = table.reshape(-1, table.shape[-2] * 2), DTYPES[name]
    shape = len(tasks), _most_rows_in(table, weighted)
    bits = keys.UNSIGNED[dtype.itemsize]
    weights = np.zeros(shape) if weighted else None
    rows = StoredRows(np.full(shape, -1, np.int8), np.zeros(shape, bits), weights, name)
    for task, masses in enumerate(tasks):
        cells = np.flatnonzero(masses != 0)
        if weights is None:
            cells = cells.repeat(masses[cells])
        else:
            weights[task, : len(cells)] = masses[cells]
        rows.classes[task, : len(cells)] = cells & 1
        rows.scores[task, : len(cells)] = keys.decode(cells >> 1, dtype).view(bits)
    return rows if table.ndim == 3 else rows[0]
