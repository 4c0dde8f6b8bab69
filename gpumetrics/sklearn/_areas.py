"""The areas under the ROC and precision-recall curves."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends.keys import widen
from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import to_host
from gpumetrics._untraced import untraced
from gpumetrics._warnings import warn
from gpumetrics.sklearn._arguments import (
    Label,
    as_real,
    check_choice,
    check_pos_label,
    is_within,
    read_array,
    read_column,
    read_labels,
    refuse,
)
from gpumetrics.sklearn._like import like_sklearn
from gpumetrics.sklearn._multilabel import Matrices, is_matrix
from gpumetrics.sklearn._ranking import Scored
from gpumetrics.sklearn._warnings import warn_undefined

Combined: TypeAlias = Literal["micro", "macro", "samples", "weighted"]
Average: TypeAlias = Combined | None


class _RocOptions(TypedDict, total=False):
    sample_weight: ArrayLike | None
    max_fpr: float | None
    multi_class: Literal["raise", "ovr", "ovo"]
    labels: ArrayLike | None


class _PrecisionOptions(TypedDict, total=False):
    pos_label: Label
    sample_weight: ArrayLike | None


@overload
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Combined = ...,
    **options: Unpack[_RocOptions],
) -> float: ...
@overload
def roc_auc_score(
    y_true: ArrayLike, y_score: ArrayLike, *, average: None, **options: Unpack[_RocOptions]
) -> Any: ...
@untraced
@like_sklearn
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: ArrayLike | None = None,
) -> Any:
    """The area under the ROC curve, with the greater label as the positive one.

    Args:
        average: For a multilabel matrix: "macro", "weighted" by positives, "micro", "samples", or
            None for each label's area.
        multi_class: For scikit-learn, which gets problems of more than two classes.
        labels: Likewise.

    Returns:
        The area, or NaN with a warning if `y_true` holds one class.

    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    check_choice("average", average, "micro", "macro", "samples", "weighted", None)
    check_choice("multi_class", multi_class, "raise", "ovr", "ovo")
    if max_fpr is not None and not (is_within(max_fpr, 0, 1) and max_fpr):
        raise refuse("max_fpr", max_fpr, "above 0 and at most 1")
    read_labels(labels)
    truth, area, weights = read_array(y_true, "y_true"), areas.roc_area(max_fpr), None
    if is_matrix(truth):
        values, weights = Matrices(truth, y_score, sample_weight, False).areas(area, average)
    else:
        values = Scored(truth, y_score, sample_weight, None, _greater).area(area)
    if np.isnan(values).any():
        warn_undefined("ROC AUC is undefined, and so NaN, since y_true holds one class only.")
    return _averaged(values, average, weights)


@overload
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Combined = ...,
    **options: Unpack[_PrecisionOptions],
) -> float: ...
@overload
def average_precision_score(
    y_true: ArrayLike, y_score: ArrayLike, *, average: None, **options: Unpack[_PrecisionOptions]
) -> Any: ...
@untraced
@like_sklearn
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    pos_label: Label = 1,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """The step sum under the precision-recall curve.

    Args:
        average: For a multilabel matrix, as in `roc_auc_score`.

    Returns:
        The area, or 0 with a warning if there are no positives.

    >>> average_precision_score([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.3])
    0.5833333333333333
    """
    check_choice("average", average, "micro", "macro", "samples", "weighted", None)
    truth, area, weights = read_array(y_true, "y_true"), areas.PRECISION, None
    if not is_matrix(truth):
        values = Scored(truth, y_score, sample_weight, pos_label, _named).area(area)
    elif pos_label != 1:
        raise ValueError("In a multilabel matrix, 1 is the positive label. Leave pos_label out.")
    else:
        values, weights = Matrices(truth, y_score, sample_weight, False).areas(area, average)
    if np.isnan(values).any():
        warn("y_true has no positives, so average precision is set to 0. Check pos_label.")
        values = np.nan_to_num(values)
    return _averaged(values, average, weights)


@untraced
@like_sklearn
def auc(x: ArrayLike, y: ArrayLike) -> float:
    """The trapezoids under any curve, whose `x` only rises or only falls.

    Args:
        x: The points' positions, at least two.
        y: Their heights.

    Returns:
        The area, as if `x` rose.

    Raises:
        ValueError: If the lengths differ, or `x` both rises and falls.

    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    xs, ys = (
        widen(to_host(as_real(read_column(values, name), name))).astype(np.float64, copy=False)
        for name, values in (("x", x), ("y", y))
    )
    if len(xs) != len(ys) or len(xs) < 2:
        raise ValueError(f"x has {len(xs):,} points and y {len(ys):,}. Pass as many, at least 2.")
    steps = np.diff(xs)
    if (steps < 0).any() and not (steps <= 0).all():
        raise ValueError("x neither only rises nor only falls. Sort the points by x.")
    return float(np.trapezoid(ys, xs)) * (-1 if (steps < 0).any() else 1)


def _averaged(values: Any, average: Average, weights: Any) -> Any:
    """As in scikit-learn, one undefined area makes the mean so, unless it has no weight."""
    if isinstance(values, float):
        return float(values)
    if average is None:
        return values
    if weights is None:
        return float(values.mean())
    return (
        float(np.average(np.where(weights, values, 0), weights=weights)) if weights.any() else 0.0
    )


def _greater(_: Label, labels: list[Label]) -> Label:
    return labels[-1]


def _named(pos_label: Label, labels: list[Label]) -> Label:
    check_pos_label(pos_label, labels)
    return pos_label
