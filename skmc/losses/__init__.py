"""Proper losses, for ``loss=`` in the estimators."""

from skmc.losses._proper import LogLoss, Loss, SquaredError, Tweedie

__all__ = ["LogLoss", "Loss", "SquaredError", "Tweedie"]
