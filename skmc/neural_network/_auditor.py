"""The paper's auditors: small ReLU networks with values in [-1, 1]."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skmc._dataset._splits import shuffled_units
from skmc._utils._arrays import as_numbers
from skmc._utils._options import check_integer
from skmc.auditors._regressor import AuditorMixin
from skmc.neural_network._devices import prediction_device, resolve_device
from skmc.neural_network._encoding import Encoding, standard_encoding
from skmc.neural_network._estimator import BaseNetwork
from skmc.neural_network._graph import Graph
from skmc.neural_network._heads import Head
from skmc.neural_network._splits import hold_out
from skmc.neural_network._stack import Architecture
from skmc.neural_network._training import Problem, Trainer

# Two ReLUs bound an auditor, and one affine node is its output.
BOUNDING_NODES = 3
HELD_OUT_SHARE = 0.2
_RESTARTS = 4
_TRAINER = Trainer(
    learning_rate=0.01,
    weight_decay=0.1,
    batch_size="auto",
    max_epochs=100,
    patience=6,
    tol=1e-3,
)


def find_auditor(problem: Problem, n_nodes: int, seed: int) -> tuple[Graph, np.ndarray]:
    """Fit a small network to the residuals ``problem.y``, scaled to fill [-1, 1].

    Least squares is used, and not the correlation itself, since it leaves the auditor
    near 0 where nothing is wrong. Return the auditor, and its held-out values.
    """
    rows = problem.folds.rows
    size = np.sqrt(np.average(problem.y[rows, 0] ** 2, weights=problem.weight[rows]))
    problem = replace(problem, y=problem.y / (size or 1.0), head=Head())
    restarts = [Architecture((n_nodes - BOUNDING_NODES,))] * _RESTARTS
    best = min(_TRAINER.train(problem, restarts, 0.0, seed), key=lambda each: each.loss)
    output = best.hidden.reading(best.hidden.outputs, best.weight, best.bias)
    values = best.hidden.add(output, relu=False).evaluate(
        problem.encoding, problem.X, prediction_device(problem.device), rows
    )
    factor = 1 / (np.quantile(np.abs(values), 0.999) or 1.0)
    auditor = best.hidden.bounded(output.scaled(factor))
    return auditor, (factor * best.held_out[:, 0]).clip(-1, 1)


class NetworkAuditor(AuditorMixin, BaseNetwork):
    """A small ReLU network of the columns and the score, with values in [-1, 1].

    This is the class of auditors in the paper. Pass it as ``auditors=`` to
    :func:`audit`, :class:`MCAuditor` or a meta-estimator.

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
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    Examples
    --------
    >>> from skmc import NetworkAuditor, audit
    >>> from skmc.datasets import make_subgroup_gap
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> audit(X, y, X["score"], auditors=NetworkAuditor(8), random_state=0).verdict
    'violated'
    """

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
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            The columns, among them the score.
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
        self.__dict__.pop("_graph", None)  # a fit that fails leaves no auditor
        device = resolve_device(self.device)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        rows = self._read_dataset(X, y, sample_weight)
        X, y, weight = self._inputs.read(X, rows.table), rows.y, rows.weight_or_ones
        units = shuffled_units(weight, None, np.random.default_rng(seed))
        folds = hold_out(*units, HELD_OUT_SHARE)
        encoding = standard_encoding(X, folds.rows)
        residual = as_numbers(y, "y")[:, None]
        problem = Problem(X, residual, weight, encoding, folds, Head(), device)
        auditor, _ = find_auditor(problem, self.n_nodes, seed)
        self._graph = auditor.unscaled(encoding.centre, encoding.scale)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the auditor's values.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the columns that fit saw.

        Returns
        -------
        values : ndarray of shape (n_samples,)
            Between -1 and 1.
        """
        check_is_fitted(self)
        X = self._read_inputs(X)
        device = prediction_device(self.device)
        values = self._graph.evaluate(Encoding.identity(X.shape[1]), X, device)
        return values[:, 0].clip(-1, 1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_graph")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
