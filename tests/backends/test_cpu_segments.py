"""Tasks and groups on the CPU, at sizes around each change of method, with ties and skew."""

from functools import partial

import numpy as np
import pytest

import gpumetrics as gm
from gpumetrics._backends.cpu import backend, segments, sorting
from gpumetrics._backends.cpu.backend import NUMPY, SMALL
from gpumetrics._metrics.areas import Folded, PartialRocArea
from tests import oracle
from tests.support import BFLOAT16, cells, model

AREAS = [gm.roc_auc, gm.average_precision, partial(gm.roc_auc, max_fpr=0.3)]
SCORES = {
    "logits": lambda s: s.astype(np.float32),
    "probabilities": lambda s: (1 / (1 + np.exp(-s))).astype(np.float32),
    "float64": lambda s: s,
    "float16": lambda s: s.astype(np.float16),
    "bfloat16": lambda s: s.astype(BFLOAT16),
    "heavy ties and both zeros": lambda s: s.round().astype(np.float32),
    "light ties": lambda s: s.round(3),
    "float32 of every size": lambda s: np.copysign(1e37 ** np.cos(99 * s), s).astype(np.float32),
    "float64 of every size": lambda s: np.where(s > 1, np.inf, np.where(s < 0, s, s * 1e-300)),
    "near ties in a wide range": lambda s: np.where(s < -2, -1e300, 1 + (s * 999).round() * 2e-16),
    "int8": lambda s: (np.tanh(s) * 127).astype(np.int8),
    "int32": lambda s: (np.tanh(s) * 2e9).astype(np.int32),
    "uint64": lambda s: ((np.tanh(s) + 1) * 9e18).astype(np.uint64),
}
VARIANTS = ["plain", "where", "float32 weights", "float64 weights and where"]


def around(*sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


def columns(length, kind, variant, seed=0):
    rng = np.random.default_rng(seed)
    labels, scores = model(length, seed, np.float64)
    found = {"y_true": labels, "y_score": SCORES[kind](scores)}
    if "weights" in variant:
        weights = np.exp(3 * rng.normal(size=length)) * (rng.random(length) < 0.99)
        found["sample_weight"] = weights.astype(variant.split()[0])
    if "where" in variant:
        found["where"] = rng.random(length) < 0.8
    return found


def shuffled_groups(sizes):
    return np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))


def each_group(given, groups):
    for key in np.unique(groups):
        yield {name: column[groups == key] for name, column in given.items()}


def assert_areas_are_those_of_each_group(given, groups):
    parts = list(each_group(given, groups))
    for area in AREAS:
        np.testing.assert_array_equal(area(**given, groups=groups), [area(**p) for p in parts])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", SCORES)
def test_areas_of_groups_are_those_of_each_to_the_bit(kind, variant):
    sizes = [*range(1, 12), 7, 7, 130, 130, *around(4096, SMALL), SMALL, 9000]
    groups = shuffled_groups(sizes)
    assert_areas_are_those_of_each_group(columns(len(groups), kind, variant), groups)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["logits", "heavy ties and both zeros", "float16"])
def test_long_groups_beside_short_ones(kind, variant):
    groups = shuffled_groups(
        [3, *around(segments.SHORT_WEIGHTED, backend.FEWEST_FOR_HISTOGRAM), 50]
    )
    assert_areas_are_those_of_each_group(columns(len(groups), kind, variant), groups)


@pytest.mark.parametrize("variant", ["plain", "float32 weights"])
def test_groups_that_are_long_enough_for_threads(variant):
    groups = shuffled_groups([segments.SHORT_UNWEIGHTED, 9, segments.SHORT_UNWEIGHTED + 1])
    assert_areas_are_those_of_each_group(columns(len(groups), "logits", variant), groups)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("shape", [(300, 1), (300, 9), (5, 5001), (3, 40_000)], ids=str)
@pytest.mark.parametrize("layout", ["rows", "columns", "shared"])
def test_areas_of_tasks_are_those_of_each_to_the_bit(shape, variant, layout):
    given = columns(shape[0] * shape[1], "logits", variant)
    given = {name: column.reshape(shape) for name, column in given.items()}
    given["y_score"][::2] = given["y_score"][::2].round()
    if layout == "columns":
        given = {name: np.asfortranarray(column) for name, column in given.items()}
    if layout == "shared":
        given = {name: c if name == "y_score" else c[0] for name, c in given.items()}
        given["y_true"] = 2 * given["y_true"] - 1
    tasks = [{n: c[t] if c.ndim == 2 else c for n, c in given.items()} for t in range(shape[0])]
    for area in AREAS:
        np.testing.assert_array_equal(area(**given, axis=1), [area(**task) for task in tasks])


@pytest.mark.usefixtures("block_sizes")
@pytest.mark.parametrize("variant", ["plain", "float64 weights and where"])
@pytest.mark.parametrize("kind", SCORES)
def test_skewed_groups_against_the_oracle(kind, variant):
    groups = shuffled_groups([1, 1, 2, *around(6, 9), 6, 40])
    given = columns(len(groups), kind, variant)
    found = np.stack([area(**given, groups=groups) for area in AREAS], axis=1)
    best = gm.best_threshold(**given, metric="f1", groups=groups)
    for number, part in enumerate(each_group(given, groups)):
        rows = oracle.rows_of(*map(part.get, ["y_true", "y_score", "sample_weight", "where"]))
        roc = oracle.roc_auc(rows)
        partial_roc = oracle.partial_roc_auc(rows, 0.3)[1] if roc == roc else roc
        expected = list(map(float, [roc, oracle.average_precision(rows), partial_roc]))
        np.testing.assert_allclose(found[number], expected, rtol=1e-12)
        if variant == "plain":
            np.testing.assert_array_equal(found[number, ::2], expected[::2])
            point = best.threshold.item(number), cells(best.counts[number])
            assert point == oracle.best(rows, "f1", {}, {})


@pytest.mark.parametrize("max_fpr", [1e-9, 0.1, 0.25, 1 / 3, 0.999, 1])
@pytest.mark.parametrize("standardized", [False, True])
def test_partial_areas_of_many_curves_are_rounded_once(max_fpr, standardized):
    rng, area = np.random.default_rng(0), PartialRocArea(max_fpr, standardized)
    positives, negatives = (2 ** rng.uniform(0, 21, (2, 3000))).astype(np.int64)
    limits = area.most_negatives(negatives, exact=True)
    tp1, fp0 = rng.integers(positives + 1), rng.integers(limits + 1)
    tp0, fp1 = rng.integers(tp1 + 1), np.minimum(rng.integers(limits, negatives + 1) + 1, negatives)
    folded = Folded(positives, negatives, rng.integers(2 * tp0 * fp0 + 1), 0, (tp0, fp0, tp1, fp1))
    expected = [area.finish(folded.of_curve(index)) for index in range(len(positives))]
    assert area.finish_each(folded).tolist() == expected


@pytest.mark.parametrize(
    "goal",
    [
        *({"metric": name} for name in ("mcc", "ppv", "npv", "fpr", "sensitivity", "lr_positive")),
        {"metric": "sensitivity", "at_least": {"ppv": 0.7}},
        {"metric": "f1", "at_least": {"specificity": 0.9}, "at_most": {"fnr": 0.8}},
        {"metric": "accuracy", "at_least": {"ppv": 2}},
        {"metric": lambda counts: counts.tp - 3 * counts.fp},
    ],
    ids=lambda goal: "function" if callable(goal["metric"]) else " ".join(map(str, goal.values())),
)
@pytest.mark.parametrize("kind", ["logits", "light ties", "float64 of every size", "int32"])
@pytest.mark.parametrize("variant", ["plain", "float64 weights and where"])
def test_a_block_and_a_shortlist_give_the_same_best_point(goal, kind, variant, monkeypatch):
    monkeypatch.setattr("gpumetrics._metrics.windows.FEWEST_TO_PRUNE", 1)
    groups = shuffled_groups([1, 2, *around(128), 700, 3000, 3000])
    given = columns(len(groups), kind, variant)
    for midpoint in (False, True):
        points = gm.best_threshold(**given, **goal, midpoint=midpoint, groups=groups)
        for number, part in enumerate(each_group(given, groups)):
            point = gm.best_threshold(**part, **goal, midpoint=midpoint)
            assert points.feasible[number] == point.feasible
            if point.feasible:
                found = points.threshold[number], points.value[number], points.counts[number]
                assert found == (point.threshold, point.value, point.counts)


@pytest.mark.parametrize("variant", ["plain", "float32 weights"])
def test_a_function_may_keep_the_counts_that_it_is_given(variant, monkeypatch):
    monkeypatch.setattr(segments, "BLOCK_ROWS", 1 << 13)
    seen = []

    def keep(counts):
        seen.append((counts, cells(counts)))
        return counts.f1

    gm.best_threshold(
        **columns(30_000, "logits", variant), metric=keep, groups=np.arange(30_000) % 9
    )
    assert len(seen) > 1
    assert all(cells(counts) == then for counts, then in seen)


KEYS = {
    "dense": lambda numbers: numbers,
    "with gaps": lambda numbers: 3 * numbers - 100,
    "int8": lambda numbers: (numbers * 37).astype(np.int8),
    "bool": lambda numbers: numbers > 9,
    "near the top": lambda numbers: ~numbers.astype(np.uint64),
    "the widest dense range": lambda numbers: np.where(numbers, numbers, (1 << 15)),
    "just wider": lambda numbers: np.where(numbers, numbers, (1 << 15) + 1),
    "hashes": lambda numbers: numbers * 0x5851F42D4C957F2D,
    "close beside far": lambda numbers: np.where(numbers % 2, numbers, -numbers << 55),
    "floats": lambda numbers: (numbers - 5) * np.where(np.arange(len(numbers)) % 2, 0.5, -0.5),
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("length", [0, 1, 300, 270_001])
@pytest.mark.parametrize("counting", [False, True])
def test_a_grouping_is_numpys(kind, length, counting):
    codes = KEYS[kind](np.random.default_rng(0).zipf(1.5, length) % 50)
    grouping = NUMPY.group(codes, counting)
    distinct, numbers, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    assert grouping.codes.dtype == codes.dtype
    np.testing.assert_array_equal(grouping.codes, distinct)
    np.testing.assert_array_equal(grouping.sizes, sizes)
    np.testing.assert_array_equal(grouping.numbers(), numbers)
    np.testing.assert_array_equal(grouping.order(), codes.argsort(kind="stable"))


@pytest.mark.parametrize("variant", ["plain", "float64 weights and where"])
@pytest.mark.parametrize(("models", "length"), [(1, 200_000), (3, 70_000), (90, 2000)])
def test_counts_and_calibration_by_model_and_group(variant, models, length):
    given, rng = columns(length, "probabilities", variant), np.random.default_rng(0)
    groups = rng.zipf(2, length) % 4
    scores = np.stack([np.roll(given["y_score"], shift) for shift in range(models)])
    many = given | {"y_score": scores, "axis": 1, "groups": groups}
    thresholds = [0.3, np.linspace(0, 1, 60)]
    counts, calibration = (
        [gm.confusion(**many, threshold=t) for t in thresholds],
        gm.calibration(**many),
    )
    for task in {0, models // 2, models - 1}:
        for number, part in enumerate(each_group(given | {"y_score": scores[task]}, groups)):
            for found, threshold in zip(counts, thresholds, strict=True):
                expected = cells(gm.confusion(**part, threshold=threshold))
                np.testing.assert_allclose(cells(found[task, number]), expected, rtol=1e-11)
            alone = gm.calibration(**part)
            for name in ("brier", "log_loss", "count", "predicted", "observed"):
                values = getattr(calibration, name)[task, number]
                np.testing.assert_allclose(values, getattr(alone, name), rtol=1e-11)


def test_scores_that_are_no_probabilities_are_counted_in_groups():
    with pytest.raises(
        ValueError, match=r"1 value below 0 \(-0.5\) and 2 above 1 \(on average 3\)"
    ):
        gm.calibration([0, 1, 0, 1], [-0.5, 2, 4, 0.5], groups=[0, 0, 1, 1])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int64])
@pytest.mark.parametrize("length", [0, 5, 6000])
@pytest.mark.parametrize("weighted", [False, True])
def test_tasks_with_no_rows_left(dtype, length, weighted):
    given = {"y_true": np.ones(length, int), "where": np.zeros(length, bool)}
    given["sample_weight"] = np.ones(length) if weighted else None
    scores = np.arange(3 * length).reshape(3, length).astype(dtype)
    for area in AREAS:
        assert np.isnan(area(**given, y_score=scores, axis=1)).tolist() == [True] * 3
        assert np.isnan(area(**given, y_score=scores[0]))
    assert not gm.best_threshold(**given, y_score=scores, axis=1, midpoint=True).feasible.any()
    assert len(gm.curve(**given, y_score=scores[0])) == 0


@pytest.mark.parametrize("kind", SCORES)
def test_a_curve_of_one_block_has_the_scores_as_thresholds(kind):
    given = columns(SMALL + 1, kind, "plain")
    curve, small = gm.curve(**given), gm.curve(*(column[:9] for column in given.values()))
    scores = given["y_score"].astype(small.thresholds.dtype)
    assert curve.thresholds.tobytes() == (np.unique(scores)[::-1] + 0).tobytes()
    assert curve.counts[::97] == gm.confusion(**given, threshold=curve.thresholds[::97])


@pytest.mark.parametrize(
    ("lowest", "highest"),
    [(0, 99), (1 << 52, (0x7FF << 52) - 1), (0, 0x7FE << 52), (0x7FE << 52, 1 << 63), (-99, -1)],
)
def test_words_that_look_like_any_floats_are_sorted(lowest, highest):
    ends = np.array([lowest % (1 << 64), highest % (1 << 64)], np.uint64)
    words = np.random.default_rng(0).integers(*ends, sorting.FEWEST_AS_FLOATS, np.uint64)
    words[:2] = ends
    expected = np.sort(words)
    sorting.sort_words(words)
    np.testing.assert_array_equal(words, expected)


@pytest.mark.parametrize("variant", VARIANTS[2:])
def test_weighted_groups_of_which_only_some_are_tallied(variant):
    groups = shuffled_groups([9000, 9000, 5, 9000, 1])
    given = columns(len(groups), "logits", variant)
    given["y_score"][groups == 1] = given["y_score"][groups == 1].round()
    given["sample_weight"][groups == 4] = 0
    assert_areas_are_those_of_each_group(given, groups)
    best = gm.best_threshold(**given, groups=groups, midpoint=True)
    assert not best.feasible[4]
    for number, part in enumerate(list(each_group(given, groups))[:4]):
        point = gm.best_threshold(**part, midpoint=True)
        assert (best.threshold[number], best.counts[number]) == (point.threshold, point.counts)


@pytest.mark.parametrize("tie", [2, 3, 7, 8, 14])
@pytest.mark.parametrize("place", [0, 3000, -14])
def test_a_rare_tie_counts_half(tie, place):
    scores, labels = np.arange(6000, dtype=np.float32), model(6000)[0]
    rows = np.arange(place, place + tie)
    scores[rows], labels[rows] = scores[place], np.arange(tie) > 0
    assert gm.roc_auc(labels, scores) == gm.curve(labels, scores).roc_auc
