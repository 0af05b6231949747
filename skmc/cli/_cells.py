"""Turn a column of cells into numbers, dates or levels, and never guess."""

import re
from argparse import Namespace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skmc._data import MAX_OWN_GROUPS
from skmc._data._text import (
    CODE,
    ISO_DATE,
    NO_NUMBER,
    as_text,
    parse_number,
    proven_marks,
    tidy,
)
from skmc.cli._messages import note
from skmc.cli._sheets import Sheet


def usual_decimal(sheet: Sheet, chunk: pd.DataFrame) -> str:
    """Return the mark that the first rows' columns of numbers prove, or "" if none."""
    marks: set[str] = set()
    for _, cells in chunk.head(200).select_dtypes(object).items():
        texts = {tidy(str(cell)).casefold() for cell in cells} - NO_NUMBER
        if not re.search(r"[^\W\d_e]", "".join(texts)):
            marks |= proven_marks(cells)
    if not marks and sheet.dialect and sheet.dialect["sep"] == ",":
        return "?"  # a point is a point, but 1,234 could be either
    return marks.pop() if len(marks) == 1 else ""


class Cells:
    """One column. Each distinct cell is looked at once, and the last is missing."""

    def __init__(self, name: str, cells: Any, options: Namespace, usual: str) -> None:
        self.name = name
        self.places = cells.index
        self.is_typed = isinstance(cells.dtype, pd.ArrowDtype)
        self.cells = cells
        if self.is_typed:
            self.cells = cells.array.__arrow_array__().to_pandas()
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
        missing = {tidy(text).casefold() for text in self.options.missing}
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

    def dates(self) -> Any:
        """Return UTC times, from cells that are dates or ISO 8601 text."""
        if self.cells.dtype.kind == "M":
            return self.cells.array
        texts = [text if ISO_DATE.fullmatch(text) else None for text in self._texts]
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        self._refuse(times.isna(), "which is not a date like 2024-12-31. Mend it.")
        return self._spread(times.tz_localize(None))

    def levels(self, exact: bool = True) -> pd.Categorical:
        """Return text. Unless ``exact``, spellings that differ only in case are one."""
        texts = self._texts
        if not exact:
            counts = pd.Series(self._spread(texts)).value_counts(ascending=True)
            usual = {"": ""} | {text.casefold(): text for text in counts.index}
            if rare := next((t for t in texts if usual[t.casefold()] != t), None):
                read = f"{rare!r} was read as {usual[rare.casefold()]!r}, and so on"
                note(f"In {self.name!r}, {read}. --text keeps them apart.")
            texts = [usual[text.casefold()] for text in texts]
        return pd.Categorical([text or None for text in texts]).take(self._distinct[0])

    @cached_property
    def share_of_numbers(self) -> float:
        """The share of the filled rows that hold a number."""
        if self.has_numbers:
            return 1.0
        found = [any(parse_number(t, m) is not None for m in ".,") for t in self._texts]
        return self._spread(found).sum() / max(self._spread(self._is_filled).sum(), 1)

    def by_content(self) -> Any:
        """Read the column as what it seems to hold."""
        if self.cells.dtype.kind in "Mm":
            return self.cells.array
        if self.has_numbers:
            return self.numbers()
        filled = [text for text in self._texts if text.casefold() not in NO_NUMBER]
        if filled and all(map(ISO_DATE.fullmatch, filled)):
            return self.dates()
        if self.is_typed or any(map(CODE.fullmatch, filled)):
            return self.levels(exact=False)
        # One stray word must not turn a column of many numbers into as many levels.
        enough = 0.95 if len(filled) > MAX_OWN_GROUPS else 1
        return self.numbers() if self.share_of_numbers >= enough else self.levels(False)
