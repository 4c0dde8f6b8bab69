"""The drop-in gives scikit-learn's values, types, exceptions and warnings, on drawn problems."""

import os
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import gpumetrics.sklearn as ours
from tests.support import SINGLE_METRICS

pytest.importorskip("sklearn", minversion="1.9")
from sklearn import metrics as theirs

drawn = settings(max_examples=int(os.environ.get("SKLEARN_EXAMPLES", "100")))
one_of = st.sampled_from

# Two labels, and a third that never occurs.
CODINGS = [
    (0, 1, 2),
    (False, True, 2),
    (-1, 1, 0),
    (1, 2, 0),
    (-1, 0, 1),
    (-7, 300, 1),
    (0.0, 1.0, 2.0),
    (2.0, 5.0, 1.0),
    ("ham", "spam", "eggs"),
]
CONTAINERS = [
    np.array,
    np.array,
    list,
    pd.Series,
    pl.Series,
    lambda values: np.array(values)[:, None],
]


def outcome(function, arguments, options):
    """The result and the classes warned of, or else the built-in types of the exception."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **options)
        except (IndexError, TypeError, ValueError) as error:
            is_crash = isinstance(error, IndexError) or re.search("unhashable|2 points", str(error))
            if is_crash and function.__module__.startswith("sklearn"):
                reject()  # an accident of its code, not a convention
            return None, {kind for kind in (TypeError, ValueError) if isinstance(error, kind)}
    return result, {warning.category for warning in caught}


def assert_same(found, expected, tolerance):
    assert type(found) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
    elif expected is not None:
        np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)
        assert not isinstance(found, np.ndarray) or found.flags.writeable


def assert_agree(name, *arguments, tolerance=1e-12, **options):
    expected, their_signals = outcome(getattr(theirs, name), arguments, options)
    found, our_signals = outcome(getattr(ours, name), arguments, options)
    # An exception of ours may be of both types where theirs is of one.
    assert our_signals >= their_signals if expected is None else our_signals == their_signals
    assert_same(found, expected, tolerance)


def options(**choices):
    return st.fixed_dictionaries({}, optional=choices)


class Problem:
    """Labels of one coding, and the arguments that go with them."""

    def __init__(self, draw):
        self.draw = draw
        self.rows = draw(st.integers(1, 14))
        self.coding = draw(one_of(CODINGS))
        self.y_true = self.classes()
        self.pos_labels = one_of(self.coding)
        self.labels = st.lists(one_of(self.coding), min_size=1, max_size=3, unique=True)

    def column(self, values):
        return self.draw(st.lists(one_of(values), min_size=self.rows, max_size=self.rows))

    def classes(self):
        return self.draw(one_of(CONTAINERS))(self.column(self.coding[:2]))

    def scores(self, values):
        dtype = self.draw(one_of([np.float64, np.float32, np.int64, bool]))
        column = np.array(self.column(values)).astype(dtype).tolist()
        return self.draw(one_of([lambda values: np.array(values, dtype), *CONTAINERS]))(column)

    def options(self, **choices):
        drawn = self.draw(options(**choices))
        # Sums of these are exact, so rounding cannot decide which points a curve keeps.
        weights = self.draw(one_of([None, None, [1, 2], [1, 0, 2, 3], [0.5, 0.0, 0.25, 3.0]]))
        if weights:
            column = self.column(weights)
            column[0] += not any(column)
            drawn["sample_weight"] = self.draw(one_of([np.array, list, pd.Series]))(column)
        return drawn


def hard_options(name, problem):
    averaged = {
        "labels": problem.labels,
        "pos_label": problem.pos_labels,
        "average": one_of(["binary", "micro", "macro", "weighted", "samples", None]),
        "zero_division": one_of(["warn", 0, 1.0, np.nan]),
    }
    replacements = [np.nan, 1.0, {"LR+": np.inf, "LR-": 0}, {"LR+": np.nan, "LR-": 0.5}]
    return {
        "accuracy_score": {"normalize": st.booleans()},
        "balanced_accuracy_score": {"adjusted": st.booleans()},
        "class_likelihood_ratios": {
            "labels": problem.labels,
            "replace_undefined_by": one_of(replacements),
        },
        "cohen_kappa_score": {
            "labels": problem.labels,
            "weights": one_of([None, "linear", "quadratic"]),
            "replace_undefined_by": one_of([np.nan, 0, -0.5]),
        },
        "confusion_matrix": {
            "labels": problem.labels,
            "normalize": one_of([None, "true", "pred", "all"]),
        },
        "hamming_loss": {},
        "matthews_corrcoef": {},
    }.get(name, averaged)


CURVES = ["confusion_matrix_at_thresholds", "det_curve", "precision_recall_curve", "roc_curve"]
RANKINGS = [*CURVES, "average_precision_score", "roc_auc_score"]
LOSSES = ["brier_score_loss", "log_loss"]
HARD = [name for name in SINGLE_METRICS if name not in RANKINGS + LOSSES]
HARD.remove("multilabel_confusion_matrix")  # whose type in scikit-learn depends on the values


@pytest.mark.parametrize("name", HARD)
@drawn
@given(data=st.data())
def test_hard_predictions(name, data):
    problem = Problem(data.draw)
    chosen = problem.options(**hard_options(name, problem))
    if name == "fbeta_score":
        chosen["beta"] = data.draw(one_of([0.5, 2, 0, np.inf]))
    assert_agree(name, problem.y_true, problem.classes(), **chosen)


@pytest.mark.parametrize("name", RANKINGS)
@drawn
@given(data=st.data())
def test_rankings(name, data):
    problem = Problem(data.draw)
    if name == "roc_auc_score":
        choices = {
            "max_fpr": one_of([None, 0.1, 0.5, 1]),
            "average": one_of(["micro", None]),
            "multi_class": one_of(["ovr", "ovo"]),
            "labels": problem.labels,
        }
    else:
        choices = {"pos_label": problem.pos_labels}
        if name.endswith("curve"):
            choices["drop_intermediate"] = st.booleans()
    values = data.draw(one_of([[0, 0.5, 1], (np.arange(-40, 40) / 2).tolist()]))
    assert_agree(name, problem.y_true, problem.scores(values), **problem.options(**choices))


@pytest.mark.parametrize("name", LOSSES)
@drawn
@given(data=st.data())
def test_losses(name, data):
    problem = Problem(data.draw)
    choices = {"labels": problem.labels | st.permutations(problem.coding[:2])}
    if name == "log_loss":
        choices["normalize"] = st.booleans()
    else:
        choices |= {"pos_label": problem.pos_labels, "scale_by_half": one_of(["auto", True, False])}
    values = [0.25, 0.1, 0.7, 1e-12, 0, 1]
    y_proba = problem.scores(values)
    columns = data.draw(one_of(["one", "two", "two that do not sum to 1"]))
    if columns != "one":
        second = np.ravel(y_proba) * 1
        first = 1 - second if columns == "two" else problem.column(values)
        y_proba = np.column_stack([first, second]).astype(second.dtype)
    # scikit-learn sums float32 in float32.
    tolerance = 1e-6 if np.asarray(y_proba).dtype == np.float32 else 1e-12
    assert_agree(name, problem.y_true, y_proba, tolerance=tolerance, **problem.options(**choices))


def required(name):
    return {"beta": 2} if name == "fbeta_score" else {}


Y, NAN, INF = [0, 1, 1, 0], np.nan, np.inf
ODD_ROWS = {
    "unequal lengths": (Y, [0, 1, 1], None),
    "NaN label": ([0, 1, NAN, 0], Y, None),
    "NaN label of weight 0": ([0, 1, NAN, 0], Y, [1, 1, 0, 1]),
    "infinite label": ([0, INF, INF, 0], Y, None),
    "fractional labels": ([0.5, 1, 1, 0.5], Y, None),
    "bytes": (np.array([b"a", b"b", b"b", b"a"]), np.array([b"a", b"b", b"b", b"a"]), None),
    "strings beside numbers": (["a", "b", "b", "a"], Y, None),
    "numbers beside strings": (Y, ["a", "b", "b", "a"], None),
    "bools beside integers": (np.array(Y, bool), Y, None),
    "integers beside bools": (Y, np.array(Y, bool), None),
    "a label beyond the other's type": ([300, 1, 1, 300], np.ones(4, np.uint8), None),
    "float16": (np.array(Y, np.float16), np.array(Y, np.float16), None),
    "NaN second": (Y, [0, 1, NAN, 0], None),
    "NaN second of weight 0": (Y, [0, 1, NAN, 0], [1, 1, 0, 1]),
    "infinite second": (Y, [0, 1, INF, 0], None),
    "infinite second of weight 0": (Y, [0, 1, -INF, 0], [1, 1, 0, 1]),
    "fractional second": (Y, [0.25, 1, 1, 0], None),
    "second above 1": (Y, [0, 1.5, 1, 0], None),
    "complex second": (Y, np.array(Y, complex), None),
    "a row for a column": ([Y], Y, None),
    "None": (None, Y, None),
    "a number": (Y, 1, None),
    "weights of 0": (Y, Y, [0, 0, 0, 0]),
    "NaN weight": (Y, Y, [1, NAN, 1, 1]),
    "infinite weight": (Y, Y, [1, INF, 1, 1]),
    "too few weights": (Y, Y, [1, 1]),
    "a column of weights": (Y, Y, [[1], [2], [1], [1]]),
    "one weight": (Y, Y, 2.0),
}


@pytest.mark.parametrize("case", ODD_ROWS)
def test_odd_rows(case):
    y_true, second, weights = ODD_ROWS[case]
    for name in SINGLE_METRICS:
        assert_agree(name, y_true, second, tolerance=1e-3, sample_weight=weights, **required(name))


@pytest.mark.parametrize(
    ("name", "option", "values"),
    [
        ("accuracy_score", "normalize", [1, "yes", np.False_]),
        ("average_precision_score", "average", ["binary"]),
        ("average_precision_score", "pos_label", [None, "a", 1.0, np.int8(0), 0.5]),
        ("balanced_accuracy_score", "adjusted", [None]),
        ("brier_score_loss", "scale_by_half", ["yes", 1]),
        ("class_likelihood_ratios", "replace_undefined_by", [0, {"LR+": 2}, {"LR+": 0, "LR-": 0}]),
        ("cohen_kappa_score", "replace_undefined_by", [2, "nan"]),
        ("cohen_kappa_score", "weights", ["cubic"]),
        ("confusion_matrix", "labels", [[], 1, [1, 1, 0], np.array([1, 0]), ["a", "b"]]),
        ("confusion_matrix", "normalize", [True, "rows"]),
        ("f1_score", "average", ["mean", 1]),
        ("f1_score", "pos_label", [None, [1], "a", np.True_]),
        ("f1_score", "zero_division", [0.5, "0", None, True]),
        ("fbeta_score", "beta", [-1, NAN, "2", np.float32(0.5)]),
        ("log_loss", "labels", [[], [0, 1, 1], [0, 1, 2], ["a", "b"]]),
        ("log_loss", "y_pred", [Y]),
        ("roc_auc_score", "labels", [1]),
        ("roc_auc_score", "max_fpr", [0, 1.5, NAN, "1"]),
        ("roc_auc_score", "multi_class", [None]),
        ("roc_curve", "drop_intermediate", [0]),
        ("roc_curve", "pos_label", ["a", 0.5, 1e30, False]),
    ],
)
def test_odd_options(name, option, values):
    for value in values:
        assert_agree(name, Y, [0, 1, 0, 0], **{option: value})


def test_deprecated_calls():
    scores = [0.1, 0.8, 0.3, 0.4]
    assert_agree("log_loss", Y, y_pred=scores)
    assert_agree("confusion_matrix_at_thresholds", Y, scores, 0)
    assert_agree("confusion_matrix_at_thresholds", Y, scores, 0, [1, 2, 3, 4])


@pytest.mark.parametrize("name", SINGLE_METRICS)
def test_long_inputs(name, block_sizes, monkeypatch):
    monkeypatch.setattr("gpumetrics.sklearn._ranking.LONG", 0)
    rng = np.random.default_rng(0)
    y_true = rng.integers(2, size=200)
    scores = (rng.random(200) + y_true) / 2
    for second in [scores > 0.5] if name in HARD else [scores, scores.round(1)]:
        for weights in (None, rng.integers(3, size=200)):
            assert_agree(name, y_true, second, sample_weight=weights, **required(name))
