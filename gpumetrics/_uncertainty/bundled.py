"""The coarsened bootstrap, whose resamples take no longer for more rows.

Rows, or whole clusters, are dealt at random into bundles, and a resample draws bundles. That is a
cluster bootstrap, so it serves weights, paired models and rows left out alike. A model is a table
of what each bundle holds between the points of its curve's outline, so a resample is one product.
"""

from __future__ import annotations  # naming np.random would import it

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from gpumetrics import _threads as threads
from gpumetrics._backends import keys
from gpumetrics._backends.cpu.backend import NUMPY
from gpumetrics._backends.cpu.binning import cuts_reached
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import HOST_BLOCK, Array, to_host
from gpumetrics._metrics.outline import outline
from gpumetrics._metrics.stack import running_sums
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._metrics.tuning import Goal
from gpumetrics._uncertainty.panel import OUTLINE_STEPS, Panel
from gpumetrics._uncertainty.question import Question
from gpumetrics._uncertainty.sample import Model, Sample

# Their number leaves a standard error uncertain by 3%.
BUNDLES = 500
# Fixed, so that weights are summed in the same order by any number of threads.
_SHARES = 8


@dataclass
class Bundled(Model):
    table: Array
    """For the positives and then the negatives: each bundle's mass at each point."""
    thresholds: Array
    exact: dict[Area, float]
    """The areas under the whole curve."""

    def curves(self, masses: Array) -> tuple[Array, Array]:
        dtype = np.float64 if self.table.dtype.kind == "f" else np.int64
        tp, fp = (running_sums(masses @ own.astype(float, copy=False), dtype) for own in self.table)
        return tp, fp

    def values(self, question: Question, masses: Array) -> Array:
        values = super().values(question, masses)
        if question.area is None:
            return values
        # The outline ties some rows, which shifts an area a little but hardly changes its spread.
        whole = super().values(question, np.ones((1, masses.shape[1])))
        return (self.exact[question.area] + (values - whole)).clip(0, 1)


class BundleSample(Sample):
    backend = NUMPY
    cells = BUNDLES

    def __init__(self, panel: Panel, rng: np.random.Generator) -> None:
        self._panel = panel
        self.units = min(BUNDLES, panel.units)
        if panel.clusters is None:
            self._bundles = rng.integers(self.units, size=panel.units, dtype=np.uint16)
        else:
            dealt = (rng.permutation(panel.units) % self.units).astype(np.uint16)
            self._bundles = dealt[panel.clusters]
        self._for_areas: dict[Hashable, Model] = {}

    def masses(self, times: Array) -> Array:
        return times.astype(np.float64)

    def for_area(self, name: Hashable, question: Question) -> Model:
        if name not in self._for_areas:
            sketch = self._panel.sketch(name)
            self._for_areas[name] = self._model(name, sketch.curve.thresholds, sketch.areas)
        return self._for_areas[name]

    def at(self, name: Hashable, threshold: Thresholds) -> Model:
        cuts, (is_reachable,) = threshold.cuts_as_given(self._panel.rows(name).scores.dtype)
        model = self._model(name, cuts.repeat(2), {})
        if not is_reachable:
            model.table = model.table.sum(axis=2, keepdims=True) * np.array([False, True])
        return model

    def for_tuning(self, name: Hashable, goal: Goal) -> Model:
        curve = self._panel.curve(name)
        best = curve._best(goal)
        around = best.counts if best.feasible else None
        return self._model(name, outline(curve, OUTLINE_STEPS, around).thresholds, {})

    def _model(self, name: Hashable, thresholds: Array, exact: dict[Area, float]) -> Bundled:
        """The last point takes all rows that reach no other."""
        rows, cuts, points = self._panel.rows(name), thresholds[-2::-1].copy(), len(thresholds)

        def tally(share: tuple[int, int]) -> Array:
            table = np.zeros(2 * self.units * points)
            for start in range(*share, HOST_BLOCK):
                own = slice(start, min(start + HOST_BLOCK, share[1]))
                cells = cuts_reached(cuts, keys.widen(to_host(rows.scores[own])))
                lines = rows.labels[own] * np.uint16(self.units) + self._bundles[own]
                cells = cells + lines * np.intp(points)
                weights = 1.0 if rows.weights is None else rows.weights[own].astype(np.float64)
                np.add.at(table, cells, weights)
            return table

        length = len(self._bundles)
        shares = threads.shares(length, min(-(-length // threads.ROWS_PER_THREAD), _SHARES))
        count = threads.threads_for(length) if self._panel.backend is NUMPY else 1
        table = np.sum(threads.parallel_map(tally, shares, count), axis=0)
        # A sweep keeps a table for each of its models.
        dtype = np.min_scalar_type(int(table.max())) if rows.weights is None else table.dtype
        table = table.reshape(2, self.units, points)[::-1, :, ::-1].astype(dtype, order="C")
        return Bundled(table, thresholds, exact)
