"""Audit, fit and predict on two Dask workers that cannot hold the data."""

import os
import signal
import tempfile
import threading
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.special import expit
from sklearn.metrics import log_loss

from benchmarks._tools import parser, show, timed
from skmc import MulticalibratedClassifier, audit

PARTITION_ROWS = 500_000
SUBGROUPS = ["c0", "c1", "c2", "x0"]


def partition(seed: int, n_rows: int = PARTITION_ROWS) -> pd.DataFrame:
    """Nine columns and a score, which misses two effects; and the outcome."""
    rng = np.random.default_rng(seed)
    codes, x = (
        rng.integers(4, size=(4, n_rows)),
        rng.standard_normal((5, n_rows), np.float32),
    )
    frame = pd.DataFrame(
        {
            f"c{i}": pd.Categorical.from_codes(c, list("abcd"))
            for i, c in enumerate(codes)
        }
    )
    truth = expit(x[0] + (codes[0] == 1) * (codes[1] == 2) + 0.3 * x[1] * (x[2] > 0))
    return frame.assign(
        **{f"x{i}": column for i, column in enumerate(x)},
        score=expit(x[0]),
        y=rng.uniform(size=n_rows) < truth,
    )


def run(folder: Path, client: Client, n_in_memory: int) -> dict:
    frame = dd.read_parquet(folder)
    X, few = (
        frame.drop(columns="y"),
        dd.read_parquet(folder, columns=[*SUBGROUPS, "score", "y"]),
    )
    audited = partial(audit, few, few["y"], few["score"], subgroups=SUBGROUPS)
    report, audit_time = timed(audited)

    victim = next(iter(client.run(os.getpid).values()))
    threading.Timer(audit_time / 2, os.kill, (victim, signal.SIGKILL)).start()
    again, killed_time = timed(audited)
    client.wait_for_workers(2)
    was_killed = victim not in client.run(os.getpid).values()

    model = MulticalibratedClassifier(score_column="score", random_state=0)
    fit_time = timed(partial(model.fit, X, frame["y"]))[1]
    predict_time = timed(model.predict_proba(X)[:, 1].sum().compute)[1]
    test = partition(10**6, 10**6)
    y_test, loss = test.pop("y"), {}
    loss["test loss, score"] = log_loss(y_test, test["score"])
    loss["test loss, Dask"] = log_loss(y_test, model.predict_proba(test))
    whole = pd.concat(map(partition, range(n_in_memory)), ignore_index=True)
    model.fit(whole.drop(columns="y"), whole["y"])
    loss[f"test loss, {len(whole):,} rows in memory"] = log_loss(
        y_test, model.predict_proba(test)
    )
    return {
        "audit, s": audit_time,
        "audit with a worker killed, s": killed_time,
        "a worker died, and the audit is the same": was_killed
        and again.to_json() == report.to_json(),
        "fit, s": fit_time,
        "predict, s": predict_time,
    } | {name: f"{value:.5f}" for name, value in loss.items()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=30_000_000)
    arguments.add_argument(
        "--rows-in-memory",
        type=int,
        default=5_000_000,
        help="for the fit to compare with",
    )
    options = arguments.parse_args()
    workers = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1GB",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with tempfile.TemporaryDirectory() as folder:
        for index in range(options.rows // PARTITION_ROWS):
            partition(index).to_parquet(Path(folder) / f"{index}.parquet")
        with LocalCluster(**workers) as cluster, Client(cluster) as client:
            results = run(
                Path(folder),
                client,
                min(options.rows, options.rows_in_memory) // PARTITION_ROWS,
            )
    show(
        f"{options.rows:,} rows by 10 columns, on two workers of 1 GB",
        pd.Series(results),
    )


if __name__ == "__main__":
    main()
