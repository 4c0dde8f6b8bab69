"""Bringing together rows and tables that came with different keys."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpumetrics._backends.protocol import Backend, StoredRows
from gpumetrics._inputs.arrays import adopt
from gpumetrics._inputs.groups import RowKeys
from gpumetrics._meters.state import Counted
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.group_keys import joined_keys, plain_keys, simplest


class Vocabulary:
    """A number for each key that is no number itself, in the order in which they came."""

    def __init__(self) -> None:
        self._entries: dict[Any, tuple[int, Any]] = {}

    def numbers(self, keys: RowKeys) -> Array:
        entries, named = self._entries, zip(plain_keys(keys.names), keys.names, strict=True)  # type: ignore[arg-type]
        numbers = [entries.setdefault(plain, (len(entries), key))[0] for plain, key in named]
        return np.array(numbers, np.uint32)[keys.codes]

    def names(self) -> Array:
        return simplest(np.fromiter((key for _, key in self._entries.values()), object))


def with_joint_keys(backend: Backend, pieces: list[StoredRows]) -> list[StoredRows]:
    """Inside the backend's scope: its rows, with keys of one type that sort as their names do."""
    if all(p.names is None and p.keys.dtype == pieces[0].keys.dtype for p in pieces):  # type: ignore[union-attr]
        return pieces

    def numbered(piece: StoredRows) -> StoredRows:
        if piece.names is not None:
            return piece
        groups = backend.group(adopt(piece.keys, "")[0], counting=True)
        return replace(piece, keys=groups.numbers(), names=groups.codes)

    pieces = list(map(numbered, pieces))
    vocabularies = {id(piece.names): piece.names for piece in pieces}
    names, places = joined_keys(list(vocabularies.values()))
    dtype = np.min_scalar_type(len(names))
    numbers = {
        v: backend.bring(at.astype(dtype)) for v, at in zip(vocabularies, places, strict=True)
    }
    return [replace(p, keys=numbers[id(p.names)].take(p.keys), names=names) for p in pieces]


def summed(parts: list[Counted]) -> list[Counted]:
    """At most one part for several on the host: groups add up, and samples follow one another."""
    if len(parts) < 2:
        return parts
    tables, weighted = [part.table for part in parts], any(part.weighted for part in parts)
    if parts[0].keys is None:
        return [Counted(np.concatenate(tables), weighted)]
    keys, places = joined_keys([part.keys for part in parts])
    *tasks, _, bins, classes = tables[0].shape
    total = np.zeros((*tasks, len(keys), bins, classes), np.result_type(*tables))
    with np.errstate(over="ignore"):
        for table, at in zip(tables, places, strict=True):
            total[..., at, :, :] += table
    return [Counted(total, weighted, keys)]
