"""Train candidates of given architectures on given rows."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from sklearn import config_context
from skorch.callbacks import PrintLog

from skmc._utils._progress import progress_bar
from skmc._utils._threads import is_only_thread
from skmc.neural_network._batches import Batches, DeviceRows
from skmc.neural_network._callbacks import is_a, on_cpu, without_names
from skmc.neural_network._encoding import Encoding
from skmc.neural_network._graph import Graph
from skmc.neural_network._heads import Head
from skmc.neural_network._splits import Folds
from skmc.neural_network._stack import Architecture, Stack
from skmc.neural_network._stack_net import (
    StackClassifier,
    StackNet,
    StackRegressor,
    select_copy_outputs,
)
from skmc.neural_network._stopping import Stopping

_STEPS_PER_EPOCH = 64
_HELD_OUT_BATCH = 2048
_LINEAR = Architecture(())


@dataclass(frozen=True, eq=False)
class Problem:
    """The data of a training run, with its encoding, folds, output head and device.

    ``y`` has shape (n_rows, n_outputs), and ``weight`` has shape (n_rows,).
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray
    encoding: Encoding
    folds: Folds
    head: Head
    device: torch.device
    exposure: np.ndarray | None = None  # ``y`` holds rates, and ``weight`` includes it

    @cached_property
    def constants(self) -> np.ndarray:
        """Each copy's best constant output in standard units: (n_copies, n_outputs)."""
        weights = self.weight[self.folds.rows, None] * ~self.folds.holds_out
        y = self.y[self.folds.rows]
        return np.array([self.head.best_constant(y, own) for own in weights.T])

    def load(self) -> tuple[DeviceRows, DeviceRows]:
        """Return the training rows and the held-out rows, as datasets on the device."""
        holds_out = self.folds.holds_out
        return self._load(~holds_out, pooled=False), self._load(holds_out, pooled=True)

    def _load(self, is_included: np.ndarray, pooled: bool) -> DeviceRows:
        """Return a dataset of the rows in ``is_included``, shape (n_rows, n_copies).

        Its targets are the standardised y, and then the row's weight in each copy. The
        weights average 1 in each copy or, if ``pooled``, summed over the copies.
        """
        is_used = is_included.any(axis=1)
        rows = self.folds.rows[is_used]
        weights = self.weight[rows, None] * is_included[is_used]
        weights *= len(rows) / weights.sum(axis=None if pooled else 0)
        targets = np.column_stack([self.head.standardised(self.y[rows]), weights])
        return DeviceRows(self.X, rows, self.encoding, targets, self.device)

    def held_out_loss(self, outputs: np.ndarray) -> float:
        """Return the weighted mean loss of ``outputs``, given for the held-out rows."""
        rows = self.folds.held_out
        losses = self.head.row_losses(self.y[rows], outputs)
        return float(np.average(losses, weights=self.weight[rows]))


@dataclass(frozen=True, eq=False)
class Trained:
    """A candidate at its best epoch: hidden nodes, and an affine map of their outputs.

    ``held_out`` has its outputs for the held-out rows, each from the copy that did
    not train on the row. All is in the units of y.
    """

    hidden: Graph
    weight: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    loss: float
    epochs: int = 0
    history: Sequence[dict[str, Any]] = ()
    architecture: Architecture = _LINEAR


@dataclass(frozen=True)
class Trainer:
    """Holds the optimisation settings, and trains stacks of candidate networks."""

    learning_rate: float
    weight_decay: float
    batch_size: int | str
    max_epochs: int
    patience: int
    tol: float
    relative_tol: float = 0.0
    optimizer: Any = None
    callbacks: Any = None
    is_classifier: bool = False
    verbose: int = 0

    @config_context(enable_metadata_routing=False)  # or skorch routes our own arguments
    @torch.inference_mode(False)
    @torch.enable_grad()
    def train(
        self,
        problem: Problem,
        architectures: Sequence[Architecture],
        price: float,
        seed: int,
    ) -> list[Trained]:
        """Train all the candidates as one module. ``price`` is the cost of a node."""
        train, held_out = problem.load()
        stack = Stack(problem.encoding, architectures, problem.constants, seed)
        penalties = price * np.array([sum(each.widths) for each in architectures])
        net = self._make_net(problem, stack, len(train), penalties, seed).initialize()
        title = f"Training {len(architectures)} networks"
        try:
            with progress_bar(self.verbose, title, "epoch", self.max_epochs) as bar:
                net.partial_fit((train, held_out), bar=bar)
            if net.interrupted_:
                raise KeyboardInterrupt
            outputs = _held_out_outputs(stack, held_out)
        finally:
            _move_to_cpu(net)
        history = [dict(row) for row in net.history]
        head = problem.head
        trained = []
        for index, epochs in enumerate(stack.best_epochs.tolist()):
            hidden, weight, bias = stack.extract(index)
            weight = weight * head.spreads
            bias = head.unstandardised(bias)
            own = head.unstandardised(outputs[:, index].astype(float))
            loss = problem.held_out_loss(own)
            trained.append(
                Trained(
                    hidden,
                    weight,
                    bias,
                    own,
                    loss,
                    epochs,
                    history,
                    architectures[index],
                )
            )
        return trained

    def _make_net(
        self,
        problem: Problem,
        stack: Stack,
        n_rows: int,
        penalties: np.ndarray,
        seed: int,
    ) -> StackNet:
        """Build the skorch net that trains ``stack``, with optimiser and callbacks."""
        # A CUDA graph would ignore what a callback or an optimiser does in Python,
        # and cannot be recorded while other threads use the device.
        is_plain = not self.callbacks and self.optimizer is None
        replays = problem.device.type == "cuda" and is_plain and is_only_thread()
        optimizer = self.optimizer or partial(
            torch.optim.AdamW, fused=True, capturable=replays
        )
        return (StackClassifier if self.is_classifier else StackRegressor)(
            stack,
            head=problem.head,
            optimizer=optimizer,
            lr=self.learning_rate,
            max_epochs=self.max_epochs,
            batch_size=self._batch_size(n_rows),
            iterator_train=Batches,
            iterator_train__seed=seed,
            iterator_valid=Batches,
            iterator_valid__batch_size=_HELD_OUT_BATCH,
            callbacks=self.callbacks and list(self.callbacks),
            stopping=Stopping(self.patience, self.tol, self.relative_tol, penalties),
            replays=replays,
            device=problem.device,
            predict_nonlinearity=None,
            verbose=int(any(is_a(c, PrintLog) for c in without_names(self.callbacks))),
            **self._weight_decay_params(optimizer),
        )

    def _weight_decay_params(self, optimizer: Any) -> dict[str, float]:
        """Return the skorch parameter that sets the optimiser's weight decay, if any.

        A decay of 0 is passed too if the optimiser takes one, to override its default.
        """
        makers = [getattr(optimizer, "func", optimizer)]
        makers = getattr(makers[0], "__mro__", makers)
        has_decay = any(
            "weight_decay" in inspect.signature(maker).parameters for maker in makers
        )
        if not self.weight_decay and not has_decay:
            return {}
        return {"optimizer__weight_decay": self.weight_decay}

    def _batch_size(self, n_rows: int) -> int:
        """Return the batch size. "auto" aims at 64 steps in an epoch."""
        if isinstance(self.batch_size, str):
            # With smaller batches, the overhead of each step would dominate.
            return int(np.clip(n_rows // _STEPS_PER_EPOCH, 64, 2048))
        return int(self.batch_size)


@torch.no_grad()
def _held_out_outputs(stack: Stack, rows: DeviceRows) -> np.ndarray:
    """Predict each held-out row with the best weights of the copy that held it out.

    The result has shape (n_rows, n_candidates, n_outputs), in standard units.
    """
    parts = [
        select_copy_outputs(stack(X, stack.stored("best")), targets).cpu().numpy()
        for X, targets in rows.batches(_HELD_OUT_BATCH, None)
    ]
    return np.concatenate(parts)


def _move_to_cpu(net: StackNet) -> None:
    """Move a net's module, optimiser state, history and callbacks to the CPU.

    The fitted estimator keeps its callbacks, and they may refer to any of these.
    """
    net.module_.cpu()
    held = [vars(callback) for _, callback in net.callbacks_]
    on_cpu([net.optimizer_.state, *net.history, *held])
