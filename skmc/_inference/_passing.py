"""What must be shown for a pass, and how many rows that takes.

A pass needs each of these to lie within the tolerance: all rows, each third of the
scores, each one-column group with at least ``min_share`` of the weight, and the root
mean squared gap of each column's smaller groups, if together they reach that share.
All must hold at once, so each is tested at the full level, with no adjustment (the
intersection-union test of Berger, 1982).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtr, chdtri, chndtrinc, chndtrix, ndtr, ndtri

from skmc._inference._evidence import WITHIN, Judgement, gap_interval
from skmc._inference._measurement import Measurement
from skmc._inference._range_tests import heavy_tail_correction
from skmc._inference._scan import WHOLE
from skmc._inference._totals import Totals
from skmc._inference._uncertainty import (
    MIN_EFFECTIVE_N,
    Uncertainty,
    apply_design_effect,
)

_POWER = 0.8
_LEAST_PART = 0.1  # of the weight, in a "third" of scores that have many ties
_MOST_TIMES_THE_ROWS = 1e6


class Check(NamedTuple):
    """One thing that must be shown to lie within the tolerance."""

    kind: str  # "segment", "scores" or "small groups"
    # A segment's index, a range of scores (low, high), or a column's index.
    subject: Any
    n: int
    gap: float  # for small groups, their root mean squared gap
    gap_at_most: float
    tolerance: float
    is_shown: bool
    # The chance that true predictions pass it, given a multiple of these rows.
    power: Callable[[float], float]


def list_checks(
    measured: Measurement, judged: Judgement, min_share: float, level: float
) -> list[Check]:
    """Return the checks of one output, with their results."""
    totals, evidence = measured.totals, judged.evidence
    unseen, factor = (each[:, WHOLE] for each in heavy_tail_correction(measured))
    is_large = totals.weight >= min_share * totals.weight[0] * (1 - 1e-9)
    # Rows whose outcomes cannot be known have next to no weight, so they are counted.
    is_large |= totals.is_incomplete & (totals.n >= min_share * totals.n[0])
    checks = []
    small: dict[int, list[int]] = {}
    for at, segment in enumerate(measured.segments):
        if segment.depth > 1:
            continue
        if not is_large[at]:
            small.setdefault(segment.columns[0], []).append(at)
            continue
        tolerance = float(evidence.tolerance[at])
        checks.append(
            Check(
                "segment",
                at,
                int(evidence.n[at]),
                float(evidence.gap[at]),
                float(evidence.gap_at_most[at]),
                tolerance,
                bool(evidence.status[at] == WITHIN),
                _power_of(totals, measured.uncertainty, unseen, at, tolerance, level),
            )
        )
    checks[1:1] = _check_thirds(measured, factor[:, :1], level)
    for column, groups in small.items():
        if totals.weight[groups].sum() >= min_share * totals.weight[0]:
            checks.append(_check_small_groups(measured, column, groups, unseen, level))
    return checks


def _check_thirds(
    measured: Measurement, factor: np.ndarray, level: float
) -> list[Check]:
    """Check each third of the scores. ``factor`` is the heavy-tail one of all rows."""
    subject, noise = measured.subject, measured.subject.noise
    starts = _starts_of_thirds(measured.by_step.weight)
    if len(starts) < 2:
        return []
    totals = Totals(*(np.add.reduceat(each, starts) for each in measured.by_step))
    effect = measured.uncertainty.design_effect[0] * measured.range_inflation[0]
    uncertainty = apply_design_effect(
        noise, totals, noise.variance(totals) + 1e-200, np.full(len(starts), effect)
    )
    support = subject.sample.support
    if subject.sample.n_tied + subject.sample.n_censored:
        totals = totals.clip_residuals(support)
    shares = np.zeros(2) if noise.unseen is None else noise.unseen
    unseen = np.multiply.outer(shares, totals.expected_spread)
    gaps = gap_interval(totals, uncertainty, unseen, factor, support, 2 * level)
    bounds = abs(gaps).max(axis=0)
    bounds[uncertainty.too_small | totals.is_incomplete] = np.inf
    accepted = subject.tolerance.accepted(totals.predicted / totals.weight)
    bins, limits = subject.sample.scores[subject.output], subject.steps[[*starts, -1]]
    return [
        Check(
            "scores",
            (float(bins.lows[limits[at]]), float(bins.highs[limits[at + 1] - 1])),
            round(totals.n[at]),
            float(gaps[0, at]),
            float(bounds[at]),
            float(accepted[at]),
            bool(bounds[at] <= accepted[at]),
            _power_of(totals, uncertainty, unseen, at, float(accepted[at]), level),
        )
        for at in range(len(starts))
    ]


def _starts_of_thirds(weight: np.ndarray) -> list[int]:
    """Return the first step of each third. Equal scores may leave fewer than three."""
    before = np.append(0, weight.cumsum()) / weight.sum()
    starts = [0]
    for share in 1 / 3, 2 / 3:
        step = int(np.abs(before - share).round(9).argmin())
        if min(before[step] - before[starts[-1]], 1 - before[step]) >= _LEAST_PART:
            starts.append(step)
    return starts


def _power_of(
    totals: Totals,
    uncertainty: Uncertainty,
    unseen: np.ndarray,
    at: int,
    tolerance: float,
    level: float,
) -> Callable[[float], float]:
    """Return the ``Check.power`` of the mean gap of the rows at index ``at``."""
    weight = totals.weight[at]
    least_times = MIN_EFFECTIVE_N / uncertainty.effective_n[at]
    return partial(
        _power_of_mean,
        np.sqrt(uncertainty.null_variance[at]) / weight,
        uncertainty.jumps[:, at] / weight,
        tolerance - unseen[::-1, at] / weight,
        np.inf if totals.is_incomplete[at] else least_times,
        float(ndtri(1 - level)),
    )


def _power_of_mean(
    error: float,
    jumps: np.ndarray,
    room: np.ndarray,
    least_times: float,
    z: float,
    times: float,
) -> float:
    """Return the chance that both limits of a zero gap lie within ``room``.

    With ``times`` as many rows, the standard error falls by its root. The gap must be
    under room − z·error − jump·z²/2 in each direction.
    """
    if times < least_times:
        return 0.0
    margins = (room - jumps * z * z / 2 / times) * np.sqrt(times) / error - z
    return max(float(ndtr(margins).sum()) - 1, 0.0)


def _check_small_groups(
    measured: Measurement,
    column: int,
    groups: list[int],
    unseen: np.ndarray,
    level: float,
) -> Check:
    """Bound the root mean squared gap of one column's small groups.

    With R and W a group's Σ wr and Σ w, and Σ' a sum over its independent units,
    T = Σ (R² − Σ' R²) / W has the mean D · gap², where D = Σ (W − Σ' W² / W). With a_g
    the variance of R/√W, T + Σ a is about c · χ²(ν, D · gap² / c), where c = Σ a² / Σ a
    and ν = Σ a / c (Satterthwaite, 1946). The bound inverts that noncentral χ².
    """
    totals = Totals(*(each[groups] for each in measured.totals))
    units = measured.clusters or measured.totals
    weight, n_rows = totals.weight, round(totals.n.sum())
    predicted = totals.predicted.sum() / weight.sum()
    tolerance = float(measured.subject.tolerance.accepted(predicted))
    # The share of a group's weight that pairs of different units account for.
    paired = (
        np.maximum(1 - units.weight2[groups] / weight**2, 0) * ~totals.is_incomplete
    )
    evidence = float(weight @ paired)
    is_known = weight @ totals.is_incomplete < weight.sum() / 2
    if not is_known or evidence <= 1e-9 * weight.sum():
        power = _no_power if not is_known else _full_power
        return Check(
            "small groups", column, n_rows, np.nan, np.inf, tolerance, False, power
        )

    products = (totals.residual**2 - units.residual2[groups]) / weight
    total = float(products @ (paired > 0))
    noise = measured.uncertainty.variance[groups] / weight
    scale, df = _scaled_chi2(noise * np.sqrt(paired))
    # A total that is lower than usual by luck is not taken to show more.
    statistic = max(total / scale + df, chdtri(df, 0.5))
    centrality = _upper_centrality(statistic, df, level)
    bias = float(unseen[:, groups].sum(axis=1).max() / weight.sum())
    bound = float(np.sqrt(centrality * scale / evidence)) + bias
    power = partial(
        _power_of_small_groups,
        measured.uncertainty.null_variance[groups] / weight,
        weight,
        1 - paired,
        max(tolerance - bias, 0),
        level,
    )
    gap = float(np.sqrt(max(total, 0) / evidence))
    return Check(
        "small groups", column, n_rows, gap, bound, tolerance, bound <= tolerance, power
    )


def _scaled_chi2(coefficients: np.ndarray) -> tuple[float, float]:
    """Return (c, ν) so that c·χ²(ν) has the mean and variance of Σ aᵢ·χ²(1)."""
    total = coefficients.sum() + 1e-300
    scale = float((coefficients / total) @ coefficients) + 1e-300
    return scale, max(float(total / scale), 1.0)


def _upper_centrality(statistic: float, df: float, level: float) -> float:
    """Return the upper confidence limit of a noncentral χ²'s centrality."""
    if statistic < 1e4:
        return float(chndtrinc(statistic, df, level))
    # By the normal approximation, whose variance is 2(ν + 2λ).
    z, excess = ndtri(1 - level), statistic - df
    return float(excess + 2 * z * z + z * np.sqrt(4 * z * z + 4 * excess + 2 * df))


def _power_of_small_groups(
    noise: np.ndarray,
    weight: np.ndarray,
    unpaired: np.ndarray,
    tolerance: float,
    level: float,
    times: float,
) -> float:
    """Return the chance that true predictions pass ``_check_small_groups``."""
    paired = np.maximum(1 - unpaired / times, 0)
    scale, df = _scaled_chi2(noise * np.sqrt(paired))
    centrality = times * (weight @ paired) * tolerance**2 / scale
    if centrality > 1e3 + 10 * df:
        return 1.0
    power = float(chdtr(df, chndtrix(level, df, centrality)))
    return power if power >= 0.5 else 0.0


def _no_power(times: float) -> float:
    """Stand for a check that no number of rows would pass."""
    return 0.0


def _full_power(times: float) -> float:
    """Stand for a check on groups of single rows, which twice the rows would fill."""
    return float(times >= 2)


def times_the_rows_needed(checks: Sequence[Check]) -> float | None:
    """Return the multiple of these rows at which true predictions pass 80% of the time.

    The checks are taken to be independent, which understates the chance a little
    (Šidák, 1967). None means that no number of rows would do.
    """

    def is_enough(times: float) -> bool:
        chance = 1.0
        for check in checks:
            chance *= check.power(times)
            if chance < _POWER:
                return False
        return True

    low, high = 1 / _MOST_TIMES_THE_ROWS, _MOST_TIMES_THE_ROWS
    if not is_enough(high):
        return None
    while high > 1.01 * low:
        middle = float(np.sqrt(low * high))
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high
