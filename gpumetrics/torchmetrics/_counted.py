"""The states of a metric that counts: at its threshold, or at each of its `thresholds`.

torchmetrics' own states hold what they do in torchmetrics, which judges each batch by itself to be
probabilities or logits. Two more add up as those do, over batches and ranks:

- `logit_shift` is what the confusion matrix gains if all batches turn out to be logits.
- `row_audit` has the rows, those of batches that were logits, the bad predictions and targets, and
  a mark of the options, so that no collection takes two metrics with other options for one.
"""

import math
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from operator import is_
from typing import Any, NamedTuple

import numpy as np
import torch
from torchmetrics.utilities.data import dim_zero_cat

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import choose_backend
from gpumetrics._backends.protocol import Accumulator, Backend, Rows
from gpumetrics._inputs.arrays import adopt
from gpumetrics._metrics.arrays import Array, like, on_host
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.counts import Counts, unchecked_counts
from gpumetrics._metrics.thresholds import PREDICTIONS, Thresholds
from gpumetrics._untraced import untraced
from gpumetrics.torchmetrics import _batches as batches

# Where each state lies in a confusion matrix, whose last axes are the target and the decision.
CELLS: dict[str, Any] = {
    "tp": (..., 1, 1),
    "fp": (..., 0, 1),
    "tn": (..., 0, 0),
    "fn": (..., 1, 0),
    "confmat": ...,
}
_AUDIT_LENGTH = 5
# NumPy multiplies larger matrices far sooner as floats, which hold any count of a batch exactly.
_MOST_AS_INTEGERS = 64


class Cuts(Thresholds):
    """The ends of the range of probabilities, each threshold, and the logit of each."""

    __slots__ = ("_by_type", "_is_strict", "as_logits", "as_probabilities", "ends")

    def __init__(self, thresholds: tuple[float, ...], is_strict: bool, normalises: bool) -> None:
        given = np.array(thresholds, np.float64)
        with np.errstate(divide="ignore"):
            clipped = given.clip(0, 1)
            logits = np.log(clipped / (1 - clipped)) if normalises else given
        super().__init__([batches.LOWEST, *thresholds, *logits.tolist(), batches.HIGHEST])
        self._is_strict = np.zeros(len(self.values), bool)
        self._is_strict[self.ranks[1:-1]] = is_strict
        self.as_probabilities, self.as_logits = self.ranks[1:-1].reshape(2, -1)
        self._by_type: dict[np.dtype, Array] = {}
        self.ends = self.ranks.item(0), self.ranks.item(-1)

    def cuts(self, dtype: np.dtype) -> Array:
        if dtype not in self._by_type:
            cuts = super().cuts(dtype)
            cuts = np.where(self._is_strict, np.nextafter(cuts, np.inf), cuts)
            self._by_type[dtype] = np.maximum.accumulate(cuts)
        return self._by_type[dtype]


# Backends cache what they prepare by the object.
cuts_at = lru_cache(64)(Cuts)


class Tally(NamedTuple):
    """What one batch adds to the states. A matrix has any thresholds, then any labels."""

    matrix: Array
    shift: Array
    audit: Array


def add_states(metric: Any) -> None:
    zeros = partial(torch.zeros, dtype=torch.int64, device=metric.device)
    if "confmat" in metric._defaults:
        metric.add_state("logit_shift", zeros(metric.confmat.shape), "sum")
    elif _is_samplewise(metric):
        metric.add_state("logit_shift", [], "cat")
    else:
        labels = getattr(metric, "num_labels", None)
        shape = (labels, 2, 2) if labels else (2, 2)
        metric.add_state("logit_shift", zeros(shape), "sum")
    metric.add_state("row_audit", zeros(_AUDIT_LENGTH), "sum")


def update(metric: Any, preds: Any, target: Any) -> None:
    preds, target, backend, rows, bins = _arranged(metric, preds, target)
    if backend.device is None:
        audit = Audit()
        table = _table(backend, rows, bins, audit)
        add(metric, _tally(metric, table, bins, batches.faults_in(audit)))
        return
    # The audit is made on the device, since to read the backend's would take a wait.
    bad = [
        preds.isnan() if preds.is_floating_point() else _is_no_class(preds),
        _is_no_class(target),
    ]
    if metric.ignore_index is not None:
        bad = [flags & (target != metric.ignore_index) for flags in bad]
    bad = [flags.any().reshape(1) for flags in bad]
    accumulator = _accumulator(backend, bins)  # type: ignore[arg-type]
    table = accumulator.zeros(rows.tasks + bins.shape, np.int64)
    if preds.numel():
        accumulator.count(rows, bins, table)
    with backend.scope(wait=False):
        faults = [_view(backend, flag)[0] for flag in bad]
        add(metric, _tally(metric, table, bins, faults), preds)


def of_batch(metric: Any, preds: Any, target: Any, keeps: bool) -> Counts:
    """A batch's own counts. With `keeps`, they are added to the states, unless it is refused."""
    preds, _, backend, rows, bins = _arranged(metric, preds, target)
    before = metric.row_audit
    if before.is_cuda:  # the wait for the counts serves for this too
        before = before.to("cpu", non_blocking=backend.device == before.get_device())
    audit = Audit()
    table = _table(backend, rows, bins, audit)
    batches.refuse(*batches.faults_in(audit))
    tally = _tally(metric, table, bins, (0, 0))
    matrix = tally.matrix
    if keeps:
        rows_before, outside, *_ = before.tolist()
        if outside and batches.are_logits(outside, rows_before + int(tally.audit[0])):
            matrix = matrix + tally.shift
        if _is_samplewise(metric):
            batches.own_lists(metric)
        add(metric, tally)
    return _counts(matrix)


def read(metric: Any) -> Counts:
    """On the host. Their axes are any thresholds or samples, and then any labels."""
    if "confmat" in metric._defaults:
        return _counts(metric.confmat.numpy(force=True).astype(np.int64))
    labels = getattr(metric, "num_labels", None)
    shape = (-1,) * _is_samplewise(metric) + ((labels,) if labels else ())

    cells = [metric.__dict__[name] for name in ("tp", "fp", "fn", "tn")]
    if not shape:
        tp, fp, fn, tn = (int(cell.item()) for cell in cells)
        return unchecked_counts(tp, fp, fn, tn)
    if _is_samplewise(metric):
        cells = list(map(_samples, cells))
    table = np.array([cell.numpy(force=True) for cell in cells], np.int64)
    return unchecked_counts(
        *table.reshape(4, *shape) if table.size else np.zeros((4, 0, *shape[1:]), int)
    )


def _samples(state: Any) -> Any:
    pieces = [piece.cpu() if piece.is_cuda else piece for piece in batches.pieces(state)]
    if len({piece.ndim for piece in pieces}) > 1 or not pieces or not pieces[0].ndim:
        # torchmetrics' own have no axis for a single sample.
        pieces = [torch.zeros(0, dtype=torch.int64), *(piece.reshape(-1) for piece in pieces)]
    return torch.cat(pieces)


@untraced
def settled(metric: Any) -> dict[str, Any]:
    """The states that change when all batches are judged together. Raises if any was bad."""
    rows, outside, bad_preds, bad_target, _ = metric.row_audit.tolist()
    batches.refuse(bad_preds, bad_target)
    if outside == rows or not batches.are_logits(outside, rows):
        return {}
    shift, states = dim_zero_cat(metric.logit_shift), {}
    for name in CELLS.keys() & metric._defaults.keys():
        state, more = dim_zero_cat(getattr(metric, name)).clone(), shift[CELLS[name]].reshape(-1)
        # Samples from a checkpoint of torchmetrics' own have no shift, and come first.
        state.view(-1)[state.numel() - len(more) :].add_(more)
        states[name] = state
    return states


def add(metric: Any, tally: Tally, beside: Any = None) -> None:
    """Make new states, since others may hold the old. A tally on a GPU has a tensor `beside` it."""
    states = metric.__dict__
    if _is_samplewise(metric):
        cells = {name: tally.matrix[CELLS[name]] for name in ("tp", "fp", "tn", "fn")}
        for name, more in (cells | {"logit_shift": tally.shift}).items():
            states[name].append(_new_tensor(more, metric.row_audit if beside is None else beside))
        names, more = ["row_audit"], tally.audit
    else:
        names, order = _packing(tuple(states["_defaults"]), tally.matrix.shape)
        more = np.concatenate([tally.matrix.ravel(), tally.shift.ravel(), tally.audit])
        more = more[order if beside is None else like(more, order)]
    _add_to_all(states, names, more, beside)


@lru_cache(64)
def _packing(states: tuple[str, ...], shape: tuple[int, ...]) -> tuple[list[str], Array]:
    """Which states a tally adds to, and the order in which they take its numbers."""
    matrix, shift = np.arange(2 * math.prod(shape)).reshape(2, *shape)
    places = {name: matrix[cells] for name, cells in CELLS.items()}
    places |= {"logit_shift": shift, "row_audit": 2 * matrix.size + np.arange(_AUDIT_LENGTH)}
    names = [name for name in states if name in places]
    return names, np.concatenate([places[name].ravel() for name in names])


def _add_to_all(states: dict[str, Any], names: list[str], more: Array, beside: Any) -> None:
    """The new states are views of one tensor, so that the next batch takes one addition."""
    old = [states[name] for name in names]
    packed, views, layout = states.get("_packed") or (None, (), [])
    if len(views) != len(old) or not all(map(is_, views, old)):
        bounds = pairwise(accumulate((state.numel() for state in old), initial=0))
        packed, layout = None, [(slice(*b), s.shape) for b, s in zip(bounds, old, strict=True)]
    home = old[0] if beside is None else beside
    if type(packed) is np.ndarray and beside is None:
        packed = packed + more
    elif home.is_cpu and not home.is_cuda:
        packed = np.concatenate([state.numpy().ravel() for state in old]).astype(np.int64) + more
    else:
        parts = [packed] if isinstance(packed, torch.Tensor) else old
        packed = home.new_empty(len(more), dtype=torch.int64)
        _add_on_device(packed, parts, more)
    if type(packed) is np.ndarray:
        views = [
            torch.from_numpy(packed[part] if len(shape) == 1 else packed[part].reshape(shape))
            for part, shape in layout
        ]
    else:
        views = [packed[part].view(shape) for part, shape in layout]
    states.update(zip(names, views, strict=True), _packed=(packed, views, layout))


def _add_on_device(into: Any, parts: list[Any], more: Array) -> None:
    backend = choose_backend(adopt(into, "")[0] if into.is_cuda else np.zeros(0), None)
    if backend.device is None:  # a device that only PyTorch can write to
        old = torch.cat([part.reshape(-1) for part in parts])
        torch.add(old, torch.from_numpy(more).to(into.device), out=into)
        return
    with backend.scope(wait=False):
        old = backend.joined([_view(backend, part.reshape(-1)) for part in parts])
        np.add(old, backend.bring(more), _view(backend, into))


def _new_tensor(values: Array, beside: Any) -> Any:
    if on_host(values) and not beside.is_cuda:
        tensor = torch.from_numpy(values.copy())
        return tensor if beside.is_cpu else tensor.to(beside.device)
    tensor = beside.new_empty(values.shape, dtype=torch.int64)
    if on_host(values):
        return tensor.copy_(torch.from_numpy(values.copy()), non_blocking=True)
    _view(choose_backend(adopt(tensor, "")[0], None), tensor)[...] = values
    return tensor


def _view(backend: Backend, tensor: Any) -> Array:
    """Inside the backend's scope: a tensor's memory, or a copy if that is elsewhere."""
    return backend.array(adopt(tensor, "")[0], wait=False)


def _arranged(metric: Any, preds: Any, target: Any) -> tuple[Any, Any, Backend, Rows, Bins]:
    options = metric.__dict__
    labels, is_samplewise = options.get("num_labels"), _is_samplewise(metric)
    target, arrange = batches.checked_target(preds, target, labels), batches.by_row
    if is_samplewise:
        arrange = batches.by_sample
    preds, target = arrange(preds, labels), arrange(target, labels)
    bins: Bins
    if "threshold" not in options:
        preds, bins = preds if preds.is_floating_point() else preds.float(), binned_cuts(metric)
    elif preds.is_floating_point():
        bins = cuts_at((float(options["threshold"]),), True, True)
    else:
        bins = PREDICTIONS
    turn = bool(labels) and not is_samplewise
    return preds, target, *batches.rows_of(preds, target, options["ignore_index"], turn), bins


def binned_cuts(metric: Any) -> Cuts:
    """They are remembered, since to read `thresholds` from a GPU would take a wait."""
    thresholds, (known, values) = metric.thresholds, metric.__dict__.get("_listed", (None, ()))
    if known is not thresholds:
        values = tuple(thresholds.tolist())
        metric.__dict__["_listed"] = thresholds, values
    return cuts_at(values, False, getattr(metric, "normalization", True) is not None)


def _table(backend: Backend, rows: Rows, bins: Bins, audit: Audit) -> Array:
    if 0 in rows.scores.shape:
        return bins.empty_table(rows.tasks, False)
    return backend.count(rows, bins, audit)


def _tally(metric: Any, table: Array, bins: Any, faults: Any) -> Tally:
    options = metric.__dict__
    threshold, labels = options.get("threshold"), options.get("num_labels")
    marked = options["_listed"][1] if threshold is None else float(threshold)
    mark = hash((marked, options["ignore_index"] or 0)) % 65521
    if threshold is not None and type(table) is np.ndarray:
        inside, outside, totals = _linear_maps(bins)
        flat = table.reshape(-1, len(totals))
        if len(flat) > _MOST_AS_INTEGERS:
            flat = flat.astype(np.float64)
        rows, strays = (flat[0] @ totals if len(flat) == 1 else (totals.T @ flat.T).sum(1)).tolist()
        both = (flat @ (outside if strays else inside)).astype(np.int64, copy=False)
        both = both.reshape(*table.shape[:-2], 2, 2, 2)
        audit = np.array([rows, strays and rows, *faults, mark], np.int64)
        matrix, shift = both[..., 0, :, :], both[..., 1, :, :]
    else:
        rows, strays = (each.sum() for each in _rows_and_strays(table, bins))
        audit = like(table, np.array([0, 0, 0, 0, mark]))
        for at, number in enumerate((rows, rows * (strays > 0), *faults)):
            audit[at] = number
        both = _matrices(table, bins, strays > 0)
        matrix, shift = both.swapaxes(1, -3) if threshold is None else both[..., 0, :, :]
    if labels and _is_samplewise(metric):
        matrix, shift = (each.reshape(-1, labels, 2, 2) for each in (matrix, shift))
    return Tally(matrix, shift, audit)


def _rows_and_strays(table: Array, bins: Any) -> tuple[Array, Array]:
    """How many rows have a score, and how many of those are no probability."""
    if bins is PREDICTIONS:
        return (0 * table[..., 0, 0],) * 2
    rows, (lowest, highest) = table.sum((-1, -2)), bins.ends
    return rows, rows - table[..., lowest + 1 : highest + 1, :].sum((-1, -2))


def _matrices(table: Array, bins: Any, are_logits: Any) -> Array:
    """The matrix and its shift, whose axes are any tasks, the thresholds, target and decision."""
    below = table.cumsum(-2)
    unflagged = as_logits = below[..., :1, :]
    if bins is not PREDICTIONS:
        as_logits = below.take(like(table, bins.as_logits), -2)
        as_probabilities = below.take(like(table, bins.as_probabilities), -2)
        unflagged = np.where(are_logits, as_logits, as_probabilities)
    both = np.empty_like(table, shape=(2, *unflagged.shape, 2))
    both[0, ..., 0], both[0, ..., 1] = unflagged, below[..., -1:, :] - unflagged
    both[1, ..., 0], both[1, ..., 1] = as_logits - unflagged, unflagged - as_logits
    return both


@lru_cache(64)
def _linear_maps(bins: Bins) -> tuple[Array, Array, Array]:
    """Those two functions as matrices, for one threshold. A product is several times quicker."""
    basis = np.eye(math.prod(bins.shape), dtype=np.int64).reshape(-1, *bins.shape)
    inside, outside = (
        _matrices(basis, bins, case).swapaxes(0, 1).reshape(-1, 8) for case in (0, 1)
    )
    return inside, outside, np.stack(_rows_and_strays(basis, bins), axis=1)


def _counts(matrix: Any) -> Counts:
    if matrix.ndim == 2:
        (tn, fp), (fn, tp) = matrix.tolist()
        return unchecked_counts(tp, fp, fn, tn)
    return unchecked_counts(*(matrix[CELLS[name]] for name in ("tp", "fp", "fn", "tn")))


@lru_cache(64)
def _accumulator(backend: Backend, _: Bins) -> Accumulator:
    """An accumulator prepares for one kind of bins."""
    return backend.accumulator()


def _is_no_class(tensor: Any) -> Any:
    return (tensor != 0) & (tensor != 1)


def _is_samplewise(metric: Any) -> bool:
    return type(metric._defaults.get("tp")) is list
