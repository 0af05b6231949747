"""Multicalibration for scikit-learn: audit a model by subgroup, and repair it."""

from skmc import datasets, losses, metrics
from skmc.calibration import MulticalibratedClassifier, MulticalibratedRegressor
from skmc.metrics import AuditReport, MCAuditor, audit, compare
from skmc.model_selection import lowest_loss_within

__version__ = "0.1.0"

__all__ = [
    "AuditReport",
    "MCAuditor",
    "MulticalibratedClassifier",
    "MulticalibratedRegressor",
    "audit",
    "compare",
    "datasets",
    "losses",
    "lowest_loss_within",
    "metrics",
]
