"""A quick, seeded version of benchmarks/false_alarms.py."""

import pytest

from benchmarks._claims import CLAIMS, doubled_amounts
from benchmarks._hard_worlds import HARD_WORLDS
from benchmarks._outcome_worlds import OUTCOME_WORLDS
from benchmarks._worlds import CASES
from benchmarks.false_alarms import hard_alarm, outcome_found, study

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("case", "auditors"),
    [
        *((case, "segments") for case in CASES),
        ("balanced labels", "trees"),
        ("balanced labels", "linear"),
    ],
)
def test_alarms_are_rarely_false_and_gaps_are_found(case, auditors):
    result = study(case, auditors, n_runs=30, n_planted=15)
    assert result["false alarms"] <= 0.1
    least = 0.75 if "35% zeros" in case else 1  # the price of allowing for heavy tails
    assert result["found"] >= 0.8 * least
    assert min(result["covered, no gap"], result["covered, gap"]) >= 0.9
    assert auditors != "segments" or result["heads table"] >= 0.7 * least


@pytest.mark.parametrize("world", HARD_WORLDS | OUTCOME_WORLDS)
def test_alarms_are_rarely_false_in_hard_worlds(world):
    n_runs = 10 if world == "100 classes" else 40
    assert sum(hard_alarm(world, seed) for seed in range(n_runs)) <= 0.1 * n_runs


@pytest.mark.parametrize("world", OUTCOME_WORLDS)
def test_gaps_are_found_despite_censoring_and_ties(world):
    assert sum(outcome_found(world, seed) for seed in range(10)) >= 6


@pytest.mark.parametrize("run", CLAIMS)
def test_claims_are_rarely_false(run):
    assert sum(any(run(seed).values()) for seed in range(20)) <= 2


def test_caution_about_tails_is_not_blindness():
    assert sum(all(doubled_amounts(seed).values()) for seed in range(20)) >= 18
