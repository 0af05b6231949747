"""What differs between tasks: the output nodes, the loss, and the theorem's terms.

Outputs have shape (n_rows, n_outputs), and so has y: one column for a number or
for the second of two classes, and one a class for more.
"""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import expit, softmax
from torch.nn import functional

from skmc.losses import LogLoss, MarginLoss, SquaredError
from skmc.losses._objective import Objective
from skmc.losses._proper import DualForm
from skmc.neural_network._graph import Affine, Graph, Layer

_MARGIN_REACH, _MARGIN_STEP = 12.0, 1 / 256


@dataclass(frozen=True)
class Head:
    """One affine output under squared loss, for y in standard units."""

    n_outputs: int = 1
    centre: float = 0.0
    spread: float = 1.0

    @property
    def n_nodes(self) -> int:
        """The nodes that a network has besides its hidden ones."""
        return self.n_outputs

    @property
    def step(self) -> float | None:
        """The multiple of β by which the theorem corrects; None if none applies."""
        return 1.0

    @property
    def nodes_to_compose(self) -> int:
        return 1

    @property
    def loss(self) -> DualForm:
        return SquaredError()

    def gamma(self, alpha: float) -> float | None:
        return None if self.step is None else self.loss.gamma(alpha) * self.spread

    def constant(self, mean: np.ndarray) -> np.ndarray:
        """Return the best output for rows whose y has this mean."""
        return mean

    def finish(self, graph: Graph, output: Affine) -> Graph:
        return graph.add(output, relu=False)

    def in_units_of_y(self, graph: Graph) -> Graph:
        """Undo the standardising of y in the last node."""
        *rest, last = graph.layers
        last = Layer(
            last.weight * self.spread, last.bias * self.spread + self.centre, last.relu
        )
        return Graph(graph.n_inputs, [*rest, last], graph.outputs)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        """Return the predicted mean of y."""
        return outputs

    def row_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return Objective(self.loss, "identity").row_losses(y.T, self.mean(outputs).T)

    def torch_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return each row's loss for each candidate, from the affine outputs."""
        return (outputs - y).square().squeeze(2)

    def torch_descent(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return what the optimiser descends."""
        return self.torch_loss(outputs, y)


class UnitHead(Head):
    """An output clipped to [0, 1], under squared loss."""

    n_nodes = 2
    nodes_to_compose = 2

    def finish(self, graph: Graph, output: Affine) -> Graph:
        return graph.clipped(output)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.clip(0, 1)  # rounding can pass 1

    def torch_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return super().torch_loss(outputs.clamp(0, 1), y)

    def torch_descent(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        # The same inside [0, 1]. Outside, the clip has no slope to bring a row back.
        clipped = outputs.detach().clamp(0, 1)
        residual = clipped - y
        return (residual * (residual + 2 * (outputs - clipped))).squeeze(2)


class LogitHead(Head):
    """One logit, or one for each class, under log loss."""

    step: float | None = 4.0
    loss: DualForm = LogLoss()

    def constant(self, mean: np.ndarray) -> np.ndarray:
        mean = mean.clip(1e-6, 1 - 1e-6)
        return np.log(mean / (1 - mean) if self.n_outputs == 1 else mean)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        return expit(outputs) if self.n_outputs == 1 else softmax(outputs, axis=1)

    def torch_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.n_outputs == 1:
            return functional.softplus(outputs * (1 - 2 * y)).squeeze(2)
        return -(outputs.log_softmax(dim=2) * y).sum(dim=2)


class BrierHead(LogitHead):
    """Several logits under squared loss, to which no theorem applies."""

    step = None
    loss = SquaredError()

    def torch_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return (outputs.softmax(dim=2) - y).square().sum(dim=2)


@dataclass(frozen=True)
class MarginHead(Head):
    """One margin under a surrogate loss, to which no theorem applies."""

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
    def _table(self) -> np.ndarray:
        values = self.phi(
            np.arange(-_MARGIN_REACH, _MARGIN_REACH + _MARGIN_STEP, _MARGIN_STEP)
        )
        return np.array([values[:-1], np.diff(values)], np.float32)

    @cached_property
    def _tables(self) -> dict[torch.device, torch.Tensor]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        # The tables may lie on a device that another machine lacks.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def torch_loss(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        # φ is a numpy function, so torch follows straight lines between its values.
        if outputs.device not in self._tables:
            self._tables[outputs.device] = torch.tensor(
                self._table, device=outputs.device
            )
        values, rises = self._tables[outputs.device]
        position = ((outputs * (2 * y - 1)).squeeze(2) + _MARGIN_REACH) / _MARGIN_STEP
        index = position.detach().nan_to_num().clamp(0, len(values) - 1).long()
        return values[index] + rises[index] * (position.clamp(max=len(values)) - index)
