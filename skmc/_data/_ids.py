"""The one test of whether a column names rows, and so forms no groups."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skmc._data._coding import MAX_OWN_GROUPS
from skmc._data._columns import read_column
from skmc._data._counts import SKETCH_SIZE, LevelCounts, ValueCounts, count_values
from skmc._data._dates import look_like_dates
from skmc._data._text import simplified

_FEW_LEVELS = 20
# A title such as "store id" with more rows to a value than this names groups.
_ROWS_AN_ID = 10
_ROWS_TO_LOOK_AT = 20_000
_ID_TITLE = re.compile(
    r"(^| )(id|uuid|guid)( |$)|(^| )(key|nbr|no\.?)$|^(row )?index$|^unnamed: \d+$"
)


def looks_like_ids(counts: ValueCounts, n_rows: int, title: str | None = None) -> bool:
    """Tell ids and free text: levels that are more than half as many as the rows.

    A frame's numbers are taken to be meant. A file's often are not, so with the
    column's ``title``, that and a count of the rows are signs too.
    """
    many = max(_FEW_LEVELS, min(n_rows / 2, SKETCH_SIZE - 1))
    if isinstance(counts, LevelCounts) and len(counts) > many:
        return True
    if title is None or len(counts) <= min(MAX_OWN_GROUPS, n_rows - 1):
        return False
    if (
        not isinstance(counts, LevelCounts)
        and (counts.values != counts.values.round()).any()
    ):
        return False
    words = simplified(re.sub("(?<=[a-z])(?=[A-Z])", " ", title))
    if _ID_TITLE.search(words) and len(counts) * _ROWS_AN_ID >= n_rows:
        return True
    if isinstance(counts, LevelCounts) or not MAX_OWN_GROUPS < len(counts) == n_rows:
        return False
    values = counts.values
    return bool(values[0] >= 0 and (np.ptp(values) < 2 * n_rows or values[0] > 1e7))


def cells_look_like_ids(title: str, cells: Any) -> bool:
    """Apply the test to a file's cells, before it is known how to read them."""
    cells = cells.head(_ROWS_TO_LOOK_AT)
    texts = cells.dropna().astype(str).str.strip()
    if cells.dtype.kind in "Mm" or look_like_dates(texts):
        return False
    values = pd.to_numeric(texts, errors="coerce")
    if texts.str.contains(r"[^\W\d_eETZ]").mean() > 0.5:
        values = texts
    elif values.isna().any():  # such as 12,5 or 12-345: only their number matters
        is_code = texts.str.contains("[0-9]-[0-9]").all()
        values = texts if is_code else pd.factorize(texts)[0] + 0.5
    elif values.is_monotonic_increasing and not (values % 1).any():
        values = pd.factorize(values)[0]  # ids with gaps still count the rows
    counts = count_values(read_column(np.asarray(values)), None)
    return looks_like_ids(counts, len(cells), title)
