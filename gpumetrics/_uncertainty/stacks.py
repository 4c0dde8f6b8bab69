"""The intervals of many short segments at once.

Segments of about one length become the rows of a matrix, padded with rows of no mass. Each sum
that `sample.py` takes over one sample is then a sum along an axis, and the formulas are the same.
"""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.protocol import Grouping
from gpumetrics._backends.rowwise import arange, as_float64, dense_ranks
from gpumetrics._backends.sums import bincount
from gpumetrics._metrics.areas import Totals
from gpumetrics._metrics.arrays import Array, like, on_host, running_sums, steps, to_host
from gpumetrics._metrics.catalogue import AreaMetric
from gpumetrics._metrics.ragged import bounds_of
from gpumetrics._metrics.thresholds import Paired, Thresholds
from gpumetrics._metrics.windows import CurveStack
from gpumetrics._uncertainty.design import Clustering, Design, Moments, cluster_terms, pair
from gpumetrics._uncertainty.fits import Fit
from gpumetrics._uncertainty.models import Model, Tally
from gpumetrics._uncertainty.reading import Columns
from gpumetrics._uncertainty.smooth import AreaFit, jump_weights

# A stack has up to so many cells, which take about 150 bytes each. No longer segment is stacked.
HOST_CELLS, DEVICE_CELLS = 1 << 16, 1 << 21
# The longest segment of a stack is at most so many times its shortest.
_PADDING = 1.25


class Stacks:
    """Which segments go into which stack. `long` has the numbers of those that go into none."""

    def __init__(self, columns: Columns, groups: Grouping | None, thresholds: Array | None) -> None:
        self._columns, self._thresholds, backend = columns, thresholds, columns.backend
        (scores,) = columns.models.values()
        self._dtype, self._tasks = scores.dtype, math.prod(columns.layout.tasks)
        self._sizes = np.array([columns.length]) if groups is None else groups.sizes
        self._starts = bounds_of(self._sizes)
        with backend.scope():
            self._scores = backend.array(scores)
            self._order = arange(self._scores, columns.length) if groups is None else groups.order()
        self._cells = HOST_CELLS if on_host(self._scores) else DEVICE_CELLS
        self.long = np.flatnonzero(np.tile(self._sizes > self._cells, self._tasks))

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        """Each stack's tasks and groups."""
        groups = np.flatnonzero(self._sizes <= self._cells)
        groups = groups[self._sizes[groups].argsort(kind="stable")]
        sizes, first = np.maximum(self._sizes[groups], 1), 0
        while first < len(groups):
            stop = sizes.searchsorted(_PADDING * sizes[first], "right")
            stop = min(stop, first + self._cells // sizes[stop - 1])
            step = self._cells // ((stop - first) * sizes[stop - 1])
            for task in range(0, self._tasks, step):
                yield slice(task, min(task + step, self._tasks)), groups[first:stop]
            first = stop

    def stack(self, tasks: slice, groups: Array) -> tuple[Array, "Stack"]:
        """Inside the backend's scope: the numbers of some segments, and their rows."""
        columns, bring, sizes = (
            self._columns,
            self._columns.backend.bring,
            self._sizes[groups, None],
        )
        segments = (np.arange(tasks.start, tasks.stop)[:, None] * len(self._sizes) + groups).ravel()
        places = arange(self._order, int(sizes.max()))
        rows = self._order.take(
            np.minimum(bring(self._starts[groups, None]) + places, len(self._order) - 1)
        )
        shape = tasks.stop - tasks.start, *rows.shape

        def stacked(matrix: Array) -> Array:
            return np.broadcast_to(matrix, shape).reshape(-1, shape[-1])

        def taken(column: Array) -> Array:
            return (
                None
                if column is None
                else stacked((column if column.ndim == 1 else column[tasks])[..., rows])
            )

        kept = stacked(places < bring(sizes))
        kept = kept if columns.rows.where is None else kept & taken(columns.rows.where)
        row_keys, cuts = keys.encode(taken(self._scores), self._dtype), None
        if self._thresholds is not None:
            each, is_reachable = Paired(self._thresholds[segments]).cuts(self._dtype)
            cuts = (
                bring(keys.cut_keys(each, self._dtype).astype(row_keys.dtype)),
                bring(is_reachable),
            )
        others = columns.rows.labels, columns.rows.weights, columns.frequency, columns.clusters
        return segments, Stack(row_keys, cuts, kept, *map(taken, others))


class Stack(Model):
    """A segment's rows in each row of some matrices. Use it inside the backend's scope.

    Sums come to the host with a leading axis for the segments.
    """

    def __init__(
        self,
        row_keys: Array,
        cuts: tuple[Array, Array] | None,
        kept: Array,
        positive: Array,
        weights: Array | None,
        frequency: Array | None,
        clusters: Array,
    ) -> None:
        self._keys, self._cuts, self._kept, self._clusters = row_keys, cuts, kept, clusters
        self._positive, self._frequency = positive & kept, frequency
        self._of_class = (kept & ~positive).astype(np.float64), self._positive.astype(np.float64)
        masses = self._of_class
        for factor in (weights, frequency):
            if factor is not None:
                masses = tuple(mass * np.where(kept, as_float64(factor), 0) for mass in masses)
        self._masses = masses[0] + masses[1]
        totals = [mass.sum(axis=1, keepdims=True) for mass in masses]
        self._shares = sum(
            mass / (total + (total == 0)) for mass, total in zip(masses, totals, strict=True)
        )
        design = Design.of_counts(*(to_host(total)[:, 0] for total in totals))
        if weights is not None or clusters is not None:
            clustering = None if clusters is None else self._clustering()
            design = Design(
                design.totals,
                self._by_class(self._squared(self._shares)),
                clustering,
                weights is not None,
            )
        super().__init__(design, nullcontext)

    def tally(self, thresholds: Thresholds) -> Tally:
        """At each segment's own threshold, whatever is passed."""
        assert self._cuts is not None
        cuts, is_reachable = self._cuts
        cells = 2 * self._positive + ~((self._keys <= cuts[:, None]) & is_reachable[:, None])
        masses, squares = (
            to_host(_sums_by_cell(cells, 4, amounts)).reshape(-1, 2, 2)
            for amounts in (self._masses, self._squared(self._shares))
        )
        covariance = None if self._clusters is None else self._between(cells, 4, self._shares)
        return Tally(
            masses if self.design.is_weighted else masses.astype(np.int64), squares, covariance
        )

    def influence(self, metric: AreaMetric, areas: Array) -> tuple[Moments, Array]:
        """The moments of the rows' influence on an area, and its step."""
        count, width = self._keys.shape
        # Rows of no mass go last, where they add no point between two that have some.
        row_keys = np.where(self._kept, self._keys, np.iinfo(self._keys.dtype).max)
        firsts = arange(row_keys, count)[:, None] * width
        order = row_keys.argsort(axis=1) + firsts
        ordered, is_new = row_keys.take(order), np.zeros_like(order)
        is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        cells = np.empty_like(order)
        cells.reshape(-1)[order] = is_new.cumsum(axis=1)
        cells += self._positive * width
        table = _sums_by_cell(cells, 2 * width, self._masses).reshape(count, 2, width)
        curves = CurveStack(running_sums(table[:, 1], float), running_sums(table[:, 0], float))
        at_points = metric.influence(curves, like(table, areas[:, None]))(curves.tp, curves.fp)

        positives, negatives = (total + (total == 0) for total in curves.totals)
        shares = table[:, 0] / negatives + table[:, 1] / positives
        around = jump_weights(shares) * (shares[:, 1:] > 0)
        jumps = (to_host(np.square(steps(values) * around).sum(axis=1)) for values in at_points)
        step = np.sqrt(pair(*jumps)) / 2  # the two classes' shares sum to 2
        return self._moments(np.concatenate(at_points, axis=1).take(cells + 2 * firsts)), step

    def _moments(self, influence: Array) -> Moments:
        effects = self._shares * influence
        mean_square, sizes = self._by_class(effects * influence), abs(influence)
        largest = pair(*(to_host((sizes * rows).max(axis=1)) for rows in self._of_class))
        if self.design.is_plain:
            return Moments(mean_square * self.design.row_shares, mean_square, largest)
        between = None if self._clusters is None else self._between(self._positive, 2, effects)
        return Moments(self._by_class(self._squared(effects)), mean_square, largest, between)

    def _by_class(self, amounts: Array) -> Array:
        return pair(*(to_host((amounts * rows).sum(axis=1)) for rows in self._of_class))

    def _squared(self, amounts: Array) -> Array:
        """A row of frequency n is n rows, each with an nth of its amount."""
        squares = np.square(amounts)
        return squares if self._frequency is None else squares / np.maximum(self._frequency, 1)

    @cached_property
    def _cluster_of_rows(self) -> Array:
        """Numbered within each segment, so that a segment has no more clusters than rows."""
        clusters = self._clusters + arange(self._keys, len(self._keys))[:, None] * (
            self._clusters.max() + 1
        )
        numbers = dense_ranks(clusters.ravel()).reshape(clusters.shape)
        return numbers - numbers.min(axis=1, keepdims=True)

    def _by_cluster(self, cells: Array, each: int, amounts: Array) -> Array:
        """Of shape (segments, clusters, `each` cells)."""
        clusters = int(self._cluster_of_rows.max()) + 1
        sums = _sums_by_cell(self._cluster_of_rows * each + cells, clusters * each, amounts)
        return sums.reshape(-1, clusters, each)

    @cached_property
    def _cluster_shares(self) -> Array:
        return self._by_cluster(self._positive, 2, self._shares)

    @cached_property
    def cluster_counts(self) -> Array:
        return (self._cluster_shares.sum(axis=2) > 0).sum(axis=1)

    def _clustering(self) -> Clustering:
        shares = self._cluster_shares
        squares = self._by_cluster(self._positive, 2, self._squared(self._shares))
        return Clustering(
            _gram_matrices(shares), to_host((squares / (shares + (shares == 0))).sum(axis=1))
        )

    def _between(self, cells: Array, each: int, amounts: Array) -> Array:
        shares, counts = self._cluster_shares, np.maximum(self.cluster_counts, 1)
        sums = self._by_cluster(cells, each, amounts).reshape(*shares.shape, -1)
        terms = cluster_terms(sums, shares[..., None], counts[:, None, None, None])
        return np.array([_gram_matrices(term.reshape(*shares.shape[:2], each)) for term in terms])


class StackedAreaFit(AreaFit):
    def __init__(self, metric: AreaMetric, stack: Stack, areas: Array) -> None:
        Fit.__init__(self, metric, stack, areas)
        negatives, positives = stack.design.totals.T
        with np.errstate(all="ignore"):  # some areas may be undefined
            self.moments, self._step = stack.influence(metric, areas)
            self.max_influence = pair(*metric.max_influence(Totals(positives, negatives)))

    @property
    def step(self) -> Array:
        return self._step


def _sums_by_cell(cells: Array, each: int, amounts: Array) -> Array:
    """Of shape (segments, `each`)."""
    flat = cells + arange(cells, len(cells))[:, None] * each
    return bincount(flat.ravel(), amounts.ravel(), len(cells) * each).reshape(-1, each)


def _gram_matrices(columns: Array) -> Array:
    """On the host: `matrix.T @ matrix` for each of a stack, with no need of cuBLAS."""
    each = range(columns.shape[2])
    return np.stack([to_host((columns * columns[..., [i]]).sum(axis=1)) for i in each], axis=1)
