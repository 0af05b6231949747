"""Give each id an offset, shrunk by its evidence, after all other corrections.

With G and H the sums of an id's residuals and Hessians, its offset is G ÷ (H + λ): the
posterior mode under a normal prior, found by Newton's method. Each fold model fits
offsets on its training rows, and λ is what serves the held-out rows best. All of this
needs only sums by id, so the rows may be on Dask.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from skmc._binning._ids import IdCoding, IdColumn, band_offsets
from skmc._boosting._loop import Stage
from skmc._boosting._plan import Attempt
from skmc._boosting._repair import Repair, run_chain
from skmc._boosting._shards import KeyedRows, RepairRows, Shard, ShardedData
from skmc._boosting._stages import PastOnly, Round
from skmc._dataset._splits import Split
from skmc._frames._partitions import InMemory, Partitions
from skmc.auditors._boosted_trees import BoostedTrees
from skmc.auditors._linear import Effects
from skmc.losses._objective import Objective

# The held-out gain that offsets need, in dispersions. Chance gives it once in 700.
_LEAST_GAIN = 9.0
_MAX_STEPS = 6
_N_FOLDS = 5  # where the rows are too many for fold models
# Newton's method stops when a step adds less than this share to the gain.
_CONVERGED = 0.01
_MAX_IDS_FOR_PENALTY = 100_000


class _Fitted(NamedTuple):
    """One column's offsets. The last of them, for a missing id, stays 0."""

    column: int  # among the id columns
    offsets: np.ndarray  # (n_folds, n_outputs, n_ids + 1)


class _Sums(NamedTuple):
    """The sums over all rows, at the current offsets."""

    # G and H by id, on training and on held-out rows: (2, 2, n_folds, n_outputs, n_ids)
    by_id: np.ndarray
    loss: float  # of the held-out rows
    weight: float


@dataclass(frozen=True)
class IdOffsets:
    """The offsets of the id columns that were kept, and every attempt."""

    columns: list[IdColumn]
    kept: list[_Fitted]
    attempts: list[Attempt]
    follows_chains: bool  # whether there is a fold for each fold model

    def add_to(self, repair: Repair, rows: Partitions) -> tuple[Repair, Partitions]:
        """Return the repair with a last stage of offsets, and rows binned for it.

        A repair that has only the last of the fold models gets that one's offsets.
        """
        objective, features, chains = (
            repair.start.objective,
            repair.features,
            repair.chains,
        )
        for index, offsets in self.kept:
            column = self.columns[index]
            if self.follows_chains:
                offsets = offsets[-len(chains) :]
            bins, values = band_offsets(offsets[..., :-1].mean(axis=0))
            shares = np.bincount(bins) / len(bins)
            coding = IdCoding(column.name, column.ids, [], shares, bins)
            n_columns = len(features.codings)
            stage = _stage(objective, n_columns, values)
            features = features.plus(column.position, [coding])
            chains = [
                [*(_with_one_more_column(each, n_columns) for each in chain), stage]
                for chain in chains
            ]
            rows = rows.map(partial(_with_bins, index, np.append(bins, np.uint8(0))))
        history = replace(
            repair.history,
            columns=list(dict.fromkeys(features.names)),
            attempts=repair.history.attempts + self.attempts,
        )
        return replace(repair, features=features, chains=chains, history=history), rows

    def held_out(self, repair: Repair, shard: Shard) -> np.ndarray:
        """Return each row's prediction by the fold model that held it out.

        ``repair`` is the one to which these offsets were fitted.
        """
        rows, splits = shard
        raw = repair.start.raw(repair.start.mean(rows.scores))
        for fold, (_, test) in enumerate(splits):
            codes = np.ascontiguousarray(rows.codes[:, test])
            raw[:, test] = run_chain(raw[:, test], codes, repair.chains[fold])
            for index, offsets in self.kept:
                raw[:, test] += offsets[fold][:, rows.ids[index, test]]
        return repair.start.objective.predict(raw)


def _stage(objective: Objective, column: int, values: np.ndarray) -> Round:
    """Return the stage that adds ``values[output, bin]`` for one binned column."""
    tables = np.zeros((len(values), 1, 256))
    tables[:, 0, : values.shape[1]] = values
    corrections = [
        Effects(np.array([column]), table, np.zeros_like(table), np.empty(0))
        for table in tables
    ]
    return Round(objective.link_name, [np.empty(0)] * len(values), [*corrections], 1.0)


def _with_one_more_column(stage: Stage, n_columns: int) -> Stage:
    """Return a stage that reads what it did, once a binned column is appended."""
    if isinstance(stage, PastOnly):
        return replace(stage, stage=_with_one_more_column(stage.stage, n_columns))
    if not isinstance(stage, Round):
        return stage
    corrections = [
        each.with_one_more_column(n_columns) if isinstance(each, BoostedTrees) else each
        for each in stage.corrections
    ]
    return replace(stage, corrections=corrections)


def _with_bins(index: int, bins: np.ndarray, rows: RepairRows) -> RepairRows:
    """Append the bins of one id column to the rows' binned columns."""
    return replace(rows, codes=np.vstack([rows.codes, bins[rows.ids[index]]]))


def fit_id_offsets(
    repair: Repair, columns: list[IdColumn], data: ShardedData
) -> IdOffsets:
    """Try offsets for each id column in turn, on top of the repair's fold models."""
    if not columns:
        return IdOffsets([], [], [], False)
    predicted: Partitions
    if data.shards is None:
        predicted = InMemory(_with_raws(repair, data.sample))
    else:
        predicted = data.shards.map(partial(_with_mean_raw, repair)).persist()
    shape = _N_FOLDS if data.shards else len(repair.chains), len(repair.source.constant)
    objective = repair.start.objective
    kept: list[_Fitted] = []
    attempts = []
    for index, column in enumerate(columns):
        start = _Fitted(index, np.zeros((*shape, len(column.ids) + 1)))
        fitted, before, after = _fit_column(objective, predicted, kept, start)
        attempts.append(Attempt(f"an offset for each {column.name!r}", before, after))
        if after < before:
            kept.append(fitted)
    if len(kept) > 1:  # the earlier columns took the effects of later ones for noise
        for at in range(len(kept)):
            others = kept[:at] + kept[at + 1 :]
            kept[at] = _fit_column(objective, predicted, others, kept[at])[0]
    return IdOffsets(columns, kept, attempts, data.shards is None)


class _Predicted(NamedTuple):
    """Rows with each fold's raw predictions, and either their splits or their folds."""

    rows: RepairRows
    raws: list[np.ndarray]
    splits: list[Split] | None
    folds: np.ndarray | None = None


def _with_mean_raw(repair: Repair, shard: KeyedRows) -> _Predicted:
    """Return one of many shards, with the mean of the chains for all of its folds."""
    rows, raws, *_ = _with_raws(repair, Shard(shard.rows, []))
    rows = replace(rows, codes=rows.codes[:0].copy(), scores=rows.scores[:0].copy())
    return _Predicted(
        rows, [np.mean(raws, axis=0)] * _N_FOLDS, None, shard.tenths % _N_FOLDS
    )


def _with_raws(repair: Repair, shard: Shard) -> _Predicted:
    """Return a shard with each fold model's raw predictions for all of its rows."""
    raw = repair.start.raw(repair.start.mean(shard.rows.scores))
    raws = [run_chain(raw, shard.rows.codes, chain) for chain in repair.chains]
    return _Predicted(shard.rows, raws, shard.splits)


def _fit_column(
    objective: Objective, predicted: Partitions, others: list[_Fitted], start: _Fitted
) -> tuple[_Fitted, float, float]:
    """Return one column's offsets, and the mean held-out loss before and after.

    If they gain too little, the offsets are ``start``, and the two losses are equal.
    """

    def sums_at(fitted: _Fitted) -> _Sums:
        return _Sums(*predicted.sum(partial(_sum_by_id, objective, others, fitted)))

    first = best = sums_at(start)
    least_gain, fitted, share = _LEAST_GAIN * _dispersion(first.by_id), start, 1.0
    for _ in range(_MAX_STEPS):
        offsets = fitted.offsets.copy()
        step, hoped = _newton_step(best.by_id, offsets[..., :-1])
        if hoped <= max(least_gain / 2, _CONVERGED * (first.loss - best.loss)):
            break
        offsets[..., :-1] += share * step
        sums = sums_at(_Fitted(start.column, offsets))
        if sums.loss < best.loss:
            fitted, best = _Fitted(start.column, offsets), sums
        else:
            share /= 2
    if not first.loss - best.loss > least_gain:
        fitted, best = start, first
    return fitted, first.loss / first.weight, best.loss / first.weight


def _sum_by_id(
    objective: Objective,
    others: list[_Fitted],
    own: _Fitted,
    predicted: _Predicted,
) -> list:
    """Return one shard's share of the ``_Sums`` for the column of ``own``."""
    rows, raws, splits, folds = predicted
    if splits is None:
        sides = [(folds != fold, folds == fold) for fold in range(_N_FOLDS)]
        splits = [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in sides]
    by_id = np.zeros((2, 2, *own.offsets.shape))
    loss = total_weight = 0.0
    for fold, (raw, split) in enumerate(zip(raws, splits, strict=True)):
        for each in *others, own:
            raw = raw + each.offsets[fold].take(rows.ids[each.column], axis=1)
        mean = objective.predict(raw)
        terms = np.array(objective.newton(rows.y, mean)) * rows.weight
        for side, chosen in enumerate(split):
            ids = rows.ids[own.column].take(chosen)
            for term, output in np.ndindex(terms.shape[:2]):
                by_id[side, term, fold, output] = np.bincount(
                    ids, terms[term, output].take(chosen), by_id.shape[-1]
                )
        test = split[1]
        losses = objective.row_losses(rows.y[:, test], mean[:, test])
        loss += (losses * rows.weight[test]).sum()
        total_weight += rows.weight[test].sum()
    return [by_id[..., :-1], loss, total_weight]


def _dispersion(by_id: np.ndarray) -> float:
    """Estimate a residual's variance per unit of Hessian, whatever the ids' effects.

    An id's mean residuals G/H on training and on held-out rows differ by chance alone.
    That difference has the variance φ (1/H_train + 1/H_test).
    """
    (g_train, h_train), (g_test, h_test) = by_id
    total = h_train + h_test + 1e-300
    squares = ((g_train * (h_test / total) - g_test * (h_train / total)) ** 2).sum()
    return float(squares / ((h_train * (h_test / total)).sum() + 1e-300))


def _newton_step(by_id: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the change in the offsets under the best λ, and its held-out gain.

    The gain of a change d is Σ (d G − d² H / 2) on the held-out rows, to second order.
    """
    if not by_id[0, 1].any():
        return np.zeros_like(offsets), 0.0
    unit = by_id[0, 1].sum() / np.count_nonzero(by_id[0, 1])

    def step_and_gain(log_penalty: float, ids: slice) -> tuple[np.ndarray, float]:
        (g_train, h_train), (g_test, h_test) = by_id[..., ids]
        penalty = unit * np.exp(log_penalty)
        step = (g_train - penalty * offsets[..., ids]) / (h_train + penalty)
        return step, float((step * (g_test - step * h_test / 2)).sum())

    sample = slice(None, None, offsets.shape[-1] // _MAX_IDS_FOR_PENALTY + 1)
    best = minimize_scalar(
        lambda log_penalty: -step_and_gain(log_penalty, sample)[1],
        bounds=(-6, 10),
        options={"xatol": 0.05},
    )
    return step_and_gain(best.x, slice(None))
