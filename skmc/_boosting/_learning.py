"""Learn a repair from shards of scores, outcomes and binned columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skmc._binning._encoder import ColumnEncoder
from skmc._binning._ids import IdColumn
from skmc._boosting._distributed import Progress, merge, waves_of
from skmc._boosting._embedding_columns import add_embedding
from skmc._boosting._ensemble import Ensemble, make_folds, no_progress
from skmc._boosting._history import Change, History, largest_changes
from skmc._boosting._id_offsets import fit_id_offsets
from skmc._boosting._loop import Fold
from skmc._boosting._plan import Plan
from skmc._boosting._rate_table import collapsed, with_total_in_base
from skmc._boosting._repair import Repair, run_chain
from skmc._boosting._shards import RepairRows, Shard, ShardedData
from skmc._boosting._sources import ScoreSource
from skmc._boosting._start import fit_start
from skmc._frames._partitions import InMemory, Partitions, only_partition
from skmc._render._repairs import repair_notes, unused_embeddings
from skmc._utils._threads import Threads
from skmc.auditors._linear import Linear
from skmc.losses._links import NEAR_CERTAIN
from skmc.losses._objective import Objective

_MAX_TOTAL_PASSES = 20
# Two neighbours each predict the other, so chance gains more here than on a column.
_LEAST_EMBEDDING_GAIN = 8


@dataclass(frozen=True)
class Task:
    """The configuration for fitting one repair. ``learn`` runs the fit."""

    source: ScoreSource
    objective: Objective
    is_rank: bool  # whether the score only ranks rows, and is not on y's scale
    allow_decreasing: bool  # whether such a score is reversed if y falls as it rises
    features: ColumnEncoder
    plan: Plan
    output_names: list[str]
    seed: int
    n_jobs: int | None
    id_columns: list[IdColumn]
    # Is given each row's prediction by the fold model that held it out. In memory only.
    on_held_out: Callable[[np.ndarray], object] | None = None

    def learn(self, data: ShardedData, on_step: Callable[[], object]) -> Repair:
        """Fit and return the repair, calling ``on_step`` after each boosting step.

        One fold model is boosted for each split, on each wave of shards in turn, and
        ids get their offsets. Under the log link, predictions are then scaled to the
        total of y, unless that raises the held-out loss.
        """
        if not self.plan.averages:
            data = data._replace(shards=data.shards.map(_with_split_of_all_rows))
        progress = self._boost(data.shards, on_step)
        if data.embeddings:
            progress, data = self._try_embeddings(progress, data, on_step)
        repair, is_refused, _ = progress
        offsets = fit_id_offsets(repair, self.id_columns, data.shards)
        of_folds = repair
        if not self.plan.averages:
            repair = replace(repair, chains=repair.chains[-1:])
        repair, rows = offsets.add_to(repair, data.rows)
        if self.plan.is_rate_table:
            repair = collapsed(repair)
        if self.objective.link_name == "log" and not is_refused:
            match = _with_base_matched if repair.is_rate_table else _with_total_matched
            repair = match(repair, rows, self.n_jobs)
        if self.on_held_out is not None:
            mean = offsets.held_out(of_folds, only_partition(data.shards))
            self.on_held_out(repair.start.objective.bound(mean * repair.total_factor))
        return repair.with_notes(repair_notes(repair, is_refused))

    def _boost(self, shards: Partitions, on_step: Callable[[], object]) -> Progress:
        """Boost the fold models on all shards."""
        if not shards.in_memory:
            on_step = no_progress  # a progress bar cannot be sent to a worker
        waves = waves_of(len(shards))
        step = partial(self._learn_from_shard, waves, on_step)
        return shards.run_in_waves(step, merge, waves)

    def _try_embeddings(
        self, without: Progress, data: ShardedData, on_step: Callable[[], object]
    ) -> tuple[Progress, ShardedData]:
        """Boost afresh with binned columns for each embedding; return the better fit.

        Those columns describe the residuals that the fit ``without`` them leaves.
        """
        rows, splits = only_partition(data.shards)
        with Threads(self.n_jobs) as threads:
            mean = without.repair.predict(rows.scores, rows.codes, threads)
        objective = without.repair.start.objective.adapted_to(rows.y, mean, rows.weight)
        terms, features = np.array(objective.newton(rows.y, mean)), self.features
        for embedding in data.embeddings:
            features, rows = add_embedding(embedding, features, rows, terms, splits)
        added = range(len(self.features.codings), len(features.codings))
        plan = replace(self.plan, features=[*self.plan.features, *added])
        shards = InMemory(Shard(rows, splits))
        found = replace(self, features=features, plan=plan)._boost(shards, on_step)
        before, after = (
            each.repair.history.attempts[-1].after for each in (without, found)
        )
        if before - after > _LEAST_EMBEDDING_GAIN * without.chance_gain:
            return found, data._replace(shards=shards, rows=InMemory(rows))
        note = unused_embeddings([each.name for each in data.embeddings])
        return without._replace(repair=without.repair.with_notes([note])), data

    def learn_line(self, data: ShardedData) -> Repair:
        """Fit and return a repair that has a global slope and intercept alone."""
        plan = replace(
            self.plan, family=Linear(), repair_groups=[], reads_score=True, max_rounds=0
        )
        task = replace(self, plan=plan, id_columns=[], on_held_out=None)
        return task.learn(data._replace(embeddings=()), no_progress)

    def _learn_from_shard(
        self,
        waves: list[range],
        on_step: Callable[[], object],
        shard: Shard,
        index: int,
        state: Progress | None,
    ) -> Progress:
        """Boost the fold models on shard number ``index``; return the longer repair.

        ``state`` is the result of the earlier waves, or None for the first shard.
        """
        rows, splits = shard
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
                self.features.outputs,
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
        chance_gain = ensemble.scale.dispersion / ensemble.held_out_weight
        repair = replace(repair, chains=chains, history=history)
        return Progress(repair, is_refused, chance_gain)

    def _initial_repair(self, shard: Shard) -> Repair:
        """Return a repair with a fitted ``Start``, and an empty chain per split."""
        rows, splits = shard
        start = fit_start(
            rows.scores,
            rows.y,
            rows.weight,
            self.objective,
            self.is_rank,
            self.allow_decreasing,
        )
        if self.source.are_logits:  # large ones are no rounding, and keep their order
            start = replace(start, clip_by=NEAR_CERTAIN)
        return Repair(
            self.source,
            start,
            self.features,
            chains=[[] for _ in splits],
            history=History(list(dict.fromkeys(self.features.names)), [], [], []),
        )

    def _changes(self, folds: list[Fold], before: np.ndarray) -> list[Change]:
        """Return the segments whose held-out predictions moved most from ``before``."""
        codes = np.hstack([fold.codes[:, fold.n_train :] for fold in folds])
        weight = np.hstack([fold.weight[fold.n_train :] for fold in folds])
        raw = np.hstack([fold.raw[:, fold.n_train :] for fold in folds])
        after = self.objective.predict(raw)
        return largest_changes(
            self.features.codings, codes, weight, before, after, self.output_names
        )


def _with_split_of_all_rows(shard: Shard) -> Shard:
    """Append a split that trains on all of a shard's rows, and holds out none."""
    everything = np.arange(len(shard.rows.weight)), np.arange(0)
    return Shard(shard.rows, [*shard.splits, everything])


def _impute_absent_classes(
    y: np.ndarray, mean: np.ndarray, objective: Objective
) -> np.ndarray:
    """Return y with each class that never occurs set to its predicted probability.

    The other classes are scaled so that each row still sums to 1. An absent class then
    has no residual, so boosting does not push its probability to zero.
    """
    if objective.link_name == "logit" and y.min() == y.max() and y.min() in (0, 1):
        return mean
    absent = y.sum(axis=1) == 0
    if objective.link_name != "softmax" or not absent.any():
        return y
    return np.where(absent[:, None], mean, y * (1 - mean[absent].sum(axis=0)))


def _with_total_matched(repair: Repair, rows: Partitions, n_jobs: int | None) -> Repair:
    """Return the repair with a ``total_factor`` that makes predictions sum to y.

    Clipping to the bounds changes the sum, so the factor is found by iteration.
    """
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


def _with_base_matched(repair: Repair, rows: Partitions, n_jobs: int | None) -> Repair:
    """Return a rate table whose base makes predictions sum to y.

    The base comes before the bounds, so where they bind it takes several passes.
    """
    for _ in range(_MAX_TOTAL_PASSES):
        matched = _with_total_matched(repair, rows, n_jobs)
        if abs(matched.total_factor - 1) < 1e-10:
            break
        repair = with_total_in_base(matched)
    return repair


def _with_predictions(
    repair: Repair, n_jobs: int | None, rows: RepairRows
) -> RepairRows:
    """Return the rows with their scores replaced by the repair's predictions."""
    with Threads(n_jobs) as threads:
        return replace(rows, scores=repair.predict(rows.scores, rows.codes, threads))


def _totals(objective: Objective, factor: float, rows: RepairRows) -> np.ndarray:
    """Return three weighted sums: of y, of unclipped and of clipped predictions.

    The predictions are ``factor * rows.scores``, clipped to the objective's bounds.
    """
    scaled = factor * rows.scores[0]
    mean = objective.bound(scaled)
    terms = rows.y[0], mean * (mean == scaled), mean * (mean != scaled)
    return np.array([(rows.weight * term).sum() for term in terms])
