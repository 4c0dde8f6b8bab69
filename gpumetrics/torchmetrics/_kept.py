"""The states of a metric that keeps its rows.

torchmetrics' own states hold what they do in torchmetrics, which puts a batch of logits through a
sigmoid that makes many of them tie. So one more, `raw_preds`, has them as they came.
"""

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, reduce
from operator import is_
from typing import Any

import numpy as np
import torch

from gpumetrics._backends import keys
from gpumetrics._backends.choice import choose_backend
from gpumetrics._backends.protocol import Backend, Column, Rows
from gpumetrics._backends.rowwise import widened
from gpumetrics._inputs.arrays import adopt, copied
from gpumetrics._inputs.rows import Batch
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import Array, Value
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import HARD
from gpumetrics.torchmetrics import _batches as batches

# The states for predictions and for targets: a curve's, and those of the calibration error.
PAIRS = ("preds", "target"), ("confidences", "accuracies")
_NO_ROWS = StoredCurve(np.empty(0, np.float32), np.zeros(1, np.int64), np.zeros(1, np.int64))


class KeptRows:
    """Each label's rows. They are sorted, and written out as whole curves, only on demand."""

    def __init__(self, backend: Backend, rows: Rows, is_shared: bool = False) -> None:
        self.backend, self.rows, self._is_shared = backend, rows, is_shared
        self.is_empty = 0 in rows.scores.shape
        self.are_logits: Callable[[], bool] = bool
        self.sources: list[Any] = []
        """The states' tensors, and the options, that the rows were read from."""

    def areas(self, area: Area) -> Value:
        if self.is_empty:
            return np.full(self.rows.tasks, np.nan)
        if self._is_shared and not self.rows.tasks:
            return self.ranked[0].area(area)
        return batches.checked(self.backend.areas, self.rows, area)

    @cached_property
    def totals(self) -> Counts:
        """At any threshold, to say how many rows each class has."""
        if self.is_empty:
            return HARD.counts(HARD.empty_table(self.rows.tasks, False))
        return HARD.counts(batches.checked(self.backend.count, self.rows, HARD))

    @cached_property
    def ranked(self) -> list[Any]:
        tasks = self.rows.tasks
        each = list(map(self.rows.task, range(*tasks))) if tasks else [self.rows]
        if self.is_empty:
            return [_NO_ROWS] * len(each)
        return [batches.checked(self.backend.windowed_curve, rows) for rows in each]

    @cached_property
    def curves(self) -> list[StoredCurve]:
        return [ranked.whole() for ranked in self.ranked]

    @cached_property
    def pooled(self) -> "KeptRows":
        # Memory has each row's labels together, and pooling them so takes no copy.
        batch = Batch.checked(self.backend, self.rows.map(_turned), self.rows.tasks, None, {})
        return KeptRows(self.backend, batch.pooled_rows(), self._is_shared)

    def clipped(self) -> "KeptRows":
        """For probabilities that have overshot."""
        with self.backend.scope():
            scores = self.rows.scores
            scores = adopt(widened(self.backend.array(scores), scores.dtype).clip(0, 1), "")[0]
        return KeptRows(self.backend, replace(self.rows, scores=scores))

    def __eq__(self, other: Any) -> bool:
        """This is many times quicker than to sort them again."""
        pairs = list(zip(self.rows.columns, other.rows.columns, strict=True))
        return (
            self.backend is other.backend
            and all(_kind(ours) == _kind(theirs) for ours, theirs in pairs)
            and not any(_differing(self.backend, *pair) for pair in pairs if pair[0] is not None)
        )


_last_read: Callable[[], KeptRows | None] = lambda: None  # noqa: E731


def add_states(metric: Any) -> None:
    metric.add_state("raw_preds", [], "cat")


def update(metric: Any, preds: Any, target: Any) -> None:
    _keep(metric, *_arranged(metric, preds, target), may_wait=False)


def of_batch(
    metric: Any, preds: Any, target: Any, read: Callable[[KeptRows], Any], keeps: bool
) -> Any:
    """What is read from one batch. With `keeps`, it is then kept, unless reading it raised."""
    preds, target = _arranged(metric, preds, target)
    rows = KeptRows(*batches.rows_of(preds, target, metric.ignore_index, preds.ndim == 2))
    rows.are_logits = lambda: _normalises(metric) and _leaves_range(preds)
    result = read(rows)
    if keeps:
        batches.own_lists(metric)
        _keep(metric, preds, target, may_wait=True)
    return result


def read(metric: Any) -> KeptRows:
    """Metrics that are computed one after another on equal rows share them, and so their sort."""
    global _last_read
    preds, target = (batches.pieces(getattr(metric, name)) for name in _pairs(metric)[0])
    scores = batches.pieces(metric.raw_preds)
    # A subclass, or a checkpoint of torchmetrics' own, may have filled only the usual states.
    if len(scores) != len(preds) or _size(scores[:1]) != _size(preds[:1]):
        scores = preds
    are_logits: Callable[[], bool] = partial(_are_logits, list(scores), list(preds))
    if not hasattr(metric, "thresholds"):  # calibration needs all rows on one scale
        are_logits = are_logits().__bool__
        scores = scores if are_logits() else preds
    options, last = (getattr(metric, "num_labels", None), metric.ignore_index), _last_read()
    sources = [*options, *scores, *target]
    if (
        last is None
        or len(sources) != len(last.sources)
        or not all(map(is_, sources, last.sources))
    ):
        kept = _joined_rows(scores, target, *options)
        last = last if last is not None and last == kept else kept
    last.are_logits, last.sources = are_logits, sources
    metric.__dict__["_read"], _last_read = last, weakref.ref(last)
    return last


def _joined_rows(
    scores: list[Any], target: list[Any], labels: int | None, ignore_index: int | None
) -> KeptRows:
    rows = Rows(_joined(target), _joined(scores))
    backend = choose_backend(rows.scores, None)
    if ignore_index is not None:
        with backend.scope():
            codes = widened(backend.array(rows.labels), rows.labels.dtype)
            codes = codes.astype(np.int16) if codes.itemsize == 1 else codes  # to hold a -1
            rows.where = adopt(codes != ignore_index, "")[0]
    if labels:
        rows = rows.map(lambda flat: _turned(flat.reshape((flat.shape[0] // labels, labels))))
    return KeptRows(backend, backend.readable(rows), is_shared=True)


def _are_logits(scores: list[Any], preds: list[Any]) -> bool:
    """The rows of a batch that left the range are those that the sigmoid changed."""
    changed = [pair for pair in zip(scores, preds, strict=True) if pair[0] is not pair[1]]
    if not changed:
        return False
    raw, held = (_joined(list(side)) for side in zip(*changed, strict=True))
    return batches.are_logits(_differing(choose_backend(raw, None), raw, held), _size(scores))


def _arranged(metric: Any, preds: Any, target: Any) -> tuple[Any, Any]:
    labels = metric.__dict__.get("num_labels")
    target = batches.by_row(batches.checked_target(preds, target, labels), labels)
    preds = batches.by_row(preds.detach() if preds.requires_grad else preds, labels)
    return preds if preds.is_floating_point() else preds.float(), target


def _keep(metric: Any, preds: Any, target: Any, may_wait: bool) -> None:
    """The rows are copied, since the caller may refill its tensors."""
    states, on_cpu = metric.__dict__, preds.is_cpu and not preds.is_cuda
    if on_cpu and preds.ndim == 1 and states["ignore_index"] is not None:
        kept = (target != states["ignore_index"]).nonzero().view(-1)
        scores, target = preds.index_select(0, kept), target.index_select(0, kept)
    else:
        scores, target = preds.clone(), target.clone()
    if not _normalises(metric):
        preds = scores
    elif on_cpu or may_wait:
        preds = scores.sigmoid() if _leaves_range(scores if on_cpu else preds) else scores
    else:
        is_outside = ((scores < batches.LOWEST) | (scores > batches.HIGHEST)).any()
        preds = torch.where(is_outside, scores.sigmoid(), scores)
    states["raw_preds"].append(scores)
    for of_preds, of_target in _pairs(metric):
        states[of_preds].append(preds)
        states[of_target].append(target)


def _leaves_range(scores: Any) -> bool:
    if not scores.numel():
        return False
    if scores.is_cuda:  # both are read at once
        ends = torch.empty(2, dtype=scores.dtype, device=scores.device)
        torch.aminmax(scores, out=(ends[0], ends[1]))
        lowest, highest = ends.tolist()
    else:
        lowest, highest = scores.aminmax()
        lowest, highest = lowest.item(), highest.item()
    if lowest != lowest:  # a row that is ignored may be NaN
        return _leaves_range(scores.nan_to_num())
    return lowest < batches.LOWEST or highest > batches.HIGHEST


def _normalises(metric: Any) -> bool:
    return metric.__dict__.get("normalization", True) is not None


def _pairs(metric: Any) -> list[tuple[str, str]]:
    return [pair for pair in PAIRS if pair[0] in metric._defaults]


def _size(tensors: list[Any]) -> int:
    return sum(tensor.numel() for tensor in tensors)


def _joined(tensors: list[Any]) -> Column:
    """All their values as one column."""
    if not any(tensor.is_cuda for tensor in tensors):
        return adopt(torch.cat(tensors or [torch.zeros(0)]).reshape(-1), "")[0]
    dtype = reduce(torch.promote_types, {tensor.dtype for tensor in tensors})
    filled = [tensor for tensor in tensors if tensor.numel()] or [torch.zeros(0)]
    columns = [adopt(tensor.reshape(-1).to(dtype), "")[0] for tensor in filled]
    backend = choose_backend(columns[-1], None)
    if len(columns) == 1:
        return copied(backend, columns[0])
    with backend.scope():
        return adopt(backend.joined([backend.array(c, wait=False) for c in columns]), "")[0].view(
            columns[0].dtype
        )


def _differing(backend: Backend, ours: Column, theirs: Column) -> int:
    """How many values have other bits."""
    with backend.scope():
        bits = (backend.array(c).view(keys.UNSIGNED[c.dtype.itemsize]) for c in (ours, theirs))
        return int(np.count_nonzero(np.not_equal(*bits)))


def _kind(column: Column) -> Any:
    return None if column is None else (column.shape, column.dtype)


def _turned(column: Column) -> Array:
    return column.transpose((1, 0))
