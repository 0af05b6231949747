"""The exports of a repair of logits take logits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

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
