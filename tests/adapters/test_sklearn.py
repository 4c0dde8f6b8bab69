"""The drop-in in use: its signatures, model selection, devices, and life without scikit-learn."""

import inspect
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import gpumetrics.sklearn as ours
from tests.processes import run
from tests.support import BFLOAT16, SINGLE_METRICS

each_function = pytest.mark.parametrize("name", SINGLE_METRICS)

Y = [0, 1, 1, 0, 1, 0, 0, 1]
PREDICTIONS = [0, 1, 0, 1, 1, 0, 0, 1]
SCORES = [0.125, 0.75, 0.375, 0.625, 0.75, 0.25, 0.375, 0.875]


@pytest.fixture
def metrics():
    pytest.importorskip("sklearn", minversion="1.9")
    return pytest.importorskip("sklearn.metrics")


def takes(name, argument):
    return argument in inspect.signature(getattr(ours, name)).parameters


def is_hard(name):
    return not (takes(name, "y_score") or takes(name, "y_proba"))


def call(name, y_true=Y, second=None, **options):
    if second is None:
        second = PREDICTIONS if is_hard(name) else SCORES
    if takes(name, "beta"):
        options["beta"] = 2
    return getattr(ours, name)(y_true, second, **options)


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("name", ours.__all__)
def test_signature(name, metrics):
    def outline(function):
        parameters = inspect.signature(function).parameters.values()
        return function.__name__, [(p.name, p.kind, repr(p.default)) for p in parameters]

    assert outline(getattr(ours, name)) == outline(getattr(metrics, name))


def test_grid_search(metrics):
    from joblib.externals.loky import get_reusable_executor
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    rng = np.random.default_rng(0)
    features = rng.normal(size=(120, 3))
    labels = np.where(features[:, 0] + rng.normal(size=120) > 0, "spam", "ham")
    probabilities = {"response_method": "predict_proba"}
    scorers = {
        "matthews_corrcoef": {},
        "f1_score": {"pos_label": "ham"},
        "roc_auc_score": {"response_method": "decision_function"},
        "average_precision_score": {"pos_label": "ham", **probabilities},
        "brier_score_loss": {"pos_label": "spam", "greater_is_better": False, **probabilities},
        "log_loss": {"greater_is_better": False, **probabilities},
    }
    scoring = {
        f"{side}_{name}": metrics.make_scorer(getattr(module, name), **options)
        for side, module in (("our", ours), ("their", metrics))
        for name, options in scorers.items()
    }
    search = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, scoring=scoring, cv=3)
    search.set_params(n_jobs=2, refit=False, error_score="raise")
    try:
        results = search.fit(features, labels).cv_results_
    finally:
        get_reusable_executor().shutdown()
    for name in scorers:
        assert_same(results[f"mean_test_our_{name}"], results[f"mean_test_their_{name}"])


def test_needs_no_scikit_learn():
    script = """if True:
        import sys, warnings
        import gpumetrics.sklearn as metrics
        assert not set(sys.modules) & set(["sklearn", "scipy", "pandas"])
        sys.modules["sklearn"] = None
        assert metrics.roc_auc_score([0, 1], [0.25, 0.5]) == 1
        with warnings.catch_warnings(record=True) as caught:
            assert metrics.precision_score([0, 1], [0, 0]) == 0
        category = caught[0].category
        print(category.__name__, issubclass(category, UserWarning))
    """
    assert run("-c", script).split() == ["UndefinedMetricWarning", "True"]


@each_function
def test_devices(name, on):
    second = PREDICTIONS if is_hard(name) else SCORES
    assert_same(call(name, on(Y), on(second)), call(name))
    # Labels that only a second pass finds, on rows of which some weigh nothing.
    weights = [1, 0, 2, 1, 3, 1, 0, 2]
    y_true, second = np.add(Y, 5), np.add(second, 5 * is_hard(name))
    options = {"pos_label": 6} if takes(name, "pos_label") else {}
    found = call(name, on(y_true), on(second), sample_weight=on(weights), **options)
    assert_same(found, call(name, sample_weight=weights))


def test_odd_columns_on_a_device(on, monkeypatch):
    monkeypatch.setattr("gpumetrics.sklearn._ranking.LONG", 0)
    text = ["ham" if label else "eggs" for label in Y]
    assert ours.roc_auc_score(text, on(SCORES)) == call("roc_auc_score")
    assert ours.accuracy_score(on(Y)[:, None], PREDICTIONS) == call("accuracy_score")
    pairs = on(np.column_stack([np.subtract(1, SCORES), SCORES]))
    assert_same(ours.log_loss(on(Y), pairs), call("log_loss"))
    for bad, message in ((np.inf, "1 infinite"), (-np.inf, "1 infinite"), (np.nan, "1 missing")):
        with pytest.raises(ValueError, match=f"y_score has {message}"):
            ours.roc_auc_score(on([0, 1, 1]), on([0.5, bad, 1.0]))
    with pytest.raises(ValueError, match=r"y_proba must hold probabilities.*holds 1.5"):
        ours.brier_score_loss(on([0, 1]), on([0.5, 1.5]))
    assert ours.accuracy_score(on([0, 1, 2, 2]), on([0, 1, 1, 2])) == 0.75


@pytest.mark.parametrize("name", [name for name in SINGLE_METRICS if not is_hard(name)])
def test_bfloat16(name):
    assert_same(call(name, Y, np.array(SCORES, BFLOAT16)), call(name))


def test_tensors():
    torch = pytest.importorskip("torch")
    scores = torch.tensor(SCORES, requires_grad=True)
    for name in SINGLE_METRICS:
        second = torch.tensor(PREDICTIONS) if is_hard(name) else scores
        assert_same(call(name, torch.tensor(Y), second), call(name))


@pytest.mark.parametrize(
    "column",
    [
        pa.array,
        pd.DataFrame,
        lambda text: pd.Categorical(text, ["unused", "spam", "ham"]),
        lambda text: pl.Series(text, dtype=pl.Categorical),
        lambda text: np.array(text, object),
    ],
)
def test_text_columns(column):
    y_true, y_pred = (column([("ham", "spam")[c] for c in codes]) for codes in (Y, PREDICTIONS))
    for name in SINGLE_METRICS:
        options = {"pos_label": "spam"} if takes(name, "pos_label") else {}
        assert_same(call(name, y_true, y_pred if is_hard(name) else None, **options), call(name))


@each_function
def test_without_scikit_learn_other_problems_are_refused(name, monkeypatch):
    monkeypatch.setattr("gpumetrics.sklearn._like.find_spec", lambda _: None)
    options = {"pos_label": 1} if takes(name, "pos_label") else {}
    weightless = {"sample_weight": [1, 1, 0]}
    problems = [([0, 1, 2], [0, 1, 1], {}), ([0, 1, 2], [0, 1, 1], weightless)]
    problems += [
        ([3, 1, 2], [1, 1, 1], {}),
        (2 * np.eye(2), np.eye(2), {}),
        ([0, 1, 1], np.eye(3), {}),
    ]
    problems += [(sparse.csr_array(np.eye(2)), np.eye(2), {})]
    if is_hard(name):
        problems += [([0, 1, 1], [1, 2, 2], {}), (list("aab"), list("abc"), {})]
    for y_true, second, weights in problems:
        with pytest.raises(ValueError, match="multilabel problems only"):
            call(name, y_true, second, **options, **weights)


@each_function
@pytest.mark.parametrize("long", [0, 100])
def test_refusals(name, long, monkeypatch):
    monkeypatch.setattr("gpumetrics.sklearn._ranking.LONG", long)
    with pytest.raises(ValueError, match="sample_weight is 0 for every row"):
        call(name, sample_weight=[0] * 8)
    with pytest.raises(ValueError, match="sample_weight has 1 negative"):
        call(name, sample_weight=[-1, *[1] * 7])
    with pytest.raises(ValueError, match="has 0 rows"):
        call(name, [], [])
    for y_true in (["a", None], pl.Series([1, None]), np.ma.array([0, 1], mask=[0, 1])):
        with pytest.raises(ValueError, match="has 1 missing"):
            call(name, y_true, [0, 1])


def test_float32_weights_are_summed_in_float64():
    weights = np.array([2**24, 1], np.float32)
    assert ours.accuracy_score([0, 1], [0, 1], normalize=False, sample_weight=weights) == 2**24 + 1


def test_warnings_point_at_the_caller():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours.f1_score([0, 0], [0, 0])
        ours.confusion_matrix([0, 0], [0, 0])
        ours.confusion_matrix_at_thresholds([0, 1], [0.25, 0.5], 1)
    assert [warning.filename for warning in caught] == [__file__] * 3


@each_function
def test_results_share_no_memory_with_the_arguments(name):
    y_true, second = np.array(Y), np.array(PREDICTIONS if is_hard(name) else sorted(SCORES))
    result = call(name, y_true, second)
    for part in result if isinstance(result, tuple) else [result]:
        assert not any(np.shares_memory(part, given) for given in (y_true, second))
