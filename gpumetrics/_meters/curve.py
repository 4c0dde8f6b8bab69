"""The meter behind curves, areas and the best threshold."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Unpack, cast, overload

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.choice import choose_backend
from gpumetrics._backends.histogram import curve_from_table
from gpumetrics._backends.protocol import Backend, Rows
from gpumetrics._curves import Curves
from gpumetrics._docstrings import documented
from gpumetrics._inputs.groups import RowKeys
from gpumetrics._inputs.shapes import Axis, OneTask
from gpumetrics._meters import narrow
from gpumetrics._meters.contents import keys_of, segments_of, segments_of_samples
from gpumetrics._meters.device_state import DeviceState
from gpumetrics._meters.meter import Meter, MeterArguments
from gpumetrics._meters.state import State
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.curve import Curve, as_curve
from gpumetrics._segments import Segments
from gpumetrics._types import Computed
from gpumetrics._untraced import untraced


@documented()
class CurveMeter(Meter, Generic[Computed]):
    """`curve`, over batches, and just as exact.

    Rows are kept, at under 8 bytes each for float32. Those of 16-bit scores give way to a histogram
    of 1 MiB. With `axis` or groups, each task and group gets its own curve.

    >>> meter = CurveMeter()
    >>> meter.update([0, 1], [0.125, 0.875])
    >>> meter.update([0, 1], [0.625, 0.375])
    >>> meter.compute().roc_auc
    0.75
    """

    __module__ = "gpumetrics"  # pickles must not name a private module

    if TYPE_CHECKING:

        @overload
        def __init__(
            self: CurveMeter[Curve], *, axis: OneTask = None, **options: Unpack[MeterArguments]
        ) -> None: ...
        @overload
        def __init__(
            self: CurveMeter[Curves], *, axis: Axis = None, **options: Unpack[MeterArguments]
        ) -> None: ...
        def __init__(self, **options: Any) -> None: ...

    @untraced
    def compute(self) -> Computed:
        """The curve of all rows so far.

        Returns:
            A `Curve` on the rows' device, or with many tasks or groups their `Curves`.

        Raises:
            ValueError: If any row held a bad value.
        """
        state = self._checked_state()
        if len(state.tables) == 1 and not (state.rows or state.tasks):  # the histogram is the curve
            (((name, _), table),), backend = state.tables.items(), self._backend()
            curve = curve_from_table(table, narrow.DTYPES[name])
            with backend.scope():
                return cast(Computed, as_curve(curve.moved(backend.bring, backend.scope)))
        segments = self._segments(state)
        return cast(
            Computed, Curves(segments) if segments.batch.shape else as_curve(segments.curve())
        )

    def _backend(self) -> Backend:
        return self._home or choose_backend(np.empty(0), self._backend_name)

    def _segments(self, state: State) -> Segments:
        state = replace(state, tasks=self._tasks(state))
        return (segments_of_samples if self._samplewise else segments_of)(self._backend(), state)

    def _keys(self) -> Array:
        return keys_of(self._backend(), self._state(rows_to_host=False).rows)

    def _take(self, on_device: DeviceState, rows: Rows, row_keys: RowKeys | None) -> None:
        if self._samplewise:
            self._base.rows.append(on_device.copy_of(rows))
        elif row_keys is None and keys.is_narrow(rows.scores.dtype):
            on_device.take_narrow(rows)
        else:
            on_device.store(rows, row_keys)

    def _settings(self) -> dict[str, Any]:
        return {"meter": "CurveMeter", **super()._settings()}
