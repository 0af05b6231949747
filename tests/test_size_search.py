import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skmc import SizeRegularizedSearch, lowest_regularized_loss
from skmc.model_selection import SizePathDisplay
from skmc.theory import UnluckySizesDisplay, majority_distribution

X, Y = majority_distribution(7, 1500, random_state=0)
GRID = {"max_depth": [1, 2, 4, 7]}


def search(estimator=None, **options):
    estimator = estimator or DecisionTreeClassifier(random_state=0)
    return SizeRegularizedSearch(
        estimator,
        **{"param_grid": GRID, "size": "max_depth", "alpha": 0.01, "k": 2} | options,
    )


@pytest.mark.parametrize(
    ("loss", "scoring", "gamma"),
    [
        ("squared_error", "neg_brier_score", 0.1),
        ("log_loss", "neg_log_loss", 0.005**0.5),
    ],
)
def test_it_is_a_grid_search_with_the_refit_rule(loss, scoring, gamma):
    ours, rule = (
        search(loss=loss).fit(X, Y),
        lowest_regularized_loss(size="max_depth", alpha=0.01, k=2),
    )
    plain = GridSearchCV(ours.estimator, GRID, scoring=scoring, refit=rule).fit(X, Y)
    assert_allclose(
        ours.path_["objective"],
        0.005 * np.array([1, 2, 4, 7]) - plain.cv_results_["mean_test_score"],
    )
    assert ours.best_index_ == plain.best_index_ == ours.path_["objective"].argmin()
    assert_allclose(ours.predict_proba(X), plain.predict_proba(X))
    assert ours.gamma_ == pytest.approx(gamma)


def test_a_larger_alpha_picks_a_smaller_size():
    sizes = [
        search(alpha=alpha, size=lambda p: 2 * p["max_depth"]).fit(X, Y).size_
        for alpha in (1e-4, 1)
    ]
    assert sizes == [14, 2]


def test_weights_reach_the_loss():
    with config_context(enable_metadata_routing=True):
        model = search(DecisionTreeRegressor().set_fit_request(sample_weight=True)).fit(
            X, Y, sample_weight=Y
        )
    assert_allclose(model.path_["loss"], 0)


def test_the_path_can_be_drawn():
    model = search().fit(X, Y)
    assert (
        SizePathDisplay.from_estimator(model).ax_.lines[-1].get_xdata() == model.size_
    )
    assert (
        UnluckySizesDisplay.from_path(model.path_, 2, 0.01).table["status"][0]
        == "unlucky"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "accuracy"}, "proper loss"),
        ({"loss": "hinge"}, "proper loss"),
        ({"size": "depth"}, "'depth'"),
        ({"param_grid": {"max_depth": [1, None]}}, "None"),
        ({"estimator": LinearSVC()}, "predict_proba"),
        ({"alpha": -1}, "alpha"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        search(**options).fit(X, Y)
