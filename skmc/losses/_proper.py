"""Proper losses: those whose best prediction is the mean of the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, xlogy

from skmc._utils._arrays import refuse_rows
from skmc.losses._links import Link
from skmc.losses._numerics import invert

_PROBABILITIES = (np.arange(2001) / 2000).clip(1e-6, 1 - 1e-6)


class Loss(ABC):
    """A loss for each row, which a repair or a network lowers.

    Calling a loss gives its value for each row.

    Examples
    --------
    >>> from skmc.losses import Loss, SquaredError
    >>> isinstance(SquaredError(), Loss)
    True
    """

    # ``Objective`` calls the private methods. Their arrays of outcomes and predictions
    # have shape (n_outputs, n_rows).

    # The name of the link on whose scale corrections add up.
    _link: ClassVar[str]
    # False if the loss has a kink, as ``differentiable`` is in scikit-learn's losses.
    _is_differentiable: ClassVar[bool] = True

    @abstractmethod
    def __call__(self, y: ArrayLike, prediction: ArrayLike) -> np.ndarray:
        """Return the loss of each prediction."""

    @abstractmethod
    def _best_constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the constant with the least mean loss, of shape (n_outputs,)."""

    @abstractmethod
    def _newton_terms(
        self, y: np.ndarray, prediction: np.ndarray, link: Link, upper_bound: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative gradient and the Hessian, on the link's scale."""

    def _row_losses(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Return the loss of each row, summed over the outputs."""
        if len(y) == 1:
            return self(y[0], prediction[0])
        return self(y, prediction).sum(axis=0)

    def _adapted_to(
        self, y: np.ndarray, prediction: np.ndarray, weight: np.ndarray
    ) -> Self:
        """Return a copy with its Hessian estimated from the rows, if it needs one."""
        return self

    @property
    def _rounds_predictions(self) -> bool:
        """Whether the best prediction is known to be an integer."""
        return False

    @property
    def _informative_share(self) -> float:
        """The share of rows that inform a fit: min(q, 1 − q) for quantiles, else 1."""
        return 1.0

    def _check_outcomes(self, y: np.ndarray) -> None:
        """Raise an error for outcomes at which the loss is not defined."""
        if self._link == "logit":
            advice = f"The loss {self!r} needs y between 0 and 1."
            refuse_rows(y, (y < 0) | (y > 1), "y", advice)


class MeanLoss(Loss):
    """A loss that is least, on average, at the mean of the outcome.

    Every such loss has the derivative ``curvature(prediction) * (prediction - y)``.
    So a subclass needs only its value, its curvature and its link.
    """

    @abstractmethod
    def curvature(self, prediction: np.ndarray) -> np.ndarray:
        """Return the expected second derivative of the loss at a true prediction."""

    def _best_constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.average(y, axis=1, weights=weight)

    def _newton_terms(
        self, y: np.ndarray, prediction: np.ndarray, link: Link, upper_bound: float
    ) -> tuple[np.ndarray, np.ndarray]:
        slope = link.slope(prediction)
        curvature = self.curvature(prediction)
        by_prediction = curvature * (y - prediction)
        hessian = curvature * slope * slope
        if len(y) == 1:
            return by_prediction * slope, hessian
        # Under softmax, one class's gain is the others' loss: this doubles the Hessian.
        average = (prediction * by_prediction).sum(axis=0)
        return prediction * (by_prediction - average), 2 * hessian


class DualForm(MeanLoss):
    """A proper loss of a probability, written as ψ(t) − y·t (Lemma B.2).

    Each method follows from the loss itself, by numerical search.
    """

    def dual(self, prediction: ArrayLike) -> np.ndarray:
        """Return the dual prediction t = loss(0, v) − loss(1, v)."""
        return self(0.0, prediction) - self(1.0, prediction)

    def psi(self, t: ArrayLike) -> np.ndarray:
        """Return the convex function ψ of the dual prediction."""
        v = self.psi_gradient(t)
        return v * (np.asarray(t, float) + self(1.0, v)) + (1 - v) * self(0.0, v)

    def psi_gradient(self, t: ArrayLike) -> np.ndarray:
        """Return the slope of ψ: the probability whose dual prediction is t."""
        return invert(self.dual, np.asarray(t, float))

    @property
    def smoothness(self) -> float:
        """λ, the steepest that the gradient of ψ gets."""
        return float(1 / self.curvature(_PROBABILITIES).min())

    @property
    def bound(self) -> float:
        """B, the most that any prediction can gain on the safest constant (eq. 16)."""
        least_no, least_yes = self([0.0, 1.0], [0.0, 1.0])
        safest = self.psi_gradient(least_no - least_yes)
        return float(self(0.0, safest) - least_no)

    def gamma(self, alpha: float) -> float:
        """Return √(2λα), the largest violation that cannot save a loss of α."""
        return float(np.sqrt(2 * self.smoothness * alpha))


@dataclass(frozen=True)
class SquaredError(DualForm):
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

    def psi_gradient(self, t: ArrayLike) -> np.ndarray:
        return np.clip((np.asarray(t, float) + 1) / 2, 0, 1)


@dataclass(frozen=True)
class LogLoss(DualForm):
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
        log_yes = np.log(np.maximum(p, least))
        log_no = np.log(np.maximum(1 - p, least))
        return -y * log_yes - (1 - y) * log_no

    def curvature(self, prediction: np.ndarray) -> np.ndarray:
        return 1 / (prediction * (1 - prediction))

    def _row_losses(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        if len(y) == 1:
            return self(y[0], prediction[0])
        if np.count_nonzero(y) > y.shape[1]:  # soft labels
            return (y * self(1.0, prediction)).sum(axis=0)
        return self(1.0, (y * prediction).sum(axis=0))

    def _newton_terms(
        self, y: np.ndarray, prediction: np.ndarray, link: Link, upper_bound: float
    ) -> tuple[np.ndarray, np.ndarray]:
        # The link is canonical, so its slope and the curvature cancel.
        return y - prediction, link.slope(prediction)

    def dual(self, prediction: ArrayLike) -> np.ndarray:
        return logit(prediction)

    def psi(self, t: ArrayLike) -> np.ndarray:
        return np.logaddexp(0, t)

    def psi_gradient(self, t: ArrayLike) -> np.ndarray:
        return expit(t)


@dataclass(frozen=True)
class ProperLoss(DualForm):
    """Your own proper loss of a probability.

    It works as ``loss=`` in the meta-estimators, which then correct the logit.

    Parameters
    ----------
    function : callable
        ``function(y, v)`` gives the loss of each probability v when y is 0 or 1. It
        must be smooth and strictly proper, which is checked on a grid.

    Examples
    --------
    >>> import numpy as np
    >>> from skmc.losses import ProperLoss
    >>> def spherical(y, v):
    ...     return 1 - (y * v + (1 - y) * (1 - v)) / np.hypot(v, 1 - v)
    >>> loss = ProperLoss(spherical)
    >>> loss.psi_gradient(loss.dual([0.2, 0.9])).round(6)
    array([0.2, 0.9])
    """

    function: Callable[[Any, np.ndarray], Any]
    _link = "logit"

    def __post_init__(self) -> None:
        grid = np.linspace(0.02, 0.98, 49)
        risks = self(grid[:, None], grid) + np.diag(np.full(len(grid), 1e-14))
        wrong = np.flatnonzero(
            (risks.argmin(axis=1) != np.arange(len(grid))) | np.isnan(risks).any(axis=1)
        )
        if len(wrong):
            truth, best = grid[wrong[0]], grid[risks[wrong[0]].argmin()]
            raise ValueError(
                "The loss is not strictly proper: where the probability is "
                f"{truth:.2f}, predicting {best:.2f} costs no more. For a loss of the "
                "margin, see MarginLoss."
            )

    def __call__(self, y: ArrayLike, prediction: ArrayLike) -> np.ndarray:
        y = np.asarray(y, float)
        v = np.clip(np.asarray(prediction, float), 1e-15, 1 - 1e-15)
        no, yes = (
            np.asarray(self.function(np.full_like(v, label), v)) for label in (0, 1)
        )
        return (1 - y) * no + y * yes

    def curvature(self, prediction: np.ndarray) -> np.ndarray:
        v = prediction.clip(1e-9, 1 - 1e-9)
        step = 1e-3 * np.minimum(v, 1 - v)
        return np.maximum(
            (self.dual(v + step) - self.dual(v - step)) / (2 * step), 1e-12
        )


@dataclass(frozen=True)
class Tweedie(MeanLoss):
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
        y = np.asarray(y, float)
        mean = np.asarray(prediction, float)
        p = self.power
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


NAMED_LOSSES: dict[str, MeanLoss] = {
    "squared_error": SquaredError(),
    "log_loss": LogLoss(),
    "poisson": Tweedie(1.0),
    "gamma": Tweedie(2.0),
}


def resolve_loss(loss: Any) -> MeanLoss:
    """Return the loss that a ``loss=`` argument stands for."""
    if isinstance(loss, MeanLoss):
        return loss
    if isinstance(loss, str) and loss in NAMED_LOSSES:
        return NAMED_LOSSES[loss]
    raise ValueError(
        f"loss must be one of {', '.join(map(repr, NAMED_LOSSES))}, or a proper loss "
        f"from skmc.losses such as Tweedie(1.5); got {loss!r}. For a quantile, use "
        "MulticalibratedRegressor(loss='quantile', quantile=0.9)."
    )


def resolve_dual_form(loss: Any) -> DualForm:
    """Return the loss that ``loss=`` names; raise unless it is one of probabilities."""
    if not isinstance(resolved := resolve_loss(loss), DualForm):
        raise ValueError(
            f"loss={loss!r} is not a loss of probabilities. Use 'log_loss', "
            "'squared_error' or a ProperLoss."
        )
    return resolved
