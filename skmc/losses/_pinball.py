"""The loss whose best prediction is a quantile, and Newton's method for it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skmc._versions import Record

_MOST_NEAR = 0.2  # the largest share of rows from which a density is estimated


@dataclass(frozen=True)
class Pinball(Record, tag="pinball", in_files=True):
    """The pinball loss, whose residual is q − 1[y ≤ f].

    Its Hessian is, in the mean, the density of y at f. For that stands
    factor / (|y − f| + width), as in the majoriser of Hunter and Lange (2000), so that
    steps are long in groups whose outcomes spread widely.
    """

    quantile: float
    rounds: bool  # whether a quantile of whole numbers is made one of them
    width: float = 1.0
    factor: float = 1.0

    def __call__(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return pinball_loss(y, prediction, self.quantile)

    def best_constant(self, y: np.ndarray, weight: np.ndarray | None) -> float:
        return float(
            np.quantile(y, self.quantile, weights=weight, method="inverted_cdf")
        )

    def near(self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> "Pinball":
        """Return the loss whose mean Hessian is the density of y at these predictions.

        That is the share of rows within ±width, over 2 · width. Rows that are tied
        with their prediction are left out, or they would hold all others still.
        """
        distance = np.abs(y - mean)
        is_apart = distance > 1e-12 * np.abs(y).max()
        if not is_apart.any():
            return replace(self, width=float(np.abs(y).max()) or 1.0)
        distance, weight = distance[is_apart], weight[is_apart]
        share = min(self.quantile, 1 - self.quantile, _MOST_NEAR)
        width = Pinball(share, False).best_constant(distance, weight)
        density = np.average(distance <= width, weights=weight) / (2 * width)
        factor = density / np.average(1 / (distance + width), weights=weight)
        return replace(self, width=width, factor=float(factor))

    def newton(self, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hessian = self.factor / (np.abs(y - mean) + self.width)
        return self.quantile - (y <= mean), hessian


def pinball_loss(y: Any, prediction: Any, quantile: float) -> np.ndarray:
    """Return (q − 1[y < f])·(y − f), of Koenker and Bassett (1978)."""
    excess = np.subtract(y, prediction, dtype=float)
    return (quantile - (excess < 0)) * excess


def interval_score(y: Any, low: Any, high: Any, coverage: float) -> np.ndarray:
    """Return the width, plus 2/(1 − coverage) times any miss (Winkler, 1972)."""
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return high - low + 2 / (1 - coverage) * miss
