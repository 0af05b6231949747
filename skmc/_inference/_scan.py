"""Search each segment for the ranges of scores in which its gap is most significant.

Score bins are joined into *steps*, and a range is any run of steps. All ranges count in
the adjustment for multiple testing, but only five of each segment are tested.
"""

from typing import NamedTuple

import numpy as np

from skmc._inference._noise import Noise
from skmc._inference._tolerance import Tolerance
from skmc._inference._totals import Totals
from skmc._inference._uncertainty import MIN_EFFECTIVE_N
from skmc._utils._jit import kernel

_EVEN_STEPS = 43
# Indices along the first axis of a ``Scan``.
WHOLE = 0
MOST_SIGNIFICANT = slice(0, 3)


class Scan(NamedTuple):
    """Five ranges of scores of each segment, in arrays of shape (5, n_segments).

    Range 0 is the whole segment. Ranges 1 and 2 have the most significant upward and
    downward gap. Ranges 3 and 4 exceed the tolerance most significantly, upward and
    downward.
    """

    first_step: np.ndarray
    last_step: np.ndarray
    totals: Totals
    of_all_rows: Totals  # the totals of all rows, in the same ranges of scores
    n_ranges: np.ndarray  # (n_segments,): how many were searched, besides the whole

    def clip_residuals(self, support: tuple[float, float]) -> "Scan":
        """Return the scan with ``Totals.clip_residuals`` applied to both totals."""
        return self._replace(
            totals=self.totals.clip_residuals(support),
            of_all_rows=self.of_all_rows.clip_residuals(support),
        )


def step_starts(n_bins: int) -> np.ndarray:
    """Join the score bins into about 45 steps, and return each step's first bin.

    Steps are narrower at both ends, where models are most often miscalibrated.
    """
    even = np.linspace(0, n_bins, _EVEN_STEPS, endpoint=False).astype(int)
    ends = np.array([1, 3, n_bins - 3, n_bins - 1])
    return np.union1d(even, ends.clip(0, n_bins - 1))


def scan_ranges(by_step: np.ndarray, noise: Noise, tolerance: Tolerance) -> np.ndarray:
    """Choose the five ranges of each segment of one intersection, and sum over them.

    ``by_step`` has shape (n_segments, n_steps, n_totals). The result has shape (3 +
    2·n_totals, 5, n_segments), so that intersections can be concatenated before
    ``as_scan`` unpacks them.
    """
    steps = Totals(*np.moveaxis(by_step, 2, 0))
    is_filled = steps.n > 0
    n_steps = by_step.shape[1]
    whole = [is_filled.argmax(axis=1), n_steps - 1 - is_filled[:, ::-1].argmax(axis=1)]
    segments = Totals(*by_step.sum(axis=1).T)
    ends = np.array([whole, *_best_ranges(steps, segments, noise, tolerance)])
    first, last = ends.transpose(1, 2, 0)[..., None]
    inside = ((first <= np.arange(n_steps)) & (np.arange(n_steps) <= last)) * 1.0
    n_filled = is_filled.sum(axis=1)[:, None, None]
    n_ranges = np.broadcast_to(n_filled * (n_filled + 1) // 2 - 1, first.shape)
    sums = inside @ by_step, inside @ by_step.sum(axis=0)
    return np.concatenate([first, last, n_ranges, *sums], axis=2).T


def as_scan(found: np.ndarray) -> Scan:
    """Unpack the array that ``scan_ranges`` returns into a ``Scan``."""
    first, last, n_ranges = found[:3].astype(int)
    own, of_all_rows = (Totals(*part) for part in np.split(found[3:], 2))
    return Scan(first, last, own, of_all_rows, n_ranges[WHOLE])


def _best_ranges(
    steps: Totals, segments: Totals, noise: Noise, tolerance: Tolerance
) -> np.ndarray:
    """Return the first and last step of each segment's four most significant ranges.

    They are the best upward and downward range when tested against zero, and then
    against the tolerance. ``steps`` holds arrays of shape (n_segments, n_steps), and
    the result has shape (4, 2, n_segments).
    """
    inflation = noise.variance(segments) / (segments.variance + 1e-200)
    accepted = tolerance.accepted_within_band(steps.predicted / (steps.weight + 1e-300))
    signed = np.array([steps.residual - steps.tied, -steps.residual])
    jumps = np.array([steps.upward_jumps, steps.downward_jumps])
    terms = np.zeros((*steps.n.shape, 6))  # in the order of ``strongest_runs``
    terms[..., 1] = steps.variance
    if noise.is_self_normalised:
        terms[..., 3] = steps.residual2
    terms[..., 4] = steps.weight
    # A row may be worth more than one observation.
    worth = noise.effective_n(segments) / segments.effective_n
    terms[..., 5] = steps.weight2 / worth[:, None]
    found = []
    for sums in signed, signed - accepted * steps.weight:
        for direction in range(2):
            terms[..., 0] = sums[direction]
            if not noise.is_self_normalised:
                terms[..., 2] = jumps[direction]
            found.append(strongest_runs(terms, inflation, MIN_EFFECTIVE_N - 1e-6))
    return np.array(found)


@kernel
def strongest_runs(
    terms: np.ndarray, inflation: np.ndarray, min_effective_n: float
) -> np.ndarray:
    """Return the first and last step of each cell's run with the largest z-score.

    The z-score is S / √(V + bS/3), of Bernstein's inequality. ``terms[cell, step]``
    holds S, the model's variance, the squared jumps as in ``Totals``, a floor for V,
    Σ w and Σ w². ``inflation[cell]`` multiplies the model's variance. A cell with no
    run of positive S and at least ``min_effective_n`` rows gets all its steps. The
    result has shape (2, n_cells).
    """
    n_cells, n_steps, _ = terms.shape
    ends = np.zeros((2, n_cells), np.int64)
    for cell in range(n_cells):
        own = terms[cell]
        best = 0.0
        ends[1, cell] = n_steps - 1
        for first in range(n_steps):
            if own[first, 4] == 0:
                continue
            total, model, jumps, floor, weight, weight2 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for last in range(first, n_steps):
                total += own[last, 0]
                model += own[last, 1]
                jumps += own[last, 2]
                floor += own[last, 3]
                weight += own[last, 4]
                weight2 += own[last, 5]
                variance = max(model * inflation[cell], floor) + 1e-200
                if total * abs(total) <= best * variance:
                    continue
                variance += np.sqrt(jumps / (model + 1e-200)) * total / 3
                is_large = weight * weight >= min_effective_n * weight2
                if is_large and total * total > best * variance:
                    best = total * total / variance * (1 + 1e-9)  # ties keep the first
                    ends[0, cell], ends[1, cell] = first, last
    return ends
