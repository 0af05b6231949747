"""Detect columns of X that repeat y, or another argument."""

import numpy as np
import pandas as pd

from skmc._binning._counts import NumberCounts, ValueCounts, count_values
from skmc._dataset._partition import Partition
from skmc._frames._columns import CategoricalColumn, Column, read_column
from skmc._frames._table import Table

# Most columns can be ruled out from this many rows.
_FIRST_ROWS = 100
# With fewer rows, a column may restate y by chance.
_ENOUGH_ROWS = 30
_MAX_CATEGORIES = 20


def is_recoded_y(table: Table, position: int, y: np.ndarray) -> bool:
    """Tell whether a column is y with its values renamed, one to one."""
    head, y_head = table.head(position, _FIRST_ROWS), read_column(y[:_FIRST_ROWS])
    if head is None or y_head is None:
        return False
    values, labels = _as_list(head), _as_list(y_head)
    n_values = len({*values})
    if n_values != len({*labels}) or n_values != len(
        {*zip(values, labels, strict=True)}
    ):
        return False
    return _is_one_to_one(table.column(position), read_column(y))


def repeated_argument(partition: Partition, position: int) -> str | None:
    """Return "y", "the weights" or the like, if a column repeats that argument."""
    if position in (partition.y_copies or ()):
        return "y"
    table = partition.table
    given = {
        "the weights": partition.sample_weight,
        "the exposure": partition.exposure,
        "the groups": partition.groups,
    }
    for name, values in given.items():
        if values is not None and table.holds(position, values):
            return name
    if not table.is_frame or len(partition.y) < _ENOUGH_ROWS:
        return None
    for y in partition.totals, partition.time:
        if y is not None and is_recoded_y(table, position, y):
            counts = count_values(table.column(position), None)
            if match_is_beyond_chance(counts, len(y)):
                return "y"
    return None


def match_is_beyond_chance(counts: ValueCounts, n_rows: int) -> bool:
    """Tell whether a column with these value counts could not match y by accident."""
    n_values = len(counts) + (counts.missing > 0)
    most = n_rows if isinstance(counts, NumberCounts) else n_rows // 5
    return n_rows >= _ENOUGH_ROWS and 1 < n_values <= most


def _as_array(column: Column) -> np.ndarray:
    """Return a categorical column's codes, or a numeric column's values."""
    return column.codes if isinstance(column, CategoricalColumn) else column.values


def _as_list(column: Column) -> list[float | None]:
    """Return a column's codes or values, with None for NaN, which equals nothing."""
    values = _as_array(column)
    if values.dtype.kind == "f" and np.isnan(values).any():
        return [x if x == x else None for x in values.tolist()]
    return values.tolist()


def _is_one_to_one(column: Column | None, y: Column | None) -> bool:
    """Tell whether each value of the column goes with one value of y, and back."""
    if column is None or y is None:
        return False
    codes, values = pd.factorize(_as_array(column), use_na_sentinel=False)
    y_codes, labels = pd.factorize(_as_array(y), use_na_sentinel=False)
    if not np.array_equal(codes, y_codes):
        return False
    if isinstance(y, CategoricalColumn):
        return True
    are_few = len(values) <= _MAX_CATEGORIES
    if isinstance(column, CategoricalColumn):
        return are_few
    if are_few and np.array_equal(labels, np.round(labels), equal_nan=True):
        return True  # y may hold classes, whose codes have no order
    # Any two columns of distinct numbers pair up, so the order must agree too.
    in_order = values[np.argsort(labels)]
    steps = np.diff(in_order[~np.isnan(in_order)])
    return bool((steps > 0).all() or (steps < 0).all())
