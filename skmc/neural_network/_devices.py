"""Choose a device, and get rows onto it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse

_HOST_BYTES = 2**31
# A block of rows stays in the cache of a CPU, and keeps a GPU busy.
_CPU_CELLS, _DEVICE_CELLS = 2**18, 2**24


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


def dense_blocks(
    X: Any, rows: np.ndarray | None, width: int, device: torch.device
) -> Iterator[torch.Tensor]:
    """Yield rows of an array or CSR matrix, few enough to widen to ``width``."""
    size = max((_CPU_CELLS if device.type == "cpu" else _DEVICE_CELLS) // width, 16)
    for start in range(0, X.shape[0] if rows is None else len(rows), size):
        chosen = slice(start, start + size)
        block = X[chosen if rows is None else rows[chosen]]
        block = block.toarray() if sparse.issparse(block) else block
        yield torch.tensor(np.ascontiguousarray(block), device=device)
