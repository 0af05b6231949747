import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

import skmc
from benchmarks.monitor import WORLDS, monitor_alarms
from skmc import Monitor


def rows(seed, n_rows=600, gap=0.0, towns=("a", "b", "c")):
    """The gap is in the last town."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"town": rng.choice(towns, n_rows), "age": rng.normal(size=n_rows)}
    )
    p = rng.uniform(0.3, 0.7, n_rows)
    return X, (rng.random(n_rows) < p + gap * (X["town"] == towns[-1])).to_numpy(), p


def fed(monitor, seeds, **options):
    for seed in seeds:
        monitor.update(*rows(seed, **options), batch=f"week {seed}")
    return monitor


def first(monitor):
    return monitor.report().segments.iloc[0]


@pytest.mark.parametrize(("gap", "direction"), [(0.2, "too low"), (-0.2, "too high")])
def test_a_late_fault_is_named_sized_and_dated(gap, direction):
    monitor = fed(Monitor(), range(20))
    assert not monitor.alarm_
    found = first(fed(monitor, range(20, 26), gap=gap))
    assert monitor.alarm_
    assert [*found[["segment", "direction", "since"]]] == [
        "town = c",
        direction,
        "week 20",
    ]
    X, y, p = map(
        pd.concat,
        zip(*(map(pd.DataFrame, rows(s, gap=gap)) for s in range(20, 26)), strict=True),
    )
    inside = (X["town"] == "c").to_numpy()
    assert found["n"] == inside.sum()
    assert found["gap"] == pytest.approx((y - p)[0][inside].mean())


def test_an_alarm_and_its_finding_outlast_the_fault():
    monitor = fed(Monitor(), range(4), gap=0.25)
    before = first(monitor)
    assert first(fed(monitor, range(4, 60))).equals(before)
    assert monitor.alarm_


@pytest.mark.parametrize(
    ("options", "alarms"),
    [
        ({"tolerance": 0}, True),
        ({"tolerance": 0.1}, False),
        ({"relative_tolerance": 0.05}, True),
        ({"relative_tolerance": 0.35}, False),
        ({"tolerance": 0, "level": 1e-200}, False),
    ],
)
def test_the_tolerance_and_the_level_count(options, alarms):
    assert fed(Monitor(**options), range(10), n_rows=3000, gap=0.1).alarm_ == alarms


def test_a_fault_that_cancels_over_scores_is_found():
    X, _, p = rows(0, 8000)
    found = first(Monitor().update(X, np.random.default_rng(1).random(8000) < 1 - p, p))
    assert found["alarm"] and found["scores"] != "all"


@pytest.mark.parametrize("ratio", [0.5, 2])
def test_counts_with_exposure(ratio):
    X, _, p = rows(0, 9000)
    X["years"] = np.random.default_rng(1).uniform(0, 2, 9000)
    y = np.random.default_rng(2).poisson(
        p * X["years"] * np.where(X["town"] == "a", ratio, 1)
    )
    monitor = Monitor().update(X, y, p, exposure="years")
    found = first(monitor)
    assert monitor.alarm_ and found["segment"] == "town = a"
    assert found["observed"] / found["predicted"] == pytest.approx(ratio, rel=0.1)
    assert monitor.report().columns == ["town", "age"]
    with pytest.raises(ValueError, match="every batch or with none"):
        monitor.update(X, y, p)


def test_the_units_of_amounts_do_not_matter():
    X, _, p = rows(0, 3000)
    y = np.random.default_rng(1).beta(p + (X["town"] == "b"), 1 - p)
    small = first(Monitor(bounds=(0, 1)).update(X, y, p))
    large = first(Monitor(bounds=(0, 1e6)).update(X, 1e6 * y, 1e6 * p))
    assert small["alarm"] and small["segment"] == "town = b"
    assert large["evidence"] == pytest.approx(small["evidence"])


@pytest.mark.parametrize("towns", [("a", "b", "new"), (1, 2, 0), ("a", "b", None)])
def test_a_new_level_is_watched(towns):
    monitor = fed(Monitor(), range(3), towns=towns[:1])
    for seed in range(3, 9):
        X, y, p = rows(seed, gap=0.3, towns=(0, 1, 2))
        monitor.update(X.assign(town=[towns[at] for at in X["town"]]), y, p)
    name = "town is missing" if towns[-1] is None else f"town = {towns[-1]}"
    assert monitor.alarm_ and first(monitor)["segment"] == name


def test_levels_without_end_are_pooled_with_a_warning():
    monitor = fed(Monitor(), [0])
    with pytest.warns(UserWarning, match="'town' has gained 100 categories"):
        fed(monitor, [1], towns=[f"t{at}" for at in range(150)])
    assert "town is a rare level" in {*monitor.report().segments["segment"]}


@pytest.mark.slow
def test_single_rows_are_batches_and_may_be_alike(tmp_path):
    X, y, _ = rows(0, 900, gap=0.7)
    monitor = Monitor(max_depth=1)
    for at in range(900):
        monitor.update(X[at : at + 1], y[at : at + 1], [0.5])
        if at == 50:
            skmc.save(monitor, tmp_path / "early.skmc")
            monitor = skmc.load(tmp_path / "early.skmc")
    assert monitor.n_batches_ == 900
    assert monitor.alarm_ and first(monitor)["segment"] == "town = c"


@pytest.mark.parametrize("labels", [(None, None), ("a", "a"), ("a", "b")])
def test_a_batch_that_is_given_twice_counts_once(labels):
    monitor = Monitor().update(*rows(0), batch=labels[0]).update(*rows(1))
    before = pickle.dumps(monitor)
    with pytest.warns(UserWarning, match="given before"):
        monitor.update(*rows(0), batch=labels[1])
    assert pickle.dumps(monitor) == before


def test_weeks_without_an_event_are_no_repeats():
    X, y, p = rows(0)
    monitor = Monitor().update(X, 0 * y, p / 999, batch=1)
    assert monitor.update(X, 0 * y, p / 999, batch=2).n_batches_ == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y, p: (X, 3 * y, p), "bounds="),
        (lambda X, y, p: (X, np.where(y, "yes", "no"), p), "holds text"),
        (lambda X, y, p: (X, np.where(y, np.nan, 0), p), "NaN"),
        (lambda X, y, p: (X, y, 100 * p), "percent"),
        (lambda X, y, p: (X, y, np.tile(p, (3, 1)).T), "several classes"),
        (lambda X, y, p: (X[["age"]], y, p), "'town'"),
        (lambda X, y, p: (X.assign(age="old"), y, p), "'age' held numbers"),
        (lambda X, y, p: (X, ~y, p), "'week 0' was given before"),
    ],
)
def test_a_refused_batch_changes_nothing(change, message):
    monitor = fed(Monitor(), [0])
    before, label = pickle.dumps(monitor), "week 0" if "week" in message else None
    with pytest.raises(ValueError, match=message):
        monitor.update(*change(*rows(1)), batch=label)
    assert pickle.dumps(monitor) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "continuous"}, "bounds="),
        ({"outcome": "count", "bounds": (0, 9)}, "bounds="),
        ({"bounds": (0, None)}, "two numbers"),
        ({"bounds": (0, 0.5)}, "Cap it"),
        ({"bounds": (-1, 1), "relative_tolerance": 0.1}, "ratio means nothing"),
        ({"tolerance": -1}, "tolerance"),
        ({"tolerance": 5}, "no percentage"),
        ({"level": 1}, "level"),
        ({"max_depth": "auto"}, "max_depth"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Monitor(**options).update(*rows(0))


def test_options_cannot_change_once_it_runs():
    with pytest.raises(NotFittedError):
        Monitor().report()
    with pytest.raises(ValueError, match="began with tolerance='auto'"):
        fed(fed(Monitor(), [0]).set_params(tolerance=0), [1])


def test_frames_may_differ_in_library_and_in_the_order_of_columns():
    X, y, p = rows(1)
    other = pl.from_pandas(X.assign(more=1)[["more", "age", "town"]])
    tables = (fed(Monitor(), [0]).update(each, y, p).report() for each in (X, other))
    assert_frame_equal(*(table.segments for table in tables))


def test_a_stored_monitor_goes_on_as_if_nothing_happened(tmp_path):
    monitor = fed(Monitor(["town", "age"]), range(3))
    skmc.save(monitor, tmp_path / "m.skmc")
    copies = skmc.load(tmp_path / "m.skmc"), pickle.loads(pickle.dumps(monitor))
    options = {"gap": 0.3, "towns": ("a", "z")}
    expected = fed(monitor, range(3, 6), **options).report().to_json()
    for each in copies:
        assert fed(each, range(3, 6), **options).report().to_json() == expected


def test_the_state_keeps_no_rows():
    few, many = (fed(Monitor(), range(3), n_rows=n) for n in (1000, 30_000))
    assert len(pickle.dumps(many)) < 1.05 * len(pickle.dumps(few))


def test_names_stay_text():
    monitor = fed(Monitor(), range(3), gap=0.3, towns=("a", "<b>$^$"))
    report, figure = monitor.report(), Figure()
    assert "&lt;b&gt;" in report.to_html() and "<b>" not in report.to_html()
    assert json.loads(report.to_json())["segments"][0]["segment"] == "town = <b>$^$"
    line = monitor.plot(figure.add_subplot()).lines[0]
    figure.draw_without_rendering()
    assert line.get_ydata()[-1] == pytest.approx(report.segments["evidence"][0])


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_true_predictions_seldom_raise_an_alarm(world):
    assert sum(monitor_alarms(world, seed, 50) for seed in range(20)) <= 1


@pytest.mark.slow
def test_very_overdispersed_counts_seldom_raise_an_alarm():
    alarms = [monitor_alarms("counts of shape 0.2", seed, 25) for seed in range(200)]
    assert np.mean(alarms) <= 0.07


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_numbers_that_come_late_are_cut_into_ranges(filler, tmp_path):
    X, y, p = rows(0)
    monitor = Monitor().update(X.assign(age=filler), y, p)
    for seed in 1, 2:
        X, y, p = rows(seed, 3000)
        skmc.save(monitor.update(X, y | (X["age"] > 0.9), p), tmp_path / "m")
        monitor = skmc.load(tmp_path / "m")
    assert first(monitor)["segment"].startswith("age ≥")
    assert monitor.report().columns == ["town", "age"]


def test_a_repeat_may_be_sorted_and_rounded():
    X, y, p = rows(0)
    with pytest.warns(UserWarning, match="given before"):
        Monitor().update(X, y, p).update(X[::-1], y[::-1], p[::-1].round(15))


def test_a_frame_is_not_matched_with_an_array_by_position():
    X, y, p = rows(0)
    with pytest.raises(ValueError, match="lacks the column 0"):
        Monitor().update(X.to_numpy(), y, p).update(*rows(1))


def test_dates_as_text_are_left_out():
    X, y, p = rows(0)
    assert (
        "day" not in Monitor().update(X.assign(day="2025-01-06"), y, p).report().columns
    )


@pytest.mark.parametrize("low", [0, -1])
def test_a_band_of_ratios_is_stated_only_where_it_holds(low):
    report = Monitor(bounds=(low, 1)).update(*rows(0)).report()
    assert ("ratio outside" in report.to_html()) == (low == 0)


def test_a_quiet_report_names_what_is_nearest_to_an_alarm():
    monitor = fed(Monitor(), range(2), gap=0.05)
    text = " ".join(str(monitor.report()).split())
    assert f"Nearest to an alarm: {first(monitor)['segment']}" in text
    assert "Nearest" not in str(fed(monitor, range(2, 8), gap=0.25).report())
