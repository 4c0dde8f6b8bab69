"""The little that formulas must know about where their arrays live.

NumPy's functions dispatch to CuPy when given its arrays, so the formulas are written once.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpumetrics._threads import parallel_map, threads_for

Result = TypeVar("Result")

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""

Value: TypeAlias = Any
"""A Python number, or an `Array` of them."""

Scope: TypeAlias = Callable[..., AbstractContextManager[object]]
"""Enters the device, stream and allocator that work on some arrays should use.

Leaving it waits for the work, unless it was given False because the caller will have waited.
"""

# Temporaries should stay in a CPU's cache, and be long enough to hide a GPU's launches.
HOST_BLOCK = 1 << 16
DEVICE_BLOCK = 1 << 23


def on_host(array: Array) -> bool:
    return isinstance(array, (np.ndarray, np.generic))


def to_host(array: Array) -> Array:
    if on_host(array):
        return array
    if type(array.device) is int:  # a `CudaArray`
        return array.get()
    # By itself, get() would take the stream of whichever device is current. Of a strided array it
    # would also, before CuPy 14.3, forget that stream.
    with array.device:
        return (array if array.flags.c_contiguous else array.copy()).get()


def like(other: Array, values: Array) -> Array:
    """Host values where another array lives."""
    if on_host(other):
        return values
    moved = np.empty_like(other, values.dtype, shape=values.shape)
    moved.set(np.ascontiguousarray(values))
    return moved


def number(value: Value) -> Value:
    """A float in place of an array with no axes, for formulas that take one value or many."""
    return value if np.ndim(value) else float(value)


def dot(a: Array, b: Array) -> Any:
    """The sum of the products, as a Python number."""
    if type(a) is not np.ndarray:
        return (a * b).sum().item()
    # BLAS would start threads of its own for a long one.
    return (a.dot(b) if len(a) <= 8192 else np.einsum("i,i", a, b)).item()


def read_only(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        # torch.compile fails on any view of an array that is itself read-only.
        array = array.view()
        array.setflags(write=False)
    return array


def map_blocks(
    function: Callable[[slice], Result], array: Array, length: int, threaded: bool = True
) -> list[Result]:
    """Apply a function to `range(length)` in pieces of a good size for work on `array`."""
    size = HOST_BLOCK if on_host(array) else DEVICE_BLOCK
    if 0 < length <= size:
        return [function(slice(0, length))]
    blocks = [slice(start, min(start + size, length)) for start in range(0, length, size)]
    return parallel_map(function, blocks, threads_for(length) if threaded and on_host(array) else 1)


def exact_array(numbers: Sequence[Any]) -> Array:
    """`np.array`, unless that would round an integer. They are then uint64, or else objects."""
    array = np.array(numbers)
    if array.dtype.kind != "f" or not (abs(array) >= np.float64(2**53)).any():
        return array
    given = np.array(numbers, object)
    integers = [int(number) for number in given.flat if isinstance(number, Integral)]
    if len(integers) == given.size and min(integers) >= 0:
        return np.array(integers, np.uint64).reshape(given.shape)
    return array if all(number == float(number) for number in integers) else given


def steps(sums: Array) -> Array:
    """`np.diff`, which takes several microseconds to start."""
    return sums[..., 1:] - sums[..., :-1]


def are_last(ordered: Array) -> Array:
    """Which values end a run of equal ones."""
    is_end = np.empty_like(ordered, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_end[:-1])
    is_end[-1:] = True
    return is_end


def check_total(total: float) -> None:
    """Refuse weights whose sum, or an area's doubled sum, has left float64."""
    if total > 8e307:
        raise ValueError(
            "sample_weight sums to more than 8e307. Divide the weights by a constant: "
            "no ratio depends on their scale."
        )


def running_sums(masses: Array, dtype: type) -> Array:
    """Along each row of a matrix, from 0."""
    sums: Array = np.empty_like(masses, dtype, "C", shape=(len(masses), masses.shape[1] + 1))
    sums[:, 0], sums[:, 1:] = 0, masses
    with np.errstate(over="ignore"):
        return sums.cumsum(axis=1, out=sums)
