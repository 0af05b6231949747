"""Check that X holds numbers, and say what to put in front if it does not."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skmc._data import Levels, Numbers, Table

_ENCODE = (
    "Encode it first: make_pipeline(make_column_transformer((OneHotEncoder(), "
    "[{name!r}]), remainder='passthrough'), model)."
)


def read_numbers(estimator: BaseEstimator, X: Any, reset: bool) -> Any:
    """Return X as a finite float array or CSR matrix."""
    if (
        not sparse.issparse(X)
        and getattr(getattr(X, "dtype", None), "kind", "O") in "OUSM"
    ):
        _refuse_text(Table(X))
    numbers = validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
    )
    values = numbers.data if sparse.issparse(numbers) else numbers
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        wrong = np.argwhere(~np.isfinite(values))[0]
        column = numbers.indices[wrong[0]] if sparse.issparse(numbers) else wrong[1]
        raise ValueError(
            f"Column {Table(X).label(column)!r} has NaN or infinity, and a network "
            "takes finite "
            "numbers. Fill them in first: make_pipeline(SimpleImputer(), model)."
        )
    return numbers


def _refuse_text(table: Table) -> None:
    for position, name in enumerate(table.names):
        if table.raw(position).dtype.kind in "biuf":
            continue
        column, label = table.column(position), table.label(position)
        if isinstance(column, Levels) and any(
            isinstance(level, str) for level in column.levels
        ):
            raise ValueError(
                f"Column {label!r} holds strings, and a network takes numbers. "
                + _ENCODE.format(name=name)
            )
        if isinstance(column, Numbers) and column.kind != "number":
            raise ValueError(
                f"Column {label!r} holds {column.kind}s. Turn them into numbers, such "
                "as days, first."
            )
