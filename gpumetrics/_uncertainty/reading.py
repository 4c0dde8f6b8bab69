"""The caller's labels, models and options, as a checked `Sample`."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpumetrics._backends.choice import BackendName, choose_backend
from gpumetrics._backends.protocol import Column
from gpumetrics._backends.rowwise import as_float64, dense_ranks, widened
from gpumetrics._evaluate import confusion
from gpumetrics._inputs.arrays import Adopted, adopt
from gpumetrics._inputs.columns import as_numbers, is_text
from gpumetrics._inputs.faults import missing_scores_of
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.labels import are_positive, plain_label
from gpumetrics._inputs.missing import find_missing, without
from gpumetrics._inputs.names import plain_names
from gpumetrics._inputs.rows import Batch, NanPolicy
from gpumetrics._inputs.shapes import Axis, Layout
from gpumetrics._metrics.arrays import Array, check_total, on_host
from gpumetrics._metrics.thresholds import HARD, Thresholds, one_threshold
from gpumetrics._metrics.tuning import OperatingPoint, paired_thresholds
from gpumetrics._uncertainty.sample import Sample

# Up to here, float64 sums count rows exactly.
_MOST_ROWS = 1 << 53


@dataclass
class RowOptions:
    """The options that every function takes to say what the rows are."""

    sample_weight: Any
    pos_label: Any
    where: Any
    nan_policy: NanPolicy
    backend: BackendName


class Columns:
    """All the rows as given, on the backend, and which of them count.

    With `hard`, the models are predictions coded like the labels. With `forgiving`, a model with
    missing scores goes into `failed` instead of raising.
    """

    def __init__(
        self,
        y_true: Any,
        models: dict[Hashable, Any],
        options: RowOptions,
        clusters: Any = None,
        frequency: Any = None,
        hard: bool = False,
        forgiving: bool = False,
    ) -> None:
        for predictions in models.values() if hard else ():  # only for its checks
            confusion(y_true, predictions, **vars(options))
        read = {name: _read_model(scores, hard) for name, scores in models.items()}
        first = next(iter(read.values()))[0]
        self.backend = backend = choose_backend(first, options.backend)
        (self.length,) = first.shape
        for name, (scores, _) in read.items():
            if scores.shape != first.shape:
                raise ValueError(
                    f"Model {name!r} has {scores.shape[0]:,} rows, but the first has "
                    f"{self.length:,}. All must score the same rows."
                )
        with backend.scope():
            self.kept: Array | None = None
            """None if all count."""
            labels = self._read_labels(y_true, options)
            self.frequency = None if frequency is None else self._read_frequency(frequency)
            self.failed = self._drop_missing(labels, read, options.nan_policy == "omit", forgiving)
            if self.frequency is not None:
                self.frequency = self._checked_frequency(self.frequency)
            self.clusters = None if clusters is None else self._read_clusters(clusters)
            self.models = {
                name: scores for name, (scores, _) in read.items() if name not in self.failed
            }
            if hard:
                label = 1 if options.pos_label is None else plain_label(options.pos_label)
                self.models = {
                    name: self._decisions(column, label) for name, column in self.models.items()
                }

    def sample(self) -> Sample:
        """The rows that count."""
        with self.backend.scope():
            sample = self._of(None if self.kept is None else np.flatnonzero(self.kept))
        if sample.cluster_count == 1:
            raise ValueError("clusters has one key. An interval needs at least two.")
        return sample

    def by_group(self, groups: Groups | None) -> Iterator[tuple[int, Sample]]:
        """Each group's number and rows. Without groups, all are in one."""
        if groups is None:
            yield 0, self.sample()
            return
        for number, rows in enumerate(groups.members()):
            with self.backend.scope():
                kept = rows if self.kept is None else rows[self.kept.take(rows)]
            yield number, self._of(kept)

    def _of(self, rows: Array | None) -> Sample:
        columns = self.positive, self.weights, self.frequency, self.clusters
        return Sample(self.backend, self.models, *columns, rows=rows)

    def _values(self, column: Column) -> Array:
        return widened(self.backend.array(column), column.dtype)

    def _keep(self, rows: Array) -> None:
        if not rows.all():
            self.kept = rows if self.kept is None else self.kept & rows

    def _read_labels(self, y_true: Any, options: RowOptions) -> Column:
        """Check the labels, weights and `where`, by counting them beside scores that are all 0."""
        batch = Batch(y_true, self.backend.bring(np.zeros(self.length, np.uint8)), **vars(options))
        rows = batch.rows
        table = batch.evaluate(self.backend.count, HARD)
        HARD.counts(table)  # refuses weights whose sum overflows
        labels = self._values(rows.labels)
        self.positive: Array = (
            labels if _is_true(labels, rows.positive) else labels == rows.positive
        )
        self.weights: Array | None = None if rows.weights is None else self._values(rows.weights)
        if rows.where is not None:
            self._keep(self.backend.array(rows.where))
        if self.weights is not None and not float(self.weights.min() if self.length else 1) > 0:
            self._keep(as_float64(self.weights) != 0)
        return rows.labels

    def _read_frequency(self, frequency: Any) -> Array:
        """As floats, with NaN for any that is missing. Rows of frequency 0 are dropped."""
        column, missing = adopt(frequency, "frequency")
        column = Layout((self.length,), None).align(as_numbers(column, "frequency"), "frequency")
        counts = as_float64(self._values(column))
        if missing is not None:
            counts = np.where(self.backend.bring(missing.reshape(-1)), np.nan, counts)
        self._keep(counts != 0)
        return counts

    def _checked_frequency(self, counts: Array) -> Array:
        """With 0 for the rows that do not count, whatever they had."""
        counts = counts if self.kept is None else np.where(self.kept, counts, 0.0)
        is_whole = (counts >= 0) & (counts == np.floor(counts)) & (counts < _MOST_ROWS)
        if bad := self.length - int(np.count_nonzero(is_whole)):
            raise ValueError(
                f"frequency must say how many rows each stands for, but {bad:,} of its values are "
                "not whole numbers from 0 up. For a row's importance, pass sample_weight."
            )
        if float(counts.sum()) >= _MOST_ROWS:
            raise ValueError(f"frequency sums to more than the limit of {_MOST_ROWS:.0e} rows.")
        if self.weights is not None:
            with np.errstate(all="ignore"):
                check_total(float(np.where(counts > 0, counts * self.weights, 0).sum()))
        return counts

    def _read_clusters(self, clusters: Any) -> Array:
        """Each row's cluster, as a number."""
        column, mask = adopt(clusters, "clusters")
        # `Groups` would bring every distinct key to the host, and there may be one for each row.
        if not on_host(column) and not is_text(column):
            column = Layout((self.length,), None).align(column, "clusters")
            if find_missing(self.backend, column, mask) is None:  # or `Groups` has the error
                return dense_ranks(self.backend.array(column), column.dtype)
        groups = Groups(clusters, self.length, choose_backend(column, None), "clusters")
        return self.backend.bring(groups.numbers())

    def _decisions(self, predictions: Column, label: Any) -> Column:
        if is_text(predictions):
            return are_positive(predictions, label).view(np.uint8)
        return adopt((self._values(predictions) == label).view(np.uint8), "")[0]

    def _drop_missing(
        self, labels: Column, models: dict[Hashable, Adopted], omit: bool, forgiving: bool
    ) -> list[Hashable]:
        """Drop the rows that lack a label or a score, and return the models that failed.

        Under `omit`, a row that any model misses is dropped for all, to keep them paired. Without
        it, a missing label has already raised.
        """
        self.kept = without(self.kept, find_missing(self.backend, labels))
        failed, total, present = [], 0, self.kept
        rows = self.length if present is None else int(np.count_nonzero(present))
        for name, model in models.items():
            missing = find_missing(self.backend, *model, present)
            if missing is None:
                continue
            count = int(np.count_nonzero(missing))
            if omit and not (forgiving and count == rows):
                self.kept = without(self.kept, missing)
            else:
                failed.append(name)
                total += count
        if failed and (not forgiving or len(failed) == len(models)):
            raise missing_scores_of(failed if len(models) > 1 else [], total)
        return failed


def _is_true(labels: Array, positive: Any) -> bool:
    """Whether the labels already say which rows are positive."""
    return bool(labels.dtype == bool and positive == 1)


def _read_model(scores: Any, hard: bool) -> Adopted:
    column, missing = adopt(scores, "y_score")
    layout = Layout(column.shape, None)
    column = layout.align(column, "y_score")
    missing = None if missing is None else layout.align(missing, "")
    return column if hard else as_numbers(column, "y_score"), missing


def tasks_of(
    y_true: Any, y_score: Any, options: RowOptions, axis: Axis, hard: bool, *extras: tuple[str, Any]
) -> tuple[Layout, Iterator[Columns]]:
    """Where the rows and the tasks lie, and each task's columns.

    The `extras` are the clusters and the frequencies, by name.
    """
    # This refuses any fault in the usual words.
    confusion(y_true, y_score, None if hard else 1, **vars(options), axis=axis)
    batch = Batch(y_true, y_score, **vars(options), axis=axis, hard=hard)
    layout, rows = Layout(adopt(y_score, "y_score")[0].shape, axis), batch.rows

    def aligned(name: str, values: Any) -> Column:
        column, missing = adopt(values, name)
        if missing is not None:
            raise ValueError(f"{name} has {np.count_nonzero(missing):,} missing. Fill them.")
        return layout.align(column, name)

    others = [None if values is None else aligned(name, values) for name, values in extras]

    def of_task(task: int) -> Columns:
        task_rows = rows.task(task)
        label = task_rows.positive if task_rows.declared else None
        settled = replace(
            options, sample_weight=task_rows.weights, pos_label=label, where=task_rows.where
        )
        clusters, frequency = (c if c is None or len(c.shape) == 1 else c[task] for c in others)
        return Columns(task_rows.labels, {0: task_rows.scores}, settled, clusters, frequency, hard)

    return layout, map(of_task, range(int(np.prod(batch.tasks))))


def refuse_beside_summary(summary: object, options: RowOptions, **others: Any) -> None:
    """`Counts` and a `Curve` stand for the rows, and so take no option that describes rows."""
    given = others | {
        name: getattr(options, name) for name in ("sample_weight", "pos_label", "where")
    }
    if names := [name for name, value in given.items() if value is not None]:
        raise ValueError(
            f"{type(summary).__name__} took the place of the rows, so {names[0]} cannot apply. "
            "Leave it out, or pass the labels and the scores."
        )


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
        threshold = dict(
            zip(
                names,
                paired_thresholds(threshold, (len(names),), None, {"tasks": plain_names(names)}),
                strict=True,
            )
        )
    if not isinstance(threshold, Mapping):
        threshold = dict.fromkeys(names, threshold)
    if absent := [name for name in wanted if name not in threshold]:
        raise ValueError(f"threshold has no entry for model {absent[0]!r}. Give every model one.")
    return {name: one_threshold(threshold[name]) for name in wanted}
