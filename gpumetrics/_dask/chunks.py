"""Lining up the chunks of Dask arrays and data frames, and reading each as a `Batch`."""

import math
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import host_backend
from gpumetrics._inputs.faults import count_shared_once, raise_on_faults
from gpumetrics._inputs.groups import read_keys
from gpumetrics._inputs.names import is_named, key_names, task_names
from gpumetrics._inputs.rows import Batch
from gpumetrics._inputs.shapes import Axis, Layout
from gpumetrics._metrics.names import Names


class Band(NamedTuple):
    """Some tasks, by their flat positions, and a Delayed dict of columns for each chunk of rows."""

    tasks: slice
    chunks: list[Any]


@dataclass(frozen=True)
class Reader:
    """All that a worker needs to read a chunk, and to judge the audits of all."""

    options: dict[str, Any]
    tasks: tuple[int, ...]
    names: Names
    is_grouped: bool
    shared: tuple[bool, bool]
    """Whether the tasks share their labels, and their weights."""

    def batch(self, chunk: dict[str, Any], **more: Any) -> Batch:
        absent: dict[str, Any] = {"sample_weight": None, "where": None}
        unused: dict[str, Any] = {} if self.is_grouped else {"groups": None}
        return Batch(**(absent | chunk | unused), **self.options, **more)

    def raise_on_faults(self, audits: list[Audit]) -> None:
        total = Audit()
        for audit in audits:
            total.add(audit)
        count_shared_once(total, math.prod(self.tasks), *self.shared)
        raise_on_faults(total, self.options["pos_label"], self.options["nan_policy"] == "omit")


def aligned(
    columns: dict[str, Any], axis: Axis, options: dict[str, Any]
) -> tuple[Reader, list[Band]]:
    """The chunks of the columns that are not None, paired row for row."""
    given = {name: column for name, column in columns.items() if column is not None}
    if not any(map(dask.is_dask_collection, given.values())):
        raise TypeError(
            "gpumetrics.dask takes Dask arrays or data-frame columns. For data in memory, use "
            "the function of the same name in gpumetrics."
        )
    # A Dask frame's empty sample has its names, and an xarray has its own.
    samples = {
        name: column._meta if _is_frame(column) else column for name, column in given.items()
    }
    keys, scores = samples.pop("groups", None), samples.pop("y_score")
    first = given["y_score"]
    are_frames = all(_is_frame(c) and c.npartitions == first.npartitions for c in given.values())
    if are_frames and axis in (None, 0, -scores.ndim):
        layout, shapes = (
            Layout((2, *scores.shape[1:]), axis),
            {n: c.shape for n, c in samples.items()},
        )
        bands, axis = [Band(slice(0, math.prod(layout.tasks)), _partitions(given))], axis and 0
    else:
        layout, arrays = _aligned_arrays(given, axis)
        shapes = {name: array.shape for name, array in arrays.items()}
        bands, axis = _bands(arrays), -1 if layout.tasks else None
    names = task_names(scores, layout, **samples) | key_names(keys)
    labels, weights = (len(shapes.get(name, ())) == 1 for name in ("y_true", "sample_weight"))
    return Reader(
        options | {"axis": axis}, layout.tasks, names, keys is not None, (labels, weights)
    ), bands


def _pack(*chunks: Any, names: list[str]) -> dict[str, Any]:
    return dict(zip(names, chunks, strict=True))


def _is_frame(column: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(column, frames.Series | frames.DataFrame)


def _partitions(columns: dict[str, Any]) -> list[Any]:
    """All columns go into one expression, since Dask may partition those of several differently."""
    first, *others = columns.values()
    packed = first.map_partitions(
        _pack, *others, names=list(columns), meta=(None, object), enforce_metadata=False
    )
    # Simplifying drops the unused columns. Dask's later steps would merge the partitions of one
    # column's read and not of another's, and even this one may repeat a shuffle for each column.
    partitions = packed.simplify().to_delayed(optimize_graph=False)
    if len(_disk_shuffles(partitions[0])) > 1:
        as_written = packed.to_delayed(optimize_graph=False)
        if len(_disk_shuffles(as_written[0])) < len(_disk_shuffles(partitions[0])):
            return list(as_written)
    return list(partitions)


def _disk_shuffles(collection: Any) -> frozenset[Any]:
    """Their names. Each run of one gives its rows in another order."""
    names = {key[0] for key in collection.dask if isinstance(key, tuple)}
    return frozenset(name for name in names if key_split(name) == "diskshuffle")


def _as_array(column: Any, is_key: bool) -> Any:
    if is_key and _is_frame(column) and key_names(column._meta):
        column = column.map_partitions(_as_tuples, meta=(None, object), enforce_metadata=False)
    if _is_frame(column):
        is_pandas_own = column.ndim == 1 and not isinstance(column.dtype, np.dtype)
        return (column.astype(object) if is_pandas_own else column).to_dask_array()
    if dask.is_dask_collection(column):
        return column.data if is_named(column) else column
    if is_key and not hasattr(column, "__array_function__"):
        column = _as_keys(column)
    if not hasattr(column, "__array_function__"):
        column = np.asarray(column)
    return da.from_array(column, chunks=-1, name=False)


def _as_keys(groups: Any) -> Any:
    """Keys of any kind as one array."""
    codes, names = read_keys(groups, len(groups), host_backend())
    return host_backend().array(codes) if names is None else names[codes]


def _as_tuples(frame: Any) -> Any:
    return sys.modules["pandas"].Series(_as_keys(frame), frame.index, object)


def _aligned_arrays(columns: dict[str, Any], axis: Axis) -> tuple[Layout, dict[str, Any]]:
    """Arrays of the shape `(rows,)` or `(tasks, rows)`, in like chunks."""
    arrays = {name: _as_array(column, name == "groups") for name, column in columns.items()}
    if len(set(map(_disk_shuffles, arrays.values()))) > 1:
        raise ValueError(
            "These columns do not come from one run of Dask's disk shuffle, as after set_index or "
            "merge, so their rows would be in different orders. Pass the columns of one frame as "
            "they are, without .values, or call .persist() on the frame first."
        )
    are_unsized = all(array.ndim == 1 and math.isnan(array.size) for array in arrays.values())
    if are_unsized and len({array.numblocks for array in arrays.values()}) == 1:
        return Layout((0,), axis), arrays  # each chunk's lengths are checked when it is read
    sized = {
        n: a.copy().compute_chunk_sizes() if math.isnan(a.size) else a for n, a in arrays.items()
    }
    layout = Layout(sized["y_score"].shape, axis)
    flat = {name: layout.align(array, name) for name, array in sized.items()}
    if "groups" in flat and flat["groups"].ndim > 1:
        raise ValueError("groups must have one key for each row, which all tasks share.")
    finest = max(flat.values(), key=lambda array: array.numblocks[-1]).chunks[-1]
    chunks = *flat["y_score"].chunks[:-1], finest
    return layout, {name: array.rechunk(chunks[-array.ndim :]) for name, array in flat.items()}


def _bands(arrays: dict[str, Any]) -> list[Band]:
    blocks = [np.atleast_2d(array.to_delayed(optimize_graph=False)) for array in arrays.values()]
    bands, first = [], 0
    for band, count in enumerate(
        arrays["y_score"].chunks[0] if arrays["y_score"].ndim > 1 else [1]
    ):
        columns = (each[band if len(each) > 1 else 0] for each in blocks)
        chunks = [
            dask.delayed(_pack)(*chunk, names=list(arrays)) for chunk in zip(*columns, strict=True)
        ]
        bands.append(Band(slice(first, first + count), chunks))
        first += count
    return bands
