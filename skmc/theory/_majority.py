"""The majority distribution, on which juntas have many unlucky sizes (Section 4).

x is uniform on {-1, 1}^m, and y is 1 if most of its coordinates are. The closed
forms sum over counts of coordinates, and never over the cube.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom
from sklearn.utils import check_random_state

from skmc._utils._options import check_between, check_integer

MAX_ENUMERATED = 21


def _check_sizes(m: int, **parts: int) -> None:
    """Check that m is odd, and that each of ``parts`` is an integer from 0 to m."""
    check_integer(m, "m", 1)
    if m % 2 == 0:
        raise ValueError(f"m must be odd, so that there is a majority; got {m}.")
    for name, value in parts.items():
        check_integer(value, name, 0)
        if value > m:
            raise ValueError(f"{name} cannot exceed m = {m}; got {value}.")


def _count_probabilities(n: int) -> np.ndarray:
    """Return P(j of n fair coordinates are 1) for j = 0, ..., n."""
    return binom.pmf(np.arange(n + 1), n, 0.5)


def _conditional_means(n: int, m: int) -> np.ndarray:
    """Return E[y | j of the first n coordinates are 1] for j = 0, ..., n.

    y is the majority of all m coordinates.
    """
    return binom.sf(m // 2 - np.arange(n + 1), m - n, 0.5)


def majority_distribution(
    m: int, n_samples: int | None = None, *, random_state: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the whole majority distribution, or a sample from it.

    Parameters
    ----------
    m : int
        The number of coordinates, which must be odd.
    n_samples : int, default=None
        The rows to draw. None lists each of the 2^m points once, for m up to 21.
    random_state : int, RandomState or None, default=None
        Seeds a sample.

    Returns
    -------
    X : ndarray of shape (n_samples, m)
        Values of -1 and 1.
    y : ndarray of shape (n_samples,)
        1 where most of them are 1, and else 0.

    Examples
    --------
    >>> from skmc.theory import majority_distribution
    >>> majority_distribution(3)[1]
    array([0, 0, 0, 1, 0, 1, 1, 1])
    """
    _check_sizes(m)
    if n_samples is not None:
        check_integer(n_samples, "n_samples", 1)
        bits = check_random_state(random_state).randint(2, size=(n_samples, m))
    elif m > MAX_ENUMERATED:
        raise ValueError(
            f"The cube has 2^{m} points, and the limit is 2^{MAX_ENUMERATED}. Give "
            "n_samples."
        )
    else:
        bits = np.arange(2**m)[:, None] >> np.arange(m) & 1
    return 2 * bits - 1, (2 * bits.sum(axis=1) > m).astype(int)


def majority_correlation(k: int, m: int) -> float:
    """Return the correlation of the majority of k coordinates with that of all m.

    Lemma 4.3 says that it exceeds (2/π)·√(k/m) for odd k. An even k, whose ties count
    as -1, does no better than k − 1, and can fall below that.

    Parameters
    ----------
    k : int
        The coordinates in the smaller majority.
    m : int
        All the coordinates, an odd number.

    Returns
    -------
    correlation : float
        The exact mean of the product.

    Examples
    --------
    >>> from skmc.theory import majority_correlation
    >>> round(majority_correlation(1, 3), 6)
    0.5
    """
    _check_sizes(m, k=k)
    votes = np.where(2 * np.arange(k + 1) > k, 1, -1)
    return float(_count_probabilities(k) @ (votes * (2 * _conditional_means(k, m) - 1)))


def majority_junta_loss(n: int, m: int) -> float:
    """Return the least squared loss of a predictor that reads n of the m coordinates.

    Parameters
    ----------
    n : int
        The coordinates that the predictor reads.
    m : int
        All the coordinates, an odd number.

    Returns
    -------
    loss : float
        The exact loss.

    Examples
    --------
    >>> from skmc.theory import majority_junta_loss
    >>> round(majority_junta_loss(1, 3), 6)
    0.1875
    """
    _check_sizes(m, n=n)
    means = _conditional_means(n, m)
    return float(_count_probabilities(n) @ (means * (1 - means)))


def majority_junta_violation(n: int, k: int, m: int) -> float:
    """Return the violation of the best n-junta against all k-junta auditors.

    Lemma 4.4 says that it exceeds √(k/m)/π for odd k and every n up to m − k.

    Parameters
    ----------
    n : int
        The coordinates that the predictor reads.
    k : int
        The coordinates that an auditor reads.
    m : int
        All the coordinates, an odd number.

    Returns
    -------
    violation : float
        The exact violation of multiaccuracy.

    Examples
    --------
    >>> from skmc.theory import majority_junta_violation
    >>> round(majority_junta_violation(0, 1, 3), 6)
    0.25
    """
    _check_sizes(m, n=n, k=k)

    def violation(n_shared: int) -> float:
        n_new = min(k - n_shared, m - n)
        counts = np.add.outer(np.arange(n_shared + 1), np.arange(n_new + 1))
        gaps = (
            _conditional_means(n_shared + n_new, m)[counts]
            - _conditional_means(n_shared, m)[:, None]
        )
        return float(
            _count_probabilities(n_shared) @ np.abs(gaps) @ _count_probabilities(n_new)
        )

    return max(map(violation, range(min(n, k) + 1)))


class JuntaLowerBound(NamedTuple):
    """The distribution of Theorem 4.2, and how many sizes it defeats."""

    m: int
    odd_k: int
    n_sizes: int
    bound: float


def junta_lower_bound(k: int, alpha: float) -> JuntaLowerBound:
    """Build the case in which many sizes have no √α-multiaccurate junta (Theorem 4.2).

    Parameters
    ----------
    k : int
        The coordinates that an auditor reads.
    alpha : float
        At most 1/(4π²).

    Returns
    -------
    case : named tuple
        The majority's ``m``, the largest odd number ``odd_k`` up to k, the
        ``n_sizes`` from 0 to m − odd_k at which every junta fails, and the theorem's
        ``bound`` on that number, k/(6π²α).

    Examples
    --------
    >>> from skmc.theory import junta_lower_bound
    >>> junta_lower_bound(3, 0.001)[:3]
    (303, 3, 301)
    """
    check_integer(k, "k", 1)
    check_between(alpha, "alpha", 0, 1 / (4 * math.pi**2) * (1 + 1e-12))
    odd_k = k if k % 2 else k - 1
    below = math.ceil(odd_k / (math.pi**2 * alpha)) - 1
    m = below if below % 2 else below - 1
    return JuntaLowerBound(m, odd_k, m - odd_k + 1, k / (6 * math.pi**2 * alpha))
