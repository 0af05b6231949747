"""Intervals that are fitted on Dask."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from skmc import MulticalibratedIntervals
from skmc._dataset._dataset import Dataset
from skmc._estimands._mean import Mean
from skmc._frames._table import Table
from skmc.calibration._conformal_rows import set_aside_on_dask

X = ["is_new", "score"]


def sales(n_rows, seed):
    """Return rows sorted by y, whose noise is three times as large if they are new."""
    rng = np.random.default_rng(seed)
    is_new, score = rng.integers(2, size=n_rows), rng.normal(size=n_rows)
    y = rng.normal(score, 1 + 2 * is_new)
    rows = pd.DataFrame({"is_new": is_new, "score": score, "y": y})
    return rows.sort_values("y", ignore_index=True)


@pytest.mark.parametrize("has_model", [False, True])
def test_new_rows_are_covered_in_each_group(has_model):
    frame, new = dd.from_pandas(sales(12_000, 0), npartitions=5), sales(20_000, 1)
    options = {"score_column": "score"}
    if has_model:
        options = {
            "estimator": FrozenEstimator(LinearRegression().fit(new[X], new["y"]))
        }
    model = MulticalibratedIntervals(random_state=0, max_rounds=2, **options)
    low, high = model.fit(frame[X], frame["y"]).predict_interval(new[X]).T
    is_covered = new["y"].between(low, high)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.015)
    assert is_covered.groupby(new["is_new"]).mean().between(0.87, 0.93).all()


def test_the_number_of_workers_changes_nothing():
    rows = sales(2000, 0)
    frame, ends = dd.from_pandas(rows, npartitions=4), []
    for n_workers in 1, 3:
        model = MulticalibratedIntervals(
            score_column="score", random_state=0, max_rounds=1
        )
        with dask.config.set(scheduler="threads", num_workers=n_workers):
            ends.append(model.fit(frame[X], frame["y"]).predict_interval(rows[X]))
    assert_array_equal(*ends)


def set_aside(rows, n_wanted, groups=None):
    frame = dd.from_pandas(rows, npartitions=5)
    dataset = Dataset.for_fit(
        "test",
        Table(rows[:0]),
        frame,
        frame["y"],
        groups=groups,
        read_y=Mean().y_reader("repair"),
    )
    others, aside, _ = set_aside_on_dask(dataset, n_wanted, 0)
    return pd.concat(others.partitions.sum(lambda each: (each.X,))), aside.X


def test_only_the_wanted_rows_are_set_aside_and_they_do_not_train():
    rows = sales(20_000, 0)
    train, aside = set_aside(rows, 500)
    assert 500 <= len(aside) < 510
    assert sorted([*train.index, *aside.index]) == list(rows.index)
    assert np.bincount(aside.index // 4000).min() > 70


def test_large_groups_stay_on_one_side_and_only_some_rows_are_gathered():
    rows = sales(20_000, 0).assign(shop=np.arange(20_000) % 100)
    train, aside = set_aside(rows, 200, "shop")
    assert (train["shop"].nunique(), aside["shop"].nunique()) == (75, 25)
    assert not {*train["shop"]} & {*aside["shop"]}
    assert len(aside) < 1300
    with pytest.raises(ValueError, match="too few rows or groups"):
        set_aside(rows, 200, "is_new")
