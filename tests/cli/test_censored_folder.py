"""The commands with --time, on a folder of Parquet files."""

from pathlib import Path

import numpy as np
import pytest

import skmc as package
from tests.calibration.test_survival import cohort

FLAGS = "--label status --time years --horizon 5 --score risk"


def write(names):
    """Write the same rows, sorted by time, as one file and as a folder."""
    X, y, _ = cohort(3000, 0, competing=0.05)
    rows = X.assign(status=np.array(names)[y[:, 0].astype(int)], years=y[:, 1])
    rows = rows.assign(risk=0.25).sort_values("years", ignore_index=True)
    rows.to_parquet("one.parquet")
    Path("many").mkdir()
    for at in range(3):
        rows[1000 * at : 1000 * (at + 1)].to_parquet(f"many/{at}.parquet")
    return rows


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        ([0, 1, 2], "--subgroups age"),
        ([0, 2, 1], "--positive 2"),
        (["Censored", "Relapse", "death"], "--positive relapse"),
    ],
)
def test_a_folder_is_audited_like_one_file(skmc, names, flags):
    write(names)
    found, expected = (
        skmc(f"audit {path} {FLAGS} {flags} --json")[1]
        for path in ("many", "one.parquet")
    )
    assert found["columns"] == expected["columns"]
    assert found["violation"] == pytest.approx(expected["violation"])


def test_a_risk_is_fitted_on_a_folder(skmc):
    rows = write([0, 1, 2])
    assert skmc(f"fit many {FLAGS} -o r.skmc")[0] == 0
    model = package.load("r.skmc")
    risk = model.predict(rows[model.feature_names_in_])
    assert risk[rows["smokes"] == 1].mean() > risk[rows["smokes"] == 0].mean() + 0.05
