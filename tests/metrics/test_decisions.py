"""Error rates, the change in AUC, and the measures of tables of totals."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit
from sklearn import metrics

from skmc import audit, compare
from skmc.metrics import Comparison, _grouped_rows

RATES = ["selected", "tpr", "fpr", "precision", "npv"]
AUCS = ["auc_before", "auc_after", "auc_change", "auc_change_low", "auc_change_high"]


def draw(rng, n=800):
    x = rng.normal(size=(2, n))
    truth = expit(x.sum(axis=0) - 1)
    return pd.DataFrame(
        {
            "g": rng.choice(["a", "b"], n),
            "y": rng.binomial(1, truth),
            "old": expit(x[0] - 1).round(2).clip(0.01, 0.99),
            "new": truth,
            "w": rng.lognormal(size=n),
        }
    )


def aucs(result):
    return [getattr(result, name) for name in AUCS]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_error_rates_are_fairlearns(is_weighted, rng):
    fair, rows = pytest.importorskip("fairlearn.metrics"), draw(rng)
    w = rows["w"] if is_weighted else np.ones(len(rows))
    functions = {
        "selected": fair.selection_rate,
        "tpr": fair.true_positive_rate,
        "fpr": fair.false_positive_rate,
        "precision": metrics.precision_score,
        "npv": lambda y, p, **k: metrics.precision_score(y, p, pos_label=0, **k),
    }
    frame = fair.MetricFrame(
        metrics=functions,
        y_true=rows["y"],
        y_pred=(rows["old"] >= 0.3).astype(int),
        sensitive_features=rows["g"],
        sample_params={name: {"sample_weight": w} for name in functions},
    )
    report = audit(rows[["g"]], rows["y"], rows["old"], sample_weight=w)
    found = report.error_rates(0.3)
    assert found.index.equals(report.measures.index)
    assert_allclose(found[RATES], np.vstack([frame.overall, frame.by_group]))


@pytest.mark.parametrize("threshold", [0.3, 0.0])
def test_intervals_are_wilsons_and_copies_do_not_narrow_them(threshold, rng):
    rows = draw(rng)
    found = audit(None, rows["y"], rows["old"]).error_rates(threshold)
    hits = (rows["old"] >= threshold)[rows["y"] == 1]
    expected = stats.binomtest(hits.sum(), len(hits)).proportion_ci(method="wilson")
    assert_allclose(found.loc["all", ["tpr_low", "tpr_high"]], expected)
    assert found["npv"].isna().all() == (threshold == 0)
    copies = rows.loc[rows.index.repeat(4)]
    report = audit(None, copies["y"], copies["old"], groups=copies.index.to_numpy())
    assert_allclose(report.error_rates(threshold), found, atol=3e-4)


def test_a_ranks_threshold_is_on_the_users_score(rng):
    rows = draw(rng)
    expected = audit(rows[["g"]], rows["y"], rows["old"]).error_rates(0.3)
    points = (100 * rows["old"]).round()
    for score, threshold in (points, 30), (900 - points, 870):
        report = audit(rows[["g"]], rows["y"], score, score_scale="rank")
        assert_frame_equal(report.error_rates(threshold), expected)


def test_censored_rates_are_those_without_censoring(rng):
    rows = draw(rng, 20_000)
    time, end = rng.exponential(-1 / np.log1p(-rows["new"])), rng.exponential(2, 20_000)
    y = np.c_[time < end, np.minimum(time, end)]
    result = compare(None, y, rows["old"], rows["new"], horizon=1)
    whole = compare(None, time <= 1, rows["old"], rows["new"])
    found, expected = result.after.error_rates(0.3), whole.after.error_rates(0.3)
    assert_allclose(found, expected, atol=0.015)
    widths = [(t["tpr_high"] - t["tpr_low"]).item() for t in (found, expected)]
    assert widths[0] > widths[1]
    assert_allclose(aucs(result), aucs(whole), atol=0.01)


@pytest.mark.parametrize("threshold", [30, -0.1, np.nan, [0.1, 0.2], "0.5", None])
def test_bad_thresholds_are_refused(threshold):
    with pytest.raises(ValueError, match="threshold must be"):
        audit(None, [0, 1], [0.2, 0.6]).error_rates(threshold)


def test_amounts_have_no_error_rates_and_no_auc():
    result = compare(None, [0, 1, 3], [0.2, 0.6, 2], [0.3, 0.7, 2])
    assert aucs(result) == [None] * 5
    with pytest.raises(ValueError, match="error_rates needs a binary.*continuous"):
        result.after.error_rates(0.5)


def test_the_change_in_auc_is_delongs(rng):
    rows = draw(rng)
    y, wins = rows["y"].to_numpy(), []
    for p in rows["old"].to_numpy(), rows["new"].to_numpy():
        wins.append((1 + np.sign(p[y == 1][:, None] - p[y == 0])) / 2)
    gain = wins[1] - wins[0]
    error = np.hypot(stats.sem(gain.mean(axis=0)), stats.sem(gain.mean(axis=1)))
    ends = stats.norm.interval(0.95, gain.mean(), error)
    expected = [wins[0].mean(), wins[1].mean(), gain.mean(), *ends]
    result = compare(None, y, rows["old"], rows["new"])
    assert_allclose(aucs(result), expected)
    assert json.loads(result.to_json())["auc_change"] == result.auc_change
    ranked = compare(
        None, y, -rows["old"], rows["new"], score_scale=("rank", "outcome")
    )
    assert_allclose(aucs(ranked), expected)
    copies = rows.loc[rows.index.repeat(3)]
    columns = copies["y"], copies["old"], copies["new"]
    assert_allclose(
        aucs(compare(None, *columns, groups=copies.index.to_numpy())),
        expected,
        atol=2e-4,
    )
    weighted = compare(None, y, rows["old"], rows["new"], sample_weight=rows["w"])
    auc = metrics.roc_auc_score(y, rows["new"], sample_weight=rows["w"])
    assert weighted.auc_after == pytest.approx(auc)

    state = result.__getstate__() | {"_skmc_state_version": 2}
    old = Comparison.__new__(Comparison)
    old.__setstate__({name: value for name, value in state.items() if name not in AUCS})
    assert [vars(old)[name] for name in AUCS] == [None] * 5


@pytest.mark.parametrize("kind", ["plain", "weights", "groups", "rank", "dask"])
def test_totals_have_the_measures_of_their_cases(kind, rng, monkeypatch):
    totals = draw(rng, 120).assign(n=rng.integers(0, 60, 120), id=np.arange(120) // 3)
    totals["y"] = rng.binomial(totals["n"], totals["new"])
    cases = totals.loc[totals.index.repeat(totals["n"])]
    cases = cases.assign(y=cases.groupby(level=0).cumcount().to_numpy() < cases["y"])
    options = {
        "weights": {"sample_weight": "w"},
        "groups": {"groups": "id", "sample_weight": "w"},
        "rank": {"score_scale": "rank"},
    }.get(kind, {})
    if kind == "dask":
        totals = pytest.importorskip("dask.dataframe").from_pandas(
            totals, npartitions=3
        )
        # The limit is on the rows that are gathered, and not on their cases.
        monkeypatch.setattr(_grouped_rows, "_MAX_GATHERED", 300)

    def run(rows, **more):
        columns = rows["y"], rows["old"], rows["new"]
        return compare(rows, *columns, subgroups=["g"], **options, **more)

    found, expected = run(totals, trials="n"), run(cases.reset_index(drop=True))
    assert len(found.before._rows.y) <= 240
    assert_allclose(aucs(found), aucs(expected))
    for table in (
        lambda report: report.measures,
        lambda report: report.net_benefit([0.1, 0.3], details=True),
        lambda report: report.error_rates(0.3),
        lambda report: report._rows.curve(),
    ):
        assert_frame_equal(table(found.before), table(expected.before), rtol=1e-6)
