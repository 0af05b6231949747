"""Find rows that are copies of each other, and so must share a side of a split."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from skmc._binning._coding import MAX_OWN_GROUPS
from skmc._frames._columns import CategoricalColumn, Column

# Fewer copies than this share of the rows do no harm.
_FEW = 0.01
# Rows that fill less of the grid of their columns' values rarely repeat by chance.
_SPARSE = 1 / 20
_ENOUGH_TO_TELL = 20
_ROOM = 50
_FEW_VALUES = 64
_HEAD = 500


def find_duplicates(
    columns: Iterable[Column | None], y: np.ndarray
) -> np.ndarray | None:
    """Return, for each row, the first row that it is a copy of; None if few are.

    Coarse columns repeat by chance, and such rows are independent evidence. They
    differ from copies in that their outcomes differ.
    """
    n_rows = len(y)
    cells, n_cells = np.zeros(n_rows, np.int64), 1
    grid, is_fine, most = 1.0, False, _ROOM * n_rows
    for column in filter(None, columns):
        is_levels = isinstance(column, CategoricalColumn)
        values = (
            column.codes if isinstance(column, CategoricalColumn) else column.values
        )
        if not is_levels and _mostly_differ(values[:_HEAD]) and _mostly_differ(values):
            return None
        codes, n_values = _numbered(values, _FEW_VALUES)
        if n_values > (1 - _FEW) * n_rows:
            return None
        cells, n_cells = cells * n_values + codes, n_cells * n_values
        # Numbering is slow: once when rows may first differ, then as overflow nears.
        if n_cells > most:
            (cells, n_cells), most = _numbered(cells), 2**62 // n_rows
            if n_cells > (1 - _FEW) * n_rows:
                return None
        grid = min(grid * n_values, 1e30)
        is_fine |= n_values > MAX_OWN_GROUPS and (
            not is_levels or len(codes) < 20 * n_values
        )
    cells, n_cells = _numbered(cells)
    if n_cells > (1 - _FEW) * n_rows:
        return None
    labels, n_labels = _numbered(y)
    alike, n_alike = _numbered(cells * n_labels + labels)
    if (is_fine or n_cells < _SPARSE * grid) and _agree(cells, alike, labels):
        return _firsts(cells)
    # A join repeats every row equally often, however coarse the columns are.
    times = np.gcd.reduce(np.bincount(alike))
    if times == 1 or n_alike < _ENOUGH_TO_TELL or n_alike == n_cells:
        return None
    order = np.argsort(alike, kind="stable")
    firsts = np.empty(n_rows, np.intp)
    firsts[order] = order[::times].repeat(times)
    return firsts


def _mostly_differ(values: np.ndarray) -> bool:
    """Tell by sorting, which is much faster than numbering so many values."""
    values = np.sort(values)
    return int(np.count_nonzero(values[1:] > values[:-1])) > (1 - _FEW) * len(values)


def _numbered(
    values: np.ndarray, expected: int | None = None
) -> tuple[np.ndarray, int]:
    codes, distinct = pd.factorize(values, use_na_sentinel=False, size_hint=expected)
    return codes, len(distinct)


def _firsts(numbers: np.ndarray) -> np.ndarray:
    """Return the first row with each row's number. Numbers first appear in order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))[numbers]


def _agree(cells: np.ndarray, alike: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether equal rows differ in y under a quarter as often as by chance."""
    firsts = _firsts(cells)
    repeats = firsts != np.arange(len(cells))
    shares = np.bincount(labels) / len(labels)
    by_chance = (1 - shares[labels[firsts[repeats]]]).sum()
    return bool((alike != alike[firsts]).sum() < by_chance / 4)
