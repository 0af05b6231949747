"""Map a score that only ranks rows to the scale of the outcome."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from skmc._data._coding import MAX_BINS, score_coding
from skmc._data._counts import count_numbers
from skmc._data._kernels import find_bins
from skmc._versions import Record

FALLING_RANK = (
    "The outcome does not rise with the score, so as a rank it predicts next to "
    "nothing. If a low score means a high outcome, negate the score."
)


@dataclass(frozen=True, eq=False)
class RankMap(Record, tag="rank_map"):
    """A rising, piecewise linear function, which is flat past its ends."""

    scores: np.ndarray
    outcomes: np.ndarray

    def __call__(self, score: np.ndarray) -> np.ndarray:
        return np.interp(score, self.scores, self.outcomes)


def fit_rank_map(score: np.ndarray, y: np.ndarray, weight: np.ndarray) -> RankMap:
    """Join the centres of an isotonic fit's steps, so that scores keep their order."""
    coding = score_coding(count_numbers(score, weight), MAX_BINS)
    bins = find_bins(np.ascontiguousarray(score), coding.edges, 0)
    mass = np.bincount(bins, weight)
    sums = np.bincount(bins, weight * y)
    fitted = isotonic_regression(sums / mass, weights=mass).x
    margin = 1e-9 * np.abs(fitted).max()
    starts = np.flatnonzero(np.append(True, np.diff(fitted) > margin))
    # An end step that holds only the lowest or highest outcome would claim certainty.
    if len(starts) > 2 and fitted[0] <= y.min() + margin:
        starts = np.delete(starts, 1)
    if len(starts) > 2 and fitted[-1] >= y.max() - margin:
        starts = starts[:-1]
    totals = np.add.reduceat([mass, mass * coding.means, sums], starts, axis=1)
    return RankMap(totals[1] / totals[0], totals[2] / totals[0])
