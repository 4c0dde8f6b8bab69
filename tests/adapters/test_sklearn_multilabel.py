"""Multilabel matrices beside scikit-learn, and what the drop-in hands on to it."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

import gpumetrics.sklearn as ours

AVERAGES = "micro", "macro", "weighted", "samples", None
RATIOS = "precision_score", "recall_score", "f1_score", "jaccard_score"
CALLS = [
    *((name, {"average": average}) for name in RATIOS for average in AVERAGES),
    *(("f1_score", {"average": a, "labels": [3, 0], "zero_division": np.nan}) for a in AVERAGES),
    *(("precision_recall_fscore_support", {"average": a, "beta": 2}) for a in AVERAGES),
    *((n, {"average": a}) for n in ("roc_auc_score", "average_precision_score") for a in AVERAGES),
    ("roc_auc_score", {"max_fpr": 0.4}),
    ("fbeta_score", {"beta": 0.5, "average": "macro", "zero_division": 1}),
    ("accuracy_score", {}),
    ("accuracy_score", {"normalize": False}),
    ("hamming_loss", {}),
    ("multilabel_confusion_matrix", {}),
    ("multilabel_confusion_matrix", {"samplewise": True, "labels": [2, 1]}),
    ("classification_report", {"output_dict": True, "labels": [1, 3]}),
    ("classification_report", {"target_names": list("abcde")}),
]


def outcome(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*arguments, **options), bool(caught)


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = (tuple(each.values()) for each in (found, expected))
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, str):
        assert found.replace(".0\n", "\n").split() == expected.replace(".0\n", "\n").split()
    elif expected is None:
        assert found is None
    else:
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize(("name", "options"), CALLS, ids=str)
def test_beside_scikit_learn(on, name, options):
    rng = np.random.default_rng(0)
    for has_gaps, weighted in ((False, False), (True, False), (False, True), (True, True)):
        truth = (rng.random((40, 5)) < 0.4).astype(np.int64)
        truth[:, 0], truth[:, 3] = 1 - truth[:, 1], truth[:, 3] * (not has_gaps)
        scores = (rng.random((40, 5)) + 0.4 * truth).round(1)
        truth[0], scores[0] = truth[0] * (not has_gaps), scores[0] * (not has_gaps)
        other = scores if "auc" in name or "average_" in name else (scores > 0.7).astype(np.int64)
        weights = rng.integers(0, 4, 40) / 2 if weighted else None
        expected = outcome(getattr(metrics, name), truth, other, sample_weight=weights, **options)
        found = outcome(getattr(ours, name), on(truth), on(other), sample_weight=weights, **options)
        assert_same(found, expected)


def test_bad_matrices():
    truth = np.eye(3, dtype=int)
    with pytest.raises(ValueError, match="average='binary'"):
        ours.f1_score(truth, truth)
    with pytest.raises(ValueError, match="numbers of columns"):
        ours.f1_score(truth, truth, average=None, labels=[3])
    with pytest.raises(ValueError, match="only 0 and 1"):
        ours.f1_score(truth, truth * 0.7, average="micro")
    with pytest.raises(ValueError, match="infinite"):
        ours.roc_auc_score(truth, np.where(truth, np.inf, 0))


@pytest.mark.parametrize("name", ["hamming_loss", "multilabel_confusion_matrix"])
def test_one_column(name):
    rows = list("abba"), list("abab")
    for options in ({}, {"sample_weight": [1, 2, 0.5, 1]}):
        assert_same(getattr(ours, name)(*rows, **options), getattr(metrics, name)(*rows, **options))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (metrics.f1_score, {"average": "macro"}),
        (metrics.confusion_matrix, {}),
        (ours.matthews_corrcoef, {}),
        (metrics.zero_one_loss, {}),
    ],
)
@pytest.mark.parametrize("weights", [None, np.arange(30) % 4 / 2])
def test_metric_at_thresholds(function, options, weights):
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=30), rng.random(30).round(1), function
    given = {"sample_weight": weights, "metric_params": options}
    assert_same(
        ours.metric_at_thresholds(*rows, **given), metrics.metric_at_thresholds(*rows, **given)
    )


def test_the_rest_is_scikit_learns(monkeypatch):
    truth, predicted, chances = [0, 1, 2, 2], [0, 2, 2, 1], np.full((4, 3), 1 / 3)
    for name, rows, options in [
        ("f1_score", (truth, predicted), {"average": "macro"}),
        ("confusion_matrix", (list("abc"), list("abb")), {}),
        ("log_loss", (truth, chances), {}),
        ("roc_auc_score", (truth, chances), {"multi_class": "ovr"}),
        ("hamming_loss", (sparse.eye(3, format="csr"),) * 2, {}),
    ]:
        assert_same(getattr(ours, name)(*rows, **options), getattr(metrics, name)(*rows, **options))
    assert ours.mean_squared_error is metrics.mean_squared_error
    monkeypatch.setattr("gpumetrics.sklearn._like.find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"more than two labels.*Install scikit-learn"):
        ours.accuracy_score(truth, predicted)
