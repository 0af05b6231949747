"""The flag --logit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.test_logits import world


@pytest.mark.parametrize("n_columns", [1, 3])
def test_logits_give_what_their_probabilities_give(skmc, n_columns):
    Z, P, y, names = world(n_columns)
    found = []
    for name, X, flag in ("z", Z, "--logit"), ("p", P, ""):
        X.assign(y=y).to_csv(f"{name}.csv", index=False)
        given = f"{name}.csv --label y --score {' '.join(names)} {flag}"
        report = skmc(f"audit {given} --json")[1]
        assert skmc(f"fit {given} --auditors segments -o {name}.skmc")[0] == 0
        assert skmc(f"apply {name}.skmc {name}.csv -o {name}2.csv")[0] == 0
        new = pd.read_csv(f"{name}2.csv").filter(like="repaired")
        found.append([report["violation"], *new.to_numpy().ravel()])
    assert_allclose(*found, atol=1e-8)
    assert skmc("export z.skmc --to table")[1].count("expit") == (n_columns == 1)
    Z.assign(u=np.inf).to_csv("sure.csv", index=False)
    assert skmc("apply z.skmc sure.csv -o sure2.csv")[0] == 0
    assert pd.read_csv("sure2.csv").filter(like="repaired").iloc[:, 0].min() > 0.99


@pytest.mark.parametrize("path", ["a.parquet", "folder"])
def test_logits_in_the_wrong_order_are_refused(skmc, tmp_path, path):
    Z, _, y, _ = world(3)
    (tmp_path / "folder").mkdir()
    for name in "a.parquet", "folder/a.parquet":
        Z.assign(y=y).to_parquet(name)
    assert "--classes" in skmc(f"audit {path} --label y --score w u v --logit")[2]
    assert skmc(f"audit {path} --label y --score u v w --logit")[0] == 0


def test_the_flag_is_advised_and_remembered(skmc):
    Z, P, y, _ = world(1)
    rows = Z.assign(y=y, p=P["u"])
    rows[:600].to_csv("a.csv", index=False)
    rows[600:].to_csv("b.csv", index=False)
    given = "a.csv --label y --subgroups shop"
    assert "use --logit" in skmc(f"audit {given} --score u")[2]
    assert "leave out --logit" in skmc(f"audit {given} --score p --logit")[2]
    assert "only one of" in skmc(f"audit {given} --score u --logit --rank")[2]
    result = skmc(f"compare {given} --before u --after p --logit --json")[1]
    assert abs(result["loss_change"]) < 1e-9
    assert skmc(f"monitor state {given} --score u --logit")[0] < 2
    assert skmc("monitor state b.csv")[0] == 1
