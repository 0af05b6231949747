"""Audits keep their level, and their power, with clusters, censoring and exposure."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from benchmarks._hard_worlds import contests, policies
from benchmarks._outcome_worlds import short_follow_up
from skmc import MulticalibratedSurvival, audit, compare
from skmc._versions import restore


def rng_of(seed):
    return np.random.default_rng(seed)


def table(report):
    return pd.concat([report.segments, report.folded]).set_index("segment")


# Clusters


@pytest.mark.parametrize("subgroups", [[], ["is_first", "c0"]])
def test_errors_that_cancel_raise_no_false_alarm(subgroups):
    reports = [audit(**contests(rng_of(s)), subgroups=subgroups) for s in range(15)]
    assert sum(each.p_value < 0.05 for each in reports) <= 1
    assert sum(each.lower_bound > 0 for each in reports) <= 1


def test_a_few_repeated_outcomes_among_independent_rows_raise_no_false_alarm():
    def p_value(rng):
        p = np.append(rng.uniform(0.3, 0.9, 4000), rng.uniform(0.02, 0.1, 40))
        y, ids = rng.random(len(p)) < p, np.arange(len(p))
        rows = np.repeat(ids, np.where(p < 0.2, 25, 1))
        groups = np.where(p < 0.2, ids + 4000, ids // 50)
        return audit(None, y[rows], p[rows], groups=groups[rows]).p_value

    assert sum(p_value(rng_of(seed)) < 0.05 for seed in range(15)) <= 1


def test_overconfident_forecasts_of_contests_are_found():
    world = contests(rng_of(0), n_contests=1000, n_days=5)
    p = world["y_pred"]
    world["y_pred"] = p**3 / (p**3 + (1 - p) ** 3)
    assert audit(**world, subgroups=[]).verdict == "violated"


# Short follow-up


@pytest.mark.parametrize("subgroups", [["c0", "c2"], ["c0"]])
def test_short_follow_up_condemns_no_segment_that_holds_it(subgroups):
    report = audit(**short_follow_up(rng_of(0), n_rows=20_000), subgroups=subgroups)
    assert report.p_value > 0.05
    assert table(report).loc["all rows", "status"] == "inconclusive"
    assert any("cannot be estimated" in note for note in report.notes)


def test_only_groups_that_were_followed_have_measures():
    report = audit(**short_follow_up(rng_of(1)), subgroups=["c0", "c2"])
    for found in report.measures.drop(columns="n"), report.net_benefit([0.2]):
        assert found.dropna(how="all").index.tolist() == ["c2 = b", "c2 = c"]
    assert table(report).loc["c2 = a", "status"] == "inconclusive"


def test_short_follow_up_in_an_intersection_is_seen():
    world = short_follow_up(rng_of(2), n_rows=20_000)
    is_new, X = world["X"]["c2"] == "a", world["X"]
    X = pd.DataFrame({"north": is_new | (X["c2"] == "b"), "rural": X["c2"] != "b"})
    report = audit(**world | {"X": X})
    assert report.p_value > 0.05
    assert any("among them 'north = True and rural" in note for note in report.notes)


def test_a_gap_in_the_followed_rows_is_found_at_its_full_size():
    world = short_follow_up(rng_of(3), n_rows=10_000)
    report = audit(**world | {"y_pred": world["y_pred"] / 1.5}, subgroups=["c0"])
    assert report.verdict == "violated"
    assert table(report).loc["all rows", "ratio"] == pytest.approx(1.5, abs=0.1)


def test_compare_prefers_the_truth_to_an_extrapolation():
    X, y, risk, horizon = short_follow_up(rng_of(4)).values()
    halved = np.where(X["c2"] == "a", risk / 3, risk)
    result = compare(X, y, halved, risk, horizon=horizon, subgroups=["c2"])
    assert result.after.verdict != "violated"
    assert result.worsened.empty


@pytest.mark.parametrize("features", [["c0", "c2"], ["c0"]])
def test_a_repair_learns_from_the_followed_rows_only(features):
    X, y, risk, horizon = short_follow_up(rng_of(5), n_rows=12_000).values()
    X = X.assign(risk=risk / 1.5)
    model = MulticalibratedSurvival(
        horizon=horizon, score_column="risk", features=features, random_state=0
    ).fit(X, y)
    ratios = pd.Series(model.predict(X) / risk).groupby(X["c2"], observed=True).mean()
    assert_allclose(ratios, 1, atol=0.07)
    assert "follow-up ends too early" in model.summary()
    assert model.score(X, y) > 0


def test_rows_stored_without_the_mark_keep_their_measures():
    rows = audit(**policies("counts", rng_of(0)), max_depth=1)._rows
    stored = rows.to_stored()
    del stored["is_incomplete"]
    for copy in restore(rows.tag, 2, stored), pickle.loads(pickle.dumps(rows)):
        assert_frame_equal(copy.measures(), rows.measures())


# The columns that the model of censoring reads


def cohort(rng, n_rows=20_000):
    """Ill people have more events and leave sooner. The risk is that of everyone."""
    X = pd.DataFrame({"town": rng.integers(3, size=n_rows)})
    X["ill"] = rng.random(n_rows) < 0.4
    X["entry"] = rng.uniform(2000, 2030, n_rows)
    onset, leaves = rng.exponential([np.where(X["ill"], 5, 30)] * 2)
    y = pd.DataFrame({"event": onset <= leaves, "time": np.minimum(onset, leaves)})
    return X, y, np.full(n_rows, 1 - 0.4 * np.exp(-1) - 0.6 * np.exp(-1 / 6))


def ratio_of_all(X, y, risk):
    report = audit(X, y, risk, horizon=5, subgroups=["town"])
    return table(report).loc["all rows", "ratio"]


def test_a_driver_of_censoring_need_not_be_audited_even_among_many_columns():
    rng = rng_of(0)
    X, y, risk = cohort(rng)
    noise = pd.DataFrame(rng.normal(size=(len(X), 40))).add_prefix("x")
    assert ratio_of_all(noise.join(X), y, risk) == pytest.approx(1, abs=0.03)
    assert ratio_of_all(X[["town"]], y, risk) < 0.94


LATER = {
    "event": lambda X, y, rng: y["event"].map({True: "died", False: "alive"}),
    "miscoded event": lambda X, y, rng: y["event"] ^ (rng.random(len(y)) < 0.05),
    "autopsy": lambda X, y, rng: y["event"] & (rng.random(len(y)) < 0.3),
    "moved away": lambda X, y, rng: ~y["event"] & (rng.random(len(y)) < 0.3),
    "days": lambda X, y, rng: (365 * y["time"]).round(),
    "visits": lambda X, y, rng: rng.poisson(y["time"]),
    "exit year": lambda X, y, rng: (X["entry"] + y["time"].clip(upper=6)).round(),
    "exit date": lambda X, y, rng: pd.to_datetime(
        (X["entry"] - 1970 + y["time"].clip(upper=50)) * 365, unit="D"
    ),
    "id": lambda X, y, rng: y["time"].rank().astype(str),
}


@pytest.mark.parametrize("name", LATER)
def test_a_column_that_was_filled_in_later_changes_nothing(name):
    rng = rng_of(1)
    X, y, risk = cohort(rng, 6000)
    with_later = X.assign(later=LATER[name](X, y, rng))
    assert ratio_of_all(with_later, y, risk) == ratio_of_all(X, y, risk)


def test_a_repair_reads_the_driver_but_does_not_predict_from_it():
    X, y, risk = cohort(rng_of(2))
    X = X.assign(risk=risk)
    model = MulticalibratedSurvival(
        horizon=5, score_column="risk", features=["town"], random_state=0
    ).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(risk[0], rel=0.03)
    assert_allclose(model.predict(X.assign(ill=True)), model.predict(X))


# Exposure


@pytest.mark.parametrize("kind", ["counts", "amounts"])
def test_claims_on_policies_of_a_day_hardly_move_the_audit(kind):
    world = policies(kind, rng_of(0), 20_000)
    world["y_pred"] = 1.5 * world["y_pred"]
    before = audit(**world, max_depth=1)
    world["exposure"][np.flatnonzero(world["y"])[:15]] = 1 / 365
    after = audit(**world, max_depth=1)
    assert before.verdict == after.verdict == "violated"
    assert after.tolerance == pytest.approx(before.tolerance, rel=0.03)
    assert after.smallest_gap == pytest.approx(before.smallest_gap, rel=0.1)
    assert after.measures.loc["all", "ratio_high"] < 0.75


def test_the_unit_of_exposure_does_not_matter():
    world = policies("amounts", rng_of(1))
    days = {"exposure": 365 * world["exposure"], "y_pred": world["y_pred"] / 365}
    first, second = (audit(**world | each, max_depth=1) for each in ({}, days))
    assert_frame_equal(
        *(each.measures.filter(like="ratio") for each in (first, second))
    )


def test_normal_totals_of_short_exposures_keep_their_power():
    rng = rng_of(2)
    is_short = np.arange(6000) % 2 == 0
    exposure = np.where(is_short, 1 / 365, 1)
    y = rng.normal(exposure * np.where(is_short, 13, 10), np.sqrt(exposure))
    X = pd.DataFrame({"is_short": is_short})
    assert audit(X, y, np.full(6000, 10), exposure=exposure).verdict == "violated"
