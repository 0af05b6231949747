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

from skmc import _data
from skmc._data import Features, Partitions, Split
from skmc._threads import Threads
from skmc.calibration._pieces import Piece
from skmc.calibration._sources import ScoreSource
from skmc.calibration._targets import Target

SHARD_ROWS = 500_000
# From here on, one more shard hardly shrinks the others.
_MANY_SHARDS = 10


@dataclass(frozen=True)
class Rows:
    """The rows that a repair learns from. The last axis of each array is the row."""

    codes: np.ndarray
    scores: np.ndarray
    y: np.ndarray
    weight: np.ndarray

    def __sizeof__(self) -> int:
        # A cluster asks, to know what it must spill to disk.
        return sum(array.nbytes for array in vars(self).values())

    def take(self, chosen: np.ndarray) -> "Rows":
        """Return the rows that a mask marks."""
        if chosen.all():
            return self
        return Rows(*(array.compress(chosen, -1) for array in vars(self).values()))


class Shard(NamedTuple):
    """Rows that all have weight, and the splits of the fold models."""

    rows: Rows
    splits: list[Split]


class Dealt(NamedTuple):
    """The same rows in two arrangements."""

    shards: Partitions  # of ``Shard``
    rows: Partitions  # of ``Rows``, wherever they are cheapest to reach
    n_unscored: int = 0  # rows with weight that no split could score


class Reading(NamedTuple):
    """How a piece becomes rows."""

    source: ScoreSource
    target: Target
    features: Features

    def encode(self, model: Any, piece: Piece) -> Rows:
        """Score and bin the rows that have weight, with a model that is fitted."""
        if not len(piece.y):
            nothing = np.empty((len(self.target.outcomes), 0))
            codes = np.empty((len(self.features.codings), 0), np.uint8)
            return Rows(codes, nothing, nothing, piece.weight)
        scores = self.source.read(model, piece.X, piece.table)
        codes = self.features.encode(piece.table, Threads(1))
        rows = Rows(codes, scores, self.target.outcomes_of(piece.y), piece.weight)
        return rows.take(piece.weight > 0)

    def copies(self, piece: Piece, has_model: bool) -> np.ndarray | None:
        """Find the rows that a model, or else the corrections, cannot tell apart."""
        table, found = piece.table, None
        if has_model:
            found = _data.find_copies(table.whole_rows(), piece.y)
        positions = self.source.positions + self.features.positions
        if found is None and (positions or not has_model):
            found = _data.find_copies(map(table.column, positions), piece.y)
        return found


def deal_at_random(
    pieces: Partitions,
    rows_of: Callable[[Piece], Rows],
    n_rows: int,
    n_folds: int,
    has_groups: bool,
    seed: int,
) -> Dealt:
    """Give each row, or each group of rows, a shard and a fold."""
    n_shards = math.ceil(n_rows / SHARD_ROWS)
    if n_shards >= _MANY_SHARDS:
        n_shards |= 1  # then the last wave is even like the others, and shares out well
    shards = pieces.regroup(partial(_deal, rows_of, n_folds, seed), _join, n_shards)
    return Dealt(
        shards.map(partial(_with_splits, n_folds, has_groups)), pieces.map(rows_of)
    )


def _deal(
    rows_of: Callable[[Piece], Rows],
    n_folds: int,
    seed: int,
    piece: Piece,
    index: int,
    n_shards: int,
) -> list[tuple[Rows, np.ndarray]]:
    if piece.groups is None:
        rng = np.random.default_rng([seed, index])
        keys = rng.integers(2**62, size=len(piece.y), dtype=np.uint64)
    else:
        ids = _data.as_vector(piece.groups, len(piece.y), "groups")
        keys = _data.hash_ids(_data.hash_ids(ids) + np.uint64(seed))
    keys = keys[piece.weight > 0]
    shards = keys % n_shards
    folds = (keys // n_shards % n_folds).astype(np.int16)
    shards = shards.astype(np.min_scalar_type(n_shards))  # sorts faster
    ends = np.cumsum(np.bincount(shards, minlength=n_shards))
    arrays = vars(rows_of(piece)).values()
    return [
        (Rows(*(array.take(own, -1) for array in arrays)), folds[own])
        for own in np.split(np.argsort(shards, kind="stable"), ends[:-1])
    ]


def _join(parts: list[tuple[Rows, np.ndarray]]) -> tuple[Rows, np.ndarray]:
    parts = [(rows, folds) for rows, folds in parts if len(folds)] or parts
    arrays = zip(*((*vars(rows).values(), folds) for rows, folds in parts), strict=True)
    *joined, folds = (np.concatenate(pieces, axis=-1) for pieces in arrays)
    return Rows(*joined), folds


def _with_splits(
    n_folds: int, has_groups: bool, dealt: tuple[Rows, np.ndarray]
) -> Shard:
    rows, folds = dealt
    columns: list[Any] = [*map(_data.Numbers, rows.scores)]
    columns += [_data.Levels(codes, []) for codes in rows.codes]
    labels = rows.y[0] if len(rows.y) == 1 else rows.y.argmax(axis=0)
    if not has_groups and (copies := _data.find_copies(columns, labels)) is not None:
        folds = folds[copies]
    if len(np.unique(folds)) < n_folds:
        raise ValueError(
            f"There are too few rows or groups for {n_folds} random folds. Lower cv, "
            "or fit in memory."
        )
    return Shard(rows, _data.splits_of(folds))
