"""Tail probabilities of a sum, and the corrections for weights and for a search."""

from typing import Any

import numpy as np

# Over all ranges of a random walk, the largest sum passes a high x about 4 times as
# often as the whole sum does (Feller, 1951; Kuiper, 1960).
_RANGE_FACTOR = 4


def effective_size(weight: Any, weight2: Any) -> Any:
    """Return (Σ w)² / Σ w², the effective sample size of Kish (1965)."""
    return weight**2 / weight2


def residual_sum_of_squares(residual2: Any, cross: Any, weight2: Any, mean: Any) -> Any:
    """Return Σ (R − mean·W)², from Σ R², Σ RW and Σ W²."""
    return np.maximum(residual2 - 2 * mean * cross + mean**2 * weight2, 0)


def bennett_z(total: Any, variance: Any, jump: Any) -> np.ndarray:
    """Return the z-score of a sum S of variance V, whose terms jump up by b.

    Bennett (1962) bounds the tail by exp(−z²/2), where::

        z = √(2V·h(bS/V)) / b,    h(u) = (1 + u)·log(1 + u) − u.

    z² is also the deviance of a Poisson count with that variance and jump. So the
    tail is close to Φ(−z), which audits use. As b falls to 0, z tends to S/√V.
    """
    gaussian = np.maximum(total, 0) / np.sqrt(variance)
    u = np.maximum(jump * gaussian / np.sqrt(variance), 1e-4)
    return gaussian * np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u


def bennett_threshold(z: Any, variance: Any, jump: Any) -> np.ndarray:
    """Return z√V + bz²/6, the sum at which ``bennett_z`` is about z.

    That inverts Bennett's z to the first order in b.
    """
    return z * np.sqrt(variance) + jump * np.square(z) / 6


def confidence_distance(z: Any, variance: Any, jump: Any) -> np.ndarray:
    """Return z√V + bz²/2: how far beyond an observed sum the true one may lie.

    A true sum that is d larger would have the variance V + bd. Solving d² = z²(V + bd)
    gives this to the first order in b, as in the score interval of Wilson (1927).
    """
    return z * np.sqrt(variance) + jump * np.square(z) / 2


def count_tests(n_segments: int, n_outputs: int, n_bins: int) -> int:
    """Count the one-sided tests of a search, for the correction of Bonferroni (1936).

    Multiplying each p-value by this number bounds the chance of any false alarm.
    """
    n_ranges = min(n_bins * (n_bins + 1) // 2, _RANGE_FACTOR)
    return max(n_segments, 1) * n_outputs * 2 * n_ranges
