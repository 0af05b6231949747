"""The columns that a monitor watches, and the group that each row falls in.

A group's number must not change when new categories appear. It is the group's bin,
except for missing values (−1) and unlisted categories (−2), whose bins come last.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skmc._binning._coding import MAX_OWN_GROUPS, CategoryCoding, Coding, group_coding
from skmc._binning._counts import NumberCounts, ValueCounts, as_categories, count_values
from skmc._binning._encoder import ColumnEncoder
from skmc._dataset._subgroups import MAX_AUTO_CATEGORIES
from skmc._frames._columns import NumericColumn
from skmc._frames._table import Table
from skmc._utils._threads import Threads
from skmc._versions import Record

MAX_NEW_CATEGORIES = 100
UNLISTED = -2


@dataclass(frozen=True, eq=False)
class MonitoredColumn(Record, tag="watched", in_files=True):
    """One watched column, with the coding that maps its values to groups.

    ``key`` is its name in X. ``n_new`` counts the categories that were added after the
    warm-up.
    """

    key: Any
    coding: Coding
    n_new: int = 0
    is_retired: bool = False  # whether a column of ranges has replaced this one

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

    def as_ranges(self, table: Table) -> "MonitoredColumn | None":
        """Return a replacement column that is binned into ranges, or None.

        This is for a numeric column that was treated as categorical, because it had few
        values at first, and that has many distinct values in ``table``.
        """
        coding = self.coding
        if self.is_retired or not isinstance(coding, CategoryCoding):
            return None
        column = table.column(table.position(self.key, "The monitor"))
        if not isinstance(column, NumericColumn) or any(
            type(x) is str for x in coding.categories
        ):
            return None
        if not (coding.encode(column) == len(coding.categories)).any():
            return None
        counts = count_values(column, None)
        if isinstance(counts, NumberCounts) and len(counts) > MAX_OWN_GROUPS:
            return self.of(self.key, coding.name, counts)
        return None

    def read(self, table: Table) -> tuple["MonitoredColumn", np.ndarray]:
        """Return the column with any unseen categories added, and each row's group."""
        coding, watched = self.coding, self
        groups = self._groups(table)
        if isinstance(coding, CategoryCoding) and (groups == UNLISTED).any():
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
                watched = MonitoredColumn(self.key, coding, self.n_new + len(new))
                groups = watched._groups(table)
        return watched, groups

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
