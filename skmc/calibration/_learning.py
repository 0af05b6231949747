"""Learn a repair from scores, outcomes and binned columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skmc._data import Features, Split
from skmc._jit import Threads
from skmc.auditors._boosting import Fold
from skmc.auditors._ensemble import Ensemble, make_folds
from skmc.calibration._plan import Attempt, Plan
from skmc.calibration._repair import Repair, match_total
from skmc.calibration._start import fit_start
from skmc.calibration._summary import Change, largest_changes
from skmc.losses._objective import Objective


@dataclass(frozen=True)
class Rows:
    """The rows that a repair learns from. The last axis of each array is the row."""

    codes: np.ndarray
    scores: np.ndarray
    y: np.ndarray
    weight: np.ndarray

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


def with_total_matched(repair: Repair, rows: Rows, threads: Threads) -> Repair:
    """Under a log link, scale predictions so that they add up to the outcomes."""
    objective = repair.start.objective
    if objective.link_name != "log":
        return repair
    mean = repair.predict(rows.scores, rows.codes, threads)[0]
    observed = float((rows.weight * rows.y[0]).sum())
    factor = match_total(mean, rows.weight, observed, objective.low, objective.high)
    return replace(repair, total_factor=factor)
