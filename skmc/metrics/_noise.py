"""How far outcomes stray from true predictions, for each kind of outcome.

A noise model gives each row a variance, and a jump: the third cumulant over the
variance, which is the size of one rare event. A segment's own residuals may then
raise the variance that its rows add up to.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import nnls

from skmc._data import quantile_starts
from skmc.auditors._protocol import group_of_bin
from skmc.metrics._sample import Rows, Sample

_SPREAD_RANGES = 16
# A probability of 0 makes an event very surprising, but not one that settles all.
_LEAST_VARIANCE = 1e-6


class Totals(NamedTuple):
    """Sums over each segment's rows, with w the weight and r the residual."""

    n: np.ndarray
    weight: np.ndarray
    weight2: np.ndarray  # w²
    predicted: np.ndarray  # w · prediction
    residual: np.ndarray  # wr
    variance: np.ndarray  # of wr, if the predictions are true
    rise: np.ndarray  # that variance, times the square of an upward jump
    fall: np.ndarray  # and of a downward jump
    square: np.ndarray  # (wr)²
    cross: np.ndarray  # w²r
    seen: np.ndarray  # a measure of spread, which the noise model chooses
    expected: np.ndarray  # and its value if the predictions are true

    @property
    def gap(self) -> np.ndarray:
        return self.residual / self.weight

    @property
    def effective_n(self) -> np.ndarray:
        return self.weight**2 / self.weight2

    @property
    def own_variance(self) -> np.ndarray:
        """The variance of the sum of residuals, from their scatter about the gap."""
        scatter = self.square - 2 * self.gap * self.cross + self.gap**2 * self.weight2
        return np.maximum(scatter, 0) / np.maximum(1 - 1 / self.effective_n, 0.5)


class RowNoise(NamedTuple):
    """Per row and per unit of weight."""

    variance: np.ndarray
    jump: np.ndarray
    seen: np.ndarray
    expected: np.ndarray


class Noise(Protocol):
    """A noise model."""

    @property
    def self_normalised(self) -> bool:
        """Whether ``variance`` already allows for jumps, as a t-statistic's does."""

    def of_rows(
        self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray, bins: np.ndarray
    ) -> RowNoise: ...

    def variance(self, totals: Totals) -> np.ndarray:
        """Return the variance of each segment's sum, if the predictions are true."""


class BinaryNoise:
    """A coin with the predicted probability."""

    self_normalised = False

    def of_rows(
        self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray, bins: np.ndarray
    ) -> RowNoise:
        variance = np.maximum(mean * (1 - mean), _LEAST_VARIANCE)
        return RowNoise(variance, 1 - 2 * mean, (y - mean) ** 2, variance)

    def variance(self, totals: Totals) -> np.ndarray:
        # Survey weights may depend on the outcome, so see what weight the misses
        # have. With equal weights, this is the variance of the coins again.
        weight_of_misses = totals.square / (totals.seen + 1e-300)
        return np.maximum(totals.variance, weight_of_misses * totals.expected)


@dataclass(frozen=True)
class CountNoise:
    """A count with mean μ has variance μ(1 + linear + quadratic · μ)."""

    linear: float
    quadratic: float
    dispersion: float
    self_normalised = False

    def of_rows(
        self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray, bins: np.ndarray
    ) -> RowNoise:
        count = np.maximum(weight * mean, _LEAST_VARIANCE)
        dispersion = 1 + self.linear + self.quadratic * count
        return RowNoise(
            count * dispersion / weight**2, (2 * dispersion - 1) / weight, y, mean
        )

    def variance(self, totals: Totals) -> np.ndarray:
        # More events than predicted scatter more, which is no sign of more dispersion.
        share = totals.expected / (np.maximum(totals.seen, totals.expected) + 1e-300)
        return np.maximum(totals.variance, totals.own_variance * share)


@dataclass(frozen=True)
class ContinuousNoise:
    """The moments of the residuals of all rows with a like score, by score bin."""

    centre: np.ndarray
    deviation: np.ndarray  # the mean absolute one
    spread: np.ndarray
    jump: np.ndarray
    roughness: float  # the coefficient of variation of an absolute residual
    self_normalised = True

    def of_rows(
        self, y: np.ndarray, mean: np.ndarray, weight: np.ndarray, bins: np.ndarray
    ) -> RowNoise:
        distance = np.abs(y - mean - self.centre[bins])
        return RowNoise(
            self.spread[bins], self.jump[bins], distance, self.deviation[bins]
        )

    def variance(self, totals: Totals) -> np.ndarray:
        # A small segment may lack the rare large values, so its own variance is too
        # low. It borrows the tails of all rows, scaled by its mean absolute residual.
        # It counts as quieter than the rest only as far as that is beyond doubt.
        scale = totals.seen / (totals.expected + 1e-300)
        doubt = 3 * self.roughness / np.sqrt(totals.effective_n)
        at_most = scale / np.maximum(1 - doubt, 1e-12) + (doubt >= 1)
        return np.maximum(
            totals.own_variance, totals.variance * np.clip(1, scale, at_most) ** 2
        )


def fit_noise(sample: Sample) -> Noise:
    """Return the noise model that suits the outcome."""
    if sample.outcome.kind == "count":
        return _fit_counts(sample)
    if sample.outcome.kind == "continuous":
        return _fit_continuous(sample)
    return BinaryNoise()


def _count_moments(rows: Rows) -> np.ndarray:
    count, mean = rows.weight * rows.y[0], rows.weight * rows.prediction[0]
    excess = (count - mean) ** 2 - count
    return np.array(
        [term.sum() for term in (mean, mean**2, mean**3, excess, excess * mean)]
    )


def _fit_counts(sample: Sample) -> CountNoise:
    m1, m2, m3, excess, excess_by_mean = sample.rows.sum(_count_moments)
    if not m1 > 0:
        return CountNoise(0.0, 0.0, 1.0)
    # Least squares for the excess variance, in units of the typical mean.
    typical = m2 / m1
    root = np.linalg.cholesky([[1, 1], [1, m3 / m2 / typical + 1e-6]])
    linear, quadratic = nnls(
        root.T, np.linalg.solve(root, [excess / m1, excess_by_mean / m2])
    )[0]
    return CountNoise(
        float(linear), float(quadratic / typical), float(1 + linear + quadratic)
    )


def _residual_moments(
    range_of: np.ndarray, centre: np.ndarray, rows: Rows
) -> np.ndarray:
    ranges, w = range_of[rows.bins[0]], rows.weight
    r = rows.y[0] - rows.prediction[0] - centre[ranges]
    square = (w * r) ** 2
    terms = w, w * r, w * np.abs(r), w * w, square, square * r
    return np.array([np.bincount(ranges, term, len(centre)) for term in terms], float)


def _fit_continuous(sample: Sample) -> ContinuousNoise:
    n_ranges = int(np.clip(sample.n_rows // 100, 1, _SPREAD_RANGES))
    starts = quantile_starts(sample.scores[0].shares, n_ranges)
    range_of = group_of_bin(starts, 256)
    first = sample.rows.sum(partial(_residual_moments, range_of, np.zeros(len(starts))))
    centre = first[1] / (first[0] + 1e-300)
    mass, _, distance, mass2, square, cube = (
        sample.rows.sum(partial(_residual_moments, range_of, centre)) + 1e-300
    )
    deviation, spread = distance / mass, square / mass2
    ratio = np.average(spread / np.maximum(deviation**2, 1e-300), weights=mass)
    jump = cube / square * (square > 1e-200)
    pooled = ContinuousNoise(
        centre[range_of], deviation[range_of], spread[range_of], jump[range_of], 1.0
    )
    share = _share_within_groups(sample, pooled)
    roughness = float(np.sqrt(max(share * ratio - 1, 0.5)))
    return replace(pooled, spread=share * pooled.spread, roughness=roughness)


def _share_within_groups(sample: Sample, noise: ContinuousNoise) -> float:
    """Return how much of the weight of the tails is left within a column's groups.

    Quiet and noisy groups, pooled, look like one group with heavy tails. A segment
    should borrow only the tails that remain once each group has its own scale.
    """
    sizes = {
        c: size for c, size in enumerate(sample.sizes) if size <= sample.n_rows / 100
    }
    shares = [1.0]
    for seen, expected, variance in sample.rows.sum(
        partial(_spread_by_group, noise, sizes)
    ):
        scaled = variance * (seen / (expected + 1e-300)) ** 2
        shares.append(variance.sum() / (scaled.sum() + 1e-300))
    return float(min(shares))


def _spread_by_group(
    noise: ContinuousNoise, sizes: dict[int, int], rows: Rows
) -> list[np.ndarray]:
    each = noise.of_rows(rows.y[0], rows.prediction[0], rows.weight, rows.bins[0])
    terms = rows.weight * np.array([each.seen, each.expected, each.variance])
    return [
        np.array([np.bincount(rows.codes[column], term, size) for term in terms], float)
        for column, size in sizes.items()
    ]


def row_terms(
    noise: Noise, rows: Rows, output: int, sign: np.ndarray | None = None
) -> np.ndarray:
    """Return what each row adds to ``Totals``. ``sign`` is an auditor's value."""
    y, mean, w = rows.y[output], rows.prediction[output], rows.weight
    variance, jump, seen, expected = noise.of_rows(y, mean, w, rows.bins[output])
    r = y - mean
    if sign is not None:
        w, r, jump = w * np.abs(sign), r * np.sign(sign), jump * np.sign(sign)
    w2, wr = w * w, w * r
    variance = variance * w2
    rise, fall = (variance * w2 * np.maximum(side, 0) ** 2 for side in (jump, -jump))
    terms = np.ones(len(w)), w, w2, w * mean, wr, variance, rise, fall, wr * wr, w * wr
    return np.array([*terms, w * seen, w * expected])
