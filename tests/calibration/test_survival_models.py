"""Survival models of other libraries, and censored outcomes in other codings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM

from skmc import MCAuditor, MulticalibratedSurvival, audit


@pytest.fixture
def cohort():
    """Return X, events with their times, and the true risks by time 4."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"dose": rng.normal(size=900), "arm": np.arange(900) % 2 * 1.0})
    hazard = 0.15 * np.exp(X["dose"].to_numpy())
    onset, leaves = rng.exponential(1 / hazard), rng.uniform(0, 20, 900)
    y = np.rec.fromarrays([onset < leaves, np.minimum(onset, leaves)], names="e,t")
    return X, np.asarray(y), 1 - np.exp(-4 * hazard)


def repair(model, **options):
    return MulticalibratedSurvival(model, horizon=4, random_state=0, **options)


@pytest.mark.parametrize(
    "model",
    [
        FastSurvivalSVM(rank_ratio=0.0, fit_intercept=True, random_state=0),
        CoxnetSurvivalAnalysis(alphas=[0.01]),
    ],
    ids=["predicts time", "has no baseline"],
)
def test_a_model_without_risks_is_read_as_a_rank(model, cohort):
    X, y, risk = cohort
    found = repair(model, features=["arm"]).fit(X, y).predict(X)
    assert np.abs(found - risk).mean() < 0.06


def test_a_model_is_not_read_past_its_last_time(cohort):
    X, y, risk = cohort
    short = y.copy()
    short["e"], short["t"] = y["e"] & (y["t"] < 1.5), y["t"].clip(max=1.5)
    cox = CoxPHSurvivalAnalysis().fit(X, short)
    with pytest.raises(ValueError, match="follow-up ends at time 1.5"):
        MCAuditor(horizon=4)(cox, X, y)
    with pytest.raises(ValueError, match="follow-up ends at time 1.5"):
        repair(FrozenEstimator(cox)).fit(X, y)
    ranked = repair(FrozenEstimator(cox), score_scale="rank").fit(X, y)
    assert np.abs(ranked.predict(X) - risk).mean() < 0.06


class LikeLifelines:
    """The true model, with the method of lifelines: a frame of times by rows."""

    def fit(self, X, y):
        raise AssertionError("It is frozen.")

    def predict_survival_function(self, X, times=None):
        return pd.DataFrame(np.exp(-np.outer(times, 0.15 * np.exp(X["dose"]))), times)


def test_a_model_that_returns_a_frame_of_survival(cohort):
    X, y, risk = cohort
    model = repair(FrozenEstimator(LikeLifelines())).fit(X, y)
    assert_allclose(next(model.staged_predict(X)), risk)


@pytest.mark.parametrize("pos_label", [None, 2])
def test_a_status_of_1_and_2_is_refused(pos_label, cohort):
    X, y, risk = cohort
    with pytest.raises(ValueError, match="If 1 marks censoring, subtract 1"):
        audit(X, np.c_[y["e"] + 1, y["t"]], risk, horizon=4, pos_label=pos_label)


def test_a_horizon_in_another_unit_is_told_from_a_rare_event(cohort):
    X, y, risk = cohort
    in_days = np.c_[y["e"], 365 * y["t"]]
    with pytest.raises(ValueError, match="Give both in one unit"):
        audit(X, in_days, risk, horizon=4)
    assert audit(X, in_days, risk / 365, horizon=4).verdict != "violated"
