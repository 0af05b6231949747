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
class CategoricalColumn:
    """An unordered column, as positions in ``categories`` with -1 where missing."""

    codes: np.ndarray
    categories: Sequence[Any]


@dataclass(frozen=True)
class NumericColumn:
    """An ordered column as float64, NaN where missing. Times are in seconds, UTC."""

    values: np.ndarray
    kind: str = "number"  # or "date" or "duration"
    clock: str = "utc"  # of dates: or "naive", or "zoned" for any other time zone
    # The same column as categories, if it has integers that float64 may round.
    exact: CategoricalColumn | None = None


Column = NumericColumn | CategoricalColumn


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
        # A fast path for one row, as a server sends it.
        return CategoricalColumn(np.zeros(1, int), to_python_scalars([text]))
    if isinstance(values, pd.arrays.ArrowStringArray) and len(values):
        return _read_arrow_text(values.__arrow_array__())
    if kind == "O" and (column := _read_strings(values)):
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
        codes, categories = pd.factorize(values)
    except (TypeError, NotImplementedError):
        return None
    return CategoricalColumn(codes, to_python_scalars(categories.tolist()))


def _read_arrow_text(chunks: Any) -> CategoricalColumn:
    """Number the levels as pandas would, without its conversions."""
    text = chunks.dictionary_encode().combine_chunks()
    codes = text.indices.fill_null(-1) if text.null_count else text.indices
    return CategoricalColumn(
        codes.to_numpy().astype(np.intp), text.dictionary.to_pylist()
    )


def _read_strings(values: Any) -> CategoricalColumn | None:
    """Read a column of nothing but text in one pass, where other objects take four."""
    if not isinstance(values, np.ndarray) or str not in map(type, values[:20]):
        return None
    try:
        codes, categories = pd.factorize(values)
    except TypeError:
        return None
    if {*map(type, categories)} != {str}:
        return None
    return CategoricalColumn(codes, categories.tolist())


def large_ints_to_categorical(column: Column | None) -> Column | None:
    """Take whole numbers that a float would round for codes, unless they are many.

    Many, which stay apart as floats, are measurements: times in nanoseconds, say.
    """
    if not isinstance(column, NumericColumn) or column.exact is None:
        return column
    categories = column.exact.categories
    n_distinct_floats = len({*map(float, categories)})
    is_measured = n_distinct_floats > max(_MANY_CODES, 0.9 * len(categories))
    if is_measured or all(x == float(x) for x in categories):
        return column
    return column.exact


def check_clock(name: str, at_fit: str, column: Column | None) -> None:
    """Warn if times have gained or lost a zone, which shifts them by its offset."""
    if {at_fit, clock_of(column)} == {"naive", "zoned"}:
        had, has = ("a", "none") if at_fit == "zoned" else ("no", "one")
        warnings.warn(
            f"Column {name!r} had {had} time zone at fit, and now has {has}. Times "
            "without a zone are read as UTC. If they are local, use tz_localize.",
            stacklevel=2,
        )


def clock_of(column: Column | None) -> str:
    return column.clock if isinstance(column, NumericColumn) else "utc"


def _are_all_numbers(cells: np.ndarray, inferred: str) -> bool:
    kinds = {type(None), int, float, Decimal}
    return inferred.startswith("mixed") and {*map(type, cells)} <= kinds


def _read_numbers(values: Any, is_whole: bool) -> NumericColumn:
    if isinstance(values, np.ndarray):
        floats = values.astype(float)
    else:
        floats = values.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if not (is_whole and (np.abs(floats) >= LARGEST_EXACT).any()):
        return NumericColumn(floats)
    codes, categories = pd.factorize(values)
    return NumericColumn(
        floats, exact=CategoricalColumn(codes, to_python_scalars(categories.tolist()))
    )


def _read_categorical(values: pd.Categorical) -> Column | None:
    codes, categories = values.codes, values.categories
    if categories.inferred_type in _TIME_KINDS:
        return read_column(categories.array.take(codes, allow_fill=True))
    if len(codes) < len(categories):  # a few rows should not pay for every level
        used = np.unique(codes[codes >= 0])
        position = np.full(len(categories) + 1, -1)
        position[used] = range(len(used))
        codes, categories = position[codes], categories[used]
    return CategoricalColumn(codes, to_python_scalars(categories.tolist()))


def _read_times(values: Any, kind: str) -> NumericColumn:
    if kind == "duration":
        elapsed = pd.to_timedelta(values).to_numpy()
        return NumericColumn(elapsed / np.timedelta64(1, "s"), kind)
    times = pd.DatetimeIndex(pd.to_datetime(values, utc=True))
    elapsed = times.tz_localize(None).to_numpy() - np.datetime64(0, "s")
    clock = "utc"
    if len(present := np.flatnonzero(times.notna())):
        offset = pd.Timestamp(values[present[0]]).utcoffset()
        if offset is None:
            clock = "naive"
        elif offset:
            clock = "zoned"
    return NumericColumn(elapsed / np.timedelta64(1, "s"), kind, clock)


def to_python_scalars(categories: Iterable[Any]) -> list[Any]:
    """Return levels as str, bool, int or float, so that they can be saved."""
    return [
        category if type(category) is str else _to_python_scalar(category)
        for category in categories
    ]


def _to_python_scalar(category: Any) -> Any:
    category = category.item() if isinstance(category, np.generic) else category
    if isinstance(category, Decimal):
        is_whole = category.is_finite() and category == int(category)
        return int(category) if is_whole else float(category)
    return category if isinstance(category, str | int | float) else str(category)
