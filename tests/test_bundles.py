"""The coarsened bootstrap has the exact values, and the spread of the plain one."""

import math

import numpy as np
import pytest

import gpumetrics as gm
from gpumetrics._uncertainty import resampling
from tests.support import BFLOAT16, model

ROWS = 6000
RNG = np.random.default_rng(0)
WEIGHTS, CLUSTERS = RNG.lognormal(size=ROWS), RNG.integers(900, size=ROWS)


@pytest.fixture
def both_ways(monkeypatch):
    def run(function, *arguments, **options):
        for most in (0, math.inf):
            monkeypatch.setattr(resampling, "MOST_PLAIN_ROWS", most)
            yield function(*arguments, **options, rng=0, n_resamples=1000)

    return run


def width(estimate):
    return estimate.high - estimate.low


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "mcc"])
@pytest.mark.parametrize("design", ["weights", "clusters", "few clusters", "sorted rows"])
def test_interval(both_ways, metric, design):
    labels, scores = model(ROWS)
    options = {"sample_weight": WEIGHTS}
    if "clusters" in design:
        clusters = CLUSTERS % (40 if design == "few clusters" else 900)
        scores = scores + np.sin(clusters) * labels
        options = {"clusters": clusters}
    if design == "sorted rows":
        labels, scores = labels[scores.argsort()], np.sort(scores)
    threshold = 0 if metric == "mcc" else None
    coarse, plain = both_ways(gm.interval, labels, scores, metric, threshold=threshold, **options)
    assert coarse.value == pytest.approx(plain.value, rel=1e-12)
    assert width(coarse) == pytest.approx(width(plain), rel=0.15)


@pytest.mark.parametrize("noise", [0.05, 1])
def test_comparison_stays_paired(both_ways, noise):
    labels, scores = model(ROWS, dtype=float)
    models = {"a": scores, "b": scores + noise * np.sin(np.arange(ROWS)), "same": 2 * scores}
    coarse, plain = both_ways(gm.compare, labels, models, sample_weight=WEIGHTS)
    assert coarse["b"].difference == pytest.approx(plain["b"].difference, abs=1e-12)
    assert width(coarse["b"]) == pytest.approx(width(plain["b"]), rel=0.15)
    assert (coarse["same"].low, coarse["same"].high, coarse["same"].p_value) == (0, 0, 1)


@pytest.mark.parametrize("at_least", [None, {"sensitivity": 0.9}])
def test_tuning(both_ways, at_least):
    labels, scores = model(ROWS)
    coarse, plain = both_ways(gm.select, labels, {"a": scores}, "mcc", at_least=at_least)
    assert (coarse.threshold, coarse.apparent) == (plain.threshold, plain.apparent)
    assert coarse.corrected.value == pytest.approx(plain.corrected.value, abs=0.0015)
    assert width(coarse.corrected) == pytest.approx(width(plain.corrected), rel=0.15)
    for name, constraint in plain.constraints.items():
        assert coarse.constraints[name].held == pytest.approx(constraint.held, abs=0.08)


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16, np.int8])
def test_values_are_exact_on_each_backend(on, dtype):
    labels, scores = model(ROWS + 2000, dtype=dtype)
    where = np.arange(len(labels)) % 9 > 0
    options = {"where": where, "n_resamples": 20}
    best = gm.best_threshold(labels, scores, "f1", where=where)
    tuned = gm.select(labels, {"a": on(scores)}, "f1", **options)
    assert (tuned.threshold, tuned.apparent) == (best.threshold, best.value)
    area = gm.select(labels, {"a": on(scores)}, "average_precision", **options)
    assert area.apparent == gm.average_precision(labels, scores, where=where)
    for threshold in (-1000, 0, 1000):
        fixed = gm.select(labels, {"a": on(scores)}, "accuracy", threshold=threshold, **options)
        assert fixed.apparent == gm.confusion(labels, scores, threshold, where=where).accuracy


def test_a_seed_repeats_at_any_number_of_threads(monkeypatch):
    labels, scores = model(600_000)
    results = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(gm.select(labels, {"a": scores}, "mcc", n_resamples=50, rng=0))
    assert results[0] == results[1]
