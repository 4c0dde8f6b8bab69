"""Text as small integers. Labels have two values, so two comparisons nearly always code them."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from typing import Any, Self

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._inputs import bits
from gpumetrics._metrics.arrays import Array, map_blocks

_SHORT = 1 << 12
# So many rows usually show whether there are more than two values.
_GLANCE = 16
# Hashing a string takes as long as counting so many rows, so threads pay sooner.
_WORK_PER_ROW = 8
# From this version, PyArrow hashes and casts the string views that Polars holds.
_ARROW_WITH_VIEWS = 18


@dataclass(slots=True)
class Coded:
    """Positions in `names`, with the little of NumPy's interface that rows need."""

    codes: Array
    names: Array
    """Distinct, and in any order. Some may not occur."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def dtype(self) -> np.dtype:
        return self.names.dtype

    def reshape(self, shape: tuple[int, ...]) -> Self:
        return type(self)(self.codes.reshape(shape), self.names)

    def transpose(self, axes: tuple[int, ...]) -> Self:
        return type(self)(self.codes.transpose(axes), self.names)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.codes[index], self.names)

    def equals(self, name: Any) -> Array:
        names = self.names.tolist()
        return self.codes == names.index(name) if name in names else np.zeros(self.shape, bool)


def from_numpy(array: Array) -> Coded:
    """Strings, bytes, or any objects that can be hashed."""
    flat, coded = array.reshape(-1), None
    if len(flat) > _SHORT and len(set(flat[:: len(flat) // _GLANCE].tolist())) > 2:
        is_for_arrow = flat.dtype.kind in "US" and _is_worth_arrow(len(flat))
        return (_hashed_as_bytes if is_for_arrow else _hashed)(flat).reshape(array.shape)
    if len(flat) > _SHORT and flat.dtype.kind in "US":
        coded = _by_one_letter(flat)
    if flat.size and flat.dtype.kind == "O":
        # Equal objects are often one object, and addresses compare ten times sooner.
        addresses = np.frombuffer(flat.tobytes(), np.uintp)
        coded = _two_valued(lambda row: addresses == addresses[row], flat.item)
    if flat.size and coded is None:
        with suppress(TypeError):  # pandas' NA is neither equal nor unequal
            coded = _two_valued(lambda row: flat == flat[row : row + 1], flat.item, flat.dtype)
    return (coded or _hashed(flat)).reshape(array.shape)


def from_pandas(array: Any) -> Coded:
    """An extension array of strings or categories, with none missing."""
    if array.dtype == "category":
        return Coded(array.codes, np.asarray(array.categories, object))
    if getattr(array.dtype, "storage", None) == "pyarrow":
        return from_arrow(array.__arrow_array__())
    return from_numpy(np.asarray(array, object))


def from_polars(polars: Any, column: Any) -> Coded:
    """Strings or categories, with no nulls."""
    if len(column) <= _SHORT or column.gather_every(len(column) // _GLANCE).n_unique() <= 2:
        coded = _two_valued(lambda row: bits.from_polars(column == column[row]), column.__getitem__)
        if coded is not None:
            return coded
    if hasattr(polars, "CompatLevel") and _is_worth_arrow(len(column)):
        return from_arrow(column.to_arrow(compat_level=polars.CompatLevel.newest()))  # no copy
    names = column.unique().cast(polars.String)
    names = names.sort() if len(names) > _SHORT else names  # sooner than NumPy sorts objects
    return Coded(column.cast(polars.Enum(names)).to_physical().to_numpy(), names.to_numpy())


def from_arrow(column: Any) -> Coded:
    """Strings, bytes or a dictionary of them, with no nulls."""
    import pyarrow as arrow
    from pyarrow import compute

    def encode(share: tuple[int, int]) -> Any:
        encoded = column[slice(*share)].dictionary_encode()
        return encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded

    count = threads.threads_for(_WORK_PER_ROW * len(column))
    shares = threads.shares(len(column), count)
    parts = threads.parallel_map(encode, shares, count)
    # Each part has a dictionary of its own, which may even repeat a name.
    if len(column) <= _SHORT:
        return _hashed(np.array(parts[0].dictionary.to_pylist(), object))[
            parts[0].indices.to_numpy()
        ]
    kind = arrow.large_binary() if "binary" in str(column.type) else arrow.large_string()
    dictionaries = [part.dictionary.cast(kind) for part in parts]
    names = arrow.concat_arrays(dictionaries).unique().sort()  # as keys will need
    codes = np.empty(len(column), np.min_scalar_type(len(names)))

    def renumber(part: int) -> None:
        numbers = compute.index_in(dictionaries[part], names).to_numpy().astype(codes.dtype)
        indices, into = parts[part].indices.to_numpy(), codes[slice(*shares[part])]
        map_blocks(
            lambda at: numbers.take(indices[at], None, into[at], "wrap"), into, len(into), False
        )

    threads.parallel_map(renumber, range(count), count)
    return Coded(codes, names.to_numpy(zero_copy_only=False))


def _is_worth_arrow(rows: int) -> bool:
    """It hashes strings several times sooner, which for many is worth its import."""
    fewest = _SHORT if "pyarrow" in sys.modules else threads.ROWS_PER_THREAD
    if rows < fewest or not find_spec("pyarrow"):
        return False
    return int(import_module("pyarrow").__version__.partition(".")[0]) >= _ARROW_WITH_VIEWS


def _hashed_as_bytes(flat: Array) -> Coded:
    """NumPy's fixed-width strings, which Arrow can hash where they lie."""
    import pyarrow as arrow

    buffers = [None, arrow.py_buffer(np.ascontiguousarray(flat).view(np.uint8))]
    coded = from_arrow(arrow.Array.from_buffers(arrow.binary(flat.itemsize), len(flat), buffers))
    return Coded(coded.codes, np.frombuffer(b"".join(coded.names), flat.dtype))


def _by_one_letter(flat: Array) -> Coded | None:
    """Tell two fixed-width strings apart by one byte, then check all bytes at once.

    NumPy compares strings a row at a time, several times slower.
    """
    sample = flat[:: len(flat) // _SHORT]
    names = np.concatenate([sample[:1], sample[[(sample != sample[:1]).argmax()]]])
    first, second = names.view(np.uint8).reshape(2, -1)
    letter, codes = (first != second).argmax(), np.zeros(len(flat), np.uint8)
    word = f"u{math.gcd(flat.itemsize, 8)}"

    def code(block: slice) -> bool:
        raw = np.ascontiguousarray(flat[block]).view(np.uint8)
        np.not_equal(raw[letter :: flat.itemsize], first[letter], out=codes[block].view(bool))
        return bool((names.take(codes[block]).view(word) == raw.view(word)).all())

    if not all(map_blocks(code, flat, len(flat))):
        return None
    return Coded(codes, names[: 1 + (names[0] != names[1])])


def _two_valued(
    like_row: Callable[[int], Array], item: Callable[[int], Any], dtype: Any = object
) -> Coded | None:
    """The codes, unless there is a third value."""
    first = like_row(0)
    other = int(first.argmin())
    if first[other]:
        return Coded(np.zeros(len(first), np.uint8), np.fromiter([item(0)], object).astype(dtype))
    second = like_row(other)
    names = item(0), item(other)
    if len(set(names)) < 2 or np.count_nonzero(first) + np.count_nonzero(second) < len(first):
        return None
    return Coded(second.view(np.uint8), np.fromiter(names, object).astype(dtype))


def _hashed(flat: Array) -> Coded:
    """Hashing is many times faster than sorting strings."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(numbers.__getitem__, flat.tolist()), np.intp, len(flat))
    return Coded(codes, np.fromiter(numbers, object).astype(flat.dtype))
