"""Read an embedding: a column whose cells are vectors of numbers, all of one length."""

from typing import Any

import numpy as np
import pandas as pd

from skmc._utils._arrays import to_plain_array

# A shorter tuple is a category, such as (year, month).
_SHORTEST_TUPLE = 8
BLOCK_ROWS = 8192


def starts_with_vector(values: Any) -> bool:
    """Tell whether the first cell that is not missing is a list or an array."""
    if values.dtype.kind != "O":
        return False
    for cell in values:
        if isinstance(cell, tuple):
            return len(cell) >= _SHORTEST_TUPLE and isinstance(cell[0], float)
        if not _is_missing(cell):
            return isinstance(cell, list) or getattr(cell, "ndim", 0) > 0
    return False


def _is_missing(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and pd.isna(cell)


def read_vectors(values: Any) -> np.ndarray | None:
    """Return an embedding column as float32, of shape (n_rows, n_numbers).

    A missing cell, or one with a number that is not finite, becomes a row of NaN.
    Return None for any other column, such as one of lists of words.
    """
    if isinstance(values.dtype, pd.ArrowDtype):  # gives arrays, not slow Python lists
        values = values.__arrow_array__().to_numpy()
    if not starts_with_vector(values):
        return None
    vectors = None
    for row, cell in enumerate(values):
        if not isinstance(cell, np.ndarray):
            if _is_missing(cell):
                continue
            try:
                cell = np.asarray(to_plain_array(cell))
            except ValueError:  # lists of unequal length, in one cell
                return None
        if cell.dtype.kind not in "biuf" or cell.ndim != 1 or not len(cell):
            return None
        if vectors is None:
            vectors = np.full((len(values), len(cell)), np.nan, np.float32)
        if len(cell) != vectors.shape[1]:
            return None
        vectors[row] = cell
    assert vectors is not None
    vectors[~np.isfinite(vectors.sum(axis=1))] = np.nan
    return vectors


def check_vectors(
    values: Any, vectors: np.ndarray | None, name: str, length: int
) -> np.ndarray:
    """Return the vectors of new rows, or raise if they differ from those at fit.

    ``values`` are the cells, and ``vectors`` is what ``read_vectors`` made of them.
    """
    if vectors is None and pd.isna(values).all():
        return np.full((len(values), length), np.nan, np.float32)
    if vectors is None or vectors.shape[1] != length:
        now = "something else" if vectors is None else f"vectors of {vectors.shape[1]}"
        raise ValueError(
            f"Column {name!r} held vectors of {length} numbers at fit, and now holds "
            f"{now}. Embed the new rows with the same model."
        )
    return vectors


def hash_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return a uint64 for each vector, which is equal for equal vectors."""
    factors = np.random.default_rng(0).integers(2**63, size=vectors.shape[1]) | 1
    hashes = np.empty(len(vectors), np.int64)
    for start in range(0, len(vectors), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        hashes[rows] = vectors[rows].view(np.int32) @ factors
    return pd.util.hash_array(hashes)
