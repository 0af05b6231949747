"""The statistics of audits and monitors: p-values and bounds, from sums over rows.

Nothing here reads data frames or writes the text of a report. An audit's statistics, in
order:

1. ``_totals``: what each row adds to its segments' sums.
2. ``_noise`` and ``_heavy_tails``: how much outcomes vary if the predictions are true.
3. ``_kuiper``: each segment's largest sum of residuals, which is its violation.
4. ``_scan``: the ranges of scores in which a segment's gap is most significant.
5. ``_clusters`` and ``_uncertainty``: the variance of the sums of residuals.
6. ``_measurement``: steps 1 to 5, for every segment.
7. ``_tails`` and ``_range_tests``: p-values and bounds, adjusted for multiple testing.
8. ``_tolerance`` and ``_evidence``: statuses and intervals.
9. ``_redundancy``: which segments only repeat another's finding.
10. ``_passing``: what must be shown for a pass, and how many rows that takes.

Terms that are used throughout:

- w is a row's weight, and r is its residual, y − prediction.
- The *gap* of some rows is their mean residual, Σ wr / Σ w.
- An *output* is one column of the predictions, such as the probability of one class.
- A *direction* is 0 for upward (y above the prediction) and 1 for downward. An array
  "by direction" has a first axis of length 2.
- The *jump* of a sum is the typical size of its rare large terms. It corrects the
  normal approximation for skewness.
- A *step* is a run of adjacent score bins, and a *range* is a run of adjacent steps.
- A row is *tied* if y equals its predicted quantile, or an end of its predicted
  interval. It may then count as covered or as not covered.
- ``level`` is the false-alarm rate.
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
    worst_over_outputs,
)
from skmc._inference._held_out import AuditorTest, combine_halves, measure_auditor
from skmc._inference._measurement import (
    AuditedOutput,
    Measurement,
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
from skmc._inference._paired_violations import violation_is_smaller
from skmc._inference._passing import Check, list_checks, times_the_rows_needed
from skmc._inference._redundancy import find_repeats
from skmc._inference._smooth_curve import fit_smooth_curve
from skmc._inference._squared_gap import mean_squared_gap
from skmc._inference._tolerance import RATIO_BAND, Tolerance
from skmc._inference._uncertainty import MIN_EFFECTIVE_N
from skmc._inference._validation import (
    Group,
    auc_change,
    error_rates,
    group_measures,
    net_benefit,
)
