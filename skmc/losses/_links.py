"""Links between a prediction (a mean) and the scale on which corrections add up.

Arrays have shape (n_outputs, n_rows). Only softmax has more than one output.
"""

import numpy as np

# exp() stays finite, and its square too.
MAX_RAW = 300.0
MAX_LOGIT = 36.0  # keeps the mean below 1
NEAR_CERTAIN = 1e-15


class Link:
    """The identity link, and the base class of the other link functions.

    A link converts between a mean, which lies between ``low`` and ``high``, and a raw
    prediction, to which corrections are added.
    """

    name = "identity"
    low, high = -np.inf, np.inf

    def to_raw(self, mean: np.ndarray) -> np.ndarray:
        """Apply the link function to predicted means."""
        return mean.copy()

    def to_mean(self, raw: np.ndarray) -> np.ndarray:
        """Apply the inverse link function to raw predictions."""
        return raw

    def slope(self, mean: np.ndarray) -> np.ndarray:
        """Return the derivative of the mean with respect to the raw prediction."""
        return np.ones_like(mean)

    def cumulant(self, raw: np.ndarray) -> np.ndarray:
        """Return the cumulant function of one output: the integral of ``to_mean``."""
        return raw**2 / 2

    def scores(self, raw: np.ndarray) -> np.ndarray:
        """Return a score to bin for each output, which rises with its mean."""
        return raw


class Log(Link):
    """The log link, for positive means: corrections multiply the prediction."""

    name = "log"
    low = 0.0

    def to_raw(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def to_mean(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw.clip(-MAX_RAW, MAX_RAW))

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def cumulant(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw)


class Logit(Link):
    """The logit link, for the probability of one of two classes."""

    name = "logit"
    low, high = 0.0, 1.0

    def to_raw(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean / (1 - mean))

    def to_mean(self, raw: np.ndarray) -> np.ndarray:
        odds = np.exp(raw.clip(-MAX_RAW, MAX_LOGIT))
        return odds / (1 + odds)

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def cumulant(self, raw: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, raw)


class Softmax(Logit):
    """The multinomial link, with one output for each class."""

    name = "softmax"

    def to_raw(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def to_mean(self, raw: np.ndarray) -> np.ndarray:
        odds = np.exp(np.maximum(raw - raw.max(axis=0), -MAX_RAW))
        return odds / _sum_in_order(odds)

    def scores(self, raw: np.ndarray) -> np.ndarray:
        mean = self.to_mean(raw).clip(NEAR_CERTAIN, 1 - NEAR_CERTAIN)
        return np.log(mean / (1 - mean))


def _sum_in_order(values: np.ndarray) -> np.ndarray:
    """Sum over the first axis in order, so that rounding is the same for any n_rows.

    numpy would sum a single column pairwise, but many columns in order.
    """
    total = values[0].copy()
    for row in values[1:]:
        total += row
    return total


LINKS = {link.name: link for link in (Link(), Log(), Logit(), Softmax())}
