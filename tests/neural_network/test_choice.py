"""Folds, standard errors, alpha="auto" and the summary."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold

from skmc import SizeRegularizedMLP
from skmc._dataset._splits import shuffled_units
from skmc.neural_network._splits import split_rows
from tests.neural_network._tools import quick, summary_of

pytestmark = pytest.mark.usefixtures("brief_auditors")


def linear_truth(n_rows, seed, n_columns=20):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X @ rng.normal(scale=0.2, size=n_columns) + rng.normal(size=n_rows)


def test_few_rows_of_a_linear_truth_do_not_lose_to_a_linear_model():
    X, y = linear_truth(6000, 0)
    network, line = (
        np.mean((model.fit(X[:600], y[:600]).predict(X[600:]) - y[600:]) ** 2)
        for model in (SizeRegularizedMLP(random_state=0), RidgeCV())
    )
    assert network < 1.03 * line


def test_the_smallest_size_is_the_linear_model():
    X, y = linear_truth(3000, 0, 3)
    model = quick(sizes=[1], encoding="standard", max_epochs=30).fit(X, y)
    assert r2_score(RidgeCV().fit(X, y).predict(X), model.predict(X)) > 0.98
    assert "is a linear model with 1 node" in summary_of(model)


@pytest.mark.parametrize(
    ("n_rows", "n_folds", "refits"),
    [(500, 5, True), (5000, 3, True), (10**5, 1, False)],
)
def test_few_rows_get_more_folds_and_a_last_copy_on_all(n_rows, n_folds, refits, rng):
    folds, audited = split_rows(
        *shuffled_units(np.ones(n_rows), None, rng), "auto", 0.1
    )
    assert folds.n_folds == n_folds
    assert folds.holds_out[:, -1].any() != refits
    assert len(audited) == n_rows // 10
    assert_array_equal(np.sort(np.append(folds.rows, audited)), np.arange(n_rows))


def test_a_group_stays_on_one_side(rng):
    groups = rng.integers(300, size=1500)
    folds, audited = split_rows(*shuffled_units(np.ones(1500), groups, rng), 0.2, 0.1)
    side = np.full(1500, -2)
    side[folds.rows] = folds.fold
    assert len(audited) and len(set(zip(groups, side, strict=True))) == len(set(groups))


def test_copies_of_a_row_cannot_vouch_for_each_other_once_groups_are_given():
    X, y = (np.repeat(part, 8, axis=0) for part in linear_truth(150, 0))
    model = quick(sizes=[65], max_epochs=15)
    leaky = model.fit(X, y).path_["loss"].min()
    honest = model.fit(X, y, groups=np.arange(1200) // 8).path_["loss"].min()
    assert leaky < 0.2 < 0.5 < honest


def test_the_covariance_is_that_of_the_groups_sums(rng):
    groups, weight = rng.integers(40, size=300), rng.uniform(1, 3, 300)
    folds, _ = split_rows(*shuffled_units(weight, groups, rng), 0.1, 0)
    rows = folds.held_out
    values = rng.normal(size=(len(rows), 2))
    deviations = values - np.average(values, 0, weight[rows])
    sums = [
        weight[rows][groups[rows] == group] @ deviations[groups[rows] == group]
        for group in set(groups[rows])
    ]
    expected = len(sums) * np.cov(sums, rowvar=False) / weight[rows].sum() ** 2
    assert_allclose(folds.covariance(values, weight), expected)


def test_the_standard_error_of_a_normal_loss():
    path = quick(sizes=[1]).fit(*linear_truth(2000, 0, 3)).path_
    # The square of a normal variable has the variance 2σ⁴.
    assert_allclose(path["loss_se"], path["loss"] * np.sqrt(2 / 2000), rtol=0.1)


def test_auto_is_the_alpha_whose_gamma_the_audit_can_just_see():
    X, y = linear_truth(8000, 0, 3)
    few, many = (
        quick(alpha="auto", sizes=[1], audit_fraction=0.1).fit(X[:n], y[:n])
        for n in (2000, 8000)
    )
    # The noise is 1, and half of the audited rows measure an auditor.
    assert few.alpha_**0.5 * y[:2000].std() == pytest.approx(1.96 / 100**0.5, rel=0.05)
    assert many.alpha_**0.5 * y.std() == pytest.approx(1.96 / 400**0.5, rel=0.05)
    assert_allclose(few.path_["penalty"], few.alpha_ / 16)
    assert few.alpha == "auto" and "a smaller α would lower it" in summary_of(few)
    finer = few.with_alpha(few.alpha_ / 100)
    assert "More rows would lower γ" in summary_of(finer)
    assert finer.with_alpha("auto").alpha_ == few.alpha_


def test_the_summary_tells_a_clear_win_from_noise(rows):
    options = {"encoding": "standard", "max_epochs": 30}
    clear = summary_of(quick(sizes=[1, 9, 65], alpha=0.05, **options).fit(*rows))
    assert "The best of 3 candidates is a network with 9 nodes" in clear
    assert "a linear model with 1 node. Its loss + penalty is higher by 0.4" in clear
    assert "more than noise" in clear
    close = summary_of(quick(sizes=[9, 10], **options).fit(*linear_truth(600, 0, 3)))
    assert "may be noise" in close


def test_routed_groups_reach_the_network_in_a_search():
    X, y = (np.repeat(part, 8, axis=0) for part in linear_truth(150, 0))
    with config_context(enable_metadata_routing=True):
        model = quick(sizes=[65], max_epochs=15).set_fit_request(groups=True)
        search = GridSearchCV(model, {"k": [16]}, cv=GroupKFold(2))
        best = search.fit(X, y, groups=np.arange(1200) // 8).best_estimator_
        assert np.isfinite(best.net_.predict(X)).all()
    assert best.path_["loss"].min() > 0.5


def test_the_closing_audit_leaves_nothing_out():
    model = quick(audit_fraction=0.2).fit(*linear_truth(500, 0))
    assert len(model.audit_.notes) == 1 and "one half" in model.audit_.notes[0]


@pytest.mark.slow
def test_a_few_thresholds_are_found_among_many_useless_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 20))
    truth = 2.0 * ((X[:, 0] > 0.5) & (X[:, 1] < 0)) - 1.5 * (X[:, 2] > 1)
    y = truth + rng.normal(scale=0.5, size=8000)
    model = SizeRegularizedMLP(random_state=0).fit(X[:3000], y[:3000])
    assert np.mean((model.predict(X[3000:]) - truth[3000:]) ** 2) < 0.06
