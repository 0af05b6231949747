"""The pinball loss, whose best prediction is a quantile, and the interval score."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skmc._versions import Record
from skmc.losses._links import Link
from skmc.losses._proper import Loss

# The largest share of the rows from which the density of y is estimated.
_MAX_NEAR_SHARE = 0.2


def pinball_loss(y: Any, prediction: Any, quantile: float) -> np.ndarray:
    """Return (q − 1[y < f])·(y − f), of Koenker and Bassett (1978)."""
    excess = np.subtract(y, prediction, dtype=float)
    return (quantile - (excess < 0)) * excess


def interval_score(y: Any, low: Any, high: Any, coverage: float) -> np.ndarray:
    """Return each prediction interval's score (Winkler, 1972); lower is better.

    It is the width, plus 2/(1 − coverage) times the distance by which y lies outside.
    """
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return high - low + 2 / (1 - coverage) * miss


def _weighted_quantile(values: np.ndarray, share: float, weight: np.ndarray) -> float:
    return float(np.quantile(values, share, weights=weight, method="inverted_cdf"))


@dataclass(frozen=True)
class Pinball(Loss, Record, tag="pinball", in_files=True):
    """The pinball loss of a quantile q, whose negative gradient is q − 1[y ≤ f].

    Its expected Hessian is the density of y at the prediction f. Each row's Hessian is
    taken to be factor / (|y − f| + width), as in the majoriser of Hunter and Lange
    (2000). So steps are long in groups whose outcomes spread widely.
    """

    quantile: float
    rounds: bool  # whether y holds integers, so that its quantiles are integers too
    width: float = 1.0
    factor: float = 1.0
    _link = "identity"
    _is_differentiable = False

    def __call__(self, y: ArrayLike, prediction: ArrayLike) -> np.ndarray:
        return pinball_loss(y, prediction, self.quantile)

    def _best_constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.array([_weighted_quantile(y[0], self.quantile, weight)])

    def _newton_terms(
        self, y: np.ndarray, prediction: np.ndarray, link: Link, upper_bound: float
    ) -> tuple[np.ndarray, np.ndarray]:
        # Rows whose y is at the upper bound must push upwards, to stay at that bound.
        prediction = prediction.clip(max=np.nextafter(upper_bound, -np.inf))
        hessian = self.factor / (np.abs(y - prediction) + self.width)
        return self.quantile - (y <= prediction), hessian

    def _adapted_to(
        self, y: np.ndarray, prediction: np.ndarray, weight: np.ndarray
    ) -> Self:
        """Return a copy whose mean Hessian is the density of y at these predictions.

        The density is the share of rows within ±width, over 2 · width. Rows whose y
        equals their prediction are left out, since their infinite density would stop
        all steps.
        """
        distance = np.abs(y[0] - prediction[0])
        largest = float(np.abs(y).max())
        differs = distance > 1e-12 * largest
        if not differs.any():
            return replace(self, width=largest or 1.0)
        distance, weight = distance[differs], weight[differs]
        share = min(self._informative_share, _MAX_NEAR_SHARE)
        width = _weighted_quantile(distance, share, weight)
        density = np.average(distance <= width, weights=weight) / (2 * width)
        factor = density / np.average(1 / (distance + width), weights=weight)
        return replace(self, width=width, factor=float(factor))

    @property
    def _rounds_predictions(self) -> bool:
        return self.rounds

    @property
    def _informative_share(self) -> float:
        return min(self.quantile, 1 - self.quantile)
