"""Add stages to the fold models, and set the held-out gain that each must reach."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from skmc._binning._coding import Coding, RangeCoding, score_coding
from skmc._binning._counts import count_numbers
from skmc._binning._kernels import find_bins, sum_by_bin
from skmc._boosting._constraints import Constraints
from skmc._boosting._loop import Fold, Learner, Schedule, boost
from skmc._boosting._monotone import CurveLearner, TiltLearner, knots_of
from skmc._boosting._stages import (
    DirectLineLearner,
    LineLearner,
    PastOnly,
    ResidualScale,
    RoundLearner,
)
from skmc._dataset._splits import Split
from skmc._utils._threads import MANY_ROWS, Threads
from skmc.auditors._protocol import Family, Layout
from skmc.losses._objective import Objective
from skmc.losses._proper import MeanLoss

_SCORE_BINS = 64
# Thresholds on the held-out loss, in units of the residuals' dispersion. Fitting one
# parameter to noise changes the loss by about one unit.
_LEAST_GAIN = 1.0  # to keep the global line or the first round
LEAST_LATER_GAIN = 4.0  # to keep the curve or a later round
_LEAST_STEP_GAIN = 1.0  # for a step to reset the patience
_CLEAR_LOSS = 3.0  # a step that is this much worse than the best fails twice
# With n informative rows, a stage must gain a further _FEW_ROWS / n units.
_FEW_ROWS = 160
# A stage is shrunk by this many times those units' share of its gain, within limits.
_SHRINKAGE = 1.5
_LEAST_SHRINKAGE, _MOST_SHRINKAGE = 0.1, 0.9
# A first round that gains more than this share of the loss is always followed up.
_SLIGHT_SHARE = 0.03
# The relative rise in loss that is accepted for the sake of matching the total.
_HARMLESS_RISE = 0.01


def no_progress() -> None:
    """Do nothing: the ``on_step`` callback for when there is no progress bar."""


def make_folds(
    codes: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    raws: Sequence[np.ndarray],
    splits: Sequence[Split],
    total_weight: float | None = None,
) -> list[Fold]:
    """Build a ``Fold`` for each split, with its training rows before its test rows.

    ``raws`` holds each split's raw predictions for all rows. Weights must be positive,
    and are rescaled so that one independent row weighs 1, or to ``total_weight``.
    """
    weight = weight / weight.max()
    folds = []
    for raw, (train, test) in zip(raws, splits, strict=True):
        rows = np.concatenate([train, test])
        fold = Fold(
            codes=codes.take(rows, axis=-1),
            y=y.take(rows, axis=-1),
            weight=weight.take(rows, axis=-1),
            raw=raw.take(rows, axis=-1),
            n_train=len(train),
        )
        folds.append(fold)
    unit = weight.sum() / total_weight if total_weight else weight_of_one_row(folds)
    for fold in folds:
        fold.weight /= unit
    return folds


def weight_of_one_row(folds: Sequence[Fold]) -> float:
    """Estimate the sample weight that is worth one independent row.

    The total weight divided by the result is the effective sample size. Counting rows
    instead would make a weight of 2 differ from a repeated row.

    The training and test rows of a split differ in each bin's mean outcome by chance
    alone, so the size of these differences gives the sample size. This also holds for
    survey weights, and for several rows from one person.
    """
    between = within = n_compared = n_filled = 0.0
    for fold in folds:
        outcome = (fold.y * np.arange(1, len(fold.y) + 1)[:, None]).sum(axis=0)
        outcome -= np.average(outcome, weights=fold.weight)
        moments = np.column_stack(
            [fold.weight, fold.weight * outcome, fold.weight * outcome**2]
        )
        codes = fold.codes if len(fold.codes) else _score_bins(fold)[None]
        train = sum_by_bin(codes, moments[: fold.n_train])
        test = sum_by_bin(
            np.ascontiguousarray(codes[:, fold.n_train :]), moments[fold.n_train :]
        )
        shared = (train[..., 0] > 0) & (test[..., 0] > 0)
        (w_a, sum_a, squares_a) = train[shared].T
        (w_b, sum_b, squares_b) = test[shared].T
        total = w_a + w_b
        between += ((sum_a / w_a - sum_b / w_b) ** 2 * w_a * w_b / total).sum()
        within += (
            (squares_a + squares_b) / total - ((sum_a + sum_b) / total) ** 2
        ).sum()
        n_compared += shared.sum()
        n_filled += np.count_nonzero(test[..., 0])
        if n_compared > 500:
            break
    total_weight = folds[0].weight.sum()
    if n_compared < n_filled / 2:  # rows are so few that most bins hold one
        fold = folds[0]
        rows = np.vstack([fold.codes, fold.y, fold.raw])
        return total_weight / np.unique(rows, axis=1).shape[1]
    if not within > 1e-9 * n_compared * moments[:, 2].sum() / moments[:, 0].sum():
        return total_weight / 10_000  # y has no noise, so any sample size will do
    return float(np.clip(between / within, total_weight * 1e-9, total_weight / 2))


def _score_bins(fold: Fold) -> np.ndarray:
    """Return the quantile bin of each row's raw prediction, for the last output."""
    score = np.ascontiguousarray(fold.raw[-1])
    return find_bins(score, score_coding(count_numbers(score, fold.weight)).edges, 0)


class Ensemble:
    """The fold models during a fit, with a method to try each kind of stage.

    A stage is boosted on all folds together. It is appended to each fold's ``stages``
    only if it lowers the held-out loss by enough.
    """

    def __init__(
        self,
        folds: list[Fold],
        codings: Sequence[Coding],
        objective: Objective,
        seed: int,
        threads: Threads,
        on_step: Callable[[], object] = no_progress,
        constraints: Constraints | None = None,
        outputs: dict[int, int] | None = None,
        fixed_scale: ResidualScale | None = None,
    ) -> None:
        self.fixed_scale = fixed_scale  # for a y whose noise was removed
        self.outputs = outputs or {}  # of the columns that only one output may read
        self.constraints = constraints or Constraints()
        self.folds, self.codings, self.objective = folds, codings, objective
        self.threads, self.on_step = threads, on_step
        self.rng = np.random.default_rng(seed)
        self.held_out_weight = sum(fold.weight[fold.n_train :].sum() for fold in folds)
        self._update_scale()

    def add_line(self, fit_slope: bool, max_slope: float) -> tuple[float, float]:
        """Try a global slope and intercept for the raw predictions.

        Return the mean held-out loss before and after. Without ``fit_slope``, only the
        intercept is fitted. ``max_slope`` applies only to a loss that is not
        differentiable.
        """
        scale = self.scale
        least_gain = self._least_gain(_LEAST_GAIN, scale)
        learner: Callable[..., Learner] = LineLearner
        n_steps = 20
        if not self.objective.is_differentiable:
            learner = partial(DirectLineLearner, self.objective, max_slope=max_slope)
            n_steps = 1
        schedule = Schedule(
            max_steps=n_steps,
            patience=2,
            least_step_gain=0.1 * scale.dispersion,
            least_gain=least_gain,
        )
        return self._boost(
            lambda index: learner(self.folds[index], fit_slope),
            schedule,
            has_kernel=False,
        )

    def add_curve(self) -> tuple[float, float]:
        """Try a global, non-decreasing, piecewise linear map of the raw predictions.

        Return the mean held-out loss before and after.
        """
        scale, knots = self.scale, knots_of(self.folds[0])
        least_gain = self._least_gain(LEAST_LATER_GAIN, scale)
        schedule = Schedule(
            max_steps=10 if len(knots) else 0,
            patience=2,
            least_step_gain=0.1 * scale.dispersion,
            least_gain=least_gain,
        )
        return self._boost(
            lambda index: CurveLearner(self.folds[index], knots), schedule
        )

    def add_rounds(
        self,
        family: Family,
        readable: Sequence[int],
        reads_score: bool,
        max_rounds: int,
    ) -> Iterator[tuple[float, float]]:
        """Add up to ``max_rounds`` boosting rounds, until one gains too little.

        Yield the mean held-out loss before and after each round that is tried.
        """
        bins_score = reads_score and not self.constraints.keeps_order
        if not readable and not bins_score:
            return
        for index in range(max_rounds):
            least_gain = LEAST_LATER_GAIN if index else _LEAST_GAIN
            slight = family.max_steps * self.scale.dispersion / self.held_out_weight
            before, after = self.add_round(family, readable, reads_score, least_gain)
            yield before, after
            # A slight change leaves the score's bins as they were, so a second round
            # would only search again where the first gave up.
            enough = 0 if index else min(slight, _SLIGHT_SHARE * abs(before))
            if before - after <= enough:
                break

    def add_round(
        self,
        family: Family,
        readable: Sequence[int],
        reads_score: bool,
        least_gain: float,
    ) -> tuple[float, float]:
        """Try one boosting round of an auditor family on the columns ``readable``.

        Return the mean held-out loss before and after; the two are equal if the round
        is dropped. ``least_gain`` is the gain needed to keep the round, in units of
        what one parameter would gain on noise.
        """
        scale = self.scale
        seeds = self.rng.integers(2**31, size=len(self.folds))
        layouts = self._layouts(readable, reads_score)
        signs, bins_score = self.constraints.signs, not self.constraints.keeps_order
        has_free_column = any(column not in signs for column in readable)
        is_tilted = reads_score and not bins_score and has_free_column

        def make_learner(index: int) -> Learner:
            fold, seed = self.folds[index], int(seeds[index])
            link = self.objective.link_name
            if is_tilted:
                return TiltLearner(fold, family, layouts[0], scale, seed)
            return RoundLearner(fold, family, layouts, link, scale, seed)

        schedule = Schedule(
            family.max_steps,
            family.patience,
            _LEAST_STEP_GAIN * scale.dispersion,
            self._least_gain(least_gain, scale),
            _CLEAR_LOSS * scale.dispersion,
        )
        return self._boost(make_learner, schedule)

    def _layouts(self, readable: Sequence[int], reads_score: bool) -> list[Layout]:
        """Return what each output's auditors may read, with its score's new bins."""
        bins_score = reads_score and not self.constraints.keeps_order
        return [
            Layout(
                self.codings,
                [c for c in readable if self.outputs.get(c, output) == output],
                self._score_coding(score) if bins_score else None,
                self.constraints.signs,
            )
            for output, score in enumerate(
                self.objective.link.scores(self.folds[0].raw)
            )
        ]

    def limit_to_the_past(self, column: int) -> None:
        """Make each fold's last stage skip rows later than the fit's in this column."""
        later_bin = self.codings[column].n_values - 1
        for fold in self.folds:
            fold.stages[-1] = PastOnly(fold.stages[-1], column, later_bin)

    def matching_total_harms(self) -> bool:
        """Tell whether scaling predictions to the total of y raises held-out loss.

        The factor is fitted on each fold's training rows. A correct total is useful in
        itself, so a small rise is accepted. The median over the folds is used, since
        one outlier can hide the harm in their sum.
        """
        if self.n_informative < 1 / _HARMLESS_RISE and not self.folds[0].stages:
            return True  # the factor's noise alone would add about 1 / n of the loss
        rises = []
        for fold in (f for f in self.folds if f.n_train < len(f.weight)):
            mean, n = self.objective.predict(fold.raw), fold.n_train
            factor = (fold.y[0, :n] @ fold.weight[:n]) / (mean[0, :n] @ fold.weight[:n])
            scaled = self.objective.bound(max(factor, 1e-6) * mean)
            before, after = (
                self.objective.row_losses(fold.y[:, n:], m[:, n:]) @ fold.weight[n:]
                for m in (mean, scaled)
            )
            rises.append(after - (1 + _HARMLESS_RISE) * before)
        return bool(np.median(rises) > 0)

    @cached_property
    def n_informative(self) -> float:
        """The effective sample size, reduced if the outcome is rare.

        It is twice the weight of the rarer outcome (or of the tail beyond a quantile),
        and at most the total weight.
        """
        y, weight = self.folds[0].y, self.folds[0].weight
        # No matrix product: BLAS's threads would spin on, and take the trees' cores.
        rarer = min((weight * (y != end).any(axis=0)).sum() for end in (0, 1))
        if len(y) > 1:  # the average weight of a class, leaving out the commonest
            rarer = (weight.sum() - (y * weight).sum(axis=1).max()) / len(y)
        rarer = min(rarer, weight.sum() * self.objective.informative_share)
        return float(np.clip(2 * rarer, 1e-9, weight.sum()))

    def _least_gain(self, usual: float, scale: ResidualScale) -> float:
        """Return the drop in summed held-out loss that is needed to keep a stage.

        It is ``usual`` dispersions, plus a term that grows as the sample shrinks: with
        few rows, a stage that is kept by chance does real harm.
        """
        y, dispersion = self.folds[0].y, scale.dispersion
        loss = self.objective.loss
        if (
            self.objective.link.high == 1
            and isinstance(loss, MeanLoss)
            and not (y % 1).any()
        ):
            # A few labels may all agree with their scores, and show no noise.
            hessian = loss.curvature(np.array(0.5)) / 4
            dispersion = max(dispersion, float(hessian))
        return usual * scale.dispersion + _FEW_ROWS / self.n_informative * dispersion

    def _boost(
        self,
        make_learner: Callable[[int], Learner],
        schedule: Schedule,
        has_kernel: bool = True,
    ) -> tuple[float, float]:
        """Boost one stage, and return the mean held-out loss before and after.

        A learner with no compiled kernel uses threads only if there are many rows.
        """
        uses_threads = has_kernel or len(self.folds[0].weight) >= MANY_ROWS
        threads = self.threads if uses_threads else Threads(1)
        raws = [fold.raw for fold in self.folds]
        before, after = boost(
            self.folds, self.objective, make_learner, schedule, threads, self.on_step
        )
        if after != before:
            self._update_scale()
            # With the scale after the stage, a gross error is not taken for noise.
            by_chance = _SHRINKAGE * self._least_gain(0, self.scale) / (before - after)
            if by_chance > _LEAST_SHRINKAGE and hasattr(
                self.folds[0].stages[-1], "damped"
            ):
                after = self._shrink(raws, 1 - min(by_chance, _MOST_SHRINKAGE))
                self._update_scale()
        return before / self.held_out_weight, after / self.held_out_weight

    def _shrink(self, raws: list[np.ndarray], share: float) -> float:
        """Keep only a ``share`` of the stage just added; return the held-out loss.

        A stage that barely passed on few rows is largely chance, so it is shrunk as in
        the estimator of James and Stein (1961). ``raws`` are the predictions before it.
        """
        for fold, raw in zip(self.folds, raws, strict=True):
            stage: Any = fold.stages[-1]
            fold.stages[-1] = stage.damped(share)
            fold.raw = fold.stages[-1](raw, fold.codes)
        return sum(fold.held_out_loss(self.objective, fold.raw) for fold in self.folds)

    def _update_scale(self) -> None:
        """Adapt the Hessian and the residuals' scale to the current predictions."""
        fold = self.folds[0]
        mean = self.objective.predict(fold.raw)
        self.objective = self.objective.adapted_to(fold.y, mean, fold.weight)
        self.scale = self.fixed_scale or self._residual_scale(mean)

    def _score_coding(self, score: np.ndarray) -> RangeCoding:
        """Return quantile bins for ``score``, which has the first fold's rows."""
        weight = self.folds[0].weight
        counts = count_numbers(score, None if weight.min() == weight.max() else weight)
        return score_coding(counts, _SCORE_BINS)

    def _residual_scale(self, mean: np.ndarray) -> ResidualScale:
        """Estimate the dispersion and the step unit from the first fold's residuals."""
        fold = self.folds[0]
        residual, hessian = self.objective.newton(fold.y, mean)
        variance = np.average((residual * residual).sum(axis=0), weights=fold.weight)
        curvature = np.average(hessian.sum(axis=0), weights=fold.weight)
        if not variance > 0:  # the predictions are exact, and no step will be kept
            return ResidualScale(1.0, 1.0)
        # Half a standard deviation is to squared error what one logit is to log loss.
        is_identity = self.objective.link_name == "identity"
        unit = 0.5 * np.sqrt(variance) / curvature if is_identity else 1.0
        return ResidualScale(float(variance / curvature), float(unit))
