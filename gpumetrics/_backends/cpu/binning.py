"""Finding each score's bin, and adding rows to bins."""

import numpy as np

from gpumetrics._metrics.arrays import Array

_FEW_SCORES = 1 << 10
_FEW_CUTS = 48
_FEWEST_IN_TURNS = 1 << 12


def cuts_reached(cuts: Array, scores: Array) -> Array:
    """How many of the ascending cuts each score reaches, as a new array of uint8 or intp.

    NumPy's own search takes a wrong branch at every other step, so it only gets short inputs.
    """
    if scores.size <= _FEW_SCORES:
        return cuts.searchsorted(scores, "right")
    if len(cuts) <= _FEW_CUTS:
        reached = np.zeros(scores.shape, np.uint8)
        for cut in cuts:
            reached += (scores >= cut).view(np.uint8)
        return reached
    # All scores descend a search tree together. Node k leads to 2k or 2k + 1 on the next level.
    depth = len(cuts).bit_length()
    padded = cuts.take(np.arange(1 << depth), mode="clip")
    nodes = np.zeros(scores.shape, np.intp)
    for level in reversed(range(depth)):
        pivots = padded[(1 << level) - 1 :: 2 << level].copy()
        above = scores >= pivots.take(nodes, mode="wrap")
        nodes += nodes
        nodes += above
    return np.minimum(nodes, len(cuts), out=nodes)


def add_rows(table: Array, bins: Array, positive: Array, weights: Array | None) -> None:
    """Add each row to its cell. `bins` is used up."""
    bins += bins
    bins += positive
    with np.errstate(over="ignore"):
        add_at(table.reshape(-1), bins, weights)


def add_at(sums: Array, places: Array, amounts: Array | None) -> None:
    """Add each amount, or else 1, at its place."""
    amounts = None if amounts is None else amounts.astype(np.float64, copy=False)
    is_few = places.itemsize == 1 and len(sums) <= 64
    if is_few and amounts is not None and len(places) >= _FEWEST_IN_TURNS:
        sums += _sums_in_turns(places, amounts, len(sums))
    elif 4 * len(sums) < len(places):
        # bincount lets other threads run, but makes a whole array of sums.
        sums += np.bincount(places.astype(np.intp, copy=False), amounts, len(sums))
    else:
        ones = sums.dtype.type(1)
        np.add.at(sums, places.astype(np.intp, copy=False), ones if amounts is None else amounts)


def _sums_in_turns(places: Array, amounts: Array, size: int) -> Array:
    """A float waits for the last addition to the same sum, so rows take turns at four of each."""
    moved = places.copy()
    fours = moved[: len(moved) // 4 * 4].view(np.uint32)
    fours += size * 0x03020100
    return np.bincount(moved, amounts, 4 * size).reshape(4, size).sum(axis=0)
