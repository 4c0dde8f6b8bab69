"""Validation on the CPU: each block is checked while it is in cache for the work that follows."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from math import isnan
from typing import Any, TypeAlias

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit, Codes, add_audits, extremes
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array, Result

Block: TypeAlias = tuple[Array, Array, Array | None]
"""Good rows only: whether each is positive, its score (bool if hard), and its weight."""

TaskBlock: TypeAlias = tuple[Array, Array, Array | None, Array | None]
"""The same as matrices of whole tasks, with all their rows, and which of those are good."""


# np.count_nonzero without its Python wrapper, which takes as long again on a thousand rows.
try:
    count_true = np._core.multiarray.count_nonzero  # type: ignore[attr-defined]
except AttributeError:
    count_true = np.count_nonzero


def screen(rows: Rows, audit: Audit, hard: bool = False, clean: bool = False) -> Block:
    """Leave out the dropped and the bad rows of one task, and count the bad in `audit`.

    `clean` says that `_is_clean` has passed them already.
    """
    labels, scores, weights = rows.labels, rows.scores, rows.weights
    if rows.where is not None:
        labels, scores, weights = take_kept(rows.where, labels, scores, weights)
    if not (clean or _is_clean(labels, scores, weights)):
        good = _good(labels, scores, weights, audit)
        labels, scores, weights = take_kept(good, labels, scores, weights)

    positive = _positive_labels(labels, rows, audit)
    return positive, _positive_predictions(scores, rows, audit) if hard else scores, weights


def _positive_labels(labels: Array, rows: Rows, audit: Audit, kept: Array | None = None) -> Array:
    if labels.dtype.kind == "b":
        return labels if rows.positive else ~labels
    positive, audit.labels, strays = _read_codes(labels, rows, audit.labels, kept)
    audit.stray_labels += strays
    return positive


def _positive_predictions(
    predictions: Array, rows: Rows, audit: Audit, kept: Array | None = None
) -> Array:
    if predictions.dtype.kind == "b":
        return predictions if rows.positive else ~predictions
    positive, audit.predictions, strays = _read_codes(predictions, rows, audit.predictions, kept)
    audit.stray_predictions += strays
    return positive


def screen_in_threads(
    rows: Rows,
    audit: Audit,
    block_size: int,
    consume: Callable[[slice, Block, Result], None],
    start: Callable[[], Result],
    hard: bool = False,
    clean_blocks: int = 1,
) -> list[Result]:
    """Give `consume` each block, the rows that it came from, and its thread's result to add to.

    Where no row has to be left out, which takes copies, `clean_blocks` blocks go as one.
    """

    def take(places: slice, result: Result, found: Audit, only_if_clean: bool) -> bool:
        block = _between(rows, places)
        if only_if_clean and not _is_clean(block.labels, block.scores, block.weights):
            return False
        consume(places, screen(block, found, hard, clean=only_if_clean), result)
        return True

    def work(share: tuple[int, int]) -> tuple[Result, Audit]:
        result, found, step = start(), Audit(), block_size * clean_blocks
        for first in range(*share, step):
            stop = min(first + step, share[1])
            if clean_blocks == 1 or not take(slice(first, stop), result, found, True):
                for row in range(first, stop, block_size):
                    take(slice(row, min(row + block_size, stop)), result, found, False)
        return result, found

    length = len(rows.scores)
    count = threads.threads_for(length)
    return add_audits(threads.parallel_map(work, threads.shares(length, count), count), audit)


def good_rows(rows: Rows, places: slice, count: int) -> Array:
    """The numbers of the `count` rows that screening left of a block."""
    if count == places.stop - places.start:
        return np.arange(places.start, places.stop, dtype=np.int64)
    labels, scores, weights, where = _between(rows, places).columns
    return _good(labels, scores, weights, Audit(), where).nonzero()[0] + np.int64(places.start)


def with_bool_labels(rows: Rows, audit: Audit) -> Rows:
    """Read labels that tasks share only once, unless which rows count could decide a fault."""
    labels = rows.labels
    if labels.dtype.kind == "b" or labels.ndim == rows.scores.ndim:
        return rows
    found = Audit()
    positive = screen(replace(rows, scores=labels, weights=None, where=None), found)[0]
    if len(positive) < len(labels) or found.stray_labels or len(found.labels) > 1:
        return rows
    audit.add(found)
    return replace(rows, labels=positive, positive=1)


def screen_matrix(rows: Rows, audit: Audit, hard: bool) -> TaskBlock:
    shape = rows.scores.shape
    flat = rows.map(lambda column: as_matrix(column, shape).ravel())
    labels, scores, weights, kept = flat.columns
    if not _is_clean(labels, scores, weights):
        kept = _good(labels, scores, weights, audit, kept)
    positive = _positive_labels(labels, rows, audit, kept)
    scores = _positive_predictions(scores, rows, audit, kept) if hard else scores
    weights, kept = (
        column if column is None else column.reshape(shape) for column in (weights, kept)
    )
    return positive.reshape(shape), scores.reshape(shape), weights, kept


def as_matrix(column: Array, shape: tuple[int, ...]) -> Array:
    """A column as a contiguous matrix, repeated if tasks share it."""
    if len(shape) == 1:
        return np.ascontiguousarray(column)
    if column.size == shape[0] * shape[1] and column.flags.c_contiguous:
        return column
    matrix = np.empty(shape, column.dtype)
    step = rows_to_copy(shape[0]) if lies_by_row(column) else max(shape[1], 1)
    for start in range(0, shape[1], step):
        matrix[:, start : start + step] = column[..., start : start + step]
    return matrix


def lies_by_row(column: Array) -> bool:
    """Whether tasks lie side by side in memory, as the labels of a multi-label batch do."""
    return column.ndim == 2 and len(column) > 1 and abs(column.strides[0]) < abs(column.strides[1])


def by_row(rows: Rows) -> Rows:
    """Rows of many tasks, with their two axes swapped."""
    return rows.map(lambda column: column.T if column.ndim == 2 else column[:, None])


def rows_to_copy(tasks: int) -> int:
    """So few rows stay in cache while each task reads them, and yet they pay for a call."""
    return max(512, (1 << 15) // tasks)


def gather(places: Array, column: Array) -> Array:
    """`column[..., places]`, for places that are known to exist."""
    # take() is quicker, but would first copy a strided column whole. "wrap" skips its check.
    if column.flags.c_contiguous:
        return column.take(places, -1, mode="wrap")
    return column[..., places]


def _between(rows: Rows, places: slice) -> Rows:
    # A block is read several times, and NumPy's vector loops need it contiguous.
    return rows.map(lambda column: np.ascontiguousarray(column[places]))


def take_kept(kept: Array, *columns: Array) -> list[Array]:
    index = kept.nonzero()[0]  # take() is several times faster than a boolean index
    return [column if column is None else column.take(index) for column in columns]


def _is_clean(labels: Array, scores: Array, weights: Array | None) -> bool:
    if not len(scores):
        return True
    for column in (scores, labels):
        dtype = column.dtype
        if dtype.kind in "fV" and (
            count_true(keys.is_missing(column)) if dtype.itemsize == 2 else isnan(_highest(column))
        ):
            return False
    return weights is None or (_highest(weights) < np.inf and not count_true(weights <= 0))


def _highest(values: Array) -> Any:
    """The maximum, which is NaN if any value is."""
    # argmax starts a microsecond sooner than max, but copies a read-only array.
    return values.item(values.argmax()) if len(values) < 1 << 13 else values.max().item()


def _good(
    labels: Array, scores: Array, weights: Array | None, audit: Audit, kept: Array | None = None
) -> Array:
    present = np.ones(len(scores), bool) if weights is None else weights != 0
    if kept is not None:
        present &= kept
    no_score, no_label = (
        present & (keys.is_float(column.dtype) and keys.is_missing(column))
        for column in (scores, labels)
    )
    audit.missing_scores += int(count_true(no_score))
    audit.missing_labels += int(count_true(no_label))
    good = present & ~(no_score | no_label)
    if weights is not None:
        bad = good & ~((weights > 0) & (weights < np.inf))
        audit.bad_weights += int(count_true(bad))
        good &= ~bad
    return good


def _read_codes(
    codes: Array, rows: Rows, seen: Codes, kept: Array | None
) -> tuple[Array, Codes, int]:
    """Which codes are positive, `seen` widened by the other kept ones, and how many are strays."""
    codes = keys.widen(codes)
    positive = codes == _operand(rows.positive, codes.dtype)
    settled = positive if kept is None else positive | ~kept
    others = len(codes) - count_true(settled)
    if not others:
        return positive, seen, 0
    other = codes.item(settled.argmin())
    if rows.declared or other in (0, -1):
        alike = codes == _operand(other, codes.dtype)
        if count_true(alike if kept is None else alike & kept) == others:
            return positive, extremes(seen, (other,)), 0
    rest = codes.compress(~settled)
    strays = 0 if rows.declared else int(count_true((rest != 0) & (rest != -1)))
    return positive, extremes(seen, (rest.min().item(), rest.max().item())), strays


@lru_cache(64)
def _operand(value: float, dtype: np.dtype) -> Array:
    """A 0-d array, which a ufunc takes sooner than a Python number."""
    return np.array(value, dtype)
