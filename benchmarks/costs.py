"""What calls ask of a GPU, counted without one, beside the budgets that the tests hold them to.

python -m tests.software_device benchmarks/costs.py
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import gpumetrics as gm
from tests.software_device import cost


class Costs(NamedTuple):
    """Bytes and scratch are for each score."""

    launches: float = math.inf
    waits: float = math.inf
    device_bytes: float = math.inf
    scratch: float = math.inf


class Case(NamedTuple):
    function: Callable
    budget: Costs
    rows: int = 100_000
    models: tuple = ()
    more: Callable = lambda rng, rows: {}

    def measure(self, logits=False):
        import cupy

        rng, shape = np.random.default_rng(0), (*self.models, self.rows)
        scores = (rng.standard_normal if logits else rng.random)(shape, np.float32)
        columns = {"y_true": rng.random(self.rows) < 0.3, "y_score": scores}
        columns |= self.more(rng, self.rows)
        columns = {name: cupy.asarray(column) for name, column in columns.items()}
        if self.function is gm.Curve.at:
            asked = cost(partial(gm.curve(**columns).at, 0.5))
        elif self.function is gm.CurveMeter:
            asked = cost(partial(both_areas, filled_meter(**columns)))
        else:
            asked = cost(partial(self.function, **columns))
        each = asked.device_bytes / scores.size, asked.scratch / scores.size
        return Costs(asked.launches, asked.waits, *each)


def filled_meter(y_true, y_score):
    meter = gm.CurveMeter(axis=1)
    for start in range(0, len(y_true), 100):
        meter.update(y_true[start : start + 100], y_score[:, start : start + 100])
    return meter


def both_areas(meter):
    curves = meter.compute()
    return curves.roc_auc, curves.average_precision


def weights(rng, rows):
    return {"sample_weight": rng.random(rows, np.float32)}


def even(rng, rows):
    return {"groups": rng.integers(1000, size=rows)}


def many_with_gaps(rng, rows):
    return {"groups": 2 * rng.integers(rows // 5, size=rows)}


def skewed(rng, rows):
    return {"groups": np.minimum(rng.zipf(1.5, rows), 2**31)}


def hashed(rng, rows):
    return {"groups": rng.integers(2**63, size=1000)[even(rng, rows)["groups"]]}


best_mcc = partial(gm.best_threshold, metric="mcc")
at_a_half = partial(gm.confusion, threshold=0.5)
GROUPS = Costs(15, 5, 220)
CASES = {
    "counts": Case(at_a_half, Costs(1, 1)),
    "counts, 1,000 dense keys": Case(at_a_half, Costs(4, 3, 40), more=even),
    "counts, 20,000 keys with gaps": Case(at_a_half, Costs(4, 3, 50), more=many_with_gaps),
    "AUROC": Case(gm.roc_auc, Costs(5, 2, 60)),
    "AUROC with weights": Case(gm.roc_auc, Costs(4, 2), more=weights),
    "AUROC, 4,096 rows": Case(gm.roc_auc, Costs(1, 1), 4096),
    "average precision, 4,096 rows": Case(gm.average_precision, Costs(1, 1), 4096),
    "AUROC, 16 models x 4,096": Case(partial(gm.roc_auc, axis=1), Costs(3, 2, 15), 4096, (16,)),
    "AUROC, 2 models x 100,000": Case(
        partial(gm.roc_auc, axis=1), Costs(6, 3, 60, 12), models=(2,)
    ),
    "best MCC, 2 models x 100,000": Case(
        partial(best_mcc, axis=1), Costs(15, 4, 120, 24), models=(2,)
    ),
    "AUROC, 1,000 even groups": Case(gm.roc_auc, GROUPS, more=even),
    "AUROC, groups of Zipf sizes and 31-bit keys": Case(gm.roc_auc, GROUPS, more=skewed),
    "AUROC, 1,000 groups with 63-bit keys": Case(gm.roc_auc, Costs(15, 5), more=hashed),
    "both areas of a `CurveMeter`, 40 tasks x 2,000": Case(gm.CurveMeter, Costs(8, 4), 2000, (40,)),
    "best MCC": Case(best_mcc, Costs(15, 4, 80)),
    "`Curve.at`": Case(gm.Curve.at, Costs(waits=2)),
}


def main():
    print("| call | launches | waits | device bytes a score | scratch a score |")
    print("| --- | --- | --- | --- | --- |")
    for name, case in CASES.items():
        entries = (
            f"{asked:.0f}" if most == math.inf else f"{asked:.0f} ({most})"
            for asked, most in zip(case.measure(), case.budget, strict=True)
        )
        print(f"| {name} | {' | '.join(entries)} |", flush=True)


if __name__ == "__main__":
    main()
