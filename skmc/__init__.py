"""Multicalibration for scikit-learn: audit a model by subgroup, and repair it."""

import importlib.util
from typing import TYPE_CHECKING, Any

from skmc import _moved, _versions

if TYPE_CHECKING:
    from skmc import datasets, exceptions, export, losses, metrics, theory
    from skmc.calibration import (
        MulticalibratedClassifier,
        MulticalibratedIntervals,
        MulticalibratedRegressor,
        MulticalibratedSurvival,
    )
    from skmc.metrics import AuditReport, MCAuditor, audit, compare, estimate
    from skmc.model_selection import (
        SizeRegularizedSearch,
        lowest_loss_within,
        lowest_regularized_loss,
    )
    from skmc.monitoring import Monitor, MonitorReport
    from skmc.neural_network import (
        NetworkAuditor,
        SizeRegularizedMLP,
        SizeRegularizedMLPClassifier,
    )
    from skmc.persistence import load, save

__version__ = _versions.RELEASE

_moved.register_old_modules()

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
    "estimate",
    "exceptions",
    "export",
    "load",
    "losses",
    "lowest_loss_within",
    "lowest_regularized_loss",
    "metrics",
    "save",
    "theory",
]


# Where to look for a public name: the quickest to import first, and torch last.
_SUBMODULES = (
    "metrics",
    "calibration",
    "model_selection",
    "monitoring",
    "persistence",
    "neural_network",
)


def __getattr__(name: str) -> Any:
    """Import a submodule or public name on first use, to keep ``import skmc`` fast."""
    if name.isidentifier() and importlib.util.find_spec(f"skmc.{name}"):
        return importlib.import_module(f"skmc.{name}")
    if name in __all__:
        for submodule in _SUBMODULES:
            module = importlib.import_module(f"skmc.{submodule}")
            if name in module.__all__:
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'skmc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
