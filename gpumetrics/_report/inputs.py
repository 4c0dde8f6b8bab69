"""The caller's models, as columns in which a higher score is always more positive."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpumetrics._backends.protocol import Backend, Column
from gpumetrics._backends.rowwise import widened
from gpumetrics._inputs.arrays import adopt
from gpumetrics._inputs.columns import is_text
from gpumetrics._metrics.arrays import Array
from gpumetrics._uncertainty.reading import Columns, RowOptions, named_models
from gpumetrics._uncertainty.sample import Sample

MOST_MODELS = 100
_RARE = 0.02


def by_name(y_true: Any, models: Any, axis: int | None, default: str) -> dict[Hashable, Any]:
    """From None, one model, a mapping, a data frame or a matrix."""
    if models is None:
        return {}
    is_table = isinstance(models, Mapping) or hasattr(models, "columns")
    if not is_table and axis is None and not _is_matrix_of_models(y_true, models):
        return {getattr(models, "name", None) or default: models}
    return named_models(models, -1 if axis is None else axis)


def reversed_models(lower_is_positive: Any, names: list[Hashable]) -> list[Hashable]:
    if isinstance(lower_is_positive, bool):
        return names if lower_is_positive else []
    is_one = isinstance(lower_is_positive, str) or not isinstance(lower_is_positive, Collection)
    chosen = [lower_is_positive] if is_one else list(lower_is_positive)
    if unknown := [name for name in chosen if name not in names]:
        raise ValueError(f"lower_is_positive names {unknown[0]!r}, but the scores are {names}.")
    return chosen


def read_columns(
    y_true: Any,
    scores: dict[Hashable, Any],
    predictions: dict[Hashable, Any],
    negated: Collection[Hashable],
    options: RowOptions,
    clusters: Any = None,
    frequency: Any = None,
) -> Columns:
    """Predictions become scores of 0 and 1."""
    if (count := len(scores) + len(predictions)) > MOST_MODELS:
        raise ValueError(
            f"A report takes up to {MOST_MODELS} models, not {count:,}. Use select to pick from a "
            "sweep."
        )
    if shared := [name for name in scores if name in predictions]:
        raise ValueError(f"{shared[0]!r} names both scores and predictions. Rename one.")
    if predictions:
        decisions = Columns(y_true, predictions, options, hard=True)
        scores, options = scores | decisions.models, replace(options, where=decisions.rows.where)
    columns = Columns(y_true, scores, options, clusters, frequency)
    for name in set(negated) & set(scores):
        columns.models[name] = _negated(columns.backend, columns.models[name])
    return columns


def has_rare_positives(sample: Sample) -> bool:
    """Then all that matters would lie along the edge of a linear axis."""
    return bool(sample.totals[1] < _RARE * sample.totals.sum())


def values_of(backend: Backend, column: Column) -> Array:
    """An array to compute with, inside the backend's scope."""
    return widened(backend.array(column), column.dtype)


def class_names(y_true: Any, pos_label: Any) -> tuple[str, str] | None:
    if pos_label is None:
        return None
    labels = adopt(y_true, "y_true")[0]
    others = set(map(str, labels.names)) - {str(pos_label)} if is_text(labels) else set()
    return str(pos_label), others.pop() if len(others) == 1 else f"not {pos_label}"


def _negated(backend: Backend, column: Column) -> Column:
    with backend.scope():
        values = values_of(backend, column)
        if values.dtype.kind != "f" and len(values):
            fits = max(int(values.max()), -int(values.min())) <= np.iinfo(np.int64).max
            values = values.astype(np.int64 if fits else np.float64)
        return adopt(0 - values, "y_score")[0]


def _is_matrix_of_models(y_true: Any, models: Any) -> bool:
    """Not, say, the two columns of predict_proba, which the usual message then explains."""
    shape = adopt(models, "y_score")[0].shape
    return len(shape) == 2 and shape[1] == math.prod(adopt(y_true, "y_true")[0].shape) > 1
