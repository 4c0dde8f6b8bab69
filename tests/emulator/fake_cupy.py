"""The names that gpumetrics uses from CuPy. All work is done by the time a call returns."""

import ctypes
from contextlib import nullcontext
from types import SimpleNamespace

from tests.emulator.arrays import Device, asarray, empty, ndarray, zeros
from tests.emulator.kernels import RawKernel, RawModule

__all__ = ["RawKernel", "RawModule", "asarray", "cuda", "empty", "ndarray", "zeros"]
__version__ = "14.0.0"


class _Stream(nullcontext):
    ptr = 0

    def __enter__(self):
        return self

    def synchronize(self):
        pass

    def is_capturing(self):
        return False

    def record(self, event):
        return event


_STREAM = _Stream()

cuda = SimpleNamespace(
    Device=Device,
    alloc_pinned_memory=bytearray,
    Event=lambda disable_timing: SimpleNamespace(done=True),
    MemoryPool=lambda: SimpleNamespace(malloc=None, free_all_blocks=lambda: None),
    get_current_stream=lambda device=None: _STREAM,
    using_allocator=nullcontext,
    driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=lambda *_: 1),
    runtime=SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        deviceSynchronize=lambda: None,
        memsetAsync=lambda address, byte, size, _: ctypes.memset(address, byte, size),
        memcpyAsync=lambda target, source, size, *_: ctypes.memmove(target, source, size),
    ),
)
