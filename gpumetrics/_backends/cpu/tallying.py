"""The curve of scores with few distinct values: each block is tallied while it is in cache."""

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.binning import add_rows, cuts_reached
from gpumetrics._backends.cpu.keying import as_thresholds, sortable
from gpumetrics._backends.cpu.screening import Block, count_true, screen, screen_in_threads
from gpumetrics._backends.cpu.sorting import block_size
from gpumetrics._backends.histogram import curve_from_cells
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array, are_last
from gpumetrics._metrics.stored_curve import StoredCurve

_SAMPLE, _SPARSEST_SAMPLE = 1 << 11, 32


def sample_of(scores: Array) -> Array:
    """Enough scores to show whether they have few values, or are in order."""
    return sortable(scores[:: max(len(scores) // _SAMPLE, _SPARSEST_SAMPLE) | 1])


def has_few_values(sample: Array) -> bool:
    """If few of a sample's values occur only once, it missed the values of few rows."""
    ordered = np.sort(sample)
    differs = ordered[1:] != ordered[:-1]
    return bool(32 * count_true(differs[1:] & differs[:-1]) < len(sample))


def tallied_curve(rows: Rows, audit: Audit) -> StoredCurve:
    size = block_size(len(rows.scores))
    if len(rows.scores) <= size:
        return _curve(*_tally(screen(rows, audit)), rows.scores.dtype)
    shares: list[list[tuple[Array, Array]]] = screen_in_threads(
        rows, audit, size, lambda _, block, share: share.append(_tally(block)), list
    )
    tallies = [tally for share in shares for tally in share]
    repeated, parts = map(np.concatenate, zip(*tallies, strict=True))
    scores, lines = np.unique(repeated, return_inverse=True)
    cells = np.zeros((len(scores), 2), parts.dtype)
    with np.errstate(over="ignore"):
        np.add.at(cells, lines, parts)
    return _curve(scores, cells, rows.scores.dtype)


def _curve(ascending: Array, cells: Array, dtype: np.dtype) -> StoredCurve:
    return curve_from_cells(as_thresholds(ascending[::-1], dtype), cells[::-1])


def _tally(block: Block) -> tuple[Array, Array]:
    """The distinct scores, ascending, and each one's negatives and positives."""
    positive, scores, weights = block
    scores = sortable(scores)
    ordered = np.sort(scores)
    ends = are_last(ordered).nonzero()[0]
    distinct = ordered.take(ends)
    cells: Array = np.zeros((len(ends), 2), np.int64 if weights is None else np.float64)
    if weights is not None:
        add_rows(cells, cuts_reached(distinct[1:], scores), positive, weights)
        return distinct, cells
    positives = scores.compress(positive)
    positives.sort()
    cells[:, 1] = reached = positives.searchsorted(distinct, "right")
    cells[:, 0] = ends + 1 - reached
    cells[1:] -= cells[:-1].copy()
    return distinct, cells
