"""What our classes put in place of torchmetrics' own work on rows. All else is inherited."""

from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities.distributed import gather_all_tensors

from gpumetrics._collectives import Collectives
from gpumetrics._untraced import untraced
from gpumetrics.torchmetrics import _counted as counted
from gpumetrics.torchmetrics import _kept as kept
from gpumetrics.torchmetrics import _migration as migration

Reader: TypeAlias = Callable[[Any, Any], Any]
"""From `Counts` or `KeptRows`, and the metric with its options, to numbers and NumPy arrays."""

_OUR_STATES = "logit_shift", "row_audit", "raw_preds"
_CACHES = "_packed", "_read"
_BOOKKEEPING = "_computed", "_update_count"
_CPU = torch.device("cpu")


class ScoreArray(np.ndarray):
    """Marks a result as scores, which keep their precision so that they flag the same rows."""


class Accelerated(Metric):  # type: ignore[misc]
    """It comes before one of torchmetrics' classes among the bases."""

    _original: ClassVar[type]
    _reader: ClassVar[Reader]

    def __init_subclass__(cls) -> None:
        """Give each of our classes a constructor with its original's signature."""
        super().__init_subclass__()
        if original := vars(cls).get("_original"):

            @wraps(original.__init__)
            def initialise(self: Accelerated, *arguments: Any, **options: Any) -> None:
                original.__init__(self, *arguments, **options)
                self._add_our_states()

            cls.__init__ = initialise  # type: ignore[method-assign, assignment]

    @untraced
    def update(self, preds: Any, target: Any) -> None:
        """Take in a batch, without waiting for its GPU. Bad values make `compute` raise."""
        (counted if "row_audit" in self._defaults else kept).update(self, preds, target)

    @untraced
    def compute(self) -> Any:
        reading = (counted if "row_audit" in self._defaults else kept).read(self)
        return self._result(reading, self.device)

    @torch.jit.unused  # type: ignore[untyped-decorator]
    @untraced
    def forward(self, *arguments: Any, **options: Any) -> Any:
        """Take in a batch, and return its own metric. One that is refused leaves no trace."""
        states, kind = self.__dict__, type(self)
        is_plain = kind.update is Accelerated.update and kind.compute is Accelerated.compute
        if is_plain and not (states["dist_sync_on_step"] or states["_is_synced"]):
            result = self._of_batch(states["_device"], True, *arguments, **options)
            count = states["_update_count"] + 1
            states.update(_forward_cache=result, _computed=None, _update_count=count)
            if states["compute_on_cpu"]:
                self._move_list_states_to_cpu()
            return result
        before = states | {
            name: state.clone() if isinstance(state := states[name], torch.Tensor) else list(state)
            for name in self._defaults
        }
        try:
            return super().forward(*arguments, **options)
        except BaseException:
            states.update(before)
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        """A module's own is slow, and a collection sets these on each metric at each step."""
        states = self.__dict__
        if name in states and (name in _BOOKKEEPING or name in states.get("_defaults", ())):
            states[name] = value
        else:
            super().__setattr__(name, value)

    def reset(self) -> None:
        states = self.__dict__
        for name in _CACHES:
            states.pop(name, None)
        # States follow a batch to its GPU, and now return to the metric's own device.
        states.update({k: v for k, v in self._defaults.items() if isinstance(v, torch.Tensor)})
        super().reset()

    def _of_batch(self, device: Any, keeps: bool, preds: Any, target: Any) -> Any:
        if "row_audit" in self._defaults:
            return self._result(counted.of_batch(self, preds, target, keeps), device)
        return kept.of_batch(self, preds, target, partial(self._result, device=device), keeps)

    def _result(self, reading: Any, device: Any) -> Any:
        dtype = np.float64 if self.__dict__["_dtype"] is torch.float64 else np.float32
        return _as_tensors(type(self)._reader(reading, self), device, dtype)

    def _add_our_states(self) -> None:
        if not self._defaults.keys() & _OUR_STATES:
            is_counted = self._defaults.keys() & counted.CELLS
            (counted if is_counted else kept).add_states(self)
            if is_counted and "threshold" not in self.__dict__ and not self.thresholds.is_meta:
                counted.binned_cuts(self)

    def _wrap_compute(self, compute: Any) -> Any:
        """Any `compute`, a subclass's too, sees counts that are checked and judged together."""

        @wraps(compute)
        def of_settled_states(*arguments: Any, **options: Any) -> Any:
            states = self.__dict__
            settled = counted.settled(self) if "row_audit" in self._defaults else {}
            before = {name: states[name] for name in settled}
            states.update(settled)
            try:
                return compute(*arguments, **options)
            finally:
                states.update(before)

        return super()._wrap_compute(of_settled_states)

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        """torchmetrics' own metrics lack our states."""
        ours = {name: self._defaults[name] for name in self._defaults.keys() & _OUR_STATES}
        super()._reduce_states(ours | incoming_state)

    def merge_state(self, incoming_state: Any) -> None:
        is_original = isinstance(incoming_state, self._original)
        super().merge_state(incoming_state.metric_state if is_original else incoming_state)
        self.__dict__["_computed"] = None

    def _sync_dist(self, dist_sync_fn: Any = gather_all_tensors, process_group: Any = None) -> None:
        if dist_sync_fn is gather_all_tensors:
            dist_sync_fn = partial(_gather_alike, self.device)
        super()._sync_dist(dist_sync_fn, process_group)

    def _apply(self, function: Any, *arguments: Any, **options: Any) -> Any:
        """Casting a model must round neither counts, nor scores, nor thresholds."""

        @wraps(function)
        def without_rounding(tensor: Any) -> Any:
            made = function(tensor)
            widens = tensor.is_floating_point() and made.dtype is torch.float64
            is_ours = not isinstance(tensor, torch.nn.Parameter)
            is_rounded = made.dtype != tensor.dtype and is_ours and not widens
            return tensor.to(made.device) if is_rounded else made

        known, listed = self.__dict__.get("_listed", (None, ()))
        is_current = known is not None and known is self.thresholds
        this = super()._apply(without_rounding, *arguments, **options)
        if is_current:
            self.__dict__["_listed"] = this.thresholds, listed
        return this

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        states = self.__dict__
        if prefix + migration.METERS in state_dict:
            self.reset()
            migration.load(self, state_dict.pop(prefix + migration.METERS))
        elif any(prefix + name in state_dict for name in self._defaults):
            for name in self._defaults.keys() & _OUR_STATES:  # which the checkpoint may lack
                default = self._defaults[name]
                states[name] = [] if isinstance(default, list) else default.clone()
        states["_computed"] = None
        super()._load_from_state_dict(state_dict, prefix, *others)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in _CACHES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if migration.is_old(state):
            migration.unpickle(self, state)
        else:
            super().__setstate__(state)
            self._add_our_states()


def _gather_alike(device: Any, tensor: Any, group: Any = None) -> list[Any]:
    """Ranks must agree on a tensor's type and width, which one that had no batch cannot know."""
    kind = (tensor.dtype, tensor.shape[1:]) if tensor.numel() else None
    if tensor.ndim and (kinds := [k for k in Collectives(group, device.index).exchange(kind) if k]):
        dtype = reduce(torch.promote_types, [dtype for dtype, _ in kinds])
        tensor = tensor.to(dtype).reshape(len(tensor), *kinds[0][1])
    return gather_all_tensors(tensor, group)


def _as_tensors(result: Any, device: Any, dtype: type) -> Any:
    if isinstance(result, tuple | list):
        return type(result)(_as_tensors(one, device, dtype) for one in result)
    if type(result) is float:
        array: Any = np.array(result, dtype)
    else:
        array = np.array(result, order="C")
        if array.dtype.kind == "f" and not isinstance(result, ScoreArray):
            array = array.astype(dtype)
    tensor = torch.from_numpy(array.reshape(()) if array.size == 1 and array.ndim else array)
    return tensor if device == _CPU else tensor.to(device)
