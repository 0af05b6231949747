"""Juntas: functions of a few discrete columns, found by trying every set of them."""

import itertools
import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skmc._frames._table import Table, check_has_columns
from skmc._utils._arrays import as_numbers, as_target, check_not_empty, resolve_weights
from skmc._utils._options import check_integer
from skmc._versions import Versioned
from skmc.auditors._regressor import CategoricalAuditorMixin

MAX_SETS = 200_000
MAX_WORK = 10**10
MAX_CATEGORIES = 256


class _Junta(Versioned, BaseEstimator, ABC):
    """Base class that tries every set of columns, and keeps the best.

    A cell is one combination of values of the chosen columns. The prediction is a
    constant in each cell.
    """

    @abstractmethod
    def _criterion(self, sums: np.ndarray, weights: np.ndarray) -> float:
        """Score a set of columns; greater is better.

        ``sums`` and ``weights`` have each cell's weighted sum of y, and total weight.
        """

    def _search(
        self, X: Any, y: Any, sample_weight: Any, size: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Set ``columns_`` to the best set of ``size`` columns.

        Return y, the normalised weights and the cell indices of the rows with weight.
        """
        table = self._read(X, reset=True)
        y = as_numbers(as_target(y, table.n_rows, type(self).__name__), "y")
        weight = resolve_weights(sample_weight, table.n_rows)
        has_weight = weight > 0
        y, weight = y[has_weight], weight[has_weight] / weight.sum()
        n_columns = len(table.names)
        size = min(size, len(table.names))
        _refuse_large_search(n_columns, size, len(y))
        codes = [_codes(table, position, has_weight) for position in range(n_columns)]
        weighted = weight * (y - self._centre(y, weight))
        best = -np.inf
        chosen = ()
        for columns in itertools.combinations(range(n_columns), size):
            cells = _cells([codes[c] for c in columns], len(y))
            criterion = self._criterion(
                np.bincount(cells, weighted), np.bincount(cells, weight)
            )
            # The margin keeps rounding error from breaking ties.
            if criterion > best + 1e-11 * criterion:
                best, chosen = criterion, columns  # type: ignore[assignment]
        self.columns_ = np.array(chosen, int)
        cells, self._seen = self._keys(table)[has_weight].factorize()
        return y, weight, cells

    def _centre(self, y: np.ndarray, weight: np.ndarray) -> float:
        """Return the constant to subtract from y before sets of columns are scored."""
        return 0.0

    def _read(self, X: Any, reset: bool) -> Table:
        """Validate X and wrap it in a ``Table``. ``reset`` records its columns."""
        table = Table(X)
        check_not_empty(table.n_rows)
        check_has_columns(table)
        validate_data(self, X, skip_check_array=True, reset=reset)
        return table

    def _keys(self, table: Table) -> pd.MultiIndex:
        """Return each row's values in the chosen columns, which identify its cell."""
        # The zeros give every row the same cell if no column is chosen.
        return pd.MultiIndex.from_arrays(
            [np.zeros(table.n_rows), *(table.raw(c) for c in self.columns_)]
        )

    def predict(self, X: Any) -> np.ndarray:
        """Return the value of each row's cell.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            Rows with the columns that fit saw.

        Returns
        -------
        values : ndarray of shape (n_samples,)
            In a cell that fit never saw, a regressor gives the mean and an auditor 0.
        """
        check_is_fitted(self, "_values")
        return self._values[
            self._seen.get_indexer(self._keys(self._read(X, reset=False)))
        ]

    _values: np.ndarray  # for each cell, and lastly for unseen cells

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _refuse_large_search(n_columns: int, size: int, n_rows: int) -> None:
    """Raise ValueError if trying every set of ``size`` columns would take too long."""
    n_sets = math.comb(n_columns, size)
    if n_sets > MAX_SETS or n_sets * n_rows * size > MAX_WORK:
        raise ValueError(
            f"Choosing {size} of {n_columns} columns means {n_sets:,} sets, each over "
            f"{n_rows:,} rows. "
            f"The limits are {MAX_SETS:,} sets, and {MAX_WORK:,} for sets × rows × "
            "columns. Use fewer."
        )


def _codes(table: Table, position: int, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a column's integer codes in ``rows``, and its number of categories."""
    codes, categories = pd.factorize(table.raw(position)[rows], use_na_sentinel=False)
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {table.label(position)!r} has {len(categories):,} values, and a "
            f"junta takes at most {MAX_CATEGORIES}. Bin it first, for example with "
            "KBinsDiscretizer."
        )
    return codes, len(categories)


def _cells(columns: list[tuple[np.ndarray, int]], n_rows: int) -> np.ndarray:
    """Number each row's combination of categories, of shape (n_rows,).

    ``columns`` has a pair (codes, n_categories) for each column.
    """
    cells, n_cells = np.zeros(n_rows, np.intp), 1
    for codes, n_categories in columns:
        cells, n_cells = cells * n_categories + codes, n_cells * n_categories
        if n_cells > 4 * n_rows:  # most cells are empty, so number only the others
            cells, n_cells = pd.factorize(cells)[0], n_rows
    return cells


class JuntaRegressor(RegressorMixin, _Junta):
    """The predictor of least squared loss among those that read n discrete columns.

    It is exact for the rows and weights that it is given.

    Parameters
    ----------
    n : int, default=1
        The number of columns. 0 is the constant.

    Attributes
    ----------
    columns_ : ndarray of int
        The positions of the chosen columns.
    loss_ : float
        The mean squared loss on the training rows.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    Examples
    --------
    >>> from skmc.theory import JuntaRegressor, majority_distribution
    >>> X, y = majority_distribution(3)
    >>> [JuntaRegressor(n).fit(X, y).loss_ for n in range(4)]
    [0.25, 0.1875, 0.125, 0.0]
    """

    def __init__(self, n: int = 1) -> None:
        self.n = n

    def _centre(self, y: np.ndarray, weight: np.ndarray) -> float:
        return float(weight @ y)

    def _criterion(self, sums: np.ndarray, weights: np.ndarray) -> float:
        return float((sums * sums / np.maximum(weights, 1e-300)).sum())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Try every set of n columns.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            Columns of at most 256 distinct values each.
        y : array-like of shape (n_samples,)
            The outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            The probability of each row, up to a factor.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_integer(self.n, "n", 0)
        y, weight, cells = self._search(X, y, sample_weight, self.n)
        self._values = np.append(
            np.bincount(cells, weight * y) / np.bincount(cells, weight), weight @ y
        )
        self.loss_ = float(weight @ (y - self._values[cells]) ** 2)
        return self


class JuntaAuditor(CategoricalAuditorMixin, _Junta):
    """The worst auditor among those that read k discrete columns, and not the score.

    It is exact for the residuals that it is given, and so measures multiaccuracy. As
    ``auditors=`` it gets binned columns, and an audit measures it on other rows.

    Parameters
    ----------
    k : int, default=1
        The number of columns.

    Attributes
    ----------
    columns_ : ndarray of int
        The positions of the chosen columns.
    violation_ : float
        The mean of the auditor times the residual, on the training rows.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    Examples
    --------
    >>> from skmc.theory import JuntaAuditor, majority_distribution
    >>> X, y = majority_distribution(3)
    >>> JuntaAuditor(1).fit(X, y - 0.5).violation_
    0.25
    """

    def __init__(self, k: int = 1) -> None:
        self.k = k

    def _criterion(self, sums: np.ndarray, weights: np.ndarray) -> float:
        return float(np.abs(sums).sum())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Try every set of k columns.

        Parameters
        ----------
        X : frame or array-like of shape (n_samples, n_features)
            Columns of at most 256 distinct values each.
        y : array-like of shape (n_samples,)
            The residuals.
        sample_weight : array-like of shape (n_samples,), default=None
            The probability of each row, up to a factor.

        Returns
        -------
        self : object
            The fitted auditor.
        """
        check_integer(self.k, "k", 0)
        residual, weight, cells = self._search(X, y, sample_weight, self.k)
        sums = np.bincount(cells, weight * residual)
        self._values = np.append(np.sign(sums), 0)
        self.violation_ = self._criterion(sums, weight)
        return self
