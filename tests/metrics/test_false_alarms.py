"""A quick, seeded version of benchmarks/false_alarms.py."""

import pytest

from benchmarks._worlds import CASES
from benchmarks.false_alarms import study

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
    assert result["found"] >= 0.8
    assert min(result["covered, no gap"], result["covered, gap"]) >= 0.9
    assert auditors != "segments" or result["heads table"] >= 0.7
