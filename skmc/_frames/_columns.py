"""Read one column as numeric or categorical, by its values and not by its dtype."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import ArrowStringArray

from skmc._frames._dates import to_utc
from skmc._frames._text import factorize_arrow, factorize_objects
from skmc._frames._vectors import starts_with_vector

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIME_KINDS = dict.fromkeys(["date", "datetime", "datetime64"], "date")
_TIME_KINDS |= dict.fromkeys(["timedelta", "timedelta64"], "duration")
# Above this, float64 cannot hold every integer.
LARGEST_EXACT = 2**53
_MANY_CODES = 1000


@dataclass(frozen=True)
class CategoricalColumn:
    """A categorical column: each row's index in ``categories``, or -1 if missing."""

    codes: np.ndarray
    categories: Sequence[Any]


@dataclass(frozen=True)
class NumericColumn:
    """A numeric column as float64, NaN where missing. Times are in seconds, UTC."""

    values: np.ndarray
    kind: str = "number"  # or "date" or "duration"
    clock: str = "utc"  # the dates' time zone: "utc", "naive", or "zoned" for any other
    # The same column as categories, if it has integers that float64 may round.
    exact: CategoricalColumn | None = None


Column = NumericColumn | CategoricalColumn


def read_column(values: Any) -> Column | None:
    """Convert a 1d numpy or pandas array to a numeric or a categorical column.

    Return None if its cells are lists, dicts, complex numbers or the like.
    """
    if isinstance(values, pd.Categorical):
        return _read_categorical(values)
    if isinstance(values, ArrowStringArray) and len(values) > 1:
        return CategoricalColumn(*factorize_arrow(values.__arrow_array__()))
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
    if kind == "O" and (column := _read_strings(values)):
        return column
    if kind == "O" and not isinstance(values.dtype, pd.StringDtype):
        if starts_with_vector(values):
            return None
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


def _read_strings(values: Any) -> CategoricalColumn | None:
    """Encode an object array of nothing but strings; return None for any other.

    This fast path takes one pass over the values, where the general path takes four.
    """
    if not isinstance(values, np.ndarray) or str not in map(type, values[:20]):
        return None
    try:
        codes, categories = factorize_objects(values)
    except TypeError:
        return None
    if {*map(type, categories)} != {str}:
        return None
    return CategoricalColumn(codes, categories)


def large_ints_to_categorical(column: Column | None) -> Column | None:
    """Treat a column as categorical if float64 would round some of its integers.

    Such integers, above 2**53, are usually codes. The column stays numeric if over
    1,000 of its values, and over 90%, are still distinct as floats: those are
    measurements, such as times in nanoseconds.
    """
    if not isinstance(column, NumericColumn) or column.exact is None:
        return column
    categories = column.exact.categories
    n_distinct_floats = len({*map(float, categories)})
    is_measured = n_distinct_floats > max(_MANY_CODES, 0.9 * len(categories))
    if is_measured or all(x == float(x) for x in categories):
        return column
    return column.exact


class TimeZoneError(ValueError):
    """A column of dates had a time zone at fit and now has none, or the reverse."""

    def __init__(self, name: str, had_zone: bool) -> None:
        super().__init__(name, had_zone)
        self.had_zone = had_zone
        had, has = ("a", "none") if had_zone else ("no", "one")
        self.cause = f"Column {name!r} had {had} time zone at fit, and now has {has}."

    def __str__(self) -> str:
        if self.had_zone:
            return f"{self.cause} Name its zone with .dt.tz_localize(zone)."
        return (
            f"{self.cause} Convert it to the zone that the times at fit were in, with "
            ".dt.tz_convert(zone).dt.tz_localize(None)."
        )


def check_time_zone(name: str, at_fit: str, column: Column | None) -> None:
    """Raise if dates had a time zone at fit and now have none, or the reverse.

    Times without a zone may be local or UTC, and the two differ by the zone's offset.
    """
    if {at_fit, time_zone_kind(column)} == {"naive", "zoned"}:
        raise TimeZoneError(name, at_fit == "zoned")


def time_zone_kind(column: Column | None) -> str:
    """Return a column's time zone: "naive", "zoned", or "utc" (also for non-dates)."""
    return column.clock if isinstance(column, NumericColumn) else "utc"


def _are_all_numbers(cells: np.ndarray, inferred: str) -> bool:
    """Tell whether an object array of mixed types holds only numbers and None."""
    kinds = {type(None), int, float, Decimal}
    return inferred.startswith("mixed") and {*map(type, cells)} <= kinds


def _read_numbers(values: Any, is_whole: bool) -> NumericColumn:
    """Convert numbers to float64, keeping the exact integers too if any is huge."""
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
    """Convert a ``pd.Categorical``. Categories that are times give a numeric column."""
    codes, categories = values.codes, values.categories
    if categories.inferred_type in _TIME_KINDS:
        return read_column(categories.array.take(codes, allow_fill=True))
    if len(codes) < len(categories):  # drop unused categories, to save time
        used = np.unique(codes[codes >= 0])
        position = np.full(len(categories) + 1, -1)
        position[used] = range(len(used))
        codes, categories = position[codes], categories[used]
    return CategoricalColumn(codes, to_python_scalars(categories.tolist()))


def _read_times(values: Any, kind: str) -> NumericColumn:
    """Convert dates to seconds since 1970 in UTC, or durations to seconds."""
    if kind == "duration":
        try:
            elapsed = pd.to_timedelta(values).to_numpy()
        except (pd.errors.OutOfBoundsTimedelta, OverflowError):  # over 292 years
            elapsed = np.array([None if pd.isna(v) else v for v in values], "m8[us]")
        return NumericColumn(elapsed / np.timedelta64(1, "s"), kind)
    try:
        times = pd.DatetimeIndex(pd.to_datetime(values, utc=True))
    except pd.errors.OutOfBoundsDatetime:
        times = pd.DatetimeIndex(np.array([to_utc(value) for value in values]))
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
    """Return categories as str, bool, int or float, so that they can be saved."""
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
