"""The caller's labels, models and options, as a checked `Sample`."""

import math
from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpumetrics._backends.choice import BackendName, choose_backend
from gpumetrics._backends.protocol import Column, Rows
from gpumetrics._backends.rowwise import as_float64, dense_ranks, widened
from gpumetrics._inputs.arrays import Adopted, adopt
from gpumetrics._inputs.columns import as_numbers, is_text
from gpumetrics._inputs.faults import missing_scores_of
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.missing import find_missing, without
from gpumetrics._inputs.names import columns_of, is_named, plain_names, task_names
from gpumetrics._inputs.rows import Batch, NanPolicy
from gpumetrics._inputs.shapes import Axis, Layout
from gpumetrics._metrics.arrays import Array, check_total, on_host
from gpumetrics._metrics.thresholds import Thresholds, one_threshold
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
    """Checked `rows` for one or more models, with each row's frequency and cluster.

    With `hard`, the models are predictions coded like the labels. With `forgiving`, a model with
    missing scores goes into `failed` instead of raising. With `axis` there is one model, which may
    have tasks, and then any column may have an axis for those.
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
        axis: Axis = None,
    ) -> None:
        read = {name: adopt(scores, "y_score") for name, scores in models.items()}
        first = next(iter(read.values()))[0]
        self.backend = backend = choose_backend(first, options.backend)
        self.layout = layout = Layout(first.shape, axis)
        self.length, self.failed = layout.rows, list[Hashable]()
        for name, (scores, _) in read.items():
            if (length := Layout(scores.shape, axis).rows) != self.length:
                raise ValueError(
                    f"Model {name!r} has {length:,} rows, but the first has {self.length:,}. All "
                    "must score the same rows."
                )
        if hard or axis is not None:
            batches = [
                Batch(y_true, s, **vars(options), axis=axis, hard=hard) for s in models.values()
            ]
        else:  # the labels are read once for all models, beside scores that are all 0
            with backend.scope():
                zeros = backend.bring(np.zeros(self.length, np.uint8))
            batches = [Batch(y_true, adopt(zeros, "")[0], **vars(options))]
            for scores in filter(is_named, models.values()):
                task_names(scores, layout, y_true=y_true)
        each, self.names = [batch.settled(hard) for batch in batches], batches[0].names
        self.rows = each[0]
        """The labels, the weights, and the rows that count for all models, in `where`."""
        with backend.scope():
            self.frequency = None if frequency is None else self._read_frequency(frequency)
            if hard or axis is not None:
                self.models = {name: rows.scores for name, rows in zip(models, each, strict=True)}
                for rows in each[1:]:
                    self._drop(None if rows.where is None else ~backend.bring(rows.where))
            else:
                self.models = self._with_scores(read, options.nan_policy == "omit", forgiving)
            if self.frequency is not None:
                self.frequency = self._checked_frequency(self.frequency)
            self.clusters = None if clusters is None else self._read_clusters(clusters)

    def sample(self) -> Sample:
        """The rows that count, of a single task."""
        kept = self.rows.where
        with self.backend.scope():
            sample = self._of(None if kept is None else np.flatnonzero(kept))
        if sample.cluster_count == 1:
            raise one_cluster()
        return sample

    def sample_of(self, rows: Array) -> Sample:
        """Those of some rows that count."""
        with self.backend.scope():
            return self._of(rows if self.rows.where is None else rows[self.rows.where.take(rows)])

    def weighed_rows(self) -> Rows:
        """The first model's rows for the backend, each weighted by its mass."""
        masses = self.rows.weights
        if self.frequency is not None:
            with self.backend.scope(), np.errstate(invalid="ignore"):  # a dropped weight may be inf
                masses = self.frequency if masses is None else as_float64(masses) * self.frequency
        rows = replace(self.rows, scores=next(iter(self.models.values())), weights=masses)
        return self.backend.readable(rows.map(lambda column: adopt(column, "")[0]))

    def of_task(self, task: int) -> "Columns":
        def own(column: Column) -> Column:
            return column if column is None or len(column.shape) == 1 else column[task]

        one = copy(self)
        one.rows, one.frequency, one.clusters = (
            self.rows.task(task),
            own(self.frequency),
            own(self.clusters),
        )
        one.models = {name: own(scores) for name, scores in self.models.items()}
        if one.clusters is not None and self.layout.tasks:
            with self.backend.scope():
                one.clusters = dense_ranks(one.clusters)
        return one

    def _of(self, rows: Array | None) -> Sample:
        columns = self.rows.labels, self.rows.weights, self.frequency, self.clusters
        return Sample(self.backend, self.models, *columns, rows=rows)

    def _drop(self, rows: Array | None) -> None:
        if rows is not None and rows.any():
            self.rows.where = without(self.rows.where, rows)

    def _read_frequency(self, frequency: Any) -> Array:
        """As floats, with NaN for any that is missing. Rows of frequency 0 are dropped."""
        column, missing = adopt(frequency, "frequency")
        column = self.layout.align(as_numbers(column, "frequency"), "frequency")
        counts = as_float64(widened(self.backend.array(column), column.dtype))
        if missing is not None:
            counts = np.where(self.backend.bring(self.layout.align(missing, "")), np.nan, counts)
        self._drop(counts == 0)
        return counts

    def _checked_frequency(self, counts: Array) -> Array:
        """With 0 for the rows that do not count, whatever they had."""
        kept, weights = self.rows.where, self.rows.weights
        counts = counts if kept is None else np.where(kept, counts, 0.0)
        is_whole = (counts >= 0) & (counts == np.floor(counts)) & (counts < _MOST_ROWS)
        if bad := counts.size - int(np.count_nonzero(is_whole)):
            raise ValueError(
                f"frequency must say how many rows each stands for, but {bad:,} of its values are "
                "not whole numbers from 0 up. For a row's importance, pass sample_weight."
            )
        if (counts.sum(axis=-1) >= _MOST_ROWS).any():
            raise ValueError(f"frequency sums to more than the limit of {_MOST_ROWS:.0e} rows.")
        if weights is not None:
            with np.errstate(all="ignore"):
                check_total(float(np.where(counts > 0, counts * weights, 0).sum()))
        return counts

    def _read_clusters(self, clusters: Any) -> Array:
        """Each row's cluster, as a number."""
        (column, mask), layout = adopt(clusters, "clusters", exact=True), self.layout
        # `Groups` would bring every distinct key to the host, and there may be one for each row.
        is_on_device = not on_host(column) and not is_text(column)
        if is_on_device and find_missing(self.backend, column, mask) is None:
            column = layout.align(column, "clusters")
            return dense_ranks(self.backend.array(column), column.dtype).reshape(column.shape)
        shape = (self.length,)
        if mask is None and layout.tasks and len(column.shape) > len(layout.row_shape):
            column = layout.align(column, "clusters")  # each task has clusters of its own
            shape, clusters = column.shape, column.reshape((math.prod(column.shape),))
        rows = layout if len(shape) == 1 else math.prod(shape)
        groups = Groups(clusters, rows, choose_backend(column, None), "clusters", counting=True)
        return self.backend.bring(groups.numbers()).reshape(shape)

    def _with_scores(
        self, models: dict[Hashable, Adopted], omit: bool, forgiving: bool
    ) -> dict[Hashable, Column]:
        """Each model's scores, but for those that failed for lack of some.

        Under `omit`, a row that any model misses is dropped for all, to keep them paired.
        """
        found, total, present = {}, 0, self.rows.where
        rows = self.length if present is None else int(np.count_nonzero(present))
        for name, (scores, mask) in models.items():
            layout = Layout(scores.shape, None)
            scores = as_numbers(layout.align(scores, "y_score"), "y_score")
            mask = None if mask is None else layout.align(mask, "")
            missing = find_missing(self.backend, scores, mask, present)
            count = 0 if missing is None else int(np.count_nonzero(missing))
            if not count or (omit and not (forgiving and count == rows)):
                self._drop(missing)
                found[name] = scores
            else:
                self.failed.append(name)
                total += count
        if self.failed and not (forgiving and found):
            raise missing_scores_of(self.failed if len(models) > 1 else [], total)
        return found


def one_cluster() -> ValueError:
    return ValueError("clusters has one key. An interval needs at least two.")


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
        names = columns_of(models)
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
