"""One torch module that trains many candidate networks at once.

Each candidate has several copies: one for each validation fold, and perhaps one that
trains on all rows. The last copy is the one that is kept.

A candidate multiplies each feature by a learned *gate*, which all its nodes share.
Decay on both the gate and the weights acts as a group lasso (Hoff, 2017), so a network
can drop useless features as a tree does. The gates end up folded into the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from skmc.neural_network._encoding import Encoding
from skmc.neural_network._graph import Graph

# Adam moves every weight at about the same rate, so a model of one layer learns more
# slowly than a deep one. Its outputs are multiplied by this gain to make up for that.
_LINEAR_GAIN = 4.0


@dataclass(frozen=True)
class Regularization:
    """How strongly a candidate is held back. The defaults leave its gates at 1."""

    ramp_lasso: float = 1.0  # multiples of the usual threshold
    binary_lasso: float = 1.0
    weight_decay: float = 1.0  # multiples of the optimiser's
    gate_decay: float = 0.0
    gate_start: float = 1.0
    gate_speed: float = 0.0  # a multiple of the learning rate


@dataclass(frozen=True)
class Architecture:
    """A candidate's hidden layer widths, and its regularization."""

    widths: tuple[int, ...]
    regularization: Regularization = Regularization()


def even_widths(n_hidden: int, n_layers: int) -> tuple[int, ...]:
    """Divide the hidden nodes evenly among layers; the first get any remainder."""
    return tuple((n_hidden + n_layers - 1 - i) // n_layers for i in range(n_layers))


class Stack(torch.nn.Module):
    """Independent candidate networks, each in several copies, in shared tensors.

    It maps features to outputs of shape (n_rows, n_copies, n_candidates, n_outputs).

    A layer's weight has a row for each node: copy after copy, and within a copy the
    hidden nodes and then the outputs of the candidates that end there. A mask cuts
    the links between candidates, so each trains as it would alone. Candidates come
    in order of depth. ``start`` holds each copy's best constant output.

    Buffers hold a moving average of the weights, and each candidate's best average.
    """

    def __init__(
        self,
        encoding: Encoding,
        architectures: Sequence[Architecture],
        start: np.ndarray,
        seed: int,
    ) -> None:
        super().__init__()
        self.n_copies, self.n_outputs = start.shape
        self.depths = np.array([len(each.widths) for each in architectures])
        self.n_candidates = len(architectures)
        self.weights = torch.nn.ParameterList()
        self.biases = torch.nn.ParameterList()
        self.owners: list[np.ndarray] = []  # the candidate of each node of a copy
        self.n_hidden: list[int] = []
        rng = np.random.default_rng(seed)
        for depth in range(self.depths.max() + 1):
            widths = [
                each.widths[depth] if depth < len(each.widths) else 0
                for each in architectures
            ]
            self._add_layer(widths, encoding, rng)
        gain = np.where(self.depths == 0, _LINEAR_GAIN, 1.0)
        self._add_buffer("gain", gain[:, None, None])
        self._add_buffer("start", start[:, None, :, None])
        self._add_regularization([a.regularization for a in architectures], encoding)
        for index, tensor in enumerate(self.flat):
            self.register_buffer(f"average{index}", tensor.detach().clone(), False)
            self.register_buffer(f"best{index}", tensor.detach().clone())
        self.register_buffer(
            "best_epochs", torch.zeros(self.n_candidates, dtype=torch.long)
        )

    def _add_layer(
        self, widths: list[int], encoding: Encoding, rng: np.random.Generator
    ) -> None:
        """Create and initialise the next layer of all candidates.

        ``widths`` has each candidate's number of hidden nodes in this layer. A
        candidate with no hidden layers left gets its output nodes here.
        """
        depth = len(self.owners)
        hidden = np.arange(self.n_candidates).repeat(widths)
        owners = np.append(
            hidden, np.flatnonzero(self.depths == depth).repeat(self.n_outputs)
        )
        if depth:
            links = owners[:, None] == self.owners[-1][: self.n_hidden[-1]]
            self._add_buffer(f"mask{depth}", links)
        else:
            links = np.tile(~encoding.is_ramp, (len(owners), 1))
        bound = 1 / np.sqrt(links.sum(axis=1))
        # Small output weights start every candidate near the best constant.
        bound[len(hidden) :] *= 0.1 if depth else 0.0
        weight = rng.uniform(-1, 1, links.shape) * bound[:, None] * links
        bias = rng.uniform(0, 1, len(owners)) * bound
        bias[len(hidden) :] = 0
        # The copies start alike, so that their held-out losses represent the last copy.
        self.weights.append(_tensor(np.tile(weight, (self.n_copies, 1))))
        self.biases.append(_tensor(np.tile(bias, self.n_copies)))
        self.owners.append(owners)
        self.n_hidden.append(len(hidden))

    def _add_regularization(
        self, settings: list[Regularization], encoding: Encoding
    ) -> None:
        """Create the gates, and the buffers that ``shrink`` and ``decay`` read."""

        def by_row(name: str, owners: np.ndarray) -> np.ndarray:
            values = np.array([getattr(each, name) for each in settings])
            return np.tile(values[owners], self.n_copies)[:, None]

        first = self.owners[0]
        of_binary = by_row("binary_lasso", first) * encoding.shrinks
        shrinkage = np.where(encoding.is_ramp, by_row("ramp_lasso", first), of_binary)
        self._add_buffer("shrinkage", shrinkage)
        self.shrinks = bool(shrinkage.any())

        # A gate is ``gate_start`` plus ``gate_speed`` times its parameter.
        candidates = np.arange(self.n_candidates)
        speed = by_row("gate_speed", candidates)
        self.has_gates = bool(speed.any())
        self.gates = torch.nn.Parameter(torch.zeros(len(speed), encoding.n_features))
        self._add_buffer("gate_start", by_row("gate_start", candidates))
        self._add_buffer("gate_speed", speed)
        self._add_buffer("gate_decay", by_row("gate_decay", candidates))
        rows = np.add.outer(np.arange(self.n_copies) * self.n_candidates, first)
        self.register_buffer("gate_rows", torch.tensor(rows.ravel()), persistent=False)
        for depth, owners in enumerate(self.owners):
            self._add_buffer(f"extra_decay{depth}", by_row("weight_decay", owners) - 1)

    def _add_buffer(self, name: str, values: np.ndarray) -> None:
        """Register a constant float32 tensor that is left out of ``state_dict``."""
        self.register_buffer(name, _tensor(values), persistent=False)

    @cached_property
    def flat(self) -> list[torch.Tensor]:
        """Each layer's weight and bias, in order, and then the gates."""
        pairs = zip(self.weights, self.biases, strict=True)
        return [*(tensor for pair in pairs for tensor in pair), self.gates]

    def stored(self, kind: str) -> list[torch.Tensor]:
        """Return the "average" or the "best" of each tensor in ``flat``."""
        return [getattr(self, f"{kind}{index}") for index in range(len(self.flat))]

    def forward(
        self, X: torch.Tensor, parameters: Sequence[torch.Tensor] | None = None
    ) -> torch.Tensor:
        parameters, outputs = parameters or self.flat, []
        hidden = X.T
        for depth, n_hidden in enumerate(self.n_hidden):
            weight, bias = parameters[2 * depth : 2 * depth + 2]
            shape = self.n_copies, len(self.owners[depth]), -1
            if depth:
                weight = weight.view(shape) * getattr(self, f"mask{depth}")
                nodes = torch.baddbmm(bias.view(shape), weight, hidden)
            else:
                weight = self._gated(parameters)
                nodes = torch.addmm(bias[:, None], weight, hidden).view(shape)
            if 0 < n_hidden < shape[1]:
                nodes, ends = nodes.split([n_hidden, shape[1] - n_hidden], dim=1)
                outputs.append(ends)
            if n_hidden:
                hidden = nodes.relu()
        ends = torch.cat([*outputs, nodes], dim=1) if outputs else nodes
        ends = ends.view(self.n_copies, self.n_candidates, self.n_outputs, -1)
        return torch.addcmul(self.start, ends, self.gain).permute(3, 0, 1, 2)

    def _gated(self, parameters: Sequence[torch.Tensor]) -> torch.Tensor:
        """Return the first layer's weights times their gates."""
        if not self.has_gates:
            return parameters[0]
        gates = torch.addcmul(self.gate_start, self.gate_speed, parameters[-1])
        return parameters[0] * gates.index_select(0, self.gate_rows)

    @torch.no_grad()
    def decay(self, amount: float) -> None:
        """Decay gates and weights, where the optimiser's own decay was ``amount``."""
        if self.has_gates and self.gates.requires_grad:
            closed = -self.gate_start / self.gate_speed.clamp(min=1)
            self.gates.lerp_(closed, 1 - torch.exp(-amount * self.gate_decay))
        for depth, weight in enumerate(self.weights):
            if self.has_gates and weight.requires_grad:
                weight.mul_(torch.exp(-amount * getattr(self, f"extra_decay{depth}")))

    @torch.no_grad()
    def shrink(self, amount: float) -> None:
        """Soft-threshold the first layer's weights of ramps and binary features.

        This is the proximal step of the lasso. The threshold is ``amount`` times each
        weight's ``shrinkage``.
        """
        weight = self.flat[0]
        if self.shrinks and weight.requires_grad:
            bound = self.shrinkage * amount
            weight.sub_(weight.clamp(-bound, bound))

    @torch.no_grad()
    def average(self, share: float) -> None:
        """Move the moving averages a fraction ``share`` towards the current weights."""
        for average, tensor in zip(self.stored("average"), self.flat, strict=True):
            average.lerp_(tensor, share)

    def keep(self, improved: np.ndarray, epoch: int) -> None:
        """Save the averaged weights as the best, for the candidates in ``improved``."""
        device = self.best_epochs.device
        self.best_epochs.masked_fill_(torch.from_numpy(improved).to(device), epoch)
        pairs = zip(self.stored("best"), self.stored("average"), strict=True)
        owners = [*self.owners, np.arange(self.n_candidates)]  # the last, of the gates
        for index, (best, average) in enumerate(pairs):
            own = np.tile(improved[owners[index // 2]], self.n_copies)
            # Not index_copy_, which mps lacks before torch 2.8.
            rows = torch.from_numpy(own).to(device).view(-1, *[1] * (best.ndim - 1))
            best.copy_(torch.where(rows, average, best))

    def extract(self, candidate: int) -> tuple[Graph, np.ndarray, np.ndarray]:
        """Return the last copy of a candidate, with its best weights, in numpy.

        The result is the graph of its hidden nodes, and the weight and bias of the
        output layer, which reads that graph's outputs.
        """
        arrays = [_array(tensor) for tensor in self.stored("best")]
        arrays[0] = _array(self._gated(self.stored("best")))
        n_features = arrays[0].shape[1]
        graph = Graph(n_features, [], list(range(n_features)))
        read = np.arange(n_features)
        for depth in range(self.depths[candidate] + 1):
            own = np.flatnonzero(self.owners[depth] == candidate)
            rows = own - len(self.owners[depth])
            weight = arrays[2 * depth][np.ix_(rows, read)].T
            bias, read = arrays[2 * depth + 1][rows], own
            if depth < self.depths[candidate]:
                graph = graph.add(graph.reading(graph.outputs, weight, bias), relu=True)
        gain = self.gain[candidate].item()
        return graph, gain * weight, gain * bias + _array(self.start)[-1].ravel()


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().numpy().astype(float)
