"""Proper losses, which estimate means, and surrogate losses of the margin."""

from skmc.losses._margin import MarginLoss, is_classification_calibrated
from skmc.losses._proper import LogLoss, Loss, ProperLoss, SquaredError, Tweedie

__all__ = [
    "LogLoss",
    "Loss",
    "MarginLoss",
    "ProperLoss",
    "SquaredError",
    "Tweedie",
    "is_classification_calibrated",
]
