"""Learn a repair from scores, outcomes and binned columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._encoder import ColumnEncoder
from skmc._binning._ids import IdColumn
from skmc._boosting._constraints import Constraints
from skmc._boosting._distributed import SummedEnsemble
from skmc._boosting._embedding_columns import add_embedding
from skmc._boosting._ensemble import Ensemble, make_folds, no_progress
from skmc._boosting._history import Change, History, largest_changes
from skmc._boosting._id_offsets import fit_id_offsets
from skmc._boosting._loop import Fold
from skmc._boosting._plan import Plan
from skmc._boosting._rate_table import collapsed
from skmc._boosting._repair import Repair
from skmc._boosting._shards import RepairRows, Shard, ShardedData
from skmc._boosting._sources import ScoreSource
from skmc._boosting._stages import ResidualScale
from skmc._boosting._start import Start, fit_start
from skmc._boosting._totals import with_total_matched
from skmc._frames._partitions import InMemory
from skmc._render._repairs import repair_notes, unused_embeddings
from skmc._utils._threads import Threads
from skmc.auditors._boosted_trees import Trees
from skmc.auditors._linear import Linear
from skmc.losses._links import NEAR_CERTAIN
from skmc.losses._objective import Objective

# Two neighbours each predict the other, so chance gains more here than on a column.
_LEAST_EMBEDDING_GAIN = 8
OnStep = Callable[[], object]


class _Boosted(NamedTuple):
    """The fold models after boosting, and the ensemble that made them."""

    repair: Repair
    ensemble: Ensemble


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

    def learn(self, data: ShardedData, on_step: OnStep) -> Repair:
        """Fit and return the repair, calling ``on_step`` after each boosting step.

        The fold models are boosted, and ids get their offsets. Under the log link,
        predictions are then scaled to the total of y, unless that raises the held-out
        loss.
        """
        if not self.plan.averages:
            data = data._replace(sample=_with_split_of_all_rows(data.sample))
        with Threads(self.n_jobs) as threads:
            if data.shards is None:
                boosted = self._boost(data.sample, threads, on_step)
            else:
                boosted = self._boost_on_all_rows(data, threads, on_step)
            if data.embeddings:
                boosted, data = self._try_embeddings(boosted, data, threads, on_step)
        repair, ensemble = boosted
        has_total = self.objective.link_name == "log"
        is_refused = has_total and ensemble.matching_total_harms()
        del boosted, ensemble  # the folds hold several copies of the rows

        of_folds = repair
        if not self.plan.averages:
            repair = replace(repair, chains=repair.chains[-1:])
        offsets = fit_id_offsets(
            repair if data.shards else of_folds, self.id_columns, data
        )
        repair, rows = offsets.add_to(repair, data.rows)
        if self.plan.is_rate_table:
            repair = collapsed(repair)
        if has_total and not is_refused:
            repair = with_total_matched(repair, rows, self.n_jobs)
        if self.on_held_out is not None:
            mean = offsets.held_out(of_folds, data.sample)
            self.on_held_out(repair.start.objective.bound(mean * repair.total_factor))
        return repair.with_notes(repair_notes(repair, is_refused))

    def learn_line(self, data: ShardedData) -> Repair:
        """Fit and return a repair that has a global slope and intercept alone."""
        plan = replace(
            self.plan, family=Linear(), repair_groups=[], reads_score=True, max_rounds=0
        )
        with Threads(self.n_jobs) as threads:
            return (
                replace(self, plan=plan)
                ._boost(data.sample, threads, no_progress)
                .repair
            )

    def _boost(self, sample: Shard, threads: Threads, on_step: OnStep) -> _Boosted:
        """Boost a fold model for each split of rows that are in memory."""
        start = self._start(sample.rows)
        ensemble = self._ensemble(Ensemble, start, sample, threads, on_step)
        return self._run(start, sample, ensemble)

    def _boost_on_all_rows(
        self, data: ShardedData, threads: Threads, on_step: OnStep
    ) -> _Boosted:
        """Boost on more rows than the sample, by trees that are grown from their sums.

        Other families, and constrained trees, are then fitted on the sample to those
        trees' predictions, which are as exact as all rows make them.
        """
        assert data.shards is not None
        rows, splits = data.sample
        start, plan = self._start(rows), self.plan
        mean = start.mean(rows.scores)
        lacks_class = _impute_absent_classes(rows.y, mean, self.objective) is not rows.y
        can_follow = plan.has_plain_trees or self.objective.is_differentiable
        if lacks_class or not can_follow:
            return self._boost(data.sample, threads, on_step)

        free = replace(
            self, plan=replace(plan, family=Trees(), constraints=Constraints())
        )
        one_split = Shard(rows, splits[:1])
        trees: Any = free._ensemble(SummedEnsemble, start, one_split, threads, on_step)
        trees.shards, trees.start, trees.held_out = data.shards, start, data.held_out
        sample_weight = trees.folds[0].weight.sum()
        trees.unit_weight = sample_weight / rows.weight.sum()
        boosted = free._run(start, one_split, trees)
        if plan.has_plain_trees:
            return boosted

        exact = boosted.repair.predict(rows.scores, rows.codes, threads)
        sample = Shard(replace(rows, y=exact), splits)
        evidence = sample_weight / data.share, trees.scale
        ensemble = self._ensemble(Ensemble, start, sample, threads, on_step, *evidence)
        # The losses against those predictions lack the noise of y, which is a constant.
        losses = start.objective.row_losses
        noise = np.average(losses(rows.y, exact) - losses(exact, exact), 0, rows.weight)
        return self._run(start, sample, ensemble, float(noise))

    def _try_embeddings(
        self, without: _Boosted, data: ShardedData, threads: Threads, on_step: OnStep
    ) -> tuple[_Boosted, ShardedData]:
        """Boost afresh with binned columns for each embedding; return the better fit.

        Those columns describe the residuals that the fit ``without`` them leaves.
        """
        rows, splits = data.sample
        mean = without.repair.predict(rows.scores, rows.codes, threads)
        objective = without.repair.start.objective.adapted_to(rows.y, mean, rows.weight)
        terms, features = np.array(objective.newton(rows.y, mean)), self.features
        for embedding in data.embeddings:
            features, rows = add_embedding(embedding, features, rows, terms, splits)
        added = range(len(self.features.codings), len(features.codings))
        plan = replace(self.plan, features=[*self.plan.features, *added])
        sample = Shard(rows, splits)
        found = replace(self, features=features, plan=plan)._boost(
            sample, threads, on_step
        )
        before, after = (
            each.repair.history.attempts[-1].after for each in (without, found)
        )
        by_chance = without.ensemble.scale.dispersion / without.ensemble.held_out_weight
        if before - after > _LEAST_EMBEDDING_GAIN * by_chance:
            return found, data._replace(sample=sample, rows=InMemory(rows))
        note = unused_embeddings([each.name for each in data.embeddings])
        return without._replace(repair=without.repair.with_notes([note])), data

    def _start(self, rows: RepairRows) -> Start:
        """Fit the map from scores to the predictions that corrections start from."""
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
        return start

    def _ensemble(
        self,
        kind: type[Ensemble],
        start: Start,
        sample: Shard,
        threads: Threads,
        on_step: OnStep,
        total_weight: float | None = None,
        scale: ResidualScale | None = None,
    ) -> Ensemble:
        """Return fold models with no stage yet. See ``make_folds`` and ``Ensemble``."""
        rows, splits = sample
        mean = start.mean(rows.scores)
        y = _impute_absent_classes(rows.y, mean, self.objective)
        raws = [start.raw(mean)] * len(splits)
        return kind(
            make_folds(rows.codes, y, rows.weight, raws, splits, total_weight),
            self.features.codings,
            start.objective,
            self.seed,
            threads,
            on_step,
            self.plan.constraints,
            self.features.outputs,
            scale,
        )

    def _run(
        self, start: Start, sample: Shard, ensemble: Ensemble, noise: float = 0.0
    ) -> _Boosted:
        """Try the planned stages, and record them. ``noise`` is added to each loss."""
        attempts = [
            replace(each, before=each.before + noise, after=each.after + noise)
            for each in self.plan.run(ensemble)
        ]
        changes, folds = [], ensemble.folds
        if folds[0].stages:
            held_out = np.concatenate([test for _, test in sample.splits])
            changes = self._changes(folds, start.mean(sample.rows.scores[:, held_out]))
        history = History(
            list(dict.fromkeys(self.features.names)), [], attempts, changes
        )
        chains = [fold.stages for fold in folds]
        return _Boosted(
            Repair(self.source, start, self.features, chains, history), ensemble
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
