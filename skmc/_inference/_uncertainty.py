"""How much each sum of residuals varies by chance."""

from typing import NamedTuple

import numpy as np

from skmc._inference._noise import Noise
from skmc._inference._tails import effective_size, residual_sum_of_squares
from skmc._inference._totals import ClusterTotals, Totals

# Fewer independent rows than this are too few to judge.
MIN_EFFECTIVE_N = 10
MIN_CLUSTERS = 5


class Uncertainty(NamedTuple):
    """The variance, jumps and effective size of each segment's or range's Σ wr.

    The jumps are by direction, so they have an extra first axis of length 2.
    """

    null_variance: np.ndarray  # if the predictions are true: for tests
    null_jumps: np.ndarray
    variance: np.ndarray  # whatever the truth is: for intervals
    jumps: np.ndarray
    effective_n: np.ndarray
    too_small: np.ndarray  # too few rows, clusters or follow-up to be judged
    design_effect: np.ndarray  # by which clusters have multiplied the variances
    # The same, for a range that holds the segment's largest clusters.
    max_design_effect: np.ndarray


def estimate_uncertainty(
    noise: Noise,
    totals: Totals,
    clusters: ClusterTotals | None,
    correlation: np.ndarray | float,
) -> Uncertainty:
    """Estimate the variance and jumps of each segment's Σ wr, allowing for clusters.

    The noise model is combined with the segment's own residuals. ``correlation`` is the
    correlation within clusters, estimated from many segments together, because a
    segment's own few clusters may hide it.
    """
    null_variance = noise.variance(totals) + 1e-200
    if clusters is None:
        return apply_design_effect(
            noise, totals, null_variance, np.ones(totals.n.shape)
        )
    robust = cluster_robust_variance(totals, clusters)
    largest = np.sqrt(
        clusters.comonotone_variance2
        / (clusters.comonotone_variance + 1e-200)
        * totals.effective_n
        / (totals.variance + 1e-200)
    )
    of_largest = 1 + correlation * np.maximum(largest - 1, 0)
    design_effect = design_effect_of(totals, clusters, correlation)
    result = apply_design_effect(noise, totals, null_variance, design_effect)
    return result._replace(
        variance=np.maximum(
            result.null_variance, np.maximum(totals.sandwich_variance, robust)
        ),
        too_small=result.too_small | (clusters.n < MIN_CLUSTERS),
        max_design_effect=np.maximum(of_largest, result.design_effect),
    )


def design_effect_of(
    totals: Totals, clusters: ClusterTotals, correlation: np.ndarray | float
) -> np.ndarray:
    """Return the factor, at least 1, by which clusters multiply the variance of Σ wr.

    It is the larger of two estimates. One is 1 + ρ(m − 1), for clusters of m rows with
    the given ``correlation`` (Kish, 1965). The other assumes nothing of the dependence:
    it is the rows' own cluster-robust variance, over that of independent rows.
    """
    size = clusters.comonotone_variance / (totals.variance + 1e-200)
    pooled = 1 + correlation * np.maximum(size - 1, 0)
    # The floor is for residuals that are all alike, where both variances are rounding.
    independent = np.maximum(totals.sandwich_variance, 1e-6 * totals.residual2) + 1e-200
    return np.maximum(pooled, cluster_robust_variance(totals, clusters) / independent)


def uncertainty_of_ranges(
    noise: Noise,
    ranges: Totals,
    segments: Totals,
    of_segments: Uncertainty,
    clusters: ClusterTotals | None,
    correlation: np.ndarray | float,
) -> Uncertainty:
    """Estimate the variance and jumps of Σ wr in each segment's ranges of scores.

    ``ranges`` holds arrays of shape (5, n_segments). The first range is the whole
    segment, and takes its values from ``of_segments``. A range is at least as noisy as
    its segment, and may hold the segment's largest clusters.

    Errors that cancel in a whole segment need not cancel in a range. So a range also
    has a design effect of its own, from its ``clusters`` and their ``correlation``.
    """
    design_effect = of_segments.design_effect
    inflation = of_segments.null_variance / design_effect / (segments.variance + 1e-200)
    null_variance = np.maximum(noise.variance(ranges), ranges.variance * inflation)
    if noise.is_self_normalised:
        # Among so many small ranges, some have residuals that are alike by chance.
        null_variance = np.maximum(null_variance, ranges.residual2)
    null_variance += 1e-200
    at_most = of_segments.null_variance / null_variance
    design_effect = np.clip(at_most, design_effect, of_segments.max_design_effect)
    too_small = of_segments.too_small
    if clusters is not None:
        own = design_effect_of(ranges, clusters, correlation)
        design_effect = np.maximum(design_effect, own)
        too_small = too_small | (clusters.n < MIN_CLUSTERS)
    result = apply_design_effect(noise, ranges, null_variance, design_effect)
    for of_ranges, of_whole in zip(result, of_segments, strict=True):
        of_ranges[..., 0, :] = of_whole
    return result._replace(too_small=result.too_small | too_small)


def apply_design_effect(
    noise: Noise, totals: Totals, null_variance: np.ndarray, design_effect: np.ndarray
) -> Uncertainty:
    """Build an ``Uncertainty`` from the variance that independent rows would have.

    ``design_effect`` is the factor by which clusters multiply the variances and the
    jumps, and divide the effective number of rows.
    """
    # A sum's jump is the root mean square of its rows', weighted by their variances.
    squared_jumps = np.array([totals.upward_jumps, totals.downward_jumps])
    jumps = np.sqrt(squared_jumps / (totals.variance + 1e-200))
    if noise.is_self_normalised:
        null_jumps = np.zeros_like(jumps)
    else:
        null_jumps = jumps * design_effect
    effective_n = noise.effective_n(totals) / design_effect
    return Uncertainty(
        null_variance=null_variance * design_effect,
        null_jumps=null_jumps,
        variance=noise.interval_variance(null_variance, totals) * design_effect,
        jumps=np.maximum(jumps, noise.min_jumps(totals)) * design_effect,
        effective_n=effective_n,
        too_small=(effective_n < MIN_EFFECTIVE_N - 1e-6) | totals.lacks_follow_up,
        design_effect=design_effect,
        max_design_effect=design_effect.copy(),
    )


def cluster_robust_variance(totals: Totals, clusters: ClusterTotals) -> np.ndarray:
    """Return the cluster-robust variance of each segment's Σ wr.

    It is Σ (R − gap·W)² · m/(m − 1) (Liang and Zeger, 1986), where R and W are a
    cluster's Σ wr and Σ w, and m is the effective number of clusters.
    """
    squares = residual_sum_of_squares(
        clusters.residual2, clusters.cross, clusters.weight2, totals.gap
    )
    n_clusters = effective_size(totals.weight, clusters.weight2)
    return squares / np.maximum(1 - 1 / n_clusters, 0.5)
