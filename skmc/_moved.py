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
    "skmc.metrics._displays": {
        "ComparisonDisplay": "skmc.metrics:ComparisonDisplay",
        "SegmentDisplay": "skmc.metrics:SegmentDisplay",
    },
    "skmc.metrics._report": {"AuditReport": "skmc.metrics:AuditReport"},
}


def _find(module: str, name: str) -> Any:
    if name not in MOVED[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(MOVED[module][name])


def keep_old_names() -> None:
    for name in MOVED:
        sys.modules[name] = module = ModuleType(name)
        vars(module)["__getattr__"] = partial(_find, name)
