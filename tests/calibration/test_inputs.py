"""Frames, labels and bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge

from skmc import MulticalibratedClassifier, MulticalibratedRegressor, audit


@pytest.fixture
def mixed(gap):
    X = gap.data.assign(
        region=gap.data["region"].astype(str).where(gap.data["age"] > 20),
        age=gap.data["age"].astype("Int64").where(gap.data["age"] < 78),
        member=gap.data["age"] % 2 == 0,
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(6000) % 900, "D"),
    )
    return X[["score", "sex", "region", "age", "member", "joined"]]


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.set_axis(np.random.default_rng(0).permutation(len(X)) + 1),
        lambda X: X.convert_dtypes(),
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype(object),
        pl.from_pandas,
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
    ],
    ids=["other index", "nullable", "arrow", "object", "polars", "array", "lists"],
)
def test_every_container_gives_the_same_result(convert, mixed, gap):
    model, X = MulticalibratedRegressor(score_column=0, random_state=0), convert(mixed)
    expected = model.fit(mixed, gap.target).predict(mixed)
    assert_allclose(model.fit(X, pd.Series(gap.target)).predict(X), expected)
    assert_array_equal(model.predict(X[:1]), model.predict(X)[:1])
    assert len(model.features_) == 5
    reports = [audit(each, gap.target, gap.data["score"]) for each in (mixed, X)]
    assert_allclose(*(np.sort(report.segments["gap"]) for report in reports))


@pytest.mark.parametrize("labels", [["fraud", "ok"], [False, True], [-1, 1]])
def test_labels_come_back_as_given(labels, gap):
    y = np.array(labels)[gap.target]
    model = MulticalibratedClassifier(score_column="score", classes=labels[1:])
    model.fit(gap.data, y.tolist())
    assert model.classes_.tolist() == labels
    assert {type(label) for label in model.predict(gap.data).tolist()} == {
        type(labels[0])
    }
    assert model.score(gap.data, y) > 0.6


def test_inputs_are_not_changed(mixed, gap):
    X, y, weight = mixed.copy(), gap.target.astype(float), np.full(6000, 2.0)
    y.flags.writeable = weight.flags.writeable = False
    MulticalibratedRegressor(score_column="score").fit(X, y, weight).predict(X)
    audit(X, y, X["score"], sample_weight=weight)
    pd.testing.assert_frame_equal(X, mixed)


X_SMALL = pd.DataFrame({"age": [1, 2, 3, 4], "score": [0.1, 0.2, 0.3, 0.4]})


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"y": [0, 1]}, "y has 2 rows, but X has 4"),
        ({}, {"y": [0, 1, np.nan, 1]}, "y has NaN at position 2"),
        ({}, {"y": [0, 1, np.inf, 1]}, "y has inf at position 2"),
        ({}, {"y": list("abab")}, "y has 'a'"),
        (
            {},
            {"X": X_SMALL.assign(score=[0, np.nan, 0, 0])},
            "'score' has NaN at position 1",
        ),
        (
            {},
            {"X": X_SMALL.set_axis(["score"] * 2, axis=1)},
            "two columns named 'score'",
        ),
        ({}, {"X": pl.from_pandas(X_SMALL).lazy()}, "collect"),
        ({}, {"sample_weight": [1, -2, 1, 1]}, "-2.0.*negative"),
        ({}, {"sample_weight": [0] * 4}, "weight is zero"),
        ({}, {"groups": [1, 2]}, "groups has 2 rows"),
        ({}, {"eval_set": 1}, "eval_set"),
        ({"loss": "log_loss"}, {"y": [0, 1, 2, 1]}, "y has 2.0.*between 0 and 1"),
        ({"loss": "poisson"}, {"y": [0, -1, 2, 1]}, "y has -1.0"),
        ({"loss": "gamma"}, {}, "y has 0.0.*Tweedie"),
        ({"features": ["agee"]}, {}, "'agee'.*Did you mean 'age'"),
        ({"repair_groups": ["sex"]}, {}, "repair_groups names 'sex'"),
        ({"score_column": ["age", "score"]}, {}, "one column"),
        ({"estimator": Ridge()}, {}, "not both"),
        ({"estimator": LogisticRegression(), "score_column": None}, {}, "classifier"),
        ({"bounds": (1, 0)}, {}, "bounds"),
        ({"cv": 1}, {}, "cv"),
        *[
            ({name: "nope"}, {}, f"{name}.*'nope'")
            for name in (
                "auditors",
                "notion",
                "loss",
                "score_scale",
                "handle_unknown",
                "max_rounds",
                "n_jobs",
                "verbose",
                "bounds",
                "cv",
            )
        ],
    ],
)
def test_bad_input_is_named(options, arguments, message):
    model = MulticalibratedRegressor(**{"score_column": "score"} | options)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X_SMALL, "y": [0, 1, 0, 1]} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(X_SMALL)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="age"), "age"),
        (lambda X: X.assign(age="old"), "'age' held numbers"),
        (lambda X: X.assign(sex=1), "'sex' held categories"),
        (lambda X: X.assign(score=1.7), "1.7"),
    ],
)
def test_other_columns_at_predict_are_named(change, message, gap):
    model = MulticalibratedClassifier(score_column="score").fit(gap.data, gap.target)
    with pytest.raises(ValueError, match=message):
        model.predict(change(gap.data))


def test_columns_named_by_numbers_are_found_by_name(gap):
    X = gap.data.set_axis([0, 1, 2, 3], axis=1)
    model = MulticalibratedRegressor(score_column=3).fit(X, gap.target)
    assert (model.predict(X[[3, 1, 0, 2]]) == model.predict(X)).all()


def test_a_row_alone_is_read_as_it_is_among_others(gap):
    X = gap.data.astype({"sex": object, "region": "category"}).assign(
        name=gap.data["region"].astype(str),
        day=pd.to_datetime(gap.data["age"], unit="D"),
    )
    X.loc[::7, ["sex", "region", "name", "day"]] = None
    model = MulticalibratedClassifier(score_column="score", random_state=0).fit(
        X, gap.target
    )
    alone = [model.predict_proba(X[row : row + 1])[0] for row in range(30)]
    assert_array_equal(alone, model.predict_proba(X)[:30])
