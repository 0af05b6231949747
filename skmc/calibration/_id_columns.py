"""Find the columns that have too many categories for bins, and list their ids."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._coding import MAX_BINS
from skmc._binning._counts import CategoryCounts, ValueCounts
from skmc._binning._ids import MAX_IDS, IdColumn
from skmc._dataset._dataset import Dataset
from skmc._dataset._identifiers import has_code_title, has_id_title
from skmc._dataset._partition import Partition
from skmc._dataset._summary import DatasetSummary
from skmc._frames._categories import merge_equal_categories
from skmc._frames._columns import CategoricalColumn

# With more ids than this share of the rows, too few repeat to learn from.
_MAX_SHARE_DISTINCT = 0.9
# The sums by id have a number for each output. This many take about 1 GB.
_MAX_OFFSETS = 4_000_000


@dataclass(frozen=True)
class _IdCounts:
    """The weight of each id, which ``+`` merges, keeping the commonest."""

    weights: pd.Series
    n_rows: int
    n_distinct: int  # summed over the partitions, so at least the true number

    def __add__(self, other: "_IdCounts") -> "_IdCounts":
        both = (
            pd.concat([self.weights, other.weights]).groupby(level=0, sort=False).sum()
        )
        n_merged = len(self.weights) + len(other.weights) - len(both)
        return _IdCounts(
            both.nlargest(2 * MAX_IDS) if len(both) > 2 * MAX_IDS else both,
            self.n_rows + other.n_rows,
            self.n_distinct + other.n_distinct - n_merged,
        )


def find_id_columns(
    dataset: Dataset,
    summary: DatasetSummary,
    positions: Sequence[int],
    repair_groups: Collection[int],
    n_outputs: int,
    is_rate_table: bool,
) -> list[IdColumn]:
    """Return those of the columns whose ids repeat, each with its commonest ids."""
    label = dataset.columns.label
    chosen = []
    for at in positions:
        numbers_are_ids = at in repair_groups or has_id_title(label(at))
        # A rate table must stay short. Neighbouring postcodes are alike, so there
        # they are cut into ranges like other numbers.
        if has_code_title(label(at)) and not is_rate_table:
            numbers_are_ids = True
        if _may_hold_ids(summary.columns[at].counts, numbers_are_ids):
            chosen.append(at)
    if not chosen:
        return []
    columns = []
    found = dataset.partitions.sum(partial(_count_ids, chosen))
    for at, counts in zip(chosen, found, strict=True):
        if counts.n_distinct > _MAX_SHARE_DISTINCT * counts.n_rows:
            continue
        pairs = zip(counts.weights.index.tolist(), counts.weights.tolist(), strict=True)
        weights = merge_equal_categories(dict(pairs))
        limit = min(MAX_IDS, _MAX_OFFSETS // n_outputs)
        ids = sorted(weights, key=weights.__getitem__, reverse=True)[:limit]
        columns.append(IdColumn(label(at), at, ids))
    return columns


def _may_hold_ids(counts: ValueCounts, numbers_are_ids: bool) -> bool:
    """Tell whether a column has more categories than bins.

    Whole numbers count as categories only if ``numbers_are_ids``.
    """
    if len(counts) <= MAX_BINS or isinstance(counts, CategoryCounts):
        return len(counts) > MAX_BINS
    is_whole = (
        counts.kind == "number" and (counts.values == counts.values.round()).all()
    )
    return bool(is_whole) and numbers_are_ids


def _count_ids(positions: list[int], partition: Partition) -> list[_IdCounts]:
    """Count the ids of some columns, in the rows of one partition that have weight."""
    found = []
    for position in positions:
        column: Any = partition.table.column(position)
        column = getattr(column, "exact", None) or column
        if not isinstance(column, CategoricalColumn):
            codes, values = pd.factorize(column.values)
            column = CategoricalColumn(codes, values.tolist())
        size = len(column.categories) + 1
        codes = np.add(column.codes, 1, dtype=np.intp)
        sums = np.bincount(codes, partition.weight_or_ones, size)[1:]
        weights = pd.Series(sums, pd.Index(column.categories, object))[sums > 0]
        n_rows = np.count_nonzero(codes * partition.weight_or_ones)
        found.append(_IdCounts(weights, int(n_rows), len(weights)))
    return found
