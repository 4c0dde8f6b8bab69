"""Curve and OperatingPoint as objects. test_exactness.py has their values."""

import math
import pickle

import numpy as np
import pytest

import gpumetrics as gm
from tests.support import host, model, points

pytestmark = pytest.mark.usefixtures("block_sizes")

Y, S = [1, 0, 1, 1, 0, 0], [6.0, 5, 4, 3, 2, 1]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_long_results_stay_on_the_device(on, dtype):
    y, s = on(Y), on(S, dtype)
    curve = gm.curve(y, s)
    arrays = [gm.binarize(s, 3), curve.thresholds, curve.counts.tn, curve.counts.mcc, *curve.roc()]
    assert {type(array) for array in arrays} == {on.module.ndarray}
    assert type(curve.to_numpy().counts.tp) is np.ndarray


def test_reductions_come_back_as_python_numbers_or_numpy_arrays(on):
    curve = gm.curve(on(Y), on(S))
    point = curve.best()
    numbers = [
        curve.roc_auc,
        curve.ks,
        curve.eer,
        point.threshold,
        point.value,
        curve.counts[1].ppv,
    ]
    assert {type(number) for number in [*numbers, gm.roc_auc(on(Y), on(S))]} == {float}
    arrays = [curve.at([1, 2]).tp, gm.confusion(on(Y), on(S), [1]).tp, curve.counts.to_dict()["f1"]]
    assert {type(array) for array in arrays} == {np.ndarray}


def test_backend_overrides_the_device(on, cupy):
    for backend, module in (("numpy", np), ("cupy", cupy)):
        curve = gm.curve(on(Y), on(S), sample_weight=[1] * 6, backend=backend)
        assert (
            type(curve.thresholds) is type(gm.binarize(on(S), 3, backend=backend)) is module.ndarray
        )
        assert curve.roc_auc == pytest.approx(7 / 9)


def test_binarize_keeps_the_shape(on):
    scores = np.arange(24.0).reshape(2, 3, 4)
    np.testing.assert_array_equal(host(gm.binarize(on(scores).T, 7)), scores.T >= 7)
    np.testing.assert_array_equal(
        host(gm.binarize(on(scores), [9, 7])), scores[..., None] >= [9, 7]
    )
    assert host(gm.binarize(on(0.5), 0.5)).tolist() is True


def test_pickles_to_the_host(on):
    curve = gm.curve(*map(on, model(50)))
    assert points(pickle.loads(pickle.dumps(curve))) == points(curve)
    assert pickle.loads(pickle.dumps(curve.best())) == curve.best()


def test_a_function_is_maximised(on):
    point = gm.best_threshold(on(Y), on(S), lambda counts: counts.tp - 3 * counts.fp)
    assert (point.threshold, point.value) == (6, 1)
    point = gm.best_threshold(on(Y), on(S), "recall", at_most={lambda counts: counts.fp: 0})
    assert point.threshold == 6


def test_flagging_nothing_is_a_candidate_unless_a_score_is_infinite(on):
    assert gm.best_threshold(on([0, 0, 1]), on([3, 2, 1]), "accuracy").threshold == math.inf
    point = gm.best_threshold(on([0, 0, 1]), on([math.inf, 2, 1]), "specificity")
    assert (point.threshold, point.value) == (math.inf, 0.5)


def test_rounding_does_not_break_a_tie(on):
    def nearly_constant(counts):
        return 1 + (counts.fp == 2) * math.ulp(1.0)

    assert gm.best_threshold(on(Y), on(S), nearly_constant).threshold == 6


def test_a_function_of_scalars_gets_advice(on):
    for function in (lambda counts: min(counts.ppv, counts.npv), lambda counts: 1.0):
        with pytest.raises(ValueError, match=r"np\.minimum"):
            gm.best_threshold(on(Y), on(S), function)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_top_k_never_cuts_a_tie(on, weighted):
    labels, scores = model(60, levels=12)
    weights = (np.arange(60) % 3 + 1) / 2 if weighted else np.ones(60, int)
    curve = gm.curve(on(labels), on(scores), sample_weight=on(weights) if weighted else None)
    each = np.arange(0, 130) / 2 if weighted else np.arange(65)
    for k, counts in zip(each, curve.top(each), strict=True):
        flagged = np.array([weights[scores >= score].sum() <= k for score in scores])
        assert (counts.tp, counts.fp) == (
            weights[flagged & labels].sum(),
            weights[flagged & ~labels].sum(),
        )
    assert curve.top(20) == curve.top(each)[each.tolist().index(20)]
    assert curve.top(math.inf) == curve.top(10**18) == curve.at(-math.inf)


@pytest.mark.parametrize("k", [-1, math.nan, 0.1, [3, -1]])
def test_a_top_that_is_no_number_of_rows(k):
    with pytest.raises(ValueError, match="whole number of rows"):
        gm.curve([0, 1], [0.2, 0.7]).top(k)


def test_net_benefit(on):
    labels, scores = model(200)
    scores, risks = 1 / (1 + np.exp(-scores)), np.array([0, 0.1, 0.25, 0.9])
    curve = gm.curve(on(labels), on(scores))
    gains = [np.where(labels, 1, -p / (1 - p))[scores >= np.float32(p)].sum() / 200 for p in risks]
    assert curve.at(risks).net_benefit(risks) == pytest.approx(gains)
    assert curve.at(0.1).net_benefit(0.1) == pytest.approx(gains[1])
    everyone = labels.mean() - (1 - labels.mean()) * risks / (1 - risks)
    assert curve.at(0).net_benefit(risks) == pytest.approx(everyone)
    assert float(curve.counts.net_benefit(0.25)[-1]) == pytest.approx(everyone[2])
    assert float(curve.counts[-4:].net_benefit(risks)[-1]) == pytest.approx(everyone[3])
    assert math.isnan(gm.Counts(tp=0, fp=0, fn=0, tn=0).net_benefit(0.1))
    for p in (1, -0.1, math.nan, [0.1, 0.2]):
        with pytest.raises(ValueError, match=r"p must be|p has shape"):
            curve.at(risks).net_benefit(p)
