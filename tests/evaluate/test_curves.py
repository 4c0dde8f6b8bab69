"""`Curves` gives what the one-shot calls do, and each curve is that of its own rows."""

import copy
import pickle

import numpy as np
import pytest
from sklearn import metrics

import gpumetrics as gm
from tests.support import BFLOAT16, cells, model, points

LAYOUTS = {
    "tasks": ((60, 4), 0, False),
    "nested tasks": ((2, 3, 40), -1, False),
    "groups": ((240,), None, True),
    "tasks and groups": ((80, 3), 0, True),
}


def columns(layout, dtype=np.float32, weighted=False):
    shape, axis, grouped = LAYOUTS[layout]
    labels, scores = (column.reshape(shape) for column in model(240, dtype=dtype, levels=50))
    rows = np.arange(shape[axis or 0])
    given = {"y_true": labels, "y_score": scores, "where": scores != 1}
    given |= {"groups": rows % 5 * 3} if grouped else {}
    return given | ({"sample_weight": rows % 4 / 4} if weighted else {}), axis


def rows_at(given, axis, index):
    """The columns of one task and group."""
    index, own = [*index], slice(None)
    if "groups" in given:
        own = given["groups"] == np.unique(given["groups"])[index.pop()]
    return {
        name: (np.moveaxis(column, axis, -1)[*index] if column.ndim > 1 else column)[own]
        for name, column in given.items()
        if name != "groups"
    }


@pytest.mark.parametrize(
    ("dtype", "weighted"),
    [(np.float32, False), pytest.param(BFLOAT16, True, marks=pytest.mark.large)],
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_curves_agree_with_the_calls_and_with_each_curve(on, layout, dtype, weighted):
    given, axis = columns(layout, dtype, weighted)
    curves = gm.curve(**{name: on(column) for name, column in given.items()}, axis=axis)
    given_axis = given | {"axis": axis}
    for found, expected in [
        (curves.roc_auc, gm.roc_auc(**given_axis)),
        (curves.average_precision, gm.average_precision(**given_axis)),
        (curves.partial_roc_auc(0.3), gm.roc_auc(**given_axis, max_fpr=0.3)),
    ]:
        np.testing.assert_allclose(found, expected, 1e-14 * weighted, strict=True)
    best = curves.best("f1", midpoint=True)
    assert best == gm.best_threshold(**given_axis, metric="f1", midpoint=True)
    assert curves.at(best) == best.counts
    assert curves.at([0, 5]) == gm.confusion(**given_axis, threshold=[0, 5])
    assert curves.shape == curves.roc_auc.shape
    for index in np.ndindex(curves.shape):
        assert points(curves[index]) == points(gm.curve(**rows_at(given, axis, index)))
    assert type(curves[(0,) * len(curves.shape)].thresholds) is on.module.ndarray


def test_it_is_indexed_and_looped_over_like_nested_lists():
    given, axis = columns("tasks and groups")
    curves = gm.curve(**given, axis=axis)
    assert [[curve.roc_auc for curve in task] for task in curves] == curves.roc_auc.tolist()
    assert (len(curves), len(curves[0]), len(curves[1:])) == (3, 5, 2)
    assert curves[-1][np.int64(2)].roc_auc == curves[2, -3].roc_auc == curves.roc_auc[2, 2]
    assert [task.roc_auc.tolist() for task in reversed(curves)] == curves.roc_auc[::-1].tolist()
    assert curves[1].groups.tolist() == curves.groups.tolist() == [0, 3, 6, 9, 12]
    first, *_, last = curves[0]
    assert (type(first), type(last)) == (gm.Curve, gm.Curve)
    with pytest.raises(IndexError, match="3 curves"):
        curves[3]
    with pytest.raises(TypeError):
        curves["a"]


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_averages_are_scikit_learns(on, average):
    labels, scores = (column.reshape(60, 4) for column in model(240))
    curves = gm.curve(on(labels), on(scores), axis=0)
    for name in ("roc_auc", "average_precision"):
        expected = getattr(metrics, f"{name}_score")(labels, scores, average=average)
        assert curves.average(name, average) == pytest.approx(expected)


def test_averages_along_some_axes(on):
    given, axis = columns("tasks and groups")
    curves = gm.curve(**{name: on(column) for name, column in given.items()}, axis=axis)
    for average in ("rows", "micro"):
        expected = gm.roc_auc(**given, axis=axis, average=average)
        assert curves.average("roc_auc", average, axis=-1).tolist() == expected.tolist()
    given["groups"] = given["groups"].repeat(3).reshape(80, 3)
    by_group = gm.roc_auc(**given, axis="all")
    assert curves.average("roc_auc", "micro", axis=0).tolist() == by_group.tolist()
    labels, scores = (column.reshape(2, 3, 40) for column in model(240))
    pooled = gm.curve(on(labels), on(scores), axis=2).average("roc_auc", "micro", 0)
    assert pooled.tolist() == gm.roc_auc(labels, scores, axis=(0, 2)).tolist()
    with pytest.raises(ValueError, match=r"at\(threshold\).average"):
        curves.average("f1")
    with pytest.raises(ValueError, match="average must be"):
        curves.average("roc_auc", "median")


def test_the_arguments_may_be_overwritten_at_once(on):
    given, _ = columns("groups", weighted=True)
    moved = {name: on.module.array(column) for name, column in given.items()}
    curves = gm.curve(**moved)
    for column in moved.values():
        column.fill(0)
    assert curves.at(0) == gm.confusion(**given, threshold=0)
    np.testing.assert_allclose(curves.roc_auc, gm.roc_auc(**given), 1e-14)


def test_faults_raise_at_once_and_omitted_rows_stay_omitted(on):
    labels, scores = on([0, 1, 1]), on([[0.1, 0.9, 0.5], [0.8, np.nan, 0.3]])
    with pytest.raises(ValueError, match=r"1 missing value .* in model 1"):
        gm.curve(labels, scores, axis=1)
    curves = gm.curve(labels, scores, axis=1, nan_policy="omit")
    assert (curves.roc_auc.tolist(), len(curves[1])) == ([1, 0], 2)
    words = gm.curve(
        ["a", None, "b"], scores, pos_label="b", nan_policy="omit", groups=None, axis=1
    )
    assert cells(words.at(0.4)) == ([1, 0], [0, 1], [0, 1], [1, 0])


def test_a_pickle_or_a_copy_is_on_the_host(on):
    given, axis = columns("tasks and groups", BFLOAT16)
    curves = gm.curve(**{name: on(column) for name, column in given.items()}, axis=axis)
    for other in (pickle.loads(pickle.dumps(curves)), copy.deepcopy(curves), curves.to_numpy()):
        assert other.roc_auc.tolist() == curves.roc_auc.tolist()
        assert other.groups.tolist() == curves.groups.tolist()
        assert isinstance(other[1][2].thresholds, np.ndarray)


def test_no_rows_and_no_tasks(on):
    no_groups = gm.curve(on([], bool), on([]), groups=on([], int))
    no_tasks = gm.curve(on([0, 1]), on(np.zeros((0, 2))), axis=1)
    for curves in (no_groups, no_tasks):
        assert ([*curves], curves.roc_auc.shape, curves.best().feasible.shape) == ([], (0,), (0,))
        assert np.isnan([curves.average(average=how) for how in ("rows", "micro")]).all()
    no_rows = gm.curve(on([], bool), on(np.zeros((2, 0))), axis=1)
    assert [len(curve) for curve in no_rows] == [0, 0]


@pytest.mark.usefixtures("block_sizes")
@pytest.mark.parametrize("labels", [2, 5, 300])
@pytest.mark.parametrize("variant", ["plain", "where", "weights", "shared", "omit", "sliced"])
def test_rows_by_labels_count_as_their_transpose_does(labels, variant):
    rows = 3000 // labels + 1
    y, s = (column.reshape(rows, labels) for column in model(rows * labels, levels=9))
    given = {"y_true": y.astype(int), "y_score": s / 16 + 0.5}
    given |= {
        "where": {"where": s != 0},
        "weights": {"sample_weight": np.arange(rows) % 3 / 2},
        "shared": {"y_true": y[:, 0] * 2 - 1, "where": np.arange(rows) != 1},
        "omit": {"y_score": np.where(s == 0, np.nan, s / 16 + 0.5)},
        "sliced": {name: column[::-1, ::-2] for name, column in given.items()},
    }.get(variant, {})
    turned = {name: np.ascontiguousarray(column.T) for name, column in given.items()}
    given, turned = (c | {"axis": a, "nan_policy": "omit"} for c, a in ((given, 0), (turned, 1)))
    for threshold in (0.5, [0.3, 0.6], np.linspace(0, 1, 150), gm.best_threshold(**turned)):
        assert gm.confusion(**given, threshold=threshold) == gm.confusion(
            **turned, threshold=threshold
        )
    for bins in (1, 10):
        found, expected = (gm.calibration(**c, bins=bins) for c in (given, turned))
        np.testing.assert_allclose(found.log_loss, expected.log_loss, 1e-12)
        np.testing.assert_allclose(found.predicted, expected.predicted, 1e-12)


def test_a_column_may_hold_more_flags_than_a_byte_counts():
    ones = np.ones((70_001, 3), bool)
    assert cells(gm.confusion(ones, ones, axis=0)) == ([70_001] * 3, *[[0] * 3] * 3)


@pytest.mark.large
@pytest.mark.parametrize("step", [1, 3, 1 << 40], ids=["dense", "with gaps", "sparse"])
@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_counts_by_integer_keys_are_numpys(on, step, dtype):
    labels, scores = model(12_000)
    keys = (np.random.default_rng(0).zipf(1.1, len(labels)) % 3000 * step - 7).astype(dtype)
    kept, numbers = keys != keys[0], np.unique(keys, return_inverse=True)[1]
    given = {"y_true": on(labels), "where": on(kept), "groups": on(keys.repeat(2))[::2]}

    def expected(flagged):
        return np.bincount(numbers, labels & flagged & kept).tolist()

    matrix = on([scores, -scores], np.float32)
    assert gm.confusion(y_score=matrix, threshold=0, axis=1, **given).tp[1].tolist() == expected(
        scores <= 0
    )
    assert gm.confusion(y_score=on(scores > 1), **given).tp.tolist() == expected(scores > 1)
    assert gm.confusion(y_score=matrix[0], threshold=[1, 0], **given).tp[:, 0].tolist() == expected(
        scores >= 1
    )
    point = gm.best_threshold(labels, scores, where=kept, groups=keys)
    assert gm.confusion(y_score=matrix[0], threshold=point, **given) == point.counts


@pytest.mark.large
def test_keys_beyond_those_that_a_block_marks_by_itself(cupy):
    keys = np.arange(270_000)
    keys[5:-5] = 9
    counts = gm.confusion(*map(cupy.asarray, (keys > 8, keys > 2)), groups=cupy.asarray(keys))
    assert counts == gm.confusion(keys > 8, keys > 2, groups=keys)


def test_curves_serve_where_a_curve_or_a_list_does(on):
    labels, scores = model(240)
    keys = np.array(["b", "a", "c"])[np.arange(240) % 3]
    curves = gm.curve(on(labels), on(scores), groups=keys)
    best = max(curves, key=lambda curve: curve.roc_auc)
    assert curves.index(best) == curves.roc_auc.argmax()

    of_curves, of_rows = gm.interval(curves), gm.interval(labels, scores, groups=keys)
    assert of_curves.groups.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose([of_curves.low, of_curves.high], [of_rows.low, of_rows.high])

    pytest.importorskip("matplotlib")
    legend = gm.plot.roc(curves, annotate=False).get_legend()
    assert [text.get_text() for text in legend.texts] == ["a", "b", "c"]
    with pytest.raises(TypeError, match="by index"):
        gm.plot.roc(gm.curve(labels, [scores, scores], axis=1, groups=keys))
