"""Compiled loops for binning. Arrays are contiguous, and values are float64."""

import numpy as np

from skmc._jit import kernel


@kernel
def sum_runs(
    ordered: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the distinct values that have weight, their weights, and NaN's."""
    values, weights = np.empty(len(ordered)), np.empty(len(ordered))
    count, missing = 0, 0.0
    for row in range(len(ordered)):
        value = ordered[row]
        if value != value:
            missing += weight[row]
        elif count and value == values[count - 1]:
            weights[count - 1] += weight[row]
        elif weight[row] > 0:
            values[count], weights[count] = value, weight[row]
            count += 1
    return values[:count], weights[:count], missing


@kernel
def find_bins(values: np.ndarray, edges: np.ndarray, missing: int) -> np.ndarray:
    """Count the edges, at most 255, at or below each value; NaN gets ``missing``."""
    size = 1
    while size <= len(edges):
        size *= 2
    padded = np.empty(size)
    for position in range(size):
        padded[position] = edges[position] if position < len(edges) else np.nan
    bins = np.zeros(len(values), np.uint8)
    # One halving for a whole block at a time: no branch, and no row waits on another.
    for start in range(0, len(values), 1024):
        block, found = values[start : start + 1024], bins[start : start + 1024]
        step = size // 2
        while step:
            probes = padded[step - 1 :]
            for row in range(len(block)):
                found[row] += step * (block[row] >= probes[found[row]])
            step //= 2
        for row in range(len(block)):
            found[row] = found[row] if block[row] == block[row] else missing
    return bins


@kernel
def sum_by_bin(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum three ``values`` a row in each bin of each row of ``codes``."""
    sums = np.zeros((len(codes), 256, 3))
    for column in range(len(codes)):
        bins, total = codes[column], sums[column]
        for row in range(len(values)):
            total[bins[row], 0] += values[row, 0]
            total[bins[row], 1] += values[row, 1]
            total[bins[row], 2] += values[row, 2]
    return sums
