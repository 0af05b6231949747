"""The objective that a repair or a network minimises: a loss, a link and bounds."""

from dataclasses import dataclass, replace

import numpy as np

from skmc._versions import Fields, Record
from skmc.losses._links import LINKS, Link
from skmc.losses._proper import Loss

# The longest Newton step for one row, under any link but the identity.
_MAX_STEP = 4.0


@dataclass(frozen=True)
class Objective(Record, tag="objective", in_files=True):
    """A loss with its link function, and the bounds that predictions are clipped to.

    Arrays have shape (n_outputs, n_rows).
    """

    loss: Loss
    link_name: str
    low: float = -np.inf
    high: float = np.inf
    # Whether ``high`` was inferred, because every y at fit was below it.
    is_high_guessed: bool = False

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        return {"is_high_guessed": False} | stored

    @classmethod
    def of(cls, loss: Loss, low: float = -np.inf, high: float = np.inf) -> "Objective":
        """Return the objective of one output, with the loss's own link."""
        return cls(loss, loss._link, low, high)

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def is_differentiable(self) -> bool:
        """False if the loss has a kink, as the pinball loss has."""
        return self.loss._is_differentiable

    @property
    def rounds(self) -> bool:
        """Whether predictions are rounded to integers."""
        return self.loss._rounds_predictions

    @property
    def informative_share(self) -> float:
        """The share of rows that inform a fit: min(q, 1 − q) for quantiles, else 1."""
        return self.loss._informative_share

    def check_outcomes(self, y: np.ndarray) -> None:
        """Raise an error for outcomes at which the loss is not defined."""
        self.loss._check_outcomes(y)

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the constant with the least mean loss, of shape (n_outputs,)."""
        return self.loss._best_constant(y, weight)

    def adapted_to(
        self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray
    ) -> "Objective":
        """Return a copy whose loss has its Hessian estimated from these rows.

        Only the pinball loss needs this. Other losses are unchanged.
        """
        return replace(self, loss=self.loss._adapted_to(y, mean, weight))

    def bound(self, mean: np.ndarray) -> np.ndarray:
        """Clip predictions to the bounds ``low`` and ``high``."""
        if self.low <= self.link.low and self.high >= self.link.high:
            return mean
        return mean.clip(self.low, self.high)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        """Convert raw predictions to the outcome's scale, clipped to the bounds."""
        return self.bound(self.link.to_mean(raw))

    def row_losses(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the loss of each row, of shape (n_rows,)."""
        return self.loss._row_losses(y, mean)

    def newton(self, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative gradient and the Hessian, on the link's scale.

        Except under the identity link, the Hessian is raised so that no row's Newton
        step is longer than ``_MAX_STEP``.
        """
        residual, hessian = self.loss._newton_terms(y, mean, self.link, self.high)
        if self.link_name != "identity":
            hessian = np.maximum(hessian, np.abs(residual) * (1 / _MAX_STEP))
        return residual, hessian
