"""The query is right whatever the table's types, collations and names are."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from skmc import MulticalibratedClassifier, MulticalibratedRegressor
from skmc.export import to_sql


class Database:
    """A connection, with a table of an id, a score and a column ``kind``."""

    def __init__(self, dialect, connection):
        self.dialect, self.execute = dialect, connection.execute

    def fill(self, column_type, literals, scores=None):
        self.execute(f"CREATE TEMP TABLE t (id int, score float8, kind {column_type})")
        for at, value in enumerate(literals):
            score = scores[at] if scores else 0.5
            self.execute(f"INSERT INTO t VALUES ({at}, {score}, {value})")

    def read(self, query="SELECT kind FROM t"):
        return [row[0] for row in self.execute(f"{query} ORDER BY id").fetchall()]

    def repaired(self, model):
        query = to_sql(model, "t", dialect=self.dialect)
        return np.array(self.read(f"SELECT repaired FROM ({query}) AS q"), float)


POSTGRES = pytest.param("postgres", marks=pytest.mark.slow)


@pytest.fixture(params=["duckdb", "sqlite", POSTGRES])
def database(request):
    if request.param == "postgres":
        address = request.getfixturevalue("postgres")
        connection = psycopg.connect(**address, options="-c jit=off")
    else:
        connection = {"duckdb": duckdb, "sqlite": sqlite3}[request.param].connect(
            ":memory:"
        )
    with closing(connection):
        yield Database(request.param, connection)


only_postgres = pytest.mark.parametrize("database", [POSTGRES], indirect=True)


def rows_of(values):
    return pd.DataFrame({"score": 0.5, "kind": values})


def repair_for(values, slope=1.0):
    """Return a repair that gives each of the values a correction of its own."""
    rng = np.random.default_rng(3)
    codes = rng.integers(len(values), size=900)
    X = rows_of([values[k] for k in codes]).assign(score=rng.normal(size=900))
    model = MulticalibratedRegressor(score_column="score", cv=2, random_state=0)
    model.fit(X, rng.normal(slope * X.score + 3 * codes**2, 0.3))
    assert np.diff(model.predict(rows_of(values))).min() > 1
    return model


@pytest.mark.parametrize(
    ("fitted", "column_type", "stored"),
    [
        (["f", "t"], "boolean", ["FALSE", "TRUE"]),
        (["FALSE", "TRUE", None], "boolean", ["FALSE", "TRUE", "NULL"]),
        (["yes", "no"], "boolean", ["TRUE", "FALSE"]),
        (["0", "1"], "boolean", ["FALSE", "TRUE"]),
        ([0, 1], "boolean", ["FALSE", "TRUE"]),
        ([0.0, 1.0, None], "boolean", ["FALSE", "TRUE", "NULL"]),
        ([False, True], "boolean", ["FALSE", "TRUE"]),
        ([False, True], "text", ["'False'", "'True'"]),
        ([False, True], "numeric(3, 2)", ["0", "1"]),
        (["False", "True"], "int", ["0", "1"]),
        (["7", "-3", "2.7", "other"], "numeric(6, 3)", ["7", "-3", "2.7"]),
        (["7", "-3", "2.7"], "float4", ["7", "-3", "2.7"]),
        (["7.0", "30.0"], "bigint", ["7", "30"]),
        (["2024-03-01", "2024-04-01"], "timestamp", ["'2024-03-01 00:00:00'"]),
    ],
)
def test_a_column_may_be_stored_as_another_type(fitted, column_type, stored, database):
    model = repair_for(fitted)
    database.fill(column_type, stored)
    expected = model.predict(rows_of(fitted))[: len(stored)]
    assert_allclose(database.repaired(model), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_texts_that_are_equal_as_numbers_stay_apart(database):
    model, texts = repair_for(["250.1", "1", "V9 "]), ["250.10", "1.0", "V9", "V9 "]
    database.fill("text", map(repr, texts))
    assert_allclose(database.repaired(model), model.predict(rows_of(texts)), atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_a_collation_that_ignores_case_merges_no_categories(database):
    if database.dialect == "postgres":
        database.execute(
            "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', "
            "deterministic = false)"
        )
    model, texts = repair_for(["ab", "AB", "c"]), ["AB", "ab", "C"]
    database.fill("text COLLATE nocase", map(repr, texts))
    assert_allclose(database.repaired(model), model.predict(rows_of(texts)), atol=1e-9)


@only_postgres
@pytest.mark.parametrize(
    ("column_type", "stored"),
    [
        ("char(5)", ["a", "bcd", "efghi"]),
        ("inet", ["192.0.2.1", "192.0.2.0/24", "2001:db8::1"]),
        ("time", ["08:30:00.25", "09:00"]),
        ("interval", ["-8 years", "-8 years 1 day", "20 years 2 mons", "7361 days"]),
    ],
)
def test_rows_fitted_as_the_driver_reads_them(column_type, stored, database):
    database.fill(column_type, map(repr, stored))
    values = [x if isinstance(x, timedelta) else str(x) for x in database.read()]
    model = repair_for(values)
    assert_allclose(database.repaired(model), model.predict(rows_of(values)), atol=1e-9)


@only_postgres
@pytest.mark.parametrize("slope", [0.1, 4])
def test_extreme_scores_do_not_end_the_query(slope, database):
    model = repair_for(["a", "b"], slope)
    scores = [5e-324, -5e-324, 1e200, 1.7e308, -1.7e308, "'NaN'"]
    database.fill("text", ["'a'"] * 6, scores)
    found = database.repaired(model)
    assert_allclose(
        found[:3], model.predict(rows_of(["a"] * 3).assign(score=scores[:3]))
    )
    assert np.isnan(found[3:]).all()


@pytest.mark.parametrize(
    ("table", "name"),
    [("SKMC_Step_2", "skmc_row"), ("skmc_step_1", "V0"), ("digits", "p")],
)
def test_the_names_of_the_query_are_free_for_the_user(table, name, engine):
    X = rows_of(["b", "a", "a", "b"])
    model = repair_for(["a", "b"])
    unread = "SKMC_ROW skmc_source skmc_result skmc_numbered v0 v3 choice digit a.b"
    for column in unread.split():
        if column.lower() != name.lower():
            X[column] = [9, 7, 8, 1]
    found = engine(model, X, table, name=name)
    assert_allclose(found[name], model.predict(X[["score", "kind"]]), atol=1e-9)


def many_classes():
    rng = np.random.default_rng(1)
    z, kind = rng.normal(size=(1500, 6)), rng.integers(2, size=1500)
    y = (z + np.outer(kind, [3, -3] * 3) + rng.gumbel(size=z.shape)).argmax(axis=1)
    X = pd.DataFrame(softmax(z, axis=1)).add_prefix("p")
    model = MulticalibratedClassifier(
        score_column=[*X], auditors="segments", cv=4, max_rounds=2, random_state=0
    )
    X["kind"] = kind
    return model.fit(X, y), X[:20]


def test_steps_drop_values_to_stay_within_the_limit(monkeypatch):
    model, X = many_classes()
    monkeypatch.setattr("skmc.export._sql_steps._MAX_VALUES", {"sqlite": 100})
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.setlimit(sqlite3.SQLITE_LIMIT_COLUMN, 100)
        X.to_sql("t", connection, index=False)
        found = pd.read_sql(to_sql(model, "t", dialect="sqlite"), connection)
    assert_allclose(found.iloc[:, -6:], model.predict_proba(X), atol=1e-9)
    monkeypatch.setattr("skmc.export._sql_steps._MAX_VALUES", {"sqlite": 30})
    with pytest.raises(ValueError, match="sqlite allows 30.*ensemble=False"):
        to_sql(model, "t", dialect="sqlite")
