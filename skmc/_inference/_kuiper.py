"""The largest sum of residuals over a range of scores, which is the violation.

With Cₖ the sum over the lowest k bins, that is max (Cₗ − Cₖ) over k < l, upward, and
likewise downward. The larger of the two is max C − min C: the statistic of Kuiper
(1960), which Tygert (2021) applies to calibration.
"""

import numpy as np

from skmc._utils._jit import kernel

# Over all ranges of a random walk, the largest sum passes a high x about 4 times as
# often as the whole sum does (Feller, 1951; Kuiper, 1960).
_RANGE_FACTOR = 4


@kernel
def largest_sums(sums: np.ndarray) -> np.ndarray:
    """Return each segment's largest upward and downward Σ wr over any run of bins.

    ``sums`` has shape (n_segments, n_bins, 1 or 2). On the last axis, the first entry
    is Σ wr. The last entry is Σ wr if tied rows count as not covered, and is the same
    entry if there are no ties. The result has shape (2, n_segments) and is never
    negative. This is Kadane's algorithm.
    """
    largest = np.zeros((2, len(sums)))
    for cell in range(len(sums)):
        upward, downward = 0.0, 0.0
        for code in range(sums.shape[1]):
            upward = max(upward + sums[cell, code, -1], 0.0)
            downward = max(downward - sums[cell, code, 0], 0.0)
            largest[0, cell] = max(largest[0, cell], upward)
            largest[1, cell] = max(largest[1, cell], downward)
    return largest


def count_tests(n_segments: int, n_outputs: int, n_bins: int) -> int:
    """Return the Bonferroni factor for the largest sum over all segments and ranges.

    It is the number of one-sided tests that this search amounts to.
    """
    n_ranges = min(n_bins * (n_bins + 1) // 2, _RANGE_FACTOR)
    return max(n_segments, 1) * n_outputs * 2 * n_ranges
