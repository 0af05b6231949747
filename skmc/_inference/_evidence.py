"""Judge the measured segments: adjusted p-values, intervals, statuses and bounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri

from skmc._data import Sample
from skmc._inference._kuiper import Ranges
from skmc._inference._measurement import Measurement
from skmc._inference._tails import (
    bennett_threshold,
    bennett_z,
    confidence_distance,
    count_tests,
)

VIOLATED = "violated"
WITHIN = "within_tolerance"
INCONCLUSIVE = "inconclusive"
_POWER = 0.8


class Evidence(NamedTuple):
    """One entry for each segment, in the order measured."""

    # The columns of a report's table, which ``AuditReport`` explains.
    n: np.ndarray
    effective_n: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray
    gap: np.ndarray
    gap_low: np.ndarray
    gap_high: np.ndarray
    violation: np.ndarray
    p_value: np.ndarray
    status: np.ndarray
    score_low: np.ndarray
    score_high: np.ndarray
    range_gap: np.ndarray
    detectable_gap: np.ndarray
    too_small: np.ndarray


class Strength(NamedTuple):
    """What ranks the segments, and tells whether one explains another."""

    log_p: np.ndarray  # not capped at 0, and infinite if too small to judge
    fault: np.ndarray  # the largest Σ wr in the less likely direction, with its sign
    opposite_fault: np.ndarray  # and in the other direction
    standard_error: np.ndarray


class Judgement(NamedTuple):
    """Each segment by its most doubtful output, and confidence bounds on γ."""

    evidence: Evidence
    strength: Strength
    output: np.ndarray
    lower_bound: float
    upper_bound: float

    @property
    def order(self) -> np.ndarray:
        """The segments, strongest evidence first."""
        return np.argsort(self.strength.log_p.round(7), kind="stable")


def judge(
    sample: Sample,
    measurements: Sequence[Measurement],
    by_score: bool,
    tolerances: np.ndarray,
    level: float,
) -> Judgement:
    """Judge each output, and report each segment by its most doubtful one."""
    outputs = [
        _judge_output(sample, output, measured, by_score, tolerances[output], level)
        for output, measured in enumerate(measurements)
    ]
    every = Evidence(*map(np.array, zip(*(o.evidence for o in outputs), strict=True)))
    strengths = Strength(*np.stack([each.strength for each in outputs], axis=1))
    worst = (strengths.log_p.round(8) - 1e12 * (every.status == VIOLATED)).argmin(0)
    at_worst = worst, np.arange(len(worst))
    evidence = Evidence(*(values[at_worst] for values in every))
    is_undecided = (evidence.status == WITHIN) & (every.status != WITHIN).any(axis=0)
    return Judgement(
        evidence._replace(
            violation=every.violation.max(axis=0),
            status=np.where(is_undecided, INCONCLUSIVE, evidence.status),
        ),
        Strength(*(values[at_worst] for values in strengths)),
        worst,
        max(each.lower_bound for each in outputs),
        max(each.upper_bound for each in outputs),
    )


def _judge_output(
    sample: Sample,
    output: int,
    measured: Measurement,
    by_score: bool,
    tolerance: float,
    level: float,
) -> Judgement:
    """Test each segment's Kuiper statistic by Bennett's z, with Bonferroni's factor.

    A segment is violated if that p-value is below the level, and its gap, overall or
    in the range at fault, is beyond the tolerance. It is within the tolerance if its
    gap's interval is.
    """
    totals = measured.totals
    error = measured.uncertainty
    bins = sample.scores[output]
    n_bins = len(bins.shares) if by_score else 1
    n_tests = count_tests(int((~error.too_small).sum()), len(sample.scores), n_bins)

    z = bennett_z(measured.ranges.largest, error.null_variance, error.null_jumps)
    log_tails = log_ndtr(-z)
    side = log_tails.round(8).argmin(axis=0)
    each = np.arange(len(side))
    log_p = np.where(error.too_small, np.inf, log_tails[side, each] + np.log(n_tests))
    at_fault = Ranges(*(values[side, each] for values in measured.ranges))
    sign = 1 - 2 * side
    range_gap = sign * at_fault.total / np.maximum(at_fault.weight, 1e-300)
    has_range = at_fault.weight > 0

    predicted = totals.predicted / totals.weight
    gap_low, gap_high = _gap_interval(measured, sample.outcome.support, level)
    is_large = np.maximum(abs(totals.gap), abs(range_gap)) > tolerance
    is_violated = (log_p < np.log(level)) & is_large
    is_within = ~error.too_small & (gap_low >= -tolerance) & (gap_high <= tolerance)
    evidence = Evidence(
        n=totals.n.round().astype(int),
        effective_n=error.effective_n,
        predicted=predicted,
        observed=predicted + totals.gap,
        gap=totals.gap,
        gap_low=gap_low,
        gap_high=gap_high,
        violation=measured.ranges.largest.max(axis=0) / sample.total_weight,
        p_value=np.exp(np.minimum(log_p, 0)),
        status=np.select([is_violated, is_within], [VIOLATED, WITHIN], INCONCLUSIVE),
        score_low=bins.lows[np.where(has_range, at_fault.first_bin, 0).astype(int)],
        score_high=bins.highs[np.where(has_range, at_fault.last_bin, -1).astype(int)],
        range_gap=range_gap,
        detectable_gap=_detectable_gap(measured, level / n_tests),
        too_small=error.too_small,
    )
    strength = Strength(
        log_p=log_p,
        fault=sign * at_fault.largest,
        opposite_fault=-sign * measured.ranges.largest[1 - side, each],
        standard_error=np.sqrt(error.variance),
    )
    low, high = _violation_bounds(measured, n_tests, level) / sample.total_weight
    return Judgement(evidence, strength, np.zeros_like(side), float(low), float(high))


def _gap_interval(
    measured: Measurement, support: tuple[float, float], level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each gap's own interval, which is not adjusted for the search."""
    totals = measured.totals
    error = measured.uncertainty
    distance = confidence_distance(ndtri(1 - level / 2), error.variance, error.jumps)
    above, below = distance / totals.weight
    predicted = totals.predicted / totals.weight
    return (
        np.maximum(totals.gap - below, support[0] - predicted),
        np.minimum(totals.gap + above, support[1] - predicted),
    )


def _detectable_gap(measured: Measurement, level_of_test: float) -> np.ndarray:
    """Return the gap that is found with 80% power: z = Φ⁻¹(1 − level) + Φ⁻¹(0.8)."""
    error = measured.uncertainty
    z = ndtri(_POWER) - ndtri(level_of_test)
    sums = bennett_threshold(z, error.null_variance, error.null_jumps)
    return sums.max(axis=0) / measured.totals.weight


def _violation_bounds(measured: Measurement, n_tests: int, level: float) -> np.ndarray:
    """Bound the largest true sum of any segment and range, each side at level/2."""
    error = measured.uncertainty
    largest = measured.ranges.largest
    # It is at least any segment's sum, less what the search could draw by chance.
    z = -ndtri(level / 2 / n_tests)
    least = largest - bennett_threshold(z, error.variance, error.null_jumps)
    # The true worst range is one fixed range, so this side needs no adjustment.
    z = ndtri(1 - level / 2)
    most = largest + confidence_distance(z, error.variance, error.jumps)
    return np.array([least.max(where=~error.too_small, initial=0), most.max()])
