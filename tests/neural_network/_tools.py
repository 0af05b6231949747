"""Rows, a quick network and a slow evaluator that the tests share."""

import numpy as np

from skmc import SizeRegularizedMLP, SizeRegularizedMLPClassifier
from skmc._versions import RECORDS
from skmc.losses import Tweedie
from skmc.neural_network._heads import Head
from skmc.neural_network._loss_heads import LossHead

# The outcome and the options that lead to each output head.
HEADS = {
    "unbounded": ("amounts", {"bounds": None}),
    "bounded": ("amounts", {"bounds": (0, 20)}),
    "poisson": ("counts", {"loss": "poisson"}),
    "gamma": ("amounts", {"loss": "gamma", "bounds": (0.5, 20)}),
    "tweedie": ("counts", {"loss": Tweedie(1.5)}),
    "quantile": ("amounts", {"loss": "quantile", "quantile": 0.9}),
    "share": ("shares", {"loss": "log_loss"}),
    "unit": ("two classes", {"loss": "squared_error"}),
    "logit": ("two classes", {}),
    "margin": ("two classes", {"loss": "exponential"}),
    "softmax": ("three classes", {}),
    "brier": ("three classes", {"loss": "squared_error"}),
    "outputs": ("two amounts", {}),
    "labels": ("two labels", {}),
}


def quick(kind=SizeRegularizedMLP, **options):
    defaults = {
        "sizes": [9],
        "grow": False,
        "audit_fraction": 0,
        "max_epochs": 8,
        "device": "cpu",
        "random_state": 0,
    }
    return kind(**defaults | options)


def evaluate(graph, X):
    """Run a plain graph, one node at a time."""
    values = list(X.T)
    for node in graph["nodes"]:
        total = np.full(len(X), node["bias"])
        for index, weight in zip(node["inputs"], node["weights"], strict=True):
            total += weight * values[index]
        values.append(np.maximum(total, 0) if node["relu"] else total)
    return np.column_stack([values[index] for index in graph["outputs"]])


def hidden_subgroup(n_rows, seed):
    """A trend, and a subgroup that one hidden node cannot also express."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.uniform(-1, 1, n_rows), rng.integers(2, size=(n_rows, 2))])
    p = 0.35 + 0.3 * X[:, 0] + 0.3 * (X[:, 1] != X[:, 2])
    return X, (rng.uniform(size=n_rows) < p).astype(int)


def fit_head(head, X, **options):
    """Fit a quick network with one of ``HEADS``, to outcomes that are drawn for X."""
    outcome, own = HEADS[head]
    amounts = np.random.default_rng(0).gamma(4, np.exp(np.asarray(X)[:, 0]) / 2)
    if outcome == "amounts":
        return quick(**own | options).fit(X, amounts)
    if outcome == "two amounts":
        return quick(**own | options).fit(X, np.c_[1e6 * amounts, np.log(amounts)])
    if outcome == "two labels":
        y = np.c_[amounts > 2, amounts % 1 > 0.5]
        return quick(SizeRegularizedMLPClassifier, **own | options).fit(X, y)
    if outcome == "shares":
        return quick(**own | options).fit(X, amounts / (2 + amounts))
    if outcome == "counts":
        exposure = np.resize([0.5, 1, 2], len(X))
        counts = np.random.default_rng(1).poisson(amounts * exposure)
        return quick(**own | options).fit(X, counts, exposure=exposure)
    cuts = [2] if outcome == "two classes" else [1.5, 3]
    y = np.array(["low", "mid", "top"])[np.digitize(amounts, cuts)]
    return quick(SizeRegularizedMLPClassifier, **own | options).fit(X, y)


def all_head_classes():
    """Return every class of head, but for one that is only a base class."""
    return {kind for kind in RECORDS.values() if issubclass(kind, Head)} - {LossHead}


def summary_of(model):
    """Return a network's summary on one line."""
    return " ".join(model.summary().split())
