"""The rows that count, and sums over them. Only the sums leave the backend.

`design.py` defines a row's mass and its share.
"""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gpumetrics._backends.protocol import Backend, Column, Rows
from gpumetrics._backends.rowwise import as_float64, dense_ranks
from gpumetrics._backends.sums import add_at, gram_matrix, sums_by_cell
from gpumetrics._inputs.arrays import adopt, on_backend
from gpumetrics._metrics.arrays import Array, dot, map_blocks, to_host
from gpumetrics._uncertainty.design import Clustering, Design, Moments, cluster_terms, ratio

RowIndex: TypeAlias = Any
"""Some rows: a slice, or an array of their numbers."""

RowFunction: TypeAlias = Callable[[RowIndex, Array, Array], Any]
"""It takes some rows, which of them are positive, and a value for each."""

RowValues: TypeAlias = Callable[[RowFunction, bool], list[Any]]
"""A value for each row, never held all at once. Given a function and whether threads may call it,
this applies the function to each block of rows, inside the backend's scope."""


class Sample:
    """Labels, weights, frequencies, clusters and several models' scores, at `rows` or else all."""

    def __init__(
        self,
        backend: Backend,
        models: dict[Hashable, Column],
        positive: Array,
        weights: Array | None,
        frequency: Array | None,
        clusters: Array | None,
        rows: Array | None = None,
    ) -> None:
        self.backend, self._models, self._rows = backend, models, rows
        self.names = list(models)

        def taken(column: Array) -> Array:
            return column if column is None or rows is None else column.take(rows)

        with backend.scope():
            self.positive, self.clusters = taken(positive), taken(clusters)
            self.weights: Array | None = taken(weights)
            self.frequency: Array | None = taken(frequency)
            self.length, self.cluster_count = len(self.positive), 0
            if clusters is not None and self.length:
                if rows is not None:  # some clusters may be gone
                    self.clusters = dense_ranks(self.clusters)
                self.cluster_count = int(self.clusters.max()) + 1
            self.masses: Array | None = self.frequency if weights is None else self.weights
            """None if all are 1."""
            if weights is not None and frequency is not None:
                self.masses = as_float64(self.weights) * self.frequency

    def split(self, rows: Array, frequency: Array) -> "Sample":
        """The same sample, with each row's frequency divided among its repeats in `rows`."""
        with self.backend.scope():
            given = rows if self._rows is None else self._rows.take(rows)
            weights = None if self.weights is None else self.weights.take(rows)
            parts = Sample(
                self.backend, self._models, self.positive[rows], weights, frequency, None
            )
        parts._rows = given
        return parts

    def scores(self, name: Hashable) -> Column:
        """One model's, on the backend."""
        return on_backend(self.backend, self._models[name], self._rows)

    def rows(self, scores: Column, weighted: bool = True) -> Rows:
        """What the backend needs to count or rank some scores."""
        masses = self.masses if weighted else self.frequency
        masses = None if masses is None else adopt(masses, "")[0]
        return Rows(adopt(self.positive, "")[0], scores, masses)

    @cached_property
    def totals(self) -> Array:
        """Each class's mass."""
        if self.weights is None:
            return np.array(self.rows_by_class(), float)
        return self.table(self.classes, 2, self.masses_of)

    def rows_by_class(self) -> tuple[int, int]:
        """How many negatives and positives the rows stand for."""
        with self.backend.scope():
            if self.frequency is None:
                rows, positives = self.length, int(np.count_nonzero(self.positive))
            else:
                rows = int(self.frequency.sum())
                positives = int((self.frequency * self.positive).sum())
        return rows - positives, positives

    @cached_property
    def design(self) -> Design:
        if self.weights is None and not self.cluster_count:
            return Design.of_counts(*self.totals)
        row_shares = self.table(self.classes, 2, self.squared_shares)
        clustering = self._clustering() if self.cluster_count else None
        return Design(self.totals, row_shares, clustering, self.weights is not None)

    def classes(self, rows: RowIndex) -> Array:
        return self.positive[rows].view(np.uint8)

    def masses_of(self, rows: RowIndex) -> Array | float:
        return 1.0 if self.masses is None else as_float64(self.masses[rows])

    def shares(self, rows: RowIndex, positive: Array | None = None) -> Array:
        """A caller who has the rows' labels can pass them, which saves gathering them again."""
        positive = self.positive[rows] if positive is None else positive
        return self.masses_of(rows) / of_class(positive, self.totals)

    def squared_shares(self, rows: RowIndex) -> Array:
        """Summed over the equal rows that each stands for."""
        squares = np.square(self.shares(rows))
        return squares if self.frequency is None else squares / self.frequency[rows]

    def table(
        self, cell_of: Callable[[slice], Array], cells: int, amount_of: Callable[[slice], Any]
    ) -> Array:
        """On the host: the sum of the rows' amounts in each cell."""
        with self.backend.scope():
            return to_host(sums_by_cell(self.positive, cell_of, cells, amount_of))

    def values_of(self, of_block: Callable[[slice], Array]) -> RowValues:
        def for_each_block(function: RowFunction, threaded: bool) -> list[Any]:
            def apply(rows: slice) -> Any:
                return function(rows, self.positive[rows], of_block(rows))

            with self.backend.scope():
                return map_blocks(apply, self.positive, self.length, threaded)

        return for_each_block

    def gathered(self, values: RowValues) -> Array:
        """The values as one array, on the backend."""
        with self.backend.scope():
            whole: Array = np.empty_like(self.positive, np.float64)
        values(lambda rows, _, block: whole.__setitem__(rows, block), True)
        return whole

    def moments(self, influence: RowValues) -> Moments:
        with self.backend.scope():
            by_cluster = np.zeros_like(self.positive, np.float64, shape=2 * self.cluster_count)
        # If all rows of a class have one share, it can be factored out of the sums.
        have_equal_shares = self.masses is None and not self.cluster_count

        def of_block(rows: RowIndex, positive: Array, values: Array) -> list[list[float]]:
            by_class = _by_class(values, positive)
            if have_equal_shares:
                return [[dot(part, part), 0, largest_of(part)] for part in by_class]
            shares = self.shares(rows, positive)
            effects = shares * values
            if self.cluster_count:
                add_at(by_cluster, self.clusters[rows] * 2 + positive, effects)
            # A row of frequency n is n rows, each with an nth of its share.
            squaring = shares * effects
            if self.frequency is not None:
                squaring /= self.frequency[rows]
            return [
                [dot(part, squaring), dot(part, effects), largest_of(part)] for part in by_class
            ]

        found = np.array(influence(of_block, not self.cluster_count)).reshape(-1, 2, 3)
        (squares, mean_square, _), largest = found.sum(axis=0).T, found[..., 2].max(0, initial=0)
        if have_equal_shares:
            mean_square = ratio(squares, self.totals)
            squares = ratio(mean_square, self.totals)
        between = self._between(by_cluster) if self.cluster_count else None
        return Moments(squares, mean_square, largest, between)

    def covariance(self, cell_of: Callable[[slice], Array], cells: int) -> Array:
        """As `Moments.between`, but of the cells' shares. The negatives' cells come first."""
        with self.backend.scope():
            return self._between(self._by_cluster(cell_of, cells, self.shares))

    def _between(self, by_cluster: Array) -> Array:
        """`Moments.between`, from sums of shape (clusters, classes, any)."""
        count = self.cluster_count
        with self.backend.scope():
            sums, shares = by_cluster.reshape(count, 2, -1), self._cluster_shares[:, :, None]
            terms = cluster_terms(sums, shares, count)
            return np.array([gram_matrix(each.reshape(count, -1)) for each in terms])

    def _clustering(self) -> Clustering:
        with self.backend.scope():
            shares = self._cluster_shares
            squares = self._by_cluster(self.classes, 2, self.squared_shares)
            per_row = to_host((squares / (shares + (shares == 0))).sum(axis=0))
            return Clustering(gram_matrix(shares), per_row)

    @cached_property
    def _cluster_shares(self) -> Array:
        return self._by_cluster(self.classes, 2, self.shares)

    def _by_cluster(
        self, cell_of: Callable[[slice], Array], cells: int, amount_of: Callable[[slice], Array]
    ) -> Array:
        """Inside the scope: a `table` for each cluster, of shape (clusters, cells)."""

        def in_cluster(rows: slice) -> Array:
            return self.clusters[rows] * cells + cell_of(rows)

        sums = sums_by_cell(self.positive, in_cluster, self.cluster_count * cells, amount_of)
        return sums.reshape(-1, cells)


def of_class(positive: Array, pair: Array) -> Array:
    """For each row, its class's entry in a pair of host values."""
    return positive * float(pair[1]) + ~positive * float(pair[0])  # np.where is three times slower


def largest_of(values: Array) -> float:
    """The largest absolute value."""
    return max(float(values.max()), -float(values.min()))


def _by_class(values: Array, positive: Array) -> tuple[Array, Array]:
    """The values of the negatives, and of the positives, with 0 for the other class."""
    of_positives = values * positive
    return values - of_positives, of_positives
