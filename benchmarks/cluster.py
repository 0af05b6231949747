"""Audit, fit and predict on Dask: on one worker and on two, and with one killed.

    python -m benchmarks.cluster [--rows N] [--hard | --shops] [--part fit gain graph]

The part "gain" only fits, on two workers, and so suits rows that memory cannot hold.
"""

import os
import resource
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.special import expit

from benchmarks._tools import parser, show, timed
from skmc import MulticalibratedClassifier, audit
from skmc._frames._partitions import align_partitions

PARTITION_ROWS = 500_000
SUBGROUPS = ["c0", "c1", "c2", "x0"]


def partition(seed: int, kind: str, n_rows: int = PARTITION_ROWS) -> pd.DataFrame:
    """Nine columns, a score that misses some effects, the outcome and its true chance.

    "plain" misses two effects, and "hard" 256 small ones and a wavy one too. In
    "shops", the score is right but for 20 of 200 shops, whose logit is 0.08 off.
    """
    rng = np.random.default_rng(seed)
    codes = rng.integers(4, size=(4, n_rows))
    x = rng.standard_normal((5, n_rows), np.float32)
    columns = {
        f"c{i}": pd.Categorical.from_codes(c, [*"abcd"]) for i, c in enumerate(codes)
    }
    logit = x[0] + (codes[0] == 1) * (codes[1] == 2) + 0.3 * x[1] * (x[2] > 0)
    if kind == "hard":
        of_cell = np.random.default_rng(0).normal(0, 0.3, (4, 4, 4, 4))
        logit += of_cell[tuple(codes)] + 0.5 * np.sin(2 * x[3]) * x[4]
    if kind == "shops":
        shop = rng.integers(200, size=n_rows)
        columns["c3"] = pd.Categorical.from_codes(shop, [f"s{i}" for i in range(200)])
        logit = x[0] + 0.08 * (shop < 20) * (-1) ** shop
    columns |= {f"x{i}": column for i, column in enumerate(x)} | {"score": expit(x[0])}
    truth = expit(logit)
    return pd.DataFrame(
        columns | {"y": rng.uniform(size=n_rows) < truth, "truth": truth}
    )


def share_of_gain(model: Any, test: pd.DataFrame) -> float:
    """Return the share of the possible drop in expected log loss that a model gets."""
    truth = test["truth"].to_numpy(float)
    before, after, best = (
        -np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p))
        for p in (test["score"].to_numpy(float), model.predict_proba(test)[:, 1], truth)
    )
    return (before - after) / (before - best)


def fit(frame: Any) -> MulticalibratedClassifier:
    model = MulticalibratedClassifier(score_column="score", random_state=0)
    return model.fit(frame.drop(columns="y"), frame["y"])


def audit_of(frame: Any) -> str:
    report = audit(frame, frame["y"], frame["score"], subgroups=SUBGROUPS)
    return report.segments.to_json()


@contextmanager
def workers(count: int) -> Iterator[Client]:
    """Start single-threaded workers, whose kernels are loaded."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options |= {"threads_per_worker": 1, "memory_limit": "2GB"}
    with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
        few = partition(0, "plain", 20_000).drop(columns="truth")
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


def fits(frame: dd.DataFrame, test: pd.DataFrame) -> None:
    jobs = {"audit": partial(audit_of, frame), "fit": partial(fit, frame)}
    results, seconds = {name: [] for name in jobs}, {}
    for count in 1, 2:
        with workers(count) as client:
            own = seconds[f"{count} worker(s)"] = {}
            for name, job in jobs.items():
                result, own[name] = timed(job)
                results[name].append(result)
                print(f"{name} on {count} worker(s): {own[name]:.1f} s", flush=True)
            predicted = result.predict_proba(frame.drop(columns="y"))
            own["predict"] = timed(predicted[:, 1].sum().compute)[1]
            for name, job in jobs.items() if count == 2 else ():
                result, taken = with_a_death(client, job, own[name] / 2)
                results[name].append(result)
                seconds.setdefault("2, one killed", {})[name] = taken
    table = pd.DataFrame(seconds)
    show("Seconds", table.assign(speed_up=table.iloc[:, 0] / table.iloc[:, 1]))
    first, *others = (model.predict_proba(test) for model in results["fit"])
    in_memory, memory_seconds = timed(partial(fit, frame.compute()))
    gains = {"on Dask": results["fit"][0], "in memory": in_memory}
    gains = {name: share_of_gain(model, test) for name, model in gains.items()}
    show("Share of the possible gain", pd.Series(gains).map("{:.4f}".format))
    print(f"The fit in memory takes {memory_seconds:.0f} s.")
    print("The audits are all the same:", len(set(results["audit"])) == 1)
    print("The fits are all the same:", all((first == p).all() for p in others))


def gain(frame: dd.DataFrame, test: pd.DataFrame) -> None:
    with workers(2) as client:
        model, seconds = timed(partial(fit, frame))
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    n_trees = sum(stage.cost for stage in model._repair.chains[0])
    print(f"{seconds:.0f} s for {model.n_rounds_} round(s) and {n_trees} trees.")
    print(f"Peak memory of a worker: {max(peaks.values()) / 1e6:.2f} GB.")
    print(f"Share of the possible gain: {share_of_gain(model, test):.4f}")


def graph(kind: str) -> None:
    """Time a fit's and an audit's graphs: built and optimised, but not run."""

    class Built(Exception):
        pass

    def stop(graph: Any, keys: Any, **options: Any) -> None:
        raise Built

    def build(n_partitions: int, groups: str | None) -> None:
        read = partial(partition, kind=kind, n_rows=10)
        frame = dd.from_map(read, range(n_partitions), meta=read(0))
        rows = align_partitions({"X": frame})
        if groups:
            rows = rows.regroup(None, None)
        else:
            rows = rows.map_numbered(None).joined(2, None)
        with dask.config.set(scheduler=stop), suppress(Built):
            rows.sum(len)

    build(10, None)
    seconds = {
        job: {
            n: min(timed(partial(build, n, groups))[1] for _ in range(3))
            for n in (500, 2000)
        }
        for job, groups in (("a pass of a fit", None), ("a shuffle by groups", "c0"))
    }
    table = pd.DataFrame(seconds).T
    show("Seconds by partitions", table.assign(ratio=table[2000] / table[500]))
    with workers(2):
        empty = dd.from_map(pd.DataFrame, [{}] * 2000, meta=pd.DataFrame())
        kept = align_partitions({"X": empty}).persist()
        _, seconds = timed(partial(kept.sum, len), 3)
    print(f"Scheduling a pass over 2,000 partitions takes {seconds:.1f} s.")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=4_000_000)
    for kind in "hard", "shops":
        arguments.add_argument(
            f"--{kind}", action="store_const", const=kind, dest="kind"
        )
    arguments.add_argument("--part", nargs="+", default=["fit", "graph"])
    options = arguments.parse_args()
    kind = options.kind or "plain"
    if "graph" in options.part:
        graph(kind)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.rows // PARTITION_ROWS):
            rows = partition(seed, kind).drop(columns="truth")
            rows.to_parquet(Path(folder) / f"{seed}.parquet")
        for name, part in ("fit", fits), ("gain", gain):
            if name in options.part:
                part(dd.read_parquet(folder), partition(10**6, kind, 10**6))


if __name__ == "__main__":
    main()
