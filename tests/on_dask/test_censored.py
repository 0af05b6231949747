"""Audits and repairs of censored outcomes, on Dask."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

import skmc
from skmc._estimands import _imputation

HORIZON = 5
Y, COLUMNS = ["event", "time"], ["site", "smokes", "age", "risk"]


def cohort(n_rows, seed=0, is_known=True):
    """Return rows whose censoring depends on the site, smoking and age.

    Smokers also have their events earlier, which proportional hazards cannot follow.
    So only a right model of censoring gives right risks.
    """
    rng = np.random.default_rng(seed)
    site, smokes = rng.integers(6, size=n_rows), rng.integers(2, size=n_rows)
    age = rng.integers(4, 8, n_rows) * 10
    plain = 0.3 * np.exp((age - 55) / 30)
    hazard = plain * (1 + smokes)
    shape = np.where(smokes, 0.4, 2.5)
    onset = HORIZON * (rng.exponential(1 / hazard)) ** (1 / shape)
    exit = rng.exponential(16 / (1 + site / 5) / (1 + smokes / 2) * (55 / age))
    return pd.DataFrame(
        {
            "site": np.array(list("abcdef"))[site],
            "smokes": smokes,
            "age": age,
            "risk": -np.expm1(-(hazard if is_known else plain)),
            "true": -np.expm1(-hazard),
            "event": (onset <= exit) * 1,
            "time": np.minimum(onset, exit),
        }
    )


def on_dask(rows, by="time", n_partitions=4):
    """Sort the rows, so that no partition is like the others."""
    rows = rows.sort_values(by, kind="stable", ignore_index=True)
    return dd.from_pandas(rows, npartitions=n_partitions)


def audit(rows, **options):
    return skmc.audit(rows[COLUMNS], rows[Y], rows["risk"], horizon=HORIZON, **options)


def observed(report):
    segments = report.segments.set_index("segment")
    return segments["observed"].filter(regex="^[a-z]+ = \\w+$").sort_index()


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(_imputation, "SAMPLED_ROWS", 300)


@pytest.mark.parametrize("by", ["time", "site"])
def test_with_few_rows_the_audit_is_that_in_memory(by):
    rows = cohort(3000, is_known=False)
    rows["event"] *= 1 + (rows.index % 7 == 0)
    rows["weight"] = rows.index % 3
    # The columns that drive censoring are not audited, but must still be read.
    found, expected = (
        audit(each, subgroups=["smokes"], sample_weight=each["weight"])
        for each in (on_dask(rows, by), rows)
    )
    assert found.verdict == expected.verdict == "violated"
    assert_frame_equal(found.segments, expected.segments, rtol=1e-7)


@pytest.mark.usefixtures("small_sample")
def test_the_models_are_those_of_all_rows_and_not_of_the_sample():
    rows = cohort(30_000)
    found, expected = (audit(each) for each in (on_dask(rows), rows))
    assert found.verdict != "violated"
    # From the sample alone, they differ by 0.012.
    assert_allclose(observed(found), observed(expected), atol=0.004)


@pytest.mark.usefixtures("small_sample")
def test_a_site_too_small_for_the_sample_is_known_to_end_early():
    rows = cohort(20_000)
    rows.loc[:39, ["site", "event", "time"]] = "new", 0, 0.5
    frame = on_dask(rows, "site")
    report = audit(frame, subgroups=["site"])
    assert any("follow-up" in note and "site = new" in note for note in report.notes)
    model = skmc.MulticalibratedSurvival(
        horizon=HORIZON, score_column="risk", max_rounds=0, random_state=0
    )
    assert "40 " in model.fit(frame[COLUMNS], frame[Y]).summary()


@pytest.mark.usefixtures("small_sample")
def test_censoring_that_the_sample_lacks_is_allowed_for():
    rows = cohort(20_000).assign(risk=0.5, event=1, site="a")
    rows["time"] = np.random.default_rng(0).uniform(0, 2 * HORIZON, len(rows))
    rows.loc[:29, "site"] = "b"
    rows.loc[:9, ["event", "time"]] = 0, 0.01
    found = audit(on_dask(rows, "age"), subgroups=["site"])
    assert any(note.startswith("10 of 20,000 rows were") for note in found.notes)
    # Each of the ten censored rows counts as its true risk, and not as no event.
    n_events = (rows.loc[10:29, "time"] <= HORIZON).sum()
    assert observed(found)["site = b"] == pytest.approx((n_events + 5) / 30, abs=0.01)


def test_a_comparison_with_groups_and_an_empty_partition():
    rows = cohort(3000, is_known=False).assign(person=np.arange(3000) // 2)
    frame = on_dask(rows, "site")
    found, expected = (
        skmc.compare(
            *(each[names] for names in (["smokes", "age"], Y, "risk", "true")),
            horizon=HORIZON,
            groups=each["person"],
        )
        for each in (frame[frame["site"] > "b"], rows[rows["site"] > "b"])
    )
    assert_frame_equal(found.segments, expected.segments, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize("source", ["column", "model", "nothing"])
def test_a_repair_learns_the_true_risks(source):
    rows = cohort(12_000, is_known=False)
    frame = on_dask(rows, "site")
    frame, X = frame[frame["site"] > "b"], ["smokes", "age", "risk"]  # one is empty
    options = {"score_column": "risk"} if source == "column" else {}
    if source == "model":
        options["estimator"] = FrozenEstimator(
            LinearRegression().fit(rows[X], rows["risk"])
        )
    model = skmc.MulticalibratedSurvival(horizon=HORIZON, random_state=0, **options)
    error = model.fit(frame[X], frame[Y]).predict(rows[X]) - rows["true"]
    assert error.abs().mean() < 0.025 < (rows["risk"] - rows["true"]).abs().mean() / 3
    report = skmc.MCAuditor(["smokes"], horizon=HORIZON).report(
        model, frame[X], frame[Y]
    )
    assert report.verdict != "violated"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r.assign(event=r["event"] + 1), "none is 0"),
        (lambda r: r.assign(time=r["time"].where(r.index > 0, 9999)), "The time 9999"),
        (lambda r: r.assign(time=r["time"] * 365), "Give both in one unit"),
        (lambda r: r.assign(event=r["event"] * 2), "No row has the event 1"),
        (lambda r: r.assign(time=r["time"].clip(0, 4)), "past the follow-up"),
    ],
)
def test_doubtful_outcomes_are_refused_as_in_memory(change, message):
    frame = on_dask(change(cohort(1000)))
    model = skmc.MulticalibratedSurvival(horizon=HORIZON, score_column="risk")
    with pytest.raises(ValueError, match=message):
        model.fit(frame[COLUMNS], frame[Y])


@pytest.mark.slow
@pytest.mark.usefixtures("small_sample")
def test_false_alarms_with_a_hundred_times_the_sample():
    reports = (audit(on_dask(cohort(30_000, seed), "time", 2)) for seed in range(20))
    assert sum(report.p_value < 0.05 for report in reports) <= 3
