"""The plain bootstrap: each model's rows in order of score, weighed anew for each resample."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.cpu.sorting import sorted_with_order
from gpumetrics._backends.protocol import Backend
from gpumetrics._metrics.arrays import Array, to_host
from gpumetrics._metrics.stack import running_sums
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._metrics.tuning import Goal
from gpumetrics._uncertainty.panel import Panel
from gpumetrics._uncertainty.question import Question
from gpumetrics._uncertainty.sample import Model, Sample


@dataclass
class Ranked(Model):
    """The arrays live on the backend."""

    backend: Backend
    rows: tuple[Array, Array]
    """The positive rows and the negative ones, each from the highest score down."""
    reached: tuple[Array, Array]
    """How many of each lie at or above each point, from the origin."""
    keys: Array
    """The key of each point after the origin."""
    dtype: np.dtype

    @classmethod
    def of(cls, panel: Panel, name: Hashable) -> "Ranked":
        backend, scores = panel.backend, panel.rows(name).scores
        with backend.scope():
            row_keys = keys.encode(backend.array(scores), scores.dtype)
            order, row_keys = sorted_with_order(row_keys)
            positive = backend.bring(panel.positive).take(order)
            is_point = np.ones_like(positive, shape=len(order) + 1)
            is_point[1:-1] = row_keys[1:] != row_keys[:-1]
            seen = np.flatnonzero(is_point)
            tp = running_sums(positive[None], np.int64)[0].take(seen)
            rows = order.take(np.flatnonzero(positive)), order.take(np.flatnonzero(~positive))
            return cls(backend, rows, (tp, seen - tp), row_keys.take(seen[1:] - 1), scores.dtype)

    def curves(self, masses: Array) -> tuple[Array, Array]:
        dtype = np.float64 if masses.dtype.kind == "f" else np.int64
        tp, fp = (
            running_sums(masses.take(rows, axis=1), dtype).take(reached, axis=1)
            for rows, reached in zip(self.rows, self.reached, strict=True)
        )
        return tp, fp

    @cached_property
    def thresholds(self) -> Array:
        return keys.widen(keys.decode(to_host(self.keys), self.dtype))

    def placements(self) -> Array:
        """For each row, twice the number of the other class's rows above it, ties counting half."""
        result = np.zeros_like(self.rows[0], shape=sum(map(len, self.rows)))
        for rows, own, other in zip(self.rows, self.reached, self.reached[::-1], strict=True):
            # A row's point is the first at which its class has more rows than precede it.
            starts = np.zeros_like(rows, shape=len(rows) + 1)
            gaining = np.flatnonzero(own[1:] != own[:-1])
            above = other.take(gaining) + other.take(gaining + 1)
            above[1:] = above[1:] - above[:-1]
            starts[own.take(gaining)] = above
            result[rows] = starts[:-1].cumsum()
        return result

    def only(self, points: Array) -> "Ranked":
        tp, fp = (reached.take(points) for reached in self.reached)
        return replace(self, reached=(tp, fp))


class RowSample(Sample):
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self.backend, self.units, self.cells = panel.backend, panel.units, len(panel.positive)
        self._last: dict[Hashable, Ranked] = {}
        with self.backend.scope():
            self._clusters, self._weights = (
                column if column is None else self.backend.bring(column)
                for column in (panel.clusters, panel.weights)
            )

    def masses(self, times: Array) -> Array:
        times = times if self._clusters is None else times.take(self._clusters, axis=1)
        return times if self._weights is None else times * self._weights.astype(np.float64)

    def for_area(self, name: Hashable, question: Question) -> Model:
        model = self._ranked(name)
        with self.backend.scope():
            return model.only(corners(*model.reached, question))

    def at(self, name: Hashable, threshold: Thresholds) -> Model:
        model = self._ranked(name)
        cut = keys.cut_keys(threshold.cuts(model.dtype), model.dtype)
        with self.backend.scope():
            point = int((model.keys <= cut[0]).sum()) if len(cut) else 0
            return model.only(self.backend.bring(np.array([0, point, len(model.keys)])))

    def for_tuning(self, name: Hashable, goal: Goal) -> Model:
        return self._ranked(name)

    def _ranked(self, name: Hashable) -> Ranked:
        if name not in self._last:
            self._last = {name: Ranked.of(self._panel, name)}
        return self._last[name]


def corners(tp: Array, fp: Array, question: Question) -> Array:
    """The points that an area needs: none inside a run of negatives, nor for AUROC of positives."""
    needed = np.ones_like(tp, bool)
    needed[1:-1] = tp[2:] != tp[:-2]
    if question.metric == "roc_auc":
        needed[1:-1] &= fp[2:] != fp[:-2]
    return np.flatnonzero(needed)
