"""Validation on the CPU: each block is checked while it is in cache for the work that follows."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy import count_nonzero

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit, extremes
from gpumetrics._backends.cpu import threads
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array

Block: TypeAlias = tuple[Array, Array, Array | None]
"""Good rows only: whether each is positive, its score (bool if hard), and its weight."""

Result = TypeVar("Result")


def screen(rows: Rows, audit: Audit, hard: bool = False) -> Block:
    """Leave out the dropped and the bad rows of one task, and count the bad in `audit`."""
    labels, scores, weights, kept = rows.labels, rows.scores, rows.weights, rows.where
    if kept is not None:
        labels, scores, weights = _take(kept, labels, scores, weights)
    if (
        _has_missing(scores)
        or _has_missing(labels)
        or (weights is not None and not _all_usable(weights))
    ):
        labels, scores, weights = _take(
            _good(labels, scores, weights, audit), labels, scores, weights
        )

    if labels.dtype.kind == "b":
        positive = labels if rows.positive else ~labels
    else:
        positive, others, strays = _read_codes(labels, rows)
        audit.labels = extremes(audit.labels, others)
        audit.stray_labels += strays
    if hard and scores.dtype.kind == "b":
        scores = scores if rows.positive else ~scores
    elif hard:
        scores, others, strays = _read_codes(scores, rows)
        audit.predictions = extremes(audit.predictions, others)
        audit.stray_predictions += strays
    return positive, scores, weights


def screen_in_threads(
    rows: Rows,
    audit: Audit,
    block_size: int,
    consume: Callable[[Iterator[tuple[int, Block]]], Result],
    hard: bool = False,
) -> list[Result]:
    """Give each thread's `consume` a share of the blocks, with the row at which each starts."""

    def work(share: tuple[int, int]) -> tuple[Result, Audit]:
        found = Audit()
        blocks = (
            (start, screen(_between(rows, start, min(start + block_size, share[1])), found, hard))
            for start in range(*share, block_size)
        )
        return consume(blocks), found

    length = len(rows.scores)
    count = threads.threads_for(length)
    outcomes = threads.parallel_map(work, threads.shares(length, count), count)
    for _, found in outcomes:
        audit.add(found)
    return [result for result, _ in outcomes]


def _between(rows: Rows, start: int, stop: int) -> Rows:
    # A block is read several times, and NumPy's vector loops need it contiguous.
    return rows.map(lambda column: np.ascontiguousarray(column[start:stop]))


def _take(kept: Array, *columns: Array) -> list[Array]:
    index = kept.nonzero()[0]  # take() is several times faster than a boolean index
    return [column if column is None else column.take(index) for column in columns]


def _has_missing(column: Array) -> bool:
    return column.dtype.kind in "fV" and bool(count_nonzero(keys.is_missing(column)))


def _all_usable(weights: Array) -> bool:
    return not len(weights) or bool(weights.min() > 0 and weights.max() < np.inf)


def _good(labels: Array, scores: Array, weights: Array | None, audit: Audit) -> Array:
    present = np.ones(len(scores), bool) if weights is None else weights != 0
    no_score, no_label = (
        present & (keys.is_float(column.dtype) and keys.is_missing(column))
        for column in (scores, labels)
    )
    audit.missing_scores += int(count_nonzero(no_score))
    audit.missing_labels += int(count_nonzero(no_label))
    good = present & ~(no_score | no_label)
    if weights is not None:
        bad = good & ~((weights > 0) & (weights < np.inf))
        audit.bad_weights += int(count_nonzero(bad))
        good &= ~bad
    return good


def _read_codes(codes: Array, rows: Rows) -> tuple[Array, tuple[Any, ...], int]:
    """Which codes are positive, the extremes of the others, and how many of those are strays."""
    codes = keys.widen(codes) if codes.dtype.itemsize == 2 else codes
    positive = codes == rows.positive
    others = len(codes) - count_nonzero(positive)
    if not others:
        return positive, (), 0
    other = codes.item(positive.argmin())
    if (rows.declared or other in (0, -1)) and count_nonzero(codes == other) == others:
        return positive, (other,), 0
    rest = codes.compress(~positive)
    strays = 0 if rows.declared else int(count_nonzero((rest != 0) & (rest != -1)))
    return positive, extremes((), (rest.min().item(), rest.max().item())), strays
