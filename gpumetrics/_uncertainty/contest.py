"""The choice of a model and a threshold, made under any masses for the rows."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._metrics.tuning import Constraints, Goal, Measure, pick, ties_for_best
from gpumetrics._uncertainty.panel import Panel
from gpumetrics._uncertainty.question import Question, counts_at_middle


class Entries(NamedTuple):
    """Each model's best under each row of masses: both have the shape (masses, models)."""

    values: Array
    """NaN where the model cannot meet the constraints."""
    thresholds: Array
    """None where there is no tuning."""


class Contest:
    """Each model is sorted once, here. The methods run inside the backend's scope."""

    def __init__(
        self,
        panel: Panel,
        question: Question,
        cuts: dict[Hashable, Thresholds] | None,
        at_least: Constraints,
        at_most: Constraints,
    ) -> None:
        self._question = question
        self._backend = panel.backend
        self._total = len(panel.positive) if panel.weights is None else panel.weights.sum()
        # Beside an area, the goal only says whether the constraints hold.
        self.goal = Goal("prevalence" if question.area else question.metric, at_least, at_most)
        self.tunes = cuts is None and not question.area
        if question.area and bool(self.goal.bounds) != (cuts is not None):
            raise ValueError(
                f"{question.name} spans all thresholds, so threshold and constraints go with it "
                "only together. To tune a threshold under constraints, name a metric of Counts."
            )
        self._whole = [panel.rank(name) for name in panel.names]
        with panel.backend.scope():
            merge = question.metric == "roc_auc"
            self._outlines = question.area and [model.corners(merge) for model in self._whole]
            self._fixed = cuts and [
                model.at_point(model.point_at(cuts[name]))
                for name, model in zip(panel.names, self._whole, strict=True)
            ]

    def entries(self, masses: Array) -> Entries:
        each = [self._entry(model, masses) for model in range(len(self._whole))]
        values, thresholds = (np.stack(part, axis=1) for part in zip(*each, strict=True))
        return Entries(values, thresholds)

    def winners(self, entries: Entries) -> Array:
        """Which models tie for the best, under each row of masses."""
        return ties_for_best(entries.values * self._question.better)

    def score(self, model: int, thresholds: Array, masses: Array) -> tuple[Array, Counts | None]:
        """The metric and the counts of one model, at a threshold for each row of masses."""
        counts = self._counts(model, thresholds, masses) if self.tunes or self._fixed else None
        if self._outlines:
            return self._question.of_curves(*self._outlines[model].curves(masses)), counts
        assert counts is not None
        assert self._question.measure is not None
        return self.measure(self._question.measure, counts), counts

    def measure(self, measure: Measure, counts: Counts) -> Array:
        """A caller's function may be a cost rather than a ratio, so it sees full-size counts."""
        if measure.is_custom:
            with np.errstate(all="ignore"):
                scale = self._total / counts.total
                counts = Counts._of_arrays(*(cell * scale for cell in counts._cells))
        return measure(counts)

    def _entry(self, model: int, masses: Array) -> tuple[Array, Array]:
        if self.tunes:
            thresholds, values, *_ = self._whole[model].stack(masses).best(self.goal)
            return values, thresholds.astype(object)
        values, counts = self.score(model, None, masses)
        if counts is not None:
            values = np.where(np.isnan(self.goal.merits(counts)), math.nan, values)
        return values, np.full(len(values), None)

    def _counts(self, model: int, thresholds: Array, masses: Array) -> Counts:
        if self._fixed:
            return counts_at_middle(*self._fixed[model].curves(masses))
        ranked = self._whole[model]
        points = np.zeros((len(thresholds), 3), np.int64)
        points[:, 1], points[:, 2] = ranked.points_of(thresholds), len(ranked.keys)
        points = self._backend.bring(points)
        return counts_at_middle(*(pick(sums, points) for sums in ranked.curves(masses)))
