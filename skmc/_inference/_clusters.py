"""The correlation of residuals within clusters.

One number does not describe it. The errors of both sides of a contest cancel, while
those of one side on many days agree. So it is estimated for all pairs of a cluster's
rows, and again for the pairs that share a segment, or a step of the score.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from skmc._frames._partitions import Partitions
from skmc._inference._tails import effective_size
from skmc._inference._totals import ClusterTotals, Totals
from skmc._inference._uncertainty import cluster_robust_variance
from skmc._segments import AuditRows

# A design effect within this many standard errors of 1 shows no correlation.
_MIN_Z = 2.0


def correlation_within(
    rows: Partitions, totals_of: Callable[[AuditRows], Totals]
) -> float:
    """Estimate ρ, the correlation of two residuals of the same cluster, from 0 to 1.

    With e the centred residuals and v their variances, ρ = Σ a·Σ wᵢwⱼeᵢeⱼ /
    Σ a·Σ wᵢwⱼ√(vᵢvⱼ), over clusters and their pairs i ≠ j. With the cluster weight a =
    1, every pair counts alike, but a huge cluster is centred on itself, and so hides ρ.
    With a = 1/m for m rows, every row counts alike. Karlin, Cameron and Williams (1981)
    give both, and the larger is taken.

    ``totals_of`` returns the terms of each row of one partition.
    """
    residual, weight = rows.sum(partial(_mean_terms, totals_of))
    products, max_products = rows.sum(
        partial(_pair_terms, totals_of, residual / weight)
    )
    return float(np.clip(products / (max_products + 1e-300), 0, 1).max())


def correlation_in_cells(totals: Totals, clusters: ClusterTotals) -> float:
    """Estimate ρ, from 0 to 1, for two residuals that share a cluster and a cell.

    The cells are disjoint sets of rows, and the arguments have an entry for each. This
    solves the design effect D = 1 + ρ(m − 1) of Kish (1965) for ρ. D is the cells'
    cluster-robust variance over that of independent rows, and m is the D of clusters
    that move as one. Each cell is centred on its own gap, so a gap is no correlation.

    With k degrees of freedom, D has a standard error of about √(2(1 − 1/m)/k) if ρ = 0.
    The result is 0 if D is within two of them, since large clusters would multiply that
    noise.
    """
    n_clusters = effective_size(totals.weight, clusters.weight2)
    is_used = n_clusters > 1.5
    independent = totals.sandwich_variance[is_used].sum()
    if not independent > 0:
        return 0.0
    effect = cluster_robust_variance(totals, clusters)[is_used].sum() / independent
    size = clusters.comonotone_variance[is_used].sum() / (
        totals.variance[is_used].sum() + 1e-200
    )
    if size <= 1 + 1e-9:
        return 0.0
    error = np.sqrt(2 * (1 - 1 / size) / (n_clusters[is_used] - 1).sum())
    if effect - 1 < _MIN_Z * error:
        return 0.0
    return float(min((effect - 1) / (size - 1), 1))


def _cluster_weights(rows: AuditRows) -> np.ndarray:
    """Return two weights for each cluster of m rows, 1 and 1/m: (2, n_clusters)."""
    assert rows.clusters is not None
    return np.maximum(np.bincount(rows.clusters, rows.counts), 1) ** np.array(
        [[0.0], [-1.0]]
    )


def _cluster_sums(rows: AuditRows, *terms: np.ndarray) -> list[np.ndarray]:
    """Sum each array of shape (n_rows,) by cluster, to shape (n_clusters,)."""
    assert rows.clusters is not None
    return [np.bincount(rows.clusters, term) for term in terms]


def _mean_terms(
    totals_of: Callable[[AuditRows], Totals], rows: AuditRows
) -> np.ndarray:
    """Return one partition's numerator and denominator of the mean residual.

    The result has shape (2, 2): Σ wr and then Σ w, under each of the two
    ``_cluster_weights``.
    """
    terms = totals_of(rows)
    return (
        np.array(_cluster_sums(rows, terms.residual, terms.weight))
        @ _cluster_weights(rows).T
    )


def _pair_terms(
    totals_of: Callable[[AuditRows], Totals], means: np.ndarray, rows: AuditRows
) -> np.ndarray:
    """Return one partition's numerator and denominator of the within-cluster ρ.

    Both are sums over the pairs of rows in a cluster: of the product of their
    residuals, centred on ``means``, and of the product of their standard deviations.
    The result has shape (2, 2), with a column for each of the two ``_cluster_weights``.
    """

    def pairs(values: np.ndarray) -> np.ndarray:
        """Return Σ xᵢxⱼ over the pairs i ≠ j of each cluster."""
        total, squares = _cluster_sums(rows, values, values**2 / rows.counts_or_ones)
        return total**2 - squares

    terms = totals_of(rows)
    products = np.array([pairs(terms.residual - mean * terms.weight) for mean in means])
    max_products = pairs(np.sqrt(terms.variance * terms.n))
    cluster_weights = _cluster_weights(rows)
    return np.array(
        [(cluster_weights * products).sum(axis=1), cluster_weights @ max_products]
    )
