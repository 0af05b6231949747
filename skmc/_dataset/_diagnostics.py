"""Signs that y, or a column, is not what the user takes it for."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._counts import NumberCounts, ValueCounts
from skmc._frames._columns import CategoricalColumn, Column, read_column
from skmc._frames._table import Table
from skmc._utils._messages import short_list
from skmc._utils._models import final_model

_FIRST_ROWS = 100
# With fewer rows, a column may restate y by chance.
_ENOUGH_ROWS = 30
MARKERS = (-1, -9, -99, -999, -9999, -99999)
_MAX_CLASS_IDS = 20


def find_reordered(arguments: list[Any]) -> np.ndarray:
    """Mark the arguments whose pandas index has labels of the first, in other rows."""
    indexes = [
        a.index if isinstance(a, pd.Series | pd.DataFrame) else None for a in arguments
    ]
    return np.array([_is_reordered(indexes[0], index) for index in indexes])


def _is_reordered(ours: pd.Index | None, theirs: pd.Index | None) -> bool:
    if (
        ours is None
        or theirs is None
        or len(ours) != len(theirs)
        or ours.equals(theirs)
    ):
        return False
    return ours.nlevels == theirs.nlevels and bool(
        theirs.isin(ours).all() and ours.isin(theirs).all()
    )


def warn_of_order(names: list[str], is_reordered: np.ndarray) -> None:
    if found := [
        name for name, wrong in zip(names, is_reordered, strict=True) if wrong
    ]:
        warnings.warn(
            f"The index of {' and '.join(found)} has the labels of X's in another "
            "order, but rows match by position. To match by label, pass "
            f"{found[0]}.loc[X.index]; if the positions are right, {found[0]}.values.",
            stacklevel=5,
        )


def follows_y(table: Table, position: int, y: np.ndarray) -> bool:
    """Tell whether a column and y each settle the other. Most differ in a few rows."""
    first, labels = table.head(position, _FIRST_ROWS), read_column(y[:_FIRST_ROWS])
    if first is None or labels is None:
        return False
    ours, theirs = _cells(first), _cells(labels)
    if not _n_distinct(ours) == _n_distinct(theirs) == _n_distinct(ours, theirs):
        return False
    return _settle_each_other(table.column(position), read_column(y))


def gives_away_y(table: Table, position: int, y: np.ndarray) -> bool:
    """Tell whether a few levels, or a value being missing, settle a y of two values."""
    for n_rows in _FIRST_ROWS, len(y):
        column = table.head(position, n_rows)
        if column is None:
            return False
        codes = (
            column.codes
            if isinstance(column, CategoricalColumn)
            else np.isnan(column.values)
        )
        cells = 2 * np.add(codes, 1, dtype=np.intp) + (y[:n_rows] != y[0])
        levels = np.flatnonzero(np.bincount(cells)) // 2
        if len(levels) > _MAX_CLASS_IDS or not np.diff(levels).all():
            return False
    sizes = np.bincount(pd.factorize(y)[0])
    return len(sizes) == 2 and bool(sizes.min() >= _ENOUGH_ROWS)


def _cells(column: Column) -> np.ndarray:
    return column.codes if isinstance(column, CategoricalColumn) else column.values


def _n_distinct(*columns: np.ndarray) -> int:
    """Count the different rows. NaN is one value."""
    cells = ([x if x == x else None for x in each.tolist()] for each in columns)
    return len({*zip(*cells, strict=True)})


def warn_of_counts(model: Any, y: Any, way_out: str) -> None:
    """Warn if a model that was fitted with an exposure is scored against counts."""
    if getattr(final_model(model), "_predicts_rates", False) and not bool(
        np.any(np.asarray(y, float) % 1)
    ):
        warnings.warn(
            "The model was fitted with an exposure, so it predicts rates, but y holds "
            f"whole numbers. If they are counts, {way_out}.",
            stacklevel=3,
        )


def can_restate_y(counts: ValueCounts, n_rows: int) -> bool:
    """Tell whether it is more than chance if a column with these counts follows y."""
    n_values = len(counts) + (counts.missing > 0)
    most = n_rows if isinstance(counts, NumberCounts) else n_rows // 5
    return n_rows >= _ENOUGH_ROWS and 1 < n_values <= most


def _settle_each_other(column: Column | None, y: Column | None) -> bool:
    if column is None or y is None:
        return False
    (ours, values), (theirs, labels) = (
        pd.factorize(_cells(each), use_na_sentinel=False) for each in (column, y)
    )
    if not np.array_equal(ours, theirs):
        return False
    if len(values) <= _MAX_CLASS_IDS or isinstance(y, CategoricalColumn):
        return True
    # Any two columns of distinct numbers pair up, so amounts must keep their order.
    steps = np.diff(values[np.argsort(labels)])
    return not isinstance(column, CategoricalColumn) and bool(
        (steps > 0).all() or (steps < 0).all()
    )


def doubt_about_amounts(
    labels: ValueCounts, n_below: int, share_above: float
) -> str | None:
    """Say why y may not be amounts, given the predictions under 0 and over 1."""
    if not isinstance(labels, NumberCounts) or len(labels) < 3 or n_below:
        return None
    values, shares = labels.values, labels.weights / labels.weights.sum()
    if (
        share_above < 0.05
        and len(values) <= _MAX_CLASS_IDS
        and np.isfinite(values).all()
    ):
        shown = [
            int(value) if value.is_integer() else value for value in values.tolist()
        ]
        is_other = (values != 0) & (values != 1)
        others = [value for value in shown if value not in (0, 1)]
        # Counts go on with 2, 3 or 4, and soft labels are not rare.
        is_apart = (
            others[0] < 0
            or others[0] > 4
            or (others[0] % 1 and shares @ is_other < 0.01)
        )
        if len(others) == len(shown) - 2 and is_apart:
            return (
                f"holds 0 and 1, and also {short_list(others)}, which makes it amounts. If "
                "that marks an unknown outcome or is a total, remove its rows"
            )
        if shown == list(range(1, len(shown) + 1)):
            return (
                f"holds {short_list(shown)}, and was read as amounts, but the predictions "
                "look like probabilities. If these are classes, name the one predicted"
            )
    if values[0] in MARKERS and values[1] >= 0:
        return (
            f"has {values[0]:g} as its only negative value. If that marks an unknown "
            "outcome, remove its rows"
        )
    return None


def weight_moments(y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Return sums that add up over pieces, for ``look_like_counts``."""
    if weight is None or y.dtype.kind not in "iuf":
        return np.zeros((4, 4))
    y, weight = y[weight > 0], weight[weight > 0]
    with np.errstate(all="ignore"):  # a y that is too large is refused later
        terms = np.array([np.ones(len(y)), y, weight, y % 1 > 0])
        return np.einsum("in,jn", terms, terms)


def count_totals(rates: np.ndarray, exposure: np.ndarray | None) -> np.ndarray:
    """Return how many of rate × exposure are 0, are 1 or 2, and are no counts."""
    if exposure is None:
        return np.zeros(3, int)
    totals = rates * exposure
    counts = np.maximum(totals, 0).round()
    is_small = (counts == 1) | (counts == 2)
    return np.sum(
        [totals == 0, is_small, ~np.isclose(totals, counts, 1e-12, 0)], axis=1
    )


def look_like_counts(moments: np.ndarray) -> bool:
    """Tell whether y is whole numbers that grow with the weights, as rates do not.

    The elasticity, cov(y, w) / var(w) · mean(w) / mean(y), is 1 for counts and 0 for
    rates. It must be above ½, and the correlation 4 standard errors above zero.
    """
    n_rows = moments[0, 0]
    if moments[0, 3] or not n_rows or not np.abs(moments).max() < 1e100:
        return False
    _, y, weight, _ = mean = moments[0] / n_rows
    cov = moments / n_rows - np.outer(mean, mean)
    if not cov[2, 2] > 1e-9 * weight**2 or not cov[1, 2] * weight > cov[2, 2] * y / 2:
        return False
    return bool(cov[1, 2] ** 2 * n_rows > 16 * cov[1, 1] * cov[2, 2])


COUNTS_FOR_RATES = (
    "{y} holds whole numbers that grow with {sample_weight}, as counts do with their "
    "exposure. With weights, {y} must hold rates. Give counts with {exposure} instead."
)
