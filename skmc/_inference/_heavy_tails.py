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
_Z_95 = 1.645


@dataclass(frozen=True)
class _LargestValues:
    """The largest of some values, descending. They add up across partitions."""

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
    """Return what the sum of all rows' residuals may lack: below, and then above.

    So index 0 is what an upward gap must exceed, as everywhere.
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
    r = residuals(rows)
    below, above = -r[r < 0], r[r > 0]
    moments = np.array([r @ r, (r * r) @ r, len(below), len(above)])
    return [moments, _LargestValues.of(below), _LargestValues.of(above)]


def unseen_sum(largest: np.ndarray, n_values: int) -> float:
    """Return 2Mξ/(1 − ξ): twice what a sample typically lacks of a Pareto tail's sum.

    That is the expected excess of all values over M, which one of them is expected to
    pass. With X the descending values and k = √n, Hill (1975) gives the tail's index
    ξ = mean of log(Xᵢ/Xₖ₊₁) over i ≤ k, and Weissman (1978) gives M = Xₖ₊₁·k^ξ. The
    upper 95% limit of ξ is used, whose standard error is ξ/√k.

    As ξ nears 1 that has no bound, and a poor estimate would blind the audit. So it is
    at most twice the sum of the k values, about what a tail of ξ = 0.87 lacks.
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
    """Return each range's variance, by direction, if it lacks a skewed segment's tail.

    ``variance`` is the usual one. The first range is the whole segment. A sum that is
    D short may lack values of the size b = Σ (wr)³ / Σ (wr)². With them, its variance
    would be V + bD. A segment has its own b, and is at least as noisy as any skewed
    segment that it is part of. A range has their b too, but no more variance than its
    whole segment.
    """
    jump = np.array([-1, 1])[:, None] * totals.residual3 / (totals.residual2 + 1e-300)
    is_skewed = jump * np.sqrt(totals.effective_n) > SKEWED * np.sqrt(totals.residual2)
    inflation = totals.sandwich_variance / (totals.variance + 1e-200)
    jump, inflation = own = np.array([jump, [inflation] * 2]) * is_skewed
    largest_jump, inflation = _max_over_ancestors(segments, own)[:, :, None]
    shortfall = np.array([ranges.residual, -ranges.residual]).clip(0)
    inherited = np.maximum(variance, inflation * ranges.variance)
    of_whole = np.maximum(
        inherited[:, :1], variance[0] + jump[:, None] * shortfall[:, :1]
    )
    lacking = np.minimum(variance + largest_jump * shortfall, of_whole)
    return np.maximum(inherited, lacking)


def _max_over_ancestors(segments: Sequence[Segment], values: np.ndarray) -> np.ndarray:
    """Return the largest value of each segment and those that it is part of."""
    values = values.copy()
    index_of = {segment: index for index, segment in enumerate(segments)}
    depths = np.array([segment.depth for segment in segments])
    for depth in range(1, depths.max() + 1 if values.any() else 0):
        at = np.flatnonzero(depths == depth).tolist()
        parents = [[index_of.get(p, 0) for p in segments[i].parents()] for i in at]
        values[..., at] = np.maximum(values[..., at], values[..., parents].max(axis=-1))
    return values
