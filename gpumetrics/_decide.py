"""Scores to decisions."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import BackendName, choose_backend
from gpumetrics._backends.protocol import Backend, Column, Rows
from gpumetrics._docstrings import documented
from gpumetrics._inputs.arrays import adopt
from gpumetrics._inputs.columns import as_numbers
from gpumetrics._inputs.faults import missing_without_policy
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.names import key_names, task_names
from gpumetrics._inputs.shapes import Axis, Layout
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.names import Names
from gpumetrics._metrics.thresholds import Paired, ThresholdLike, read_thresholds
from gpumetrics._metrics.tuning import OperatingPoint, paired_thresholds
from gpumetrics._untraced import untraced


@untraced
@documented()
def binarize(
    y_score: ArrayLike,
    threshold: ThresholdLike,
    *,
    axis: Axis = None,
    groups: ArrayLike | None = None,
    backend: BackendName = None,
) -> Array:
    """The decisions `y_score >= threshold`, in the scores' shape and on their device.

    Args:
        threshold: A number, a sequence, or an `OperatingPoint`.
        axis: With a point that was tuned for each task: where the rows run, as in `confusion`.
        groups: With a point that was tuned for each group: each row's key.

    Returns:
        A NumPy or CuPy array of bools. A sequence of thresholds adds a last axis.

    Raises:
        ValueError: If a score is missing, a threshold is NaN, or the point is not feasible or was
            tuned for other tasks or groups.

    >>> binarize([0.2, 0.5, 0.9], 0.5)
    array([False,  True,  True])
    """
    scores, missing = adopt(y_score, "y_score")
    scores = as_numbers(scores, "y_score")
    chosen = choose_backend(scores, backend)
    scores = chosen.readable(Rows(None, scores)).scores
    audit = Audit(missing_scores=0 if missing is None else int(np.count_nonzero(missing)))
    many = axis is not None or groups is not None
    if many and isinstance(threshold, OperatingPoint) and threshold.counts.shape:
        layout = Layout(scores.shape, axis)
        names = task_names(y_score, layout) | key_names(groups)
        decisions = _each_at_its_own(chosen, scores, threshold, layout, groups, names, audit)
    else:
        decisions = chosen.binarize(scores, read_thresholds(threshold), audit)
    if audit.missing_scores:
        raise missing_without_policy(audit.missing_scores)
    return decisions


def _each_at_its_own(
    backend: Backend,
    scores: Column,
    point: OperatingPoint,
    layout: Layout,
    groups: ArrayLike | None,
    names: Names,
    audit: Audit,
) -> Array:
    dtype = scores.dtype
    grouping = None if groups is None else Groups(groups, layout, backend, counting=True)
    thresholds = paired_thresholds(point, layout.tasks, grouping and grouping.keys, names)
    if absent := np.count_nonzero(thresholds != thresholds):
        raise ValueError(
            f"threshold has {absent:,} entries that are not feasible, and so make no decision. "
            "Loosen the constraints, or to flag nothing there, pass dataclasses.replace(point, "
            "threshold=np.where(point.feasible, point.threshold, np.inf))."
        )
    cuts, reachable = Paired(thresholds.reshape(-1)).cuts(dtype)
    with backend.scope():
        values = backend.array(scores)
        if keys.is_float(dtype):
            audit.missing_scores += int(keys.is_missing(values, dtype).sum())

        def for_each_score(entries: Array) -> Array:
            entries = backend.bring(entries.reshape(math.prod(layout.tasks), -1))
            if grouping:
                entries = entries.take(grouping.numbers(), axis=1)
            return layout.spread(entries, along_rows=bool(grouping))

        row_keys = keys.encode(values, dtype)
        decisions = row_keys <= for_each_score(keys.cut_keys(cuts, dtype).astype(row_keys.dtype))
        return decisions if reachable.all() else decisions & for_each_score(reachable)
