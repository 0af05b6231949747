"""Choose among models by loss, violation and size."""

from skmc.model_selection._refit import lowest_loss_within

__all__ = ["lowest_loss_within"]
