"""The loss whose best prediction is a quantile, and Newton's method for it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri
from scipy.stats import norm

from skmc._data import pinball_loss
from skmc._versions import Record

_WIDTH = 0.25  # in standard deviations of the residuals
_NORMAL = ndtri((np.arange(2000) + 0.5) / 2000)


@dataclass(frozen=True)
class Pinball(Record, tag="pinball"):
    """The pinball loss, whose residual is q − 1[y ≤ f].

    Its Hessian is, in the mean, the density of y at f. For that stands
    c / (|y − f| + width), as in the majoriser of Hunter and Lange (2000), so that steps
    are long in groups whose outcomes spread widely. c makes it exact for normal noise.
    """

    quantile: float
    rounds: bool  # whether a quantile of whole numbers is made one of them
    width: float = 1.0

    def __call__(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return pinball_loss(y, prediction, self.quantile)

    def best_constant(self, y: np.ndarray, weight: np.ndarray | None) -> float:
        return float(
            np.quantile(y, self.quantile, weights=weight, method="inverted_cdf")
        )

    def fitted(self, y: np.ndarray, start: np.ndarray, weight: np.ndarray) -> "Pinball":
        """Return the loss for these outcomes, and for residuals of this spread."""
        median, residuals = Pinball(0.5, False).best_constant, y - start
        distance = np.abs(residuals - median(residuals, weight))
        is_apart = distance > 1e-12 * np.abs(y).max()
        spread = np.abs(residuals).max() or 1.0
        if is_apart.any():
            spread = median(distance[is_apart], weight[is_apart]) / ndtri(0.75)
        rounds = self.rounds and not (y % 1).any()
        return replace(self, rounds=rounds, width=float(_WIDTH * spread))

    def newton(self, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hessian = self._factor / (np.abs(y - mean) + self.width)
        return self.quantile - (y <= mean), hessian

    @cached_property
    def _factor(self) -> float:
        z = ndtri(self.quantile)
        return float(norm.pdf(z) / np.mean(1 / (np.abs(_NORMAL - z) + _WIDTH)))
