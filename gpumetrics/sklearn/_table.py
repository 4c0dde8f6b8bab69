"""Finding the two labels, whatever they are, in the pass that counts them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit, Codes
from gpumetrics._backends.protocol import Column
from gpumetrics._inputs.columns import describe, is_text
from gpumetrics._inputs.labels import can_hold
from gpumetrics._inputs.rows import Batch
from gpumetrics._metrics.arrays import to_host
from gpumetrics._metrics.counts import Counts, unchecked_counts
from gpumetrics._metrics.thresholds import PREDICTIONS
from gpumetrics.sklearn._arguments import (
    Label,
    NotBinaryError,
    check_lengths,
    missing_values,
    read_column,
    read_sample_weight,
)


@dataclass(slots=True)
class LabelledCounts:
    """A confusion matrix with the labels that it is of."""

    labels: list[Label]
    """The one or two labels in either column, ascending. Rows of weight 0 count."""
    positive: Label
    """Whom `counts` take as positive. It need not be one of the labels."""
    unweighted: Counts
    counts: Counts
    is_whole: bool = True
    """Whether the weights, if any, are integers."""

    def counts_of(self, label: Label, weighted: bool = True) -> Counts:
        """The counts with any label as the positive one."""
        counts = self.counts if weighted else self.unweighted
        if label == self.positive:
            return counts
        if label in self.labels:
            return unchecked_counts(counts.tn, counts.fn, counts.fp, counts.tp)
        return unchecked_counts(0, 0, 0, counts.total)


def tabulate(
    y_true: Any, y_pred: Any, sample_weight: Any, names: tuple[str, str] = ("y_true", "y_pred")
) -> LabelledCounts:
    truth, predicted = read_column(y_true, names[0]), read_column(y_pred, names[1])
    check_lengths(truth, predicted, names)
    weights = read_sample_weight(sample_weight, truth)
    text = is_text(truth)
    if text != is_text(predicted):
        raise ValueError(
            f"{names[0]} holds {describe(truth)}, but {names[1]} holds {describe(predicted)}. "
            "Code the labels as strings in both, or as numbers in both."
        )
    # The audit names the labels besides the positive one. That is usually 1, and otherwise any
    # label that occurs will do.
    positive, others = 1, set[Label]()
    if not text:
        batch, counts, others = _count(truth, predicted, None, names)
    if text or len(others) > 1 or others - {0, -1}:
        positive = _first_label(truth)
        check_classes({positive, *others}, names)
        batch, counts, others = _count(truth, _able_to_hold(predicted, positive), positive, names)
        check_classes({positive, *others}, names)
    if counts.tp or counts.fp or counts.fn:
        others.add(positive)
    table = LabelledCounts(sorted(others), positive, counts, counts)
    if weights is not None:
        # In a second pass, since the backends do not read the label of a row of weight 0.
        batch.rows = batch.backend.readable(replace(batch.rows, weights=weights))
        weighed, audit = batch.audited(batch.backend.count, PREDICTIONS)
        table.counts = PREDICTIONS.counts(weighed)
        table.is_whole = not keys.is_float(weights.dtype)
        check_weights(audit, table.counts.total > 0)
    return table


def tabulate_one(truth: Column, weights: Column | None = None) -> LabelledCounts:
    return tabulate(truth, truth, weights, ("y_true", "y_true"))


def span(column: Column, argument: str) -> Codes:
    """The lowest and the highest of a column's numbers, leaving out any 1."""
    return tuple(sorted(_count(column, column, None, (argument, argument))[2]))


def _other_labels(column: Column, audited: Codes, positive: Label, negatives: Any) -> Codes:
    """What a column holds besides the positive label. The audit is silent on bools."""
    return (not positive,) if negatives and column.dtype.kind == "b" else audited


def check_classes(found: set[Label], names: tuple[str, ...]) -> None:
    """Refuse labels that are not those of a binary problem."""
    where = " and ".join(dict.fromkeys(names))
    for label in found:
        if isinstance(label, bytes):
            raise TypeError(f"The labels in {where} are bytes, such as {label!r}. Decode them.")
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(
                f"The labels in {where} must be whole numbers, bools or strings, but include "
                f"{label:.7g}. If these are scores, apply a threshold first."
            )
    if len({isinstance(label, str) for label in found}) > 1:
        raise TypeError(f"The labels in {where} mix strings and numbers. Use one kind.")
    if len(found) > 2:
        listed = ", ".join(map(repr, sorted(found)))
        raise NotBinaryError(f"There are more than two labels in {where}: {listed}.")


def check_weights(audit: Audit, any_counted: bool) -> None:
    if audit.bad_weights:
        raise ValueError(
            f"sample_weight has {audit.bad_weights:,} negative, infinite or NaN. Weights must be "
            "finite and non-negative."
        )
    if not any_counted:
        raise ValueError("sample_weight is 0 for every row. Give at least one a positive weight.")


def _count(
    truth: Column, predicted: Column, pos_label: Label, names: tuple[str, str]
) -> tuple[Batch, Counts, set[Label]]:
    """The unweighted counts, and the extremes of the labels that are not positive."""
    batch = Batch(truth, predicted, None, pos_label, None, "raise", None, None, True)
    table, audit = batch.audited(batch.backend.count, PREDICTIONS)
    counts, positive = PREDICTIONS.counts(table), 1 if pos_label is None else pos_label
    if audit.missing_labels:
        raise missing_values(names[0], audit.missing_labels)
    if audit.missing_scores:
        raise missing_values(names[1], audit.missing_scores)
    others = {
        *_other_labels(truth, audit.labels, positive, counts.negatives),
        *_other_labels(predicted, audit.predictions, positive, counts.predicted_negatives),
    }
    return batch, counts, others


def _first_label(column: Column) -> Label:
    first = column[:1]
    return (first.names[first.codes] if is_text(first) else keys.widen(to_host(first))).item()


def _able_to_hold(column: Column, label: Label) -> Column:
    if is_text(column) or can_hold(column.dtype, label):
        return column
    values = keys.widen(to_host(column))
    return values.astype(np.result_type(values, type(label)))
