import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from skmc import (
    MulticalibratedRegressor,
    SizeRegularizedMLP,
    SizeRegularizedMLPClassifier,
)
from skmc.export import to_onnx
from tests.export.worlds import PARAMS, TOWN, fitted, repair, strange_rows, world

pytestmark = pytest.mark.usefixtures("brief_auditors")


def run(model, X, **options):
    exported = to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    feeds = {}
    for each in session.get_inputs():
        cells = X[each.name].astype(object)
        if each.type == "tensor(string)":
            column = cells.where(cells.notna(), "").map(str).to_numpy(object)
        else:
            column = cells.where(cells.notna(), np.nan).to_numpy(float)
        feeds[each.name] = column[:, None]
    return session.run(None, feeds)[0]


def assert_predicts(model, X):
    expected = getattr(model, "predict_proba", model.predict)(X).reshape(len(X), -1)
    assert_allclose(run(model, X), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("case", PARAMS)
def test_onnx_equals_predict(case):
    X = strange_rows(case)
    assert_predicts(fitted(case), X)
    assert_predicts(fitted(case), X[20:21])  # no value is unknown


def test_scores_on_an_edge_fall_as_in_python(rng):
    X = pd.DataFrame({"score": rng.uniform(-3, 3, 5000)})
    y = rng.normal(X.score + np.cos(4 * X.score) / 4, 0.1)
    model = repair("amount", max_rounds=1).fit(X, y)
    line, first_round, *_ = model._repair.chains[0]
    edges = (first_round.score_edges[0] - line.intercepts[0]) / line.slope
    assert_predicts(model, pd.DataFrame({"score": [*edges, *np.nextafter(edges, -9)]}))


def test_many_levels_and_many_unknown_values(rng):
    X = pd.DataFrame(
        rng.normal(size=(9000, 4)), columns=["v1", "v2", "prediction", "d"]
    )
    shops = (rng.pareto(0.3, 9000) % 400).astype(int)
    X["shop"] = pd.Categorical(shops / 10)
    y = rng.normal(X.v1 * X.v2 + X.prediction + X.d + 3 * np.sin(shops))
    model = MulticalibratedRegressor(score_column="d", cv=2).fit(X, y)
    X.iloc[0, :3] = np.nan
    assert_predicts(model, X)


def test_a_wrapped_model_gives_its_score_as_an_input(rng):
    X = rng.normal(size=(2000, 2))
    model = MulticalibratedRegressor(Ridge()).fit(X, X[:, 0] + X[:, 1] ** 2)
    given = pd.DataFrame(X, columns=["x0", "x1"]).assign(p=model.estimator_.predict(X))
    assert_allclose(
        run(model, given, score_name="p")[:, 0], model.predict(X), atol=1e-9
    )


def test_rows_that_predict_refuses_get_nan():
    X, y = world("classes", 2000, 0)
    model = repair("classes", handle_unknown="error", max_rounds=1).fit(X, y)
    X.loc[:2, "a"] = np.nan, 1.1, X.a[2] + 0.1
    X.loc[3, TOWN] = "Nowhere"
    assert np.isnan(run(model, X[:9])).all(axis=1).tolist() == [True] * 4 + [False] * 5


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("amount", {"n_layers": 2}),
        ("count", {"encoding": "standard", "bounds": (0, 3)}),
        ("binary", {}),
        ("binary", {"loss": "squared_error"}),
        ("binary", {"loss": "hinge"}),
        ("classes", {}),
    ],
)
def test_a_network_equals_its_export(task, options):
    X, y = world(task, 800, 0)
    is_amount = task in ("amount", "count")
    kind = SizeRegularizedMLP if is_amount else SizeRegularizedMLPClassifier
    model = kind(sizes=[8], alpha=1e-6, max_epochs=5, random_state=0, **options)
    model.fit(X.assign(constant=1.0), y)
    X = X.assign(constant=2.0)
    X.loc[0, ["age", TOWN]] = np.nan, "Nowhere"
    if options.get("loss") == "hinge":
        assert_allclose(run(model, X)[:, 0], model.decision_function(X), atol=1e-9)
    else:
        assert_predicts(model, X)
    assert np.isnan(run(model, X.assign(age=np.inf))).all()


def test_an_empty_category_is_no_missing_value():
    X = pd.DataFrame({"g": ["", "a", None] * 200, "s": 1.0})
    y = np.random.default_rng(0).normal([1, 2, 3] * 200)
    model = MulticalibratedRegressor(score_column="s").fit(X, y)
    exported = to_onnx(model).SerializeToString()
    session = onnxruntime.InferenceSession(exported)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["missing"]) == {"g": "<NA>"}
    rows = {"g": np.array([[""], ["a"], ["<NA>"]], object), "s": np.ones((3, 1))}
    (found,) = session.run(None, rows)
    assert_allclose(found[:, 0], model.predict(X[:3]))
    with pytest.raises(ValueError, match="no string is left for a missing value"):
        to_onnx(model.fit(X.replace("a", "<NA>"), y))


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def test_the_children_of_a_root_have_different_numbers():
    """ONNX Runtime 1.21 to 1.23 would take such a root for a leaf."""
    nodes = nodes_of(to_onnx(fitted("binary trees")).graph)
    ensembles = [node for node in nodes if node.op_type == "TreeEnsemble"]
    assert ensembles
    for node in ensembles:
        ints = {each.name: np.array(each.ints) for each in node.attribute}
        differ = ints["nodes_truenodeids"] != ints["nodes_falsenodeids"]
        assert differ[ints["tree_roots"]].all()


def test_imputations_may_take_many_batches(monkeypatch):
    monkeypatch.setattr("skmc.export._onnx._MIN_BATCH", 1)
    assert_predicts(fitted("classes segments"), strange_rows("classes segments")[:12])


def test_no_rows_give_no_predictions():
    X = strange_rows("binary trees")[:0]
    assert run(fitted("binary trees"), X).shape == (0, 2)


def test_columns_may_have_the_names_of_the_graph(rng):
    names = ["prediction", "prediction_", "v1_", *(f"v{k}" for k in range(1, 30))]
    X = pd.DataFrame(rng.integers(3, size=(600, 32)) * 1.0, columns=names)
    y = rng.normal(X.prediction + 3 * (X.v7 == 1))
    model = MulticalibratedRegressor(score_column="prediction", cv=2, random_state=0)
    model.fit(X, y)
    X.loc[0, ["v2", "v7"]] = X.loc[1, ["v7", "v20", "v29"]] = np.nan
    X.loc[2, names[1:]] = np.nan
    assert_predicts(model, X[:9])
    assert to_onnx(model).graph.output[0].name == "prediction__"
