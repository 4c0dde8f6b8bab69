"""Seeded inputs, in the form that each library prefers."""

from dataclasses import dataclass
from functools import cached_property

import torch


@dataclass(frozen=True)
class Recipe:
    """By default: float32 probabilities, bool labels, 30% positive, and an AUROC near 0.86."""

    rows: int
    scores: str = "probabilities"
    dtype: torch.dtype = torch.float32
    labels: torch.dtype = torch.bool
    weights: torch.dtype | None = None
    batches: int = 1
    models: int = 0
    groups: int = 0
    text_keys: bool = False

    def make(self, seed, device):
        generator = torch.Generator(device).manual_seed(seed)
        precision = torch.promote_types(self.dtype, torch.float32)
        draw = {"generator": generator, "device": device, "dtype": precision}
        labels = torch.rand(self.rows, **draw) < 0.3
        shape = (self.models, self.rows) if self.models else (self.rows,)
        logits = torch.randn(shape, **draw).add_(labels, alpha=1.5).sub_(1)
        scores = {
            "logits": lambda: logits,
            "probabilities": logits.sigmoid_,
            "skewed": lambda: logits.sub_(3).mul_(3).sigmoid_(),  # nine in ten are under 0.005
            "ties": lambda: logits.sigmoid_().mul_(8).round_().div_(8),
        }[self.scores]()
        extra = self.weights and torch.rand(self.rows, **draw | {"dtype": self.weights}) + 0.5
        if self.groups:
            extra = torch.randint(self.groups, (self.rows,), **draw | {"dtype": torch.int64})
        return Data(
            labels.to(self.labels), scores.to(self.dtype), extra, self.batches, self.text_keys
        )


@dataclass
class Data:
    """Each form is (labels, scores, extra), where the extra is the weights, the groups or None."""

    labels: torch.Tensor
    scores: torch.Tensor
    extra: torch.Tensor | None
    batch_count: int
    text_keys: bool = False

    @property
    def torch(self):
        return self.labels, self.scores, self.extra

    @cached_property
    def torch_int64(self):
        return self.labels.long(), self.scores, self.extra

    @property
    def _without_bfloat16(self):
        scores = self.scores.float() if self.scores.dtype == torch.bfloat16 else self.scores
        return self.labels, scores, self.extra

    @cached_property
    def numpy(self):
        return tuple(None if c is None else c.numpy() for c in self._without_bfloat16)

    @cached_property
    def polars(self):
        import polars

        y, s, extra = (None if column is None else polars.Series(column) for column in self.numpy)
        return y, s, "user_" + extra.cast(str) if self.text_keys else extra

    @cached_property
    def cupy(self):
        import cupy

        return tuple(None if c is None else cupy.from_dlpack(c) for c in self._without_bfloat16)

    @cached_property
    def batches(self):
        return self.labels.chunk(self.batch_count), self.scores.chunk(self.batch_count), None

    @property
    def native(self):
        """What gpumetrics gets: NumPy arrays on the CPU, and the peers' own tensors on a GPU."""
        return self.torch if self.scores.is_cuda else self.numpy
