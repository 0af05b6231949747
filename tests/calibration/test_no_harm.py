"""A repair of a score that is true already must leave it about as good."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from skmc import MulticalibratedClassifier, MulticalibratedRegressor
from skmc._dataset._cross_validation import make_splits
from skmc._dataset._duplicates import find_duplicates
from skmc._frames._columns import NumericColumn
from tests._tools import slow

LOSSES = {
    "labels": metrics.log_loss,
    "rare labels": metrics.log_loss,
    "classes": metrics.log_loss,
    "squared_error": metrics.mean_squared_error,
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
}
AMOUNTS = ["squared_error", "poisson", "gamma"]


def world(task, n_rows, rng):
    """Return columns with the true mean as their scores, outcomes, and the scores."""
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["u", "v", "w"])
    X["shop"] = rng.choice(["a", "b", "c"], n_rows)
    if task == "classes":
        truth = softmax(np.column_stack([X["u"], X["v"], -X["u"]]), axis=1)
        X[["s0", "s1", "s2"]] = truth
        return X, rng.multinomial(1, truth).argmax(axis=1), ["s0", "s1", "s2"]
    if task in AMOUNTS:
        mean = X["s"] = np.exp(X["u"] / 2)
        draws = rng.normal(mean), rng.poisson(mean) * 1.0, rng.gamma(3, mean / 3)
        return X, draws[AMOUNTS.index(task)], "s"
    X["s"] = expit(X["u"] - X["v"] - 2 * (task == "rare labels"))
    return X, np.append([0, 1], rng.binomial(1, X["s"][2:])), "s"


def repair(task, scores, seed=0):
    options = {"score_column": scores, "random_state": seed, "n_jobs": 1}
    if task in AMOUNTS:
        return MulticalibratedRegressor(loss=task, **options)
    classes = [0, 1, 2] if task == "classes" else None
    return MulticalibratedClassifier(classes=classes, **options)


@pytest.mark.parametrize(
    "n_seeds", [6, pytest.param(40, marks=pytest.mark.slow)], ids=["few", "many"]
)
@pytest.mark.parametrize(
    ("task", "flaw"),
    [(task, "none") for task in LOSSES]
    + [slow(task, flaw) for task in LOSSES for flaw in ("copies", "resampled")]
    + [(task, "outlier") for task in AMOUNTS],
)
def test_the_mean_loss_rises_by_under_two_percent(task, flaw, n_seeds):
    X_new, y_new, scores = world(task, 3000, np.random.default_rng(0))
    losses = []
    for n_rows in 20, 60, 300:
        for seed in range(n_seeds):
            rng = np.random.default_rng([n_rows, seed])
            X, y, _ = world(task, n_rows, rng)
            rows = np.arange(n_rows).repeat(4 if flaw == "copies" else 1)
            if flaw == "resampled":
                rows = np.append(rows, rng.integers(n_rows, size=3 * n_rows))
            if flaw == "outlier":
                y[0] = np.abs(y).sum() * 10.0 ** rng.integers(-1, 3)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                model = repair(task, scores, seed).fit(X.iloc[rows], y[rows])
            predict = getattr(model, "predict_proba", model.predict)
            losses.append(LOSSES[task](y_new, predict(X_new)))
    ratios = np.reshape(losses, (3, -1)) / LOSSES[task](y_new, X_new[scores])
    assert ratios.mean() < 1.02
    assert n_seeds < 40 or ratios.mean(axis=1).max() < 1.02


def test_twenty_rows_still_mend_a_gross_fault(rng):
    X, y, _ = world("squared_error", 20, rng)
    model = repair("squared_error", "s").fit(X, y + 30)
    assert abs((model.predict(X) - X["s"]).mean() - 30) < 1


def test_an_outlier_is_named_and_sets_no_factor(rng):
    X, y, _ = world("poisson", 1000, rng)
    y[5] = 1e6
    with pytest.warns(UserWarning, match=r"largest outcome, 1e\+06"):
        model = repair("poisson", "s").fit(X, y)
    assert_allclose(model.predict(X), X["s"], rtol=0.1)
    assert "No last factor" in model.summary()


def test_copies_are_found_as_a_loop_finds_them(rng):
    values, y = rng.normal(size=(200, 2)), rng.integers(2, size=200)
    rows = rng.integers(200, size=500)
    found = find_duplicates(map(NumericColumn, values[rows].T), y[rows])
    assert_array_equal(found, [list(rows).index(row) for row in rows])


def test_copies_are_found_when_the_first_rows_all_differ(rng):
    values, y = rng.normal(size=2000), rng.integers(2, size=2000)
    assert find_duplicates([NumericColumn(values)], y) is None
    rows = np.arange(2100) % 2000
    assert_array_equal(find_duplicates([NumericColumn(values[rows])], y[rows]), rows)


@pytest.mark.parametrize("rate", [0.5, 0.02])
def test_rows_that_repeat_by_chance_are_no_copies(rate, rng):
    cells = rng.integers(40, size=(2, 4000)) * 1.0
    assert (
        find_duplicates(map(NumericColumn, cells), rng.binomial(1, rate, 4000)) is None
    )


@pytest.mark.parametrize("cv", [4, KFold(4), KFold(3, shuffle=True, random_state=0)])
@pytest.mark.parametrize("groups", [None, np.arange(300) // 2])
def test_copies_share_a_side_of_every_split(cv, groups):
    copies, ones = np.tile(np.arange(100), 3), np.ones(300)
    params = {"groups": groups if cv == 4 else None}
    splits = make_splits(cv, ones, ones, None, ones, params, copies, 0)
    for train, test in splits:
        assert len(test) > 30 and not {*copies[train]} & {*copies[test]}
    assert_array_equal(np.sort(np.hstack([t for _, t in splits])), np.arange(300))


def test_a_wrapped_model_cannot_recall_a_copy(rng):
    X, y = rng.normal(size=(300, 2)).repeat(4, axis=0), rng.normal(size=300).repeat(4)
    model = MulticalibratedRegressor(DecisionTreeRegressor(), features=[])
    new = model.set_params(random_state=0).fit(X, y).predict(rng.normal(size=(500, 2)))
    assert new.std() < 0.4


def test_a_class_that_one_split_lacks_is_named_and_kept():
    X, y, _ = world("classes", 900, np.random.default_rng(0))
    X, y = X[["u", "v"]], np.where((y == 2) & (X.index > 150), 1, y)
    with pytest.warns(UserWarning, match="Shuffle or stratify"):
        model = MulticalibratedClassifier(LogisticRegression(), cv=KFold(3)).fit(X, y)
    assert model.predict_proba(X)[:, 2].mean() > (y == 2).mean() / 3


@pytest.mark.parametrize("kind", ["other features", "dicts", "images"])
def test_copies_are_found_in_whatever_the_model_reads(kind, rng):
    rows = rng.permutation(np.repeat(np.arange(150), 4))
    values, y = rng.normal(size=(150, 4))[rows], rng.normal(size=150)[rows]
    values[:, 0] = rows % 2
    X, unpack = {
        "other features": (values, None),
        "dicts": ([dict(enumerate(row)) for row in values], pd.DataFrame),
        "images": (values.reshape(-1, 2, 2), lambda X: X.reshape(-1, 4)),
    }[kind]
    tree = make_pipeline(FunctionTransformer(unpack), DecisionTreeRegressor())
    features = None if unpack else [0]
    model = MulticalibratedRegressor(tree, features=features, random_state=0)
    firsts = np.unique(rows, return_index=True)[1][rows]
    expected = model.fit(X, y, groups=firsts).predict(X)
    assert_array_equal(model.fit(X, y).predict(X), expected)


def test_a_few_repeated_amounts_make_no_column_a_copy_of_y():
    X, y, _ = world("gamma", 20, np.random.default_rng(0))
    rows = np.arange(20).repeat(4)
    X = X.assign(doubled=2 * y).iloc[rows]
    assert repair("gamma", "s").fit(X, y[rows]).features_ == ["u", "v", "w", "shop"]
