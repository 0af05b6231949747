"""Map a score that only ranks rows to the scale of the outcome."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from skmc._binning._counts import group_of_bin
from skmc._versions import Record

FLAT_RANK = "The outcome does not rise with the score, so as a rank it predicts little."
REVERSED_RANK = "The outcome falls as the score rises, so the rank was read in reverse."


@dataclass(frozen=True, eq=False)
class RankMap(Record, tag="rank_map", in_files=True):
    """A monotone map from a score to the mean outcome, by linear interpolation.

    It is constant outside the range of ``scores``.
    """

    scores: np.ndarray
    outcomes: np.ndarray

    def __call__(self, score: np.ndarray) -> np.ndarray:
        return np.interp(score, self.scores, self.outcomes)


def fit_rank_map(
    scores: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    certain: tuple[float, float] = (-np.inf, np.inf),
) -> tuple[RankMap, np.ndarray]:
    """Fit a centred isotonic regression (Oron and Flournoy, 2017) to a score's bins.

    The arguments hold each bin's mean score, Σ w and Σ wy. The map joins the centres of
    the isotonic steps, so that scores keep their order. A first or last step whose mean
    is the lowest or highest possible outcome, given in ``certain``, is merged with its
    neighbour. Return the map, and the index of each bin's step.
    """
    fitted = isotonic_regression(totals / weights, weights=weights).x
    rounding = 1e-9 * np.ptp(fitted) + 1e-13 * np.abs(fitted).max()
    starts = np.flatnonzero(np.append(True, np.diff(fitted) > rounding))
    if len(starts) > 2 and fitted[0] <= certain[0] + rounding:
        starts = np.delete(starts, 1)
    if len(starts) > 2 and fitted[-1] >= certain[1] - rounding:
        starts = starts[:-1]
    weight, *sums = np.add.reduceat([weights, weights * scores, totals], starts, axis=1)
    return RankMap(*(sums / weight)), group_of_bin(starts)[: len(scores)]


def falls_with_score(sums: np.ndarray, squares: float) -> bool:
    """Tell whether the outcome falls significantly as the score rises.

    The test is that Σ w·y·(rank − ½) is 4 standard errors below zero. ``sums`` holds Σ
    w and Σ wy of each bin, with weights whose mean is 1. ``squares`` is Σ w(y − ȳ)². A
    rank is uniform on [0, 1], so the statistic has the variance ``squares`` / 12.
    """
    weight, total = sums
    rank = (np.cumsum(weight) - weight / 2) / weight.sum()
    rounding = 1e-12 * np.abs(total).sum()
    return bool((rank - 0.5) @ total < -4 * np.sqrt(squares / 12) - rounding)
