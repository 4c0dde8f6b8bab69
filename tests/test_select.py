"""Choosing among models, and correcting the winner's curse."""

import math

import numpy as np
import pytest
from scipy import stats

import gpumetrics as gm
from gpumetrics._uncertainty.ranked import Ranked
from tests.support import BFLOAT16, model


def sweep(rows=300, dtype=np.float32):
    labels, scores = model(rows)
    noise = np.random.default_rng(1).normal(size=(4, rows)) * [[2], [0.5], [0.5], [1]]
    return labels, (100 * (scores + noise)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, BFLOAT16], ids=str)
@pytest.mark.parametrize("weights", [None, np.arange(300) % 3])
def test_the_choice_is_that_of_the_plain_functions(on, dtype, weights):
    labels, matrix = sweep(dtype=dtype)
    rows = {"y_true": on(labels), "sample_weight": on(weights), "axis": 1}

    def chosen(metric, **options):
        result = gm.select(
            models=on(matrix), metric=metric, rng=0, n_resamples=20, **rows, **options
        )
        assert sum(result.win_rate.values()) == pytest.approx(1)
        return result.model, result.threshold, pytest.approx(result.apparent)

    areas = gm.average_precision(y_score=matrix, **rows)
    assert chosen("average_precision") == (areas.argmax(), None, areas.max())
    errors = gm.confusion(y_score=matrix, threshold=5, **rows).fdr
    assert chosen("fdr", threshold=5) == (errors.argmin(), 5, errors.min())
    points = gm.best_threshold(y_score=matrix, metric="ppv", at_least={"recall": 0.9}, **rows)
    best = points.value.argmax()
    expected = best, points.threshold[best], points.value[best]
    assert chosen("ppv", at_least={"recall": 0.9}) == chosen("ppv", threshold=points) == expected


@pytest.mark.parametrize("metric", ["roc_auc", "mcc"])
def test_the_correction_is_that_of_a_plain_loop(on, metric):
    labels, matrix = np.arange(100) % 2, np.random.default_rng(0).normal(size=(8, 100))
    rng, left_out = np.random.default_rng(1), []
    for _ in range(400):
        times = np.bincount(rng.choice(100, 100), minlength=100)
        if metric == "roc_auc":
            best = gm.roc_auc(labels, matrix, axis=1, sample_weight=times).argmax()
            left_out.append(gm.roc_auc(labels, matrix[best], where=times == 0))
        else:
            points = gm.best_threshold(labels, matrix, "mcc", axis=1, sample_weight=times)
            counts = gm.confusion(labels, matrix, points, axis=1, where=times == 0)
            left_out.append(counts.mcc[points.value.argmax()])
    corrected = gm.select(on(labels), on(matrix), metric, rng=0).corrected
    assert corrected.value == pytest.approx(np.mean(left_out), abs=0.02)
    assert (corrected.low, corrected.high) == pytest.approx(
        np.quantile(left_out, [0.025, 0.975]), abs=0.05
    )


@pytest.mark.parametrize(
    ("metric", "truth"), [("roc_auc", 0.5), ("mcc", 0), ("average_precision", 0.5)]
)
def test_pure_noise_is_corrected_to_chance(metric, truth):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    results = [
        gm.select(labels, rng.random((100, 200)), metric, rng=rng, n_resamples=60)
        for _ in range(80)
    ]
    assert np.mean([result.apparent for result in results]) > truth + 0.09
    assert np.mean([result.corrected.value for result in results]) == pytest.approx(truth, abs=0.02)
    assert all(result.corrected.value <= result.apparent for result in results)


@pytest.mark.parametrize("metric", ["roc_auc", "youden_j"])
def test_the_interval_covers_what_the_choice_scores_on_new_rows(metric):
    rng, labels, shifts = np.random.default_rng(0), np.arange(200) < 60, np.linspace(0.6, 1.2, 15)
    covered = []
    for _ in range(150):
        matrix = rng.normal(size=(15, 200)) + shifts[:, None] * labels
        result = gm.select(labels, matrix, metric, rng=rng, n_resamples=150)
        shift, cut, cdf = shifts[result.model], result.threshold, stats.norm.cdf
        truth = cdf(shift / math.sqrt(2)) if cut is None else cdf(cut) - cdf(cut - shift)
        covered.append(result.corrected.low <= truth <= result.corrected.high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(("metric", "threshold"), [("average_precision", None), ("fnr", 0)])
def test_nothing_to_choose_means_nothing_to_correct(on, metric, threshold):
    labels, scores = model(200)
    result = gm.select(labels, {"a": on(scores), "twin": on(scores)}, metric, threshold=threshold)
    assert result.corrected.low < result.corrected.value == result.apparent < result.corrected.high
    assert result.win_rate == {"a": 0.5, "twin": 0.5}


def test_a_tuned_constraint_often_fails_on_new_rows(on):
    labels = np.arange(300) < 100
    scores = np.random.default_rng(0).normal(size=300) + 2 * labels
    result = gm.select(labels, on([scores]), "specificity", at_least={"sensitivity": 0.95}, rng=0)
    bound = result.constraints["sensitivity"]
    assert (bound.bound, bound.apparent) == (0.95, 0.95)
    assert 0.92 < bound.left_out < 0.95
    assert 0.3 < bound.held < 0.65
    assert f"held {bound.held:.0%}" in str(result)


def test_a_cost_is_estimated_for_as_many_rows(on):
    labels, matrix = sweep()
    by_share, by_count = (
        gm.select(labels, on(matrix), metric, rng=0, n_resamples=200).corrected
        for metric in ("accuracy", lambda counts: counts.tp + counts.tn)
    )
    expected = [300 * x for x in (by_share.value, by_share.low, by_share.high)]
    assert [by_count.value, by_count.low, by_count.high] == pytest.approx(expected)


def test_an_area_under_constraints_at_a_fixed_threshold():
    labels, scores = model(300)
    models = {"shy": scores - 9, "noisy": scores + np.sin(np.arange(300))}
    assert gm.select(labels, models, threshold=0, at_least={"recall": 0.3}).model == "noisy"
    with pytest.raises(ValueError, match="only together"):
        gm.select(labels, models, at_least={"recall": 0.3})


def test_no_model_qualifies():
    result = gm.select([0, 1], [[2, 1]], "recall", at_least={"ppv": 0.9})
    assert result.model is None
    assert np.isnan([result.threshold, result.apparent, result.corrected.value]).all()
    assert gm.select([], np.empty((2, 0))).model is None


def test_models_with_missing_scores_fail_alone(on):
    labels, matrix = sweep()
    expected = gm.select(labels, {0: matrix[0], 3: matrix[3]}, rng=0, n_resamples=50)
    matrix[1, 7], matrix[2] = math.nan, math.nan
    result = gm.select(on(labels), on(matrix), rng=0, n_resamples=50)
    assert (result.failed, result.model, result.win_rate) == ([1, 2], 3, expected.win_rate)
    assert "failed, with missing scores: 1, 2" in str(result)
    assert gm.select(on(labels), on(matrix), nan_policy="omit", n_resamples=2).failed == [2]
    with pytest.raises(ValueError, match="in models 0, 1"):
        gm.select(on(labels), on(matrix[1:3]))


def test_clusters_are_left_out_whole(on):
    labels, matrix = np.arange(60) % 2, np.random.default_rng(0).random((40, 60))
    expected = gm.select(labels, matrix, rng=0, n_resamples=200).corrected.value
    y, s, clusters = (on(x.repeat(5, axis=-1)) for x in (labels, matrix, np.arange(60)))
    result = gm.select(y, s, clusters=clusters, rng=0, n_resamples=200)
    assert result.corrected.value == pytest.approx(expected, abs=0.03)


def test_each_model_is_sorted_once(monkeypatch):
    sorts, sort = [], Ranked.of
    monkeypatch.setattr(Ranked, "of", lambda *arguments: sorts.append(1) or sort(*arguments))
    gm.select(*sweep(), "mcc", n_resamples=1000)
    assert len(sorts) == 4


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_becomes_a_frame(library):
    result = gm.select(*sweep(), rng=0, n_resamples=50)
    frame = pytest.importorskip(library).DataFrame(result.to_dict())
    assert list(frame["win_rate"]) == sorted(result.win_rate.values(), reverse=True)
    assert sum(frame["selected"]) == 1
