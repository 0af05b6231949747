"""Compiled loops for effects that add up over columns."""

import numpy as np

from skmc._utils._jit import kernel


@kernel
def shrunken_effects(
    sum_residuals: np.ndarray,
    sum_hessians: np.ndarray,
    positions: np.ndarray,
    sign: int,
    out: np.ndarray,
) -> None:
    """Estimate the effect of each bin of one column, with shrinkage, into ``out``.

    The inputs are the sums R of residuals and H of Hessians in each bin. The first
    ``len(positions)`` bins are ordered, and their effects are linear in ``positions``.
    The slope is multiplied by max(1 − 2/z², 0), as in James and Stein (1961), and is 0
    if it goes against ``sign``. Each other bin has the free effect τ²R / (τ²H + 1),
    about the mean of all. τ² is estimated by moments, after DerSimonian and Laird
    (1986).
    """
    n_ordered = len(positions)
    total_residual, total_hessian = 0.0, 1e-9
    for code in range(len(sum_residuals)):
        total_residual += sum_residuals[code]
        total_hessian += sum_hessians[code]
    mean = total_residual / total_hessian
    for code in range(len(sum_residuals)):
        out[code] = sum_residuals[code] - mean * sum_hessians[code]  # R, for now

    centre, line_residual, line_hessian = 0.0, 0.0, 1e-9
    for code in range(n_ordered):
        centre += sum_hessians[code] * positions[code]
        line_residual += out[code]
        line_hessian += sum_hessians[code]
    centre /= line_hessian
    covariance, spread = 0.0, 1e-9
    for code in range(n_ordered):
        covariance += out[code] * (positions[code] - centre)
        spread += sum_hessians[code] * (positions[code] - centre) ** 2
    slope = covariance / spread * max(1 - 2 * spread / (covariance**2 + 1e-300), 0.0)
    slope = slope if slope * sign >= 0 else 0.0

    # Cochran's Q less its mean under noise, and what τ² = 1 would add to it.
    excess = line_residual**2 / line_hessian - (1.0 if n_ordered else 0.0)
    scale = total_hessian - line_hessian**2 / total_hessian
    for code in range(n_ordered, len(sum_residuals)):
        excess += (out[code] ** 2 - sum_hessians[code]) / (sum_hessians[code] + 0.5)
        scale -= sum_hessians[code] ** 2 / total_hessian
    tau2 = max(excess, 0.0) / (scale + 1e-3)

    for code in range(n_ordered):
        out[code] = mean + slope * (positions[code] - centre)
        out[code] += line_residual * tau2 / (line_hessian * tau2 + 1)
    for code in range(n_ordered, len(sum_residuals)):
        out[code] = mean + out[code] * tau2 / (sum_hessians[code] * tau2 + 1)


@kernel
def sweep_columns(
    codes: np.ndarray,
    columns: np.ndarray,
    n_bins: np.ndarray,
    n_ordered: np.ndarray,
    positions: np.ndarray,
    signs: np.ndarray,
    residual: np.ndarray,
    hessian: np.ndarray,
    effects: np.ndarray,
) -> np.ndarray:
    """Run one sweep of backfitting: refit the effects of each column in turn.

    ``effects`` has shape ``(len(columns), 256)`` and is updated in place. It is fitted
    on the first ``len(residual)`` rows of ``codes``. Return the change in the fitted
    value of all rows.
    """
    change = np.zeros(codes.shape[1])
    fitted, shift = np.empty(256), np.empty(256)
    for slot in range(len(columns)):
        bins, size = codes[columns[slot]], n_bins[slot]
        sum_residuals, sum_hessians = np.zeros(size), np.zeros(size)
        for row in range(len(residual)):
            sum_residuals[bins[row]] += residual[row] - hessian[row] * change[row]
            sum_hessians[bins[row]] += hessian[row]
        for code in range(size):
            sum_residuals[code] += sum_hessians[code] * effects[slot, code]
        line = positions[slot, : n_ordered[slot]]
        shrunken_effects(sum_residuals, sum_hessians, line, signs[slot], fitted)
        for code in range(size):
            shift[code] = fitted[code] - effects[slot, code]
            effects[slot, code] = fitted[code]
        for row in range(len(bins)):
            change[row] += shift[bins[row]]
    return change


@kernel
def add_effects(
    codes: np.ndarray, columns: np.ndarray, effects: np.ndarray
) -> np.ndarray:
    """Return each row's sum of ``effects[i, bin]``, over its bins in ``columns``."""
    total = np.zeros(codes.shape[1])
    for slot in range(len(columns)):
        bins, table = codes[columns[slot]], effects[slot]
        for row in range(len(total)):
            total[row] += table[bins[row]]
    return total
