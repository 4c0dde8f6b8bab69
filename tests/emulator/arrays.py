"""A "device" array: NumPy's underneath, but as unwilling as CuPy's to mix with host arrays."""

import ctypes
import mmap
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_METHODS = """all any argmax argsort astype copy cumsum fill max min nonzero reshape sort sum
    take transpose view""".split()  # noqa: SIM905
_READS = ["item", "tolist", "__bool__", "__float__", "__int__"]


class Device:
    id = 0

    def __init__(self, _=None):
        self.attributes = {"MultiProcessorCount": 2}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


class ndarray(NDArrayOperatorsMixin):  # noqa: N801
    device = Device()
    allocations = 0
    host_reads = 0

    def __init__(self, memory):
        self._memory = memory

    def __getattr__(self, name):
        if name in ("dtype", "shape", "ndim", "size", "nbytes", "strides", "T"):
            return _wrapped(getattr(self._memory, name))
        if name in _METHODS:
            return lambda *args, **kwargs: _call(getattr(self._memory, name), args, kwargs)
        raise AttributeError(name)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._memory.ctypes.data)

    def get(self):
        ndarray.host_reads += 1
        return self._memory.copy()

    def set(self, array):
        self._memory[...] = array

    def __len__(self):
        return len(self._memory)

    def __iter__(self):
        return map(_wrapped, self._memory)

    def __getitem__(self, index):
        return _wrapped(self._memory[_index(index)])

    def __setitem__(self, index, value):
        self._memory[_index(index)] = _unwrapped(value)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return _call(getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function, _, args, kwargs):
        return _call(function, args, kwargs)


for _name in _READS:
    setattr(ndarray, _name, lambda self, name=_name: getattr(self.get(), name)())


def empty(shape, dtype=float):
    """Poisoned, so that an unwritten value shows, and ending at a page that faults when touched."""
    ndarray.allocations += 1
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    raw = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    if ctypes.CDLL(None).mprotect(ctypes.c_void_p(raw.ctypes.data + usable), mmap.PAGESIZE, 0):
        raise OSError("mprotect failed")
    raw[:usable] = 0xCD
    start = (usable - size) // 16 * 16
    return ndarray(raw[start : start + size].view(dtype).reshape(shape))


def zeros(shape, dtype=float):
    array = empty(shape, dtype)
    array.fill(0)
    return array


def asarray(values):
    if isinstance(values, ndarray):
        return values
    values = np.asarray(values)
    array = empty(values.shape, values.dtype)
    array.set(values)
    return array


def _index(index):
    return index._memory if isinstance(index, ndarray) else index


def _call(function, args, kwargs):
    with np.errstate(all="ignore"):  # a GPU never warns
        kwargs = {name: _unwrapped(value) for name, value in kwargs.items()}
        return _wrapped(function(*_unwrapped(args), **kwargs))


def _unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was mixed with device arrays.")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value._memory if isinstance(value, ndarray) else value


def _wrapped(value):
    if isinstance(value, tuple):
        return tuple(map(_wrapped, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value
