"""Learn a repair from scores, outcomes and binned columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skmc._data import Features, Partitions, Split
from skmc._jit import Threads
from skmc.calibration._boosting import Fold
from skmc.calibration._ensemble import Ensemble, make_folds
from skmc.calibration._history import Change, largest_changes
from skmc.calibration._plan import Attempt, Plan
from skmc.calibration._repair import Repair, run_chain
from skmc.calibration._start import fit_start
from skmc.losses._objective import Objective

_MAX_TOTAL_PASSES = 20


@dataclass(frozen=True)
class Rows:
    """The rows that a repair learns from. The last axis of each array is the row."""

    codes: np.ndarray
    scores: np.ndarray
    y: np.ndarray
    weight: np.ndarray

    def __sizeof__(self) -> int:
        # Dask asks, to know what it must spill to disk.
        return sum(array.nbytes for array in vars(self).values())

    def take(self, chosen: np.ndarray) -> "Rows":
        """Return the rows that a mask marks."""
        if chosen.all():
            return self
        arrays = self.codes, self.scores, self.y, self.weight
        return Rows(*(array.compress(chosen, axis=-1) for array in arrays))


@dataclass(frozen=True)
class Learned:
    """A repair, and the story of how it came about."""

    repair: Repair
    attempts: list[Attempt]
    changes: list[Change]


@dataclass(frozen=True)
class Task:
    """All that is settled before any row is learned from."""

    objective: Objective
    is_rank: bool
    features: Features
    plan: Plan
    output_names: list[str]
    seed: int

    def learn(
        self,
        rows: Rows,
        splits: Sequence[Split],
        threads: Threads,
        on_step: Callable[[], object],
    ) -> Learned:
        """Fit one model for each split, on rows that all have weight."""
        start = fit_start(
            rows.scores, rows.y, rows.weight, self.objective, self.is_rank
        )
        mean = start.mean(rows.scores)
        folds = make_folds(
            rows.codes, rows.y, rows.weight, [start.raw(mean)] * len(splits), splits
        )
        ensemble = Ensemble(
            folds, self.features.codings, self.objective, self.seed, threads, on_step
        )
        attempts = list(self.plan.run(ensemble))
        repair = Repair(start, self.features, [fold.stages for fold in folds])
        changes = (
            self._changes(folds, [mean[:, test] for _, test in splits])
            if folds[0].stages
            else []
        )
        return Learned(repair, attempts, changes)

    def learn_more(
        self,
        learned: Learned,
        rows: Rows,
        splits: Sequence[Split],
        threads: Threads,
        is_last: bool,
    ) -> Learned:
        """Let each fold model go on boosting, on rows that it has not seen."""
        repair = learned.repair
        raw = repair.start.raw(repair.start.mean(rows.scores))
        raws = threads.map(partial(run_chain, raw, rows.codes), repair.chains)
        folds = make_folds(rows.codes, rows.y, rows.weight, raws, splits)
        ensemble = Ensemble(
            folds,
            self.features.codings,
            self.objective,
            self.seed + len(learned.attempts),
            threads,
        )
        attempts = [
            attempt
            for attempt in self.plan.run_again(ensemble, is_last)
            if attempt.kept
        ]
        chains = [
            chain + fold.stages
            for chain, fold in zip(repair.chains, folds, strict=True)
        ]
        return Learned(
            replace(repair, chains=chains), learned.attempts + attempts, learned.changes
        )

    def _changes(self, folds: list[Fold], before: list[np.ndarray]) -> list[Change]:
        codes = np.hstack([fold.codes[:, fold.n_train :] for fold in folds])
        weight = np.hstack([fold.weight[fold.n_train :] for fold in folds])
        after = self.objective.predict(
            np.hstack([fold.raw[:, fold.n_train :] for fold in folds])
        )
        return largest_changes(
            self.features.codings,
            codes,
            weight,
            np.hstack(before),
            after,
            self.output_names,
        )


def with_total_matched(repair: Repair, rows: Partitions, n_jobs: int | None) -> Repair:
    """Under a log link, scale predictions so that they add up to the outcomes."""
    if repair.start.objective.link_name != "log":
        return repair
    predicted, factor = rows.map(partial(_with_predictions, repair, n_jobs)), 1.0
    for _ in range(_MAX_TOTAL_PASSES):
        observed, free, bounded = predicted.sum(
            partial(_totals, repair.start.objective, factor)
        )
        if not free > 0 or not observed > bounded:
            break  # the bounds leave no way to match
        ratio = (observed - bounded) / free
        factor *= ratio
        is_unbounded = (
            repair.start.objective.low <= 0 and repair.start.objective.high == np.inf
        )
        if is_unbounded or abs(ratio - 1) < 1e-12:
            break
    return replace(repair, total_factor=float(factor))


def _with_predictions(repair: Repair, n_jobs: int | None, rows: Rows) -> Rows:
    with Threads(n_jobs) as threads:
        return replace(rows, scores=repair.predict(rows.scores, rows.codes, threads))


def _totals(objective: Objective, factor: float, rows: Rows) -> np.ndarray:
    """Return the observed total, and the predicted one within and at the bounds."""
    scaled = factor * rows.scores[0]
    mean = objective.bound(scaled)
    terms = rows.y[0], mean * (mean == scaled), mean * (mean != scaled)
    return np.array([(rows.weight * term).sum() for term in terms])
