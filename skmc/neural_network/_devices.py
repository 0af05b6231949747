"""Choose a device, and get rows onto it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse

_HOST_BYTES = 2**31
_BLOCK_ROWS = 65_536


def resolve_device(device: Any) -> torch.device:
    """Return the device that ``device=`` names, if it is here."""
    name = str(device)
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise ValueError(
            "device must be 'auto', 'cpu', 'cuda', 'cuda:1' or the like, or 'mps'; "
            f"got {device!r}."
        )
    if name == "auto":
        name = next(known for known in ("cuda", "mps", "cpu") if _is_present(known))
    if not _is_present(name):
        raise ValueError(
            f"device={device!r} is not available: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA device(s). Use device='auto' or 'cpu'."
        )
    return torch.device(name)


def _is_present(name: str) -> bool:
    if name.startswith("cuda"):
        return (
            torch.cuda.is_available() and int(name[5:] or 0) < torch.cuda.device_count()
        )
    return name == "cpu" or torch.backends.mps.is_available()


def prediction_device(device: Any) -> torch.device:
    """Return where to predict in float64: the chosen CUDA device, or else the CPU."""
    name = "cuda" if device == "auto" else str(device)
    return torch.device(
        name if name.startswith("cuda") and _is_present(name) else "cpu"
    )


def room_on(device: torch.device) -> int:
    """Return how many bytes of rows to hold at once. Shuffling needs as much again."""
    return (
        int(0.3 * torch.cuda.mem_get_info(device)[0])
        if device.type == "cuda"
        else _HOST_BYTES
    )


def dense_blocks(X: Any, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Yield rows of a dense or CSR matrix as arrays of modest size."""
    size = int(np.clip(2**22 // X.shape[1], 1, _BLOCK_ROWS))
    for start in range(0, X.shape[0] if rows is None else len(rows), size):
        block = (
            X[start : start + size] if rows is None else X[rows[start : start + size]]
        )
        yield block.toarray() if sparse.issparse(block) else block


@dataclass(frozen=True)
class Scaling:
    """Standardises columns: ``(x - centre) / spread``."""

    centre: np.ndarray
    spread: np.ndarray


def fit_scaling(X: Any, rows: np.ndarray) -> Scaling:
    """Standardise, but scale a two-valued column by its range: it may be rare."""
    origin = next(dense_blocks(X, rows[:1]))[0].astype(float)
    low, high, total, squares = np.zeros((4, X.shape[1]))
    for block in dense_blocks(X, rows):
        block = block - origin
        low, high = (
            np.minimum(low, block.min(axis=0)),
            np.maximum(high, block.max(axis=0)),
        )
        total += block.sum(axis=0)
        squares += np.einsum("ij,ij->j", block, block)
    mean = total / len(rows)
    variance = np.maximum(squares / len(rows) - mean**2, 0)
    # The variance reaches this bound only if every value is the lowest or the highest.
    has_two_values = variance >= (1 - 1e-6) * (mean - low) * (high - mean)
    spread = np.where(has_two_values, high - low, np.sqrt(variance))
    # A constant column teaches nothing, so its weights must not reach predictions.
    return Scaling(origin + mean, np.where(spread > 0, spread, np.inf))


class DeviceRows(torch.utils.data.Dataset):
    """Scaled rows and their targets. They stay on the device if they fit there."""

    def __init__(
        self,
        X: Any,
        rows: np.ndarray,
        scaling: Scaling,
        targets: np.ndarray,
        device: torch.device,
    ) -> None:
        self.X, self.rows, self.scaling, self.device = X, rows, scaling, device
        self.targets = torch.tensor(targets, dtype=torch.float32)
        self.rows_a_chunk = max(
            room_on(device) // (4 * (X.shape[1] + targets.shape[1])), 1
        )
        self.resident = (
            self._load(np.arange(len(rows))) if len(rows) <= self.rows_a_chunk else None
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        X, targets = self._load(np.array([index]))
        return X[0], targets[0]

    def _load(self, chosen: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        X, start = (
            torch.empty(
                (len(chosen), self.X.shape[1]), dtype=torch.float32, device=self.device
            ),
            0,
        )
        for block in dense_blocks(self.X, self.rows[chosen]):
            scaled = block - self.scaling.centre
            scaled /= self.scaling.spread
            X[start : start + len(block)] = torch.from_numpy(scaled).float()
            start += len(block)
        return X, self.targets[chosen].to(self.device)

    def batches(
        self, batch_size: int, order: np.ndarray | None
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yield slices of whole tensors, in the given order of rows or their own."""
        size = max(self.rows_a_chunk // batch_size, 1) * batch_size
        for start in range(0, len(self), size if self.resident is None else len(self)):
            if self.resident is None:
                X, targets = self._load(
                    (np.arange(len(self)) if order is None else order)[
                        start : start + size
                    ]
                )
            elif order is None:
                X, targets = self.resident
            else:
                index = torch.from_numpy(order).to(self.device)
                X, targets = (tensor.index_select(0, index) for tensor in self.resident)
            yield from zip(X.split(batch_size), targets.split(batch_size), strict=True)


class Batches:
    """What skorch iterates over, in place of a DataLoader that takes row after row."""

    def __init__(
        self, dataset: DeviceRows, batch_size: int, seed: int | None = None
    ) -> None:
        self.dataset, self.batch_size = dataset, batch_size
        self.rng = None if seed is None else np.random.default_rng(seed)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        order = None if self.rng is None else self.rng.permutation(len(self.dataset))
        return self.dataset.batches(self.batch_size, order)
