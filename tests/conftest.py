"""Runs every test that takes `on` once with NumPy arrays and once with CuPy's.

CuPy is the real one if it finds a GPU, and otherwise the emulator, which needs g++.
"""

import importlib
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.support import Library

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ["MPLBACKEND"] = "agg"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _has_gpu():
    # In another process, since a half-used CuPy would clash with the emulator here.
    probe = "import cupy; assert cupy.cuda.runtime.getDeviceCount()"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


HAS_GPU = _has_gpu()
HAS_EMULATOR = not HAS_GPU and sys.platform == "linux" and shutil.which("g++") is not None
if HAS_EMULATOR:
    from tests.emulator import fake_cupy

    sys.modules["cupy"] = fake_cupy


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no CUDA GPU")
    parser.addoption("--require-cupy", action="store_true", help="fail without GPU or emulator")


def pytest_configure(config):
    if config.getoption("--require-gpu") and not HAS_GPU:
        raise pytest.UsageError("--require-gpu was given, but CuPy finds no GPU")
    if config.getoption("--require-cupy") and not (HAS_GPU or HAS_EMULATOR):
        raise pytest.UsageError("--require-cupy was given, but there is no GPU and no g++")


def pytest_report_header():
    return f"cupy backend: {'GPU' if HAS_GPU else 'emulated' if HAS_EMULATOR else 'skipped'}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a CUDA GPU")


@pytest.fixture
def cupy():
    if not (HAS_GPU or HAS_EMULATOR):
        pytest.skip("the CuPy backend needs a GPU, or g++ on Linux for the emulator")
    return importlib.import_module("cupy")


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
        "_backends.cpu.backend.NumpyBackend.long_rows": 20,
        "_backends.cpu.backend.NumpyBackend.most_cells": 64,
        "_backends.cpu.backend._SPARSEST_SAMPLE": 1,
        "_inputs.groups._ALONE": 12,
        "_inputs.groups._FEW_CELLS": 0,
        "_backends.cpu.binning._FEW_SCORES": 0,
        "_backends.cpu.binning._FEW_CUTS": 2,
        "_backends.cpu.counting.LONG_TASK": 20,
        "_backends.cpu.screening.CELLS_PER_BLOCK": 16,
        "_backends.cpu.backend.HISTOGRAM_ROWS": 12,
        "_backends.cpu.backend.DECISION_BLOCK": 5,
        "_backends.cpu.counting.SCRATCH_BYTES": 1000,
        "_backends.cpu.counting.SHORTEST_BLOCK": 3,
        "_backends.cpu.sorting.SHORTEST_BLOCK": 4,
        "_backends.cpu.sorting.SHORTEST_ORDER": 1,
        "_metrics.windows.RUN": 2,
        "_metrics.windows._FEWEST_RUNS": 1,
        "_threads.ROWS_PER_THREAD": 6,
        "_threads._allowed": lambda: 5,
        "_meters.ledger._SMALLEST_CHUNK": 2,
        "_metrics.arrays.DEVICE_BLOCK": 7,
        "_metrics.arrays.HOST_BLOCK": 3,
        "_metrics.curve.SHORT": 0,
    }.items():
        monkeypatch.setattr(f"gpumetrics.{name}", value)
    if HAS_GPU or HAS_EMULATOR:
        monkeypatch.setattr("gpumetrics._backends.cuda.backend.CupyBackend.long_rows", 20)
        monkeypatch.setattr("gpumetrics._backends.cuda.backend.CupyBackend.most_cells", 64)
