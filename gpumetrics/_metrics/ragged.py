"""Runs of any lengths that lie end to end in one array. `bounds` holds each start, then the end."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpumetrics._metrics.arrays import Array

# Runs shorter than this are read sooner from one running sum of integers than one by one.
_TINY = 24


class CurveBlock(NamedTuple):
    """Host curves: `tp` and `fp` hold one after another, each from its origin."""

    tp: Array
    fp: Array
    bounds: Array
    scores_at: Callable[[Array], Array]
    """From positions in `tp` that are no origins, to the scores there."""

    def totals(self) -> tuple[Array, Array]:
        """Each curve's last tp and fp."""
        lasts = self.bounds[1:] - 1
        return self.tp[lasts], self.fp[lasts]


def bounds_of(sizes: Array) -> Array:
    bounds = np.zeros(len(sizes) + 1, np.int64)
    sizes.astype(np.int64, copy=False).cumsum(out=bounds[1:])
    return bounds


def sizes_of(bounds: Array) -> Array:
    return bounds[1:] - bounds[:-1]


def spread(values: Array, bounds: Array) -> Array:
    """Each run's value at each of its places, or something that broadcasts to that."""
    return values if len(values) == 1 else values.repeat(sizes_of(bounds))


def ranges(starts: Array, sizes: Array) -> Array:
    """`range(start, start + size)` for each pair, end to end."""
    bounds = bounds_of(sizes)
    places = np.arange(bounds[-1])
    places += spread(starts - bounds[:-1], bounds)
    return places


def find(flags: Array, bounds: Array) -> tuple[Array, Array]:
    """The places that are true, and the bounds of each run's among those."""
    places = flags.nonzero()[0]
    is_tiny = len(flags) < _TINY * len(bounds)
    return places, bounds_of(flags).take(bounds) if is_tiny else places.searchsorted(bounds)


def sums_between(values: Array, starts: Array, stops: Array) -> Array:
    """The sum of each of some ascending ranges. It rounds as `areas.sum_of_products` does."""
    if values.dtype.kind != "f" and len(values) < 2 * _TINY * len(starts):
        running = bounds_of(values)  # if it overflows it wraps, and differences are still right
        return running.take(stops) - running.take(starts)
    sums = np.zeros(len(starts), np.float64 if values.dtype.kind == "f" else np.int64)
    if len(starts) == 1 and values.dtype.kind != "f":
        return np.add.reduce(values[starts[0] : stops[0]], keepdims=True, out=sums)
    filled = (starts < stops).nonzero()[0]
    if len(filled):
        edges = np.empty(2 * len(filled), np.intp)
        edges[::2], edges[1::2] = starts[filled], stops[filled]
        sums[filled] = np.add.reduceat(values[: edges[-1]], edges[:-1], dtype=sums.dtype)[::2]
    return sums


def matrices(bounds: Array) -> Iterator[tuple[slice, tuple[int, int]]]:
    """Where neighbouring runs of one length lie, and their shape as the rows of a matrix."""
    if len(bounds) == 2:
        yield slice(None), (1, bounds.item(1))
        return
    sizes = sizes_of(bounds)
    firsts = [0, *((sizes[1:] != sizes[:-1]).nonzero()[0] + 1).tolist(), len(sizes)]
    for (first, start), (last, stop) in pairwise(zip(firsts, bounds[firsts].tolist(), strict=True)):
        if stop > start:
            yield slice(start, stop), (last - first, (stop - start) // (last - first))


def by_size(sizes: Array) -> Array:
    """An order in which short runs of one length are neighbours."""
    return np.minimum(sizes, 0xFFFF).astype(np.uint16).argsort(kind="stable")  # a radix sort
