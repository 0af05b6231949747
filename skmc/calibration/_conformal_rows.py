"""Set rows on Dask aside for the conformal step, and bring a bounded number home.

Each row, or each group of rows, falls into a random bucket. The first buckets are set
aside, so that sorted partitions all give their share.
"""

import zlib
from dataclasses import replace
from functools import partial

import numpy as np

from skmc._dataset._dataset import Dataset
from skmc._dataset._duplicates import find_duplicates
from skmc._dataset._partition import Partition
from skmc._dataset._sampling import sample_rows
from skmc._frames._partitions import number_ids
from skmc._utils._arrays import as_numbers, check_not_empty, check_total_weight

_N_BUCKETS = 2**16
# A few large groups would give enough rows, but show little of the coverage.
_ENOUGH_GROUPS = 2000
# At most about this many times the wanted rows are gathered.
_MOST_GATHERED = 5


def set_aside_on_dask(
    dataset: Dataset, n_wanted: int, seed: int
) -> tuple[Dataset, Partition, np.ndarray]:
    """Return the rows that train, the conformal rows in memory, and their clusters.

    About ``n_wanted`` rows are set aside, or a quarter if that is fewer.
    """
    partitions = dataset.partitions
    counts, n_rows, weight = partitions.sum(partial(_count_buckets, seed))
    check_not_empty(n_rows)
    check_total_weight(weight)
    filled = np.flatnonzero(counts)
    if len(filled) < 4:
        raise ValueError(
            "There are too few rows or groups to set a quarter aside for the conformal "
            "step. It takes at least 4 with weight."
        )
    n_buckets = int(np.searchsorted(counts[filled].cumsum(), n_wanted)) + 1
    if dataset.has_clusters:
        n_buckets = max(n_buckets, _ENOUGH_GROUPS)
    stop = int(filled[min(n_buckets, len(filled) // 4)])
    aside = partitions.map(partial(_take_buckets, seed, 0, stop))
    rows = sample_rows(aside, _MOST_GATHERED * n_wanted / counts[:stop].sum())
    clusters = rows.groups
    if clusters is None:
        clusters = find_duplicates(rows.table.whole_rows(), rows.y)
    clusters = np.arange(len(rows.y)) if clusters is None else number_ids(clusters)
    others = partitions.map(partial(_take_buckets, seed, stop, _N_BUCKETS))
    return replace(dataset, partitions=others), rows, clusters


def _buckets(seed: int, partition: Partition) -> np.ndarray:
    """Return each row's bucket, which it shares with its group or its duplicates."""
    # A checksum stands for the partition's number, so that each draws other positions.
    checksum = zlib.crc32(as_numbers(partition.y, "y").tobytes())
    keys = partition.random_keys(seed, checksum)
    if partition.groups is None and len(keys):
        duplicates = find_duplicates(partition.table.whole_rows(), partition.y)
        keys = keys if duplicates is None else keys[duplicates]
    return (keys % _N_BUCKETS).astype(np.intp)


def _count_buckets(seed: int, partition: Partition) -> list[object]:
    """Return each bucket's number of rows with weight, all rows, and their weight."""
    weight = partition.weight_or_ones
    counts = np.bincount(_buckets(seed, partition)[weight > 0], minlength=_N_BUCKETS)
    return [counts, len(weight), weight.sum()]


def _take_buckets(seed: int, start: int, stop: int, partition: Partition) -> Partition:
    """Return the rows with weight in the buckets from ``start`` to ``stop - 1``."""
    buckets = _buckets(seed, partition)
    is_inside = (start <= buckets) & (buckets < stop)
    return partition.take(np.flatnonzero(is_inside & (partition.weight_or_ones > 0)))
