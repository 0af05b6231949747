"""Stopping and choosing on rows that the user gives."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmc import SizeRegularizedMLPClassifier
from tests.neural_network._tools import quick, summary_of

pytestmark = [
    pytest.mark.filterwarnings("ignore::skmc.exceptions.DataWarning"),
    pytest.mark.usefixtures("brief_auditors"),
]


def sales(n_rows=900):
    """Return rows in time order, split at two thirds. Only later ones have a "c"."""
    rng = np.random.default_rng(0)
    day, cut = np.arange(n_rows) // 10, 2 * n_rows // 3
    X = pd.DataFrame(
        {
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "size": rng.normal(size=n_rows),
            "shop": [*rng.choice([*"ab"], cut), *rng.choice([*"abc"], n_rows - cut)],
            "hours": rng.uniform(1, 3, n_rows),
        }
    )
    rate = np.exp(X["size"] / 2 + (day // 10 == 5))
    y = rng.poisson(rate * X["hours"])
    return X[:cut], y[:cut], X[cut:], y[cut:]


def chosen_loss(model):
    return model.path_.loc[model.path_["objective"].idxmin(), "loss"]


@pytest.mark.parametrize("encoding", ["auto", "standard"])
def test_the_held_out_loss_is_that_of_predict_on_later_rows(encoding):
    X, y, X_val, y_val = sales()
    weight = np.arange(len(y_val)) % 3
    model = quick(sizes=[1, 9], grow=True, encoding=encoding)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weight)
    loss = metrics.mean_squared_error(y_val, model.predict(X_val), sample_weight=weight)
    assert chosen_loss(model) == pytest.approx(loss / y.var(), rel=1e-5)
    assert "on 200 rows" in summary_of(model)


def test_later_dates_do_not_inherit_the_last_days():
    X, y, X_val, y_val = sales(900)
    model = quick(loss="poisson", max_epochs=30, audit_fraction=0.1)
    groups = np.arange(len(y)) // 2
    model.fit(X, y, groups=groups, exposure="hours", X_val=X_val, y_val=y_val)
    # The last days of X sold e times as much as the others.
    assert model.predict(X_val) @ X_val["hours"] < 1.6 * y_val.sum()
    assert model.audit_.n_rows == 60 + len(y_val)


@pytest.mark.parametrize(
    "options", [{}, {"loss": "poisson"}, {"loss": "quantile", "quantile": 0.5}]
)
def test_nothing_is_learned_from_the_given_rows(options, monkeypatch):
    # With one epoch and one size, nothing is left to choose but the intercept's move.
    monkeypatch.setattr("skmc.neural_network._growth._MAX_HARM", np.inf)
    X, y, X_val, y_val = sales()
    other = X_val.assign(size=100 * X_val["size"], shop="d")
    first, second = (
        quick(max_epochs=1, **options).fit(X, y, X_val=rows, y_val=outcomes)
        for rows, outcomes in [(X_val, y_val), (other, 5 * y_val)]
    )
    assert first.to_graph() == second.to_graph()
    assert chosen_loss(first) != chosen_loss(second)


def test_the_given_rows_choose_the_size():
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y, X_val = X[:, 0] + 2 * X[:, 0] * X[:, 1], X[:300]
    model = quick(sizes=[1, 17], max_epochs=20)
    assert model.fit(X, y, X_val=sparse.csr_array(X_val), y_val=y[:300]).n_nodes_ == 17
    against = X_val[:, 0] - 2 * X_val[:, 0] * X_val[:, 1]
    assert model.fit(X, y, X_val=X_val, y_val=against).n_nodes_ == 1


def test_a_classifier_in_a_pipeline():
    X = np.random.default_rng(0).normal(100, 5, size=(600, 2))
    y = np.array(["low", "mid", "top"])[np.digitize(X[:, 0], [97, 103])]
    with config_context(enable_metadata_routing=True):
        network = quick(SizeRegularizedMLPClassifier, audit_fraction=0.1)
        network.set_fit_request(X_val=True, y_val=True)
        model = make_pipeline(StandardScaler(), network, transform_input=["X_val"])
        model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    loss = metrics.log_loss(y[400:], model.predict_proba(X[400:]))
    assert chosen_loss(network) == pytest.approx(loss, rel=1e-4)
    with pytest.raises(ValueError, match=r"(?s)The classes are.*y_val"):
        network.fit(X, y, X_val=X[:2], y_val=["low", "new"])


def test_rows_that_do_not_match_are_refused():
    X, y, X_val, y_val = sales(90)
    both = {"X_val": X_val, "y_val": y_val}
    for arguments, message in [
        ({"X_val": X_val}, "go together"),
        ({"y_val": y_val}, "go together"),
        ({"sample_weight_val": y_val}, "needs both"),
        (both | {"X_val": X_val.drop(columns="shop")}, "(?s)shop.*X_val"),
        (both | {"y_val": y_val[1:]}, "y_val"),
        (both | {"y_val": -1 - y_val}, "(?s)nothing negative.*y_val"),
        (both | {"sample_weight_val": 0 * y_val}, "(?s)weight is zero.*X_val"),
        (both | {"exposure": np.ones(len(y))}, "exposure of these rows is unknown"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick(loss="poisson").fit(X, y, **arguments)
