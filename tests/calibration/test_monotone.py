"""Constraints hold on a truth that breaks them, and on rows that fit never saw."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error

from tests.export.worlds import TOWN, predictions, repair, world

FAMILIES = ["trees", "segments", "linear"]
TASKS = [
    ("binary", {}),
    ("binary", {"loss": "squared_error", "score_scale": "rank", "ensemble": False}),
    ("count", {"bounds": (0.3, 3), "repair_groups": ["age", "zone"]}),
    ("amount", {"notion": "multiaccuracy", "repair_groups": ["dose"]}),
    ("amount", {"ensemble": False}),
]


def steps_along(model, task, column, values):
    """Return how each of some strange rows changes from one value to the next."""
    X, _ = world(task, 30, 99)
    X.loc[:2, TOWN] = "Nowhere"
    X.loc[2:3, "age"] = np.nan
    grid = X.loc[X.index.repeat(len(values))].assign(**{column: np.tile(values, 30)})
    return np.diff(predictions(model, grid).reshape(30, -1))


@pytest.mark.parametrize("auditors", [*FAMILIES, "offsets"])
@pytest.mark.parametrize(("task", "options"), TASKS)
def test_no_constraint_is_breached(task, options, auditors, costly_rng):
    X, y = world(task, 5000, costly_rng.integers(99))
    signs = {"age": 1, "dose": -1}
    model = repair(
        task, auditors=auditors, monotonic_score=True, monotonic_cst=signs, **options
    ).fit(X, y)
    assert model.n_rounds_
    scores = np.linspace(0, 1, 200) if task == "binary" else np.linspace(-9, 30, 200)
    assert steps_along(model, task, "score", scores).min() >= 0
    assert steps_along(model, task, "age", np.linspace(0, 120, 200)).min() >= 0
    doses = steps_along(model, task, "dose", np.linspace(-6, 6, 200))
    assert doses.max() <= 0


@pytest.mark.parametrize("auditors", FAMILIES)
def test_the_truth_would_breach_them_and_an_allowed_slope_is_learned(auditors):
    X, y = world("amount", 5000, 0)
    y += X.age / 20 + 2 * np.cos(3 * X.score)
    ages, scores = np.linspace(18, 80, 63), np.linspace(-3, 3, 99)
    free = repair("amount", auditors=auditors).fit(X, y)
    assert steps_along(free, "amount", "score", scores).min() < -0.01
    model = repair("amount", auditors=auditors, monotonic_cst={"age": 1}).fit(X, y)
    steps = steps_along(model, "amount", "age", ages)
    assert steps.min() >= 0
    assert steps.sum(axis=1).mean() > 1
    model.set_params(monotonic_cst=[-1, 0, 0, 0, 0, 0]).fit(X, y)
    assert steps_along(model, "amount", "age", ages).max() <= 0


@pytest.mark.parametrize("auditors", FAMILIES)
def test_a_monotone_repair_flattens_one_group_and_not_another(auditors):
    X, y = world("amount", 20_000, 0)
    model = repair("amount", auditors=auditors, monotonic_score=True).fit(X, y)
    rises = steps_along(model, "amount", "score", [-1, 1])[:, 0] / 2
    is_new = world("amount", 30, 99)[0]["is new"]
    assert rises[is_new].mean() == pytest.approx(0.3, abs=0.15)
    assert rises[~is_new].mean() == pytest.approx(1.2, abs=0.15)


def test_one_chain_keeps_the_gain_of_several():
    (X, y), (new, truth) = world("amount", 5000, 0), world("amount", 5000, 1)
    models = [repair("amount", ensemble=each).fit(X, y) for each in (True, False)]
    assert len(models[1]._repair.chains) == 1
    before = mean_squared_error(truth, new.score)
    several, one = (before - mean_squared_error(truth, m.predict(new)) for m in models)
    assert one > 0.95 * several > 0


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("classes", {"monotonic_score": True}, "monotonic_score needs one score"),
        ("classes", {"monotonic_cst": {"age": 1}}, "monotonic_cst needs one score"),
        ("amount", {"monotonic_score": True, "auditors": Ridge()}, "your own auditors"),
        ("amount", {"monotonic_cst": {"zone": 1}}, "'zone', whose categories have no"),
        ("amount", {"monotonic_cst": {"agee": 1}}, "Did you mean 'age'"),
        ("amount", {"monotonic_cst": {"age": 2}}, "1, -1 or 0"),
        ("amount", {"monotonic_cst": {"score": 1}}, "Use monotonic_score"),
        ("amount", {"monotonic_cst": [1]}, "an item for each column"),
        ("amount", {"monotonic_score": True, "features": ["score"]}, "leave the score"),
        ("amount", {"ensemble": "no"}, "True or False"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(task, options, message):
    with pytest.raises(ValueError, match=message):
        repair(task, **options).fit(*world(task, 300, 0))
