"""Measure every segment of one output: its sums, worst ranges and uncertainty."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skmc._data import Rows, Sample
from skmc._inference._kuiper import Ranges, worst_ranges
from skmc._inference._noise import Noise
from skmc._inference._totals import BinSums, ClusterTotals, Totals
from skmc._inference._uncertainty import Uncertainty, estimate_uncertainty
from skmc._segments import Columns, Segment, sum_by_segment


class Measurement(NamedTuple):
    """Arrays with one entry for each segment. The first segment is all rows."""

    segments: list[Segment]
    totals: Totals
    ranges: Ranges
    uncertainty: Uncertainty
    curves: dict[Segment, BinSums]  # of some segments, for pictures


@dataclass(frozen=True)
class _Terms:
    """What each row adds. Without a noise model, that is residuals and weights."""

    output: int
    noise: Noise | None

    def _residuals(self, rows: Rows) -> np.ndarray:
        return rows.y[self.output] - rows.prediction[self.output]

    def _totals(self, rows: Rows) -> Totals:
        assert self.noise is not None
        noise = self.noise.of_rows(rows, self.output)
        prediction = rows.prediction[self.output]
        return Totals.of_rows(rows.weight, prediction, self._residuals(rows), noise)

    def of_rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        if self.noise is None:
            residual = rows.weight * self._residuals(rows)
            return np.array([residual, rows.weight]), rows.weight[None]
        totals = self._totals(rows)
        by_bin = [getattr(totals, name) for name in BinSums._fields]
        return np.array(by_bin), np.array(totals)

    def of_clusters(self, rows: Rows) -> np.ndarray:
        return self._totals(rows).cluster_terms()


def _ranges(by_bin: np.ndarray, y_std: float, by_score: bool) -> np.ndarray:
    sums = by_bin if by_score else by_bin.sum(axis=1, keepdims=True)
    ranges = worst_ranges(sums, 1e-11 * float(y_std))
    if not by_score:
        Ranges(*ranges).last_bin[:] = by_bin.shape[1] - 1
    return ranges


def largest_violation(
    sample: Sample, intersections: Sequence[Columns], by_score: bool
) -> float:
    """Return the estimate of γ: the largest Kuiper statistic, over the total weight."""
    largest = max(
        Ranges(*_ranges(sums.by_bin, y_std, by_score)).largest.max()
        for output, y_std in enumerate(sample.y_std)
        for sums in sum_by_segment(
            sample, intersections, output, _Terms(output, None), by_cluster=False
        )
    )
    return float(largest / sample.total_weight)


def measure(
    sample: Sample,
    intersections: Sequence[Columns],
    output: int,
    noise: Noise,
    by_score: bool,
    with_curves: Container[Columns] = (),
) -> Measurement:
    """Measure the segments of ``intersections``, of which the first is ``()``."""
    terms = _Terms(output, noise)
    parts = {}
    by_bin: dict[Segment, np.ndarray] = {}
    for sums in sum_by_segment(
        sample, intersections, output, terms, sample.has_clusters
    ):
        # The sums by bin are too large to keep for every segment.
        found = _ranges(sums.by_bin, sample.y_std[output], by_score)
        parts[sums.columns] = sums.segments, sums.totals, found, sums.by_cluster
        if sums.columns in with_curves:
            by_bin.update(zip(sums.segments, sums.by_bin, strict=True))
    listed, summed, ranges, by_cluster = zip(
        *map(parts.get, intersections), strict=True
    )
    segments = [segment for part in listed for segment in part]
    totals = Totals(*np.concatenate(summed).T)
    clusters = None
    if sample.has_clusters:
        clusters = ClusterTotals(*np.concatenate(by_cluster).T)
    uncertainty = estimate_uncertainty(noise, totals, clusters)
    inflation = uncertainty.null_variance / (totals.variance + 1e-200)
    curves = {
        segment: BinSums(*(by_bin[segment] * [1, 1, 1, factor]).T)
        for segment, factor in zip(segments, inflation.tolist(), strict=True)
        if segment in by_bin
    }
    return Measurement(
        segments, totals, Ranges(*np.concatenate(ranges, axis=2)), uncertainty, curves
    )
