"""Estimates of the outcomes of new rows, and of a score's performance on them."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn import metrics

import skmc
from skmc._inference._doubly_robust import Reweighted
from skmc.cli import main
from skmc.metrics._shift._performance import N_SCORE_BINS, score_bins


def people(n, north=0.2, seed=0):
    """Return X, a margin that the score knows, and an effect that it lacks."""
    rng = np.random.default_rng(seed)
    region = np.where(rng.random(n) < north, "north", rng.choice(["south", "west"], n))
    X = pd.DataFrame({"region": region, "age": rng.integers(20, 70, n)})
    return X, rng.normal(-0.5, 1, n), 1.2 * (region == "north"), rng


def labels(n, north=0.2, seed=0):
    X, margin, effect, rng = people(n, north, seed)
    return X, (rng.random(n) < expit(margin + effect)).astype(int), expit(margin)


def estimated(old, new, **options):
    return skmc.estimate(*old, new[0], new[2], random_state=0, **options)


def covers(row, truth):
    return row["low"] <= truth <= row["high"]


@pytest.fixture(scope="module")
def shifted():
    old, new = labels(3000), labels(6000, 0.7, 1)
    return old, new, estimated(old, new)


def test_means_hold_where_the_score_misses(shifted):
    _, (X, y, score), result = shifted
    everyone, north = result.means.loc["all"], X["region"] == "north"
    assert covers(everyone, y.mean()) and not covers(everyone, score.mean())
    assert everyone["high"] - everyone["low"] < 0.08 and everyone["n"] == 6000
    assert covers(result.means.loc["region = north"], y[north].mean())
    assert result.means.loc["region = north", "n"] == north.sum()
    assert result.score_means["all"] == pytest.approx(score.mean())
    assert result.outside_share == 0 and 700 < result.n_effective < 1800


@pytest.mark.parametrize("threshold", [0.3, 0.5])
def test_metrics_hold(shifted, threshold):
    _, (_, y, score), result = shifted
    chosen = score >= threshold
    truths = {
        "accuracy": metrics.accuracy_score(y, chosen),
        "precision": metrics.precision_score(y, chosen),
        "recall": metrics.recall_score(y, chosen),
        "brier": metrics.brier_score_loss(y, score),
        "auc": metrics.roc_auc_score(y, score),
    }
    table = result.metrics(threshold)
    assert list(table.index) == list(truths)
    for name, row in table.iterrows():
        assert covers(row, truths[name]) and row["high"] - row["low"] < 0.15
    assert np.isnan(result.metrics(1).loc["precision"]).all()


def test_predicted_labels_will_do_as_scores():
    old, new = (
        [X, y, (p > 0.5) * 1.0] for X, y, p in (labels(3000), labels(6000, 0.7, 1))
    )
    result = estimated(old, new)
    assert covers(result.means.loc["all"], new[1].mean())
    assert covers(result.metrics().loc["auc"], metrics.roc_auc_score(*new[1:]))


def test_amounts_rates_and_classes():
    found = []
    for X, margin, effect, rng in people(3000), people(6000, 0.7, 1):
        X["years"] = years = rng.uniform(0.1, 2, len(X))
        margins = np.c_[margin, -margin, 0 * margin]
        chances = softmax(margins + np.outer(effect, [1, 0, 0]), axis=1)
        drawn = (chances.cumsum(axis=1) > rng.random((len(X), 1))).argmax(axis=1)
        counts = rng.poisson(years * np.exp(margin + effect / 2))
        found.append(
            [
                (X, margin + effect + rng.normal(size=len(X)), margin),
                (X, counts, np.exp(margin)),
                (X, np.array([*"abc"])[drawn], softmax(margins, axis=1)),
            ]
        )
    amounts, rates, classes = zip(*found, strict=True)

    result, (_, y, score) = estimated(*amounts), amounts[1]
    assert covers(result.means.loc["all"], y.mean())
    assert covers(result.metrics().loc["mse"], np.mean((y - score) ** 2))
    with pytest.raises(ValueError, match="two classes"):
        result.metrics(0.3)

    result, (X, y, score) = estimated(*rates, exposure="years"), rates[1]
    assert covers(result.means.loc["all"], y.sum() / X["years"].sum())
    assert result.score_means["all"] == pytest.approx(np.average(score, 0, X["years"]))

    result, (_, y, score) = estimated(*classes), classes[1]
    assert covers(result.means.loc["all", "a"], np.mean(y == "a"))
    assert result.means.loc["all", "estimate"].sum() == pytest.approx(1, abs=0.02)
    accuracy = np.mean(np.array([*"abc"])[score.argmax(axis=1)] == y)
    assert covers(result.metrics().loc["accuracy"], accuracy)
    assert "share of class" in repr(result) and "class a" in result.to_html()


def test_weights_count_and_clusters_widen(shifted):
    (X, y, score), (X_new, y_new, score_new), result = shifted
    weight = np.where(X_new["region"] == "north", 0.1, 1)
    old, new = (X.assign(w=1.0), y, score), (X_new.assign(w=weight), y_new, score_new)
    weighted = estimated(old, new, sample_weight="w").means.loc["all"]
    assert covers(weighted, np.average(y_new, weights=weight))
    assert not covers(weighted, y_new.mean())

    rows = np.arange(3000) // 10
    repeated = X.iloc[rows], y[rows], score[rows]
    wide = estimated(repeated, new, groups=rows).means.loc["all"]
    plain = result.means.loc["all"]
    assert wide["high"] - wide["low"] > 2 * (plain["high"] - plain["low"])


def test_an_embedding_carries_the_shift():
    def embedded(X, y, score):
        noise = np.random.default_rng(len(y)).normal(0, 0.2, (len(y), 3))
        vectors = pd.get_dummies(X["region"]).to_numpy(float) + noise
        return pd.DataFrame({"text": list(vectors)}), y, score

    old, new = embedded(*labels(3000)), embedded(*labels(6000, 0.7, 1))
    means = estimated(old, new).means
    assert covers(means.loc["all"], new[1].mean()) and "text = cluster 1" in means.index
    assert not covers(means.loc["all"], new[2].mean())


@pytest.mark.parametrize(
    ("column", "value", "name"),
    [
        ("region", "east", "region = east"),
        ("age", 90, "age > 69"),
        ("age", np.nan, "age is missing"),
    ],
)
def test_rows_outside_are_named_and_may_have_any_outcome(shifted, column, value, name):
    old, (X, y, score), _ = shifted
    is_new = np.arange(len(y)) < 900
    result = estimated(
        old, (X.assign(**{column: X[column].mask(is_new, value)}), y, score)
    )
    assert result.outside.to_dict() == {name: pytest.approx(0.15)}
    assert "15.0% of the new rows" in repr(result)
    for outcome in 0, 1:
        y = np.where(is_new, outcome, y)
        assert covers(result.means.loc["all"], y.mean())
        assert covers(result.metrics().loc["auc"], metrics.roc_auc_score(y, score))


def test_a_new_combination_is_outside_too():
    def paired(rows, share):
        X, rng = rows[0], np.random.default_rng(len(rows[0]))
        is_north = X["region"] == "north"
        plan = np.where(is_north & (rng.random(len(X)) >= share), "a", "b")
        plan[~is_north & (rng.random(len(X)) < 0.5)] = "a"
        return X.assign(plan=plan), *rows[1:]

    result = estimated(paired(labels(3000), 0), paired(labels(6000, 0.4, 1), 0.5))
    assert result.outside["a new combination of values"] == pytest.approx(0.2, abs=0.04)


def test_mostly_new_rows_are_refused_but_later_times_are_not(shifted):
    (X, y, score), new, result = shifted
    with pytest.raises(ValueError, match="100% of the new rows.*region = east"):
        estimated((X, y, score), (new[0].assign(region="east"), *new[1:]))
    days = pd.to_datetime("2025-01-01") + pd.to_timedelta(np.arange(6000) % 90, "D")
    old = X.assign(day=days[:3000], year=2024, y=y, late=0), y, score
    later = new[0].assign(day=days + pd.Timedelta(days=90), year=2025)
    found = estimated(old, (later[later.columns[::-1]], *new[1:]))
    pd.testing.assert_frame_equal(found.means, result.means)
    assert "'day', 'year'" in str(found.notes) and "'late'" in str(found.notes)


def test_dask_polars_and_logits_give_the_same(shifted):
    old, (X, y, score), result = shifted
    frame = dd.from_pandas(X.assign(p=score), 3)
    logits = (*old[:2], logit(old[2])), (X, y, logit(score))
    for found in (
        estimated(old, (frame, None, frame["p"])),
        estimated(old, (pl.from_pandas(X), None, score)),
        estimated(*logits, score_scale="logit"),
    ):
        pd.testing.assert_frame_equal(found.means, result.means, atol=1e-6)
        pd.testing.assert_frame_equal(found.metrics(), result.metrics(), atol=1e-6)


def test_no_columns_and_named_columns(shifted):
    old, new, _ = shifted
    assert list(estimated((None, *old[1:]), (None, *new[1:])).means.index) == ["all"]
    means = estimated(old, new, subgroups=["region"], features=[]).means
    assert len(means) == 4 and covers(means.loc["all"], new[1].mean())
    with pytest.raises(ValueError, match="lack the column 'region'"):
        estimated(old, (new[0][["age"]], *new[1:]), subgroups=["region"])
    with pytest.raises(ValueError, match="y_pred_new"):
        estimated(old, (new[0], None, 5 * new[2]))


def test_it_prints_plots_and_is_stored(shifted):
    old, new, result = shifted
    text = " ".join(repr(result).split())
    assert "region = north" in text and "depends on the columns" in text
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(copy.metrics(0.2), result.metrics(0.2))
    stored = json.loads(result.to_json())
    assert stored["means"][0]["group"] == "all" and len(stored["metrics"]) == 5
    assert result.plot().ax_.get_yticklabels()[0].get_text() == "all rows"
    marked = [(X.replace("north", "<b>$x^$"), y, p) for X, y, p in (old, new)]
    assert "<b>" not in estimated(*marked).to_html()


def test_the_command_equals_the_function(shifted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (X, y, score), (X_new, _, score_new), result = shifted
    X.assign(sick=np.array(["no", "yes"])[y], p=score).to_csv("old.csv", index=False)
    new = X_new.assign(p=score_new)
    other = new.assign(region=new["region"].str.upper()).rename(columns=str.title)
    other.to_csv("new.csv", sep=";", decimal=",", index=False)
    (tmp_path / "folder").mkdir()
    new.to_parquet("folder/a.parquet")
    for path in "new.csv", "folder":
        flags = (
            f"old.csv {path} --label sick --score p --json --csv m.csv --html e.html"
        )
        assert main(["estimate", *flags.split()]) == 0
        found = json.loads(capsys.readouterr().out)["means"]
        assert_allclose([row["low"] for row in found], result.means["low"], atol=1e-6)
        assert list(pd.read_csv("m.csv")["group"]) == list(result.means.index)
    assert (
        main(
            [
                "estimate",
                "old.csv",
                "new.csv",
                "--label",
                "sick",
                "--score",
                "p",
                "--csv",
                "new.csv",
            ]
        )
        == 2
    )


def test_score_bins_keep_order_and_round_thresholds():
    scores = np.sort(np.r_[0, 1, expit(np.random.default_rng(0).normal(0, 8, 5000))])
    bins = score_bins(scores)
    assert (np.diff(bins) >= 0).all() and bins[0] == 0 and bins[-1] == N_SCORE_BINS - 1
    cuts = np.arange(1, 1000) / 1000
    assert (score_bins(cuts) > score_bins(cuts - 1e-9)).all()


@pytest.mark.parametrize(("n", "rate"), [(15, 0.05), (300, 0.01), (300, 0.4)])
def test_the_interval_covers_the_new_rows_own_mean(n, rate):
    rng, n_covered = np.random.default_rng(0), 0
    for _ in range(500):
        rows = Reweighted(np.ones(n), rng.lognormal(0, 0.7, n), None)
        shift = rows.shift((rng.random(n) < rate) - 0.02, (1, 1), 200, 0.05)
        n_covered += shift.low <= rng.binomial(200, rate) / 200 - 0.02 <= shift.high
    assert n_covered >= 465
