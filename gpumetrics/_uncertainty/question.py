"""What is being estimated, and with what confidence and resampling."""

import operator
from typing import Any

import numpy as np

from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import Array, to_host
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.metric import HIGHER, METRICS
from gpumetrics._metrics.tuning import Measure, MetricLike

AREAS = {"roc_auc": areas.ROC, "average_precision": areas.PRECISION}
MOST_RESAMPLES = 1_000_000


class Question:
    def __init__(self, metric: MetricLike, level: float, n_resamples: int, rng: Any) -> None:
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        if not 2 <= operator.index(n_resamples) <= MOST_RESAMPLES:
            raise ValueError(
                f"n_resamples must be from 2 to {MOST_RESAMPLES:,}, not {n_resamples}."
            )
        if isinstance(metric, str) and metric not in AREAS | METRICS:
            raise ValueError(
                f"metric names {metric!r}. Pass a function of Counts, or one of: "
                f"{', '.join(AREAS | METRICS)}."
            )
        self.metric = metric
        self.name: str = (
            metric if isinstance(metric, str) else getattr(metric, "__name__", "metric")
        )
        self.area = AREAS.get(metric) if isinstance(metric, str) else None
        self.measure = None if self.area else Measure(metric, "metric")
        self.better = HIGHER if self.measure is None else self.measure.better
        self.is_custom = callable(metric)
        self.level = float(level)
        self.resamples = int(n_resamples)
        self.rng = np.random.default_rng(rng)

    def about(self, metric: MetricLike) -> "Question":
        """The same question of another metric, drawing on the same generator."""
        return Question(metric, self.level, self.resamples, self.rng)

    def of_counts(self, counts: Counts) -> Array:
        assert self.measure is not None
        return self.measure(counts)

    def of_curves(self, tp: Array, fp: Array) -> Array:
        """A host value for each row of a stack, which for a count metric has three points."""
        if self.area is None:
            return self.of_counts(counts_at_middle(tp, fp))
        with np.errstate(all="ignore"):
            return to_host(self.area.of_stack(tp, fp))

    def refuse_threshold(self, threshold: object) -> None:
        if self.area and threshold is not None:
            raise ValueError(
                f"{self.name} spans all thresholds. Leave threshold out, or name a count metric."
            )


def counts_at_middle(tp: Array, fp: Array) -> Counts:
    """From curves of three points: the origin, one threshold, and all rows."""
    tp, fp = to_host(tp), to_host(fp)
    return Counts._of_arrays(tp[:, 1], fp[:, 1], tp[:, 2] - tp[:, 1], fp[:, 2] - fp[:, 1])
