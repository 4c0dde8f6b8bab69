"""Turning an audit into an error, in the same words whichever backend made it."""

import math
from typing import Any

import numpy as np

from gpumetrics._backends.audit import Audit, extremes

_MOST_NAMED = 20


def raise_on_faults(audit: Audit, pos_label: Any, omit_missing: bool, culprits: str = "") -> None:
    raise_if_interrupted(audit)
    faults = []
    if not omit_missing:
        if audit.missing_scores:
            faults.append(_missing("y_score", audit.missing_scores, culprits))
        if audit.missing_labels:
            faults.append(_missing("y_true", audit.missing_labels))
    if audit.bad_weights:
        faults.append(
            f"sample_weight has {_count(audit.bad_weights, 'bad value')}: negative, infinite or "
            "NaN. Weights must be finite and non-negative; 0 drops a row."
        )
    if audit.stray_labels:
        faults.append(_stray_labels(audit))
    elif len(audit.labels) > 1:
        faults.append(_third_label(audit, pos_label))
    elif audit.predictions and (
        audit.stray_predictions or len(extremes(audit.labels, audit.predictions)) > 1
    ):
        faults.append(_soft_predictions(audit))
    if faults:
        raise ValueError(" ".join(faults))


def count_shared_once(audit: Audit, tasks: int, labels: bool, weights: bool) -> None:
    """Each task has counted the faults of the labels, and of the weights, if all share them."""
    if labels:
        audit.missing_labels = -(-audit.missing_labels // max(tasks, 1))
        audit.stray_labels = -(-audit.stray_labels // max(tasks, 1))
    if weights:
        audit.bad_weights = -(-audit.bad_weights // max(tasks, 1))


def raise_if_interrupted(audit: Audit) -> None:
    if audit.interruptions:
        raise RuntimeError(
            "The meter was interrupted in the middle of a change, so it may have lost rows. Call "
            "reset(), or load a saved state."
        )


def missing_without_policy(count: int) -> ValueError:
    return ValueError(
        f"y_score has {_count(count, 'missing value')} (NaN or null), for which there is no "
        "decision. Fill or drop them first."
    )


def name_models(numbers: set[int], shape: tuple[int, ...]) -> str:
    """Where the missing scores are, from flat positions among the models."""
    indices = (np.unravel_index(number, shape) for number in sorted(numbers))
    return _in_models([int(i[0]) if len(shape) == 1 else tuple(map(int, i)) for i in indices])


def missing_scores_of(models: list[Any], count: int) -> ValueError:
    return ValueError(_missing("y_score", count, _in_models(models)))


def _in_models(models: list[Any]) -> str:
    names = ", ".join(map(repr, models[:_MOST_NAMED]))
    more = f" and {len(models) - _MOST_NAMED:,} more" if len(models) > _MOST_NAMED else ""
    return f", in model{'s' * (len(models) > 1)} {names}{more}" if models else ""


def _missing(argument: str, count: int, culprits: str = "") -> str:
    return (
        f"{argument} has {_count(count, 'missing value')} (NaN or null){culprits}. Fix the "
        "source, or pass nan_policy='omit' to drop such rows."
    )


def _stray_labels(audit: Audit) -> str:
    found = (
        f"y_true has {_count(audit.stray_labels, 'label')} outside 0, 1 and -1: besides any 1, it "
        f"holds {_listed(audit.labels)}."
    )
    if any(math.isfinite(label) and label != int(label) for label in audit.labels):
        return (
            f"{found} If these are scores, the order of arguments is (y_true, y_score). If they "
            "are soft labels, decide each one's class first."
        )
    return (
        f"{found} With two classes, name the positive one with pos_label=. To drop rows with a "
        "third label, pass where=."
    )


def _third_label(audit: Audit, pos_label: Any) -> str:
    positive = "1" if pos_label is None else f"pos_label={pos_label!r}"
    check = "" if pos_label is None else "Check pos_label. "
    return (
        f"y_true must hold {positive} and at most one other label, but its other labels include "
        f"{_listed(audit.labels)}. {check}To drop rows with a third label, pass where=."
    )


def _soft_predictions(audit: Audit) -> str:
    negative = f", while the negative label is {_listed(audit.labels)}" if audit.labels else ""
    count = f" ({_count(audit.stray_predictions, 'bad value')})" if audit.stray_predictions else ""
    return (
        "Without a threshold, y_score must hold predictions coded like the labels, but it holds "
        f"{_listed(audit.predictions)}{negative}{count}. If these are scores, pass "
        "threshold: 0.5 for probabilities, say, or 0 for logits."
    )


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(labels: tuple[Any, ...]) -> str:
    return " and ".join(f"{x + 0.0:.7g}" if isinstance(x, float) else repr(x) for x in labels)
