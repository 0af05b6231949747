import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from skmc import MulticalibratedClassifier, MulticalibratedRegressor, datasets, export
from tests._tools import slow
from tests.export.worlds import (
    PARAMS,
    TOWN,
    fitted,
    predictions,
    repair,
    strange_rows,
    world,
)


def assert_same(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("case", PARAMS)
def test_sql_equals_predict(case, engine):
    model, X = fitted(case), strange_rows(case)
    assert model.n_rounds_ or case == "no rounds"
    assert_same(engine(model, X), predictions(model, X))


@pytest.mark.slow
def test_a_default_repair_of_real_size(engine):
    X, y = datasets.load_adult(return_X_y=True)
    X["score"] = 0.02 + X.age / 200
    model = MulticalibratedClassifier(score_column="score", random_state=0).fit(X, y)
    assert sum(stage.cost for chain in model._repair.chains for stage in chain) > 300
    assert_same(engine(model, X[:2000]), predictions(model, X[:2000]))


@pytest.mark.slow
def test_many_unknown_values_and_pooled_levels(engine, costly_rng):
    rng = costly_rng
    X = pd.DataFrame(rng.normal(size=(6000, 4)), columns=[*"abcd"])
    X["shop"] = (rng.pareto(0.6, 6000) % 400).astype(int).astype(str)
    y = rng.normal(X.a * X.b + X.c + X.d + X.shop.str.len())
    model = MulticalibratedRegressor(score_column="d", cv=2, max_rounds=1).fit(X, y)
    assert any(getattr(each, "pooled", ()) for each in model._repair.features.codings)
    X.loc[0, ["a", "b", "c"]] = np.nan
    X.loc[1, ["a", "c", "shop"]] = np.nan, np.nan, "new"
    assert_same(engine(model, X[:900]), predictions(model, X[:900]))


def test_duckdb_does_not_store_the_imputed_rows():
    rng = np.random.default_rng(0)
    codes = rng.integers(16, size=(2000, 2))
    X = pd.DataFrame(codes, columns=[*"ab"]).map("k{}".format)
    X["score"] = rng.normal(size=2000)
    model = repair("amount", auditors="linear", ensemble=False, max_rounds=1)
    model.fit(X, rng.normal(X.score + np.sin(codes).sum(axis=1)))
    X = X.assign(a="new", b="new")  # each row has 256 imputations
    limits = {"memory_limit": "20MB", "temp_directory": "", "threads": 1}
    with duckdb.connect(config=limits) as database:
        found = database.register("t", X).execute(export.to_sql(model, "t")).df()
    assert_same(found[["repaired"]], predictions(model, X))


def test_ids_need_no_imputation(engine):
    rng = np.random.default_rng(0)
    shops = np.arange(9000) % 1500
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "score": 0.0})
    y = rng.normal(rng.normal(size=1500)[shops])
    model = repair("amount", cv=2, max_rounds=1).fit(X, y)
    assert "choice" not in export.to_sql(model, "t", dialect=engine.dialect)
    X.loc[:1, "shop"] = "new", None
    expected = predictions(model, X[:1500])
    assert expected.std() > 0.5
    assert_same(engine(model, X[:1500]), expected)


def test_dates_and_durations(engine, rng):
    hours = pd.to_timedelta(rng.integers(10**4, size=3000), "h")
    X = pd.DataFrame({"seen": pd.Timestamp("1969-06-01") + hours, "score": 0.0})
    y = rng.normal(np.sin(hours.days / 30))
    X.loc[:99, "seen"] = pd.NaT
    model = repair("amount", cv=2).fit(X, y)
    assert_same(engine(model, X), predictions(model, X))
    model.fit(X := X.assign(seen=hours), y)
    if engine.dialect == "sqlite":
        with pytest.raises(ValueError, match="'seen' holds durations"):
            export.to_sql(model, "rows", dialect="sqlite")
    else:
        assert_same(engine(model, X), predictions(model, X))


@pytest.mark.parametrize("inner", [LogisticRegression(), slow(LinearSVC())])
@pytest.mark.parametrize("n_classes", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_wrapped_model_gives_its_score_as_a_column(inner, n_classes, engine):
    X = pd.DataFrame(
        np.random.default_rng(0).normal(size=(1500, 2)), None, ["x", "score"]
    )
    y = np.digitize(X.x + X.score**2, [0.5, 2][: n_classes - 1])
    model = MulticalibratedClassifier(inner, cv=2, max_rounds=1).fit(X, y)
    inner = model.estimator_
    scores = getattr(inner, "predict_proba", inner.decision_function)(X).reshape(
        1500, -1
    )
    names = ["model_score"] if n_classes == 2 else ["score_0", "score_1", "score_2"]
    table = X.join(pd.DataFrame(scores[:, -len(names) :], columns=names))
    found = engine(model, table, name="p")
    assert list(found) == (["p"] if n_classes == 2 else ["p_0", "p_1", "p_2"])
    assert_same(found, predictions(model, X))


def test_rows_that_predict_refuses_get_null(engine):
    X, y = world("binary", 2000, 0)
    model = repair("binary", handle_unknown="error", max_rounds=1).fit(X, y)
    X.loc[:2, "score"] = np.nan, 1.1, -np.inf
    X.loc[3, TOWN] = "Nowhere"
    found = engine(model, X[:50])
    assert found[:4].isna().all(axis=None)
    assert_same(found[4:], predictions(model, X[4:50]))


@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_sqlite_takes_no_text_for_a_number(engine):
    X = strange_rows("binary rank")[20:30]
    assert engine(fitted("binary rank"), X.assign(age="old")).isna().all(axis=None)


def test_the_table_may_be_in_a_schema():
    model = fitted("no rounds")
    assert '"sales"."a b"' in export.to_sql(model, "sales.a b")
    assert '"v1.2"' in export.to_sql(model, ("v1.2",))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "oracle"}, "dialect must be"),
        ({"name": "AGE"}, "'age' and 'AGE' are one name"),
        ({"table": pd.DataFrame()}, "table must be a name"),
        ({"table": ""}, "cannot be a name"),
        ({"score_name": "p"}, "wraps a model"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        export.to_sql(fitted("no rounds"), **{"table": "rows"} | options)


def test_what_cannot_be_exported_is_named(monkeypatch):
    X, y = world("amount", 2000, 0)
    with pytest.raises(ValueError, match="your own regressor"):
        export.to_sql(repair("amount", auditors=Ridge()).fit(X, y), "rows")
    with pytest.raises(TypeError, match="Pipeline is no repair"):
        export.to_sql(make_pipeline(fitted("no rounds")), "rows")
    with pytest.raises(ValueError, match="not fitted"):
        export.to_onnx(repair("amount"))
    monkeypatch.setattr("skmc.export._exports.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install sqlglot"):
        export.to_sql(fitted("no rounds"), "rows")
