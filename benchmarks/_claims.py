"""Single runs that test what reports and comparisons claim, against a known truth."""

import numpy as np
import pandas as pd
from scipy.special import expit

import skmc
from benchmarks._hard_worlds import columns, in_segment, log_normal
from benchmarks._worlds import draw, rows_of

TOLERANCE = 0.05


def bound_fails(report, X: pd.DataFrame, score: np.ndarray, gap: np.ndarray) -> bool:
    """Tell whether any ``gap_at_least`` exceeds the true gap in its range at fault."""
    table = pd.concat([report.segments, report.folded]).query("gap_at_least > 0")
    for row in table.itertuples():
        in_range = (score >= row.score_low) & (score <= row.score_high)
        truth = gap[rows_of(X, row.segment) & in_range].mean()
        if row.gap_at_least > np.sign(row.range_gap) * truth:
            return True
    return False


def gaps_below_the_tolerance(seed: int) -> dict:
    """Every true gap is 0.6 to 0.9 of the tolerance, by group and by score."""
    rng = np.random.default_rng([seed, 2])
    X, score = columns(rng, 60_000, 4), rng.uniform(0.2, 0.8, 60_000)
    size = 0.6 + 0.1 * X["c0"].cat.codes.to_numpy() + 0.1 * (score > 0.5)
    gap = TOLERANCE * size * rng.choice([-1, 1])
    y = rng.binomial(1, score + gap)
    report = skmc.audit(X, y, score, tolerance=TOLERANCE, test_against="tolerance")
    return {
        "violated, against the tolerance": report.verdict == "violated",
        "gap_at_least above a true gap": bound_fails(report, X, score, gap),
    }


def a_gap_of_all_rows(seed: int) -> dict:
    """Every true gap is 0.6 of the tolerance, and the test is against zero."""
    rng = np.random.default_rng([seed, 3])
    X, score = columns(rng, 20_000, 4), rng.uniform(0.2, 0.8, 20_000)
    y = rng.binomial(1, score + 0.6 * TOLERANCE)
    report = skmc.audit(X, y, score, tolerance=TOLERANCE)
    return {"violated, by a harmless gap of all rows": report.verdict == "violated"}


def _changes(X: pd.DataFrame, y: np.ndarray, before, after) -> bool:
    result = skmc.compare(X, y, before, after)
    return len(result.repaired) + len(result.worsened) > 0


def equal_but_for_noise(seed: int) -> dict:
    """Both predictions have a gap near the tolerance, and noise of their own."""
    rng = np.random.default_rng([seed, 4])
    X, z = columns(rng, 20_000, 4), rng.normal(size=20_000)
    y = rng.binomial(1, expit(z + 0.15 + 0.2 * in_segment(X)))
    before, after = expit(z + rng.normal(scale=0.2, size=(2, 20_000)))
    return {"a change, between equals with noise": _changes(X, y, before, after)}


def equal_but_for_sign(seed: int) -> dict:
    """One prediction is as much too high as the other is too low, group by group."""
    rng = np.random.default_rng([seed, 5])
    X, truth = columns(rng, 10_000, 4), rng.uniform(0.25, 0.75, 10_000)
    cell = 3 * X["c0"].cat.codes + X["c1"].cat.codes
    error = rng.permutation(np.linspace(-0.1, 0.1, 9))[cell]
    changed = _changes(X, rng.binomial(1, truth), truth + error, truth - error)
    return {"a change, between equals of opposite sign": changed}


def doubled_amounts(seed: int) -> dict:
    """Amounts are log-normal, and about 1,000 rows have twice or half the mean."""
    rng = np.random.default_rng([seed, 6])
    X, mean = columns(rng, 9000), rng.lognormal(0, 0.5, 9000)
    y = mean * log_normal(rng, 1.2, 9000)
    found = {}
    for factor in 2, 0.5:
        report = skmc.audit(X, y * np.where(in_segment(X), factor, 1), mean)
        found[f"log-normal amounts, {factor} × the mean"] = report.verdict == "violated"
    return found


def small_gap(seed: int) -> dict:
    trial = draw("balanced labels", np.random.default_rng([seed, 99]), 4.5)
    return {"4.5 standard errors": trial.audit().p_value < 0.05}


CLAIMS = [
    gaps_below_the_tolerance,
    a_gap_of_all_rows,
    equal_but_for_noise,
    equal_but_for_sign,
]
GAPS = [small_gap, doubled_amounts]
