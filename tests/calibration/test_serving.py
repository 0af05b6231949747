"""A repair of a score column finds its columns by name."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier

import skmc

OPTIONS = {"score_column": "score", "auditors": "segments", "random_state": 0}


@pytest.fixture(scope="module")
def data():
    """Return X as at fit, y, and X with other columns in another order."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "unread": rng.random(900),
            "town": rng.choice(["Ely", "Rye"], 900),
            "score": rng.uniform(0.1, 0.6, 900),
            "floor": rng.integers(0, 3, 900),
        }
    )
    y = rng.random(900) < X["score"] + 0.3 * (X["town"] == "Ely")
    return X, y, X[["floor", "score", "town"]].assign(note="new")


@pytest.fixture(scope="module")
def model(data):
    options = OPTIONS | {"features": ["town", "floor"]}
    return skmc.MulticalibratedClassifier(**options).fit(*data[:2])


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.table, lambda X: dd.from_pandas(X, 2)]
)
def test_every_kind_of_frame(model, data, convert):
    X, _, served = data
    found = np.asarray(model.predict_proba(convert(served)))
    assert_array_equal(found, model.predict_proba(X))
    with pytest.raises(ValueError, match="lacks the column.* 'town', 'score', which"):
        model.predict_proba(convert(served.drop(columns=["score", "town"])))


def test_every_method(model, data):
    X, _, served = data
    assert_array_equal(model.predict(served[:1]), model.predict(X[:1]))
    assert_array_equal(model.explain(served[:5]), model.explain(X[:5]))
    staged = model.staged_predict_proba
    assert_array_equal([*staged(served)], [*staged(X)])
    with pytest.raises(ValueError, match="Did you mean 'Town'"):
        model.predict(served.rename(columns={"town": "Town"}))


def test_intervals_and_risks(data):
    X, y, served = data
    options = OPTIONS | {"features": ["town"]}
    amounts = X["score"] + y * X["unread"]
    intervals = skmc.MulticalibratedIntervals(**options).fit(X, amounts)
    assert_array_equal(
        intervals.predict_interval(served), intervals.predict_interval(X)
    )
    events = pd.DataFrame({"event": y, "time": np.where(y, 1.0, 3.0)})
    risks = skmc.MulticalibratedSurvival(horizon=2, **options).fit(X, events)
    assert risks.score(served, events) == pytest.approx(risks.score(X, events))


def test_a_wrapped_model_still_needs_its_own_columns(data):
    X, y, served = data
    model = skmc.MulticalibratedClassifier(DummyClassifier(), max_rounds=0).fit(X, y)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(served)
