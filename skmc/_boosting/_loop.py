"""The boosting loop: fold models step together, and stop early on held-out loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from skmc._utils._threads import MANY_ROWS, Threads
from skmc.losses._objective import Objective

_BLOCK = 131_072


class Stage(Protocol):
    """One fitted step of a fold model's chain, which transforms raw predictions.

    Raw predictions are on the link's scale, and have shape (n_outputs, n_rows).
    """

    @property
    def cost(self) -> int:
        """The time to apply the stage, as a rough number of trees."""

    def __call__(self, raw: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return the new raw predictions."""


class Learner(Protocol):
    """Fits one ``Stage`` of one fold model, a boosting step at a time."""

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """Take one step, and return the change in the raw predictions of all rows.

        ``residual`` and ``hessian`` are weighted, and have shape (n_outputs, n_train).
        The change covers the held-out rows too.
        """

    def stage(self, n_steps: int) -> Stage:
        """Return the stage that the first ``n_steps`` steps add up to."""


@dataclass
class Fold:
    """One cross-validation split's data, raw predictions and fitted stages.

    In each array the ``n_train`` training rows come first, then the held-out rows.
    Weights are scaled so that one independent row weighs 1. A fold that holds out no
    rows takes as many steps as the others choose.
    """

    codes: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    raw: np.ndarray
    n_train: int
    stages: list[Stage] = field(default_factory=list)

    def held_out_loss(self, objective: Objective, raw: np.ndarray) -> float:
        """Return the weighted sum of the held-out rows' losses at ``raw``."""
        total = 0.0
        for rows in _blocks(self.n_train, len(self.weight)):
            mean = objective.predict(raw[:, rows])
            losses = objective.row_losses(self.y[:, rows], mean)
            total += float((losses * self.weight[rows]).sum())
        return total

    def newton(self, objective: Objective, raw: np.ndarray) -> np.ndarray:
        """Return the weighted residuals and Hessians of the training rows.

        The two are stacked, with shape (2, n_outputs, n_train).
        """
        both = np.empty((2, len(raw), self.n_train))
        for rows in _blocks(0, self.n_train):
            terms = objective.newton(self.y[:, rows], objective.predict(raw[:, rows]))
            for term, out in zip(terms, both, strict=True):
                np.multiply(term, self.weight[rows], out=out[:, rows])
        return both


def _blocks(start: int, stop: int) -> list[slice]:
    """Split a range of rows into slices whose temporary arrays fit the CPU cache."""
    return [slice(at, min(at + _BLOCK, stop)) for at in range(start, stop, _BLOCK)]


@dataclass(frozen=True)
class Schedule:
    """The early stopping rules for boosting one stage.

    A gain is a drop in the held-out loss, summed over the folds.
    """

    max_steps: int
    patience: int  # how many steps in a row may fail
    least_step_gain: float  # a step that gains less has failed
    least_gain: float  # a stage that gains less is dropped
    clear_loss: float = np.inf  # a step this much worse than the best fails twice


def boost(
    folds: Sequence[Fold],
    objective: Objective,
    make_learner: Callable[[int], Learner],
    schedule: Schedule,
    threads: Threads,
    on_step: Callable[[], object],
) -> tuple[float, float]:
    """Boost one stage on all folds together, with early stopping on held-out loss.

    ``make_learner(i)`` returns the learner of fold i. If the best step gains more than
    ``schedule.least_gain``, each fold gets the new stage and its raw predictions, in
    place. Return the summed held-out loss before and after; the two are equal if the
    stage is dropped.
    """

    def begin(index: int) -> _FoldRun:
        return _FoldRun(folds[index], objective, make_learner(index))

    is_small = folds[0].raw.shape[1] < MANY_ROWS
    if is_small:
        runs = [begin(index) for index in range(len(folds))]
    else:
        runs = threads.map(begin, range(len(folds)))
    before = best = reference_loss = sum(run.loss for run in runs)
    if schedule.least_gain == -np.inf:
        best = np.inf  # keep the best step, even if it is no gain
    best_raws, best_step, reference_step = [run.raw for run in runs], 0, 0
    for step in range(1, schedule.max_steps + 1):
        loss = sum(threads.map(_FoldRun.step, runs, take_turns=is_small))
        on_step()
        if loss < best - 1e-9 * abs(before):
            best, best_raws, best_step = loss, [run.raw for run in runs], step
        if loss < reference_loss - schedule.least_step_gain:
            reference_loss, reference_step = loss, step
        n_failed_steps = step - reference_step
        if loss > best + schedule.clear_loss:
            n_failed_steps += 1
        if n_failed_steps >= schedule.patience:
            break
    if best_step == 0 or not best < before - schedule.least_gain:
        return before, before
    for fold, run, raw in zip(folds, runs, best_raws, strict=True):
        fold.raw = raw
        fold.stages.append(run.learner.stage(best_step))
    return before, best


class _FoldRun:
    """One fold's learner, raw predictions and held-out loss while a stage is fitted."""

    def __init__(self, fold: Fold, objective: Objective, learner: Learner) -> None:
        self.fold, self.objective, self.learner = fold, objective, learner
        self._move_to(fold.raw)

    def step(self) -> float:
        """Take one boosting step, and return the new held-out loss."""
        change = self.learner.step(*self.fold.newton(self.objective, self.raw))
        self._move_to(self.raw + change)
        return self.loss

    def _move_to(self, raw: np.ndarray) -> None:
        """Set the raw predictions, and recompute the held-out loss."""
        self.raw, self.loss = raw, self.fold.held_out_loss(self.objective, raw)
