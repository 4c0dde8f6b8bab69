"""Counting rows into a table of (bin, class) cells."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy import count_nonzero

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.screening import Block, screen, screen_in_threads
from gpumetrics._backends.protocol import Bins, Rows
from gpumetrics._metrics.arrays import Array

# Rows per block. Comparing makes a few bytes a row of temporaries, and binning a few dozen.
COMPARING_BLOCK = 1 << 18
BINNING_BLOCK = 1 << 15

Counter: TypeAlias = Callable[[Block, Array, Array], None]
"""Adds a block to a table, given the cuts."""


def count_into(table: Array, rows: Rows, bins: Bins, audit: Audit) -> None:
    """Add rows to the table, which has a leading axis if they have tasks."""
    if rows.scores.ndim == 2:
        for task, task_table in enumerate(table):
            count_into(task_table, rows.task(task), bins, audit)
        return

    hard = bins is None
    cuts = None if bins is None or isinstance(bins, np.dtype) else bins.cuts(rows.scores.dtype)
    counter: Counter
    if hard or (cuts is not None and len(cuts) == 1):
        counter = _count_at_cut
    else:
        counter = _count_values if cuts is None else _count_between_cuts
    if counter is _count_at_cut and rows.weights is None:
        size = COMPARING_BLOCK if rows.where is None else 2 * BINNING_BLOCK
    else:
        # Each block pays for every cut, so blocks must be longer than the cuts are many.
        size = BINNING_BLOCK if cuts is None else max(BINNING_BLOCK, 4 * len(cuts))
    if len(rows.scores) <= size:
        counter(screen(rows, audit, hard), cuts, table)
        return

    def count_share(blocks: Iterator[tuple[int, Block]]) -> Array:
        share = np.zeros_like(table)
        for _, block in blocks:
            counter(block, cuts, share)
        return share

    for share in screen_in_threads(rows, audit, size, count_share, hard):
        with np.errstate(over="ignore"):
            table += share


def _count_at_cut(block: Block, cuts: Array, table: Array) -> None:
    positive, scores, weights = block
    flagged = scores if cuts is None else keys.widen(scores) >= cuts[0]
    if weights is not None:
        _add_rows(table, flagged.astype(np.uint8), positive, weights)
        return
    tp = count_nonzero(flagged & positive)
    fp = count_nonzero(flagged) - tp
    fn = count_nonzero(positive) - tp
    table[0, 0] += len(positive) - tp - fp - fn
    table[0, 1] += fn
    table[1, 0] += fp
    table[1, 1] += tp


def _count_between_cuts(block: Block, cuts: Array, table: Array) -> None:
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


def _count_values(block: Block, _: None, table: Array) -> None:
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
