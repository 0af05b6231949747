"""Rows that come again are not counted again, and new rows always are."""

import pickle

import numpy as np
import pandas as pd
import pytest

from skmc import Monitor
from skmc.exceptions import DataWarning

SCORES = {
    "exact": lambda p: p,
    "rounded": lambda p: p.round(2),
    "constant": lambda p: np.full(len(p), p.mean().round(1)),
}


def loans(seed, n_rows=500, scores="exact", scale=1.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"branch": rng.choice([*"wxyz"], n_rows)})
    frame["term"] = rng.integers(6, 120, n_rows)
    frame["p"] = SCORES[scores](scale * rng.uniform(0.1, 0.7, n_rows))
    return frame.assign(y=rng.random(n_rows) < frame["p"])


def give(monitor, *frames, batch=None):
    for frame in frames:
        monitor.update(frame, frame["y"], frame["p"], batch=batch)
    return monitor


@pytest.mark.parametrize("subgroups", ["auto", ["branch"]])
@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("label", [None, "May"])
def test_a_batch_in_another_order_counts_once(subgroups, scores, label):
    first = loans(0, scores=scores)
    monitor = give(Monitor(subgroups), first, batch=label)
    give(monitor, loans(1, scores=scores))
    with pytest.warns(DataWarning, match="given before"):
        give(monitor, first.sort_values("term"), batch=label)
    assert monitor.n_batches_ == 2


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("start", [0, 250])
@pytest.mark.parametrize("step", [1, -1])
def test_an_extract_that_overlaps_in_order_is_refused(scores, start, step):
    rows = loans(0, 1000, scores)
    monitor = give(Monitor([]), rows[:500][::step])
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match="only the rows that have not been counted"):
        give(monitor, rows[start:][::step], batch="June")
    assert pickle.dumps(monitor) == before
    assert give(monitor, rows[500:], batch="June").report().n_rows == 1000


@pytest.mark.parametrize(
    ("scores", "scale", "n_rows", "start"),
    [
        ("exact", 1, 100, 0),
        ("exact", 1, 500, 400),
        ("exact", 0.005, 20_000, 10_000),
        ("rounded", 1, 500, 0),
        ("rounded", 1, 500, 250),
        ("constant", 1, 500, 0),
    ],
)
def test_a_shuffled_extract_that_overlaps_is_refused(scores, scale, n_rows, start):
    rows = loans(0, 2 * n_rows, scores, scale)
    monitor = give(Monitor(), rows[:n_rows])
    with pytest.raises(ValueError, match="repeats rows of 'batch 1'"):
        give(monitor, rows[start:].sample(frac=1, random_state=0))


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("subgroups", [[], ["branch"], "auto"])
@pytest.mark.parametrize("order", ["term", "y"])
def test_the_same_customers_with_new_outcomes_are_counted(scores, subgroups, order):
    rng, monitor, rows = (
        np.random.default_rng(1),
        Monitor(subgroups),
        loans(0, 300, scores),
    )
    for _ in range(15):
        give(monitor, rows.assign(y=rng.random(300) < rows["p"]).sort_values(order))
    assert monitor.n_batches_ == 15


def test_equal_batches_with_one_event_need_a_label_and_those_without_count():
    rows = loans(0, 25).assign(y=False)
    assert give(Monitor(), rows, rows).n_batches_ == 2
    rows.loc[0, "y"] = True
    with pytest.raises(ValueError, match="batch="):
        give(Monitor(), rows, rows)
    assert give(give(Monitor(), rows), rows, batch="June").n_batches_ == 2


def test_the_memory_of_rows_is_bounded():
    monitor = give(Monitor([]), *map(loans, range(10)))
    size = len(pickle.dumps(monitor))
    assert len(pickle.dumps(give(monitor, *map(loans, range(10, 40))))) < 1.02 * size
