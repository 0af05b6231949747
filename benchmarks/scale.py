"""Time and memory on large generated data."""

import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import psutil
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from benchmarks._tools import parser, show, timed
from skmc import MulticalibratedClassifier, audit
from skmc.auditors._boosted_trees import Trees


def measured(work: Callable) -> tuple[object, float, float]:
    """Return the result, its seconds, and its peak memory in MB above the start."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    result, seconds = timed(work)
    done.set()
    watcher.join()
    return result, seconds, (max(sizes) - sizes[0]) / 1e6


def audit_rows(n_rows: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(6, n_rows), dtype=np.int8)
    X = pd.DataFrame(
        {
            f"c{i}": pd.Categorical.from_codes(c, list("abc"))
            for i, c in enumerate(codes)
        }
    )
    score = rng.uniform(0.1, 0.9, n_rows)
    return X, (rng.uniform(size=n_rows) < score).astype(int), score


def audit_cost(n_rows: int) -> dict:
    audit(*audit_rows(5000))
    work = partial(audit, *audit_rows(n_rows), max_depth=3)
    memory = measured(work)[2]
    report, seconds = timed(work, 3)
    return {"segments": report.n_segments, "seconds": seconds, "MB": memory}


def mcgrad_audit_cost(n_rows: int) -> dict:
    from benchmarks._peers import mcgrad_error

    rows = audit_rows(n_rows)
    sigmas, seconds, memory = measured(lambda: mcgrad_error(*rows).segments_ecce_sigma)
    return {"segments": len(sigmas), "seconds": seconds, "MB": memory}


def fit_cost(n_rows: int, n_steps: int | None = None) -> dict:
    """Time a default fit, or one round of just so many steps."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 20))
    y = rng.uniform(size=n_rows) < expit(
        X[:, 0] + (X[:, 1] > 0) * (X[:, 2] > 0) - 0.5 * (X[:, 3] > 1)
    )
    frozen = FrozenEstimator(LogisticRegression().fit(X[:10_000], y[:10_000]))
    model = MulticalibratedClassifier(frozen, random_state=0).fit(
        X[:10_000], y[:10_000]
    )
    if n_steps:  # this process ends with the fit
        model.max_rounds, Trees.max_steps, Trees.patience = 1, n_steps, n_steps + 1
    _, seconds, memory = measured(partial(model.fit, X, y))
    rounds = [
        stage for stage in model._repair.chains[0] if hasattr(stage, "corrections")
    ]
    n_trees = sum(len(stage.corrections[0].values) for stage in rounds)
    return {
        "seconds": seconds,
        "trees kept": n_trees,
        "MB": memory,
    }


def alone(function: Callable, n_rows: int) -> dict:
    """Run in a new process, where no freed memory hides what is used."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, n_rows).result()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=[10**5, 10**6, 10**7])
    sizes = arguments.parse_args().rows
    audits = {("skmc", n): alone(audit_cost, n) for n in sizes}
    audits["MCGrad", 10**6] = alone(mcgrad_audit_cost, 10**6)
    show("An audit of 6 three-level columns, to depth 3", pd.DataFrame(audits).T)
    for name, n_steps in ("A default fit", None), ("A fit of 46 trees", 7):
        costs = {n: alone(partial(fit_cost, n_steps=n_steps), n) for n in sizes}
        show(f"{name}: 20 columns, and a frozen model", pd.DataFrame(costs).T)


if __name__ == "__main__":
    main()
