"""Binned rows with their splits: all of them, or a sample and the shards behind it."""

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
from skmc._frames._partitions import InMemory, Partitions, hash_ids
from skmc._frames._table import Table
from skmc._utils._threads import Threads

# The size of a shard, and of the sample. Up to this many rows are fitted in memory.
SHARD_ROWS = 500_000
_N_FIRST_ROWS = 5000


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

    def at(self, positions: np.ndarray) -> "RepairRows":
        """Return the rows at these positions."""
        return RepairRows(*(array.take(positions, -1) for array in vars(self).values()))


@dataclass(frozen=True)
class KeyedRows:
    """Rows with a random key each, which a group or a set of duplicates shares."""

    rows: RepairRows
    keys: np.ndarray  # uint16

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__() + self.keys.nbytes

    @property
    def tenths(self) -> np.ndarray:
        """Each row's tenth of the data, from 0 to 9."""
        return self.keys % 10


class Shard(NamedTuple):
    """Rows that all have weight, and the splits of the fold models."""

    rows: RepairRows
    splits: list[Split]


class ShardedData(NamedTuple):
    """A repair's rows: those that are fitted in memory, and all, to sum over."""

    sample: Shard
    rows: Partitions  # of ``RepairRows``
    n_unscored: int = 0  # rows with weight that no split could score
    n_unknown: int = 0  # rows whose outcome could not be imputed
    embeddings: Sequence[Any] = ()  # of ``Embedding``, for rows in memory
    # If ``sample`` is not all the rows: partitions of ``KeyedRows``, and its share.
    shards: Partitions | None = None
    share: float = 1.0
    held_out: int = 0  # the tenth that tests the trees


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
    partitions: Any,
    rows_of: Callable[[Partition], RepairRows],
    n_rows: int,
    n_folds: int,
    seed: int,
) -> ShardedData:
    """Bin the rows on Dask, give each a fold, and bring a sample into memory."""
    share = min(SHARD_ROWS / n_rows, 1.0)
    keyed = partitions.map_numbered(partial(_with_keys, rows_of, seed))
    (parts,) = keyed.sum(partial(_draw, share, seed))
    sample = _join(list(parts))
    folds = sample.keys // 10 % n_folds
    if len(np.unique(folds)) < n_folds or not np.ptp(sample.tenths):
        raise ValueError(
            f"There are too few rows or groups for {n_folds} random folds. Lower cv, "
            "or fit in memory."
        )
    shard = Shard(sample.rows, splits_from_folds(folds))
    if share == 1:
        return ShardedData(shard, InMemory(sample.rows))
    shards = keyed.joined(max(round(share * len(partitions)), 1), _join)
    held_out = int(sample.tenths.min())
    return ShardedData(
        shard, partitions.map(rows_of), shards=shards, share=share, held_out=held_out
    )


def _with_keys(
    rows_of: Callable[[Partition], RepairRows],
    seed: int,
    partition: Partition,
    index: int,
) -> KeyedRows:
    """Bin one partition, and give each of its rows a key."""
    rows = rows_of(partition)
    if partition.groups is None and _may_have_duplicates(rows):
        # A key from the row's content is the same in every partition.
        keys = np.full(len(rows.weight), seed, np.uint64)
        for column in *rows.scores.view(np.uint64), *rows.codes, *rows.ids:
            keys = keys * np.uint64(1_000_003) + column.astype(np.uint64)
        keys = hash_ids(keys)
    else:
        keys = partition.random_keys(seed, index)[partition.weight_or_ones > 0]
    return KeyedRows(rows, (keys % 2**16).astype(np.uint16))


def _may_have_duplicates(rows: RepairRows) -> bool:
    """Tell whether equal rows would be duplicates, and not alike by chance."""
    head = np.vstack(
        [each[:, :_N_FIRST_ROWS] for each in (rows.scores, rows.codes, rows.ids)]
    )
    if (
        len(np.unique(np.random.default_rng(0).random(len(head)) @ head))
        > 0.99 * head.shape[1]
    ):
        return True
    columns: list[Any] = [*map(NumericColumn, rows.scores)]
    columns += [CategoricalColumn(codes, []) for codes in (*rows.codes, *rows.ids)]
    labels = rows.y[0] if len(rows.y) == 1 else rows.y.argmax(axis=0)
    return len(labels) > 0 and find_duplicates(columns, labels) is not None


def _draw(share: float, seed: int, keyed: KeyedRows) -> list[tuple[KeyedRows]]:
    """Return a share of one partition's rows, in a tuple, which a sum concatenates."""
    rng = np.random.default_rng([seed, int(keyed.keys[:100].sum())])
    drawn = np.flatnonzero(rng.random(len(keyed.keys)) < share)
    return [(KeyedRows(keyed.rows.at(drawn), keyed.keys[drawn]),)]


def _join(parts: list[KeyedRows]) -> KeyedRows:
    """Concatenate the rows of several partitions."""
    parts = [each for each in parts if len(each.keys)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    arrays = zip(*((*vars(p.rows).values(), p.keys) for p in parts), strict=True)
    *joined, keys = (np.concatenate(each, axis=-1) for each in arrays)
    return KeyedRows(RepairRows(*joined), keys)
