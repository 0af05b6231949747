"""Input that could be misread gets the right answer, or an error with the way out."""

import numpy as np
import pandas as pd
import pytest
import skorch
import torch
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn import ensemble
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from skmc import (
    MCAuditor,
    MulticalibratedClassifier,
    MulticalibratedRegressor,
    SizeRegularizedMLP,
    audit,
    compare,
)
from skmc.exceptions import DataWarning

pytestmark = pytest.mark.usefixtures("brief_auditors")

N = 3000


@pytest.fixture
def draw():
    return np.random.default_rng(0)


@pytest.fixture
def labels(draw):
    """Return a frame with the true chance "p", and the labels."""
    X = pd.DataFrame({"plan": draw.choice(["basic", "plus"], N)})
    X["p"] = expit(draw.normal(-1, 1, N))
    return X, (draw.random(N) < X["p"]).to_numpy().astype(int)


@pytest.fixture
def amounts(draw):
    """Return a frame with the true mean "m", and the amounts."""
    X = pd.DataFrame({"plan": draw.choice(["basic", "plus"], N)})
    X["m"] = draw.uniform(20, 60, N)
    return X, draw.gamma(8, X["m"] / 8)


def classifier(estimator=None, **options):
    options |= {"score_column": "p"} if estimator is None else {}
    return MulticalibratedClassifier(estimator, random_state=0, **options)


def regressor(**options):
    return MulticalibratedRegressor(score_column="m", random_state=0, **options)


def test_two_different_splits_of_one_frame_are_refused(labels):
    X, y = labels[0], pd.Series(labels[1])
    first, second = X.sample(2000, random_state=0), y.sample(2000, random_state=1)
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]"):
        audit(first, second, first["p"])
    with pytest.raises(ValueError, match="index of y_pred has the labels of y's"):
        audit(None, y, X["p"][::-1])
    assert audit(X[:-1], y[1:], X["p"][:-1]).n_rows == N - 1  # a shifted series


def test_masked_values_are_missing(amounts):
    X, y = amounts
    is_masked = np.arange(N) % 9 == 0
    with pytest.raises(ValueError, match="masked"):
        audit(X, np.ma.array(y, mask=is_masked), X["m"])
    with pytest.raises(ValueError, match="y_pred has NaN"):
        audit(X, y, np.ma.array(X["m"], mask=is_masked))
    column = np.ma.array(np.arange(N) % 2, mask=is_masked)
    assert "x0 is missing" in audit(column, y, X["m"]).measures.index


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_tensors_are_read_by_value(dtype, labels):
    X, y = labels
    score = torch.tensor(X["p"].to_numpy(), dtype=dtype, requires_grad=True)
    columns = torch.tensor((X[["plan"]] == "plus").to_numpy(), dtype=dtype)
    expected = audit(columns.double().numpy(), y, score.detach().double().numpy())
    assert audit(columns, torch.tensor(y), score).violation == expected.violation


def test_y_and_its_prediction_in_the_wrong_order(labels, draw):
    X, y = labels
    for outcome, mean in (y, X["p"]), (draw.poisson(3 * X["p"]), 3 * X["p"]):
        with pytest.raises(ValueError, match="wrong order"):
            audit(X, mean, outcome)
    assert audit(X, X["p"], y, outcome="continuous").n_rows == N


@pytest.mark.parametrize("convert", [np.log, lambda m: m / 1000, lambda m: m + 273])
def test_a_score_in_another_unit_is_refused(convert, amounts):
    X, y = amounts
    with pytest.raises(ValueError, match="differ in unit"):
        audit(X, y, convert(X["m"]))
    assert audit(X, y, convert(X["m"]), outcome="continuous").verdict == "violated"
    assert audit(X, y, convert(X["m"]), score_scale="rank").verdict != "violated"


def test_a_repair_rescales_a_score_unless_it_would_be_clipped(amounts):
    X, y = amounts
    small = X.assign(m=X["m"] / 1000)
    assert np.abs(regressor().fit(small, y).predict(small) - X["m"]).mean() < 1
    with pytest.raises(ValueError, match="would be clipped"):
        regressor().fit(X, y / y.max())


@pytest.mark.parametrize(("shift", "marker"), [(0, -9), (-40, -999), (0, 99999)])
def test_a_marker_among_amounts_is_refused_by_every_job(shift, marker, amounts):
    X, y = amounts[0], amounts[1] + shift
    X["m"] += shift
    y[::40] = marker
    for call in (
        lambda: audit(X, y, X["m"]),
        lambda: regressor().fit(X, y),
        lambda: SizeRegularizedMLP().fit(X, y),
    ):
        with pytest.raises(ValueError, match=f"has the value {marker}"):
            call()
    assert audit(X, y, X["m"], outcome="continuous").n_rows == N


def test_minus_one_is_a_marker_among_counts_but_not_among_returns(labels, draw):
    X, is_lost = labels[0], labels[1] == 1
    counts = np.where(np.arange(N) % 10, draw.poisson(2, N), -1)
    with pytest.raises(ValueError, match="also -1"):
        audit(X, counts, np.full(N, 2.0))
    returns = np.where(is_lost, -1, draw.uniform(0.5, 1, N))
    assert audit(X, returns, np.full(N, 0.75)).verdict == "violated"


LATE_COLUMNS = {
    "a reminder": lambda y, draw: np.where(y | (draw.random(N) < 0.04), "sent", "no"),
    "an amount": lambda y, draw: y * draw.gamma(2, 500, N) + (draw.random(N) < 0.01),
    "a date": lambda y, draw: pd.to_datetime(
        np.where(y, draw.integers(9000, size=N), np.nan), unit="D"
    ),
}


@pytest.mark.parametrize("name", LATE_COLUMNS)
def test_a_column_that_gives_the_label_away_must_be_named(name, labels, draw):
    X, y = labels
    X["late"] = LATE_COLUMNS[name](y, draw)
    for call in (
        lambda: audit(X, y, X["p"]),
        lambda: audit(X, y * draw.integers(1, 4, N), 2 * X["p"]),
        lambda: compare(X, y, X["p"], X["p"] / 2),
        lambda: classifier().fit(X, y),
        lambda: audit(X, np.c_[y, np.where(y, 1, 9)], X["p"], horizon=5),
    ):
        with pytest.raises(ValueError, match="'late' alone removes"):
            call()
    assert audit(X, y, X["p"], subgroups=["late"]).verdict == "violated"
    model = classifier(features=["late"]).fit(X, y)
    assert model.features_ == ["late"] and MCAuditor()(model, X, y) <= 0


def test_a_strong_column_is_not_taken_for_a_late_one(labels, draw):
    X, _ = labels
    X["risky"] = draw.normal(0, 2, N)
    y = draw.random(N) < expit(X["risky"])
    assert audit(X, y, X["p"]).verdict == "violated"
    sharp = expit(9 * X["risky"])  # a finer copy of the score is no leak either
    assert audit(X, draw.random(N) < sharp, sharp).verdict != "violated"


def test_weights_exposure_and_groups_are_no_features(amounts, draw):
    X, y = amounts
    X = X.assign(w=draw.uniform(1, 2, N), e=draw.uniform(1, 2, N), i=np.arange(N) % 99)
    for w, e, i in ("w", "e", "i"), (X["w"], X["e"].to_numpy(), X["i"]):
        model = regressor().fit(X, y * X["e"], w, exposure=e, groups=i)
        assert model.features_ == ["plan"]
    named = regressor(features=["e"]).fit(X, y * X["e"], exposure="e")
    assert named.features_ == ["e"]
    network = SizeRegularizedMLP(sizes=[1], max_epochs=1, random_state=0).fit(X, y, "w")
    assert_array_equal(network.predict(X), network.predict(X.assign(w=9.0)))


def test_repeated_forecasts_of_one_event_are_one_cluster(labels):
    rows = np.arange(150).repeat(20)
    X, y = labels[0].iloc[rows].assign(day=np.arange(N) % 20), labels[1][rows]
    report = audit(X, y, X["p"])
    assert report.p_value == audit(X, y, X["p"], groups=rows).p_value > 0.05
    assert "repeated forecasts" in report.notes[0]
    repaired = classifier().fit(X, y).predict_proba(X)[:, 1]
    assert np.abs(repaired - X["p"]).mean() < 0.03
    rounded = labels[0]["p"].round(2)
    assert audit(None, labels[1], rounded).options["groups"] is None


def test_a_timid_frozen_model_on_new_rows_is_repaired(draw):
    X = draw.normal(size=(2 * N, 3))
    y = X[:, 0] + 0.05 * draw.normal(size=2 * N) > 0.3
    for model in (
        ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
        ensemble.RandomForestClassifier(20, max_features=1, random_state=0),
    ):
        frozen = FrozenEstimator(model.fit(X[:N], y[:N]))
        assert classifier(frozen).fit(X[N:], y[N:]).score(X, y) > 0.97


def test_a_frozen_forest_on_its_own_rows_is_refused(amounts, labels, draw):
    noise = {name: draw.random(N) for name in "abc"}
    X, y = amounts[0][["m"]].assign(**noise), amounts[1]
    forest = FrozenEstimator(
        ensemble.RandomForestRegressor(20, random_state=0).fit(X, y)
    )
    with pytest.raises(ValueError, match="it was trained"):
        MulticalibratedRegressor(forest, random_state=0).fit(X, y)
    X, y = labels[0][["p"]].assign(**noise), labels[1]
    for model in (
        ensemble.RandomForestClassifier(60, random_state=0),
        ensemble.HistGradientBoostingClassifier(random_state=0),
    ):
        with pytest.raises(ValueError, match="it was trained"):
            classifier(FrozenEstimator(model.fit(X, y))).fit(X[:800], y[:800])


def test_a_net_that_cloning_does_not_reset_is_refused(amounts):
    X, y = amounts[0][["m"]].to_numpy(np.float32) / 40, amounts[1].astype(np.float32)
    net = skorch.NeuralNetRegressor(torch.nn.Linear(1, 1), max_epochs=1, verbose=0)
    net.fit(X, y[:, None])
    with pytest.raises(ValueError, match="every clone would keep"):
        MulticalibratedRegressor(net).fit(X, y[:, None])


def test_a_wrapped_threshold_is_not_dropped(labels):
    X, y = labels[0][["p"]], labels[1]
    with pytest.raises(ValueError, match="threshold outside"):
        classifier(FixedThresholdClassifier(LogisticRegression())).fit(X, y)
    model = classifier(TunedThresholdClassifierCV(LogisticRegression(), cv=2))
    with pytest.raises(ValueError, match="threshold outside"):
        model.fit(X, y, groups=np.arange(N) // 2).predict(X)


@pytest.mark.parametrize("wrapper", [RFECV, TunedThresholdClassifierCV])
def test_a_wrapper_that_takes_no_weights_gets_none(wrapper, labels, draw):
    X, y = labels[0][["p"]].assign(other=draw.random(N)), labels[1]
    with pytest.warns(DataWarning, match="only the correction is weighted"):
        classifier(wrapper(LogisticRegression(), cv=2)).fit(X, y, 1 + draw.random(N))
