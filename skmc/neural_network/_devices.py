"""Choose a torch device, and copy rows to it in blocks."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import sparse

_HOST_BYTES = 2**31
# Values in a block: few enough for a CPU's cache, or enough to keep a GPU busy.
_CPU_CELLS, _DEVICE_CELLS = 2**18, 2**24


def resolve_device(device: Any) -> torch.device:
    """Return the torch device for ``device=``; raise ValueError if unavailable."""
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
    if name == "cuda":  # older torch's mem_get_info needs the device's number
        return torch.device(name, torch.cuda.current_device())
    return torch.device(name)


def _is_present(name: str) -> bool:
    """Tell whether this machine has the named device, such as "cuda:1" or "mps"."""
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


def memory_budget(device: torch.device) -> int:
    """Return the memory budget, in bytes, for training rows on a device.

    On CUDA it is 30% of the free memory, since shuffling needs as much again.
    """
    return (
        int(0.3 * torch.cuda.mem_get_info(device)[0])
        if device.type == "cuda"
        else _HOST_BYTES
    )


@cache
def recording_stream(device: torch.device) -> torch.cuda.Stream:
    """Return the CUDA stream on which all training steps on a device are recorded.

    There is only one, since cuBLAS never frees the workspace that it gives a stream.
    """
    return torch.cuda.Stream(device)


def dense_blocks(
    X: Any, rows: np.ndarray | None, width: int, device: torch.device
) -> Iterator[torch.Tensor]:
    """Yield ``X[rows]`` in blocks, as dense tensors on the device.

    X is an array or a CSR matrix, and ``rows=None`` takes all rows. ``width`` is the
    number of columns that the caller will expand a block to, which sets its length.
    """
    size = max((_CPU_CELLS if device.type == "cpu" else _DEVICE_CELLS) // width, 16)
    for start in range(0, X.shape[0] if rows is None else len(rows), size):
        chosen = slice(start, start + size)
        block = X[chosen if rows is None else rows[chosen]]
        block = block.toarray() if sparse.issparse(block) else block
        yield torch.tensor(np.ascontiguousarray(block), device=device)
