"""Multicalibration for scikit-learn: audit a model by subgroup, and repair it."""

import importlib
from typing import TYPE_CHECKING, Any

from skmc import _moved, _versions, datasets, export, losses, metrics, theory
from skmc.calibration import (
    MulticalibratedClassifier,
    MulticalibratedIntervals,
    MulticalibratedRegressor,
    MulticalibratedSurvival,
)
from skmc.metrics import AuditReport, MCAuditor, audit, compare
from skmc.model_selection import (
    SizeRegularizedSearch,
    lowest_loss_within,
    lowest_regularized_loss,
)
from skmc.monitoring import Monitor, MonitorReport
from skmc.persistence import load, save

if TYPE_CHECKING:
    from skmc.neural_network import (
        NetworkAuditor,
        SizeRegularizedMLP,
        SizeRegularizedMLPClassifier,
    )

__version__ = _versions.RELEASE

_moved.keep_old_names()

__all__ = [
    "AuditReport",
    "MCAuditor",
    "Monitor",
    "MonitorReport",
    "MulticalibratedClassifier",
    "MulticalibratedIntervals",
    "MulticalibratedRegressor",
    "MulticalibratedSurvival",
    "NetworkAuditor",
    "SizeRegularizedMLP",
    "SizeRegularizedMLPClassifier",
    "SizeRegularizedSearch",
    "audit",
    "compare",
    "datasets",
    "export",
    "load",
    "losses",
    "lowest_loss_within",
    "lowest_regularized_loss",
    "metrics",
    "save",
    "theory",
]


def __getattr__(name: str) -> Any:
    # The networks load torch, so they wait until they are asked for.
    if name in __all__ or name == "neural_network":
        module = importlib.import_module("skmc.neural_network")
        return getattr(module, name, module)
    raise AttributeError(f"module 'skmc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
