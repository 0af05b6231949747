"""Raw frames, the encoding and the bounds."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmc import NetworkAuditor, SizeRegularizedMLPClassifier
from skmc.neural_network._encoding import ramp_encoding
from tests.neural_network._tools import evaluate, quick

pytestmark = pytest.mark.usefixtures("brief_auditors")


@pytest.fixture(scope="module")
def frame():
    """Each kind of column, and each kind of gap, adds to y."""
    rng = np.random.default_rng(0)
    size, days = rng.normal(size=2000), rng.integers(1000, size=2000)
    X = pd.DataFrame(
        {
            "size": np.where(rng.uniform(size=2000) < 0.1, np.nan, size),
            "town": rng.choice(np.array(["north", "south", None]), 2000),
            "grade": pd.Categorical(rng.choice(["01", "02"], 2000)),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "owner": rng.uniform(size=2000) < 0.5,
            "id": [f"row {number}" for number in range(2000)],
        }
    )
    y = X["size"].abs().fillna(3) + 2 * (X["town"] == "north") - X["town"].isna()
    return X, (y + (X["grade"] == "01") + days / 500 + X["owner"]).to_numpy(float)


@pytest.fixture(scope="module")
def fitted(frame):
    return quick(max_epochs=20).fit(*frame)


def test_every_kind_of_column_is_learned(frame, fitted):
    assert fitted.score(*frame) > 0.99
    assert "Left out as ids, free text or nested values: 'id'" in fitted.summary()


def test_polars_gives_the_same_and_the_frame_is_unchanged(frame, fitted):
    X, y = frame
    before, other = X.copy(), pl.from_pandas(X)
    expected = fitted.predict(X)
    assert_allclose(quick(max_epochs=20).fit(other, y).predict(other), expected)
    assert_allclose(fitted.predict(other), expected)
    pd.testing.assert_frame_equal(X, before)


def test_the_classifier_and_the_auditor_take_frames(frame):
    X, y = frame
    model = quick(SizeRegularizedMLPClassifier).fit(X, np.where(y > 3, "high", "low"))
    assert (model.predict(X) == np.where(y > 3, "high", "low")).mean() > 0.9
    assert_allclose(model.net_.predict_proba(X), model.predict_proba(X))
    values = NetworkAuditor(random_state=0).fit(X, y - y.mean()).predict(X)
    assert np.corrcoef(values, y)[0, 1] > 0.9


def test_the_graph_says_what_its_inputs_hold(frame, fitted):
    X, graph = frame[0], fitted.to_graph()

    def values(entry):
        column = X[entry["column"]]
        if entry["kind"] == "missing":
            return column.isna()
        if entry["kind"] == "levels":
            return column.isin(entry["levels"])
        if entry["kind"] == "date":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        return column.fillna(entry["fill"])

    inputs = np.column_stack([values(entry) for entry in graph["inputs"]])
    outputs = evaluate(graph, inputs.astype(float))[:, 0]
    assert_allclose(outputs, fitted.predict(X), atol=1e-8)


def test_a_level_or_a_gap_that_fit_never_saw_gives_an_ordinary_prediction(
    frame, fitted
):
    X = frame[0][:50].assign(town="west", since=pd.NaT, owner=None)
    assert 0 < fitted.predict(X).min() < fitted.predict(X).max() < frame[1].max()


def test_text_in_place_of_numbers_is_named(frame, fitted):
    with pytest.raises(ValueError, match="'size'"):
        fitted.predict(frame[0].assign(size="large"))


def test_a_sparse_matrix_with_gaps_is_refused():
    X = sparse.csr_array([[1.0, 2], [3, np.nan]])
    with pytest.raises(ValueError, match="'x1' has NaN"):
        quick().fit(X, [0, 1])


def test_one_extreme_value_cannot_make_an_extreme_prediction(rows):
    X, y = rows
    model = quick().fit(X, y)
    assert_array_equal(model.predict([[1e9, 0, 0]]), model.predict([[4, 0, 0]]))
    assert abs(quick(encoding="standard").fit(X, y).predict([[1e9, 0, 0]])) > 1e6


def test_ramps_rise_between_quantiles_and_add_up_to_the_clipped_value(rng):
    X = np.where(rng.uniform(size=(3000, 1)) < 0.7, 0, rng.lognormal(size=(3000, 1)))
    encoding = ramp_encoding(X, np.arange(3000), 1)
    ramps = encoding.is_ramp
    # The zeros take one knot, and leave the others to the rest of the values.
    assert ramps.sum() > 30
    assert_array_equal(encoding.low[ramps][1:], encoding.high[ramps][:-1])
    fresh = 10 * rng.normal(size=(100, 1))
    features = next(encoding.blocks(fresh, None, torch.device("cpu"))).numpy()
    rises = features * encoding.scale + encoding.centre - encoding.low
    assert_allclose(
        rises[:, ramps].sum(axis=1), fresh[:, 0].clip(0, X.max()), atol=1e-9
    )


@pytest.mark.parametrize(
    ("bounds", "shift", "expected", "n_fixed"),
    [
        ("auto", 3, (0, np.inf), 1),
        ("auto", 0, (-np.inf, np.inf), 1),
        (None, 3, (-np.inf, np.inf), 1),
        ((-3, None), 0, (-3, np.inf), 2),
        ((None, 8), 0, (-np.inf, 8), 2),
        ((-3, 8), 0, (-3, 8), 3),
    ],
)
def test_bounds_hold_and_are_part_of_the_graph(bounds, shift, expected, n_fixed, rows):
    X, y = rows
    model = quick(bounds=bounds, encoding="standard").fit(X, y + shift)
    far = 50 * np.random.default_rng(0).normal(size=(500, 3))
    predictions, graph = model.predict(far), model.to_graph()
    assert model.bounds_ == expected and model.auditor_size_ == 16 - n_fixed
    assert (predictions.min() == expected[0]) == np.isfinite(expected[0])
    assert (predictions.max() == expected[1]) == np.isfinite(expected[1])
    assert len(graph["nodes"]) == model.n_nodes_ == 9
    assert_allclose(evaluate(graph, far)[:, 0], predictions, atol=1e-9)


def test_bounds_that_cut_into_y_leave_no_theorem(rows):
    model = quick(bounds=(0, 2)).fit(*rows)
    assert model.gamma_ is None and "No theorem" in model.summary()


def test_one_huge_value_does_not_hide_its_column(rng):
    x = rng.uniform(0, 1000, 1000)
    y = x / 300 + rng.normal(scale=0.1, size=1000)
    x[:3] = 1e12
    assert quick(max_epochs=20).fit(x[:, None], y).score(x[3:, None], y[3:]) > 0.9
