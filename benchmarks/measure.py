"""Timing one case: warm-up, rotating inputs, the median, and a check of the answers."""

import statistics
import time
from dataclasses import replace
from itertools import cycle

import numpy as np
import torch

from benchmarks import streaming, sweeps  # noqa: F401  (they register their jobs)
from benchmarks.contenders import BASELINE, JOBS, OURS

GPU_LIBRARIES = OURS, "torchmetrics", "torcheval", BASELINE
# These sum in float64, so gpumetrics must match them closely. Other peers round to float32.
REFERENCES = "scikit-learn", "Polars", BASELINE


def median_seconds(run, inputs, device, budget):
    """Call `run` on each input in turn, for `budget` seconds, and three times unless it is slow."""
    times, deadline = [], time.perf_counter() + budget
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    turns = cycle(inputs)
    while (len(times) < 3 and sum(times) < 1 + 10 * budget) or time.perf_counter() < deadline:
        arguments = next(turns)
        wait()
        start = time.perf_counter()
        run(*arguments)
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(case, device, scale, budget):
    recipe = replace(case.recipe, rows=max(round(case.recipe.rows * scale), 200))
    recipe = replace(recipe, batches=max(round(recipe.batches * scale), 1))
    recipe = replace(recipe, models=recipe.models and max(round(recipe.models * scale**0.5), 2))
    recipe = replace(recipe, groups=recipe.groups and max(round(recipe.groups * scale), 2))
    # Enough inputs that neither a cache nor a branch predictor can learn them.
    copies = (
        1
        if recipe.rows > 5e8
        else min(max(4_000_000 // (recipe.rows * (recipe.models or 1)), 2), 64)
    )
    datasets = [recipe.make(seed, device) for seed in range(copies)]
    seconds, answers, skipped = {}, {}, {}
    for contender in JOBS[case.job]:
        name = contender.library
        runs_here = name in GPU_LIBRARIES if device == "cuda" else name != BASELINE
        if not runs_here or (recipe.weights and not contender.takes_weights):
            continue
        try:
            inputs = [getattr(data, contender.form) for data in datasets]
            answers[name] = contender.run(*inputs[0])
            seconds[name] = median_seconds(contender.run, inputs, device, budget)
        except (ImportError, RuntimeError, MemoryError, TypeError) as error:
            if name == OURS:
                raise
            skipped[name] = str(error).strip().splitlines()[-1][:100]
        if device == "cuda":
            _release_gpu_memory()

    def differs(name):
        tolerance = 1e-6 if name in REFERENCES else 1e-3
        if "bootstrap" in case.job:  # these differ by chance, by a share of their width
            tolerance = np.ptp(answers[OURS]) / 3
        return not np.allclose(answers[name], answers[OURS], rtol=tolerance, atol=0)

    peers = {name: took for name, took in seconds.items() if name not in (OURS, BASELINE)}
    fastest = min(peers, key=peers.get, default=None)
    different = [name for name in answers if differs(name)]
    judges = [name for name in answers if name in REFERENCES] or list(peers)
    return {
        "case": case.name,
        "job": case.job,
        "rows": recipe.rows,
        "bytes": datasets[0].labels.nbytes + datasets[0].scores.nbytes,
        "seconds": seconds,
        "fastest_peer": fastest,
        "speed_up": fastest and peers[fastest] / seconds[OURS],
        "target": case.target,
        "ceiling": case.ceiling,
        "answers": {name: np.asarray(answer, float).tolist() for name, answer in answers.items()},
        "different": different,
        "wrong": bool(judges) and all(name in different for name in judges),
        "skipped": skipped,
    }


def _release_gpu_memory():
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
