"""Choose among models by loss, violation and size."""

from skmc.model_selection._path import SizePathDisplay
from skmc.model_selection._refit import lowest_loss_within, lowest_regularized_loss
from skmc.model_selection._search import SizeRegularizedSearch

__all__ = [
    "SizePathDisplay",
    "SizeRegularizedSearch",
    "lowest_loss_within",
    "lowest_regularized_loss",
]
