"""Opening what was saved in format version 2, when a metric held meters in place of its states."""

import inspect
import math
from typing import Any

import numpy as np
import torch

from gpumetrics._backends.audit import Audit
from gpumetrics._meters import saving
from gpumetrics._meters.curve import CurveMeter
from gpumetrics._meters.meter import Snapshot, add_snapshot
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics.torchmetrics import _batches as batches
from gpumetrics.torchmetrics import _counted as counted
from gpumetrics.torchmetrics import _kept as kept

METERS = "meters"
"""A checkpoint's key."""
MODULES = "_recording", "_sharing"
"""Pickles look there for the classes below."""

_REGISTERS = "_defaults", "_persistent", "_reductions"


class Recording:
    backend: str | None


class Shared:
    def __init__(self, recording: Recording, meters: list[Any], _: int) -> None:
        self.recording, self.meters = recording, meters


class RowMeter:
    state: dict[str, Any]


CutMeter = RowMeter


def is_old(state: dict[str, Any]) -> bool:
    return "_state_name" in state


def unpickle(metric: Any, state: dict[str, Any]) -> None:
    name = state.pop("_state_name")
    shared, taken = state.pop(name)
    state["compute_on_cpu"] = shared.recording.backend == "numpy"
    parameters = inspect.signature(metric._original).parameters
    fresh = metric._original(**{key: state[key] for key in parameters if key in state})
    own, is_persistent = fresh.to(state["_device"]).__getstate__(), state["_persistent"][name]
    of_subclass = state["_defaults"].keys() - {name}
    for register in _REGISTERS:
        state[register] = own[register] | {k: v for k, v in state[register].items() if k != name}
    state["_buffers"] |= own["_buffers"]
    state["_non_persistent_buffers_set"] |= own["_non_persistent_buffers_set"]
    metric.__setstate__(own | {k: v for k, v in state.items() if k not in own["_buffers"]})
    _add_states_of_its_group(metric)
    metric._persistent |= dict.fromkeys(metric._defaults.keys() - of_subclass, is_persistent)
    if taken:
        count = metric._update_count
        load(metric, [meter.state for meter in shared.meters])
        metric._update_count = count


def _add_states_of_its_group(metric: Any) -> None:
    """A collection grouped F1 with MCC, say, and goes on handing the states of one to the other."""
    names: dict[str, tuple[Any, str]] = {}
    if "raw_preds" in metric._defaults and not hasattr(metric, "num_labels"):
        names = {name: ([], "cat") for pair in kept.PAIRS for name in pair}
    elif hasattr(metric, "threshold") and isinstance(metric.logit_shift, torch.Tensor):
        for name, cells in counted.CELLS.items():
            names[name] = torch.atleast_1d(metric.logit_shift[cells]).clone(), "sum"
    for name, (default, reduction) in names.items():
        if name not in metric._defaults:
            metric.add_state(name, default, reduction)


def load(metric: Any, saved: list[dict[str, Any]]) -> None:
    """Add what some meters held to a metric's states."""
    meters = [Snapshot(*saving.load(state)) for state in saved]
    faults = [any(f) for f in zip(*(batches.faults_in(m.state.audit) for m in meters), strict=True)]
    is_counted = "row_audit" in metric._defaults
    if any((settings["meter"] == "CutMeter") != is_counted for settings, _ in meters):
        raise ValueError(f"The checkpoint is not that of a {type(metric).__name__} like this one.")
    if meters:
        (_load_counts if is_counted else _load_rows)(metric, meters, faults)
    metric._update_count += 1


def _load_counts(metric: Any, meters: list[Snapshot], faults: list[bool]) -> None:
    """A table is cut at 0, each threshold, the logit of each, and 1."""
    tables = [(s, table) for s, state in meters for table in state.tables.values()]
    if not tables:
        return
    thresholds, labels = tables[0][0]["thresholds"], getattr(metric, "num_labels", None)
    with np.errstate(divide="ignore"):
        logits = np.log(np.divide(thresholds, np.subtract(1, thresholds)))
    cuts = Thresholds([0, *thresholds, *logits.tolist(), 1])
    counts = cuts.counts(np.concatenate([table for _, table in tables]))
    are_logits = (
        counts.predicted_negatives[..., 0].any() or counts.predicted_positives[..., -1].any()
    )
    matrices = np.stack([counts.tn, counts.fp, counts.fn, counts.tp], -1)[..., 1:-1, :]
    # The axes become the two readings, the thresholds, any tasks, the target and the decision.
    both = np.moveaxis(matrices, -2, 0).reshape(2, len(thresholds), *counts.shape[:-1], 2, 2)
    if hasattr(metric, "threshold"):
        is_nested = labels and isinstance(metric.logit_shift, list)
        both = both.reshape(2, -1, metric.num_labels, 2, 2) if is_nested else both[:, 0]
    matrix = both[int(are_logits and getattr(metric, "normalization", True) is not None)]
    rows = counts.total[..., 0].sum()
    audit = np.array([rows, rows * are_logits, *faults, 0])
    counted.add(metric, counted.Tally(matrix, both[1] - matrix, audit))


def _load_rows(metric: Any, meters: list[Snapshot], faults: list[bool]) -> None:
    """A histogram has lost the order of its rows, which no metric needs."""
    ((settings, state),) = meters
    labels, state.audit = getattr(metric, "num_labels", None), Audit()
    meter = CurveMeter(axis=settings["axis"], samplewise=settings["samplewise"], backend="numpy")
    add_snapshot(meter, Snapshot(settings, state))
    columns = [_rows_of(curve) for curve in (meter.compute() if labels else [meter.compute()])]
    length = max((len(scores) for scores, _ in columns), default=0)
    dtype = columns[0][0].dtype if columns else np.float32
    preds = np.zeros((length + any(faults), labels or 1), dtype)
    target = np.full(preds.shape, metric.ignore_index or 0)
    for label, (scores, classes) in enumerate(columns):
        preds[: len(scores), label], target[: len(scores), label] = scores, classes
    if any(faults):  # so that `compute` still raises
        preds[-1], target[-1] = (math.nan, 0) if faults[0] else (0, np.iinfo(np.int64).max)
    kept.update(metric, *(torch.from_numpy(c).to(metric.device) for c in (preds, target)))


def _rows_of(curve: Any) -> tuple[Array, Array]:
    repeats = np.diff([curve.counts.fp, curve.counts.tp], prepend=0).ravel()
    classes = np.arange(2).repeat(len(curve))
    return np.tile(curve.thresholds, 2).repeat(repeats), classes.repeat(repeats)
