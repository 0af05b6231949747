"""Validate and inspect the skorch callbacks that a user passes."""

from collections.abc import Iterable
from typing import Any

import torch
from skorch import callbacks as skorch
from skorch.callbacks import Callback

_BATCH_HOOKS = "on_batch_begin", "on_batch_end", "on_grad_computed"


def without_names(callbacks: Iterable[Any] | None) -> list[Any]:
    """Return the callbacks of a list in which some are (name, callback) pairs."""
    return [c[1] if isinstance(c, tuple | list) else c for c in callbacks or []]


def is_a(callback: Any, kinds: Any) -> bool:
    """Like ``isinstance``, for a callback that may be an instance or a class."""
    return issubclass(callback if isinstance(callback, type) else type(callback), kinds)


def check_callbacks(callbacks: Any, trains_once: bool) -> None:
    """Raise ValueError for callbacks that cannot work on a stack of candidates.

    ``trains_once`` is False if the search may train several stacks in turn.
    """
    if callbacks is not None and not isinstance(callbacks, list | tuple):
        raise ValueError(
            f"callbacks must be a list of skorch callbacks; got {callbacks!r}."
        )
    for callback in without_names(callbacks):
        name = getattr(callback, "__name__", type(callback).__name__)
        if is_a(callback, skorch.InputShapeSetter):
            raise ValueError(
                f"{name} is not supported: the network takes its input shape from "
                "the encoding. Leave it out."
            )
        is_scoring = is_a(callback, (skorch.EpochScoring, skorch.BatchScoring))
        if is_scoring and not getattr(callback, "use_caching", True):
            raise ValueError(
                f"{name} is not supported with use_caching=False: a stack of "
                "candidates cannot predict again. Use use_caching=True."
            )
        for_one_run = skorch.LoadInitState, skorch.NeptuneLogger, skorch.MlflowLogger
        if is_a(callback, for_one_run) and not trains_once:
            raise ValueError(
                f"{name} is not supported with sizes='auto', which may train several "
                "nets in turn. Give a list of sizes."
            )


def watches_batches(callback: Callback) -> bool:
    """Tell whether a callback needs skorch's hooks and history for every batch."""
    return isinstance(callback, skorch.PassthroughScoring) or any(
        getattr(type(callback), hook, None) is not getattr(Callback, hook)
        for hook in _BATCH_HOOKS
    )


def on_cpu(value: Any) -> Any:
    """Move the tensors in a value to the CPU. Lists and dicts are changed in place."""
    if isinstance(value, torch.Tensor):
        return value.cpu()
    if isinstance(value, dict | list):
        keys = list(value) if isinstance(value, dict) else range(len(value))
        for key in keys:
            if (moved := on_cpu(value[key])) is not value[key]:
                value[key] = moved
    return tuple(map(on_cpu, value)) if type(value) is tuple else value
