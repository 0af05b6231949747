"""Binned rows with their splits, in shards that each fit on one machine.

Rows in memory are one shard. Partitioned rows are dealt at random into shards of
bounded size, on the workers. The fold models visit them in waves.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._encoder import ColumnEncoder
from skmc._boosting._sources import ScoreSource
from skmc._dataset._duplicates import find_duplicates
from skmc._dataset._splits import Split, splits_from_folds
from skmc._frames._columns import CategoricalColumn, NumericColumn
from skmc._frames._partitions import Partitions, hash_ids
from skmc._utils._arrays import as_vector
from skmc._utils._threads import Threads
from skmc.calibration._pieces import FitPiece
from skmc.calibration._targets import Target

SHARD_ROWS = 500_000
# From here on, one more shard hardly shrinks the others.
_MANY_SHARDS = 10


@dataclass(frozen=True)
class RepairRows:
    """The rows that a repair learns from. The last axis of each array is the row."""

    codes: np.ndarray
    scores: np.ndarray
    y: np.ndarray
    weight: np.ndarray

    def __sizeof__(self) -> int:
        # A cluster asks, to know what it must spill to disk.
        return sum(array.nbytes for array in vars(self).values())

    def take(self, chosen: np.ndarray) -> "RepairRows":
        """Return the rows that a mask marks."""
        if chosen.all():
            return self
        return RepairRows(
            *(array.compress(chosen, -1) for array in vars(self).values())
        )


class Shard(NamedTuple):
    """Rows that all have weight, and the splits of the fold models."""

    rows: RepairRows
    splits: list[Split]


class ShardedData(NamedTuple):
    """The same rows in two arrangements."""

    shards: Partitions  # of ``Shard``
    rows: Partitions  # of ``RepairRows``, wherever they are cheapest to reach
    n_unscored: int = 0  # rows with weight that no split could score


class Reading(NamedTuple):
    """How a piece becomes rows."""

    source: ScoreSource
    target: Target
    features: ColumnEncoder

    def encode(self, model: Any, piece: FitPiece) -> RepairRows:
        """Score and bin the rows that have weight, with a model that is fitted."""
        if not len(piece.y):
            nothing = np.empty((len(self.target.outcomes), 0))
            codes = np.empty((len(self.features.codings), 0), np.uint8)
            return RepairRows(codes, nothing, nothing, piece.weight)
        scores = self.source.read(model, piece.X, piece.table)
        codes = self.features.encode(piece.table, Threads(1))
        rows = RepairRows(codes, scores, self.target.outcomes_of(piece.y), piece.weight)
        return rows.take(piece.weight > 0)

    def copies(self, piece: FitPiece, has_model: bool) -> np.ndarray | None:
        """Find the rows that a model, or else the corrections, cannot tell apart."""
        table, found = piece.table, None
        if has_model:
            found = find_duplicates(table.whole_rows(), piece.y)
        positions = self.source.positions + self.features.positions
        if found is None and (positions or not has_model):
            found = find_duplicates(map(table.column, positions), piece.y)
        return found


def shard_at_random(
    pieces: Partitions,
    rows_of: Callable[[FitPiece], RepairRows],
    n_rows: int,
    n_folds: int,
    has_groups: bool,
    seed: int,
) -> ShardedData:
    """Give each row, or each group of rows, a shard and a fold."""
    n_shards = math.ceil(n_rows / SHARD_ROWS)
    if n_shards >= _MANY_SHARDS:
        n_shards |= 1  # then the last wave is even like the others, and shares out well
    shards = pieces.regroup(partial(_deal, rows_of, n_folds, seed), _join, n_shards)
    return ShardedData(
        shards.map(partial(_with_splits, n_folds, has_groups)), pieces.map(rows_of)
    )


def _deal(
    rows_of: Callable[[FitPiece], RepairRows],
    n_folds: int,
    seed: int,
    piece: FitPiece,
    index: int,
    n_shards: int,
) -> list[tuple[RepairRows, np.ndarray]]:
    if piece.groups is None:
        rng = np.random.default_rng([seed, index])
        keys = rng.integers(2**62, size=len(piece.y), dtype=np.uint64)
    else:
        ids = as_vector(piece.groups, len(piece.y), "groups")
        keys = hash_ids(hash_ids(ids) + np.uint64(seed))
    keys = keys[piece.weight > 0]
    shards = keys % n_shards
    folds = (keys // n_shards % n_folds).astype(np.int16)
    shards = shards.astype(np.min_scalar_type(n_shards))  # sorts faster
    ends = np.cumsum(np.bincount(shards, minlength=n_shards))
    arrays = vars(rows_of(piece)).values()
    return [
        (RepairRows(*(array.take(own, -1) for array in arrays)), folds[own])
        for own in np.split(np.argsort(shards, kind="stable"), ends[:-1])
    ]


def _join(parts: list[tuple[RepairRows, np.ndarray]]) -> tuple[RepairRows, np.ndarray]:
    parts = [(rows, folds) for rows, folds in parts if len(folds)] or parts
    arrays = zip(*((*vars(rows).values(), folds) for rows, folds in parts), strict=True)
    *joined, folds = (np.concatenate(pieces, axis=-1) for pieces in arrays)
    return RepairRows(*joined), folds


def _with_splits(
    n_folds: int, has_groups: bool, dealt: tuple[RepairRows, np.ndarray]
) -> Shard:
    rows, folds = dealt
    columns: list[Any] = [*map(NumericColumn, rows.scores)]
    columns += [CategoricalColumn(codes, []) for codes in rows.codes]
    labels = rows.y[0] if len(rows.y) == 1 else rows.y.argmax(axis=0)
    if not has_groups and (copies := find_duplicates(columns, labels)) is not None:
        folds = folds[copies]
    if len(np.unique(folds)) < n_folds:
        raise ValueError(
            f"There are too few rows or groups for {n_folds} random folds. Lower cv, "
            "or fit in memory."
        )
    return Shard(rows, splits_from_folds(folds))
