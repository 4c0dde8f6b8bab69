"""A meter with groups, or of samples, gives what one call on all its rows would."""

import copy
import datetime
import json
import pickle
import tracemalloc
import uuid
from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpumetrics as gm
from tests.support import BFLOAT16, cells, model, points

METERS = {
    "counts": (partial(gm.ConfusionMeter, [0.3, 0.6]), partial(gm.confusion, threshold=[0.3, 0.6])),
    "calibration": (gm.CalibrationMeter, gm.calibration),
    "curves": (gm.CurveMeter, gm.curve),
}
each_kind = pytest.mark.parametrize(("make", "call"), METERS.values(), ids=METERS)


def probabilities(shape, seed=0):
    """Multiples of 1/64, whose sums are exact."""
    labels, levels = model(np.prod(shape), seed, levels=60)
    return labels.reshape(shape), ((levels + 32) / 64).astype(np.float32).reshape(shape)


def plain(computed):
    if isinstance(computed, gm.Counts):
        return cells(computed)
    if isinstance(computed, gm.Calibration):
        return repr([computed.brier.tolist(), computed.count.tolist(), computed.observed.tolist()])
    each = [points(computed[index]) for index in np.ndindex(computed.shape)]
    return each, repr(computed.roc_auc.round(13).tolist()), computed.best("f1").to_dict()["counts"]


def through_json(meter, make):
    loaded = make()
    loaded.load_state_dict(json.loads(json.dumps(meter.state_dict(), allow_nan=False)))
    return loaded


@pytest.fixture(params=["held", "counted often"])
def holding(request, monkeypatch):
    if request.param != "held":
        monkeypatch.setattr("gpumetrics._meters.device_state._FEWEST_CELLS", 0)
        monkeypatch.setattr("gpumetrics._meters.device_state._FEWEST_BATCHES", 2)
        monkeypatch.setattr("gpumetrics._meters.device_state._SMALLEST_CHUNK", 7)


@each_kind
@pytest.mark.usefixtures("holding")
@pytest.mark.parametrize("tasks", [(), (2,)])
def test_new_keys_in_any_batch_of_any_type(on, make, call, tasks):
    labels, scores = probabilities((120, *tasks))
    keys, weights = np.arange(120) * 7 % 11 + np.arange(120) // 40, np.arange(120) % 3 / 2
    weights[:60], kept, meter = 1, np.arange(120) % 9 > 0, make(axis=0)
    kept[keys == 4] = False
    assert meter.groups is None
    for number, rows in enumerate(np.split(np.arange(120), [10, 10, 45, 60, 100])):
        meter.update(
            on(labels[rows]),
            on(scores[rows], [np.float32, BFLOAT16][number == 2]),
            on(weights[rows]) if number > 3 else None,
            on(kept[rows]),
            groups=[on(keys[rows]), on(keys[rows], np.uint8), keys[rows].tolist()][number % 3],
        )
        assert meter.groups.tolist() == np.unique(keys[: rows.max(initial=9) + 1]).tolist()
    expected = call(labels, scores, sample_weight=weights, where=kept, groups=keys, axis=0)
    assert plain(meter.compute()) == plain(expected)
    assert plain(through_json(meter, partial(make, axis=0)).compute()) == plain(expected)


DAY = datetime.datetime(2024, 2, 27)
KEYS = {
    "bools": lambda n: n > 4,
    "floats": lambda n: n / 4 - 1,
    "float16": lambda n: (n / 4).astype(np.float16),
    "hashes": lambda n: [int(k) if k < 3 else 2**63 + int(k) for k in n],
    "hashes of both signs": lambda n: [-1 if k < 3 else 2**63 + int(k) for k in n],
    "128 bits": lambda n: [2**100 + int(k) for k in n],
    "decimals": lambda n: [Decimal(int(k)) / 3 for k in n],
    "NumPy's text": lambda n: np.array([f"é{'x' * k}" for k in n]),
    "Polars' text": lambda n: pl.Series([f"user {k}" for k in n]),
    "categories": lambda n: pd.Categorical([f"user {k}" for k in n]),
    "bytes": lambda n: [bytes([k, 0]) for k in n],
    "NumPy's times": lambda n: np.datetime64(DAY) + n * np.timedelta64(12, "h"),
    "dates": lambda n: [DAY.date() + datetime.timedelta(int(k)) for k in n],
    "zoned times": lambda n: pd.Series(pd.to_datetime(n, unit="D", utc=True)).dt.tz_convert(
        "Etc/GMT-2"
    ),
    "Polars' dates": lambda n: pl.Series(n).cast(pl.Date),
    "Polars' durations": lambda n: pl.Series(n * 500).cast(pl.Duration("ms")),
    "durations": lambda n: pd.to_timedelta(n, "h"),
    "tuples": lambda n: [(f"site {k % 2}", int(k)) for k in n],
    "a frame with times": lambda n: pd.DataFrame(
        {"t": DAY + pd.to_timedelta(n * 12, "h"), "n": n % 2}
    ),
}


@each_kind
@pytest.mark.usefixtures("holding")
@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_every_kind_through_merging_and_saving(make, call, kind):
    labels, scores = probabilities((90,))
    numbers = np.concatenate([np.arange(30) % 2 * 2, np.arange(60) * 5 % 12])
    first, second = make(), make()
    for meter, rows in zip((first, second, second), np.split(np.arange(90), 3), strict=True):
        meter.update(labels[rows], scores[rows], groups=KEYS[kind](numbers[rows]))
    keys = KEYS[kind](numbers)
    expected, point = (
        plain(call(labels, scores, groups=keys)),
        gm.best_threshold(labels, scores, groups=keys),
    )
    whole = copy.deepcopy(first).merge(second)
    assert whole.groups.dtype.kind == point.groups.dtype.kind
    resumed = through_json(first, make)
    resumed.update(labels[30:], scores[30:], groups=KEYS[kind](numbers[30:]))
    for meter in (whole, resumed, through_json(whole, make), pickle.loads(pickle.dumps(whole))):
        assert plain(meter.compute()) == expected
        assert replace(point, groups=meter.groups) == point
    if kind != "a frame with times":  # whose dates may come back as midnights
        assert through_json(whole, make).groups.tolist() == point.groups.tolist()


@each_kind
@pytest.mark.parametrize(
    "keys",
    [[uuid.UUID(int=7 - k) for k in range(4)], pd.period_range("2024-09", periods=4, freq="M")],
)
def test_other_objects_are_saved_as_text_and_still_meet_their_like(make, call, keys):
    meter, columns = make(), probabilities((4,))
    meter.update(*columns, groups=keys)
    resumed = through_json(meter, make)
    assert resumed.groups.tolist() == sorted(map(str, keys))
    resumed.update(*columns, groups=keys)
    assert resumed.groups.tolist() == sorted(keys)
    assert plain(resumed.compute()) == plain(
        call(*(np.tile(c, 2) for c in columns), groups=[*keys] * 2)
    )


@each_kind
def test_a_refused_batch_changes_nothing(on, make, call):
    meter, columns = make(), [on(column) for column in probabilities((3,))]
    meter.update(*columns, groups=on([1, 2, 2]))
    before = meter.state_dict()
    for groups, error, words in [
        (None, ValueError, "has groups, and these rows have none"),
        (["a", "b", "c"], TypeError, "holds text or dates, but this meter's keys are numbers"),
        (on([1, np.nan, 2.0]), ValueError, "1 missing"),
        ([1, 2], ValueError, "groups has shape"),
    ]:
        with pytest.raises(error, match=words):
            meter.update(*columns, groups=groups)
    ungrouped = make()
    ungrouped.update(*columns)
    with pytest.raises(ValueError, match="every update or in none"):
        meter.merge(ungrouped)
    assert meter.state_dict() == before
    meter.reset()
    meter.update(*columns, groups=["a", "b", "c"])
    assert meter.groups.tolist() == ["a", "b", "c"]


@each_kind
@pytest.mark.usefixtures("holding")
def test_bad_values_make_compute_raise_until_reset(on, make, call):
    meter = make()
    for score in (np.nan, 0.5, 0.5):
        meter.update(on([0, 1]), on([0.25, score]), groups=on([3, 4]))
    with pytest.raises(ValueError, match="y_score has 1 missing"):
        meter.compute()
    meter.reset()
    meter.update(on([], bool), on([]), groups=on([], int))
    assert (len(meter.groups), plain(meter.compute())) == (0, plain(call([], [], groups=[])))


@pytest.mark.usefixtures("holding")
@pytest.mark.parametrize("classes", [(0, 1), (False, True), (7.0, 2.0), ("ham", "spam")])
def test_hard_predictions_by_group(on, classes):
    labels, scores = model(60)
    y, p = (np.array(classes)[flags.astype(int)] for flags in (labels, scores > 0))
    move, keys = (np.asarray if y.dtype.kind == "U" else on), np.arange(60) % 4
    meter = gm.ConfusionMeter(pos_label=classes[1])
    for rows in np.split(np.arange(60), 3):
        meter.update(move(y[rows]), move(p[rows]), groups=on(keys[rows]))
    assert meter.compute() == gm.confusion(labels, scores > 0, groups=keys)


@pytest.mark.usefixtures("holding")
@pytest.mark.parametrize("tuned_by_group", [False, True])
def test_each_task_and_group_at_its_own_threshold(on, tuned_by_group):
    labels, scores = probabilities((60, 2))
    keys = [("site", number % 3) for number in range(60)]
    point = gm.best_threshold(labels, scores, axis=0, groups=keys if tuned_by_group else None)
    make = partial(gm.ConfusionMeter, point, axis=0)
    meter = make()
    for rows in (slice(0, 2), slice(2, 30), slice(30, 60)):
        meter.update(on(labels[rows]), on(scores[rows]), groups=keys[rows])
    expected = gm.confusion(labels, scores, point, axis=0, groups=keys)
    for one in (meter, through_json(meter, make), pickle.loads(pickle.dumps(meter))):
        assert one.compute() == expected
    if tuned_by_group:
        meter.update(on(labels[:1]), on(scores[:1]), groups=[("site", 9)])
        with pytest.raises(ValueError, match=r"not tuned for, such as \('site', 9\)"):
            meter.compute()
        meter.reset()
        with pytest.raises(ValueError, match="Pass groups="):
            meter.update(on(labels), on(scores))


@pytest.mark.parametrize(
    "keys", [np.arange(1000) % 50, np.array([f"u{k % 50}" for k in range(1000)])]
)
def test_a_tables_memory_does_not_grow_with_the_rows(keys):
    meter, columns = gm.ConfusionMeter(0), model(1000)

    def peak_of(batches):
        tracemalloc.reset_peak()
        for _ in range(batches):
            meter.update(*columns, groups=keys)
        return tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        assert peak_of(300) * 1.2 > peak_of(1200)
    finally:
        tracemalloc.stop()
    assert len(json.dumps(meter.state_dict())) < 4000
    assert meter.compute().total.tolist() == [30_000] * 50


@each_kind
def test_a_grouped_update_seldom_waits(cupy, device, make, call):
    meter, columns = make(), [cupy.asarray(c) for c in (*probabilities((64,)), np.arange(64) % 5)]
    asked = device.cost(lambda: [meter.update(*columns[:2], groups=columns[2]) for _ in range(30)])
    assert (asked.waits, asked.downloaded) == (0, 0)


def test_the_dice_of_each_image(on):
    meter = gm.ConfusionMeter(0, axis=(1, 2, 3), samplewise=True)
    large, small = np.ones((1, 1, 10, 10)), np.ones((1, 1, 1, 1))
    meter.update(on(large), on(large))
    meter.update(on(small), on(-small))
    assert (meter.compute().dice.tolist(), meter.compute().average("dice")) == ([1, 0], 0.5)


@each_kind
@pytest.mark.parametrize("axis", [(1, 2, 3), (-2, -1)], ids=str)
@pytest.mark.parametrize("heights", [(4, 4, 4), (4, 2, 5)], ids=["one size", "several sizes"])
def test_samples_follow_one_another_through_merging_and_saving(on, make, call, axis, heights):
    make = partial(make, axis=axis, samplewise=True)
    batches = [probabilities((n, 2, h, 3), n) for n, h in zip((2, 1, 3), heights, strict=True)]
    first, second = make(), make()
    assert len(getattr(first.compute(), "brier", first.compute())) == 0
    first.update(*map(on, batches[0]), where=on(batches[0][1] != 0.5))
    second.update(batches[1][0], batches[1][1].astype(np.float16), where=batches[1][1] != 0.5)
    first.merge(second).update(*map(on, batches[2]), where=on(batches[2][1] != 0.5))
    padded = (
        np.concatenate(
            [
                np.pad(c, [(0, 0), (0, 0), (0, 5 - c.shape[2]), (0, 0)], constant_values=v)
                for c in column
            ]
        )
        for column, v in zip(zip(*batches, strict=True), (0, 0.5), strict=True)
    )
    labels, scores = padded
    expected = plain(call(labels, scores, where=scores != 0.5, axis=axis))
    for meter in (first, through_json(first, make), pickle.loads(pickle.dumps(first))):
        assert plain(meter.compute()) == expected
    first.reset()
    first.update(*map(on, batches[1]))
    assert plain(first.compute()) == plain(call(*batches[1], axis=axis))


@each_kind
def test_whether_the_first_axis_holds_samples_must_be_said(make, call):
    images = probabilities((2, 1, 3, 3))
    with pytest.raises(ValueError, match=r"samplewise=True.*samplewise=False"):
        make(axis=(1, 2, 3))
    with pytest.raises(ValueError, match=r"samplewise=True.*samplewise=False"):
        copy.deepcopy(make(axis=(-2, -1))).update(*images)
    make(axis=(-2, -1)).update(*(column[0, 0] for column in images))
    for axis in (None, "all", (0, 2, 3)):
        with pytest.raises(ValueError, match="samples run along the first axis"):
            make(axis=axis, samplewise=True)
    with pytest.raises(ValueError, match="takes no groups"):
        make(axis=(2, 3), samplewise=True).update(*images, groups=np.zeros((3, 3)))
    with pytest.raises(ValueError, match="differ in samplewise"):
        make(axis=(2, 3), samplewise=False).merge(make(axis=(2, 3), samplewise=True))


def test_a_samplewise_update_never_waits(cupy, device):
    images = [cupy.asarray(column) for column in probabilities((2, 1, 8, 8))]
    for make, _ in METERS.values():
        assert (
            device.cost(partial(make(axis=(1, 2, 3), samplewise=True).update, *images)).waits == 0
        )


@pytest.mark.parametrize("mixed", [False, True])
def test_curves_from_histograms_are_exact(on, mixed):
    labels, scores = (column.reshape(2500, 3) for column in model(7500, dtype=np.int8, levels=99))
    meter = gm.CurveMeter(axis=0)
    meter.update(on(labels[:2400]), on(scores[:2400]))
    meter.update(on(labels[2400:]), on(scores[2400:], np.int32 if mixed else np.int8))
    assert meter.state_dict()["tables"]
    curves, expected = meter.compute(), gm.curve(labels, scores, axis=0)
    for found in (curves, pickle.loads(pickle.dumps(curves))):
        assert found.average_precision.tolist() == expected.average_precision.tolist()
        assert found.average("roc_auc", "micro") == expected.average("roc_auc", "micro")
        assert (found.best("mcc"), found.at([0, 9])) == (expected.best("mcc"), expected.at([0, 9]))
        assert (
            found.at(0).tp.dtype
            == found.best().counts.tp.dtype
            == found[1].counts.tp.dtype
            == np.int64
        )
    assert type(curves[0].thresholds) is on.module.ndarray
