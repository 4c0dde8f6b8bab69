"""Helpers that many tests share."""

import math
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import gpumetrics as gm
from gpumetrics import sklearn
from gpumetrics._metrics.arrays import to_host

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [BFLOAT16, *map(np.dtype, ["float16", "float32", "float64"])]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]

_OTHERS = "auc", "classification_report", "metric_at_thresholds", "precision_recall_fscore_support"
SINGLE_METRICS = sorted(set(sklearn.__all__).difference(_OTHERS))
"""The scikit-learn drop-in's functions that give one metric of some rows."""

METERS = [partial(gm.ConfusionMeter, 0.5), gm.CurveMeter]
each_meter = pytest.mark.parametrize("make", METERS, ids=["ConfusionMeter", "CurveMeter"])


@dataclass
class Library:
    name: str
    module: object

    def __call__(self, values, dtype=None):
        """An array of this library. Lists of floats become float32, and NumPy's is read-only."""
        if values is None:
            return None
        array = np.array(values, dtype)
        if dtype is None and isinstance(values, list) and array.dtype == np.float64:
            array = array.astype(np.float32)
        array.setflags(write=False)
        return self.module.asarray(array)


def host(array):
    return to_host(array) if hasattr(array, "get") else np.asarray(array)


def cells(counts):
    """(tp, fp, fn, tn) as Python numbers or lists."""
    return tuple(host(cell).tolist() for cell in (counts.tp, counts.fp, counts.fn, counts.tn))


def points(curve):
    return host(curve.thresholds).tolist(), cells(curve.counts)


def result(meter):
    """All that a meter computes, as plain values."""
    computed = meter.compute()
    return points(computed) if isinstance(computed, gm.Curve) else cells(computed)


def same(a, b):
    """Equal, with NaN equal to NaN."""
    return a == b or (math.isnan(a) and math.isnan(b))


def model(rows, seed=0, dtype=np.float32, levels=None):
    """Labels, 30% positive, and signed scores that tell them apart, on `levels` values if given."""
    rng = np.random.default_rng(seed)
    labels = rng.random(rows) < 0.3
    scores = rng.normal(size=rows) + 1.5 * labels - 1
    if levels:
        scores = np.floor(scores.clip(-2, 1.99) * levels / 4)
    return labels, scores.astype(dtype)
