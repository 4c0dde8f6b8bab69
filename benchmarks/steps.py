"""One step of a training loop in the torchmetrics drop-in, beside torchmetrics itself."""

import re
import time
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.contenders import Lazy

OURS, THEIRS = Lazy("gpumetrics.torchmetrics"), Lazy("torchmetrics.classification")
BATCHES = 32, 256, 4096
STEPS, LABELS = 20, 14


class Step(NamedTuple):
    kind: str
    options: dict = {}  # noqa: RUF012
    forward_target: float = 1

    def __str__(self):
        return f"`{self.kind}({', '.join(f'{k}={v!r}' for k, v in self.options.items())})`"

    def speed_ups(self, size, device, budget):
        """Those of `update`, `forward` and `compute`. The two libraries take turns."""
        options = self.options | {"validate_args": False}
        shape = (size, LABELS) if self.kind.startswith("Multilabel") else (size,)
        shape += (8,) * ("multidim_average" in options)
        options |= {"num_labels": LABELS} if self.kind.startswith("Multilabel") else {}
        generator, batches = torch.Generator().manual_seed(0), []
        for _ in range(STEPS):
            target = (torch.rand(shape, generator=generator) < 0.4).long()
            preds = (torch.randn(shape, generator=generator) + target).sigmoid()
            batches.append((preds.to(device), target.to(device)))
        metrics = [getattr(module, self.kind)(**options).to(device) for module in (OURS, THEIRS)]
        turns, deadline = [], time.perf_counter() + budget
        while len(turns) < 3 or time.perf_counter() < deadline:
            turns.append([_epoch(metric, batches, device) for metric in metrics])
        ours, theirs = np.median(turns, axis=0)
        return theirs / ours


def _epoch(metric, batches, device):
    def timed(call, arguments):
        start = time.perf_counter()
        for each in arguments:
            call(*each)
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    metric.reset()
    forward = timed(metric, batches)
    metric.reset()
    return timed(metric.update, batches), forward, timed(metric.compute, [()])


CASES = [
    Step("BinaryF1Score", {}, 4),
    Step("BinaryMatthewsCorrCoef", {}, 4),
    Step("BinaryAccuracy", {"ignore_index": -100}, 4),
    Step("MultilabelF1Score", {}, 2),
    Step("BinaryAUROC", {}, 10),
    Step("BinaryAveragePrecision"),
    Step("MultilabelAUROC", {}, 5),
    Step("MultilabelAveragePrecision", {}, 5),
    Step("BinaryROC"),
    Step("BinaryCalibrationError"),
    Step("BinaryAUROC", {"thresholds": 100}),
    Step("MultilabelAveragePrecision", {"thresholds": 100}),
    Step("BinaryF1Score", {"multidim_average": "samplewise"}),
]


def report(device, scale, budget, only=""):
    sizes = " / ".join(f"{size:,}" for size in BATCHES)
    print(f"| speed-up at batches of {sizes} | `update` | `forward` | its target | `compute` |")
    print("| --- | --- | --- | --- | --- |")
    for step in (step for step in CASES if re.search(only, str(step), re.IGNORECASE)):
        found = [step.speed_ups(max(round(size * scale), 16), device, budget) for size in BATCHES]
        update, forward, compute = (" / ".join(f"{x:.1f}" for x in c) for c in np.transpose(found))
        print(f"| {step} | {update} | {forward} | {step.forward_target}x | {compute} |", flush=True)
