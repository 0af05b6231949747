"""Record a training step on a CUDA device once, and replay it for each batch."""

from collections.abc import Callable

import torch

from skmc.neural_network._batches import Batch

Step = Callable[[Batch], torch.Tensor]

_WARM_UP_STEPS = 3


class ReplayedStep:
    """A step as a CUDA graph, since launching small kernels outlasts running them."""

    def __init__(self, step: Step, batch_size: int, device: torch.device) -> None:
        self.step, self.batch_size, self.device = step, batch_size, device
        self.stream = torch.cuda.Stream(device)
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
        """Take a real step, so that nothing is set up during the recording."""
        self.n_warm += 1
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            loss = self.step(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return loss

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        self.inputs = batch[0].clone(), batch[1].clone()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(
            self.graph, stream=self.stream, capture_error_mode="thread_local"
        ):
            self.loss = self.step(self.inputs)
        return self.graph
