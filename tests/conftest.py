"""Runs every test that takes `on` once with NumPy arrays and once with CuPy's.

CuPy runs on a GPU if there is one, and otherwise on the software device.
"""

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests import software_device
from tests.support import Library

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["MPLBACKEND"] = "agg"


def _has_gpu():
    # In another process, since the software device must come before CuPy's import here.
    probe = "import cupy; assert cupy.cuda.runtime.getDeviceCount()"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def pytest_addoption(parser):
    for option, meaning in {
        "--require-gpu": "fail if there is no CUDA GPU",
        "--require-cupy": "fail if there is no GPU and the software device cannot run",
        "--software-device": "use the software device even beside a GPU",
        "--thorough": "draw more cases, and run the slow ones too",
    }.items():
        parser.addoption(option, action="store_true", help=meaning)


def pytest_configure(config):
    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=40 if config.getoption("--thorough") else 12,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")
    config.has_gpu = not config.getoption("--software-device") and _has_gpu()
    problem = None if config.has_gpu else software_device.why_unavailable()
    config.no_cupy = problem and f"there is no GPU, and the software device cannot run: {problem}"
    config.has_software_device = not config.has_gpu and not problem
    if config.getoption("--require-gpu") and not config.has_gpu:
        raise pytest.UsageError("--require-gpu was given, but CuPy finds no GPU")
    if config.getoption("--require-cupy") and config.no_cupy:
        raise pytest.UsageError(f"--require-cupy was given, but {config.no_cupy}")
    if config.has_software_device:
        software_device.install()


def pytest_report_header(config):
    return f"CuPy: {config.no_cupy or ('on a GPU' if config.has_gpu else 'on the software device')}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not item.config.has_gpu:
        pytest.skip("needs a CUDA GPU")
    if item.get_closest_marker("slow") and not item.config.getoption("--thorough"):
        pytest.skip("slow: pass --thorough")


@pytest.fixture
def cupy(pytestconfig, request):
    if pytestconfig.no_cupy:
        pytest.skip(pytestconfig.no_cupy)
    is_slow = pytestconfig.has_software_device and request.node.get_closest_marker("large")
    if is_slow and not pytestconfig.getoption("--thorough"):
        pytest.skip("slow on the software device: pass --thorough")
    yield importlib.import_module("cupy")
    if pytestconfig.has_software_device:
        software_device.check()


@pytest.fixture
def device(cupy, pytestconfig):
    """The software device, for what only it can show."""
    if not pytestconfig.has_software_device:
        pytest.skip("needs the software device: pass --software-device")
    return software_device


@pytest.fixture
def cuda_torch(device, monkeypatch):
    """Stands in for PyTorch's CUDA tensors and streams."""
    pytest.importorskip("torch")
    from tests.software_device import torch_stand_in

    torch_stand_in.install(monkeypatch)
    return torch_stand_in


@pytest.fixture(params=["numpy", "cupy"])
def on(request):
    """Makes arrays of one backend: `on([0.5, 1])`."""
    return Library(
        request.param, np if request.param == "numpy" else request.getfixturevalue("cupy")
    )


@pytest.fixture(params=["default", "tiny"])
def block_sizes(request, monkeypatch):
    """Also runs with sizes so small that a few rows cross every block, thread and path boundary."""
    if request.param == "default":
        return
    for name, value in {
        "_backends.cpu.backend.SMALL": 0,
        "_backends.cpu.backend.FEWEST_FOR_HISTOGRAM": 6,
        "_backends.cpu.segments.SHORT_WEIGHTED": 6,
        "_backends.cpu.segments.SHORT_UNWEIGHTED": 9,
        "_backends.cpu.segments.BLOCK_ROWS": 12,
        "_backends.cpu.grouping.CHUNK_BITS": 2,
        "_backends.cpu.backend.NumpyBackend.most_cells": 64,
        "_backends.cpu.tallying._SPARSEST_SAMPLE": 1,
        "_backends.cpu.binning._FEW_SCORES": 0,
        "_backends.cpu.binning._FEW_CUTS": 2,
        "_backends.cpu.segment_counting.LONG_TASK": 20,
        "_backends.cpu.counting._FEW_CUTS": 2,
        "_backends.cpu.segment_counting.TILE": 16,
        "_backends.cpu.segment_counting._WIDEST": 3,
        "_backends.cpu.backend.DECISION_BLOCK": 5,
        "_backends.cpu.counting.SCRATCH_BYTES": 1000,
        "_backends.cpu.counting.SHORTEST_BLOCK": 3,
        "_backends.cpu.sorting.FEWEST_AT_ONCE": 8,
        "_backends.cpu.sorting.FEWEST_AS_FLOATS": 1,
        "_metrics.windows.RUN": 2,
        "_metrics.windows.FEWEST_TO_PRUNE": 2,
        "_threads.ROWS_PER_THREAD": 6,
        "_threads._allowed": lambda: 5,
        "_meters.device_state._SMALLEST_CHUNK": 2,
        "_metrics.arrays.DEVICE_BLOCK": 7,
        "_metrics.arrays.HOST_BLOCK": 3,
        "_metrics.stored_curve.SHORT": 0,
    }.items():
        monkeypatch.setattr(f"gpumetrics.{name}", value)
    if not request.config.no_cupy:
        monkeypatch.setattr("gpumetrics._backends.cuda.backend.CupyBackend.most_cells", 64)
        monkeypatch.setattr("gpumetrics._backends.cuda.backend.ONE_BLOCK", 0)
        monkeypatch.setattr("gpumetrics._backends.cuda.segments.LONG", 20)
