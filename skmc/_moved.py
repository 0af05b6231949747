"""Where the classes that old pickles name are now.

A pickle imports each class from the module that it was in. A class that leaves its
module takes the module's name with it, and that name lives on here.
"""

import pkgutil
import sys
from functools import partial
from types import ModuleType
from typing import Any

MOVED = {
    "skmc.auditors._segments": {
        "Patch": "skmc._moved:OldPatch",
        "Patches": "skmc.auditors._patches:Patches",
    },
    "skmc.auditors._stages": {
        "Line": "skmc.calibration._stages:Line",
        "Round": "skmc.calibration._stages:Round",
    },
    "skmc.auditors._trees": {"Forest": "skmc.auditors._boosted_trees:BoostedTrees"},
    "skmc.calibration._summary": {
        "Change": "skmc.calibration._history:Change",
        "Record": "skmc.calibration._history:History",
    },
    "skmc.metrics._displays": {
        "ComparisonDisplay": "skmc.metrics:ComparisonDisplay",
        "SegmentDisplay": "skmc.metrics:SegmentDisplay",
    },
    "skmc.metrics._report": {"AuditReport": "skmc.metrics:AuditReport"},
}


class OldPatch:
    """A class that is gone. ``Patches`` turns its fields into segments."""


def _find(module: str, name: str) -> Any:
    if name not in MOVED[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(MOVED[module][name])


def keep_old_names() -> None:
    for name in MOVED:
        sys.modules[name] = module = ModuleType(name)
        vars(module)["__getattr__"] = partial(_find, name)
