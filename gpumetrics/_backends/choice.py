"""Which backend evaluates some scores."""

from dataclasses import replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from gpumetrics._backends.cpu.backend import NUMPY
from gpumetrics._backends.cuda.arrays import CudaArray
from gpumetrics._backends.cuda.availability import why_unavailable
from gpumetrics._backends.protocol import Backend, Column, Rows
from gpumetrics._metrics.arrays import to_host
from gpumetrics._warnings import warn

BackendName: TypeAlias = Literal["numpy", "cupy"] | None


def check_backend_name(name: BackendName) -> None:
    if name not in (None, "numpy", "cupy"):
        raise ValueError(f"backend must be None, 'numpy' or 'cupy', not {name!r}.")


def host_backend() -> Backend:
    """For work on arrays that are always on the host, such as a saved state."""
    return NUMPY


def rows_on_host(backend: Backend, rows: Rows) -> Rows:
    """A backend's rows, and their groups, for the host's."""
    with backend.scope():
        groups = rows.groups and NUMPY.group(rows.groups.numbers())
    return replace(rows.map(to_host), groups=groups)


def choose_backend(scores: Column, name: BackendName) -> Backend:
    on_host = type(scores) is np.ndarray or not isinstance(scores, CudaArray)
    if name == "numpy" or (name is None and on_host):
        return NUMPY
    check_backend_name(name)
    device = None if on_host else scores.device
    problem = why_unavailable(device)
    if problem is None:
        return (
            _cupy_backend("guest", _current_device())
            if on_host
            else _cupy_backend(scores.home, device)
        )
    if name == "cupy":
        raise RuntimeError(f"backend='cupy' cannot run. {problem}")
    _warn_once(f"CUDA data is being copied to the CPU and evaluated there. {problem}")
    return NUMPY


@cache
def _cupy_backend(home: str, device: int) -> Backend:
    from gpumetrics._backends.cuda.backend import CupyBackend

    return CupyBackend(home, device)


def _current_device() -> int:
    import cupy

    return int(cupy.cuda.runtime.getDevice())


@cache
def _warn_once(message: str) -> None:
    warn(message, RuntimeWarning)
