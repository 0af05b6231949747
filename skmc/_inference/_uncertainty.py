"""How much each segment's sum of residuals varies by chance."""

from typing import NamedTuple

import numpy as np

from skmc._inference._noise import Noise
from skmc._inference._tails import residual_sum_of_squares
from skmc._inference._totals import ClusterTotals, Totals

# Fewer independent rows than this are too few to judge.
MIN_EFFECTIVE_N = 10
MIN_CLUSTERS = 5


class Uncertainty(NamedTuple):
    """The variance V of Σ wr, and its jumps b, which have a leading axis of two."""

    null_variance: np.ndarray  # if the predictions are true: for tests
    null_jumps: np.ndarray
    variance: np.ndarray  # whatever the truth is: for intervals
    jumps: np.ndarray
    effective_n: np.ndarray
    too_small: np.ndarray


def estimate_uncertainty(
    noise: Noise, totals: Totals, clusters: ClusterTotals | None
) -> Uncertainty:
    """Combine the noise model with each segment's own residuals.

    The first segment must be all rows. A segment's jump is the root mean square of
    its rows' jumps, weighted by their variances.
    """
    null_variance = noise.variance(totals) + 1e-200
    variance = totals.sandwich_variance
    squared_jumps = np.array([totals.upward_jumps, totals.downward_jumps])
    jumps = np.sqrt(squared_jumps / (totals.variance + 1e-200))
    design_effect = np.ones(len(variance))
    too_small = np.zeros(len(variance), bool)
    if clusters is not None:
        robust = cluster_robust_variance(totals, clusters)
        design_effect = np.maximum(
            _pooled_design_effect(totals, clusters, robust),
            robust / np.maximum(variance, null_variance),
        )
        variance = np.maximum(variance, robust)
        too_small = clusters.n < MIN_CLUSTERS
    effective_n = totals.effective_n / design_effect
    return Uncertainty(
        null_variance=null_variance * design_effect,
        null_jumps=jumps * design_effect * (not noise.is_self_normalised),
        variance=np.maximum(null_variance * design_effect, variance),
        jumps=np.maximum(jumps, noise.unseen_jumps(totals)) * design_effect,
        effective_n=effective_n,
        too_small=too_small | (effective_n < MIN_EFFECTIVE_N - 1e-6),
    )


def cluster_robust_variance(totals: Totals, clusters: ClusterTotals) -> np.ndarray:
    """Return Σ (R − gap·W)² · m/(m − 1), over m clusters (Liang and Zeger, 1986).

    m is their effective number.
    """
    squares = residual_sum_of_squares(
        clusters.residual2, clusters.cross, clusters.weight2, totals.gap
    )
    return squares / np.maximum(1 - clusters.weight2 / totals.weight**2, 0.5)


def _pooled_design_effect(
    totals: Totals, clusters: ClusterTotals, robust: np.ndarray
) -> np.ndarray:
    """Return 1 + ρ(m − 1), for clusters of m rows (Kish, 1965).

    The correlation ρ within a cluster comes from all rows, since a segment's own few
    clusters may hide it.
    """
    pairs = clusters.comonotone_variance[0] - totals.variance[0]
    correlation = 0.0
    if pairs > 1e-9 * totals.variance[0]:
        correlation = np.clip((robust - totals.sandwich_variance)[0] / pairs, 0, 1)
    size = clusters.comonotone_variance / (totals.variance + 1e-200)
    return 1 + correlation * np.maximum(size - 1, 0)
