"""Keys for one column of scores, in as few bits as they allow."""

from functools import cache
from typing import Any

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.thresholds import comparison_dtype

_FLOAT16 = np.dtype(np.float16)
_FEWEST_LOOKUPS = 1 << 11


def widened(values: Array) -> Array:
    """`keys.widen`, but NumPy converts float16 in twice the time that it takes to look it up."""
    if values.dtype != _FLOAT16 or values.size < _FEWEST_LOOKUPS:
        return keys.widen(values)
    return _float16_values().take(values.view(np.uint16), mode="wrap")


@cache
def _float16_values() -> Array:
    with np.errstate(invalid="ignore"):  # signalling NaNs are among them
        return keys.widen(np.arange(1 << 16, dtype=np.uint16).view(_FLOAT16))


def sortable(scores: Array) -> Array:
    """Scores in 32 or 64 bits, the widths that NumPy sorts fastest."""
    if scores.itemsize > 2:
        return scores
    return widened(scores) if keys.is_float(scores.dtype) else scores.astype(np.int32)


def as_thresholds(scores: Array, dtype: np.dtype) -> Array:
    """Some scores of a column of this type, as their keys would give them back: with no -0.0."""
    return sortable(scores).astype(comparison_dtype(dtype), copy=False) + 0


class Keying:
    """Integers seldom fill their type, so their keys count down from the highest one there is."""

    def __init__(self, scores: Array) -> None:
        self._dtype = sortable(scores[..., :0]).dtype
        self._highest = None
        self.bits = 8 * self._dtype.itemsize
        if self._dtype.kind in "iu" and scores.size:
            self._highest = self._dtype.type(scores.max())
            self.bits = (int(self._highest) - int(scores.min())).bit_length()
        self.word = keys.UNSIGNED[4 if self.bits <= 32 else 8]

    def encode(self, scores: Array) -> Array:
        if self._highest is None:
            return keys.encode(sortable(scores))
        # A difference that overflows wraps, and is right once it is read as unsigned.
        return (self._highest - scores).astype(self.word)

    def decode(self, row_keys: Array) -> Array:
        if self._highest is None:
            return keys.decode(row_keys, self._dtype)
        return self._highest - row_keys.astype(self._dtype)


class RangeKeys:
    """Keys that count from one end of the range of some values, of which none is NaN.

    A difference that overflows wraps, and is right once it is read as unsigned.
    """

    def __init__(self, values: Array) -> None:
        self._dtype, self._gap = values.dtype, 0
        self._unsigned = keys.UNSIGNED[values.itemsize]
        self._ordinals = values.view(np.uint8) if values.dtype.kind == "b" else values
        if keys.is_float(values.dtype):
            self._ordinals = values.view(keys.SIGNED[values.itemsize])
        self._lowest = self._ordinals.min()
        if keys.is_float(values.dtype) and self._lowest < 0:
            self._ordinals = self._signed_magnitudes(self._ordinals)
            self._lowest = self._ordinals.min()
        self._highest = self._ordinals.max()
        self.bits = (int(self._highest) - int(self._lowest)).bit_length()

    def descending(self) -> Array:
        """Keys that fall as the values rise."""
        return (self._highest - self._ordinals).view(self._unsigned)

    def ascending(self, rows: Any) -> Array:
        return (self._ordinals[rows] - self._lowest).view(self._unsigned)

    def decode(self, descending: Array) -> Array:
        """The values that have some keys, which are used up. 16-bit floats are widened."""
        ordinals = descending.astype(self._unsigned, copy=False).view(self._ordinals.dtype)
        np.subtract(self._highest, ordinals, out=ordinals)
        if keys.is_float(self._dtype) and (self._lowest < 0 or self._gap):
            sign_bits = ordinals & np.iinfo(ordinals.dtype).min
            np.abs(ordinals, out=ordinals)
            ordinals += self._gap
            ordinals *= ordinals != self._gap
            ordinals |= sign_bits
        return widened(ordinals.view(self._dtype))

    def _signed_magnitudes(self, bits: Array) -> Array:
        """Integers in the order of the floats that have these bits, and 0 for both zeros.

        Half of all bit patterns are tiny floats. Skipping those below the smallest magnitude here
        usually frees one bit, which the label can then have.
        """
        magnitudes = bits & np.iinfo(bits.dtype).max
        self._gap = int(magnitudes.min()) - 1
        if self._gap < 0:
            least = (magnitudes - 1).view(self._unsigned).min()
            self._gap = max(int(least.view(bits.dtype)), 0)
            np.maximum(magnitudes, self._gap, out=magnitudes)
        magnitudes -= self._gap
        signs = bits >> 8 * bits.itemsize - 1
        magnitudes ^= signs
        magnitudes -= signs
        return magnitudes
