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
from gpumetrics._uncertainty.sample import Sample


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
        sample: Sample,
        names: list[Hashable],
        question: Question,
        cuts: dict[Hashable, Thresholds] | None,
        at_least: Constraints,
        at_most: Constraints,
    ) -> None:
        self.sample, self.names = sample, names
        self._question = question
        self._total = (
            len(panel.positive) if panel.weights is None else panel.weights.sum(dtype=float)
        )
        # Beside an area, the goal only says whether the constraints hold.
        self.goal = Goal("prevalence" if question.area else question.metric, at_least, at_most)
        self.tunes = cuts is None and not question.area
        if question.area and bool(self.goal.bounds) != (cuts is not None):
            raise ValueError(
                f"{question.name} spans all thresholds, so threshold and constraints go with it "
                "only together. To tune a threshold under constraints, name a metric of Counts."
            )
        self._tunable, self._outlines, self._fixed = [], [], []
        for name in names if panel.units else []:
            if self.tunes:
                self._tunable.append(sample.for_tuning(name, self.goal))
            if question.area:
                self._outlines.append(sample.for_area(name, question))
            if cuts:
                self._fixed.append(sample.at(name, cuts[name]))

    def entries(self, masses: Array) -> Entries:
        each = [self._entry(model, masses) for model in range(len(self.names))]
        values, thresholds = (np.stack(part, axis=1) for part in zip(*each, strict=True))
        return Entries(values, thresholds)

    def winners(self, entries: Entries) -> Array:
        """Which models tie for the best, under each row of masses."""
        return ties_for_best(entries.values * self._question.better)

    def score(self, model: int, thresholds: Array, masses: Array) -> tuple[Array, Counts | None]:
        """The metric and the counts of one model, at a threshold for each row of masses."""
        counts = self._counts(model, thresholds, masses) if self.tunes or self._fixed else None
        if self._outlines:
            return self._outlines[model].values(self._question, masses), counts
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
            thresholds, values, *_ = self._tunable[model].stack(masses).best(self.goal)
            return values, thresholds.astype(object)
        values, counts = self.score(model, None, masses)
        if counts is not None:
            values = np.where(np.isnan(self.goal.merits(counts)), math.nan, values)
        return values, np.full(len(values), None)

    def _counts(self, model: int, thresholds: Array, masses: Array) -> Counts:
        if self._fixed:
            return counts_at_middle(*self._fixed[model].curves(masses))
        tunable = self._tunable[model]
        points = np.zeros((len(thresholds), 3), np.int64)
        points[:, 1], points[:, 2] = tunable.points_of(thresholds), len(tunable.thresholds)
        points = self.sample.backend.bring(points)
        return counts_at_middle(*(pick(sums, points) for sums in tunable.curves(masses)))
