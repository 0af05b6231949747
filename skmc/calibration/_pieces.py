"""Read what ``fit`` is given, piece by piece, and survey its labels and columns."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._counts import SKETCH_SIZE, CategoryCounts, ValueCounts, count_values
from skmc._binning._encoder import count_columns
from skmc._dataset._diagnostics import follows_y, gives_away_y, weight_moments
from skmc._frames._columns import read_column
from skmc._frames._partitions import Partitions, align_partitions, only_partition
from skmc._frames._table import Table
from skmc._utils._arrays import (
    as_rates,
    as_target,
    check_not_empty,
    check_total_weight,
    check_weights,
)

# Labels that have no weight are still classes, so they are counted with this one.
_NO_WEIGHT = 1e-300


@dataclass(frozen=True)
class FitPiece:
    """Rows as the user gave them, checked."""

    X: Any
    table: Table
    y: np.ndarray  # with an exposure: rates, and it is part of the weights
    given_weight: np.ndarray | None
    groups: Any

    @property
    def weight(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.given_weight is None else self.given_weight


class FitSurvey(NamedTuple):
    """What all the pieces hold."""

    n_rows: int  # that have weight
    y: np.ndarray  # of one piece, itself; of several, its distinct values
    weight: np.ndarray
    counts: list[ValueCounts]  # of each column
    unlike_y: np.ndarray  # for each column: whether it is other than y, recoded
    moments: np.ndarray  # of y and the weights


def read_pieces(
    owner: str, table: Table, needed: list[int] | None, **given: Any
) -> Partitions:
    """Line up X, y, weights, exposure and groups. ``table`` has X's columns."""
    lined_up = align_partitions(given, needed)
    return lined_up.map(partial(_read, owner, table if lined_up.in_memory else None))


def _read(owner: str, table: Table | None, given: list[Any]) -> FitPiece:
    X, y, weight, exposure, groups = given
    if table is None:
        table = Table(X)
    else:
        check_not_empty(table.n_rows)
    y = as_target(y, table.n_rows, owner)
    weight = check_weights(weight, table.n_rows)
    if exposure is not None:
        y, weight = as_rates(y, weight, named_or_given(table, exposure))
    return FitPiece(X, table, y, weight, groups)


def named_or_given(table: Table, exposure: Any) -> Any:
    is_name = isinstance(exposure, str)
    return table.raw(table.position(exposure, "exposure")) if is_name else exposure


def survey(pieces: Partitions, positions: list[int], n_jobs: int | None) -> FitSurvey:
    """Count the rows, the labels, and the values of the columns at ``positions``."""
    n_rows, unlike_y, moments, *counts = pieces.sum(
        partial(_count, positions, pieces.in_memory, n_jobs)
    )
    check_total_weight(n_rows)
    if pieces.in_memory:
        piece = only_partition(pieces)
        return FitSurvey(n_rows, piece.y, piece.weight, counts, unlike_y, moments)
    return FitSurvey(n_rows, *_distinct(counts.pop()), counts, unlike_y, moments)


def _count(
    positions: list[int], whole: bool, n_jobs: int | None, piece: FitPiece
) -> list:
    counts = count_columns(piece.table, positions, piece.given_weight, n_jobs)
    if not whole:
        weight = np.maximum(piece.weight, _NO_WEIGHT)
        counts.append(count_values(read_column(piece.y), weight))
        counts = [each.thinned(SKETCH_SIZE) for each in counts]
    table, y = piece.table, piece.y
    signs = (follows_y, gives_away_y) if table.is_frame else ()
    unlike_y = [not any(sign(table, at, y) for sign in signs) for at in positions]
    moments = weight_moments(y, piece.given_weight)
    return [np.count_nonzero(piece.weight), np.array(unlike_y), moments, *counts]


def _distinct(labels: ValueCounts) -> tuple[np.ndarray, np.ndarray]:
    """Return a small y that has the classes and the range of the whole one."""
    if isinstance(labels, CategoryCounts):
        values = np.array(list(labels.weights))
        weights = np.array(list(labels.weights.values()))
    else:
        values = (
            labels.values if (labels.values % 1).any() else labels.values.astype(int)
        )
        weights = labels.weights
    return values, weights * (weights > _NO_WEIGHT**0.5)
