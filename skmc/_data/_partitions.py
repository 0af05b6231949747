"""Reach rows that may lie in many pieces. Memory is the case of one piece."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd


class Partitions(Protocol):
    """Pieces of data, which functions visit where they lie."""

    @property
    def in_memory(self) -> bool:
        """Whether there is one piece, here, so that results need not be small."""

    def __len__(self) -> int:
        """Return the number of pieces."""

    def map(self, function: Callable[[Any], Any]) -> "Partitions":
        """Return the pieces that ``function`` makes of these."""

    def zip(self, other: Any) -> "Partitions":
        """Pair each piece with its like in other partitions of the same rows."""

    def sum(self, function: Callable[[Any], Any]) -> Any:
        """Add up ``function`` over the pieces. Lists add up item by item."""

    def regroup(
        self,
        split: Callable[[Any, int, int], list[Any]],
        join: Callable[[list[Any]], Any],
        n_parts: int,
    ) -> "Partitions":
        """Cut each piece by ``split(piece, index, n_parts)``; join the like parts."""

    def relay(self, step: Callable[[Any, int, Any], Any]) -> Any:
        """Pass ``step(piece, index, state)`` down the pieces, starting from None."""


@dataclass(frozen=True)
class InMemory:
    """One piece."""

    piece: Any
    in_memory = True

    def __len__(self) -> int:
        return 1

    def map(self, function: Callable[[Any], Any]) -> "InMemory":
        return InMemory(function(self.piece))

    def zip(self, other: "InMemory") -> "InMemory":
        return InMemory((self.piece, other.piece))

    def sum(self, function: Callable[[Any], Any]) -> Any:
        return function(self.piece)

    def regroup(self, split: Any, join: Any, n_parts: int) -> "InMemory":
        return InMemory(join(split(self.piece, 0, 1)))

    def relay(self, step: Callable[[Any, int, Any], Any]) -> Any:
        return step(self.piece, 0, None)


def only_piece(partitions: Partitions) -> Any:
    """Return the piece of partitions that are in memory."""
    return partitions.sum(lambda piece: piece)


def is_partitioned(values: Any) -> bool:
    """Recognise a Dask frame, series or array without importing Dask."""
    return hasattr(type(values), "to_delayed")


def line_up(**arguments: Any) -> Partitions:
    """Return pieces that each hold a list of the arguments' own rows."""
    if not any(map(is_partitioned, arguments.values())):
        return InMemory(list(arguments.values()))
    from skmc._data import _dask

    return _dask.line_up(
        arguments, [k for k in arguments if is_partitioned(arguments[k])]
    )


def local_columns(X: Any) -> Any:
    """Return X, or if it is partitioned, something with its columns and no rows."""
    if not is_partitioned(X):
        return X
    from skmc._data import _dask

    return _dask.empty_like(X)


def map_lazily(function: Callable[[Any], np.ndarray], X: Any, like: np.ndarray) -> Any:
    """Return a lazy array of each partition's result. ``like`` is an empty result."""
    from skmc._data import _dask

    return _dask.map_to_array(function, X, like)


def hash_ids(ids: Any) -> np.ndarray:
    """Hash ids alike in every partition, whether they are categories or not."""
    return pd.util.hash_array(np.asarray(ids), categorize=False)
