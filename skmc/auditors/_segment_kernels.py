"""Compiled loops over segments: the cells of a tuple of columns, by score bin."""

import numpy as np

from skmc._jit import kernel


@kernel
def find_cells(codes: np.ndarray, columns: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Number each row's combination of groups, with the last column fastest."""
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
    """Add ``values[:, row]`` to ``sums[cell, bin]`` for each row."""
    for row in range(np.uint64(values.shape[1])):  # unsigned indices need no check
        cell, code = cells[row], bins[row]
        for term in range(np.uint64(len(values))):
            sums[cell, code, term] += values[term, row]


@kernel
def sum_by_cluster(
    n_cells: int, cells: np.ndarray, clusters: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Sum three values a, b, c within each cluster's share of each cell.

    Return, by cell, the totals over clusters of a², ab, b², c² and 1. A cluster's
    rows must be adjacent.
    """
    totals, running = np.zeros((n_cells, 5)), np.zeros((n_cells, 3))
    last = np.full(n_cells, -1)
    for row in range(len(cells)):
        cell = cells[row]
        if last[cell] != clusters[row]:
            last[cell] = clusters[row]
            running[cell, 0] = running[cell, 1] = running[cell, 2] = 0.0
            totals[cell, 4] += 1
        a, b, c = running[cell, 0], running[cell, 1], running[cell, 2]
        da, db, dc = values[0, row], values[1, row], values[2, row]
        totals[cell, 0] += da * (2 * a + da)
        totals[cell, 1] += da * b + a * db + da * db
        totals[cell, 2] += db * (2 * b + db)
        totals[cell, 3] += dc * (2 * c + dc)
        running[cell, 0], running[cell, 1], running[cell, 2] = a + da, b + db, c + dc
    return totals


@kernel
def _best_run(
    sums: np.ndarray, sign: int, toll: float, rounding: float
) -> tuple[float, float, int, int]:
    """Find the run of bins with the largest signed sum, less a toll on its weight."""
    best, found = 0.0, (0.0, 0.0, 0, 0)
    run, mass, first = 0.0, 0.0, 0
    for code in range(len(sums)):
        if sums[code, 1] == 0:
            continue
        if run <= (toll + rounding) * mass:
            run, mass, first = 0.0, 0.0, code
        run += sign * sums[code, 0]
        mass += sums[code, 1]
        if run - toll * mass > best + rounding * mass:
            best, found = run - toll * mass, (run, mass, first, code)
    return found


@kernel
def worst_ranges(sums: np.ndarray, rounding: float) -> np.ndarray:
    """Find each cell's largest sum over a run of bins, and where the fault lies.

    ``sums[cell, bin]`` starts with a residual and a weight. The result has shape
    (2, 5, n_cells): for each sign, the largest sum, and then the sum, weight, first
    bin and last bin of the run at fault. Sums that differ by less than ``rounding``
    times the weight count as equal.
    """
    found = np.zeros((2, 5, len(sums)))
    for cell in range(len(sums)):
        for side in range(2):
            run, mass, first, last = _best_run(sums[cell], 1 - 2 * side, 0.0, rounding)
            found[side, 0, cell] = run
            # Noise pads the largest run with bins that dilute its gap. A toll of half
            # the gap sheds them, and can only raise the evidence, run² / mass.
            for _ in range(3 if mass else 0):
                run, mass, first, last = _best_run(
                    sums[cell], 1 - 2 * side, run / (mass + 1e-300) / 2, rounding
                )
            found[side, 1, cell], found[side, 2, cell] = run, mass
            found[side, 3, cell], found[side, 4, cell] = first, last
    return found
