"""Turn a column of cells into numbers, dates or levels, and never guess."""

import re
from argparse import Namespace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._coding import MAX_OWN_GROUPS, CategoryCoding, Coding
from skmc._frames._columns import to_python_scalars
from skmc._frames._dates import look_like_dates
from skmc._utils._names import normalize_text
from skmc.cli.io._dates import (
    FIRST_YEAR_OF_1900S,
    DateText,
    infer_date_order,
    parse_dates,
    split_date,
)
from skmc.cli.io._messages import doubt, note
from skmc.cli.io._sheets import Sheet
from skmc.cli.io._text import (
    CODE,
    NO_NUMBER,
    as_text,
    match_categories,
    parse_number,
    proven_marks,
    spelling,
)


def usual_decimal(sheet: Sheet, chunk: pd.DataFrame) -> str:
    """Return the mark that the first rows' columns of numbers prove, or "" if none."""
    marks: set[str] = set()
    for _, cells in chunk.head(200).select_dtypes(object).items():
        texts = {normalize_text(str(cell)).casefold() for cell in cells} - NO_NUMBER
        if not re.search(r"[^\W\d_e]", "".join(texts)):
            marks |= proven_marks(cells)
    if not marks and sheet.dialect and sheet.dialect["sep"] == ",":
        return "?"  # a point is a point, but 1,234 could be either
    return marks.pop() if len(marks) == 1 else ""


def _from_arrow(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "iu":  # beside a null, they would become floats
        return cells
    plain = cells.array.__arrow_array__().to_pandas()
    return plain.astype(float) if cells.dtype.type is Decimal else plain


class Cells:
    """One column. Each distinct cell is looked at once, and the last is missing."""

    def __init__(self, name: str, cells: Any, options: Namespace, usual: str) -> None:
        self.name = name
        self.places = cells.index
        self.is_typed = isinstance(cells.dtype, pd.ArrowDtype)
        self.cells = cells
        if self.is_typed:
            self.cells = _from_arrow(cells)
        self.options = options
        self.usual = usual
        self.has_numbers = self.cells.dtype.kind in "iuf"

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, list[Any]]:
        try:
            codes, values = pd.factorize(self.cells)
        except TypeError:
            raise ValueError(f"{self.name!r} holds lists. Leave it out.") from None
        return codes % (len(values) + 1), [*values.tolist(), ""]

    @cached_property
    def _texts(self) -> list[str]:
        missing = {normalize_text(text).casefold() for text in self.options.missing}
        texts = map(as_text, self._distinct[1])
        return ["" if text.casefold() in missing else text for text in texts]

    @cached_property
    def _is_filled(self) -> np.ndarray:
        return np.array([text.casefold() not in NO_NUMBER for text in self._texts])

    def _spread(self, values: Any) -> np.ndarray:
        return np.asarray(values)[self._distinct[0]]

    def _refuse(self, wrong: Any, problem: str) -> None:
        if (rows := np.flatnonzero(self._spread(wrong & self._is_filled))).size:
            text = self._texts[self._distinct[0][rows[0]]][:60]
            place = f"{self.places.name} {self.places[rows[0]]}"
            raise ValueError(f"Column {self.name!r} has {text!r} on {place}, {problem}")

    def _parsed(self, decimal: str) -> np.ndarray:
        marks = (decimal if isinstance(v, str) else "." for v in self._distinct[1])
        return np.array(list(map(parse_number, self._texts, marks)), float)

    def _decimal(self) -> str:
        values = self._distinct[1]
        if marks := proven_marks(values[:2000]) or proven_marks(values):
            return marks.pop() if len(marks) == 1 else "," if self.usual == "," else "."
        if self.usual in (".", ","):
            return self.usual
        doubtful = np.nan_to_num(self._parsed(".") - self._parsed(",")) != 0
        if self.usual:
            doubtful &= ["," in text for text in self._texts]
        self._refuse(doubtful, "whose mark may be for thousands. Set --decimal.")
        return "."

    def numbers(self) -> np.ndarray:
        """Return floats, with NaN where a value is missing."""
        if self.has_numbers and not self.options.missing:
            return self.cells.to_numpy(float, na_value=np.nan)
        numbers = self._parsed(self.options.decimal or self._decimal())
        advice = "Mend it, or see --decimal, --missing and --text."
        self._refuse(np.isnan(numbers), f"which is no number like the others. {advice}")
        return self._spread(numbers)

    @cached_property
    def _dates(self) -> list[DateText | None]:
        return list(map(split_date, self._texts))

    @cached_property
    def date_order(self) -> str | None:
        """Whether the day or the month is first; "" if it is moot, None if open."""
        return self.options.date_order or infer_date_order(filter(None, self._dates))

    def dates(self, earlier_order: str | None = None) -> Any:
        """Return times. ``earlier_order`` is what the rows above have shown."""
        if self.cells.dtype.kind == "M":
            return self.cells.array
        if (order := earlier_order or self.date_order) is None:
            raise ValueError(self._open_order)
        times = parse_dates(self._dates, order)
        advice = "Mend it, or see --date-order, --missing and --text."
        self._refuse(times.isna(), f"which is not a date like the others. {advice}")
        dates = list(filter(None, self._dates))
        if len({bool(date.zone) for date in dates}) > 1:
            doubt(f"Only some times in {self.name!r} have a zone. Others count as UTC.")
        if any(date.short_year in range(50, FIRST_YEAR_OF_1900S) for date in dates):
            doubt(
                f"The dates in {self.name!r} have years of two digits, and those under "
                f"{FIRST_YEAR_OF_1900S} were read as after 2000. Write all four digits."
            )
        return times.array.take(self._distinct[0])

    def durations(self) -> Any:
        if self.cells.dtype.kind == "m":
            return self.cells.array
        # A bare number has no unit.
        texts = [text if parse_number(text) is None else "" for text in self._texts]
        spans = pd.to_timedelta(texts, errors="coerce")
        self._refuse(spans.isna(), "which is no duration, such as '2 days 03:00:00'.")
        return spans.array.take(self._distinct[0])

    @property
    def _open_order(self) -> str:
        text = next(
            t
            for t, d in zip(self._texts, self._dates, strict=True)
            if d and d.day_and_month
        )
        return (
            f"In {self.name!r}, dates such as {text} may have the day or the month "
            "first. Set --date-order."
        )

    def known_categories(self, coding: CategoryCoding) -> np.ndarray:
        """Return each cell as the level of a fit that it is: exactly, or loosely."""
        levels = coding.pooled + coding.categories
        blank_is_missing = not self.is_typed and len(coding.shares) > coding.n_values
        known = {*levels} - {""} if blank_is_missing else {*levels}
        spelled = match_categories(self._texts, levels)
        values = [
            twin
            if (twin := coding.matching_category(cell)) in known
            else level
            if text
            else None
            for cell, text, level in zip(
                to_python_scalars(self._distinct[1]), self._texts, spelled, strict=True
            )
        ]
        return self._spread(np.array([*values[:-1], None], object))

    def as_before(self, coding: Coding) -> Any:
        """Read the column as what it held in earlier files, but keep new values."""
        if not isinstance(coding, CategoryCoding):
            read = {"date": self.dates, "duration": self.durations}
            return read.get(coding.kind, self.numbers)()
        if any(isinstance(level, str) for level in coding.categories):
            return self.known_categories(coding)
        return self.by_content()

    def categorical(self, exact: bool = True) -> pd.Categorical:
        """Return text. Unless ``exact``, two spellings of a word are one."""
        texts = self._texts
        if not exact:
            counts = pd.Series(self._spread(texts)).value_counts(ascending=True)
            usual = {"": ""} | {spelling(text): text for text in counts.index}
            if rare := next((t for t in texts if usual[spelling(t)] != t), None):
                read = f"{rare!r} was read as {usual[spelling(rare)]!r}, and so on"
                note(f"In {self.name!r}, {read}. --text keeps them apart.")
            texts = [usual[spelling(text)] for text in texts]
        return pd.Categorical([text or None for text in texts]).take(self._distinct[0])

    @cached_property
    def share_of_numbers(self) -> float:
        """The share of the filled rows that hold a number."""
        if self.has_numbers:
            return 1.0
        found = [any(parse_number(t, m) is not None for m in ".,") for t in self._texts]
        return self._share_of(found)

    def _share_of(self, found: list[bool]) -> float:
        return self._spread(found).sum() / max(self._spread(self._is_filled).sum(), 1)

    def by_content(self) -> Any:
        """Read the column as what it seems to hold."""
        if self.cells.dtype.kind in "Mm":
            return self.cells.array
        if self.has_numbers:
            return self.numbers() if self.options.missing else self.cells.array
        filled = [text for text in self._texts if text.casefold() not in NO_NUMBER]
        # One stray word must not turn a column of many numbers into as many levels.
        enough = 0.95 if len(filled) > MAX_OWN_GROUPS else 1
        if look_like_dates(pd.Series(filled, dtype=object)) and (
            self._share_of([parts is not None for parts in self._dates]) >= enough
        ):
            if self.date_order is not None:
                return self.dates()
            tell = doubt if len(filled) > MAX_OWN_GROUPS else note
            tell(f"{self._open_order} Until then, each is a level of its own.")
        # What a file has typed as text is meant so, unless it would form no groups.
        is_text = self.is_typed and len(filled) <= len(self.cells) / 2
        if is_text or any(map(CODE.fullmatch, filled)):
            return self.categorical(exact=False)
        return (
            self.numbers()
            if self.share_of_numbers >= enough
            else self.categorical(False)
        )
