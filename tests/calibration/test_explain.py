import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.linear_model import Ridge

from tests.export.worlds import fitted, predictions, repair, strange_rows, world


@pytest.mark.parametrize(
    ("case", "link"),
    [
        ("binary trees", logit),
        ("monotone linear", logit),
        ("tariff", np.log),
        ("no rounds", np.log),
        ("no columns", np.positive),
        ("classes segments", np.log),
    ],
)
def test_the_parts_add_up_to_the_change(case, link):
    X = strange_rows(case).iloc[[0, 1, *range(20, 60)]]
    model = fitted(case)
    parts, after = model.explain(X), predictions(model, X)
    assert parts.index.equals(X.index)
    assert list(parts.columns.unique(-1)) == ["overall", *model.features_, "score"]
    sums = parts.to_numpy().reshape(*after.shape, -1).sum(axis=2)
    before = X.filter(["a", "b", "c", "score"]).to_numpy()
    assert_allclose(sums, link(after) - link(before), atol=1e-9)


@pytest.mark.parametrize("auditors", ["trees", "segments", "linear", Ridge()])
def test_each_column_gets_its_own_effect(auditors):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice([-1.0, 1], (8000, 3)), columns=["a", "b", "idle"])
    X["score"] = rng.normal(size=8000)
    y = rng.normal(X.score + 3 + X.a - X.b / 2, 0.3)
    parts = repair("amount", auditors=auditors).fit(X, y).explain(X[:200])
    expected = X[:200].assign(overall=3, b=-X.b / 2, idle=0, score=0)
    assert (parts - expected).abs().mean().max() < 0.1


def test_a_row_is_explained_alike_in_any_company():
    model, X = fitted("binary trees"), world("binary", 20, 1)[0]
    assert_allclose(model.explain(X[7:8]), model.explain(X)[7:8], atol=1e-12)
