"""Statistics along the score: reliability, and cumulative residuals."""

import numpy as np
from scipy.special import ndtri

from skmc._binning._counts import quantile_starts
from skmc._inference._measurement import Measurement
from skmc._inference._totals import CurveTotals, shrink_by_ties

_CALIBRATION_RANGES = 15
_ROWS_PER_POINT = 30


def expected_calibration_error(measured: Measurement) -> float:
    """Return the expected calibration error of all rows (Naeini et al., 2015).

    It is Σ |Σ wr| / Σ w, over up to 15 ranges of scores of about equal weight. For a
    quantile, each sum is first moved towards 0 by the weight of the tied rows.
    """
    subject = measured.subject
    shares = subject.sample.scores[subject.output].shares
    starts = quantile_starts(shares, _CALIBRATION_RANGES)
    sums = np.add.reduceat(measured.residual_by_bin, starts)
    by_range = shrink_by_ties(sums[:, 0], sums[:, 0] - sums[:, -1])
    return float(np.abs(by_range).sum() / subject.sample.total_weight)


def reliability(
    sums: CurveTotals,
    scores: np.ndarray | None,
    effective_n: float,
    n_points: int,
    support: tuple[float, float],
    level: float,
) -> dict[str, np.ndarray]:
    """Return the points of one segment's reliability diagram, with normal bands.

    The entries of ``sums`` are merged into at most ``n_points`` ranges of about equal
    weight. The result has an array for each of "predicted", "observed", "low", "high"
    and "share" (the weight). If the score is not the prediction, ``scores`` holds the
    mean score of each entry of ``sums``, and the result also has "score".
    """
    is_filled = sums.weight > 0
    n_points = int(np.clip(effective_n // _ROWS_PER_POINT, 1, n_points))
    starts = quantile_starts(sums.weight[is_filled], n_points)
    points = CurveTotals(*np.add.reduceat(np.array(sums)[:, is_filled], starts, axis=1))
    observed = ((points.predicted + points.residual) / points.weight).clip(*support)
    half_width = ndtri(1 - level / 2) * np.sqrt(points.variance) / points.weight
    curve = {
        "predicted": points.predicted / points.weight,
        "observed": observed,
        "low": (observed - points.tied / points.weight - half_width).clip(*support),
        "high": (observed + half_width).clip(*support),
        "share": points.weight,
    }
    if scores is None:
        return curve
    totals = np.add.reduceat((scores * sums.weight)[is_filled], starts)
    return curve | {"score": totals / points.weight}


def cumulative_residuals(
    sums: CurveTotals, scores: np.ndarray, total_weight: float, level: float
) -> dict[str, np.ndarray]:
    """Return one segment's curve of cumulative residuals along the score.

    That is the running Σ wr over the total weight (Tygert, 2021). The result has an
    array for each of "score", "share" (the running share of the segment's weight),
    "residual" and "band" (the half-width of a pointwise normal band about zero).
    """
    filled = sums.weight > 0
    sums = sums._replace(residual=shrink_by_ties(sums.residual, sums.tied))
    running = CurveTotals(*np.array(sums)[:, filled].cumsum(axis=1))
    return {
        "score": scores[filled],
        "share": running.weight / running.weight[-1],
        "residual": running.residual / total_weight,
        "band": ndtri(1 - level / 2) * np.sqrt(running.variance) / total_weight,
    }
