"""The meter behind every ratio."""

from __future__ import annotations

import json
import math
from copy import deepcopy
from dataclasses import replace
from typing import Any, Generic, Unpack, overload

import numpy as np

from gpumetrics._backends.choice import BackendName
from gpumetrics._docstrings import documented
from gpumetrics._inputs.rows import NanPolicy
from gpumetrics._inputs.shapes import Axis, OneTask
from gpumetrics._meters.meter import MeterArguments, TableMeter
from gpumetrics._meters.state import State
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.group_keys import as_keys, plain_keys
from gpumetrics._metrics.thresholds import (
    HARD,
    PREDICTIONS,
    Decisions,
    Paired,
    ThresholdLike,
    Thresholds,
)
from gpumetrics._metrics.tuning import INFEASIBLE, OnePoint, OperatingPoint, paired_thresholds
from gpumetrics._types import Number, Numbers
from gpumetrics._untraced import untraced


@documented()
class ConfusionMeter(TableMeter, Generic[Number]):
    """`confusion`, over batches. The state does not grow with the rows.

    On a GPU an update is one kernel launch on the caller's stream, which a CUDA graph can capture.
    With `axis`, rows run along that axis of each batch, and the counts have the other axes; an
    `OperatingPoint` tuned for many tasks or groups gives each its own threshold.

    >>> meter = ConfusionMeter(0.5)
    >>> meter.update([0, 1], [0.2, 0.9])
    >>> meter.update([1, 0], [0.4, 0.1])
    >>> meter.compute()
    Counts(tp=1, fp=0, fn=1, tn=2)
    """

    __module__ = "gpumetrics"  # pickles must not name a private module

    @overload
    def __init__(
        self: ConfusionMeter[float],
        threshold: float | OnePoint | None = None,
        *,
        axis: OneTask = None,
        **options: Unpack[MeterArguments],
    ) -> None: ...
    @overload
    def __init__(
        self: ConfusionMeter[Numbers],
        threshold: ThresholdLike | None = None,
        *,
        axis: Axis = None,
        **options: Unpack[MeterArguments],
    ) -> None: ...
    @untraced
    def __init__(
        self,
        threshold: ThresholdLike | None = None,
        *,
        pos_label: Any = None,
        nan_policy: NanPolicy = "raise",
        backend: BackendName = None,
        axis: Axis = None,
        samplewise: bool | None = None,
    ) -> None:
        super().__init__(
            pos_label=pos_label,
            nan_policy=nan_policy,
            backend=backend,
            axis=axis,
            samplewise=samplewise,
        )
        self._hard = threshold is None
        self._bins: Decisions = PREDICTIONS
        self._threshold: Any = None  # as plain values, for the settings
        self._point = point = _tuned_for_many(threshold)
        if point is not None and (axis is not None or point.groups is not None):
            if samplewise:
                raise ValueError(
                    "With samplewise=True, all samples share threshold. Pass a number."
                )
            each, is_grouped = point.threshold, point.groups is not None
            tasks = each.shape[: each.ndim - is_grouped]
            self._fixed = State(tasks=tasks, is_grouped=is_grouped or None, names=point.names or {})
            self._bins, self._base = Paired(each.reshape(-1)), self._fixed + State()
            plain = each.astype(object)
            plain[each != each] = None  # NaN would differ from itself
            self._threshold = {"per_task": plain.tolist()}
            if point.groups is not None:  # JSON would make lists of tuples
                self._threshold["groups"] = json.loads(json.dumps(plain_keys(point.groups)))
        elif threshold is not None:
            self._bins = read = Thresholds(threshold)
            self._threshold = read.values[0] if read.is_scalar else read.values

    @untraced
    def compute(self) -> Counts[Number]:
        """The counts of all rows so far.

        Returns:
            `Counts` on the host: numbers, or NumPy arrays with `axis`, groups or many thresholds.

        Raises:
            ValueError: If any row held a bad value, or a key that `threshold` was not tuned for.
        """
        table, _, keys = self._total(self._checked_state())
        if keys is None or self._point is None:
            return self._bins.counts(table)
        return self._paired(self._point, keys, is_strict=True).counts(table)

    def _bins_for_groups(self, keys: Array) -> Bins:
        if self._point is not None:  # a key that it lacks is refused by `compute`
            return self._paired(self._point, keys, is_strict=False)
        return HARD if self._hard else self._bins

    def _paired(self, point: OperatingPoint, keys: Array, is_strict: bool) -> Paired:
        return Paired(
            paired_thresholds(point, self._tasks(self._base), keys, {}, is_strict).ravel()
        )

    def _settings(self) -> dict[str, Any]:
        threshold = deepcopy(self._threshold)
        return {"meter": "ConfusionMeter", "threshold": threshold, **super()._settings()}


def _tuned_for_many(threshold: Any) -> OperatingPoint | None:
    """A point with a threshold for each task or group, as it was given or from saved settings."""
    if isinstance(threshold, dict) and "per_task" in threshold:
        saved = np.array(threshold["per_task"], object)
        each = np.frompyfunc(lambda value: math.nan if value is None else value, 1, 1)(saved)
        keys = as_keys(threshold["groups"]) if "groups" in threshold else None
        return replace(INFEASIBLE, threshold=each, groups=keys)
    return threshold if isinstance(threshold, OperatingPoint) and threshold.counts.shape else None
