"""Several models' scores on the same checked rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import BackendName, choose_backend
from gpumetrics._backends.cpu.backend import NUMPY
from gpumetrics._backends.protocol import Column
from gpumetrics._evaluate import confusion
from gpumetrics._inputs.arrays import Adopted, adopt
from gpumetrics._inputs.columns import as_numbers
from gpumetrics._inputs.faults import missing_scores_of
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.labels import are_positive, plain_label
from gpumetrics._inputs.rows import Batch, NanPolicy
from gpumetrics._inputs.shapes import Layout
from gpumetrics._metrics.arrays import Array, to_host
from gpumetrics._metrics.thresholds import HARD, Thresholds
from gpumetrics._metrics.tuning import OperatingPoint
from gpumetrics._uncertainty.question import Question
from gpumetrics._uncertainty.ranked import Ranked


@dataclass
class RowOptions:
    sample_weight: Any
    pos_label: Any
    where: Any
    nan_policy: NanPolicy
    backend: BackendName


class Panel:
    """Labels, weights and clusters are on the host, and hold only the rows that count.

    With `hard`, the models are predictions coded like the labels. With `forgiving`, a model with
    missing scores goes into `failed` instead of raising.
    """

    def __init__(
        self,
        y_true: Any,
        models: dict[Hashable, Any],
        options: RowOptions,
        clusters: Any,
        hard: bool = False,
        forgiving: bool = False,
    ) -> None:
        if hard:
            for predictions in models.values():
                confusion(y_true, predictions, **vars(options))
        self._models = {name: _read(scores, hard, options) for name, scores in models.items()}
        first = next(iter(self._models.values()))[0]
        self.backend = choose_backend(first, options.backend)
        (length,) = first.shape
        for name, (scores, _) in self._models.items():
            if scores.shape != first.shape:
                raise ValueError(
                    f"Model {name!r} has {scores.shape[0]:,} rows, but the first has {length:,}. "
                    "All must score the same rows."
                )

        positive, weights, kept = _read_labels(y_true, length, options)
        self.failed = self._drop_missing(kept, options.nan_policy == "omit", forgiving)
        self.names = [name for name in self._models if name not in self.failed]
        rows = np.flatnonzero(kept)
        self.positive: Array = positive[rows]
        self.weights: Array | None = None if weights is None else weights[rows].astype(np.float64)
        self.clusters: Array | None = None
        """Each row's cluster, numbered from 0."""
        self.units = len(rows)
        """How many things a bootstrap draws from: clusters, or else rows."""
        if clusters is not None:
            numbers = Groups(clusters, length, NUMPY, "clusters").numbers()[rows]
            distinct, self.clusters = np.unique(numbers, return_inverse=True)
            self.units = len(distinct)
            if self.units == 1:
                raise ValueError("clusters has one key. A cluster bootstrap needs at least two.")
        with self.backend.scope():
            self._rows, self._positive = map(self.backend.bring, (rows, self.positive))

    @property
    def is_plain(self) -> bool:
        return self.weights is None and self.clusters is None

    def rank(self, name: Hashable) -> Ranked:
        """Sort one model's rows, on the backend."""
        scores = self._models[name][0]
        with self.backend.scope():
            bits = self.backend.array(scores).take(self._rows)
            row_keys = keys.encode(bits, scores.dtype)
            return Ranked.of(self.backend, row_keys, scores.dtype, self._positive)

    def rank_for(self, name: Hashable, question: Question, threshold: Thresholds) -> Ranked:
        """The same, with only the points that the question needs."""
        model = self.rank(name)
        with self.backend.scope():
            if question.area:
                return model.corners(merge_positives=question.metric == "roc_auc")
            return model.at_point(model.point_at(threshold))

    def all_rows(self) -> Array:
        """Inside the backend's scope: the rows' own masses, as a matrix of one row."""
        masses = np.ones(len(self.positive), np.uint8) if self.weights is None else self.weights
        return self.backend.bring(masses[None])

    def flags(self, name: Hashable, threshold: Thresholds) -> Array:
        """One model's decisions, on the host."""
        scores = self._models[name][0]
        scores = to_host(scores) if self.backend is NUMPY else scores
        decisions = self.backend.binarize(scores, threshold, Audit())
        with self.backend.scope():
            return to_host(decisions.take(self._rows))

    def _drop_missing(self, kept: Array, omit: bool, forgiving: bool) -> list[Hashable]:
        """Under `omit`, a row that any model misses is dropped for all, to keep them paired."""
        failed, count, present = [], 0, kept.copy()
        for name, (scores, mask) in self._models.items():
            missing = present & (self._is_nan(scores) | (False if mask is None else mask))
            if not missing.any():
                continue
            if omit and not (forgiving and (missing == present).all()):
                kept &= ~missing
            else:
                failed.append(name)
                count += int(np.count_nonzero(missing))
        if failed and (not forgiving or len(failed) == len(self._models)):
            raise missing_scores_of(failed if len(self._models) > 1 else [], count)
        return failed

    def _is_nan(self, scores: Column) -> Array:
        if not keys.is_float(scores.dtype):
            return False
        with self.backend.scope():
            return to_host(keys.is_missing(self.backend.array(scores), scores.dtype))


def named_models(models: Any, axis: int) -> dict[Hashable, Any]:
    """From a mapping, a data frame or a matrix."""
    if isinstance(models, Mapping):
        named = dict(models)
    elif hasattr(models, "columns"):
        names = list(getattr(models, "column_names", models.columns))
        named = {name: models[name] for name in names}
        if len(named) < len(names):
            raise ValueError("models has two columns of one name. Rename them.")
    else:
        matrix, missing = adopt(models, "models")
        if len(matrix.shape) != 2:
            raise ValueError(
                f"models must be a mapping, a data frame or a matrix, but has shape {matrix.shape}."
            )
        layout = Layout(matrix.shape, axis)
        if missing is not None:
            matrix = np.ma.array(matrix, mask=missing)
        matrix = layout.align(matrix, "models")
        named = {index: matrix[index] for index in range(matrix.shape[0])}
    if not named:
        raise ValueError("models is empty. Pass at least one model's scores.")
    return named


def thresholds_by_model(
    threshold: Any, names: list[Hashable], wanted: list[Hashable]
) -> dict[Hashable, Thresholds]:
    """From one threshold for all, a mapping, or a point that was tuned on the same matrix."""
    if isinstance(threshold, OperatingPoint) and threshold.counts.shape:
        threshold = dict(zip(names, threshold._paired_with((len(names),), None), strict=True))
    if not isinstance(threshold, Mapping):
        threshold = dict.fromkeys(names, threshold)
    if absent := [name for name in wanted if name not in threshold]:
        raise ValueError(f"threshold has no entry for model {absent[0]!r}. Give every model one.")
    return {name: one_threshold(threshold[name]) for name in wanted}


def one_threshold(threshold: Any) -> Thresholds:
    read = Thresholds(threshold)
    if not read.is_scalar:
        raise TypeError("threshold must be one number for each model here, not a sequence.")
    return read


def _read(scores: Any, hard: bool, options: RowOptions) -> Adopted:
    column, missing = adopt(scores, "y_score")
    layout = Layout(column.shape, None)
    column = layout.align(column, "y_score")
    missing = None if missing is None else layout.align(missing, "")
    if hard:
        if keys.is_float(column.dtype):
            missing = keys.is_missing(to_host(column)) | (False if missing is None else missing)
        column = are_positive(
            column, 1 if options.pos_label is None else plain_label(options.pos_label)
        )
    return as_numbers(column, "y_score"), missing


def _read_labels(
    y_true: Any, length: int, options: RowOptions
) -> tuple[Array, Array | None, Array]:
    """Which rows are positive, their weights, and which count."""
    no_scores = np.zeros(length, np.uint8)
    batch = Batch(y_true, no_scores, **vars(replace(options, backend="numpy")))
    rows = batch.rows
    NUMPY.count(rows, HARD, batch.audit)
    batch.check()
    labels = keys.widen(rows.labels)
    weights = None if rows.weights is None else keys.widen(rows.weights)
    kept = labels == labels
    kept &= True if rows.where is None else rows.where
    kept &= True if weights is None else weights != 0
    return labels == rows.positive, weights, kept
