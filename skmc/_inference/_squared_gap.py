"""An unbiased estimate of the mean squared gap, over many groupings of the rows.

In a cell, let R and W be the sums of wr and w over each independent unit. Products of
different units' residuals hold no noise in the mean, so::

    ((Σ R)² − Σ R²) / ((Σ W)² − Σ W²)

estimates the cell's squared gap. It is the U-statistic of Widmann, Lindsten and
Zachariah (2019), with a kernel that is 1 within a cell. Cells count by their weight,
and groupings and outputs alike. Rows that are tied with their quantile count as
whichever brings the cell nearer to it.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skmc._binning._counts import group_of_bin, quantile_starts
from skmc._segments import (
    AuditRows,
    BinnedData,
    Columns,
    cells_of,
    count_cells,
    sum_by_cell,
    sum_by_cluster,
)

_N_RANGES = 1, 2, 4, 8


def mean_squared_gap(
    sample: BinnedData, intersections: Sequence[Columns], by_score: bool
) -> float:
    """Return an unbiased estimate of the squared gap, averaged over groupings of rows.

    A grouping is the cells of an intersection of one or two columns. With ``by_score``,
    each is also split into 1, 2, 4 and 8 ranges of the score.
    """
    chosen = [each for each in intersections if 1 <= len(each) <= 2] or [()]
    estimates: list[float] = []
    for output, bins in enumerate(sample.scores):
        ranges = [
            group_of_bin(quantile_starts(bins.shares, n_ranges))
            for n_ranges in (_N_RANGES if by_score else [1])
        ]
        work = partial(_sums_by_cell, chosen, ranges, sample.sizes, output)
        estimates += map(_squared_gap_of_grouping, sample.rows.sum(work))
    if np.isnan(estimates).all():
        raise ValueError(
            "No segment has two independent rows, which the squared gap needs. Use "
            "more rows, or columns with fewer categories."
        )
    return float(np.nanmean(estimates))


def _squared_gap_of_grouping(sums: np.ndarray) -> float:
    """Return the weighted mean of the cells' unbiased estimates of the squared gap.

    ``sums`` is one array of ``_sums_by_cell``. Cells with fewer than two rows or
    clusters are left out, and the result is NaN if no cell is left.
    """
    _, weight, _, _, weight2, _ = sums
    has_two_units = weight**2 > weight2 * (1 + 1e-9)
    covered, weight, strict, covered2, weight2, strict2 = sums[:, has_two_units]
    if not len(weight):
        return np.nan
    products = np.select(
        [covered <= 0, strict >= 0], [covered**2 - covered2, strict**2 - strict2]
    )
    return np.average(products / (weight**2 - weight2), weights=weight)


def _sums_by_cell(
    intersections: list[Columns],
    ranges: list[np.ndarray],
    sizes: list[int],
    output: int,
    rows: AuditRows,
) -> list[np.ndarray]:
    """Return one partition's sums for the squared gap, in the cells of each grouping.

    There is a grouping for each intersection and each map from score bins to ranges in
    ``ranges``. Its array has shape (6, n_cells): the sums of wr, of w and of wr with
    tied rows not covered, and then the sums of their squares by row or cluster.
    """
    weight = rows.weight
    residual = weight * (rows.y[output] - rows.prediction[output])
    terms = np.array([residual, weight, residual - weight * rows.ties])
    units = np.arange(len(weight)) if rows.clusters is None else rows.clusters
    range_of_row = [each[rows.bins[output]].astype(np.uint32) for each in ranges]
    found = []
    for columns in intersections:
        groups = cells_of(rows, columns, sizes)
        for of_bin, of_row in zip(ranges, range_of_row, strict=True):
            n_ranges = int(of_bin[-1]) + 1
            cells = groups * n_ranges + of_row
            n_cells = count_cells(columns, sizes) * n_ranges
            squares = sum_by_cluster(n_cells, cells, units, rows.for_squares(terms))
            sums = sum_by_cell(terms, cells, n_cells)
            found.append(np.array([*sums, *squares.T[[0, 2, 3]]]))
    return found
