"""Sums in; p-values and bounds out. Nothing here knows of frames or words.

An audit's statistics, in order:

1. ``_totals``: what each row adds to its segments' sums.
2. ``_noise``: how far outcomes stray from true predictions.
3. ``_kuiper``: each segment's largest sum of residuals over a range of scores.
4. ``_uncertainty``: the variance of those sums, for weights and clusters too.
5. ``_measurement``: steps 1 to 4, for every segment.
6. ``_tails`` and ``_evidence``: p-values, intervals and statuses.
7. ``_redundancy``: which segments only repeat another's finding.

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
)
from skmc._inference._held_out import AuditorTest, combine_halves, measure_auditor
from skmc._inference._measurement import Measurement, largest_violation, measure
from skmc._inference._noise import CountNoise, Noise, fit_noise
from skmc._inference._paired import PairedChange, paired_change
from skmc._inference._redundancy import find_repeats
