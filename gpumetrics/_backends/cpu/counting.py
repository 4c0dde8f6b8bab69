"""Counting rows into a table of (bin, class) cells."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.screening import Block, count_true, screen, screen_in_threads
from gpumetrics._backends.protocol import Bins, Rows
from gpumetrics._metrics.arrays import Array
from gpumetrics._threads import threads_for

# All threads' temporaries together stay under this, however many rows there are.
SCRATCH_BYTES = 12_000_000
_SCRATCH_PER_ROW = 64
# No input this short is cut into blocks.
SHORTEST_BLOCK = 1 << 14

Counter: TypeAlias = Callable[[Block, Array], None]
"""Adds a block to a table."""


def count_into(table: Array, rows: Rows, bins: Bins, audit: Audit) -> None:
    """Add rows to the table, which has a leading axis if they have tasks."""
    scores = rows.scores
    if scores.ndim == 2:
        for task, task_table in enumerate(table):
            count_into(task_table, rows.task(task), bins, audit)
        return
    counter = _counter(bins, scores.dtype)
    if len(scores) <= SHORTEST_BLOCK:
        counter(screen(rows, audit, bins is None), table)
        return

    def count_share(blocks: Iterator[tuple[int, Block]]) -> Array:
        share = np.zeros_like(table)
        for _, block in blocks:
            counter(block, share)
        return share

    size = SCRATCH_BYTES // _SCRATCH_PER_ROW // max(threads_for(len(scores)), 2)
    if not isinstance(bins, np.dtype):
        size = max(size, 4 * len(table))  # each block pays for every threshold
    # Longer blocks pass the GIL around less, and comparing in place needs few temporaries.
    clean_blocks = 8 if len(table) == 2 and _is_read_in_place(rows) else 1
    for share in screen_in_threads(rows, audit, size, count_share, bins is None, clean_blocks):
        with np.errstate(over="ignore"):
            table += share


def _is_read_in_place(rows: Rows) -> bool:
    plain = (c.flags.c_contiguous and c.itemsize != 2 for c in (rows.labels, rows.scores))
    return rows.weights is None and rows.where is None and all(plain)


@lru_cache(8)
def _counter(bins: Bins, dtype: np.dtype) -> Counter:
    if bins is None:
        return partial(_count_at_cut, None)
    if isinstance(bins, np.dtype):
        return _count_values
    cuts = bins.cuts(dtype)
    if len(cuts) == 1:
        return partial(_count_at_cut, cuts.reshape(()))
    return partial(_count_between_cuts, cuts)


def _count_at_cut(cut: Array | None, block: Block, table: Array) -> None:
    positive, scores, weights = block
    flagged = scores if cut is None else keys.widen(scores) >= cut
    if weights is not None:
        _add_rows(table, flagged.astype(np.uint8), positive, weights)
        return
    tp = int(count_true(flagged & positive))
    fp = int(count_true(flagged)) - tp
    fn = int(count_true(positive)) - tp
    cells = table.data  # a memoryview sets an element in half the time
    cells[0, 0] += len(positive) - tp - fp - fn
    cells[0, 1] += fn
    cells[1, 0] += fp
    cells[1, 1] += tp


def _count_between_cuts(cuts: Array, block: Block, table: Array) -> None:
    """Sort the block and look the cuts up in it: far faster than a search for each row."""
    positive, scores, weights = block
    scores = keys.widen(scores)
    if weights is not None:
        order = scores.argsort()
        bins = np.arange(len(cuts) + 1).repeat(_bin_sizes(scores.take(order), cuts))
        _add_rows(table, bins, positive.take(order), weights.take(order))
        return
    for label, members in enumerate((~positive, positive)):
        own = scores.compress(members)
        own.sort()
        table[: len(cuts) + 1, label] += _bin_sizes(own, cuts)


def _count_values(block: Block, table: Array) -> None:
    positive, scores, weights = block
    _add_rows(table, keys.encode(scores).astype(np.intp), positive, weights)


def _bin_sizes(ascending: Array, cuts: Array) -> Array:
    edges = np.concatenate(([0], ascending.searchsorted(cuts), [len(ascending)]))
    return edges[1:] - edges[:-1]


def _add_rows(table: Array, bins: Array, positive: Array, weights: Array | None) -> None:
    """Add each row to its cell. `bins` is used up."""
    bins += bins
    bins += positive
    amounts = 1 if weights is None else weights.astype(np.float64, copy=False)
    with np.errstate(over="ignore"):
        np.add.at(table.reshape(-1), bins.astype(np.intp, copy=False), amounts)
