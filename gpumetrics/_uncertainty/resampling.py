"""Drawing bootstrap resamples."""

from __future__ import annotations  # naming np.random would import it

from collections.abc import Callable
from typing import Any

import numpy as np

from gpumetrics._backends.cpu.backend import NUMPY
from gpumetrics._metrics.arrays import Array, Result
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.curve import Curve
from gpumetrics._threads import parallel_map, threads_for
from gpumetrics._uncertainty.bundled import BundleSample
from gpumetrics._uncertainty.panel import Panel
from gpumetrics._uncertainty.question import Question
from gpumetrics._uncertainty.ranked import RowSample, corners
from gpumetrics._uncertainty.sample import Sample

# More rows than this are resampled in bundles.
MOST_PLAIN_ROWS = 5000
PROGRESS_DELAY = 1.0
_HOST_CELLS, _DEVICE_CELLS = 1 << 17, 1 << 24


def sample_of(panel: Panel, rng: np.random.Generator) -> Sample:
    return BundleSample(panel, rng) if len(panel.positive) > MOST_PLAIN_ROWS else RowSample(panel)


def resample_cells(cells: Array, count: int, rng: np.random.Generator) -> Array:
    """Rows in one cell are alike, so a resample is one multinomial draw over the cells."""
    rows = cells.sum()
    return rng.multinomial(rows, cells / rows, count)


def resample_counts(counts: Counts, question: Question) -> Array:
    drawn = resample_cells(np.array(counts._cells), question.resamples, question.rng)
    return question.of_counts(Counts._of_arrays(*drawn.T))


def resample_curve(outline: Curve, value: float, question: Question) -> Array:
    """An area on resamples of an unweighted curve, whose cells are its segments' two classes."""
    sums = np.stack([outline._tp, outline._fp])[:, corners(outline._tp, outline._fp, question)]
    cells = np.diff(sums, prepend=0)

    def draw(count: int, rng: np.random.Generator) -> Array:
        drawn = resample_cells(cells.ravel(), count, rng).reshape(count, *cells.shape)
        return question.of_curves(*drawn.cumsum(axis=2).swapaxes(0, 1))

    values = np.concatenate(_in_blocks(draw, question, cells.size, _HOST_CELLS // 4, work_each=20))
    # An outline ties some rows, which shifts the area a little but hardly changes its spread.
    return values + (value - question.of_curves(sums[:1], sums[1:])[0])


def resample(
    function: Callable[[Array, Array], Result], sample: Sample, question: Question, threaded: bool
) -> list[Result]:
    """Call `function(drawn, left_out)` on the masses of blocks of resamples."""
    backend, units = sample.backend, sample.units

    def draw(count: int, rng: np.random.Generator) -> Result:
        picks = rng.integers(units, size=(count, units))
        picks += np.arange(count)[:, None] * units
        times = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        with backend.scope():
            # The chance that a unit is drawn 256 times is under 1e-500.
            times = backend.bring(times.astype(np.uint8))
            return function(sample.masses(times), sample.masses(times == 0))

    cells = _HOST_CELLS if backend is NUMPY else _DEVICE_CELLS
    # Bundles are multiplied by BLAS, which has threads of its own.
    threaded = threaded and backend is NUMPY and isinstance(sample, RowSample)
    return _in_blocks(draw, question, sample.cells, cells, work_each=4 * threaded)


def progress(total: int, unit: str) -> Any:
    """A bar that shows only on a terminal, and only if the work is long."""
    from tqdm import tqdm

    return tqdm(total=total, unit=unit, delay=PROGRESS_DELAY, leave=False, disable=None)


def _in_blocks(
    draw: Callable[[int, np.random.Generator], Result],
    question: Question,
    cells_each: int,
    cells_per_block: int,
    work_each: int,
) -> list[Result]:
    """Each block has its own generator, so the result does not depend on the number of threads."""
    total, step = question.resamples, max(cells_per_block // cells_each, 1)
    entropy = question.rng.integers(1 << 63, size=2).tolist()
    with progress(total, "resample") as bar:

        def work(start: int) -> Result:
            count = min(step, total - start)
            result = draw(count, np.random.default_rng([*entropy, start]))
            bar.update(count)
            return result

        return parallel_map(
            work, range(0, total, step), threads_for(total * cells_each * work_each)
        )
