"""The notes on surrogate losses, each result as a claim that could fail."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skmc.losses import MarginLoss, is_classification_calibrated
from skmc.theory import squared_loss_excess_risk_bound

NAMES = ["hinge", "squared_hinge", "logistic", "exponential", "sigmoid"]
THETA = np.concatenate([np.linspace(0, 1, 38), [0.9999, 0.9999999]])


def bumpy(z):
    """A loss whose H⁻ − H is not convex."""
    return np.where(z < 0, 1.2, np.where(z < 1, 1.0, 0.0)) + 0.5 * (z <= -1)


@pytest.mark.parametrize(
    ("phi", "psi"),
    [
        (lambda z: np.maximum(0, 1 - z), THETA),
        (lambda z: np.exp(-z), 1 - np.sqrt(1 - THETA**2)),
        (lambda z: np.maximum(0, 1 - z) ** 2, THETA**2),
        pytest.param(lambda z: max(0, 0.37 - z), 0.37 * THETA, marks=pytest.mark.slow),
    ],
    ids=["hinge", "exponential", "squared hinge", "a function of one number"],
)
def test_numerical_psi_matches_the_closed_forms(phi, psi):
    assert_allclose(MarginLoss(phi).psi(THETA), psi, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_named_losses_match_a_search(name):
    known, eta = MarginLoss(name), np.linspace(0.01, 0.99, 15)
    searched = MarginLoss(known.__call__)
    for method in ("optimal_risk", "wrong_side_risk", "psi", "psi_inverse"):
        assert_allclose(
            getattr(searched, method)(eta), getattr(known, method)(eta), atol=1e-4
        )
    assert_allclose(known.psi_inverse(known.psi(eta)), eta, atol=1e-9)
    assert (
        known.is_classification_calibrated() and searched.is_classification_calibrated()
    )
    assert (
        known.has_probabilities
        == searched.has_probabilities
        == (name not in ("hinge", "sigmoid"))
    )
    if known.has_probabilities:
        for loss in (known, searched):
            assert_allclose(loss.probability(known.optimal_margin(eta)), eta, atol=1e-4)


def test_psi_is_the_convex_function_below_psi_tilde():
    loss, theta = MarginLoss(bumpy), np.linspace(0, 1, 51)
    assert np.diff(loss.psi_tilde(theta), 2).min() < -1e-3
    assert np.diff(loss.psi(theta), 2).min() > -1e-9
    assert (loss.psi(theta) <= loss.psi_tilde(theta)).all()


@pytest.mark.parametrize("phi", [*NAMES, bumpy])
def test_theorem_2(phi, rng):
    loss = MarginLoss(phi)
    mass, eta = rng.dirichlet(np.ones(3), 300), rng.uniform(size=(300, 3))
    f = rng.normal(size=(300, 3)) * rng.choice([0, 0.01, 1], (300, 3))
    excess = (mass * (np.where(f > 0, 1 - eta, eta) - np.minimum(eta, 1 - eta))).sum(
        axis=1
    )
    excess_phi = (
        (mass * (loss.conditional_risk(eta, f) - loss.optimal_risk(eta)))
        .sum(axis=1)
        .clip(0)
    )
    assert (loss.psi(excess) <= excess_phi + 1e-9).all()
    assert (excess <= loss.excess_risk_bound(excess_phi) + 1e-6).all()


def test_theorem_2_fails_if_a_zero_margin_is_wrong_for_both_labels():
    hinge = MarginLoss("hinge")
    excess, excess_phi = (
        1 - 0.5,
        hinge.conditional_risk(0.5, 0.0) - hinge.optimal_risk(0.5),
    )
    assert hinge.psi(excess) > excess_phi == 0


def test_theorem_4_the_perceptron_loss_is_not_calibrated():
    perceptron = MarginLoss(lambda z: np.maximum(0, -z))
    assert not is_classification_calibrated(perceptron)
    # Zero has no excess φ-risk at any η, and so bounds nothing.
    assert perceptron.conditional_risk(0.9, 0.0) == perceptron.optimal_risk(0.9)
    assert perceptron.excess_risk_bound(0.0) == 1


def test_theorem_5(rng):
    for mass, (eta, f) in zip(
        rng.dirichlet(np.ones(3), 300), rng.uniform(size=(300, 2, 3)), strict=True
    ):
        excess = mass @ (np.where(f > 0.5, 1 - eta, eta) - np.minimum(eta, 1 - eta))
        assert excess <= squared_loss_excess_risk_bound(mass @ (f - eta) ** 2) + 1e-12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarginLoss("hinge").probability(1), "MulticalibratedClassifier"),
        (lambda: MarginLoss(math.sin), "negative"),
        (lambda: MarginLoss("nope"), "'nope'"),
        (lambda: MarginLoss("hinge").psi(1.5), "theta has 1.5"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
