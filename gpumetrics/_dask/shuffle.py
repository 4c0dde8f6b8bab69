"""The task graph that brings together the rows that must be sorted together.

Each chunk becomes a piece, and rounds of splitting and merging then bring each range to one task.
With groups, or with tasks that fit in a chunk, a range holds whole segments. A longer task is
divided into ranges of scores. Every task of the graph is a pure function, so Dask can redo what a
lost worker held, and can spill any piece to disk.
"""

import math
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

import dask
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from gpumetrics._backends.audit import Audit
from gpumetrics._dask.chunks import Band, Reader
from gpumetrics._dask.pieces import ScorePiece, SegmentPiece
from gpumetrics._metrics.arrays import Array, Result
from gpumetrics._metrics.group_keys import joined_keys
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._segments import Segments

Key: TypeAlias = tuple[str, int]
Fields: TypeAlias = Sequence[Array]

# Splitting each piece at most so many ways keeps the number of tasks from growing as a square.
MOST_WAYS = 64
_SAMPLES_PER_CHUNK = 256


class Reduction(NamedTuple):
    """How to find some arrays that have an entry for each segment."""

    of_segments: Callable[[Segments], Fields]
    of_window: Callable[[StoredCurve], Any]
    of_windows: Callable[[list[Any]], Fields]
    """The same for one task, from the results of its windows, the highest scores first."""


def reduce_segments(
    reduction: Reduction, reader: Reader, bands: list[Band], is_pooled: bool = False
) -> tuple[list[Array], Array | None]:
    """The arrays, in the shape of the tasks and groups, and the groups' keys.

    With `is_pooled`, all tasks' rows are one segment.
    """
    chunks = [chunk for band in bands for chunk in band.chunks]
    with ExitStack() as stack:
        spill = _Spill(None)
        if not hasattr(dask.base.get_scheduler(collections=chunks[:1]), "__self__"):
            parent = dask.config.get("temporary-directory", None)
            spill = _Spill(stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        graph = _Graph(spill)
        bands = [Band(slice(0, 1), chunks)] if is_pooled else bands
        counts = [len(chunks) if is_pooled else _ranges_per_task(reader, band) for band in bands]
        read = [
            [
                graph.add(
                    partial(_read_chunk, spill, reader, count > 0, is_pooled, number), chunk.key
                )
                for number, chunk in enumerate(band.chunks)
            ]
            for band, count in zip(bands, counts, strict=True)
        ]
        audits = [graph.add(getitem, chunk, 2) for of_band in read for chunk in of_band]
        checked = graph.add(reader.raise_on_faults, audits)
        each = [
            _reduce(graph, reduction, reader, *plan, checked)
            for plan in zip(bands, counts, read, strict=True)
        ]
        results = graph.compute(each, chunks)
    shape = () if is_pooled else reader.tasks
    if not reader.is_grouped:
        parts = [fields for of_band in results for fields, _ in of_band]
        return [
            np.concatenate(field, None).reshape(shape) for field in zip(*parts, strict=True)
        ], None
    keys, _ = joined_keys([found for _, found in results[0]])
    by_band = [_side_by_side(of_band) for of_band in results]
    return [np.concatenate(f).reshape(*shape, len(keys)) for f in zip(*by_band, strict=True)], keys


def _side_by_side(ranges: list[tuple[Fields, Array]]) -> list[Array]:
    """Each field for all groups, in the order of their keys, with the shape (tasks, groups)."""
    order = np.concatenate(joined_keys([keys for _, keys in ranges])[1]).argsort()
    filled = [fields for fields, keys in ranges if len(keys)] or [ranges[0][0]]
    return [
        np.concatenate(field, axis=1).take(order, axis=1) for field in zip(*filled, strict=True)
    ]


def _ranges_per_task(reader: Reader, band: Band) -> int:
    """Into how many ranges of scores each task is divided, or 0 if its segments stay whole."""
    tasks = band.tasks.stop - band.tasks.start
    is_whole = reader.is_grouped or (reader.tasks and 2 * tasks > len(band.chunks)) or not tasks
    return 0 if is_whole else len(band.chunks) // tasks


def _reduce(
    graph: "_Graph",
    reduction: Reduction,
    reader: Reader,
    band: Band,
    ranges_each: int,
    read: list[Key],
    checked: Key,
) -> list[Key]:
    """The tasks that each give the fields of some of a band's segments, and their keys."""

    def by_range(
        number: int, count: int, function: Callable[[Any], Any], cuts: Any = None
    ) -> list[Key]:
        pieces, samples = (
            [graph.add(_item, chunk, part, number) for chunk in read] for part in (0, 1)
        )
        chosen = graph.add(partial(_choose_cuts, count, cuts), samples, checked)
        ranges = graph.partition(pieces, chosen, 0, count)
        return [
            graph.add(partial(_apply, graph.spill, function), parts, chosen) for parts in ranges
        ]

    tasks = band.tasks.stop - band.tasks.start
    if ranges_each:
        each = [by_range(task, ranges_each, reduction.of_window)[::-1] for task in range(tasks)]
        return [graph.add(partial(_of_windows, reduction), windows) for windows in each]
    of_segments = partial(_of_segments, reduction)
    if reader.is_grouped:
        return by_range(0, len(read), of_segments)
    count = max(min(tasks, len(read)), 1)
    return by_range(0, count, of_segments, np.arange(1, count) * tasks // count)


@dataclass(frozen=True)
class _Spill:
    """Where pieces wait. A cluster spills by itself, but Dask's local schedulers need a folder."""

    folder: str | None

    def put(self, piece: Any) -> Any:
        if self.folder is None:
            return piece
        handle, path = tempfile.mkstemp(dir=self.folder)
        with open(handle, "wb") as file:
            pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
        return path

    def take(self, held: Any) -> Any:
        if self.folder is None:
            return held
        with open(held, "rb") as file:
            piece = pickle.load(file)
        os.remove(held)
        return piece


class _Graph:
    def __init__(self, spill: _Spill) -> None:
        self.spill = spill
        self._token = uuid.uuid4().hex
        self._tasks: dict[Key, Any] = {}

    def add(self, function: Any, *arguments: Any) -> Key:
        name = getattr(function, "func", function).__name__.strip("_")
        key = sys.intern(f"{name}-{self._token}"), len(self._tasks)
        self._tasks[key] = (function, *arguments)
        return key

    def partition(self, pieces: list[Key], cuts: Key, first: int, stop: int) -> list[list[Key]]:
        """The pieces of each range from `first` to `stop`, given pieces that span just those."""
        count = stop - first
        if count == 1:
            return [pieces]
        rounds = math.ceil(math.log(count, MOST_WAYS))
        ways = min(math.ceil(count ** (1 / rounds)), count)
        edges = [first + count * way // ways for way in range(ways + 1)]
        split = partial(_split, self.spill, [edge - 1 for edge in edges[1:-1]])
        splits = [self.add(split, piece, cuts) for piece in pieces]
        ranges = []
        for way, (low, high) in enumerate(pairwise(edges)):
            parts = [self.add(getitem, each, way) for each in splits]
            if (groups := high - low) > 1:
                # Chunks are dealt out in turn, since in sorted data neighbours hold like scores.
                joined = partial(_merge, self.spill)
                parts = [self.add(joined, parts[group::groups]) for group in range(groups)]
            ranges += self.partition(parts, cuts, low, high)
        return ranges

    def compute(self, keys: list[list[Key]], dependencies: list[Any]) -> Any:
        last = self.add(list, keys)
        graph = HighLevelGraph.from_collections(last[0], self._tasks, dependencies)
        return Delayed(last, graph, layer=last[0]).compute()


def _read_chunk(
    spill: _Spill,
    reader: Reader,
    by_score: bool,
    is_pooled: bool,
    number: int,
    chunk: dict[str, Any],
) -> tuple[list[Any], list[tuple[Array, int]], Audit]:
    """The chunk's pieces, a sample of each, and its audit."""
    batch, pieces = reader.batch(chunk), list[Any]()
    if by_score:
        audit, rows = batch.host_audit or Audit(), batch.pooled_rows() if is_pooled else batch.rows
        for task in map(rows.task, range(math.prod(rows.tasks))):
            pieces.append(
                ScorePiece.of(batch.backend.curve(task, audit), batch.backend.device is not None)
            )
    else:
        piece, audit = SegmentPiece.of(batch, number)
        pieces.append(piece)
    # Evenly spaced samples of like chunks would bunch up. The seed keeps the task pure.
    rng = np.random.default_rng(number)
    samples = [piece.sample(rng, _SAMPLES_PER_CHUNK) for piece in pieces]
    return list(map(spill.put, pieces)), samples, audit


def _item(read: tuple[Any, ...], part: int, number: int) -> Any:
    return read[part][number]


def _choose_cuts(
    count: int, given: Array | None, samples: list[tuple[Array, int]], _: None
) -> Array:
    """Ascending values that share the entries evenly among so many ranges, unless `given`."""
    filled = [(values, entries) for values, entries in samples if entries]
    if given is not None or not filled:
        return np.zeros(count - 1) if given is None else given
    values, places = joined_keys([values for values, _ in filled])
    shares = [np.full(len(sample), entries / len(sample)) for sample, entries in filled]
    reached = np.bincount(np.concatenate(places), np.concatenate(shares)).cumsum()
    wanted = np.linspace(0, reached[-1], count, endpoint=False)[1:]
    return values[reached.searchsorted(wanted, "right")]


def _split(spill: _Spill, which: list[int], held: Any, cuts: Array) -> list[Any]:
    return [spill.put(part) for part in spill.take(held).split(cuts[which])]


def _merge(spill: _Spill, held: list[Any]) -> Any:
    pieces = list(map(spill.take, held))
    return spill.put(pieces[0].merged(pieces))


def _apply(spill: _Spill, function: Callable[[Any], Result], held: list[Any], _: Array) -> Result:
    """The cuts are passed so that it waits for the audit, even where nothing is split."""
    pieces = list(map(spill.take, held))
    return function(pieces[0].opened(pieces))


def _of_segments(reduction: Reduction, segments: Segments) -> tuple[Fields, Array | None]:
    batch = segments.batch
    return [field.reshape(batch.shape) for field in reduction.of_segments(segments)], batch.keys


def _of_windows(reduction: Reduction, results: list[Any]) -> tuple[Fields, None]:
    return reduction.of_windows(results), None
