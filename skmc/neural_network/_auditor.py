"""The paper's auditors: small ReLU networks with values in [-1, 1]."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skmc._data import as_numbers, as_vector, check_integer, resolve_weights
from skmc._versions import Versioned
from skmc.neural_network._devices import prediction_device, resolve_device
from skmc.neural_network._graph import Graph
from skmc.neural_network._heads import Head
from skmc.neural_network._inputs import read_numbers
from skmc.neural_network._training import Problem, Trainer

# Two ReLUs bound an auditor, and one affine node is its output.
BOUNDING_NODES = 3
_RESTARTS = 4
_HELD_OUT_SHARE = 0.2
_TRAINER = Trainer(
    learning_rate=0.01,
    weight_decay=0.1,
    batch_size="auto",
    max_epochs=100,
    patience=6,
    tol=1e-4,
)


def find_auditor(
    X: Any,
    residual: np.ndarray,
    weight: np.ndarray,
    rows: list[np.ndarray],
    n_nodes: int,
    device: torch.device,
    seed: int,
) -> Graph:
    """Regress the residual on X, and scale the result to fill [-1, 1].

    ``rows`` are those to train on and to stop on. Least squares is used, and not the
    correlation itself, since it leaves the auditor near 0 where nothing is wrong.
    """
    size = np.sqrt(np.average(residual[rows[0]] ** 2, weights=weight[rows[0]])) or 1.0
    problem = Problem.of(X, residual[:, None] / size, weight, rows, Head(), device)
    trained, _ = _TRAINER.train(
        problem, [n_nodes - BOUNDING_NODES] * _RESTARTS, 1, seed
    )
    best = min(trained, key=lambda candidate: candidate.loss)
    values = best.hidden.add(best.output, relu=False).evaluate(
        X, prediction_device(device), rows[0]
    )
    return best.hidden.bounded(
        best.output.scaled(1 / (np.quantile(np.abs(values), 0.999) or 1.0))
    )


class NetworkAuditor(Versioned, BaseEstimator):
    """A small ReLU network of the columns and the score, with values in [-1, 1].

    This is the class of auditors in the paper. Pass it as ``auditors=`` to
    :func:`audit`, :class:`MCAuditor` or a meta-estimator, which encode the columns.

    Parameters
    ----------
    n_nodes : int, default=16
        The hidden nodes, plus two ReLUs that bound the network, plus its affine
        output. At least 4.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:1" and so on, or "mps".
    random_state : int, RandomState or None, default=None
        Seeds the training. None takes its seed from whatever uses the auditor.

    Attributes
    ----------
    n_features_in_ : int
        The number of inputs.

    Examples
    --------
    >>> from skmc import NetworkAuditor, audit
    >>> from skmc.datasets import make_subgroup_gap
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> audit(X, y, X["score"], auditors=NetworkAuditor(8), random_state=0).verdict
    'violated'
    """

    # An audit tests one such network, since a sum of them would be a larger one.
    _is_auditor = True

    def __init__(
        self, n_nodes: int = 16, *, device: str = "auto", random_state: Any = None
    ) -> None:
        self.n_nodes = n_nodes
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find a network that correlates with the residuals.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numbers, among them the score.
        y : array-like of shape (n_samples,)
            The residuals.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights.

        Returns
        -------
        self : object
            The fitted auditor.
        """
        check_integer(
            self.n_nodes, "n_nodes, with room for one hidden node,", BOUNDING_NODES + 1
        )
        device, rng = resolve_device(self.device), check_random_state(self.random_state)
        X = read_numbers(self, X, reset=True)
        residual = as_numbers(as_vector(y, X.shape[0], "y"), "y")
        weight = resolve_weights(sample_weight, len(residual))
        order = rng.permutation(np.flatnonzero(weight))
        n_held_out = int(_HELD_OUT_SHARE * len(order))
        rows = [order[n_held_out:], order[:n_held_out] if n_held_out else order]
        self._graph = find_auditor(
            X, residual, weight, rows, self.n_nodes, device, rng.randint(2**31 - 1)
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the auditor's values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numbers like those that fit saw.

        Returns
        -------
        values : ndarray of shape (n_samples,)
            Between -1 and 1.
        """
        check_is_fitted(self)
        X = read_numbers(self, X, reset=False)
        return self._graph.evaluate(X, prediction_device(self.device))[:, 0].clip(-1, 1)
