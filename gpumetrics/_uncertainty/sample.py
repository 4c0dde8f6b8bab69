"""What a bootstrap draws from, and models whose curves follow from any draw with no new sort."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable

import numpy as np

from gpumetrics._backends.protocol import Backend
from gpumetrics._metrics.arrays import Array, to_host
from gpumetrics._metrics.stack import CurveStack
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._metrics.tuning import Goal
from gpumetrics._uncertainty.question import Question


class Model(ABC):
    """Some points of one model's curve. The methods run inside the sample's backend's scope."""

    thresholds: Array
    """On the host: that of each point after the origin."""

    @abstractmethod
    def curves(self, masses: Array) -> tuple[Array, Array]:
        """tp and fp at each point, from the origin, under each row of masses."""

    def values(self, question: Question, masses: Array) -> Array:
        return question.of_curves(*self.curves(masses))

    def stack(self, masses: Array) -> CurveStack:
        return CurveStack(*self.curves(masses), lambda at: self.thresholds[to_host(at)[:, 0]])

    def points_of(self, thresholds: Array) -> Array:
        """The point of each host threshold, which is one of the model's or inf."""
        scores = self.thresholds[::-1]
        finite = thresholds != math.inf if scores.dtype.kind in "iu" else slice(None)
        points = np.zeros(len(thresholds), np.int64)
        points[finite] = len(scores) - scores.searchsorted(thresholds[finite].astype(scores.dtype))
        return points


class Sample(ABC):
    """Units to draw: rows, clusters or bundles. Masses say how much each counts in a draw."""

    backend: Backend
    units: int
    cells: int
    """About how many values one resample of one model takes."""

    @abstractmethod
    def masses(self, times: Array) -> Array:
        """Inside the scope: from how often each unit was drawn, a row for each resample."""

    @abstractmethod
    def for_area(self, name: Hashable, question: Question) -> Model: ...

    @abstractmethod
    def at(self, name: Hashable, threshold: Thresholds) -> Model:
        """Three points: the origin, the threshold, and all rows."""

    @abstractmethod
    def for_tuning(self, name: Hashable, goal: Goal) -> Model: ...

    def whole(self) -> Array:
        """Inside the scope: the masses of the sample itself."""
        return self.masses(self.backend.bring(np.ones((1, self.units), np.uint8)))

    def model(self, name: Hashable, question: Question, threshold: Thresholds) -> Model:
        return self.for_area(name, question) if question.area else self.at(name, threshold)
