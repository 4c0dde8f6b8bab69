"""How the rows were sampled, and what that does to a metric's variance.

An array of two holds the negatives' value, then the positives'. A row's *mass* is what it adds to
the counts: its weight times its frequency. Its *share* is its mass over that of its class.

Where many segments are estimated at once, every array has a leading axis for them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpumetrics._metrics.arrays import Array, Value, number

# Student's t at so few is over 100, which leaves an interval its metric's whole range.
_FEWEST_DOF = 0.5


class Moments(NamedTuple):
    """Sums over each class of the rows' influence on a metric."""

    squares: Array
    """The sum of (share x influence) squared: the variance, were the rows independent."""
    mean_square: Array
    """The sum of share x (influence squared)."""
    largest: Array
    """The largest absolute influence."""
    between: Array | None = None
    """With clusters: two 2 x 2 covariances of the classes' sums of share x influence in a cluster.
    The first is the jackknife's. In the second, each sum is divided by the root of its cluster's
    share, so that all clusters count alike."""


class Variance(NamedTuple):
    """An estimate of a metric's variance, and what it rests on."""

    value: Value
    dof: Value
    """Its degrees of freedom."""
    inverse_sizes: Array
    """1 over each class's effective sample size: the share that is worth one independent row."""


def cluster_terms(sums: Array, shares: Array, count: Value) -> tuple[Array, Array]:
    """From each cluster's sums and its share of their class, the terms of `Moments.between`."""
    # A class that lies in one cluster has no degrees of freedom, whatever is found here.
    jackknife = sums / np.maximum(1 - shares, 0.01) * (1 - 1 / count) ** 0.5
    return jackknife, sums / np.sqrt(shares + (shares == 0))


class Clustering(NamedTuple):
    """How the classes are spread over the clusters."""

    overlap: Array
    """The 2 x 2 sums, over the clusters, of the products of their two classes' shares."""
    per_row: Array
    """For each class, the sum over the clusters of their rows' squared shares over their share."""

    def design_effects(
        self, moments: Moments, row_shares: Array, variances: Array, events: Array
    ) -> Array:
        """By how much the clusters multiply each class's part of the variance: at least 1.

        The jackknife finds too little when the largest clusters happen to be ordinary, so this is
        also at least Kish's 1 + (size - 1) x the intraclass correlation. With few `events`, the
        rows that decide the value, neither can be estimated. The effect then tends to the cluster
        size, as if a cluster's rows were copies of one.
        """
        assert moments.between is not None
        jackknife, equally_weighted = moments.between
        sizes = ratio(_diagonal(self.overlap), row_shares)
        excess = ratio(_diagonal(equally_weighted), moments.mean_square) - self.per_row
        correlation = ratio(excess, 1 - self.per_row).clip(0, 1)
        effects = np.maximum(ratio(_diagonal(jackknife), variances), 1 + (sizes - 1) * correlation)
        across_classes = ratio(jackknife.sum((-1, -2)), _diagonal(jackknife).sum(-1), 1)[..., None]
        effects = np.maximum(effects * across_classes, 1)
        return effects + np.maximum(sizes - effects, 0) / (1 + events)


@dataclass(frozen=True)
class Design:
    """The sampling design: the sizes of the classes, and any weights and clusters."""

    totals: Array
    """Each class's mass."""
    row_shares: Array
    """The sum of the squares of the rows' shares, which is 1 over Kish's effective size."""
    clusters: Clustering | None = None
    is_weighted: bool = False

    @classmethod
    def of_counts(cls, negatives: Value, positives: Value) -> "Design":
        totals = pair(negatives, positives)
        return cls(totals, ratio(np.ones_like(totals), totals))

    @property
    def is_plain(self) -> bool:
        """Whether the rows are independent and of equal weight."""
        return self.clusters is None and not self.is_weighted

    def variance(self, moments: Moments) -> Variance:
        """That of independent rows of equal weight, times the design effects.

        The degrees of freedom are Satterthwaite's (1946), from the rows or clusters of each class.
        """
        shares = self.row_shares
        unweighted = moments.mean_square * shares
        one_row = np.square(moments.largest * shares)
        effects = np.ones(2)
        if self.is_weighted:
            # The heavy rows may have missed the few places that matter, so add one row there.
            with_one_more = ratio(moments.squares + one_row, unweighted + one_row, 1)
            effects = np.maximum(ratio(moments.squares, unweighted), with_one_more)
        by_class, overlap = ratio(unweighted * effects, 1 - shares), shares[..., None] * np.eye(2)
        if self.clusters is not None:
            overlap, events = self.clusters.overlap, ratio(unweighted, one_row)
            inflation = self.clusters.design_effects(moments, shares, by_class, events)
            effects, by_class = effects * inflation, by_class * inflation
        variance = by_class.sum(-1)
        parts: Array = np.where(variance[..., None] > 0, by_class, _diagonal(overlap))
        fractions = ratio(parts, parts.sum(-1, keepdims=True))
        spread = (fractions[..., None, :] @ overlap @ fractions[..., None])[..., 0, 0]
        dof = np.maximum(1 / (spread + (spread == 0)) - 1, _FEWEST_DOF)
        return Variance(number(variance), number(dof), effects * shares)


def pair(of_negatives: Value, of_positives: Value) -> Array:
    """The two classes' values, as floats along a last axis."""
    return np.stack(np.broadcast_arrays(of_negatives, of_positives), axis=-1).astype(np.float64)


def ratio(above: Array, below: Array, otherwise: float = 0.0) -> Array:
    """The quotient, where there is one: a class may be empty."""
    return np.divide(above, below, out=np.full(np.shape(above), float(otherwise)), where=below > 0)


def _diagonal(matrices: Array) -> Array:
    return matrices.diagonal(0, -2, -1)
