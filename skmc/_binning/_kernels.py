"""Compiled loops for binning. Arrays are contiguous, and values are float64."""

import numpy as np

from skmc._utils._jit import kernel

_GRID = 2048
_BLOCK = 1024
_FEW_EDGES = 6


@kernel
def sum_runs(
    ordered: np.ndarray, weight: np.ndarray, rounding: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Merge equal values of a sorted array, and sum their weights.

    Return the distinct values with positive weight, their weights, and the total weight
    of NaN. Values within a relative ``rounding`` of a run's first count as equal. Both
    input arrays are overwritten.
    """
    count, missing, last = 0, 0.0, np.nan
    for row in range(len(ordered)):
        value, row_weight = ordered[row], weight[row]
        if value != value:
            missing += row_weight
        elif row_weight > 0:
            if value == last or value - last < rounding * max(abs(value), abs(last)):
                weight[count - 1] += row_weight
            else:
                ordered[count], weight[count] = value, row_weight
                count += 1
                last = value
    return ordered[:count], weight[:count], missing


@kernel
def _grid_cell(value: float, low: float, scale: float, last: float) -> np.uint32:
    """Return a value's cell on a uniform grid, from 0 to ``last``. NaN gets 0."""
    position = (value - low) * scale
    position = position if position > 0 else 0.0
    return np.uint32(position if position < last else last)


@kernel
def find_bins(values: np.ndarray, edges: np.ndarray, missing: int) -> np.ndarray:
    """Return each value's bin as uint8: the number of ``edges`` at or below it.

    There may be at most 255 edges. NaN gets the bin ``missing``.

    A uniform grid tells how many edges lie in earlier cells. A binary search then
    settles the few in the value's own cell, for a block of rows at a time: so there is
    no branch, and no row waits on another. A few edges are simply tried in turn.
    """
    bins = np.zeros(len(values), np.uint8)
    if len(edges) <= _FEW_EDGES:
        for edge in edges:
            for row in range(len(values)):
                bins[row] += np.uint8(values[row] >= edge)
        for row in range(len(values)):
            bins[row] = bins[row] if values[row] == values[row] else np.uint8(missing)
        return bins
    n_cells = min(len(values), _GRID) + 1
    low, span = edges[0], edges[-1] - edges[0]
    scale, last = (n_cells - 1) / span if 1e-290 < span < np.inf else 0.0, n_cells - 1.0
    earlier, padded = np.zeros(n_cells + 1, np.uint8), np.full(512, np.nan)
    for position in range(len(edges)):
        padded[position] = edges[position]
        earlier[_grid_cell(edges[position], low, scale, last) + 1] += 1
    first_step = 1
    for cell in range(n_cells):
        while 2 * first_step <= earlier[cell + 1]:
            first_step *= 2
        earlier[cell + 1] += earlier[cell]
    cells, probes = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK)
    for start in range(0, len(values), _BLOCK):
        block, found = values[start : start + _BLOCK], bins[start : start + _BLOCK]
        for row in range(len(block)):
            cells[row] = _grid_cell(block[row], low, scale, last)
        for row in range(len(block)):
            found[row] = earlier[cells[row]]
        step = first_step
        while step:
            ahead = padded[step - 1 :]
            for row in range(len(block)):
                probes[row] = ahead[found[row]]
            for row in range(len(block)):
                found[row] += np.uint8(step) * np.uint8(block[row] >= probes[row])
            step //= 2
        for row in range(len(block)):
            found[row] = found[row] if block[row] == block[row] else np.uint8(missing)
    return bins


@kernel
def sum_by_bin(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Build a histogram of three sums for each binned column.

    ``codes`` has shape (n_columns, n_rows), and ``values`` (n_rows, 3). The result has
    shape (n_columns, 256, 3).
    """
    sums = np.zeros((len(codes), 256, 3))
    # Loop over rows first: within one column, additions to a common bin would stall.
    for row in range(len(values)):
        first, second, third = values[row, 0], values[row, 1], values[row, 2]
        for column in range(len(codes)):
            code = codes[column, row]
            sums[column, code, 0] += first
            sums[column, code, 1] += second
            sums[column, code, 2] += third
    return sums
