"""The largest sum of residuals over a range of scores.

With Cₖ the sum over the lowest k bins, that is max (Cₗ − Cₖ) over k < l, upward, and
likewise downward. The larger of the two is max C − min C: the statistic of Kuiper
(1960), which Tygert (2021) applies to calibration.
"""

from typing import NamedTuple

import numpy as np

from skmc._jit import kernel


class Ranges(NamedTuple):
    """Arrays of shape (2, n_segments). The last four are of the range at fault."""

    largest: np.ndarray  # sum over any range, as a positive number
    total: np.ndarray
    weight: np.ndarray
    first_bin: np.ndarray
    last_bin: np.ndarray


@kernel
def _best_run(
    sums: np.ndarray, sign: int, penalty: float, rounding: float
) -> tuple[float, float, int, int]:
    """Maximise sign·Σ wr − penalty·Σ w over runs of bins, by Kadane's algorithm."""
    best = 0.0
    found = (0.0, 0.0, 0, 0)
    total, weight, first = 0.0, 0.0, 0
    for code in range(len(sums)):
        if sums[code, 1] == 0:
            continue
        if total <= (penalty + rounding) * weight:
            total, weight, first = 0.0, 0.0, code
        total += sign * sums[code, 0]
        weight += sums[code, 1]
        if total - penalty * weight > best + rounding * weight:
            best = total - penalty * weight
            found = (total, weight, first, code)
    return found


@kernel
def worst_ranges(sums: np.ndarray, rounding: float) -> np.ndarray:
    """Return the fields of ``Ranges`` in one array.

    ``sums[segment, bin]`` starts with Σ wr and Σ w. Sums that differ by less than
    ``rounding`` times the weight count as equal.
    """
    found = np.zeros((5, 2, len(sums)))
    for cell in range(len(sums)):
        for side in range(2):
            sign = 1 - 2 * side
            total, weight, first, last = _best_run(sums[cell], sign, 0.0, rounding)
            found[0, side, cell] = total
            # Noise pads the largest run with bins that dilute its gap. A penalty of
            # half the gap sheds them, and can only raise the evidence, total² / weight.
            for _ in range(3 if weight else 0):
                half = total / (weight + 1e-300) / 2
                total, weight, first, last = _best_run(sums[cell], sign, half, rounding)
            found[1, side, cell] = total
            found[2, side, cell] = weight
            found[3, side, cell] = first
            found[4, side, cell] = last
    return found
