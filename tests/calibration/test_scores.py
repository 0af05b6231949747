"""Scores, labels and wrapped models that are not what a repair first assumes."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import NuSVC
from skorch import NeuralNetRegressor

import skmc
from skmc import MCAuditor, audit, compare

SIZES = ["small", "medium", "large"]


def classifier(estimator=None, **options):
    return skmc.MulticalibratedClassifier(estimator, random_state=0, **options)


def regressor(estimator=None, **options):
    return skmc.MulticalibratedRegressor(estimator, random_state=0, **options)


@pytest.fixture
def sizes():
    """The true probabilities of three classes, in unsorted order, and their labels."""
    rng = np.random.default_rng(0)
    truth = softmax(1.5 * rng.normal(size=(1200, 3)), axis=1)
    return truth, np.array(SIZES)[rng.multinomial(1, truth).argmax(axis=1)]


@pytest.fixture
def line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    return X, X @ [1, -2] + rng.normal(size=400)


@pytest.fixture
def policies():
    """A tariff that is half too low for vans, the claims, and the years of cover."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"van": rng.integers(2, size=4000), "tariff": 1.0})
    years = rng.uniform(0.1, 2, 4000)
    return X, rng.poisson((1 + X["van"]) * years), years


@pytest.mark.parametrize(
    ("titles", "classes"), [(list("abc"), SIZES), ([f"p_{s}" for s in SIZES], None)]
)
def test_score_columns_are_matched_with_their_classes(titles, classes, sizes, tmp_path):
    truth, y = sizes
    X = pd.DataFrame(truth, columns=titles)
    model = classifier(score_column=titles, classes=classes).fit(X, y)
    skmc.save(model, tmp_path / "model")
    assert model.classes_.tolist() == sorted(SIZES)
    for each in model, skmc.load(tmp_path / "model"):
        assert_allclose(each.predict_proba(X), truth[:, ::-1], atol=0.05)
    assert audit(None, y, X, classes=classes).p_value > 0.05


@pytest.mark.parametrize("classes", [["fraud"], ["ok", "fraud"]])
def test_one_column_may_score_the_first_class(classes, gap):
    y = np.where(gap.target, "fraud", "ok")
    model = classifier(score_column="score", classes=classes).fit(gap.data, y)
    assert np.abs(model.predict_proba(gap.data)[:, 0] - gap.probability).mean() < 0.03


@pytest.mark.parametrize(
    "options",
    [
        {"classes": SIZES},
        {"classes": ["tiny"], "score_column": [0, 1, 2]},
        {"classes": ["small"], "score_column": [0, 1, 2]},
        {"classes": "small", "score_column": 0},
    ],
)
def test_classes_that_name_nothing_are_refused(options, sizes):
    with pytest.raises(ValueError, match="^classes"):
        classifier(**options).fit(*sizes)


def test_the_scorer_takes_the_classes_in_any_order(sizes):
    model = LogisticRegression().fit(*sizes)
    expected = MCAuditor([])(model, *sizes)
    assert MCAuditor([], classes=SIZES)(model, *sizes) == pytest.approx(expected)


def test_margins_of_pairs_are_refused_however_they_are_wrapped(sizes):
    pipeline = make_pipeline(StandardScaler(), NuSVC(decision_function_shape="ovo"))
    X, y = sizes[0][:150], sizes[1][:150]
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, y)
    for model in search, FrozenEstimator(search):
        with pytest.raises(ValueError, match="pairs of classes"):
            classifier(model).fit(X, y)
        with pytest.raises(ValueError, match="pairs of classes"):
            MCAuditor()(model, X, y)


def test_a_model_of_a_quantile_is_refused(line):
    trees = ensemble.HistGradientBoostingRegressor("quantile", quantile=0.8, max_iter=5)
    with pytest.raises(ValueError, match="predicts a quantile"):
        regressor(make_pipeline(StandardScaler(), trees)).fit(*line)


@pytest.mark.parametrize(
    "recode",
    [
        lambda y: 7 - 3 * y,
        lambda y: pd.Categorical(np.where(y, "closed", "open")),
        lambda y: np.where(y, "claimed", None),
    ],
)
def test_the_label_is_recognised_in_any_coding(recode, gap):
    X = gap.data.assign(state=recode(gap.target))
    model = classifier(score_column="score", max_rounds=0).fit(X, gap.target)
    assert "state" not in model.features_
    assert "Left out, as a copy of y: 'state'" in model.summary()
    assert "state" not in audit(X, gap.target, X["score"]).columns


def test_an_amount_is_recognised_on_another_scale(line):
    X = pd.DataFrame(line[0], columns=["a", "b"]).assign(grown=np.exp(line[1]))
    assert regressor(max_rounds=0).fit(X, line[1]).features_ == ["a", "b"]


def test_a_frozen_model_on_its_own_rows_is_refused(line):
    X, y = line[0], line[1] > 2 * np.random.default_rng(1).normal(size=400)
    forest = ensemble.RandomForestClassifier(30, random_state=0).fit(X[:200], y[:200])
    classifier(FrozenEstimator(forest)).fit(X[200:], y[200:])
    with pytest.raises(ValueError, match="it was trained"):
        classifier(FrozenEstimator(forest)).fit(X[:200], y[:200])


def test_training_a_frozen_model_again_leaves_its_repair_alone(line):
    X, y = line
    inner = Ridge().fit(X[:100], y[:100])
    model = regressor(FrozenEstimator(inner)).fit(X[100:], y[100:])
    expected = model.predict(X)
    inner.fit(X, -y)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("marker", [-1, 9, -999])
def test_a_marker_among_labels_is_refused(marker, gap):
    y = np.where(np.arange(6000) % 50, gap.target, marker)
    with pytest.raises(ValueError, match=f"also {marker}, "):
        audit(None, y, gap.probability)
    with pytest.raises(ValueError, match=f"{marker}, "):
        regressor(score_column="score", max_rounds=0).fit(gap.data, y)
    assert audit(None, y, gap.probability, outcome="continuous").n_rows == 6000


def test_a_guessed_ceiling_does_not_cut_in_silence(line):
    X, y = line[0], (line[1] + 10) / 20
    with pytest.raises(ValueError, match=r"bounds=\(0, None\)"):
        regressor(Ridge()).fit(X, y).predict([[40, 0]])
    assert regressor(Ridge(), bounds=(0, None)).fit(X, y).predict([[40, 0]]) > 2


@pytest.mark.parametrize("model", [None, PoissonRegressor(alpha=0)])
def test_counts_with_exposure_are_rates_with_weights(model, policies):
    X, claims, years = policies
    repair = regressor(model, score_column=None if model else "tariff", loss="poisson")
    found = repair.fit(X, claims, exposure=years).predict(X)
    assert_allclose(found, repair.fit(X, claims / years, years).predict(X))
    assert_allclose(found, 1 + X["van"], rtol=0.06)


def test_exposure_reaches_every_kind_of_audit(policies):
    X, claims, years = policies
    expected = audit(
        X, claims / years, X["tariff"], sample_weight=years, outcome="count"
    )
    X = X.assign(years=years)
    model = regressor(score_column="tariff").fit(X, claims, exposure=years)
    for report in (
        audit(X, claims, X["tariff"], exposure="years"),
        compare(X, claims, X["tariff"], model.predict(X), exposure="years").before,
        MCAuditor(exposure_column="years").report(model._uncorrected(), X, claims),
    ):
        pd.testing.assert_frame_equal(report.segments, expected.segments)
        assert (report.outcome, report.options["exposure"]) == ("count", "years")
    assert audit(X, 900 * claims, 900 * X["tariff"], exposure=years).outcome != "count"


def test_wrong_uses_of_exposure_are_named(policies):
    X, claims, years = policies
    with pytest.raises(ValueError, match="with exposure= instead"):
        regressor(score_column="tariff", loss="poisson").fit(X, claims, years)
    with pytest.raises(ValueError, match="with exposure= instead"):
        audit(X, claims, X["tariff"], sample_weight=years, outcome="count")
    with pytest.raises(ValueError, match="Its exposure is 0"):
        audit(X, claims, X["tariff"], exposure=years * X["van"])
    with pytest.raises(ValueError, match="Use MulticalibratedRegressor"):
        classifier().fit(X, claims > 0, exposure=years)


class WithOffset(RegressorMixin, BaseEstimator):
    """One rate, learned from counts and either their exposure or its logarithm."""

    def fit(self, X, y, init_score=None, exposure=None):
        self.rate_ = (
            y.sum() / (np.exp(init_score) if exposure is None else exposure).sum()
        )
        return self

    def predict(self, X):
        return np.full(len(X), self.rate_)


def test_a_model_with_an_offset_is_repaired_as_a_model_of_rates(policies):
    X, claims, years = policies
    model = regressor(WithOffset(), loss="poisson")
    for given in {"init_score": np.log(years / 2)}, {"exposure": years / 2}:
        assert_allclose(
            model.fit(X, claims, **given).predict(X), 2 + 2 * X["van"], 0.06
        )
        assert model.estimator_.rate_ == pytest.approx(3, abs=0.1)
    with pytest.raises(ValueError, match="offset init_score"):
        regressor(WithOffset()).fit(X, claims, init_score=np.log(years))


@pytest.mark.parametrize(
    ("model", "keyword"),
    [
        (GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {}), "ridge__"),
        (TransformedTargetRegressor(func=np.arcsinh, inverse_func=np.sinh), ""),
        (ensemble.StackingRegressor([("a", Ridge()), ("b", Lasso(0.01))]), ""),
    ],
    ids=["search", "transformed", "stacking"],
)
def test_weights_pass_through_meta_estimators(model, keyword, line):
    X, y = line
    weight = np.where(y > 0, 5.0, 0.2)
    alone = clone(model).fit(X, y, **{f"{keyword}sample_weight": weight})
    assert_allclose(
        regressor(model).fit(X, y, weight).estimator_.predict(X), alone.predict(X)
    )


def test_groups_reach_a_search_that_splits_by_them(line):
    search = GridSearchCV(Ridge(), {"alpha": [1e-3, 1e6]}, cv=GroupKFold(2))
    model = regressor(search).fit(*line, groups=np.arange(400) // 10)
    assert model.estimator_.best_params_ == {"alpha": 1e-3}


def test_each_unseeded_member_gets_a_seed_of_its_own(line):
    members = [(name, ensemble.ExtraTreesRegressor(2)) for name in "abc"]
    model = regressor(ensemble.VotingRegressor(members)).fit(*line)
    assert len({each.random_state for each in model.estimator_.estimators_}) == 3


def test_a_model_may_gain_its_probabilities_by_fitting(sizes):
    stack = ensemble.StackingClassifier([("linear", LogisticRegression())], cv=2)
    model = classifier(stack).fit(*sizes)
    assert np.abs(model.predict_proba(sizes[0]) - sizes[0][:, ::-1]).mean() < 0.1


def test_a_skorch_net_gets_y_as_it_was_given(line):
    X, y = line[0].astype("float32"), line[1].astype("float32")[:, None]
    torch.manual_seed(0)
    net = NeuralNetRegressor(torch.nn.Linear(2, 1), lr=0.2, max_epochs=5, verbose=0)
    module = regressor(net).fit(X, y).estimator_.module_
    assert_allclose(module.weight.detach()[0], [1, -2], atol=0.3)


def test_distances_are_cut_by_rows_and_columns(line):
    X, y = line
    on_columns = regressor(KNeighborsRegressor(), features=[])
    on_distances = regressor(KNeighborsRegressor(metric="precomputed"))
    assert_allclose(
        cross_val_score(on_distances, cdist(X, X), y, cv=2),
        cross_val_score(on_columns, X, y, cv=2),
    )


@pytest.mark.parametrize(
    ("labels", "titles"),
    [
        (["O+", "O", "O-"], ["pr O+", "pr O", "pr O-"]),
        (["b", "B", "a"], ["b", "B", "a"]),
        ([1, -1, 0], ["q_1", "q_-1", "q_0"]),
        ([20, 2, 3], [20, 2, 3]),
        ([20, 2, 3], ["q20", "q2", "q3"]),
        (["tram", "bus", "car"], ["ByTram", "BusShare", "ByCar"]),
    ],
)
def test_titles_are_matched_whatever_the_classes_are_called(labels, titles, rng):
    scores = pd.DataFrame(np.eye(3)[rng.integers(3, size=90)], columns=titles)
    y = np.array(labels)[scores.to_numpy().argmax(axis=1)]
    model = classifier(score_column=titles, max_rounds=0).fit(scores, y)
    assert_array_equal(model.predict(scores), y)


def test_titles_that_contradict_their_order_are_refused(rng):
    y = rng.choice(["bus", "car", "tramway"], 90)
    scores = pd.DataFrame(1 / 3, range(90), ["car", "bus", "tram"])
    with pytest.raises(ValueError, match="in their order"):
        audit(None, y, scores)


def test_a_column_that_settles_the_label_is_refused(gap, rng):
    state = np.where(gap.target, "lost", rng.choice(["open", "won"], 6000))
    closed = np.where(gap.target, rng.random(6000), np.nan)
    for column in state, closed:
        model = classifier(score_column="score", max_rounds=0)
        with pytest.raises(ValueError, match="'later' alone removes"):
            model.fit(gap.data.assign(later=column), gap.target)


def test_boosting_on_its_own_rows_is_refused(rng):
    X = rng.normal(size=(6000, 4))
    y = X[:, 0] > 2 * rng.normal(size=6000)
    inner = ensemble.HistGradientBoostingClassifier().fit(X[:3000], y[:3000])
    model = classifier(FrozenEstimator(inner), max_rounds=0).fit(X[3000:], y[3000:])
    with pytest.raises(ValueError, match="it was trained"):
        model.fit(X[:3000], y[:3000])


def test_a_frozen_step_is_copied_too(line):
    X, y = line
    inner = Ridge().fit(X[:100], y[:100])
    model = regressor(make_pipeline(StandardScaler(), FrozenEstimator(inner)))
    expected = model.fit(X[100:], y[100:]).predict(X)
    inner.fit(X, -y)
    assert_array_equal(model.predict(X), expected)


def test_wild_scores_that_flatten_the_rest_are_refused(rng):
    score = rng.normal(50, 5, 2000)
    y = rng.normal(score)
    score[::100] = -9000
    with pytest.raises(ValueError, match="20 score.* far outside"):
        regressor(score_column=0).fit(score[:, None], y)


def test_rates_are_not_scored_against_counts_in_silence(rng):
    X = pd.DataFrame({"rate": rng.uniform(1, 9, 500), "years": rng.uniform(3, 9, 500)})
    counts = rng.poisson(X.rate * X.years)
    model = regressor(score_column="rate", loss="poisson")
    expected = clone(model).fit(X, counts, exposure=X.years).predict(X)
    assert_array_equal(model.fit(X, counts, exposure="years").predict(X), expected)
    rates = model.score(X, counts / X.years, X.years)
    assert model.score(X, counts, exposure=X.years) == rates > 0.7
    assert model.score(X, counts) == rates  # by the column that fit was given
    by_name = MCAuditor(exposure_column="years")(model, X, counts)
    assert MCAuditor()(model, X, counts) == pytest.approx(by_name)

    X, years = X[["rate"]], X["years"]
    model.fit(X, counts, exposure=years)
    with pytest.raises(ValueError, match="give exposure="):
        model.score(X, counts)
    with pytest.raises(ValueError, match="set exposure_column"):
        MCAuditor()(model, X, counts)
    assert model.score(X, rng.poisson(X["rate"])) > 0.3  # one year each
