"""Look up a column's categories among those of a fit, whatever their dtype."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._numbers import show_number
from skmc._frames._categories import CategoryMatcher
from skmc._frames._columns import (
    LARGEST_EXACT,
    CategoricalColumn,
    Column,
    NumericColumn,
)


class CategoryLookup:
    """A mixin for a class that gives each category of the column ``name`` a number."""

    name: str

    @cached_property
    def bin_of(self) -> dict[Any, int]:
        """The number of each category that was seen at fit."""
        raise NotImplementedError

    @cached_property
    def _matcher(self) -> CategoryMatcher:
        return CategoryMatcher(self.bin_of)

    def matching_category(self, category: Any) -> Any:
        """Return the fitted category of equal value, whatever its dtype.

        For example, 1 matches "1". Without a match, return ``category`` itself.
        """
        return category if category in self.bin_of else self._matcher(category)

    def look_up(
        self, column: Column | None, other: int, missing: int, dtype: type
    ) -> np.ndarray:
        """Return each row's number, or ``other`` if it is unseen, or ``missing``."""
        column, bin_of = self.as_categories(column), self.bin_of
        found = [] if column is None else column.categories
        is_known = all(map(bin_of.__contains__, found))
        if not is_known:
            found = [each if each in bin_of else self._matcher(each) for each in found]
        if column is None or (not is_known and _types_differ(found, bin_of)):
            raise ValueError(
                f"Column {self.name!r} held categories such as {next(iter(bin_of))!r} "
                "at fit, and now holds values of another type. Give it its old type."
            )
        table = [bin_of.get(category, other) for category in found]
        return np.array([*table, missing]).astype(dtype).take(column.codes)

    def as_categories(self, column: Column | None) -> CategoricalColumn | None:
        """Convert a numeric column to a categorical one; return any other unchanged.

        Raise a ValueError if large integers at fit have become floats, and lost digits.
        """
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
            for category in self.bin_of
        ):
            raise ValueError(
                f"Column {self.name!r} held whole numbers at fit, and now holds "
                "floats, which lack their last digits. Read it as Int64 or as text."
            )
        return CategoricalColumn(codes, values.tolist())


def _types_differ(new: Any, known: Any) -> bool:
    """Tell whether a column's categories changed from text to numbers, or back."""
    new_types = {isinstance(category, str) for category in new}
    fits = (
        category is None or isinstance(category, str) in new_types for category in known
    )
    return bool(new_types) and not any(fits)
