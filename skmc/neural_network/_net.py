"""The skorch nets: one that trains a stack, and one that holds the winner."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, EpochTimer

from skmc.neural_network._devices import dense_blocks
from skmc.neural_network._replay import ReplayedStep, Step

# Takes outputs (n_rows, n_candidates, n_outputs) and y (n_rows, 1, n_outputs).
RowLoss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

_STEPS_AN_AVERAGE = 4


class StackLoss(torch.nn.Module):
    """Each candidate's sum of losses, weighted by the targets' last column."""

    def __init__(self, of_rows: RowLoss, to_descend: RowLoss) -> None:
        super().__init__()
        self.of_rows, self.to_descend = of_rows, to_descend

    def forward(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        of_rows = self.to_descend if self.training else self.of_rows
        return targets[:, -1] @ of_rows(outputs, targets[:, None, :-1])


class _AllStopped(Exception):
    """Every candidate has run out of patience."""


class StackNet(NeuralNet):
    """Trains a ``Stack``, and keeps each candidate's best weights on held-out rows.

    What is judged and kept is a moving average of the weights, which has less of
    the optimiser's noise. Losses stay on the device until an epoch ends.
    """

    def __init__(
        self,
        *args: Any,
        patience: int = 10,
        tol: float = 0.0,
        replays: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.patience, self.tol, self.replays = patience, tol, replays

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        return [("epoch_timer", EpochTimer())]

    def on_train_begin(
        self, net: NeuralNet, X: Any = None, y: Any = None, **kwargs: Any
    ) -> None:
        n_candidates = self.module_.shape[0]
        self.averaged_ = [tensor.detach().clone() for tensor in self.module_.flat]
        self.best_ = [tensor.clone() for tensor in self.averaged_]
        self.best_losses_, self.marks_ = np.full((2, n_candidates), np.inf)
        self.best_epochs_, self.mark_epochs_ = np.zeros((2, n_candidates), int)
        self.n_steps_, self.n_judged_, self.interrupted_ = 0, 0, False
        self.step_: Step = (
            self._watched_step if self._watches_batches() else self._plain_step
        )
        if self.replays:
            self.step_ = ReplayedStep(self.step_, self.batch_size, self.device)

    def fit_loop(
        self, X: Any, y: Any = None, epochs: int | None = None, **fit_params: Any
    ) -> None:
        try:
            super().fit_loop(X, y, epochs, **fit_params)
        except _AllStopped:
            pass
        except KeyboardInterrupt:
            # skorch hides Ctrl-C, since its own EarlyStopping stops the same way.
            stoppers = [c for _, c in self.callbacks_ if isinstance(c, EarlyStopping)]
            self.interrupted_ = not any(c.misses_ >= c.patience for c in stoppers)
        finally:
            del self.step_  # it refers back to the net, and would keep the rows alive

    def notify(self, method_name: str, **kwargs: Any) -> None:
        super().notify(method_name, **kwargs)
        if method_name == "on_epoch_end" and not self._still_training().any():
            raise _AllStopped

    def get_loss(
        self,
        y_pred: torch.Tensor,
        y_true: torch.Tensor,
        X: Any = None,
        training: bool = False,
    ) -> torch.Tensor:
        return self.criterion_(y_pred, y_true).sum() / len(y_true)

    def run_single_epoch(
        self,
        iterator: Any,
        training: bool,
        prefix: str,
        step_fn: Any,
        **fit_params: Any,
    ) -> None:
        self._set_mode(training)
        losses = (
            self._train_epoch(iterator) if training else self._judge_epoch(iterator)
        )
        if not np.isfinite(losses).all():
            raise ValueError(
                f"The loss became NaN or infinite in epoch {len(self.history)}. "
                "Lower learning_rate, or look for extreme values in X and y."
            )
        loss, earlier = (
            float(losses.min()),
            [row[f"{prefix}_loss"] for row in self.history[:-1]],
        )
        self.history.record(f"{prefix}_loss", loss)
        self.history.record(f"{prefix}_loss_best", loss < min(earlier, default=np.inf))

    def _set_mode(self, training: bool) -> None:
        self.module_.train(training)
        self.criterion_.train(training)

    def _watches_batches(self) -> bool:
        hooks = "on_batch_begin", "on_batch_end", "on_grad_computed"
        return any(
            getattr(type(c), h) is not getattr(Callback, h)
            for _, c in self.callbacks_
            for h in hooks
        )

    def _train_epoch(self, batches: Iterable[Any]) -> np.ndarray:
        losses = []
        for batch in batches:
            losses.append(self.step_(batch))
            self.n_steps_ += 1
            if self.n_steps_ % _STEPS_AN_AVERAGE == 0:
                self._average()
        self._average()
        return np.array(torch.stack(losses).mean().item() / len(self.marks_))

    def _plain_step(self, batch: Any) -> torch.Tensor:
        loss_of = partial(self.get_loss, y_true=batch[1])
        return self.optimizer_.step(
            partial(self.module_.backpropagate, batch[0], loss_of)
        )

    def _watched_step(self, batch: Any) -> torch.Tensor:
        """Take skorch's own step, with its hooks. Its history waits for the device."""
        self.notify("on_batch_begin", batch=batch, training=True)
        step = self.train_step(batch)
        self.history.record_batch("train_loss", step["loss"].item())
        self.history.record_batch("train_batch_size", len(batch[1]))
        self.notify("on_batch_end", batch=batch, training=True, **step)
        return step["loss"].detach()

    @torch.no_grad()
    def _average(self) -> None:
        # The average reaches back over about a tenth of the steps so far.
        share = min(10 * _STEPS_AN_AVERAGE / (self.n_steps_ + 1), 1.0)
        for average, tensor in zip(self.averaged_, self.module_.flat, strict=True):
            average.lerp_(tensor, share)

    @torch.no_grad()
    def _judge_epoch(self, batches: Any) -> np.ndarray:
        sums = [
            self.criterion_(self.module_(X, self.averaged_), targets)
            for X, targets in batches
        ]
        losses = torch.stack(sums).sum(dim=0).cpu().numpy() / len(batches.dataset)
        active, epoch = self._still_training(), len(self.history)
        better, much_better = (
            active & (losses < self.best_losses_),
            active & (losses < self.marks_ - self.tol),
        )
        self.best_losses_[better], self.best_epochs_[better] = losses[better], epoch
        self.marks_[much_better], self.mark_epochs_[much_better] = (
            losses[much_better],
            epoch,
        )
        for index, (best, average) in enumerate(
            zip(self.best_, self.averaged_, strict=True)
        ):
            own = torch.from_numpy(better[self.module_.owners[index // 2]]).to(
                best.device
            )
            best.copy_(torch.where(own, average, best))
        self.n_judged_ = epoch
        return losses

    def _still_training(self) -> np.ndarray:
        return self.n_judged_ - self.mark_epochs_ < self.patience


class GraphNet(NeuralNet):
    """Holds a fitted ``GraphModule``. It predicts from unscaled rows."""

    def forward_iter(
        self, X: Any, training: bool = False, device: str = "cpu"
    ) -> Iterator[torch.Tensor]:
        # skorch's DataLoader would draw from torch's global generator.
        for block in dense_blocks(X if hasattr(X, "toarray") else np.asarray(X, float)):
            batch = torch.tensor(np.ascontiguousarray(block)), None
            yield self.evaluation_step(batch, training=training).to(device)
