"""Noise models: how much each kind of outcome varies if the predictions are true.

A noise model gives each row a variance and a jump, which ``RowNoise`` defines. A
segment's own residuals may then raise the variance that its rows add up to.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.optimize import nnls

from skmc._binning._counts import group_of_bin, quantile_starts
from skmc._inference._heavy_tails import unseen_sums
from skmc._inference._totals import RowNoise, Totals
from skmc._segments import AuditRows, BinnedData

_MIN_ROWS_FOR_DISPERSION = 50
_LARGE_COUNT = 10
_SPREAD_RANGES = 16
# Without a floor, one event at a predicted probability of 0 would give a p-value of 0.
_MIN_VARIANCE = 1e-6
_SPREAD_POWERS = np.linspace(0, 0.5, 11)


class Noise(ABC):
    """A model of how much the residuals vary by chance if the predictions are true."""

    # Whether ``variance`` already allows for jumps, as a t-statistic's does.
    is_self_normalised: ClassVar[bool]
    # The bias that an unseen tail may give Σ wr, per unit of Σ w·expected_spread. It
    # has shape (2,), by direction. It is None if the outcome is bounded.
    unseen: np.ndarray | None

    @abstractmethod
    def of_rows(self, rows: AuditRows, output: int) -> RowNoise:
        """Return each row's variance and jump, if its prediction is true."""

    @abstractmethod
    def variance(self, totals: Totals) -> np.ndarray:
        """Return the variance of each segment's Σ wr, if the predictions are true."""

    def interval_variance(
        self, null_variance: np.ndarray, totals: Totals
    ) -> np.ndarray:
        """Return the variance of Σ wr whatever the truth is, for intervals."""
        return np.maximum(null_variance, totals.sandwich_variance)

    def effective_n(self, totals: Totals) -> np.ndarray:
        """Return how many independent observations each segment is worth."""
        return totals.effective_n

    @abstractmethod
    def min_jumps(self, totals: Totals) -> np.ndarray | float:
        """Return a floor for each segment's jumps in confidence intervals.

        The floor comes from the observed outcomes, so it holds whatever was predicted.
        It is by direction, or 0.
        """


class BinaryNoise(Noise):
    """Noise of a 0/1 outcome of probability p: variance p(1 − p), and jump 1 − 2p."""

    is_self_normalised = False
    unseen = None

    def of_rows(self, rows: AuditRows, output: int) -> RowNoise:
        p = rows.prediction[output]
        variance = np.maximum(p * (1 - p), _MIN_VARIANCE)
        return RowNoise(
            variance,
            1 - 2 * p,
            (rows.y[output] - p) ** 2,
            variance,
            rows.ties,
        )

    def variance(self, totals: Totals) -> np.ndarray:
        # Sample weights may depend on the outcome, so also use the mean weight of the
        # rows with large residuals. With equal weights, both are Σ w²p(1 − p).
        weight_of_misses = totals.residual2 / (totals.spread + 1e-300)
        return np.maximum(totals.variance, weight_of_misses * totals.expected_spread)

    def min_jumps(self, totals: Totals) -> np.ndarray:
        # The rarer outcome can be missed by chance.
        observed = (totals.predicted + totals.residual) / totals.weight
        jumps = np.array([1 - 2 * observed, 2 * observed - 1]).clip(0, 1)
        return jumps * totals.weight2 / totals.weight


class CensoredNoise(BinaryNoise):
    """Noise of the pseudo-observations of a censored time-to-event outcome.

    It is Bernoulli noise, times the factors by which censoring raises each row's
    variance and jump.
    """

    def of_rows(self, rows: AuditRows, output: int) -> RowNoise:
        plain = super().of_rows(rows, output)
        assert rows.censoring is not None
        inflation, reach, is_unknown, follow_up = rows.censoring
        return plain._replace(
            variance=plain.variance * inflation,
            jump=plain.jump * reach,
            spread=rows.y[output],
            expected_spread=rows.prediction[output],
            follow_up=follow_up,
            is_unknown=is_unknown,
        )

    def variance(self, totals: Totals) -> np.ndarray:
        # The model of censoring may be too mild, which the residuals would show. But
        # a risk that is nearer to ½ than predicted varies more, and is no such sign.
        observed, predicted = np.array([totals.spread, totals.expected_spread])
        seen, expected = (
            each * (totals.weight - each) for each in (observed, predicted)
        )
        share = expected / (np.maximum(seen, expected) + 1e-300)
        return np.maximum(totals.variance, totals.sandwich_variance * share)


@dataclass(frozen=True)
class CountNoise(Noise):
    """Noise of overdispersed counts: a count of mean μ has the variance μφ.

    With φ = 1 + linear + quadratic·μ, this spans the Poisson and both negative binomial
    models of Cameron and Trivedi (1986). The jump is the negative binomial's, 2φ − 1.
    The weight is the exposure.
    """

    linear: float
    quadratic: float
    dispersion: float  # φ at a typical μ
    unseen: np.ndarray
    # Whether the rows are a few large totals, and so are taken to be Poisson counts.
    are_totals: bool = False
    is_self_normalised = False

    def of_rows(self, rows: AuditRows, output: int) -> RowNoise:
        rate = rows.prediction[output]
        mean = np.maximum(rows.weight * rate, _MIN_VARIANCE)
        dispersion = 1 + self.linear + self.quadratic * mean
        return RowNoise(
            variance=mean * dispersion / rows.weight**2,
            jump=(2 * dispersion - 1) / rows.weight,
            spread=rows.y[output],
            expected_spread=rate,
        )

    def variance(self, totals: Totals) -> np.ndarray:
        if self.are_totals:
            return totals.variance
        # More events than predicted vary more, which is no sign of more dispersion.
        larger = np.maximum(totals.spread, totals.expected_spread)
        share = totals.expected_spread / (larger + 1e-300)
        return np.maximum(totals.variance, totals.sandwich_variance * share)

    def interval_variance(
        self, null_variance: np.ndarray, totals: Totals
    ) -> np.ndarray:
        if self.are_totals:  # a Poisson total's variance is its mean
            return np.maximum(null_variance, totals.spread)
        return super().interval_variance(null_variance, totals)

    def effective_n(self, totals: Totals) -> np.ndarray:
        # A row with much exposure is as much evidence as its events: (Σ μ)² / Σ μφ.
        n_events = totals.predicted**2 / (totals.variance + 1e-200)
        return np.maximum(totals.effective_n, n_events)

    def min_jumps(self, totals: Totals) -> float:
        return 0.0


@dataclass(frozen=True)
class ContinuousNoise(Noise):
    """Noise of a continuous outcome, estimated from the residuals at similar scores.

    The first four fields are moments of the residuals, indexed by score bin.

    With an exposure, they are those of a row of the mean exposure. A total is taken to
    be a sum of independent parts, such as claims, so that its cumulants are
    proportional to its exposure e. Then its rate has the variance v/e and the jump b/e.
    """

    mean: np.ndarray
    absolute_deviation: np.ndarray
    row_variance: np.ndarray
    jump: np.ndarray
    variation: float  # the coefficient of variation of an absolute residual
    unseen: np.ndarray
    spread_power: float | None  # from ``_fit_spread_power``; None without an exposure
    is_self_normalised = True

    def of_rows(self, rows: AuditRows, output: int) -> RowNoise:
        bins = rows.bins[output]
        noise = RowNoise(
            variance=self.row_variance[bins],
            jump=self.jump[bins],
            spread=np.abs(rows.y[output] - rows.prediction[output] - self.mean[bins]),
            expected_spread=self.absolute_deviation[bins],
        )
        if rows.exposure is None:
            return noise
        return noise._replace(
            variance=noise.variance / rows.exposure,
            jump=noise.jump / rows.exposure,
            expected_spread=noise.expected_spread / rows.exposure**self.spread_power,
        )

    def variance(self, totals: Totals) -> np.ndarray:
        # A small segment may lack the rare large values, so its own variance is too
        # low. It borrows the tails of all rows, scaled by its mean absolute residual.
        # It counts as quieter than the rest only beyond 3 standard errors.
        scale = totals.spread / (totals.expected_spread + 1e-300)
        if self.spread_power is None:
            error = 3 * self.variation / np.sqrt(totals.effective_n)
        else:  # many short exposures say as little as a few long ones
            error = 3 * np.sqrt(totals.variance) / (totals.expected_spread + 1e-300)
        at_most = scale / np.maximum(1 - error, 1e-12) + (error >= 1)
        borrowed = totals.variance * np.minimum(np.maximum(scale, 1), at_most) ** 2
        return np.maximum(totals.sandwich_variance, borrowed)

    def min_jumps(self, totals: Totals) -> float:
        return 0.0


def _count_moments(rows: AuditRows) -> np.ndarray:
    """Return the sums of one partition that are needed to estimate overdispersion.

    With μ the predicted count and e = (count − μ)² − count, they are Σ μ, Σ μ², Σ μ³,
    Σ e and Σ eμ.
    """
    count = rows.weight * rows.y[0]
    mean = rows.weight * rows.prediction[0]
    excess = (count - mean) ** 2 - count
    terms = mean, mean**2, mean**3, excess, excess * mean
    return np.array([term.sum() for term in terms])


def fit_count_noise(sample: BinnedData) -> CountNoise:
    """Estimate the overdispersion and the unseen tail of a count outcome.

    (count − μ)² − count is regressed on μ and μ², as Cameron and Trivedi (1990) do,
    with coefficients that are not negative.
    """
    m1, m2, m3, excess, excess_by_mean = sample.rows.sum(_count_moments)
    if not m1 > 0:
        return CountNoise(0.0, 0.0, 1.0, np.zeros(2))
    typical = m2 / m1
    if sample.n_rows < _MIN_ROWS_FOR_DISPERSION and m1 >= _LARGE_COUNT * sample.n_rows:
        # Each row is then a group, and what looks like dispersion is its own gap.
        return CountNoise(0.0, 0.0, 1.0, np.zeros(2), are_totals=True)
    root = np.linalg.cholesky([[1, 1], [1, m3 / m2 / typical + 1e-6]])
    target = np.linalg.solve(root, [excess / m1, excess_by_mean / m2])
    linear, quadratic = nnls(root.T, target)[0].tolist()
    unseen = unseen_sums(sample, _count_residuals) / m1
    return CountNoise(linear, quadratic / typical, 1 + linear + quadratic, unseen)


def _count_residuals(rows: AuditRows) -> np.ndarray:
    """Return each row's observed count minus its predicted count."""
    return rows.weight * (rows.y[0] - rows.prediction[0])


def _centred_residuals(mean_of_bin: np.ndarray, rows: AuditRows) -> np.ndarray:
    """Return each row's residual minus the mean residual given for its score bin."""
    return rows.y[0] - rows.prediction[0] - mean_of_bin[rows.bins[0]]


def _centred_totals(mean_of_bin: np.ndarray, rows: AuditRows) -> np.ndarray:
    """Return each row's centred residual, times its exposure if it has one."""
    return _centred_residuals(mean_of_bin, rows) * rows.exposure_or_ones


def _fit_spread_power(sample: BinnedData, mean_of_bin: np.ndarray) -> float:
    """Return the γ with which a rate's mean |r| is proportional to exposure^−γ.

    It is near 0 for rare claims, and ½ for normal totals. It is chosen so that the mean
    log exposure is the same, whether rows count by w|r| or by w·exposure^−γ.
    """
    weight, log_exposure = sample.rows.sum(partial(_exposure_moments, mean_of_bin))
    means = log_exposure / (weight + 1e-300)
    return float(_SPREAD_POWERS[np.abs(means[1:] - means[0]).round(9).argmin()])


def _exposure_moments(mean_of_bin: np.ndarray, rows: AuditRows) -> np.ndarray:
    """Return Σ a and Σ a·log e, for a = w|r| and then each a = w·e^−γ: (2, 12)."""
    exposure = rows.exposure_or_ones
    sizes = [np.abs(_centred_residuals(mean_of_bin, rows))]
    sizes += [exposure**-power for power in _SPREAD_POWERS]
    return np.array([rows.weight, rows.weight * np.log(exposure)]) @ np.transpose(sizes)


def _residual_moments(
    range_of: np.ndarray, mean: np.ndarray, power: float, rows: AuditRows
) -> np.ndarray:
    """Return one partition's moments of the residuals in each range of scores.

    ``range_of`` maps score bins to ranges, and r is centred on the ``mean`` of its
    range. With e the exposure or 1, and h = e^−power, the result has shape
    (10, n_ranges). It holds the sums of w, wr, w|r|, w²/e, (wr)², (wr)²·er, e, (er)²,
    wh and eh.
    """
    ranges = range_of[rows.bins[0]]
    w = rows.weight
    r = _centred_residuals(mean[range_of], rows)
    square = (w * r) ** 2
    e = rows.exposure_or_ones
    total, h = e * r, e**-power
    terms = [w, w * r, w * np.abs(r), w * w / e, square, square * total]
    terms += [e, total * total, w * h, e * h]
    return np.array([np.bincount(ranges, term, len(mean)) for term in terms], float)


def fit_continuous_noise(sample: BinnedData) -> ContinuousNoise:
    """Estimate the noise of a continuous outcome from the residuals of all rows.

    The moments are estimated in up to 16 ranges of scores of about equal weight.
    """
    n_ranges = int(np.clip(sample.n_rows // 100, 1, _SPREAD_RANGES))
    starts = quantile_starts(sample.scores[0].shares, n_ranges)
    range_of = group_of_bin(starts)
    moments = partial(_residual_moments, range_of)
    raw = sample.rows.sum(partial(moments, np.zeros(len(starts)), 0))
    mean = raw[1] / (raw[0] + 1e-300)
    power = _fit_spread_power(sample, mean[range_of]) if sample.has_exposure else None
    central = sample.rows.sum(partial(moments, mean, power or 0)) + 1e-300
    weight, _, absolute, weight2, square, cube, n, plain_square = central[:8]
    weighted_size, plain_size = central[8:]
    deviation = absolute / weighted_size
    # Under uneven weights, the few rows that count may be quiet by chance.
    variance = np.maximum(square / weight2, plain_square / n)
    jump = cube / square * (square > 1e-200)
    unseen = unseen_sums(sample, partial(_centred_totals, mean[range_of])) / (
        deviation @ plain_size
    )
    pooled = ContinuousNoise(
        mean[range_of],
        deviation[range_of],
        variance[range_of],
        jump[range_of],
        1.0,
        unseen,
        power,
    )
    share = _variance_share_within_groups(sample, pooled)
    ratio = np.average(variance / np.maximum(deviation**2, 1e-300), weights=weight)
    return replace(
        pooled,
        row_variance=share * pooled.row_variance,
        variation=float(np.sqrt(max(share * ratio - 1, 0.5))),
    )


def _variance_share_within_groups(sample: BinnedData, noise: ContinuousNoise) -> float:
    """Return the factor, at most 1, that removes differences in scale between groups.

    Groups of low and high variance, pooled, look like one group with heavy tails. A
    segment should borrow only the variance that remains once each group has its own
    scale. The factor is the smallest that any one column gives.
    """
    max_groups = sample.n_rows / 100
    sizes = {
        column: size for column, size in enumerate(sample.sizes) if size <= max_groups
    }
    by_group = sample.rows.sum(partial(_spread_by_group, noise, sizes))
    shares = [1.0]
    for spread, expected, variance in by_group:
        scaled = variance * (spread / (expected + 1e-300)) ** 2
        shares.append(variance.sum() / (scaled.sum() + 1e-300))
    return float(min(shares))


def _spread_by_group(
    noise: ContinuousNoise, sizes: dict[int, int], rows: AuditRows
) -> list[np.ndarray]:
    """Sum w·spread, w·expected_spread and w·variance over each group of each column.

    ``sizes`` maps a column to its number of groups. The result has an array of shape
    (3, n_groups) for each of these columns.
    """
    each = noise.of_rows(rows, 0)
    variance = each.variance * rows.exposure_or_ones  # at the mean exposure
    terms = rows.weight * np.array([each.spread, each.expected_spread, variance])
    return [
        np.array([np.bincount(rows.codes[column], term, size) for term in terms], float)
        for column, size in sizes.items()
    ]
