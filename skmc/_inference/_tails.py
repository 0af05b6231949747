"""Tail probabilities of a sum, and the bounds that follow from them."""

from typing import Any

import numpy as np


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
    u = np.maximum(jump * gaussian / np.sqrt(variance), 1e-7)
    return gaussian * np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u


def bennett_threshold(z: Any, variance: Any, jump: Any) -> np.ndarray:
    """Return the sum that has the z-score z: the inverse of ``bennett_z``.

    Newton's method starts from z√V + bz²/6, which is right to the first order in b.
    """
    total = z * np.sqrt(variance) + jump * np.square(z) / 6
    for _ in range(3):
        u = np.maximum(jump * total / variance, 1e-7)
        slope = total / variance * np.log1p(u) / u
        excess = (bennett_z(total, variance, jump) ** 2 - np.square(z)) / 2
        total = total - excess / (slope + 1e-300)
    return total


def confidence_distance(z: Any, variance: Any, jump: Any) -> np.ndarray:
    """Return the distance from an observed sum to its confidence limit: z√V + bz²/2.

    V is the variance and b the jump.

    A true sum that is d larger would have the variance V + bd. Solving d² = z²(V + bd)
    gives this to the first order in b, as in the score interval of Wilson (1927).
    """
    return z * np.sqrt(variance) + jump * np.square(z) / 2


def sum_lower_bound(
    total: Any, margin_at_zero: Any, margin_at_observed: Any
) -> np.ndarray:
    """Return a lower confidence bound on the mean μ of an observed sum S, or 0.

    Chance may add t₀ = ``margin_at_zero`` where μ = 0, and t₁ = ``margin_at_observed``
    where μ = S. In between, the variance is linear in μ, as in the interval of Wilson
    (1927). So (S − μ)² = t₀² + (t₁² − t₀²)·μ/S.
    """
    margin_at_observed = np.maximum(margin_at_observed, margin_at_zero)
    half_slope = (
        (margin_at_observed**2 - margin_at_zero**2)
        / np.maximum(total, margin_at_zero)
        / 2
    )
    distance = np.hypot(half_slope, margin_at_observed) - half_slope
    return np.where(total > margin_at_zero, np.maximum(total - distance, 0), 0.0)
