"""Bring a random sample of partitioned rows into memory."""

from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skmc._dataset._partition import Partition
from skmc._frames._partitions import Partitions, only_partition
from skmc._frames._table import Table

_ARRAYS = [each.name for each in fields(Partition) if each.name not in ("X", "table")]


def sample_rows(partitions: Partitions, share: float) -> Partition:
    """Return about ``share`` of the rows, as one partition. In memory, return all.

    No single partition can stand for the others, since files are often sorted.
    """
    if partitions.in_memory:
        return only_partition(partitions)
    (parts,) = partitions.sum(partial(_draw, share))
    frames, *values = zip(*parts, strict=True)
    is_pandas = isinstance(frames[0], pd.DataFrame | pd.Series)
    X = pd.concat(frames) if is_pandas else np.concatenate(frames)
    arrays: list[Any] = [
        None if each[0] is None else np.concatenate(each, axis=-1) for each in values
    ]
    return Partition(X, Table(X), *arrays)


def _draw(share: float, partition: Partition) -> list[tuple[list[Any]]]:
    """Return X and the arrays of some rows, in a tuple, which a sum concatenates."""
    luck = np.random.default_rng(len(partition.y)).random(len(partition.y))
    drawn = partition.take(np.flatnonzero(luck < share))
    return [([drawn.X, *(getattr(drawn, name) for name in _ARRAYS)],)]
