"""Improve a trained network: add an auditor (Lemma 3.2), or correct its intercept."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skmc.neural_network._auditor import find_auditor
from skmc.neural_network._devices import prediction_device
from skmc.neural_network._encoding import Encoding, standard_encoding
from skmc.neural_network._graph import Graph
from skmc.neural_network._heads import Head
from skmc.neural_network._loss_heads import LossHead
from skmc.neural_network._training import Problem

# The held-out rows also chose the auditor and its epoch, so a small gain is luck.
_MIN_Z_SCORE = 2.5
# As in a repair, an intercept is not corrected at more than this share of the loss.
_MAX_HARM = 0.01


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
    changed = graph.output(output).plus(joined.output(), step)
    finished = head.part(output).finish(joined, changed)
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
        problem.X, outputs, problem.encoding, problem.folds.learned_from
    )
    residual, _ = _newton_terms(problem, np.arange(len(outputs)), outputs)
    residual = residual[:, [output]]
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


def _newton_terms(
    problem: Problem, rows: np.ndarray, outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the loss's negative gradient and Hessian at the outputs of these rows.

    Under the theorem they are the residual, and the largest Hessian that it can have.
    """
    head, y, mean = problem.head, problem.y[rows], problem.head.mean(outputs)
    if head.step is not None:
        return y - mean, np.full_like(y, 1 / head.step)
    objective = head.objective.adapted_to(y.T, mean.T, problem.weight[rows])
    residual, hessian = objective.newton(y.T, mean.T)
    return residual.T, hessian.T


def _step_size(problem: Problem, held_out: np.ndarray, direction: np.ndarray) -> float:
    """Return the multiple of an auditor's values that minimises the held-out loss.

    ``direction`` holds those values, and has the shape of the outputs ``held_out``.
    Return 0 if its correlation with the residuals is not significant.
    """
    rows = problem.folds.held_out
    residual, hessian = _newton_terms(problem, rows, held_out)
    products = (direction * residual).sum(axis=1, keepdims=True)
    beta = np.average(products[:, 0], weights=problem.weight[rows])
    error = np.sqrt(problem.folds.covariance(products, problem.weight).item())
    if not beta > _MIN_Z_SCORE * error:
        return 0.0
    # The theorem's step suits an auditor that is ±1 everywhere. A smaller one can go
    # further, and the theorem's own step is among those tried.
    least = beta / np.average(hessian[:, 0], weights=problem.weight[rows])
    steps = least * np.sqrt(2) ** np.arange(20)
    return min(steps, key=lambda s: problem.held_out_loss(held_out + s * direction))


def with_intercept_corrected(
    problem: Problem, graph: Graph, held_out: np.ndarray
) -> tuple[Graph, np.ndarray]:
    """Move the intercept, so that the total is that of y, or a quantile covers y.

    Training stops early, and a Gamma loss does not match totals even at its minimum.
    Return the network, which has as many nodes as before, and its held-out outputs.
    """
    head, folds = problem.head, problem.folds
    if not isinstance(head, LossHead):
        return graph, held_out
    hidden, output = head.unfinished(graph)
    unclipped, device = (
        hidden.add(output, relu=False),
        prediction_device(problem.device),
    )
    outputs = unclipped.evaluate(problem.encoding, problem.X, device)

    def shift_on(rows: np.ndarray, values: np.ndarray) -> float:
        return head.shift(problem.y[rows], values, problem.weight[rows])

    if folds.is_given or not head.shifts_on_held_out:
        shift = shift_on(folds.learned_from, outputs[folds.learned_from])
    else:
        shift = shift_on(folds.held_out, held_out)
        if folds.refits:
            # The network trained on all rows alike, so it shows by how much the
            # held-out ones differ from the rest by chance.
            shift += shift_on(folds.rows, outputs[folds.rows])
            shift -= shift_on(folds.held_out, outputs[folds.held_out])
    loss = problem.held_out_loss(held_out)
    if problem.held_out_loss(held_out + shift) > (1 + _MAX_HARM) * loss:
        return graph, held_out
    return head.finish(hidden, output.scaled(1, shift)), held_out + shift
