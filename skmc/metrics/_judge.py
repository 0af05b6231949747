"""Judge the measured segments: adjusted p-values, intervals, statuses and bounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri

from skmc.metrics._measure import Measurement, segment_name
from skmc.metrics._sample import Sample

VIOLATED, WITHIN, INCONCLUSIVE = "violated", "within_tolerance", "inconclusive"
# The running sum of a random walk spans x about 4 times as often as it ends past x.
_RANGE_FACTOR = 4
# The z-score that a gap must add to its threshold to be found 80% of the time.
_POWER_Z = 0.8416


@dataclass(frozen=True)
class Judgement:
    """One row for each segment, in the order measured, and bounds on γ.

    Columns whose names start with an underscore are for ranking and folding.
    """

    table: pd.DataFrame
    lower_bound: float
    upper_bound: float


def judge(
    sample: Sample,
    measurements: Sequence[Measurement],
    by_score: bool,
    tolerances: np.ndarray,
    level: float,
) -> Judgement:
    """Judge each output, and report each segment by its most doubtful one."""
    outputs = [
        _judge_output(sample, output, measured, by_score, tolerances[output], level)
        for output, measured in enumerate(measurements)
    ]
    stacked = {
        name: np.array([columns[name] for columns in outputs]) for name in outputs[0]
    }
    strength = stacked["_log_p"].round(8) - 1e12 * (stacked["status"] == VIOLATED)
    worst = strength.argmin(axis=0)
    at_worst = worst, np.arange(len(worst))
    table = pd.DataFrame({name: values[at_worst] for name, values in stacked.items()})
    table.insert(
        0, "segment", [segment_name(sample, s) for s in measurements[0].segments]
    )
    if len(outputs) > 1:
        table.insert(1, "class", np.array(sample.outcome.labels, object)[worst])
    table["violation"] = stacked["violation"].max(axis=0)
    table["depth"] = [len(segment) for segment in measurements[0].segments]
    table["_output"] = worst
    undecided = (table["status"] == WITHIN) & (stacked["status"] != WITHIN).any(axis=0)
    table.loc[undecided, "status"] = INCONCLUSIVE
    lower, upper = (
        stacked[name].max() / sample.total_weight for name in ("_least", "_most")
    )
    return Judgement(table, max(float(lower), 0.0), float(upper))


def _log_tests(measured: Measurement, n_outputs: int, n_bins: int) -> float:
    """Return the log of the number of tests, for Bonferroni's correction."""
    n_judged = max(int((~measured.scatter.too_small).sum()), 1)
    n_ranges = min(n_bins * (n_bins + 1) // 2, _RANGE_FACTOR)
    return float(np.log(n_judged * n_outputs * 2 * n_ranges))


def _judge_output(
    sample: Sample,
    output: int,
    measured: Measurement,
    by_score: bool,
    tolerance: float,
    level: float,
) -> dict[str, np.ndarray]:
    totals, scatter, bins = measured.totals, measured.scatter, sample.scores[output]
    log_tests = _log_tests(
        measured, len(sample.scores), len(bins.shares) if by_score else 1
    )
    log_tails = log_ndtr(-scatter.z_scores(measured.sizes))
    side = log_tails.round(8).argmin(axis=0)
    at_fault = side, np.arange(len(side))
    log_p = np.where(scatter.too_small, np.inf, log_tails[at_fault] + log_tests)
    size, run, mass, first, last = measured.ranges.transpose(1, 0, 2)[
        :, side, at_fault[1]
    ]
    range_gap = (1 - 2 * side) * run / np.maximum(mass, 1e-300)

    above, below = scatter.margin(ndtri(1 - level / 2)) / totals.weight
    predicted, gap = totals.predicted / totals.weight, totals.gap
    lowest = -predicted if sample.outcome.kind != "continuous" else -np.inf
    highest = 1 - predicted if sample.outcome.classes else np.inf
    gap_low, gap_high = (
        np.maximum(gap - below, lowest),
        np.minimum(gap + above, highest),
    )

    violated = (log_p < np.log(level)) & (
        np.maximum(abs(gap), abs(range_gap)) > tolerance
    )
    within = ~scatter.too_small & (gap_low >= -tolerance) & (gap_high <= tolerance)
    z_search = -ndtri(level * np.exp(-log_tests))
    detectable = scatter.threshold(z_search + _POWER_Z).max(axis=0) / totals.weight
    # γ is at least any segment's sum less what the search could have drawn by chance.
    z_lower = -ndtri(level / 2 * np.exp(-log_tests))
    chance = z_lower * np.sqrt(scatter.variance) + scatter.null_jumps * z_lower**2 / 6
    return {
        "n": totals.n.round().astype(int),
        "effective_n": scatter.effective_n,
        "predicted": predicted,
        "observed": predicted + gap,
        "gap": gap,
        "gap_low": gap_low,
        "gap_high": gap_high,
        "violation": measured.sizes.max(axis=0) / sample.total_weight,
        "p_value": np.exp(np.minimum(log_p, 0)),
        "status": np.where(violated, VIOLATED, np.where(within, WITHIN, INCONCLUSIVE)),
        "score_low": np.where(mass > 0, bins.lows[first.astype(int)], bins.lows[0]),
        "score_high": np.where(mass > 0, bins.highs[last.astype(int)], bins.highs[-1]),
        "range_gap": range_gap,
        "detectable_gap": detectable,
        "too_small": scatter.too_small,
        "_log_p": log_p,
        "_fault": (1 - 2 * side) * size,
        "_other_fault": (2 * side - 1) * measured.sizes[1 - side, at_fault[1]],
        "_sd": np.sqrt(scatter.variance),
        "_least": np.where(scatter.too_small, 0, (measured.sizes - chance).max(axis=0)),
        # The true worst range is one fixed range, so this side needs no adjustment.
        "_most": (measured.sizes + scatter.margin(ndtri(1 - level / 2))).max(axis=0),
    }
