"""Measure every segment of one output: its sums, worst score ranges and scatter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from skmc.auditors._segment_kernels import worst_ranges
from skmc.metrics._evidence import Scatter, cluster_correlation, measure_scatter
from skmc.metrics._noise import Noise, Totals
from skmc.metrics._sample import Sample
from skmc.metrics._sums import CellSums, Members, sum_segments

# A segment is a group of each of some columns: ((column, group), ...).
Segment = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Measurement:
    """Arrays with one entry for each segment. The first segment is all rows."""

    segments: list[Segment]
    totals: Totals
    ranges: np.ndarray  # as ``worst_ranges`` gives them
    scatter: Scatter
    curves: dict[Segment, np.ndarray]  # sums by bin, with the variance rescaled

    @property
    def sizes(self) -> np.ndarray:
        """The largest sum of residuals over a range of scores, up and down."""
        return self.ranges[:, 0]


def segment_name(sample: Sample, segment: Segment) -> str:
    words = [
        sample.codings[column].describe(group, group + 1) for column, group in segment
    ]
    return " and ".join(words) or "all rows"


def _ranges(sample: Sample, output: int, sums: CellSums, by_score: bool) -> np.ndarray:
    rounding = 1e-11 * float(sample.y_spread[output])
    if by_score:
        return worst_ranges(sums.by_bin, rounding)
    ranges = worst_ranges(sums.by_bin.sum(axis=1, keepdims=True), rounding)
    ranges[:, 4] = sums.by_bin.shape[1] - 1
    return ranges


def largest_violation(
    sample: Sample, tuples: Sequence[Members], by_score: bool
) -> float:
    """Return the estimate of γ alone, which needs no noise model."""
    largest = max(
        _ranges(sample, output, sums, by_score)[:, 0].max()
        for output in range(len(sample.scores))
        for sums in sum_segments(sample, tuples, output, None)
    )
    return float(largest / sample.total_weight)


def measure(
    sample: Sample,
    tuples: Sequence[Members],
    output: int,
    noise: Noise,
    by_score: bool,
    keeps_curves: Callable[[Members], bool],
) -> Measurement:
    """Measure the occupied segments of ``tuples``, of which the first is ``()``."""
    found = {}
    curves: dict[Segment, np.ndarray] = {}
    for sums in sum_segments(sample, tuples, output, noise):
        segments = _segments(sample, sums)
        found[sums.members] = (
            segments,
            sums.totals,
            _ranges(sample, output, sums, by_score),
            sums.clusters,
        )
        if keeps_curves(sums.members):
            curves.update(zip(segments, sums.by_bin, strict=True))
    names, parts, ranges, of_clusters = zip(
        *(found[members] for members in tuples), strict=True
    )
    segments = [segment for part in names for segment in part]
    totals = Totals(*np.concatenate(parts).T)
    clusters = np.concatenate(of_clusters) if sample.has_clusters else None
    correlation = 0.0 if clusters is None else cluster_correlation(totals, clusters)
    scatter = measure_scatter(noise, totals, clusters, correlation)
    for index, segment in enumerate(segments):
        if segment in curves:
            curves[segment][:, 3] *= scatter.null_variance[index] / (
                totals.variance[index] + 1e-200
            )
    return Measurement(
        segments, totals, np.concatenate(ranges, axis=2), scatter, curves
    )


def _segments(sample: Sample, sums: CellSums) -> list[Segment]:
    if not sums.members:
        return [()]
    shape = [len(sample.codings[column].shares) for column in sums.members]
    groups = np.transpose(np.unravel_index(sums.cells, shape)).tolist()
    return [tuple(zip(sums.members, cell, strict=True)) for cell in groups]
