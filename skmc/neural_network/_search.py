"""The search for the network with the least loss + αn/k."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skmc._versions import Record
from skmc.neural_network._devices import prediction_device
from skmc.neural_network._graph import Affine, Graph
from skmc.neural_network._growth import grown, with_intercept_corrected
from skmc.neural_network._stack import Architecture, Regularization, even_widths
from skmc.neural_network._summary import Z
from skmc.neural_network._training import Problem, Trained, Trainer

_FIRST_SIZES = (0, 2, 4, 8, 16, 32, 64, 128)
_MAX_NODES_IN_ONE_LAYER = 16
# The strengths of the lasso on a linear model's ramps. The last removes them all.
_LINEAR_SHRINKAGES = (0.3, 1.0, 3.0, 1e6)
# No one strength suits all data. Weak is for an outcome that many columns settle almost
# exactly, and strong for one that hangs on a few thresholds among many useless columns.
_WEAK = Regularization(0.4, 0.4, 1.0, gate_decay=6.0, gate_start=1.0, gate_speed=3.0)
_MEDIUM = Regularization(1.0, 1.0, 1.0, gate_decay=24.0, gate_start=0.5, gate_speed=6.0)
_STRONG = Regularization(
    1.4, 1.4, 4.0, gate_decay=100.0, gate_start=0.3, gate_speed=12.0
)
# Sizes that the user lists share one strength, so that they differ in size alone.
_FOR_GIVEN_SIZES = replace(_WEAK, ramp_lasso=1.0, binary_lasso=1.0)
_N_SEEDS = 2
_GAIN_OF_SEEDS = 0.02  # about the share of the loss that averaging saves
_MAX_MEMBERS = 4
_MIN_ALPHA = 1e-8
_MAX_GROWTHS = 30
_MAX_CLASSES_AUDITED = 5


@dataclass(frozen=True, eq=False)
class Candidate(Record, tag="candidate", in_files=True):
    """A network on the size path, with its loss on the held-out rows.

    ``epochs`` is its best epoch, ``growths`` counts the auditors that were added to it,
    and ``members`` counts the trained networks that it averages.
    """

    graph: Graph
    loss: float
    epochs: int
    growths: int = 0
    members: int = 1
    history: Sequence[dict[str, Any]] = ()


def winner(candidates: Sequence[Candidate], price: float) -> int:
    """Return the index of the candidate with the least loss + price · n_nodes.

    Of two that tie, the smaller network wins.
    """
    ranks = [(c.loss + price * c.graph.n_nodes, c.graph.n_nodes) for c in candidates]
    return ranks.index(min(ranks))


@dataclass
class SizeSearch:
    """Trains, averages and grows networks, and collects them in ``candidates``.

    ``price`` is α/k, the penalty for one node. ``held_out`` has each candidate's
    outputs on the held-out rows, and ``trained`` the networks that may be averaged.
    """

    problem: Problem
    trainer: Trainer
    n_layers: int | str
    price: float
    rng: np.random.Generator
    candidates: list[Candidate] = field(default_factory=list)
    held_out: list[np.ndarray] = field(default_factory=list)
    trained: list[Trained] = field(default_factory=list)

    def larger_may_pay(self) -> bool:
        """Tell whether doubling the largest size is likely to lower loss + penalty.

        The largest size must be the winner. A doubling is expected to gain half of the
        last gain in loss, after one standard error is subtracted from that.
        """
        last = len(self.candidates) - 1
        if last == 0 or winner(self.candidates, self.price) != last:
            return False
        smaller, larger = self.candidates[-2:]
        variance = [1, -1] @ self.loss_covariance()[-2:, -2:] @ [1, -1]
        expected = (smaller.loss - larger.loss - np.sqrt(max(variance, 0))) / 2
        negligible = self.trainer.relative_tol * larger.loss
        return expected > max(self.price * larger.graph.n_nodes, negligible)

    def try_sizes(self, sizes: Sequence[int]) -> None:
        """Train a candidate of each size. A size counts hidden and output nodes."""
        hidden = [n - self.problem.head.n_nodes for n in sizes]
        self._train(hidden, _FOR_GIVEN_SIZES)

    def try_first_sizes(self) -> None:
        """Train the default sizes, except those whose penalty is too large to win."""
        depth = 1 if isinstance(self.n_layers, str) else self.n_layers
        self._train([n * depth for n in _FIRST_SIZES if n * depth <= self._max_hidden])

    def try_larger_sizes(self) -> None:
        """Keep doubling the number of hidden nodes while ``larger_may_pay``."""
        while self.larger_may_pay():
            n_hidden = 2 * self.trained[-1].hidden.n_nodes
            if not 0 < n_hidden <= min(self._max_hidden, len(self.problem.folds.rows)):
                break
            self._train([n_hidden])

    def try_other_seeds(self) -> None:
        """Train the best network twice more, if an average of the three may pay."""
        best = min(self.trained, key=lambda each: each.loss)
        n_hidden = best.hidden.n_nodes
        if n_hidden and _N_SEEDS * n_hidden * self.price < _GAIN_OF_SEEDS * best.loss:
            architectures = [best.architecture] * _N_SEEDS
            self.trained += self.trainer.train(
                self.problem, architectures, self.price, self._seed()
            )

    def try_averages(self) -> None:
        """Add the averages of the best two, three and four networks as candidates.

        An average is itself one network, with the hidden nodes of all its members.
        """
        ranked = sorted(self.trained, key=lambda each: each.loss)[:_MAX_MEMBERS]
        for n_members in range(2, len(ranked) + 1):
            members = ranked[:n_members]
            if sum(each.hidden.n_nodes for each in members) <= self._max_hidden:
                self._add_average(members)

    def grow(self, auditor_size: int) -> None:
        """Add auditors to the winning network, one by one, while the result wins."""
        for _ in range(_MAX_GROWTHS):
            index = winner(self.candidates, self.price)
            best = self.candidates[index]
            squares = np.square(self._residuals(index)).sum(axis=0)
            for output in np.argsort(-squares)[:_MAX_CLASSES_AUDITED]:
                graph, held_out = grown(
                    self.problem,
                    best.graph,
                    self.held_out[index],
                    output,
                    auditor_size,
                    self._seed(),
                )
                self._add(graph, held_out, best, best.growths + 1, best.members)
                if winner(self.candidates, self.price) != index:
                    break
            else:
                return

    def least_alpha(self, n_audited: float) -> float:
        """Return the least α whose γ an audit of ``n_audited`` rows can detect.

        An auditor of ±1 is measured on half of the rows, with the standard error of
        their mean residual, and γ is 1.96 standard errors. Without a theorem, the loss
        replaces the squared residual.
        """
        problem, index = self.problem, winner(self.candidates, 0.0)
        n_held_out = len(problem.folds.held_out)
        if gamma_at_one := problem.head.gamma(1.0):
            covariance = problem.folds.covariance(
                self._residuals(index), problem.weight
            )
            variance = n_held_out * covariance.diagonal().max() / gamma_at_one**2
        else:
            variance = self.candidates[index].loss
        return float(np.fmax(Z**2 * variance / (n_audited / 2), _MIN_ALPHA))

    def instability(self, index: int) -> float:
        """Return the mean absolute difference of two fits' held-out predictions.

        They are a candidate's kept copy and its fold copies or, if those are the same,
        two seeds of the best network. It is 0 if there is no second fit.
        """
        problem, rows = self.problem, self.problem.folds.held_out
        if problem.folds.n_copies > 1:
            graph, device = (
                self.candidates[index].graph,
                prediction_device(problem.device),
            )
            kept = graph.evaluate(problem.encoding, problem.X, device, rows)
            fits = [kept, self.held_out[index]]
        else:
            last = self.trained[-1].architecture
            fits = [t.held_out for t in self.trained if t.architecture == last]
        first, second = problem.head.mean(fits[0]), problem.head.mean(fits[-1])
        differences = np.average(abs(first - second), 0, problem.weight[rows])
        return float((differences / problem.head.gamma_units).max())

    def _residuals(self, index: int) -> np.ndarray:
        """Return a candidate's residuals on the held-out rows, in the units of γ."""
        y, head = self.problem.y[self.problem.folds.held_out], self.problem.head
        return (y - head.mean(self.held_out[index])) / head.gamma_units

    def loss_covariance(self) -> np.ndarray:
        """Return the covariance of the candidates' held-out losses."""
        problem = self.problem
        y = problem.y[problem.folds.held_out]
        losses = [problem.head.row_losses(y, outputs) for outputs in self.held_out]
        return problem.folds.covariance(np.column_stack(losses), problem.weight)

    @property
    def _max_hidden(self) -> float:
        """The largest number of hidden nodes that could win (Remark 3.4).

        Past this size, the penalty alone exceeds the loss of a constant prediction.
        """
        if not self.price:
            return math.inf
        return max(self._constant().loss / self.price - self.problem.head.n_nodes, 0)

    def _constant(self) -> Trained:
        """Return the best constant prediction, as a network with no hidden nodes."""
        problem, folds = self.problem, self.problem.folds
        outputs = problem.head.unstandardised(problem.constants)
        held_out = outputs[folds.fold[folds.fold >= 0]]
        return Trained(
            Graph(problem.encoding.n_features, [], []),
            np.zeros((0, problem.head.n_outputs)),
            outputs[-1],
            held_out,
            problem.held_out_loss(held_out),
        )

    def _train(self, sizes: list[int], strength: Regularization | None = None) -> None:
        """Train networks with these numbers of hidden nodes; keep the best of each."""
        architectures = [
            each for n in sizes for each in self._architectures(n, strength)
        ]
        trained = self.trainer.train(
            self.problem, architectures, self.price, self._seed()
        )
        for n_hidden in sizes:
            same_size = [self._constant()] if n_hidden == 0 else []
            same_size += [each for each in trained if each.hidden.n_nodes == n_hidden]
            best = min(same_size, key=lambda each: each.loss)
            self.trained += same_size if n_hidden else [best]
            self._add_average([best])

    def _architectures(
        self, n_hidden: int, strength: Regularization | None
    ) -> list[Architecture]:
        """Return the architectures to try. Without a ``strength``, the size sets it."""
        if n_hidden == 0:
            has_ramps = self.problem.encoding.is_ramp.any()
            shrinkages = _LINEAR_SHRINKAGES if has_ramps else [1.0]
            return [Architecture((), Regularization(each)) for each in shrinkages]
        n_layers = self.n_layers
        if isinstance(n_layers, str):
            n_layers = 2 if n_hidden > _MAX_NODES_IN_ONE_LAYER else 1
        widths = even_widths(n_hidden, n_layers)
        strengths = [strength] if strength else _strengths(n_hidden)
        return [Architecture(widths, each) for each in strengths]

    def _add_average(self, members: Sequence[Trained]) -> None:
        """Add a candidate that averages the outputs of one or more trained networks."""
        head, n_features = self.problem.head, self.problem.encoding.n_features
        graph = Graph(n_features, [], [])
        output = Affine(np.zeros((0, head.n_outputs)), np.zeros(head.n_outputs))
        for member in members:
            graph = graph.feeding(member.hidden, list(range(n_features)))
            own = graph.reading(graph.outputs, member.weight, member.bias)
            output = output.plus(own, 1 / len(members))
        held_out = np.mean([member.held_out for member in members], axis=0)
        self._add(head.finish(graph, output), held_out, members[0], 0, len(members))

    def _add(
        self,
        graph: Graph,
        held_out: np.ndarray,
        origin: Trained | Candidate,
        growths: int,
        members: int,
    ) -> None:
        """Record a candidate. It takes its epochs and history from ``origin``."""
        graph, held_out = with_intercept_corrected(self.problem, graph, held_out)
        loss = self.problem.held_out_loss(held_out)
        self.candidates.append(
            Candidate(graph, loss, origin.epochs, growths, members, origin.history)
        )
        self.held_out.append(self.problem.head.clipped(held_out))

    def _seed(self) -> int:
        return int(self.rng.integers(2**31))


def _strengths(n_hidden: int) -> list[Regularization]:
    """Return the regularizations under which a number of hidden nodes is tried."""
    if n_hidden <= 32:
        return [_MEDIUM]
    return [_MEDIUM, _STRONG] if n_hidden <= 64 else [_WEAK]
