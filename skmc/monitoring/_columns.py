"""The columns that a monitor watches, and the group that each row falls in.

A group's number must not change when new categories appear. It is the group's bin,
except for missing values (−1) and unlisted categories (−2), whose bins come last.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skmc._binning._coding import MAX_OWN_GROUPS, CategoryCoding, Coding, group_coding
from skmc._binning._counts import NumberCounts, ValueCounts, as_categories, count_values
from skmc._binning._encoder import ColumnEncoder
from skmc._dataset._subgroups import MAX_AUTO_CATEGORIES
from skmc._frames._columns import CategoricalColumn, NumericColumn
from skmc._frames._table import Table
from skmc._utils._threads import Threads
from skmc._versions import Fields, Record
from skmc.monitoring._history import Sample

MAX_NEW_CATEGORIES = 100
UNLISTED = -2
# A column that drifts for ever, such as a counter, must not use up the segments.
_MAX_RECODINGS = 5


@dataclass(frozen=True, eq=False)
class MonitoredColumn(Record, tag="watched", in_files=True):
    """One watched column, with the coding that maps its values to groups.

    ``key`` is its name in X. ``n_new`` counts the categories that were added after the
    warm-up. ``sample`` holds some of its numbers, to tell when they need new ranges.
    """

    key: Any
    coding: Coding
    n_new: int = 0
    is_retired: bool = False  # whether another coding has replaced this one
    sample: Sample = field(default_factory=Sample)
    n_recodings: int = 0

    @staticmethod
    def _upgrade_from_2(stored: Fields) -> Fields:
        return stored | {"sample": Sample(), "n_recodings": 0}

    @classmethod
    def of(cls, key: Any, label: str, counts: ValueCounts) -> "MonitoredColumn":
        """Build the column's coding from the counts of its values.

        A column with few distinct integers is treated as categorical, so that a new
        integer code becomes a new group.
        """
        if isinstance(counts, NumberCounts) and (
            not len(counts)
            or (
                counts.kind == "number"
                and len(counts) <= MAX_OWN_GROUPS
                and (counts.values == counts.values.round()).all()
            )
        ):
            counts = as_categories(counts)
        coding = group_coding(label, counts, MAX_AUTO_CATEGORIES)
        if isinstance(coding, CategoryCoding):
            pooled = [*dict.fromkeys([*coding.pooled, None])]
            coding = _with_categories(replace(coding, pooled=pooled), coding.categories)
        return cls(key, coding)

    def with_sample(self, table: Table) -> "MonitoredColumn":
        """Return the column with a batch's numbers, if it has any, in its sample."""
        column = table.column(table.position(self.key, "The monitor"))
        if not isinstance(column, NumericColumn) or column.kind != "number":
            return self
        return replace(self, sample=self.sample.with_values(column.values))

    def recoded(self, table: Table) -> "MonitoredColumn | None":
        """Return a replacement whose groups suit the values so far, or None."""
        position = table.position(self.key, "The monitor")
        column = table.column(position)
        counts: ValueCounts | None = None
        if isinstance(column, NumericColumn):
            counts = self._counts_for_new_ranges(column)
        elif column is not None and self._has_turned_to_text(column):
            if str(getattr(table.raw(position), "dtype", "")).lower()[:7] != "categor":
                raise ValueError(
                    f"Column {self.coding.name!r} held numbers, and now holds text. If "
                    "they are codes, give the column the dtype 'category'. Otherwise "
                    "convert it to numbers, with NaN for unknown values."
                )
            counts = count_values(column, None)
        if counts is None:
            return None
        new = self.of(self.key, self.coding.name, counts)
        return replace(new, sample=self.sample, n_recodings=self.n_recodings + 1)

    def _has_turned_to_text(self, column: CategoricalColumn) -> bool:
        """Tell whether a column that is cut into ranges of numbers now holds text."""
        coding = self.coding
        if isinstance(coding, CategoryCoding) or coding.kind != "number":
            return False
        return any(isinstance(each, str) for each in column.categories)

    def _counts_for_new_ranges(self, column: NumericColumn) -> ValueCounts | None:
        """Return the counts to cut new ranges from, or None if the groups still fit.

        They do not if a column with a group for each value has gained many values, or
        if one range has come to hold far more than its share of the rows.
        """
        coding, sample = self.coding, self.sample
        if isinstance(coding, CategoryCoding):
            if any(type(each) is str for each in coding.categories):
                return None
            if not (coding.encode(column) == len(coding.categories)).any():
                return None
            for counts in count_values(column, None), sample.counts:
                if isinstance(counts, NumberCounts) and len(counts) > MAX_OWN_GROUPS:
                    return counts
            return None
        if self.n_recodings >= _MAX_RECODINGS or not len(sample.values):
            return None
        counts = sample.counts
        new = group_coding(coding.name, counts, MAX_AUTO_CATEGORIES)
        assert not isinstance(new, CategoryCoding)
        if coding.exact:  # "x = 0.5" must not come to stand for other values too
            known = coding.lows.astype(np.float32)
            has_new = not np.isin(counts.values.astype(np.float32), known).all()
            return counts if has_new else None
        return counts if sample.prefers(new.edges, coding.edges) else None

    def read(self, table: Table) -> tuple["MonitoredColumn", np.ndarray]:
        """Return the column with any unseen categories added, and each row's group."""
        coding, watched = self.coding, self
        if isinstance(coding, CategoryCoding):
            column = table.column(table.position(self.key, "The monitor"))
            known = {*coding.categories, *coding.pooled}
            counts = as_categories(count_values(coding.as_categories(column), None))
            new = [
                each
                for each in counts.weights
                if coding.matching_category(each) not in known
            ]
            new.sort(key=lambda category: -counts.weights[category])
            if new := new[: MAX_NEW_CATEGORIES - self.n_new]:
                coding = _with_categories(coding, coding.categories + new)
                watched = replace(self, coding=coding, n_new=self.n_new + len(new))
        return watched, watched._groups(table)

    def _groups(self, table: Table) -> np.ndarray:
        """Return each row's group number in this column."""
        coding = self.coding
        encoder = ColumnEncoder.of([table.position(self.key, "The monitor")], [coding])
        (bins,) = encoder.encode(table, Threads(1), np.int16)
        groups = np.where(bins == coding.missing_bin, -1, bins)
        if isinstance(coding, CategoryCoding):
            groups[bins == len(coding.categories)] = UNLISTED
        return groups

    def bin_of(self, group: int) -> int:
        """Convert a group number, which may be negative, to its bin in the coding."""
        return group % (self.coding.n_values + 1)

    @property
    def n_groups(self) -> int:
        """The number of listed categories or of ranges; at least 1."""
        coding = self.coding
        return max(
            len(
                coding.categories if isinstance(coding, CategoryCoding) else coding.lows
            ),
            1,
        )


def _with_categories(coding: CategoryCoding, categories: list[Any]) -> CategoryCoding:
    """Return a coding of ``categories``, plus bins for other and missing values."""
    return replace(
        coding,
        categories=categories,
        shares=np.full(len(categories) + 2, 1 / (len(categories) + 2)),
    )
