"""What `fit` was told about a file reaches `apply` and `export`."""

import numpy as np
import pandas as pd
import pytest

from skmc import MulticalibratedClassifier, datasets, load, save
from skmc.persistence._command_settings import CommandSettings, settings_of
from skmc.persistence._files import save_with_settings


def test_markers_of_missing_values_are_stored(skmc):
    rng = np.random.default_rng(0)
    r = np.where(rng.random(2000) < 0.3, -999, rng.normal(size=2000))
    y = rng.normal(np.where(r == -999, 3, 1), 0.1)
    rows = pd.DataFrame({"r": r, "y": y, "s": 1.5, "g": rng.choice(["a ", "b"], 2000)})
    rows.to_csv("m.csv", index=False)
    assert skmc("fit m.csv --label y --score s --missing=-999 -o m.skmc")[0] == 0
    assert skmc("apply m.skmc m.csv -o out.csv")[0] == 0
    repaired = pd.read_csv("out.csv")["repaired"]
    assert repaired[r == -999].mean() == pytest.approx(3, abs=0.05)
    assert "'-999' as missing" in skmc("export m.skmc --to sql")[2]


def test_the_commands_settings_survive_a_round_trip_in_python(tmp_path):
    X, y = datasets.make_subgroup_gap(500, return_X_y=True, random_state=0)
    model = MulticalibratedClassifier(score_column="score", random_state=0).fit(X, y)
    save_with_settings(model, tmp_path / "first", CommandSettings(("n.k.",), {}))
    loaded = load(tmp_path / "first")
    assert vars(loaded).keys() == vars(model).keys()
    save(loaded, tmp_path / "second")
    assert settings_of(load(tmp_path / "second")).markers == ("n.k.",)
