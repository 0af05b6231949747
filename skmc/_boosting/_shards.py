"""Binned rows with their splits, in shards that each fit on one machine.

Rows in memory are one shard. Rows on Dask are shuffled into shards of bounded size,
on the workers. The fold models visit them in waves.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._encoder import ColumnEncoder
from skmc._binning._ids import IdColumn
from skmc._boosting._sources import ScoreSource
from skmc._dataset._duplicates import find_duplicates
from skmc._dataset._partition import Partition
from skmc._dataset._splits import Split, splits_from_folds
from skmc._estimands._target import Target
from skmc._frames._columns import CategoricalColumn, NumericColumn
from skmc._frames._partitions import Partitions
from skmc._frames._table import Table
from skmc._utils._threads import Threads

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
    ids: np.ndarray  # each row's number in each ``IdColumn``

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
    """A repair's rows, both as shards to learn from and as partitions to sum over."""

    shards: Partitions  # of ``Shard``
    rows: Partitions  # of ``RepairRows``, wherever they are cheapest to reach
    n_unscored: int = 0  # rows with weight that no split could score
    n_unknown: int = 0  # rows whose outcome could not be imputed
    embeddings: Sequence[Any] = ()  # of ``Embedding``, for rows in memory


class RowReader(NamedTuple):
    """Turns a ``Partition`` into ``RepairRows``: scores, outcomes and bins."""

    source: ScoreSource
    target: Target
    features: ColumnEncoder
    id_columns: list[IdColumn]
    embeddings: list[int]  # their positions in X

    def ids(self, table: Table) -> np.ndarray:
        """Return each row's number in each id column: (n_id_columns, n_rows)."""
        ids = np.empty((len(self.id_columns), table.n_rows), np.int32)
        for index, each in enumerate(self.id_columns if table.n_rows else []):
            ids[index] = each.encode(table.column(each.position))
        return ids

    def encode(self, model: Any, partition: Partition) -> RepairRows:
        """Score and bin the rows that have weight, with a model that is fitted."""
        ids = self.ids(partition.table)
        if not len(partition.y):
            nothing = np.empty((len(self.target.outcomes), 0))
            codes = np.empty((len(self.features.codings), 0), np.uint8)
            return RepairRows(codes, nothing, nothing, partition.weight_or_ones, ids)
        scores = self.source.read(model, partition.X, partition.table)
        codes = self.features.encode(partition.table, Threads(1))
        rows = RepairRows(
            codes,
            scores,
            self.target.outcomes_of(partition.y),
            partition.weight_or_ones,
            ids,
        )
        return rows.take(partition.weight_or_ones > 0)

    def duplicates(self, partition: Partition, has_model: bool) -> np.ndarray | None:
        """Find duplicate rows: in all of X if a model reads it, or in used columns."""
        table, found = partition.table, None
        if has_model:
            found = find_duplicates(table.whole_rows(), partition.y)
        positions = self.source.positions + self.features.positions + self.embeddings
        positions += [each.position for each in self.id_columns]
        if found is None and (positions or not has_model):
            found = find_duplicates(
                map(table.column_or_hashes, dict.fromkeys(positions)), partition.y
            )
        return found


def shard_at_random(
    partitions: Partitions,
    rows_of: Callable[[Partition], RepairRows],
    n_rows: int,
    n_folds: int,
    has_groups: bool,
    seed: int,
) -> ShardedData:
    """Give each row, or each group of rows, a shard and a fold."""
    n_shards = math.ceil(n_rows / SHARD_ROWS)
    if n_shards >= _MANY_SHARDS:
        n_shards |= 1  # then the last wave is even like the others, and shares out well
    shards = partitions.regroup(
        partial(_split_into_shards, rows_of, n_folds, seed), _join, n_shards
    )
    return ShardedData(
        shards.map(partial(_with_splits, n_folds, has_groups)), partitions.map(rows_of)
    )


def _split_into_shards(
    rows_of: Callable[[Partition], RepairRows],
    n_folds: int,
    seed: int,
    partition: Partition,
    index: int,
    n_shards: int,
) -> list[tuple[RepairRows, np.ndarray]]:
    """Split one partition at random into (rows, their folds) for each shard."""
    keys = partition.random_keys(seed, index)[partition.weight_or_ones > 0]
    shards = keys % n_shards
    folds = (keys // n_shards % n_folds).astype(np.int16)
    shards = shards.astype(np.min_scalar_type(n_shards))  # sorts faster
    ends = np.cumsum(np.bincount(shards, minlength=n_shards))
    arrays = vars(rows_of(partition)).values()
    return [
        (RepairRows(*(array.take(own, -1) for array in arrays)), folds[own])
        for own in np.split(np.argsort(shards, kind="stable"), ends[:-1])
    ]


def _join(parts: list[tuple[RepairRows, np.ndarray]]) -> tuple[RepairRows, np.ndarray]:
    """Concatenate the (rows, folds) that several partitions sent to one shard."""
    parts = [(rows, folds) for rows, folds in parts if len(folds)] or parts
    arrays = zip(*((*vars(rows).values(), folds) for rows, folds in parts), strict=True)
    *joined, folds = (np.concatenate(each, axis=-1) for each in arrays)
    return RepairRows(*joined), folds


def _with_splits(
    n_folds: int, has_groups: bool, joined: tuple[RepairRows, np.ndarray]
) -> Shard:
    """Turn a shard's folds into splits, after giving duplicate rows the same fold."""
    rows, folds = joined
    columns: list[Any] = [*map(NumericColumn, rows.scores)]
    columns += [CategoricalColumn(codes, []) for codes in (*rows.codes, *rows.ids)]
    labels = rows.y[0] if len(rows.y) == 1 else rows.y.argmax(axis=0)
    if not has_groups and (duplicates := find_duplicates(columns, labels)) is not None:
        folds = folds[duplicates]
    if len(np.unique(folds)) < n_folds:
        raise ValueError(
            f"There are too few rows or groups for {n_folds} random folds. Lower cv, "
            "or fit in memory."
        )
    return Shard(rows, splits_from_folds(folds))
