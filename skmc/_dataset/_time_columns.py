"""Tell which columns hold time. A later value is no group that a fit has seen."""

import re

import numpy as np

from skmc._binning._counts import NumberCounts
from skmc._dataset._summary import DatasetSummary
from skmc._frames._table import Table
from skmc._utils._names import normalize_name

_TIME_WORDS = {"date", "datetime", "timestamp"}
_TIME_NAMES = re.compile(
    r"(day|week|period)( (index|idx|number|no|id))?|time (index|idx)"
)
_SECONDS_1990_TO_2100 = 6.3e8, 4.1e9


def time_columns(table: Table, summary: DatasetSummary) -> list[int]:
    """Return the positions of the summarized columns that hold time."""
    return [
        position
        for position, column in summary.columns.items()
        if isinstance(counts := column.counts, NumberCounts)
        and holds_time(table.label(position), counts.kind, counts.values)
    ]


def holds_time(name: str, kind: str, values: np.ndarray) -> bool:
    """Tell whether a numeric column holds dates, or numbers that stand for dates.

    Such numbers are written like 20250131, or are in a column with a name such as
    "order_date" or "week". ``values`` holds no NaN.
    """
    if len(values) < 2 or kind == "duration":
        return False
    if kind == "date":
        return True
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        return False
    words = normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))
    if _TIME_WORDS & {*words.split()} or _TIME_NAMES.fullmatch(words):
        return True
    if _SECONDS_1990_TO_2100[0] < low and high < _SECONDS_1990_TO_2100[1]:
        return bool({"time", "ts", "at"} & {*words.split()})
    if low < 19_000_101 or high > 21_001_231 or (values % 1).any():
        return False
    month, day = values // 100 % 100, values % 100
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())
