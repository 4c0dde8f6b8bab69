"""Intervals: published formulas, a plain bootstrap, and coverage in simulations."""

import io
import math
import sys

import numpy as np
import pytest
from scipy import integrate, stats

import gpumetrics as gm
from gpumetrics._uncertainty import resampling
from gpumetrics._uncertainty.panel import OUTLINE_STEPS
from tests.support import BFLOAT16, model


def bounds(estimate):
    return estimate.low, estimate.high


def of_hits(hits, trials, **options):
    return gm.interval([1] * trials, [1] * hits + [0] * (trials - hits), "recall", **options)


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (10, 10), (7, 20), (81, 263)])
def test_wilson(hits, trials, level):
    expected = stats.binomtest(hits, trials).proportion_ci(level, "wilson")
    estimate = of_hits(hits, trials, level=level)
    assert (estimate.value, estimate.method) == (hits / trials, "wilson")
    assert bounds(estimate) == pytest.approx(expected, abs=1e-12)


def test_wilson_takes_the_poisson_bound_near_the_ends():
    assert of_hits(1, 40).low == pytest.approx(-math.log(0.95) / 40)
    assert of_hits(97, 100).high == pytest.approx(1 - stats.chi2.ppf(0.05, 6) / 200)


@pytest.mark.usefixtures("block_sizes")
def test_delong_against_all_pairs(on):
    labels, scores = model(300, levels=20)
    pairs = np.sign(scores[labels, None] - scores[~labels]).astype(float) / 2 + 0.5
    error = math.sqrt(sum(pairs.mean(a).var(ddof=1) / pairs.shape[1 - a] for a in (0, 1)))
    area, y, s = pairs.mean(), on(labels), on(scores)
    assert bounds(gm.interval(y, s, method="delong")) == pytest.approx(
        stats.norm.interval(0.95, area, error)
    )
    on_logits = stats.norm.interval(0.95, stats.logistic.ppf(area), error / area / (1 - area))
    assert bounds(gm.interval(y, s)) == pytest.approx(stats.logistic.cdf(on_logits))


def plain_bootstrap(metric, labels, scores, weights, clusters):
    rng, values = np.random.default_rng(1), []
    for _ in range(600):
        times = np.bincount(
            rng.choice(clusters.max() + 1, clusters.max() + 1), minlength=len(labels)
        )
        curve = gm.curve(labels, scores, sample_weight=times[clusters] * weights)
        values.append(curve.at(0).mcc if metric == "mcc" else getattr(curve, metric))
    return np.quantile(values, [0.025, 0.975])


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "mcc"])
@pytest.mark.parametrize("kind", ["plain", "weights", "clusters"])
def test_bootstrap_against_a_plain_one(on, metric, kind):
    labels, scores = model(3000, dtype=BFLOAT16 if kind == "weights" else np.float32)
    weights, clusters = np.ones(3000), np.arange(3000)
    options = {"threshold": 0} if metric == "mcc" else {}
    if kind == "weights":
        weights = np.random.default_rng(2).exponential(size=3000)
        options["sample_weight"] = on(weights)
    if kind == "clusters":
        labels, scores, clusters = (column[:500].repeat(6) for column in (labels, scores, clusters))
        options["clusters"] = on(clusters)
    estimate = gm.interval(on(labels), on(scores), metric, method="bootstrap", rng=0, **options)
    expected = plain_bootstrap(metric, labels, scores, weights, clusters)
    assert estimate.method == "bootstrap"
    assert bounds(estimate) == pytest.approx(expected, abs=np.ptp(expected) / 8)


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
@pytest.mark.parametrize(("prevalence", "shift"), [(0.5, 5), (0.1, 4), (0.03, 2), (0.97, 1)])
def test_thinning_a_long_curve_keeps_its_interval(monkeypatch, metric, prevalence, shift):
    rng = np.random.default_rng(0)
    labels = rng.random(15_000) < prevalence
    scores, widths = rng.normal(size=len(labels)) + shift * labels, []
    for steps in (OUTLINE_STEPS, len(labels)):
        monkeypatch.setattr("gpumetrics._uncertainty.interval.OUTLINE_STEPS", steps)
        estimate = gm.interval(labels, scores, metric, method="bootstrap", rng=0)
        widths.append(estimate.high - estimate.low)
    assert widths[0] == pytest.approx(widths[1], rel=0.12)


@pytest.mark.parametrize(
    "options", [{}, {"clusters": np.arange(5000) // 5}], ids=["rows", "clusters"]
)
def test_is_reproducible_with_any_number_of_threads(on, options, monkeypatch):
    y, s = map(on, model(5000))

    def estimate(rng):
        return gm.interval(y, s, "average_precision", rng=rng, n_resamples=300, **options)

    first = estimate(7)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert first == estimate(7) == estimate(np.random.default_rng(7)) != estimate(8)


@pytest.mark.parametrize(
    ("positives", "negatives", "area"), [(30, 70, 0.8), (30, 70, 0.95), (50, 950, 0.8)]
)
@pytest.mark.parametrize("metric", ["sensitivity", "mcc", "roc_auc", "average_precision"])
def test_covers_at_least_92_percent(positives, negatives, area, metric):
    shift, normal = math.sqrt(2) * stats.norm.ppf(area), stats.norm

    def counts_at(t):
        tp, fp = positives * normal.sf(t - shift), negatives * normal.sf(t)
        return gm.Counts(tp=tp, fp=fp, fn=positives - tp, tn=negatives - fp)

    if metric == "average_precision":
        truth = integrate.quad(lambda t: normal.pdf(t - shift) * counts_at(t).ppv, -8, 12)[0]
    else:
        truth = area if metric == "roc_auc" else getattr(counts_at(shift / 2), metric)
    threshold = shift / 2 if metric in ("sensitivity", "mcc") else None
    rng, labels = np.random.default_rng(0), np.arange(positives + negatives) < positives
    estimates = [
        gm.interval(labels, scores, metric, threshold=threshold, rng=rng, n_resamples=400)
        for scores in rng.normal(size=(500, len(labels))) + shift * labels
    ]
    assert np.mean([e.low <= truth <= e.high for e in estimates]) >= 0.92
    assert np.mean([e.high - e.low for e in estimates]) < 5.5 * np.std([e.value for e in estimates])


@pytest.mark.parametrize(
    ("metric", "options", "fallback"),
    [
        ("roc_auc", {}, "newcombe"),
        ("roc_auc", {"method": "delong"}, "newcombe"),
        ("roc_auc", {"method": "bootstrap"}, "newcombe"),
        ("average_precision", {}, "binomial"),
        ("mcc", {"threshold": 9.5}, "jeffreys"),
        ("recall", {"threshold": 9.5, "sample_weight": np.full(20, 1e-9)}, "jeffreys"),
        ("roc_auc", {"clusters": np.arange(20) % 5}, "newcombe"),
    ],
)
def test_a_perfect_sample_gets_a_named_fallback(on, metric, options, fallback):
    estimate = gm.interval(on(np.arange(20) > 9), on(np.arange(20)), metric, rng=0, **options)
    assert (estimate.value, estimate.high, estimate.method) == (1, 1, fallback)
    assert 0.4 < estimate.low < 0.9


@pytest.mark.parametrize("options", [{}, {"method": "bootstrap"}, {"sample_weight": [1, 2]}])
@pytest.mark.parametrize("where", [None, [False, False]])
def test_an_undefined_value_has_no_interval(on, options, where):
    for metric, threshold in (("roc_auc", None), ("mcc", 1)):
        estimate = gm.interval(
            on([1, 1]), on([1, 2]), metric, threshold=threshold, where=where, **options
        )
        assert np.isnan([estimate.value, *bounds(estimate)]).all()


def test_row_options_reach_the_cluster_bootstrap(on):
    labels, scores = model(200)
    clusters = np.array([f"patient {row // 4}" for row in range(203)])
    options = {"metric": lambda counts: counts.fbeta(2), "rng": 0, "n_resamples": 50}
    expected = gm.interval(labels, scores >= 0, clusters=clusters[:200], **options)
    words = [*np.where(labels, "yes", "no").tolist(), "unknown", None, "no"]
    options |= {"clusters": clusters, "where": np.arange(203) != 200, "pos_label": "yes"}
    scores = np.append(scores, [1, 1, math.nan])
    predictions = [*np.where(scores[:-1] >= 0, "yes", "no").tolist(), None]
    assert gm.interval(words, on(scores), threshold=0, nan_policy="omit", **options) == expected
    assert gm.interval(words, predictions, nan_policy="omit", **options) == expected
    with pytest.raises(ValueError, match="missing value"):
        gm.interval(words, on(scores), threshold=0, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "roc_auc, average_precision, sensitivity"),
        ({"metric": "mcc"}, "pass threshold"),
        ({"metric": "mcc", "clusters": [0, 1]}, "pass threshold"),
        ({"metric": "mcc", "threshold": [0, 1]}, "one number"),
        ({"threshold": 0.5}, "spans all thresholds"),
        ({"method": "wilson"}, "does not suit roc_auc"),
        ({"method": "bca"}, "method must be"),
        ({"method": "delong", "sample_weight": [1, 2]}, "equal weight"),
        ({"sample_weight": [1, -2]}, "sample_weight has 1 bad"),
        ({"level": 95}, "level must be between 0 and 1"),
        ({"n_resamples": 1}, "n_resamples must be from 2"),
        ({"clusters": [3, 3]}, "at least two"),
        ({"clusters": [3, None]}, "clusters has 1 missing"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gm.interval([0, 1], [0.25, 0.75], **options)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(resampling, "PROGRESS_DELAY", 0)
    gm.interval(*model(100), method="bootstrap")
    assert ("/2000" in stream.getvalue()) == is_terminal


def test_an_interrupt_stops_a_long_run():
    calls = []

    def interrupted(counts):
        calls.append(len(counts))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return counts.mcc

    with pytest.raises(KeyboardInterrupt):
        gm.interval(*model(20_000), interrupted, threshold=0, clusters=np.arange(20_000))
    assert len(calls) == 3
