"""Compiling CUDA source with g++, and launching it."""

import ctypes
import hashlib
import itertools
import os
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np

from tests.emulator.arrays import ndarray

HERE = Path(__file__).parent
CACHE = HERE.parent.parent / ".emulator_cache"
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-w"]
ALIGNMENT_TRAP = ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]

_one_launch_at_a_time = threading.Lock()


def _build(source, *flags):
    library = CACHE / f"{hashlib.sha256(repr((source, FLAGS, flags)).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        CACHE.mkdir(exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        command = ["g++", *FLAGS, *flags, "-xc++", "-", "-o", unfinished]
        subprocess.run(command, input=source, text=True, check=True)
        unfinished.replace(library)
    return str(library)


@cache
def _scheduler():
    return ctypes.CDLL(_build((HERE / "scheduler.cpp").read_text(), "-O2"), ctypes.RTLD_GLOBAL)


class Function:
    ptr = 0
    launches = 0

    def __init__(self, source, name):
        with _one_launch_at_a_time:
            _scheduler()
        entry_points = f"""
            extern "C" void sizes(unsigned* out) {{ parameter_sizes(&{name}, out); }}
            extern "C" int launch(void** arguments, const unsigned* shape) {{
              const auto thread = [](void** at) {{ Caller<&{name}>::call(&{name}, at); }};
              return emulated_launch(thread, arguments, shape);
            }}"""
        code = (HERE / "device.h").read_text() + source + entry_points
        self._library = ctypes.CDLL(_build(code, "-O0", "-fno-gnu-unique", *ALIGNMENT_TRAP))
        sizes = (ctypes.c_uint * 32)()
        self._library.sizes(sizes)
        self._sizes = list(itertools.takewhile(bool, sizes))
        self.kernel = self

    def __call__(self, grid, block, arguments, shared_memory=0, stream=None):
        values = [_by_value(argument) for argument in arguments]
        if [value.nbytes for value in values] != self._sizes:
            raise TypeError(f"The kernel takes {self._sizes} bytes, but was given {values}.")
        x, y = (*grid, 1)[:2]
        if not (0 < x < 1 << 31 and 0 < y < 1 << 16 and 0 < block[0] <= 1024):
            raise ValueError(f"CUDA cannot launch {grid} blocks of {block}.")
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _one_launch_at_a_time:
            Function.launches += 1
            if self._library.launch(pointers, (ctypes.c_uint * 3)(x, y, block[0])):
                raise RuntimeError("Not every thread reached a barrier.")


def _by_value(argument):
    if argument is None or isinstance(argument, ndarray):
        return np.array(0 if argument is None else argument.data.ptr, np.uintp)
    value = np.array(argument)
    if value.size != 1:
        raise TypeError("A host array was passed to a kernel.")
    return value


class RawModule:
    def __init__(self, *, code, name_expressions, options=()):
        self._code = code
        self._names = name_expressions

    def get_function(self, name):
        assert name in self._names
        return Function(self._code, name)


class RawKernel:
    def __init__(self, code, name):
        self.compile = lambda: Function(code, name)
