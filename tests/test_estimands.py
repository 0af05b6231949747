"""The table of jobs gives both the refusals and the manual's table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skmc
from skmc._estimands._choice import ESTIMANDS
from skmc._estimands._jobs import JOBS, TITLES, UNSUPPORTED, jobs_table


def test_the_manual_shows_the_table():
    manual = Path(__file__).parents[1] / "docs" / "inputs.md"
    assert jobs_table() in manual.read_text(encoding="utf-8")


def test_every_estimand_has_a_row_of_known_jobs():
    assert ESTIMANDS.keys() == UNSUPPORTED.keys() == TITLES.keys()
    assert {job for row in UNSUPPORTED.values() for job in row} <= JOBS.keys()


X = pd.DataFrame({"p": np.linspace(0.1, 0.9, 60)})
EVENTS = np.rec.fromarrays([X.p > 0.5, 9 * X.p], names=["event", "time"])
INTERVALS = skmc.MulticalibratedIntervals(score_column="p")
THIRDS = np.full((60, 3), 1 / 3)
REFUSED = {
    ("survival", "monitor"): lambda: skmc.Monitor().update(X, EVENTS, X.p),
    ("survival", "network"): lambda: skmc.SizeRegularizedMLP().fit(X, EVENTS),
    ("multiclass", "monitor"): lambda: skmc.Monitor([]).update(X, X.p > 0.5, THIRDS),
    ("interval", "export"): lambda: skmc.export.to_table(INTERVALS),
    ("interval", "learned audit"): lambda: skmc.MCAuditor(
        coverage=0.9, auditors="trees"
    ),
}


@pytest.mark.parametrize(("name", "job"), REFUSED)
def test_a_refusal_gives_the_way_out_from_the_table(name, job):
    with pytest.raises(ValueError, match=f"^{TITLES[name]} cannot") as caught:
        REFUSED[name, job]()
    assert str(caught.value).endswith(UNSUPPORTED[name][job])
