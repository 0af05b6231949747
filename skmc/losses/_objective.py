"""A loss with its link and bounds: all that differs between the tasks."""

from dataclasses import dataclass

import numpy as np

from skmc._versions import Fields, Record
from skmc.losses._links import LINKS, Link
from skmc.losses._pinball import Pinball
from skmc.losses._proper import LogLoss, Loss

# No Newton step under a curved link may be longer than this.
_MAX_STEP = 4.0


@dataclass(frozen=True)
class Objective(Record, tag="objective", in_files=True):
    """What a repair lowers. Arrays have shape (n_outputs, n_rows)."""

    loss: Loss | Pinball
    link_name: str
    low: float = -np.inf
    high: float = np.inf
    is_high_guessed: bool = False  # from amounts that happened to lie below it

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        return {"is_high_guessed": False} | stored

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def quantile(self) -> float | None:
        """The quantile that is predicted, or None for the mean."""
        return self.loss.quantile if isinstance(self.loss, Pinball) else None

    @property
    def rounds(self) -> bool:
        """Whether predictions are whole numbers."""
        return isinstance(self.loss, Pinball) and self.loss.rounds

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if isinstance(self.loss, Pinball):
            return np.array([self.loss.best_constant(y[0], weight)])
        return np.average(y, axis=1, weights=weight)

    def bound(self, mean: np.ndarray) -> np.ndarray:
        if self.low <= self.link.low and self.high >= self.link.high:
            return mean
        return mean.clip(self.low, self.high)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return self.bound(self.link.to_mean(raw))

    def row_losses(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if len(y) == 1:
            return self.loss(y[0], mean[0])
        if isinstance(self.loss, LogLoss):
            if np.count_nonzero(y) > y.shape[1]:  # soft labels
                return (y * self.loss(1.0, mean)).sum(axis=0)
            return self.loss(1.0, (y * mean).sum(axis=0))
        return self.loss(y, mean).sum(axis=0)

    def newton(self, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return minus the gradient of the loss by the raw value, and its Hessian."""
        if isinstance(self.loss, Pinball):
            # Rows at a cap, like those at a floor, push outwards, and so stay there.
            return self.loss.newton(y, mean.clip(max=np.nextafter(self.high, -np.inf)))
        slope = self.link.slope(mean)
        if isinstance(self.loss, LogLoss):
            residual, hessian = y - mean, slope
        else:
            curvature = self.loss.curvature(mean)
            by_mean = curvature * (y - mean)
            hessian = curvature * slope * slope
            if len(y) == 1:
                residual = by_mean * slope
            else:
                residual = mean * (by_mean - (mean * by_mean).sum(axis=0))
                hessian *= 2  # what one class gains, the others lose
        if self.link_name != "identity":
            hessian = np.maximum(hessian, np.abs(residual) * (1 / _MAX_STEP))
        return residual, hessian
