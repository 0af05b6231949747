"""Turn a score into the raw prediction from which corrections start."""

from dataclasses import dataclass

import numpy as np

from skmc._binning._coding import score_coding
from skmc._binning._counts import count_numbers
from skmc._binning._kernels import find_bins
from skmc._binning._ranks import RankMap, falls_with_score, fit_rank_map
from skmc._dataset._labels import check_probabilities
from skmc._utils._messages import Wording
from skmc._versions import Fields, Record
from skmc.losses._objective import Objective

# How close to the edge of a link's range a score may start, as a share of its scale.
_MIN_CLIP = 1e-9
_MAX_CLIP = 1e-3
_MIN_CLIP_IF_ON_EDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Start(Record, tag="start", in_files=True):
    """The first step of a repair, which maps scores to uncorrected predictions.

    ``mean`` puts scores on the outcome's scale, through ``rank_maps`` if they only rank
    the rows. ``raw`` then puts these predictions on the link's scale.
    """

    objective: Objective
    rank_maps: list[RankMap]
    clip_by: float  # how far inside the link's range a prediction starts

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        stored["clip_by"] = stored.pop("margin")
        return stored

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """Return the uncorrected prediction, of shape (n_outputs, n_rows)."""
        mean = _to_outcome_scale(scores, self.rank_maps, self.objective)
        if self.objective.link_name == "log":
            mean = np.maximum(mean, self.clip_by)
        return self.objective.bound(mean)

    def raw(self, mean: np.ndarray) -> np.ndarray:
        """Return predictions on the link's scale, clipped so that they are finite.

        No correction could move a prediction of exactly 0 or 1.
        """
        link = self.objective.link
        return link.to_raw(mean.clip(link.low + self.clip_by, link.high - self.clip_by))


def _to_outcome_scale(
    scores: np.ndarray, maps: list[RankMap], objective: Objective
) -> np.ndarray:
    """Convert scores to predictions of y, of shape (n_outputs, n_rows).

    Scores go through the rank maps, if there are any. With two classes only the last is
    kept; with more, the probabilities are normalised to sum to 1.
    """
    is_multiclass = objective.link_name == "softmax"
    if not maps and objective.link.high == 1:
        scores = check_probabilities(scores, Wording(y_pred="The score"))
    if not is_multiclass:
        scores = scores[-1:]
    if maps:
        scores = np.array([to_mean(s) for to_mean, s in zip(maps, scores, strict=True)])
    if is_multiclass:
        scores = scores + 1e-300
        return scores / sum(scores)
    return scores


def _rank_map(
    score: np.ndarray, y: np.ndarray, weight: np.ndarray, allow_decreasing: bool = False
) -> RankMap:
    """Fit an isotonic map from one score to the mean of y, on quantile bins.

    The map rises, unless ``allow_decreasing`` is set and y clearly falls with it.
    """
    weight = weight / weight.mean()
    coding = score_coding(count_numbers(score, weight))
    bins = find_bins(np.ascontiguousarray(score), coding.edges, 0)
    sums = np.array([np.bincount(bins, weight), np.bincount(bins, weight * y)])
    squares = (weight * (y - np.average(y, weights=weight)) ** 2).sum()
    if allow_decreasing and falls_with_score(sums, squares):
        rising = _rank_map(-score, y, weight)
        return RankMap(-rising.scores[::-1], rising.outcomes[::-1].copy())
    return fit_rank_map(coding.means, sums[0], sums[1], (y.min(), y.max()))[0]


def fit_start(
    scores: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    objective: Objective,
    is_rank: bool,
    allow_decreasing: bool = False,
) -> Start:
    """Fit a ``Start``: rank maps if ``is_rank``, and how far to clip from 0 and 1.

    All weights must be positive.
    """
    maps, link = [], objective.link
    if is_rank:
        outputs = zip(scores[-len(y) :], y, strict=True)
        maps = [
            _rank_map(score, outcome, weight, allow_decreasing)
            for score, outcome in outputs
        ]
        # The mean of a few pseudo-observations may lie outside [0, 1].
        maps = [RankMap(m.scores, m.outcomes.clip(link.low, link.high)) for m in maps]
    mean = _to_outcome_scale(scores, maps, objective)
    objective = objective.adapted_to(y, mean, weight)
    if objective.link_name == "identity":
        return Start(objective, maps, 0.0)
    scale = 1.0 if link.high == 1 else float(np.average(y[0], weights=weight))
    distance = np.minimum(mean - link.low, link.high - mean) / scale
    clip_by = _MIN_CLIP
    if distance.min() < _MIN_CLIP:
        # A score on the edge starts just beyond the nearest score that is not.
        nearest = distance.min(where=distance > 0, initial=1.0)
        clip_by = float(np.clip(nearest / 2, _MIN_CLIP_IF_ON_EDGE, _MAX_CLIP))
    return Start(objective, maps, clip_by * scale)
