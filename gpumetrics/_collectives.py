"""Sending a meter's host arrays among the ranks of `torch.distributed`."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from gpumetrics._backends.protocol import StoredRows
from gpumetrics._metrics.arrays import Array


class Collectives:
    """A group that cannot carry host tensors, as with NCCL, gets the arrays on a GPU."""

    def __init__(self, group: Any, gpu: int | None) -> None:
        self._group = group
        # Such as "cpu:gloo,cuda:nccl". The backend's name is no guide: it may be "undefined".
        carried = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
        self._device = torch.device("cpu" if "cpu" in carried else carried[0])
        if self._device.type == "cuda":
            bound = getattr(group or dist.group.WORLD, "bound_device_id", None)
            index = torch.cuda.current_device() if gpu is None else gpu
            self._device = bound or torch.device("cuda", index)

    def exchange(self, value: Any) -> list[Any]:
        everyone: list[Any] = [None] * dist.get_world_size(self._group)
        with torch.cuda.device(self._device) if self._device.type == "cuda" else nullcontext():
            dist.all_gather_object(everyone, value, self._group)
        return everyone

    def add_up(self, table: Array) -> Array:
        tensor = torch.tensor(table, device=self._device)
        dist.all_reduce(tensor, group=self._group)
        return tensor.numpy(force=True)

    def share(
        self, rank: int, local: list[StoredRows], layouts: list[StoredRows]
    ) -> list[StoredRows]:
        """One rank's rows on all ranks, in one broadcast, so that no rank pads to the longest."""
        is_source = rank == dist.get_rank(self._group)
        pieces = (
            local if is_source else [rows.map(lambda layout: np.empty(*layout)) for rows in layouts]
        )
        arrays = [a for p in pieces for a in p.columns if a is not None]
        if not arrays:
            return []
        if is_source:
            flat = np.concatenate([array.ravel().view(np.uint8) for array in arrays])
            tensor = torch.from_numpy(flat).to(self._device)
        else:
            size = sum(array.nbytes for array in arrays)
            tensor = torch.empty(size, dtype=torch.uint8, device=self._device)
        source = rank if self._group is None else dist.get_global_rank(self._group, rank)
        dist.broadcast(tensor, source, self._group)
        if not is_source:
            received = tensor.cpu().split([array.nbytes for array in arrays])
            for array, data in zip(arrays, received, strict=True):
                array.reshape(-1).view(np.uint8)[:] = data.numpy()
        return pieces
