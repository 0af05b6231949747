"""Turn values into JSON and back. Only the kinds that are listed here can be built."""

import base64
import inspect
import math
import operator
import types
import typing
import zlib
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from skmc._versions import RECORDS, Record
from skmc.losses import LogLoss, MarginLoss, SquaredError, Tweedie

_LOSSES = {"log_loss": LogLoss, "squared_error": SquaredError, "tweedie": Tweedie}
_LOSS_TAGS: dict[type, str] = {loss: tag for tag, loss in _LOSSES.items()}
_SPLITTERS = {
    name: kind
    for name, kind in vars(model_selection).items()
    if isinstance(kind, type)
    and hasattr(kind, "split")
    and not inspect.isabstract(kind)
}
_DTYPES = {
    "bool",
    "uint8",
    "uint32",
    "int8",
    "int16",
    "int32",
    "int64",
    "float32",
    "float64",
}
_MAX_ARRAY_BYTES = 2**30


class NotPlainData(ValueError):
    """A value that cannot be stored without code."""


def encode(value: Any) -> Any:
    """Return ``value`` as JSON data, in which an object is ``{"$": tag, ...}``."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | range | pd.Index):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"$": "tuple", "items": encode(list(value))}
    if isinstance(value, dict):
        return {"$": "dict", "items": [encode(list(pair)) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, pd.Series | pd.DataFrame):
        return _encode_table(value)
    if isinstance(value, Record) and value.in_files:
        return {"$": value.tag} | {k: encode(v) for k, v in value.to_stored().items()}
    if type(value) in _LOSS_TAGS:
        options = {k: encode(v) for k, v in vars(value).items()}
        return {"$": _LOSS_TAGS[type(value)]} | options
    if type(value) is MarginLoss:
        return {"$": "margin_loss", "phi": encode(value.phi)}
    if isinstance(value, np.random.RandomState):
        return {"$": "random_state", "state": encode(value.get_state())}
    if _SPLITTERS.get(type(value).__name__) is type(value):
        given = vars(value) | getattr(value, "cvargs", {})
        options = {
            name: encode(given[name])
            for name in inspect.signature(type(value)).parameters
        }
        return {"$": "splitter", "name": type(value).__name__, **options}
    raise NotPlainData(type(value).__name__)


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    """Encode an array for JSON: numbers as compressed base64, labels as a list."""
    if array.dtype.kind in "Mm":  # tolist might turn these into plain integers
        raise NotPlainData(array.dtype.name)
    if array.dtype.name not in _DTYPES:
        kind = {"U": "str", "u": "int64"}.get(array.dtype.kind, "object")
        return {"$": "labels", "dtype": kind, "items": encode(array.tolist())}
    data = zlib.compress(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return {
        "$": "array",
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "data": base64.b64encode(data).decode(),
    }


def _encode_table(table: pd.Series | pd.DataFrame) -> dict[str, Any]:
    """Encode a series or a frame for JSON, as its index and an array a column."""
    index = None if table.index.equals(pd.RangeIndex(len(table))) else table.index
    labels = {"index": encode(index), "index_names": encode(list(table.index.names))}
    if isinstance(table, pd.Series):
        values = {"name": encode(table.name), "values": encode(table.to_numpy())}
        return {"$": "series"} | labels | values
    columns = {name: column.to_numpy() for name, column in table.items()}
    return {"$": "frame"} | labels | {"columns": encode(columns)}


def decode(data: Any, version: int) -> Any:
    """Rebuild a value from the JSON that ``encode`` wrote in format ``version``."""
    if isinstance(data, list):
        return [decode(item, version) for item in data]
    if not isinstance(data, dict):
        return data
    tag = data["$"]
    parts = {name: decode(item, version) for name, item in data.items() if name != "$"}
    if tag in RECORDS and RECORDS[tag].in_files:
        return _build_record(RECORDS[tag], RECORDS[tag].from_version(parts, version))
    if tag in _LOSSES:
        return _build_record(_LOSSES[tag], parts)
    return _BUILDERS[tag](**parts)


def _build_record(kind: type, parts: dict[str, Any]) -> Any:
    """Build the dataclass ``kind`` from decoded fields, after checking their types."""
    hints = typing.get_type_hints(kind)
    for field in fields(kind):
        if not _has_type(parts[field.name], hints[field.name]):
            raise ValueError(f"{field.name} of a {kind.__name__} has the wrong type")
    return kind(**parts)


def _has_type(value: Any, hint: Any) -> bool:
    """Tell whether a value matches a type annotation, such as ``list[int] | None``."""
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin in (list, Sequence):
        return isinstance(value, list if origin is list else list | tuple) and all(
            _has_type(item, arguments[0]) for item in value
        )
    if origin in (types.UnionType, typing.Union):
        return any(_has_type(value, option) for option in arguments)
    if origin in (dict, tuple):
        return isinstance(value, origin)
    if hint is Any or typing.Protocol in hint.__bases__:
        return True  # stages and corrections are checked by their kind
    return isinstance(value, int | float if hint is float else hint)


def _build_array(dtype: str, shape: list[int], data: str) -> np.ndarray:
    """Decode a compressed base64 array, refusing unknown dtypes and huge shapes."""
    if dtype not in _DTYPES:
        raise ValueError(f"an array has the unknown type {dtype!r}")
    stored = np.dtype(dtype).newbyteorder("<")
    size = math.prod(map(operator.index, shape)) * stored.itemsize
    if not 0 <= size <= _MAX_ARRAY_BYTES:
        raise ValueError(f"an array has the shape {shape}")
    raw = zlib.decompressobj().decompress(
        base64.b64decode(data, validate=True), size + 1
    )
    return np.frombuffer(raw, stored).reshape(shape).astype(dtype)


def _build_random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    """Rebuild a ``RandomState`` from the tuple that ``get_state`` returned."""
    if not 0 <= state[2] <= len(state[1]):
        raise ValueError("a random state is out of range")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


_BUILDERS: dict[str, Any] = {
    "array": _build_array,
    "dict": lambda items: dict(items),
    "float": lambda value: float(value),
    "frame": lambda columns, index, index_names: pd.DataFrame(
        columns, index
    ).rename_axis(index_names),
    "labels": lambda dtype, items: np.array(
        items, {"str": str, "int64": int, "object": object}[dtype]
    ),
    "margin_loss": MarginLoss,
    "patch": types.SimpleNamespace,  # of version 1, for the upgrade of ``Patches``
    "random_state": _build_random_state,
    "series": lambda values, name, index, index_names: pd.Series(
        values, index, name=name
    ).rename_axis(index_names),
    "splitter": lambda name, **options: _SPLITTERS[name](**options),
    "tuple": lambda items: tuple(items),
}
