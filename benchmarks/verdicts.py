"""How often an audit passes true predictions, and how often it passes wrong ones."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skmc
from benchmarks._cases import encoder, load_datasets
from benchmarks._tools import parser, show

PASS = "within_tolerance"
# The rows at which true predictions pass most of the time, so that a pass is at stake.
OUTCOMES = {
    "labels": 25_000,
    "rare labels": 120_000,
    "rates": 150_000,
    "amounts": 25_000,
    "censored risks": 35_000,
}
PLACES = "group", "third", "small groups"


def draw_columns(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Draw a column whose smallest group is required, and one with small groups."""
    return pd.DataFrame(
        {
            "plan": rng.choice(list("abc"), n, p=[0.08, 0.32, 0.6]),
            "town": rng.choice(list("ABcdefghij"), n, p=[0.4] * 2 + [0.025] * 8),
        }
    )


def draw_score(outcome: str, rng: np.random.Generator, n: int) -> np.ndarray:
    normal = rng.normal(size=n)
    if outcome == "rare labels":
        return special.expit(0.4 * normal - 4)
    if outcome == "rates":
        return 0.2 * np.exp(0.4 * normal)
    if outcome == "amounts":
        return 100 * np.exp(0.4 * normal)
    return special.expit(0.6 * normal - 0.8)


def draw_outcome(outcome: str, rng: np.random.Generator, mean: np.ndarray) -> dict:
    """Return y with this mean, and the other arguments that its audit needs."""
    n = len(mean)
    if outcome == "rates":
        exposure = rng.uniform(0.1, 1, n)
        return {"y": rng.poisson(mean * exposure), "exposure": exposure}
    if outcome == "amounts":
        return {"y": rng.gamma(2, mean / 2)}
    if outcome == "censored risks":
        onset, leaves = rng.exponential(-1 / np.log1p(-mean)), rng.uniform(0, 3, n)
        y = pd.DataFrame({"event": onset <= leaves, "time": np.minimum(onset, leaves)})
        return {"y": y, "horizon": 1.0}
    return {"y": rng.random(n) < mean}


def direction(place: str, X: pd.DataFrame, score: np.ndarray) -> np.ndarray:
    """Return +1 or −1 for the rows whose predictions are off, and 0 for the others."""
    if place == "group":
        return -1.0 * (X["plan"] == "a").to_numpy()
    if place == "third":
        return 1.0 * (score > np.quantile(score, 2 / 3))
    # The gaps of the small groups cancel, so that only their squares show.
    is_low, is_high = X["town"].isin(list("cdef")), X["town"].isin(list("ghij"))
    return is_low.to_numpy(float) - is_high.to_numpy(float)


def run(outcome: str, place: str, gap: float, n: int, seed: int) -> skmc.AuditReport:
    """Audit n rows whose predictions are off by ``gap`` in one place."""
    rng = np.random.default_rng([seed, n])
    X, score = draw_columns(rng, n), draw_score(outcome, rng, n)
    mean = np.maximum(score + gap * direction(place, X, score), 1e-6)
    return skmc.audit(X, y_pred=score, n_jobs=1, **draw_outcome(outcome, rng, mean))


def false_pass(outcome: str, place: str, gap: float, seed: int) -> dict:
    report = run(outcome, place, gap, OUTCOMES[outcome], seed)
    return {
        "passes": report.verdict == PASS,
        "gap_at_most too low": report.gap_at_most < gap,
    }


def false_passes(outcome: str, place: str, n_runs: int) -> pd.Series:
    """Return how often predictions pass that are off by 1.1 tolerances."""
    gap = 0.0
    for _ in range(2):  # the automatic tolerance moves a little with the gap
        gap = 1.1 * run(outcome, place, gap, 500_000, 0).tolerance
    return rate(partial(false_pass, outcome, place, gap), n_runs)


def pass_at_rows_needed(outcome: str, seed: int) -> dict:
    """Audit a tenth of the usual rows, and then as many as that audit asks for."""
    n_rows = run(outcome, "group", 0, OUTCOMES[outcome] // 10, seed).rows_needed
    verdict = run(outcome, "group", 0, n_rows, seed).verdict
    return {"rows_needed": n_rows, "passes": verdict == PASS}


def true_pass(X: pd.DataFrame, score: np.ndarray, seed: int) -> dict:
    """Audit outcomes that were drawn from the score, on rows drawn from X."""
    rng = np.random.default_rng(seed)

    def report_on(n: int) -> skmc.AuditReport:
        rows = rng.integers(len(X), size=n)
        y = rng.random(n) < score[rows]
        return skmc.audit(X.iloc[rows], y, score[rows], subgroups=list(X), n_jobs=1)

    sizes = {"20,000": 20_000, "50,000": 50_000}
    sizes["rows_needed"] = report_on(3000).rows_needed
    return {name: report_on(n).verdict == PASS for name, n in sizes.items()}


def true_passes(folder: Path | None, only: list[str] | None, n: int) -> pd.DataFrame:
    """Return the pass rates on each binary set whose rarer class has 10% or more."""
    rows = {}
    for data in load_datasets(folder, only):
        if data.task != "binary" or not 0.1 <= data.y.mean() <= 0.9:
            continue
        data = data.split([min(20_000 / len(data.y), 1)], 0)[0]
        model = make_pipeline(encoder(), LogisticRegression(max_iter=1000))
        score = model.fit(data.X, data.y).predict_proba(data.X)[:, 1]
        X = data.X[data.subgroups[:4]]
        rows[data.name] = rate(partial(true_pass, X, score), n)
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table


def rate(one_run: partial, n_runs: int) -> pd.Series:
    """Return the mean of each of a run's results, over seeds."""
    seeds = range(1, n_runs + 1)
    return pd.DataFrame(Parallel(-1)(map(delayed(one_run), seeds))).mean()


def main() -> None:
    arguments = parser(__doc__, with_data=True)
    arguments.add_argument("--runs", type=int, default=200, help="runs of each case")
    arguments.add_argument("--part", choices=["true", "false", "rows"])
    options = arguments.parse_args()
    n = options.runs
    if options.part in (None, "true"):
        table = true_passes(options.data, options.only, n // 4)
        show("Passes of true predictions, by the number of rows", table)
    if options.part in (None, "false"):
        rows = {(o, p): false_passes(o, p, n) for o in OUTCOMES for p in PLACES}
        show("Predictions that are off by 1.1 tolerances", pd.DataFrame(rows).T)
    if options.part in (None, "rows"):
        rows = {o: rate(partial(pass_at_rows_needed, o), n) for o in OUTCOMES}
        show("True predictions, at rows_needed", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
