"""Turn embedding columns into binned columns that a repair's auditors can read."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skmc._binning._coding import fine_coding
from skmc._binning._counts import count_numbers
from skmc._binning._embeddings import distinct_rows
from skmc._binning._encoder import ColumnEncoder
from skmc._binning._neighbours import fit_neighbours
from skmc._boosting._shards import RepairRows
from skmc._dataset._splits import Split
from skmc._frames._columns import NumericColumn
from skmc._frames._table import Table

_N_BINS = 64
_N_FOLDS = 5


class Embedding(NamedTuple):
    """An embedding column of X, with a vector for each of the repair's rows."""

    name: str
    position: int
    vectors: np.ndarray

    @classmethod
    def of(cls, table: Table, position: int, is_used: np.ndarray) -> "Embedding":
        """Take the vectors of the rows that a mask marks."""
        vectors = table.vectors(position)
        assert vectors is not None
        used = vectors if is_used.all() else vectors[is_used]
        return cls(table.label(position), position, used)


def add_embedding(
    embedding: Embedding,
    features: ColumnEncoder,
    rows: RepairRows,
    terms: np.ndarray,
    splits: list[Split],
) -> tuple[ColumnEncoder, RepairRows]:
    """Append an embedding's binned columns to the encoder, and to the rows.

    ``terms`` holds the rows' residuals and Hessians: (2, n_outputs, n_rows).
    """
    name, position, vectors = embedding
    distinct = distinct_rows(vectors, rows.weight > 0)
    if len(distinct) < 2:
        return features, rows
    weighted = np.moveaxis(terms * rows.weight, -1, 0)
    folds = _folds(splits, len(rows.weight))
    neighbours, columns = fit_neighbours(name, vectors, distinct, weighted, folds)
    weight = rows.weight if np.ptp(rows.weight) else None
    codings, codes = [], [rows.codes]
    for title, column in zip(neighbours.column_names(), columns, strict=True):
        values = column.astype(float)
        codings.append(fine_coding(title, count_numbers(values, weight), _N_BINS))
        codes.append(codings[-1].encode(NumericColumn(values)))
    features = replace(
        features.plus(position, codings),
        embeddings=features.embeddings | {position: neighbours},
    )
    return features, replace(rows, codes=np.vstack(codes))


def _folds(splits: list[Split], n_rows: int) -> np.ndarray:
    """Give each row a fold for cross-fitting: that of a split that holds it out.

    Rows that are never held out are cut into runs, which keeps most neighbours in time
    or in one group together.
    """
    folds = np.full(n_rows, -1)
    for number, (_, test) in enumerate(splits):
        folds[test] = number % (2 * _N_FOLDS)
    rest = np.flatnonzero(folds < 0)
    n_runs = max(round(_N_FOLDS * len(rest) / n_rows), 1)
    folds[rest] = folds.max() + 1 + np.arange(len(rest)) * n_runs // max(len(rest), 1)
    return folds
