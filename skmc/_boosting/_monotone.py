"""Stages for monotonic constraints: their output never falls as the score rises.

A jump between two bins of the score would break the order, however small. So these
stages are continuous in the score, and their slopes cannot be negative.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import lsq_linear

from skmc._binning._coding import score_coding
from skmc._binning._counts import count_numbers
from skmc._boosting._loop import Fold
from skmc._boosting._stages import ResidualScale
from skmc._versions import Record
from skmc.auditors._protocol import Bins, Correction, Family, Layout

_N_PIECES = 8
# The penalty on squared differences of adjacent slopes, per unit of Hessian trace.
_STIFFNESS = 1e-3
# A tilted round's log-slope is STRETCH_UNIT · stretch, clipped to ±MAX_STRETCH.
STRETCH_UNIT = 0.25
MAX_STRETCH = float(np.log(20))


@dataclass(frozen=True, eq=False)
class Curve(Record, tag="curve", in_files=True):
    """A stage that maps raw predictions by a non-decreasing, piecewise linear curve."""

    knots: np.ndarray  # where two pieces meet
    slopes: np.ndarray  # of each piece
    intercept: float
    cost = 4

    @property
    def pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and the upper ends of the linear pieces."""
        return np.append(-np.inf, self.knots), np.append(self.knots, np.inf)

    def __call__(self, raw: np.ndarray, codes: np.ndarray) -> np.ndarray:
        ramps = zip(self.slopes, *self.pieces, strict=True)
        terms = (slope * raw.clip(low, high) for slope, low, high in ramps)
        return sum(terms, np.full(raw.shape, self.intercept))


class CurveLearner:
    """Fits a ``Curve`` by Newton's method, with slopes constrained to be at least 0."""

    def __init__(self, fold: Fold, knots: np.ndarray) -> None:
        self.raw, self.codes = fold.raw, fold.codes
        self.steps = [Curve(knots, np.ones(len(knots) + 1), -float(knots.sum()))]

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        last, n_train = self.steps[-1], residual.shape[1]
        ramps = self.raw[0, :n_train, None].clip(*last.pieces)
        means = np.average(ramps, axis=0, weights=hessian[0] + 1e-300)
        ramps -= means
        gram = ramps.T @ (hessian[0, :, None] * ramps)
        bends = np.diff(np.eye(len(means)), axis=0)
        penalty = (_STIFFNESS * np.trace(gram) + 1e-300) * bends.T @ bends
        # Least squares with bounds, on the square root of the Newton system.
        root = np.linalg.cholesky(gram + penalty + 1e-9 * np.diag(np.diag(penalty)))
        wanted = np.linalg.solve(root, ramps.T @ residual[0] + gram @ last.slopes)
        scale = root.max()
        solution = lsq_linear(root.T / scale, wanted / scale, (0, np.inf), "bvls")
        slopes = solution.x.clip(0)
        shift = (
            residual.sum() / (hessian.sum() + 1e-300) - (slopes - last.slopes) @ means
        )
        self.steps.append(Curve(last.knots, slopes, float(last.intercept + shift)))
        return self.steps[-1](self.raw, self.codes) - last(self.raw, self.codes)

    def stage(self, n_steps: int) -> Curve:
        return self.steps[n_steps]


def knots_of(fold: Fold) -> np.ndarray:
    """Return the knots for a ``Curve``: quantiles of the fold's raw predictions."""
    return score_coding(count_numbers(fold.raw[0], fold.weight), _N_PIECES).edges


@dataclass(frozen=True, eq=False)
class TiltedRound(Record, tag="tilted_round", in_files=True):
    """A monotonic boosting round, which gives each group its own slope and offset.

    The new raw prediction is centre + (raw − centre) · exp(stretch) + offset, where
    stretch and offset depend on the columns and not on the score. A negative stretch
    flattens a group's line, but the slope stays positive.
    """

    offset: Correction
    stretch: Correction
    centre: float
    unit: float

    @property
    def cost(self) -> int:
        return self.offset.cost + self.stretch.cost

    def __call__(self, raw: np.ndarray, codes: np.ndarray) -> np.ndarray:
        bins = _bins_without_score(codes)
        slope = _slope(self.stretch(bins))
        return self.centre + (raw - self.centre) * slope + self.unit * self.offset(bins)

    def damped(self, share: float) -> "TiltedRound":
        """Return the round with its offset and stretch multiplied by ``share``."""
        offset, stretch = self.offset.scaled(share), self.stretch.scaled(share)
        return replace(self, offset=offset, stretch=stretch)


def _bins_without_score(codes: np.ndarray) -> Bins:
    """Wrap binned columns as ``Bins`` whose score bin is 0 for every row."""
    return Bins(codes, np.zeros(codes.shape[1], np.uint8))


def _slope(stretch: np.ndarray) -> np.ndarray:
    """Return the positive slope exp(STRETCH_UNIT · stretch), between 1/20 and 20."""
    return np.exp((STRETCH_UNIT * stretch).clip(-MAX_STRETCH, MAX_STRETCH))


class TiltLearner:
    """Fits a ``TiltedRound``: each step boosts the offset, and then the stretch."""

    def __init__(
        self,
        fold: Fold,
        family: Family,
        layout: Layout,
        scale: ResidualScale,
        seed: int,
    ) -> None:
        self.raw, self.scale = fold.raw[0], scale
        # A stretch moves scores both ways, so it may read no constrained column.
        free = [column for column in layout.readable if column not in layout.signs]
        self.offset = family.search(_bins_without_score(fold.codes), layout, seed)
        self.stretch = family.search(
            _bins_without_score(fold.codes), replace(layout, readable=free), seed + 1
        )
        self.centre, self.total_stretch = np.nan, np.zeros(len(self.raw))

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        unit, n_train = self.scale.unit, residual.shape[1]
        r, h = residual[0] / self.scale.dispersion, hessian[0] / self.scale.dispersion
        if np.isnan(self.centre):
            self.centre = float(np.average(self.raw[:n_train], weights=h + 1e-300))
        change = unit * self.offset.step(r * unit, h * unit**2)
        r -= h * change[:n_train]
        before = (self.raw - self.centre) * _slope(self.total_stretch)
        derivative = STRETCH_UNIT * before[:n_train]
        self.total_stretch += self.stretch.step(r * derivative, h * derivative**2)
        return (
            change + (self.raw - self.centre) * _slope(self.total_stretch) - before
        )[None]

    def stage(self, n_steps: int) -> TiltedRound:
        offset = self.offset.correction(n_steps)
        stretch = self.stretch.correction(n_steps)
        return TiltedRound(offset, stretch, self.centre, self.scale.unit)
