"""The regressor's losses, and its exposure."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import config_context, metrics
from sklearn.model_selection import cross_validate
from skorch.callbacks import EpochScoring

import skmc
from skmc import MulticalibratedRegressor, SizeRegularizedMLP
from skmc.losses import ProperLoss, Tweedie
from tests._tools import slow
from tests.neural_network._tools import evaluate, hidden_subgroup, quick

pytestmark = [
    pytest.mark.filterwarnings("ignore::skmc.exceptions.DataWarning"),
    pytest.mark.usefixtures("brief_auditors"),
]


def spherical(y, v):
    return 1 - (y * v + (1 - y) * (1 - v)) / np.hypot(v, 1 - v)


LOSSES = {
    "poisson": {"loss": "poisson"},
    "gamma": {"loss": "gamma"},
    "tweedie": {"loss": Tweedie(1.5)},
    "inverse gaussian": {"loss": Tweedie(3)},
    "log_loss": {"loss": "log_loss"},
    "proper": {"loss": ProperLoss(spherical)},
    "quantile": {"loss": "quantile", "quantile": 0.9},
}
each_loss = pytest.mark.parametrize("name", LOSSES)


def world(name, n_rows=1500, seed=0):
    """Return X, y, and what the loss should predict."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 2))
    mean = np.exp(X[:, 0] + np.abs(X[:, 1]))
    if name in ("log_loss", "proper"):
        mean = mean / (2 + mean)
        return X, rng.beta(5 * mean, 5 - 5 * mean), mean
    if name in ("poisson", "tweedie"):
        return X, rng.poisson(mean).astype(float), mean
    if name == "quantile":
        return X, rng.exponential(mean), mean * np.log(10)
    return X, rng.gamma(4, mean / 4), mean


@each_loss
def test_a_network_learns_what_its_loss_is_least_at(name):
    X, y, truth = world(name, 4000)
    model = quick(max_epochs=25, **LOSSES[name]).fit(X, y)
    prediction = model.predict(X)
    assert metrics.r2_score(truth, prediction) > 0.93
    if name == "quantile":
        assert np.mean(y <= prediction) == pytest.approx(0.9, abs=0.015)
    else:
        assert prediction.sum() == pytest.approx(y.sum(), rel=1e-9)
    assert (model.gamma_ is None) == (name != "log_loss")


@each_loss
def test_torch_and_numpy_agree_and_the_best_constant_loses_one(name):
    X, y, _ = world(name, 300)
    head, y = quick(max_epochs=1, **LOSSES[name]).fit(X, y)._head, y[:, None]
    outputs = np.random.default_rng(1).normal(size=y.shape)
    tensors = (torch.tensor(each).float() for each in (outputs, head.standardised(y)))
    expected = head.row_losses(y, head.unstandardised(outputs))
    np.testing.assert_allclose(head.torch_loss(*tensors), expected, 1e-3, 1e-3)
    constant = head.unstandardised(head.best_constant(y, np.ones(len(y))))
    assert head.row_losses(y, constant + 0 * y).mean() == pytest.approx(1)

    extreme = torch.tensor([[-1e6], [1e6]], requires_grad=True)
    head.torch_descent(extreme, torch.full((2, 1), 0.5)).sum().backward()
    assert extreme.grad.square().isfinite().all()
    assert name == "proper" or extreme.grad[0] < 0 < extreme.grad[1]


@pytest.mark.parametrize("name", ["poisson", "gamma", "inverse gaussian", "quantile"])
@pytest.mark.parametrize("factor", [1e-9, 1000.5])
def test_the_unit_of_y_changes_nothing(name, factor):
    X, y, _ = world(name, 600)
    options = LOSSES[name] | {"sizes": [1, 5], "max_epochs": 4}
    first, second = (quick(**options).fit(X, f * y) for f in (1, factor))
    pd.testing.assert_frame_equal(first.path_, second.path_, rtol=1e-4)
    np.testing.assert_allclose(second.predict(X) / factor, first.predict(X), 1e-4)


@pytest.mark.parametrize("name", ["poisson", "log_loss", "quantile"])
@pytest.mark.parametrize("is_bounded", [False, True])
def test_every_form_of_the_network_predicts_alike_within_bounds(name, is_bounded):
    runtime = pytest.importorskip("onnxruntime")
    X, y, truth = world(name)
    y = y.round() if name == "quantile" else y
    bounds = tuple(np.quantile(truth, [0.2, 0.8]).round(1)) if is_bounded else "auto"
    model = quick(bounds=bounds, **LOSSES[name]).fit(X, y)
    prediction = model.predict(X)
    if is_bounded:
        assert (prediction.min(), prediction.max()) == pytest.approx(bounds)
        assert name == "quantile" or prediction.sum() == pytest.approx(y.sum())

    graph = model.to_graph()
    raw = evaluate(graph, X)[:, 0]
    plain = {"log": np.exp(raw), "logit": 1 / (1 + np.exp(-raw)), "identity": raw}
    plain = plain[graph["link"]]
    plain = np.floor(plain + 0.5).clip(*model.bounds_) if graph["rounds"] else plain
    session = runtime.InferenceSession(skmc.export.to_onnx(model).SerializeToString())
    (exported,) = session.run(None, {f"x{i}": X[:, [i]] for i in range(2)})
    again = pickle.loads(pickle.dumps(model)).predict(X)
    for other in plain, exported, model.net_.predict(X), again:
        np.testing.assert_allclose(other.ravel(), prediction, 1e-6)


def test_callbacks_and_the_net_follow_the_loss():
    X, y, _ = world("poisson")
    scoring = EpochScoring("neg_mean_poisson_deviance", name="deviance")
    model = quick(loss="poisson", callbacks=[scoring]).fit(X, y)
    null = metrics.mean_poisson_deviance(y, np.full_like(y, y.mean()))
    net = model.net_
    last = net.history[-1]
    assert -last["deviance"] / null == pytest.approx(last["valid_loss"], rel=1e-3)
    own = metrics.mean_poisson_deviance(y, model.predict(X)) / null
    assert net.get_loss(net.forward(X), y).item() == pytest.approx(own)


@pytest.mark.full_auditors
@pytest.mark.parametrize("name", ["poisson", slow("gamma"), slow("quantile")])
def test_growth_follows_the_gradient(name):
    X, _ = hidden_subgroup(4000, 0)
    mean = 50 * np.exp(X[:, 0] / 2 + (X[:, 1] != X[:, 2]))
    y = np.random.default_rng(0).gamma(8, mean / 8)
    model = quick(sizes=[1], grow=True, alpha=0.02, **LOSSES[name]).fit(X, y)
    best = model.path_.loc[model.path_["objective"].idxmin()]
    assert best["growths"] >= 1
    assert best["loss"] < 0.7 * model.path_["loss"][0]


@pytest.mark.full_auditors
@pytest.mark.parametrize(
    ("name", "outcome"),
    [("poisson", "count"), ("gamma", "continuous"), ("quantile", "quantile")],
)
def test_the_closing_audit_finds_what_a_linear_model_misses(name, outcome):
    X, _ = hidden_subgroup(4000, 0)
    y = np.random.default_rng(0).poisson(20 + 20 * (X[:, 1] != X[:, 2]))
    report = quick(sizes=[1], audit_fraction=0.5, **LOSSES[name]).fit(X, y).audit_
    assert (report.outcome, report.verdict) == (outcome, "violated")


def test_ties_are_no_violation_of_a_quantile():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 2)), rng.choice(3, 4000, p=[0.3, 0.65, 0.05])
    model = quick(loss="quantile", quantile=0.6, audit_fraction=0.5).fit(X, y)
    assert (model.predict(X) == 1).all()
    assert model.audit_.lower_bound == 0


@pytest.mark.parametrize(
    ("options", "y", "exposure"),
    [
        ({"loss": "poisson"}, [-1, 1], None),
        ({"loss": "poisson"}, [0, 0], None),
        ({"loss": "gamma"}, [0, 1], None),
        ({"loss": "log_loss"}, [0, 2], None),
        ({"loss": "huber"}, [0, 1], None),
        ({"loss": "quantile"}, [0, 1], None),
        ({"quantile": 0.5}, [0, 1], None),
        ({"loss": "quantile", "quantile": 1}, [0, 1], None),
        ({"loss": "poisson", "bounds": (-2, -1)}, [0, 1], None),
        ({"loss": "quantile", "quantile": 0.5}, [0, 1], np.ones(20)),
        ({"loss": "poisson"}, [0, 1], np.zeros(20)),
    ],
)
def test_errors_are_those_of_the_repair(options, y, exposure):
    X, messages = np.arange(20.0)[:, None], set()
    for kind in SizeRegularizedMLP, MulticalibratedRegressor:
        with pytest.raises(ValueError, match=r"\w") as caught:
            kind(**options).fit(X, y * 10, exposure=exposure)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize("name", ["gamma", "log_loss", "quantile"])
def test_a_constant_y_is_predicted(name):
    X, _, _ = world(name, 300)
    model = quick(sizes="auto", grow=True, audit_fraction=0.2, **LOSSES[name])
    np.testing.assert_allclose(model.fit(X, np.full(300, 0.3)).predict(X), 0.3)


def policies(n_rows=2000):
    X, _, rate = world("poisson", n_rows)
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(years=rng.uniform(0, 1, n_rows))
    return frame, rng.poisson(rate * frame["years"]), rate


def test_an_exposure_gives_rates_and_is_no_feature():
    X, y, rate = policies()
    options = {"loss": "poisson", "audit_fraction": 0.1, "max_epochs": 20}
    model = quick(**options).fit(X, y, exposure="years")
    prediction = model.predict(X)
    assert metrics.r2_score(rate, prediction) > 0.85
    assert model.audit_.outcome == "count"
    assert "years" not in model.summary()
    np.testing.assert_array_equal(model.predict(X.assign(years=7.0)), prediction)
    matrix = X.to_numpy()
    by_array = quick(**options).fit(matrix, y, exposure=matrix[:, 2])
    np.testing.assert_allclose(by_array.predict(matrix), prediction)

    expected = metrics.r2_score(y / X["years"], prediction, sample_weight=X["years"])
    assert model.score(X, y) == model.score(X, y, exposure="years") == expected
    stated = skmc.MCAuditor(exposure_column="years")
    assert skmc.MCAuditor()(model, X, y) == pytest.approx(stated(model, X, y))
    with pytest.raises(ValueError, match="give exposure="):
        by_array.score(matrix, y)


def test_an_exposure_is_routed_and_a_classifier_refuses_it():
    X, y, _ = policies(600)
    X, years = X[["a", "b"]], X["years"]
    with config_context(enable_metadata_routing=True):
        model = quick(loss="poisson").set_fit_request(exposure=True)
        model.set_score_request(exposure=True)
        scores = cross_validate(model, X, y, params={"exposure": years}, cv=2)
    assert (scores["test_score"] > 0).all()
    with pytest.raises(ValueError, match="exposure is for counts"):
        skmc.SizeRegularizedMLPClassifier().fit(X, y > 0, exposure=years)


def test_an_auditor_reads_the_quantile_from_the_network():
    X, y, _ = world("quantile")
    model = quick(**LOSSES["quantile"]).fit(X, y)
    assert skmc.MCAuditor()(model, X, y) == skmc.MCAuditor(quantile=0.9)(model, X, y)


def test_a_pickle_of_version_2_gets_the_squared_error():
    X, y, _ = world("gamma", 200)
    model = quick().fit(X, y)
    state = model.__getstate__() | {"_skmc_state_version": 2}
    del state["loss"], state["quantile"]
    old = SizeRegularizedMLP.__new__(SizeRegularizedMLP)
    old.__setstate__(state)
    assert old.get_params() == model.get_params()
    assert old.score(X, y) == model.score(X, y)
