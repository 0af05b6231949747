"""Audit, fit and predict on one Dask worker and on two, and with one killed."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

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


def partition(seed: int, is_hard: bool, n_rows: int = PARTITION_ROWS) -> pd.DataFrame:
    """Nine columns and a score, which misses two effects or many; and the outcome."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(4, size=(4, n_rows))
    x = rng.standard_normal((5, n_rows), np.float32)
    levels = [pd.Categorical.from_codes(c, list("abcd")) for c in codes]
    logit = x[0] + (codes[0] == 1) * (codes[1] == 2) + 0.3 * x[1] * (x[2] > 0)
    if is_hard:
        of_cell = np.random.default_rng(0).normal(0, 0.3, (4, 4, 4, 4))
        logit += of_cell[tuple(codes)] + 0.5 * np.sin(2 * x[3]) * x[4]
    return pd.DataFrame(
        {f"c{i}": column for i, column in enumerate(levels)}
        | {f"x{i}": column for i, column in enumerate(x)}
        | {"score": expit(x[0]), "y": rng.uniform(size=n_rows) < expit(logit)}
    )


def fit(frame: Any) -> MulticalibratedClassifier:
    model = MulticalibratedClassifier(score_column="score", random_state=0)
    return model.fit(frame.drop(columns="y"), frame["y"])


def audit_of(frame: Any) -> str:
    return audit(frame, frame["y"], frame["score"], subgroups=SUBGROUPS).to_json()


@contextmanager
def workers(count: int) -> Iterator[Client]:
    """Start single-threaded workers, whose kernels are loaded."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options |= {"threads_per_worker": 1, "memory_limit": "2GB"}
    with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
        few = partition(0, False, 20_000)
        for worker in client.nthreads():
            for work in fit, audit_of:
                client.submit(work, few, workers=[worker], pure=False).result()
        yield client


def with_a_death(client: Client, work: Callable, after: float) -> tuple[Any, float]:
    """Time ``work`` while a worker is killed."""
    victim = next(iter(client.run(os.getpid).values()))
    threading.Timer(after, os.kill, (victim, signal.SIGKILL)).start()
    result = timed(work)
    client.wait_for_workers(2)
    if victim in client.run(os.getpid).values():
        raise RuntimeError("The work ended before the worker was killed.")
    return result


def run(frame: dd.DataFrame, test: pd.DataFrame) -> None:
    X_test = test.drop(columns="y")
    jobs = {"audit": partial(audit_of, frame), "fit": partial(fit, frame)}
    results, seconds = {name: [] for name in jobs}, {}
    for count in 1, 2:
        with workers(count) as client:
            own = seconds[f"{count} worker(s)"] = {}
            for name, job in jobs.items():
                result, own[name] = timed(job)
                results[name].append(result)
            predicted = result.predict_proba(frame.drop(columns="y"))
            own["predict"] = timed(predicted[:, 1].sum().compute)[1]
            for name, job in jobs.items() if count == 2 else ():
                result, taken = with_a_death(client, job, own[name] / 2)
                results[name].append(result)
                seconds.setdefault("2, one killed", {})[name] = taken
    table = pd.DataFrame(seconds)
    show("Seconds", table.assign(speed_up=table.iloc[:, 0] / table.iloc[:, 1]))
    first, *others = (model.predict_proba(X_test) for model in results["fit"])
    in_memory, memory_seconds = timed(partial(fit, frame.compute()))
    losses = {
        "the score": log_loss(test["y"], test["score"]),
        "on Dask": log_loss(test["y"], first),
        "in memory": log_loss(test["y"], in_memory.predict_proba(X_test)),
    }
    show("Test loss", pd.Series(losses).map("{:.5f}".format))
    print(f"The fit in memory takes {memory_seconds:.0f} s.")
    print("The audits are all the same:", len(set(results["audit"])) == 1)
    print("The fits are all the same:", all((first == p).all() for p in others))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=10_000_000)
    arguments.add_argument(
        "--hard", action="store_true", help="add 256 small effects and a wavy one"
    )
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.rows // PARTITION_ROWS):
            partition(seed, options.hard).to_parquet(Path(folder) / f"{seed}.parquet")
        run(dd.read_parquet(folder), partition(10**6, options.hard, 10**6))


if __name__ == "__main__":
    main()
