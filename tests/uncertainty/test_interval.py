"""Intervals: published formulas, plain loops, and each way to say what the rows are."""

import io
import math
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import gpumetrics as gm
from gpumetrics._backends.drawing import Resampler
from gpumetrics._metrics.arrays import to_host
from gpumetrics._metrics.metric import METRICS, distinct_metrics
from gpumetrics._uncertainty import resampling
from tests.support import BFLOAT16, model
from tests.uncertainty.questions import (
    QUESTIONS,
    each_kind_of_question,
    each_question,
    reference_value,
)

QUICK = {"rng": 0, "n_resamples": 100}


def bounds(estimate):
    return estimate.low, estimate.high


def numbers(estimate):
    return estimate.value, estimate.low, estimate.high


def of_hits(hits, trials, **options):
    return gm.interval([1] * trials, [1] * hits + [0] * (trials - hits), "recall", **options)


@pytest.mark.parametrize(("ours", "scipys"), [("wilson", "wilson"), ("clopper-pearson", "exact")])
@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (1, 40), (8, 10), (10, 10), (81, 263)])
def test_a_binomial_method_by_name_is_the_textbooks(ours, scipys, hits, trials):
    for level in (0.8, 0.95):
        expected = stats.binomtest(hits, trials).proportion_ci(level, scipys)
        estimate = of_hits(hits, trials, level=level, method=ours)
        assert (estimate.value, estimate.method) == (hits / trials, ours)
        assert bounds(estimate) == pytest.approx(expected, abs=1e-9)


def test_the_default_takes_a_poisson_bound_near_the_ends_under_its_own_name():
    assert of_hits(1, 40).low == pytest.approx(-math.log(0.95) / 40)
    assert of_hits(97, 100).high == pytest.approx(1 - stats.chi2.ppf(0.05, 6) / 200)
    assert bounds(of_hits(7, 20)) == bounds(of_hits(7, 20, method="wilson"))
    assert of_hits(8, 10).method == "modified-wilson"
    assert of_hits(8, 10, method="wilson").high == pytest.approx(0.9433, abs=5e-5)


@pytest.mark.parametrize("hits", [0, 1, 12, 29])
def test_the_bayesian_bootstrap_of_a_proportion_is_the_mid_p_interval(hits):
    def mid_p_bound(tail):
        def excess(p):
            return stats.binom.sf(hits, 30, p) + stats.binom.pmf(hits, 30, p) / 2 - tail

        return optimize.brentq(excess, 0, 1) if excess(0) < 0 else 0

    counts = gm.Counts(tp=hits, fp=5, fn=30 - hits, tn=5)
    estimate = gm.interval(counts, lambda c: c.recall, rng=0, n_resamples=100_000)
    assert bounds(estimate) == pytest.approx((mid_p_bound(0.025), mid_p_bound(0.975)), abs=0.003)


@pytest.mark.usefixtures("block_sizes")
def test_delong_against_all_pairs(on):
    labels, scores = model(120, levels=20)
    pairs = np.sign(scores[labels, None] - scores[~labels]).astype(float) / 2 + 0.5
    error = math.sqrt(sum(pairs.mean(a).var(ddof=1) / pairs.shape[1 - a] for a in (0, 1)))
    estimate = gm.interval(on(labels), on(scores), method="delong")
    assert bounds(estimate) == pytest.approx(stats.norm.interval(0.95, pairs.mean(), error))


@each_question
@pytest.mark.parametrize("design", ["plain", "weights", "clusters"])
def test_against_a_plain_bootstrap(question, design):
    labels, scores = model(1200)
    weights, units, options = np.ones(1200), np.arange(1200), {}
    if design == "weights":
        weights = options["sample_weight"] = np.random.default_rng(2).uniform(0.2, 2, 1200)
    if design == "clusters":
        labels, scores, units = (column[:600].repeat(2) for column in (labels, scores, units))
        options["clusters"] = units
    rng, count = np.random.default_rng(1), units.max() + 1
    times = rng.multinomial(count, np.full(count, 1 / count), 200)[:, units]
    spread = np.std([reference_value(question, labels, scores, drawn * weights) for drawn in times])
    options |= QUESTIONS[question] | {"rng": 0, "n_resamples": 400}
    for method in (None, "bootstrap"):
        estimate = gm.interval(labels, scores, method=method, **options)
        assert estimate.value == pytest.approx(reference_value(question, labels, scores, weights))
        assert estimate.low < estimate.value < estimate.high
        assert estimate.high - estimate.low == pytest.approx(3.92 * spread, rel=0.25)
    assert estimate.method == "bootstrap"


def test_the_bootstrap_draws_every_row_alike(on):
    labels, scores = on([0, 0, 1, 1, 1]), on([1, 4, 2, 3, 5])
    drawn = []
    record = {"threshold": 3, "method": "bootstrap", "rng": 0, "n_resamples": 4000}
    gm.interval(labels, scores, lambda counts: drawn.append(counts.tp) or counts.tp, **record)
    found = np.bincount(max(drawn, key=len).astype(int), minlength=6)
    assert stats.chisquare(found, 4000 * stats.binom.pmf(range(6), 5, 0.4)).pvalue > 0.001


def test_a_long_resample_draws_every_row_alike():
    rng, rows = np.random.default_rng(0), 2**16 + 2**15 + 5
    resampler = Resampler(np.ones(rows, int))
    times = np.concatenate([resampler.draw(1, rng) for _ in range(30)])
    assert times.shape == (30, rows)
    assert 0.001 < stats.chisquare(times.sum(axis=0)).pvalue < 0.999
    assert times[:, -(2**16) :].sum(axis=1).std() == pytest.approx(math.sqrt(rows * 2 / 9), rel=0.4)


@pytest.mark.parametrize("at_once", [1, 2000])
def test_a_resample_of_large_and_small_units_is_multinomial(on, at_once):
    sizes, rng = np.array([3, 40, 0, 1, 32, 31]), np.random.default_rng(0)
    resampler, draws = Resampler(on(sizes)), max(at_once, 100)
    times = np.concatenate([to_host(resampler.draw(at_once, rng)) for _ in range(draws // at_once)])
    assert (times.sum(axis=1) == 107).all()
    covariance = np.diag(sizes) - np.outer(sizes, sizes) / 107
    errors = np.sqrt(np.diag(covariance) / draws)
    assert (abs(times.mean(axis=0) - sizes) <= 4 * errors).all()
    assert (abs(np.cov(times.T) - covariance) <= 6 * np.outer(errors, errors) * draws**0.5).all()


@each_kind_of_question
def test_cupy_gives_what_numpy_gives(cupy, question):
    labels, scores = model(150, dtype=BFLOAT16 if question in ("brier", "ks") else np.float32)
    rows = {"sample_weight": np.arange(150) % 4 / 2, "clusters": np.arange(150) // 3}
    rows |= {"frequency": np.arange(150) % 3 + 1, "where": np.arange(150) > 5}
    options = QUESTIONS[question] | QUICK
    moved = {name: cupy.asarray(column) for name, column in rows.items()}
    y, s = cupy.asarray(labels), cupy.asarray(scores)
    expected = gm.interval(labels, scores, **rows, **options)
    assert numbers(gm.interval(y, s, **moved, **options)) == pytest.approx(numbers(expected))
    drawn = gm.interval(y, s, method="bootstrap", **moved, **options)
    assert drawn.method == "bootstrap"
    assert bounds(drawn) == pytest.approx(bounds(expected), abs=np.ptp(bounds(expected)) / 2)


def test_float_keys_name_the_same_clusters_as_integers(on):
    labels, scores = model(60)
    numbers_of_rows = np.arange(60) % 6
    keys = np.array([-1, 0, 1e-44, 2e-44, 0.5, np.inf], np.float32)[numbers_of_rows]
    keys[1] = -0.0
    expected = gm.interval(labels, scores, clusters=numbers_of_rows)
    found = gm.interval(on(labels), on(scores), clusters=on(keys))
    assert numbers(found) == pytest.approx(numbers(expected))
    keys[:2] = math.nan
    with pytest.raises(ValueError, match="clusters has 2 missing"):
        gm.interval(on(labels), on(scores), clusters=on(keys))


def test_subnormal_probabilities_keep_their_loss(on):
    estimate = gm.interval(on([1, 0]), on([1e-42, 0.5], np.float32), "log_loss")
    assert estimate.value == pytest.approx(-(math.log(np.float32(1e-42)) + math.log(0.5)) / 2)


@pytest.mark.parametrize(
    "options", [{}, {"clusters": np.arange(5000) // 5}], ids=["rows", "clusters"]
)
def test_is_reproducible_with_any_number_of_threads(options, monkeypatch):
    def estimate(rng, threads):
        monkeypatch.setattr("gpumetrics._threads._allowed", lambda: threads)
        return gm.interval(*model(5000), method="bootstrap", rng=rng, n_resamples=150, **options)

    assert (
        estimate(7, 1) == estimate(7, 3) == estimate(np.random.default_rng(7), 2) != estimate(8, 1)
    )


@each_question
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "bootstrap"},
        {"sample_weight": np.full(20, 1e-200)},
        {"clusters": np.arange(20) % 5},
    ],
    ids=["plain", "bootstrap", "weights", "clusters"],
)
def test_a_sample_with_no_spread_still_has_a_width(question, options):
    labels, options = np.arange(20) > 9, QUESTIONS[question] | QUICK | options
    perfect = gm.interval(labels, np.where(labels, 800.0, -800.0), **options)
    assert perfect.value in bounds(perfect)
    assert perfect.high - perfect.low > 0.05
    assert perfect.method != "bootstrap"
    for scores in (np.zeros(20), np.where(labels, 2.0, -2.0)):
        found = gm.interval(labels, scores, **options)
        assert found.high - found.low > 0.01


@pytest.mark.parametrize("metric", distinct_metrics(), ids=lambda metric: metric.name)
def test_no_interval_leaves_its_metrics_range(metric):
    tables = gm.Counts(**dict(zip(("tp", "fp", "fn", "tn"), np.indices((2,) * 4) * 3, strict=True)))
    found = gm.interval(tables, metric.name, **QUICK)
    defined = ~np.isnan(found.value)
    value, low, high = (array[defined] for array in numbers(found))
    assert np.array_equal(found.value, getattr(tables, metric.name), equal_nan=True)
    assert (
        (metric.lowest <= low) & (low <= value) & (value <= high) & (high <= metric.highest)
    ).all()
    assert (low < high).all()
    # The range is no wider than the formula's.
    extremes = gm.Counts(
        **dict(zip(("tp", "fp", "fn", "tn"), 1e9 ** np.indices((3,) * 4), strict=True))
    )
    reached = getattr(extremes, metric.name)
    assert reached.min() == pytest.approx(metric.lowest, abs=1e-6)
    assert min(reached.max(), 1e6) == pytest.approx(min(metric.highest, 1e6))


@each_question
@pytest.mark.parametrize("options", [{}, {"method": "bootstrap"}, {"sample_weight": [1, 2]}])
def test_an_undefined_value_has_no_interval(question, options):
    options = QUESTIONS[question] | options
    assert np.isnan(numbers(gm.interval([0, 0], [1, 2], where=[False, False], **options))).all()
    if question not in ("brier", "log_loss"):
        assert np.isnan(numbers(gm.interval([0, 0], [1, 2], **options))).all()


def test_one_positive_says_little_however_many_the_negatives():
    labels, scores = np.arange(1000) == 700, np.arange(1000)
    found, paired = gm.interval(labels, scores), gm.compare(labels, [scores, -scores])[1]
    assert found.low < 0.3 < 0.9 < found.high
    assert paired.p_value > 0.05


def test_constant_scores_leave_a_few_rows_of_doubt():
    found = gm.interval(np.arange(2000) < 1000, np.zeros(2000))
    assert found.low < 0.5 - 1 / 1000 < 0.5 + 1 / 1000 < found.high


def test_a_wrong_certainty_makes_the_log_loss_infinite():
    assert numbers(gm.interval([0, 1, 1], [0.5, 0.5, 0.0], "log_loss")) == (math.inf,) * 3


@each_question
@pytest.mark.parametrize("design", ["plain", "weights", "clusters"])
def test_a_frequency_is_so_many_equal_rows(question, design):
    labels, scores = model(60, levels=8)
    times = np.arange(60) % 7
    rows = {
        "weights": {"sample_weight": np.arange(60) % 3 + 0.5},
        "clusters": {"clusters": np.arange(60) % 9},
    }
    rows, options = rows.get(design, {}), QUESTIONS[question] | QUICK
    repeated = {name: column.repeat(times) for name, column in rows.items()}
    expected = gm.interval(labels.repeat(times), scores.repeat(times), **repeated, **options)
    found = gm.interval(labels, scores, frequency=times, **rows, **options)
    assert numbers(found) == pytest.approx(numbers(expected), rel=1e-6)
    assert found.method == expected.method


def test_a_table_of_ratings():
    counts = [400, 300, 150, 100, 50, 20, 40, 90, 150, 200]
    found = gm.interval([0] * 5 + [1] * 5, [1, 2, 3, 4, 5] * 2, frequency=counts)
    assert bounds(found) == pytest.approx((0.83, 0.87), abs=0.005)


@pytest.mark.parametrize("question", ["roc_auc", "average_precision", "brier", "mcc"])
@pytest.mark.parametrize("weight", [1, 1e-300, 1e300])
def test_equal_weights_change_nothing(question, weight):
    options = QUESTIONS[question] | QUICK
    weighted = gm.interval(*model(200), sample_weight=np.full(200, weight), **options)
    assert numbers(weighted) == pytest.approx(numbers(gm.interval(*model(200), **options)))


@pytest.mark.parametrize("question", ["roc_auc", "brier", "mcc", "recall at an FPR"])
def test_each_task_and_group_gets_its_own_interval(question):
    labels, scores = model(240)
    matrix, sites = (
        np.stack([scores, -scores], axis=1),
        np.array(["b", "a", "b"])[np.arange(240) % 3],
    )
    rows = {
        "where": np.arange(240) > 9,
        "clusters": np.arange(240) // 2,
        "frequency": np.arange(240) % 4,
    }
    options = QUESTIONS[question] | QUICK
    found = gm.interval(labels, matrix, axis=0, groups=sites, **rows, **options)
    assert (found.value.shape, list(found.groups)) == ((2, 2), ["a", "b"])
    frame = pd.DataFrame(found.to_dict())
    for row in frame.itertuples():
        of_group = {name: column[sites == row.group] for name, column in rows.items()}
        alone = gm.interval(
            labels[sites == row.group], matrix[sites == row.group, row.index], **of_group, **options
        )
        assert numbers(row) == pytest.approx(numbers(alone), rel=1e-12)
    assert len(str(found).splitlines()) == 2 + len(frame)


AT_ONCE = {
    "roc_auc": {},
    "delong": {"method": "delong"},
    "partial": {"max_fpr": 0.3},
    "average_precision": {"metric": "average_precision"},
    "recall": {"metric": "recall", "threshold": 0},
    "exact ppv": {"metric": "ppv", "threshold": 2, "method": "clopper-pearson"},
    "mcc": {"metric": "mcc", "threshold": 0},
    "a function": {"metric": lambda counts: counts.tp - counts.fp, "threshold": 0},
}


def assert_each_is_its_own(move, question, design, sizes, dtype):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    labels, scores = model(len(groups), dtype=dtype, levels=6 if dtype != np.float32 else None)
    labels[groups == 3], scores[groups == 4] = True, scores[0]
    extras = {
        "where": (rng.random(len(groups)) < 0.9) & (groups != 5),
        "sample_weight": rng.exponential(size=len(groups))
        * 1000.0 ** (groups % 5)
        * (rng.random(len(groups)) < 0.9),
        "frequency": rng.integers(4, size=len(groups)),
        "clusters": rng.integers(25, size=len(groups)),
    }
    rows = {"y_true": labels, "y_score": scores} | {name: extras[name] for name in design.split()}
    options = AT_ONCE[question] | QUICK
    if "sample_weight" in design:
        options = options | {"method": None}
    found = gm.interval(**{n: move(c) for n, c in rows.items()}, groups=move(groups), **options)
    methods, redrawn = set(), 0
    for group in range(len(sizes)):
        own = {name: column[groups == group] for name, column in rows.items()}
        try:
            alone = gm.interval(**own, **options)
        except ValueError as error:
            assert "one key" in str(error)  # noqa: PT017  (a group is let have just one cluster)
            continue
        methods.add(alone.method)
        ours = [array[group] for array in numbers(found)]
        if ours != pytest.approx(numbers(alone), rel=1e-9, abs=1e-12, nan_ok=True):
            # NumPy draws in another way from a cell of exactly one row, which rounding can decide.
            assert (alone.method, ours[0]) == ("bayesian-bootstrap", pytest.approx(alone.value))
            redrawn += 1
    assert redrawn <= 4 * ("sample_weight" in design or "clusters" in design)
    assert set(found.method.split(", ")) == methods


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(
    "design",
    [
        "",
        "where",
        "frequency",
        "sample_weight",
        "clusters",
        "where sample_weight frequency clusters",
    ],
)
@pytest.mark.parametrize("question", AT_ONCE)
def test_intervals_found_at_once_are_those_of_each_group(monkeypatch, question, design, dtype):
    monkeypatch.setattr("gpumetrics._uncertainty.stacks.HOST_CELLS", 150)
    sizes = [1, 2, 3, 9, 9, 10, 11, 12, 40, 44, 45, 50, 50, 150, 151]
    assert_each_is_its_own(np.asarray, question, design, sizes, dtype)


@pytest.mark.large
@pytest.mark.parametrize("design", ["", "where sample_weight frequency clusters"])
@pytest.mark.parametrize("question", ["roc_auc", "partial", "average_precision", "recall"])
def test_intervals_found_at_once_with_cupy(cupy, question, design):
    assert_each_is_its_own(cupy.asarray, question, design, [20, 21, 22, 23, 24, 25], BFLOAT16)


def test_many_intervals_take_no_more_launches_than_a_few(cupy, device):
    def launches(groups):
        given = [cupy.asarray(c) for c in (*model(10 * groups), np.arange(10 * groups) % groups)]
        return device.cost(lambda: gm.interval(*given[:2], groups=given[2])).launches

    assert launches(200) <= launches(5) + 2


def test_each_task_may_have_its_own_clusters_and_weights():
    labels, scores = (column.reshape(40, 3) for column in model(120))
    rows = {"clusters": np.arange(120).reshape(40, 3) // [2, 5, 9], "sample_weight": abs(scores)}
    found = gm.interval(labels, scores, axis=0, **rows)
    for task in range(3):
        alone = gm.interval(
            labels[:, task], scores[:, task], **{n: c[:, task] for n, c in rows.items()}
        )
        assert [array[task] for array in numbers(found)] == pytest.approx(numbers(alone))
    with pytest.raises(ValueError, match="clusters has one key"):
        gm.interval(labels, scores, axis=0, clusters=np.zeros(40))


def test_rows_may_run_along_several_axes():
    labels, scores = (column.reshape(2, 6, 10) for column in model(120))
    images = np.arange(120).reshape(labels.shape) // 10
    pooled = gm.interval(labels, scores, axis="all", clusters=images, groups=images % 2)
    flat = {"clusters": images.ravel(), "groups": images.ravel() % 2}
    assert pooled == gm.interval(labels.ravel(), scores.ravel(), **flat)
    each = gm.interval(labels, scores > 0, "dice", axis=(1, 2), **QUICK)
    second = gm.interval(labels[1], scores[1] > 0, "dice", axis="all", **QUICK)
    assert [array[1] for array in numbers(each)] == list(numbers(second))


def test_each_group_at_its_own_threshold(on):
    labels, scores = model(90)
    words, groups = np.where(labels, "yes", "no"), np.arange(90) % 2
    rows = {"y_true": words, "y_score": on([scores, -scores], np.float32), "groups": on(groups)}
    rows |= {"pos_label": "yes", "axis": 1}
    point = gm.best_threshold(**rows)
    found = gm.interval(metric="ppv", threshold=point, **rows)
    assert found.to_dict()["group"].tolist() == [0, 1, 0, 1]
    assert np.array_equal(numbers(found), numbers(gm.interval(point.counts, "ppv")), equal_nan=True)


def test_a_meters_result_stands_for_its_rows(on):
    y, s = map(on, model(200))
    counts, curve = gm.confusion(y, s, 0), gm.curve(y, s)
    for metric, method in (("ppv", "clopper-pearson"), ("mcc", None), ("f1", "bootstrap")):
        expected = gm.interval(*model(200), metric, threshold=0, method=method, **QUICK)
        assert gm.interval(counts, metric=metric, method=method, **QUICK) == expected
        assert gm.interval(curve, metric, threshold=0, method=method, **QUICK) == expected
    for question in ("roc_auc", "partial", "average_precision", "ks", "eer", "recall at an FPR"):
        options = QUESTIONS[question] | QUICK
        assert gm.interval(curve, **options) == gm.interval(y, s, **options)


COUNTS, CURVE = gm.Counts(tp=1, fp=2, fn=3, tn=4), gm.curve([0, 1], [1, 2])


@pytest.mark.parametrize(
    ("summary", "options", "message"),
    [
        (COUNTS.at_prevalence(0.1), {"metric": "ppv"}, "sums of weights"),
        (gm.curve([0, 1], [1, 2], sample_weight=[1, 1]), {}, "sums of weights"),
        (COUNTS, {}, "Name a metric of Counts"),
        (COUNTS, {"metric": "ppv", "at_most": {"fpr": 0.1}}, "Counts hold one threshold"),
        (COUNTS, {"metric": "ppv", "threshold": 0}, "already at a threshold"),
        (COUNTS, {"metric": "ppv", "clusters": [1, 2]}, "clusters cannot apply"),
        (CURVE, {"metric": "ppv"}, "Pass threshold"),
        (CURVE, {"metric": "brier"}, "brier needs the rows"),
        ([0, 1], {}, "y_score is missing"),
    ],
)
def test_what_a_summary_cannot_answer(summary, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gm.interval(summary, **options)


def test_every_metric_of_the_table_has_an_interval():
    labels, scores = model(100)
    for name, metric in METRICS.items():
        threshold = 0.5 if metric in distinct_metrics() else None
        found = gm.interval(labels, stats.logistic.cdf(scores), name, threshold=threshold, **QUICK)
        assert metric.lowest <= found.low < found.value < found.high <= metric.highest


def test_row_options_go_with_clusters(on):
    labels, scores = model(200)
    clusters = np.array([f"patient {row // 4}" for row in range(203)])
    options = {"metric": lambda counts: counts.fbeta(2), "rng": 0, "n_resamples": 50}
    expected = gm.interval(labels, scores >= 0, clusters=clusters[:200], **options)
    words = [*np.where(labels, "yes", "no").tolist(), "unknown", None, "no"]
    options |= {"clusters": clusters, "where": np.arange(203) != 200, "pos_label": "yes"}
    scores = np.append(scores, [1, 1, math.nan])
    predictions = [*np.where(scores[:-1] >= 0, "yes", "no").tolist(), None]
    found = gm.interval(words, on(scores), threshold=0, nan_policy="omit", **options)
    assert numbers(found) == pytest.approx(numbers(expected))
    assert gm.interval(words, predictions, nan_policy="omit", **options) == expected
    with pytest.raises(ValueError, match="missing value"):
        gm.interval(words, on(scores), threshold=0, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "sensitivity, .* roc_auc, average_precision, ks"),
        ({"metric": "mcc"}, "pass threshold"),
        ({"metric": "mcc", "clusters": [0, 1]}, "pass threshold"),
        ({"metric": "mcc", "threshold": [0, 1]}, "one number"),
        ({"threshold": 0.5}, "spans all thresholds"),
        ({"method": "wilson"}, "does not suit roc_auc"),
        ({"at_most": {"fpr": 0.1}}, "spans all thresholds"),
        ({"metric": "mcc", "threshold": 0, "at_most": {"fpr": 0.1}}, "leave threshold out"),
        ({"metric": "recall", "at_most": {"fpr": 0.1}, "method": "wilson"}, "does not suit"),
        ({"metric": "recall", "max_fpr": 0.1}, "pass at_most"),
        ({"from_logits": True}, "from_logits is for brier and log_loss"),
        ({"frequency": [1, 0.5]}, "1 of its values are not whole numbers"),
        ({"frequency": [-1, None]}, "2 of its values are not whole numbers"),
        ({"frequency": [2**52, 2**52]}, "more than the limit"),
        ({"frequency": [1]}, "frequency has shape"),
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


def test_a_loss_refuses_what_is_no_probability():
    with pytest.raises(ValueError, match="pass from_logits=True"):
        gm.interval([0, 1], [-1, 2], "brier")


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
        gm.interval(
            *model(20_000), interrupted, threshold=0, clusters=np.arange(20_000), method="bootstrap"
        )
    assert len(calls) == 3


def test_a_tuned_odds_ratio_keeps_a_lower_bound_above_zero():
    rng, labels = np.random.default_rng(5), np.arange(113) < 41
    for seed in range(5):
        scores = rng.normal(size=113) + labels
        (found,) = gm.report(labels, scores, rng=seed, n_resamples=400).models.values()
        for name in ("lr_positive", "diagnostic_odds_ratio"):
            assert 0.5 < found.estimates[name].low < found.estimates[name].value
