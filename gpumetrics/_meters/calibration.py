"""The meter behind the losses and the reliability table."""

from __future__ import annotations

from typing import Any, Generic, Unpack, overload

from numpy.typing import ArrayLike

from gpumetrics._backends.choice import BackendName
from gpumetrics._docstrings import documented
from gpumetrics._inputs.rows import NanPolicy
from gpumetrics._inputs.shapes import Axis, OneTask
from gpumetrics._meters.meter import MeterArguments, TableMeter
from gpumetrics._metrics.calibration import (
    CALIBRATION_OPTIONS,
    Calibration,
    Reliability,
    read_edges,
    reliability,
)
from gpumetrics._types import Number, Numbers
from gpumetrics._untraced import untraced


@documented(CALIBRATION_OPTIONS)
class CalibrationMeter(TableMeter, Generic[Number]):
    """`calibration`, over batches. The state does not grow with the rows.

    Its sums are floats, so they agree with one call's up to rounding.

    >>> meter = CalibrationMeter()
    >>> meter.update([0], [0.25])
    >>> meter.update([1], [0.5])
    >>> meter.compute().brier
    0.15625
    """

    __module__ = "gpumetrics"  # pickles must not name a private module
    _table_name = "reliability"
    _bins: Reliability

    @overload
    def __init__(
        self: CalibrationMeter[float],
        *,
        from_logits: bool = False,
        bins: int | ArrayLike = 10,
        axis: OneTask = None,
        **options: Unpack[MeterArguments],
    ) -> None: ...
    @overload
    def __init__(
        self: CalibrationMeter[Numbers],
        *,
        from_logits: bool = False,
        bins: int | ArrayLike = 10,
        axis: Axis = None,
        **options: Unpack[MeterArguments],
    ) -> None: ...
    @untraced
    def __init__(
        self,
        *,
        from_logits: bool = False,
        bins: int | ArrayLike = 10,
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
        self._bins = reliability(read_edges(bins), bool(from_logits), 0.0)

    @untraced
    def compute(self) -> Calibration[Number]:
        """The calibration of all rows so far.

        Returns:
            A `Calibration`, whose losses are arrays with `axis` or groups.

        Raises:
            ValueError: If any row held a bad value.
        """
        table, weighted, _ = self._total(self._checked_state())
        return self._bins.calibration(table, weighted)

    def _settings(self) -> dict[str, Any]:
        binning = {"from_logits": self._bins.from_logits, "bins": self._bins.edges.tolist()}
        return {"meter": "CalibrationMeter", **binning, **super()._settings()}
