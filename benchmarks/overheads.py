"""What a layout, a meter or an interval costs over the plainest call that does as much work."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import gpumetrics as gm
from benchmarks.data import Recipe
from benchmarks.measure import median_seconds

# The two take turns, so that a change in the machine's speed falls on both.
TURNS = 5


class Overhead(NamedTuple):
    name: str
    against: str
    target: float
    calls: Callable
    """From a factor for the sizes, to the call and the plain one."""

    def measure(self, scale, budget):
        calls = self.calls(scale)
        for call in calls:
            call()
        turns = [
            [median_seconds(call, [()], "cpu", budget / TURNS) for call in calls]
            for _ in range(TURNS)
        ]
        ours, plain = np.median(turns, axis=0).tolist()
        return {
            "case": self.name,
            "seconds": ours,
            "against": self.against,
            "plain": plain,
            "target": self.target,
        }


def rows_by_labels(labels, rows):
    rows = max(round(rows), 4)
    return [
        column.reshape(rows, labels) for column in Recipe(rows * labels).make(0, "cpu").numpy[:2]
    ]


def grouped(rows, groups, scale):
    return (
        Recipe(max(round(rows * scale), 200), groups=max(round(groups * scale), 2))
        .make(0, "cpu")
        .numpy
    )


def label_counts(labels, scale):
    y, s = rows_by_labels(labels, 1e7 * scale / labels)
    return partial(gm.confusion, y, s, 0.5, axis=0), partial(
        gm.confusion, y.T.copy(), s.T.copy(), 0.5, axis=1
    )


def label_epoch(scale):
    y, s = rows_by_labels(527, 20_000 * scale)

    def epoch():
        meter = gm.CurveMeter(axis=0)
        for start in range(0, len(y), 256):
            meter.update(y[start : start + 256], s[start : start + 256])
        return meter.compute().roc_auc

    return epoch, partial(gm.roc_auc, y, s, axis=0)


def group_counts(scale):
    y, s, keys = grouped(1e7, 1e5, scale)
    return partial(gm.confusion, y, s, 0.5, groups=keys), partial(np.bincount, keys)


def area_intervals(scale):
    y, s, keys = grouped(1e6, 1e4, scale)
    return partial(gm.interval, y, s, groups=keys), partial(gm.roc_auc, y, s, groups=keys)


def recall_intervals(scale):
    y, s, keys = grouped(1e6, 1e4, scale)
    intervals = partial(gm.interval, y, s, "recall", threshold=0.5, groups=keys)
    return intervals, lambda: gm.confusion(y, s, 0.5, groups=keys).recall


CASES = [
    *(
        Overhead(
            f"counts of 10M as rows x {labels:,} labels",
            "the transpose",
            1.5,
            partial(label_counts, labels),
        )
        for labels in (14, 80, 527, 5000)
    ),
    Overhead(
        "`CurveMeter` of 20,000 x 527 labels in batches of 256, and its AUROCs",
        "one call",
        1.8,
        label_epoch,
    ),
    Overhead("counts, 10M in 100,000 groups", "`bincount` of the keys", 2, group_counts),
    Overhead("`interval` of AUROC, 1M in 10,000 groups", "the values", 8, area_intervals),
    Overhead("`interval` of recall, 1M in 10,000 groups", "the values", 8, recall_intervals),
]
