"""Find duplicate rows, which must stay on the same side of a train/test split."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from skmc._binning._coding import MAX_OWN_GROUPS
from skmc._frames._columns import CategoricalColumn, Column

# Fewer duplicates than this share of the rows do no harm.
_MIN_DUPLICATE_SHARE = 0.01
# Rows that fill less of the grid of their columns' values rarely repeat by chance.
_SPARSE_GRID_SHARE = 1 / 20
# With fewer distinct rows, their counts may have a common divisor by chance.
_MIN_DISTINCT_ROWS = 20
_MAX_CELLS_PER_ROW = 50
_SIZE_HINT = 64
_N_FIRST_ROWS = 500
_MAX_LABELS = 20
# The label must change this often between neighbouring scores that are repeated.
_MIN_CHANGES = 10


def find_duplicates(
    columns: Iterable[Column | None], y: np.ndarray
) -> np.ndarray | None:
    """Return, for each row, the index of the first row that it duplicates.

    A row that duplicates no earlier row gets its own index. Return None if there are
    few duplicates or none.

    Columns with few values repeat by chance, and such rows are independent evidence.
    Unlike true duplicates, they differ in y.
    """
    n_rows = len(y)
    # A cell is one combination of the values of the columns so far.
    cells, n_cells = np.zeros(n_rows, np.int64), 1
    grid, is_fine, max_cells = 1.0, False, _MAX_CELLS_PER_ROW * n_rows
    for column in filter(None, columns):
        if isinstance(column, CategoricalColumn):
            values = column.codes
        else:
            values = column.values
            if _mostly_differ(values[:_N_FIRST_ROWS]) and _mostly_differ(values):
                return None
        codes, n_values = _factorize(values, _SIZE_HINT)
        if n_values > (1 - _MIN_DUPLICATE_SHARE) * n_rows:
            return None
        cells, n_cells = cells * n_values + codes, n_cells * n_values
        # Factorizing is slow: do it when rows may first all differ, then near overflow.
        if n_cells > max_cells:
            cells, n_cells = _factorize(cells)
            max_cells = 2**62 // n_rows
            if n_cells > (1 - _MIN_DUPLICATE_SHARE) * n_rows:
                return None
        grid = min(grid * n_values, 1e30)
        is_numeric = not isinstance(column, CategoricalColumn)
        if n_values > MAX_OWN_GROUPS and (is_numeric or len(codes) < 20 * n_values):
            is_fine = True
    cells, n_cells = _factorize(cells)
    if n_cells > (1 - _MIN_DUPLICATE_SHARE) * n_rows:
        return None
    labels, n_labels = _factorize(y)
    cells_with_y, n_cells_with_y = _factorize(cells * n_labels + labels)
    if (is_fine or n_cells < _SPARSE_GRID_SHARE * grid) and _outcomes_agree(
        cells, cells_with_y, labels
    ):
        return _first_rows(cells)
    # A join repeats every row equally often, however coarse the columns are.
    n_repeats = np.gcd.reduce(np.bincount(cells_with_y))
    if (
        n_repeats == 1
        or n_cells_with_y < _MIN_DISTINCT_ROWS
        or n_cells_with_y == n_cells
    ):
        return None
    order = np.argsort(cells_with_y, kind="stable")
    first_rows = np.empty(n_rows, np.intp)
    first_rows[order] = order[::n_repeats].repeat(n_repeats)
    return first_rows


def _mostly_differ(values: np.ndarray) -> bool:
    """Tell whether over 99% of the values are distinct.

    Sorting is much faster than factorizing so many values.
    """
    values = np.sort(values)
    return int(np.count_nonzero(values[1:] > values[:-1])) > (
        1 - _MIN_DUPLICATE_SHARE
    ) * len(values)


def _factorize(
    values: np.ndarray, size_hint: int | None = None
) -> tuple[np.ndarray, int]:
    """Return each value's code, by first appearance, and the number of codes."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False, size_hint=size_hint)
    return codes, len(distinct)


def _first_rows(codes: np.ndarray) -> np.ndarray:
    """Return, for each row, the index of the first row with the same code.

    Codes must be numbered in order of first appearance, as by ``_factorize``.
    """
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]


def _outcomes_agree(
    cells: np.ndarray, cells_with_y: np.ndarray, labels: np.ndarray
) -> bool:
    """Tell whether rows with equal columns also have equal y, far beyond chance.

    They must differ in y under a quarter as often as random rows would. The arguments
    hold each row's code for its columns, for its columns and y, and for y alone.
    """
    first_rows = _first_rows(cells)
    repeats = first_rows != np.arange(len(cells))
    shares = np.bincount(labels) / len(labels)
    by_chance = (1 - shares[labels[first_rows[repeats]]]).sum()
    return bool((cells_with_y != cells_with_y[first_rows]).sum() < by_chance / 4)


def find_repeated_outcomes(score: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Return an id for each row, if rows with equal scores repeat one outcome.

    That happens when a forecast is published day after day, or after a join. Such
    rows are not independent. The sign is that labels differ within one score less than
    a quarter as often as between neighbouring scores. Otherwise return None.
    """
    if _mostly_differ(score[:_N_FIRST_ROWS]) and _mostly_differ(score):
        return None
    labels, distinct_labels = pd.factorize(y)
    ids, scores = pd.factorize(score, sort=True, use_na_sentinel=False)
    if len(distinct_labels) > _MAX_LABELS or len(scores) > 0.8 * len(score):
        return None
    first_label = np.empty(len(scores), labels.dtype)
    first_label[ids[::-1]] = labels[::-1]
    sizes = np.bincount(ids)
    differs_from_next = first_label[:-1] != first_label[1:]
    if np.count_nonzero(differs_from_next & (sizes[:-1] > 1)) < _MIN_CHANGES:
        return None
    by_chance = differs_from_next @ (sizes[:-1] - 1)
    return ids if np.count_nonzero(labels != first_label[ids]) < by_chance / 4 else None
