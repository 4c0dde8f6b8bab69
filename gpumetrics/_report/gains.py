"""The gains table: how many of the positives lie in each tenth of the rows, by score."""

from typing import Any

import numpy as np

from gpumetrics._metrics.arrays import Array, like, to_host
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.windows import Window, WindowedCurve

_BANDS = 10
# Sums of weights may fall short of a tenth by rounding.
_SLACK = 1 - 1e-12


def gains_table(curve: WindowedCurve, total: float) -> dict[str, list[Any]]:
    """Tied rows stay together, so a band may reach past its tenth, and there may be fewer bands.

    `rows`, `positives` and `positive_rate` are the band's. The rest include the bands above it.
    """
    tenths = np.arange(1, _BANDS) * total / _BANDS * _SLACK

    def band_ends(window: Window) -> Array:
        first, last = ((window.tp[end] + window.fp[end]).item() for end in (0, -1))
        inside = tenths[(tenths > first) & (tenths <= last)]
        if not len(inside):
            return np.zeros(0, int)
        flagged = (window.tp + window.fp).astype(np.float64)
        return to_host(np.searchsorted(flagged, like(flagged, inside)))

    points = StoredCurve(*curve.some_points(band_ends).from_origin())
    ends = np.union1d(points.counts.predicted_positives.searchsorted(tenths), [len(points) - 1])
    counts = points.counts[ends]
    rows, positives = (np.diff(sums, prepend=0) for sums in (counts.predicted_positives, counts.tp))
    with np.errstate(invalid="ignore"):
        table = {
            "threshold": points.thresholds[ends],
            "share_of_rows": counts.predicted_positive_rate,
            "rows": rows,
            "positives": positives,
            "positive_rate": positives / rows,
            "gain": counts.recall,
            "lift": counts.lift,
            "ks": abs(counts.youden_j),
        }
    return {name: column.tolist() for name, column in table.items()}
