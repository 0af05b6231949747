"""Statistics along the score: reliability, and cumulative residuals."""

import numpy as np
from scipy.special import ndtri

from skmc._data import quantile_starts
from skmc._inference._totals import BinSums

_CALIBRATION_RANGES = 15
_ROWS_A_POINT = 30


def expected_calibration_error(sums: BinSums) -> float:
    """Return Σ |Σ wr| / Σ w, over ranges of like weight (Naeini et al., 2015)."""
    starts = quantile_starts(sums.weight, _CALIBRATION_RANGES)
    by_range = np.add.reduceat(sums.residual, starts)
    return float(np.abs(by_range).sum() / sums.weight.sum())


def reliability(
    sums: BinSums,
    effective_n: float,
    n_points: int,
    support: tuple[float, float],
    level: float,
) -> dict[str, np.ndarray]:
    """Return mean predictions and outcomes by range of scores, with normal bands."""
    filled = np.array(sums)[:, sums.weight > 0]
    n_points = int(np.clip(effective_n // _ROWS_A_POINT, 1, n_points))
    starts = quantile_starts(BinSums(*filled).weight, n_points)
    points = BinSums(*np.add.reduceat(filled, starts, axis=1))
    observed = (points.predicted + points.residual) / points.weight
    half_width = ndtri(1 - level / 2) * np.sqrt(points.variance) / points.weight
    return {
        "predicted": points.predicted / points.weight,
        "observed": observed,
        "low": np.maximum(observed - half_width, support[0]),
        "high": np.minimum(observed + half_width, support[1]),
        "share": points.weight,
    }


def cumulative_residuals(
    sums: BinSums, scores: np.ndarray, total_weight: float, level: float
) -> dict[str, np.ndarray]:
    """Return the running Σ wr over the total weight (Tygert, 2021), and its band."""
    filled = sums.weight > 0
    running = BinSums(*np.array(sums)[:, filled].cumsum(axis=1))
    return {
        "score": scores[filled],
        "share": running.weight / running.weight[-1],
        "residual": running.residual / total_weight,
        "band": ndtri(1 - level / 2) * np.sqrt(running.variance) / total_weight,
    }
