"""The papers' results as functions. Surrogate losses are in ``skmc.losses``."""

from skmc.theory._juntas import JuntaAuditor, JuntaRegressor
from skmc.theory._majority import (
    junta_lower_bound,
    majority_correlation,
    majority_distribution,
    majority_junta_loss,
    majority_junta_violation,
)
from skmc.theory._steps import correction_step, squared_loss_excess_risk_bound
from skmc.theory._unlucky import (
    UnluckySizesDisplay,
    max_unlucky_sizes,
    unlucky_sizes,
    violation_bound,
)

__all__ = [
    "JuntaAuditor",
    "JuntaRegressor",
    "UnluckySizesDisplay",
    "correction_step",
    "junta_lower_bound",
    "majority_correlation",
    "majority_distribution",
    "majority_junta_loss",
    "majority_junta_violation",
    "max_unlucky_sizes",
    "squared_loss_excess_risk_bound",
    "unlucky_sizes",
    "violation_bound",
]
