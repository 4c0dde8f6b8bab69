"""Packing rows into single words, and sorting those in threads."""

import threading
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu.screening import Block, screen_in_threads
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array, are_last, map_blocks

# The fewest rows that the blocks of all threads hold together.
FEWEST_AT_ONCE = 1 << 19
_LONGEST_BLOCK = 1 << 18
# Fewer words are sorted as the integers that they are.
FEWEST_AS_FLOATS = 1 << 12
# The bits of two float64s.
_LEAST_NORMAL, _MOST_FINITE = 1 << 52, (0x7FF << 52) - 1

FRONT, BACK = 0, 1


def block_size(rows: int) -> int:
    """Long blocks pass the GIL around less, but temporaries must stay small beside the keys."""
    at_once = max(rows // 10, FEWEST_AT_ONCE)
    return min(-(-at_once // max(threads.threads_for(rows), 2)), _LONGEST_BLOCK)


def sorted_sides(
    rows: Rows, audit: Audit, dtype: np.dtype, pack: Callable[[slice, Block], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Sort the words that `pack` makes of each block, which it sends to a front and a back side."""
    packed = np.empty(len(rows.scores), dtype)
    sizes = [0, 0]
    lock = threading.Lock()

    def fill(places: slice, block: Block, _: None) -> None:
        front, back = pack(places, block)
        with lock:
            front_start, back_stop = sizes[FRONT], len(packed) - sizes[BACK]
            sizes[FRONT] += len(front)
            sizes[BACK] += len(back)
        packed[front_start : front_start + len(front)] = front
        packed[back_stop - len(back) : back_stop] = back

    screen_in_threads(rows, audit, block_size(len(packed)), fill, lambda: None)
    keys.close_gap(packed, *sizes)
    sides = packed[: sizes[FRONT]], packed[sizes[FRONT] : sum(sizes)]
    sort_in_threads(list(sides), threads.threads_for(sum(sizes)))
    return sides


def sort_in_threads(pieces: list[Array], thread_count: int) -> None:
    """Sort each piece in place. Partitioning cuts them into one share for each thread first."""
    shares = [(pieces, thread_count)]
    while len(shares) < thread_count:
        halves = threads.parallel_map(_halve, shares, thread_count)
        shares = [half for pair in halves for half in pair]

    def sort_share(share: tuple[list[Array], int]) -> None:
        for piece in share[0]:
            sort_words(piece)

    threads.parallel_map(sort_share, shares, thread_count)


def sort_words(words: Array) -> None:
    """Sort unsigned integers in place, along the last axis.

    AVX2 sorts float64 a fifth faster than uint64, and positive floats are in the order of their
    bits. Subnormal ones are avoided, since a process may have chosen to read them as zero.
    """
    if words.itemsize == 8 and words.shape[-1] >= FEWEST_AS_FLOATS:
        least_shift, most_shift = _LEAST_NORMAL - int(words.min()), _MOST_FINITE - int(words.max())
        if least_shift <= most_shift:
            shift = np.uint64(min(max(least_shift, 0), most_shift) % (1 << 64))
            if shift:
                words += shift
            words.view(np.float64).sort()
            if shift:
                words -= shift
            return
    words.sort()


def cuts_between_ties(ascending: Array, block: int, payload_bits: int = 0) -> list[int]:
    """The bounds of pieces that no tie straddles. Words tie if only their payloads differ.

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
    return [words[slice(*pair)] for pair in pairwise(cuts_between_ties(words, block, payload_bits))]


class Numbering:
    """64-bit words that hold a key above a payload, which leads back to the key's row.

    A plain sort of those is several times quicker than argsort. A long key loses its lowest bits
    to make room, and the rows that then seem to tie are sorted again.
    """

    def __init__(self, key_bits: int, payload_bits: int) -> None:
        self.payload_bits, self.mask = payload_bits, (1 << payload_bits) - 1
        self._lost_bits = max(key_bits + payload_bits - 64, 0)

    def words(self, row_keys: Array, payload: Array) -> Array:
        words = row_keys >> self._lost_bits if self._lost_bits else row_keys.astype(np.uint64)
        words = words.astype(np.uint64, copy=False)
        words <<= self.payload_bits
        words |= payload
        return words

    def settle(self, words: Array, keys_of: Callable[[Array], Array]) -> Array:
        """Finish the order of sorted words, and say which are the last with their key.

        `keys_of` gives the whole keys of some payloads.
        """
        is_end = np.ones(len(words), bool)
        np.greater(words[1:] ^ words[:-1], self.mask, out=is_end[:-1])
        if not self._lost_bits or is_end.all():
            return is_end
        is_near = ~is_end
        is_near[1:] |= ~is_end[:-1]
        near = slice(None) if is_near.all() else is_near.nonzero()[0]
        close = words[near]
        # A tie may be long, and finding keys takes several temporaries.
        whole = np.concatenate(
            map_blocks(lambda part: keys_of(close[part] & self.mask), close, len(close), False)
        )
        if (whole[1:] < whole[:-1]).any():
            order = whole.argsort(kind="stable")  # close to linear, as they are nearly sorted
            words[near], whole = close.take(order), whole.take(order)
        is_end[near] = are_last(whole)
        return is_end


def stable_order(keys_of: Callable[[Any], Array], length: int, bits: int) -> tuple[Array, Array]:
    """The rows by ascending key, and which of them are the last with their key.

    From a slice of rows, or their numbers, `keys_of` gives unsigned keys of so many bits.
    """
    numbering, count = Numbering(bits, (length - 1).bit_length()), threads.threads_for(length)
    words, is_end = np.empty(length, np.uint64), np.empty(length, bool)

    def pack(rows: slice) -> None:
        words[rows] = numbering.words(keys_of(rows), np.arange(rows.start, rows.stop, dtype="u8"))

    def unpack(bounds: tuple[int, int]) -> None:
        piece = words[slice(*bounds)]
        is_end[slice(*bounds)] = numbering.settle(piece, lambda rows: keys_of(rows.view(np.int64)))
        piece &= numbering.mask

    map_blocks(pack, words, length)
    sort_in_threads([words], count)
    cuts = cuts_between_ties(words, block_size(length), numbering.payload_bits)
    threads.parallel_map(unpack, list(pairwise(cuts)), count)
    return words.view(np.int64), is_end


def _partition_near(piece: Array, wanted: int) -> int:
    """Partition a piece at a position, or else leave it whole, and say where it divides.

    Near a long tie, such as of many zeros, NumPy's partition is ten times slower than its sort.
    """
    sample = np.sort(piece[:: max(len(piece) // 256, 1)])
    middle = wanted * len(sample) // len(piece)
    near = sample[max(middle - 64, 0) : middle + 64]
    if (near[20:] == near[:-20]).any():
        return len(piece)
    piece.partition(wanted)
    return wanted


def _halve(share: tuple[list[Array], int]) -> list[tuple[list[Array], int]]:
    pieces, thread_count = share
    if thread_count == 1:
        return [share]
    wanted = sum(map(len, pieces)) * (thread_count // 2) // thread_count
    lower, upper = [], []
    for piece in pieces:
        if 0 < wanted < len(piece):
            wanted = _partition_near(piece, wanted)
        lower.append(piece[:wanted])
        upper.append(piece[wanted:])
        wanted = max(wanted - len(piece), 0)
    return [(lower, thread_count // 2), (upper, thread_count - thread_count // 2)]
