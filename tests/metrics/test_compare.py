"""What a comparison calls repaired, and what worsened."""

import pytest

from benchmarks._hard_worlds import columns, in_segment
from skmc import compare

SEGMENT = "c0 = a and c1 = a"


@pytest.fixture
def world(costly_rng):
    X, truth = columns(costly_rng, 30_000, 3), costly_rng.uniform(0.3, 0.7, 30_000)
    return X, costly_rng.binomial(1, truth), truth, in_segment(X)


def changes(result):
    return [list(table["segment"][:1]) for table in (result.repaired, result.worsened)]


@pytest.mark.parametrize("fault", ["level", "slope"])
def test_a_repair_read_backwards_is_a_worsening(fault, world):
    X, y, truth, inside = world
    off = truth + inside * (0.12 if fault == "level" else 1.4 * (truth - 0.5))
    forwards = compare(X, y, off, truth)
    assert forwards.worsened.empty and SEGMENT in set(forwards.repaired["segment"])
    backwards = compare(X, y, truth, off)
    assert backwards.repaired.empty and SEGMENT in set(backwards.worsened["segment"])


def test_a_fault_that_stays_or_turns_over_has_not_changed(world):
    X, y, truth, inside = world
    off = truth + 0.06 * inside
    assert changes(compare(X, y, off, off)) == [[], []]
    assert changes(compare(X, y, off, truth - 0.06 * inside)) == [[], []]


def test_slipping_under_the_tolerance_is_no_repair(world):
    X, y, truth, inside = world
    before, after = truth + 0.15 * inside, truth + 0.13 * inside
    tolerance = abs((y - after)[inside].mean()) + 0.01
    result = compare(X, y, before, after, tolerance=tolerance, max_depth=2)
    assert result.before.verdict == "violated" and result.repaired.empty


def test_one_class_can_be_repaired_while_another_gets_worse(costly_rng):
    truth = costly_rng.dirichlet([30, 30, 30, 30], 20_000)
    y = (truth.cumsum(axis=1) < costly_rng.uniform(size=(20_000, 1))).sum(axis=1)
    before, after = (truth + [[0.1, -0.1, 0, 0], [0, 0, 0.1, -0.1]][i] for i in (0, 1))
    before, after = (
        p.clip(0) / p.clip(0).sum(1, keepdims=True) for p in (before, after)
    )
    result = compare(None, y, before, after)
    assert set(result.repaired["class"]) - {"predicted class"} == {0, 1}
    assert set(result.worsened["class"]) - {"predicted class"} == {2, 3}
    assert len(result.segments) == 1 and "class" in str(result)
