"""Validate and convert array arguments, with errors that name the offending row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import column_or_1d


def to_plain_array(values: Any) -> Any:
    """Convert torch tensors and masked arrays to numpy; return anything else as it is.

    Masked entries become missing values, which ``np.asarray`` would not do.
    """
    if isinstance(values, list | tuple) and len(values) and _is_tensor(values[0]):
        return [to_plain_array(each) for each in values]
    if _is_tensor(values):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # numpy has no bfloat16
        return values.to_dense().numpy()
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if values.dtype.names:
        columns = [to_plain_array(values[field]) for field in values.dtype.names]
        pairs = zip(values.dtype.names, columns, strict=True)
        dtype = [(field, column.dtype) for field, column in pairs]
        return np.asarray(np.rec.fromarrays(columns, dtype))
    if not np.ma.is_masked(values):
        return np.asarray(values)
    if values.dtype.kind in "biuf":
        return np.where(values.mask, np.nan, values.data)
    if values.dtype.kind in "mM":
        return np.where(values.mask, np.array("NaT", values.dtype), values.data)
    return np.where(values.mask, np.array(None), values.data.astype(object))


def _is_tensor(values: Any) -> bool:
    """Recognise a torch tensor without importing torch."""
    return hasattr(type(values), "detach") and hasattr(type(values), "element_size")


def as_array(values: Any, name: str) -> np.ndarray:
    """Convert an array-like to numpy; raise for None, sparse input or a scalar."""
    if values is None or sparse.issparse(values):
        found = "None" if values is None else "sparse"
        raise ValueError(f"{name} should be a 1d array of values, but it is {found}.")
    array = np.asarray(to_plain_array(values))
    if array.ndim == 0:
        raise ValueError(f"{name} must have one value for each row; got {values!r}.")
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)  # or NaN would become the text "nan"
    return array


def check_length(values: Any, n_rows: int, name: str) -> None:
    """Raise a ValueError unless ``values`` has as many rows as X."""
    if len(values) != n_rows:
        raise ValueError(
            f"{name} has {len(values)} rows, but X has {n_rows}: their lengths are "
            "inconsistent. Rows match by position, so give one for each row of X."
        )


def as_vector(values: Any, n_rows: int, name: str) -> np.ndarray:
    """Return a 1d array of ``n_rows`` values of any dtype; raise if any is missing."""
    array = as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} should be a 1d array; got shape {array.shape}.")
    check_length(array, n_rows, name)
    advice = "Fill in or remove rows with NaN, or that are masked."
    refuse_rows(array, pd.isna(array), name, advice)
    return array


def as_target(y: Any, n_rows: int, owner: str) -> np.ndarray:
    """Validate the y of a ``fit`` as 1d, with scikit-learn's errors and warning."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    y = as_array(y, "y")
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y, warn=True)
    return as_vector(y, n_rows, "y")


def as_numbers(values: Any, name: str, allow_infinite: bool = False) -> np.ndarray:
    """Return the values as a new float64 array; raise unless all are finite numbers."""
    array = as_array(values, name)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    advice = (
        f"Fill in or remove rows with NaN{'' if allow_infinite else ' or infinity'}."
    )
    if array.dtype.kind in "mM":
        refuse_rows(array, pd.isna(array), name, advice)
        # As in scikit-learn, the unit is the nanosecond.
        origin = np.zeros(1, f"{array.dtype.kind}8[s]")
        return (array - origin) / np.timedelta64(1, "s") * 1e9
    if array.dtype.kind not in "biuf":
        refuse_rows(array, pd.isna(array), name, advice)
        is_number = np.frompyfunc(lambda value: hasattr(value, "__float__"), 1, 1)
        wrong = ~is_number(array.astype(object)).astype(bool)
        refuse_rows(array, wrong, name, "It must hold numbers.")
    numbers = array.astype(float)
    wrong = np.isnan(numbers) if allow_infinite else ~np.isfinite(numbers)
    refuse_rows(numbers, wrong, name, advice)
    return numbers


class RowError(ValueError):
    """A ValueError about an invalid value in one row.

    Its arguments are the row's position, the text before the position, and the text
    after it. A caller that read the rows from a file can name the line with ``at``.
    """

    def __str__(self) -> str:
        return self.at(f"at position {self.position}")

    @property
    def position(self) -> int:
        """The position of the first invalid row."""
        return self.args[0]

    def at(self, place: str) -> str:
        """Return the message, with ``place`` instead of "at position ..."."""
        _, found, advice = self.args
        return f"{found} {place}{advice}"


def refuse_rows(values: np.ndarray, wrong: np.ndarray, name: str, advice: str) -> None:
    """Raise a ``RowError`` if the mask ``wrong`` marks any of ``values``.

    The message names the first such value and its row, and ends with ``advice``.
    """
    if wrong.any():
        where = tuple(np.argwhere(wrong)[0].tolist())
        value = values[where]
        value = value.item() if isinstance(value, np.generic) else value
        shown = "NaN" if isinstance(value, float) and value != value else repr(value)
        others = f" and {wrong.sum() - 1} more like it" if wrong.sum() > 1 else ""
        raise RowError(where[0], f"{name} has {shown}", f"{others}. {advice}")


def check_weights(
    weights: Any, n_rows: int, name: str = "sample_weight"
) -> np.ndarray | None:
    """Validate weights as finite and non-negative, and return them. None stays None."""
    if weights is None:
        return None
    weight = as_numbers(as_vector(weights, n_rows, name), name)
    refuse_rows(weight, weight < 0, name, "A weight cannot be negative.")
    return weight


def as_rates(
    y: np.ndarray, weight: np.ndarray | None, exposure: Any, y_name: str = "y"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rates y / exposure, and their weights: exposure times ``weight``."""
    y = as_numbers(y, y_name)
    exposure = as_numbers(as_vector(exposure, len(y), "exposure"), "exposure")
    refuse_rows(exposure, exposure < 0, "exposure", "It cannot be negative.")
    advice = "Its exposure is 0, so it has no rate. Correct or remove the row."
    by_row = exposure if y.ndim == 1 else exposure[:, None]
    refuse_rows(y, (by_row == 0) & (y != 0), y_name, advice)
    rates = np.divide(y, by_row, out=y.copy(), where=by_row > 0)
    return rates, exposure if weight is None else exposure * weight


def resolve_weights(weights: Any, n_rows: int) -> np.ndarray:
    """Validate the ``sample_weight`` of a ``fit``, and return ones if it is None."""
    weight = check_weights(weights, n_rows)
    weight = np.ones(n_rows) if weight is None else weight
    check_total_weight(weight.sum())
    return weight


def check_total_weight(total: float) -> None:
    """Raise a ValueError unless the sum of the sample weights is positive."""
    if not total > 0:
        raise ValueError(
            "Every sample weight is zero. Give some row a positive weight."
        )


def check_not_empty(n_rows: int) -> None:
    """Raise a ValueError if there are no rows."""
    if n_rows == 0:
        raise ValueError("X has 0 samples. Give at least one row.")


def as_unit_interval(values: Any, name: str) -> np.ndarray:
    """Return the values as floats of the same shape; raise unless all are in [0, 1]."""
    array = np.asarray(values, float)
    flat = array.ravel()
    refuse_rows(
        flat, ~((flat >= 0) & (flat <= 1)), name, "It must lie between 0 and 1."
    )
    return array
