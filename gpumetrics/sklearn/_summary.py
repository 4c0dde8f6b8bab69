"""Several scores of each class at once."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._metrics.arrays import Value
from gpumetrics._untraced import untraced
from gpumetrics._warnings import warn
from gpumetrics.sklearn._arguments import Label, check_flag, read_labels, refuse
from gpumetrics.sklearn._averaged import (
    PRECISION,
    RECALL,
    Average,
    ZeroDivision,
    f_beta,
    score,
    scored_labels,
)
from gpumetrics.sklearn._like import like_sklearn
from gpumetrics.sklearn._multilabel import Matrices, tabulate_any
from gpumetrics.sklearn._table import LabelledCounts

_ALL = "precision", "recall", "f-score"
_COLUMNS = "precision", "recall", "f1-score", "support"


@untraced
@like_sklearn
def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Label = 1,
    average: Average = None,
    warn_for: Any = _ALL,
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[Value, Value, Value, Value]:
    """Each label's precision, recall, F-score and rows. With `average`, their means and None.

    Args:
        warn_for: Which of "precision", "recall" and "f-score" warn where they are undefined.

    Returns:
        Four arrays with an entry for each label, or three floats and None.

    >>> precision_recall_fscore_support([0, 1, 1], [0, 1, 0], average="binary")
    (1.0, 0.5, 0.666..., None)
    """
    if not isinstance(warn_for, list | tuple | set):
        raise refuse("warn_for", warn_for, "a list, a tuple or a set")
    table = tabulate_any(y_true, y_pred, sample_weight)
    return _scores(table, labels, pos_label, average, zero_division, beta, warn_for)


@untraced
@like_sklearn
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: Any = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
) -> Any:
    """Each label's scores and their averages, as text or with `output_dict` as nested dicts.

    Args:
        target_names: A name to show for each label.
        digits: How many decimals the text shows.
        output_dict: Whether to give dicts instead of text.

    Returns:
        The text, or a dict of scores under each label's name and each average's.

    >>> classification_report([0, 1, 1], [0, 1, 0], output_dict=True)["1"]["recall"]
    0.5
    """
    check_flag("output_dict", output_dict)
    if not isinstance(digits, int | np.integer) or digits < 0:
        raise refuse("digits", digits, "a whole number, at least 0")
    table, given = tabulate_any(y_true, y_pred, sample_weight), read_labels(labels)
    chosen = table.labels if given is None else given
    names = [str(label) for label in chosen] if target_names is None else list(target_names)
    if len(names) != len(chosen):
        problem = f"There are {len(chosen)} labels, but {len(names)} target_names."
        if given is None:
            raise ValueError(f"{problem} Say which labels they name with labels=.")
        warn(problem)

    is_multilabel = isinstance(table, Matrices)
    *ratios, support = _scores(table, chosen, 1, None, zero_division)
    classes = list(zip(names, zip(*ratios, support, strict=True), strict=False))
    means = {
        f"{average} avg": (*_scores(table, chosen, 1, average, zero_division)[:3], support.sum())
        for average in ("micro", "macro", "weighted", *["samples"] * is_multilabel)
    }
    # Over every label, all three micro averages are the accuracy.
    accuracy = (
        means.pop("micro avg") if set(chosen) >= set(table.labels) and not is_multilabel else None
    )
    if not output_dict:
        return _as_text(classes, accuracy, list(means.items()), digits)

    def as_dicts(lines: Any) -> dict[str, Any]:
        return {name: dict(zip(_COLUMNS, map(float, line), strict=True)) for name, line in lines}

    overall = {"accuracy": float(accuracy[0])} if accuracy else {}
    return as_dicts(classes) | overall | as_dicts(means.items())


def _scores(
    table: LabelledCounts | Matrices,
    labels: Any,
    pos_label: Label,
    average: Any,
    zero_division: Any,
    beta: float = 1.0,
    warn_for: Any = _ALL,
) -> tuple[Value, Value, Value, Value]:
    chosen = scored_labels(table, labels, pos_label, average)
    precision, recall, f_score = (
        score(
            ratio if name in warn_for else ratio._replace(undefined_when=None),
            table,
            chosen,
            average,
            zero_division,
        )
        for name, ratio in zip(_ALL, (PRECISION, RECALL, f_beta(beta)), strict=True)
    )
    if isinstance(table, Matrices):
        support = np.array(table.of_labels(chosen).positives)
    else:
        support = np.array([table.counts_of(label).positives for label in chosen])
    return precision, recall, f_score, None if average else support


def _as_text(classes: list[Any], accuracy: Any, means: list[Any], digits: int) -> str:
    width = max(digits, *(len(name) for name, _ in classes + means))

    def line(name: str, cells: Any) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells)

    def numbers(values: Any) -> list[str]:
        return [*(f"{value:.{digits}f}" for value in values[:3]), str(values[3])]

    lines = [line("", _COLUMNS), "", *(line(name, numbers(values)) for name, values in classes), ""]
    if accuracy:
        lines.append(line("accuracy", ["", "", *numbers(accuracy)[2:]]))
    return "\n".join([*lines, *(line(name, numbers(values)) for name, values in means), ""])
