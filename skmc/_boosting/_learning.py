"""Learn a repair from shards of scores, outcomes and binned columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skmc._binning._encoder import ColumnEncoder
from skmc._boosting._ensemble import Ensemble, make_folds, no_progress
from skmc._boosting._history import Change, History, largest_changes
from skmc._boosting._loop import Fold
from skmc._boosting._plan import Plan
from skmc._boosting._repair import Repair, run_chain
from skmc._boosting._shards import RepairRows, Shard, ShardedData
from skmc._boosting._sources import ScoreSource
from skmc._boosting._start import fit_start
from skmc._boosting._waves import Progress, merge, waves_of
from skmc._frames._partitions import Partitions
from skmc._render._repairs import repair_notes
from skmc._utils._threads import Threads
from skmc.losses._objective import Objective

_MAX_TOTAL_PASSES = 20


@dataclass(frozen=True)
class Task:
    """All that is settled before any row is learned from."""

    source: ScoreSource
    objective: Objective
    is_rank: bool
    may_fall: bool  # whether a rank may be read in reverse
    features: ColumnEncoder
    plan: Plan
    output_names: list[str]
    seed: int
    n_jobs: int | None

    def learn(self, data: ShardedData, on_step: Callable[[], object]) -> Repair:
        """Boost one model for each split, on each wave of shards in turn."""
        shards = data.shards
        if not shards.in_memory:
            on_step = no_progress  # a progress bar cannot travel to a worker
        waves = waves_of(len(shards))
        step = partial(self._learn_from_shard, waves, on_step)
        repair, is_refused = shards.run_in_waves(step, merge, waves)
        if not self.plan.averages:
            repair = replace(repair, chains=repair.chains[-1:])
        if self.objective.link_name == "log" and not is_refused:
            repair = _with_total_matched(repair, data.rows, self.n_jobs)
        return repair.with_notes(repair_notes(repair, is_refused))

    def _learn_from_shard(
        self,
        waves: list[range],
        on_step: Callable[[], object],
        shard: Shard,
        index: int,
        state: Progress | None,
    ) -> Progress:
        rows, splits = shard
        if not self.plan.averages:
            splits = [*splits, (np.arange(len(rows.weight)), np.arange(0))]
        repair = (
            self._initial_repair(Shard(rows, splits)) if state is None else state.repair
        )
        history = repair.history
        mean = repair.start.mean(rows.scores)
        with Threads(self.n_jobs) as threads:
            run = partial(run_chain, repair.start.raw(mean), rows.codes)
            raws = threads.map(run, repair.chains)
            folds = make_folds(
                rows.codes,
                _impute_absent_classes(rows.y, mean, self.objective),
                rows.weight,
                raws,
                splits,
            )
            seed = self.seed + index
            ensemble = Ensemble(
                folds,
                self.features.codings,
                repair.start.objective,
                seed,
                threads,
                on_step,
                self.plan.constraints,
            )
            attempts = self.plan.run(ensemble, index, waves)
        history = replace(history, attempts=history.attempts + attempts)
        if index == 0 and folds[0].stages:
            before = np.hstack([mean[:, test] for _, test in splits])
            history = replace(history, changes=self._changes(folds, before))
        chains = [old + f.stages for old, f in zip(repair.chains, folds, strict=True)]
        is_refused = (
            self.objective.link_name == "log" and ensemble.matching_total_harms()
        )
        return Progress(replace(repair, chains=chains, history=history), is_refused)

    def _initial_repair(self, shard: Shard) -> Repair:
        rows, splits = shard
        return Repair(
            self.source,
            fit_start(
                rows.scores,
                rows.y,
                rows.weight,
                self.objective,
                self.is_rank,
                self.may_fall,
            ),
            self.features,
            chains=[[] for _ in splits],
            history=History(
                [coding.name for coding in self.features.codings], [], [], []
            ),
        )

    def _changes(self, folds: list[Fold], before: np.ndarray) -> list[Change]:
        codes = np.hstack([fold.codes[:, fold.n_train :] for fold in folds])
        weight = np.hstack([fold.weight[fold.n_train :] for fold in folds])
        raw = np.hstack([fold.raw[:, fold.n_train :] for fold in folds])
        after = self.objective.predict(raw)
        return largest_changes(
            self.features.codings, codes, weight, before, after, self.output_names
        )


def _impute_absent_classes(
    y: np.ndarray, mean: np.ndarray, objective: Objective
) -> np.ndarray:
    """Give each class that no row has its predicted share of every label.

    The labels then say nothing for or against it, and so cannot wipe it out.
    """
    if objective.link_name == "logit" and y.min() == y.max() and y.min() in (0, 1):
        return mean
    absent = y.sum(axis=1) == 0
    if objective.link_name != "softmax" or not absent.any():
        return y
    return np.where(absent[:, None], mean, y * (1 - mean[absent].sum(axis=0)))


def _with_total_matched(repair: Repair, rows: Partitions, n_jobs: int | None) -> Repair:
    """Scale predictions so that they add up to the outcomes."""
    objective = repair.start.objective
    predicted = rows.map(partial(_with_predictions, repair, n_jobs))
    is_unbounded = objective.low <= 0 and objective.high == np.inf
    factor = 1.0
    for _ in range(_MAX_TOTAL_PASSES):
        observed, free, bounded = predicted.sum(partial(_totals, objective, factor))
        if not free > 0 or not observed > bounded:
            break  # the bounds leave no way to match
        ratio = (observed - bounded) / free
        factor *= ratio
        if is_unbounded or abs(ratio - 1) < 1e-12:
            break
    return replace(repair, total_factor=float(factor))


def _with_predictions(
    repair: Repair, n_jobs: int | None, rows: RepairRows
) -> RepairRows:
    with Threads(n_jobs) as threads:
        return replace(rows, scores=repair.predict(rows.scores, rows.codes, threads))


def _totals(objective: Objective, factor: float, rows: RepairRows) -> np.ndarray:
    """Return the observed total, and the predicted one within and at the bounds."""
    scaled = factor * rows.scores[0]
    mean = objective.bound(scaled)
    terms = rows.y[0], mean * (mean == scaled), mean * (mean != scaled)
    return np.array([(rows.weight * term).sum() for term in terms])
