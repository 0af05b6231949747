"""What do constraints, one chain and a rate table cost, and how fast are exports?"""

import multiprocessing
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import duckdb
import numpy as np
import onnxruntime
import pandas as pd

from benchmarks._cases import Case, load_datasets, make_cases
from benchmarks._tools import geometric_mean, parser, show, timed
from benchmarks.scale import measured
from skmc import MulticalibratedClassifier, MulticalibratedRegressor, export

VARIANTS = {
    "default": {},
    "monotonic_score": {"monotonic_score": True},
    "one chain": {"ensemble": False},
    "rate table": {"auditors": "offsets"},
}
BATCH_ROWS = 200_000
# Under this share of the loss, a gain is mostly noise, and so is a share of it.
LEAST_GAIN = 0.002


def fitted(case: Case, **options):
    data = case.repair
    options |= {"score_column": "score", "random_state": 0}
    if data.has_classes:
        model = MulticalibratedClassifier(**options)
    else:
        loss = "poisson" if data.task == "count" else "squared_error"
        model = MulticalibratedRegressor(loss=loss, **options)
    return model.fit(data.X.assign(score=case.repair_score), data.y, data.weight)


def predict(model, X: pd.DataFrame) -> np.ndarray:
    return getattr(model, "predict_proba", model.predict)(X)


def one_row_in_onnx(model, X: pd.DataFrame) -> dict[str, float]:
    """Return the milliseconds for one row, in onnxruntime and in Python."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    exported = export.to_onnx(model).SerializeToString()
    session = onnxruntime.InferenceSession(exported, settings)
    columns = {}
    for each in session.get_inputs():
        cells = X[each.name]
        if each.type == "tensor(string)":
            cells = cells.astype(object).fillna("").map(str).astype(object)
        columns[each.name] = cells.to_numpy(object if cells.dtype == object else float)
    rows = [{n: c[at, None, None] for n, c in columns.items()} for at in range(200)]
    found, seconds = timed(lambda: [session.run(None, row)[0] for row in rows], 5)
    expected = predict(model, X[:200]).reshape(200, -1)
    return {
        "onnx, ms": seconds / 200 * 1000,
        "python, ms": timed(lambda: predict(model, X[:1]), 50)[1] * 1000,
        "onnx, error": np.abs(np.vstack(found) - expected).max(),
    }


def measure(case: Case) -> dict[str, float]:
    X = case.test.X.assign(score=case.test_score)
    batch = X.sample(BATCH_ROWS, replace=True, random_state=0)
    base = case.test.loss(case.test_score)
    found = {}
    for name, options in VARIANTS.items():
        model = fitted(case, **options)
        found[name] = 1 - case.test.loss(predict(model, X)) / base
        found[f"{name}, s"] = timed(lambda m=model: predict(m, batch), 3)[1]
        if not options:
            found |= one_row_in_onnx(model, X)
        if name == "rate table":
            found["rate table, rows"] = len(export.to_table(model))
    return found


def growing_jobs() -> Iterator[tuple[str, MulticalibratedRegressor, pd.DataFrame]]:
    """Yield a name, a small repair and the rows to score, as each part of it grows."""
    rng = np.random.default_rng(0)

    def repair(X: pd.DataFrame, effect: np.ndarray) -> MulticalibratedRegressor:
        options = {"score_column": "x0", "cv": 2, "max_rounds": 1, "random_state": 0}
        return MulticalibratedRegressor(**options).fit(X, rng.normal(X["x0"] + effect))

    for n_columns in 20, 60, 200:
        X = pd.DataFrame(rng.normal(size=(1500, n_columns))).add_prefix("x")
        yield f"{n_columns} columns", repair(X, np.sign(X["x1"])), X[:20]
    for n_ids in 10_000, 100_000:
        ids = rng.permutation(6 * n_ids) % n_ids
        X = pd.DataFrame({"x0": rng.normal(size=len(ids)), "a": map("k{}".format, ids)})
        yield f"{n_ids:,} ids", repair(X, rng.normal(size=n_ids)[ids]), X[:5000]
    a, b = rng.integers(16, size=(2, 12_000))
    X = pd.DataFrame({"a": a, "b": b}).map("k{}".format)
    X["x0"] = rng.normal(size=len(X))
    model = repair(X, np.sin(a) * np.cos(b))
    yield "known categories", model, X[:5000]
    yield "unseen categories", model, X[:5000].assign(a="new", b="new")


def run_export(engine: str, exported, X: pd.DataFrame) -> np.ndarray:
    """Load an export in its engine, with one thread, and return its predictions."""
    if engine == "onnx":
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(exported.SerializeToString(), settings)
        return session.run(None, {name: X[[name]].to_numpy() for name in X})[0][:, 0]
    if engine == "duckdb":
        database = duckdb.connect(config={"threads": 1})
        database.execute("SET enable_progress_bar = false").register("t", X)
    else:
        database = sqlite3.connect(":memory:")
        X.to_sql("t", database, index=False)
    return np.array([row[-1] for row in database.execute(exported).fetchall()])


def cost_of_run(engine: str, exported, X: pd.DataFrame) -> tuple:
    """Return an export's predictions, their CPU seconds, and their peak MB."""
    start = time.process_time()
    found, _, megabytes = measured(lambda: run_export(engine, exported, X))
    return found, time.process_time() - start, megabytes


def growth() -> pd.DataFrame:
    """Measure each job in each engine, in a new process so that no memory is reused."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.scale", "duckdb", "onnxruntime"])
    rows = {}
    for name, model, X in growing_jobs():
        for engine in "sqlite", "duckdb", "onnx":
            start = time.process_time()
            if engine == "onnx":
                exported = export.to_onnx(model)
            else:
                exported = export.to_sql(model, "t", dialect=engine)
            writing = time.process_time() - start
            with ProcessPoolExecutor(1, context) as pool:
                found, *cost = pool.submit(cost_of_run, engine, exported, X).result()
            rows[name, engine] = writing, *cost, abs(found - model.predict(X)).max()
    return pd.DataFrame(rows, ["write, s", "run, s", "run, MB", "error"]).T


def main() -> None:
    arguments = parser(__doc__, with_data=True)
    arguments.add_argument("--part", choices=["repairs", "growth"], default="repairs")
    options = arguments.parse_args()
    if options.part == "growth":
        show("CPU seconds and peak memory of exports", growth())
        return
    rows = {
        (data.name, case.base): measure(case)
        for data in load_datasets(options.data, options.only)
        if data.task != "multiclass"
        for case in make_cases(data, seed=0)
    }
    table = pd.DataFrame(rows).T
    show(
        "Gain in test loss, as a share of the base model's, and seconds a batch", table
    )
    gains = table.loc[table["default"] > LEAST_GAIN, list(VARIANTS)]
    show("Share of the default's gain", gains.div(gains["default"], axis=0).describe())
    speed = (table["default, s"] / table["one chain, s"])[gains.index]
    show("One row of a default repair", table.filter(regex="ms|error").describe())
    print(f"\nOne chain predicts {geometric_mean(speed):.2f} times as fast.")


if __name__ == "__main__":
    main()
