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

    def map(self, function: Callable[[Any], Any]) -> "Partitions":
        """Return the pieces that ``function`` makes of these."""

    def zip(self, other: Any) -> "Partitions":
        """Pair each piece with its like in other partitions of the same rows."""

    def sum(self, function: Callable[[Any], Any]) -> Any:
        """Add up ``function`` over the pieces. Lists add up item by item."""


@dataclass(frozen=True)
class InMemory:
    """One piece."""

    piece: Any
    in_memory = True

    def map(self, function: Callable[[Any], Any]) -> "InMemory":
        return InMemory(function(self.piece))

    def zip(self, other: "InMemory") -> "InMemory":
        return InMemory((self.piece, other.piece))

    def sum(self, function: Callable[[Any], Any]) -> Any:
        return function(self.piece)


def is_dask(values: Any) -> bool:
    """Recognise a Dask frame, series or array without importing Dask."""
    return hasattr(type(values), "to_delayed")


def hash_ids(ids: Any) -> np.ndarray:
    """Hash ids alike in every partition, whether they are categories or not."""
    return pd.util.hash_array(np.asarray(ids), categorize=False)
