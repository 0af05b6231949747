"""What `fit` was told about a file reaches `apply` and `export`."""

import numpy as np
import pandas as pd
import pytest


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
