"""Random draws: their seed, their blocks, the Bayesian bootstrap, and percentiles."""

from __future__ import annotations  # naming np.random would import it

import math
import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gpumetrics._backends.drawing import HOST_CELLS
from gpumetrics._metrics.arrays import Array, Result
from gpumetrics._threads import parallel_map, threads_for
from gpumetrics._uncertainty.design import ratio
from gpumetrics._uncertainty.formulas import Bounds

MOST_RESAMPLES = 1_000_000
PROGRESS_DELAY = 1.0


class Resampling:
    """The number of resamples, and their seed.

    Each use starts again from that seed, so a result does not depend on what else was computed.
    """

    def __init__(self, n_resamples: int, rng: Any) -> None:
        if not 2 <= operator.index(n_resamples) <= MOST_RESAMPLES:
            raise ValueError(
                f"n_resamples must be from 2 to {MOST_RESAMPLES:,}, not {n_resamples}."
            )
        self.count = int(n_resamples)
        self._rng = None if rng is None else np.random.default_rng(rng)

    @cached_property
    def _entropy(self) -> list[int]:
        return np.random.default_rng(self._rng).integers(1 << 63, size=2).tolist()

    def generator(self, stream: int = MOST_RESAMPLES) -> np.random.Generator:
        """By default, one that no block of resamples uses."""
        return np.random.default_rng([*self._entropy, stream])

    def in_blocks(
        self,
        draw: Callable[[int, np.random.Generator], Result],
        cells_each: int,
        threaded: bool,
        cells_at_once: int = HOST_CELLS,
    ) -> list[Result]:
        """Call `draw(count, rng)` on blocks of resamples, which no number of threads changes."""
        step = max(cells_at_once // max(cells_each, 1), 1)
        first = self.generator(0)
        if step >= self.count:
            return [draw(self.count, first)]
        with progress(self.count, "resample") as bar:

            def work(start: int) -> Result:
                count = min(step, self.count - start)
                result = draw(count, self.generator(start) if start else first)
                bar.update(count)
                return result

            count = threads_for(self.count * cells_each) if threaded else 1
            return parallel_map(work, range(0, self.count, step), count)


def progress(total: int, unit: str) -> Any:
    """A bar that shows only on a terminal, and only if the work is long."""
    from tqdm import tqdm

    return tqdm(total=total, unit=unit, delay=PROGRESS_DELAY, leave=False, disable=None)


def posterior(masses: Array, inverse_sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """Rubin's (1981) Bayesian bootstrap of a table of (classes, bins), with one more row a class.

    That row falls in the first or the last bin, at random. It stands for what the sample lacks, and
    makes a proportion's percentiles the mid-p interval. `inverse_sizes` is as in a `Variance`.
    """
    sizes = _row_sizes(masses, inverse_sizes)
    drawn = rng.standard_gamma(masses / masses.sum() / sizes, (count, *masses.shape))
    added, is_first = rng.standard_exponential((count, 2)), rng.random((count, 2)) < 0.5
    drawn[..., 0] += added * is_first
    drawn[..., -1] += added * ~is_first
    drawn *= sizes
    drawn *= masses.sum() / drawn.sum(axis=(1, 2), keepdims=True)
    return drawn


def posterior_mean(masses: Array, inverse_sizes: Array) -> Array:
    """About the mean of `posterior`: the table, with half a row more in each outer bin."""
    total = masses.sum((-1, -2), keepdims=True)
    mean = masses / total
    mean[..., [0, -1]] += _row_sizes(masses, inverse_sizes) / 2
    return mean * (total / mean.sum((-1, -2), keepdims=True))


def _row_sizes(masses: Array, inverse_sizes: Array) -> Array:
    """A column: the share of all mass that is worth one row. An empty class takes the other's."""
    sizes = inverse_sizes * ratio(masses.sum(axis=-1), masses.sum((-1, -2))[..., None])
    return np.where(sizes > 0, sizes, sizes.max(axis=-1, keepdims=True))[..., None]


def percentiles(values: Array, level: float) -> Bounds:
    """The central interval of the values, less NaN. It never interpolates, as some may be inf."""
    values = np.sort(values[values == values])
    if not len(values):
        return math.nan, math.nan
    outside = max(math.ceil(len(values) * (1 - level) / 2 - 1e-9) - 1, 0)
    return float(values[outside]), float(values[-1 - outside])


def finite_mean(values: Array) -> float:
    """Of the values that are finite, or 0 if none is."""
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else 0.0
