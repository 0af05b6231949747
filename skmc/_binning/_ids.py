"""Columns with more categories than there are bins, such as ads, shops or postcodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from skmc._binning._coding import MAX_BINS, CategoryCoding
from skmc._binning._embeddings import MAX_POINTS, k_means
from skmc._binning._lookup import CategoryLookup
from skmc._frames._columns import Column

MAX_IDS = 1_000_000


@dataclass(frozen=True, eq=False)
class IdColumn(CategoryLookup):
    """Numbers the ids of one column of X, while their offsets are fitted."""

    name: str
    position: int
    ids: list[Any]

    @cached_property
    def bin_of(self) -> dict[Any, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def encode(self, column: Column | None) -> np.ndarray:
        """Return each row's number; ``len(ids)`` if its id is missing or not listed."""
        return self.look_up(column, len(self.ids), len(self.ids), np.int32)


@dataclass(frozen=True, eq=False)
class IdCoding(CategoryCoding, tag="ids", in_files=True):
    """The binning of ids by their offsets: ``bins[i]`` is that of ``categories[i]``.

    Bin 0 has no offset. It holds missing values, and every id that is not listed.
    """

    bins: np.ndarray

    @property
    def n_values(self) -> int:
        return len(self.shares)

    @property
    def missing_bin(self) -> int:
        return 0

    @cached_property
    def bin_of(self) -> dict[Any, int]:
        return dict(zip(self.categories, self.bins.tolist(), strict=True)) | {None: 0}

    def encode(self, column: Column | None) -> np.ndarray:
        return self.look_up(column, 0, 0, np.uint8)

    def describe(self, start: int, stop: int) -> str:
        return f"{self.name} is in band {start}"


def band_offsets(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round the ids' offsets, of shape (n_outputs, n_ids), to at most 253 values.

    Return each id's bin, from 1 on, and the bins' mean offsets: (n_outputs, n_bins).
    Bin 0 is kept for an offset of 0.
    """
    if len(offsets) == 1:
        # Quantiles serve the many small offsets, and even steps the few large ones.
        points = np.linspace(0, 1, MAX_BINS // 2)
        steps = offsets.min() + np.ptp(offsets) * points
        edges = np.union1d(np.quantile(offsets, points[1:-1]), steps[1:-1])
        bands = np.searchsorted(edges, offsets[0])
    else:
        sample = offsets.T[:: offsets.shape[1] // MAX_POINTS + 1]
        bands = pairwise_distances_argmin(offsets.T, k_means(sample, MAX_BINS - 1))
    bins = np.unique(bands, return_inverse=True)[1] + 1
    sizes = np.maximum(np.bincount(bins), 1)
    means = np.array([np.bincount(bins, each) / sizes for each in offsets])
    return bins.astype(np.uint8), means
