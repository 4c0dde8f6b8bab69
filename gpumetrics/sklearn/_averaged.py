"""The scores of one class against the other, which `average` combines."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._metrics.arrays import Value
from gpumetrics._metrics.averages import mean
from gpumetrics._metrics.counts import Counts, pooled_counts, unchecked_counts
from gpumetrics._types import Numbers
from gpumetrics._untraced import untraced
from gpumetrics._warnings import warn
from gpumetrics.sklearn._arguments import (
    Label,
    check_choice,
    check_pos_label,
    is_nan,
    is_within,
    read_labels,
    read_pos_label,
    refuse,
)
from gpumetrics.sklearn._like import like_sklearn
from gpumetrics.sklearn._multilabel import Matrices, tabulate_any
from gpumetrics.sklearn._table import LabelledCounts
from gpumetrics.sklearn._warnings import warn_undefined

Combined: TypeAlias = Literal["binary", "micro", "macro", "weighted", "samples"]
Average: TypeAlias = Combined | None
ZeroDivision: TypeAlias = Literal["warn"] | float


class _Options(TypedDict, total=False):
    labels: ArrayLike | None
    pos_label: Label
    sample_weight: ArrayLike | None
    zero_division: ZeroDivision


class _Ratio(NamedTuple):
    name: str
    of: Callable[[Counts], float]
    undefined_when: str | None
    """For the warning, if there is to be one."""


_ABSENT = "is in neither y_true nor y_pred"
PRECISION = _Ratio("Precision", attrgetter("precision"), "is never predicted")
RECALL = _Ratio("Recall", attrgetter("recall"), "is not in y_true")
_F1 = _Ratio("F1", attrgetter("f1"), _ABSENT)
_JACCARD = _Ratio("The Jaccard index", attrgetter("jaccard"), _ABSENT)


@overload
def precision_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Combined = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def precision_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> Numbers: ...
@untraced
@like_sklearn
def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> Value:
    """The share of a label's predictions that are right.

    Returns:
        A float, or with `average=None` an array with an entry for each label.

    >>> precision_score(["ham", "spam", "ham"], ["spam", "spam", "ham"], pos_label="spam")
    0.5
    """
    table = tabulate_any(y_true, y_pred, sample_weight)
    return _score(PRECISION, table, labels, pos_label, average, zero_division)


@overload
def recall_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Combined = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def recall_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> Numbers: ...
@untraced
@like_sklearn
def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> Value:
    """The share of a label's rows that are predicted as it.

    Returns:
        A float, or with `average=None` an array with an entry for each label.

    >>> recall_score([0, 0, 1, 1], [0, 1, 1, 1], average=None)
    array([0.5, 1. ])
    """
    table = tabulate_any(y_true, y_pred, sample_weight)
    return _score(RECALL, table, labels, pos_label, average, zero_division)


@overload
def f1_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Combined = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def f1_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> Numbers: ...
@untraced
@like_sklearn
def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> Value:
    """The harmonic mean of precision and recall.

    Returns:
        A float, or with `average=None` an array with an entry for each label.

    >>> f1_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.8
    """
    table = tabulate_any(y_true, y_pred, sample_weight)
    return _score(_F1, table, labels, pos_label, average, zero_division)


@overload
def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    average: Combined = ...,
    **options: Unpack[_Options],
) -> float: ...
@overload
def fbeta_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, beta: float, average: None, **options: Unpack[_Options]
) -> Numbers: ...
@untraced
@like_sklearn
def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Label = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> Value:
    """The F-score that counts recall `beta` times as much as precision.

    Returns:
        A float, or with `average=None` an array with an entry for each label.

    >>> fbeta_score([0, 1, 1, 1], [0, 1, 1, 0], beta=0)
    1.0
    """
    table = tabulate_any(y_true, y_pred, sample_weight)
    return _score(f_beta(beta), table, labels, pos_label, average, zero_division)


@overload
def jaccard_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Combined = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def jaccard_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> Numbers: ...
@untraced
@like_sklearn
def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> Value:
    """The share of rows with a label in both columns, among those that have it in either.

    Returns:
        A float, or with `average=None` an array with an entry for each label.

    >>> jaccard_score([0, 1, 1, 1], [1, 1, 1, 0])
    0.5
    """
    if is_nan(zero_division):
        raise refuse("zero_division", zero_division, "'warn', 0 or 1")
    table = tabulate_any(y_true, y_pred, sample_weight)
    return _score(_JACCARD, table, labels, pos_label, average, zero_division)


def f_beta(beta: float) -> _Ratio:
    if not is_within(beta, 0, math.inf):
        raise refuse("beta", beta, "a number, at least 0")
    if beta in (0, math.inf):
        # scikit-learn does not warn at the two limits.
        return (RECALL if beta else PRECISION)._replace(undefined_when=None)
    return _Ratio("The F-score", lambda counts: counts.fbeta(beta), _ABSENT)


def _score(
    ratio: _Ratio,
    table: LabelledCounts | Matrices,
    labels: Any,
    pos_label: Label,
    average: Average,
    zero_division: Any,
) -> Value:
    chosen = scored_labels(table, labels, pos_label, average)
    return score(ratio, table, chosen, average, zero_division)


def score(
    ratio: _Ratio,
    table: LabelledCounts | Matrices,
    labels: list[Label],
    average: Average,
    zero_division: Any,
) -> Value:
    fill = _fill_value(zero_division)
    if isinstance(table, Matrices):
        return _score_of_matrix(ratio, table, labels, average, zero_division)
    classes = [table.counts_of(label) for label in labels]
    if average == "micro":
        classes = [sum(classes, unchecked_counts(0, 0, 0, 0))]
    values = [ratio.of(counts) for counts in classes]
    if any(map(math.isnan, values)):
        values = [fill if math.isnan(value) else value for value in values]
        _warn_of(ratio, zero_division)
    if average is None:
        return np.array(values, np.float64)
    if len(values) == 1:
        return values[0]
    return _mean(values, [counts.positives if average == "weighted" else 1 for counts in classes])


def _score_of_matrix(
    ratio: _Ratio, table: Matrices, labels: list[Label], average: Average, zero_division: Any
) -> Value:
    counts = table.of_samples(labels) if average == "samples" else table.of_labels(labels)
    if average == "micro":
        counts = pooled_counts(counts[None])
    values: Any = ratio.of(counts)
    if (is_undefined := np.isnan(values)).any():
        values[is_undefined] = _fill_value(zero_division)
        _warn_of(ratio, zero_division)
    if average is None:
        return values
    weights = {"weighted": counts.positives, "samples": table.weights}.get(average, 1)
    weighed = mean(values, weights, None)
    return mean(values, 1, None) if math.isnan(weighed) else weighed


def _warn_of(ratio: _Ratio, zero_division: Any) -> None:
    if zero_division == "warn" and ratio.undefined_when:
        warn_undefined(
            f"{ratio.name} is undefined for a label that {ratio.undefined_when}, and is set to 0. "
            "Choose the value, and silence this warning, with zero_division=."
        )


def _fill_value(zero_division: Any) -> float:
    if isinstance(zero_division, str) and zero_division == "warn":
        return 0.0
    if is_nan(zero_division) or (is_within(zero_division, 0, 1) and zero_division in (0, 1)):
        return float(zero_division)
    raise refuse("zero_division", zero_division, "'warn', 0, 1 or NaN")


def scored_labels(
    table: LabelledCounts | Matrices, labels: Any, pos_label: Label, average: Average
) -> list[Label]:
    """The labels that each take a turn as the positive one."""
    check_choice("average", average, "binary", "micro", "macro", "weighted", "samples", None)
    chosen, pos_label = read_labels(labels), read_pos_label(pos_label)
    is_multilabel = isinstance(table, Matrices)
    if average == "binary" and is_multilabel:
        raise ValueError(
            "y_true is a multilabel matrix, but average='binary'. Choose 'micro', 'macro', "
            "'weighted', 'samples' or None."
        )
    if average == "binary":
        check_pos_label(pos_label, table.labels)
        return [pos_label]
    if average == "samples" and not is_multilabel:
        raise ValueError("average='samples' is for multilabel matrices. Choose another average.")
    if pos_label not in (None, 1):
        warn(
            f"pos_label={pos_label!r} has no effect with average={average!r}. To score that "
            f"label alone, pass labels=[{pos_label!r}]."
        )
    return table.labels if chosen is None else chosen


def _mean(values: list[float], weights: list[Any]) -> float:
    """The mean of the values that are not NaN: a plain one, if they have no weight."""
    kept = [pair for pair in zip(values, weights, strict=True) if not math.isnan(pair[0])]
    if total := sum(weight for _, weight in kept):
        return sum(value * weight for value, weight in kept) / total
    return sum(value for value, _ in kept) / len(kept) if kept else math.nan
