"""How much one row moves an area: the area's derivative by that row's share of its class.

Each function here takes a curve and its area. It returns another function, from a window's tp and
fp to the influence of a negative, and of a positive, at each of its points. Over all rows, weighted
by their shares, the influence sums to 0, and its sum of squares is the area's variance.

For a `CurveStack` the areas are a column, and the points lie along the last axis.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpumetrics._metrics.arrays import Array, Value, number, steps
from gpumetrics._metrics.windows import CurveStack, Window, WindowedCurve

AtPoints: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def on_roc_area(curve: WindowedCurve, area: Value) -> AtPoints:
    """DeLong's placement, less the area: the share of the other class that a row is right about."""
    positives, negatives = curve.totals

    def at_points(tp: Array, fp: Array) -> tuple[Array, Array]:
        of_negatives = (tp[..., 1:] + tp[..., :-1]) / (2 * positives)
        of_negatives -= area
        of_positives = (fp[..., 1:] + fp[..., :-1]) / (-2 * negatives)
        of_positives += 1 - area
        return of_negatives, of_positives

    return at_points


def on_partial_roc_area(curve: WindowedCurve, area: Value, max_fpr: float) -> AtPoints:
    """The same, counting only the negatives left of `max_fpr`, on McClish's scale."""
    positives, negatives = curve.totals
    scale = max_fpr * (2 - max_fpr)
    raw = area * scale - max_fpr * (1 - max_fpr)

    def inside(fpr: Array) -> Array:
        """The share of each segment that lies left of the limit."""
        room, widths = max_fpr - fpr[..., :-1], steps(fpr)
        return np.where(widths > 0, room / np.where(widths > 0, widths, 1), room > 0).clip(0, 1)

    def gain(window: Window) -> Value:
        gains = steps(window.tp) / positives
        return number((gains * inside(window.fp / negatives)).sum(-1, keepdims=gains.ndim > 1))

    recall = sum(curve.map_windows(gain))

    def at_points(tp: Array, fp: Array) -> tuple[Array, Array]:
        tpr, fpr = tp / positives, fp / negatives
        share = inside(fpr)

        def to_limit(rates: Array, limit: Value) -> Array:
            return share * (limit - rates[..., :-1] - share * steps(rates) / 2)

        of_negatives = max_fpr * recall - raw - to_limit(tpr, recall)
        return of_negatives / scale, (to_limit(fpr, max_fpr) - raw) / scale

    return at_points


def on_precision_area(curve: WindowedCurve, area: Value) -> AtPoints:
    """A row changes the precision at its own point and all below, and a positive adds its own."""
    positives, negatives = curve.totals

    def terms(tp: Array, fp: Array) -> tuple[Array, Array, Array]:
        flagged = tp[..., 1:] + fp[..., 1:]
        precision, gains = tp[..., 1:] / flagged, steps(tp) / flagged
        losses = gains * precision
        gains -= losses
        return precision, losses, gains

    def sums(window: Window) -> tuple[float, float, float]:
        _, losses, gains = terms(window.tp, window.fp)
        return float(window.tp[-1] + window.fp[-1]), float(losses.sum()), float(gains.sum())

    below = None
    if not isinstance(curve, CurveStack):  # what the later windows add to each
        ends, *by_window = np.array(curve.map_windows(sums)).T
        below = np.append(_sums_from(np.array(by_window)), [[0], [0]], axis=1)

    def at_points(tp: Array, fp: Array) -> tuple[Array, Array]:
        precision, losses, gains = terms(tp, fp)
        after = [0.0, 0.0]
        if below is not None:
            after = below[:, ends.searchsorted(float(tp[-1] + fp[-1]), "right")].tolist()
        losses[..., -1:] += after[0]
        gains[..., -1:] += after[1] - area
        precision += _sums_from(gains)
        return _sums_from(losses) * (-negatives / positives), precision

    return at_points


def _sums_from(terms: Array) -> Array:
    """Along the last axis: the sum of each term and all after it."""
    return terms[..., ::-1].cumsum(axis=-1)[..., ::-1]
