"""Output heads, which hold what differs between a network's tasks.

A head gives the output nodes, the loss, and the constants in the theorem. Outputs have
shape (n_rows, n_outputs), and so has y: one column for regression or for the second of
two classes, one for each class if there are more, and one for each of several outputs.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partialmethod
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from skmc._dataset._labels import by_class
from skmc._estimands._outputs import label_probabilities
from skmc._versions import Record
from skmc.losses import LogLoss, MarginLoss, SquaredError
from skmc.losses._objective import Objective
from skmc.losses._proper import DualForm, Loss
from skmc.neural_network._graph import Affine, Graph

# How far inside the range of its link a constant prediction stays.
_CONSTANT_CLIP = 1e-6
_MAX_MARGIN, _MARGIN_STEP = 12.0, 1 / 256


def _squared_error(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (outputs - y).square().squeeze(-1)


def _multiclass_brier_score(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (outputs.softmax(dim=-1) - y).square().sum(dim=-1)


def _binary_log_loss(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return functional.softplus(outputs * (1 - 2 * y)).squeeze(-1)


def _multiclass_log_loss(outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return -(outputs.log_softmax(dim=-1) * y).sum(dim=-1)


# The losses in torch, so that autograd can differentiate them. The keys are the class
# of the loss and the name of the link. Each function takes raw outputs and y, with the
# outputs along the last axis, and returns the loss of each row.
_TORCH_LOSSES: dict[tuple[type, str], Callable[..., torch.Tensor]] = {
    (SquaredError, "identity"): _squared_error,
    (SquaredError, "softmax"): _multiclass_brier_score,
    (LogLoss, "logit"): _binary_log_loss,
    (LogLoss, "softmax"): _multiclass_log_loss,
}


class TabulatedLoss:
    """A numpy function of a margin, which torch interpolates linearly in a table."""

    def __init__(self, function: Callable[[np.ndarray], np.ndarray]) -> None:
        values = function(
            np.arange(-_MAX_MARGIN, _MAX_MARGIN + _MARGIN_STEP, _MARGIN_STEP)
        )
        # The value at each point of the grid, and its rise to the next.
        self.table = np.array([values[:-1], np.diff(values)], np.float32)
        self.on_device: dict[torch.device, torch.Tensor] = {}

    def __call__(self, margins: torch.Tensor) -> torch.Tensor:
        device = margins.device
        if device not in self.on_device:
            self.on_device[device] = torch.tensor(self.table, device=device)
        values, rises = self.on_device[device]
        position = (margins + _MAX_MARGIN) / _MARGIN_STEP
        index = position.detach().nan_to_num().clamp(0, len(values) - 1).long()
        return values[index] + rises[index] * (position.clamp(max=len(values)) - index)


@dataclass(frozen=True)
class Head(Record, tag="head", in_files=True):
    """The output nodes and the loss of a network. This base class is for regression.

    It has one output, clipped to [low, high], under squared loss. Training uses
    standard units, (y − centre) / spread.
    """

    n_outputs: int = 1
    centre: float = 0.0
    spread: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    covers_y: bool = True  # whether every y lies within the bounds

    @property
    def n_nodes(self) -> int:
        """The number of nodes that a network has besides its hidden ones."""
        return self.n_outputs + self.nodes_to_compose - 1

    @property
    def step(self) -> float | None:
        """The theorem's step size over the violation β; None if no theorem applies."""
        return 1.0 if self.covers_y else None

    @property
    def is_audited(self) -> bool:
        """Whether auditors grow the network, and check it at the end."""
        return self.step is not None

    @property
    def raw_bounds(self) -> tuple[float, float]:
        """The bounds on the scale of the link, which is that of the outputs."""
        return self.low, self.high

    @property
    def nodes_to_compose(self) -> int:
        """The number of nodes that turn an affine function into a clipped output."""
        low, high = self.raw_bounds
        return 1 + (high < np.inf) + (low not in (0, -np.inf))

    @property
    def loss(self) -> Loss:
        return SquaredError()

    @property
    def link_name(self) -> str:
        return "identity"

    @property
    def objective(self) -> Objective:
        """The loss, link and bounds, as a repair has them."""
        return Objective(self.loss, self.link_name, self.low, self.high)

    def part(self, output: int) -> "Head":
        """Return the head that clips one of the outputs."""
        return self

    @property
    def spreads(self) -> Any:
        """What the outputs in standard units are multiplied by: one, or one each."""
        return self.spread

    @property
    def gamma_units(self) -> Any:
        """The unit of ``gamma``, in the units of y: one, or one for each output."""
        return 1.0

    def gamma(self, alpha: float) -> float | None:
        """Return the theorem's bound γ on the violation in ``gamma_units``, or None."""
        if self.step is None or not isinstance(self.loss, DualForm):
            return None
        return self.loss.gamma(alpha) * self.spread

    def standardised(self, y: Any) -> Any:
        """Convert y to the standard units that training uses."""
        return (y - self.centre) / (self.spread or 1.0)

    def unstandardised(self, outputs: Any) -> Any:
        """Convert outputs from standard units to those of the fitted network."""
        return outputs * self.spread + self.centre

    def standard_outputs(self, outputs: Any) -> Any:
        """Undo ``unstandardised``."""
        return (outputs - self.centre) / (self.spread or 1.0)

    def original_y(self, y: Any) -> Any:
        """Undo ``standardised``."""
        return self.unstandardised(y)

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the best constant output for these rows, in standard units."""
        best = self.objective.best_constant(y.T, weight)
        return self.constant(self.standardised(best))

    def constant(self, mean: np.ndarray) -> np.ndarray:
        """Return the best constant raw output for rows whose y has the given mean."""
        link = self.objective.link
        return link.to_raw(
            mean.clip(link.low + _CONSTANT_CLIP, link.high - _CONSTANT_CLIP)
        )

    def finish(self, graph: Graph, output: Affine) -> Graph:
        """Return the graph with output nodes that clip ``output`` to the bounds."""
        return graph.clipped(output, *self.raw_bounds)

    def unfinished(self, graph: Graph) -> tuple[Graph, Affine]:
        """Undo ``finish``: return the graph and the output that it was given."""
        n_kept = len(graph.layers) - self.nodes_to_compose
        first = graph.layers[n_kept]
        # The first output node has subtracted a bound, the upper one if there is one.
        bound = next((b for b in self.raw_bounds[::-1] if np.isfinite(b)), 0.0)
        hidden = Graph(graph.n_inputs, graph.layers[:n_kept], [])
        return hidden, Affine(first.weight, first.bias + bound)

    def clipped(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.clip(*self.raw_bounds)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        """Return the predicted mean of y, or its quantile before any rounding."""
        return self.objective.predict(outputs.T).T

    def prediction(self, outputs: np.ndarray) -> np.ndarray:
        """Return ``mean``, rounded if the best prediction is known to be whole."""
        mean, objective = self.mean(outputs), self.objective
        return objective.bound(np.floor(mean + 0.5)) if objective.rounds else mean

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """Return a classifier's decision function."""
        return outputs[:, 0] if self.n_outputs == 1 else outputs

    def class_numbers(self, outputs: np.ndarray) -> np.ndarray:
        """Return the index of each row's predicted class."""
        scores = self.scores(outputs)
        return (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)

    def classes_of(self, y: torch.Tensor) -> torch.Tensor:
        """Return the index of each row's true class, from the training targets."""
        return y.argmax(dim=1) if self.n_outputs > 1 else y[:, 0].long()

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Return a classifier's ``predict_proba``."""
        return by_class(self.mean(outputs).T)

    def row_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return each row's loss, in standard units, of shape (n_rows,)."""
        losses = self.objective.row_losses(y.T, self.mean(outputs).T)
        return losses / (self.spread or 1.0) ** 2

    def torch_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return each row's loss in torch. Outputs lie along the last axis."""
        in_torch = _TORCH_LOSSES[type(self.loss), self.link_name]
        return in_torch(self._torch_clipped(outputs), y)

    def torch_descent(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return each row's training loss, which has a gradient beyond the bounds.

        Within the bounds it equals ``torch_loss``. Beyond them a clipped output would
        have no gradient to bring it back, so the loss continues linearly.
        """
        if not self._is_bounded:
            return self.torch_loss(outputs, y)
        clipped = self._torch_clipped(outputs.detach())
        residual = clipped - y
        return (residual * residual.add(outputs - clipped, alpha=2)).squeeze(-1)

    @property
    def _is_bounded(self) -> bool:
        return bool(np.isfinite(self.raw_bounds).any())

    def _torch_clipped(self, outputs: torch.Tensor) -> torch.Tensor:
        """Clip a tensor of outputs, in standard units, to the bounds."""
        if not self._is_bounded:
            return outputs
        low, high = ((b - self.centre) / (self.spread or 1.0) for b in self.raw_bounds)
        return outputs.clamp(low, high)


@dataclass(frozen=True)
class UnitHead(Head, tag="unit_head"):
    """A head whose one output is clipped to [0, 1], and is not standardised."""

    low: float = 0.0
    high: float = 1.0

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] - 0.5


class LogitHead(Head, tag="logit_head"):
    """A head with one logit, or one for each class, under log loss."""

    step: float | None = 4.0
    loss: DualForm = LogLoss()

    @property
    def link_name(self) -> str:
        return "logit" if self.n_outputs == 1 else "softmax"


class BrierHead(LogitHead, tag="brier_head"):
    """A head with a logit for each class under squared loss. No theorem applies."""

    step = None
    loss = SquaredError()


@dataclass(frozen=True)
class MarginHead(Head, tag="margin_head"):
    """A head with one margin under the surrogate loss ``phi``. No theorem applies."""

    phi: MarginLoss = field(kw_only=True)
    step = None

    def constant(self, mean: np.ndarray) -> np.ndarray:
        # Some losses are least at infinity, where they have no slope to learn from.
        return self.phi.optimal_margin(mean).clip(-1, 1)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        return self.phi.probability(outputs)

    def row_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self.phi((2 * y - 1) * outputs)[:, 0]

    @cached_property
    def _table(self) -> TabulatedLoss:
        return TabulatedLoss(self.phi)

    def torch_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self._table((outputs * (2 * y - 1)).squeeze(-1))


@dataclass(frozen=True)
class JointHead(Head, tag="joint_head"):
    """Several outputs or labels, each with a head, and so with units, of its own.

    The loss is the sum of theirs. An auditor of one output then saves as much loss as
    it would in a network of that output alone, so the theorem holds for each.
    """

    names: tuple[Any, ...] = ()
    parts: tuple[Head, ...] = ()
    dtype: str = "float64"  # of y, in which a classifier predicts

    def part(self, output: int) -> Head:
        return self.parts[output]

    @property
    def n_nodes(self) -> int:
        return sum(part.n_nodes for part in self.parts)

    @property
    def step(self) -> float | None:
        steps = [part.step for part in self.parts]
        return None if None in steps else steps[0]

    @property
    def nodes_to_compose(self) -> int:
        return max(part.nodes_to_compose for part in self.parts)

    @property
    def link_name(self) -> str:
        return self.parts[0].link_name

    @property
    def spreads(self) -> Any:
        return np.array([part.spread for part in self.parts])

    @property
    def gamma_units(self) -> Any:
        return np.array([part.gamma(1.0) or part.spread or 1.0 for part in self.parts])

    def gamma(self, alpha: float) -> float | None:
        return None if self.step is None else alpha**0.5

    def _join(self, method: str, values: Any) -> Any:
        """Apply each part's method to its own column of an array or a tensor."""
        columns = [
            getattr(part, method)(values[..., at : at + 1])
            for at, part in enumerate(self.parts)
        ]
        join: Any = torch.cat if torch.is_tensor(values) else np.concatenate
        return join(columns, -1)

    standardised = partialmethod(_join, "standardised")
    unstandardised = partialmethod(_join, "unstandardised")
    standard_outputs = partialmethod(_join, "standard_outputs")
    clipped = partialmethod(_join, "clipped")
    mean = prediction = partialmethod(_join, "mean")

    def _sum(self, method: str, first: Any, second: Any) -> Any:
        """Add up a loss of the parts, each on its own column of both arguments."""
        if torch.is_tensor(first) and len(set(self.parts)) == 1:  # all in one call
            in_torch = getattr(self.parts[0], method)
            return in_torch(first[..., None], second[..., None]).sum(-1)
        return sum(
            getattr(part, method)(first[..., at : at + 1], second[..., at : at + 1])
            for at, part in enumerate(self.parts)
        )

    row_losses = partialmethod(_sum, "row_losses")
    torch_loss = partialmethod(_sum, "torch_loss")
    torch_descent = partialmethod(_sum, "torch_descent")

    def best_constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        pairs = zip(self.parts, y.T, strict=True)
        return np.hstack([p.best_constant(own[:, None], weight) for p, own in pairs])

    def finish(self, graph: Graph, output: Affine) -> Graph:
        if not any(part._is_bounded for part in self.parts):
            return graph.add(output, relu=False)
        outputs = []
        for at, part in enumerate(self.parts):
            graph = part.finish(
                graph, Affine(output.weight[:, [at]], output.bias[[at]])
            )
            outputs += graph.outputs
        return Graph(graph.n_inputs, graph.layers, outputs)

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        pairs = zip(self.parts, outputs.T, strict=True)
        return np.column_stack([part.scores(own[:, None]) for part, own in pairs])

    def class_numbers(self, outputs: np.ndarray) -> np.ndarray:
        return (self.scores(outputs) > 0).astype(int)

    def classes_of(self, y: torch.Tensor) -> torch.Tensor:
        return y.long()

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return label_probabilities(self.mean(outputs))
