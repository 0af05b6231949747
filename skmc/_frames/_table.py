"""Read the columns of whatever a user passes as X, without changing it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from numbers import Integral
from pickle import PicklingError
from typing import Any

import joblib
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skmc._frames._columns import CategoricalColumn, Column, NumericColumn, read_column
from skmc._frames._vectors import check_vectors, hash_vectors, read_vectors
from skmc._utils._arrays import to_plain_array
from skmc._utils._messages import did_you_mean, short_list
from skmc._utils._threads import MANY_ROWS

# Wider sparse matrices hold words or one-hot codes, and are read only by name.
MAX_SPARSE_COLUMNS = 200
# Text of other frames is read as Python strings, unless there are this many rows.
_FEWEST_FOR_ARROW = 200
_FEW_ROWS = 2000
_HAS_PYARROW = find_spec("pyarrow") is not None


class Table:
    """Read-only access to the columns of X: a frame, array, list or sparse matrix.

    If X holds documents or images, it has rows but no columns. Rows always match by
    position, and never by index.
    """

    def __init__(self, X: Any) -> None:
        self.is_frame = isinstance(X, pd.DataFrame)
        if not self.is_frame:
            X = _as_frame_or_array(X)
            self.is_frame = isinstance(X, nw.DataFrame)
        self._data = X
        self._categorical_columns: dict[int, CategoricalColumn] = {}
        self._arrays: dict[int, Any] = {}
        self._vectors: dict[int, np.ndarray | None] = {}
        self.n_rows: int = X.shape[0]
        self.has_columns = len(X.shape) == 2
        self.names: list[Hashable] = []
        if isinstance(X, pd.DataFrame):
            self.names = X.columns.tolist()
        elif self.has_columns:
            self.names = list(X.columns if self.is_frame else range(X.shape[1]))
        if len(set(self.names)) < len(self.names):
            twice = Counter(self.names).most_common(1)[0][0]
            raise ValueError(f"X has two columns named {twice!r}. Rename one of them.")

    def label(self, position: int) -> str:
        """Return the column's name as it is shown to people."""
        return str(self.names[position]) if self.is_frame else f"x{position}"

    def position(self, name: Any, argument: str) -> int:
        """Return the position of a column that is given by name or by position.

        Names are tried first. ``argument`` is the parameter to name in the error.
        """
        if isinstance(name, Hashable) and name in self.names:
            return self.names.index(name)
        named_by_numbers = any(isinstance(known, Integral) for known in self.names)
        is_position = isinstance(name, Integral) and not named_by_numbers
        if is_position and 0 <= name < len(self.names):
            return int(name)
        labels = [self.label(position) for position in range(len(self.names))]
        if not self.is_frame and isinstance(name, str) and name in labels:
            return labels.index(name)
        hint = did_you_mean(str(name), labels) or f"X has {short_list(labels)}."
        raise ValueError(f"{argument} names {name!r}, not a column of X. {hint}")

    def positions(self, names: Any, argument: str) -> list[int]:
        """Return the distinct positions of one column, or of a list of columns."""
        is_one = isinstance(names, tuple) and names in self.names  # of a MultiIndex
        if is_one or isinstance(names, str) or not isinstance(names, Iterable):
            names = [names]
        names = list(names)
        if any(isinstance(name, bool | np.bool_) for name in names):
            raise ValueError(f"{argument} takes column names or positions, not a mask.")
        return list(dict.fromkeys(self.position(name, argument) for name in names))

    def default_positions(self) -> list[int]:
        """Return the columns to read when the user names none."""
        if sparse.issparse(self._data) and len(self.names) > MAX_SPARSE_COLUMNS:
            return []
        return list(range(len(self.names)))

    def fetch(self, positions: Sequence[int]) -> None:
        """Cache all of a pandas frame's columns, if most of them are about to be read.

        pandas gives all columns at once faster than one by one.
        """
        is_most = 3 * len(positions) > 2 * len(self.names) and not self._arrays
        if is_most and isinstance(self._data, pd.DataFrame) and self.n_rows > 1:
            columns = (_values_of(series) for _, series in self._data.items())
            self._arrays = dict(enumerate(columns))

    def raw(self, position: int) -> Any:
        """Return one column's values as a numpy or pandas array."""
        if isinstance(self._data, pd.DataFrame):
            if position not in self._arrays:  # a view, but slow to make
                name = self.names[position]
                self._arrays[position] = _pandas_column(self._data, position, name)
            return self._arrays[position]
        if self.is_frame:
            if position in self._arrays:
                return self._arrays[position]
            values = _narwhals_column(self._data.get_column(self.names[position]))
            if self.n_rows < MANY_ROWS:  # a copy, perhaps, so only a small one is kept
                self._arrays[position] = values
            return values
        if sparse.issparse(self._data):
            return self._data[:, [position]].toarray().ravel()
        return self._data[:, position]

    def whole_rows(self) -> Iterator[Column | None]:
        """Yield columns that together identify each row's content, to find duplicates.

        A sparse matrix gives one random projection. Nested cells and images are hashed.
        """
        if sparse.issparse(self._data):
            yield NumericColumn(
                self._data @ np.random.default_rng(0).random(len(self.names))
            )
        elif self.has_columns:
            for at in range(len(self.names)):
                yield self.column_or_hashes(at)
        else:
            column = read_column(self._data) if self._data.ndim == 1 else None
            yield column or _hash_cells(self._data)

    def holds(self, position: int, values: np.ndarray) -> bool:
        """Tell whether the column at ``position`` equals ``values``.

        The first rows are compared first, since most columns differ there.
        """
        column = self.raw(position)
        try:
            return all(
                np.array_equal(np.asarray(column[:n_rows]), values[:n_rows])
                for n_rows in (50, None)
            )
        except (TypeError, ValueError):  # pandas' NA and vectors have no truth value
            return False

    def column(self, position: int) -> Column | None:
        """Return a column as numeric or categorical; None if its cells are nested."""
        if position in self._categorical_columns:
            return self._categorical_columns[position]
        column = read_column(self.raw(position))
        # Text is slow to read, and is often read twice.
        if isinstance(column, CategoricalColumn):
            self._categorical_columns[position] = column
        return column

    def vectors(self, position: int) -> np.ndarray | None:
        """Return an embedding column as a matrix; None for any other column."""
        if position not in self._vectors:
            self._vectors[position] = read_vectors(self.raw(position))
        return self._vectors[position]

    def vectors_of_length(self, position: int, length: int) -> np.ndarray:
        """Return a column that was an embedding at fit; raise if it has changed."""
        name = self.label(position)
        return check_vectors(self.raw(position), self.vectors(position), name, length)

    def column_or_hashes(self, position: int) -> Column | None:
        """Return a column, or if its cells are nested, a column of their hashes."""
        if column := self.column(position):
            return column
        vectors = self.vectors(position)
        if vectors is None:
            return _hash_cells(self.raw(position))
        return CategoricalColumn(*pd.factorize(hash_vectors(vectors)))

    def head(self, position: int, n_rows: int) -> Column | None:
        """Return the first ``n_rows`` rows of a column, as ``column`` would."""
        if known := self._categorical_columns.get(position):
            return CategoricalColumn(known.codes[:n_rows], known.categories)
        return read_column(self.raw(position)[:n_rows])


def _hash_cells(cells: Iterable[Any]) -> Column | None:
    """Return a categorical column of the cells' hashes; None if they do not pickle."""
    try:
        return read_column(np.array([joblib.hash(cell) for cell in cells], object))
    except PicklingError:
        return None


def _pandas_column(frame: pd.DataFrame, position: int, name: Hashable) -> Any:
    """Return one column of a pandas frame as an array, with a fast path for one row."""
    if len(frame) == 1:  # making a Series takes longer than scoring a row
        value = frame.iat[0, position]
        if isinstance(value, str):
            return np.array([value], object)
        if isinstance(value, np.number) and -(2.0**53) < float(value.real) < 2.0**53:
            return np.array([value])
    return _values_of(frame[name] if isinstance(name, str) else frame.iloc[:, position])


def _values_of(series: pd.Series) -> Any:
    """Return a Series' underlying array. Arrow dictionaries become Categorical."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return series.values
    if isinstance(dtype, pd.ArrowDtype) and "dictionary<" in dtype.name:
        return pd.Categorical(series.to_numpy(object, na_value=None))
    return series.array


def _narwhals_column(series: nw.Series) -> Any:
    """Convert a column of a non-pandas frame to a numpy or pandas array.

    Unlike ``to_numpy``, this keeps nulls, large integers, time zones and nested cells.
    """
    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return series.to_native().to_pandas().array
    is_arrow = series.implementation.is_pyarrow() or series.implementation.is_polars()
    if is_arrow and isinstance(dtype, nw.String | nw.Categorical | nw.Enum):
        text = series if isinstance(dtype, nw.String) else series.cast(nw.String)
        if _HAS_PYARROW and _FEWEST_FOR_ARROW <= len(text) < MANY_ROWS:
            return pd.arrays.ArrowStringArray(text.to_arrow())
        if len(text) > _FEW_ROWS:
            return _as_categorical(text)
    if is_arrow and dtype in (nw.Array, nw.List) and dtype.inner.is_numeric():  # type: ignore[attr-defined]
        cells = series.to_numpy()  # arrays, which are far faster than Python lists
        return np.fromiter(cells, object, len(cells))
    if dtype.is_nested() or dtype == nw.Int128:
        return pd.Series(series.to_list(), dtype=object).to_numpy()
    if dtype.is_integer() and series.null_count():
        is_null = series.is_null().to_numpy()
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), is_null)
    if zone := getattr(dtype, "time_zone", None):
        return pd.to_datetime(series.to_numpy(), utc=True).tz_convert(zone).array
    return series.to_numpy()


def _as_categorical(text: nw.Series) -> pd.Categorical:
    """Convert a polars or Arrow string column to a ``pd.Categorical``.

    The library itself does the encoding: a Python string for each row would be slow.
    """
    if text.implementation.is_pyarrow():
        return text.to_native().dictionary_encode().to_pandas().array
    categories = text.unique(maintain_order=True).drop_nulls().to_list()
    numbers = text.cast(nw.Enum(categories or [""])).to_native().to_physical()
    codes = (
        nw.from_native(numbers, series_only=True)
        .cast(nw.Int32)
        .fill_null(-1)
        .to_numpy()
    )
    return pd.Categorical.from_codes(codes, pd.Index(categories, object))


def check_has_columns(table: Table) -> None:
    """Raise scikit-learn's error if X is two-dimensional with no columns."""
    if table.has_columns and not table.names:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is "
            "required."
        )


def _as_frame_or_array(X: Any) -> Any:
    """Validate a non-pandas X; return a narwhals frame, a CSC matrix or an array."""
    if sparse.issparse(X):
        return X.tocsc()
    X = to_plain_array(X)
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X has columns of one name. Rename them. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Call its collect() or compute() first.")
    if isinstance(frame, nw.DataFrame):
        return frame
    if not isinstance(X, list | tuple):
        array = np.asarray(X)
    elif len(X) and isinstance(X[0], np.ndarray) and X[0].ndim > 1:
        array = np.empty(len(X), dtype=object)  # images, perhaps of many shapes
    else:
        array = np.array(X, dtype=object)  # so that numbers beside text stay numbers
    if array.ndim == 0:
        raise ValueError(f"X must hold one row for each sample; got {X!r}.")
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if array.ndim == 1 and len(array) and isinstance(array[0], float | int | np.number):
        raise ValueError(
            "X is one-dimensional. Reshape your data with X.reshape(-1, 1) if it is "
            "one column, or with X.reshape(1, -1) if it is one row."
        )
    return array
