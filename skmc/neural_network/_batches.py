"""Hold encoded training rows on a torch device, and iterate over them in batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from skmc.neural_network import _devices
from skmc.neural_network._encoding import Encoding

Batch = tuple[torch.Tensor, torch.Tensor]


class DeviceRows(torch.utils.data.Dataset):
    """A torch dataset of the encoded features and the targets of ``X[rows]``.

    If the rows fit in the device's memory they are encoded once and kept there, in
    ``resident``. Otherwise they are encoded again in each epoch, a chunk at a time.
    """

    def __init__(
        self,
        X: Any,
        rows: np.ndarray,
        encoding: Encoding,
        targets: np.ndarray,
        device: torch.device,
    ) -> None:
        self.X, self.rows, self.encoding, self.device = X, rows, encoding, device
        self.targets = torch.tensor(targets, dtype=torch.float32)
        row_bytes = 4 * (encoding.n_features + targets.shape[1])
        self.rows_per_chunk = max(_devices.memory_budget(device) // row_bytes, 1)
        fits = len(rows) <= self.rows_per_chunk
        self.resident = self._load(np.arange(len(rows))) if fits else None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Batch:
        X, targets = self._load(np.array([index]))
        return X[0], targets[0]

    def _load(self, chosen: np.ndarray) -> Batch:
        """Encode the rows at the positions ``chosen``, as float32 on the device."""
        shape, start = (len(chosen), self.encoding.n_features), 0
        X = torch.empty(shape, dtype=torch.float32, device=self.device)
        where = _devices.prediction_device(self.device)
        for block in self.encoding.blocks(self.X, self.rows[chosen], where):
            X[start : start + len(block)] = block.float()
            start += len(block)
        return X, self.targets[chosen].to(self.device)

    def batches(self, batch_size: int, order: np.ndarray | None) -> Iterator[Batch]:
        """Yield (features, targets) batches in ``order``; None does not shuffle."""
        if self.resident is not None and order is not None:
            X, targets = self.resident
            for index in torch.from_numpy(order).to(self.device).split(batch_size):
                yield X.index_select(0, index), targets.index_select(0, index)
            return
        order = np.arange(len(self)) if order is None else order
        size = max(self.rows_per_chunk // batch_size, 1) * batch_size
        for start in range(0, len(self), size if self.resident is None else len(self)):
            X, targets = self.resident or self._load(order[start : start + size])
            yield from zip(X.split(batch_size), targets.split(batch_size), strict=True)


class Batches:
    """A faster replacement for torch's DataLoader, which fetches rows one by one.

    With a seed, the rows are shuffled again in each epoch.
    """

    def __init__(
        self, dataset: DeviceRows, batch_size: int, seed: int | None = None
    ) -> None:
        self.dataset, self.batch_size = dataset, batch_size
        self.rng = None if seed is None else np.random.default_rng(seed)

    def __len__(self) -> int:
        return -(-len(self.dataset) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        order = None if self.rng is None else self.rng.permutation(len(self.dataset))
        return self.dataset.batches(self.batch_size, order)
