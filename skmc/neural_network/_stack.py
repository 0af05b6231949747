"""Networks of several sizes, side by side in one module."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch

from skmc.neural_network._devices import Scaling
from skmc.neural_network._graph import Affine, Graph


def layer_widths(n_hidden: int, n_layers: int) -> list[int]:
    """Share the hidden nodes among the layers, the first ones getting any rest."""
    return [(n_hidden + n_layers - 1 - layer) // n_layers for layer in range(n_layers)]


class Stack(torch.nn.Module):
    """Maps rows to outputs of shape (n_rows, n_candidates, n_outputs).

    Each layer is one matrix. A mask cuts the links between candidates, so each
    trains as it would alone. A candidate needs a node in every layer.
    """

    def __init__(
        self,
        n_inputs: int,
        n_hidden: Sequence[int],
        n_layers: int,
        start: np.ndarray,
        seed: int,
    ) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        widths = np.array(
            [[*layer_widths(n, n_layers), len(start)] for n in n_hidden]
        ).T
        self.owners = [np.arange(len(n_hidden)).repeat(width) for width in widths]
        self.shape = len(n_hidden), len(start)
        weights, biases = [], []
        for depth, owners in enumerate(self.owners):
            mask = (
                self.owners[depth - 1][:, None] == owners
                if depth
                else np.ones((n_inputs, len(owners)))
            )
            self.register_buffer(f"mask{depth}", _tensor(mask) if depth else None)
            is_last = depth == n_layers
            # Small output weights start every candidate near the best constant.
            reach = (0.1 if is_last else 1.0) / np.sqrt(mask.sum(axis=0))
            weights.append(_tensor(rng.uniform(-1, 1, mask.shape) * reach * mask))
            biases.append(
                _tensor(
                    np.tile(start, len(n_hidden))
                    if is_last
                    else rng.uniform(0, 1, len(owners)) * reach
                )
            )
        self.weights, self.biases = (
            torch.nn.ParameterList(weights),
            torch.nn.ParameterList(biases),
        )

    def forward(
        self, X: torch.Tensor, parameters: Sequence[torch.Tensor] | None = None
    ) -> torch.Tensor:
        parameters = parameters or self.flat
        for depth in range(len(self.owners)):
            weight, bias = parameters[2 * depth : 2 * depth + 2]
            if depth:
                X, weight = X.relu_(), weight * getattr(self, f"mask{depth}")
            X = torch.addmm(bias, X, weight)
        return X.view(-1, *self.shape)

    def backpropagate(
        self, X: torch.Tensor, loss_of: Callable[[torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        """Set each parameter's gradient, and return the loss.

        For layers this small, autograd's bookkeeping costs as much as the arithmetic,
        so it gets only the loss. Masked weights start at zero and get no gradient.
        """
        layers, inputs = list(zip(self.flat[::2], self.flat[1::2], strict=True)), [X]
        with torch.no_grad():
            for weight, bias in layers[:-1]:
                inputs.append(torch.addmm(bias, inputs[-1], weight).relu_())
            outputs = torch.addmm(layers[-1][1], inputs[-1], layers[-1][0])
        loss = loss_of(outputs.requires_grad_().view(-1, *self.shape))
        (gradient,) = torch.autograd.grad(loss, outputs)
        with torch.no_grad():
            for depth, (weight, bias) in reversed(list(enumerate(layers))):
                weight.grad, bias.grad = inputs[depth].T @ gradient, gradient.sum(dim=0)
                if depth:
                    weight.grad *= getattr(self, f"mask{depth}")
                    gradient = (gradient @ weight.T).mul_(inputs[depth].sign_())
        return loss.detach()

    @cached_property
    def flat(self) -> list[torch.Tensor]:
        """Each layer's weight and bias, in order."""
        return [
            tensor
            for pair in zip(self.weights, self.biases, strict=True)
            for tensor in pair
        ]

    def extract(
        self, parameters: Sequence[torch.Tensor], candidate: int, scaling: Scaling
    ) -> tuple[Graph, Affine]:
        """Return a candidate's hidden nodes, on unscaled rows, and its output."""
        arrays = [tensor.detach().cpu().numpy().astype(float) for tensor in parameters]
        own = [owners == candidate for owners in self.owners]
        weight = arrays[0][:, own[0]] / scaling.spread[:, None]
        graph, function = (
            Graph(len(weight), [], []),
            Affine(weight, arrays[1][own[0]] - scaling.centre @ weight),
        )
        for depth in range(1, len(own)):
            graph = graph.add(function, relu=True)
            weight = arrays[2 * depth][np.ix_(own[depth - 1], own[depth])]
            function = graph.reading(
                graph.outputs, weight, arrays[2 * depth + 1][own[depth]]
            )
        return graph, function


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)
