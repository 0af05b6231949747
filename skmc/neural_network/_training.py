"""Train candidates of given sizes on given rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback
from skorch.helper import predefined_split

from skmc._jit import is_only_thread
from skmc._progress import progress_bar
from skmc.neural_network._devices import Batches, DeviceRows, Scaling, fit_scaling
from skmc.neural_network._graph import Affine, Graph
from skmc.neural_network._heads import Head
from skmc.neural_network._net import StackLoss, StackNet
from skmc.neural_network._stack import Stack

_HELD_OUT_BATCH = 8192


@dataclass(frozen=True)
class Problem:
    """Rows to train on and to stop on, where they will be used."""

    train: DeviceRows
    held_out: DeviceRows
    scaling: Scaling
    head: Head
    start: np.ndarray  # the best constant output

    @classmethod
    def of(
        cls,
        X: Any,
        y: np.ndarray,
        weight: np.ndarray,
        rows: Sequence[np.ndarray],
        head: Head,
        device: torch.device,
    ) -> "Problem":
        """Move the rows to train and to stop on. ``y`` has a column an output."""
        scaling = fit_scaling(X, rows[0])
        train, held_out = (
            DeviceRows(
                X,
                part,
                scaling,
                np.column_stack([y[part], weight[part] / weight[part].mean()]),
                device,
            )
            for part in rows
        )
        return cls(
            train,
            held_out,
            scaling,
            head,
            head.constant(np.average(y[rows[0]], axis=0, weights=weight[rows[0]])),
        )


@dataclass(frozen=True)
class Trained:
    """A candidate's hidden nodes and its affine output, at its best epoch."""

    hidden: Graph
    output: Affine
    loss: float
    epochs: int


class _Progress(Callback):
    def __init__(self, bar: Any) -> None:
        self.bar = bar

    def on_epoch_end(self, net: StackNet, **kwargs: Any) -> None:
        self.bar.set_postfix(loss=net.best_losses_.min(), refresh=False)
        self.bar.update()


@dataclass(frozen=True)
class Trainer:
    """How to train, whatever the rows and sizes."""

    learning_rate: float
    weight_decay: float
    batch_size: int | str
    max_epochs: int
    patience: int
    tol: float
    optimizer: Any = None
    callbacks: Any = None
    verbose: int = 0

    def train(
        self, problem: Problem, n_hidden: Sequence[int], n_layers: int, seed: int
    ) -> tuple[list[Trained], Any]:
        """Train all the sizes as one module; also return skorch's history."""
        with progress_bar(
            self.verbose, f"Training {len(n_hidden)} networks", "epoch", self.max_epochs
        ) as bar:
            stack = Stack(
                len(problem.scaling.centre), n_hidden, n_layers, problem.start, seed
            )
            net = self._net(
                problem,
                stack,
                [*(self.callbacks or []), ("skmc_progress", _Progress(bar))],
                seed,
            )
            with torch.enable_grad():
                net.fit(problem.train)
        if net.interrupted_:
            raise KeyboardInterrupt
        results = zip(net.best_losses_.tolist(), net.best_epochs_.tolist(), strict=True)
        trained = [
            Trained(*stack.extract(net.best_, index, problem.scaling), loss, epochs)
            for index, (loss, epochs) in enumerate(results)
        ]
        return trained, net.history

    def _net(
        self, problem: Problem, stack: Stack, callbacks: list[Any], seed: int
    ) -> StackNet:
        device = problem.train.device
        # A recording would ignore what a callback or an optimiser does in Python,
        # and cannot be made while other threads use the device.
        is_plain = not self.callbacks and self.optimizer is None
        replays = device.type == "cuda" and is_plain and is_only_thread()
        decay = (
            {"optimizer__weight_decay": self.weight_decay} if self.weight_decay else {}
        )
        return StackNet(
            stack,
            criterion=StackLoss(problem.head.torch_loss, problem.head.torch_descent),
            optimizer=self.optimizer
            or partial(
                torch.optim.AdamW, weight_decay=0.0, fused=True, capturable=replays
            ),
            lr=self.learning_rate,
            max_epochs=self.max_epochs,
            batch_size=self._batch_size(len(problem.train)),
            iterator_train=Batches,
            iterator_train__seed=seed,
            iterator_valid=Batches,
            iterator_valid__batch_size=_HELD_OUT_BATCH,
            train_split=predefined_split(problem.held_out),
            callbacks=callbacks,
            patience=self.patience,
            tol=self.tol,
            replays=replays,
            device=device,
            verbose=0,
            **decay,
        )

    def _batch_size(self, n_rows: int) -> int:
        if isinstance(self.batch_size, str):
            # Some 64 steps an epoch, but no batch so small that overhead rules.
            return int(np.clip(n_rows // 64, 64, 2048))
        return int(self.batch_size)
