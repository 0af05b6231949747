"""Turn a column of cells into numbers, dates or levels."""

import datetime
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skmc._data import MAX_OWN_GROUPS
from skmc.cli._messages import note
from skmc.cli._numbers import (
    NO_NUMBER,
    is_code,
    parse_number,
    parse_numbers,
    proven_marks,
)
from skmc.cli._sheets import Sheet, tidy

_ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?"
)
_SAMPLE = 2000


@dataclass(frozen=True)
class Style:
    """How a file writes its values."""

    unit: str
    missing: frozenset[str]
    forced_decimal: str | None
    usual_decimal: str | None  # for a column that does not prove its own

    @classmethod
    def of(
        cls, sheet: Sheet, chunk: pd.DataFrame, decimal: str | None, missing: list[str]
    ) -> "Style":
        """Learn the style from the first rows."""
        proven: set[str] = set()
        for _, cells in chunk.head(200).items():
            texts = [tidy(cell) for cell in cells.tolist() if isinstance(cell, str)]
            if all(
                text.casefold() in NO_NUMBER or not re.search(r"[^\W\d_eE]", text)
                for text in texts
            ):
                proven |= proven_marks(texts)
        if not proven and sheet.dialect and sheet.dialect.delimiter == ",":
            proven = {"?"}  # a point is a point, but 1,234 could be either
        usual = proven.pop() if len(proven) == 1 else None
        return cls(
            sheet.unit,
            frozenset(tidy(text).casefold() for text in ["", *missing]),
            decimal,
            usual,
        )


def typed(cells: pd.Series) -> pd.Series:
    """Return a Parquet column in pandas' own types, and any other as it is."""
    if isinstance(cells.dtype, pd.ArrowDtype):
        return cells.array.__arrow_array__().to_pandas().set_axis(cells.index)
    return cells


@dataclass
class Cells:
    """One column. Each distinct cell is looked at once."""

    name: str
    cells: pd.Series
    style: Style
    is_typed: bool  # whether the file tells numbers from text, as Parquet does

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, list[Any]]:
        try:
            codes, values = pd.factorize(self.cells)
        except TypeError:
            raise ValueError(
                f"Column {self.name!r} holds lists or the like. Name the columns to "
                "use without it."
            ) from None
        return codes, [*values.tolist(), None]

    @cached_property
    def _texts(self) -> list[str]:
        """Each distinct cell as tidy text, and "" if it is missing."""
        texts = map(_as_text, self._distinct[1])
        return ["" if text.casefold() in self.style.missing else text for text in texts]

    def _spread(self, values: Any) -> np.ndarray:
        return np.asarray(values)[self._distinct[0]]

    def _refuse(self, wrong: Any, problem: str) -> None:
        if (rows := np.flatnonzero(self._spread(wrong))).size:
            text = self._texts[self._distinct[0][rows[0]]]
            raise ValueError(
                f"Column {self.name!r} has {text[:60]!r} on {self.style.unit} "
                f"{self.cells.index[rows[0]]}, {problem}"
            )

    @cached_property
    def _is_missing_number(self) -> np.ndarray:
        return np.array(
            [not text or text.casefold() in NO_NUMBER for text in self._texts]
        )

    def _parsed(self, decimal: str) -> np.ndarray:
        numbers = parse_numbers(self._texts, decimal)
        for index, value in enumerate(self._distinct[1]):
            if (
                not isinstance(value, str | bool | None) and self._texts[index]
            ):  # a real number has no mark
                numbers[index] = parse_number(self._texts[index], ".")
        return numbers

    def numbers(self, advice: str = "") -> np.ndarray:
        """Return floats, with NaN where a value is missing."""
        if self.cells.dtype.kind in "iuf" and len(self.style.missing) == 1:
            return self.cells.to_numpy(float, na_value=np.nan)
        numbers = self._parsed(self._decimal())
        wrong = np.isnan(numbers) & ~self._is_missing_number
        self._refuse(
            wrong,
            "which is not a number like the others. Mend it, set --decimal, or name "
            f"it in --missing.{advice}",
        )
        return self._spread(numbers)

    def _decimal(self) -> str:
        if self.style.forced_decimal:
            return self.style.forced_decimal
        marked = [
            t
            for t, v in zip(self._texts, self._distinct[1], strict=True)
            if isinstance(v, str) and ("." in t or "," in t)
        ]
        if proven := proven_marks(marked[:_SAMPLE]) or proven_marks(marked):
            return (
                proven.pop()
                if len(proven) == 1
                else self.style.usual_decimal
                if self.style.usual_decimal == ","
                else "."
            )
        usual = self.style.usual_decimal
        if usual in (".", ","):
            return str(usual)
        doubtful = {
            t
            for t in marked
            if parse_number(t, ".") is not None and ("," in t or usual is None)
        }
        self._refuse(
            [t in doubtful for t in self._texts],
            "in which the mark may be for decimals or for thousands. Set --decimal.",
        )
        return "."

    def dates(self) -> np.ndarray:
        """Return UTC times, from cells that are dates or ISO 8601 text."""
        if self.cells.dtype.kind == "M":
            return self.cells.array
        texts = [text if _ISO_DATE.fullmatch(text) else None for text in self._texts]
        times = pd.to_datetime(
            pd.Series(texts, dtype=object), format="ISO8601", utc=True, errors="coerce"
        )
        self._refuse(
            times.isna().to_numpy() & ~self._is_missing_number,
            "which is not a date like 2024-12-31. Mend it.",
        )
        return self._spread(times.dt.tz_localize(None))

    def levels(self, exact: bool = False) -> pd.Categorical:
        """Return text. Unless ``exact``, spellings that differ only in case are one."""
        texts = self._texts
        if not exact:
            counts = (
                pd.Series(
                    np.bincount(self._distinct[0] % len(texts), minlength=len(texts))
                )
                .groupby(texts)
                .sum()
            )
            usual = {
                text.casefold(): text
                for text in counts.sort_values(kind="stable").index
            }
            if other := next(
                (text for text in texts if usual[text.casefold()] != text), None
            ):
                note(
                    f"In {self.name!r}, {other!r} was read as "
                    f"{usual[other.casefold()]!r}, and so on. --text keeps them apart."
                )
            texts = [usual[text.casefold()] for text in texts]
        return pd.Categorical([text or None for text in texts]).take(
            self._distinct[0] % len(texts)
        )

    def share_of_numbers(self) -> float:
        """Return the share of the filled rows that hold a number."""
        if self.cells.dtype.kind in "iuf":
            return 1.0
        is_number = [
            any(parse_number(text, mark) is not None for mark in ".,")
            for text in self._texts
        ]
        return self._spread(is_number).sum() / max(
            self._spread(~self._is_missing_number).sum(), 1
        )

    def by_content(self) -> Any:
        """Read the column as what it seems to hold."""
        if self.cells.dtype.kind in "Mm":
            return self.cells.array
        if self.cells.dtype.kind in "iuf":
            return self.numbers()
        filled = [
            text
            for text, missing in zip(self._texts, self._is_missing_number, strict=True)
            if not missing
        ]
        if filled and all(map(_ISO_DATE.fullmatch, filled)):
            return self.dates()
        if self.is_typed or any(map(is_code, filled)):
            return self.levels()
        share = self.share_of_numbers()
        # One stray word must not turn a column of many numbers into as many levels.
        if share == 1 or (share > 0.95 and len(filled) > MAX_OWN_GROUPS):
            return self.numbers(" If the column holds codes, name it in --text.")
        return self.levels()


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return tidy(cell)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)
