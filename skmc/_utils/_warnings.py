"""Issue warnings that point at the user's own line."""

import inspect
import os
import warnings
from pathlib import Path

from skmc.exceptions import DataWarning

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, and attribute the warning to the first caller outside skmc."""
    frame = inspect.currentframe()
    stacklevel = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(message, category, stacklevel=stacklevel)
