"""Bets on residuals, whose product is a test supermartingale.

Let m be a row's prediction, moved up or down by the tolerance. A bet of size λ turns
one unit of wealth into 1 + λ(y − m) if it is on "too low", and into 1 + λ(m − y) if it
is on "too high". While the gap is within the tolerance, neither gains in the mean
(Waudby-Smith and Ramdas, 2024). Payoffs are logarithms, of shape (n_bets, n_rows).
"""

from typing import Any

import numpy as np

# The best size is about the gap beyond the tolerance over the variance. One of these
# gains at least three quarters as fast.
BET_SIZES = np.exp(np.arange(1.0, -6, -1))
_MIN_WEALTH_KEPT = 0.1  # the share of its wealth that a bet keeps at worst


def bounded_payoffs(
    excess: np.ndarray, worst: np.ndarray, unit: np.ndarray | float
) -> np.ndarray:
    """Return the log payoffs of bets that a bounded ``excess`` has a positive mean.

    Each row's payoff is log(1 + λ·excess), with λ = ``BET_SIZES / unit``. ``excess`` is
    never below −``worst``, and λ is capped so that no row costs more than 90% of the
    wealth. The result has shape (n_bets, n_rows).
    """
    largest = (1 - _MIN_WEALTH_KEPT) / np.maximum(worst, 1e-300)
    payoffs = np.minimum(BET_SIZES[:, None] / unit, largest)
    payoffs *= excess
    payoffs += 1
    return np.log(payoffs, out=payoffs)


def shortfall_payoffs(count: np.ndarray, mean: np.ndarray, unit: Any) -> np.ndarray:
    """Return the log payoffs of bets that counts are below their predicted ``mean``.

    A count has no upper bound, so one row could cost any amount. The payoff therefore
    has a floor, and is divided by its expectation for a geometric count. It is convex
    in the count, and so gains nothing from any count that varies less: a Poisson one,
    or a negative binomial one with a shape of 1 or more. The result has shape
    (n_bets, n_rows).
    """
    mean = np.maximum(mean, 1e-300)
    sizes = BET_SIZES[:, None] / unit
    # The count at which the payoff reaches its floor.
    floor_count = mean + (1 - _MIN_WEALTH_KEPT) / sizes
    whole, ratio = np.floor(floor_count), mean / (1 + mean)
    # E(count − floor_count)₊, from P(count ≥ k) = ratio ** k
    beyond = np.exp(whole * np.log(ratio)) * (mean - (floor_count - whole) * ratio)
    return np.log(
        np.maximum(1 + sizes * (mean - count), _MIN_WEALTH_KEPT) / (1 + sizes * beyond)
    )


def geometric_tail(count: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return P(X ≥ ``count``) for a geometric X on 0, 1, ... with this ``mean``."""
    return np.asarray((mean / (1 + mean)) ** count)
