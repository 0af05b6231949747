"""Read one column as numbers or levels, by what it holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DATE_KINDS = {"date", "datetime", "datetime64"}


@dataclass(frozen=True)
class Numbers:
    """An ordered column as float64, NaN where missing. Times are in seconds."""

    values: np.ndarray
    kind: str = "number"  # or "date" or "duration"


@dataclass(frozen=True)
class Levels:
    """An unordered column, as positions in ``levels`` with -1 where missing."""

    codes: np.ndarray
    levels: Sequence[Any]


Column = Numbers | Levels


def read_column(values: Any) -> Column | None:
    """Read a numpy or pandas array as numbers or levels, by what it holds."""
    if isinstance(values, pd.Categorical):
        return _read_categorical(values)
    kind = values.dtype.kind
    if kind in "iuf":
        return Numbers(_floats(values))
    if kind in "Mm":
        return _read_times(values, "date" if kind == "M" else "duration")
    if kind == "c":
        return None
    if len(values) == 1 and isinstance(text := values[0], str):
        return Levels(np.zeros(1, int), plain([text]))  # one row, as a server sends it
    if values.dtype == object:
        values = np.where(pd.isna(values), None, values)
        inferred = pd.api.types.infer_dtype(values, skipna=True)
        if inferred in _NUMBER_KINDS or np.equal(values, None).all():  # type: ignore[call-overload]
            return Numbers(values.astype(float))
        if inferred in _DATE_KINDS:
            return _read_times(values, "date")
    try:
        codes, levels = pd.factorize(values)
    except (TypeError, NotImplementedError):
        return None
    return Levels(codes, plain(levels.tolist()))


def _floats(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values.astype(float)
    return values.to_numpy(dtype=float, na_value=np.nan, copy=True)


def _read_categorical(values: pd.Categorical) -> Levels:
    codes, levels = values.codes, values.categories
    if len(codes) < len(levels):  # a few rows should not pay for every level
        used = np.unique(codes[codes >= 0])
        position = np.full(len(levels) + 1, -1)
        position[used] = range(len(used))
        codes, levels = position[codes], levels[used]
    return Levels(codes, plain(levels.tolist()))


def _read_times(values: Any, kind: str) -> Numbers:
    if kind == "date":
        times = pd.DatetimeIndex(pd.to_datetime(values, utc=True))
        times = times.tz_localize(None).to_numpy()
        elapsed = times - np.datetime64(0, "s")
    else:
        elapsed = pd.to_timedelta(values).to_numpy()
    return Numbers(elapsed / np.timedelta64(1, "s"), kind)


def plain(levels: Iterable[Any]) -> list[Any]:
    """Return levels as str, bool, int or float, so that they can be saved."""
    return [level if type(level) is str else _plain(level) for level in levels]


def _plain(level: Any) -> Any:
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else str(level)
