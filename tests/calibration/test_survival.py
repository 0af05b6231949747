"""Repairs of the risk by a horizon."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sksurv.linear_model import CoxPHSurvivalAnalysis

import skmc
from skmc import MCAuditor, MulticalibratedSurvival
from tests.export.test_onnx import run as run_in_onnx

Repair = partial(MulticalibratedSurvival, horizon=5, random_state=0)


def cohort(n_rows, seed, competing=1e-9):
    """Smokers have more events, and leave the study sooner."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"age": rng.normal(size=n_rows), "smokes": rng.integers(2, size=n_rows)}
    )
    hazard = 0.04 * np.exp(0.5 * X["age"] + X["smokes"]).to_numpy()
    rates = np.broadcast_arrays(0.05 + 0.15 * X["smokes"], hazard, competing)
    times = rng.exponential(1 / np.array(rates))
    risk = hazard / (hazard + competing) * -np.expm1(-5 * (hazard + competing))
    return X, np.column_stack([times.argmin(axis=0), times.min(axis=0)]), risk


class Ranker(BaseEstimator):
    """Follows scikit-survival's interface, and reads only the first column."""

    def fit(self, X, y):
        event, time = (y[name] for name in y.dtype.names)
        assert event.dtype == bool
        self.rate_ = event.sum() / (time @ self.predict(X))
        return self

    def predict(self, X):
        return np.exp(0.5 * np.asarray(X)[:, 0])


class Exponential(Ranker):
    def predict_survival_function(self, X):
        return [partial(survival, rate) for rate in self.rate_ * self.predict(X)]


def survival(rate, time):
    return np.exp(-rate * time)


def error(model, competing=1e-9):
    X, _, risk = cohort(3000, 1, competing)
    return np.abs(model.predict(X) - risk).mean()


@pytest.mark.parametrize("competing", [1e-9, 0.1])
@pytest.mark.parametrize("model", [None, Ranker(), Exponential()], ids=repr)
def test_a_missing_column_is_learned_despite_censoring(model, competing):
    X, y, _ = cohort(12_000, 0, competing)
    repaired = Repair(model).fit(X, y)
    assert error(repaired, competing) < 0.03
    assert error(repaired._uncorrected(), competing) > 0.06


def test_true_risks_are_seldom_moved():
    moves = []
    for seed in range(12):
        X, y, risk = cohort(1500, seed)
        model = Repair(score_column="risk").fit(X.assign(risk=risk), y)
        moves.append(np.abs(model.predict(X.assign(risk=risk)) - risk).mean())
    assert np.median(moves) < 0.001
    assert np.mean(moves) < 0.015


def test_pos_label_picks_the_event_for_the_scorer_too():
    X, y, _ = cohort(6000, 0, competing=0.1)
    swapped = np.column_stack([np.choose(y[:, 0].astype(int), [0, 2, 1]), y[:, 1]])
    first, second = Repair().fit(X, y), Repair(pos_label=2).fit(X, swapped)
    assert_allclose(second.predict(X), first.predict(X))
    assert MCAuditor()(second, X, swapped) == MCAuditor(horizon=5)(first, X, y)
    assert second.score(X, swapped) == first.score(X, y)


def test_without_censoring_the_score_is_that_of_brier():
    X, y, _ = cohort(2000, 0)
    y[y[:, 0] == 0, 1] = 9
    model, has_event = Repair().fit(X, y), (y[:, 0] == 1) & (y[:, 1] <= 5)
    expected = 1 - np.mean((has_event - model.predict(X)) ** 2) / has_event.var()
    assert model.score(X, y) == pytest.approx(expected)


def test_a_search_over_a_pipeline_prefers_the_repair():
    X, y, _ = cohort(5000, 0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Repair(Exponential())),
        {"multicalibratedsurvival__max_rounds": [0, 2]},
        scoring=MCAuditor(["smokes"]),
        cv=2,
        error_score="raise",
    ).fit(X, y)
    assert search.best_index_ == 1
    assert MCAuditor(["smokes"]).report(search, X, y).outcome == "survival"
    with pytest.raises(ValueError, match="by time 5, but horizon=3"):
        MCAuditor(horizon=3)(search, X, y)


def test_scikit_survival_is_read_at_the_horizon():
    cox = CoxPHSurvivalAnalysis()
    X, y, _ = cohort(1500, 0)
    model = Repair(make_pipeline(StandardScaler(), cox), cv=2).fit(X, y)
    risks = [1 - each(5) for each in model.estimator_.predict_survival_function(X)]
    assert_allclose(next(model.staged_predict(X)), risks)
    found = MCAuditor(horizon=5).report(model.estimator_, X, y).violation
    assert found == pytest.approx(skmc.audit(X, y, risks, horizon=5).violation)


def test_a_frozen_classifier_gives_the_risk():
    X, y, _ = cohort(6000, 0)
    naive = LogisticRegression().fit(X, (y[:, 0] == 1) & (y[:, 1] <= 5))
    X, y, _ = cohort(8000, 2)
    assert error(Repair(FrozenEstimator(naive)).fit(X, y)) < 0.025
    with pytest.raises(ValueError, match="classifier cannot be trained"):
        Repair(naive).fit(X, y)


def test_it_is_saved_and_exported(tmp_path):
    X, y, _ = cohort(3000, 0)
    weight, groups = 1 + np.arange(3000) % 3, np.arange(3000) // 2
    model = Repair(Exponential()).fit(X, y, groups=groups)
    skmc.save(model, tmp_path / "risk.skmc")
    loaded = skmc.load(tmp_path / "risk.skmc", model.estimator_)
    assert_array_equal(loaded.predict(X), model.predict(X))
    X = X.assign(score=np.exp(X["age"]))
    model = Repair(score_column="score", score_scale="rank").fit(X, y, weight)
    assert_allclose(run_in_onnx(model, X)[:, 0], model.predict(X))


def test_the_time_in_x_is_noticed():
    X, y, _ = cohort(500, 0)
    assert "days" not in Repair().fit(X.assign(days=365 * y[:, 1]), y).features_


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"horizon": 1825}, {}, "past the follow-up"),
        ({"horizon": 1e-6}, {}, "No row has the event 1 by"),
        ({"horizon": None}, {}, "horizon must be"),
        ({}, {"exposure": np.ones(500)}, "exposure does not apply"),
    ],
)
@pytest.mark.filterwarnings("ignore:The horizon is")
def test_bad_arguments_are_named(options, arguments, message):
    X, y, _ = cohort(500, 0)
    y[y[:, 1] > 8] = 0, 8
    with pytest.raises(ValueError, match=message):
        Repair(**options).fit(X, y, **arguments)


class OfLabels(MulticalibratedSurvival):
    """Turns the y of scikit-learn's checks into events and times."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, as_follow_up(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, as_follow_up(y), sample_weight)


def as_follow_up(y):
    if y is None or np.iscomplexobj(np.asarray(y)):
        return y
    y = np.asarray(y, float)
    has_event = y == y.max(initial=-np.inf)
    return np.column_stack([has_event, np.where(has_event, 1, 9) + 0 * y])


@pytest.mark.filterwarnings("default")
@parametrize_with_checks([OfLabels(horizon=5)])
def test_estimator_check(estimator, check):
    check(estimator)
