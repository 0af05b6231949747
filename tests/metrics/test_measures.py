"""A report's measures, against statsmodels, scikit-learn and plain sums."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import logit
from sklearn.metrics import brier_score_loss, roc_auc_score

from skmc import audit

Z = stats.norm.ppf(0.975)


def with_interval(row, name):
    return row[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)


@pytest.fixture
def rows(rng):
    p = rng.uniform(0.05, 0.9, 900).round(2)
    return pd.DataFrame(
        {
            "g": rng.choice(["a", "b", None], 900),
            "p": p,
            "y": rng.binomial(1, p**1.5),
            "w": rng.lognormal(size=900),
            "id": rng.integers(300, size=900),
        }
    )


def report_of(rows, **options):
    return audit(rows[["g"]], rows["y"], rows["p"], **options)


def test_binary_measures_are_those_of_the_usual_packages(rows):
    measures = report_of(rows).measures
    assert list(measures.index) == ["all", "g = a", "g = b", "g is missing"]
    for name, own in ("all", rows), ("g = b", rows[rows["g"] == "b"]):
        y, p, row = own["y"].to_numpy(), own["p"].to_numpy(), measures.loc[name]
        fits = {
            "intercept": sm.Logit(y, np.ones(len(y)), offset=logit(p)).fit(disp=0),
            "slope": sm.Logit(y, sm.add_constant(logit(p))).fit(disp=0),
        }
        for measure, fit in fits.items():
            expected = [fit.params[-1], *fit.conf_int()[-1]]
            assert_allclose(with_interval(row, measure), expected, atol=1e-7)
        expected = (
            len(y),
            y.sum() / p.sum(),
            brier_score_loss(y, p),
            roc_auc_score(y, p),
        )
        assert_allclose(row[["n", "ratio", "brier", "auc"]], expected)
        assert row["brier_high"] - row["brier"] == pytest.approx(
            Z * stats.sem((y - p) ** 2)
        )
        wins = np.sign(p[y == 1][:, None] - p[y == 0]) / 2
        delong = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
        assert row["auc_high"] - row["auc"] == pytest.approx(Z * delong)


@pytest.mark.parametrize(
    ("outcome", "family"),
    [
        ("binary", sm.families.Binomial()),
        ("count", sm.families.Poisson()),
        ("continuous", sm.families.Gaussian()),
    ],
)
def test_weights_and_clusters_get_the_sandwich(outcome, family, rows):
    report = report_of(
        rows, outcome=outcome, sample_weight=rows["w"], groups=rows["id"]
    )
    row, link = report.measures.loc["all"], family.link(rows["p"].to_numpy())
    for name, design, offset in (
        ("intercept", np.ones((900, 1)), link),
        ("slope", sm.add_constant(link), None),
    ):
        model = sm.GLM(
            rows["y"], design, family, offset, var_weights=rows["w"].to_numpy()
        )
        fit = model.fit(tol=1e-12)
        assert row[name] == pytest.approx(fit.params.iloc[-1], abs=1e-7)
        influence = model.score_obs(fit.params) @ np.linalg.inv(
            model.hessian(fit.params)
        )
        error = np.linalg.norm(np.bincount(rows["id"], influence[:, -1]))
        assert row[f"{name}_high"] - row[name] == pytest.approx(Z * error, rel=0.01)
    assert ("auc" in row) == (outcome == "binary")
    if outcome == "binary":
        auc = roc_auc_score(rows["y"], rows["p"], sample_weight=rows["w"])
        assert row["auc"] == pytest.approx(auc)


def test_net_benefit_counts_true_and_false_positives(rows):
    report = report_of(rows, sample_weight=rows["w"])
    found = report.net_benefit([0, 0.2, 0.5])
    assert found.index.equals(report.measures.index) and list(found) == [0, 0.2, 0.5]
    own = rows[rows["g"] == "a"]
    for t in found:
        treated = own[own["p"] >= t].groupby("y")["w"].sum() / own["w"].sum()
        assert found.loc["g = a", t] == pytest.approx(
            treated[1] - treated[0] * t / (1 - t)
        )
    details = report_of(rows).net_benefit(0.5, details=True).loc["all", 0.5]
    gain = (2 * rows["y"] - 1) * (rows["p"] >= 0.5)
    assert details["high"] - details["low"] == pytest.approx(2 * Z * stats.sem(gain))
    assert details["treat_all"] == pytest.approx(2 * rows["y"].mean() - 1)


@pytest.mark.parametrize("thresholds", [[0.1, 1], [-0.1], [20], [np.nan], [], ["a"]])
def test_bad_thresholds_are_refused(thresholds):
    with pytest.raises(ValueError, match="thresholds"):
        audit(None, [0, 1], [0.2, 0.6]).net_benefit(thresholds)


def test_net_benefit_is_of_binary_outcomes():
    with pytest.raises(ValueError, match="binary.*continuous"):
        audit(None, [0, 1, 3], [0.2, 0.6, 2]).net_benefit(0.5)


@pytest.mark.filterwarnings("error")
def test_what_the_rows_cannot_give_is_missing():
    group = np.repeat(
        ["no events", "one score", "separated", "single"], [30, 30, 30, 1]
    )
    p = np.r_[np.linspace(0, 0.5, 30), [0.4] * 30, np.linspace(0.1, 0.9, 30), 1]
    y = np.r_[[0] * 30, [0, 1] * 15, [0] * 15, [1] * 16]
    found = audit(group, y, p).measures[["intercept", "slope", "auc"]].notna()
    assert found.to_numpy().tolist() == [
        [1, 1, 1],
        [0, 0, 0],
        [1, 0, 1],
        [1, 0, 1],
        [0, 0, 0],
    ]


def test_a_ranks_auc_is_that_of_the_score_itself(rows):
    report = audit(None, rows["y"], 100 * rows["p"], score_scale="rank")
    assert report.measures.loc["all", "auc"] == pytest.approx(
        roc_auc_score(rows["y"], rows["p"])
    )


def test_measures_outlast_changes_to_the_inputs_and_a_pickle(rows):
    y, p = rows["y"].to_numpy(float, copy=True), rows["p"].to_numpy(copy=True)
    expected = audit(None, y, p, outcome="continuous").measures
    report = audit(None, y, p, outcome="continuous")
    y[:], p[:] = 0, 0
    assert_frame_equal(pickle.loads(pickle.dumps(report)).measures, expected)


def test_a_learned_audit_has_the_same_measures(rows):
    learned = report_of(rows, auditors="linear", random_state=0)
    assert_frame_equal(learned.measures, report_of(rows).measures)


def test_measures_that_hold_by_design_or_lack_units_are_missing(rows):
    slopes = report_of(rows, score_scale="rank").measures["slope"]
    assert slopes.isna().tolist() == [True, False, False, False]
    with pytest.warns(UserWarning, match="only 3"):
        few = report_of(rows, groups=rows["id"] % 3).measures
    assert few["slope"].notna().all() and few["slope_low"].isna().all()


def test_outcomes_that_were_given_no_chance_are_counted():
    report = audit(None, [1, 0, 0, 1, 1], [0, 1, 0, 1, 0.5])
    assert report.notes[-1].startswith("In 2 rows, the outcome")
