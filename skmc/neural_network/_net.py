"""The chosen network as a skorch net."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet

from skmc._frames._table import Table
from skmc._utils._messages import short_list
from skmc.neural_network._devices import dense_blocks
from skmc.neural_network._heads import Head
from skmc.neural_network._inputs import Inputs


class HeadLoss(torch.nn.Module):
    """A regressor's mean loss as in ``path_``, from a fitted network's raw outputs."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        head = self.head
        outputs = head.standard_outputs(outputs)
        y = head.standardised(y.to(outputs.dtype).reshape(outputs.shape))
        return head.torch_loss(outputs, y).mean()


class GraphNet(NeuralNet):
    """A skorch net around a fitted network, which is what ``net_`` returns.

    ``predict`` takes X as the estimator's ``fit`` did. It returns a classifier's raw
    outputs, and a regressor's predictions. ``forward`` is on the scale of the link.
    """

    # Defaults for old pickles, which lack these attributes.
    inputs_: Inputs | None = None
    names_: list[Hashable] | None = None
    classifier_head_: Head | None = None

    def forward_iter(
        self, X: Any, training: bool = False, device: str = "cpu"
    ) -> Iterator[torch.Tensor]:
        # skorch's DataLoader would draw from torch's global generator.
        matrix = self._matrix(X)
        width = getattr(self.module_, "n_values", matrix.shape[1])
        for block in dense_blocks(matrix, None, width, torch.device("cpu")):
            yield self.evaluation_step((block, None), training=training).to(device)

    def predict(self, X: Any) -> np.ndarray:
        outputs = super().predict_proba(X)
        if isinstance(self.criterion_, HeadLoss):
            return self.criterion_.head.prediction(outputs)
        return outputs

    def predict_proba(self, X: Any) -> np.ndarray:
        outputs, head = self.predict(X), self.classifier_head_
        return outputs if head is None else head.probabilities(outputs)

    def _matrix(self, X: Any) -> Any:
        """Check the columns of X, and convert it to the numeric input matrix."""
        table = Table(X)
        inputs = self.inputs_ or Inputs.of_numbers(list(map(str, table.names)))
        is_misnamed = table.is_frame and self.names_ not in (None, table.names)
        if is_misnamed or len(table.names) != len(inputs.labels):
            raise ValueError(f"X must have the columns {short_list(inputs.labels)}.")
        return inputs.read(X, table)
