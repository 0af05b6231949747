"""Split rows into training rows, validation folds and rows for the audit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from skmc._dataset._partition import Partition
from skmc.metrics._learned_audit import MIN_ROWS

# Folds are added until about this many rows have been held out.
_ROWS_TO_CHOOSE_ON, _MOST_FOLDS = 2000, 5
# With more rows, those that were held out add too little to pay for another copy.
_MOST_ROWS_TO_REFIT = 15_000


@dataclass(frozen=True, eq=False)
class FitRows:
    """The rows of a fit: the network's inputs and targets, and what an audit reads."""

    X: Any
    targets: np.ndarray
    y: np.ndarray  # as it was given
    weight: np.ndarray  # times the exposure, if there is one
    groups: np.ndarray | None  # numbered from 0
    exposure: np.ndarray | None

    @classmethod
    def of(cls, given: Partition, X: Any, targets: np.ndarray) -> Self:
        """Pair validated rows with their inputs and targets."""
        weight = given.weight_or_ones
        return cls(X, targets, given.totals, weight, given.clusters, given.exposure)

    def take(self, rows: np.ndarray) -> "FitRows":
        """Return the rows at these indices."""
        parts: list[Any] = [
            None if values is None else values[rows] for values in vars(self).values()
        ]
        return FitRows(*parts)

    def followed_by(self, other: "FitRows") -> "FitRows":
        """Return these rows and then the others, each of which is a new group."""
        if sparse.issparse(self.X) or sparse.issparse(other.X):
            X = sparse.vstack([*map(sparse.csr_array, (self.X, other.X))], "csr")
        else:
            X = np.vstack([self.X, other.X])
        groups, exposure = self.groups, self.exposure
        if groups is not None:
            groups = np.append(groups, groups.max() + 1 + np.arange(len(other.y)))
        if exposure is not None and other.exposure is not None:
            exposure = np.append(exposure, other.exposure)
        targets = np.vstack([self.targets, other.targets])
        y = np.concatenate([self.y, other.y])
        weight = np.append(self.weight, other.weight)
        return FitRows(X, targets, y, weight, groups, exposure)


@dataclass(frozen=True, eq=False)
class Folds:
    """Cross-validation folds for training several copies of a network at once.

    Copy i holds out fold i, and the last copy is the one that is kept. With ``refits``,
    that is an extra copy, which trains on all rows.
    """

    rows: np.ndarray
    fold: np.ndarray  # of each of the rows; -1 if it is never held out
    unit: np.ndarray  # of each of the rows: its group, or the row itself
    refits: bool
    is_given: bool = False  # whether the held-out rows are the user's X_val

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def n_copies(self) -> int:
        return self.n_folds + self.refits

    @cached_property
    def held_out(self) -> np.ndarray:
        """The indices of the rows that are in some validation fold."""
        return self.rows[self.fold >= 0]

    @cached_property
    def learned_from(self) -> np.ndarray:
        """The indices of the rows on which an encoding or an intercept is fitted."""
        return self.rows[self.fold < 0] if self.is_given else self.rows

    @cached_property
    def holds_out(self) -> np.ndarray:
        """Whether each copy holds out each row, of shape (n_rows, n_copies)."""
        return self.fold[:, None] == np.arange(self.n_copies)

    def covariance(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the covariance of the held-out means of the columns of ``values``.

        It is m/(m − 1) · Σ uuᵀ over the m units, where u is a unit's weighted sum of
        deviations over the total weight (Liang and Zeger, 1986). NaN for one unit.
        """
        share = weight[self.held_out] / weight[self.held_out].sum()
        units, unit = np.unique(self.unit[self.fold >= 0], return_inverse=True)
        deviations = (values - share @ values) * share[:, None]
        sums = np.array([np.bincount(unit, column) for column in deviations.T])
        return sums @ sums.T * len(units) / (len(units) - 1 or np.nan)


def hold_out(rows: np.ndarray, unit: np.ndarray, share: float) -> Folds:
    """Return a single validation fold, with a fraction ``share`` of the units.

    ``unit`` numbers each row's group, or the row itself, in random order.
    """
    n_held_out = max(int(share * (unit.max() + 1)), 1)
    return Folds(rows, np.where(unit < n_held_out, 0, -1), unit, refits=False)


def split_rows(
    rows: np.ndarray, unit: np.ndarray, fold_share: float | str, audit_share: float
) -> tuple[Folds, np.ndarray]:
    """Return the cross-validation folds, and the indices of the rows for the audit.

    ``unit`` numbers each row's group, or the row itself, in random order. Rows of one
    unit stay together. No rows are audited if too few units could be spared.
    """
    n_units = int(unit.max()) + 1
    if isinstance(fold_share, str):
        fold_share = float(np.clip(1.2 * _ROWS_TO_CHOOSE_ON / len(rows), 0.1, 0.2))
    n_kept = _n_kept(n_units, audit_share)
    fold_size = max(int(fold_share * n_kept), 1)
    kept = unit < n_kept
    n_wanted = math.ceil(_ROWS_TO_CHOOSE_ON / (fold_share * kept.sum()))
    n_folds = min(n_wanted, _MOST_FOLDS, n_kept // fold_size)
    fold = unit[kept] // fold_size
    fold[fold >= n_folds] = -1
    refits = bool(kept.sum() <= _MOST_ROWS_TO_REFIT)
    return Folds(rows[kept], fold, unit[kept], refits), rows[~kept]


def split_with_validation(
    rows: np.ndarray, unit: np.ndarray, validation: np.ndarray, audit_share: float
) -> tuple[Folds, np.ndarray]:
    """Like ``split_rows``, where the one fold is given: the rows ``validation``."""
    n_units = int(unit.max()) + 1
    kept = unit < _n_kept(n_units, audit_share)
    folds = Folds(
        np.append(rows[kept], validation),
        np.repeat([-1, 0], [kept.sum(), len(validation)]),
        np.append(unit[kept], n_units + np.arange(len(validation))),
        refits=False,
        is_given=True,
    )
    return folds, rows[~kept]


def _n_kept(n_units: int, audit_share: float) -> int:
    """Return the number of units that are not set aside for the audit."""
    n_audited = min(int(audit_share * n_units), n_units - 2)
    return n_units - n_audited if n_audited >= MIN_ROWS else n_units
