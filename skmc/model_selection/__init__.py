"""Choose among models by loss, violation and size."""

from skmc.model_selection._path import SizePathDisplay
from skmc.model_selection._refit import lowest_loss_within

__all__ = ["SizePathDisplay", "lowest_loss_within"]
