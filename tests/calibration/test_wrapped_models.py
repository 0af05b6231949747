"""How the wrapped model is trained and read."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, model_selection
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skmc import MCAuditor, MulticalibratedClassifier, MulticalibratedRegressor

CALLS = []


class Spy(RegressorMixin, BaseEstimator):
    """Predicts column 0, and records what it was given."""

    def __init__(self, as_column=False):
        self.as_column = as_column

    def fit(self, X, y, sample_weight=None, **params):
        CALLS.append({"X": X, "sample_weight": sample_weight, **params})
        self.seen_ = set(X[:, 1])
        return self

    def predict(self, X):
        return (
            X[:, :1].astype(np.float32)
            if self.as_column
            else X[:, 0].astype(np.float32).astype(float)
        )


@pytest.fixture
def rows():
    CALLS.clear()
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=1000), np.arange(1000) // 10])
    return X, 2 * X[:, 0] + rng.normal(size=1000)


def test_a_frozen_model_is_never_refitted(rows):
    model = MulticalibratedRegressor(FrozenEstimator(Spy().fit(*rows)))
    clone(model).fit(*rows, sample_weight=np.ones(1000))
    model_selection.cross_val_score(model, *rows, scoring=MCAuditor())
    model_selection.GridSearchCV(
        model, {"max_rounds": [1, 2]}, scoring=MCAuditor()
    ).fit(*rows)
    assert len(CALLS) == 1


def test_a_frozen_classifier_keeps_classes_that_the_rows_lack(rows):
    X, y = rows[0], np.digitize(rows[1], [-1, 1])
    frozen = FrozenEstimator(LogisticRegression(max_iter=500).fit(X, y))
    with pytest.warns(UserWarning, match="No row has the class 0"):
        model = MulticalibratedClassifier(frozen).fit(X[y > 0], y[y > 0])
    before, after = (each.predict_proba(X)[:, 0] for each in (frozen, model))
    assert_allclose(after, before, atol=0.05)


def test_an_overfitted_tree_is_repaired_from_held_out_scores(rng):
    X = rng.normal(size=(6000, 3))
    y = rng.logistic(size=6000) < X[:, 0]
    model = MulticalibratedClassifier(DecisionTreeClassifier(), random_state=0).fit(
        X[:3000], y[:3000]
    )
    raw, repaired = (
        brier_score_loss(y[3000:], m.predict_proba(X[3000:])[:, 1])
        for m in (model.estimator_, model)
    )
    assert repaired < 0.6 * raw


@pytest.mark.parametrize("cv", [4, model_selection.GroupKFold(4)], ids=str)
@pytest.mark.parametrize("routing", [False, True])
def test_no_customer_is_on_both_sides(cv, routing, rows):
    X, y = rows
    with config_context(enable_metadata_routing=routing):
        MulticalibratedRegressor(Spy(), cv=cv).fit(X, y, groups=X[:, 1])
    assert [len(call["X"]) for call in CALLS] == [750] * 4 + [1000]
    assert [len(set(call["X"][:, 1])) for call in CALLS] == [75] * 4 + [100]


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        model_selection.ShuffleSplit(5, test_size=0.3, random_state=0),
        model_selection.TimeSeriesSplit(4),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitters_that_are_no_partition_work(cv, rows):
    model = MulticalibratedRegressor(Spy(), cv=cv).fit(*rows)
    assert model.score(*rows) > 0.75
    assert ("never held out" in model.summary()) != ("Repeated" in repr(cv))


@pytest.mark.parametrize(
    "cv", [model_selection.ShuffleSplit(1), model_selection.LeaveOneOut()]
)
def test_splitters_that_cannot_work_are_refused_before_training(cv, rows):
    with pytest.raises(ValueError, match=type(cv).__name__):
        MulticalibratedRegressor(Spy(), cv=cv).fit(*rows)
    assert not CALLS


def test_per_row_arguments_are_cut_and_an_eval_set_is_not(rows):
    X, y = rows
    MulticalibratedRegressor(Spy()).fit(
        X, y, X[:, 1] + 1, margin=X[:, 0], eval_set=[(X[:200], y[:200])]
    )
    for call in CALLS:
        assert_array_equal(
            np.column_stack([call["margin"], call["sample_weight"] - 1]), call["X"]
        )
        assert len(call["eval_set"][0][0]) == 200


def test_routing_sends_weights_where_they_are_asked_for(rows):
    with config_context(enable_metadata_routing=True):
        for wanted in (True, False):
            MulticalibratedRegressor(Spy().set_fit_request(sample_weight=wanted)).fit(
                *rows, np.ones(1000)
            )
            assert (CALLS[-1]["sample_weight"] is not None) == wanted


def test_weights_reach_the_end_of_a_pipeline(rows):
    MulticalibratedRegressor(make_pipeline(StandardScaler(), Spy())).fit(
        *rows, np.full(1000, 3)
    )
    assert set(CALLS[-1]["sample_weight"]) == {3}


def test_a_model_without_weights_gives_a_warning(rows):
    with pytest.warns(UserWarning, match="only the correction is weighted"):
        MulticalibratedRegressor(KNeighborsRegressor()).fit(*rows, np.ones(1000))


def test_a_float32_column_behaves_like_any_other(rows):
    flat, column = (
        MulticalibratedRegressor(Spy(as_column), random_state=0)
        .fit(*rows)
        .predict(rows[0])
        for as_column in (False, True)
    )
    assert_array_equal(flat, column, strict=True)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_margins_become_probabilities(cuts, rows):
    X, y = rows[0][:, :1], np.digitize(rows[1], cuts)
    p = (
        MulticalibratedClassifier(LinearSVC(), random_state=0)
        .fit(X, y)
        .predict_proba(X)
    )
    assert_allclose(p.sum(axis=1), 1)
    assert log_loss(y, p) < 1.05 * log_loss(
        y, LogisticRegression().fit(X, y).predict_proba(X)
    )


def test_text_reaches_the_model_whole():
    texts, y = (
        ["good film", "bad film", "good", "very bad plot"] * 20,
        [1, 0, 1, 0] * 20,
    )
    model = MulticalibratedClassifier(
        make_pipeline(CountVectorizer(), LogisticRegression())
    ).fit(texts, y)
    assert list(model.predict(["good plot", "bad"])) == [1, 0]
    assert "score alone" in model.summary()


def test_images_reach_the_model_whole(rng):
    images = rng.normal(size=(200, 4, 4))
    flatten = FunctionTransformer(lambda X: np.reshape(X, (len(X), -1)))
    model = MulticalibratedRegressor(make_pipeline(flatten, Ridge())).fit(
        images, images[:, 0, 0]
    )
    assert model.score(list(images), images[:, 0, 0]) > 0.99 and model.features_ == []


def test_a_wide_sparse_matrix_is_read_only_by_name(rng):
    X, y = (
        sparse.random(300, 500, density=0.05, random_state=0, format="coo"),
        rng.normal(size=300),
    )
    assert "score alone" in MulticalibratedRegressor(Ridge()).fit(X, y).summary()
    assert MulticalibratedRegressor(Ridge(), features=[7]).fit(X, y).features_ == ["x7"]


def test_columns_that_form_no_groups_are_left_out_and_named(gap):
    X = gap.data.assign(
        id=[f"p{i}" for i in range(6000)], tags=pd.Series([["a"]] * 6000)
    )
    model = MulticalibratedRegressor(score_column="score").fit(X, gap.target)
    assert (
        model.features_ == ["sex", "region", "age"]
        and "'id', 'tags'" in model.summary()
    )
