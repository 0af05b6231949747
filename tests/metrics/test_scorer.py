import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skmc import MCAuditor, MulticalibratedRegressor, audit, lowest_loss_within

CV = KFold(3)


class Distorted(ClassifierMixin, BaseEstimator):
    """Predicts the column "truth", drawn towards one half and then shifted."""

    def __init__(self, shrink=0.0, shift=0.0):
        self.shrink, self.shift = shrink, shift

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        p = X["truth"] + self.shrink * (0.5 - X["truth"]) + self.shift
        return np.column_stack([1 - p, p])


@pytest.fixture
def rows(gap):
    weight = np.random.default_rng(0).lognormal(size=6000)
    return gap.data.assign(truth=gap.probability, weight=weight), gap.target


def direct(X, y, weighted):
    parts = [(X.iloc[test], y[test]) for _, test in CV.split(X)]
    return [
        -audit(
            X,
            y,
            X["truth"],
            subgroups=["sex"],
            sample_weight=X["weight"] if weighted else None,
        ).violation
        for X, y in parts
    ]


@pytest.mark.parametrize(
    ("routing", "n_jobs"),
    [(False, None), (True, None), pytest.param(True, 2, marks=pytest.mark.slow)],
)
def test_each_fold_equals_a_direct_audit(routing, n_jobs, rows):
    scorers = {
        "plain": MCAuditor(["sex"]),
        "weighted": MCAuditor(["sex"], weight_column="weight"),
    }
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_validate(
            Distorted(), *rows, scoring=scorers, cv=CV, n_jobs=n_jobs
        )
    assert_allclose(scores["test_plain"], direct(*rows, False))
    assert_allclose(scores["test_weighted"], direct(*rows, True))


def test_weights_arrive_by_routing(rows):
    with sklearn.config_context(enable_metadata_routing=True):
        model, params = (
            Distorted().set_fit_request(sample_weight=False),
            {"sample_weight": rows[0]["weight"]},
        )
        scores = cross_val_score(
            model, *rows, scoring=MCAuditor(["sex"]), cv=CV, params=params
        )
    assert_allclose(scores, direct(*rows, True))


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="added in 1.7")
@pytest.mark.parametrize("scoring", [MCAuditor(["sex"]), {"score": MCAuditor(["sex"])}])
def test_weights_arrive_from_a_search(scoring, rows):
    search = GridSearchCV(Distorted(), {}, scoring=scoring, cv=CV, refit=False)
    search.fit(*rows, sample_weight=rows[0]["weight"])
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(direct(*rows, True)))


def test_two_different_weights_are_refused(rows):
    with pytest.raises(ValueError, match="weight_column"):
        MCAuditor(weight_column="weight")(Distorted().fit(*rows), *rows, np.ones(6000))


def test_a_search_picks_the_true_probabilities(rows):
    search = GridSearchCV(
        Distorted(),
        {"shrink": [0.7, 0], "shift": [0.05, 0]},
        scoring=MCAuditor(["sex", "region"]),
    )
    assert search.fit(*rows).best_params_ == {"shrink": 0, "shift": 0}


def test_the_refit_rule_prefers_a_sharp_model_to_group_means(rng):
    X = pd.DataFrame({"truth": rng.permutation(np.tile([0.1, 0.9], 3000))})
    y = (rng.uniform(size=6000) < X["truth"]).astype(int)
    grid = [{"shrink": [1]}, {"shift": [0.03, 0.09]}]
    scoring = {"loss": "neg_log_loss", "mc": MCAuditor([])}
    search = GridSearchCV(
        Distorted(), grid, scoring=scoring, refit=lowest_loss_within(0.06)
    ).fit(X, y)
    assert search.cv_results_["mean_test_mc"].argmax() == 0
    assert search.best_params_ == {"shift": 0.03}
    with pytest.warns(UserWarning, match="No candidate"):
        assert lowest_loss_within(0)(search.cv_results_) == 0
    with pytest.raises(ValueError, match="no scorer 'brier'"):
        lowest_loss_within(0.1, loss="brier", violation="mc")(search.cv_results_)


def test_a_repair_is_tuned_inside_a_pipeline(costly_rng):
    X = costly_rng.normal(size=(1500, 2))
    pipeline = make_pipeline(
        StandardScaler(), MulticalibratedRegressor(Ridge(), random_state=0)
    )
    search = GridSearchCV(
        pipeline,
        {"multicalibratedregressor__max_rounds": [0, 2]},
        scoring=MCAuditor(),
        cv=2,
    )
    assert search.fit(X, X[:, 0] * X[:, 1]).best_index_ == 1


def test_margins_and_unbounded_regressors_can_be_scored(rng):
    X = rng.normal(size=(500, 2))
    y = (X[:, 0] > rng.logistic(size=500) / 3).astype(int)
    assert "rank" in MCAuditor().report(LinearSVC().fit(X, y), X, y).notes[-1]
    assert MCAuditor().report(Ridge().fit(X, y), X, y).outcome == "continuous"


def test_a_bad_option_is_refused_before_any_search():
    with pytest.raises(ValueError, match="notion"):
        MCAuditor(notion="nope")


class FirstColumn(BaseEstimator):
    def predict(self, X):
        return X[:, 0]


def test_the_squared_gap_is_the_mean_product_of_independent_pairs(rng):
    X = np.c_[rng.permutation(160), rng.integers(2, size=(160, 2)), np.arange(160) // 2]
    y, w = X[:, 0] + rng.normal(1, 1, 160), np.ones(160)
    products, apart = np.outer(y - X[:, 0], y - X[:, 0]), X[:, 3, None] != X[:, 3]
    estimates = []
    for group in X[:, 1], X[:, 2], 2 * X[:, 1] + X[:, 2]:
        for n_ranges in 1, 2, 4, 8:
            cell = group * 8 + X[:, 0] * n_ranges // 160
            cells = [np.ix_(*[cell == each] * 2) for each in set(cell)]
            found = [
                (products[c][apart[c]].mean(), c[0].size)
                for c in cells
                if apart[c].any()
            ]
            estimates.append(
                np.average(np.array(found)[:, 0], weights=np.array(found)[:, 1])
            )
    scorer = MCAuditor([1, 2], statistic="squared_gap", groups=3)
    assert -scorer(FirstColumn(), X, y, w) == pytest.approx(np.mean(estimates))


@pytest.mark.parametrize("gap", [0, 0.3])
def test_the_squared_gap_is_unbiased_on_small_folds(gap):
    rng, scorer = np.random.default_rng(0), MCAuditor([1], statistic="squared_gap")
    scores = []
    for _ in range(300):
        X = np.c_[rng.normal(size=100), rng.integers(3, size=100)]
        y = X[:, 0] + gap + rng.normal(size=100)
        scores.append(-scorer(FirstColumn(), X, y, rng.lognormal(0, 0.5, 100)))
    assert np.mean(scores) == pytest.approx(gap**2, abs=3 * np.std(scores) / 300**0.5)
    assert min(scores) < 0


def test_the_squared_gap_is_of_segments_only():
    with pytest.raises(ValueError, match="auditors='segments'"):
        MCAuditor(statistic="squared_gap", auditors="trees")
    with pytest.raises(ValueError, match="statistic"):
        MCAuditor(statistic="nope")


def test_a_limit_under_the_noise_does_not_pick_by_noise():
    folds = np.array([[1, 2, 30], [-2, -1, 33], [1, 2, 27]]) / 1000
    results = {f"split{i}_test_violation": -fold for i, fold in enumerate(folds)}
    results |= {"mean_test_violation": -folds.mean(0), "mean_test_loss": [-3, -2, -1]}
    with pytest.warns(UserWarning, match="under the noise"):
        assert lowest_loss_within(0.0001)(results) == 1
    assert lowest_loss_within(0.01)(results) == 1


def test_a_scorer_of_the_first_release_gains_the_new_options():
    state = MCAuditor().__getstate__() | {"_skmc_state_version": 1}
    for name in "statistic", "relative_tolerance", "test_against", "title":
        del state[name]
    scorer = MCAuditor.__new__(MCAuditor)
    scorer.__setstate__(state)
    assert scorer.get_params() == MCAuditor().get_params()
