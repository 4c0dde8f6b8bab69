"""The two losses of predicted probabilities."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends import keys
from gpumetrics._backends.protocol import Column
from gpumetrics._inputs.labels import are_positive
from gpumetrics._inputs.rows import Batch
from gpumetrics._metrics.arrays import Array, check_total, to_host
from gpumetrics._metrics.calibration import reliability
from gpumetrics._untraced import untraced
from gpumetrics._warnings import warn
from gpumetrics.sklearn._arguments import (
    Label,
    NotBinaryError,
    as_column,
    as_real,
    check_flag,
    check_lengths,
    may_drop_rows,
    missing_values,
    read_array,
    read_column,
    read_labels,
    read_pos_label,
    read_sample_weight,
)
from gpumetrics.sklearn._like import like_sklearn
from gpumetrics.sklearn._ranking import batch_of, named_or_one
from gpumetrics.sklearn._table import check_weights, span, tabulate_one


@untraced
@like_sklearn
def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | Literal["auto"] = "auto",
) -> float:
    """The mean squared error of the probabilities, or twice that with `scale_by_half=False`.

    `y_proba` is the probability of `pos_label`, or has a column for each of `labels`.

    Args:
        labels: Both labels, for two columns of probabilities where `y_true` holds only one.
        scale_by_half: False sums the squared errors of both labels, which doubles the loss.

    Returns:
        The mean of (p - y)².

    >>> brier_score_loss([0, 1], [0.25, 0.5])
    0.15625
    """
    if not (isinstance(scale_by_half, str) and scale_by_half == "auto"):
        check_flag("scale_by_half, unless it is 'auto',", scale_by_half)
    pos_label, chosen = read_pos_label(pos_label), read_labels(labels)
    forecasts = _Forecasts(y_true, y_proba, sample_weight)
    probabilities, found = forecasts.probabilities, forecasts.labels
    if len(probabilities.shape) == 2:
        negative, positive = _both_labels(chosen, found)
        of_negative = forecasts.losses(probabilities[:, 0], negative)[0]
        brier = (of_negative + forecasts.losses(probabilities[:, 1], positive)[0]) / 2
    else:
        brier = forecasts.losses(probabilities, _positive_label(pos_label, found))[0]
    return brier if scale_by_half else 2 * brier


@untraced
@like_sklearn
def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike = "deprecated",
) -> float:
    """The mean cross-entropy in nats, or its sum without `normalize`.

    `y_proba` is the probability of the greater label, or has a column for each. It is clipped by
    its type's epsilon, so the loss is finite.

    Args:
        normalize: Whether to give the mean, or the sum.
        labels: Both labels, where `y_true` holds only one.
        y_pred: scikit-learn's old name for `y_proba`, which warns.

    Returns:
        The mean of -ln p, where p is the probability of each row's true label.

    >>> round(log_loss(["ham", "spam"], [[0.5, 0.5], [0.5, 0.5]]), 4)
    0.6931
    """
    check_flag("normalize", normalize)
    if not (isinstance(y_pred, str) and y_pred == "deprecated"):
        if y_proba is not None:
            raise ValueError("y_pred is the old name of y_proba. Pass only y_proba.")
        warn("y_pred is the old name of y_proba, and will go. Pass y_proba.", FutureWarning)
        y_proba = y_pred
    forecasts = _Forecasts(y_true, y_proba, sample_weight)
    loss = forecasts.log_loss(_both_labels(read_labels(labels), forecasts.labels)[1])
    return loss if normalize else loss * forecasts.total()


class _Forecasts:
    """Checked labels and weights, with one column of probabilities, or two on the host."""

    def __init__(self, y_true: Any, y_proba: Any, sample_weight: Any) -> None:
        self._truth = read_column(y_true, "y_true")
        given = as_real(read_array(y_proba, "y_proba"), "y_proba")
        self._epsilon = _EPSILONS.get(given.dtype, _EPSILONS[np.dtype(np.float64)])
        is_pair = given.shape[1:] == (2,)
        self.probabilities = keys.widen(to_host(given)) if is_pair else as_column(given, "y_proba")
        check_lengths(self._truth, given, ("y_true", "y_proba"))
        self._weights = read_sample_weight(sample_weight, self._truth)
        self.labels = tabulate_one(self._truth).labels
        if is_pair:
            _check_pairs(self.probabilities, self._epsilon)
        elif may_drop_rows(self._weights):
            _check_range(*span(self.probabilities, "y_proba"))

    def total(self) -> float:
        return tabulate_one(self._truth, self._weights).counts.total

    def losses(self, column: Column, positive: Label) -> tuple[float, float]:
        """The Brier score and the log loss of one label's probabilities."""
        return self._mean(batch_of(self._truth, column, self._weights, positive, self.labels))

    def log_loss(self, positive: Label) -> float:
        given = self.probabilities
        if len(given.shape) == 1:
            return self.losses(given, positive)[1]
        # A row's loss comes from its own label's column, as 1 minus the other would round.
        right = np.where(are_positive(self._truth, positive), given[:, 1], given[:, 0])
        return self._mean(batch_of(np.ones(len(right), bool), right, self._weights, 1, [1]))[1]

    def _mean(self, batch: Batch) -> tuple[float, float]:
        """The Brier score, and the log loss of probabilities clipped by their type's epsilon."""
        binning = reliability((0.0, 1.0), False, self._epsilon)
        table, audit = batch.audited(batch.backend.count, binning)
        (negatives, positives, _), (squares, log_losses, below), (above, *_) = table.tolist()
        if below or above or audit.missing_scores:
            _check_range(*span(batch.rows.scores, "y_proba"))
        total = negatives + positives
        check_weights(audit, any_counted=total > 0)
        check_total(total)
        return squares / total, log_losses / total


_EPSILONS = {np.dtype(code): float(np.finfo(code).eps) for code in "efd"}
_EPSILONS[keys.BFLOAT16] = _EPSILONS[np.dtype(np.float32)]


def _positive_label(pos_label: Label, found: list[Label]) -> Label:
    """With numbers, the Brier score falls back on the greater label."""
    if pos_label is None and not isinstance(found[0], str) and found not in ([0], [-1]):
        return found[-1]
    return named_or_one(pos_label, found)


def _both_labels(chosen: list[Label] | None, found: list[Label]) -> list[Label]:
    """The labels of the two columns of probabilities."""
    if chosen is None:
        if len(found) == 1:
            raise ValueError(f"y_true holds only {found[0]!r}. Name both labels with labels=.")
        return found
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise NotBinaryError(f"labels must be two different labels, not {chosen}.")
    if not set(found) <= set(chosen):
        raise ValueError(f"y_true holds {found}, but labels={chosen}. Name every label.")
    if chosen[0] > chosen[1]:
        warn(f"labels={chosen} is read in ascending order, and so are y_proba's columns.")
    return sorted(chosen)


def _check_pairs(pairs: Array, epsilon: float) -> None:
    lowest, highest = pairs.min().item(), pairs.max().item()
    if math.isnan(lowest):
        raise missing_values("y_proba", np.count_nonzero(np.isnan(pairs)))
    _check_range(lowest, highest)
    sums = np.add(pairs[:, 0], pairs[:, 1], dtype=np.float64)
    if max(sums.max() - 1, 1 - sums.min()) > math.sqrt(epsilon) + 1e-8:
        warn("The two columns of y_proba do not sum to 1 in every row. Pass probabilities.")


def _check_range(*extremes: float) -> None:
    for value in extremes:
        if not 0 <= value <= 1:
            raise ValueError(
                f"y_proba must hold probabilities, from 0 to 1, but holds {value:.7g}. If these "
                "are logits, apply a sigmoid first."
            )
