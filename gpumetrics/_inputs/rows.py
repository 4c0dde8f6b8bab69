"""The caller's arguments as `Rows` for a backend."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import BackendName, choose_backend, host_backend
from gpumetrics._backends.keys import NUMERIC
from gpumetrics._backends.protocol import Backend, Column, Rows
from gpumetrics._backends.rowwise import as_float64, widened
from gpumetrics._inputs.arrays import adopt
from gpumetrics._inputs.columns import SCORES, as_numbers, is_text, read_weights, read_where
from gpumetrics._inputs.faults import count_shared_once, name_models, raise_on_faults
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.labels import checked_codes, encode_on_host, plain_label
from gpumetrics._inputs.missing import find_missing, without
from gpumetrics._inputs.names import is_named, key_names, task_names
from gpumetrics._inputs.shapes import Axis, Layout
from gpumetrics._metrics.arrays import Array, Result
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.names import Names
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.thresholds import HARD, PREDICTIONS

NanPolicy: TypeAlias = Literal["raise", "omit"]


class RowArguments(TypedDict, total=False):
    """The options of most functions that do not bear on the type of the result."""

    sample_weight: ArrayLike | None
    pos_label: Any
    where: ArrayLike | None
    nan_policy: NanPolicy
    backend: BackendName


def check_nan_policy(nan_policy: NanPolicy) -> None:
    if nan_policy != "raise" and nan_policy != "omit":
        raise ValueError(f"nan_policy must be 'raise' or 'omit', not {nan_policy!r}.")


class Batch:
    """Rows with sound shapes and types, their tasks and groups, and the backend for them.

    The backend checks their values as it works, and `evaluate` raises if it found any bad.

    With `hard`, the scores are predictions coded like the labels. With `counting`, the rows will
    only be counted, so they may come in any order and in runs.
    """

    tasks: tuple[int, ...] = ()
    keys: Array | None = None
    """The groups' keys, ascending."""
    names: Names = {}  # noqa: RUF012  (it is replaced, and never changed)
    layout: Layout | None = None
    host_audit: Audit | None = None
    """What was wrong with rows that the backend will not see."""
    _pos_label: Any = None
    _tasks_missing_scores: tuple[int, ...] = ()

    def __init__(
        self,
        y_true: Any,
        y_score: Any,
        sample_weight: Any,
        pos_label: Any,
        where: Any,
        nan_policy: NanPolicy,
        backend: BackendName,
        axis: Axis = None,
        hard: bool = False,
        counting: bool = False,
        groups: Any = None,
    ) -> None:
        self.omits_missing = nan_policy == "omit"
        labels, no_label = adopt(y_true, "y_true")
        scores, no_score = adopt(y_score, "y_score")
        self.rows = rows = Rows(labels, scores)
        self.backend: Backend = choose_backend(scores, backend)
        if nan_policy != "raise":
            check_nan_policy(nan_policy)

        # Two plain columns, the usual case, need nothing more, and a small call is all overhead.
        if (
            sample_weight is where is pos_label is axis is groups is no_label is no_score is None
            and not hard
            and (labels.dtype in NUMERIC and scores.dtype in SCORES)
            and (len(scores.shape) == 1 and labels.shape == scores.shape)
        ):
            if type(y_true) is type(y_score) is np.ndarray:
                return
            if not is_named(y_score):
                if not (type(labels) is type(scores) is np.ndarray):
                    self.rows = self.backend.readable(rows)
                return

        if not hard:
            rows.scores = as_numbers(scores, "y_score")
        if sample_weight is not None:
            rows.weights = read_weights(sample_weight)
        if where is not None:
            rows.where = read_where(where)
        if pos_label is not None:
            rows.positive = self._pos_label = plain_label(pos_label)
            rows.declared = True
        self.layout = Layout(scores.shape, axis)
        if any(map(is_named, (y_score, y_true, sample_weight, where))):
            self.names = task_names(
                y_score, self.layout, y_true=y_true, sample_weight=sample_weight, where=where
            )
        is_numeric = not (is_text(labels) or is_text(scores))
        if counting and is_numeric and groups is no_label is no_score is None:
            others = (c for c in (labels, rows.weights, rows.where) if c is not None)
            self.layout.avoid_copies([scores, *others])
        no_label, no_score = self._align(self.layout, no_label, no_score)
        rows.labels = checked_codes(rows.labels, no_label, self._pos_label, "y_true")
        if hard:
            rows.scores = self._checked_predictions(no_score)
        if (
            is_text(rows.labels)
            or is_text(rows.scores)
            or no_label is not None
            or no_score is not None
        ):
            self._settle_on_host(no_label, no_score, hard)
        self.rows = self.backend.readable(rows)
        if groups is not None:
            self.names = self.names | key_names(groups)
            self.divide(Groups(groups, self.layout, self.backend, counting=counting))

    @classmethod
    def checked(
        cls, backend: Backend, rows: Rows, tasks: tuple[int, ...], keys: Array | None, names: Names
    ) -> "Batch":
        """A batch of rows that have passed their audit already."""
        self = object.__new__(cls)
        self.backend, self.rows, self.omits_missing = backend, rows, True
        self.tasks, self.keys, self.names = tasks, keys, names
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the results: the tasks', and then the groups'."""
        return self.tasks if self.keys is None else (*self.tasks, len(self.keys))

    def divide(self, groups: Groups) -> None:
        self.rows.groups, self.keys = groups.grouping, groups.keys

    def pooled_rows(self) -> Rows:
        """All tasks' and groups' rows as those of one segment."""
        rows, shape = replace(self.rows, groups=None), self.rows.scores.shape

        def pooled(column: Column) -> Column:
            if column.shape == shape:
                return column.reshape((math.prod(shape),))
            with self.backend.scope():
                repeated = np.tile(self.backend.array(column), shape[0])
            return adopt(repeated, "")[0].view(column.dtype)

        return rows.map(pooled) if rows.tasks else rows

    def evaluate(self, method: Callable[..., Result], *options: Any) -> Result:
        """Call a method of the backend on the rows, and raise if it found any bad."""
        audit, rows = self._new_audit(), self.rows
        if len(rows.scores.shape) == 1:
            result = method(rows, *options, audit)
        else:
            result = self._by_slices(method, rows, options, audit)
        culprits = ""
        if self.tasks:
            labels, weights = (
                c is not None and len(c.shape) == 1 for c in (rows.labels, rows.weights)
            )
            count_shared_once(audit, math.prod(self.tasks), labels, weights)
            culprits = name_models(set(self._tasks_missing_scores), self.tasks)
        raise_on_faults(audit, self._pos_label, self.omits_missing, culprits)
        return result

    def settled(self, hard: bool = False) -> Rows:
        """Raise on any fault. The rows then have the backend's own arrays, but for the scores.

        Their labels are bools, `where` holds just the rows that count, and with `hard` the scores
        are decisions of 0 and 1.
        """
        backend, rows, bins = self.backend, self.rows, PREDICTIONS if hard else HARD
        if 0 not in self.tasks:
            bins.counts(self.evaluate(backend.count, bins))  # which refuses too large a sum

        def values(column: Column) -> Array:
            return None if column is None else widened(backend.array(column), column.dtype)

        def is_positive(column: Column) -> Array:
            codes = values(column)
            return codes if codes.dtype == bool and rows.positive == 1 else codes == rows.positive

        with backend.scope():
            weights, kept = values(rows.weights), values(rows.where)
            if weights is not None and weights.size and not float(weights.min()) > 0:
                kept = without(kept, as_float64(weights) == 0)
            for column in (rows.labels, rows.scores) if self.omits_missing else ():
                kept = without(kept, find_missing(backend, column, kept=kept))
            scores = adopt(is_positive(rows.scores).view(np.uint8), "")[0] if hard else rows.scores
            kept = None if kept is None or kept.all() else kept
            return Rows(is_positive(rows.labels), scores, weights, kept, groups=rows.groups)

    def audited(self, method: Callable[..., Result], *options: Any) -> tuple[Result, Audit]:
        """Like `evaluate`, for a caller who raises later or in other words."""
        audit = self._new_audit()
        return method(self.rows, *options, audit), audit

    def _by_slices(
        self, method: Callable[..., Any], rows: Rows, options: tuple[Any, ...], audit: Audit
    ) -> Any:
        """Give the backend some tasks at a time, so that all need not fit in its memory."""
        count, *others = rows.scores.shape
        step = max(self.backend.most_cells // max(math.prod(others), 1), 1)
        parts, each = [], rows.segments[0] // count
        for first in range(0, count, step):
            some, missing_before = rows.task(slice(first, first + step)), audit.missing_scores
            segments = slice(first * each, (first + step) * each)
            own = (o.of_segments(segments) if isinstance(o, Bins) else o for o in options)
            parts.append(method(some, *own, audit))
            if audit.missing_scores > missing_before and not self.omits_missing:
                missing = find_missing(host_backend(), some.scores, kept=some.counted())
                assert missing is not None
                culprits = first + np.flatnonzero(missing.reshape(len(missing), -1).any(axis=1))
                self._tasks_missing_scores += tuple(culprits.tolist())
        if len(parts) == 1:
            return parts[0]
        return BestPoints.joined(parts) if isinstance(parts[0], tuple) else np.concatenate(parts)

    def _new_audit(self) -> Audit:
        return Audit() if self.host_audit is None else copy(self.host_audit)

    def _align(self, layout: Layout, *missing: Array | None) -> list[Array | None]:
        rows = self.rows
        self.tasks = layout.tasks
        rows.scores = layout.align(rows.scores, "y_score")
        rows.labels = layout.align(rows.labels, "y_true")
        if rows.weights is not None:
            rows.weights = layout.align(rows.weights, "sample_weight")
        if rows.where is not None:
            rows.where = layout.align(rows.where, "where")
        return [None if mask is None else layout.align(mask, "") for mask in missing]

    def _checked_predictions(self, missing: Array | None) -> Column:
        try:
            return checked_codes(self.rows.scores, missing, self._pos_label, "y_score")
        except ValueError as error:
            raise ValueError(
                "Without a threshold, y_score must hold predictions coded like the labels. "
                f"If it holds scores, pass threshold. {error}"
            ) from None

    def _settle_on_host(self, no_label: Array | None, no_score: Array | None, hard: bool) -> None:
        """Do what no backend can: drop the rows that a mask calls missing, and read text."""
        rows = self.rows
        audit = self.host_audit = Audit()
        counted = rows.counted()
        # A backend finds the NaN scores of plain text labels soon enough, if only to raise.
        is_plain = is_text(rows.labels) and is_text(rows.scores) == hard and not self.omits_missing
        if no_label is not None or no_score is not None or not is_plain:
            counted = self._drop_missing(counted, no_label, no_score, audit)
        rows.where = None if counted is None or counted.all() else counted
        if is_text(rows.labels) or is_text(rows.scores):
            rows.positive = 1
            rows.labels, audit.labels = encode_on_host(rows.labels, self._pos_label, rows.where)
            if hard:
                rows.scores, audit.predictions = encode_on_host(
                    rows.scores, self._pos_label, rows.where
                )

    def _drop_missing(
        self, counted: Array | None, no_label: Array | None, no_score: Array | None, audit: Audit
    ) -> Array | None:
        rows, shape = self.rows, self.rows.scores.shape
        no_label = find_missing(host_backend(), rows.labels, no_label, counted)
        if no_label is not None:
            sharing = 1 if no_label.ndim == len(shape) else shape[0]
            audit.missing_labels = sharing * int(np.count_nonzero(no_label))
        if no_score is not None or len(shape) == 1:  # a matrix may not fit in memory
            no_score = find_missing(host_backend(), rows.scores, no_score, counted)
        if no_score is not None:
            audit.missing_scores = int(np.count_nonzero(no_score))
            self._tasks_missing_scores = tuple(np.flatnonzero(no_score.any(axis=-1)).tolist())
        return without(without(counted, no_score), no_label)
