"""Codings: fitted maps from a column's values to bin numbers, with a name per bin.

A coding's bins hold values first, and missing values last if there were any. A value
that the coding has not seen gets -1, which in one byte is ``UNKNOWN_BIN``.

``group_coding`` cuts a column into the groups that segments are made of, with a bin for
each. ``fine_coding`` has the same groups, and cuts them into finer bins for trees.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._counts import (
    CategoryCounts,
    NumberCounts,
    ValueCounts,
    quantile_starts,
)
from skmc._binning._kernels import find_bins, sum_runs
from skmc._binning._lookup import CategoryLookup
from skmc._binning._numbers import show_number, undo_float32_rounding
from skmc._frames._categories import merge_equal_categories
from skmc._frames._columns import (
    CategoricalColumn,
    Column,
    NumericColumn,
)
from skmc._versions import Fields, Record

MAX_BINS = 254
UNKNOWN_BIN = 255
# An ordered column with this many values or fewer has a group for each value.
MAX_OWN_GROUPS = 24
N_RANGES = 5
_FLOAT32_ROUNDING = 2.0**-23


@dataclass(frozen=True, eq=False)
class RangeCoding(Record, tag="ranges", in_files=True):
    """The binning of a numeric column into ranges of values.

    ``edges[b]`` is where bin b + 1 starts. Consecutive bins form groups, which are the
    ranges that reports name.
    """

    name: str
    kind: str  # "number", "date" or "duration"
    edges: np.ndarray
    lows: np.ndarray  # the start of each bin, as it is displayed
    means: np.ndarray  # the mean value in each bin
    shares: np.ndarray  # of the total weight in each bin, with missing values last
    exact: bool  # whether each group held a single value
    group_starts: np.ndarray  # the first bin of each group
    is_all_pooled = False

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        # Patches of version 1 store their own groups, so these are never used.
        return stored | {"group_starts": np.arange(len(stored["shares"]))}

    @property
    def n_values(self) -> int:
        """The number of bins, not counting the one for missing values."""
        return len(self.lows)

    @property
    def missing_bin(self) -> int:
        """The bin of missing values, or ``UNKNOWN_BIN`` if there were none at fit."""
        return self.n_values if len(self.shares) > self.n_values else UNKNOWN_BIN

    def encode(self, column: Column | None) -> np.ndarray:
        """Return the bin of each row, as uint8."""
        values = numeric_values(column, self.name, self.kind)
        return find_bins(values, self.edges, self.missing_bin)

    def show_edge(self, start: int) -> str:
        """Format the lower edge of bin ``start`` at full precision.

        An edge that ``_edges_at`` lowered for float32 is shown as the original cut,
        and one that ``quantile_edges`` put a little off centre as the centre.
        """
        edge, low = float(self.edges[start - 1]), float(self.lows[start])
        if self.kind != "number":
            moment = pd.Timestamp if self.kind == "date" else pd.Timedelta
            return str(moment(edge, unit="s")).removesuffix(" 00:00:00")
        is_cut = (
            start in self.group_starts
            and low - edge <= 2 * _FLOAT32_ROUNDING * abs(low)
        )
        if is_cut:
            return repr(max(undo_float32_rounding(low), edge)).removesuffix(".0")
        shorter = (float(f"{edge:.{digits}g}") for digits in range(1, 17))
        near = (x for x in (0.0, *shorter) if abs(x - edge) <= 1e-6 * (low - edge))
        shown = next(near, edge) if np.isfinite(low) else edge
        return repr(shown).removesuffix(".0")

    def describe(self, start: int, stop: int) -> str:
        """Describe the bins ``start`` to ``stop - 1``, as in "30 ≤ age < 40"."""
        if start == self.n_values:
            return f"{self.name} is missing"
        low = show_number(self.lows[start], self.kind)
        if self.exact and stop == start + 1:
            return f"{self.name} = {low}"
        if stop == self.n_values:
            return f"{self.name} ≥ {low}"
        below = f"{self.name} < {show_number(self.lows[stop], self.kind)}"
        return f"{low} ≤ {below}" if start else below


@dataclass(frozen=True, eq=False)
class CategoryCoding(CategoryLookup, Record, tag="levels", in_files=True):
    """The binning of a categorical column: a bin for each of ``categories``.

    The rare categories in ``pooled`` share the next bin, and missing values have the
    last. ``shares`` holds each bin's share of the total weight.
    """

    name: str
    categories: list[Any] = field(metadata={"stored_as": "levels"})
    pooled: list[Any]
    shares: np.ndarray

    @property
    def n_values(self) -> int:
        """The number of bins, not counting the one for missing values."""
        return len(self.categories) + bool(self.pooled)

    @property
    def is_all_pooled(self) -> bool:
        """Whether every category is rare, as in a column of identifiers."""
        return bool(self.pooled) and not self.categories

    @property
    def missing_bin(self) -> int:
        """The bin of missing values, or ``UNKNOWN_BIN`` if there were none at fit."""
        return self.n_values if len(self.shares) > self.n_values else UNKNOWN_BIN

    @cached_property
    def bin_of(self) -> dict[Any, int]:
        codes = {category: code for code, category in enumerate(self.categories)}
        return codes | dict.fromkeys(self.pooled, len(self.categories))

    def encode(self, column: Column | None) -> np.ndarray:
        """Return the bin of each row: uint8, or int16 if there are over 255 bins."""
        other = self.bin_of.get(None, -1)  # None stands for categories too rare to list
        dtype = np.uint8 if len(self.shares) <= UNKNOWN_BIN else np.int16
        missing = self.n_values if len(self.shares) > self.n_values else -1
        return self.look_up(column, other, missing, dtype)

    @property
    def group_starts(self) -> np.ndarray:
        """The first bin of each group. Every bin is a group of its own."""
        return np.arange(len(self.shares))

    def describe(self, start: int, stop: int) -> str:
        """Describe the bin ``start``, as in "sex = F". ``stop`` is ignored."""
        if start == self.n_values:
            return f"{self.name} is missing"
        if start == len(self.categories):
            return f"{self.name} is a rare level"
        category = self.categories[start]
        shown = show_number(category) if isinstance(category, float) else category
        return f"{self.name} = {shown}"


Coding = RangeCoding | CategoryCoding


def numeric_values(column: Column | None, name: str, kind: str) -> np.ndarray:
    """Return a column's values as floats; raise if it no longer holds ``kind``.

    ``kind`` is what the column held at fit: "number", "date" or "duration".
    """
    if isinstance(column, CategoricalColumn):
        column = _categories_as_numbers(column, kind)
    if column is None or (column.kind != kind and not np.isnan(column.values).all()):
        raise ValueError(
            f"Column {name!r} held {kind}s at fit, and now holds something else. "
            "Give it the type that it had."
        )
    return column.values


def _categories_as_numbers(
    column: CategoricalColumn, kind: str
) -> NumericColumn | None:
    """Convert a categorical column to a numeric one; None if any category is text."""
    if not len(column.categories):
        return NumericColumn(np.full(len(column.codes), np.nan), kind)
    if any(isinstance(category, str) for category in column.categories):
        return None
    return NumericColumn(
        np.array([*column.categories, np.nan], float).take(column.codes)
    )


def normalize_shares(weights: Any, missing: float) -> np.ndarray:
    """Normalise the bins' weights to sum to 1, appending ``missing`` if positive."""
    weights = np.append(weights, [missing] if missing > 0 else [])
    return weights / weights.sum()


def quantile_edges(counts: NumberCounts, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut the values into at most ``n_bins`` bins of similar weight.

    Return the edges, which lie half-way between values, and the index in
    ``counts.values`` of each bin's first value.
    """
    starts = quantile_starts(counts.weights, n_bins)
    below, above = counts.values[starts[1:] - 1], counts.values[starts[1:]]
    with np.errstate(invalid="ignore"):
        # A little off centre, so that no round number sits on an edge.
        middle = below * 0.5000001 + above * 0.4999999
        is_count = (above - below == 1) & (np.abs(above) < 1e6)
        middle[is_count] = middle[is_count].round(7)  # so that tables show few digits
    return np.where((middle > below) & (middle <= above), middle, above), starts


def fine_coding(
    name: str, counts: ValueCounts, max_bins: int = MAX_BINS, n_ranges: int = N_RANGES
) -> Coding:
    """Bin a column for boosting, in at most ``max_bins`` bins and one for missing.

    Numeric bins nest inside up to ``n_ranges`` groups, which by default are those that
    ``group_coding`` would give.
    """
    if isinstance(counts, CategoryCounts):
        return _category_coding(name, counts, max_bins)
    group_starts, cuts = _group_cuts(counts, n_ranges)
    if len(group_starts) == len(counts) <= max_bins:  # each value is a group already
        edges, lows = _edges_at(cuts, counts), np.append(counts.values[:1], cuts)
        return _range_coding(name, counts, group_starts, edges, lows)
    n_reserved = 0 if len(counts) <= max_bins else len(cuts)
    fine_edges, fine_starts = quantile_edges(counts, max_bins - n_reserved)
    is_start = np.zeros(len(counts), bool)
    is_start[fine_starts] = is_start[group_starts] = True
    starts = is_start.nonzero()[0]
    groups = np.searchsorted(starts, group_starts)
    lows = counts.values[starts]
    edges = np.empty(len(starts[1:]))
    edges[np.searchsorted(starts, fine_starts[1:]) - 1] = fine_edges
    edges[groups[1:] - 1], lows[groups[1:]] = _edges_at(cuts, counts), cuts
    return _range_coding(name, counts, starts, edges, lows, groups)


def time_coding(
    name: str, counts: NumberCounts, n_ranges: int = N_RANGES
) -> RangeCoding:
    """Bin time as ``fine_coding`` does, and add a last bin for all later values."""
    coding = fine_coding(name, counts, MAX_BINS - 1, n_ranges)
    assert isinstance(coding, RangeCoding)
    last = counts.values[-1]
    step = np.diff(counts.values).min()
    # Half-way to where the next value would be, so that no rounding crosses it. The
    # finer ranges are for rate tables, where whole numbers need a whole cut.
    is_whole = n_ranges > N_RANGES and not (counts.values % 1).any()
    edge = last + (step if is_whole else step / 2)
    return replace(
        coding,
        edges=np.append(coding.edges, edge),
        lows=np.append(coding.lows, edge),
        means=np.append(coding.means, last),
        shares=np.insert(coding.shares, coding.n_values, 0.0),
        # The group of missing values moves up by one.
        group_starts=coding.group_starts + (coding.group_starts >= coding.n_values),
    )


def score_coding(counts: NumberCounts, n_bins: int = 255) -> RangeCoding:
    """Bin a score by quantiles. Scores that differ only by rounding share a bin."""
    values = counts.values.copy()
    # Scores far from zero differ in their last digits only.
    spread = np.ptp(values) / (np.abs(values).max() + 1e-300)
    rounding = 1e-11 * (spread if spread > 1e-13 else 1)
    counts = NumberCounts(*sum_runs(values, counts.weights.copy(), rounding))
    edges, starts = quantile_edges(counts, n_bins)
    return _range_coding("score", counts, starts, edges, counts.values[starts])


def group_coding(name: str, counts: ValueCounts, max_categories: int) -> Coding:
    """Bin a column for reports: by category, or in a few ranges with round ends."""
    if isinstance(counts, CategoryCounts):
        return _category_coding(name, counts, max_categories)
    starts, cuts = _group_cuts(counts)
    lows = np.append(counts.values[:1], cuts)
    return _range_coding(name, counts, starts, _edges_at(cuts, counts), lows)


def _group_cuts(
    counts: NumberCounts, n_ranges: int = N_RANGES
) -> tuple[np.ndarray, np.ndarray]:
    """Split a numeric column into groups: one per value, or ranges with round ends.

    Return the index in ``counts.values`` of each group's first value, and the values at
    which the second and later groups start.
    """
    values = counts.values
    # Ranges of two or three whole numbers would only miss the cuts between them.
    is_narrow = len(counts) <= 3 * n_ranges and (values == values.round()).all()
    if len(counts) <= MAX_OWN_GROUPS or is_narrow:
        return np.arange(len(counts)), values[1:]
    cumulative = np.cumsum(counts.weights) / counts.weights.sum()
    starts = quantile_starts(counts.weights, n_ranges)[1:]
    # Any cut within 2% of the rows of the quantile will do, or within less if the
    # ranges are narrow. Take the roundest.
    slack = min(0.02, 0.3 / n_ranges)
    windows = cumulative[starts - 1] + np.array([[-slack], [slack]]) + 1e-9
    firsts, lasts = np.minimum(np.searchsorted(cumulative, windows), len(counts) - 1)
    around = values[[np.minimum(firsts, starts - 1), np.maximum(lasts, starts), starts]]
    cuts = [
        _roundest(low, high, near, counts.kind) for low, high, near in around.T.tolist()
    ]
    edges = _edges_at(np.array(cuts, float), counts)
    starts, kept = np.unique(np.searchsorted(values, edges), return_index=True)
    return np.append(0, starts), np.array(cuts, float)[kept]


def _edges_at(cuts: np.ndarray, counts: NumberCounts) -> np.ndarray:
    """Return the bin edges for ``cuts``, lowered by the rounding error of a float32.

    A value on a cut, such as 0.7, then gets the same bin as float32 and as float64.
    """
    if counts.kind != "number" or not len(cuts):
        return cuts
    with np.errstate(invalid="ignore"):
        lowered = cuts - _FLOAT32_ROUNDING * np.abs(cuts) * (cuts % 1 > 0)
    # Do not lower an edge past an observed value, unless that is the cut as a float32.
    below = counts.values[np.searchsorted(counts.values, cuts) - 1]
    with np.errstate(over="ignore"):
        is_cut = (below == cuts.astype(np.float32)) & (below > counts.values[0])
    is_cut &= len(counts) > MAX_OWN_GROUPS
    return np.where(lowered > below, lowered, np.where(is_cut, below, cuts))


def _roundest(low: float, high: float, near: float, kind: str) -> float:
    """Return a number in (low, high] with few digits, close to ``near``."""
    if not np.isfinite(near):
        return near
    if kind == "number":
        low, high, near = map(undo_float32_rounding, (low, high, near))
        rounded = (float(f"{near:.{digits}g}") for digits in range(1, 13))
    else:
        rounded = (round(near / unit) * float(unit) for unit in (86400, 3600, 60, 1))
    return next((value for value in rounded if low < value <= high), near)


def _range_coding(
    name: str,
    counts: NumberCounts,
    starts: np.ndarray,
    edges: Any,
    lows: Any,
    groups: np.ndarray | None = None,
) -> RangeCoding:
    """Build a ``RangeCoding`` from given bins, computing their means and shares.

    ``starts`` holds the index in ``counts.values`` of each bin's first value.
    ``groups`` holds the first bin of each group; None makes each bin a group.
    """
    weights = means = np.empty(0)
    if len(counts):
        values = counts.values
        if np.isinf(values[[0, -1]]).any():
            finite = values[np.isfinite(values)]
            values = np.clip(values, *(finite[[0, -1]] if len(finite) else (0, 0)))
        weights = np.add.reduceat(counts.weights, starts)
        means = np.add.reduceat(values * (counts.weights / weights.sum()), starts)
        means /= weights / weights.sum()
    shares = normalize_shares(weights, counts.missing)
    groups = np.arange(len(starts)) if groups is None else groups
    return RangeCoding(
        name,
        counts.kind,
        np.array(edges),
        np.array(lows),
        means,
        shares,
        exact=len(groups) == len(counts),
        group_starts=np.append(groups, np.arange(len(starts), len(shares))),
    )


def _category_coding(
    name: str, counts: CategoryCounts, max_categories: int
) -> CategoryCoding:
    """Build a ``CategoryCoding``, pooling rare categories to fit ``max_categories``."""
    weights = merge_equal_categories(counts.weights)
    cutoff = 0.0
    if len(weights) > max_categories:
        # Categories that tie at the cutoff are all pooled, so row order cannot matter.
        cutoff = np.sort(list(weights.values()))[-max_categories] * (1 + 1e-9)
    categories = [
        k for k, weight in weights.items() if weight > cutoff and k is not None
    ]
    categories.sort(key=lambda category: (isinstance(category, str), category))
    kept = set(categories)
    pooled = [category for category in weights if category not in kept]
    sums = [weights[category] for category in categories]
    if pooled:
        sums.append(sum(weights[category] for category in pooled))
    return CategoryCoding(
        name, categories, pooled, normalize_shares(sums, counts.missing)
    )
