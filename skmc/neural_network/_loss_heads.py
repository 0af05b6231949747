"""The heads of a regressor under any loss but the squared error.

A repair's ``Objective`` gives the link, the bounds and the loss in numpy. A head adds
the loss in torch. It divides the loss by that of the best constant, as standardising y
does for the squared error, so that α means the same in any unit of y.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.stats import norm
from torch.nn import functional

from skmc.losses import LogLoss, Loss, ProperLoss, Tweedie
from skmc.losses._links import LINKS
from skmc.losses._objective import Objective
from skmc.losses._pinball import Pinball
from skmc.losses._proper import DualForm
from skmc.neural_network._heads import Head, TabulatedLoss

# In training, no exponent is larger, so that a gradient's square fits in a float32.
_MAX_EXPONENT = 30.0
# The furthest that an intercept moves, on the link's scale, to match a total.
_MAX_SHIFT = 5.0
# A loss below this, in standard units, is rounding error.
_NO_LOSS = 1e-14


@dataclass(frozen=True)
class LossHead(Head, tag="loss_head"):
    """A head with one output, on the scale of the link of ``own_loss``.

    ``unit`` is the best constant's loss for the standardised y, and ``outcome`` says
    to an audit what y is.
    """

    own_loss: Any = field(kw_only=True)
    unit: float = 1.0
    outcome: str = "continuous"
    is_audited = True

    @property
    def step(self) -> float | None:
        return None

    @property
    def loss(self) -> Loss:
        return self.own_loss

    @property
    def link_name(self) -> str:
        return Objective.of(self.own_loss).link_name

    @property
    def raw_bounds(self) -> tuple[float, float]:
        link = LINKS[self.link_name]
        with np.errstate(divide="ignore"):
            low, high = link.to_raw(np.clip([self.low, self.high], link.low, link.high))
        return float(low), float(high)

    def scaled_to(self, y: np.ndarray, weight: np.ndarray) -> Self:
        """Return a copy in whose standard units the best constant has a loss of 1."""
        constant = self.standardised(self.objective.best_constant(y.T, weight))
        if self.link_name == "logit" and constant.item() in (0, 1):
            return self
        losses = self._excess(self.standardised(y), np.full_like(y, constant.item()))
        unit = float(np.average(losses, weights=weight))
        return replace(self, unit=unit if unit > _NO_LOSS else 1.0)

    def _excess(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return each row's loss, less that of predicting its own y."""
        return self.objective.row_losses(y.T, mean.T)

    def row_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        mean = self.standardised(self.mean(outputs))
        return self._excess(self.standardised(y), mean) / self.unit

    def _torch_excess(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return ``_excess`` in torch, from outputs, with their last axis kept."""
        raise NotImplementedError

    def torch_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        losses = self._torch_excess(self._torch_clipped(outputs), y)
        return losses.squeeze(-1) / self.unit

    def torch_descent(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        # Beyond a bound, an output has the value and the gradient of the bound.
        fixed = outputs.detach()
        clipped = self._torch_clipped(fixed) + (outputs - fixed)
        return self._torch_excess(clipped, y).squeeze(-1) / self.unit

    # Whether ``shift`` needs outputs for rows that the network did not train on.
    shifts_on_held_out = False

    def shift(self, y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
        """Return what to add to unclipped outputs, so that their total is that of y.

        It is 0 if the bounds leave no way to match.
        """

        def surplus(shift: float) -> float:
            return float(weight @ (self.mean(outputs + shift) - y)[:, 0])

        if not surplus(-_MAX_SHIFT) < 0 < surplus(_MAX_SHIFT):
            return 0.0
        return float(brentq(surplus, -_MAX_SHIFT, _MAX_SHIFT))


def _box_cox(log_x: torch.Tensor, power: float) -> torch.Tensor:
    """Return (x^power − 1) / power, which is log x at a power of 0."""
    return torch.expm1(power * log_x) / power if power else log_x


class TweedieHead(LossHead, tag="tweedie_head"):
    """A head whose output is the log of the mean. ``centre`` is that of y's mean."""

    def scaled_to(self, y: np.ndarray, weight: np.ndarray) -> Self:
        centre = float(np.log(np.average(y[:, 0], weights=weight)))
        return super(TweedieHead, replace(self, centre=centre)).scaled_to(y, weight)

    def standardised(self, y: Any) -> Any:
        return y / float(np.exp(self.centre))

    def original_y(self, y: Any) -> Any:
        return y * float(np.exp(self.centre))

    def _torch_clipped(self, outputs: torch.Tensor) -> torch.Tensor:
        return super()._torch_clipped(outputs).clamp(-self._limit, self._limit)

    @property
    def _limit(self) -> float:
        """The largest output whose powers in the deviance cannot overflow."""
        return _MAX_EXPONENT / max(self.own_loss.power - 1, 1.0)

    def _torch_excess(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        # The deviance is 2∫ (y − m) / m^p dm, from the mean to y.
        p = float(self.own_loss.power)
        log_y = y.log().clamp(min=-self._limit)
        first = y * (_box_cox(log_y, 1 - p) - _box_cox(outputs, 1 - p))
        second = _box_cox(y.log() if p < 2 else log_y, 2 - p) - _box_cox(outputs, 2 - p)
        return 2 * (first - second)


class ShareHead(LossHead, tag="share_head"):
    """A head whose output is the logit of the mean of a y between 0 and 1.

    Appendix B covers the log loss, whose dual prediction is that logit.
    """

    @property
    def step(self) -> float | None:
        return 4.0 if self.covers_y and isinstance(self.own_loss, LogLoss) else None

    def gamma(self, alpha: float) -> float | None:
        return super().gamma(alpha * self.unit)

    def _excess(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return super()._excess(y, mean) - super()._excess(y, y)

    @cached_property
    def _tables(self) -> list[TabulatedLoss]:
        """The loss when y is 0 and when y is 1, as functions of the logit."""
        loss: DualForm = self.own_loss
        to_mean = LINKS["logit"].to_mean
        return [
            TabulatedLoss(lambda z: loss(0.0, to_mean(z))),
            TabulatedLoss(lambda z: loss(1.0, to_mean(z))),
        ]

    def _torch_value(self, logits: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if isinstance(self.own_loss, LogLoss):
            return functional.softplus(logits) - y * logits
        if_no, if_yes = self._tables
        return (1 - y) * if_no(logits) + y * if_yes(logits)

    def _torch_excess(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        own = y.logit().clamp(-_MAX_EXPONENT, _MAX_EXPONENT)
        return self._torch_value(outputs, y) - self._torch_value(own, y)


class QuantileHead(LossHead, tag="quantile_head"):
    """A head whose output is a quantile of y, under the pinball loss."""

    shifts_on_held_out = True  # a network covers its own rows better than new ones

    def scaled_to(self, y: np.ndarray, weight: np.ndarray) -> Self:
        # The spread is the standard deviation if y is normal, and suits heavy tails.
        centre = self.objective.best_constant(y.T, weight).item()
        loss = np.average(self.own_loss(y[:, 0], centre), weights=weight)
        unit = float(norm.pdf(norm.ppf(self.own_loss.quantile)))
        spread = loss / unit
        return replace(self, centre=centre, spread=float(spread), unit=unit)

    def _torch_excess(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        surplus = outputs - y
        return surplus.relu() - self.own_loss.quantile * surplus

    def torch_descent(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        # The best quantile within the bounds is the true one, clipped afterwards.
        return self._torch_excess(outputs, y).squeeze(-1) / self.unit

    def shift(self, y: np.ndarray, outputs: np.ndarray, weight: np.ndarray) -> float:
        """Return what to add to unclipped outputs, so that they cover their share."""
        is_free = ((self.low < outputs) & (outputs < self.high))[:, 0]
        if not is_free.any():
            return 0.0
        residuals = (y - outputs)[is_free]
        return self.objective.best_constant(residuals.T, weight[is_free]).item()


_HEADS: dict[type, type[LossHead]] = {
    Tweedie: TweedieHead,
    LogLoss: ShareHead,
    ProperLoss: ShareHead,
    Pinball: QuantileHead,
}


def loss_head(objective: Objective, y: np.ndarray, weight: np.ndarray) -> LossHead:
    """Return the head for an objective, scaled to y, of shape (n_rows, 1)."""
    kind = _HEADS.get(type(objective.loss))
    if kind is None:
        raise ValueError(
            f"A network cannot train with the loss {objective.loss!r}. Use a loss of "
            "skmc.losses, such as Tweedie(1.5) or a ProperLoss."
        )
    head = kind(low=objective.low, high=objective.high, own_loss=objective.loss)
    return head.scaled_to(y[weight > 0], weight[weight > 0])
