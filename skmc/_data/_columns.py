"""Read one column as numbers or levels, by what it holds and not how it is stored."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIME_KINDS = dict.fromkeys(["date", "datetime", "datetime64"], "date")
_TIME_KINDS |= dict.fromkeys(["timedelta", "timedelta64"], "duration")
# Past this, a float cannot hold every whole number.
LARGEST_EXACT = 2**53
_MANY_CODES = 1000


@dataclass(frozen=True)
class Levels:
    """An unordered column, as positions in ``levels`` with -1 where missing."""

    codes: np.ndarray
    levels: Sequence[Any]


@dataclass(frozen=True)
class Numbers:
    """An ordered column as float64, NaN where missing. Times are in seconds, UTC."""

    values: np.ndarray
    kind: str = "number"  # or "date" or "duration"
    clock: str = "utc"  # of dates: or "naive", or "zoned" for any other time zone
    exact: Levels | None = None  # whole numbers that may be too long for ``values``


Column = Numbers | Levels


def read_column(values: Any) -> Column | None:
    """Read a numpy or pandas array; None if its cells are lists, dicts or the like."""
    if isinstance(values, pd.Categorical):
        return _read_categorical(values)
    kind = values.dtype.kind
    if kind in "iuf":
        return _read_numbers(values, is_whole=kind != "f")
    if kind in "Mm":
        return _read_times(values, "date" if kind == "M" else "duration")
    if kind == "c":
        return None
    if len(values) == 1 and isinstance(text := values[0], str):
        return Levels(np.zeros(1, int), plain([text]))  # one row, as a server sends it
    if isinstance(values, pd.arrays.ArrowStringArray) and len(values):
        return _read_arrow_text(values.__arrow_array__())
    if kind == "O" and (column := _as_text(values)):
        return column
    if kind == "O" and not isinstance(values.dtype, pd.StringDtype):
        cells = np.asarray(values, object)
        values = np.where(pd.isna(cells), np.array(None), cells)
        inferred = pd.api.types.infer_dtype(values, skipna=True)
        if inferred in _NUMBER_KINDS or _are_all_numbers(values, inferred):
            return _read_numbers(values, is_whole=inferred in ("integer", "decimal"))
        if inferred in _TIME_KINDS:
            return _read_times(values, _TIME_KINDS[inferred])
    try:
        codes, levels = pd.factorize(values)
    except (TypeError, NotImplementedError):
        return None
    return Levels(codes, plain(levels.tolist()))


def _read_arrow_text(chunks: Any) -> Levels:
    """Number the levels as pandas would, without its conversions."""
    text = chunks.dictionary_encode().combine_chunks()
    codes = text.indices.fill_null(-1) if text.null_count else text.indices
    return Levels(codes.to_numpy().astype(np.intp), text.dictionary.to_pylist())


def _as_text(values: Any) -> Levels | None:
    """Read a column of nothing but text in one pass, where other objects take four."""
    if not isinstance(values, np.ndarray) or str not in map(type, values[:20]):
        return None
    try:
        codes, levels = pd.factorize(values)
    except TypeError:
        return None
    return Levels(codes, levels.tolist()) if {*map(type, levels)} == {str} else None


def settled(column: Column | None) -> Column | None:
    """Take whole numbers that a float would round for codes, unless they are many.

    Many, which stay apart as floats, are measurements: times in nanoseconds, say.
    """
    if not isinstance(column, Numbers) or column.exact is None:
        return column
    levels = column.exact.levels
    n_apart = len({*map(float, levels)})
    is_measured = n_apart > max(_MANY_CODES, 0.9 * len(levels))
    return column if is_measured or all(x == float(x) for x in levels) else column.exact


def check_clock(name: str, at_fit: str, column: Column | None) -> None:
    """Warn if times have gained or lost a zone, which shifts them by its offset."""
    if isinstance(column, Numbers) and {at_fit, column.clock} == {"naive", "zoned"}:
        had, has = ("a", "none") if at_fit == "zoned" else ("no", "one")
        warnings.warn(
            f"Column {name!r} had {had} time zone at fit, and now has {has}. Times "
            "without a zone are read as UTC. If they are local, use tz_localize.",
            stacklevel=2,
        )


def clock_of(column: Column | None) -> str:
    return column.clock if isinstance(column, Numbers) else "utc"


def _are_all_numbers(cells: np.ndarray, inferred: str) -> bool:
    kinds = {type(None), int, float, Decimal}
    return inferred.startswith("mixed") and {*map(type, cells)} <= kinds


def _read_numbers(values: Any, is_whole: bool) -> Numbers:
    if isinstance(values, np.ndarray):
        floats = values.astype(float)
    else:
        floats = values.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if not (is_whole and (np.abs(floats) >= LARGEST_EXACT).any()):
        return Numbers(floats)
    codes, levels = pd.factorize(values)
    return Numbers(floats, exact=Levels(codes, plain(levels.tolist())))


def _read_categorical(values: pd.Categorical) -> Column | None:
    codes, levels = values.codes, values.categories
    if levels.inferred_type in _TIME_KINDS:
        return read_column(levels.array.take(codes, allow_fill=True))
    if len(codes) < len(levels):  # a few rows should not pay for every level
        used = np.unique(codes[codes >= 0])
        position = np.full(len(levels) + 1, -1)
        position[used] = range(len(used))
        codes, levels = position[codes], levels[used]
    return Levels(codes, plain(levels.tolist()))


def _read_times(values: Any, kind: str) -> Numbers:
    if kind == "duration":
        elapsed = pd.to_timedelta(values).to_numpy()
        return Numbers(elapsed / np.timedelta64(1, "s"), kind)
    times = pd.DatetimeIndex(pd.to_datetime(values, utc=True))
    elapsed = times.tz_localize(None).to_numpy() - np.datetime64(0, "s")
    clock = "utc"
    if len(present := np.flatnonzero(times.notna())):
        offset = pd.Timestamp(values[present[0]]).utcoffset()
        clock = "naive" if offset is None else "zoned" if offset else "utc"
    return Numbers(elapsed / np.timedelta64(1, "s"), kind, clock)


def plain(levels: Iterable[Any]) -> list[Any]:
    """Return levels as str, bool, int or float, so that they can be saved."""
    return [level if type(level) is str else _plain(level) for level in levels]


def _plain(level: Any) -> Any:
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, Decimal):
        is_whole = level.is_finite() and level == int(level)
        return int(level) if is_whole else float(level)
    return level if isinstance(level, str | int | float) else str(level)
