"""Detect identifier columns, which name single rows and so form no useful groups."""

import re
from collections.abc import Iterable

import numpy as np

from skmc._binning._coding import MAX_OWN_GROUPS
from skmc._binning._counts import SKETCH_SIZE, CategoryCounts, ValueCounts
from skmc._utils._names import normalize_name

_FEW_CATEGORIES = 20
# With more rows per value than this, a column such as "store id" does form groups.
MAX_ROWS_PER_ID = 10
_ID_TITLE = re.compile(
    r"(^| )(id|uuid|guid)( |$)|(^| )(key|nbr|no\.?)$|^(row )?index$|^unnamed: \d+$"
)
_CODE_TITLE = re.compile(r"code$|(^| )(zip|sku)$")
_TIME_TITLE = re.compile(r"time|date|epoch|unix|second|(^| )(t|ts|at)$")


def looks_like_ids(counts: ValueCounts, n_rows: int, title: str | None = None) -> bool:
    """Tell whether a column holds identifiers or free text, from its value counts.

    It does if it has more than half as many categories as there are rows. Numeric
    columns of a frame are trusted. Those of a file are often row ids, so if the
    column's ``title`` is given, two more signs count: a title such as "id", and
    distinct integers that look like row numbers. Size is no sign: revenues,
    populations and timestamps are large too.
    """
    many = max(_FEW_CATEGORIES, min(n_rows / 2, SKETCH_SIZE - 1))
    if isinstance(counts, CategoryCounts) and len(counts) > many:
        return True
    if title is None or len(counts) <= min(MAX_OWN_GROUPS, n_rows - 1):
        return False
    if (
        not isinstance(counts, CategoryCounts)
        and (counts.values != counts.values.round()).any()
    ):
        return False
    words = _words(title)
    if _ID_TITLE.search(words) and len(counts) * MAX_ROWS_PER_ID >= n_rows:
        return True
    if isinstance(counts, CategoryCounts) or not MAX_OWN_GROUPS < len(counts) == n_rows:
        return False
    values = counts.values
    if _TIME_TITLE.search(words) and look_like_timestamps(values):
        return False  # a log may have one row for each second
    return bool(values[0] >= 0 and np.ptp(values) < 2 * n_rows)


def has_id_title(title: str) -> bool:
    """Tell whether a title, such as "shop_id", says that the column holds ids."""
    return bool(_ID_TITLE.search(_words(title)))


def has_code_title(title: str) -> bool:
    """Tell whether a title, such as "postcode" or "zip", says that it holds codes."""
    return bool(_CODE_TITLE.search(_words(title)))


def _words(title: str) -> str:
    """Return a title such as "shopId" as lower-case words with spaces between."""
    return normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", title))


def look_like_timestamps(values: Iterable[float | None]) -> bool:
    """Tell whether all values could be Unix times from 1989 to 2039.

    They may count seconds, milliseconds, microseconds or nanoseconds. None is no time.
    """
    return all(
        value is not None and any(6e8 < value / 1000**n < 2.2e9 for n in range(4))
        for value in values
    )
