"""Compiled loops over segments: the cells of an intersection, by score bin."""

import numpy as np

from skmc._utils._jit import kernel


@kernel
def find_cells(codes: np.ndarray, columns: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the index of each row's cell in the intersection of ``columns``.

    ``codes`` holds each row's groups, with shape (n_columns, n_rows), and ``sizes[i]``
    is the number of groups of ``columns[i]``. Cells are numbered as by
    ``np.ravel_multi_index``.
    """
    cells = np.zeros(codes.shape[1], np.uint32)
    for slot in range(len(columns)):
        groups, size = codes[columns[slot]], np.uint32(sizes[slot])
        for row in range(len(cells)):
            cells[row] = cells[row] * size + np.uint32(groups[row])
    return cells


@kernel
def add_by_cell(
    sums: np.ndarray, cells: np.ndarray, bins: np.ndarray, values: np.ndarray
) -> None:
    """Add each row's values to the sums of its cell and bin, in place.

    ``sums`` has shape (n_cells, n_bins, n_terms), and ``values`` (n_terms, n_rows).
    """
    for row in range(np.uint64(values.shape[1])):  # unsigned indices need no check
        cell, code = cells[row], bins[row]
        for term in range(np.uint64(len(values))):
            sums[cell, code, term] += values[term, row]


@kernel
def sum_by_cluster(
    n_cells: int, cells: np.ndarray, clusters: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return each cell's sums of squared cluster totals, for cluster-robust variances.

    ``values`` has shape (3, n_rows). Let a, b and c be its sums over the rows that one
    cluster has in one cell. The result has shape (n_cells, 6), with the totals over
    clusters of a², ab, b², c², c⁴ and 1. A cluster's rows must be adjacent.
    """
    totals, running = np.zeros((n_cells, 6)), np.zeros((n_cells, 3))
    last = np.full(n_cells, -1)
    for row in range(len(cells)):
        cell = cells[row]
        if last[cell] != clusters[row]:
            last[cell] = clusters[row]
            running[cell, 0] = running[cell, 1] = running[cell, 2] = 0.0
            totals[cell, 5] += 1
        a, b, c = running[cell, 0], running[cell, 1], running[cell, 2]
        da, db, dc = values[0, row], values[1, row], values[2, row]
        totals[cell, 0] += da * (2 * a + da)
        totals[cell, 1] += da * b + a * db + da * db
        totals[cell, 2] += db * (2 * b + db)
        totals[cell, 3] += dc * (2 * c + dc)
        totals[cell, 4] += (c + dc) ** 4 - c**4
        running[cell, 0], running[cell, 1], running[cell, 2] = a + da, b + db, c + dc
    return totals
