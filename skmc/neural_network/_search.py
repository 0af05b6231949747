"""The search for the network with the least loss + αn/k."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy import sparse

from skmc.neural_network._auditor import find_auditor
from skmc.neural_network._devices import prediction_device
from skmc.neural_network._graph import Affine, Graph
from skmc.neural_network._heads import Head
from skmc.neural_network._training import Problem, Trainer

_FIRST_WIDTHS = (2, 4, 8, 16, 32, 64, 128)
_MAX_GROWTHS = 30
_MAX_CLASSES_AUDITED = 5


@dataclass(frozen=True, eq=False)
class Candidate:
    """A finished network, and its loss on the held-out rows."""

    graph: Graph
    loss: float
    epochs: int
    growths: int = 0


def winner(candidates: Sequence[Candidate], price: float) -> Candidate:
    """Return the least loss + price · n; the smaller network if two tie."""
    return min(
        candidates, key=lambda c: (c.loss + price * c.graph.n_nodes, c.graph.n_nodes)
    )


def compose(
    graph: Graph, auditor: Graph, output: int, step: float, head: Head
) -> Graph:
    """Return f + step · c(x, f(x)) as one network, as in Lemma 3.2."""
    joined = graph.feeding(auditor, [*range(graph.n_inputs), graph.outputs[output]])
    finished = head.finish(joined, graph.output(output).plus(joined.output(), step))
    outputs = [*graph.outputs[:output], *finished.outputs, *graph.outputs[output + 1 :]]
    return Graph(graph.n_inputs, finished.layers, outputs)


@dataclass
class SizeSearch:
    """Collects candidates. ``price`` is α/k, the cost of one node."""

    X: Any
    y: np.ndarray
    weight: np.ndarray
    rows: list[np.ndarray]  # to train on, and to stop and choose on
    head: Head
    price: float
    device: torch.device
    rng: np.random.Generator
    candidates: list[Candidate] = field(default_factory=list)
    history: Any = None

    def try_sizes(
        self, sizes: Sequence[int] | None, n_layers: int, trainer: Trainer
    ) -> None:
        """Train these sizes or, for None, larger ones while the largest wins."""
        problem = Problem.of(
            self.X, self.y, self.weight, self.rows, self.head, self.device
        )
        if sizes is not None:
            self._train(
                problem, [n - self.head.n_nodes for n in sizes], n_layers, trainer
            )
            return
        self._train(problem, [0], n_layers, trainer)
        # Remark 3.4: past this size, the penalty alone exceeds the constant's loss.
        most = math.floor(self.candidates[0].loss / self.price) - self.head.n_nodes
        widths = [width * n_layers for width in _FIRST_WIDTHS]
        while widths := [width for width in widths if width <= most]:
            self._train(problem, widths, n_layers, trainer)
            if winner(self.candidates, self.price) is not self.candidates[-1]:
                break
            widths = [2 * widths[-1], 4 * widths[-1]]

    def _train(
        self, problem: Problem, widths: list[int], n_layers: int, trainer: Trainer
    ) -> None:
        if 0 in widths:
            empty = Graph(self.X.shape[1], [], [])
            constant = Affine(np.zeros((0, len(problem.start))), problem.start)
            self._add(self.head.finish(empty, constant), epochs=0)
        if widths := [width for width in widths if width]:
            trained, self.history = trainer.train(
                problem, widths, n_layers, self._seed()
            )
            for each in trained:
                self._add(self.head.finish(each.hidden, each.output), each.epochs)

    def grow(self, auditor_size: int) -> None:
        """Make an auditor part of the winner, again and again while that pays."""
        for _ in range(_MAX_GROWTHS):
            best = winner(self.candidates, self.price)
            outputs = best.graph.evaluate(self.X, prediction_device(self.device))
            residuals = (self.y - self.head.mean(outputs))[self.rows[0]]
            for output in np.argsort(-np.square(residuals).sum(axis=0))[
                :_MAX_CLASSES_AUDITED
            ]:
                grown = self._grown(best.graph, outputs, output, auditor_size)
                self._add(grown, best.epochs, best.growths + 1)
                if winner(self.candidates, self.price) is not best:
                    break
            else:
                return

    def _grown(
        self, graph: Graph, outputs: np.ndarray, output: int, auditor_size: int
    ) -> Graph:
        parts = [self.X, outputs[:, [output]]]
        inputs = (
            sparse.hstack(parts, "csr") if sparse.issparse(self.X) else np.hstack(parts)
        )
        residual = (self.y - self.head.mean(outputs))[:, output]
        auditor = find_auditor(
            inputs,
            residual,
            self.weight,
            self.rows,
            auditor_size,
            self.device,
            self._seed(),
        )
        train = self.rows[0]
        values = auditor.evaluate(inputs, prediction_device(self.device), train)
        beta = np.average(values[:, 0] * residual[train], weights=self.weight[train])
        direction = values * (np.arange(outputs.shape[1]) == output)

        def loss(step: float) -> float:
            return self._loss(outputs[train] + step * direction, train)

        # The theorem's step suits an auditor that is ±1 everywhere. A smaller one
        # can go further, and the theorem's own step is among those tried.
        steps = (self.head.step or 0.0) * beta * np.sqrt(2) ** np.arange(20)
        return compose(graph, auditor, output, min(steps, key=loss), self.head)

    def _add(self, graph: Graph, epochs: int, growths: int = 0) -> None:
        outputs = graph.evaluate(self.X, prediction_device(self.device), self.rows[1])
        loss = self._loss(outputs, self.rows[1])
        if not math.isfinite(loss):
            raise ValueError(
                "The held-out loss is NaN or infinite. Lower learning_rate, or look "
                "for extreme values in X."
            )
        self.candidates.append(Candidate(graph, loss, epochs, growths))

    def _loss(self, outputs: np.ndarray, rows: np.ndarray) -> float:
        return float(
            np.average(
                self.head.row_losses(self.y[rows], outputs), weights=self.weight[rows]
            )
        )

    def _seed(self) -> int:
        return int(self.rng.integers(2**31))
