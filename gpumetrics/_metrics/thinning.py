"""Thinning a curve to a few of its exact points, for plots and for resampling."""

import numpy as np

from gpumetrics._metrics.arrays import Array, like, to_host
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.windows import Window, WindowedCurve

# Weights have no smallest step, so this share of a class stands for one row.
_WEIGHTED_ROW = 1e-6


def thin(
    curve: WindowedCurve,
    steps: int,
    around: Counts | None = None,
    errors: tuple[float, float] = (0, 0),
) -> StoredCurve:
    """A host curve of about `6 * steps` of the points, whichever windows they came in.

    It keeps the points at which tp or fp reaches some target counts. The targets are evenly spaced,
    and denser towards both ends, where the classes of a good model overlap. Given the counts
    `around`, more lie near those, and evenly within four standard `errors` of their tp and fp.
    """
    centres = (None, None) if around is None else (around.tp, around.fp)
    targets = [
        _targets(steps, *of_class) for of_class in zip(curve.totals, centres, errors, strict=True)
    ]

    def candidates(window: Window) -> Array:
        reaching = _reaching(window.tp, window.fp, targets)
        return np.concatenate([reaching, reaching - 1])

    thresholds, tp, fp = curve.some_points(candidates).from_origin()
    kept = np.unique(np.concatenate([[0, len(tp) - 1], _reaching(tp, fp, targets)]))
    # Where one score makes most of the way from the last point, as in a tie, keep its start too.
    after, before = kept[1:], kept[:-1]
    is_step = [
        2 * (sums[after] - sums[after - 1]) > sums[after] - sums[before] for sums in (tp, fp)
    ]
    kept = np.union1d(kept, after[is_step[0] | is_step[1]] - 1)
    return StoredCurve(thresholds[kept[1:] - 1], tp[kept], fp[kept])


def _targets(steps: int, total: float, centre: float | None, error: float) -> Array:
    is_count = isinstance(total, int)
    near = total * np.geomspace(1 / max(total, 2) if is_count else _WEIGHTED_ROW, 0.5, steps)
    parts = [np.linspace(0, total, steps + 1), near, total - near]
    if centre is not None:
        parts += [centre - near, centre + near, centre + error * np.linspace(-4, 4, 2 * steps + 1)]
    targets = np.concatenate(parts)
    return np.unique(targets.round().astype(np.int64) if is_count else targets)


def _reaching(tp: Array, fp: Array, targets: list[Array]) -> Array:
    """On the host: the positions, after the first, at which a class reaches one of its targets."""
    found = []
    for sums, wanted in zip((tp, fp), targets, strict=True):
        first, last = sums[0].item(), sums[-1].item()
        inside = wanted[(wanted > first) & (wanted <= last)]
        found.append(to_host(np.searchsorted(sums, like(sums, inside))))
    return np.concatenate(found)
