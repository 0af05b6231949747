"""Repairs of quantiles, and intervals."""

import math
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.metrics import d2_pinball_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skmc
from skmc import MCAuditor, MulticalibratedIntervals, MulticalibratedRegressor
from skmc._boosting._conformal import Conformal, fit_conformal
from skmc._boosting._loop import Fold
from skmc._boosting._stages import DirectLineLearner
from skmc.losses._objective import Objective
from skmc.losses._pinball import Pinball

Intervals = partial(MulticalibratedIntervals, random_state=0)
Quantile = partial(MulticalibratedRegressor, loss="quantile", random_state=0)


def rows(n_rows, seed):
    """The noise is skewed, and five times as wide in one group."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "g": rng.integers(3, size=n_rows)})
    return X, (
        2 * X["x"] + (1 + 4 * (X["g"] == 0)) * rng.gamma(2, size=n_rows)
    ).to_numpy()


def covered(ends, y):
    return pd.Series((ends[:, 0] <= y) & (y <= ends[:, 1]))


@pytest.mark.parametrize("q", [0.05, 0.5, 0.9, 0.99])
def test_a_mean_becomes_a_quantile_in_every_group(q):
    model, (X, y) = Quantile(Ridge(), quantile=q).fit(*rows(15_000, 0)), rows(60_000, 1)
    shares = pd.Series(y <= model.predict(X)).groupby(X["g"]).mean()
    assert_allclose(shares, q, atol=0.1 * np.sqrt(q * (1 - q)))
    best = 2 * X["x"] + (1 + 4 * (X["g"] == 0)) * stats.gamma.ppf(q, 2)
    slack = 0.006 / np.sqrt(q * (1 - q))  # few rows lie beyond a far quantile
    assert model.score(X, y) > d2_pinball_score(y, best, alpha=q) - slack


def test_the_units_of_y_do_not_matter():
    X, y = rows(3000, 0)
    small, large = (Quantile(quantile=0.9).fit(X, unit * y) for unit in (2**-20, 2**20))
    assert_allclose(small.predict(X) * 2**40, large.predict(X), rtol=1e-6)


def test_a_model_of_the_quantile_is_taken_as_that():
    X, y = rows(1000, 0)
    base = HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_iter=5)
    model = Quantile(base, quantile=0.9).fit(X, y)  # a warning would be an error
    assert MCAuditor()(model, X, y) == MCAuditor(quantile=0.9)(model, X, y)


def test_quantiles_of_counts_are_counts():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(9000, 1))
    means = np.array([0.2, 2, 6])
    y = rng.poisson(means[X[:, 0]])
    model = Quantile(quantile=0.5).fit(X, y)
    assert_array_equal(model.predict([[0], [1], [2]]), stats.poisson.ppf(0.5, means))
    assert MCAuditor().report(model, X, y).verdict != "violated"
    *_, last = model.staged_predict(X[:9])
    assert_array_equal(last, model.predict(X[:9]))


@pytest.mark.parametrize("q", [0.1, 0.5, 0.99])
def test_the_hessian_is_the_density_of_normal_noise(q):
    y, ones = np.random.default_rng(0).normal(0, 3, 100_000), np.ones(100_000)
    truth = stats.norm(0, 3)
    best = truth.ppf(q) * ones
    objective = Objective.of(Pinball(q, False)).adapted_to(y[None], best[None], ones)
    residual, hessian = objective.newton(y[None], best[None])
    assert residual.mean() == pytest.approx(0, abs=0.005)
    assert hessian.mean() == pytest.approx(truth.pdf(truth.ppf(q)), rel=0.08)


def claims(n_rows, seed):
    """The score is the median, and is far from the mean and from other quantiles."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"s": np.exp(rng.uniform(6, 8, n_rows))})
    X["g"] = rng.integers(2, size=n_rows)
    return X, (X["s"] * rng.lognormal(0, 1 + X["g"])).to_numpy()


@pytest.mark.parametrize("q", [0.05, 0.25, 0.9])
@pytest.mark.parametrize("unit", [1, 1e-3, 1e3])
def test_quantiles_of_skewed_amounts_from_a_score_in_any_unit(q, unit):
    (X, y), (X_new, y_new) = claims(12_000, 0), claims(30_000, 1)
    model = Quantile(score_column="s", quantile=q).fit(X, unit * y)
    below = pd.Series(unit * y_new <= model.predict(X_new))
    assert_allclose(below.groupby(X_new["g"]).mean(), q, atol=0.03)


@pytest.mark.parametrize(
    ("q", "limit"), [(0.9, {"max": 1500.5}), (0.3, {"min": 3500.5})]
)
def test_a_quantile_stays_at_a_policy_limit(q, limit):
    X, y = claims(6000, 0)
    model = Quantile(score_column="s", quantile=q).fit(X, y.clip(**limit))
    assert np.mean(model.predict(X) == sum(limit.values())) > 0.8


def test_the_quantile_line_is_that_of_linear_programming():
    X, y = claims(400, 0)
    weight = np.random.default_rng(0).uniform(0.5, 2, 400)
    score, loss = X[["s"]].to_numpy(), Pinball(0.3, False)
    fold = Fold(np.empty((0, 400)), y[None], weight, score.T, 400)
    line = DirectLineLearner(Objective.of(loss), fold, True, np.inf).stage(1)
    twin = QuantileRegressor(quantile=0.3, alpha=0).fit(score, y, weight)
    assert loss(y, line(score.T, None)[0]) @ weight == pytest.approx(
        loss(y, twin.predict(score)) @ weight, rel=1e-6
    )


@pytest.mark.parametrize("options", [{"loss": "quantile"}, {"quantile": 0.9}])
def test_the_loss_and_the_quantile_go_together(options):
    with pytest.raises(ValueError, match="go together"):
        MulticalibratedRegressor(**options).fit(*rows(50, 0))


def test_intervals_cover_in_every_group():
    model, (X, y) = Intervals(Ridge()).fit(*rows(20_000, 0)), rows(60_000, 1)
    assert_allclose(
        covered(model.predict_interval(X), y).groupby(X["g"]).mean(), 0.9, atol=0.02
    )
    assert_array_equal(model.predict(X), model.estimator_.predict(X))
    assert "The conformal step, on 5,000 rows" in model.summary()
    assert model.explain(X[:50])["upper", "g"].abs().max() > 5


@pytest.mark.parametrize("n_rows", [9, 10, 19, 20, 99, 200])
def test_the_conformal_step_takes_the_right_rank(n_rows, rng):
    y, ends = rng.normal(size=n_rows), np.sort(rng.normal(size=(2, n_rows)), axis=0)
    step = fit_conformal(ends, y, np.full(n_rows, 0.3), np.arange(n_rows), 0.9, 0.1)
    assert covered(step(ends).T, y).sum() == math.ceil(9 * (n_rows + 1) / 10)


def test_ends_never_cross(rng):
    low, high = Conformal(-0.9, 0.5, 1)(np.sort(rng.normal(size=(2, 999)), axis=0))
    assert (low <= high).all()


def test_few_rows_keep_the_guarantee_on_average():
    X, y = rows(2000, 999)
    fits = (Intervals(Ridge(), confidence_level=0.8, cv=2) for _ in range(60))
    shares = [
        covered(model.fit(*rows(56, seed)).predict_interval(X), y).mean()
        for seed, model in enumerate(fits)
    ]
    assert np.mean(shares) == pytest.approx(0.8, abs=0.04)  # 12 / 15, ± 3 errors


def test_too_few_rows_give_the_whole_range():
    X, y = rows(24, 0)
    with pytest.warns(UserWarning, match="6 conformal row"):
        model = Intervals().fit(X, np.abs(y))
    assert_array_equal(model.predict_interval(X[:1]), [[0, np.inf]])


def test_bounds_hold_and_zeros_stay_covered():
    X, y = rows(6000, 0)
    y = y.clip(0, 12)
    ends = Intervals(Ridge(), bounds=(0, 12)).fit(X, y).predict_interval(X * [3, 1])
    assert (ends.min(), ends.max()) == (0, 12)
    assert (ends[:, 0] <= ends[:, 1]).all()


def test_the_model_never_sees_a_conformal_row_or_its_group():
    class Spy(Ridge):
        def fit(self, X, y):
            self.seen_ = set(X.index)
            return super().fit(X, y)

    X, y = rows(400, 0)
    model = Intervals(Spy()).fit(X, y, groups=X.index // 4)
    assert len(model.estimator_.seen_) == 300 == 400 - model._conformal.n_rows
    assert len({row // 4 for row in model.estimator_.seen_}) == 75


def test_weights_say_whose_coverage_counts():
    X, y = rows(8000, 0)
    model = Intervals(features=[]).fit(X, y, np.where(X["g"] == 0, 100, 1))
    assert covered(model.predict_interval(X), y)[X["g"] == 0].mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_a_search_over_a_pipeline_prefers_the_repair():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Intervals(Ridge())),
        {"multicalibratedintervals__max_rounds": [0, 2]},
        scoring={
            "coverage": MCAuditor(["g"], coverage=0.9),
            "own": lambda m, X, y: m.score(X, y),
        },
        refit="coverage",
        cv=2,
        error_score="raise",
    ).fit(*rows(6000, 0))
    assert search.best_index_ == search.cv_results_["mean_test_own"].argmax() == 1
    assert MCAuditor(["g"]).report(search, *rows(999, 1)).outcome == "interval"


def test_intervals_are_saved_and_not_exported(tmp_path):
    X, y = rows(2000, 0)
    model = Intervals(score_column="x").fit(X, y)
    skmc.save(model, tmp_path / "ends.skmc")
    for loaded in skmc.load(tmp_path / "ends.skmc"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
        assert loaded.summary() == model.summary()
    with pytest.raises(ValueError, match="Intervals cannot be exported"):
        skmc.export.to_sql(model, "t")


def test_a_bad_row_is_named_by_its_own_position():
    X, y = rows(100, 0)
    X.loc[97, "x"] = np.nan
    with pytest.raises(ValueError, match="97"):
        Intervals(score_column="x").fit(X, y)
