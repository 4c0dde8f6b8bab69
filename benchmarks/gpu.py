"""What only a GPU run has: its ceilings, its cold start, and the checks that need the device."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.resources import files

import torch

import gpumetrics as gm
from benchmarks.data import Recipe
from benchmarks.measure import median_seconds

COLD_START = """
import time, torch, gpumetrics as gm
scores = torch.rand(100_000, device="cuda")
labels = scores > 0.5
torch.cuda.synchronize()
start = time.perf_counter()
gm.roc_auc(labels, scores)
print(time.perf_counter() - start)
"""


def extras(scale, budget):
    return {
        "copy_bytes_per_second": _copy_bandwidth(round(4e9 * scale), budget),
        "sort_seconds_per_key": _sort_seconds(round(1e8 * scale)) / round(1e8 * scale),
        "update_host_seconds": _update_host_seconds(),
        "cold_start_seconds": _cold_start_seconds(),
    }


def run_checks():
    """The test suite with the GPU required, then the sanitizers. True if all pass."""
    commands = [[sys.executable, "-m", "pytest", "-q", "-n", "auto", "--require-gpu"]]
    if shutil.which("compute-sanitizer"):
        sanitizer = ["compute-sanitizer", "--error-exitcode=1", *_only_our_kernels(), "--tool"]
        script = [sys.executable, "-m", "tests.exercise_kernels"]
        commands += [[*sanitizer, tool, *script] for tool in ("memcheck", "racecheck")]
    else:
        print("skipped compute-sanitizer: it is not on the PATH")
    return [subprocess.run(command).returncode for command in commands] == [0] * len(commands)


def _only_our_kernels():
    """CuPy's own would take most of the time."""
    sources = files("gpumetrics._backends.cuda").joinpath("kernels").iterdir()
    text = "".join(source.read_text() for source in sources)
    for name in re.findall(r"__global__ void __launch_bounds__\(.+?\)\s+(\w+)", text):
        yield from ("--kernel-name", f"kns={name}")


def _copy_bandwidth(size, budget):
    """Bytes read plus bytes written, each second."""
    source = torch.randint(256, (size,), dtype=torch.uint8, device="cuda")
    return 2 * size / median_seconds(torch.empty_like(source).copy_, [[source]], "cuda", budget)


def _sort_seconds(size):
    import cupy

    times = []
    for _ in range(7):
        keys = cupy.from_dlpack(
            torch.randint(-(2**31), 2**31, (size,), dtype=torch.int32, device="cuda")
        )
        torch.cuda.synchronize()
        start = time.perf_counter()
        keys.view("uint32").sort()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _update_host_seconds():
    labels, scores, _ = Recipe(4096, labels=torch.int64).make(0, "cuda").torch
    meter = gm.ConfusionMeter(0.5)
    return median_seconds(meter.update, [(labels, scores)], "host clock", 0.1)


def _cold_start_seconds():
    """The first call in a new process, with CuPy's import and empty kernel caches."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        return float(subprocess.check_output([sys.executable, "-c", COLD_START], env=environment))
