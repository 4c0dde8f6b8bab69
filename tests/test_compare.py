"""Paired comparisons."""

import math

import numpy as np
import pytest
from scipy import stats

import gpumetrics as gm
from tests.support import model

ROWS = 600


@pytest.fixture
def rivals():
    labels, scores = model(ROWS)
    noise = np.random.default_rng(1).normal(size=(2, ROWS)).astype(np.float32)
    return labels, {"a": scores, "b": np.round(scores + noise[0], 1), "c": scores + noise[1] / 3}


def test_delong_against_all_pairs(on, rivals):
    labels, models = rivals
    result = gm.compare(on(labels), {name: on(s) for name, s in models.items()}, baseline="c")
    a, c = (
        np.sign(s[labels, None] - s[~labels]).astype(float) / 2 for s in (models["b"], models["c"])
    )
    gap = a - c
    error = math.sqrt(sum(gap.mean(axis).var(ddof=1) / gap.shape[1 - axis] for axis in (0, 1)))
    b = result["b"]
    assert (result.method, result.baseline, list(result)) == ("delong", "c", ["a", "b", "c"])
    assert (b.value, b.difference) == pytest.approx((a.mean() + 0.5, gap.mean()))
    assert (b.low, b.high) == pytest.approx(stats.norm.interval(0.95, gap.mean(), error))
    assert b.p_value == pytest.approx(2 * stats.norm.sf(abs(gap.mean()) / error))
    assert result["a"].p_value > 2 * b.p_value
    assert (b.p_adjusted, result["a"].p_adjusted) == (2 * b.p_value, result["a"].p_value)


def test_mcnemar(on, rivals):
    labels, models = rivals
    cuts = {"a": 0, "b": 0.5, "c": 0}
    right = {name: (scores >= cuts[name]) == labels for name, scores in models.items()}
    gained, lost = (right["b"] > right["a"]).sum(), (right["b"] < right["a"]).sum()
    result = gm.compare(
        on(labels), {n: on(s) for n, s in models.items()}, "accuracy", threshold=cuts
    )
    assert result.method == "mcnemar"
    assert result["b"].p_value == pytest.approx(stats.binomtest(gained, gained + lost).pvalue)
    assert result["b"].difference == pytest.approx((gained - lost) / ROWS)
    spread = 1.96 * math.sqrt(gained + lost) / ROWS
    assert result["b"].high - result["b"].difference == pytest.approx(spread, rel=0.05)
    predictions = {name: on(scores >= cuts[name]) for name, scores in models.items()}
    assert gm.compare(on(labels), predictions, "accuracy") == result


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "mcc"])
@pytest.mark.parametrize("clustered", [False, True])
def test_the_error_is_that_of_a_plain_paired_bootstrap(on, rivals, metric, clustered):
    labels, models = rivals
    matrix, rng = np.stack([models["a"], models["b"]]), np.random.default_rng(3)

    def difference(rows):
        curves = [gm.curve(labels[rows], scores[rows]) for scores in matrix]
        a, b = (c.at(0).mcc if metric == "mcc" else getattr(c, metric) for c in curves)
        return b - a

    error = np.std([difference(rng.choice(ROWS, ROWS)) for _ in range(500)])
    copies = 3 if clustered else 1
    options = {"clusters": np.arange(ROWS).repeat(3)} if clustered else {}
    options |= {"threshold": 0} if metric == "mcc" else {}
    y, s = on(labels.repeat(copies)), on(matrix.repeat(copies, axis=1).T)
    result = gm.compare(y, s, metric, axis=0, rng=0, n_resamples=500, **options)[1]
    assert result.difference == pytest.approx(difference(slice(None)))
    assert (result.high - result.low) / 3.92 == pytest.approx(error, rel=0.12)
    assert stats.norm.ppf(result.p_value / 2) == pytest.approx(result.difference / error, rel=0.12)


def test_bootstrap_p_values_resolve_among_a_thousand_models():
    labels, scores = model(ROWS)
    matrix = np.random.default_rng(1).normal(size=(1000, ROWS))
    matrix[7] = scores
    result = gm.compare(labels, matrix, "mcc", threshold=0, rng=0, n_resamples=100)
    assert [name for name, test in result.items() if test.p_adjusted < 0.001] == [7]


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "accuracy", "mcc"])
@pytest.mark.parametrize("weights", [None, np.arange(ROWS)])
def test_identical_models_get_a_p_value_of_1(on, rivals, metric, weights):
    labels, models = rivals
    threshold = 0 if metric in ("accuracy", "mcc") else None
    twins = {"a": on(models["a"]), "twin": on(models["a"].astype(np.float64))}
    twin = gm.compare(
        labels, twins, metric, threshold=threshold, sample_weight=weights, n_resamples=20
    )["twin"]
    assert (twin.difference, twin.p_value, twin.p_adjusted) == (0, 1, 1)


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "mcc"])
def test_equal_models_differ_about_one_time_in_twenty(metric):
    rng, labels = np.random.default_rng(0), np.arange(200) < 60
    options = {"threshold": 0.5 if metric == "mcc" else None, "rng": rng, "n_resamples": 200}
    pairs = rng.normal(size=(500, 2, 200)) + rng.normal(size=(500, 1, 200)) + 1.5 * labels
    rejected = [gm.compare(labels, pair, metric, **options)[1].p_value < 0.05 for pair in pairs]
    assert 0.02 <= np.mean(rejected) <= 0.075


def test_holm_keeps_the_order_of_p_values():
    labels, scores = model(ROWS)
    matrix = (
        scores + np.random.default_rng(0).normal(size=(8, ROWS)) * np.linspace(0.3, 0.7, 8)[:, None]
    )
    tests = sorted(list(gm.compare(labels, matrix).values())[1:], key=lambda test: test.p_value)
    scaled = [(7 - rank) * test.p_value for rank, test in enumerate(tests)]
    assert [test.p_adjusted for test in tests] == [min(max(scaled[: r + 1]), 1) for r in range(7)]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_go_in_and_come_out(rivals, library):
    frame, (labels, models) = pytest.importorskip(library).DataFrame, rivals
    result = gm.compare(labels, frame(models))
    assert result == gm.compare(labels, models)
    assert list(frame(result.to_dict())["value"]) == [
        gm.roc_auc(labels, s) for s in models.values()
    ]
    assert [line.split()[0] for line in str(result).splitlines()] == [
        "roc_auc",
        "model",
        "a",
        "b",
        "c",
    ]


def test_models_are_judged_on_the_same_rows(on, rivals):
    labels, models = rivals
    models["b"][:50] = math.nan
    given = {name: on(scores) for name, scores in models.items()}
    with pytest.raises(ValueError, match=r"50 missing values .*in model 'b'"):
        gm.compare(labels, given)
    expected = gm.compare(labels[50:], {name: scores[50:] for name, scores in models.items()})
    assert gm.compare(labels, given, nan_policy="omit") == expected
    assert gm.compare(labels, given, where=np.arange(ROWS) >= 50) == expected


def test_one_class_gives_nan():
    for metric, threshold in (("roc_auc", None), ("mcc", 1)):
        result = gm.compare([1, 1, 1], [[1, 2, 3], [3, 2, 0]], metric, threshold=threshold)[1]
        assert np.isnan([result.value, result.low, result.p_value, result.p_adjusted]).all()


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({}, {}, "models is empty"),
        ([1, 2], {}, "a mapping, a data frame or a matrix"),
        ({"a": [1, 2], "b": [1, 2, 3]}, {}, "Model 'b' has 3 rows"),
        ({"a": [1, 2, 3]}, {}, r"y_true has shape \(2,\)"),
        ({"a": [1, 2]}, {"baseline": "z"}, "baseline='z' is not among"),
        ({"a": [1, 2]}, {"metric": "f1", "threshold": {"z": 1}}, "no entry for model 'a'"),
    ],
)
def test_bad_input(models, options, message):
    with pytest.raises(ValueError, match=message):
        gm.compare([0, 1], models, **options)
