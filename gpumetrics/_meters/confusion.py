"""The meter behind every ratio."""

import math
from typing import Any

import numpy as np

from gpumetrics._backends.choice import BackendName
from gpumetrics._backends.protocol import Rows, table_shape
from gpumetrics._inputs.rows import NanPolicy
from gpumetrics._meters.ledger import Ledger
from gpumetrics._meters.meter import Meter
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.thresholds import HARD, ThresholdLike, Thresholds

_COUNTS, _WEIGHTS = ("thresholds", False), ("thresholds", True)


class ConfusionMeter(Meter):
    """`confusion`, over batches. The state has a fixed size.

    On a GPU an update is one kernel launch on the caller's stream, which a CUDA graph can capture.
    With `axis`, rows run along that axis of each batch, and the counts have the other axes. Other
    options are as in `confusion`.

    >>> meter = ConfusionMeter(0.5)
    >>> meter.update([0, 1], [0.2, 0.9])
    >>> meter.update([1, 0], [0.4, 0.1])
    >>> meter.compute()
    Counts(tp=1, fp=0, fn=1, tn=2)
    """

    __module__ = "gpumetrics"  # pickles must not name a private module

    def __init__(
        self,
        threshold: ThresholdLike | None = None,
        *,
        pos_label: Any = None,
        nan_policy: NanPolicy = "raise",
        backend: BackendName = None,
        axis: int | None = None,
    ) -> None:
        super().__init__(pos_label=pos_label, nan_policy=nan_policy, backend=backend, axis=axis)
        self._thresholds = None if threshold is None else Thresholds(threshold)
        self._hard = threshold is None

    def compute(self) -> Counts:
        """The counts of all rows so far. Raises if any held a bad value."""
        state = self._checked_state()
        tasks = state.tasks if state.tasks is not None else () if self._axis is None else (0,)
        flat = (math.prod(tasks),) if tasks else ()
        table = sum(state.tables.values(), np.zeros(table_shape(flat, self._thresholds), np.int64))
        return (self._thresholds or HARD).counts(table.reshape(*tasks, *table.shape[-2:]))

    def _take(self, ledger: Ledger, rows: Rows) -> None:
        if len(ledger.tables) < 2:  # both at once, so that no later update allocates
            for key in (_COUNTS, _WEIGHTS):
                ledger.table(key, rows, self._thresholds)
        table = ledger.tables[_COUNTS if rows.weights is None else _WEIGHTS]
        ledger.intake.count(rows, self._thresholds, table)

    def _settings(self) -> dict[str, Any]:
        given = self._thresholds
        threshold = given and (given.values[0] if given.is_scalar else list(given.values))
        return {"meter": "ConfusionMeter", "threshold": threshold, **super()._settings()}
