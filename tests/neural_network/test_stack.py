"""The stack against its slow twin: candidates and copies that train one by one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from skmc.neural_network._encoding import Encoding
from skmc.neural_network._heads import Head, LogitHead, UnitHead
from skmc.neural_network._stack import Architecture, Regularization, Stack
from skmc.neural_network._stopping import Stopping

CPU = torch.device("cpu")
GATED = Regularization(weight_decay=3, gate_decay=20, gate_start=0.5, gate_speed=2)
ARCHITECTURES = [
    *(Architecture(widths) for widths in [(), (3,)]),
    *(Architecture(widths, GATED) for widths in [(2,), (4, 2), (2, 3, 2)]),
]


@pytest.fixture
def stack(rng):
    """Three copies with two outputs, and weights that differ everywhere."""
    stack = Stack(Encoding.identity(3), ARCHITECTURES, rng.normal(size=(3, 2)), seed=0)
    for tensor, best in zip(stack.flat, stack.stored("best"), strict=True):
        best.copy_(torch.tensor(rng.normal(size=tensor.shape)))
        tensor.data.copy_(best)
    return stack


def test_each_candidate_is_a_plain_network(stack, rng):
    X = rng.normal(size=(20, 3))
    outputs = stack(torch.tensor(X, dtype=torch.float32)).detach().numpy()
    for index, architecture in enumerate(ARCHITECTURES):
        hidden, weight, bias = stack.extract(index)
        assert tuple(len(layer.bias) for layer in hidden.layers) == architecture.widths
        plain = hidden.evaluate(Encoding.identity(3), X, CPU) @ weight + bias
        assert_allclose(outputs[:, -1, index], plain, atol=1e-4)


def test_no_gradient_crosses_to_another_candidate_or_copy(stack, rng):
    X = torch.tensor(rng.normal(size=(200, 3)), dtype=torch.float32)
    stack(X)[:, 1, 3].sum().backward()
    for index, tensor in enumerate(stack.flat[:6]):
        owners = stack.owners[index // 2]
        own = (np.arange(3)[:, None] == 1) & (owners == 3)
        assert not tensor.grad[~own.ravel()].any()
    assert stack.flat[0].grad.any()
    assert np.flatnonzero(stack.gates.grad.any(dim=1)).tolist() == [1 * 5 + 3]


def test_gates_and_weights_decay_at_their_own_rates(stack):
    def gates():
        return (0.5 + 2 * stack.gates.detach().numpy()).reshape(3, 5, -1)

    before, weights = gates(), stack.flat[0].detach().numpy().copy()
    stack.decay(0.01)
    assert_allclose(gates()[:, 2:], before[:, 2:] * np.exp(-0.2), atol=1e-6)
    factor = np.tile(np.where(stack.owners[0] >= 2, np.exp(-0.02), 1), 3)
    assert_allclose(stack.flat[0].detach(), weights * factor[:, None], rtol=1e-6)


def test_only_candidates_that_improved_are_kept(stack):
    before = [stack.extract(index)[1] for index in range(5)]
    stack.keep(np.arange(5) == 3, epoch=7)
    same = [np.array_equal(stack.extract(i)[1], before[i]) for i in range(5)]
    assert same == [True, True, True, False, True]
    assert stack.best_epochs.tolist() == [0, 0, 0, 7, 0]


def test_shrinking_is_the_lassos_soft_threshold(rng):
    encoding = replace(Encoding.identity(3), shrinks=np.array([True, False, True]))
    stack = Stack(encoding, [Architecture((8,))], np.zeros((1, 1)), rng.integers(99))
    before = stack.flat[0].detach().numpy().copy()
    stack.shrink(0.3)
    soft = np.sign(before) * np.maximum(np.abs(before) - 0.3, 0)
    expected = np.where(encoding.shrinks, soft, before)
    assert_allclose(stack.flat[0].detach(), expected, atol=1e-7)


@pytest.mark.parametrize("head", [Head(low=0.2), UnitHead(), LogitHead(), LogitHead(3)])
def test_torch_and_numpy_agree_on_the_loss(head, rng):
    outputs = rng.normal(size=(50, head.n_outputs))
    y = np.eye(3)[rng.integers(3, size=50), : head.n_outputs]
    losses = head.torch_loss(torch.tensor(outputs), torch.tensor(y))
    assert_allclose(losses, head.row_losses(y, outputs), atol=1e-9)


def test_a_clipped_output_is_still_pulled_back():
    outputs = torch.tensor([[-2.0], [0.25], [3.0]], requires_grad=True)
    UnitHead().torch_descent(outputs, torch.full((3, 1), 0.5)).sum().backward()
    assert outputs.grad.ravel().tolist() == [-1, -0.5, 1]


def test_a_candidate_that_cannot_catch_up_does_not_keep_training_going():
    def epochs(gain):
        stopping = Stopping(3, tol=1e-3, relative_tol=0, penalties=np.zeros(2))
        for epoch in range(1, 100):
            stopping.update(np.array([1.0, max(2 - gain * epoch, 0.9)]))
            if stopping.is_done:
                return epoch

    assert epochs(0.01) == 4 and epochs(0.1) > 11
