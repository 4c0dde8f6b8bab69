"""Areas and losses, whose variance is the sum of the squares of their rows' influence."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.rowwise import as_float64, widened
from gpumetrics._metrics.arrays import Array, Value, dot, number, steps, to_host
from gpumetrics._metrics.calibration import reliability
from gpumetrics._metrics.catalogue import AreaMetric, Loss
from gpumetrics._metrics.influence import AtPoints
from gpumetrics._metrics.windows import Window
from gpumetrics._uncertainty import formulas
from gpumetrics._uncertainty.design import Moments, pair, ratio
from gpumetrics._uncertainty.fits import Fit, SufficientTable, curve_table, through_curves
from gpumetrics._uncertainty.formulas import ROUNDING, Bounds
from gpumetrics._uncertainty.models import Model
from gpumetrics._uncertainty.sample import RowValues, largest_of, of_class

# The validity benchmark set these five. The first three are numbers of unseen rows.
_INWARD_ROWS, _OUTWARD_ROWS = 0.5, 2.0
_ROWS_LIKE_THE_LARGEST = 0.5
# With so many events, the sample's own and the worst case count equally.
_FEW_EVENTS = 2.0
# In that worst case, an event costs this share of the most that a row can.
_WORST_EVENT = 0.8

# Points that hold a smaller share of the rows add nothing to speak of to a step.
_SMALLEST_TIE = 1e-4
# A range with no top is taken to be so long, which makes Wilson's interval that of a Poisson count.
_UNBOUNDED_SPAN = 1e9


def inward_variance(step: Array, inverse_sizes: Array) -> Value:
    """What unseen rows add to the variance towards a perfect value, or towards no difference.

    Little is needed there, since the errors that the sample lacks could only lead the other way.
    """
    return _INWARD_ROWS * _one_row_each(step, inverse_sizes)


def outward_variance(step: Array, inverse_sizes: Array, largest: Array, variance: Value) -> Value:
    """What they add on the other side: two rows that take a step, or half the most influential."""
    like_largest = _ROWS_LIKE_THE_LARGEST * np.minimum(
        _one_row_each(largest, inverse_sizes), variance
    )
    return number(np.maximum(_OUTWARD_ROWS * _one_row_each(step, inverse_sizes), like_largest))


def _one_row_each(influence: Array, inverse_sizes: Array) -> Value:
    """The variance that one negative and one positive with this influence would add."""
    return number(np.square(influence * inverse_sizes).sum(-1))


class SmoothFit(Fit):
    method = "influence"

    def bounds(self, level: float) -> Bounds:
        """Wilson's interval for n = v (1 - v) / variance trials, with the range scaled to 0 to 1.

        Near an end of the range, a few events decide the value, such as badly ranked rows. Those
        that were seen say little of the size of those that were not. So the fewer there are, the
        nearer n comes to its worst case, in which each event costs nearly all that a row can.
        """
        (observed, dof, inverse_sizes), lowest = self.variance, self.metric.lowest
        span = np.minimum(self.metric.highest - lowest, _UNBOUNDED_SPAN * np.maximum(self.value, 1))
        share = np.clip((self.value - lowest) / span, 0.0, 1.0)
        scale = share * (1 - share) * span**2
        # An event's size is 1 / n, and this is the size of one that costs a whole row.
        whole_row = (self.max_influence * inverse_sizes).max(-1) / span
        # A class of two or three rows may show little spread by chance, and one row shows none.
        for_tiny_classes = _one_row_each(self.max_influence, inverse_sizes**2)
        t, z = formulas.t_for(level, dof), formulas.z_for(level)

        def with_added(added: Value) -> Bounds:
            variance = observed + added
            is_none = variance <= (ROUNDING * share * span) ** 2  # as with constant scores
            variance = np.where(is_none, _OUTWARD_ROWS * (whole_row * span) ** 2, variance)
            most = np.maximum(ratio(observed, scale), whole_row)
            event_size = np.minimum(ratio(variance + for_tiny_classes, scale), most)
            events = ratio(np.minimum(share, 1 - share), event_size)
            worst_case_weight = 1 / (1 + (events / _FEW_EVENTS) ** 2)
            seen, worst = t * t * event_size, z * z * _WORST_EVENT * whole_row
            z2_over_n = seen + worst_case_weight * np.maximum(worst - seen, 0.0)
            return formulas.score_bounds(share, z2_over_n)

        below, above = self.added_variances
        return lowest + span * with_added(below)[0], lowest + span * with_added(above)[1]

    @cached_property
    def added_variances(self) -> tuple[Value, Value]:
        variance, _, inverse_sizes = self.variance
        inward = inward_variance(self.step, inverse_sizes)
        outward = outward_variance(self.step, inverse_sizes, self.moments.largest, variance)
        middle = (self.metric.lowest + self.metric.highest) / 2
        return (
            number(np.where(self.value >= middle, outward, inward)),
            number(np.where(self.value <= middle, outward, inward)),
        )


class _OverPoints(NamedTuple):
    """What a pass over a curve's points shows of the influence, for each class."""

    mean_square: Array
    largest: Array
    step: Array


class AreaFit(SmoothFit):
    metric: AreaMetric

    def __init__(self, metric: AreaMetric, model: Model, needs_rows: bool) -> None:
        needs_rows = needs_rows or not model.design.is_plain
        self._curve = model.with_rows(metric.name).ordered() if needs_rows else model.curve()
        super().__init__(metric, model, self._curve.area(metric.area))

    def influence(self) -> RowValues:
        return partial(self.model.with_rows(self.metric.name).ordered().map_rows, self._at_points)

    @cached_property
    def moments(self) -> Moments:
        design = self.model.design
        if not design.is_plain:
            return self.sample.moments(self.influence())
        mean_square, largest, _ = self._over_points
        return Moments(mean_square * design.row_shares, mean_square, largest)

    @property
    def step(self) -> Array:
        """The root of the sum of the squared jumps in influence from one point to the next.

        Each jump is weighted by the share of the rows on its two sides, so only ties add much.
        """
        return self._over_points.step

    @cached_property
    def max_influence(self) -> Array:
        return pair(*self.metric.max_influence(self._curve.totals))

    def table(self) -> SufficientTable:
        curve = self.model.whole_curve()
        with curve.scope():
            needed = np.flatnonzero(self.metric.area.corners(curve.tp, curve.fp))
            masses = curve_table(curve.tp.take(needed), curve.fp.take(needed))
        return SufficientTable(masses, self._of_tables)

    def under_masses(self) -> Callable[[Array], Array]:
        return through_curves(self.model, self._of_tables)

    def _of_tables(self, tables: Array) -> Array:
        fp, tp = tables.cumsum(axis=2).swapaxes(0, 1)
        with np.errstate(all="ignore"):
            return to_host(self.metric.area.of_stack(tp, fp))

    @cached_property
    def _at_points(self) -> AtPoints:
        return self.metric.influence(self._curve, self.value)

    @cached_property
    def _over_points(self) -> _OverPoints:
        at_points, totals = self._at_points, self._curve.totals

        def of_window(window: Window) -> list[list[float]]:
            by_class, found = _class_shares(window, totals), []
            both = by_class[0] + by_class[1]
            around = jump_weights(both) if 2 * float(both.max()) > _SMALLEST_TIE else None
            for shares, values in zip(by_class, at_points(window.tp, window.fp), strict=True):
                jumps = values[:0] if around is None else steps(values) * around
                ends = [float(part[end]) for part in (values, both) for end in (0, -1)]
                values *= shares > 0
                shares *= values
                found.append([dot(shares, values), largest_of(values), dot(jumps, jumps), *ends])
            return found

        squares, largest, jumps, first, last, first_share, last_share = np.array(
            self._curve.map_windows(of_window)
        ).transpose(2, 0, 1)
        jumps = jumps.sum(0)
        if len(squares) > 1:  # add those from each window to the next
            around = jump_weights(np.stack([last_share[:-1], first_share[1:]], axis=-1))[..., 0]
            jumps += np.square((first[1:] - last[:-1]) * around).sum(0)
        # The two classes' shares sum to 2.
        return _OverPoints(squares.sum(0), largest.max(0), np.sqrt(jumps) / 2)


class LossFit(SmoothFit):
    metric: Loss

    def __init__(self, metric: Loss, model: Model, from_logits: bool) -> None:
        self._model, self._from_logits = model.with_rows(metric.name), from_logits
        sample, binning = self._model.sample, reliability((0.0, 1.0), from_logits, 0.0)
        binning.check(sample.backend.count(self._model.rows, binning, Audit()))
        super().__init__(metric, model, math.nan)
        if sample.length:
            self._prevalences = sample.totals / sample.totals.sum()
            means = sample.table(
                sample.classes, 2, lambda rows: self._losses(rows) * sample.shares(rows)
            )
            self.value = float((means * self._prevalences).sum())

    def influence(self) -> RowValues:
        sample = self.sample

        def of_block(rows: slice) -> Array:
            prevalences = of_class(sample.positive[rows], self._prevalences)
            return (self._losses(rows) - self.value) * prevalences

        return sample.values_of(of_block)

    @cached_property
    def moments(self) -> Moments:
        return self.sample.moments(self.influence())

    @cached_property
    def step(self) -> Array:
        """What the least confident row would cost with the other label, which matters for ties."""

        def change(rows: slice) -> Array:
            return abs(self._losses(rows, are_flipped=True) - self._losses(rows))

        least = self.sample.values_of(change)(lambda _, __, changes: float(changes.min()), True)
        return min(*least, self.metric.large) * self._prevalences

    @cached_property
    def paired_step(self) -> Array:
        """As an area's `step`, from one tied score to the next. Both models pay for a label."""
        scores, shares = self._ties()
        with np.errstate(divide="ignore"):
            losses = [
                self.metric.of_rows(scores, np.full_like(scores, label), self._from_logits)
                for label in (0, 1)
            ]
        jumps = np.diff(np.minimum(losses, self.metric.large)) * (shares[1:] + shares[:-1])
        return np.sqrt(np.square(jumps).sum(axis=1)) / 2 * self._prevalences

    @property
    def max_influence(self) -> Array:
        return self.metric.large * self._prevalences

    def under_masses(self) -> Callable[[Array], Array]:
        losses = self._losses(slice(None))
        return lambda masses: to_host((masses * losses).sum(axis=1) / masses.sum(axis=1))

    def _losses(self, rows: slice, are_flipped: bool = False) -> Array:
        scores = as_float64(widened(self._model.scores[rows], self._model.dtype))
        with np.errstate(divide="ignore"):
            outcomes = (self.sample.positive[rows] ^ are_flipped).astype(np.float64)
            return self.metric.of_rows(scores, outcomes, self._from_logits)

    def _ties(self) -> tuple[Array, Array]:
        """On the host: the scores that several rows have, and the two classes' shares at each."""
        curve = self._model.unweighted_curve()

        def of_window(window: Window) -> Array:
            flagged, shares = window.tp + window.fp, _class_shares(window, curve.totals)
            both = shares[0] + shares[1]
            tied = np.flatnonzero((flagged[1:] - flagged[:-1] > 1) & (both > _SMALLEST_TIE))
            return np.array([window.thresholds_at(to_host(tied) + 1), to_host(both.take(tied))])

        scores, shares = np.concatenate(curve.map_windows(of_window), axis=1)
        return scores, shares


def jump_weights(shares: Array) -> Array:
    """From both classes' shares at some points, the weight of the jump from each to the next."""
    around = shares[..., 1:] + shares[..., :-1]
    around *= around > _SMALLEST_TIE
    return around


def _class_shares(window: Window, totals: tuple[float, float]) -> tuple[Array, Array]:
    """The share of the negatives, and of the positives, at each of a window's points."""
    (tp, fp, _), (positives, negatives) = window, totals
    return (fp[1:] - fp[:-1]) / (negatives or 1), (tp[1:] - tp[:-1]) / (positives or 1)
