"""Reach rows that may lie in many pieces. Memory is the case of one piece."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from skmc._dataset._diagnostics import find_reordered, warn_of_order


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
        """Cut each piece by ``split(piece, index, n_parts)``; join the like parts.

        ``join`` may be given parts that it has joined already.
        """

    def run_in_waves(
        self,
        step: Callable[[Any, int, Any], Any],
        merge: Callable[[Any, list[Any]], Any],
        waves: list[range],
    ) -> Any:
        """Pass a state, at first None, from each wave of pieces to the next.

        A wave's pieces run ``step(piece, index, state)`` side by side, and
        ``merge(state, results)`` gives the next state.
        """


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

    def run_in_waves(self, step: Any, merge: Any, waves: list[range]) -> Any:
        return merge(None, [step(self.piece, 0, None)])


def only_partition(partitions: Partitions) -> Any:
    """Return the piece of partitions that are in memory."""
    return partitions.sum(lambda piece: piece)


def is_partitioned(values: Any) -> bool:
    """Recognise a Dask frame, series or array without importing Dask."""
    return hasattr(type(values), "to_delayed")


def align_partitions(
    arguments: dict[str, Any], needed: list[int] | None = None
) -> Partitions:
    """Return pieces that each hold a list of the arguments' own rows, X first.

    ``needed`` holds the positions of the columns of X to read; None is all.
    """
    if not any(map(is_partitioned, arguments.values())):
        values = list(arguments.values())
        warn_of_order(list(arguments), find_reordered(values))
        return InMemory(values)
    from skmc._frames import _dask_alignment

    on_dask = {name: each for name, each in arguments.items() if is_partitioned(each)}
    return _dask_alignment.align_collections(arguments, on_dask, needed)


def local_columns(X: Any) -> Any:
    """Return X, or if it is partitioned, something with its columns and no rows."""
    if not is_partitioned(X):
        return X
    from skmc._frames import _dask_alignment

    return _dask_alignment.empty_like(X)


def map_lazily(function: Callable[[Any], np.ndarray], X: Any, like: np.ndarray) -> Any:
    """Return a lazy array of each partition's result. ``like`` is an empty result."""
    from skmc._frames import _dask_alignment

    return _dask_alignment.map_to_array(function, X, like)


def hash_ids(ids: Any) -> np.ndarray:
    """Hash ids alike in every partition, whether 7 is stored as 7, 7.0 or "7"."""
    ids = np.asarray(ids)
    if ids.dtype.kind in "iub":
        return pd.util.hash_array(ids.astype(np.int64))
    codes, distinct = pd.factorize(ids, use_na_sentinel=False)
    texts = pd.Series(distinct, dtype=object).astype(str).str.removesuffix(".0")
    hashes = pd.util.hash_array(texts.to_numpy(object), categorize=False)
    is_whole = texts.str.fullmatch("-?[1-9][0-9]{0,18}|0").to_numpy(
        bool, na_value=False
    )
    whole = [int(text) % 2**64 for text in texts[is_whole]]
    hashes[is_whole] = pd.util.hash_array(np.array(whole, np.uint64))
    return hashes[codes]


def number_ids(ids: np.ndarray) -> np.ndarray:
    """Number the different ids, which may be stored in several types."""
    is_mixed = pd.api.types.infer_dtype(ids).startswith("mixed")
    return pd.factorize(hash_ids(ids) if is_mixed else ids)[0]
