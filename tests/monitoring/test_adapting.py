"""A first batch that is small, sorted or untypical decides little for good."""

import numpy as np
import pandas as pd
import pytest

import skmc
from skmc import Monitor
from skmc.exceptions import DataWarning
from tests.monitoring.test_monitor import fed, first, rows


def test_scores_that_leave_their_ranges_get_new_ones(tmp_path):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.01, 0.02, 300)
    monitor = Monitor([]).update(None, rng.random(300) < p, p)
    for _ in range(4):  # gaps that cancel over the scores
        p = rng.uniform(0.3, 0.7, 2000)
        skmc.save(monitor.update(None, rng.random(2000) < 1 - p, p), tmp_path / "m")
        monitor = skmc.load(tmp_path / "m")
    assert monitor.alarm_ and first(monitor)["scores"] != "all"
    assert monitor.report().tolerance == pytest.approx(0.05, rel=0.2)


def test_an_alarm_keeps_the_range_that_raised_it():
    rng = np.random.default_rng(0)
    p = rng.uniform(0.3, 0.7, 3000)
    monitor = Monitor([]).update(None, rng.random(3000) < 1 - p, p)
    before = first(monitor)
    for _ in range(3):
        p = rng.uniform(0.8, 0.9, 1000)
        monitor.update(None, rng.random(1000) < p, p)
    assert "new ranges" in str(monitor.report().notes)
    assert before["scores"] != "all" and first(monitor).equals(before)


@pytest.mark.parametrize("early", [lambda age: age / 9 - 5, lambda age: 0.5])
def test_numbers_that_leave_their_ranges_get_new_ones(early):
    X, y, p = rows(0)
    monitor = Monitor().update(X.assign(age=early(X["age"])), y, p)
    for seed in 1, 2, 3:
        X, y, p = rows(seed, 3000)
        monitor.update(X, y | (X["age"] > 0.9), p)
    assert 0.3 < float(first(monitor)["segment"].removeprefix("age ≥ ")) < 1


def test_steady_data_changes_nothing():
    assert fed(Monitor(), range(30), n_rows=200).report().notes == []


def test_categories_that_look_like_ids_at_first_are_watched_later():
    towns = [f"t{at}" for at in range(300)]
    monitor = fed(Monitor(), [0], n_rows=200, towns=towns)
    assert monitor.report().notes == ["Left out, as ids or free text: 'town'."]
    report = fed(monitor, [1], towns=towns).report()
    assert report.columns == ["age", "town"] and not report.notes


def test_a_copy_of_y_is_left_out_though_the_first_batch_has_no_event():
    X, y, p = rows(0)
    monitor = Monitor().update(X.assign(y=0, word="no", site=1), 0 * y, p / 1000)
    for seed in 1, 2:
        X, y, p = rows(seed)
        X = X.assign(y=1 * y, word=np.where(y, "yes", "no"), site=seed)
        monitor.update(X, y, p)
    assert not monitor.alarm_
    assert monitor.report().columns == ["town", "age", "site"]


@pytest.mark.parametrize("towns", [[(1, 2), ("a", "b")], [("a", "b"), (1, 2)]])
def test_codes_may_change_between_numbers_and_text(towns):
    monitor = fed(fed(Monitor(), [0], towns=towns[0]), [1], towns=towns[1])
    assert {"town = 1", "town = a"} <= {*monitor.report().segments["segment"]}


def test_ranges_become_categories_once_the_dtype_says_so():
    monitor, (X, y, p) = fed(Monitor(), [0]), rows(1)
    X["age"] = "old"
    with pytest.raises(ValueError, match="dtype 'category'"):
        monitor.update(X, y, p)
    monitor.update(X.astype({"age": "category"}), y, p)
    assert "age = old" in {*monitor.report().segments["segment"]}


def wide(seed, n_rows):
    _, y, p = rows(seed, n_rows)
    return pd.DataFrame(np.random.default_rng(seed).random((n_rows, 40))), y, p


@pytest.mark.parametrize(("n_rows", "depth"), [(80, 2), (400, 2), (400, 10**9)])
def test_too_many_segments_are_refused_at_once(n_rows, depth):
    with pytest.raises(ValueError, match="can start with 10,000"):
        Monitor(max_depth=depth).update(*wide(0, n_rows))


def test_a_first_batch_too_small_to_show_them_lowers_the_depth(tmp_path):
    monitor = Monitor().update(*wide(0, 5))
    with pytest.warns(DataWarning, match="lowered to 1"):
        skmc.save(monitor.update(*wide(1, 300)), tmp_path / "m")
    assert len(skmc.load(tmp_path / "m").report().segments) == 1 + 40 * 5
