"""The exports of a repair of logits take logits."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import skmc
from skmc.export import to_table
from tests.export.test_onnx import run
from tests.export.worlds import predictions
from tests.test_logits import EXTREMES, repair, world


@pytest.fixture(scope="module", params=[1, 2, 3])
def case(request):
    """A repair, and rows of which the first is refused and the next are extreme."""
    Z, _, y, names = world(request.param)
    model = repair(names, score_scale="logit", ensemble=False).fit(Z, y)
    Z = Z[:40].copy()
    Z.loc[:8, "u"] = [np.nan, *EXTREMES]
    Z.loc[9, names] = np.inf
    return model, Z


def test_sql(case, engine):
    model, Z = case
    found = engine(model, Z).to_numpy()
    assert np.isnan(found[0]).all()
    assert_allclose(found[1:], predictions(model, Z[1:]), rtol=0, atol=1e-9)


def test_onnx(case):
    model, Z = case
    found = run(model, Z)
    assert np.isnan(found[0]).all()
    assert_allclose(found[1:], model.predict_proba(Z[1:]), rtol=0, atol=1e-9)


def test_the_table_starts_by_making_probabilities(case):
    model, Z = case
    assert to_table(model).kind[0] == ("softmax" if "v" in Z else "expit")


@pytest.mark.parametrize("names", [["v"], ["u", "v"]])
def test_a_rate_table_of_logits(names):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.choice([*"ab"], 2000), "v": rng.normal(size=2000)})
    y = rng.random(2000) < expit(X["v"] + (X["shop"] == "a"))
    X = X.assign(u=0.5)
    model = skmc.MulticalibratedClassifier(
        score_column=names, score_scale="logit", features=["shop"], auditors="offsets"
    )
    model.set_params(random_state=0).fit(X, y)
    assert skmc.export.to_table(model)["kind"][0] in ("expit", "softmax")
    with duckdb.connect() as database:
        database.register("scores", X.astype({"shop": object}))
        found = database.sql(skmc.export.to_sql(model, "scores")).df()
    assert_allclose(found["repaired"], model.predict_proba(X)[:, 1])
