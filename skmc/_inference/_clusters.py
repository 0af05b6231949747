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
    """Return ρ: the products of a cluster's centred residuals, over their largest mean.

    That is Σ a·Σ wᵢwⱼeᵢeⱼ / Σ a·Σ wᵢwⱼ√(vᵢvⱼ), over clusters and their pairs i ≠ j.
    With a = 1, every pair counts alike, but a huge cluster is centred on itself, and so
    hides ρ. With a = 1/m for m rows, every row counts alike. Karlin, Cameron and
    Williams (1981) give both, and the larger is taken.
    """
    residual, weight = rows.sum(partial(_mean_terms, totals_of))
    products, most = rows.sum(partial(_pair_terms, totals_of, residual / weight))
    return float(np.clip(products / (most + 1e-300), 0, 1).max())


def _shares(rows: AuditRows) -> np.ndarray:
    """Return both kinds of a, for each cluster."""
    assert rows.clusters is not None
    return np.maximum(np.bincount(rows.clusters), 1) ** np.array([[0.0], [-1.0]])


def _by_cluster(rows: AuditRows, *terms: np.ndarray) -> list[np.ndarray]:
    assert rows.clusters is not None
    return [np.bincount(rows.clusters, term) for term in terms]


def _mean_terms(
    totals_of: Callable[[AuditRows], Totals], rows: AuditRows
) -> np.ndarray:
    each = totals_of(rows)
    return np.array(_by_cluster(rows, each.residual, each.weight)) @ _shares(rows).T


def _pair_terms(
    totals_of: Callable[[AuditRows], Totals], means: np.ndarray, rows: AuditRows
) -> np.ndarray:
    def pairs(values: np.ndarray) -> np.ndarray:
        total, squares = _by_cluster(rows, values, values**2)
        return total**2 - squares

    each = totals_of(rows)
    products = np.array([pairs(each.residual - mean * each.weight) for mean in means])
    most = pairs(np.sqrt(each.variance))
    shares = _shares(rows)
    return np.array([(shares * products).sum(axis=1), shares @ most])
