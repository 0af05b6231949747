"""What the two size-regularised networks share: the steps of fit, and the path."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNet
from skorch.history import History

from skmc import _data
from skmc._versions import Versioned
from skmc.metrics import AuditReport, audit
from skmc.metrics._learned_audit import MIN_ROWS
from skmc.model_selection import SizePathDisplay
from skmc.model_selection._path import size_path
from skmc.neural_network._auditor import BOUNDING_NODES, NetworkAuditor
from skmc.neural_network._devices import prediction_device, resolve_device
from skmc.neural_network._graph import Graph, GraphModule
from skmc.neural_network._heads import Head
from skmc.neural_network._inputs import read_numbers
from skmc.neural_network._net import GraphNet
from skmc.neural_network._search import SizeSearch, winner
from skmc.neural_network._training import Trainer

# The closing audit reads columns one by one, so it gets no more cells than this.
_MAX_AUDIT_CELLS = 20_000_000


class BaseSizeRegularizedMLP(Versioned, BaseEstimator, ABC):
    """The ReLU network with the least held-out loss + α·n/k."""

    alpha: float
    k: int
    sizes: Any
    grow: bool
    n_layers: int
    learning_rate: float
    weight_decay: float
    batch_size: int | str
    max_epochs: int
    patience: int
    validation_fraction: float
    audit_fraction: float
    optimizer: Any
    callbacks: Any
    device: str
    random_state: Any
    verbose: int

    @abstractmethod
    def _read_target(
        self, y: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, Head]:
        """Return y with a column an output, and the head that suits it."""

    @abstractmethod
    def _to_audit(self, outputs: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the predictions, and the options with which to audit them."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the candidate sizes, grow the winner, and audit the result.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Finite numbers, on any scale.
        y : array-like of shape (n_samples,)
            The outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.__dict__.pop("_candidates", None)  # a fit that fails leaves no network
        trainer, device = self._checked_trainer(), resolve_device(self.device)
        X = read_numbers(self, X, reset=True)
        y = _data.as_target(y, X.shape[0], type(self).__name__)
        weight = _data.resolve_weights(sample_weight, len(y))
        targets, self._head = self._read_target(y, weight)
        self.auditor_size_, sizes = self._auditor_size(), self._checked_sizes()
        rng = np.random.default_rng(
            check_random_state(self.random_state).randint(2**31 - 1)
        )
        *rows, audit_rows = self._split(weight, rng)

        search = SizeSearch(
            X, targets, weight, rows, self._head, self.alpha / self.k, device, rng
        )
        search.try_sizes(sizes, self.n_layers, trainer)
        if (
            sizes
            and len(sizes) > 1
            and winner(search.candidates, search.price).graph.n_nodes == sizes[-1]
        ):
            warnings.warn(
                f"The largest of sizes, {sizes[-1]}, won, so a larger network may be "
                "better. Add sizes, or use sizes='auto'.",
                stacklevel=2,
            )
        if self.grow and self.auditor_size_ is not None:
            search.grow(self.auditor_size_)
        graph = self._head.in_units_of_y(winner(search.candidates, search.price).graph)
        self.audit_ = self._audit(
            graph, X, y, weight, audit_rows, int(rng.integers(2**31))
        )
        self._candidates, self._history = (
            search.candidates,
            [dict(row) for row in search.history or []],
        )
        self._choose()
        return self

    def with_alpha(self, alpha: float) -> Self:
        """Return a copy that picks again from the same path, without training.

        Parameters
        ----------
        alpha : float
            The new α. A much smaller one might have led the search to larger sizes.

        Returns
        -------
        model : object
            The copy. Its ``audit_`` is None if it picks another network.
        """
        check_is_fitted(self)
        _data.check_between(alpha, "alpha", 0)
        other = copy.copy(self).set_params(alpha=alpha)
        other._choose()
        if other._winner != self._winner:
            other.audit_ = None
        return other

    def plot_path(self, ax: Any = None) -> SizePathDisplay:
        """Draw the loss, the penalty and their sum against n, and mark the winner.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : SizePathDisplay
            The picture and its numbers.
        """
        return SizePathDisplay.from_estimator(self, ax=ax)

    def to_graph(self) -> dict[str, Any]:
        """Write the chosen network out as a plain graph, for use without torch.

        Returns
        -------
        graph : dict
            Values are numbered: ``n_inputs`` unscaled columns, then the ``nodes``.
            A node has ``inputs`` (numbers of earlier values), their ``weights``, a
            ``bias``, and whether ``relu`` follows. ``outputs`` numbers the
            prediction, the margin, or the logits.
        """
        check_is_fitted(self)
        graph = self._graph
        nodes = [
            {
                "inputs": np.flatnonzero(w).tolist(),
                "weights": w[w != 0].tolist(),
                "bias": b,
                "relu": layer.relu,
            }
            for layer in graph.layers
            for w, b in zip(layer.weight.T, layer.bias.tolist(), strict=True)
        ]
        return {
            "n_inputs": graph.n_inputs,
            "nodes": nodes,
            "outputs": list(graph.outputs),
        }

    @property
    def net_(self) -> NeuralNet:
        """The chosen network as a skorch net on the CPU, with the training history."""
        check_is_fitted(self)
        module = GraphModule(self._graph)
        optimizer = self.optimizer or torch.optim.AdamW
        net = GraphNet(
            module,
            torch.nn.MSELoss,
            optimizer=optimizer,
            lr=self.learning_rate,
            verbose=0,
        )
        net.initialize().history = History(self._history)
        return net

    def _checked_trainer(self) -> Trainer:
        for name in ("alpha", "learning_rate"):
            _data.check_between(getattr(self, name), name, 0)
        for name in ("k", "n_layers", "max_epochs", "patience"):
            _data.check_integer(getattr(self, name), name, 1)
        _data.check_between(self.validation_fraction, "validation_fraction", 0, 1)
        if self.audit_fraction != 0:
            _data.check_between(
                self.audit_fraction, "audit_fraction", 0, 1 - self.validation_fraction
            )
        if self.weight_decay != 0:
            _data.check_between(self.weight_decay, "weight_decay", 0)
        if self.batch_size != "auto":
            _data.check_integer(self.batch_size, "batch_size, unless it is 'auto',", 1)
        if not isinstance(self.grow, bool | np.bool_):
            raise ValueError(f"grow must be True or False; got {self.grow!r}.")
        if self.optimizer is not None and not callable(self.optimizer):
            raise ValueError(
                "optimizer must be a class such as torch.optim.SGD; got "
                f"{self.optimizer!r}."
            )
        _data.check_verbose(self.verbose)
        schedule = (
            self.learning_rate,
            self.weight_decay,
            self.batch_size,
            self.max_epochs,
            self.patience,
        )
        # A gain far below the price of one auditor cannot change the choice.
        return Trainer(
            *schedule,
            min(self.alpha, 1e-4) / 2,
            self.optimizer,
            self.callbacks,
            self.verbose,
        )

    def _auditor_size(self) -> int | None:
        if self._head.step is None:
            return None
        least = BOUNDING_NODES + 1 + self._head.nodes_to_compose
        _data.check_integer(
            self.k, "k, with room for an auditor of one hidden node,", least
        )
        return self.k - self._head.nodes_to_compose

    def _checked_sizes(self) -> list[int] | None:
        if isinstance(self.sizes, str) and self.sizes == "auto":
            return None
        if (
            isinstance(self.sizes, str)
            or not isinstance(self.sizes, Iterable)
            or not list(self.sizes)
        ):
            raise ValueError(
                f"sizes must be 'auto' or a list of node counts; got {self.sizes!r}."
            )
        fixed = self._head.n_nodes
        for size in self.sizes:
            name = (
                f"Each of sizes, which counts {fixed} output node(s) and one or more a "
                "hidden layer,"
            )
            _data.check_integer(
                size, name, fixed if size == fixed else fixed + self.n_layers
            )
        return sorted({int(size) for size in self.sizes})

    def _split(self, weight: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the rows that train, that stop and choose, and that audit."""
        rows = rng.permutation(np.flatnonzero(weight))
        if len(rows) < 2:
            raise ValueError("X has 1 sample with weight. A network needs at least 2.")
        n_audit = int(self.audit_fraction * len(rows))
        n_audit *= n_audit >= MIN_ROWS and self.auditor_size_ is not None
        n_held_out = int(
            np.clip(self.validation_fraction * len(rows), 1, len(rows) - n_audit - 1)
        )
        return np.split(rows, [len(rows) - n_held_out - n_audit, len(rows) - n_audit])

    def _audit(
        self,
        graph: Graph,
        X: Any,
        y: np.ndarray,
        weight: np.ndarray,
        rows: np.ndarray,
        seed: int,
    ) -> AuditReport | None:
        if not len(rows) or self.auditor_size_ is None:
            return None
        rows = rows[: max(_MAX_AUDIT_CELLS // X.shape[1], MIN_ROWS)]
        y_pred, options = self._to_audit(
            graph.evaluate(X, prediction_device(self.device), rows)
        )
        values = X[rows].toarray() if sparse.issparse(X) else X[rows]
        frame = pd.DataFrame(values, columns=getattr(self, "feature_names_in_", None))
        return audit(
            frame if hasattr(self, "feature_names_in_") else values,
            y[rows],
            y_pred,
            sample_weight=weight[rows],
            auditors=NetworkAuditor(self.auditor_size_, device=self.device),
            random_state=seed,
            **options,
        )

    def _choose(self) -> None:
        candidates = self._candidates
        self._winner = candidates.index(winner(candidates, self.alpha / self.k))
        path = size_path(
            [c.graph.n_nodes for c in candidates],
            [c.loss for c in candidates],
            self.alpha,
            self.k,
        )
        self.path_ = path.assign(
            growths=[c.growths for c in candidates],
            epochs=[c.epochs for c in candidates],
        )
        self.n_nodes_ = candidates[self._winner].graph.n_nodes
        self.gamma_ = self._head.gamma(self.alpha)

    @property
    def _graph(self) -> Graph:
        return self._head.in_units_of_y(self._candidates[self._winner].graph)

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = read_numbers(self, X, reset=False)
        return self._graph.evaluate(X, prediction_device(self.device))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_candidates")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
