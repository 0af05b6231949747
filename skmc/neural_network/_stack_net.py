"""The skorch net that trains a stack of candidates."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.base import ClassifierMixin, RegressorMixin
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, EpochTimer

from skmc.neural_network._batches import Batch, Batches, DeviceRows
from skmc.neural_network._callbacks import watches_batches
from skmc.neural_network._devices import recording_stream
from skmc.neural_network._heads import Head
from skmc.neural_network._stopping import Stopping

# The weights are shrunk and averaged once in this many steps.
_STEPS_PER_ROUND = 4
# A weight stays at zero unless its gradient exceeds this many standard errors.
_MIN_Z_SCORE = 0.7
# The average reaches back over about this share of the steps so far.
_AVERAGED_SHARE = 0.2
_WARM_UP_STEPS = 3

Step = Callable[[Batch], torch.Tensor]


class StackLoss(torch.nn.Module):
    """The weighted sum of losses of each candidate in a stack, shape (n_candidates,).

    ``targets`` has shape (n_rows, n_outputs + n_copies): y, and then the row's weight
    in each copy.
    """

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        of_rows = self.head.torch_descent if self.training else self.head.torch_loss
        n_outputs = self.head.n_outputs
        losses = of_rows(outputs, targets[:, None, None, :n_outputs])
        return (losses * targets[:, n_outputs:, None]).sum(dim=(0, 1))


class ReplayedStep:
    """Records a training step as a CUDA graph, and replays it for each batch.

    Launching the step's small kernels one by one takes longer than running them. A
    batch of another size, such as the last of an epoch, takes the ordinary step.
    """

    def __init__(self, step: Step, batch_size: int, device: torch.device) -> None:
        self.step, self.batch_size, self.device = step, batch_size, device
        self.stream = recording_stream(device)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.n_warm = 0

    def __call__(self, batch: Batch) -> torch.Tensor:
        if len(batch[0]) != self.batch_size:
            return self.step(batch)
        with torch.cuda.device(self.device):
            if self.n_warm < _WARM_UP_STEPS:
                return self._warm_up(batch)
            graph = self.graph or self._record(batch)
            for recorded, tensor in zip(self.inputs, batch, strict=True):
                recorded.copy_(tensor)
            graph.replay()
            return self.loss.clone()

    def _warm_up(self, batch: Batch) -> torch.Tensor:
        """Take an ordinary step, so that lazy initialisation precedes the recording."""
        self.n_warm += 1
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            loss = self.step(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return loss

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        """Capture the step as a CUDA graph that reads the tensors ``self.inputs``."""
        self.inputs = batch[0].clone(), batch[1].clone()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(
            self.graph, stream=self.stream, capture_error_mode="thread_local"
        ):
            self.loss = self.step(self.inputs)
        return self.graph


class _AllStopped(Exception):
    """Raised to leave skorch's fit loop when every candidate has stopped improving."""


class StackNet(NeuralNet):
    """The skorch net that trains a ``Stack`` on (training, held-out) ``DeviceRows``.

    It validates and keeps a moving average of the weights, which has less of the
    optimiser's noise. Losses stay on the device until an epoch ends, unless a callback
    watches batches. Callbacks get the predictions of the leader, which is the candidate
    with the least held-out loss.
    """

    def __init__(
        self, *args: Any, head: Head, stopping: Stopping, replays: bool, **kwargs: Any
    ) -> None:
        super().__init__(*args, criterion=StackLoss(head), **kwargs)
        self.head, self.stopping, self.replays = head, stopping, replays

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        return [("epoch_timer", EpochTimer())]

    def get_split_datasets(
        self, X: Any, y: Any = None, **fit_params: Any
    ) -> tuple[DeviceRows, DeviceRows]:
        return X

    def fit_loop(
        self, X: Any, y: Any = None, epochs: int | None = None, **fit_params: Any
    ) -> None:
        self.n_steps_, self.leader_, self.interrupted_ = 0, -1, False
        self.is_watched_ = any(watches_batches(c) for _, c in self.callbacks_)
        step: Step = self._watched_step if self.is_watched_ else self._plain_step
        if self.replays:
            step = ReplayedStep(step, self.batch_size, self.device)
        try:
            super().fit_loop(X, y, epochs, step=step, **fit_params)
        except _AllStopped:
            pass
        except KeyboardInterrupt:
            # skorch hides Ctrl-C, since its own EarlyStopping stops the same way.
            stoppers = [c for _, c in self.callbacks_ if isinstance(c, EarlyStopping)]
            self.interrupted_ = not any(c.misses_ >= c.patience for c in stoppers)

    def notify(self, method_name: str, **kwargs: Any) -> None:
        super().notify(method_name, **kwargs)
        if method_name == "on_epoch_end" and self.stopping.is_done:
            raise _AllStopped

    def get_loss(
        self,
        y_pred: torch.Tensor,
        y_true: torch.Tensor,
        X: Any = None,
        training: bool = False,
    ) -> torch.Tensor:
        loss = self.criterion_(y_pred, y_true).sum() / len(y_true)
        # With every layer frozen, a step does nothing, and is no error.
        return loss if loss.requires_grad else loss.requires_grad_()

    def run_single_epoch(
        self,
        iterator: Any,
        training: bool,
        prefix: str,
        step_fn: Any,
        **fit_params: Any,
    ) -> None:
        self.module_.train(training)
        self.criterion_.train(training)
        if training:
            loss = self._train_epoch(iterator, fit_params["step"])
        else:
            loss = self._validate_epoch(iterator)
            fit_params["bar"].set_postfix(loss=loss, refresh=False)
            fit_params["bar"].update()
        name = f"{prefix}_loss"
        earlier = min((row[name] for row in self.history[:-1]), default=np.inf)
        self.history.record(name, loss)
        self.history.record(f"{name}_best", loss < earlier)
        self.history.record(f"{prefix}_batch_count", len(iterator))

    def _train_epoch(self, batches: Batches, step: Step) -> float:
        """Train for one epoch; return the mean loss over batches and networks."""
        if not self.is_watched_:
            self.history.new_batch()  # Checkpoint reads the last batch's row
        losses, n_batches = [], len(batches)
        for batch in batches:
            losses.append(step(batch))
            if len(losses) % _STEPS_PER_ROUND == 0 or len(losses) == n_batches:
                self._end_round((len(losses) - 1) % _STEPS_PER_ROUND + 1, n_batches)
        return self._check_finite(torch.stack(losses).mean().item() / self._n_networks)

    @property
    def _n_networks(self) -> int:
        return self.module_.n_copies * self.module_.n_candidates

    def _plain_step(self, batch: Batch) -> torch.Tensor:
        """Take one optimiser step without skorch's batch hooks; return the loss."""
        return self.optimizer_.step(partial(self._backpropagate, batch))

    def _backpropagate(self, batch: Batch) -> torch.Tensor:
        """Reset the gradients, compute those of a batch, and return its loss."""
        for tensor in self.module_.flat:
            tensor.grad = None
        loss = self.get_loss(self.module_(batch[0]), batch[1])
        loss.backward()
        return loss.detach()

    def _watched_step(self, batch: Batch) -> torch.Tensor:
        """Take one optimiser step with skorch's batch hooks; return the loss.

        It is slower than ``_plain_step``, since recording the loss waits for the
        device.
        """
        self.notify(
            "on_batch_begin", batch=self._batch_for_callbacks(batch), training=True
        )
        step = self.train_step(batch)
        loss = step["loss"].detach()
        self._end_batch(batch, step["y_pred"].detach(), loss / self._n_networks, True)
        return loss

    def _end_round(self, n_steps: int, steps_per_epoch: int) -> None:
        """Apply the lasso and update the moving average, after ``n_steps`` steps."""
        self.n_steps_ += n_steps
        options = self.optimizer_.param_groups[0]
        # Adam divides a gradient by its noise in one batch, and over an epoch that
        # noise falls by √steps. Other optimisers have no such scale, and do not shrink.
        if "betas" in options:
            standard_error = options["lr"] / math.sqrt(steps_per_epoch)
            self.module_.shrink(n_steps * _MIN_Z_SCORE * standard_error)
        self.module_.decay(n_steps * options["lr"] * options.get("weight_decay", 0))
        self.module_.average(min(n_steps / (_AVERAGED_SHARE * self.n_steps_), 1.0))

    @torch.no_grad()
    def _validate_epoch(self, batches: Batches) -> float:
        """Evaluate the averaged weights on the held-out rows; return the least loss.

        Also update early stopping, the leader, and each candidate's best weights.
        """
        average = self.module_.stored("average")
        sums = [self.criterion_(self.module_(X, average), y) for X, y in batches]
        losses = torch.stack(sums).sum(dim=0).cpu().numpy() / len(batches.dataset)
        self._check_finite(losses.sum())
        self.module_.keep(self.stopping.update(losses), len(self.history))
        self.leader_ = int(losses.argmin())
        if self.is_watched_:
            for batch, total in zip(batches, sums, strict=True):
                shown = self._batch_for_callbacks(batch)
                self.notify("on_batch_begin", batch=shown, training=False)
                loss = total[self.leader_] / len(batch[0])
                self._end_batch(batch, self.module_(batch[0], average), loss, False)
        return float(losses.min())

    def _check_finite(self, loss: float) -> float:
        """Return the loss, or raise ValueError if it is NaN or infinite."""
        if not math.isfinite(loss):
            raise ValueError(
                f"The loss became NaN or infinite in epoch {len(self.history)}. "
                "Lower learning_rate, or look for extreme values in X and y."
            )
        return loss

    def _end_batch(
        self, batch: Batch, outputs: torch.Tensor, loss: torch.Tensor, training: bool
    ) -> None:
        """Record a batch in the history, and pass the leader's outputs to callbacks."""
        prefix = "train" if training else "valid"
        self.history.record_batch(f"{prefix}_loss", loss.item())
        self.history.record_batch(f"{prefix}_batch_size", len(outputs))
        y_pred = select_copy_outputs(outputs, batch[1])[:, self.leader_]
        self.notify(
            "on_batch_end",
            batch=self._batch_for_callbacks(batch),
            training=training,
            loss=loss,
            y_pred=self._y_pred_for_callbacks(y_pred.cpu().double()),
        )

    def _y_pred_for_callbacks(self, outputs: torch.Tensor) -> torch.Tensor:
        """Convert outputs in standard units to predictions, margins or logits."""
        return self.head.unstandardised(outputs)

    def _batch_for_callbacks(self, batch: Batch) -> Batch:
        """Return a batch as (X, y), without the weights that its targets hold."""
        X, targets = batch
        return X, self._y_for_callbacks(targets[:, : self.head.n_outputs].cpu())

    def _y_for_callbacks(self, y: torch.Tensor) -> torch.Tensor:
        """Convert training targets to a vector of outcomes or of class indices."""
        raise NotImplementedError

    def _cached_outputs(self, X: Any) -> np.ndarray:
        """Return the leader's float64 outputs, which a scoring callback has cached."""
        # skorch's predict_proba would move them to the device, and mps has no float64.
        return self.forward(X, device="cpu").numpy()

    def forward_iter(self, *args: Any, **kwargs: Any) -> Iterator[torch.Tensor]:
        # A scoring callback replaces this method by its cached predictions.
        raise ValueError(
            "A stack of candidates cannot predict other rows while it trains. Use "
            "EpochScoring, or the y_pred that on_batch_end gets."
        )


class StackRegressor(RegressorMixin, StackNet):
    """A ``StackNet`` that scikit-learn's scorers can use as a regressor."""

    def _y_for_callbacks(self, y: torch.Tensor) -> torch.Tensor:
        return self.head.original_y(y.double()).squeeze(1)

    def _y_pred_for_callbacks(self, outputs: torch.Tensor) -> torch.Tensor:
        raw = self.head.unstandardised(outputs).numpy()
        return torch.from_numpy(self.head.prediction(raw))

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._cached_outputs(X)
        return outputs if self.head.n_outputs > 1 else outputs[:, 0]


class StackClassifier(ClassifierMixin, StackNet):
    """A ``StackNet`` that scikit-learn's scorers can use as a classifier.

    Its classes are 0, 1, and so on.
    """

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(max(self.head.n_outputs, 2))

    def _y_for_callbacks(self, y: torch.Tensor) -> torch.Tensor:
        return self.head.classes_of(y)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.head.probabilities(self._cached_outputs(X))

    def decision_function(self, X: Any) -> np.ndarray:
        return self.head.scores(self._cached_outputs(X))

    def predict(self, X: Any) -> np.ndarray:
        return self.head.class_numbers(self._cached_outputs(X))


def select_copy_outputs(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Take each row's outputs from the first copy in which the row has weight.

    For a held-out row that is the copy that did not train on it. The shape goes from
    (n_rows, n_copies, n_candidates, n_outputs) to (n_rows, n_candidates, n_outputs).
    """
    copy = targets[:, -outputs.shape[1] :].sign().argmax(dim=1)
    return outputs[torch.arange(len(copy), device=copy.device), copy]
