"""A fitted network as the paper defines it: a graph of ReLU and affine nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from skmc._versions import Record
from skmc.neural_network._devices import dense_blocks
from skmc.neural_network._encoding import Encoder, Encoding


@dataclass(frozen=True, eq=False)
class Layer(Record, tag="layer", in_files=True):
    """A layer of nodes, each of which reads every input and every earlier node."""

    weight: np.ndarray  # (n_inputs + n_earlier_nodes, n_nodes)
    bias: np.ndarray
    relu: bool


@dataclass(frozen=True, eq=False)
class Affine:
    """An affine function of a graph's values, not yet added to the graph as nodes."""

    weight: np.ndarray  # (at most n_values, n_outputs)
    bias: np.ndarray

    def scaled(self, factor: float, shift: float = 0.0) -> "Affine":
        """Return the function ``factor * self + shift``."""
        return Affine(self.weight * factor, self.bias * factor + shift)

    def over(self, n_values: int) -> np.ndarray:
        """Return the weights padded with zero rows, to shape (n_values, n_outputs)."""
        return np.pad(self.weight, ((0, n_values - len(self.weight)), (0, 0)))

    def plus(self, other: "Affine", factor: float) -> "Affine":
        """Return the function ``self + factor * other``."""
        n_values = max(len(self.weight), len(other.weight))
        return Affine(
            self.over(n_values) + factor * other.over(n_values),
            self.bias + factor * other.bias,
        )


@dataclass(frozen=True, eq=False)
class Graph(Record, tag="graph", in_files=True):
    """An immutable feed-forward network, in which a node may read any earlier value.

    The values are numbered: the inputs first, and then the nodes layer by layer.
    ``outputs`` lists the numbers of the values that the network returns.
    """

    n_inputs: int
    layers: list[Layer]
    outputs: list[int]

    @property
    def n_nodes(self) -> int:
        return sum(len(layer.bias) for layer in self.layers)

    @property
    def n_values(self) -> int:
        return self.n_inputs + self.n_nodes

    def add(self, function: Affine, relu: bool) -> "Graph":
        """Return the graph with ``function`` appended as its new output layer."""
        layer = Layer(function.over(self.n_values), function.bias, relu)
        outputs = list(range(self.n_values, self.n_values + len(layer.bias)))
        return Graph(self.n_inputs, [*self.layers, layer], outputs)

    def reading(
        self, values: list[int], weight: np.ndarray, bias: np.ndarray
    ) -> Affine:
        """Return ``v @ weight + bias`` as an ``Affine``, for the listed values v."""
        full = np.zeros((self.n_values, len(bias)))
        np.add.at(full, values, weight)
        return Affine(full, bias)

    def output(self, index: int = 0) -> Affine:
        """Return one of the graph's outputs as an ``Affine``."""
        return self.reading([self.outputs[index]], np.ones((1, 1)), np.zeros(1))

    def clipped(self, z: Affine, low: float, high: float) -> "Graph":
        """Return the graph with new nodes whose output is z clipped to [low, high].

        That is low + ReLU(z − ReLU(z − high) − low). An infinite bound needs no node.
        """
        graph = self
        if high < np.inf:
            graph = graph.add(z.scaled(1, -high), relu=True)
            z = z.plus(graph.output(), -1)
        if low == -np.inf:
            return graph.add(z, relu=False)
        graph = graph.add(z.scaled(1, -low), relu=True)
        return graph.add(graph.output().scaled(1, low), relu=False) if low else graph

    def bounded(self, z: Affine) -> "Graph":
        """Add three nodes, ReLU(z + 1) − ReLU(z − 1) − 1, which clip z to [-1, 1]."""
        pair = self.add(
            Affine(np.tile(z.weight, 2), z.bias + np.array([1, -1])), relu=True
        )
        return pair.add(
            pair.output(0).plus(pair.output(1), -1).scaled(1, -1), relu=False
        )

    def feeding(self, other: "Graph", inputs: list[int]) -> "Graph":
        """Return the graph with the network ``other`` appended, to give its outputs.

        ``inputs`` numbers the values of this graph that ``other`` reads as its inputs.
        """
        graph, values = self, list(inputs)
        for layer in other.layers:
            graph = graph.add(
                graph.reading(values, layer.weight, layer.bias), layer.relu
            )
            values += graph.outputs
        return Graph(
            self.n_inputs, graph.layers, [values[value] for value in other.outputs]
        )

    def times(self, factor: float, shift: float) -> "Graph":
        """Return the graph with its last layer's z replaced by factor · z + shift."""
        *rest, last = self.layers
        last = Layer(last.weight * factor, last.bias * factor + shift, last.relu)
        return Graph(self.n_inputs, [*rest, last], self.outputs)

    def unscaled(self, centre: np.ndarray, scale: np.ndarray) -> "Graph":
        """Fold a standardisation of the inputs into the weights and biases.

        The result gives on x what this graph gives on (x − centre) / scale.
        """
        layers = []
        for layer in self.layers:
            weight = layer.weight.copy()
            weight[: self.n_inputs] /= scale[:, None]
            bias = layer.bias - centre @ weight[: self.n_inputs]
            layers.append(Layer(weight, bias, layer.relu))
        return Graph(self.n_inputs, layers, self.outputs)

    def evaluate(
        self,
        encoding: Encoding,
        X: Any,
        device: torch.device,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the outputs, of shape (n_rows, n_outputs), in float64."""
        module = EncodedModule(encoding, self).to(device)
        with torch.no_grad():
            blocks = dense_blocks(X, rows, self.n_values, device)
            return np.concatenate([module(block).cpu().numpy() for block in blocks])

    def as_plain(self, encoding: Encoding) -> dict[str, Any]:
        """Return the encoding and the graph as the dict of nodes of ``to_graph``."""
        knots, matrix, offsets = encoding.as_nodes()
        nodes = [
            {"inputs": [source], "weights": [1.0], "bias": -knot, "relu": True}
            for source, knot in knots
        ]
        for layer in self.layers:
            of_features, of_nodes = np.split(layer.weight, [self.n_inputs])
            weight = np.vstack([matrix @ of_features, of_nodes])
            bias = layer.bias + offsets @ of_features
            nodes += [
                {
                    "inputs": np.flatnonzero(w).tolist(),
                    "weights": w[w != 0].tolist(),
                    "bias": b,
                    "relu": layer.relu,
                }
                for w, b in zip(weight.T, bias.tolist(), strict=True)
            ]
        shift = matrix.shape[0] - self.n_inputs
        return {
            "n_inputs": encoding.n_inputs,
            "n_encoding_nodes": len(knots),
            "nodes": nodes,
            "outputs": [value + shift for value in self.outputs],
        }


class GraphModule(torch.nn.Module):
    """A ``Graph`` as a torch module."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        # Rounding depends on the layout in memory, which a saved file does not keep.
        self.weights = torch.nn.ParameterList(
            torch.tensor(layer.weight).contiguous() for layer in graph.layers
        )
        self.biases = torch.nn.ParameterList(
            torch.tensor(layer.bias) for layer in graph.layers
        )
        self.relu = [layer.relu for layer in graph.layers]
        starts = np.cumsum(
            [0, graph.n_inputs, *(len(layer.bias) for layer in graph.layers)]
        )
        parts = np.searchsorted(starts, graph.outputs, side="right") - 1
        self.outputs = list(
            zip(parts.tolist(), (graph.outputs - starts[parts]).tolist(), strict=True)
        )

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        values = [X.double()]
        for weight, bias, relu in zip(
            self.weights, self.biases, self.relu, strict=True
        ):
            nodes = bias
            for part, block in zip(
                values, weight.split([v.shape[1] for v in values]), strict=True
            ):
                nodes = torch.addmm(nodes, part, block)
            values.append(nodes.relu_() if relu else nodes)
        return torch.stack(
            [values[part][:, node] for part, node in self.outputs], dim=1
        )


class EncodedModule(GraphModule):
    """A torch module that applies an ``Encoding`` to raw inputs, then a ``Graph``."""

    def __init__(self, encoding: Encoding, graph: Graph) -> None:
        super().__init__(graph)
        self.encoder = Encoder(encoding)
        self.n_values = graph.n_values

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        return super().forward(self.encoder(X))
