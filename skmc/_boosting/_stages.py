"""The two main stages and their learners: a global line, and a boosting round."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from skmc._binning._kernels import find_bins
from skmc._boosting._loop import Fold
from skmc._versions import Record
from skmc.auditors._protocol import Bins, Correction, Family, Layout
from skmc.losses._links import LINKS
from skmc.losses._objective import Objective


@dataclass(frozen=True, eq=False)
class Line(Record, tag="line", in_files=True):
    """A global calibration stage: slope · raw + intercept, with one shared slope."""

    slope: float
    intercepts: np.ndarray  # (n_outputs, 1)
    cost = 1

    def __call__(self, raw: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return self.slope * raw + self.intercepts

    def damped(self, share: float) -> "Line":
        """Return the line that makes only the fraction ``share`` of this change."""
        return Line(1 + share * (self.slope - 1), share * self.intercepts)


class LineLearner:
    """Fits a ``Line`` by Newton's method, keeping its slope at or above 0."""

    def __init__(self, fold: Fold, fit_slope: bool) -> None:
        self.raw, self.fit_slope = fold.raw, fit_slope
        self.steps = [Line(1.0, np.zeros((len(fold.raw), 1)))]

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        last, train = self.steps[-1], self.raw[:, : residual.shape[1]]
        sum_hessians = hessian.sum(axis=1, keepdims=True) + 1e-300
        centre = (hessian * train).sum(axis=1, keepdims=True) / sum_hessians
        centred = train - centre
        spread = (hessian * centred * centred).sum()
        slope_step = 0.0
        if self.fit_slope and spread > 1e-20 * (sum_hessians * centre**2).sum():
            # Cross-validation makes a weak model's out-of-fold scores correlate
            # negatively with y, unlike its scores on new rows. So keep the slope ≥ 0.
            slope_step = max((residual * centred).sum() / spread, -last.slope)
        # Each class moves the others too, so with several a full step overshoots.
        damping = 1.0 if len(train) == 1 else 0.7
        newton = residual.sum(axis=1, keepdims=True) / sum_hessians
        shift = damping * newton - slope_step * centre
        self.steps.append(Line(float(last.slope + slope_step), last.intercepts + shift))
        return slope_step * self.raw + shift

    def stage(self, n_steps: int) -> Line:
        return self.steps[n_steps]


class DirectLineLearner:
    """Fits a ``Line`` for the pinball loss in one step, by a search over the slope.

    Newton's method would overshoot, since this loss's Hessian is only valid locally.
    Given the slope, the best intercept is a quantile, and the loss is then convex in
    the slope.
    """

    def __init__(
        self, objective: Objective, fold: Fold, fit_slope: bool, max_slope: float
    ) -> None:
        self.objective = objective
        self.y = fold.y[0, : fold.n_train]
        self.score = fold.raw[0, : fold.n_train]
        self.weight = fold.weight[: fold.n_train]
        slope = self._best_slope(max_slope) if fit_slope else 1.0
        self.line = Line(slope, np.array([[self._intercept(slope)]]))
        self.change = self.line(fold.raw, fold.codes) - fold.raw

    def _intercept(self, slope: float) -> float:
        """Return the intercept with the least training loss for this slope."""
        remainder = self.y - slope * self.score
        return float(self.objective.best_constant(remainder[None], self.weight)[0])

    def _loss(self, slope: float) -> float:
        """Return the training loss for this slope and its best intercept."""
        line = slope * self.score + self._intercept(slope)
        return float(self.objective.loss(self.y, line) @ self.weight)

    def _best_slope(self, max_slope: float) -> float:
        """Return the slope between 0 and ``max_slope`` with the least training loss."""
        y_std, score_std = (
            np.sqrt(np.cov(each, aweights=self.weight, ddof=0))
            for each in (self.y, self.score)
        )
        if not y_std:
            return 0.0
        if score_std <= 1e-10 * np.abs(self.score).max():
            return 1.0
        unit = y_std / score_std
        angle = minimize_scalar(
            lambda angle: self._loss(unit * np.tan(angle)),
            bounds=(0, np.arctan(max_slope / unit)),
            options={"xatol": 1e-4},
        )
        return 0.0 if self._loss(0) <= angle.fun else float(unit * np.tan(angle.x))

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        return self.change

    def stage(self, n_steps: int) -> Line:
        return self.line


@dataclass(frozen=True, eq=False)
class Round(Record, tag="round", in_files=True):
    """One boosting round: a stage that adds a fitted correction to each output.

    A correction reads the binned columns and the incoming prediction, which is binned
    at ``score_edges``. Its value times ``unit`` is added to the raw prediction.
    """

    link_name: str
    score_edges: list[np.ndarray]
    corrections: list[Correction]
    unit: float

    @property
    def cost(self) -> int:
        return sum(correction.cost for correction in self.corrections)

    def __call__(self, raw: np.ndarray, codes: np.ndarray) -> np.ndarray:
        output_bins = bins_by_output(self.link_name, self.score_edges, raw, codes)
        pairs = zip(self.corrections, output_bins, strict=True)
        return raw + self.unit * np.array([correct(bins) for correct, bins in pairs])

    def damped(self, share: float) -> "Round":
        """Return the round with each correction multiplied by ``share``."""
        return replace(self, corrections=[c.scaled(share) for c in self.corrections])


def bins_by_output(
    link_name: str, score_edges: list[np.ndarray], raw: np.ndarray, codes: np.ndarray
) -> list[Bins]:
    """Return each output's ``Bins``: the binned columns and its binned prediction."""
    scores = np.ascontiguousarray(LINKS[link_name].scores(raw))
    pairs = zip(scores, score_edges, strict=True)
    return [Bins(codes, find_bins(score, edges, 0)) for score, edges in pairs]


@dataclass(frozen=True)
class ResidualScale:
    """Two factors that standardise residuals and Hessians for the auditor families."""

    dispersion: float  # the variance of a residual, per unit of Hessian
    unit: float  # a large change in raw prediction: 1, or half an SD under identity


class RoundLearner:
    """Fits a ``Round``, by running an auditor family's search for each output.

    The predictions are binned once, at the start of the round.
    """

    def __init__(
        self,
        fold: Fold,
        family: Family,
        layouts: Sequence[Layout],
        link_name: str,
        scale: ResidualScale,
        seed: int,
    ) -> None:
        self.link_name, self.scale = link_name, scale
        self.edges = [
            each.score.edges if each.score else np.empty(0) for each in layouts
        ]
        output_bins = bins_by_output(link_name, self.edges, fold.raw, fold.codes)
        self.searches = [
            family.search(bins, layout, seed + output)
            for output, (bins, layout) in enumerate(
                zip(output_bins, layouts, strict=True)
            )
        ]

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        unit, dispersion = self.scale.unit, self.scale.dispersion
        residual *= unit / dispersion
        hessian *= unit * unit / dispersion
        outputs = zip(self.searches, residual, hessian, strict=True)
        return unit * np.array([search.step(r, h) for search, r, h in outputs])

    def stage(self, n_steps: int) -> Round:
        corrections = [search.correction(n_steps) for search in self.searches]
        return Round(self.link_name, self.edges, corrections, self.scale.unit)


@dataclass(frozen=True, eq=False)
class PastOnly(Record, tag="past_only", in_files=True):
    """A stage that reads a column of time, and skips rows later than those of the fit.

    Such rows have the bin ``later_bin`` in the binned column ``column``.
    """

    stage: Any
    column: int
    later_bin: int

    @property
    def cost(self) -> int:
        return self.stage.cost

    def __call__(self, raw: np.ndarray, codes: np.ndarray) -> np.ndarray:
        is_later = codes[self.column] == self.later_bin
        return (
            raw if is_later.all() else np.where(is_later, raw, self.stage(raw, codes))
        )

    def damped(self, share: float) -> "PastOnly":
        """Return the stage with its change multiplied by ``share``."""
        return replace(self, stage=self.stage.damped(share))
