"""An interrupted change to a meter happens wholly or not at all, or else the meter says so."""

import itertools
import signal
import sys
from copy import deepcopy
from functools import partial

import numpy as np
import pytest

import gpumetrics as gm
from tests.support import BFLOAT16, cells, model, points


def outcome(meter):
    computed = meter.compute()
    if isinstance(computed, gm.Counts):
        return cells(computed)
    return [
        points(curve) for curve in (computed if isinstance(computed, gm.Curves) else [computed])
    ]


def interrupted(call, line):
    """Raise KeyboardInterrupt before one of the lines that change a meter. False past the last."""
    lines = itertools.count()

    def trace(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith("gpumetrics._meters") and not module.endswith("accumulator"):
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def batch(seed, dtype, shape):
    return [column.reshape(shape) for column in model(np.prod(shape), seed, dtype)]


@pytest.mark.parametrize("change", ["update", "compute", "merge", "load_state_dict", "reset"])
@pytest.mark.parametrize(
    ("make", "dtype", "shape", "batches"),
    [
        (partial(gm.ConfusionMeter, 0), np.float32, (5,), 16),
        (partial(gm.ConfusionMeter, [0, 1], axis=0), np.float32, (5, 2), 1),
        (gm.CurveMeter, np.float32, (150,), 1),
        (partial(gm.CurveMeter, axis=0), np.int8, (150, 2), 1),
    ],
    ids=["waiting batches", "tasks", "rows", "histograms"],
)
def test_at_every_line(make, dtype, shape, batches, change):
    other = make()
    other.update(*batch(99, dtype, shape))
    arguments = {
        "update": batch(98, dtype, shape),
        "merge": [other],
        "load_state_dict": [other.state_dict()],
    }.get(change, [])
    earlier = [batch(seed, dtype, shape) for seed in range(batches)]

    def filled():
        meter = make()
        for columns in earlier:
            meter.update(*columns)
        return meter

    def carried_on(meter):
        meter.update(*earlier[0])
        return outcome(meter)

    changed, refusals = filled(), 0
    getattr(changed, change)(*arguments)
    allowed = carried_on(filled()), carried_on(changed)
    for line in itertools.count():
        meter = filled()
        if not interrupted(partial(getattr(meter, change), *arguments), line):
            break
        try:
            assert carried_on(meter) in allowed
        except RuntimeError:
            refusals += 1
            for read in (meter.compute, meter.state_dict, deepcopy(meter).compute):
                with pytest.raises(RuntimeError, match=r"interrupted.*reset\(\)"):
                    read()
            meter.load_state_dict(other.state_dict())
            assert outcome(meter) == outcome(other)
    assert refusals < line


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (partial(gm.ConfusionMeter, 0), np.float32),
        (gm.CurveMeter, np.float32),
        (gm.CurveMeter, BFLOAT16),
    ],
)
def test_a_real_signal_in_a_loop_of_updates_never_spoils_the_meter(make, dtype):
    labels, scores = model(256, dtype=dtype)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 1e-3, 200):
            meter, accepted = make(), 0
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(2000):
                    meter.update(labels, scores)
                    accepted += 1
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                meter.update(labels, scores)
                accepted += 1
            computed = meter.compute()
            total = (computed.at(0) if isinstance(computed, gm.Curve) else computed).total
            assert total / 256 in (accepted, accepted + 1)
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("make", [partial(gm.ConfusionMeter, 0), gm.CurveMeter])
def test_at_every_line_of_an_update_on_a_gpu(cupy, make):
    columns = [cupy.asarray(column) for column in model(150)]
    for line in itertools.count():
        meter = make()
        meter.update(*columns)
        if not interrupted(partial(meter.update, *columns), line):
            break
        computed = meter.compute()
        assert (computed.at(0) if isinstance(computed, gm.Curve) else computed).total in (150, 300)
    assert line > 10


@pytest.mark.parametrize("change", ["update", "compute", "merge"])
@pytest.mark.parametrize("kind", ["integer keys", "text keys", "samples"])
@pytest.mark.parametrize("meter_type", [partial(gm.ConfusionMeter, 0), gm.CurveMeter])
def test_at_every_line_with_groups_or_samples(monkeypatch, meter_type, kind, change):
    for name, value in {"_FEWEST_CELLS": 0, "_FEWEST_BATCHES": 2, "_SMALLEST_CHUNK": 8}.items():
        monkeypatch.setattr(f"gpumetrics._meters.device_state.{name}", value)

    def update(meter, seed):
        if kind == "samples":
            return meter.update(*batch(seed, np.float32, (2, 3)))
        keys = np.arange(6) % 2 + seed
        return meter.update(
            *model(6, seed), groups=keys.astype(str if kind == "text keys" else int)
        )

    def filled(batches=3):
        meter = meter_type(**{"axis": 1, "samplewise": True} if kind == "samples" else {})
        for seed in range(batches):
            update(meter, seed)
        return meter

    def carried_on(meter):
        update(meter, 2)
        return outcome(meter), repr(meter.groups)

    other, changed = filled(1), filled()
    apply = {
        "update": lambda meter: update(meter, 7),
        "compute": lambda meter: meter.compute(),
        "merge": lambda meter: meter.merge(other),
    }[change]
    apply(changed)
    allowed = carried_on(filled()), carried_on(changed)
    for line in itertools.count():
        meter = filled()
        if not interrupted(partial(apply, meter), line):
            break
        assert carried_on(meter) in allowed
    assert line > 10
