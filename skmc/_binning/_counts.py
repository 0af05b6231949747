"""Weighted value counts of a column. They add up across partitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmc._binning._kernels import sum_runs
from skmc._frames._columns import CategoricalColumn, Column, large_ints_to_categorical
from skmc._utils._jit import announce_compiling
from skmc._versions import Record

# How many values of a column a partition reports.
SKETCH_SIZE = 50_000
_FEW_VALUES = 100


@dataclass(frozen=True)
class NumberCounts(Record, tag="numbers", in_files=True):
    """Weighted value counts of a numeric column, which ``+`` merges.

    ``values`` are distinct and ascending. ``missing`` is the weight of the NaN rows.
    """

    values: np.ndarray
    weights: np.ndarray
    missing: float
    kind: str = "number"

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        if isinstance(other, CategoryCounts):
            return other + self
        both = count_numbers(
            _merge_float32_duplicates(np.concatenate([self.values, other.values])),
            np.concatenate([self.weights, other.weights]),
        )
        kind = self.kind if len(self) else other.kind
        missing = self.missing + other.missing
        return NumberCounts(both.values, both.weights, missing, kind).thinned(
            SKETCH_SIZE
        )

    def __len__(self) -> int:
        return len(self.values)

    def thinned(self, max_values: int) -> "NumberCounts":
        """Merge neighbouring values to leave at most ``max_values``, for transfer."""
        if len(self) <= max_values:
            return self
        # The largest value stays apart, so that the range is still known.
        starts = np.append(
            quantile_starts(self.weights[:-1], max_values - 1), len(self) - 1
        )
        weights = np.add.reduceat(self.weights, starts)
        return NumberCounts(self.values[starts], weights, self.missing, self.kind)


@dataclass(frozen=True)
class CategoryCounts(Record, tag="counts", in_files=True):
    """Weighted value counts of a categorical column, which ``+`` merges.

    ``missing`` is the weight of the rows with no value.

    ``+`` keeps the ``SKETCH_SIZE`` commonest categories, and pools the rest under the
    key None.
    """

    weights: dict[Any, float]
    missing: float

    def __add__(self, other: "ValueCounts") -> "CategoryCounts":
        weights = dict(self.weights)
        for category, weight in as_categories(other).weights.items():
            weights[category] = weights.get(category, 0.0) + weight
        return CategoryCounts(weights, self.missing + other.missing).thinned(
            SKETCH_SIZE
        )

    def __len__(self) -> int:
        return len(self.weights)

    def thinned(self, max_values: int) -> "CategoryCounts":
        """Keep the ``max_values`` commonest categories; pool the rest under None."""
        if len(self) <= max_values:
            return self
        ranked = sorted(self.weights.items(), key=lambda item: -item[1])
        weights = dict(ranked[:max_values])
        rest = sum(weight for _, weight in ranked[max_values:])
        weights[None] = weights.get(None, 0.0) + rest
        return CategoryCounts(weights, self.missing)


ValueCounts = NumberCounts | CategoryCounts


def _merge_float32_duplicates(values: np.ndarray) -> np.ndarray:
    """Replace each value that is another's float32 rounding by the precise value.

    Partitions may hold one column as float32 and as float64, and 0.1 must count once.
    Arrays of more than ``_FEW_VALUES`` values are returned unchanged.
    """
    if len(values) > _FEW_VALUES:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        pairs = zip(values.astype(np.float32).tolist(), values.tolist(), strict=True)
    in_full = {short: full for short, full in pairs if short != full and short % 1 > 0}
    return np.array([in_full.get(value, value) for value in values.tolist()])


def as_categories(counts: ValueCounts) -> CategoryCounts:
    """Convert counts to ``CategoryCounts``, with a category per distinct number."""
    if isinstance(counts, CategoryCounts):
        return counts
    pairs = zip(counts.values.tolist(), counts.weights.tolist(), strict=True)
    return CategoryCounts(dict(pairs), counts.missing)


def count_values(column: Column | None, weight: np.ndarray | None) -> ValueCounts:
    """Return a column's weighted value counts, leaving out values of zero weight."""
    column = large_ints_to_categorical(column)
    if column is None:  # nested values, of which none can be listed
        return CategoryCounts({None: 1.0}, 0.0)
    if not isinstance(column, CategoricalColumn):
        return count_numbers(column.values, weight, column.kind)
    codes = np.add(column.codes, 1, dtype=np.intp)
    missing, *sums = np.bincount(codes, weight, len(column.categories) + 1).tolist()
    weights: dict[Any, float] = {}
    for category, total in zip(column.categories, sums, strict=True):
        if total > 0:
            weights[category] = weights.get(category, 0.0) + total
    return CategoryCounts(weights, missing)


def count_numbers(
    values: np.ndarray, weight: np.ndarray | None, kind: str = "number"
) -> NumberCounts:
    """Sum the weight of each distinct number. With ``weight=None``, count the rows."""
    if weight is None:
        values, weight = np.sort(values), np.ones(len(values))
    else:
        order = np.argsort(values)
        values, weight = values[order], weight[order]
    announce_compiling(sum_runs)  # every audit and every fit starts here
    distinct, weights, missing = sum_runs(values, weight, 0.0)
    return NumberCounts(distinct, weights, missing, kind)


def quantile_starts(weights: np.ndarray, n_bins: int) -> np.ndarray:
    """Split sorted values into at most ``n_bins`` bins of similar total weight.

    ``weights`` holds each distinct value's weight. Return the index of each bin's first
    value. A very common value counts as one bin's worth, or it would use up the
    quantiles that the other values need.
    """
    if len(weights) <= n_bins:
        return np.arange(len(weights))
    cap = weights.sum() / n_bins
    for _ in range(n_bins):
        heavy = weights > cap * (1 + 1e-9)
        if not heavy.any():
            break
        lower = weights[~heavy].sum() / max(n_bins - heavy.sum(), 1)
        if not 0 < lower < cap * (1 - 1e-9):
            break
        cap = lower
    capped = np.minimum(weights, cap) if weights.max() > cap else weights
    ends = np.cumsum(capped)
    # The nudge settles exact ties the same way, whatever the scale of the weights.
    cuts = (np.arange(n_bins) - 1e-7) * (ends[-1] / n_bins)
    # A bin starts at the first value whose middle is past the cut.
    starts = np.searchsorted(ends, cuts)
    is_start = np.zeros(len(weights) + 1, bool)
    is_start[starts + (ends[starts] - capped[starts] / 2 < cuts)] = True
    return is_start[:-1].nonzero()[0]


def group_of_bin(starts: np.ndarray) -> np.ndarray:
    """Map each of 256 bins to its group, given the first bin of each group."""
    return np.searchsorted(starts, np.arange(256), side="right") - 1
