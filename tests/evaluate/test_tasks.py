"""Several axes of rows, averages, and thresholds that are saved and applied."""

import dataclasses
import datetime
import json
import math
import re
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import gpumetrics as gm
from tests import strategies
from tests.support import BFLOAT16, host, model, points


def images(shape):
    return (column.reshape(shape) for column in model(math.prod(shape)))


def channels_last(array, on):
    return on(np.moveaxis(array, 1, -1).copy()).transpose(0, 3, 1, 2)


@pytest.mark.parametrize("axis", [(1, 2, 3), (0, 2, 3), (-1, -2), (3, 0), "all"])
@pytest.mark.parametrize("layout", ["plain", "channels last"])
def test_several_axes_are_their_rows_in_a_line(on, axis, layout, monkeypatch):
    monkeypatch.setattr("gpumetrics._inputs.shapes.SHORTEST_RUN", 4)
    labels, scores = images((3, 2, 5, 7))
    axes = sorted(range(4) if axis == "all" else (one % 4 for one in axis))

    def in_a_line(array):
        moved = np.moveaxis(array, axes, range(4 - len(axes), 4))
        return moved.reshape(*moved.shape[: 4 - len(axes)], -1)

    where = scores < 1.5
    y, s = on(labels), on(scores) if layout == "plain" else channels_last(scores, on)
    for evaluate in (
        lambda *rows, **options: gm.confusion(*rows, 0, **options).tp,
        lambda *rows, **options: gm.confusion(*rows, [0, 1], **options).fp,
        lambda *rows, **options: gm.best_threshold(*rows, **options).threshold,
        lambda *rows, **options: gm.calibration(*rows, from_logits=True, **options).count,
        gm.roc_auc,
    ):
        expected = evaluate(in_a_line(labels), in_a_line(scores), where=in_a_line(where), axis=-1)
        np.testing.assert_array_equal(evaluate(y, s, where=on(where), axis=axis), expected)
    meter, resumed = (gm.ConfusionMeter(0, axis=axis, samplewise=False) for _ in range(2))
    meter.update(y, s)
    resumed.load_state_dict(json.loads(json.dumps(meter.state_dict())))
    assert resumed.compute() == gm.confusion(in_a_line(labels), in_a_line(scores), 0, axis=-1)


def test_all_takes_batches_of_any_shape(on):
    labels, scores = model(48)
    curves, counts = gm.CurveMeter(axis="all"), gm.ConfusionMeter(0, axis="all")
    assert (math.isnan(curves.compute().roc_auc), counts.compute().total) == (True, 0)
    for meter in (curves, counts):
        meter.update(on(labels[:24].reshape(2, 3, 4)), on(scores[:24].reshape(2, 1, 3, 4)))
        meter.update(on(labels[24:]), on(scores[24:]))
    whole = gm.curve(on(labels.reshape(6, 8)), on(scores.reshape(6, 8)), axis="all")
    assert points(curves.compute()) == points(whole) == points(gm.curve(labels, scores))
    assert counts.compute() == whole.at(0)


def test_columns_of_the_rows_shape_are_shared(on):
    labels, scores = images((3, 4, 5))
    groups = np.arange(20).reshape(4, 5) % 2
    found = gm.roc_auc(on(labels[0]), on(scores), axis=(1, 2), groups=on(groups))
    expected = gm.roc_auc(labels[0].ravel(), scores.reshape(3, 20), axis=1, groups=groups.ravel())
    np.testing.assert_array_equal(found, expected)


def test_groups_may_be_one_column_beside_many_tasks():
    labels, scores = images((20, 3))
    groups = np.arange(20) % 2
    found = gm.roc_auc(labels, scores, axis=0, groups=groups[:, None])
    np.testing.assert_array_equal(found, gm.roc_auc(labels, scores, axis=0, groups=groups))
    with pytest.raises(ValueError, match="one key for each row"):
        gm.roc_auc(labels, scores, axis=0, groups=labels)


@pytest.mark.parametrize(
    ("axis", "error"),
    [((0, -2), "twice"), ((0, 2), "out of range"), ((), "must be"), ("rows", "must be")],
)
def test_bad_axes(axis, error):
    with pytest.raises((ValueError, TypeError), match=error):
        gm.roc_auc([[0, 1]], [[0, 1]], axis=axis)


@pytest.mark.parametrize("axis", [(1, 2, 3), (0, 2, 3), "all"])
def test_images_are_counted_in_place_on_the_cpu(axis):
    labels, scores = images((8, 4, 512, 512))
    tracemalloc.start()
    try:
        gm.confusion(labels, scores, 0, axis=axis)
        assert tracemalloc.get_traced_memory()[1] < scores.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("axis", [(1, 2, 3), (0, 2, 3), "all"])
def test_images_take_one_launch_on_a_gpu(cupy, device, axis):
    y, s = map(cupy.asarray, images((3, 2, 32, 33)))
    meter = gm.ConfusionMeter(0, axis=axis, samplewise=False)
    cost = device.cost(lambda: meter.update(y, s))
    assert (cost.launches, cost.allocations) == (1, 0)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_averages_are_scikit_learns(on, average):
    labels, scores = images((60, 4))
    y, s = on(labels), on(scores)
    for ours, theirs in (
        (gm.roc_auc, metrics.roc_auc_score),
        (gm.average_precision, metrics.average_precision_score),
    ):
        expected = theirs(labels, scores, average=average)
        assert ours(y, s, axis=0, average=average) == pytest.approx(expected)
    expected = metrics.f1_score(labels, scores >= 0, average=average)
    assert gm.confusion(y, s, 0, axis=0).average("f1", average) == pytest.approx(expected)


def test_a_mean_over_groups_leaves_out_the_undefined(on):
    labels, groups = on([0, 1, 0, 1, 1, 0, 0]), on([0, 0, 1, 1, 1, 2, 2])
    scores = on([[1, 2, 2, 1, 3, 0, 0], [2, 1, 0, 1, 1, 0, 0]])

    def mean(average, scores=scores[0], **options):
        return gm.roc_auc(labels, scores, groups=groups, average=average, **options)

    assert (mean("macro"), mean("weighted"), mean("rows")) == pytest.approx((3 / 4, 2 / 3, 7 / 10))
    assert mean("micro") == gm.roc_auc(labels, scores[0])
    assert mean("rows", scores, axis=1).tolist() == [0.7, 0.6]
    assert mean("rows", sample_weight=on([2, 1, 1, 1, 1, 1, 1])) == 0.75
    assert math.isnan(mean("macro", where=labels == 0))
    pooled = gm.roc_auc(on(np.tile(host(labels), 2)), scores.ravel())
    assert gm.roc_auc(labels, scores, axis=1, average="micro") == pooled
    with pytest.raises(ValueError, match="average must be"):
        mean("mean")


def test_counts_for_a_logger():
    counts = gm.Counts(tp=[0, 1], fp=[0, 1], fn=[1, 0], tn=[1, 0])
    assert counts[0].to_dict("precision", "tn", "dice", undefined=0.0) == {
        "precision": 0,
        "tn": 1,
        "dice": 0,
    }
    assert counts.to_dict("precision", undefined=-1)["precision"].tolist() == [-1, 0.5]
    assert counts.average(lambda one: one.fp + one.fn, "micro") == 2
    with pytest.raises(ValueError, match="not a metric"):
        counts.to_dict("presicion")
    with pytest.raises(TypeError, match=r"Counts\(tp=\.\.\., fp="):
        gm.Counts(1, 2, 3, 4)


@pytest.mark.usefixtures("block_sizes")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, BFLOAT16, np.int64], ids=str)
@given(data=st.data())
def test_a_midpoint_has_the_same_counts(on, dtype, data):
    labels, scores, _, where = data.draw(strategies.rows(dtype))
    y, s, options = on(labels), on(scores), {"where": on(where)}
    plain, middle = (gm.best_threshold(y, s, "f1", midpoint=m, **options) for m in (False, True))
    stacked = gm.best_threshold(y, s[None], "f1", midpoint=True, axis=1, **options)
    if plain.feasible:
        assert gm.confusion(y, s, middle, **options) == middle.counts == plain.counts
        assert stacked.threshold.tolist() == [middle.threshold]
        assert gm.curve(y, s, **options).best("f1", midpoint=True) == middle


def test_where_the_midpoint_lies(on):
    def midpoint(labels, scores):
        return gm.best_threshold(on(labels), on(scores), "f1", midpoint=True).threshold

    assert midpoint([0, 0, 1], [0.125, 0.25, 0.75]) == 0.5
    assert midpoint([0, 1], [2, 5]) == 3.5
    assert midpoint([1, 1], [0.25, 0.75]) == 0.25
    assert midpoint([0, 1], [1, 1 + 2**-23]) == 1 + 2**-23


def shipped(point):
    return gm.OperatingPoint.from_dict(json.loads(json.dumps(point.to_dict(), allow_nan=False)))


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16, np.int8], ids=str)
def test_each_task_and_group_is_decided_at_its_own_saved_threshold(on, dtype):
    labels, scores = images((40, 3))
    scores, groups = (8 * scores).astype(dtype), np.array(["b", "a"] * 20)
    for options in ({}, {"groups": groups}):
        point = gm.best_threshold(labels, scores, "f1", axis=0, **options)
        cuts = point.threshold.T[(groups == "b").astype(int)] if options else point.threshold
        assert shipped(point) == point
        decisions = gm.binarize(on(scores), shipped(point), axis=0, **options)
        assert type(decisions) is on.module.ndarray
        assert host(decisions).tolist() == (scores.astype(float) >= cuts).tolist()
    point = gm.best_threshold(labels[:, 0], scores[:, 0], groups=groups)
    decisions = host(gm.binarize(on(scores[:, 0]), point, groups=groups))
    assert gm.confusion(labels[:, 0], decisions, groups=groups) == point.counts


def test_what_makes_no_decision_is_refused(on):
    point = gm.best_threshold([[0, 1], [1, 1]], [[1, 1], [2, 2]], axis=0)
    assert shipped(point) == point
    with pytest.raises(ValueError, match="1 entries that are not feasible"):
        gm.binarize(on([[2, 2]]), point, axis=0)
    point = dataclasses.replace(point, threshold=np.where(point.feasible, point.threshold, np.inf))
    assert host(gm.binarize(on([[2, 2]]), shipped(point), axis=0)).tolist() == [[True, False]]
    with pytest.raises(ValueError, match="1 missing value"):
        gm.binarize(on([[2, math.nan]]), point, axis=0)
    with pytest.raises(ValueError, match="axis="):
        gm.binarize(on([[2, 2]]), point)
    with pytest.raises(ValueError, match="to_dict"):
        gm.OperatingPoint.from_dict({"threshold": 1})


def test_a_point_keeps_large_integers_and_survives_pytorch(tmp_path):
    scores = np.array([[2**60, 2**60 + 1], [2, 1]])
    point = gm.best_threshold([0, 1], scores, "specificity", axis=1)
    assert shipped(point).threshold.tolist() == [2**60 + 1, math.inf]
    torch = pytest.importorskip("torch")
    torch.save(point.to_dict(), tmp_path / "point.pt")
    assert (
        gm.OperatingPoint.from_dict(torch.load(tmp_path / "point.pt", weights_only=True)) == point
    )


Y, S = [0, 0, 1, 0, 1, 1], [0.1, 0.3, 0.4, 0.6, 0.7, 0.9]
TUPLES = [("b", 2), ("a", 10), ("b", 2), ("a", 9), ("a", 10), ("a", 9)]


@pytest.mark.parametrize(
    "make",
    [
        list,
        pd.Series,
        pd.MultiIndex.from_tuples,
        pd.DataFrame,
        lambda rows: pl.DataFrame(rows, orient="row"),
    ],
)
def test_groups_of_tuples(on, make):
    point = gm.best_threshold(on(Y), on(S, float), groups=make(TUPLES))
    assert point.groups.tolist() == [("a", 9), ("a", 10), ("b", 2)]
    assert point.threshold.tolist() == [0.9, 0.7, 0.4]
    assert gm.confusion([1], [0.5], shipped(point), groups=[("b", 2)]).tp.tolist() == [1]


def test_a_date_is_the_same_key_in_any_storage():
    days = np.array(["2024-01-02", "2024-01-01"] * 3, "M8[D]")
    point = gm.best_threshold(Y, S, groups=days.astype("M8[ns]"))
    assert point.groups.tolist() == [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)]
    in_utc = pd.Series(days).dt.tz_localize("UTC")
    for groups in (days, days.tolist(), days.astype("M8[us]").tolist(), pl.Series(days), in_utc):
        assert gm.confusion(Y, S, shipped(point), groups=groups) == point.counts


def test_advice_on_two_columns_gives_the_right_number():
    logits = np.array([[0.0, 1], [5, 2]])
    with pytest.raises(
        ValueError, match=r"Of logits, pass y_score\[:, 1\] - y_score\[:, 0\]"
    ) as caught:
        gm.roc_auc([1, 0], logits)
    assert "all" not in str(caught.value)
    assert gm.roc_auc([1, 0], logits[:, 1] - logits[:, 0]) == 1


def test_lists_of_tensors():
    torch = pytest.importorskip("torch")
    scores = torch.tensor(S, requires_grad=True)
    for column in (list(scores), list(scores.bfloat16()), [[one] for one in scores]):
        assert gm.roc_auc(Y, column) == 8 / 9


def test_a_threshold_that_is_shown_flags_the_same_rows():
    labels, scores = [0, 1], [0.2, 2 / 3]
    for shown in (
        gm.best_threshold(labels, scores),
        gm.best_threshold(labels, [scores], axis=1),
        gm.select(labels * 10, {"a": scores * 10}, "f1", n_resamples=9),
        gm.report(labels * 10, scores * 10, n_resamples=9),
    ):
        typed = re.search(r"threshold\D{0,12}(0\.\d+)", str(shown), re.IGNORECASE)[1]
        assert gm.binarize(scores, float(typed)).tolist() == [False, True]
