"""Judge the measured segments: statuses, intervals and bounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skmc._inference._kuiper import count_tests
from skmc._inference._measurement import Measurement
from skmc._inference._range_tests import (
    HeavyTailCorrection,
    RangeTests,
    bonferroni_factors,
    heavy_tail_correction,
    judge_ranges,
    select_direction,
)
from skmc._inference._scan import MOST_SIGNIFICANT, WHOLE
from skmc._inference._tails import bennett_threshold, confidence_distance
from skmc._inference._totals import Totals
from skmc._inference._uncertainty import Uncertainty

VIOLATED = "violated"
WITHIN = "within_tolerance"
INCONCLUSIVE = "inconclusive"
_POWER = 0.8


class Evidence(NamedTuple):
    """The columns of a report's table of segments, each of shape (n_segments,)."""

    # ``AuditReport`` explains each column. Segments are in the order measured.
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
    gap_at_least: np.ndarray
    ratio: np.ndarray
    ratio_low: np.ndarray
    ratio_high: np.ndarray
    tolerance: np.ndarray
    shared: np.ndarray
    heavy_tail: np.ndarray
    gap_at_most: np.ndarray


class Strength(NamedTuple):
    """Test statistics that rank and compare segments, but are not in the report.

    Each array has shape (n_segments,).
    """

    log_p: np.ndarray  # adjusted; not capped at 0; inf if too small to judge
    signed_sum: np.ndarray  # the most extreme Σ wr in the reported range's direction
    opposite_sum: np.ndarray  # the most extreme Σ wr in the other direction
    standard_error: np.ndarray  # of the whole segment's Σ wr
    reported_range: np.ndarray  # its index along the first axis of the ``Scan``
    # The factor by which the reported range's p-value was multiplied.
    bonferroni_factor: np.ndarray
    z: np.ndarray  # the reported range's z-score


class Judgement(NamedTuple):
    """The test results of all segments, with confidence bounds on the violation γ.

    ``output[i]`` is the output that the results of segment i are about.
    """

    evidence: Evidence
    strength: Strength
    output: np.ndarray
    lower_bound: float
    upper_bound: float

    @property
    def order(self) -> np.ndarray:
        """The indices of the segments, from the smallest p-value to the largest."""
        return np.argsort(self.strength.log_p.round(7), kind="stable")


def judge(
    measured: Measurement, level: float, output: int = 0, n_outputs: int = 1
) -> Judgement:
    """Test every measured segment of one output, and give it a status and intervals.

    The false-alarm rate ``level`` is shared by ``n_outputs`` outputs. ``output`` is the
    index that is recorded in the result.
    """
    totals, subject = measured.totals, measured.subject
    uncertainty = measured.uncertainty
    tails = heavy_tail_correction(measured)
    bonferroni_factor = bonferroni_factors(measured, n_outputs)
    tests = judge_ranges(measured, tails, bonferroni_factor, level)
    is_violated, is_borderline = _find_violations(measured, tests, level)
    reported_range = _choose_reported_range(tests, is_violated)
    reported = reported_range, np.arange(len(totals.n))  # one range of each segment
    direction = tests.direction[reported]
    log_p = tests.log_p.min(axis=0)
    is_significant = log_p < np.log(level)
    heavy_tail = _significant_if_light_tailed(measured, tests, level) & ~is_significant
    has_violation = is_violated[reported]
    # A violated segment is a finding of its own if "all rows" is not violated.
    shared = tests.explained_by_all_rows[reported] & (has_violation[0] | ~has_violation)

    predicted = totals.predicted / totals.weight
    gaps = _gap_with_interval(measured, tails, level)
    accepted = subject.tolerance.accepted(predicted)
    # Two one-sided tests at the level make an interval at twice the level.
    gap_at_most = abs(_gap_with_interval(measured, tails, 2 * level)).max(axis=0)
    gap_at_most[uncertainty.too_small | totals.is_incomplete] = np.inf
    is_within = (gap_at_most <= accepted) & ~(is_borderline | heavy_tail)
    has_ratio = (predicted > 0) & subject.sample.has_ratios
    ratios = (1 + gaps / np.where(has_ratio, predicted, np.nan)).clip(0)
    bins = subject.sample.scores[subject.output]
    evidence = Evidence(
        n=totals.n.round().astype(int),
        effective_n=uncertainty.effective_n,
        predicted=predicted,
        observed=predicted + totals.gap + totals.tied / totals.weight,
        gap=gaps[0],
        gap_low=gaps[1],
        gap_high=gaps[2],
        violation=measured.largest.max(axis=0) / subject.sample.total_weight,
        p_value=np.exp(np.minimum(log_p, 0)),
        status=np.select([has_violation, is_within], [VIOLATED, WITHIN], INCONCLUSIVE),
        score_low=bins.lows[subject.steps[measured.scan.first_step[reported]]],
        score_high=bins.highs[subject.steps[measured.scan.last_step[reported] + 1] - 1],
        range_gap=measured.scan.totals.gap[reported],
        detectable_gap=_detectable_gap(
            measured, tails, level / bonferroni_factor[WHOLE]
        ),
        too_small=uncertainty.too_small,
        gap_at_least=tests.gap_at_least[reported],
        ratio=ratios[0],
        ratio_low=ratios[1],
        ratio_high=ratios[2],
        tolerance=accepted,
        shared=shared & is_significant,
        heavy_tail=heavy_tail,
        gap_at_most=gap_at_most,
    )
    sign = 1 - 2 * direction
    strength = Strength(
        log_p=log_p,
        signed_sum=sign * select_direction(direction, measured.largest),
        opposite_sum=-sign * select_direction(1 - direction, measured.largest),
        standard_error=np.sqrt(uncertainty.variance),
        reported_range=reported_range,
        bonferroni_factor=bonferroni_factor[reported],
        z=tests.z[reported],
    )
    low, high = _violation_bounds(measured, tails, n_outputs, level)
    return Judgement(evidence, strength, np.full_like(direction, output), low, high)


def worst_over_outputs(outputs: Sequence[Judgement], n_in_violation: int) -> Judgement:
    """Merge the results of several outputs, keeping the worst for each segment.

    The worst output is a violated one if there is any, and among those the one with the
    smallest p-value. A segment is within tolerance only if it is so in every output.
    The violation and its bounds are the largest of the first ``n_in_violation``
    outputs.
    """
    every = Evidence(*map(np.array, zip(*(o.evidence for o in outputs), strict=True)))
    strengths = Strength(
        *map(np.array, zip(*(o.strength for o in outputs), strict=True))
    )
    # The offset puts violated outputs first, whatever their p-values.
    priority = strengths.log_p.round(8) - 1e12 * (every.status == VIOLATED)
    worst = priority.argmin(axis=0)
    at_worst = worst, np.arange(len(worst))
    evidence = Evidence(*(values[at_worst] for values in every))
    is_undecided = (evidence.status == WITHIN) & (every.status != WITHIN).any(axis=0)
    return Judgement(
        evidence._replace(
            gap_at_most=every.gap_at_most.max(axis=0),
            violation=every.violation[:n_in_violation].max(axis=0),
            status=np.where(is_undecided, INCONCLUSIVE, evidence.status),
        ),
        Strength(*(values[at_worst] for values in strengths)),
        worst,
        max(each.lower_bound for each in outputs[:n_in_violation]),
        max(each.upper_bound for each in outputs[:n_in_violation]),
    )


def _find_violations(
    measured: Measurement, tests: RangeTests, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the violated ranges, and a mask of the borderline segments.

    The masks have shapes (5, n_segments) and (n_segments,). A borderline segment has a
    gap too near a violation for the segment to be called within tolerance.

    A gap that is shown to exceed the tolerance is always a violation. Unless
    ``tolerance.is_tested``, so is a significant gap whose estimate exceeds the
    tolerance, or whose unadjusted interval leaves the band of ratios. But chance may
    have pushed such a gap over. So it does not count if the gap of its whole segment
    explains it, or if the gap of all rows explains it and all rows are not violated.
    """
    tolerance = measured.subject.tolerance
    ranges = measured.scan.totals
    within_band = _tolerance_of_ranges(measured, tests)
    is_significant = tests.log_p < np.log(level)
    is_beyond = tests.unadjusted_bound > within_band
    is_violated = is_significant & (tests.gap_at_least > within_band)
    if not tolerance.is_tested:
        accepted = tolerance.accepted(ranges.predicted / ranges.weight)
        is_large = is_beyond | (abs(ranges.gap) > accepted)
        counts = is_significant & is_large & ~tests.explained_by_segment
        if not (is_violated[:, 0].any() or counts[MOST_SIGNIFICANT, 0].any()):
            counts &= ~tests.explained_by_all_rows
        is_violated[MOST_SIGNIFICANT] |= counts[MOST_SIGNIFICANT]
    is_own = is_significant & ~tests.explained_by_segment & ~tests.explained_by_all_rows
    return is_violated, is_beyond[WHOLE] | (is_beyond & is_own).any(axis=0)


def _tolerance_of_ranges(measured: Measurement, tests: RangeTests) -> np.ndarray:
    """Return the largest accepted gap of each range, in the direction of its gap."""
    ranges = measured.scan.totals
    predicted = ranges.predicted / ranges.weight
    return select_direction(
        tests.direction, measured.subject.tolerance.accepted_within_band(predicted)
    )


def _significant_if_light_tailed(
    measured: Measurement, tests: RangeTests, level: float
) -> np.ndarray:
    """Mark the segments with a large gap that is significant if tails are light.

    Such a segment has a range whose gap exceeds the tolerance, and whose p-value is
    below ``level`` without the correction for heavy tails. The mask has shape
    (n_segments,).
    """
    is_large = abs(measured.scan.totals.gap) > _tolerance_of_ranges(measured, tests)
    return (is_large & (tests.log_p_if_light < np.log(level))).any(axis=0)


def _choose_reported_range(tests: RangeTests, is_violated: np.ndarray) -> np.ndarray:
    """Return the index of the range to report for each segment, shape (n_segments,).

    Violated ranges come first, and then the smallest p-value wins.
    """
    return np.lexsort([tests.log_p.round(7), ~is_violated], axis=0)[0]


def _gap_with_interval(
    measured: Measurement, tails: HeavyTailCorrection, level: float
) -> np.ndarray:
    """Return each segment's gap and its confidence limits, shape (3, n_segments).

    The rows are the gap, the lower limit and the upper limit. The interval is not
    adjusted for multiple testing.
    """
    unseen, factor = (each[:, WHOLE] for each in tails)
    support = measured.subject.sample.support
    return gap_interval(
        measured.totals, measured.uncertainty, unseen, factor, support, level
    )


def gap_interval(
    totals: Totals,
    uncertainty: Uncertainty,
    unseen: np.ndarray,
    factor: np.ndarray,
    support: tuple[float, float],
    level: float,
) -> np.ndarray:
    """Return the gaps of some sets of rows, and their lower and upper limits: (3, n).

    ``unseen`` and ``factor`` are those of a ``HeavyTailCorrection``, of shape (2, n).
    """
    # Reverse the directions: the unseen large values that could explain a downward
    # gap also raise the upper limit.
    z = ndtri(1 - level / 2)
    variance = factor[::-1] * uncertainty.variance
    distance = confidence_distance(z, variance, uncertainty.jumps) + unseen[::-1]
    above, below = distance / totals.weight
    predicted = totals.predicted / totals.weight
    return np.array(
        [
            totals.gap,
            np.maximum(totals.gap - below, support[0] - predicted),
            np.minimum(totals.gap + above, support[1] - predicted),
        ]
    )


def _detectable_gap(
    measured: Measurement, tails: HeavyTailCorrection, level_of_test: np.ndarray
) -> np.ndarray:
    """Return the smallest gap that each segment's test detects with 80% power.

    It is the gap at which z = Φ⁻¹(1 − ``level_of_test``) + Φ⁻¹(0.8).
    """
    uncertainty = measured.uncertainty
    unseen, factor = (each[:, WHOLE] for each in tails)
    z = ndtri(_POWER) - ndtri(level_of_test)
    sums = (
        bennett_threshold(z, factor * uncertainty.null_variance, uncertainty.null_jumps)
        + unseen
    )
    return sums.max(axis=0) / measured.totals.weight


def _violation_bounds(
    measured: Measurement, tails: HeavyTailCorrection, n_outputs: int, level: float
) -> tuple[float, float]:
    """Return lower and upper confidence bounds on the violation γ, each at level/2.

    γ is the largest true |Σ wr| of any segment and range, over the total weight.
    """
    uncertainty = measured.uncertainty
    subject = measured.subject
    unseen, factor = (each[:, WHOLE] for each in tails)
    n_bins = subject.n_bins if subject.by_score else 1
    # γ is at least any segment's sum, less what the search could draw by chance.
    n_tests = count_tests(int((~uncertainty.too_small).sum()), n_outputs, n_bins)
    z = -ndtri(level / 2 / n_tests)
    inflation = measured.range_inflation
    variance = inflation * uncertainty.variance
    by_chance = (
        bennett_threshold(z, factor * variance, inflation * uncertainty.null_jumps)
        + unseen
    )
    lower = (measured.largest - by_chance).max(where=~uncertainty.too_small, initial=0)
    # The true worst range is one fixed range, so this side needs no adjustment.
    z = ndtri(1 - level / 2)
    hidden = confidence_distance(
        z, factor[::-1] * variance, inflation * uncertainty.jumps
    )
    upper = (measured.largest + hidden + unseen[::-1]).max()
    weight = subject.sample.total_weight
    return float(lower / weight), float(upper / weight)
