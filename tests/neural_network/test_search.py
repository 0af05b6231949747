"""Sizes, the penalty, growth, and the networks as plain graphs."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from skmc import SizeRegularizedMLP, SizeRegularizedMLPClassifier, audit
from tests.neural_network._tools import evaluate, hidden_subgroup, quick

pytestmark = pytest.mark.usefixtures("brief_auditors")

# The estimator, its y, the nodes besides hidden ones, and its link.
GROWS = pytest.mark.full_auditors
TASKS = {
    "unit": (SizeRegularizedMLP, lambda X, y: y, 2, lambda z: z[:, 0]),
    "standard": (SizeRegularizedMLP, lambda X, y: 100 + 7 * y, 1, lambda z: z[:, 0]),
    "logit": (
        SizeRegularizedMLPClassifier,
        lambda X, y: y,
        1,
        lambda z: expit(np.c_[-z, z]),
    ),
    "classes": (
        SizeRegularizedMLPClassifier,
        lambda X, y: y * (1 + (X[:, 0] > 0.5)),
        3,
        lambda z: softmax(z, axis=1),
    ),
}


@pytest.mark.parametrize(
    ("task", "grow"),
    [
        *((task, False) for task in TASKS),
        pytest.param("unit", True, marks=GROWS),
        *(
            pytest.param(task, True, marks=[GROWS, pytest.mark.slow])
            for task in list(TASKS)[1:]
        ),
    ],
)
def test_a_network_is_the_graph_that_it_claims(task, grow):
    estimator, target, fixed, link = TASKS[task]
    X, y = hidden_subgroup(5000, 0)
    size, n_layers = (fixed + 1, 1) if grow else (fixed + 7, 2)
    model = estimator(
        4e-3,
        10,
        sizes=[size],
        n_layers=n_layers,
        grow=grow,
        audit_fraction=0,
        max_epochs=15,
        random_state=0,
    )
    graph = model.fit(X, target(X, y)).to_graph()
    predict = getattr(model, "predict_proba", model.predict)
    assert_allclose(link(evaluate(graph, 3 * X)), predict(3 * X), atol=1e-10)
    assert len(graph["nodes"]) - graph["n_encoding_nodes"] == model.n_nodes_
    assert (model.n_nodes_ > size) == grow
    assert_array_equal(model.path_["n_nodes"], size + 10 * model.path_["growths"])
    assert model.auditor_size_ == (8 if task == "unit" else 9)
    assert_allclose(model.net_.predict(X), evaluate(graph, X), atol=1e-10)


@pytest.mark.full_auditors
@pytest.mark.slow
def test_growth_lowers_the_violation_on_fresh_rows():
    X, y = hidden_subgroup(50_000, 1)
    rows = hidden_subgroup(10_000, 0)
    small = SizeRegularizedMLP(sizes=[3], grow=False, random_state=0).fit(*rows)
    grown = SizeRegularizedMLP(sizes=[3], random_state=0).fit(*rows)
    before, after = (
        audit(X, y, model.predict(X)).violation for model in (small, grown)
    )
    assert after < before / 2
    assert small.gamma_ > before and small.gamma_ > grown.gamma_ > after


@pytest.fixture(scope="module")
def fitted():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    y = 5 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    return SizeRegularizedMLP(1e-3, 8, max_epochs=25, random_state=0).fit(X, y), X, y


def test_the_winner_minimises_loss_plus_alpha_n_over_k(fitted):
    model, _, y = fitted
    path = model.path_
    assert_allclose(path["penalty"], 1e-3 * path["n_nodes"] / 8, rtol=1e-15)
    assert_allclose(path["objective"], path["loss"] + path["penalty"], rtol=1e-15)
    assert model.n_nodes_ == path.loc[path["objective"].idxmin(), "n_nodes"]
    assert model.gamma_ == pytest.approx(np.sqrt(1e-3 + model.epsilon_) * y.std())
    assert path["n_nodes"].iloc[0] == 1 and path["members"].max() > 1


def test_a_larger_alpha_never_picks_a_larger_network(fitted):
    model, X, _ = fitted
    before = model.predict(X)
    others = [model.with_alpha(alpha) for alpha in np.geomspace(1e-6, 100, 30)]
    sizes = [other.n_nodes_ for other in others]
    assert sizes == sorted(sizes, reverse=True) and len(set(sizes)) > 3
    assert sizes[-1] == 1 and others[-1].audit_ is None
    assert_array_equal(model.predict(X), before)
    assert model.with_alpha(1e-3).audit_ is model.audit_


def test_the_plot_marks_the_winner(fitted):
    ax = fitted[0].plot_path().ax_
    assert ax.lines[-1].get_xdata() == fitted[0].n_nodes_


def test_sizes_stay_within_the_papers_bound(fitted):
    model = SizeRegularizedMLP(0.3, 6, grow=False, max_epochs=5, random_state=0).fit(
        *fitted[1:]
    )
    assert 1 < model.path_["n_nodes"].max() <= 6 / 0.3


def test_a_largest_size_that_wins_gives_a_warning(fitted):
    with pytest.warns(UserWarning, match="largest of sizes, 9"):
        quick(sizes=[1, 9], encoding="standard").fit(*fitted[1:])


@pytest.mark.slow
def test_the_search_goes_past_its_first_sizes_while_that_pays():
    X = np.random.default_rng(0).normal(size=(4000, 8))
    y = np.square(X @ np.random.default_rng(1).normal(size=(8, 8))).sum(axis=1)
    path = quick(sizes="auto", alpha=1e-6, max_epochs=4).fit(X, y).path_
    assert path.query("members == 1")["n_nodes"].max() > 129


def test_an_average_is_one_network_of_all_its_members_nodes(fitted):
    model, X, _ = fitted
    single = model.path_.query("members == 1 and growths == 0").nsmallest(2, "loss")
    pair = model.path_.query("members == 2 and growths == 0").iloc[0]
    assert pair["n_nodes"] == single["n_nodes"].sum() - 1
    cpu = torch.device("cpu")
    first, second, both = (
        model._candidates[index].graph.evaluate(model._encoding, X, cpu)
        for index in [*single.index, pair.name]
    )
    assert_allclose(both, (first + second) / 2, atol=1e-10)


@pytest.mark.parametrize(
    ("loss", "n_classes", "gamma"),
    [
        ("log_loss", 2, 0.1),
        ("log_loss", 3, 0.1),
        ("squared_error", 2, 0.02**0.5),
        ("squared_error", 3, None),
        ("hinge", 2, None),
    ],
)
def test_gamma_is_claimed_only_where_the_theorem_applies(
    loss, n_classes, gamma, fitted
):
    X = fitted[1][:800]
    y = np.digitize(X[:, 0], [0, 1][: n_classes - 1])
    model = SizeRegularizedMLPClassifier(
        0.02, loss=loss, sizes=[8], max_epochs=20, random_state=0
    ).fit(X, y)
    assert model.score(X, y) > 0.9
    if gamma is None:
        assert model.gamma_ is model.epsilon_ is None
    else:
        assert model.gamma_ == pytest.approx(gamma * (1 + model.epsilon_ / 0.02) ** 0.5)
    assert (
        (model.audit_ is None)
        == (model.auditor_size_ is None)
        == (len(model.path_) == 1)
        == (gamma is None)
    )


def softplus(margin):
    return np.logaddexp(0, -2 * margin)


@pytest.mark.parametrize(
    ("loss", "has_probabilities"),
    [
        ("hinge", False),
        ("sigmoid", False),
        ("squared_hinge", True),
        ("logistic", True),
        ("exponential", True),
        (softplus, True),
    ],
)
def test_margin_losses_offer_probabilities_only_where_they_exist(
    loss, has_probabilities
):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (6000, 1))
    y = rng.logistic(size=6000) < X[:, 0]
    model = SizeRegularizedMLPClassifier(
        loss=loss, sizes=[9], max_epochs=20, random_state=0
    ).fit(X, y)
    assert (model.predict(X) == (X[:, 0] > 0)).mean() > 0.9
    assert hasattr(model, "predict_proba") == has_probabilities
    if has_probabilities:
        assert np.abs(model.predict_proba(X)[:, 1] - expit(X[:, 0])).mean() < 0.03
