from pathlib import Path

import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from skmc import MulticalibratedRegressor, export, load, save
from tests.export.conftest import in_duckdb, in_sqlite

FIT = "fit rows.csv --label outcome --score score -o repair.skmc"


@pytest.fixture
def rows(table, skmc):
    table = table.drop(columns="code").rename(columns={"sex": "=sex"})
    table.to_csv("rows.csv", index=False)
    flags = "--auditors segments --monotonic-score --monotonic-cst AGE=-1 --no-ensemble"
    assert skmc(f"{FIT} {flags}")[0] == 0
    return table[load("repair.skmc").feature_names_in_]


def test_the_flags_reach_the_repair(rows):
    model = load("repair.skmc")
    assert (model.auditors, model.monotonic_cst) == ("segments", {"age": -1})
    assert model.monotonic_score and not model.ensemble


def test_each_form_is_written(rows, skmc):
    model = load("repair.skmc")
    expected = model.predict_proba(rows)[:, 1]
    query = skmc("export repair.skmc --to sql")[1]
    assert_allclose(in_duckdb(query, rows, "scores").repaired, expected)
    skmc("export repair.skmc --to sql --table t --dialect sqlite --name p -o q.sql")
    assert_allclose(in_sqlite(Path("q.sql").read_text("utf-8"), rows, "t").p, expected)
    skmc("export repair.skmc --to onnx -o repair.onnx")
    assert onnx.load("repair.onnx") == export.to_onnx(model)
    skmc("export repair.skmc --to table -o table.csv")
    written = pd.read_csv("table.csv")
    assert_allclose(written.offset, export.to_table(model).offset)
    assert "'=sex = male" in {*written.condition}


def test_a_file_that_wrapped_a_model_takes_its_score(table, skmc):
    X = table[["age"]]
    model = MulticalibratedRegressor(Ridge(), cv=2, max_rounds=1)
    save(model.fit(X, table.age**2 + table.outcome), "wrapped.skmc")
    query = skmc("export wrapped.skmc --to sql --score-name p")[1]
    found = in_duckdb(query, X.assign(p=model.estimator_.predict(X)), "scores")
    assert_allclose(found.repaired, model.predict(X))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--to onnx", "Name its file with -o"),
        ("--to table --dialect sqlite", "--dialect has no effect"),
        ("--to table -o table.xlsx", "written as CSV"),
        ("--to sql -o repair.skmc", "would change the input"),
    ],
)
def test_wrong_flags_are_named(flags, message, rows, skmc):
    code, _, error = skmc(f"export repair.skmc {flags}")
    assert code == 2 and message in error


def test_a_missing_extra_is_named(rows, skmc, monkeypatch):
    monkeypatch.setattr("skmc.export._exports.find_spec", lambda name: None)
    code, _, error = skmc("export repair.skmc --to onnx -o repair.onnx")
    assert code == 2 and error.endswith("pip install onnx\n")
    assert not Path("repair.onnx").exists()
