"""Detect id columns in a file, before its cells are parsed."""

from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._counts import count_values
from skmc._dataset._identifiers import (
    MAX_ROWS_PER_ID,
    look_like_timestamps,
    looks_like_ids,
)
from skmc._frames._columns import read_column
from skmc._frames._dates import look_like_dates
from skmc._frames._vectors import read_vectors

_ROWS_TO_LOOK_AT = 20_000
# Rising numbers that are further apart, on average, are a sorted amount or time.
_MAX_ROW_NUMBER_STEP = 20


def cells_look_like_ids(title: str, cells: Any) -> bool:
    """Tell whether a column of unparsed cells looks like row identifiers.

    The first rows are roughly converted to numbers or text, and passed to
    `looks_like_ids` with the column's title. Dates and embeddings are no identifiers.
    """
    whole, cells = cells, cells.head(_ROWS_TO_LOOK_AT)
    if read_vectors(cells.array) is not None:
        return False
    texts = cells.dropna().astype(str).str.strip()
    if cells.dtype.kind in "Mm" or look_like_dates(texts):
        return False
    values = pd.to_numeric(texts, errors="coerce")
    if texts.str.contains(r"[^\W\d_eETZ]").mean() > 0.5:
        values = texts
    elif values.isna().any():  # a code such as 12-345, or an amount such as 12,5
        # Of amounts, only the count of distinct values matters. 0.5 makes them floats.
        is_code = texts.str.contains("[0-9]-[0-9]").all()
        values = texts if is_code else pd.factorize(texts)[0] + 0.5
    elif look_like_timestamps(values):
        values = values.astype(float)  # or nanoseconds would count as long codes
    elif _are_row_numbers(values):
        values = pd.factorize(values)[0]  # so that row numbers may have gaps
    counts = count_values(read_column(np.asarray(values)), None)
    if not looks_like_ids(counts, len(cells), title):
        return False
    # Ids that are rare in the first rows may each have many rows in the whole file.
    is_longer = isinstance(whole, pd.Series) and len(whole) > len(cells)
    return not is_longer or whole.nunique() * MAX_ROWS_PER_ID >= whole.count()


def _are_row_numbers(values: pd.Series) -> bool:
    """Tell whether whole numbers rise in small steps, as rows' do after a filter."""
    if not values.is_monotonic_increasing or (values % 1).any():
        return False
    return bool(values.max() - values.min() < _MAX_ROW_NUMBER_STEP * len(values))
