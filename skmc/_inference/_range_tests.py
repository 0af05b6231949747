"""Test the ranges of scores that the scan chose, adjusting for multiple testing."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from skmc._inference._heavy_tails import variance_with_unseen_tail
from skmc._inference._measurement import Measurement
from skmc._inference._scan import WHOLE
from skmc._inference._tails import (
    bennett_threshold,
    bennett_z,
    confidence_distance,
    sum_lower_bound,
)
from skmc._inference._totals import Totals
from skmc._inference._uncertainty import Uncertainty

# The part of a segment's level that goes to its mean. Its ranges share the rest.
_WHOLE_SHARE = 0.75
# The z-score above which the rows outside a part count as miscalibrated like the part.
_MIN_Z_OF_REST = 2.0


class HeavyTailCorrection(NamedTuple):
    """How much more evidence a gap needs because the outcome has a heavy tail.

    Both arrays are by direction and range, of shape (2, 5, n_segments).
    """

    unseen: np.ndarray  # the part of Σ wr that may be only the lack of rare values
    factor: np.ndarray  # by which the variance is multiplied


class RangeTests(NamedTuple):
    """The test results of the ranges of a ``Scan``, each of shape (5, n_segments).

    A range is tested one-sidedly, in the direction of its gap.
    """

    direction: np.ndarray  # 0 for an upward gap, 1 for a downward one
    z: np.ndarray
    log_p: np.ndarray  # adjusted, not capped at 0, and infinite if too small to judge
    log_p_if_light: np.ndarray  # the same, without the correction for heavy tails
    gap_at_least: np.ndarray  # a lower bound on |gap| that holds for all ranges at once
    unadjusted_bound: np.ndarray  # a lower bound on |gap| for this range alone
    explained_by_segment: np.ndarray  # whether its whole segment's gap explains its gap
    # Whether the gap of all rows does, in the same range or at all scores.
    explained_by_all_rows: np.ndarray


def select_direction(direction: np.ndarray, both: np.ndarray) -> np.ndarray:
    """Return ``both[0]`` where ``direction`` is 0, and ``both[1]`` where it is 1."""
    return np.where(direction, both[1], both[0])


def bonferroni_factors(measured: Measurement, n_outputs: int) -> np.ndarray:
    """Return the factor that adjusts each range's one-sided p-value, (5, n_segments).

    This is the weighted rule of Bonferroni (1936). Outputs and directions share the
    level equally. So do intersections, and then the segments of each. So a column with
    many categories takes no power from the others.
    """
    is_judged = ~measured.uncertainty.too_small
    columns = [segment.columns for segment in measured.segments]
    n_cells = Counter(c for c, judged in zip(columns, is_judged, strict=True) if judged)
    of_segment = np.array([n_cells.get(each, 1) for each in columns])
    n_ranges = measured.scan.n_ranges
    of_range = np.empty(measured.scan.first_step.shape)
    of_range[:] = np.maximum(n_ranges, 1) / (1 - _WHOLE_SHARE)
    of_range[WHOLE] = np.where(n_ranges, 1 / _WHOLE_SHARE, 1)
    return 2 * n_outputs * max(len(n_cells), 1) * of_segment * of_range


def heavy_tail_correction(measured: Measurement) -> HeavyTailCorrection:
    """Return each range's allowance for rare large outcomes that were not sampled.

    For a bounded outcome, the unseen sums are 0 and the variance factors are 1.
    """
    ranges, uncertainty = measured.scan.totals, measured.range_uncertainty
    shares = measured.subject.noise.unseen
    if shares is None:
        return HeavyTailCorrection(
            np.zeros((2, *ranges.n.shape)), np.ones((2, *ranges.n.shape))
        )
    usual = uncertainty.null_variance / uncertainty.design_effect
    lacking = variance_with_unseen_tail(
        measured.segments, measured.totals, ranges, usual
    )
    return HeavyTailCorrection(
        np.multiply.outer(shares, ranges.expected_spread), lacking / usual
    )


def judge_ranges(
    measured: Measurement,
    tails: HeavyTailCorrection,
    bonferroni_factor: np.ndarray,
    level: float,
) -> RangeTests:
    """Return each scanned range's adjusted p-value, and lower bounds on its gap.

    Σ wr is tested with Bennett's z-score, after the correction for heavy tails.
    """
    ranges = measured.scan.totals
    uncertainty = measured.range_uncertainty
    direction = (ranges.residual < 0).astype(int)
    unseen, factor = (select_direction(direction, each) for each in tails)
    size = abs(ranges.residual) - unseen
    null_variance, variance = (
        factor * uncertainty.null_variance,
        factor * uncertainty.variance,
    )
    jump = select_direction(direction, uncertainty.null_jumps)
    opposite_jump = select_direction(1 - direction, uncertainty.jumps)

    z = bennett_z(size, null_variance, jump)

    def log_p(z: np.ndarray) -> np.ndarray:
        """Return the adjusted one-sided log p-values of these z-scores."""
        return np.where(
            uncertainty.too_small, np.inf, log_ndtr(-z) + np.log(bonferroni_factor)
        )

    def bound(z: Any) -> np.ndarray:
        """Return lower confidence bounds on |gap|, at the critical value z."""
        if_zero = bennett_threshold(z, null_variance, jump)
        least = sum_lower_bound(
            size, if_zero, confidence_distance(z, variance, opposite_jump)
        )
        return np.where(uncertainty.too_small, 0, least / ranges.weight)

    critical = -ndtri_exp(np.log(level / bonferroni_factor))
    inflation = measured.uncertainty.null_variance / (measured.totals.variance + 1e-200)
    is_explained_by = partial(_is_explained_by_whole, ranges, uncertainty, critical)
    all_rows = Totals(*(values[0] for values in measured.totals))
    explained_by_all_rows = is_explained_by(measured.scan.of_all_rows, inflation[0])
    explained_by_all_rows[:, 1:] |= is_explained_by(all_rows, inflation[0])[:, 1:]
    return RangeTests(
        direction=direction,
        z=z,
        log_p=log_p(z),
        log_p_if_light=log_p(bennett_z(size + unseen, uncertainty.null_variance, jump)),
        gap_at_least=bound(critical),
        unadjusted_bound=bound(ndtri(1 - level / 2)),
        explained_by_segment=is_explained_by(measured.totals, inflation),
        explained_by_all_rows=explained_by_all_rows,
    )


def _is_explained_by_whole(
    part: Totals, uncertainty: Uncertainty, critical: Any, whole: Totals, inflation: Any
) -> np.ndarray:
    """Mark the parts whose gap is explained by the gap of a larger set of rows.

    ``whole`` contains the rows of ``part``. The gap is explained if the rest of the
    whole has a gap in the same direction, the whole has the larger z-score, and the
    z-score of the difference between part and rest stays below ``critical``.
    ``uncertainty`` is the part's, and ``inflation`` multiplies ``whole.variance``.
    """
    sign = np.sign(part.residual)
    rest = sign * (whole.residual - part.residual)
    rest_weight = np.maximum(whole.weight - part.weight, 1e-9 * whole.weight)
    rest_variance = inflation * np.maximum(whole.variance - part.variance, 0) + 1e-200
    is_also_off = (whole.n > part.n) & (rest > _MIN_Z_OF_REST * np.sqrt(rest_variance))
    is_clearer = (
        whole.residual**2 * uncertainty.null_variance
        >= part.residual**2 * inflation * whole.variance
    )
    share = part.weight / rest_weight
    excess = abs(part.residual) - share * rest
    jump = select_direction(sign < 0, uncertainty.null_jumps)
    z = bennett_z(excess, uncertainty.variance + share**2 * rest_variance, jump)
    return is_also_off & is_clearer & (z < critical)
