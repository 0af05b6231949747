"""What a repair does to predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from skmc import MulticalibratedClassifier, MulticalibratedRegressor, audit
from skmc._boosting import _loop
from skmc.datasets import make_subgroup_gap
from skmc.losses import Tweedie

FAMILIES = ["trees", "segments", "linear", DecisionTreeRegressor(max_depth=3)]


def classifier(**options):
    return MulticalibratedClassifier(
        **{"score_column": "score", "random_state": 0} | options
    )


def regressor(**options):
    return MulticalibratedRegressor(
        **{"score_column": "score", "random_state": 0} | options
    )


def crossing(n_rows, seed):
    """Group b is right on average, too high at low scores and too low at high ones."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "group": rng.choice(list("abc"), n_rows),
            "score": rng.uniform(0.25, 0.75, n_rows),
        }
    )
    truth = X["score"] + (X["group"] == "b") * 0.9 * (X["score"] - 0.5)
    return X, (rng.uniform(size=n_rows) < truth).astype(int)


def violation_left(model):
    X, y = crossing(200_000, 1)
    after = model.fit(*crossing(30_000, 0)).predict_proba(X)
    before, after = (
        audit(X, y, p, subgroups=["group"]).violation for p in (X["score"], after)
    )
    return after / before


@pytest.mark.parametrize("auditors", FAMILIES, ids=str)
def test_each_family_multicalibrates(auditors):
    assert violation_left(classifier(auditors=auditors)) < 1 / 3


def test_multiaccuracy_leaves_a_crossing_fault():
    assert violation_left(classifier(notion="multiaccuracy", features=["group"])) > 0.8


def test_multiaccuracy_fixes_a_shift(gap, fresh):
    model = classifier(notion="multiaccuracy").fit(gap.data, gap.target)
    error = model.predict_proba(fresh.data)[:, 1] - fresh.probability
    assert abs(error[fresh.in_subgroup].mean()) < 0.05


@pytest.mark.slow
def test_later_rounds_read_the_updated_score(rng):
    # A sum of six columns is hard for small trees, and easy once the score holds it.
    X = rng.normal(size=(12_000, 6))
    y = np.maximum(X.sum(axis=1), 0) ** 2
    one, many = (
        MulticalibratedRegressor(max_rounds=n, random_state=0).fit(X[:8000], y[:8000])
        for n in (1, 5)
    )
    assert one.n_rounds_ == 1 < many.n_rounds_
    assert many.score(X[8000:], y[8000:]) > one.score(X[8000:], y[8000:])


@pytest.mark.parametrize("auditors", FAMILIES[:3])
@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "poisson"])
def test_weights_are_repeated_rows(auditors, loss, gap):
    X, y = gap.data[:1500], gap.target[:1500]
    repeats = np.random.default_rng(0).integers(4, size=1500)
    rows = np.arange(1500).repeat(repeats)
    splits = list(KFold(3).split(X))
    repeated = [
        [np.flatnonzero(np.isin(rows, side)) for side in split] for split in splits
    ]
    first = regressor(auditors=auditors, loss=loss, cv=splits).fit(X, y, repeats)
    second = regressor(auditors=auditors, loss=loss, cv=repeated).fit(
        X.iloc[rows], y[rows]
    )
    assert first.n_rounds_ > 0
    assert_allclose(first.predict(X), second.predict(X), rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared_error", "gamma", Tweedie(1.5)])
@pytest.mark.parametrize(
    ("weight_unit", "y_unit"), [(1000, 1), (1 / 6000, 1), (1, 1e6), (1, 0.3)]
)
def test_units_change_nothing(loss, weight_unit, y_unit, gap):
    rng = np.random.default_rng(0)
    X, y, weight = gap.data, rng.gamma(4, gap.probability / 4), rng.lognormal(size=6000)
    expected = (
        regressor(loss=loss).fit(X, y * 5, weight).predict(X.assign(score=X["score"]))
    )
    scaled = X.assign(score=X["score"] * y_unit)
    model = regressor(loss=loss).fit(scaled, y * 5 * y_unit, weight * weight_unit)
    assert_allclose(model.predict(scaled) / y_unit, expected, rtol=1e-6)


def test_threads_change_nothing(gap, fresh):
    one, three = (
        classifier(n_jobs=n).fit(gap.data, gap.target).predict_proba(fresh.data)
        for n in (1, 3)
    )
    assert_array_equal(one, three)


def test_pure_noise_is_not_corrected_for_harm(rng):
    X, y = rng.normal(size=(22_000, 3)), rng.integers(2, size=22_000)
    model = MulticalibratedClassifier(LogisticRegression(C=1e-4), random_state=0).fit(
        X[:2000], y[:2000]
    )
    base, repaired = (
        log_loss(y[2000:], m.predict_proba(X[2000:])) for m in (model.estimator_, model)
    )
    assert repaired < 1.003 * base


def test_a_calibrated_model_keeps_its_ranking(rng):
    X = pd.DataFrame(rng.normal(size=(25_000, 4)), columns=list("abcd"))
    X["score"] = expit(X["a"] + X["b"])
    y = rng.uniform(size=len(X)) < X["score"]
    p = classifier().fit(X[:5000], y[:5000]).predict_proba(X[5000:])[:, 1]
    assert (
        roc_auc_score(y[5000:], p) > roc_auc_score(y[5000:], X["score"][5000:]) - 0.005
    )
    assert log_loss(y[5000:], p) < log_loss(y[5000:], X["score"][5000:]) + 0.005
    assert len(np.unique(p)) > 0.99 * len(p)


def test_exact_predictions_pass_through_and_the_summary_says_why(gap):
    model = regressor().fit(gap.data, gap.data["score"])
    assert_array_equal(model.predict(gap.data), gap.data["score"])
    assert "pass through" in model.summary()


def test_the_summary_names_the_groups_that_moved(gap):
    summary = classifier().fit(gap.data, gap.target).summary()
    assert "region = north" in summary and "sex = female" in summary


def test_scores_of_exactly_zero_and_one_are_repaired(gap):
    X = gap.data.assign(score=gap.data["score"].round())
    p = classifier().fit(X, gap.target).predict_proba(X)[:, 1]
    assert p.min() > 0.05 and p.max() < 0.85


def test_the_global_slope_is_never_negative(gap):
    X = gap.data.assign(score=1 - gap.data["score"])
    with pytest.raises(ValueError, match="falls as the score rises"):
        classifier(max_rounds=0).fit(X, gap.target)
    noise = np.random.default_rng(0).uniform(0.05, 0.9, len(X))
    X["score"] = noise + 0.03 * X["score"]
    with pytest.warns(UserWarning, match="does not rise with the score"):
        model = classifier(max_rounds=0).fit(X, gap.target)
    assert np.ptp(model.predict_proba(X)[:, 1]) < 1e-9


def test_deciles_need_the_rank_scale(gap, fresh):
    X, X_new = (
        d.data.assign(score=np.ceil(d.data["score"] * 20 - 5)) for d in (gap, fresh)
    )
    with pytest.raises(ValueError, match="score_scale='rank'"):
        classifier().fit(X, gap.target)
    p = classifier(score_scale="rank").fit(X, gap.target).predict_proba(X_new)[:, 1]
    assert np.abs(p - fresh.probability).mean() < 0.035


def test_soft_labels_go_to_the_regressor(gap, fresh):
    with pytest.raises(ValueError, match="regressor"):
        classifier().fit(gap.data, gap.probability)
    model = regressor(loss="log_loss").fit(gap.data, gap.probability)
    assert np.abs(model.predict(fresh.data) - fresh.probability).mean() < 0.005


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_several_classes(loss, rng):
    logits, group = rng.normal(size=(9000, 4)), rng.integers(3, size=9000)
    truth = softmax(logits + 1.5 * np.outer(group == 1, [1, 0, 0, -1]), axis=1)
    y = (truth.cumsum(axis=1) < rng.uniform(size=(9000, 1))).sum(axis=1)
    X = np.column_stack([softmax(logits, axis=1), group])
    p = (
        classifier(score_column=[0, 1, 2, 3], loss=loss)
        .fit(X[:6000], y[:6000])
        .predict_proba(X[6000:])
    )
    assert_allclose(p.sum(axis=1), 1)
    assert np.abs(p - truth[6000:]).mean() < 0.6 * np.abs(X[:, :4] - truth).mean()


@pytest.mark.parametrize(
    ("y", "bounds", "expected"),
    [
        ([0, 1], "auto", (0, 1)),
        ([0, 5], "auto", (0, np.inf)),
        ([-1, 5], "auto", (-np.inf, np.inf)),
        ([0, 1], None, (-np.inf, np.inf)),
        ([0, 5], (1, 4), (1, 4)),
    ],
)
def test_bounds(y, bounds, expected):
    X = np.tile([[0.0], [1.0]], (50, 1))
    model = MulticalibratedRegressor(Ridge(), bounds=bounds).fit(X, y * 50)
    assert model.bounds_ == expected
    low, high = model.predict([[-50], [50]])
    assert (
        max(expected[0], -1e9) <= low < y[0] + 1.01
        and y[1] - 1.01 < high <= expected[1]
    )


@pytest.mark.parametrize("loss", ["poisson", "gamma", Tweedie(1.5)])
def test_a_log_link_keeps_the_total(loss, gap, rng):
    y, weight = rng.gamma(1, 3 * gap.probability), rng.uniform(size=6000)
    X = gap.data.assign(score=gap.data["score"] - 0.3)  # some scores are negative
    p = regressor(loss=loss).fit(X, y, weight).predict(X)
    assert p.min() > 0
    assert_allclose(weight @ p, weight @ y)


def test_only_the_named_columns_are_read(gap):
    model = classifier(features=["age"], repair_groups=["region"]).fit(
        gap.data, gap.target
    )
    p = model.predict_proba(gap.data)
    assert model.features_ == ["region", "age"] and "repair_groups" in model.summary()
    assert_array_equal(p, model.predict_proba(gap.data.assign(sex="male")))
    assert not np.allclose(p, model.predict_proba(gap.data.assign(region="west")))


@pytest.mark.parametrize("auditors", FAMILIES, ids=str)
def test_an_unseen_level_gets_the_average_of_the_known_ones(auditors, gap):
    model = regressor(auditors=auditors).fit(gap.data, gap.target)
    X, shares = gap.data[:50], gap.data["region"].value_counts(normalize=True)
    expected = sum(
        share * model.predict(X.assign(region=level)) for level, share in shares.items()
    )
    assert_allclose(model.predict(X.assign(region="east")), expected)
    assert_allclose(model.predict(X.assign(region=None)), expected)


def test_an_unseen_level_can_warn_or_be_refused(gap):
    model, X = regressor().fit(gap.data, gap.target), gap.data.assign(region="east")
    with pytest.warns(UserWarning, match="'region'.*'east'"):
        model.set_params(handle_unknown="warn").predict(X)
    with pytest.raises(ValueError, match="'region'.*'east'"):
        model.set_params(handle_unknown="error").predict(X)


@pytest.mark.parametrize("column", ["region", "age"])
def test_missing_values_are_a_group(column):
    data = make_subgroup_gap(6000, random_state=0)
    X = data.data[["score"]].assign(
        **{column: data.data[column].mask(data.in_subgroup)}
    )
    error = regressor().fit(X, data.probability).predict(X) - data.probability
    assert np.abs(error).max() < 0.02


def test_stages_run_from_the_score_to_the_prediction(gap):
    model = classifier().fit(gap.data, gap.target)
    first, *_, last = model.staged_predict_proba(gap.data)
    assert_array_equal(first[:, 1], gap.data["score"])
    assert_array_equal(last, model.predict_proba(gap.data))
    rates = regressor(loss="poisson").fit(gap.data, gap.target)
    assert_array_equal(
        list(rates.staged_predict(gap.data))[-1], rates.predict(gap.data)
    )


@pytest.mark.parametrize("verbose", [0, 1])
def test_progress_shows_under_verbose(verbose, gap, capsys):
    classifier(verbose=verbose).fit(gap.data, gap.target)
    assert ("Repairing" in capsys.readouterr().err) == bool(verbose)


def test_repair_groups_mend_a_trend_in_rare_claims():
    rng, by_age = np.random.default_rng(0), np.array([1.35, 1.1, 1.05, 1.0, 0.8, 0.75])
    X = pd.DataFrame({"age": rng.integers(6, size=40_000), "tariff": 0.15})
    exposure = rng.uniform(0.1, 1, len(X))
    rate = rng.poisson(0.15 * by_age[X["age"]] * exposure) / exposure
    model = MulticalibratedRegressor(
        score_column="tariff",
        loss="poisson",
        features=[],
        repair_groups=["age"],
        random_state=0,
    ).fit(X, rate, sample_weight=exposure)
    price = model.predict(pd.DataFrame({"age": range(6), "tariff": 0.15}))
    assert np.std(0.15 * by_age / price) < np.std(by_age) / 3


@pytest.mark.parametrize(("size", "n_tried"), [(0.25, 1), (2.0, 2)])
def test_a_second_round_is_tried_only_after_a_large_first(size, n_tried):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice([-0.5, 0.5], 4000), "s": rng.normal(size=4000)})
    model = MulticalibratedRegressor(score_column="s", max_rounds=2, random_state=0)
    attempts = model.fit(X, rng.normal(X["s"] + size * X["a"]))._repair.history.attempts
    assert attempts[1].kept and sum(each.is_round for each in attempts) == n_tried


def test_blocks_of_rows_change_nothing(monkeypatch, rng):
    X, y = make_subgroup_gap(4000, return_X_y=True, random_state=0)
    weight = rng.uniform(0.5, 2, len(y))
    whole = classifier().fit(X, y, weight)
    monkeypatch.setattr(_loop, "_BLOCK", 333)
    in_blocks = classifier().fit(X, y, weight)
    assert whole.n_rounds_ > 0
    assert_allclose(in_blocks.predict_proba(X), whole.predict_proba(X), rtol=1e-12)
