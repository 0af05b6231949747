"""The monitor: false alarms, delay against an oracle, cost, and football."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import skmc
from benchmarks._tools import parser, show, timed

WORLDS = (
    *("balanced labels", "rare labels", "labels sampled by outcome", "counts"),
    *("overdispersed counts", "counts of shape 0.2", "amounts"),
)
N_QUIET, N_BATCHES, BATCH_ROWS, GAP = 50, 200, 500, 0.1


def columns(rng, n_rows: int, n_columns: int = 4, n_levels: int = 4) -> pd.DataFrame:
    """With the defaults, there are 113 segments of up to two columns."""
    codes = rng.integers(n_levels, size=(n_rows, n_columns))
    return pd.DataFrame(codes, columns=list("abcdef"[:n_columns]))


def true_rows(world: str, rng, n_rows: int) -> tuple:
    """Return X, y, true predictions, and any other arguments of ``update``."""
    X, p = columns(rng, n_rows), rng.uniform(0.2, 0.8, n_rows)
    if world == "amounts":
        return X, 100 * rng.beta(p / 5, 2 - p / 5), 10 * p, {}
    if world == "labels sampled by outcome":  # one in 4 non-events is kept
        p = p / 4
        y = rng.random(n_rows) < p / (p + (1 - p) / 4)
        return X, y, p, {"sample_weight": np.where(y, 1, 4)}
    if "labels" in world:
        p = p / 50 if world == "rare labels" else p
        return X, rng.random(n_rows) < p, p, {}
    exposure = rng.uniform(0.1, 2, n_rows)
    frailty = rng.exponential(size=n_rows) if "over" in world else 1
    if "shape" in world:
        p, frailty = 5 * p, rng.gamma(0.2, 5, n_rows)
    return X, rng.poisson(p * exposure * frailty), p, {"exposure": exposure}


def monitor_alarms(world: str, seed: int) -> bool:
    rng = np.random.default_rng(seed)
    monitor = skmc.Monitor(
        tolerance=0,
        outcome="count" if "counts" in world else "auto",
        bounds=(0, 100) if world == "amounts" else None,
    )
    for _ in range(N_BATCHES):
        *rows, others = true_rows(world, rng, 200)
        monitor.update(*rows, **others)
    return monitor.alarm_


def audits_alarm(world: str, seed: int) -> bool:
    """Audit each batch as it comes, as a team without a monitor would."""
    rng = np.random.default_rng(seed)
    audit = partial(skmc.audit, tolerance=0, max_depth=2)
    batches = (true_rows(world, rng, 200) for _ in range(N_BATCHES))
    return any(audit(*rows, **e).verdict == "violated" for *rows, e in batches)


def false_alarms(n_runs: int) -> pd.DataFrame:
    def share(alarms, world):
        return np.mean(Parallel(2)(delayed(alarms)(world, s) for s in range(n_runs)))

    ways = {"monitor": monitor_alarms, "an audit of each batch": audits_alarm}
    return pd.DataFrame({k: {w: share(f, w) for w in WORLDS} for k, f in ways.items()})


def likelihood_ratios(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    return np.log(np.where(y, (p + GAP) / p, (1 - p - GAP) / (1 - p)))


def cusum(ratios: np.ndarray) -> np.ndarray:
    """Page's statistic after each row."""
    sums = np.cumsum(ratios)
    return sums - np.minimum.accumulate(np.minimum(sums, 0))


def cusum_threshold() -> float:
    """Return the threshold with 5% false alarms, for a look after each batch."""
    rng, peaks = np.random.default_rng(0), []
    for _ in range(4000):
        ends = np.cumsum(rng.binomial(BATCH_ROWS, 1 / 16, N_BATCHES))
        p = rng.uniform(0.2, 0.8, ends[-1])
        peaks.append(
            cusum(likelihood_ratios(rng.random(len(p)) < p, p))[ends - 1].max()
        )
    return float(np.quantile(peaks, 0.95))


def delays(threshold: float, seed: int, n_quiet: int = N_QUIET) -> dict:
    """Count the rows, from the fault on, until the monitor and the oracle alarm."""
    rng, monitor = np.random.default_rng(seed), skmc.Monitor(tolerance=0)
    ratios, found = [], {}
    for number in range(1 - n_quiet, N_BATCHES):
        X, p = columns(rng, BATCH_ROWS), rng.uniform(0.2, 0.8, BATCH_ROWS)
        inside = ((X["a"] == 1) & (X["b"] == 2)).to_numpy()
        y = rng.random(BATCH_ROWS) < p + GAP * inside * (number > 0)
        ratios += likelihood_ratios(y[inside], p[inside]).tolist()
        if number > 0 and cusum(np.array(ratios))[-1] > threshold:
            found.setdefault("oracle", number * BATCH_ROWS)
        if "monitor" not in found and monitor.update(X, y, p, batch=number).alarm_:
            first = monitor.report().segments.iloc[0]
            found["monitor"] = number * BATCH_ROWS
            found["named"] = first["segment"] == "a = 1 and b = 2"
            found["start, batches off"] = abs(int(first["since"]) - 1)
        if {"monitor", "oracle"} <= found.keys():
            break
    return found


def delay_table(n_runs: int) -> pd.DataFrame:
    run, table = partial(delays, cusum_threshold()), {}
    for n_quiet in 0, N_QUIET:
        runs = pd.DataFrame(
            Parallel(2)(delayed(run)(s, n_quiet) for s in range(n_runs))
        )
        row = runs.median().to_dict() | {"named": runs["named"].mean()}
        table[f"{n_quiet} quiet batches"] = row | {
            "ratio": row["monitor"] / row["oracle"]
        }
    return pd.DataFrame(table).T


def costs() -> pd.Series:
    rng = np.random.default_rng(0)

    def rows(n_rows):
        p = rng.uniform(0.2, 0.8, n_rows)
        return columns(rng, n_rows, 6, 3), rng.random(n_rows) < p, p

    monitor, batches = (
        skmc.Monitor().update(*rows(1000)),
        [rows(100_000) for _ in range(9)],
    )
    skmc.audit(*batches[0])
    fresh = iter(batches)
    found = {
        "update of 100,000 rows, s": timed(lambda: monitor.update(*next(fresh)), 9)[1],
        "audit of them, s": timed(lambda: skmc.audit(*batches[0]), 9)[1],
        "audit to depth 2, s": timed(lambda: skmc.audit(*batches[0], max_depth=2), 9)[
            1
        ],
    }
    for n_batches in 100, 1000, 10_000:
        while monitor.n_batches_ < n_batches:
            monitor.update(*rows(50))
        found[f"kB after {n_batches:,} batches"] = len(pickle.dumps(monitor)) / 1000
    return pd.Series(found)


def football(folder: Path) -> None:
    games = pd.read_parquet(folder / "nfl_elo.parquet")
    for tolerance in "auto", 0:
        monitor = skmc.Monitor(["neutral", "playoff", "home"], tolerance=tolerance)
        for season, rows in games.groupby("season"):
            monitor.update(rows, rows["target"], rows["score"], batch=season)
        report = monitor.report()
        print(f"\ntolerance={tolerance!r}\n{report}")
        show("The leading segments", report.segments.head(4))
    gaps = (games["target"] - games["score"]).groupby(games["season"].clip(2018))
    show("The gap up to 2018, and after", gaps.agg(["mean", "sem"]))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--data", type=Path, help="a folder with nfl_elo.parquet")
    arguments.add_argument("--part", choices=["alarms", "delay", "cost", "football"])
    options = arguments.parse_args()
    if options.part in (None, "alarms"):
        show("Runs with a false alarm, of 200", false_alarms(200))
    if options.part in (None, "delay"):
        show("Rows until an alarm: medians of 100 runs", delay_table(100))
    if options.part in (None, "cost"):
        show("Time and size, with 154 segments", costs())
    if options.part in (None, "football") and options.data:
        football(options.data)


if __name__ == "__main__":
    main()
