"""The numbers behind the pictures: reliability and cumulative residuals."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from skmc._data import quantile_starts
from skmc.metrics._measure import Measurement, segment_name
from skmc.metrics._sample import Sample

_CALIBRATION_RANGES = 15


def expected_calibration_error(measured: Measurement) -> float:
    residual, weight = measured.curves[()][:, :2].T
    by_range = np.add.reduceat(residual, quantile_starts(weight, _CALIBRATION_RANGES))
    return float(np.abs(by_range).sum() / weight.sum())


def reliability(
    sample: Sample, measured: Measurement, column: int | None, n_bins: int, level: float
) -> pd.DataFrame:
    """Return points of each group of one column, or of all rows, with their bands."""
    groups, wanted = [], () if column is None else (column,)
    for index, segment in enumerate(measured.segments):
        if len(segment) != len(wanted) or (segment and segment[0][:1] != wanted):
            continue
        sums = measured.curves[segment]
        sums = sums[sums[:, 1] > 0]
        # A point needs some 30 rows to say anything.
        n_points = int(np.clip(measured.scatter.effective_n[index] // 30, 1, n_bins))
        residual, weight, predicted, variance = np.add.reduceat(
            sums, quantile_starts(sums[:, 1], n_points)
        ).T
        observed = (predicted + residual) / weight
        margin = ndtri(1 - level / 2) * np.sqrt(variance) / weight
        lowest = -np.inf if sample.outcome.kind == "continuous" else 0
        highest = 1 if sample.outcome.classes else np.inf
        points = {
            "group": np.full(len(weight), segment_name(sample, segment), object),
            "predicted": predicted / weight,
            "observed": observed,
            "low": np.maximum(observed - margin, lowest),
            "high": np.minimum(observed + margin, highest),
            "share": weight / sample.total_weight,
        }
        groups.append(points)
    return pd.DataFrame(
        {k: np.concatenate([each[k] for each in groups]) for k in groups[0]}
    )


def cumulative_residuals(
    sample: Sample, measured: Measurement, output: int, index: int, level: float
) -> pd.DataFrame:
    """Return one segment's running sum of residuals, and the band of chance."""
    sums = measured.curves[measured.segments[index]]
    filled = sums[:, 1] > 0
    residual, weight, _, variance = sums[filled].cumsum(axis=0).T
    return pd.DataFrame(
        {
            "score": sample.scores[output].highs[filled],
            "share": weight / weight[-1],
            "residual": residual / sample.total_weight,
            "band": ndtri(1 - level / 2) * np.sqrt(variance) / sample.total_weight,
        }
    )
