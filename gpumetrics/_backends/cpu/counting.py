"""Counting the rows of one task into a table of (bin, class) cells."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.binning import add_rows, cuts_reached
from gpumetrics._backends.cpu.calibrating import Calibrator
from gpumetrics._backends.cpu.keying import widened
from gpumetrics._backends.cpu.screening import (
    Block,
    count_true,
    screen,
    screen_in_threads,
)
from gpumetrics._backends.histogram import Histogram
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.calibration import Reliability
from gpumetrics._metrics.thresholds import Thresholds

# All threads' temporaries together stay under this, however many rows there are.
SCRATCH_BYTES = 12_000_000
_SCRATCH_PER_ROW = 64
# No input this short is cut into blocks.
SHORTEST_BLOCK = 1 << 15
# Comparing with each of so few is quicker than sorting.
_FEW_CUTS = 16

Counter: TypeAlias = Callable[[Block, Array], None]
"""Adds a block to a table."""


def count_task(table: Array, rows: Rows, bins: Bins, audit: Audit) -> None:
    scores = rows.scores
    counter = _counter(bins, scores.dtype)
    if len(scores) <= SHORTEST_BLOCK:
        counter(screen(rows, audit, bins.reads_predictions), table)
        return

    size = SCRATCH_BYTES // _SCRATCH_PER_ROW // max(threads.threads_for(len(scores)), 2)
    if not isinstance(bins, Histogram):
        size = max(size, 4 * len(table))  # each block pays for every threshold
    # Longer blocks pass the GIL around less, and comparing in place needs few temporaries.
    clean_blocks = 8 if table.size == 4 and _is_read_in_place(rows) else 1
    for share in screen_in_threads(
        rows,
        audit,
        size,
        lambda _, block, share: counter(block, share),
        partial(np.zeros_like, table),
        bins.reads_predictions,
        clean_blocks,
    ):
        with np.errstate(over="ignore"):
            table += share


def _is_read_in_place(rows: Rows) -> bool:
    plain = (c.flags.c_contiguous and c.itemsize != 2 for c in (rows.labels, rows.scores))
    return rows.weights is None and rows.where is None and all(plain)


@lru_cache(8)
def _counter(bins: Bins, dtype: np.dtype) -> Counter:
    match bins:
        case Thresholds():
            return _counter_at(bins.cuts(dtype), dtype)
        case Reliability():
            return Calibrator(bins, dtype).add_rows
        case Histogram():
            return _count_values
        case _:
            return partial(_count_at_cut, None, False)  # the predictions are the decisions


def _counter_at(cuts: Array, dtype: np.dtype) -> Counter:
    if len(cuts) == 1:
        # NumPy is slow to convert 16-bit floats, so their keys are compared instead.
        by_key = cuts.dtype != dtype
        cut = keys.cut_keys(cuts, dtype).astype(np.uint16) if by_key else cuts
        return partial(_count_at_cut, cut.reshape(()), by_key)
    return partial(_count_between_cuts, cuts)


def _count_at_cut(cut: Array | None, by_key: bool, block: Block, table: Array) -> None:
    positive, scores, weights = block
    flagged, spare = scores, np.empty(scores.shape, bool)
    if cut is not None and by_key:
        flagged = np.less_equal(keys.encode(scores), cut, spare)
    elif cut is not None:
        flagged = np.greater_equal(scores, cut, spare)
    if weights is not None:
        add_rows(table, flagged.astype(np.uint8), positive, weights)
        return
    fp = int(count_true(flagged))
    tp = int(count_true(np.bitwise_and(flagged, positive, spare)))
    fp -= tp
    fn = int(count_true(positive)) - tp
    cells = table.data  # a memoryview sets an element in half the time
    cells[0, 0] += len(positive) - tp - fp - fn
    cells[0, 1] += fn
    cells[1, 0] += fp
    cells[1, 1] += tp


def _count_between_cuts(cuts: Array, block: Block, table: Array) -> None:
    """Sort the block and look the cuts up in it: far faster than a search for each row."""
    positive, scores, weights = block
    scores = widened(scores)
    if weights is not None:
        add_rows(table, cuts_reached(cuts, scores), positive, weights)
        return
    if len(cuts) <= _FEW_CUTS:
        _count_at_each_cut(cuts, positive, scores, table)
        return
    for label, members in enumerate((~positive, positive)):
        of_class = scores.compress(members)
        of_class.sort()
        table[: len(cuts) + 1, label] += _bin_sizes(of_class, cuts)


def _count_at_each_cut(cuts: Array, positive: Array, scores: Array, table: Array) -> None:
    flagged = np.empty(scores.shape, bool)
    cells, rows, positives = table.data, len(scores), int(count_true(positive))
    for below, cut in enumerate(cuts):
        reaching = int(count_true(np.greater_equal(scores, cut, flagged)))
        if reaching < rows:
            hits = reaching and int(count_true(np.bitwise_and(flagged, positive, flagged)))
            cells[below, 0] += rows - reaching - positives + hits
            cells[below, 1] += positives - hits
            rows, positives = reaching, hits
    cells[len(cuts), 0] += rows - positives
    cells[len(cuts), 1] += positives


def _count_values(block: Block, table: Array) -> None:
    positive, scores, weights = block
    add_rows(table, keys.encode(scores).astype(np.uint32), positive, weights)


def _bin_sizes(ascending: Array, cuts: Array) -> Array:
    edges = np.concatenate(([0], ascending.searchsorted(cuts), [len(ascending)]))
    return edges[1:] - edges[:-1]
