"""Compiled loops for effects that add up over columns."""

import numpy as np

from skmc._jit import kernel


@kernel
def shrunken_effects(
    pull: np.ndarray, mass: np.ndarray, positions: np.ndarray, out: np.ndarray
) -> None:
    """Write an effect for each bin, shrunk as far as noise could explain it.

    ``pull`` and ``mass`` are the sums of residuals and Hessians by bin. The first
    ``len(positions)`` bins lie on a line; each of the others has a free effect.
    """
    total_pull, total_mass, centre, line_mass = 0.0, 1e-9, 0.0, 1e-9
    for code in range(len(pull)):
        total_pull += pull[code]
        total_mass += mass[code]
    for code in range(len(positions)):
        centre += mass[code] * positions[code]
        line_mass += mass[code]
    mean, centre = total_pull / total_mass, centre / line_mass

    along, spread, line_excess = 0.0, 1e-9, 0.0
    for code in range(len(positions)):
        along += (pull[code] - mean * mass[code]) * (positions[code] - centre)
        spread += mass[code] * (positions[code] - centre) ** 2
        line_excess += pull[code] - mean * mass[code]
    slope = along / spread * max(1 - 2 * spread / (along * along + 1e-300), 0.0)

    # The variance of the true effects, by the method of moments.
    surprise, room = line_excess**2 / line_mass, total_mass - line_mass**2 / total_mass
    surprise -= 1.0 if len(positions) else 0.0
    for code in range(len(positions), len(pull)):
        damped = mass[code] + 0.5
        surprise += ((pull[code] - mean * mass[code]) ** 2 - mass[code]) / damped
        room -= mass[code] ** 2 / total_mass
    variance = max(surprise, 0.0) / (room + 1e-3)

    for code in range(len(positions)):
        out[code] = mean + slope * (positions[code] - centre)
        out[code] += line_excess * variance / (line_mass * variance + 1)
    for code in range(len(positions), len(pull)):
        excess = pull[code] - mean * mass[code]
        out[code] = mean + excess * variance / (mass[code] * variance + 1)


@kernel
def sweep_columns(
    codes: np.ndarray,
    columns: np.ndarray,
    n_bins: np.ndarray,
    n_ordered: np.ndarray,
    positions: np.ndarray,
    residual: np.ndarray,
    hessian: np.ndarray,
    effects: np.ndarray,
) -> np.ndarray:
    """Refit each column's effects in turn, in place; return the change on all rows."""
    change = np.zeros(codes.shape[1])
    fitted, shift = np.empty(256), np.empty(256)
    for slot in range(len(columns)):
        bins, size = codes[columns[slot]], n_bins[slot]
        pull, mass = np.zeros(size), np.zeros(size)
        for row in range(len(residual)):
            pull[bins[row]] += residual[row] - hessian[row] * change[row]
            mass[bins[row]] += hessian[row]
        for code in range(size):
            pull[code] += mass[code] * effects[slot, code]
        shrunken_effects(pull, mass, positions[slot, : n_ordered[slot]], fitted)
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
    """Sum each row's effects over the columns."""
    total = np.zeros(codes.shape[1])
    for slot in range(len(columns)):
        bins, table = codes[columns[slot]], effects[slot]
        for row in range(len(total)):
            total[row] += table[bins[row]]
    return total
