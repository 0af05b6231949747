"""Bets on residuals, whose product is a test supermartingale.

Let m be a row's prediction, moved up or down by the tolerance. A bet of size λ turns
one unit of wealth into 1 + λ(y − m) if it is on "too low", and into 1 + λ(m − y) if it
is on "too high". While the gap is within the tolerance, neither gains in the mean
(Waudby-Smith and Ramdas, 2024). Payoffs are logarithms, of shape (n_bets, n_rows).
"""

from typing import Any

import numpy as np
from scipy.special import betainc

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


def weighted_payoffs(payoffs: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return the log payoffs if each row stakes only its ``share``, from 0 to 1.

    A payoff P becomes 1 + share·(P − 1). The gain is linear in the share, so with
    shares in proportion to the weights, a bet gains only if the weighted gap does.
    """
    return np.asarray(np.log1p(share * np.expm1(payoffs)))


def shortfall_payoffs(
    count: np.ndarray, mean: np.ndarray, unit: Any, dispersion: float = 1.0
) -> np.ndarray:
    """Return the log payoffs of bets that counts are below their predicted ``mean``.

    A count has no upper bound, so one row could cost any amount. The payoff therefore
    has a floor, and is divided by its expectation for a negative binomial count with
    variance mean + ``dispersion`` × mean². It is convex in the count, and so gains
    nothing from a Poisson count, or from a negative binomial one that varies less. The
    result has shape (n_bets, n_rows).
    """
    mean = np.maximum(mean, 1e-300)
    sizes = BET_SIZES[:, None] / unit
    # The count at which the payoff reaches its floor.
    floor_count = mean + (1 - _MIN_WEALTH_KEPT) / sizes
    beyond = _mean_excess(floor_count, mean, 1 / dispersion)
    return np.log(
        np.maximum(1 + sizes * (mean - count), _MIN_WEALTH_KEPT) / (1 + sizes * beyond)
    )


def _mean_excess(limit: np.ndarray, mean: np.ndarray, shape: float) -> np.ndarray:
    """Return E(X − ``limit``)₊ for a negative binomial X.

    With q = mean / (shape + mean) and w = ⌊limit⌋, P(X > w) is the incomplete beta
    function I_q(w + 1, shape), and E(X; X > w) is mean × I_q(w, shape + 1).
    """
    whole, ratio = np.floor(limit), mean / (shape + mean)
    if shape == 1:  # geometric, for which P(X ≥ w) = q ** w is far quicker
        tail = np.exp(whole * np.log(ratio))
        return np.asarray(tail * (mean - (limit - whole) * ratio))
    upper = np.where(whole > 0, betainc(np.maximum(whole, 1), shape + 1, ratio), 1)
    return np.asarray(mean * upper - limit * betainc(whole + 1, shape, ratio))


def dispersion_sums(count: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the sums from which ``dispersion_range`` is found. They add up."""
    scale = 1 + mean  # so that a few large means do not decide
    pairs = count * (count - 1) / scale**2
    terms = [count / scale, mean / scale, pairs, (mean / scale) ** 2, pairs**2]
    return np.sum(terms, axis=1)


def dispersion_range(sums: np.ndarray) -> tuple[float, float]:
    """Return the moment estimate of the dispersion α, ∓ two standard errors.

    If Var y = μ + αμ², then E y(y − 1) = (1 + α)μ². μ is the prediction times observed
    over predicted, so that predictions that are all off do not pass for dispersion.
    """
    observed, predicted, pairs, squares, squared_pairs = sums
    if not (observed > 0 and squares > 0):
        return 0.0, 0.0
    expected = squares * (observed / predicted) ** 2
    margin = 2 * np.sqrt(squared_pairs)
    return (pairs - margin) / expected - 1, (pairs + margin) / expected - 1
