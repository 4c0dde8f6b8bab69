"""Names in another order are refused, and no two keys or thresholds become one."""

import json
import pickle
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpumetrics as gm
from tests.support import cells

LABELS = {"a": [0, 0, 1, 1], "b": [1, 1, 0, 0]}
FRAMES = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "Arrow": pa.table}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
reordered = partial(pytest.raises, ValueError, match=r"are named \[.*one order")


def swapped(columns):
    return dict(reversed(columns.items()))


def shipped(point):
    return gm.OperatingPoint.from_dict(json.loads(json.dumps(point.to_dict())))


@each_frame
@pytest.mark.parametrize(
    "call",
    [gm.roc_auc, gm.confusion, gm.curve, gm.calibration, gm.best_threshold, gm.interval],
)
def test_columns_in_another_order(frame, call):
    with reordered():
        call(frame(LABELS), frame(swapped(LABELS)), axis=0)
    with reordered():
        call(frame(LABELS), np.eye(4, 2), sample_weight=frame(swapped(LABELS)), axis=0)
    with reordered():
        call(frame(LABELS), frame(swapped(LABELS)), axis="all")


def test_names_that_show_no_wrong_pairing_are_let_be():
    labels = pd.DataFrame(LABELS)
    for names in (["a", "b"], ["p_a", "p_b"], [0, 1], ["a", "other"]):
        assert gm.roc_auc(labels, labels.set_axis(names, axis=1), axis=0).tolist() == [1, 1]
    numbered = labels.set_axis([1, 2], axis=1), labels.set_axis([0, 1], axis=1)
    assert gm.roc_auc(*numbered, axis=0).tolist() == [1, 1]
    assert gm.roc_auc(labels, labels.set_axis([3, 2, 1, 0]), axis=0).tolist() == [1, 1]
    for ours, theirs in ((["a", "b"], ["b", "c"]), ([0, 1], [1, 0])):
        with reordered():
            gm.roc_auc(labels.set_axis(ours, axis=1), labels.set_axis(theirs, axis=1), axis=0)
    with reordered():
        gm.roc_auc(labels.T, labels.T[::-1], axis=1)


def test_an_xarrays_axes_and_coordinates():
    xarray = pytest.importorskip("xarray")
    coordinates = {"lat": [10, 20], "model": ["a", "b"]}
    labels = xarray.DataArray([[0, 1], [1, 0]], coordinates)
    assert gm.roc_auc(labels, labels, axis=0).tolist() == [1, 1]
    for scores in (labels.T, labels[::-1], labels[:, ::-1]):
        with reordered():
            gm.roc_auc(labels, scores, axis=0)
    with reordered():
        gm.roc_auc(labels[:, 0], labels[::-1, 0])
    point = gm.best_threshold(labels, labels, axis=0)
    assert gm.confusion(labels.T, labels.T, point, axis=1).accuracy.tolist() == [1, 1]
    with reordered():
        gm.binarize(labels[:, ::-1], point, axis=0)


@each_frame
def test_thresholds_keep_their_models_names(frame):
    labels, scores = [0, 0, 1, 1], {"a": [1, 2, 3, 4], "b": [10, 20, 30, 40]}
    tuned = gm.best_threshold(labels, frame(scores), axis=0)
    assert tuned == gm.best_threshold(labels, np.array([*scores.values()]), axis=1)
    for point in (tuned, shipped(tuned), pickle.loads(pickle.dumps(tuned))):
        assert gm.confusion(labels, frame(scores), point, axis=0).accuracy.tolist() == [1, 1]
        other = frame(swapped(scores))
        for call in (
            partial(gm.confusion, labels, other, point, axis=0),
            partial(gm.binarize, other, point, axis=0),
            partial(gm.curve(labels, other, axis=0).at, point),
            partial(gm.interval, labels, other, "recall", threshold=point, axis=0),
            partial(gm.compare, labels, swapped(scores), "recall", threshold=point),
            partial(gm.ConfusionMeter(point, axis=0).update, labels, other),
        ):
            with reordered():
                call()


@each_frame
def test_thresholds_keep_the_names_of_their_keys_parts(frame):
    keys = {"new": [0, 0, 1, 1], "paid": [1, 1, 0, 0]}
    rows = [0, 1, 0, 1], [1, 2, 10, 20]
    tuned = gm.best_threshold(*rows, groups=frame(keys))
    for point in (tuned, shipped(tuned)):
        assert gm.confusion(*rows, point, groups=frame(keys)).accuracy.tolist() == [1, 1]
        for call in (
            partial(gm.confusion, *rows, point),
            partial(gm.binarize, rows[1], point),
            partial(gm.interval, *rows, "recall", threshold=point),
            partial(gm.ConfusionMeter(point).update, *rows),
        ):
            with reordered():
                call(groups=frame(swapped(keys)))


@pytest.mark.parametrize("make", [partial(gm.ConfusionMeter, 0.5), gm.CurveMeter])
def test_a_meter_keeps_the_names_of_its_batches(make):
    ours, theirs = pd.DataFrame(LABELS), pd.DataFrame(swapped(LABELS))
    meter, other, grouped = make(axis=0), make(axis=0), make()
    meter.update(ours, ours)
    other.update(theirs, theirs)
    grouped.update(ours.a, ours.a, groups=ours)
    for call in (
        partial(meter.update, theirs, theirs),
        partial(meter.update, theirs, theirs.to_numpy()),
        partial(pickle.loads(pickle.dumps(meter)).update, theirs, theirs),
        partial(meter.merge, other),
        partial(grouped.update, ours.a, ours.a, groups=theirs),
    ):
        with reordered():
            call()


@pytest.mark.parametrize("lowest", [2**53, 2**63 + 2**53, -(2**53) - 1])
@pytest.mark.parametrize("midpoint", [False, True])
def test_large_integer_thresholds_stay_exact(on, lowest, midpoint):
    y, s = on([0, 1, 0, 1]), on([lowest, lowest + 1] * 2, np.uint64 if lowest > 2**63 else np.int64)
    keys = [0, 0, 1, 1]
    point = shipped(gm.best_threshold(y, s, groups=keys, midpoint=midpoint))
    meter = gm.ConfusionMeter(point)
    meter.update(y, s, groups=keys)
    for counts in (
        gm.confusion(y, s, point, groups=keys),
        meter.compute(),
        gm.curve(y, s, groups=keys).at(point),
    ):
        assert cells(counts) == ([1, 1], [0, 0], [0, 0], [1, 1])
    assert gm.binarize(s, point, groups=keys).tolist() == [False, True] * 2
    weighted = gm.interval(y, s, "fpr", threshold=point, groups=keys, sample_weight=on([1.0] * 4))
    assert weighted.value.tolist() == [0, 0]
    by_task = shipped(gm.best_threshold(y.reshape(2, 2), s.reshape(2, 2), axis=1))
    assert gm.confusion(y.reshape(2, 2), s.reshape(2, 2), by_task, axis=1).fp.tolist() == [0, 0]


@pytest.mark.parametrize(
    "keys",
    [
        [5, 2**63, 2**63 + 1],
        [-5, 2**63, 2**63 + 1],
        [0.5, 2**53, 2**53 + 1],
        [2**64, 2**64 + 1, 2**64 + 2],
        [Decimal(10**19) + step for step in range(3)],
        [Decimal(10**20) + step for step in range(3)],
        [Decimal("0.1"), Decimal("0.10000000000000000001"), Decimal("0.2")],
        [Fraction(1, 3), Fraction(1, 3) + Fraction(1, 10**30), 1],
        [(0, 5), (0, 2**63), (0, 2**63 + 1)],
    ],
    ids=str,
)
@pytest.mark.parametrize("hold", [list, partial(pd.Series, dtype=object)], ids=["list", "pandas"])
def test_keys_that_floats_would_merge(keys, hold):
    rows, groups = ([0, 1] * 3, [1, 2, 3, 4, 5, 6]), hold([key for key in keys for _ in range(2)])
    point = gm.best_threshold(*rows, groups=groups)
    assert point.threshold.tolist() == [2, 4, 6]
    assert len({*point.groups.tolist(), *keys}) <= 5
    assert gm.confusion(*rows, shipped(point), groups=groups).accuracy.tolist() == [1, 1, 1]
    numbered = gm.interval(*rows, clusters=[0, 0, 1, 1, 2, 2])
    assert gm.interval(*rows, clusters=groups) == numbered


def test_wide_numbers_in_arrow_and_polars():
    keys = [10**19, 10**19 + 1, 10**20]
    for groups in (
        pa.array(keys, pa.decimal128(30)),
        pl.Series(list(map(Decimal, keys))),
        pl.Series(keys, dtype=pl.Int128),
    ):
        assert gm.best_threshold([1] * 3, [1] * 3, groups=groups).groups.tolist() == keys
    assert gm.roc_auc([0, 0, 1], [5, 2**63, 2**63 + 1]) == 1
    labels, scores = (pl.Series(c, dtype=pl.Int128) for c in ([0, None, 1], [2**53, 0, 2**53 + 1]))
    assert gm.roc_auc(labels, scores, nan_policy="omit") == 1
    with pytest.raises(TypeError, match="at most 64 bits"):
        gm.roc_auc([0, 1], pl.Series([0, 2**70], dtype=pl.Int128))


def run_end_encoded(values):
    return pytest.importorskip("pyarrow.compute").run_end_encode(pa.array(values))


@pytest.mark.parametrize(
    "hold",
    [
        partial(pa.array, type=pa.string_view()),
        lambda values: pa.chunked_array([values[:2], values[2:]], pa.string_view()),
        lambda values: pa.array(values, pa.string_view()).dictionary_encode(),
        lambda values: pa.array(values).dictionary_encode(null_encoding="encode"),
        lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, pa.string_view()))),
        lambda values: pl.Series(values, dtype=pl.Categorical).to_arrow(
            compat_level=pl.CompatLevel.newest()
        ),
        run_end_encoded,
        lambda values: pa.chunked_array([run_end_encoded(values)])[:9],
        lambda values: pd.Series(pd.arrays.ArrowExtensionArray(run_end_encoded(values))),
    ],
)
def test_arrows_other_layouts(hold):
    labels, scores = ["no", "no", None, "yes", "yes"], [1, 3, 0, 2, 4]
    assert gm.roc_auc(hold(labels), scores, pos_label="yes", nan_policy="omit") == 0.75
    with pytest.raises(ValueError, match="y_true has 1 missing"):
        gm.roc_auc(hold(labels), scores, pos_label="yes")
    point = gm.best_threshold([0, 1, 0, 1, 1], scores, groups=hold(["b", "b", "a", "a", "c"]))
    assert point.groups.tolist() == ["a", "b", "c"]


def test_numbers_that_are_run_end_encoded():
    columns = map(run_end_encoded, ([True, True, False, None], [2.0, 2.0, 1.0, 0.0]))
    assert gm.roc_auc(*columns, nan_policy="omit") == 1


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_many_text_keys_from_polars_without_arrow(dtype, monkeypatch):
    monkeypatch.setattr("gpumetrics._inputs.text.find_spec", lambda _: None)
    numbers = np.random.default_rng(0).integers(500, size=30_000)
    names = np.array(sorted(f"{'éZa'[n % 3]}{n}" for n in range(500)))
    rows = numbers % 2, np.arange(len(numbers)) % 7
    point = gm.best_threshold(*rows, "accuracy", groups=pl.Series(names[numbers], dtype=dtype))
    assert point.groups.tolist() == names.tolist()
    assert point.counts == gm.best_threshold(*rows, "accuracy", groups=numbers).counts


@pytest.mark.parametrize("kind", ["U", "S", "strided", "String", "Categorical", "Enum", "chunks"])
def test_many_text_keys_that_arrow_hashes(kind):
    rng = np.random.default_rng(0)
    names = ["", "a", "ab", "b" * 40, *(f"user {n}" for n in range(300))]
    names += [] if kind == "S" else ["é", "Ā", "😀"]
    keys = np.array(names, "S" if kind == "S" else "U")[rng.integers(len(names), size=70_000)]
    labels, scores = rng.random(len(keys)) < 0.5, rng.random(len(keys))
    given = keys.repeat(2)[::2] if kind == "strided" else keys
    if kind not in ("U", "S", "strided"):
        dtype = {"Enum": pl.Enum(names[::-1]), "Categorical": pl.Categorical}.get(kind)
        given = pl.Series(keys.tolist(), dtype=dtype)
        if kind == "chunks":
            given = pl.concat([given[:999], given[999:]], rechunk=False)
    distinct, numbers = np.unique(keys, return_inverse=True)
    curves = gm.curve(labels, scores, groups=given)
    assert curves.groups.tolist() == distinct.tolist()
    assert curves.at(0.5).tp.tolist() == np.bincount(numbers, labels & (scores >= 0.5)).tolist()
