"""Labels, weights, counts and amounts."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skmc import Monitor
from tests.monitoring.test_monitor import first, rows


@pytest.mark.parametrize(
    ("yes", "no", "pos_label"),
    [("bad", "good", "bad"), (1, -1, None), (2, 1, 2), (0, 1, 0), (False, True, False)],
)
def test_any_two_labels_give_the_same_report(yes, no, pos_label):
    X, y, p = rows(0, gap=0.2)
    found = Monitor(pos_label=pos_label).update(X, np.where(y, yes, no), p)
    expected = Monitor().update(X, y, p)
    assert_frame_equal(found.report().segments, expected.report().segments)


def test_text_needs_pos_label_which_may_come_late():
    monitor, (X, y, p) = Monitor().update(*rows(0)), rows(1)
    words = np.where(y, "yes", "no")
    with pytest.raises(ValueError, match=r"'no', 'yes'.*pos_label=\.\.\."):
        monitor.update(X, words, p)
    assert monitor.set_params(pos_label="yes").update(X, words, p).n_batches_ == 2


def test_a_third_label_is_refused_with_a_way_out():
    X, y, p = rows(0)
    monitor = Monitor(pos_label="bad").update(X[:3], ["good"] * 3, p[:3])
    with pytest.raises(ValueError, match="'Bad', 'good'.*True for the event"):
        monitor.update(X, np.where(y, "Bad", "good"), p)
    with pytest.raises(ValueError, match="only the probability of pos_label"):
        monitor.update(X, np.where(y, "bad", "good"), np.c_[p, 1 - p])
    assert monitor.update(X, y, p).n_batches_ == 2


def test_equal_weights_change_nothing():
    X, y, p = rows(0, gap=0.2)
    found = Monitor().update(X, y, p, sample_weight=np.full(600, 7.0))
    expected = Monitor().update(X, y, p)
    assert_frame_equal(found.report().segments, expected.report().segments)


@pytest.mark.parametrize("by_name", [True, False])
def test_weights_undo_sampling_by_outcome(by_name):
    X, y, p = rows(0, 9000)
    kept = y | (np.arange(9000) % 3 == 0)
    X, y, p = X.assign(w=np.where(y, 1, 3))[kept], y[kept], p[kept]
    weight = "w" if by_name else X["w"]
    assert Monitor(["town"]).update(X, y, p).alarm_
    monitor = Monitor().update(X, y, p, sample_weight=weight)
    assert not monitor.alarm_ and monitor.report().columns == ["town", "age"]
    found = first(Monitor([]).update(X, y, p - 0.2, sample_weight=weight))
    assert found["alarm"] and found["n"] == len(y)
    assert found["observed"] == pytest.approx(np.average(y, weights=X["w"]))
    with pytest.raises(ValueError, match="sample_weight with every batch"):
        monitor.update(*rows(1))


@pytest.mark.parametrize("chance", [0.05, 1])
def test_whole_amounts_are_not_taken_for_counts(chance):
    rng = np.random.default_rng(0)
    paid = (rng.random(800) < chance) * rng.gamma(3, 400, 800).round()
    given = {"y_pred": np.full(800, 1200 * chance), "exposure": np.ones(800)}
    with pytest.raises(ValueError, match=r"bounds=.*outcome='count'"):
        Monitor().update(None, paid, **given)
    assert not Monitor(outcome="count").update(None, paid, **given).alarm_


def test_large_poisson_counts_are_not_taken_for_amounts():
    rng = np.random.default_rng(0)
    people = rng.lognormal(11, 1, 500)
    deaths = rng.poisson(people * 0.01 * rng.choice([1, 1.2], 500))
    monitor = Monitor().update(None, deaths, np.full(500, 0.01), exposure=people)
    assert monitor.report().outcome == "count"


@pytest.mark.parametrize(("ratio", "alarm"), [(1, False), (0.4, True)])
def test_overdispersion_is_allowed_for_from_the_first_batch(ratio, alarm):
    rng = np.random.default_rng(0)
    mean = rng.uniform(1, 6, 20_000)
    y = rng.poisson(ratio * mean * rng.gamma(0.15, 1 / 0.15, len(mean)))
    X = pd.DataFrame({"town": rng.choice([*"abc"], len(mean))})
    monitor = Monitor(outcome="count", tolerance=0).update(X, y, mean)
    assert monitor.alarm_ == alarm
    assert "variance" in monitor.report().notes[0]
