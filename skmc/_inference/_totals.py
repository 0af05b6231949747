"""The sums over a segment's rows from which every statistic is computed."""

from typing import NamedTuple

import numpy as np

from skmc._inference._tails import effective_size, residual_sum_of_squares

# A smaller share of rows with unknown outcomes hardly moves a segment's mean.
_MAX_SHARE_UNKNOWN = 0.01


class RowNoise(NamedTuple):
    """Each row's variance and other moments under a noise model, at a weight of 1."""

    variance: np.ndarray  # of r, if the prediction is true
    jump: np.ndarray  # r's third cumulant over its variance: the size of a rare event
    spread: np.ndarray  # a measure of r's size, which the model chooses
    expected_spread: np.ndarray  # the mean of ``spread`` if the prediction is true
    is_tied: np.ndarray | float = 0.0  # whether it may count as covered or as not
    follow_up: np.ndarray | float = 0.0  # as in ``PseudoObservations``
    is_unknown: np.ndarray | float = 0.0  # likewise


class Totals(NamedTuple):
    """Sums over each segment's rows. Below, v and b are a row's variance and jump."""

    n: np.ndarray
    weight: np.ndarray  # Σ w
    weight2: np.ndarray  # Σ w²
    predicted: np.ndarray  # Σ w·prediction
    residual: np.ndarray  # Σ wr
    variance: np.ndarray  # Σ w²v
    upward_jumps: np.ndarray  # Σ w²v·(wb)², over rows with b > 0
    downward_jumps: np.ndarray  # the same, over rows with b < 0
    residual2: np.ndarray  # Σ (wr)²
    residual3: np.ndarray  # Σ (wr)³
    cross: np.ndarray  # Σ w·wr
    spread: np.ndarray  # Σ w·spread
    expected_spread: np.ndarray  # Σ w·expected_spread
    # The last three are zero for most outcomes.
    tied: np.ndarray  # Σ w·is_tied: by so much Σ wr may be lower
    follow_up: np.ndarray  # Σ w·follow_up
    n_unknown: np.ndarray  # Σ is_unknown

    @classmethod
    def of_rows(
        cls, w: np.ndarray, prediction: np.ndarray, r: np.ndarray, noise: RowNoise
    ) -> "Totals":
        """Return each row's term of every sum, in arrays of shape (n_rows,).

        ``w`` holds the weights and ``r`` the residuals.
        """
        w2 = w * w
        wr = w * r
        variance = noise.variance * w2
        return cls(
            n=np.ones(len(w)),
            weight=w,
            weight2=w2,
            predicted=w * prediction,
            residual=wr,
            variance=variance,
            upward_jumps=variance * w2 * np.maximum(noise.jump, 0) ** 2,
            downward_jumps=variance * w2 * np.minimum(noise.jump, 0) ** 2,
            residual2=wr * wr,
            residual3=wr * wr * wr,
            cross=w * wr,
            spread=w * noise.spread,
            expected_spread=w * noise.expected_spread,
            tied=w * noise.is_tied,
            follow_up=w * noise.follow_up,
            n_unknown=np.zeros(len(w)) + noise.is_unknown,
        )

    def of_cases(self, counts: np.ndarray) -> "Totals":
        """Correct the terms of ``of_rows`` for rows that stand for several cases.

        A row's weight w is that of ``counts`` cases. A term of degree k in w is then
        counts · (w / counts)ᵏ.
        """
        degrees = dict.fromkeys(["weight2", "variance", "residual2", "cross"], 2)
        degrees |= {"n": 0, "residual3": 3, "upward_jumps": 4, "downward_jumps": 4}
        return self._replace(
            **{
                name: getattr(self, name) * counts ** (1.0 - degree)
                for name, degree in degrees.items()
            }
        )

    def clip_residuals(self, support: tuple[float, float]) -> "Totals":
        """Shrink Σ wr towards 0 by the tied weight, and clip it to the outcome's range.

        After clipping, the observed mean lies within ``support``, which a mean of
        pseudo-observations need not. ``tied`` then holds the amount removed from Σ wr.
        """
        residual = shrink_by_ties(self.residual, self.tied)
        low, high = (end * self.weight - self.predicted for end in support)
        return self._replace(
            residual=residual.clip(low, high), tied=self.residual - residual
        )

    @property
    def gap(self) -> np.ndarray:
        """The weighted mean residual: observed minus predicted."""
        return self.residual / self.weight

    @property
    def lacks_follow_up(self) -> np.ndarray:
        """Whether too few rows of a censored outcome were followed to the horizon."""
        return self.follow_up < 0

    @property
    def is_incomplete(self) -> np.ndarray:
        """Whether the mean outcome is unknown, as some or all rows lack follow-up."""
        return self.lacks_follow_up | (self.n_unknown > _MAX_SHARE_UNKNOWN * self.n)

    @property
    def effective_n(self) -> np.ndarray:
        """The effective number of rows under their weights, (Σ w)² / Σ w²."""
        return effective_size(self.weight, self.weight2)

    @property
    def sandwich_variance(self) -> np.ndarray:
        """The variance of Σ wr that the residuals themselves show.

        It is Σ w²(r − gap)² · n/(n − 1), with the effective n (White, 1980).
        """
        squares = residual_sum_of_squares(
            self.residual2, self.cross, self.weight2, self.gap
        )
        return squares / np.maximum(1 - 1 / self.effective_n, 0.5)

    def curve(self, inflation: float) -> "CurveTotals":
        """Return the sums that plots need, with the variance times ``inflation``."""
        return CurveTotals(
            self.residual,
            self.weight,
            self.predicted,
            inflation * self.variance,
            self.tied,
        )

    def cluster_terms(self) -> np.ndarray:
        """Return each row's wr, w and w√v, from which ``ClusterTotals`` are summed."""
        return np.array([self.residual, self.weight, np.sqrt(self.variance * self.n)])


class ClusterTotals(NamedTuple):
    """Sums over a segment's clusters, of R = Σ wr, W = Σ w and S = Σ w√v in each."""

    residual2: np.ndarray  # Σ R²
    cross: np.ndarray  # Σ RW
    weight2: np.ndarray  # Σ W²
    comonotone_variance: np.ndarray  # Σ S²: the variance if a cluster moves as one
    comonotone_variance2: np.ndarray  # Σ S⁴
    n: np.ndarray


class CurveTotals(NamedTuple):
    """The sums that one segment's plots need, with an entry for each step or bin."""

    residual: np.ndarray
    weight: np.ndarray
    predicted: np.ndarray
    variance: np.ndarray
    tied: np.ndarray


def shrink_by_ties(residual: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """Return the value nearest to 0 between ``residual − tied`` and ``residual``.

    ``tied`` is the weight of the rows that equal their predicted quantile, any of which
    may count as not covered. A true q-quantile f has P(y < f) ≤ q ≤ P(y ≤ f), so
    anything between is no miscalibration.
    """
    return np.clip(0, residual - tied, residual)
