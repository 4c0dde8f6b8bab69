"""The confusion matrix, and the scores that take in all of it at once."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpumetrics._metrics.counts import unchecked_counts
from gpumetrics._untraced import untraced
from gpumetrics._warnings import warn
from gpumetrics.sklearn._arguments import (
    Label,
    check_choice,
    check_flag,
    is_nan,
    is_within,
    read_labels,
    refuse,
)
from gpumetrics.sklearn._like import like_sklearn
from gpumetrics.sklearn._multilabel import Matrices, tabulate_any
from gpumetrics.sklearn._table import LabelledCounts, tabulate
from gpumetrics.sklearn._warnings import warn_undefined


@untraced
@like_sklearn
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
) -> NDArray[Any]:
    """The count of each true label (rows) and predicted label (columns), in the order of `labels`.

    Args:
        normalize: Divide by the sum of each row ("true"), of each column ("pred"), or of "all".

    Returns:
        A square NumPy array.

    >>> confusion_matrix([0, 0, 1, 1], [0, 1, 1, 1])
    array([[1, 1],
           [0, 2]])
    """
    check_choice("normalize", normalize, "true", "pred", "all", None)
    matrix = _matrix(tabulate(y_true, y_pred, sample_weight), labels)
    if normalize is None:
        return matrix
    totals = matrix.sum(axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
    return matrix / np.where(totals, totals, 1)


@untraced
@like_sklearn
def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of predictions that are right, or their number without `normalize`.

    A row of a multilabel matrix is right only if all its labels are.

    Args:
        normalize: Whether to give the share, or the number.

    Returns:
        A float.

    >>> accuracy_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.75
    """
    check_flag("normalize", normalize)
    table = tabulate_any(y_true, y_pred, sample_weight)
    if isinstance(table, Matrices):
        samples = table.of_samples(table.labels)
        right = float(table.weights[samples.fp + samples.fn == 0].sum(dtype=np.float64))
        return right / table.counts[0].total if normalize else right
    return table.counts.accuracy if normalize else float(table.counts.tp + table.counts.tn)


@untraced
@like_sklearn
def hamming_loss(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The share of predicted labels that are wrong.

    Returns:
        A float.

    >>> hamming_loss([[0, 1], [1, 1]], [[0, 1], [1, 0]])
    0.25
    """
    counts = tabulate_any(y_true, y_pred, sample_weight).counts
    return float(np.sum(counts.fp + counts.fn) / np.sum(counts.total))


@untraced
@like_sklearn
def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
) -> NDArray[Any]:
    """The matrix `[[tn, fp], [fn, tp]]` of each label against the rest.

    Args:
        samplewise: Whether to give one for each row of a multilabel matrix instead.

    Returns:
        A NumPy array of those matrices.

    >>> multilabel_confusion_matrix([[0, 1], [1, 1]], [[0, 1], [1, 0]])[1]
    array([[0, 0],
           [1, 1]])
    """
    check_flag("samplewise", samplewise)
    table, chosen = tabulate_any(y_true, y_pred, sample_weight), read_labels(labels)
    chosen = table.labels if chosen is None else chosen
    if isinstance(table, Matrices):
        counts = (table.of_samples if samplewise else table.of_labels)(chosen)
        cells = np.stack([counts.tn, counts.fp, counts.fn, counts.tp], axis=-1)
        return cells.reshape(-1, 2, 2).astype(np.int64 if table.is_whole else np.float64)
    if samplewise:
        raise ValueError("samplewise=True is for multilabel matrices. Leave it out.")
    return np.array([[[c.tn, c.fp], [c.fn, c.tp]] for c in map(table.counts_of, chosen)])


@untraced
@like_sklearn
def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
) -> float:
    """The mean recall of the classes in `y_true`. With `adjusted`, chance gives 0.

    Args:
        adjusted: Whether to rescale it so that chance gives 0, which makes it Youden's J.

    Returns:
        (sensitivity + specificity) / 2.

    >>> balanced_accuracy_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.875
    """
    check_flag("adjusted", adjusted)
    table = tabulate(y_true, y_pred, sample_weight)
    counts = table.counts
    if counts.positives and counts.negatives:
        return counts.youden_j if adjusted else counts.balanced_accuracy
    warn("y_true holds one class only, so balanced accuracy is the recall of that class.")
    if not adjusted:
        return counts.accuracy
    warn("With one class in y_true, adjusting for chance divides by zero.", RuntimeWarning)
    return math.nan if counts.accuracy == 1 else -math.inf


@untraced
@like_sklearn
def matthews_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The correlation between labels and predictions, or 0 if either is constant.

    Returns:
        (tp tn - fp fn) / sqrt((tp + fp)(tp + fn)(tn + fp)(tn + fn)).

    >>> matthews_corrcoef([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0])
    0.25
    """
    table = tabulate(y_true, y_pred, sample_weight)
    if len(table.labels) == 1:
        warn(f"y_true and y_pred hold only the label {table.labels[0]!r}, so MCC is set to 0.")
    mcc = table.counts.mcc
    return 0.0 if math.isnan(mcc) else mcc


@untraced
@like_sklearn
def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: Literal["linear", "quadratic"] | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Two raters' agreement beyond chance.

    Args:
        weights: Checked, but with two classes it changes nothing.

    Returns:
        (observed agreement - that of chance) / (1 - that of chance).

    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    check_choice("weights", weights, "linear", "quadratic", None)
    if not (is_within(replace_undefined_by, -1, 1) or is_nan(replace_undefined_by)):
        raise refuse("replace_undefined_by", replace_undefined_by, "NaN or between -1 and 1")
    table = tabulate(y1, y2, sample_weight, ("y1", "y2"))
    chosen = _chosen_labels(table, labels, "y1")
    if all(label in chosen for label in table.labels):
        kappa = table.counts.kappa
        if not math.isnan(kappa):
            return kappa
    warn_undefined(
        "Cohen's kappa is undefined, since the rows that count hold fewer than two labels. It is "
        f"set to replace_undefined_by={replace_undefined_by}."
    )
    return replace_undefined_by


@untraced
@like_sklearn
def class_likelihood_ratios(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float | dict[str, float] = np.nan,
) -> tuple[float, float]:
    """LR+ and LR-. The positive class is the second of `labels`, or else the greater label.

    Args:
        labels: The negative label, and then the positive one.

    Returns:
        sensitivity / FPR, and FNR / specificity.

    >>> class_likelihood_ratios([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1])
    (4.0, 0.0)
    """
    lr_positive, lr_negative = _replacements(replace_undefined_by)
    matrix = _matrix(tabulate(y_true, y_pred, sample_weight), labels)
    if len(matrix) != 2:
        raise ValueError(
            f"Likelihood ratios need two labels, not {len(matrix)}. Pass "
            "labels=[negative, positive]."
        )
    (tn, fp), (fn, tp) = matrix.tolist()
    counts = unchecked_counts(tp, fp, fn, tn)
    if not counts.positives:
        warn_undefined("The likelihood ratios are undefined, since y_true has no positives.")
        if counts.negatives:
            warn("Without positives, a likelihood ratio is 0 divided by 0.", RuntimeWarning)
    if fp:
        lr_positive = counts.lr_positive
    else:
        _warn_replaced("LR+", "false positives", lr_positive)
    if tn:
        lr_negative = counts.lr_negative
    else:
        _warn_replaced("LR-", "true negatives", lr_negative)
    return lr_positive, lr_negative


def _matrix(table: LabelledCounts, labels: ArrayLike | None) -> NDArray[Any]:
    chosen = _chosen_labels(table, labels, "y_true")
    matrix = np.zeros((len(chosen), len(chosen)), np.int64 if table.is_whole else np.float64)
    places = {label: place for place, label in enumerate(chosen) if label in table.labels}
    for label, row in places.items():
        counts = table.counts_of(label)
        for column in places.values():
            matrix[row, column] = counts.tp if row == column else counts.fn
    return matrix


def _chosen_labels(table: LabelledCounts, labels: ArrayLike | None, truth: str) -> list[Label]:
    chosen = read_labels(labels)
    if chosen is None:
        chosen = table.labels
    elif not any(table.counts_of(label, weighted=False).positives for label in chosen):
        raise ValueError(f"labels={chosen} has no label that is in {truth}. Name at least one.")
    if len(chosen) == 1:
        warn(f"The confusion matrix has only the label {chosen[0]!r}. Pass both in labels=.")
    return chosen


def _replacements(given: Any) -> tuple[float, float]:
    """What stands for an undefined LR+ and an undefined LR-."""
    if not isinstance(given, dict):
        if is_nan(given) or is_within(given, 1, 1):
            return float(given), float(given)
        raise refuse("replace_undefined_by", given, "NaN, 1.0 or a dict with 'LR+' and 'LR-'")
    for key, lowest, highest in (("LR+", 1, math.inf), ("LR-", 0, 1)):
        if not (is_within(given.get(key), lowest, highest) or is_nan(given.get(key))):
            raise ValueError(
                f"replace_undefined_by[{key!r}] must be NaN or between {lowest} and {highest}, "
                f"not {given.get(key)!r}."
            )
    return float(given["LR+"]), float(given["LR-"])


def _warn_replaced(ratio: str, lacking: str, value: float) -> None:
    warn_undefined(
        f"{ratio} is undefined, since there are no {lacking}, and is set to {value}. Choose the "
        "value with replace_undefined_by=."
    )
