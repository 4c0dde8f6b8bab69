"""One model's rows in order of score, which gives its curve under any weights with no new sort."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.protocol import Backend
from gpumetrics._metrics.arrays import Array, to_host
from gpumetrics._metrics.stack import CurveStack, running_sums
from gpumetrics._metrics.thresholds import Thresholds


@dataclass
class Ranked:
    """The arrays live on the backend, and the methods run inside its scope."""

    backend: Backend
    rows: tuple[Array, Array]
    """The positive rows and the negative ones, each from the highest score down."""
    reached: tuple[Array, Array]
    """How many of each lie at or above each point, from the origin."""
    keys: Array
    """The key of each point after the origin."""
    dtype: np.dtype

    @classmethod
    def of(cls, backend: Backend, row_keys: Array, dtype: np.dtype, positive: Array) -> "Ranked":
        order = row_keys.argsort()
        row_keys, positive = row_keys.take(order), positive.take(order)
        is_point = np.ones_like(positive, shape=len(order) + 1)
        is_point[1:-1] = row_keys[1:] != row_keys[:-1]
        seen = np.flatnonzero(is_point)
        tp = running_sums(positive[None], np.int64)[0].take(seen)
        rows = order.take(np.flatnonzero(positive)), order.take(np.flatnonzero(~positive))
        return cls(backend, rows, (tp, seen - tp), row_keys.take(seen[1:] - 1), dtype)

    def point_at(self, threshold: Thresholds) -> int:
        cut = keys.cut_keys(threshold.cuts(self.dtype), self.dtype)
        return int((self.keys <= cut[0]).sum()) if len(cut) else 0

    def at_point(self, point: int) -> "Ranked":
        """Only the origin, that point and the last."""
        return self._only(self.backend.bring(np.array([0, point, len(self.keys)])))

    def corners(self, merge_positives: bool) -> "Ranked":
        """Only the points that an area needs."""
        return self._only(corners(*self.reached, merge_positives))

    def curves(self, masses: Array) -> tuple[Array, Array]:
        """tp and fp at each point, under each row of masses for the rows."""
        dtype = np.float64 if masses.dtype.kind == "f" else np.int64
        tp, fp = (
            running_sums(masses.take(rows, axis=1), dtype).take(reached, axis=1)
            for rows, reached in zip(self.rows, self.reached, strict=True)
        )
        return tp, fp

    def stack(self, masses: Array) -> CurveStack:
        def scores_at(at: Array) -> Array:
            found = to_host(self.keys.take(self.backend.bring(at[:, 0])))
            return keys.widen(keys.decode(found, self.dtype))

        return CurveStack(*self.curves(masses), scores_at)

    def points_of(self, thresholds: Array) -> Array:
        """The point of each host threshold, which is one of the scores or inf."""
        scores = keys.widen(keys.decode(to_host(self.keys), self.dtype))[::-1]
        finite = thresholds != math.inf if scores.dtype.kind in "iu" else slice(None)
        points = np.zeros(len(thresholds), np.int64)
        points[finite] = len(scores) - scores.searchsorted(thresholds[finite].astype(scores.dtype))
        return points

    def placements(self) -> Array:
        """For each row, twice the number of the other class's rows above it, ties counting half."""
        result = np.zeros_like(self.rows[0], shape=sum(map(len, self.rows)))
        for rows, own, other in zip(self.rows, self.reached, self.reached[::-1], strict=True):
            points = np.searchsorted(own, np.ones_like(rows).cumsum())
            result[rows] = other.take(points) + other.take(points - 1)
        return result

    def _only(self, points: Array) -> "Ranked":
        tp, fp = (reached.take(points) for reached in self.reached)
        return replace(self, reached=(tp, fp))


def corners(tp: Array, fp: Array, merge_positives: bool) -> Array:
    """The points of a curve, but for those inside a run of negatives, or if asked of positives."""
    needed = np.ones_like(tp, bool)
    needed[1:-1] = tp[2:] != tp[:-2]
    if merge_positives:
        needed[1:-1] &= fp[2:] != fp[:-2]
    return np.flatnonzero(needed)
