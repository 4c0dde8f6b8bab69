"""Rows in descending order of score, cut into stretches that are summed independently."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy import count_nonzero

from gpumetrics import _threads as threads
from gpumetrics._metrics.areas import Totals
from gpumetrics._metrics.arrays import Array, Result
from gpumetrics._metrics.curve import Curve
from gpumetrics._metrics.thresholds import comparison_dtype
from gpumetrics._metrics.windows import Window, WindowedCurve


class Stretch(ABC):
    """Sorted rows that share no score with any other stretch."""

    @abstractmethod
    def prepare(self) -> Totals:
        """The stretch's positives and negatives. This is called once, before the other methods."""

    @abstractmethod
    def row_keys(self) -> Array:
        """Something that differs between neighbouring rows exactly where their scores do."""

    @abstractmethod
    def sums(self, ends: Array) -> tuple[Array, Array]:
        """The positives and the negatives up to and including each of these rows."""

    @abstractmethod
    def scores(self, ends: Array) -> Array:
        """The scores of these rows."""

    def count_points(self) -> int:
        row_keys = self.row_keys()
        return 1 + int(count_nonzero(row_keys[1:] != row_keys[:-1]))

    def ends(self) -> Array:
        """The last row of each distinct score."""
        return last_of_each(self.row_keys())


def last_of_each(ordered: Array) -> Array:
    """Where each run of equal values ends."""
    is_end = np.empty(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_end[:-1])
    is_end[-1:] = True
    return is_end.nonzero()[0]


def at_ends(values: Array, ends: Array) -> Array:
    """The values of some ascending rows, which without ties are all of them."""
    return values if len(ends) == len(values) else values[ends]


def counts_at(positive: Array, ends: Array) -> tuple[Array, Array]:
    """`Stretch.sums`, from a 1 for each positive and a 0 for each negative."""
    tp = positive.astype(np.int64)
    tp = at_ends(tp.cumsum(out=tp), ends)
    fp = ends - tp
    fp += 1
    return tp, fp


def class_sums(gains: Array, losses: Array, sums: Array) -> Array:
    """The running weights of the positives and the negatives, as the parts of complex `sums`.

    A cumulative sum waits on each addition, so a complex one does both classes for one price.
    """
    sums.real, sums.imag = gains, losses
    with np.errstate(over="ignore", invalid="ignore"):
        return sums.cumsum(out=sums)


def cuts_between_ties(ascending: Array, block: int, payload_bits: int = 0) -> list[int]:
    """The bounds of pieces that no tie straddles. The lowest bits of words may not count.

    A piece is shorter than two blocks, or else is one long tie.
    """
    if len(ascending) <= block:
        return [0, len(ascending)] if len(ascending) else []
    lowest = highest = ascending[::block]
    if payload_bits:
        payload = ascending.dtype.type((1 << payload_bits) - 1)
        lowest, highest = lowest & ~payload, highest | payload
    starts, stops = ascending.searchsorted(lowest), ascending.searchsorted(highest, "right")
    return sorted({*starts.tolist(), *stops[stops - starts > block].tolist(), len(ascending)})


def pieces_between_ties(words: Array, block: int, payload_bits: int) -> list[Array]:
    return [words[slice(*own)] for own in pairwise(cuts_between_ties(words, block, payload_bits))]


class _Start(NamedTuple):
    stretch: Stretch
    tp: Any
    fp: Any


class Ranking(WindowedCurve):
    def __init__(
        self, stretches: list[Stretch], rows: int, dtype: np.dtype, mass: type[float]
    ) -> None:
        self._threads = threads.threads_for(rows)
        self._dtype = dtype
        self._mass = np.dtype(mass)
        totals = threads.parallel_map(lambda stretch: stretch.prepare(), stretches, self._threads)
        tp, fp = (list(accumulate((t[i] for t in totals), initial=mass())) for i in (0, 1))
        self._starts = list(map(_Start, stretches, tp, fp))
        super().__init__(Totals(tp[-1], fp[-1]))

    def _map_windows(
        self, function: Callable[[Window], Result], threaded: bool = True
    ) -> list[Result]:
        def apply(start: _Start) -> Result:
            stretch, ends = start.stretch, start.stretch.ends()
            tp, fp = np.empty((2, len(ends) + 1), self._mass)
            tp[0], fp[0] = start.tp, start.fp
            self._write_sums(start, ends, tp[1:], fp[1:])
            # The ends are found again, since the caller may keep this function of every window.
            return function(
                Window(tp, fp, lambda at: self._scores(stretch, stretch.ends()[at - 1]))
            )

        return threads.parallel_map(apply, self._starts, self._threads if threaded else 1)

    def whole(self) -> Curve:
        sizes = threads.parallel_map(
            lambda s: s.stretch.count_points(), self._starts, self._threads
        )
        thresholds = np.empty(sum(sizes), comparison_dtype(self._dtype))
        tp, fp = np.empty((2, len(thresholds) + 1), self._mass)
        tp[0] = fp[0] = 0

        def write(job: tuple[_Start, int]) -> None:
            start, first = job
            ends = start.stretch.ends()
            own = slice(first, first + len(ends))
            thresholds[own] = start.stretch.scores(ends)
            self._write_sums(start, ends, tp[1:][own], fp[1:][own])

        jobs = list(zip(self._starts, accumulate(sizes, initial=0), strict=False))
        threads.parallel_map(write, jobs, self._threads)
        return Curve(thresholds, tp, fp)

    def _scores(self, stretch: Stretch, ends: Array) -> Array:
        return stretch.scores(ends).astype(comparison_dtype(self._dtype), copy=False)

    def _write_sums(self, start: _Start, ends: Array, tp: Array, fp: Array) -> None:
        own_tp, own_fp = start.stretch.sums(ends)
        np.add(own_tp, start.tp, out=tp)
        np.add(own_fp, start.fp, out=fp)
