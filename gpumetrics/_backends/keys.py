"""The score formats that backends read, and their order-preserving keys.

A key is an unsigned integer as wide as the score, which falls as the score rises, so an ascending
sort puts the highest score first. cuda/kernels/formats.cuh is the same encoding in CUDA.
"""

from functools import cache

import numpy as np

from gpumetrics._metrics.arrays import Array, read_only

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
"""Stands in for the type that NumPy lacks: the bits, under a name of their own."""

NUMERIC = frozenset([BFLOAT16, *map(np.dtype, "?bhilqBHILQefd")])
"""The types that backends read."""

_FLOAT16 = np.dtype(np.float16)
_INFINITY_BITS = {_FLOAT16: 0x7C00, BFLOAT16: 0x7F80}
UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
_MAGNITUDE = {size: np.iinfo(dtype).max for size, dtype in SIGNED.items()}


def own_dtype(dtype: np.dtype) -> np.dtype:
    """The same type, but with our stand-in for ml_dtypes' bfloat16."""
    return dtype if dtype in NUMERIC or dtype.name != "bfloat16" else BFLOAT16


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind in "fV"


def is_narrow(dtype: np.dtype) -> bool:
    """Whether the type has so few values that a histogram can replace the sort."""
    return dtype.itemsize <= 2


def is_missing(scores: Array, dtype: np.dtype | None = None) -> Array:
    """Which floats are NaN. CuPy holds bfloat16 as bits, which `dtype` then has to say."""
    if scores.dtype.itemsize == 2:
        return (
            scores.view(np.uint16) & 0x7FFF
            > _INFINITY_BITS[scores.dtype if dtype is None else dtype]
        )
    return np.isnan(scores)


def widen(values: Array) -> Array:
    """16-bit floats as their float32 copy, and anything else as it is."""
    dtype = values.dtype
    if dtype.itemsize != 2 or dtype.kind in "iu":
        return values
    if dtype.kind == "f":
        return values.astype(np.float32)
    return np.left_shift(values.view(np.uint16), 16, dtype=np.uint32).view(np.float32)


def encode(scores: Array, dtype: np.dtype | None = None) -> Array:
    """The keys of scores that are not NaN. `dtype` is as in `is_missing`."""
    size, kind = scores.dtype.itemsize, (scores.dtype if dtype is None else dtype).kind
    bits = scores.view(UNSIGNED[size])
    if kind == "u":
        return ~bits
    keys = bits ^ _MAGNITUDE[size]
    if kind == "i":
        return keys
    signed = scores.view(SIGNED[size])
    if signed.size and signed.min() < 0:
        # A negative float's key is its bits less one, which gives both zeros the same key.
        negative = (signed >> (8 * size - 1)).view(bits.dtype)
        keys ^= negative >> 1
        keys += negative
    return keys


def decode(keys: Array, dtype: np.dtype) -> Array:
    """The scores of type `dtype` that have these keys."""
    size = dtype.itemsize
    keys = keys.astype(UNSIGNED[size], copy=False)
    if dtype.kind == "u":
        return ~keys
    bits = keys ^ _MAGNITUDE[size]
    if is_float(dtype) and keys.max(initial=0) > _MAGNITUDE[size]:
        bits = np.where(keys > _MAGNITUDE[size], keys + 1, bits)
    return bits.view(dtype)


@cache
def value_by_key(dtype: np.dtype) -> Array:
    """Every value of a narrow type, widened, in the order of its keys."""
    with np.errstate(invalid="ignore"):  # signalling NaNs are among them
        return read_only(widen(decode(np.arange(1 << 8 * dtype.itemsize), dtype)))


def cut_keys(cuts: Array, dtype: np.dtype) -> Array:
    """For each cut, the highest key among the scores of type `dtype` that reach it."""
    if dtype not in _INFINITY_BITS:
        return encode(cuts)
    lowest, highest = (0x7FFF + sign * _INFINITY_BITS[dtype] for sign in (-1, 1))
    return highest - value_by_key(dtype)[highest : lowest - 1 : -1].searchsorted(cuts)


def close_gap(packed: Array, front: int, back: int) -> None:
    """Bring a buffer's two unsorted sides together, so that they fill `packed[: front + back]`."""
    moved = min(len(packed) - front - back, back)
    if moved:
        packed[front : front + moved] = packed[len(packed) - moved :]
