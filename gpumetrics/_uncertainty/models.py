"""What is known of one model: its scores on some rows, or only their curve or counts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.ordering import OrderedRows
from gpumetrics._backends.rowwise import cuts_missed
from gpumetrics._metrics.arrays import Array, Scope
from gpumetrics._metrics.counts import Counts, counts_from_arrays
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thinning import thin
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._metrics.tuning import Goal, OperatingPoint
from gpumetrics._metrics.windows import WindowedCurve
from gpumetrics._uncertainty.design import Design, Moments, ratio
from gpumetrics._uncertainty.sample import RowIndex, RowValues, Sample

# A thinned curve has about six times so many points, and as many again around its centre.
THINNING_STEPS = 24


class Tally(NamedTuple):
    """Sums over the rows between some thresholds, of shape (classes, bins), from the highest."""

    masses: Array
    squares: Array
    """The sums of the rows' squared shares."""
    covariance: Array | None
    """With clusters: as `Moments.between`, but of the shares of all the cells."""

    def moments(self, influence: Array) -> Moments:
        """Of an influence that is the same for all rows of a cell."""
        shares, squared = ratio(self.masses, self.masses.sum(-1, keepdims=True)), influence**2
        between = None
        if self.covariance is not None:
            covariance = self.covariance.reshape(2, *influence.shape, *influence.shape[-2:])
            between = np.einsum("...ai,k...aibj,...bj->k...ab", influence, covariance, influence)
        largest = np.where(self.masses > 0, abs(influence), 0).max(axis=-1)
        return Moments(
            (self.squares * squared).sum(-1), (shares * squared).sum(-1), largest, between
        )


class Model(ABC):
    """What a `Fit` may ask about a model, whether or not its rows are at hand."""

    def __init__(self, design: Design, scope: Scope) -> None:
        self.design, self.scope = design, scope
        self._best: dict[Goal, OperatingPoint] = {}
        self._thinned: dict[Counts, StoredCurve] = {}

    def curve(self) -> WindowedCurve:
        """The ROC curve, in whatever form is quickest to make."""
        return self.whole_curve()

    def whole_curve(self) -> StoredCurve:
        """The same, as arrays."""
        raise ValueError(
            "Counts hold one threshold, and this needs them all. Name a metric of Counts, "
            "such as metric='sensitivity', or pass a Curve or the rows."
        )

    @abstractmethod
    def tally(self, thresholds: Thresholds) -> Tally: ...

    def _plain_tally(self, masses: Array) -> Tally:
        return Tally(masses, masses * self.design.row_shares[..., None] ** 2, None)

    def best(self, goal: Goal) -> OperatingPoint:
        if goal not in self._best:
            self._best[goal] = self.curve().best(goal).as_point()
        return self._best[goal]

    def thinned_curve(self, counts: Counts) -> StoredCurve:
        """A few hundred of the curve's points, most within sampling error of these counts."""
        if counts not in self._thinned:
            cells = (counts.tp, counts.fn), (counts.fp, counts.tn)
            tp_error, fp_error = (
                math.sqrt(flagged * share) * math.sqrt(others) if flagged > 0 < others else 0.0
                for (flagged, others), share in zip(
                    cells, self.design.row_shares[::-1], strict=True
                )
            )
            self._thinned[counts] = thin(self.curve(), THINNING_STEPS, counts, (tp_error, fp_error))
        return self._thinned[counts]

    def with_rows(self, purpose: str) -> "RowModel":
        """This model, if it has its rows. `purpose` names what needs them, for the error."""
        raise ValueError(f"{purpose} needs the rows. Pass the labels and the scores.")


class SummaryModel(Model):
    """The counts at one threshold, or the curve, of independent rows of equal weight.

    The counts may be those of many segments, along one axis.
    """

    def __init__(self, summary: Counts | StoredCurve) -> None:
        is_curve = isinstance(summary, StoredCurve)
        positives, negatives = (
            summary.totals
            if isinstance(summary, StoredCurve)
            else (summary.positives, summary.negatives)
        )
        if np.asarray(positives).dtype.kind != "i":
            raise ValueError(
                f"{'This Curve holds' if is_curve else 'These Counts hold'} sums of weights, which "
                "do not say how many rows there were. Pass the rows with sample_weight, or if "
                "these are numbers of rows, pass integers."
            )
        scope = summary.scope if isinstance(summary, StoredCurve) else nullcontext
        super().__init__(Design.of_counts(negatives, positives), scope)
        self._summary = summary

    def whole_curve(self) -> StoredCurve:
        return self._summary if isinstance(self._summary, StoredCurve) else super().whole_curve()

    def tally(self, thresholds: Thresholds) -> Tally:
        counts = self._summary
        if not isinstance(counts, StoredCurve):
            cells = np.stack([counts.fp, counts.tn, counts.tp, counts.fn], axis=-1)
            return self._plain_tally(cells.reshape(*counts.shape, 2, 2))
        counts = counts.at(thresholds.ascending[::-1])
        totals = self.design.totals[:, None].astype(np.int64)
        return self._plain_tally(np.diff([counts.fp, counts.tp], prepend=0, append=totals))


class RowModel(Model):
    """A model's score for each row. To save memory, it holds one sorted form at a time."""

    def __init__(self, sample: Sample, name: Hashable) -> None:
        super().__init__(sample.design, sample.backend.scope)
        self.sample = sample
        self._column = sample.scores(name)
        self.dtype: np.dtype = self._column.dtype
        self.rows = sample.rows(self._column)
        self._curve: WindowedCurve | None = None
        self._tallies: dict[tuple[float, ...], Tally] = {}

    @cached_property
    def scores(self) -> Array:
        with self.scope():
            return self.sample.backend.array(self._column)

    def with_rows(self, purpose: str) -> "RowModel":
        return self

    def curve(self) -> WindowedCurve:
        if self._curve is None:
            backend, has_frequency = self.sample.backend, self.sample.frequency is not None
            self._curve = (
                self.whole_curve() if has_frequency else backend.windowed_curve(self.rows, Audit())
            )
        return self._curve

    def whole_curve(self) -> StoredCurve:
        curve = self.sample.backend.curve(self.rows, Audit())
        are_counts = self.sample.frequency is not None and not self.design.is_weighted
        return curve.with_integer_counts() if are_counts else curve

    def unweighted_curve(self) -> WindowedCurve:
        """The curve of the numbers of rows, which shows ties whatever the weights."""
        rows = self.sample.rows(self._column, weighted=False)
        return self.sample.backend.windowed_curve(rows, Audit())

    def ordered(self) -> OrderedRows:
        """The curve, in a slower and larger form that knows which rows lie at each point."""
        if not isinstance(self._curve, OrderedRows):
            self.forget_curve()
            sample = self.sample
            self._curve = OrderedRows(
                self.scores, self.dtype, sample.positive, sample.masses, self.scope
            )
        return self._curve

    def forget_curve(self) -> None:
        self._curve = None

    def tally(self, thresholds: Thresholds) -> Tally:
        key = tuple(thresholds.ascending)
        if key not in self._tallies:
            sample = self.sample
            table = sample.backend.count(self.rows, thresholds, Audit()).T[:, ::-1]
            tally = self._plain_tally(table if self.design.is_weighted else table.astype(np.int64))
            cell_of, cells = self.cells(thresholds), tally.masses.size
            if self.design.is_weighted:
                squares = sample.table(cell_of, cells, sample.squared_shares)
                tally = tally._replace(squares=squares.reshape(2, -1))
            if sample.cluster_count:
                tally = tally._replace(covariance=sample.covariance(cell_of, cells))
            self._tallies[key] = tally
        return self._tallies[key]

    def cells(self, thresholds: Thresholds) -> Callable[[RowIndex], Array]:
        """From some rows to their places in a flattened `Tally`, inside the backend's scope."""
        cuts, bins = thresholds.cuts(self.dtype), len(thresholds.values) + 1

        def cell_of(rows: RowIndex) -> Array:
            cells = self.sample.positive[rows] * bins
            cells += cuts_missed(self.scores[rows], self.dtype, cuts)
            return cells + (bins - 1 - len(cuts))  # thresholds above every score have no cut

        return cell_of

    def by_cell(self, thresholds: Thresholds, values: Array) -> RowValues:
        """Each row's entry in a table like those of a `Tally`."""
        cell_of, backend = self.cells(thresholds), self.sample.backend
        with backend.scope():
            values = backend.bring(values.ravel())
        return self.sample.values_of(lambda rows: values.take(cell_of(rows)))


def counts_of(tables: Array) -> Counts:
    """From tables of shape (..., classes, 2), whose first bin is flagged."""
    return counts_from_arrays(*(tables[..., c, b] for c, b in ((1, 0), (0, 0), (1, 1), (0, 1))))
