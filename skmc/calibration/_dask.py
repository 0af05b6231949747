"""Fit a repair on rows that do not fit on one machine.

The binned rows are dealt at random into shards of bounded size, on the workers. The
fold models are fitted on the first shard, and then travel from shard to shard, going
on boosting wherever that lowers the held-out loss.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from skmc import _data
from skmc._jit import Threads
from skmc._progress import progress_bar
from skmc.calibration._columns import assign_roles
from skmc.calibration._learning import Learned, Rows, Task, with_total_matched
from skmc.calibration._sources import ScoreSource
from skmc.calibration._targets import Target

if TYPE_CHECKING:
    from skmc.calibration._base import BaseMulticalibrated

SHARD_ROWS = 500_000


@dataclass(frozen=True)
class _Piece:
    X: Any
    table: _data.Table
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None


def fit_partitions(
    model: "BaseMulticalibrated",
    X: Any,
    y: Any,
    weight: Any,
    params: dict[str, Any],
    seed: int,
) -> None:
    """Do what ``fit`` does in memory, with sums over the partitions."""
    if model._trains_model or not isinstance(model.cv, Integral):
        raise ValueError(
            "On Dask, fit needs an integer cv, and a score_column or a fitted model "
            "in FrozenEstimator. Train the model first."
        )
    if others := [name for name in params if name != "groups"]:
        raise ValueError(
            f"fit got {_data.brief(others)}, but there is no model to train."
        )
    table = model._read_table(_data.local_columns(X), reset=True)
    roles = assign_roles(table, model.score_column, model.features, model.repair_groups)
    pieces = _data.line_up(
        X=X, y=y, sample_weight=weight, groups=params.get("groups")
    ).map(_read)

    with progress_bar(model.verbose, "Repairing", "pass", total=3) as bar:
        n_rows, labels, *all_counts = pieces.sum(partial(_tally, roles.wanted))
        bar.update()
        _data.check_total_weight(n_rows)
        values, weights = _distinct(labels)
        target = model._read_target(values, weights)
        source, features = (
            target.score_source(roles.score, weights),
            _features(table, roles.wanted, all_counts),
        )
        roles.check(features)
        model.estimator_ = model.estimator
        task, encode = (
            model._task(target, roles, features, seed),
            partial(_encode, model.estimator, source, target, features),
        )

        n_shards = math.ceil(n_rows / SHARD_ROWS)
        shards = pieces.regroup(
            partial(_deal, encode, int(model.cv), seed), _join, n_shards
        )
        learned = shards.relay(
            partial(_learn, task, n_shards, int(model.cv), model.n_jobs)
        )
        bar.update()
        repair = with_total_matched(learned.repair, pieces.map(encode), model.n_jobs)
        bar.update()
    model._keep(task, roles, source, learned, repair, n_unscored=0)


def _read(arguments: list[Any]) -> _Piece:
    X, y, weight, groups = arguments
    table = _data.Table(X)
    y, weight = (
        _data.as_target(y, table.n_rows, "fit"),
        _data.check_weights(weight, table.n_rows),
    )
    return _Piece(
        X,
        table,
        y,
        weight,
        None if groups is None else _data.as_vector(groups, table.n_rows, "groups"),
    )


def _tally(positions: list[int], piece: _Piece) -> list[Any]:
    # Every label is a class, even if it has no weight.
    y_weight = None if piece.weight is None else np.maximum(piece.weight, 1e-300)
    columns = [
        (_data.read_column(piece.y), y_weight),
        *((piece.table.column(p), piece.weight) for p in positions),
    ]
    all_counts = [
        _data.LevelCounts({None: 1.0}, 0.0)
        if column is None
        else _data.count_values(column, weight).thinned(_data.SKETCH_SIZE)
        for column, weight in columns
    ]
    return [
        len(piece.y) if piece.weight is None else np.count_nonzero(piece.weight),
        *all_counts,
    ]


def _distinct(labels: _data.ValueCounts) -> tuple[np.ndarray, np.ndarray]:
    """Return a small y that has the classes and the range of the whole one."""
    if isinstance(labels, _data.LevelCounts):
        values, weights = (
            np.array(list(labels.weights)),
            np.array(list(labels.weights.values())),
        )
    else:
        values, weights = labels.values, labels.weights
        values = values.astype(int) if not (values % 1).any() else values
    return values, weights * (weights > 1e-200)


def _features(
    table: _data.Table, positions: list[int], all_counts: list[_data.ValueCounts]
) -> _data.Features:
    codings = {
        p: _data.fine_coding(table.label(p), counts)
        for p, counts in zip(positions, all_counts, strict=True)
    }
    usable = {p: coding for p, coding in codings.items() if _data.is_usable(coding)}
    return _data.Features(list(usable), list(usable.values()))


def _encode(
    model: Any,
    source: ScoreSource,
    target: Target,
    features: _data.Features,
    piece: _Piece,
) -> Rows:
    n_outputs, weight = (
        len(target.outcomes),
        np.ones(len(piece.y)) if piece.weight is None else piece.weight,
    )
    if not len(weight):
        nothing = np.empty((n_outputs, 0))
        return Rows(
            np.empty((len(features.codings), 0), np.uint8), nothing, nothing, weight
        )
    scores = source.read(model, piece.X, piece.table)
    codes = features.encode(piece.table, Threads(1))
    return Rows(codes, scores, target.outcomes_of(piece.y), weight).take(weight > 0)


def _deal(
    encode: Any, n_folds: int, seed: int, piece: _Piece, index: int, n_shards: int
) -> list[tuple[Rows, np.ndarray]]:
    """Give each row, or each group of rows, a shard and a fold."""
    if piece.groups is None:
        keys = np.random.default_rng([seed, index]).integers(
            2**62, size=len(piece.y), dtype=np.uint64
        )
    else:
        keys = _data.hash_ids(_data.hash_ids(piece.groups) + np.uint64(seed))
    rows, keys = encode(piece), keys if piece.weight is None else keys[piece.weight > 0]
    shards, folds = keys % n_shards, (keys // n_shards % n_folds).astype(np.int16)
    return [
        (rows.take(shards == shard), folds[shards == shard])
        for shard in range(n_shards)
    ]


def _join(parts: list[tuple[Rows, np.ndarray]]) -> tuple[Rows, np.ndarray]:
    parts = [part for part in parts if len(part[1])] or parts
    arrays = zip(
        *((r.codes, r.scores, r.y, r.weight, folds) for r, folds in parts), strict=True
    )
    *joined, folds = (np.concatenate(pieces, axis=-1) for pieces in arrays)
    return Rows(*joined), folds


def _learn(
    task: Task,
    n_shards: int,
    n_folds: int,
    n_jobs: int | None,
    shard: tuple[Rows, np.ndarray],
    index: int,
    learned: Learned | None,
) -> Learned:
    rows, folds = shard
    if len(np.unique(folds)) < n_folds:
        raise ValueError(
            f"There are too few rows or groups for {n_folds} random folds. Lower cv, "
            "or fit in memory."
        )
    splits, is_last = _data.splits_of(folds), index == n_shards - 1
    with Threads(n_jobs) as threads:
        if learned is not None:
            return task.learn_more(learned, rows, splits, threads, is_last)
        plan = task.plan if is_last else replace(task.plan, repair_groups=[])
        return replace(task, plan=plan).learn(rows, splits, threads, lambda: None)
