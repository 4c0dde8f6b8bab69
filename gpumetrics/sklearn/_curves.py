"""The core's curve, with scikit-learn's choice and order of points."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpumetrics._backends.keys import BFLOAT16
from gpumetrics._metrics.arrays import Array, Result, map_blocks
from gpumetrics._metrics.counts import Counts, unchecked_counts
from gpumetrics._metrics.metric import Proportion
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._untraced import untraced
from gpumetrics._warnings import warn
from gpumetrics.sklearn._arguments import Label, check_flag
from gpumetrics.sklearn._like import like_sklearn
from gpumetrics.sklearn._ranking import Scored
from gpumetrics.sklearn._warnings import warn_undefined

Floats: TypeAlias = NDArray[np.float64]
Arguments = ParamSpec("Arguments")
_FLOAT64 = np.dtype(np.float64)


def _options_by_position(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """scikit-learn 1.9 still takes these two keywords by position, with a warning."""

    @wraps(function)
    def lenient(*arguments: Any, **options: Any) -> Result:
        if 2 < len(arguments) <= 4:
            warn("Pass pos_label and sample_weight by keyword.", FutureWarning)
            options.update(zip(("pos_label", "sample_weight"), arguments[2:], strict=False))
            arguments = arguments[:2]
        return function(*arguments, **options)

    return lenient


@untraced
@like_sklearn
@_options_by_position
def confusion_matrix_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[Floats, Floats, Floats, Floats, NDArray[Any]]:
    """tn, fp, fn and tp at each distinct score, and those scores, from the highest down.

    Returns:
        Five NumPy arrays of one length.

    >>> tn, fp, fn, tp, thresholds = confusion_matrix_at_thresholds([0, 1, 1], [0.4, 0.3, 0.8])
    >>> tp
    array([1., 1., 2.])
    """
    scored = Scored(y_true, y_score, sample_weight, pos_label)
    curve = scored.curve()
    positives, negatives = curve.totals
    # Fresh memory costs more than the arithmetic, so tp and fp are converted where they lie.
    counted = curve.tp[1:], curve.fp[1:]
    tp, fp = counted[0].view(np.float64), counted[1].view(np.float64)
    fn, tn = np.empty(len(tp)), np.empty(len(tp))

    def fill(block: slice) -> None:
        tp[block], fp[block] = counted[0][block], counted[1][block]
        np.subtract(positives, tp[block], out=fn[block])
        np.subtract(negatives, fp[block], out=tn[block])

    map_blocks(fill, tp, len(tp))
    return tn, fp, fn, tp, _as_scores(curve.thresholds, scored.scores.dtype)


@untraced
@like_sklearn
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[Floats, Floats, Floats]:
    """FPR, TPR and their thresholds, from the origin, whose threshold is inf.

    Args:
        drop_intermediate: Whether to drop each point that is midway between its neighbours.

    Returns:
        Three NumPy arrays of one length.

    >>> fpr, tpr, thresholds = roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> tpr
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    check_flag("drop_intermediate", drop_intermediate)
    curve = Scored(y_true, y_score, sample_weight, pos_label).curve()
    positives, negatives = curve.totals
    if drop_intermediate:
        curve = _thinned(curve, _corners(curve, weighted=sample_weight is not None))
    if not negatives:
        warn_undefined("y_true has no negatives, so every false positive rate is NaN.")
    if not positives:
        warn_undefined("y_true has no positives, so every true positive rate is NaN.")
    return *curve.roc(), _from_infinity(curve.thresholds)


@untraced
@like_sklearn
def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[Floats, Floats, NDArray[Any]]:
    """Precision and recall at ascending thresholds, and then the point (1, 0), which has none.

    Args:
        drop_intermediate: Whether to drop each point that has the recall of both its neighbours.

    Returns:
        Three NumPy arrays, of which the thresholds are one shorter.

    >>> precision, recall, thresholds = precision_recall_curve([0, 1, 1], [0.4, 0.3, 0.8])
    >>> recall
    array([1. , 0.5, 0.5, 0. ])
    """
    check_flag("drop_intermediate", drop_intermediate)
    scored = Scored(y_true, y_score, sample_weight, pos_label)
    curve = scored.curve()
    if drop_intermediate:
        curve = _thinned(curve, _beside_a_rise(curve.tp, keep_first=True))
    precision, recall = _ascending_rates(curve, slice(None), Counts.precision, Counts.recall)
    if not curve.totals.positives:
        warn("y_true has no positives, so recall is set to 1 at every threshold.")
        recall.fill(1)
    precision[-1], recall[-1] = 1, 0
    return precision, recall, _as_scores(curve.thresholds, scored.scores.dtype)[::-1]


@untraced
@like_sklearn
def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: Label = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[Floats, Floats, Floats]:
    """FPR and FNR at ascending thresholds, from the last with FNR 0 to the first with FPR 0.

    Args:
        drop_intermediate: Whether to drop each point that has the FNR of both its neighbours.

    Returns:
        Three NumPy arrays of one length.

    >>> fpr, fnr, thresholds = det_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> fnr
    array([0. , 0.5, 0.5])
    """
    check_flag("drop_intermediate", drop_intermediate)
    scored = Scored(y_true, y_score, sample_weight, pos_label)
    curve = scored.curve()
    if scored.only_label:
        raise ValueError(
            f"A DET curve needs two labels, but y_true holds only {scored.only_label}."
        )
    if drop_intermediate:
        curve = _thinned(curve, _beside_a_rise(curve.tp, keep_first=False))
    positives, negatives = curve.totals
    if not (positives and negatives):
        warn("One class has no rows that count, so its error rate is NaN.", RuntimeWarning)
    first, last = curve.fp.searchsorted(0, "right") - 1, curve.tp.searchsorted(positives)
    fpr, fnr = _ascending_rates(curve, slice(first, last + 1), Counts.fpr, Counts.fnr)
    # The origin's threshold is inf, and only adding that needs a copy.
    thresholds = curve.thresholds[first - 1 : last] if first else curve.thresholds[:last]
    thresholds = _as_scores(thresholds, _FLOAT64) if first else _from_infinity(thresholds)
    return fpr, fnr, thresholds[::-1]


def _ascending_rates(curve: StoredCurve, points: slice, *rates: Proportion) -> list[Floats]:
    """Some rates at these points, of which the origin is number 0, from the last to the first."""
    tp, fp = curve.tp[points][::-1], curve.fp[points][::-1]
    positives, negatives = curve.totals
    columns = [np.empty(len(tp)) for _ in rates]

    def fill(block: slice) -> None:
        hits, alarms = tp[block].astype(np.float64), fp[block].astype(np.float64)
        counts = unchecked_counts(hits, alarms, positives - hits, negatives - alarms)
        with np.errstate(invalid="ignore"):
            for rate, column in zip(rates, columns, strict=True):
                np.divide(*rate.part_and_whole(counts), out=column[block])

    map_blocks(fill, tp, len(tp))
    return columns


def _corners(curve: StoredCurve, weighted: bool) -> Array:
    """The points between unequal steps, and the first point after the origin."""
    tp, fp = curve.tp, curve.fp
    kept = np.zeros(len(tp), bool)
    if not weighted and len(curve) == sum(curve.totals):
        rises = tp[1:] != tp[:-1]  # each step is one row, which is positive or not
        np.not_equal(rises[1:], rises[:-1], out=kept[1:-1])
    else:
        for counts in (tp, fp):
            steps = counts[1:] - counts[:-1]
            kept[1:-1] |= steps[1:] != steps[:-1]
    kept[1] = True
    return kept


def _beside_a_rise(tp: Array, keep_first: bool) -> Array:
    """Where `tp` differs from a neighbour, and perhaps the first point after the origin."""
    kept = np.zeros(len(tp), bool)
    np.not_equal(tp[2:], tp[:-2], out=kept[1:-1])
    kept[1] |= keep_first
    return kept


def _thinned(curve: StoredCurve, kept: Array) -> StoredCurve:
    """The curve through these points, the origin and the last."""
    kept[0] = kept[-1] = True
    points = kept.nonzero()[0]
    # "wrap" skips the bounds check.
    tp, fp = curve.tp.take(points, mode="wrap"), curve.fp.take(points, mode="wrap")
    points -= 1
    return StoredCurve(curve.thresholds.take(points[1:], mode="wrap"), tp, fp)


def _from_infinity(thresholds: Array) -> Floats:
    longer = np.empty(len(thresholds) + 1)
    longer[0], longer[1:] = math.inf, thresholds
    return longer


def _as_scores(thresholds: Array, dtype: np.dtype) -> NDArray[Any]:
    """Thresholds in the scores' type, if NumPy has it."""
    return thresholds if dtype == BFLOAT16 else thresholds.astype(dtype, copy=False)
