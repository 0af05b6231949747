"""What do constraints, one chain and a rate table cost, and how fast is ONNX?"""

import numpy as np
import onnxruntime
import pandas as pd

from benchmarks._cases import Case, load_datasets, make_cases
from benchmarks._tools import geometric_mean, parser, show, timed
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


def main() -> None:
    options = parser(__doc__, with_data=True).parse_args()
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
