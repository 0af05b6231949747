"""Test whether a violation of one prediction is smaller in another, on the same rows.

Let A be the violating prediction's Σ wr in its reported range, with its sign made
positive. Let B be the other prediction's, in the same quantiles of its own score: rows
chosen by one score alone would favour the other. Then |B| < A needs both A − B > 0 and
A + B > 0, so each is tested at the full level (Berger, 1982).
"""

from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtri

from skmc._inference._evidence import Judgement
from skmc._inference._measurement import AuditedOutput, Measurement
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

# The largest |B| / A that counts as smaller. Falling just below significance does not.
_MAX_SHARE_LEFT = 0.75


def violation_is_smaller(
    measured: Measurement,
    other: Measurement,
    judged: Judgement,
    at: np.ndarray,
    n_chosen: int,
    level: float,
) -> np.ndarray:
    """Mark the segments whose violation is significantly smaller in ``other``.

    ``at`` holds indices of segments that ``judged`` found violated in ``measured``, and
    the mask has its shape. ``n_chosen`` counts the segments tested in all outputs.

    With A and B as in the module's docstring, A − B has the z-score (A − B) / √Σ d²,
    over the differences d of rows or clusters. It gets the same Bonferroni factor as
    the violation did.

    A + B guards against a violation that has only changed its sign. It may pass with
    the same factor, or given that A was violated, by the truncated normal of Lee et al.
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
    """Mark the segments ``at`` in which ``other`` has a similar gap in some range.

    The violation has then moved to other scores, and has not shrunk. A similar gap is
    more than half as large, with a z-score that is not significantly lower. The
    difference of two z-scores has a standard deviation of at most 2. A segment that was
    reported as a whole is never marked.
    """
    ranges = other.scan.totals
    z = (abs(ranges.residual) / np.sqrt(other.range_uncertainty.null_variance))[:, at]
    is_as_clear = z > judged.strength.z[at] + 2 * ndtri(level)
    is_as_large = abs(ranges.gap[:, at]) > abs(judged.evidence.range_gap[at]) / 2
    is_range = judged.strength.reported_range[at] != WHOLE
    return is_range & (is_as_clear & is_as_large).any(axis=0)


def _paired_sums(
    measured: Measurement, judged: Judgement, at: np.ndarray, other: AuditedOutput
) -> np.ndarray:
    """Sum two predictions' residuals in the reported range of each segment in ``at``.

    The result has shape (3, len(at)): the signed Σ wr of ``measured``, the signed Σ wr
    of ``other``, and the variance Σ d² of their difference.
    """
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
    measured: Measurement, judged: Judgement, index: int, other: AuditedOutput
) -> np.ndarray:
    """Return the score bins of one segment's reported range, for both predictions.

    The result has shape (2, 2): the start and stop bin for ``measured``, and then for
    ``other``, whose range covers the nearest quantiles of its own score.
    """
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
    """Sum one partition's residuals of two predictions, in a range of bins per cell.

    ``limits[columns][cell]`` holds the start and stop bin for each prediction. Each
    intersection gets an array of shape (5, n_cells): Σ wr of both predictions, the tied
    weight of both, and Σ d² over the differences d of rows or clusters.
    """
    first = pair[0]
    units = np.arange(len(first.weight)) if first.clusters is None else first.clusters
    residuals = [rows.weight * (rows.y - rows.prediction)[output] for rows in pair]
    tied = [rows.weight * rows.ties for rows in pair]
    bins = np.array([rows.bins[output] for rows in pair])
    found = []
    for columns, of_cells in limits.items():
        cells, n_cells = cells_of(first, columns, sizes), len(of_cells)
        start, stop = of_cells[cells].T
        is_inside = (start <= bins) & (bins < stop)
        (a, b), (tied_a, tied_b) = residuals * is_inside, tied * is_inside
        # Ties may count either way, so the larger of the two variances is taken.
        changes = np.array([a - b, a - b, a - tied_a - (b - tied_b)])
        squares = sum_by_cluster(n_cells, cells, units, first.for_squares(changes))
        squares = squares[:, [0, 3]].max(axis=1)
        sums = sum_by_cell(np.array([a, b, tied_a, tied_b]), cells, n_cells)
        found.append(np.array([*sums, squares]))
    return found
