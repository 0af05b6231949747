"""What was special about the last days of a fit does not reach later days."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession

import skmc

pytestmark = pytest.mark.usefixtures("brief_auditors")

FORMS = {
    "when": lambda day: pd.Timestamp("2024-02-01") + pd.to_timedelta(day, "D"),
    "written": lambda day: FORMS["when"](day).strftime("%Y%m%d").astype(int),
    "day": lambda day: day,
}


def sales(name):
    """Return 30 days of rows, with a shock each; that of day 19 is large."""
    rng = np.random.default_rng(0)
    day = rng.integers(30, size=6000)
    shocks = rng.normal(0, 0.5, 30)
    shocks[19] = 3
    X = pd.DataFrame({name: FORMS[name](day), "shop": rng.choice(["a", "b"], 6000)})
    X["forecast"] = rng.normal(10, 2, 6000)
    mean = (X["forecast"] + shocks[day] + (X["shop"] == "a")).to_numpy()
    return X, rng.normal(mean, 2), mean, day


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("when", {}),
        ("written", {"auditors": "segments"}),
        ("day", {"monotonic_score": True}),
        ("when", {"repair_groups": ["when"]}),
    ],
)
def test_later_rows_get_the_repair_without_the_date(name, options, tmp_path):
    X, y, mean, day = sales(name)
    model = skmc.MulticalibratedRegressor(
        score_column="forecast", random_state=0, **options
    )
    skmc.save(model.fit(X[day < 20], y[day < 20]), tmp_path / "repair")
    found = skmc.load(tmp_path / "repair").predict(X)
    assert abs((found - mean)[day == 19].mean()) < 1

    X = X.drop(columns=name)
    without = model.set_params(repair_groups=None).fit(X[day < 20], y[day < 20])
    assert_allclose(found[day >= 20], without.predict(X[day >= 20]), atol=0.15)


@pytest.mark.parametrize("name", ["when", "day"])
def test_a_network_reads_later_days_as_a_typical_one(name):
    X, y, mean, day = sales(name)
    model = skmc.SizeRegularizedMLP(sizes=[1], random_state=0, audit_fraction=0)
    errors = model.fit(X[day < 20], y[day < 20]).predict(X) - mean
    assert abs(errors[day == 19].mean()) < 1.2
    assert abs(errors[day >= 20].mean()) < 0.5


def test_exports_stop_at_the_last_day_too():
    X, y, _, day = sales("day")
    X["day"] = X["day"].astype(float)
    repair = skmc.MulticalibratedRegressor(
        score_column="forecast", auditors="segments", random_state=0
    )
    network = skmc.SizeRegularizedMLP(sizes=[1], max_epochs=3, random_state=0)
    inputs = {name: X[[name]].to_numpy() for name in X}
    for model in repair, network:
        model.fit(X[day < 20], y[day < 20])
        session = InferenceSession(skmc.export.to_onnx(model).SerializeToString())
        assert_allclose(session.run(None, inputs)[0][:, 0], model.predict(X), 1e-5)
    with closing(sqlite3.connect(":memory:")) as database:
        X[:200].to_sql("sales", database, index=False)
        query = skmc.export.to_sql(repair, "sales", dialect="sqlite")
        found = pd.read_sql(query, database).sort_values("forecast")
    assert_allclose(found["repaired"], repair.predict(found[list(X)]))
    table = skmc.export.to_table(repair)
    assert set(table.loc[table["kind"] == "skip", "condition"]) == {"day ≥ 19.5"}
