"""Keep old pickles loadable after their classes have moved to other modules.

A pickle imports each class from the module that it was in when it was saved. ``MOVED``
maps each removed module, and each of its classes, to the class's new place.
"""

import pkgutil
import sys
from functools import partial
from types import ModuleType
from typing import Any

MOVED = {
    "skmc._data._coding": {
        "LevelCoding": "skmc._binning._coding:CategoryCoding",
        "RangeCoding": "skmc._binning._coding:RangeCoding",
    },
    "skmc._data._features": {"Features": "skmc._binning._encoder:ColumnEncoder"},
    "skmc._data._ranks": {"RankMap": "skmc._binning._ranks:RankMap"},
    "skmc.auditors._segments": {
        "Patch": "skmc._moved:OldPatch",
        "Patches": "skmc.auditors._patches:Patches",
    },
    "skmc.auditors._stages": {
        "Line": "skmc._boosting._stages:Line",
        "Round": "skmc._boosting._stages:Round",
    },
    "skmc.auditors._trees": {"Forest": "skmc.auditors._boosted_trees:BoostedTrees"},
    "skmc.calibration._plan": {"Attempt": "skmc._boosting._plan:Attempt"},
    "skmc.calibration._repair": {"Repair": "skmc._boosting._repair:Repair"},
    "skmc.calibration._sources": {"ScoreSource": "skmc._boosting._sources:ScoreSource"},
    "skmc.calibration._start": {"Start": "skmc._boosting._start:Start"},
    "skmc.calibration._summary": {
        "Change": "skmc._boosting._history:Change",
        "Record": "skmc._boosting._history:History",
    },
    "skmc.metrics._displays": {
        "ComparisonDisplay": "skmc.metrics:ComparisonDisplay",
        "SegmentDisplay": "skmc.metrics:SegmentDisplay",
    },
    "skmc.metrics._report": {"AuditReport": "skmc.metrics:AuditReport"},
}


class OldPatch:
    """A placeholder for the removed class ``Patch``, so that old pickles load.

    ``Patches`` converts its fields to segments.
    """


def _find_moved_class(module: str, name: str) -> Any:
    """Import and return the class that used to be ``module.name``."""
    if name not in MOVED[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(MOVED[module][name])


def register_old_modules() -> None:
    """Add a stub to ``sys.modules`` for each removed module, to forward its classes."""
    for name in MOVED:
        sys.modules[name] = module = ModuleType(name)
        vars(module)["__getattr__"] = partial(_find_moved_class, name)
