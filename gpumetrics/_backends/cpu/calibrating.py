"""Summing probabilities and their losses into a reliability table."""

import numpy as np

from gpumetrics._backends.cpu.binning import add_at, cuts_reached
from gpumetrics._backends.cpu.keying import widened
from gpumetrics._backends.cpu.screening import Block, TaskBlock
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.calibration import LOSSES, SQUARES, STRAY_SUMS, STRAYS, Reliability
from gpumetrics._metrics.losses import from_logits, log_losses


class Calibrator:
    def __init__(self, binning: Reliability, dtype: np.dtype) -> None:
        self._binning = binning
        self._cuts = binning.thresholds.cuts(dtype)

    def add_rows(self, block: Block, table: Array) -> None:
        positive, scores, weights = block
        weights = None if weights is None else weights[None]
        self.add_segments((positive[None], scores[None], weights, None), table[None], None, 1)

    def add_segments(
        self, block: TaskBlock, tables: Array, segments: Array, axis: int | None
    ) -> None:
        """`segments` says which table each row has. With `axis`, all along it have the same."""
        positive, scores, weights, kept = block
        scores = widened(scores)
        if kept is not None:
            # A dropped row becomes one with no weight and a finite loss.
            scores, positive = np.where(kept, scores, 0), positive & kept
            weights = np.where(kept, 1 if weights is None else weights, 0)
        weights = None if weights is None else weights.astype(np.float64, copy=False)
        outcomes, values = (
            positive.astype(np.float64, copy=False),
            scores.astype(np.float64, copy=False),
        )
        flat = tables.reshape(len(tables), -1)

        def add(column: int, amounts: Array, weights: Array | None) -> None:
            if axis is not None:
                flat[:, column] += _sums(amounts, weights, axis)
            else:
                amounts = amounts if weights is None else amounts * weights
                add_at(flat[:, column], segments.ravel(), amounts.ravel())

        with np.errstate(all="ignore"):
            if self._binning.from_logits:
                probabilities, losses = from_logits(values, outcomes)
            elif scores.size and (scores.min() < 0 or scores.max() > 1):
                for side, strays in enumerate((scores < 0, scores > 1)):
                    add(STRAYS + side, strays, None)
                    add(STRAY_SUMS + side, np.where(strays, values, 0), None)
                return
            else:
                probabilities, losses = values, log_losses(values, outcomes, self._binning.floor)
            squares = np.subtract(probabilities, outcomes, out=outcomes)
            squares *= squares
            add(SQUARES, squares, weights)
            add(LOSSES, losses, weights)
            if not len(self._cuts):  # with one bin, plain sums are quicker
                for column, amounts in enumerate((~positive, positive, probabilities)):
                    add(column, amounts, weights)
                return
            places = cuts_reached(self._cuts, scores)
            places *= 3
            if len(tables) > 1:
                places = places.astype(np.intp, copy=False)
                places += segments * flat.shape[1]
            if weights is not None:
                weights, probabilities = weights.ravel(), probabilities * weights
            add_at(tables.reshape(-1)[2:], places.ravel(), probabilities.ravel())
            places += positive
            add_at(tables.reshape(-1), places.ravel(), weights)


def _sums(values: Array, weights: Array | None, axis: int) -> Array:
    if weights is not None:
        return np.einsum("ij,ij->i" if axis else "ij,ij->j", values, weights)
    if values.dtype.kind == "b" and values.shape[1 - axis] == 1:
        return np.count_nonzero(values)
    if axis or values.dtype.kind == "b":
        return np.add.reduce(values, axis)
    return np.einsum("ij->j", values)  # which is several times quicker on a few columns
