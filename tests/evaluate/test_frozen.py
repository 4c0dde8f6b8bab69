"""Unweighted answers stay, to the bit, those that commit 62188a8 gave on each of its paths."""

import json
import zlib
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import gpumetrics as gm
from tests.support import host

FROZEN = Path(__file__).parents[1] / "fixtures" / "answers_62188a8.json"
LENGTHS = 300, 4000, 40_000, 600_000
# The scores take only exact arithmetic, so they are the same on any machine.
SCORES = {
    "float32": lambda draws: (draws / 2**41).astype(np.float32),
    "signed float64": lambda draws: (draws - 2**39) / 3,
    "float16": lambda draws: (draws / 2**41).astype(np.float16),
    "int64": lambda draws: draws >> 20,
    "nine values": lambda draws: (draws >> 38).astype(np.float32),
    "in order": lambda draws: np.sort(draws / 2**41),
}
LAYOUTS = "one task", "where", "tasks first", "tasks last", "groups", "sparse groups"
CASES = [", ".join(map(str, case)) for case in product(LENGTHS, SCORES, LAYOUTS)]


def checksums(case, move=np.asarray):
    length, kind, layout = case.split(", ")
    rng = np.random.default_rng(zlib.crc32(case.encode()))
    labels = rng.integers(10, size=int(length)) < 3
    scores = SCORES[kind](rng.integers(2**40, size=len(labels)) + labels * 2**38)
    cuts = np.sort(scores)[:: len(scores) // 20].tolist()
    keys, given, axis = rng.integers(len(labels) // 60, size=len(labels)), {}, None
    if layout == "where":
        given["where"] = keys > 1
    elif "groups" in layout:
        given["groups"] = keys if layout == "groups" else (keys % 7) << 50
    elif "tasks" in layout:
        shape, axis = ((20, -1), 1) if layout == "tasks first" else ((-1, 20), 0)
        labels, scores = labels.reshape(shape), scores.reshape(shape)
    given |= {"y_true": labels, "y_score": scores}
    given = {name: move(column) for name, column in given.items()} | {"axis": axis}

    def point(*goal, **options):
        best = gm.best_threshold(given["y_true"], given["y_score"], *goal, **options, **others)
        return best.threshold, best.value, best.counts.tp, best.counts.fp

    others = {name: value for name, value in given.items() if not name.startswith("y_")}
    answers = {
        "counts": [*gm.confusion(**given, threshold=cuts[9]).to_dict().values()],
        "counts at many": gm.confusion(**given, threshold=cuts).mcc,
        "roc_auc": gm.roc_auc(**given),
        "partial": gm.roc_auc(**given, max_fpr=0.1),
        "average_precision": gm.average_precision(**given),
        "mean": gm.roc_auc(**given, average="weighted"),
        "best": point("mcc", midpoint=True),
        "constrained": point("recall", at_most={"fpr": 0.9}),
        "function": point(lambda counts: counts.tp - counts.fp),
    }
    if layout in ("one task", "where"):
        curve = gm.curve(**given)
        answers["curve"] = [host(x) for x in (curve.thresholds, curve.counts.tp, curve.counts.fp)]
    return {
        name: zlib.crc32(np.nan_to_num(np.array(answer, "<f8"), nan=-9).tobytes())
        for name, answer in answers.items()
    }


def frozen(case):
    return json.loads(FROZEN.read_text())[case]


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.slow] * c.startswith("600000")) for c in CASES]
)
def test_on_the_cpu(case):
    assert [*checksums(case).values()] == frozen(case)


@pytest.mark.large
@pytest.mark.parametrize("layout", LAYOUTS)
def test_on_cupy(cupy, layout):
    case = f"4000, float32, {layout}"
    assert [*checksums(case, cupy.asarray).values()] == frozen(case)
