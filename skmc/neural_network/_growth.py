"""Find an auditor of a network, and make it part of that network (Lemma 3.2)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skmc.neural_network._auditor import find_auditor
from skmc.neural_network._devices import prediction_device
from skmc.neural_network._encoding import Encoding, standard_encoding
from skmc.neural_network._graph import Graph
from skmc.neural_network._heads import Head
from skmc.neural_network._training import Problem

# The held-out rows also chose the auditor and its epoch, so a small gain is luck.
_MIN_Z_SCORE = 2.5


def auditor_inputs(
    X: Any, outputs: np.ndarray, encoding: Encoding, rows: np.ndarray
) -> tuple[Any, Encoding]:
    """Return the input matrix of an auditor c(x, f(x)), and its encoding.

    The matrix is X with the network's ``outputs`` appended as columns. Those are
    standardised on ``rows``.
    """
    parts = [X, sparse.csr_array(outputs) if sparse.issparse(X) else outputs]
    both = sparse.hstack(parts, "csr") if sparse.issparse(X) else np.hstack(parts)
    return both, encoding.plus(standard_encoding(outputs, rows), encoding.n_inputs)


def compose(
    graph: Graph, auditor: Graph, output: int, step: float, head: Head
) -> Graph:
    """Return f + step · c(x, f(x)) as one network, for f ``graph`` and c ``auditor``.

    Only the output at index ``output`` changes. It is clipped to the head's bounds.
    """
    joined = graph.feeding(auditor, [*range(graph.n_inputs), *graph.outputs])
    finished = head.finish(joined, graph.output(output).plus(joined.output(), step))
    outputs = [*graph.outputs[:output], *finished.outputs, *graph.outputs[output + 1 :]]
    return Graph(graph.n_inputs, finished.layers, outputs)


def grown(
    problem: Problem,
    graph: Graph,
    held_out: np.ndarray,
    output: int,
    auditor_size: int,
    seed: int,
) -> tuple[Graph, np.ndarray]:
    """Train an auditor on one output's residuals, and add it to the network.

    ``held_out`` has the network's outputs on the held-out rows, of shape (n_held_out,
    n_outputs). Return the larger network, and its outputs on those rows.
    """
    device = prediction_device(problem.device)
    outputs = graph.evaluate(problem.encoding, problem.X, device)
    # The network may have trained on the held-out rows, and would look too good there.
    outputs[problem.folds.held_out] = held_out
    X, encoding = auditor_inputs(
        problem.X, outputs, problem.encoding, problem.folds.rows
    )
    residual = (problem.y - problem.head.mean(outputs))[:, [output]]
    auditor, values = find_auditor(
        replace(problem, X=X, y=residual, encoding=encoding), auditor_size, seed
    )
    direction = values[:, None] * (np.arange(outputs.shape[1]) == output)
    step = _step_size(problem, held_out, direction)
    is_output = np.arange(encoding.n_features) >= graph.n_inputs
    auditor = auditor.unscaled(
        np.where(is_output, encoding.centre, 0), np.where(is_output, encoding.scale, 1)
    )
    composed = compose(graph, auditor, output, step, problem.head)
    return composed, held_out + step * direction


def _step_size(problem: Problem, held_out: np.ndarray, direction: np.ndarray) -> float:
    """Return the multiple of an auditor's values that minimises the held-out loss.

    ``direction`` holds those values, and has the shape of the outputs ``held_out``.
    Return 0 if its correlation with the residuals is not significant.
    """
    rows = problem.folds.held_out
    residual = problem.y[rows] - problem.head.mean(held_out)
    products = (direction * residual).sum(axis=1, keepdims=True)
    beta = np.average(products[:, 0], weights=problem.weight[rows])
    error = np.sqrt(problem.folds.covariance(products, problem.weight).item())
    if not beta > _MIN_Z_SCORE * error:
        return 0.0
    # The theorem's step suits an auditor that is ±1 everywhere. A smaller one can go
    # further, and the theorem's own step is among those tried.
    steps = (problem.head.step or 0.0) * beta * np.sqrt(2) ** np.arange(20)
    return min(steps, key=lambda s: problem.held_out_loss(held_out + s * direction))
