"""Surrogate losses φ(y · f(x)), for labels y of -1 and 1, and what they imply."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, expit, logit

from skmc._utils._arrays import as_unit_interval
from skmc.losses._numerics import invert, lower_convex_hull, minimise

# Margins from 0 to 500, dense near 0, with the kink of most losses among them.
_MARGINS = np.union1d(
    np.sinh(np.linspace(0, np.arcsinh(500 / 0.05), 400)) * 0.05, [1.0]
)
# ψ can be steep at 1.
_THETAS = np.union1d(np.linspace(0, 1, 1001), 1 - np.geomspace(1e-12, 0.1, 1000))


class MarginLoss:
    """A surrogate loss φ of the margin, and what it says about the 0/1 risk.

    Below, η is the probability of the label 1, and α is a prediction.

    Parameters
    ----------
    phi : str or callable
        "hinge", "squared_hinge", "logistic" (in nats), "exponential" or "sigmoid",
        which have closed forms. Or any function from an array of margins to losses
        that are not negative; its minima are searched for within ±500.

    Examples
    --------
    >>> import numpy as np
    >>> from skmc.losses import MarginLoss
    >>> MarginLoss("squared_hinge").psi([0.1, 0.5]).round(4)
    array([0.01, 0.25])
    >>> MarginLoss(lambda z: np.maximum(0, -z)).is_classification_calibrated()
    False
    """

    def __init__(self, phi: str | Callable[[np.ndarray], Any]) -> None:
        self.phi = phi
        if not callable(phi) and not (
            isinstance(phi, str) and phi in NAMED_MARGIN_LOSSES
        ):
            raise ValueError(
                f"phi must be one of {', '.join(map(repr, NAMED_MARGIN_LOSSES))}, or a "
                f"function; got {phi!r}."
            )
        margins = np.linspace(-20, 20, 81)
        values = self(margins)
        if (
            values.shape != margins.shape
            or not (np.isfinite(values) & (values >= 0)).all()
        ):
            raise ValueError(
                "phi must give one finite loss for each margin, and none may be "
                "negative."
            )

    def __repr__(self) -> str:
        return f"MarginLoss({self.phi!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MarginLoss) and self.phi == other.phi

    def __hash__(self) -> int:
        return hash(self.phi)

    def __call__(self, margin: ArrayLike) -> np.ndarray:
        """Return φ of each margin."""
        phi: Any = self._closed_forms.phi if self._closed_forms else self.phi
        with np.errstate(over="ignore"):
            try:
                return np.asarray(phi(np.asarray(margin, float)), float)
            except (TypeError, ValueError):  # it takes one number at a time
                return np.vectorize(phi, otypes=[float])(margin)

    @property
    def _closed_forms(self) -> "_ClosedForms | None":
        """The formulas of a named loss, or None if ``phi`` is a function."""
        return NAMED_MARGIN_LOSSES[self.phi] if isinstance(self.phi, str) else None

    def conditional_risk(self, eta: ArrayLike, alpha: ArrayLike) -> np.ndarray:
        """Return η φ(α) + (1 − η) φ(−α)."""
        eta = as_unit_interval(eta, "eta")
        most = np.finfo(float).max / 2
        if_positive = np.minimum(self(alpha), most)
        if_negative = np.minimum(self(np.negative(alpha)), most)
        return eta * if_positive + (1 - eta) * if_negative

    def optimal_margin(self, eta: ArrayLike) -> np.ndarray:
        """Return an α at which the conditional risk is least; it may be infinite."""
        eta = as_unit_interval(eta, "eta")
        if self._closed_forms:
            return self._closed_forms.margin(eta)
        return minimise(self.conditional_risk, eta, np.union1d(-_MARGINS, _MARGINS))[0]

    def optimal_risk(self, eta: ArrayLike) -> np.ndarray:
        """Return H(η), the least conditional risk."""
        eta = as_unit_interval(eta, "eta")
        if self._closed_forms:
            return self._closed_forms.risk(eta)
        return self.conditional_risk(eta, self.optimal_margin(eta))

    def wrong_side_risk(self, eta: ArrayLike) -> np.ndarray:
        """Return H⁻(η), the least conditional risk with α(2η − 1) ≤ 0."""
        eta = as_unit_interval(eta, "eta")
        if self._closed_forms:
            return np.full_like(eta, self(0.0))
        return minimise(self.conditional_risk, np.minimum(eta, 1 - eta), _MARGINS)[1]

    def psi_tilde(self, theta: ArrayLike) -> np.ndarray:
        """Return H⁻ − H at η = (1 + θ) / 2, for θ in [0, 1]."""
        eta = (1 + as_unit_interval(theta, "theta")) / 2
        return np.maximum(self.wrong_side_risk(eta) - self.optimal_risk(eta), 0)

    def psi(self, theta: ArrayLike) -> np.ndarray:
        """Return the ψ-transform: the largest convex function below ``psi_tilde``."""
        if self._closed_forms:
            return self.psi_tilde(theta)
        return np.minimum(
            np.interp(as_unit_interval(theta, "theta"), *self._hull),
            self.psi_tilde(theta),
        )

    def psi_inverse(self, value: ArrayLike) -> np.ndarray:
        """Return the largest θ in [0, 1] with ψ(θ) ≤ ``value``."""
        value = np.asarray(value, float)
        if not (value >= 0).all():
            raise ValueError(
                f"An excess risk cannot be negative or NaN; got {value.min()}."
            )
        psi = (
            self.psi
            if self._closed_forms
            else lambda theta: np.interp(theta, *self._hull)
        )
        return invert(psi, value)

    def excess_risk_bound(self, excess_phi_risk: ArrayLike) -> np.ndarray:
        """Return the most by which the 0/1 risk can exceed the Bayes risk (Theorem 2).

        The bound holds if a prediction of exactly 0 picks one label. It does not if
        that counts as a mistake for both.
        """
        return self.psi_inverse(excess_phi_risk)

    def is_classification_calibrated(self) -> bool:
        """Tell whether H⁻(η) > H(η) for every η but 1/2; tested on a grid of η."""
        theta = np.linspace(0, 1, 201)[1:]
        gap = self.psi_tilde(theta)
        tolerance = 1e-12 * self.wrong_side_risk((1 + theta) / 2)
        return bool((gap > tolerance).all())

    @property
    def has_probabilities(self) -> bool:
        """Whether the optimal margin tells η. For the hinge it tells only the side."""
        if self._closed_forms:
            return self._closed_forms.probability is not None
        return self._link is not None

    def probability(self, margin: ArrayLike) -> np.ndarray:
        """Return the η for which ``margin`` is optimal."""
        if self._closed_forms and self._closed_forms.probability:
            return self._closed_forms.probability(np.asarray(margin, float))
        if self._closed_forms or self._link is None:
            raise ValueError(
                f"The optimal margin of {self!r} does not tell the probability. "
                "Wrap the model in MulticalibratedClassifier to learn one."
            )
        return np.interp(np.asarray(margin, float), *self._link)

    @cached_property
    def _hull(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners (θ, ψ) of the lower convex hull of ``psi_tilde``."""
        return lower_convex_hull(_THETAS, self.psi_tilde(_THETAS))

    @cached_property
    def _link(self) -> tuple[np.ndarray, np.ndarray] | None:
        """A table of optimal margins and their η; None unless they strictly rise."""
        eta = expit(np.linspace(-8, 8, 801))
        margins = self.optimal_margin(eta)
        return (margins, eta) if (np.diff(margins) > 1e-7).all() else None


Function = Callable[[np.ndarray], np.ndarray]


class _ClosedForms(NamedTuple):
    """The exact formulas of a named margin loss."""

    phi: Function  # the loss of a margin
    risk: Function  # H(η), the least conditional risk
    margin: Function  # the optimal margin for η
    probability: Function | None  # the inverse of ``margin``, if it has one


NAMED_MARGIN_LOSSES = {
    "hinge": _ClosedForms(
        lambda z: np.maximum(1 - z, 0),
        lambda eta: 2 * np.minimum(eta, 1 - eta),
        lambda eta: np.sign(2 * eta - 1),
        None,
    ),
    "squared_hinge": _ClosedForms(
        lambda z: np.maximum(1 - z, 0) ** 2,
        lambda eta: 4 * eta * (1 - eta),
        lambda eta: 2 * eta - 1,
        lambda alpha: np.clip((alpha + 1) / 2, 0, 1),
    ),
    "logistic": _ClosedForms(
        lambda z: np.logaddexp(0, -z),
        lambda eta: entr(eta) + entr(1 - eta),
        logit,
        expit,
    ),
    "exponential": _ClosedForms(
        lambda z: np.exp(-z),
        lambda eta: 2 * np.sqrt(eta * (1 - eta)),
        lambda eta: logit(eta) / 2,
        lambda alpha: expit(2 * alpha),
    ),
    "sigmoid": _ClosedForms(
        lambda z: 1 - np.tanh(z),
        lambda eta: 2 * np.minimum(eta, 1 - eta),
        lambda eta: np.where(eta == 0.5, 0, np.copysign(np.inf, eta - 0.5)),
        None,
    ),
}


def resolve_margin_loss(phi: Any) -> MarginLoss:
    """Return the ``MarginLoss`` for a name, a function or a ``MarginLoss``."""
    return phi if isinstance(phi, MarginLoss) else MarginLoss(phi)


def is_classification_calibrated(phi: Any) -> bool:
    """Tell whether minimising a surrogate loss also minimises the 0/1 risk.

    Parameters
    ----------
    phi : str, callable or MarginLoss
        The loss of the margin.

    Returns
    -------
    calibrated : bool
        Whether a prediction on the wrong side always costs more than the best one.

    Examples
    --------
    >>> from skmc.losses import is_classification_calibrated
    >>> is_classification_calibrated("hinge")
    True
    """
    return resolve_margin_loss(phi).is_classification_calibrated()
