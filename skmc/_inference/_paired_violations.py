"""Test whether a fault of one prediction is smaller in another, on the same rows.

Let A be the faulty prediction's Σ wr in its range at fault, with its sign made
positive. Let B be the other's, in the same quantiles of its own score: rows chosen by
one score alone would favour the other. Then |B| < A needs both A − B > 0 and A + B > 0,
so each is tested at the full level (Berger, 1982).
"""

from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtri

from skmc._inference._evidence import Judgement
from skmc._inference._measurement import Measurement, Subject
from skmc._inference._scan import WHOLE
from skmc._inference._totals import shrink_by_ties
from skmc._segments import (
    AuditRows,
    Columns,
    cells_of,
    count_cells,
    sum_by_cell,
    sum_by_cluster,
)

# Slipping just below significance is no change.
_MAX_SHARE_LEFT = 0.75


def fault_is_smaller(
    measured: Measurement,
    other: Measurement,
    judged: Judgement,
    at: np.ndarray,
    n_chosen: int,
    level: float,
) -> np.ndarray:
    """Test the segments ``at``, which were violated, of ``n_chosen`` that are tested.

    A − B has the z-score (A − B) / √Σ d², over the differences d of rows or clusters.
    It gets the same adjustment for the search as the fault did.

    A + B guards against a fault that has only changed its sign. It may pass with the
    same adjustment, or given that A was violated, by the truncated normal of Lee et al.
    (2016).
    """
    if not len(at):
        return np.zeros(0, bool)
    own, others, squares = _paired_sums(measured, judged, at, other.subject)
    share_left = others / own
    critical = -ndtri(level / judged.strength.bonferroni_factor[at])
    is_less = abs(own) * (1 - share_left) > critical * np.sqrt(squares)
    z = judged.strength.z[at]
    z_of_sum = z * (1 + share_left) / 2
    # How much smaller z could have been, with the segment still violated.
    share = judged.evidence.tolerance[at] / abs(judged.evidence.range_gap[at])
    margin = z - np.maximum(critical, np.where(share < 1, z * share, 0))
    log_p = log_ndtr(-z_of_sum) - log_ndtr(margin - z_of_sum)
    # Repairs and worsenings share the level.
    has_shrunk = (z_of_sum > critical) | (log_p < np.log(level / 2 / n_chosen))
    is_smaller = is_less & has_shrunk & (abs(share_left) <= _MAX_SHARE_LEFT)
    return is_smaller & ~_has_moved_to_other_scores(judged, at, other, level)


def _has_moved_to_other_scores(
    judged: Judgement, at: np.ndarray, other: Measurement, level: float
) -> np.ndarray:
    """Tell whether the other has a like fault in another range of the segment.

    That is one of half the gap or more, whose z-score is not clearly lower. The
    difference of two z-scores has a standard deviation of at most 2.
    """
    ranges = other.scan.totals
    z = (abs(ranges.residual) / np.sqrt(other.range_uncertainty.null_variance))[:, at]
    is_as_clear = z > judged.strength.z[at] + 2 * ndtri(level)
    is_as_large = abs(ranges.gap[:, at]) > abs(judged.evidence.range_gap[at]) / 2
    is_range = judged.strength.reported_range[at] != WHOLE
    return is_range & (is_as_clear & is_as_large).any(axis=0)


def _paired_sums(
    measured: Measurement, judged: Judgement, at: np.ndarray, other: Subject
) -> np.ndarray:
    """Return A, B and Σ d² for each segment, with A and B in their own signs."""
    subject = measured.subject
    sizes = subject.sample.sizes
    limits: dict[Columns, np.ndarray] = {}
    places = []
    for index in at:
        columns = measured.segments[index].columns
        groups = [condition.start for condition in measured.segments[index].conditions]
        cell = np.ravel_multi_index([0, *groups], [1, *(sizes[c] for c in columns)])
        if columns not in limits:
            limits[columns] = np.zeros((count_cells(columns, sizes), 2, 2), np.int16)
        limits[columns][cell] = _reported_bins(measured, judged, index, other)
        places.append((columns, cell))
    pairs = subject.sample.rows.zip(other.sample.rows)
    found = pairs.sum(partial(_sums_by_cell, limits, sizes, subject.output))
    by_columns = dict(zip(limits, found, strict=True))
    sums = np.transpose([by_columns[columns][:, cell] for columns, cell in places])
    return np.array([*shrink_by_ties(sums[:2], sums[2:4]), sums[4]])


def _reported_bins(
    measured: Measurement, judged: Judgement, index: int, other: Subject
) -> np.ndarray:
    """Return the start and stop of the range, in the bins of each score."""
    subject, scan = measured.subject, measured.scan
    kind = judged.strength.reported_range[index]
    if kind == WHOLE:
        return np.array([[0, subject.n_bins], [0, other.n_bins]])
    own = subject.steps[[scan.first_step[kind, index], scan.last_step[kind, index] + 1]]
    own_ends, other_ends = (
        np.append(0, each.sample.scores[each.output].shares.cumsum())
        for each in (subject, other)
    )
    nearest = np.abs(other_ends[:, None] - own_ends[own]).argmin(axis=0)
    return np.array([own, nearest])


def _sums_by_cell(
    limits: dict[Columns, np.ndarray],
    sizes: list[int],
    output: int,
    pair: tuple[AuditRows, AuditRows],
) -> list[np.ndarray]:
    first = pair[0]
    units = np.arange(len(first.weight)) if first.clusters is None else first.clusters
    residuals = [rows.weight * (rows.y - rows.prediction)[output] for rows in pair]
    tied = [rows.weight * (rows.is_tied is not None and rows.is_tied) for rows in pair]
    bins = np.array([rows.bins[output] for rows in pair])
    found = []
    for columns, of_cells in limits.items():
        cells, n_cells = cells_of(first, columns, sizes), len(of_cells)
        start, stop = of_cells[cells].T
        is_inside = (start <= bins) & (bins < stop)
        (a, b), (tied_a, tied_b) = residuals * is_inside, tied * is_inside
        # Ties may count either way, so the larger of the two variances is taken.
        changes = np.array([a - b, a - b, a - tied_a - (b - tied_b)])
        squares = sum_by_cluster(n_cells, cells, units, changes)[:, [0, 3]].max(axis=1)
        sums = sum_by_cell(np.array([a, b, tied_a, tied_b]), cells, n_cells)
        found.append(np.array([*sums, squares]))
    return found
