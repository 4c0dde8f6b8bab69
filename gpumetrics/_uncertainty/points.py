"""A metric at a threshold that the rows themselves decide, so that its error counts too."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpumetrics._metrics.arrays import Array, running_sums, to_host
from gpumetrics._metrics.catalogue import PointMetric, Positions
from gpumetrics._metrics.counts import Counts, cells_of, counts_from_arrays, unchecked_counts
from gpumetrics._metrics.metric import HIGHER, Metric
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._metrics.tuning import INFEASIBLE, Goal, pick
from gpumetrics._metrics.windows import Window
from gpumetrics._uncertainty.design import Moments, Variance, ratio
from gpumetrics._uncertainty.fits import Fit, SufficientTable, curve_table, through_curves
from gpumetrics._uncertainty.formulas import Bounds
from gpumetrics._uncertainty.models import Model
from gpumetrics._uncertainty.ratios import BAYESIAN, RatioFit, inverse_sizes_at
from gpumetrics._uncertainty.resampling import (
    Resampling,
    finite_mean,
    percentiles,
    posterior,
    posterior_mean,
)
from gpumetrics._uncertainty.sample import RowValues

# The validity benchmark set these: how many times the optimism is taken off the worse bound, and
# off the better one.
_OFF_WORSE, _OFF_BETTER = 1.25, 0.5
# Two outward rows of half a step add as much variance as the half row that is added inward.
_SYMMETRIC_STEP = 0.5


class _Draws(NamedTuple):
    chosen: Counts
    """Each draw's counts at its own choice. NaN if nothing qualified."""
    expected: Counts
    """The posterior mean's counts, at that same place."""
    masses: Array
    """Each draw's table between the sample's own thresholds."""


class Choice:
    """A place on a model's curve, and the same choice made again on draws of that curve.

    The draws are Bayesian bootstraps of a thinned curve. Each of its points has exact counts, and
    they are dense where the choice can fall.
    """

    def __init__(
        self,
        model: Model,
        objective: Callable[[Counts], Array],
        positions: Positions,
        counts: Counts,
        thresholds: list[float],
        resampling: Resampling,
        calls_user_code: bool = False,
    ) -> None:
        self.model, self.positions, self.calls_user_code = model, positions, calls_user_code
        self.counts, self.thresholds = counts, Thresholds(thresholds)
        self._objective, self._resampling = objective, resampling
        self._draws: dict[tuple[float, ...], _Draws] = {}

    @classmethod
    def of_goal(cls, model: Model, goal: Goal, resampling: Resampling) -> "Choice":
        def positions(curves: Counts) -> Array:
            index, values = goal.choose_in_rows(goal.merits(curves), curves.tp, curves.fp)
            return np.where(np.isnan(values), math.nan, index[:, 0])

        best = model.best(goal)
        threshold = best.threshold if best.feasible else math.inf
        chosen = best.counts, [threshold]
        return cls(model, goal.measure, positions, *chosen, resampling, goal.calls_user_code)

    def draws(self, level: float) -> _Draws:
        """At the effective sample sizes that the objective has."""
        design = self.model.design
        return self._drawn(
            design.row_shares
            if design.is_plain
            else inverse_sizes_at(level, design, self._variance)
        )

    def gradient(self, formula: Callable[[Counts], Array]) -> Array:
        """A formula's influence in each cell, the threshold's move included.

        This regresses the draws' values on their cells, so no density need be estimated.
        """
        design = self.model.design
        draws = self._drawn(design.row_shares)
        values, prevalences = formula(draws.chosen), design.totals[:, None] / design.totals.sum()
        is_finite = np.isfinite(values)
        if is_finite.sum() < 2:
            return np.zeros(draws.masses.shape[1:])
        tables, values = draws.masses[is_finite] / design.totals.sum(), values[is_finite]
        mean = tables.mean(axis=0)
        errors = np.sqrt(mean * prevalences * design.row_shares[:, None])
        features = ratio(tables - mean, errors).reshape(len(tables), -1)
        slopes = np.linalg.lstsq(features, values - values.mean(), rcond=1e-8)[0]
        slopes = ratio(slopes.reshape(mean.shape), errors)
        return (slopes - (slopes * mean).sum()) * prevalences

    @cached_property
    def _variance(self) -> Variance:
        tally = self.model.tally(self.thresholds)
        return self.model.design.variance(tally.moments(self.gradient(self._objective)))

    def _drawn(self, inverse_sizes: Array) -> _Draws:
        key = tuple(inverse_sizes.tolist())
        if key not in self._draws:
            self._draws[key] = self._draw(inverse_sizes)
        return self._draws[key]

    def _draw(self, inverse_sizes: Array) -> _Draws:
        thinned = self.model.thinned_curve(self.counts)
        # The added rows have bins of their own, above and below all scores.
        masses = np.pad(curve_table(thinned.tp, thinned.fp), ((0, 0), (0, 1)))
        mean = curves_of(posterior_mean(masses, inverse_sizes)[None])
        cuts, are_reachable = self.thresholds.cuts_as_given(thinned.thresholds.dtype)
        points = thinned.points_reaching(cuts) * are_reachable
        edges = np.array([0, *(np.sort(points) + 1), masses.shape[1]])

        def draw(count: int, rng: "np.random.Generator") -> tuple[Array, Array, Array]:
            curves = curves_of(posterior(masses, inverse_sizes, count, rng))
            at = self.positions(curves)
            sums = np.stack([curves.fp[:, edges], curves.tp[:, edges]], axis=1)
            return cells_at(curves, at), cells_at(mean, at), np.diff(sums)

        blocks = self._resampling.in_blocks(draw, masses.size, not self.calls_user_code)
        chosen, expected, tables = map(np.concatenate, zip(*blocks, strict=True))
        return _Draws(counts_from_arrays(*chosen.T), counts_from_arrays(*expected.T), tables)


class PointFit(Fit):
    """KS, EER, or a metric at a tuned threshold.

    `fixed` is the same metric with that threshold taken as given. The interval spans its too.
    """

    method = BAYESIAN

    def __init__(
        self,
        metric: Metric,
        formula: Callable[[Counts], Array],
        choice: Choice,
        value: float,
        fixed: RatioFit | None = None,
    ) -> None:
        super().__init__(metric, choice.model, value)
        self._formula, self._choice, self._fixed = formula, choice, fixed
        self.calls_user_code = choice.calls_user_code

    @classmethod
    def of_entry(cls, metric: PointMetric, model: Model, resampling: Resampling) -> "PointFit":
        curve = model.curve()

        def near(window: Window) -> Array:
            with np.errstate(all="ignore"):
                at = float(metric.positions(curve.counts_from(window.tp[None], window.fp[None]))[0])
            return _either_side(at).clip(0, len(window.tp) - 1)

        thinned = StoredCurve(*curve.some_points(near).from_origin())
        value, counts, thresholds = metric.of_curve(thinned), INFEASIBLE.counts, [math.inf]
        if not math.isnan(value):
            curves = thinned.counts_from(thinned.tp[None], thinned.fp[None])
            at = metric.positions(curves)
            counts = unchecked_counts(*cells_at(curves, at)[0].tolist())
            candidates = [math.inf, *thinned.thresholds.tolist()]
            thresholds = [candidates[point] for point in _either_side(float(at[0]))]
        choice = Choice(model, metric.formula, metric.positions, counts, thresholds, resampling)
        return cls(metric, metric.formula, choice, value)

    def bounds(self, level: float) -> Bounds:
        """Percentiles of the draws, less their optimism: what one gains by fitting its noise."""
        metric, draws = self.metric, self._choice.draws(level)
        values = self._formula(draws.chosen)
        expected = self._formula(draws.expected)
        # A ratio with no upper end, such as the odds ratio, is flattered by a factor.
        by_factor = (metric.lowest, metric.highest) == (0, math.inf)
        with np.errstate(all="ignore"):
            optimism = finite_mean(np.log(values / expected) if by_factor else values - expected)
        # Where no threshold qualifies, the metric is as bad as can be.
        worst = metric.lowest if metric.better == HIGHER else metric.highest
        low, high = percentiles(np.where(np.isnan(draws.chosen.tp), worst, values), level)
        off_low, off_high = (_OFF_WORSE, _OFF_BETTER)[:: 1 if optimism > 0 else -1]
        if by_factor:
            low, high = low / math.exp(off_low * optimism), high / math.exp(off_high * optimism)
        else:
            low, high = low - off_low * optimism, high - off_high * optimism
        if self._fixed is None:
            return low, high
        fixed_low, fixed_high = self._fixed.bounds(level)
        return float(np.fmin(low, fixed_low)), float(np.fmax(high, fixed_high))

    def influence(self) -> RowValues:
        scores = self.model.with_rows(self.metric.name)
        return scores.by_cell(self._choice.thresholds, self._gradient)

    @cached_property
    def moments(self) -> Moments:
        return self.model.tally(self._choice.thresholds).moments(self._gradient)

    @property
    def step(self) -> Array:
        return abs(self._gradient[:, 0] - self._gradient[:, -1])

    @property
    def outward_step(self) -> Array:
        """Rows that act only by moving the threshold get the same allowance on both sides.

        Rare errors skew a difference, since the sample may have too few of them. But under one
        constraint, two models disagree on about as many such rows in each direction.
        """
        step = self.step
        if self._fixed is None:
            return step
        return np.clip(self._fixed.step, _SYMMETRIC_STEP * step, step)

    def table(self) -> SufficientTable:
        curve = self.model.whole_curve()
        with curve.scope():
            return SufficientTable(curve_table(curve.tp, curve.fp), self._of_tables)

    def under_masses(self) -> Callable[[Array], Array]:
        return through_curves(self.model, self._of_tables)

    def _of_tables(self, tables: Array) -> Array:
        curves = curves_of(to_host(tables) if self.calls_user_code else tables)
        with np.errstate(all="ignore"):
            cells = to_host(cells_at(curves, self._choice.positions(curves)))
        return self._formula(counts_from_arrays(*cells.T))

    @cached_property
    def _gradient(self) -> Array:
        return self._choice.gradient(self._formula)


def curves_of(tables: Array) -> Counts:
    """From tables of shape (draws, classes, bins), a curve in each row, from the origin."""
    fp, tp = (running_sums(tables[:, label], np.float64) for label in (0, 1))
    return counts_from_arrays(tp, fp, tp[:, -1:] - tp, fp[:, -1:] - fp)


def cells_at(curves: Counts, positions: Array) -> Array:
    """Four cells for each position, interpolated along its curve, or along the only curve."""
    is_defined = positions == positions
    before = np.where(is_defined, positions, 0).astype(np.int64)[:, None]
    after = np.minimum(before + 1, curves.shape[1] - 1)
    fraction = positions[:, None] - before
    ends = ((pick(cell, before), pick(cell, after)) for cell in cells_of(curves))
    return np.concatenate([start + (stop - start) * fraction for start, stop in ends], axis=1)


def _either_side(position: float) -> Array:
    position = position if math.isfinite(position) else 0.0
    return np.unique([math.floor(position), math.ceil(position)])
