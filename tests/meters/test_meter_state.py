"""Merging, saving and loading meters."""

import copy
import datetime
import io
import json
import math
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gpumetrics as gm
from tests.support import BFLOAT16, cells, each_meter, model, points, result

FIXTURES = Path(__file__).parents[1] / "fixtures"


def filled(meter, on, *seeds):
    for seed in seeds:
        labels, scores = model(40, seed, [np.float32, BFLOAT16][seed % 2])
        weights = on(np.arange(40.0)) if seed == 2 else None
        meter.update(on(labels), on(scores), weights, on(np.arange(40) > 2))
    return meter


def through_torch(state):
    torch, file = pytest.importorskip("torch"), io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@each_meter
def test_merge_works_in_place_and_leaves_the_other_alone(on, make):
    meter, other = filled(make(), on, 0, 1), filled(make(), on, 2, 3)
    assert meter.merge(other).merge(make()) is meter
    assert result(other) == result(filled(make(), on, 2, 3))
    other.reset()
    filled(other, on, 5, 6)
    assert result(filled(meter, on, 4)) == result(filled(make(), on, *range(5)))


@each_meter
@pytest.mark.parametrize("store", [through_torch, lambda state: json.loads(json.dumps(state))])
@pytest.mark.parametrize("backend", ["numpy", "cupy"])
@pytest.mark.usefixtures("cupy")
def test_a_state_resumes_on_any_backend(on, make, store, backend):
    resumed = filled(make(backend=backend), on, 7)
    resumed.load_state_dict(store(filled(make(), on, 0, 1, 2).state_dict()))
    assert result(filled(resumed, on, 3, 4)) == result(filled(make(), on, *range(5)))


def test_resume(on):
    first, second = gm.CurveMeter(), gm.CurveMeter()
    first.update(on([0, 1]), on([0.125, 0.875]))
    second.load_state_dict(first.state_dict())
    second.update(on([0, 1]), on([0.625, 0.375]))
    assert second.compute().roc_auc == 0.75


@each_meter
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_copies_are_independent(on, make, clone):
    meter = filled(make(nan_policy="omit"), on, 0, 1)
    twin = clone(meter)
    filled(meter, on, 2)
    assert repr(twin) == repr(meter)
    assert result(filled(twin, on, 4)) == result(filled(make(), on, 0, 1, 4))
    assert result(meter) == result(filled(make(), on, 0, 1, 2))


@each_meter
def test_bad_values_travel_with_the_state(on, make):
    meter, loaded = make(), make()
    meter.update(on([0, 3]), on([math.nan, 0.5]))
    loaded.load_state_dict(meter.state_dict())
    for carrier in (loaded, make().merge(meter)):
        with pytest.raises(ValueError, match=r"1 missing value.*1 label outside"):
            carrier.compute()


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (partial(gm.ConfusionMeter, 0.25), "threshold"),
        (partial(gm.ConfusionMeter, [0.5]), "threshold"),
        (partial(gm.ConfusionMeter, 0.5, pos_label=0), "pos_label"),
        (partial(gm.ConfusionMeter, 0.5, nan_policy="omit"), "nan_policy"),
        (partial(gm.ConfusionMeter, 0.5, axis=0), "axis"),
        (gm.CurveMeter, "meter"),
    ],
)
def test_other_settings_are_refused(on, other, difference):
    meter = filled(gm.ConfusionMeter(0.5), on, 0)
    before = meter.state_dict()
    for attempt in (
        partial(meter.merge, other()),
        partial(meter.load_state_dict, other().state_dict()),
    ):
        with pytest.raises(ValueError, match=f"differ in {difference}"):
            attempt()
    assert meter.state_dict() == before


@each_meter
def test_merging_another_score_type_is_refused(on, make):
    meter, other = filled(make(), on, 0), make()
    other.update([0, None], [0.25, 0.75])
    before = meter.state_dict()
    with pytest.raises(TypeError, match="cannot mix"):
        meter.merge(other)
    assert meter.state_dict() == before


def damaged_versions(state):
    yield {}
    yield from ({k: v for k, v in state.items() if k != key} for key in state)
    yield from (state | {key: 0} for key in state)
    text = json.dumps(state)
    at = text.index('"base64": "') + 12
    yield json.loads(text[:at] + ("B" if text[at] == "A" else "A") + text[at + 1 :])


@each_meter
def test_a_damaged_or_newer_state_changes_nothing(on, make):
    meter, state = filled(make(), on, 0), filled(make(), on, 2).state_dict()
    before = meter.state_dict()
    for damaged in damaged_versions(state):
        with pytest.raises(ValueError, match="damaged"):
            meter.load_state_dict(damaged)
    with pytest.raises(ValueError, match=r"version 4.*Upgrade"):
        meter.load_state_dict(state | {"format_version": 4})
    with pytest.raises(TypeError, match="state_dict"):
        meter.load_state_dict(None)
    assert meter.state_dict() == before


def version_1(name):
    return json.loads((FIXTURES / f"{name}_v1.json").read_text())


def test_version_1_of_a_confusion_meter(on):
    """Labels n, p, n, p; scores 1, 2, 3, 4; once unweighted and once with weights of 0.5."""
    meter = gm.ConfusionMeter([3, 2], pos_label="p", backend=on.name)
    meter.load_state_dict(version_1("confusion_meter"))
    assert cells(meter.compute()) == ([1.5, 3], [1.5, 1.5], [1.5, 0], [1.5, 1.5])


def test_version_1_of_a_curve_meter(on):
    """Labels 0, 1 each time: int8 scores 1, 7; int64 scores 5, 3; int32 scores 2, 6 of weight 2."""
    meter = gm.CurveMeter(backend=on.name)
    meter.load_state_dict(version_1("curve_meter"))
    curve = meter.compute().to_numpy()
    assert curve.thresholds.tolist() == [7, 6, 5, 3, 2, 1]
    assert cells(curve.counts)[:2] == ([1, 3, 3, 4, 4, 4], [0, 0, 1, 1, 3, 4])


def test_version_1_of_histograms_for_tasks():
    """Labels 0 1, 1 0, 1 1, 0 0. Scores 1 2, 3 4, -5 2 as int8, and 3 9 as int32."""
    loaded = gm.CurveMeter(axis=0)
    loaded.load_state_dict(version_1("tasks_curve_meter"))
    for meter in (loaded, pickle.loads((FIXTURES / "tasks_curve_meter_v1.pickle").read_bytes())):
        first, second = meter.compute()
        assert (first.thresholds.tolist(), second.thresholds.tolist()) == ([3, 1, -5], [9, 4, 2])
        assert cells(first.counts)[:2] == ([1, 1, 2], [1, 2, 2])
        assert cells(second.counts)[:2] == ([0, 0, 2], [1, 2, 2])


def test_version_2_of_narrow_rows_and_of_calibration():
    """Labels 0, 1, 1 and scores 0.25, 0.5, 0.125, as float16 of shape (1, 3, 1)."""
    curves, losses = gm.CurveMeter(axis=(0, 1)), gm.CalibrationMeter(bins=2, axis="all")
    for meter, name in ((curves, "curve"), (losses, "calibration")):
        meter.load_state_dict(json.loads((FIXTURES / f"{name}_meter_v2.json").read_text()))
    assert (curves.compute()[0].roc_auc, losses.compute().brier) == (0.5, (4 + 16 + 49) / 192)


def test_version_2_of_images_that_were_pooled_by_their_place():
    """Two batches of two images of one pixel, all positive: scores 1, -1 and then 1, 1."""
    loaded = gm.ConfusionMeter(0, axis=(1, 2, 3), samplewise=False)
    saved = json.loads((FIXTURES / "images_meter_v2.json").read_text())
    loaded.load_state_dict(saved)
    for meter in (loaded, pickle.loads((FIXTURES / "images_meter_v2.pickle").read_bytes())):
        meter.update(np.ones((2, 1, 1, 1)), np.ones((2, 1, 1, 1)))
        assert cells(meter.compute()) == ([3, 2], [0, 0], [0, 1], [0, 0])
    with pytest.raises(ValueError, match="differ in samplewise"):
        gm.ConfusionMeter(0, axis=(1, 2, 3), samplewise=True).load_state_dict(saved)


def test_version_3_of_groups_and_samples():
    """Labels 0, 1, 0, 1 and scores 1, 2, 4, 3, as two groups or two samples."""
    saved = json.loads((FIXTURES / "growing_meters_v3.json").read_text())
    counts, curves = gm.ConfusionMeter(2), gm.CurveMeter()
    samples = gm.CurveMeter(axis=1, samplewise=True)
    for meter, state in zip((counts, curves, samples), saved, strict=True):
        meter.load_state_dict(state)
    assert counts.groups.tolist() == [
        ("a", datetime.date(2024, 1, 31)),
        ("b", datetime.date(2024, 2, 1)),
    ]
    assert (counts.compute().fp.tolist(), curves.groups.tolist()) == ([0, 1], ["a", "b"])
    assert curves.compute().roc_auc.tolist() == samples.compute().roc_auc.tolist() == [1, 0]


def saved_bytes(meter):
    return len(json.dumps(meter.state_dict()))


@pytest.mark.parametrize("tasks", [1, 20, 128])
def test_16_bit_rows_save_smaller_than_float32(on, tasks):
    labels, scores = (column.reshape(32, tasks) for column in model(32 * tasks))
    narrow, wide = gm.CurveMeter(axis=0), gm.CurveMeter(axis=0)
    narrow.update(on(labels), on(scores, BFLOAT16))
    wide.update(on(labels), on(scores))
    assert saved_bytes(narrow) < saved_bytes(wide)


@pytest.mark.parametrize("weighted", [False, True])
def test_many_tasks_go_from_rows_to_histograms(on, weighted):
    """An int8 histogram takes 4 KiB, as do 2,048 rows."""
    labels, scores = (column.reshape(-1, 33) for column in model(33 * 4500, 0, np.int8, levels=99))
    weights = np.arange(4500) % 3 if weighted else None
    meter, merged = gm.CurveMeter(axis=0), gm.CurveMeter(axis=0)
    for rows in np.split(np.arange(4500), 9):
        part = gm.CurveMeter(axis=0)
        for each in (meter, part):
            each.update(on(labels[rows]), on(scores[rows]), on(weights[rows] if weighted else None))
        merged.merge(part)
        for each in (meter, merged):
            state = each._state()
            held = sum(t.nbytes for t in state.tables.values())
            held += sum(r.classes.size * (2 + 8 * weighted) for r in state.rows)
            assert held <= 1.5 * 33 * min(4096, (rows[-1] + 1) * (2 + 8 * weighted))
    expected = points(gm.curve(labels[:, 7], scores[:, 7], sample_weight=weights))
    for each in (meter, merged, pickle.loads(pickle.dumps(meter))):
        assert points(each.compute()[7]) == expected


def test_saving_again_and_again_leaves_one_piece():
    state = gm.CurveMeter().state_dict()
    for seed in range(10):
        meter = gm.CurveMeter()
        meter.load_state_dict(state)
        meter.update(*model(300, seed))
        state = meter.state_dict()
    assert [piece["classes"]["shape"] for piece in state["rows"]] == [[3000]]
