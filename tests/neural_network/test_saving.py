"""Networks in the files of ``skmc.save``."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from skorch.callbacks import EpochScoring

import skmc
from skmc import SizeRegularizedMLP, SizeRegularizedMLPClassifier
from skmc._versions import Record
from skmc.cli import main
from skmc.losses import MarginLoss, ProperLoss
from skmc.persistence._files import _digest
from tests.neural_network._tools import HEADS, fit_head, hidden_subgroup, quick
from tests.test_persistence import STORED, damaged, opened, places
from tests.test_start_up import run

pytestmark = pytest.mark.usefixtures("brief_auditors")

X, Y = hidden_subgroup(500, 0)
BRIEF = {"sizes": [6], "max_epochs": 2, "alpha": 0.1, "validation_fraction": 0.4}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "network.skmc"


def saved_and_loaded(model, path):
    skmc.save(model, path)
    return skmc.load(path)


def assert_same(loaded, model, X):
    assert type(loaded) is type(model) and vars(loaded).keys() == vars(model).keys()
    assert loaded.get_params() == model.get_params()
    for method in "predict", "predict_proba", "decision_function":
        assert hasattr(loaded, method) == hasattr(model, method)
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    assert loaded.summary() == model.summary()
    assert loaded.to_graph() == model.to_graph()
    # The column names have the string dtype of whichever pandas made the frame.
    assert_frame_equal(
        loaded.path_.rename(columns=str),
        model.path_.rename(columns=str),
        check_exact=True,
    )
    assert_array_equal(loaded.with_alpha(9).predict(X), model.with_alpha(9).predict(X))
    assert loaded.net_.history == model.net_.history
    assert (loaded.audit_ is None) == (model.audit_ is None)
    if model.audit_ is not None:
        assert loaded.audit_.to_json() == model.audit_.to_json()
        assert repr(loaded.audit_) == repr(model.audit_)


@pytest.fixture(scope="module")
def table():
    """Columns of every kind, and a network on them that has grown and been audited."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(900) < 0.1, np.nan, rng.normal(size=900)),
            "town": rng.choice(["Åre", "Bath", None], 900),
            "is_new": rng.random(900) < 0.5,
            "day": pd.to_datetime(rng.integers(400, size=900), unit="D", utc=True),
            "id": [f"customer {number}" for number in range(900)],
        }
    )
    y = rng.normal(X["is_new"] != (X["town"] == "Bath"), 0.3)
    options = BRIEF | {"sizes": [1], "grow": True, "audit_fraction": 0.2, "alpha": 0.3}
    model = quick(**options).fit(X, y)
    assert model.path_["growths"].max() > 0
    later = X.assign(day=X["day"] + pd.Timedelta(days=200), town=X["town"].shift(1))
    return model, later.replace({"town": {"Åre": "Cork"}})


@pytest.mark.parametrize("head", HEADS)
def test_every_head_comes_back(head, path):
    model = fit_head(head, X, **BRIEF)
    assert_same(saved_and_loaded(model, path), model, X)


@pytest.mark.parametrize("head", ["poisson", "quantile", "softmax"])
def test_the_audit_of_another_outcome_comes_back(head, path):
    model = fit_head(head, X, audit_fraction=0.1, **BRIEF)
    loaded = saved_and_loaded(model, path)
    assert_same(loaded, model, X)
    assert loaded.audit_.to_html() == model.audit_.to_html()
    assert skmc.export.to_onnx(loaded) == skmc.export.to_onnx(model)


def test_an_exposure_column_and_validation_rows_come_back(path):
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(years=np.resize([0.5, 2], 500))
    model = quick(loss="poisson", **BRIEF | {"validation_fraction": "auto"})
    model.fit(frame[:300], Y[:300], exposure="years", X_val=frame[300:], y_val=Y[300:])
    loaded = saved_and_loaded(model, path)
    assert_same(loaded, model, frame)
    assert loaded.score(frame, Y) == model.score(frame, Y)


@pytest.mark.parametrize("loss", ["hinge", MarginLoss("sigmoid")])
def test_a_margin_loss_without_probabilities_comes_back(loss, path):
    model = quick(SizeRegularizedMLPClassifier, loss=loss, **BRIEF).fit(X, Y == 1)
    assert_same(saved_and_loaded(model, path), model, X)


def test_a_grown_network_on_a_frame_comes_back_whole(table, path):
    model, X = table
    loaded = saved_and_loaded(model, path)
    assert_same(loaded, model, X)
    assert_frame_equal(loaded.audit_.segments, model.audit_.segments)
    assert_series_equal(loaded.audit_.leans_on, model.audit_.leans_on)
    assert loaded.audit_.to_html() == model.audit_.to_html()
    assert skmc.export.to_onnx(loaded) == skmc.export.to_onnx(model)
    assert_same(pickle.loads(pickle.dumps(loaded)), model, X)
    assert clone(loaded).get_params() == model.get_params()
    # A grown network shares the layers that it grew from, in the file too.
    first, second = (each.graph.layers[0] for each in loaded._candidates[:2])
    assert first.weight is second.weight


def test_the_file_holds_no_rows(table, path):
    skmc.save(table[0], path)
    content = json.loads(path.read_text())["model"]
    assert "customer" not in path.read_text()
    nodes = [node for node, key in places(content) if key == "shape"]
    # The audit measures on half of its rows.
    longest = max(max(node["shape"]) for node in nodes)
    assert longest < 180 < table[0].audit_.n_rows // 2


@pytest.mark.slow
def test_a_new_process_predicts_the_same_bits(table, path):
    model, X = table
    skmc.save(model, path)
    # Whichever package is imported last, each record must be built as its own class.
    code = f"""
import pickle, sys, skmc.neural_network, skmc.monitoring
X, expected = pickle.load(sys.stdin.buffer)
assert (skmc.load({str(path)!r}).predict(X) == expected).all()
"""
    run(code, pickle.dumps((X, model.predict(X))))


def test_a_repair_loads_and_saves_without_torch(path):
    run(f"""
import sys, skmc
skmc.save(skmc.load({str(STORED / "v2/binary.skmc")!r}), {str(path)!r})
assert not {{"torch", "skorch"}} & {{*sys.modules}}
""")


def test_two_records_cannot_share_a_tag():
    with pytest.raises(TypeError, match="'candidate' belongs to"):
        type("Other", (Record,), {}, tag="candidate")


@pytest.mark.parametrize(
    "file",
    [
        pytest.param(file, id=f"{file.parent.name}/{name}")
        for name in ("network", "network_amounts", "network_classifier")
        for file in sorted(STORED.glob(f"*/{name}.pickle.gz"))
    ],
)
def test_networks_of_earlier_releases_can_be_saved(file, path):
    model, X = opened(file), np.loadtxt(file.parent / "numbers.csv", delimiter=",")
    assert_same(saved_and_loaded(model, path), model, X)


def test_the_choice_of_with_alpha_is_what_is_saved(table, path):
    model, X = table[0].with_alpha(1000), table[1]
    assert model.n_nodes_ < table[0].n_nodes_
    assert_same(saved_and_loaded(model, path), model, X)


def test_a_device_object_and_a_routing_request_are_no_obstacle(path):
    with config_context(enable_metadata_routing=True):
        model = quick(device=torch.device("cpu"), **BRIEF).set_fit_request(groups=True)
    loaded = saved_and_loaded(model.fit(X, Y), path)
    assert loaded.device == "cpu"
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_repair_and_the_network_that_it_wraps_are_two_files(path):
    network = FrozenEstimator(quick(**BRIEF).fit(X, Y))
    repair = skmc.MulticalibratedRegressor(network, random_state=0).fit(X, Y)
    skmc.save(repair, path.with_name("repair.skmc"))
    inner = saved_and_loaded(repair.estimator_.estimator, path)
    loaded = skmc.load(path.with_name("repair.skmc"), estimator=inner)
    assert_array_equal(loaded.predict(X), repair.predict(X))
    with pytest.raises(ValueError, match="takes no estimator"):
        skmc.load(path, estimator=inner)


@pytest.mark.parametrize(
    "options",
    [
        {"callbacks": [EpochScoring("r2")]},
        {"optimizer": torch.optim.SGD},
        {"optimizer": partial(torch.optim.SGD, momentum=0.9)},
    ],
)
def test_code_for_training_is_refused_until_it_is_unset(options, path):
    model, (name,) = quick(**BRIEF | options).fit(X, Y), options
    expected = model.predict(X)
    with pytest.raises(ValueError, match=rf"pickle.*set_params\({name}=None\)"):
        skmc.save(model, path)
    assert not path.exists()
    loaded = saved_and_loaded(model.set_params(**{name: None}), path)
    assert_array_equal(loaded.predict(X), expected)
    assert loaded.net_.history == model.net_.history


def test_your_own_loss_or_subclass_is_refused(path):
    model = fit_head("share", X, loss=ProperLoss(lambda y, p: (y - p) ** 2), **BRIEF)
    with pytest.raises(ValueError, match="ProperLoss.*pickle"):
        skmc.save(model, path)
    model = quick(SizeRegularizedMLPClassifier, loss=lambda z: np.exp(-z), **BRIEF)
    model.fit(X, Y)
    for loss in model.loss, "exponential":  # the fitted head still holds the function
        with pytest.raises(ValueError, match="function.*pickle"):
            skmc.save(model.set_params(loss=loss), path)
    own = type("SizeRegularizedMLP", (SizeRegularizedMLP,), {"__module__": __name__})
    with pytest.raises(ValueError, match="Use pickle"):
        skmc.save(quick(own, **BRIEF).fit(X, Y), path)
    with pytest.raises(NotFittedError):
        skmc.save(SizeRegularizedMLP(), path)
    assert not path.exists()


def test_a_damaged_file_is_refused(table, path):
    skmc.save(table[0], path)
    text = path.read_text()
    for damage, message in [
        (text[:-99], "cut short"),
        (text.replace('"relu": true', '"relu": false'), "checksum"),
    ]:
        path.write_text(damage)
        with pytest.raises(ValueError, match=message):
            skmc.load(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: content["fitted"].pop("_head"),
        lambda content: content["fitted"].pop("gamma_"),
        lambda content: content["fitted"].update(_winner=99),
        lambda content: content["fitted"].update(_outputs=1),
        lambda content: content["fitted"].update(_head={"$": "os.system"}),
        lambda content: content["fitted"]["_candidates"][0]["graph"]["layers"].pop(),
        lambda content: content["options"].pop("k"),
        lambda content: content["options"].update(predict=1),
        lambda content: content["arrays"].reverse(),
        lambda content: content.update(task="network_classification"),
    ],
)
def test_an_edit_with_a_fresh_checksum_is_refused(edit, table, path):
    skmc.save(table[0], path)
    document = json.loads(path.read_text())
    edit(document["model"])
    path.write_text(json.dumps(document | {"sha256": _digest(document["model"])}))
    with pytest.raises(ValueError, match="is damaged.*Save the model again"):
        skmc.load(path)


def test_random_edits_give_an_error_or_valid_numbers(table, path, costly_rng):
    model, X = table
    skmc.save(model, path)
    text, n_refused = path.read_text(), 0
    for _ in range(150):
        document = json.loads(text)
        content = document["model"]
        found = [*places(content["fitted"]), *places(content["arrays"])]
        node, key = found[costly_rng.integers(len(found))]
        node[key] = damaged(node[key], costly_rng)
        path.write_text(json.dumps(document | {"sha256": _digest(content)}))
        try:
            predictions = skmc.load(path).predict(X[:20])
        except ValueError:
            n_refused += 1
        else:
            assert np.isfinite(predictions).all()
    assert n_refused > 60


def test_the_command_exports_onnx_and_says_what_else_it_cannot_do(table, path, capsys):
    model, X = table
    skmc.save(model, path)
    onnx, rows = path.with_name("network.onnx"), path.with_name("rows.csv")
    assert main(["export", str(path), "--to", "onnx", "-o", str(onnx)]) == 0
    assert onnx.read_bytes() == skmc.export.to_onnx(model).SerializeToString()
    X.to_csv(rows)
    for arguments, message in [
        (["export", path, "--to", "sql"], "needs --to onnx"),
        (["export", path, "--to", "table"], "needs --to onnx"),
        (["apply", path, rows, "-o", path.with_name("out.csv")], "only repairs"),
    ]:
        assert main(list(map(str, arguments))) != 0
        assert message in capsys.readouterr().err
