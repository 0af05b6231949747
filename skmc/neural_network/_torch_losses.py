"""The values of skmc's losses in torch, so that autograd can differentiate them.

Each function takes raw outputs and y, with the outputs along the last axis. It returns
the loss of each row. All else about a loss is in ``skmc.losses``.
"""

from collections.abc import Callable

import torch
from torch.nn import functional

from skmc.losses import LogLoss, SquaredError


def _squared_error(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (outputs - y).square().squeeze(-1)


def _multiclass_brier_score(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (outputs.softmax(dim=-1) - y).square().sum(dim=-1)


def _binary_log_loss(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return functional.softplus(outputs * (1 - 2 * y)).squeeze(-1)


def _multiclass_log_loss(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return -(outputs.log_softmax(dim=-1) * y).sum(dim=-1)


# The keys are the class of the loss and the name of the link.
TORCH_LOSSES: dict[tuple[type, str], Callable[..., torch.Tensor]] = {
    (SquaredError, "identity"): _squared_error,
    (SquaredError, "softmax"): _multiclass_brier_score,
    (LogLoss, "logit"): _binary_log_loss,
    (LogLoss, "softmax"): _multiclass_log_loss,
}
