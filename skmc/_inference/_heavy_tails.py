"""Allow for large outcomes that are too rare to have been seen.

A heavy tail misleads in one direction. Rows that hold its large values also show a
large variance, but rows that lack them look both over-predicted and quiet. No test
holds there for every tail (Bahadur and Savage, 1956), so the tail is estimated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skmc._inference._totals import Totals
from skmc._segments import AuditRows, BinnedData, Segment

# Above this skewness, the tail is taken to carry a part of the mean.
SKEWED = 2.0
_MAX_VALUES_KEPT = 1000
_MAX_UNSEEN_FACTOR = 2.0
_Z_95 = 1.645  # one-sided


@dataclass(frozen=True)
class _LargestValues:
    """The 1,000 largest values of an array, in descending order.

    ``+`` merges two of them, so that they can be summed over partitions.
    """

    values: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "_LargestValues":
        if len(values) > _MAX_VALUES_KEPT:
            values = np.partition(values, -_MAX_VALUES_KEPT)[-_MAX_VALUES_KEPT:]
        return cls(np.sort(values)[::-1])

    def __add__(self, other: "_LargestValues") -> "_LargestValues":
        return self.of(np.concatenate([self.values, other.values]))


def unseen_sums(
    sample: BinnedData, residuals: Callable[[AuditRows], np.ndarray]
) -> np.ndarray:
    """Estimate how much of the sum of residuals is in a tail that the sample missed.

    The result has shape (2,). Entry 0 is for the lower tail, whose absence looks like
    an upward gap, and entry 1 is for the upper tail. Only the side to which the
    residuals are skewed gets an estimate, and only if the skewness exceeds ``SKEWED``.
    Other entries are 0.
    """
    moments, *largest = sample.rows.sum(partial(_tail_summary, residuals))
    squares, cubes, *counts = moments
    skewness = cubes * np.sqrt(sample.n_rows) / (squares**1.5 + 1e-300)
    unseen = np.zeros(2)
    if abs(skewness) > SKEWED:
        side = int(skewness > 0)
        unseen[side] = unseen_sum(largest[side].values, int(counts[side]))
    return unseen


def _tail_summary(
    residuals: Callable[[AuditRows], np.ndarray], rows: AuditRows
) -> list[object]:
    """Summarise the residuals r of one partition, to estimate their skew and tails.

    Return three items that add up over partitions: the array [Σ r², Σ r³, number of r <
    0, number of r > 0], the largest |r| of the negative residuals, and the largest
    positive residuals.
    """
    r = residuals(rows)
    below, above = -r[r < 0], r[r > 0]
    moments = np.array([r @ r, (r * r) @ r, len(below), len(above)])
    return [moments, _LargestValues.of(below), _LargestValues.of(above)]


def unseen_sum(largest: np.ndarray, n_values: int) -> float:
    """Estimate the part of a sum of positive values that a sample misses in its tail.

    ``largest`` holds the largest of ``n_values`` values, in descending order. The
    result is 2Mξ/(1 − ξ): twice what a sample typically lacks of a Pareto tail's sum.

    Mξ/(1 − ξ) is the expected excess of all values over M, which one value is expected
    to pass. With X the descending values and k = √n, Hill (1975) gives the tail's
    index ξ = mean of log(Xᵢ/Xₖ₊₁) over i ≤ k, and Weissman (1978) gives M = Xₖ₊₁·k^ξ.
    The upper 95% limit of ξ is used, whose standard error is ξ/√k.

    As ξ nears 1 the result has no bound, and a poor estimate would hide every gap. So
    it is at most twice the sum of the k values, about what a tail of ξ = 0.87 lacks.
    """
    k = min(int(np.sqrt(n_values)), len(largest) - 1)
    if k < 1:
        return 0.0
    cap = _MAX_UNSEEN_FACTOR * largest[:k].sum()
    index = np.log(largest[:k] / largest[k]).mean() * (1 + _Z_95 / np.sqrt(k))
    if index >= 1:
        return float(cap)
    return float(min(2 * largest[k] * k**index * index / (1 - index), cap))


def variance_with_unseen_tail(
    segments: Sequence[Segment], totals: Totals, ranges: Totals, variance: np.ndarray
) -> np.ndarray:
    """Return each range's variance of Σ wr, raised for large values that it may lack.

    ``variance`` is the uncorrected variance, of shape (5, n_segments). The first range
    is the whole segment. The result is by direction, of shape (2, 5, n_segments).

    In a skewed segment, a sum that is D short may lack values of the size b = Σ (wr)³ /
    Σ (wr)². With them, its variance would be V + bD. A segment has its own b, and is at
    least as noisy as any skewed segment that contains it. A range takes the largest b
    of all these segments, but no more variance than its whole segment.
    """
    jump = np.array([-1, 1])[:, None] * totals.residual3 / (totals.residual2 + 1e-300)
    is_skewed = jump * np.sqrt(totals.effective_n) > SKEWED * np.sqrt(totals.residual2)
    inflation = totals.sandwich_variance / (totals.variance + 1e-200)
    own = np.array([jump, [inflation, inflation]]) * is_skewed
    jump = own[0]
    largest_jump, inflation = _max_over_ancestors(segments, own)[:, :, None]
    shortfall = np.array([ranges.residual, -ranges.residual]).clip(0)
    inherited = np.maximum(variance, inflation * ranges.variance)
    of_whole = np.maximum(
        inherited[:, :1], variance[0] + jump[:, None] * shortfall[:, :1]
    )
    lacking = np.minimum(variance + largest_jump * shortfall, of_whole)
    return np.maximum(inherited, lacking)


def _max_over_ancestors(segments: Sequence[Segment], values: np.ndarray) -> np.ndarray:
    """Replace each segment's value by the maximum over it and its ancestors.

    An ancestor has a subset of the segment's conditions, and so contains it. The last
    axis of ``values`` is the segment.
    """
    values = values.copy()
    if not values.any():
        return values
    index_of = {segment: index for index, segment in enumerate(segments)}
    depths = np.array([segment.depth for segment in segments])
    for depth in range(1, depths.max() + 1):
        at = np.flatnonzero(depths == depth).tolist()
        parents = [[index_of.get(p, 0) for p in segments[i].parents()] for i in at]
        values[..., at] = np.maximum(values[..., at], values[..., parents].max(axis=-1))
    return values
