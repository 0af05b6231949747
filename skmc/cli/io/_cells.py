"""Parse a column of a file as numbers, dates, durations or categories."""

import re
from argparse import Namespace
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skmc._binning._coding import MAX_OWN_GROUPS, CategoryCoding, Coding, RangeCoding
from skmc._dataset._identifiers import look_like_timestamps
from skmc._frames._columns import to_python_scalars
from skmc._frames._dates import look_like_dates
from skmc._frames._vectors import read_vectors
from skmc._utils._names import normalize_text
from skmc.cli.io._dates import (
    FIRST_YEAR,
    DateText,
    infer_date_order,
    localize,
    parse_dates,
    split_date,
)
from skmc.cli.io._messages import note
from skmc.cli.io._sheets import Sheet
from skmc.cli.io._text import (
    CODE_PATTERN,
    MISSING_MARKERS,
    as_text,
    match_categories,
    parse_number,
    proven_decimal_marks,
    spelling,
)


def infer_decimal_mark(sheet: Sheet, chunk: pd.DataFrame) -> str:
    """Infer the file's decimal mark from the numeric columns of its first 200 rows.

    Returns "." or "," if the numbers can be read with that mark only. Returns "?" if
    they show no mark and the file is comma-separated, and otherwise "".
    """
    marks: set[str] = set()
    for _, cells in chunk.head(200).select_dtypes(object).items():
        texts = {
            normalize_text(str(cell)).casefold() for cell in cells
        } - MISSING_MARKERS
        if not re.search(r"[^\W\d_e]", "".join(texts)):
            marks |= proven_decimal_marks(cells)
    if not marks and sheet.dialect and sheet.dialect["sep"] == ",":
        return "?"  # 1.234 has a decimal point, but 1,234 is ambiguous
    return marks.pop() if len(marks) == 1 else ""


def _from_arrow(cells: pd.Series) -> pd.Series:
    """Convert an Arrow-backed column to a NumPy-backed one, unless it has integers."""
    if cells.dtype.kind in "iu":  # integers with nulls would become floats
        return cells
    plain = cells.array.__arrow_array__().to_pandas()
    return plain.astype(float) if cells.dtype.type is Decimal else plain


class _DistinctCells(NamedTuple):
    """A factorized column, whose row i holds ``values[codes[i]]``."""

    codes: np.ndarray
    values: list[Any]


class Cells:
    """One column of a file, with methods that parse it as each kind of data.

    ``cells`` is a Series whose index gives the line or row of each cell, for error
    messages. ``options`` holds the command's flags, and ``file_decimal`` is the result
    of `infer_decimal_mark`.

    Each distinct cell is parsed once. The private lists and arrays have one entry per
    distinct cell, and a last one for missing values.
    """

    def __init__(
        self, name: str, cells: Any, options: Namespace, file_decimal: str
    ) -> None:
        self.name = name
        self.places = cells.index
        self.is_typed = isinstance(cells.dtype, pd.ArrowDtype)
        self.cells = cells
        if self.is_typed:
            self.cells = _from_arrow(cells)
        self.options = options
        self.file_decimal = file_decimal
        self.has_numbers = self.cells.dtype.kind in "iuf"

    @cached_property
    def _distinct(self) -> _DistinctCells:
        """The distinct cells, followed by "" for nulls, and each row's code."""
        try:
            codes, values = pd.factorize(self.cells)
        except TypeError:
            raise ValueError(f"{self.name!r} holds lists. Leave it out.") from None
        # factorize gives -1 for a null, which becomes the index of the final "".
        return _DistinctCells(codes % (len(values) + 1), [*values.tolist(), ""])

    @cached_property
    def _texts(self) -> list[str]:
        """Each distinct cell as normalized text, or "" if --missing lists it."""
        missing = {normalize_text(text).casefold() for text in self.options.missing}
        texts = map(as_text, self._distinct.values)
        return ["" if text.casefold() in missing else text for text in texts]

    @cached_property
    def _is_filled(self) -> np.ndarray:
        """A mask of the distinct cells that are not blank, "NA" or the like."""
        return np.array(
            [text.casefold() not in MISSING_MARKERS for text in self._texts]
        )

    @property
    def is_blank(self) -> np.ndarray:
        """A mask of the rows whose cell is empty."""
        return self._to_rows([not as_text(cell) for cell in self._distinct.values])

    @property
    def is_listed_as_missing(self) -> np.ndarray:
        """A mask of the rows whose cell is one of those that --missing lists."""
        return self._to_rows([not text for text in self._texts]) & ~self.is_blank

    def _to_rows(self, values: Any) -> np.ndarray:
        """Expand one value per distinct cell to one value per row."""
        return np.asarray(values)[self._distinct.codes]

    def _raise_if_any(self, wrong: Any, problem: str) -> None:
        """Raise ValueError for the first non-missing row whose cell is marked wrong.

        ``wrong`` is a mask over the distinct cells. The message names the column, the
        cell and its line, and ends with ``problem``.
        """
        if (rows := np.flatnonzero(self._to_rows(wrong & self._is_filled))).size:
            text = self._texts[self._distinct.codes[rows[0]]][:60]
            place = f"{self.places.name} {self.places[rows[0]]}"
            raise ValueError(f"Column {self.name!r} has {text!r} on {place}, {problem}")

    def _parse_numbers(self, decimal: str) -> np.ndarray:
        """Parse each distinct cell with this decimal mark; NaN if it is no number."""
        marks = (decimal if isinstance(v, str) else "." for v in self._distinct.values)
        return np.array(list(map(parse_number, self._texts, marks)), float)

    def _infer_decimal(self) -> str:
        """Return the column's decimal mark, from its own cells or else from the file.

        Raises ValueError if neither shows the mark and a cell such as 1,234 depends on
        it.
        """
        values = self._distinct.values
        marks = proven_decimal_marks(values[:2000]) or proven_decimal_marks(values)
        if len(marks) == 1:
            return marks.pop()
        if marks:  # both occur, so parsing will name a cell that has the other mark
            return "," if self.file_decimal == "," else "."
        if self.file_decimal in (".", ","):
            return self.file_decimal
        is_ambiguous = (
            np.nan_to_num(self._parse_numbers(".") - self._parse_numbers(",")) != 0
        )
        if self.file_decimal == "?":
            is_ambiguous &= ["," in text for text in self._texts]
        self._raise_if_any(
            is_ambiguous, "whose mark may be for thousands. Set --decimal."
        )
        return "."

    def numbers(self, allow_infinite: bool = False) -> np.ndarray:
        """Return floats, with NaN for missing values. Any other text is an error.

        With ``allow_infinite``, text such as "-inf" is a number too.
        """
        if self.has_numbers and not self.options.missing:
            return self.cells.to_numpy(float, na_value=np.nan)
        numbers = self._parse_numbers(self.options.decimal or self._infer_decimal())
        if allow_infinite:
            for at, text in enumerate(self._texts):
                if text.casefold().removesuffix("inity") in ("inf", "+inf", "-inf"):
                    numbers[at] = -np.inf if text[0] == "-" else np.inf
        advice = "Fix it, or see --decimal, --missing and --text."
        self._raise_if_any(
            np.isnan(numbers), f"which is no number like the others. {advice}"
        )
        return self._to_rows(numbers)

    @cached_property
    def _dates(self) -> list[DateText | None]:
        """The parts of each distinct cell that looks like a date, and else None."""
        return list(map(split_date, self._texts))

    @cached_property
    def date_order(self) -> str | None:
        """The order of day and month, from --date-order or else from the dates.

        It is "dmy" or "mdy", "" if the order makes no difference, and None if it is
        ambiguous.
        """
        return self.options.date_order or infer_date_order(filter(None, self._dates))

    def dates(
        self, earlier_order: str | None = None, coding: Coding | None = None
    ) -> Any:
        """Return a datetime array. A filled cell that is not a date is an error.

        ``earlier_order`` is the order of day and month that earlier chunks of the file
        showed, if any. ``coding`` describes the column in earlier files, if any.
        """
        zone = self.options.time_zone
        if self.cells.dtype.kind == "M":
            if zone is None or self.cells.dt.tz is not None:
                return self.cells.array
            return localize(pd.DatetimeIndex(self.cells), zone).array
        if (order := earlier_order or self.date_order) is None:
            raise ValueError(self._ambiguous_order_message)
        first_year = self.options.first_year or FIRST_YEAR
        times = parse_dates(self._dates, order, first_year, zone)
        advice = "Fix it, or see --date-order, --missing and --text."
        self._raise_if_any(
            times.isna(), f"which is not a date like the others. {advice}"
        )
        if zone is None and times.tz is not None:
            self._raise_if_any(
                np.array([bool(date and not date.zone) for date in self._dates]),
                "which has no time zone, as others do. Name it with --time-zone.",
            )
        if self.options.first_year is None:
            self._check_centuries(coding)
        return times.array.take(self._distinct.codes)

    def _check_centuries(self, coding: Coding | None) -> None:
        """Refuse a year of two digits that may be a birth in the 1900s, such as 55.

        If earlier files went back before 1969, so may any year from 30 on.
        """
        start = pd.Timestamp(FIRST_YEAR, 1, 1).timestamp()
        is_old = isinstance(coding, RangeCoding) and (coding.lows < start).any()
        unclear = range(30 if is_old else 50, FIRST_YEAR % 100)
        self._raise_if_any(
            np.array([bool(d and d.short_year in unclear) for d in self._dates]),
            "whose century is unclear. Give the earliest year that two digits can "
            f"mean, as in --first-year 1930 or --first-year {FIRST_YEAR}.",
        )

    def durations(self) -> Any:
        """Return a timedelta array. A filled cell that is no duration is an error."""
        if self.cells.dtype.kind == "m":
            return self.cells.array
        # A bare number has no unit.
        texts = [text if parse_number(text) is None else "" for text in self._texts]
        spans = pd.to_timedelta(texts, errors="coerce")
        self._raise_if_any(
            spans.isna(), "which is no duration, such as '2 days 03:00:00'."
        )
        return spans.array.take(self._distinct.codes)

    @property
    def _ambiguous_order_message(self) -> str:
        """The message that quotes an ambiguous date, and asks for --date-order."""
        pairs = zip(self._texts, self._dates, strict=True)
        text = next(text for text, date in pairs if date and date.day_and_month)
        return (
            f"In {self.name!r}, dates such as {text} may have the day or the month "
            "first. Set --date-order."
        )

    def known_categories(self, coding: CategoryCoding) -> np.ndarray:
        """Map each row's cell to one of the fitted categories of ``coding``.

        An equal value is preferred, and then one that differs only in spelling. Returns
        an object array, with None for missing values. See `match_categories` for unseen
        categories.
        """
        categories = coding.pooled + coding.categories
        known = set(categories)
        if not self.is_typed and len(coding.shares) > coding.n_values:
            known.discard("")  # the fit saw missing values, so a blank cell is one
        cells = to_python_scalars(self._distinct.values)
        by_spelling = match_categories(self._texts, categories)
        values = []
        for cell, text, spelled in zip(cells, self._texts, by_spelling, strict=True):
            equal = coding.matching_category(cell)
            if equal in known:
                values.append(equal)
            else:
                values.append(spelled if text else None)
        return self._to_rows(np.array([*values[:-1], None], object))

    def parse_like(self, coding: Coding) -> Any:
        """Parse the column as the kind of data that it held in earlier files.

        ``coding`` was fitted on those files. Unseen categories are kept.
        """
        if not isinstance(coding, CategoryCoding):
            if coding.kind == "date":
                return self.dates(coding=coding)
            return self.durations() if coding.kind == "duration" else self.numbers()
        if any(isinstance(category, str) for category in coding.categories):
            return self.known_categories(coding)
        return self.parse_inferred()

    def categorical(self, exact: bool = True) -> pd.Categorical:
        """Return the cells as categories of text, with blank cells missing.

        Unless ``exact``, words that differ only in letter case, character width or a
        final full stop are merged into their commonest spelling.
        """
        texts = self._texts
        if not exact:
            counts = pd.Series(self._to_rows(texts)).value_counts(ascending=True)
            commonest = {"": ""} | {spelling(text): text for text in counts.index}
            merged = [commonest[spelling(text)] for text in texts]
            for old, new in zip(texts, merged, strict=True):
                if old != new:
                    read = f"{old!r} was read as {new!r}, and so on"
                    note(f"In {self.name!r}, {read}. --text keeps them apart.")
                    break
            texts = merged
        return pd.Categorical([text or None for text in texts]).take(
            self._distinct.codes
        )

    @cached_property
    def share_of_numbers(self) -> float:
        """The share of the filled rows that hold a number."""
        if self.has_numbers:
            return 1.0
        found = [any(parse_number(t, m) is not None for m in ".,") for t in self._texts]
        return self._share_of_rows(found)

    def _share_of_rows(self, found: list[bool]) -> float:
        """Return the share of filled rows in ``found``, a mask of distinct cells."""
        return self._to_rows(found).sum() / max(self._to_rows(self._is_filled).sum(), 1)

    @property
    def is_embedding(self) -> bool:
        """Whether the cells are vectors, as Parquet holds. They need no parsing."""
        return read_vectors(self.cells.array) is not None

    def parse_inferred(self) -> Any:
        """Infer whether the column holds dates, numbers or categories, and parse it."""
        if self.is_embedding:
            return self.cells.to_numpy()
        if self.cells.dtype.kind in "Mm":
            return self.dates() if self.cells.dtype.kind == "M" else self.cells.array
        if self.has_numbers:
            return self.numbers() if self.options.missing else self.cells.array
        filled = [
            text for text in self._texts if text.casefold() not in MISSING_MARKERS
        ]
        # One stray word must not turn a column of many numbers into as many categories.
        min_share = 0.95 if len(filled) > MAX_OWN_GROUPS else 1
        # A number among dates is a day number or a marker, so `dates` must refuse it.
        if look_like_dates(pd.Series(filled, dtype=object)) and (
            self._share_of_rows([parts is not None for parts in self._dates])
            + (self.share_of_numbers if len(filled) > MAX_OWN_GROUPS else 0)
            >= min_share
        ):
            if self.date_order is not None or len(filled) > MAX_OWN_GROUPS:
                return self.dates()
            # So few dates are each a group, whichever of day and month is first.
            note(
                f"{self._ambiguous_order_message} Until then, each is its own category."
            )
        if len(filled) > MAX_OWN_GROUPS and look_like_timestamps(
            map(parse_number, filled)
        ):
            return self.numbers()  # in microseconds, they are as long as codes
        # Trust a Parquet file's string dtype, unless most values are distinct.
        is_text = self.is_typed and len(filled) <= len(self.cells) / 2
        if is_text or any(map(CODE_PATTERN.fullmatch, filled)):
            return self.categorical(exact=False)
        if self.share_of_numbers >= min_share:
            return self.numbers()
        return self.categorical(exact=False)
