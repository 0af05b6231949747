"""Turn a column into small whole numbers, and name what each number stands for.

A coding's bins hold values first, and missing values last if there were any.
Whatever the coding has not seen gets -1, which in one byte is ``UNKNOWN_BIN``.

``group_coding`` cuts a column into the groups that segments are made of, with a bin
for each. ``fine_coding`` has the same groups, and cuts them into finer bins for trees.
"""

from dataclasses import dataclass, field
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
from skmc._frames._categories import CategoryMatcher, merge_equal_categories
from skmc._frames._columns import (
    LARGEST_EXACT,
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
    """Bins of neighbouring values. ``edges[b]`` is where bin b + 1 starts."""

    name: str
    kind: str
    edges: np.ndarray
    lows: np.ndarray  # how to show the start of each bin
    means: np.ndarray
    shares: np.ndarray
    exact: bool  # whether each group held a single value
    group_starts: np.ndarray  # the first bin of each group
    is_all_pooled = False

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        # Its patches hold their own groups, so any groups will do.
        return stored | {"group_starts": np.arange(len(stored["shares"]))}

    @property
    def n_values(self) -> int:
        return len(self.lows)

    @property
    def missing_bin(self) -> int:
        return self.n_values if len(self.shares) > self.n_values else UNKNOWN_BIN

    def encode(self, column: Column | None) -> np.ndarray:
        values = numbers_of(column, self.name, self.kind)
        return find_bins(values, self.edges, self.missing_bin)

    def show_edge(self, start: int) -> str:
        """Write where a bin starts in full, but for the allowance for a float32."""
        edge, low = float(self.edges[start - 1]), float(self.lows[start])
        if self.kind != "number":
            moment = pd.Timestamp if self.kind == "date" else pd.Timedelta
            return str(moment(edge, unit="s")).removesuffix(" 00:00:00")
        is_cut = (
            start in self.group_starts
            and low - edge <= 2 * _FLOAT32_ROUNDING * abs(low)
        )
        return repr(low if is_cut else edge).removesuffix(".0")

    def describe(self, start: int, stop: int) -> str:
        """Put the bins from ``start`` up to ``stop`` in words."""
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
class CategoryCoding(Record, tag="levels", in_files=True):
    """A bin for each level, and then one for all the ``n_pooled`` rare levels."""

    name: str
    categories: list[Any] = field(metadata={"stored_as": "levels"})
    pooled: list[Any]
    shares: np.ndarray

    @property
    def n_values(self) -> int:
        return len(self.categories) + bool(self.pooled)

    @property
    def is_all_pooled(self) -> bool:
        return bool(self.pooled) and not self.categories

    @property
    def missing_bin(self) -> int:
        return self.n_values if len(self.shares) > self.n_values else UNKNOWN_BIN

    @cached_property
    def _code_of(self) -> dict[Any, int]:
        codes = dict.fromkeys(self.pooled, len(self.categories))
        return codes | {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _matcher(self) -> CategoryMatcher:
        return CategoryMatcher(self._code_of)

    def matching_category(self, category: Any) -> Any:
        """Return the known level that this is in any storage, or else itself."""
        return category if category in self._code_of else self._matcher(category)

    def encode(self, column: Column | None) -> np.ndarray:
        column = self.as_categories(column)
        code_of = self._code_of
        found = [] if column is None else column.categories
        found = [each if each in code_of else self._matcher(each) for each in found]
        if column is None or _types_differ(found, code_of):
            raise ValueError(
                f"Column {self.name!r} held levels such as {next(iter(code_of))!r} at "
                "fit, and now holds values of another type. Give it its old type."
            )
        other = code_of.get(None, -1)  # None stands for levels too rare to list
        table = [code_of.get(category, other) for category in found]
        table.append(self.n_values if len(self.shares) > self.n_values else -1)
        dtype = np.uint8 if len(self.shares) <= UNKNOWN_BIN else np.int16
        return np.array(table).astype(dtype).take(column.codes)

    def as_categories(self, column: Column | None) -> CategoricalColumn | None:
        if not isinstance(column, NumericColumn):
            return column
        if column.exact is not None:
            return column.exact
        codes, values = pd.factorize(column.values)
        if column.kind != "number":
            return CategoricalColumn(
                codes, [show_number(each, column.kind) for each in values]
            )
        if (np.isfinite(values) & (np.abs(values) >= LARGEST_EXACT)).any() and any(
            isinstance(category, int) and category != float(category)
            for category in self._code_of
        ):
            raise ValueError(
                f"Column {self.name!r} held whole numbers at fit, and now holds "
                "floats, which lack their last digits. Read it as Int64 or as text."
            )
        return CategoricalColumn(codes, values.tolist())

    @property
    def group_starts(self) -> np.ndarray:
        """The first bin of each group: every level is a group."""
        return np.arange(len(self.shares))

    def describe(self, start: int, stop: int) -> str:
        """Put the bin ``start`` in words; levels are never joined, so it is one."""
        if start == self.n_values:
            return f"{self.name} is missing"
        if start == len(self.categories):
            return f"{self.name} is a rare level"
        category = self.categories[start]
        shown = show_number(category) if isinstance(category, float) else category
        return f"{self.name} = {shown}"


Coding = RangeCoding | CategoryCoding


def _types_differ(new: Any, known: Any) -> bool:
    new_types = {isinstance(category, str) for category in new}
    fits = (
        category is None or isinstance(category, str) in new_types for category in known
    )
    return bool(new_types) and not any(fits)


def numbers_of(column: Column | None, name: str, kind: str) -> np.ndarray:
    """Return the values of a column that held this kind of number at fit."""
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
    if not len(column.categories):
        return NumericColumn(np.full(len(column.codes), np.nan), kind)
    if any(isinstance(category, str) for category in column.categories):
        return None
    return NumericColumn(
        np.array([*column.categories, np.nan], float).take(column.codes)
    )


def show_number(value: float, kind: str = "number") -> str:
    """Write a number, a date or a duration briefly."""
    if kind == "date":
        moment = np.datetime64(round(value), "s")
        return str(moment).replace("T00:00:00", "").replace("T", " ")
    if kind == "duration":
        return str(pd.Timedelta(seconds=value))
    value = float(value)
    if value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return f"{_undo_float32_rounding(value):.12g}"


def _undo_float32_rounding(value: float) -> float:
    """Return 0.1 for the float32 that stands for 0.1, and other numbers as they are."""
    short = float(f"{value:.6g}")
    return short if abs(value) < 1e30 and float(np.float32(short)) == value else value


def _shares(weights: Any, missing: float) -> np.ndarray:
    weights = np.append(weights, [missing] if missing > 0 else [])
    return weights / weights.sum()


def quantile_edges(counts: NumberCounts, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return edges half-way between values, and the values at which bins start."""
    starts = quantile_starts(counts.weights, n_bins)
    below, above = counts.values[starts[1:] - 1], counts.values[starts[1:]]
    with np.errstate(invalid="ignore"):
        # A little off centre, so that no round number sits on an edge.
        middle = below * 0.5000001 + above * 0.4999999
        is_count = (above - below == 1) & (np.abs(above) < 1e6)
        middle[is_count] = middle[is_count].round(7)  # so that tables show few digits
    return np.where((middle > below) & (middle <= above), middle, above), starts


def fine_coding(name: str, counts: ValueCounts) -> Coding:
    """Code a column for learning, in at most ``MAX_BINS`` bins and one for missing."""
    if isinstance(counts, CategoryCounts):
        return _category_coding(name, counts, MAX_BINS)
    group_starts, cuts = _group_cuts(counts)
    n_reserved = 0 if len(counts) <= MAX_BINS else len(cuts)
    fine_edges, fine_starts = quantile_edges(counts, MAX_BINS - n_reserved)
    starts = np.union1d(fine_starts, group_starts)
    groups = np.searchsorted(starts, group_starts)
    lows = counts.values[starts]
    edges = np.empty(len(starts[1:]))
    edges[np.searchsorted(starts, fine_starts[1:]) - 1] = fine_edges
    edges[groups[1:] - 1], lows[groups[1:]] = _edges_at(cuts, counts), cuts
    return _range_coding(name, counts, starts, edges, lows, groups)


def score_coding(counts: NumberCounts, n_bins: int = 255) -> RangeCoding:
    """Code a score by quantiles. Scores that differ only by rounding share a bin."""
    values = counts.values.copy()
    # Scores far from zero differ in their last digits only.
    spread = np.ptp(values) / (np.abs(values).max() + 1e-300)
    rounding = 1e-11 * (spread if spread > 1e-13 else 1)
    counts = NumberCounts(*sum_runs(values, counts.weights.copy(), rounding))
    edges, starts = quantile_edges(counts, n_bins)
    return _range_coding("score", counts, starts, edges, counts.values[starts])


def group_coding(name: str, counts: ValueCounts, max_categories: int) -> Coding:
    """Code a column for people: every level, or a few ranges with round ends."""
    if isinstance(counts, CategoryCounts):
        return _category_coding(name, counts, max_categories)
    starts, cuts = _group_cuts(counts)
    lows = np.append(counts.values[:1], cuts)
    return _range_coding(name, counts, starts, _edges_at(cuts, counts), lows)


def _group_cuts(counts: NumberCounts) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each group's first value, and the cuts between groups."""
    values = counts.values
    if len(counts) <= MAX_OWN_GROUPS:
        return np.arange(len(counts)), values[1:]
    cumulative = np.cumsum(counts.weights) / counts.weights.sum()
    starts = quantile_starts(counts.weights, N_RANGES)[1:]
    # Any cut within 2% of the rows of the quantile will do: take the roundest.
    windows = cumulative[starts - 1] + np.array([[-0.02], [0.02]]) + 1e-9
    firsts, lasts = np.minimum(np.searchsorted(cumulative, windows), len(counts) - 1)
    around = values[[np.minimum(firsts, starts - 1), np.maximum(lasts, starts), starts]]
    cuts = [_roundest(low, high, near, counts.kind) for low, high, near in around.T]
    edges = _edges_at(np.array(cuts, float), counts)
    starts, kept = np.unique(np.searchsorted(values, edges), return_index=True)
    return np.append(0, starts), np.array(cuts, float)[kept]


def _edges_at(cuts: np.ndarray, counts: NumberCounts) -> np.ndarray:
    """Lower the cuts by a float32's rounding, so that 0.7 is 0.7 in either type."""
    if counts.kind != "number" or not len(cuts):
        return cuts
    with np.errstate(invalid="ignore"):
        lowered = cuts - _FLOAT32_ROUNDING * np.abs(cuts) * (cuts % 1 > 0)
    # Not past a value, unless it is the cut itself, rounded.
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
        low, high, near = map(_undo_float32_rounding, (low, high, near))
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
    """``groups`` holds the first bin of each group; None makes each bin a group."""
    weights = means = np.empty(0)
    if len(counts):
        values = counts.values
        if np.isinf(values[[0, -1]]).any():
            finite = values[np.isfinite(values)]
            values = np.clip(values, *(finite[[0, -1]] if len(finite) else (0, 0)))
        weights = np.add.reduceat(counts.weights, starts)
        means = np.add.reduceat(values * (counts.weights / weights.sum()), starts)
        means /= weights / weights.sum()
    shares = _shares(weights, counts.missing)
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
    weights = merge_equal_categories(counts.weights)
    cutoff = 0.0
    if len(weights) > max_categories:
        # Levels that tie at the cutoff are all pooled, so row order cannot matter.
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
    return CategoryCoding(name, categories, pooled, _shares(sums, counts.missing))
