"""γ = √(α + ε), with an ε that the closing audit measures."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

from skmc import NetworkAuditor, SizeRegularizedMLP, SizeRegularizedMLPClassifier, audit
from tests.neural_network._tools import summary_of


def bent(n, seed, bend):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + bend * X[:, 1] * X[:, 2] + rng.normal(size=n)


def linear(**options):
    defaults = {"sizes": [1], "grow": False, "max_epochs": 10, "random_state": 0}
    return SizeRegularizedMLP(**defaults | options)


def test_gamma_covers_what_a_model_that_is_too_small_leaves():
    X, y = bent(4000, 0, 0.5)
    model = linear().fit(X, y)
    assert model.gamma_ == pytest.approx(np.sqrt(1e-5 + model.epsilon_) * y.std())
    assert "more training would lower γ" in summary_of(model)
    X, y = bent(20_000, 1, 0.5)
    fresh = audit(X, y, model.predict(X), auditors=NetworkAuditor(15), random_state=0)
    assert model.gamma_ / 2 < fresh.lower_bound < model.gamma_


def test_the_margin_is_three_standard_errors_and_falls_with_the_rows():
    few, many = (linear().fit(*bent(n, 0, 0)) for n in (1000, 40_000))
    for model in few, many:
        margin = model.gamma_ - model.audit_.violation - model._limit.instability
        assert margin == pytest.approx(3.09 / model.audit_.n_rows**0.5, rel=0.08)
    assert many.gamma_ < few.gamma_ / 2


def test_repeated_rows_of_a_group_do_not_lower_gamma():
    X, y = (np.repeat(part, 9, axis=0) for part in bent(300, 0, 0))
    model = linear().fit(X, y, groups=np.arange(2700) // 9)
    assert model.gamma_ > 2.5 / (model.audit_.n_rows / 9) ** 0.5


def test_without_reserved_rows_gamma_rests_on_the_folds():
    X, y = bent(2000, 0, 0.5)
    model = linear(audit_fraction=0).fit(X, y)
    assert model.audit_ is None and model.gamma_ > 0.2
    tiny = linear().fit(X[:15], y[:15])
    assert tiny.gamma_ is tiny.epsilon_ is None and "too few" in summary_of(tiny)


def test_the_log_loss_has_its_own_constant():
    X, logit = bent(2000, 0, 0)
    y = np.random.default_rng(1).random(2000) < expit(logit)
    options = {"sizes": [1], "grow": False, "max_epochs": 10, "random_state": 0}
    model = SizeRegularizedMLPClassifier(**options).fit(X, y)
    assert model.gamma_ == pytest.approx(np.sqrt((1e-5 + model.epsilon_) / 2))
    assert model.gamma_ > model.audit_.violation + 0.02


@pytest.fixture(scope="module")
def two_sizes():
    return linear(sizes=[1, 17, 18], max_epochs=20).fit(*bent(3000, 0, 1))


def test_a_network_that_was_not_audited_pays_for_its_higher_loss(two_sizes):
    smaller = two_sizes.with_alpha(0.5)
    assert (smaller.n_nodes_, smaller.audit_) == (1, None)
    assert smaller.gamma_ > 2 / np.pi  # the violation of the sign of x1 · x2
    same = two_sizes.with_alpha(2e-5)
    assert same.gamma_ == pytest.approx(two_sizes.gamma_)


@pytest.mark.slow
def test_the_path_shows_each_violation_on_new_rows(two_sizes):
    X, y = bent(3000, 1, 1)
    display = two_sizes.plot_path(Figure().subplots(), X=X, y=y)
    violation = display.path["violation"]
    assert violation[0] > 0.5 > 3 * violation[1]
    assert sorted(display.violation_ax_.lines[1].get_ydata()) == sorted(violation)
    assert "violation" not in two_sizes.path_


def test_gamma_covers_the_error_of_many_weights_that_few_rows_leave():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(21_500, 200)), rng.normal(scale=0.1, size=200)
    y = X @ slopes + rng.normal(size=len(X))
    model = linear(encoding="standard", max_epochs=50).fit(X[:1500], y[:1500])
    # The best auditor is the sign of the error, which is linear.
    violation = np.abs(X[1500:] @ slopes - model.predict(X[1500:])).mean()
    limit = model._limit
    assert limit.found + limit.margin < violation < 1.15 * model.gamma_
