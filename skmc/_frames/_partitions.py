"""Visit rows that may lie in many partitions. Data in memory is one partition."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd


class Partitions(Protocol):
    """A sequence of partitions, to which functions are applied where the data lies."""

    @property
    def in_memory(self) -> bool:
        """Whether there is one local partition, so that results need not be small."""

    def __len__(self) -> int:
        """Return the number of partitions."""

    def map(self, function: Callable[[Any], Any]) -> "Partitions":
        """Return new partitions, each the result of ``function`` on one of these."""

    def zip(self, other: Any) -> "Partitions":
        """Pair each partition with the one at the same position in ``other``."""

    def sum(self, function: Callable[[Any], Any]) -> Any:
        """Add up ``function`` over the partitions. Lists add up item by item."""

    def persist(self) -> "Partitions":
        """Compute the partitions, and keep them for as long as the result is held."""


class ManyPartitions(Partitions, Protocol):
    """Partitions on Dask, between which rows can move."""

    def map_numbered(self, function: Callable[[Any, int], Any]) -> "ManyPartitions":
        """Return the results of ``function(partition, index)``."""

    def joined(self, size: int, join: Callable[[list[Any]], Any]) -> "ManyPartitions":
        """Join each run of ``size`` partitions into one."""

    def regroup(
        self,
        split: Callable[[Any, int, int], list[Any]],
        join: Callable[[list[Any]], Any],
    ) -> "ManyPartitions":
        """Shuffle the rows, so that those with one hash end up in one partition.

        ``split(partition, stride, n_ways)`` cuts a partition into ``n_ways`` parts, by
        hash // stride % n_ways. ``join`` concatenates parts.
        """


@dataclass(frozen=True)
class InMemory:
    """``Partitions`` that consist of one partition, in this process."""

    partition: Any
    in_memory = True

    def __len__(self) -> int:
        return 1

    def map(self, function: Callable[[Any], Any]) -> "InMemory":
        return InMemory(function(self.partition))

    def zip(self, other: "InMemory") -> "InMemory":
        return InMemory((self.partition, other.partition))

    def sum(self, function: Callable[[Any], Any]) -> Any:
        return function(self.partition)

    def persist(self) -> "InMemory":
        return self


def only_partition(partitions: Partitions) -> Any:
    """Return the single partition of data that is in memory."""
    return partitions.sum(lambda partition: partition)


def is_partitioned(values: Any) -> bool:
    """Recognise a Dask frame, series or array without importing Dask."""
    return hasattr(type(values), "to_delayed")


def align_partitions(
    arguments: dict[str, Any], needed: list[int] | None = None
) -> ManyPartitions:
    """Return partitions that each list the same rows of all the Dask arguments.

    X comes first. ``needed`` holds the positions of its columns to load; None is all.
    """
    from skmc._frames import _dask_alignment

    on_dask = {name: each for name, each in arguments.items() if is_partitioned(each)}
    return _dask_alignment.align_collections(arguments, on_dask, needed)


def local_columns(X: Any) -> Any:
    """Return X, or if it is on Dask, a local copy with its columns and no rows."""
    if not is_partitioned(X):
        return X
    from skmc._frames import _dask_alignment

    return _dask_alignment.empty_like(X)


def map_lazily(function: Callable[[Any], np.ndarray], X: Any, like: np.ndarray) -> Any:
    """Return a lazy array of each partition's result. ``like`` is an empty result."""
    from skmc._frames import _dask_alignment

    return _dask_alignment.map_to_array(function, X, like)


def hash_ids(ids: Any) -> np.ndarray:
    """Return a uint64 hash of each id, which is the same for 7, 7.0 and "7"."""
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
    """Return an integer code from 0 for each id. The ids may mix dtypes."""
    is_mixed = pd.api.types.infer_dtype(ids).startswith("mixed")
    return pd.factorize(hash_ids(ids) if is_mixed else ids)[0]
