"""Drawing bootstrap resamples."""

from __future__ import annotations  # naming np.random would import it

from collections.abc import Callable

import numpy as np

from gpumetrics._backends.cpu.backend import NUMPY
from gpumetrics._metrics.arrays import Array, Result, to_host
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.curve import Curve
from gpumetrics._threads import parallel_map, threads_for
from gpumetrics._uncertainty.panel import Panel
from gpumetrics._uncertainty.question import Question
from gpumetrics._uncertainty.ranked import corners

# A longer curve is thinned to about so many segments before it is resampled.
MOST_SEGMENTS = 512
PROGRESS_DELAY = 1.0
_HOST_CELLS, _DEVICE_CELLS = 1 << 17, 1 << 24


def resample_cells(cells: Array, count: int, rng: np.random.Generator) -> Array:
    """Rows in one cell are alike, so a resample is one multinomial draw over the cells."""
    rows = cells.sum()
    return rng.multinomial(rows, cells / rows, count)


def resample_counts(counts: Counts, question: Question) -> Array:
    drawn = resample_cells(np.array(counts._cells), question.resamples, question.rng)
    return question.of_counts(Counts._of_arrays(*drawn.T))


def resample_curve(curve: Curve, value: float, question: Question) -> Array:
    """An area on resamples of an unweighted curve, whose cells are its segments' two classes."""
    with curve._scope():
        points = corners(curve._tp, curve._fp, merge_positives=question.metric == "roc_auc")
        if len(points) > MOST_SEGMENTS + 1:
            points = _thinned(curve._tp, curve._fp)
        sums = np.stack([to_host(sums[points]) for sums in (curve._tp, curve._fp)])
    cells = np.diff(sums, prepend=0)

    def draw(count: int, rng: np.random.Generator) -> Array:
        drawn = resample_cells(cells.ravel(), count, rng).reshape(count, *cells.shape)
        return question.of_curves(*drawn.cumsum(axis=2).swapaxes(0, 1))

    values = np.concatenate(_in_blocks(draw, question, cells.size, _HOST_CELLS // 4, work_each=20))
    # Thinning ties some rows, which shifts the area a little but hardly changes its spread.
    return values + (value - question.of_curves(sums[:1], sums[1:])[0])


def _thinned(tp: Array, fp: Array) -> Array:
    """Points that tie few positives with few negatives, wherever on the curve those lie."""
    steps = MOST_SEGMENTS // 8
    turns = corners(tp, fp, merge_positives=True)
    # Most turns lie where the classes overlap. Runs are longest, and matter most, near the ends.
    near_an_end = np.geomspace(1, len(turns), 3 * steps) - 1
    evenly = np.linspace(0, len(turns) - 1, 2 * steps)
    chosen = np.concatenate([evenly, near_an_end, len(turns) - 1 - near_an_end]).round().astype(int)
    # Average precision also varies along a run of positives.
    along = np.linspace(0, len(tp) - 1, steps // 2).astype(int)
    return np.union1d(to_host(turns[chosen]), along)


def resample_rows(
    function: Callable[[Array, Array], Result], panel: Panel, question: Question, threaded: bool
) -> list[Result]:
    """Call `function(drawn, left_out)` on blocks of resamples: each row's mass in each."""
    backend, units = panel.backend, panel.units
    with backend.scope():
        clusters, weights = (
            a if a is None else backend.bring(a) for a in (panel.clusters, panel.weights)
        )

    def for_rows(times: Array) -> Array:
        times = times if clusters is None else times.take(clusters, axis=1)
        return times if weights is None else times * weights

    def draw(count: int, rng: np.random.Generator) -> Result:
        picks = rng.integers(units, size=(count, units))
        picks += np.arange(count)[:, None] * units
        times = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        with backend.scope():
            # The chance that a unit is drawn 256 times is under 1e-500.
            times = backend.bring(times.astype(np.uint8))
            return function(for_rows(times), for_rows(times == 0))

    cells = _HOST_CELLS if backend is NUMPY else _DEVICE_CELLS
    work = len(panel.names) if threaded and backend is NUMPY else 0
    return _in_blocks(draw, question, len(panel.positive), cells, work)


def _in_blocks(
    draw: Callable[[int, np.random.Generator], Result],
    question: Question,
    cells_each: int,
    cells_per_block: int,
    work_each: int,
) -> list[Result]:
    """Each block has its own generator, so the result does not depend on the number of threads."""
    from tqdm import tqdm

    total, step = question.resamples, max(cells_per_block // cells_each, 1)
    entropy = question.rng.integers(1 << 63, size=2).tolist()
    # disable=None shows the bar only on a terminal.
    with tqdm(total=total, unit="resample", delay=PROGRESS_DELAY, leave=False, disable=None) as bar:

        def work(start: int) -> Result:
            count = min(step, total - start)
            result = draw(count, np.random.default_rng([*entropy, start]))
            bar.update(count)
            return result

        return parallel_map(
            work, range(0, total, step), threads_for(total * cells_each * work_each)
        )
