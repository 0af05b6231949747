"""From a segment's sums to tail probabilities and confidence limits.

Index 0 of a leading axis of two is upward (y above the prediction), and 1 downward.
"""

from dataclasses import dataclass

import numpy as np

from skmc.metrics._noise import BinaryNoise, Noise, Totals

# Fewer independent rows than this are too few to judge.
MIN_EFFECTIVE_N = 10
MIN_CLUSTERS = 5


@dataclass(frozen=True)
class Scatter:
    """How much each segment's sum of residuals varies by chance."""

    null_variance: np.ndarray  # if the predictions are true
    null_jumps: np.ndarray
    variance: np.ndarray  # whatever the truth is
    jumps: np.ndarray
    effective_n: np.ndarray
    too_small: np.ndarray

    def z_scores(self, sizes: np.ndarray) -> np.ndarray:
        """Return how unlikely a sum this large is in each direction, as a z-score.

        The sum is taken as a scaled Poisson variable with the segment's variance and
        jump. Its deviance gives a z-score, which is Gaussian when jumps are small.
        """
        z = np.maximum(sizes, 0) / np.sqrt(self.null_variance)
        ratio = np.maximum(self.null_jumps * z / np.sqrt(self.null_variance), 1e-4)
        return z * np.sqrt(2 * ((1 + ratio) * np.log1p(ratio) - ratio)) / ratio

    def threshold(self, z: np.ndarray | float) -> np.ndarray:
        """Return the sum at which ``z_scores`` reaches about ``z``."""
        return z * np.sqrt(self.null_variance) + self.null_jumps * np.square(z) / 6

    def margin(self, z: np.ndarray | float) -> np.ndarray:
        """Return how far above, and below, the observed sum the true one may lie."""
        return z * np.sqrt(self.variance) + self.jumps * np.square(z) / 2


def cluster_correlation(totals: Totals, clusters: np.ndarray) -> float:
    """Estimate the correlation of two residuals of one cluster, from all rows."""
    pairs = float(clusters[0, 3] - totals.variance[0])
    if pairs <= 1e-9 * totals.variance[0]:
        return 0.0
    return float(
        np.clip((_between(totals, clusters) - totals.own_variance)[0] / pairs, 0, 1)
    )


def _between(totals: Totals, clusters: np.ndarray) -> np.ndarray:
    """Return the cluster-robust variance of each sum."""
    square, cross, weight2 = clusters.T[:3]
    scatter = square - 2 * totals.gap * cross + totals.gap**2 * weight2
    return np.maximum(scatter, 0) / np.maximum(1 - weight2 / totals.weight**2, 0.5)


def measure_scatter(
    noise: Noise, totals: Totals, clusters: np.ndarray | None, correlation: float
) -> Scatter:
    """Combine the noise model with each segment's own residuals."""
    null_variance, own = noise.variance(totals) + 1e-200, totals.own_variance
    modelled = totals.variance + 1e-200
    jumps = np.sqrt(np.array([totals.rise, totals.fall]) / modelled)
    design_effect, too_small = np.ones(len(own)), np.zeros(len(own), bool)
    if clusters is not None:
        between = _between(totals, clusters)
        pooled = 1 + correlation * np.maximum(clusters[:, 3] / modelled - 1, 0)
        design_effect = np.maximum(pooled, between / (np.maximum(own, null_variance)))
        own, too_small = np.maximum(own, between), clusters[:, 4] < MIN_CLUSTERS
    null_variance = null_variance * design_effect
    null_jumps = jumps * design_effect * (not noise.self_normalised)
    if isinstance(noise, BinaryNoise):
        # Whatever was predicted, the rarer outcome can be missed by chance.
        observed = (totals.predicted + totals.residual) / totals.weight
        lean = np.array([1 - 2 * observed, 2 * observed - 1]).clip(0, 1)
        jumps = np.maximum(jumps, lean * totals.weight2 / totals.weight)
    effective_n = totals.effective_n / design_effect
    too_small |= effective_n < MIN_EFFECTIVE_N - 1e-6
    variance = np.maximum(null_variance, own)
    return Scatter(
        null_variance,
        null_jumps,
        variance,
        jumps * design_effect,
        effective_n,
        too_small,
    )
