"""Sums in; p-values and bounds out. Nothing here knows of frames or words.

An audit's statistics, in order:

1. ``_totals``: what each row adds to its segments' sums.
2. ``_noise`` and ``_heavy_tails``: how far outcomes stray from true predictions.
3. ``_kuiper``: each segment's largest sum of residuals, which is its violation.
4. ``_scan``: the ranges of scores in which its gap stands out.
5. ``_clusters`` and ``_uncertainty``: the variance of those sums.
6. ``_measurement``: steps 1 to 5, for every segment.
7. ``_tails`` and ``_range_tests``: p-values and bounds, adjusted for the search.
8. ``_tolerance`` and ``_evidence``: statuses and intervals.
9. ``_redundancy``: which segments only repeat another's finding.

Throughout, w is a row's weight and r its residual, y − prediction. On a leading axis
of two, index 0 is upward (y above the prediction), and index 1 is downward.
"""

from skmc._inference._curves import (
    cumulative_residuals,
    expected_calibration_error,
    reliability,
)
from skmc._inference._evidence import (
    INCONCLUSIVE,
    VIOLATED,
    WITHIN,
    Evidence,
    Judgement,
    judge,
    most_doubtful,
)
from skmc._inference._held_out import AuditorTest, combine_halves, measure_auditor
from skmc._inference._measurement import (
    Measurement,
    Subject,
    largest_violation,
    measure,
)
from skmc._inference._noise import (
    BinaryNoise,
    CensoredNoise,
    CountNoise,
    Noise,
    fit_continuous_noise,
    fit_count_noise,
)
from skmc._inference._paired import PairedChange, paired_change
from skmc._inference._paired_violations import fault_is_smaller
from skmc._inference._redundancy import find_repeats
from skmc._inference._squared_gap import mean_squared_gap
from skmc._inference._tolerance import RATIO_BAND, Tolerance
from skmc._inference._uncertainty import MIN_EFFECTIVE_N
from skmc._inference._validation import Group, group_measures, net_benefit
