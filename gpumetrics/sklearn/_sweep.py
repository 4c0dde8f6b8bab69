"""Any metric of predictions, at every threshold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpumetrics._backends.keys import widen
from gpumetrics._inputs.columns import is_text
from gpumetrics._metrics.arrays import to_host
from gpumetrics._untraced import untraced
from gpumetrics.sklearn import _agreement, _averaged, _summary
from gpumetrics.sklearn._arguments import NotBinaryError, read_column, refuse
from gpumetrics.sklearn._curves import confusion_matrix_at_thresholds
from gpumetrics.sklearn._like import like_sklearn
from gpumetrics.sklearn._table import tabulate_one

_OF_COUNTS = vars(_agreement) | vars(_averaged) | vars(_summary)
# The true and the predicted label of tn, fp, fn and tp.
_CELLS = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])


@untraced
@like_sklearn
def metric_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric_func: Callable[..., Any],
    *,
    sample_weight: ArrayLike | None = None,
    metric_params: dict[str, Any] | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A metric at each distinct score, from the highest down.

    Args:
        metric_func: A function of the labels and predictions of 0 and 1. One of this module's, or
            its namesake in scikit-learn, reads only the counts. Any other reads all rows each time.
        metric_params: Its further arguments.

    Returns:
        The values, and the thresholds.

    >>> from gpumetrics.sklearn import recall_score
    >>> metric_at_thresholds([0, 1, 1], [0.4, 0.3, 0.8], recall_score)
    (array([0.5, 0.5, 1. ]), array([0.8, 0.4, 0.3]))
    """
    if not callable(metric_func):
        raise refuse("metric_func", metric_func, "a function")
    truth, options = read_column(y_true, "y_true"), dict(metric_params or {})
    if is_text(truth) or not set(tabulate_one(truth).labels) <= {0, 1}:
        raise NotBinaryError("y_true must hold 0 and 1, as the predictions do.")
    *cells, thresholds = confusion_matrix_at_thresholds(truth, y_score, sample_weight=sample_weight)
    module = str(getattr(metric_func, "__module__", ""))
    is_known = module.startswith(("sklearn.metrics.", "gpumetrics.sklearn."))
    if (
        is_known
        and (ours := _OF_COUNTS.get(metric_func.__name__))
        and "sample_weight" not in options
    ):
        # Each cell that has any rows stands for them as one row of their weight.
        tables = np.stack(
            cells, axis=1, dtype=float if sample_weight is not None else int, casting="unsafe"
        )
        values = [ours(*_CELLS[:, t > 0], sample_weight=t[t > 0], **options) for t in tables]
        return np.asarray(values), thresholds
    labels, scores = (widen(to_host(c)) for c in (truth, read_column(y_score, "y_score")))
    if sample_weight is not None:
        weights = widen(to_host(read_column(sample_weight, "sample_weight")))
        labels, scores, options["sample_weight"] = (
            c[weights > 0] for c in (labels, scores, weights)
        )
    values = [metric_func(labels, (scores >= at).astype(np.int32), **options) for at in thresholds]
    return np.asarray(values), thresholds
