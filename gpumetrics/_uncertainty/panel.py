"""Several models' scores on the same checked rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import BackendName, choose_backend
from gpumetrics._backends.cpu.backend import NUMPY
from gpumetrics._backends.protocol import Column, Rows
from gpumetrics._evaluate import confusion
from gpumetrics._inputs.arrays import Adopted, adopt
from gpumetrics._inputs.columns import as_numbers
from gpumetrics._inputs.faults import missing_scores_of
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.labels import are_positive, plain_label
from gpumetrics._inputs.rows import Batch, NanPolicy
from gpumetrics._inputs.shapes import Layout
from gpumetrics._metrics.areas import PRECISION, ROC, Area
from gpumetrics._metrics.arrays import Array, to_host
from gpumetrics._metrics.curve import Curve
from gpumetrics._metrics.outline import outline
from gpumetrics._metrics.thresholds import HARD, Thresholds, one_threshold
from gpumetrics._metrics.tuning import OperatingPoint
from gpumetrics._metrics.windows import WindowedCurve

# An outline for resampling has about six times so many points.
OUTLINE_STEPS = 48


@dataclass
class RowOptions:
    sample_weight: Any
    pos_label: Any
    where: Any
    nan_policy: NanPolicy
    backend: BackendName


class Sketch(NamedTuple):
    """A curve's outline, and the exact areas under the whole of it."""

    curve: Curve
    areas: dict[Area, float]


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
        self.backend_name = options.backend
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
        self._kept = rows = None if kept.all() else np.flatnonzero(kept)
        self._given = Rows(positive, None, weights, None if rows is None else kept)
        self.positive: Array = positive if rows is None else positive[rows]
        self.weights: Array | None = weights if rows is None or weights is None else weights[rows]
        self.clusters: Array | None = None
        """Each row's cluster, numbered from 0."""
        self.units = len(self.positive)
        """How many things a bootstrap draws from: clusters, or else rows."""
        if clusters is not None:
            numbers = Groups(clusters, length, NUMPY, "clusters").numbers()[kept]
            is_present = np.bincount(numbers) > 0
            self.clusters, self.units = (is_present.cumsum() - 1)[numbers], int(is_present.sum())
            if self.units == 1:
                raise ValueError("clusters has one key. A cluster bootstrap needs at least two.")
        self._last_curve: dict[Hashable, WindowedCurve] = {}
        self._sketches: dict[Hashable, Sketch] = {}

    @property
    def is_plain(self) -> bool:
        return self.weights is None and self.clusters is None

    def rows(self, name: Hashable) -> Rows:
        """One model's rows, which are all good."""
        scores = self._models[name][0]
        scores = to_host(scores) if self.backend is NUMPY else scores
        if self._kept is not None:
            with self.backend.scope():
                taken = self.backend.array(scores).take(self.backend.bring(self._kept))
            scores = adopt(taken, "")[0].view(scores.dtype)
        return Rows(self.positive, scores, self.weights)

    def given_rows(self, name: Hashable) -> Rows:
        """The same as the caller gave them, with `where` for those that count."""
        return replace(self._given, scores=self._models[name][0])

    def curve(self, name: Hashable) -> WindowedCurve:
        """Only the last model's is kept."""
        if name not in self._last_curve:
            self.forget_curve()
            self._last_curve[name] = self.backend.windowed_curve(self.rows(name), Audit())
        return self._last_curve[name]

    def forget_curve(self) -> None:
        self._last_curve.clear()

    def sketch(self, name: Hashable) -> Sketch:
        if name not in self._sketches:
            curve = self.curve(name)
            exact: dict[Area, float] = {area: curve._area(area) for area in (ROC, PRECISION)}
            self._sketches[name] = Sketch(outline(curve, OUTLINE_STEPS), exact)
        return self._sketches[name]

    def flags(self, name: Hashable, threshold: Thresholds) -> Array:
        """One model's decisions, on the host."""
        decisions = self.backend.binarize(self.rows(name).scores, threshold, Audit())
        with self.backend.scope():
            return to_host(decisions)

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
    counted = rows.counted()
    kept = (labels == labels) & (True if counted is None else counted)
    return labels == rows.positive, weights, kept
