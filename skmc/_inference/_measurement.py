"""Compute the sums, best ranges of scores and variances of every segment."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from skmc._binning._counts import group_of_bin
from skmc._inference._clusters import correlation_in_cells, correlation_within
from skmc._inference._kuiper import largest_sums
from skmc._inference._noise import Noise
from skmc._inference._scan import WHOLE, Scan, as_scan, scan_ranges, step_starts
from skmc._inference._tolerance import Tolerance
from skmc._inference._totals import ClusterTotals, CurveTotals, Totals
from skmc._inference._uncertainty import (
    Uncertainty,
    design_effect_of,
    estimate_uncertainty,
    uncertainty_of_ranges,
)
from skmc._segments import (
    AuditRows,
    BinnedData,
    Columns,
    Segment,
    count_cells,
    sum_by_cluster,
    sum_by_segment,
    sum_clusters_in_ranges,
)


class AuditedOutput(NamedTuple):
    """What to measure: one output of a sample, with its noise model and tolerance.

    With ``by_score``, ranges of scores are searched within each segment
    (multicalibration). Without it, only whole segments are (multiaccuracy).
    """

    sample: BinnedData
    output: int
    noise: Noise
    by_score: bool = True
    tolerance: Tolerance = Tolerance()

    @property
    def n_bins(self) -> int:
        """The number of score bins of this output."""
        return len(self.sample.scores[self.output].shares)

    @property
    def steps(self) -> np.ndarray:
        """The first bin of each step, and then the number of bins."""
        starts = step_starts(self.n_bins) if self.by_score else np.zeros(1, int)
        return np.append(starts, self.n_bins)


class Measurement(NamedTuple):
    """The sums and variances of every segment of one output, before any test.

    The last axis of the arrays is the segment, except where a comment says so. The
    first segment is all rows.
    """

    subject: AuditedOutput
    segments: list[Segment]
    totals: Totals
    largest: np.ndarray  # the largest |Σ wr| over any run of bins, by direction
    scan: Scan
    uncertainty: Uncertainty
    range_uncertainty: Uncertainty  # of the ranges in ``scan``: (5, n_segments)
    # By so much, at least 1, the design effect of a range may exceed its segment's.
    range_inflation: np.ndarray
    curves: dict[Segment, CurveTotals]  # sums along the score, of the plotted segments
    curve_starts: np.ndarray  # the first score bin of each point of the curves
    residual_by_bin: np.ndarray  # Σ wr of all rows: (n_bins, 1), or 2 with ties
    by_step: Totals  # of all rows, in each step of the score
    clusters: ClusterTotals | None  # of each segment


class _IntersectionResult(NamedTuple):
    """What ``measure`` keeps of the segments of one intersection."""

    segments: list[Segment]
    cells: np.ndarray  # the index of each segment's cell
    largest: np.ndarray  # as in ``Measurement``
    scan: np.ndarray  # from ``scan_ranges``
    by_cluster: np.ndarray | None  # from ``sum_by_cluster``


class _ClusterEffects(NamedTuple):
    """The sums by cluster, and the correlations within clusters, of every segment."""

    of_segments: ClusterTotals | None = None
    of_ranges: ClusterTotals | None = None  # (5, n_segments)
    in_segments: np.ndarray | float = 0.0  # ρ of rows that share the segment
    in_ranges: np.ndarray | float = 0.0  # ρ of rows that have like scores too


@dataclass(frozen=True)
class _RowTerms:
    """Computes the terms that each row adds to the sums of its segments."""

    output: int
    noise: Noise
    n_unused: int  # how many of the last fields of ``Totals`` are zero, and not summed

    def totals(self, rows: AuditRows) -> Totals:
        """Return each row's term of every field of ``Totals``."""
        prediction = rows.prediction[self.output]
        noise = self.noise.of_rows(rows, self.output)
        residuals = rows.y[self.output] - prediction
        totals = Totals.of_rows(rows.weight, prediction, residuals, noise)
        return totals if rows.counts is None else totals.of_cases(rows.counts)

    def of_rows(self, rows: AuditRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the terms to sum by score bin, and the terms to sum by step."""
        totals = self.totals(rows)
        used = totals[: len(totals) - self.n_unused]
        return _with_and_without_ties(totals.residual, rows), np.array(used)

    def of_clusters(self, rows: AuditRows) -> np.ndarray:
        """Return the terms that give ``ClusterTotals``, of shape (3, n_rows)."""
        return self.totals(rows).cluster_terms()


def _residual_terms(output: int, rows: AuditRows) -> tuple[np.ndarray, np.ndarray]:
    """Return the only terms that ``largest_violation`` needs from each row.

    They are wr, which is summed by score bin, and w, which tells the empty cells.
    """
    residuals = rows.y[output] - rows.prediction[output]
    return _with_and_without_ties(rows.weight * residuals, rows), rows.weight[None]


def _with_and_without_ties(residual: np.ndarray, rows: AuditRows) -> np.ndarray:
    """Stack the weighted residuals with tied rows covered, and with them not covered.

    The result has shape (2, n_rows), or (1, n_rows) for an outcome that has no ties.
    """
    if rows.is_tied is None:
        return residual[None]
    return np.array([residual, residual - rows.weight * rows.is_tied])


def _largest_sums(by_bin: np.ndarray, by_score: bool) -> np.ndarray:
    """Return each segment's largest |Σ wr| by direction, of shape (2, n_segments).

    The maximum is over all runs of score bins if ``by_score``. Otherwise only the sum
    of the whole segment counts.
    """
    if not by_score:
        by_bin = by_bin.sum(axis=1, keepdims=True)
    return largest_sums(by_bin)


def largest_violation(
    sample: BinnedData, intersections: Sequence[Columns], by_score: bool
) -> float:
    """Return the violation γ: the largest |Σ wr| of any segment, over the total Σ w.

    The maximum is also over outputs and, if ``by_score``, over ranges of scores.
    """
    largest = max(
        _largest_sums(sums.by_bin, by_score).max()
        for output in range(len(sample.scores))
        for sums in sum_by_segment(
            sample, intersections, output, partial(_residual_terms, output)
        )
    )
    return float(largest / sample.total_weight)


def measure(
    subject: AuditedOutput,
    intersections: Sequence[Columns],
    with_curves: Container[Columns] = (),
    is_fine: bool = False,
) -> Measurement:
    """Compute the sums, best ranges and variances of the cells of ``intersections``.

    The first intersection must be ``()``, which is all rows. The segments of the
    intersections in ``with_curves`` also keep their sums along the score, for plots.
    These curves have a point for each step, or with ``is_fine`` for each score bin.
    """
    sample, output, noise, by_score, tolerance = subject
    if sample.n_tied or sample.n_censored:
        n_unused, support = 0, sample.support
    else:  # the last three totals are zero, and no mean needs clipping
        n_unused, support = 3, (-np.inf, np.inf)
    terms = _RowTerms(output, noise, n_unused)
    starts = np.arange(subject.n_bins) if is_fine else step_starts(subject.n_bins)
    scanned = np.searchsorted(starts, subject.steps[:-1])
    results: dict[Columns, _IntersectionResult] = {}
    by_step: dict[Segment, np.ndarray] = {}
    for sums in sum_by_segment(
        sample,
        intersections,
        output,
        terms.of_rows,
        step_of_bin=group_of_bin(starts),
        cluster_terms=terms.of_clusters if sample.has_clusters else None,
    ):
        # The sums by bin and step are too large to keep for every segment.
        steps = of_cells = np.pad(sums.by_step, [(0, 0), (0, 0), (0, terms.n_unused)])
        if len(scanned) < len(starts):
            steps = np.add.reduceat(steps, scanned, axis=1)
        results[sums.columns] = _IntersectionResult(
            segments=sums.segments,
            cells=sums.cells,
            largest=_largest_sums(sums.by_bin, by_score),
            scan=scan_ranges(steps, noise, tolerance),
            by_cluster=sums.by_cluster,
        )
        if sums.columns in with_curves:
            by_step.update(zip(sums.segments, of_cells, strict=True))
        if not sums.columns:
            by_bin, steps_of_all = sums.by_bin[0], steps[0]
    parts = [results[columns] for columns in intersections]
    segments = [segment for part in parts for segment in part.segments]
    scan = as_scan(np.concatenate([part.scan for part in parts], axis=-1))
    totals = Totals(*(values[WHOLE] for values in scan.totals))
    effects = _ClusterEffects()
    if sample.has_clusters:
        ordered = dict(zip(intersections, parts, strict=True))
        effects = _cluster_effects(subject, terms, ordered, steps_of_all)
    clusters = effects.of_segments
    uncertainty = estimate_uncertainty(noise, totals, clusters, effects.in_segments)
    range_inflation = np.ones(len(segments))
    if clusters is not None:
        of_any_range = design_effect_of(totals, clusters, effects.in_ranges)
        range_inflation = of_any_range / uncertainty.design_effect
    inflation = range_inflation * uncertainty.null_variance / (totals.variance + 1e-200)
    curves = {
        segment: Totals(*by_step[segment].T).curve(factor)
        for segment, factor in zip(segments, inflation.tolist(), strict=True)
        if segment in by_step
    }
    largest = np.concatenate([part.largest for part in parts], axis=1)
    of_ranges = uncertainty_of_ranges(
        noise, scan.totals, totals, uncertainty, effects.of_ranges, effects.in_ranges
    )
    totals, scan = totals.clip_residuals(support), scan.clip_residuals(support)
    return Measurement(
        subject,
        segments,
        totals,
        largest,
        scan,
        uncertainty,
        of_ranges,
        range_inflation,
        curves,
        starts,
        by_bin,
        Totals(*steps_of_all.T),
        clusters,
    )


def _cluster_effects(
    subject: AuditedOutput,
    terms: _RowTerms,
    parts: dict[Columns, _IntersectionResult],
    steps_of_all: np.ndarray,
) -> _ClusterEffects:
    """Sum the scanned ranges by cluster, and estimate the correlations in clusters.

    A segment takes the larger of the correlation in all rows, and that in the cells of
    its intersection. Its ranges take that in the steps of the score, if it is larger
    still. ``steps_of_all`` holds the ``Totals`` of all rows: (n_steps, n_totals).
    """
    sample, output, steps = subject.sample, subject.output, subject.steps
    in_all_rows = correlation_within(sample.rows, terms.totals)
    limits, in_segments, wholes = {}, [], []
    for columns, part in parts.items():
        assert part.by_cluster is not None
        scan = as_scan(part.scan)
        ends = np.stack([steps[scan.first_step], steps[scan.last_step + 1]], axis=1)
        limits[columns] = np.zeros((4, 2, count_cells(columns, sample.sizes)), np.int16)
        limits[columns][..., part.cells] = ends[WHOLE + 1 :]
        totals = Totals(*(values[WHOLE] for values in scan.totals))
        in_cells = correlation_in_cells(totals, ClusterTotals(*part.by_cluster.T))
        in_segments += [max(in_all_rows, in_cells)] * len(part.cells)
        wholes.append(part.by_cluster)
    found = sum_clusters_in_ranges(sample, output, limits, terms.of_clusters)
    ranges = [
        sums[:, part.cells] for sums, part in zip(found, parts.values(), strict=True)
    ]
    by_range = np.vstack([np.concatenate(wholes)[None], np.hstack(ranges)])

    by_step = sample.rows.sum(partial(_sum_clusters_by_step, steps, terms))
    is_filled = steps_of_all[:, 0] > 0
    in_steps = correlation_in_cells(
        Totals(*steps_of_all[is_filled].T), ClusterTotals(*by_step[is_filled].T)
    )
    return _ClusterEffects(
        of_segments=ClusterTotals(*by_range[WHOLE].T),
        of_ranges=ClusterTotals(*np.moveaxis(by_range, 2, 0)),
        in_segments=np.array(in_segments),
        in_ranges=np.maximum(in_segments, in_steps),
    )


def _sum_clusters_by_step(
    steps: np.ndarray, terms: _RowTerms, rows: AuditRows
) -> np.ndarray:
    """Return one partition's ``ClusterTotals`` in each step, of shape (n_steps, 6)."""
    step = np.searchsorted(steps[1:], rows.bins[terms.output], "right")
    return sum_by_cluster(
        len(steps) - 1, step.astype(np.uint32), rows.clusters, terms.of_clusters(rows)
    )
