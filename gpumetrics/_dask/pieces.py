"""The two kinds of piece that a shuffle splits and merges.

A `ScorePiece` holds part of one long task, and splits at any score. A `SegmentPiece` holds parts
of many tasks or groups, and splits only between those.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import choose_backend
from gpumetrics._backends.protocol import Rows, StoredRows
from gpumetrics._backends.rowwise import repeated_indices
from gpumetrics._inputs.rows import Batch
from gpumetrics._meters.contents import segments_of
from gpumetrics._meters.device_state import DeviceState
from gpumetrics._meters.state import State
from gpumetrics._metrics.arrays import Array, to_host
from gpumetrics._metrics.group_keys import joined_keys
from gpumetrics._metrics.ragged import bounds_of
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._segments import Segments


@dataclass
class ScorePiece:
    """One entry for each distinct score and class, so a score in most rows takes no room.

    `above` and `below` hold the positives and negatives of the same source that lie outside the
    piece's range of scores. Merged over all sources, they place it on the whole curve.
    """

    scores: Array
    """Ascending."""
    positive: Array
    masses: Array
    """Counts, in the smallest unsigned type that holds them, or float64 weights."""
    above: Array
    below: Array
    on_gpu: bool

    @classmethod
    def of(cls, curve: StoredCurve, on_gpu: bool) -> ScorePiece:
        curve = curve.to_numpy()
        tp, fp = curve.tp[::-1], curve.fp[::-1]
        cells = np.stack([fp[:-1] - fp[1:], tp[:-1] - tp[1:]], axis=1).reshape(-1)
        entries = np.flatnonzero(cells > 0)
        masses = cells.take(entries)
        if masses.dtype.kind == "i":
            masses = masses.astype(np.min_scalar_type(masses.max(initial=1)))
        scores, positive = curve.thresholds[::-1][entries >> 1], (entries & 1).astype(bool)
        nothing = np.zeros(2, tp.dtype)
        return cls(scores, positive, masses, nothing, nothing, on_gpu)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Array, int]:
        """Some values at which it could be split, and how many entries they stand for."""
        return rng.choice(self.scores, min(len(self.scores), count)), len(self.scores)

    @staticmethod
    def merged(pieces: list[ScorePiece]) -> ScorePiece:
        """One piece for several of the same range."""
        merged = ScorePiece.of(_joint_curve(pieces), any(piece.on_gpu for piece in pieces))
        merged.above, merged.below = _outside(pieces)
        return merged

    @staticmethod
    def opened(pieces: list[ScorePiece]) -> StoredCurve:
        """The whole curve's stretch over one range, given all that range's pieces."""
        return _joint_curve(pieces).within(*(outside.tolist() for outside in _outside(pieces)))

    def totals(self) -> Array:
        """The piece's own positives and negatives."""
        classes = self.positive, ~self.positive
        return np.array(
            [self.masses.compress(rows).sum(dtype=self.above.dtype) for rows in classes]
        )

    def split(self, cuts: Array) -> list[ScorePiece]:
        """One more piece than there are ascending cuts. A score at a cut goes above it."""
        edges = [0, *self.scores.searchsorted(cuts), len(self.scores)]
        parts = [self._copy(slice(start, stop)) for start, stop in pairwise(edges)]
        totals = np.array([part.totals() for part in parts])
        for index, part in enumerate(parts):
            part.below = self.below + totals[:index].sum(axis=0)
            part.above = self.above + totals[index + 1 :].sum(axis=0)
        return parts

    def _copy(self, entries: slice) -> ScorePiece:
        # A view would keep the whole piece alive.
        columns = (column[entries].copy() for column in (self.scores, self.positive, self.masses))
        return ScorePiece(*columns, self.above, self.below, self.on_gpu)  # type: ignore[call-arg]

    def __sizeof__(self) -> int:
        """Dask spills by this."""
        return int(self.scores.nbytes + self.positive.nbytes + self.masses.nbytes)


def _outside(pieces: list[ScorePiece]) -> tuple[Array, Array]:
    return sum(piece.above for piece in pieces), sum(piece.below for piece in pieces)


def _joint_curve(pieces: list[ScorePiece]) -> StoredCurve:
    pieces = [piece for piece in pieces if len(piece.scores)] or pieces  # an empty one has no type
    masses = np.concatenate([piece.masses for piece in pieces])
    counted = masses.dtype.kind == "u"
    rows = Rows(
        np.concatenate([piece.positive for piece in pieces]),
        np.concatenate([piece.scores for piece in pieces]),
        None if counted and masses.max(initial=1) == 1 else masses,
    )
    backend = choose_backend(rows.scores, "cupy" if any(p.on_gpu for p in pieces) else "numpy")
    curve = backend.curve(rows, Audit())
    return curve.with_integer_counts() if counted and rows.weights is not None else curve


class _Run(NamedTuple):
    """The rows of one chunk, with the shape (tasks, rows). With groups they are in their order."""

    chunk: int
    rows: StoredRows
    keys: Array | None
    sizes: Array
    first_task: int = 0


@dataclass
class SegmentPiece:
    runs: list[_Run]
    on_gpu: bool

    @classmethod
    def of(cls, batch: Batch, chunk: int) -> tuple[SegmentPiece, Audit]:
        backend, rows, groups = batch.backend, batch.rows, batch.rows.groups
        state = DeviceState(backend)
        scores = rows.scores if rows.tasks else rows.scores.reshape((1, rows.scores.shape[0]))
        stored = state.copy_of(replace(rows, scores=scores, groups=None))
        with state.accumulator.settled():
            audit = state.accumulator.audit()
            stored = (stored if groups is None else stored[:, groups.order()]).map(to_host)
        audit.add(batch.host_audit or Audit())
        run = _Run(chunk, stored, batch.keys, groups and groups.sizes)
        return cls([run], backend.device is not None), audit

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Array, int]:
        """The keys of some rows, and how many rows they stand for."""
        ((_, rows, keys, sizes, _),) = self.runs
        if keys is None:
            return np.zeros(0), 0
        length = rows.classes.shape[1]
        places = rng.integers(max(length, 1), size=min(length, count))
        return keys[sizes.cumsum().searchsorted(places, "right")], length

    def split(self, cuts: Array) -> list[SegmentPiece]:
        """One more piece than there are cuts, which are keys, or without groups task numbers."""
        each = zip(*(_split(run, cuts) for run in self.runs), strict=True)
        return [SegmentPiece(list(runs), self.on_gpu) for runs in each]

    @staticmethod
    def merged(pieces: list[SegmentPiece]) -> SegmentPiece:
        runs = [run for piece in pieces for run in piece.runs]
        return SegmentPiece(runs, any(piece.on_gpu for piece in pieces))

    @staticmethod
    def opened(pieces: list[SegmentPiece]) -> Segments:
        """Whole segments, whose rows keep their order so that weights add up as in memory."""
        piece = SegmentPiece.merged(pieces)
        runs = sorted(piece.runs, key=lambda run: run.chunk)
        rows = [
            run.rows
            if run.keys is None
            else replace(run.rows, keys=repeated_indices(run.sizes), names=run.keys)
            for run in runs
        ]
        filled = [one for one in rows if one.classes.size] or rows[:1]  # an empty one has no type
        state = State(
            tasks=(len(rows[0].classes),), rows=filled, is_grouped=runs[0].keys is not None
        )
        return segments_of(choose_backend(np.empty(0), "cupy" if piece.on_gpu else "numpy"), state)

    def __sizeof__(self) -> int:
        return sum(c.nbytes for run in self.runs for c in run.rows.columns if c is not None)


def _split(run: _Run, cuts: Array) -> list[_Run]:
    # A view would keep the whole run alive.
    if run.keys is None:
        tasks = pairwise([0, *(cuts - run.first_task).tolist(), len(run.rows.classes)])
        return [
            run._replace(rows=run.rows[a:b].map(np.copy), first_task=run.first_task + a)
            for a, b in tasks
        ]
    _, (own, at_cuts) = joined_keys([run.keys, cuts])
    groups, starts = [0, *own.searchsorted(at_cuts), len(own)], bounds_of(run.sizes)
    return [
        _Run(
            run.chunk,
            run.rows[:, starts[a] : starts[b]].map(np.copy),
            run.keys[a:b].copy(),
            run.sizes[a:b].copy(),
        )
        for a, b in pairwise(groups)
    ]
