"""Reports as JSON."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd


def as_json(result: Any) -> str:
    """Return the public fields of a result dataclass as JSON text."""
    return json.dumps(_jsonable(result), indent=1, allow_nan=False)


def _jsonable(value: Any) -> Any:
    """Convert dataclasses, frames and containers to dicts and lists, recursively.

    Private fields are dropped, and floats that are not finite become None.
    """
    if is_dataclass(value):
        result: Any = value
        value = {
            f.name: getattr(result, f.name) for f in fields(result) if f.name[0] != "_"
        }
        if hasattr(type(result), "measures"):
            names = ["output", "group"][-result.measures.index.nlevels :]
            value["measures"] = result.measures.reset_index(names=names)
        if hasattr(result, "_json_fields"):
            value = result._json_fields(value)
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict | pd.Series):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
