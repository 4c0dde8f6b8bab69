"""What a metric keeps of its batches: their rows, or their counts at some thresholds.

torchmetrics takes scores as logits if any lies outside [0, 1]. That is settled here when the rows
are read, once for all of them. So counts are kept at each threshold and also at its logit.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
import torch

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import BackendName
from gpumetrics._inputs.faults import raise_if_interrupted
from gpumetrics._inputs.shapes import Axis
from gpumetrics._meters.curve import CurveMeter
from gpumetrics._meters.meter import Meter, TableMeter
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.counts import Counts, cells_of, counts_from_arrays
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._segments import Segments


@dataclass
class KeptRows:
    """Each label's rows. They are sorted, and written out as whole curves, only on demand."""

    segments: Segments
    labels: int | None

    @cached_property
    def ranked(self) -> list[Any]:
        if not self.labels:
            return [self.segments.windowed_curve()]
        each = map(self.segments.part, range(self.segments.batch.shape[0]))
        return [label.windowed_curve() for label in each] or [_NO_ROWS] * self.labels

    @cached_property
    def pooled(self) -> "KeptRows":
        return KeptRows(self.segments.pooled(), None)

    @cached_property
    def curves(self) -> list[StoredCurve]:
        return [ranked.whole() for ranked in self.ranked]

    @cached_property
    def are_logits(self) -> bool:
        return any(map(_leaves_unit_range, self.curves))


@dataclass
class Tallies:
    """Counts whose axes are any samples, any labels, and the thresholds."""

    as_probabilities: Counts
    as_logits: Counts
    are_logits: bool

    @property
    def counts(self) -> Counts:
        return self.as_logits if self.are_logits else self.as_probabilities


Reading: TypeAlias = Any
"""All that some meters hold: `KeptRows` or `Tallies`."""


@dataclass(frozen=True)
class Recording:
    """Metrics with equal recordings can share their meters."""

    thresholds: tuple[float, ...] | None
    """None keeps the rows."""
    is_strict: bool
    """Whether a score must exceed a threshold, as for a decision, or only reach it."""
    labels: int | None
    ignore_index: int | None
    is_samplewise: bool
    backend: BackendName

    def add(self, meters: list[Meter], preds: Any, target: Any) -> None:
        """Each batch of samples gets a meter of its own, and other batches share one."""
        preds, target = self._shaped(preds, target)
        if not preds.is_floating_point():
            preds = preds.float() if self.thresholds is None else _as_decisions(preds)
        where = None if self.ignore_index is None else target != self.ignore_index
        if not self.is_samplewise:
            meters[0].update(target, preds, None, where)
            return
        meter = self.new_meter()
        meter.update(target, preds, None, where)
        meters.append(meter)

    def new_meters(self) -> list[Meter]:
        return [] if self.is_samplewise else [self.new_meter()]

    def new_meter(self) -> Meter:
        axis = -1 if self.is_samplewise else (0, 2) if self.labels else None
        if self.thresholds is None:
            return RowMeter(axis=axis, backend=self.backend)
        return CutMeter(list(self.thresholds), self.is_strict, axis=axis, backend=self.backend)

    def read(self, meters: list[Meter]) -> Reading:
        computed = [meter.compute() for meter in meters]  # type: ignore[attr-defined]
        if self.thresholds is None:
            return KeptRows(computed[0], self.labels)
        counts, size = self._stacked(computed), len(self.thresholds)
        outside = counts[..., 0].predicted_negatives, counts[..., -1].predicted_positives
        return Tallies(counts[..., 1 : 1 + size], counts[..., 1 + size : -1], bool(np.any(outside)))

    def _stacked(self, computed: list[Counts]) -> Counts:
        if filled := [counts for counts in computed if math.prod(counts.shape)]:
            cells = zip(*(cells_of(counts) for counts in filled), strict=True)
            return counts_from_arrays(*map(np.concatenate, cells))
        assert self.thresholds is not None
        tasks = (0,) * self.is_samplewise + ((self.labels,) if self.labels else ())
        return counts_from_arrays(*np.zeros((4, *tasks, 2 * len(self.thresholds) + 2), int))

    def _shaped(self, preds: Any, target: Any) -> tuple[Any, Any]:
        shape = preds.shape
        if shape != target.shape:
            if preds.squeeze().shape != target.squeeze().shape:
                raise RuntimeError(
                    f"preds and target must have the same shape, but have {tuple(shape)} and "
                    f"{tuple(target.shape)}."
                )
            target = target.reshape(shape)
        if self.labels and shape[1:2] != (self.labels,):
            raise ValueError(
                f"preds has shape {tuple(shape)}, but axis 1 must have num_labels={self.labels}."
            )
        kept = 2 if self.labels else int(self.is_samplewise)
        if self.is_samplewise and len(shape) <= kept:
            raise ValueError(
                f"With multidim_average='samplewise', preds needs more than {kept} axes, but has "
                f"shape {tuple(shape)}."
            )
        if len(shape) == kept + 1:
            return preds, target
        flat = *shape[:kept], math.prod(shape[kept:])
        return preds.reshape(flat), target.reshape(flat)


_NO_ROWS = StoredCurve(np.empty(0, np.float32), np.zeros(1, np.int64), np.zeros(1, np.int64))


def _as_decisions(preds: Any) -> Any:
    """Integers other than 0 and 1 become NaN, which the meter reports without a wait."""
    if preds.dtype is torch.bool:
        return preds.float()
    return preds.float().masked_fill_(preds >> 1 != 0, math.nan)


def _leaves_unit_range(curve: StoredCurve) -> bool:
    if not len(curve):
        return False
    highest, lowest = curve.thresholds_at(np.array([0, len(curve) - 1]))
    return bool(highest > 1 or lowest < 0)


class _InTorchmetricsWords(Meter):
    def _raise_on_faults(self, audit: Audit) -> None:
        raise_if_interrupted(audit)
        if audit.missing_scores:
            raise ValueError(
                f"preds has {audit.missing_scores:,} bad values: NaN, or integers other than 0 and "
                "1. The model may have diverged. Call reset() to go on."
            )
        if audit.missing_labels or set(audit.labels) - {0}:
            found = [
                *(label for label in audit.labels if label),
                *["NaN"] * bool(audit.missing_labels),
            ]
            raise ValueError(
                f"target must hold only 0, 1 and ignore_index, but holds {found[0]}. Call reset() "
                "to go on."
            )


class RowMeter(_InTorchmetricsWords, CurveMeter):
    def compute(self) -> Segments:
        return self._segments(self._checked_state())


class CutMeter(_InTorchmetricsWords, TableMeter):
    """Counts at 0, at each threshold, at the logit of each, and above 1."""

    _bins: "_Cuts"

    def __init__(
        self, thresholds: list[float], is_strict: bool, axis: Axis, backend: BackendName, **_: Any
    ) -> None:
        super().__init__(axis=axis, backend=backend)
        self._cut_settings = {"thresholds": thresholds, "is_strict": is_strict}
        self._bins = _cuts(tuple(thresholds), is_strict)

    def compute(self) -> Counts:
        return self._bins.counts(self._total(self._checked_state()).table)

    def _settings(self) -> dict[str, Any]:
        return {"meter": "CutMeter", **self._cut_settings, **super()._settings()}


class _Cuts(Thresholds):
    __slots__ = ("_is_strict",)

    def __init__(self, thresholds: tuple[float, ...], is_strict: bool) -> None:
        with np.errstate(divide="ignore"):
            logits = np.log(np.divide(thresholds, np.subtract(1, thresholds)))
        super().__init__([0, *thresholds, *logits.tolist(), 1])
        self._is_strict = np.empty(len(self.values), bool)
        self._is_strict[self.ranks] = [False, *[is_strict] * (2 * len(thresholds)), True]

    def cuts(self, dtype: np.dtype) -> Array:
        cuts = super().cuts(dtype)
        return np.maximum.accumulate(np.where(self._is_strict, np.nextafter(cuts, np.inf), cuts))


# Backends cache what they prepare by the object.
_cuts = lru_cache(16)(_Cuts)


class ScoreArray(np.ndarray):
    """Marks a result as scores, which keep their type."""
