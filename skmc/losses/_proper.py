"""Proper losses: those whose best prediction is the mean of the outcome."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from skmc._data import refuse_rows


class Loss(ABC):
    """A loss that is least, on average, at the mean of the outcome.

    Calling a loss gives its value for each row. Every such loss has the slope
    ``curvature(prediction) * (prediction - y)``, which is all that a repair needs.

    Examples
    --------
    >>> from skmc.losses import Loss, SquaredError
    >>> isinstance(SquaredError(), Loss)
    True
    """

    _link: ClassVar[str]

    @abstractmethod
    def __call__(self, y: ArrayLike, prediction: ArrayLike) -> np.ndarray:
        """Return the loss of each prediction."""

    @abstractmethod
    def curvature(self, prediction: np.ndarray) -> np.ndarray:
        """Return the expected second derivative of the loss at a true prediction."""

    def _check_outcomes(self, y: np.ndarray) -> None:
        """Refuse outcomes for which the loss is not defined."""
        if self._link == "logit":
            advice = f"The loss {self!r} needs y between 0 and 1."
            refuse_rows(y, (y < 0) | (y > 1), "y", advice)


@dataclass(frozen=True)
class SquaredError(Loss):
    """The squared error, (y − prediction)². For probabilities, the Brier score.

    Examples
    --------
    >>> from skmc.losses import SquaredError
    >>> SquaredError()([1, 0], [0.5, 0.1])
    array([0.25, 0.01])
    """

    _link = "identity"

    def __call__(self, y: ArrayLike, prediction: ArrayLike) -> np.ndarray:
        return np.square(np.subtract(y, prediction, dtype=float))

    def curvature(self, prediction: np.ndarray) -> np.ndarray:
        return np.full_like(prediction, 2.0)


@dataclass(frozen=True)
class LogLoss(Loss):
    """The log loss (cross-entropy) of a probability, for y between 0 and 1.

    Examples
    --------
    >>> from skmc.losses import LogLoss
    >>> LogLoss()([1, 0], [0.5, 0.1]).round(3)
    array([0.693, 0.105])
    """

    _link = "logit"

    def __call__(self, y: ArrayLike, prediction: ArrayLike) -> np.ndarray:
        y, p = np.asarray(y, float), np.asarray(prediction, float)
        # As in scikit-learn, a sure and wrong prediction costs much, but not infinity.
        least = np.finfo(float).eps
        log_yes, log_no = np.log(np.maximum(p, least)), np.log(np.maximum(1 - p, least))
        return -y * log_yes - (1 - y) * log_no

    def curvature(self, prediction: np.ndarray) -> np.ndarray:
        return 1 / (prediction * (1 - prediction))


@dataclass(frozen=True)
class Tweedie(Loss):
    """The Tweedie deviance, with corrections that multiply the prediction.

    Parameters
    ----------
    power : float, default=1.5
        How the variance of y grows with its mean; at least 1. 1 is Poisson, for
        counts and rates. 2 is Gamma, for positive amounts. Values between them
        suit amounts that are often exactly zero, such as insurance losses.

    Examples
    --------
    >>> from skmc.losses import Tweedie
    >>> Tweedie(1.5)([0, 4], [1, 4])
    array([4., 0.])
    """

    power: float = 1.5
    _link = "log"

    def __post_init__(self) -> None:
        if not isinstance(self.power, Real) or not 1 <= float(self.power) < np.inf:
            raise ValueError(
                f"power must be a number, 1 or more; got {self.power!r}. "
                "For power 0, use loss='squared_error'."
            )

    def __call__(self, y: ArrayLike, prediction: ArrayLike) -> np.ndarray:
        y, mean, p = np.asarray(y, float), np.asarray(prediction, float), self.power
        if p == 1:
            return 2 * (xlogy(y, y) - xlogy(y, mean) - y + mean)
        if p == 2:
            return 2 * (np.log(mean / y) + y / mean - 1)
        own = y ** (2 - p) / ((1 - p) * (2 - p))
        return 2 * (own - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p))

    def curvature(self, prediction: np.ndarray) -> np.ndarray:
        return 2 / prediction**self.power

    def _check_outcomes(self, y: np.ndarray) -> None:
        if self.power < 2:
            advice = "Poisson and Tweedie losses need y ≥ 0: nothing negative."
            refuse_rows(y, y < 0, "y", advice)
        else:
            advice = "A Gamma loss needs positive y. With zeros, use Tweedie(1.5)."
            refuse_rows(y, y <= 0, "y", advice)


NAMED_LOSSES: dict[str, Loss] = {
    "squared_error": SquaredError(),
    "log_loss": LogLoss(),
    "poisson": Tweedie(1.0),
    "gamma": Tweedie(2.0),
}


def resolve_loss(loss: Any) -> Loss:
    """Return the loss that a ``loss=`` argument stands for."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in NAMED_LOSSES:
        return NAMED_LOSSES[loss]
    raise ValueError(
        f"loss must be one of {', '.join(map(repr, NAMED_LOSSES))}, or a proper loss "
        f"from skmc.losses such as Tweedie(1.5); got {loss!r}."
    )
