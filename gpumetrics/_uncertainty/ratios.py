"""A metric of the counts at a given threshold."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpumetrics._metrics.arrays import Array, Value, number, to_host
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.metric import Metric, Proportion
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._threads import parallel_map, threads_for
from gpumetrics._uncertainty import formulas
from gpumetrics._uncertainty.design import Design, Moments, Variance
from gpumetrics._uncertainty.fits import Fit, SufficientTable, through_tables
from gpumetrics._uncertainty.formulas import Bounds
from gpumetrics._uncertainty.models import Model, counts_of
from gpumetrics._uncertainty.resampling import Resampling, percentiles, posterior, posterior_mean
from gpumetrics._uncertainty.sample import RowValues

BAYESIAN = "bayesian-bootstrap"
# The relative change in a cell from which a derivative is taken.
_DELTA = 1e-3


class RatioFit(Fit):
    """A proportion gets a binomial interval, and anything else the Bayesian bootstrap's."""

    def __init__(
        self,
        metric: Metric,
        formula: Callable[[Counts], Array],
        model: Model,
        threshold: Thresholds,
        resampling: Resampling,
    ) -> None:
        self._formula, self._threshold, self._resampling = formula, threshold, resampling
        self._tally = model.tally(threshold)
        masses = self._tally.masses
        self.counts = counts_of(masses)
        has_rows, value = masses.any((-1, -2)), np.full(masses.shape[:-2], np.nan)
        if has_rows.any():
            value[has_rows] = self._of_tables(masses[has_rows])
        super().__init__(metric, model, number(value))
        self.is_binomial = isinstance(metric, Proportion) and model.design.is_plain
        self.method = "modified-wilson" if self.is_binomial else BAYESIAN

    def hits_and_trials(self) -> tuple[Value, Value]:
        assert isinstance(self.metric, Proportion)
        return self.metric.part_and_whole(self.counts)

    def bounds(self, level: float) -> Bounds:
        if self.is_binomial:
            return formulas.modified_wilson(*self.hits_and_trials(), level)
        design = self.model.design
        inverse_sizes = (
            design.row_shares if design.is_plain else inverse_sizes_at(level, design, self.variance)
        )
        if not np.ndim(self.value):
            return self._drawn_bounds(self._tally.masses, inverse_sizes, level)
        # Each table is drawn from the seed, as it is alone. So equal tables need only one drawing.
        is_defined, bounds = ~np.isnan(self.value), np.full((len(self.value), 2), np.nan)
        tables = np.concatenate([self._tally.masses, inverse_sizes[..., None]], axis=-1)
        distinct, places = np.unique(tables[is_defined], axis=0, return_inverse=True)
        count = 1 if self.calls_user_code else threads_for(len(distinct) * self._resampling.count)
        self._resampling.generator()  # which settles the seed before the threads share it
        found = parallel_map(
            lambda t: self._drawn_bounds(t[:, :2], t[:, 2], level), [*distinct], count
        )
        bounds[is_defined] = np.array(found)[places.ravel()]
        return bounds[:, 0], bounds[:, 1]

    def _drawn_bounds(self, masses: Array, inverse_sizes: Array, level: float) -> Bounds:
        drawn = posterior(
            masses, inverse_sizes, self._resampling.count, self._resampling.generator()
        )
        return percentiles(self._of_tables(drawn), level)

    def influence(self) -> RowValues:
        return self.model.with_rows(self.metric.name).by_cell(self._threshold, self._gradient)

    @cached_property
    def moments(self) -> Moments:
        return self._tally.moments(self._gradient)

    @property
    def step(self) -> Array:
        return np.ptp(self._gradient, axis=1)

    def table(self) -> SufficientTable:
        return SufficientTable(self._tally.masses, self._of_tables)

    def under_masses(self) -> Callable[[Array], Array]:
        cell_of_row = self.cell_of()(slice(None))
        return through_tables(cell_of_row, 2, lambda tables: self._of_tables(to_host(tables)))

    def cell_of(self) -> Callable[[slice], Array]:
        """From some rows to their cells: 0 to 3 for fp, tn, tp and fn."""
        return self.model.with_rows(self.metric.name).cells(self._threshold)

    def _of_tables(self, tables: Array) -> Array:
        return self._formula(counts_of(tables))

    @cached_property
    def _gradient(self) -> Array:
        """Each cell's influence, by central differences, which suit any function.

        They are taken at the posterior mean, in which no cell is empty.
        """
        design, masses = self.model.design, self._tally.masses
        centre = posterior_mean(masses, design.row_shares)
        deltas = np.eye(4).reshape(4, 2, 2) * _DELTA
        tables = centre[..., None, :, :] * np.concatenate([1 + deltas, 1 - deltas])
        tables *= masses.sum((-1, -2))[..., None, None, None] / tables.sum((-1, -2), keepdims=True)
        values = self._of_tables(tables.reshape(-1, 2, 2)).reshape(*masses.shape[:-2], 2, 2, 2)
        above, below = np.moveaxis(values, -3, 0)
        with np.errstate(invalid="ignore"):
            slopes = (above - below) / (2 * _DELTA) * (design.totals[..., None] / centre)
        return np.nan_to_num(slopes, posinf=0, neginf=0)


def inverse_sizes_at(level: float, design: Design, variance: Variance) -> Array:
    """With clusters, Korn and Graubard (1998) shrink the effective sizes by (z / t) squared."""
    if design.clusters is None:
        return variance.inverse_sizes
    t, z = formulas.t_for(level, variance.dof), formulas.z_for(level)
    return variance.inverse_sizes * np.square(t / z)[..., None]
