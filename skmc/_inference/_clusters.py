"""The correlation of residuals within clusters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skmc._frames._partitions import Partitions
from skmc._inference._totals import Totals
from skmc._segments import AuditRows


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


def _cluster_weights(rows: AuditRows) -> np.ndarray:
    """Return two weights for each cluster of m rows, 1 and 1/m: (2, n_clusters)."""
    assert rows.clusters is not None
    return np.maximum(np.bincount(rows.clusters), 1) ** np.array([[0.0], [-1.0]])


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
        total, squares = _cluster_sums(rows, values, values**2)
        return total**2 - squares

    terms = totals_of(rows)
    products = np.array([pairs(terms.residual - mean * terms.weight) for mean in means])
    max_products = pairs(np.sqrt(terms.variance))
    cluster_weights = _cluster_weights(rows)
    return np.array(
        [(cluster_weights * products).sum(axis=1), cluster_weights @ max_products]
    )
