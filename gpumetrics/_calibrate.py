"""Scores as probabilities."""

from __future__ import annotations

from typing import Any, Literal, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import BackendName
from gpumetrics._docstrings import documented
from gpumetrics._inputs.rows import Batch, NanPolicy, RowArguments
from gpumetrics._inputs.shapes import Axis, OneTask
from gpumetrics._metrics import losses
from gpumetrics._metrics.arrays import like, to_host
from gpumetrics._metrics.calibration import (
    CALIBRATION_OPTIONS,
    Calibration,
    Reliability,
    read_edges,
    reliability,
)
from gpumetrics._segments import Segments
from gpumetrics._types import Numbers
from gpumetrics._untraced import untraced


@overload
def calibration(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    from_logits: bool = False,
    bins: int | ArrayLike = 10,
    strategy: Literal["uniform", "quantile"] = ...,
    axis: OneTask = None,
    groups: None = None,
    **options: Unpack[RowArguments],
) -> Calibration[float]: ...
@overload
def calibration(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    from_logits: bool = False,
    bins: int | ArrayLike = 10,
    strategy: Literal["uniform", "quantile"] = ...,
    axis: Axis = None,
    groups: ArrayLike | None = None,
    **options: Unpack[RowArguments],
) -> Calibration[Numbers]: ...
@untraced
@documented(CALIBRATION_OPTIONS)
def calibration(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    from_logits: bool = False,
    bins: int | ArrayLike = 10,
    strategy: Literal["uniform", "quantile"] = "uniform",
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    axis: Axis = None,
    groups: ArrayLike | None = None,
    backend: BackendName = None,
) -> Calibration:
    """The Brier score, log loss, expected calibration error and reliability table, in one pass.

    Args:
        y_score: Each row's probability of being positive. A value outside [0, 1] raises.
        strategy: "quantile" makes the bins equal in rows, or weight, instead of in width. Ties
            stay together, so there may be fewer. Models and groups share their pooled rows' edges.

    Returns:
        A `Calibration`, whose losses are arrays with `axis` or `groups`. The Brier score is the
        mean of (p - y)², and the log loss that of -ln p for positives and -ln(1 - p) for negatives.

    Raises:
        ValueError: If a probability is outside [0, 1], or the bins are not valid.

    >>> calibration([0, 1], [0.25, 0.5]).brier
    0.15625
    >>> calibration([0, 1], [-800, -800], from_logits=True).log_loss
    400.0
    """
    edges = read_edges(bins)
    if strategy != "uniform" and (strategy != "quantile" or np.ndim(bins)):
        raise ValueError(
            f"strategy must be 'uniform', or 'quantile' with a number of bins, not {strategy!r} "
            f"with bins={bins!r}."
        )
    counting = strategy == "uniform"
    batch = Batch(
        y_true,
        y_score,
        sample_weight,
        pos_label,
        where,
        nan_policy,
        backend,
        axis,
        False,
        counting,
        groups,
    )
    binning = reliability(edges, bool(from_logits), 0.0)
    if strategy == "quantile":
        binning = _at_quantiles(batch, len(edges) - 1, binning.from_logits)
    return binning.calibration(Segments(batch).tables(binning), sample_weight is not None)


def _at_quantiles(batch: Batch, bins: int, from_logits: bool) -> Reliability:
    # The counting that follows finds any fault, and can say which task has it.
    curve = batch.backend.curve(batch.pooled_rows(), Audit())
    with batch.backend.scope():
        reached = curve.counts.predicted_positives
        marks = np.arange(1, bins) * sum(curve.totals) / bins
        points = np.unique(to_host(reached.searchsorted(like(reached, marks))))
        # An edge at the lowest score would leave the bin below it empty.
        cuts = to_host(curve.thresholds[points[points < len(curve) - 1][::-1].copy()])
    inner = cuts.astype(np.float64)
    if from_logits:
        inner = losses.from_logits(inner, np.zeros(len(inner)))[0]
    return Reliability((0.0, *inner.tolist(), 1.0), from_logits, 0.0, cuts)
