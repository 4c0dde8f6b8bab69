"""`preds` and `target` as the engine's rows, and its faults in torchmetrics' words."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.choice import choose_backend
from gpumetrics._backends.protocol import Backend, Rows
from gpumetrics._inputs.arrays import adopt
from gpumetrics._metrics.arrays import Result

# A probability may overshoot by rounding. A batch with a score beyond these holds logits.
LOWEST, HIGHEST = -1e-6, 1 + 1e-6


def are_logits(rows_outside: Any, rows: Any) -> Any:
    """Whether all are logits, given how many rows came in batches that show it.

    Small batches of logits often lie within [0, 1], and probabilities hardly ever leave it. So less
    than a majority decides.
    """
    return 4 * rows_outside >= rows > 0


def checked_target(preds: Any, target: Any, labels: int | None) -> Any:
    """The target, in the shape of `preds`."""
    shape = preds.shape
    if shape != target.shape:
        if preds.squeeze().shape != target.squeeze().shape:
            raise RuntimeError(
                f"preds and target must have the same shape, but have {tuple(shape)} and "
                f"{tuple(target.shape)}."
            )
        target = target.reshape(shape)
    if labels and (len(shape) < 2 or shape[1] != labels):
        raise ValueError(
            f"preds has shape {tuple(shape)}, but axis 1 must have num_labels={labels}."
        )
    return target


def by_row(tensor: Any, labels: int | None) -> Any:
    """In the shape `(rows,)`, or `(rows, labels)`."""
    if tensor.ndim == (2 if labels else 1):
        return tensor
    return tensor.movedim(1, -1).reshape(-1, labels) if labels else tensor.reshape(-1)


def by_sample(tensor: Any, labels: int | None) -> Any:
    """With a line for each sample, or for each of its labels."""
    kept, shape = 2 if labels else 1, tensor.shape
    if len(shape) <= kept:
        raise ValueError(
            f"With multidim_average='samplewise', preds needs more than {kept} axes, but has "
            f"shape {tuple(shape)}."
        )
    return tensor.reshape(math.prod(shape[:kept]), math.prod(shape[kept:]))


def rows_of(preds: Any, target: Any, ignore_index: int | None, turn: bool) -> tuple[Backend, Rows]:
    """With `turn`, the tasks are the tensors' columns."""
    rows = Rows(adopt(target, "target")[0], adopt(preds, "preds")[0])
    on_host = type(rows.labels) is type(rows.scores) is np.ndarray
    if ignore_index is not None:
        is_plain = on_host and rows.labels.dtype.kind == "i"
        rows.where = (
            rows.labels != ignore_index if is_plain else adopt(target != ignore_index, "")[0]
        )
    if turn:
        rows = rows.map(lambda column: column.transpose((1, 0)))
    backend = choose_backend(rows.scores, None)
    return backend, rows if on_host else backend.readable(rows)


def checked(method: Callable[..., Result], rows: Rows, *options: Any) -> Result:
    """Call a backend's method, and raise if it finds a bad value."""
    audit = Audit()
    result = method(rows, *options, audit)
    refuse(*faults_in(audit))
    return result


def faults_in(audit: Audit) -> tuple[bool, bool]:
    """Whether the predictions, and the targets, held a bad value."""
    return (
        bool(audit.missing_scores) or any(audit.predictions),
        bool(audit.missing_labels) or any(audit.labels),
    )


def refuse(bad_preds: Any, bad_target: Any) -> None:
    remedy = "If it came through update(), call reset() to go on."
    if bad_preds:
        raise ValueError(
            "preds has a bad value: NaN, or an integer other than 0 and 1. The model may have "
            f"diverged. {remedy}"
        )
    if bad_target:
        raise ValueError(f"target has a value other than 0, 1 and ignore_index. {remedy}")


def pieces(state: Any) -> list[Any]:
    """A state that is a list becomes one tensor while it is synced."""
    return state if isinstance(state, list) else [state]


def own_lists(metric: Any) -> None:
    """Before `forward` appends: a collection shares lists among metrics that all get the batch."""
    states = metric.__dict__
    for name in states["_defaults"]:
        if type(states[name]) is list and _holders(states, name) > _ONE_HOLDER:
            states[name] = states[name].copy()


def _holders(states: dict[str, Any], name: str) -> int:
    """To copy a list at every step, shared or not, would take quadratic time."""
    return sys.getrefcount(states[name])


_ONE_HOLDER = _holders({"": []}, "")
