"""From resampled values to an interval, and what to do when they show no spread."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpumetrics._metrics.arrays import Array, map_blocks
from gpumetrics._metrics.counts import Counts
from gpumetrics._uncertainty import formulas
from gpumetrics._uncertainty.formulas import Bounds, special
from gpumetrics._uncertainty.panel import Panel
from gpumetrics._uncertainty.question import Question
from gpumetrics._uncertainty.results import Estimate


@dataclass
class Evidence:
    """How many independent positives and negatives the rows are worth."""

    positives: float
    negatives: float
    units: float
    """The few things that limit a bootstrap: the clusters, or else the smaller class."""

    @classmethod
    def of_rows(cls, positives: float, negatives: float) -> "Evidence":
        return cls(positives, negatives, min(positives, negatives) or positives + negatives)

    @classmethod
    def of(cls, panel: Panel) -> "Evidence":
        def worth(members: Array) -> float:
            """With a cluster as one heavy row."""
            weights = panel.weights
            if panel.clusters is not None:
                weights = np.bincount(panel.clusters, members * (1 if weights is None else weights))
                members = weights > 0
            return (
                int(np.count_nonzero(members)) if weights is None else _kish_size(weights, members)
            )

        evidence = cls.of_rows(worth(panel.positive), worth(~panel.positive))
        if panel.clusters is not None:
            evidence.units = panel.units
        return evidence

    def multiplier(self, level: float) -> float:
        """Student's, for a bootstrap's error, which is itself too small by a factor."""
        units = max(self.units, 2)
        return float(special().stdtrit(units - 1, (1 + level) / 2)) * math.sqrt(units / (units - 1))


def _kish_size(weights: Array, members: Array) -> float:
    """The effective number of some rows, found in blocks to spare memory."""

    def over_blocks(function: Callable[[Array], Any]) -> list[Any]:
        return map_blocks(
            lambda own: function(weights[own].compress(members[own])), weights, len(weights)
        )

    largest = np.float64(max(over_blocks(lambda own: own.max(initial=0)), default=0))
    if not largest:
        return 0.0
    sums = over_blocks(lambda own: ((own / largest).sum(), np.square(own / largest).sum()))
    total, squares = np.sum(sums, axis=0)
    return float(total**2 / squares)


def percentiles(values: Array, tail: float) -> Bounds:
    """Of the values that are defined. No interpolation, since some may be infinite."""
    values = values[values == values]
    if not len(values):
        return math.nan, math.nan
    low, high = np.quantile(values, [tail, 1 - tail], method="inverted_cdf").tolist()
    return low, high


def bootstrap_bounds(value: float, values: Array, evidence: Evidence, question: Question) -> Bounds:
    """Percentiles, widened as Student's t would be (Hesterberg's expanded interval)."""
    multiplier = evidence.multiplier(question.level)
    low, high = percentiles(values, float(special().ndtr(-multiplier)))
    if question.area is None or not (low < high and 0 < value < 1):
        return low, high
    # An area's resamples miss what the sample lacks, such as a negative that outscores all.
    skewed = formulas.on_logit_scale(value, float(np.nanstd(values)), multiplier)
    return max(min(low, skewed[0]), 0.0), min(max(high, skewed[1]), 1.0)


def estimate(
    value: float,
    bounds: Bounds,
    method: str,
    evidence: Evidence,
    question: Question,
    counts: Counts | None,
) -> Estimate:
    """The estimate, under the name of a fallback if the method saw no spread in the sample."""
    if math.isnan(value):
        return Estimate(value, value, value, method, question.level)
    if not bounds[0] < bounds[1]:
        bounds, method = _fallback(value, evidence, question, counts)
    return Estimate(value, min(bounds[0], value), max(bounds[1], value), method, question.level)


def _fallback(
    value: float, evidence: Evidence, question: Question, counts: Counts | None
) -> tuple[Bounds, str]:
    positives, negatives, level = evidence.positives, evidence.negatives, question.level
    if question.metric == "roc_auc":
        return formulas.newcombe(value, positives, negatives, level), "newcombe"
    if counts is None:
        return formulas.wilson(value * positives, positives, level), "binomial"
    rates = np.nan_to_num([counts.sensitivity, counts.fpr, counts.fnr, counts.specificity])
    cells = rates * [positives, negatives, positives, negatives]
    drawn = question.rng.gamma(cells + 0.5, size=(question.resamples, 4))
    # Back to the rows' own scale, class by class, for weights and for functions of raw counts.
    drawn *= [
        counts.positives / positives if positives else 1,
        counts.negatives / negatives if negatives else 1,
    ] * 2
    drawn *= counts.total / drawn.sum(axis=1, keepdims=True)
    return percentiles(question.of_counts(Counts._of_arrays(*drawn.T)), (1 - level) / 2), "jeffreys"
