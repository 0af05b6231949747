"""Represent a file of any format as a header and chunks of unparsed cells."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from skmc._utils._messages import did_you_mean, short_list
from skmc._utils._names import normalize_name, normalize_text
from skmc.cli.io._messages import note

MAX_COLUMNS = 10_000
MAX_TITLE_ROWS = 50
_ROWS_TO_SEARCH = 5000  # for a header past that limit, to name it as the cause
_CELLS_A_CHUNK = 1_000_000


class UncalculatedFormula(str):
    """A workbook's formula that was saved without its result."""


@dataclass
class Sheet:
    """An opened table: its header, and its rows as an iterator of DataFrames.

    A chunk's columns are numbered from 0. Its index holds line or row numbers in the
    file, and is named "line" or "row".
    """

    header: list[str]
    chunks: Iterable[pd.DataFrame] = ()
    dialect: dict[str, str] | None = None  # a text file's sep, lineterminator, encoding
    schema: Any = None  # the pyarrow schema of a Parquet file

    def __post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            raise ValueError(f"Too many columns: the limit is {MAX_COLUMNS:,}.")
        self._positions: dict[str, list[int]] = {}
        for position, title in enumerate(self.header):
            self._positions.setdefault(normalize_name(title), []).append(position)
        # For each column that `find` returned, the others of the same name.
        self._found: dict[int, list[int]] = {}
        self.chunks = map(self._checked, self.chunks)

    def find(self, name: str) -> int:
        """Return the position of the column ``name``, or raise ValueError with a hint.

        Spacing and letter case matter only if several columns would match. From then
        on, the column is checked in each chunk that is read.
        """
        alike = self._positions.get(normalize_name(name), [])
        found = [at for at in alike if self.header[at].strip() == name.strip()] or alike
        if found:
            self._found[found[0]] = found[1:]
            return found[0]
        titles = [normalize_text(title)[:40] for title in self.header]
        hint = f"The header seems to be {short_list(titles, 20)}."
        if len(titles) < 2:
            hint += " If that is not it, set --delimiter or --encoding."
        elif {*name.split(",")} <= {*titles}:
            hint = "Put spaces between names, not commas."
        else:
            hint = did_you_mean(name, titles) or hint
        raise ValueError(f"The file has no column {name!r}. {hint}")

    def _checked(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """Return the chunk, after checking the columns that `find` has looked up.

        Raises ValueError if two different columns share such a name, or if one has
        formulas that were saved without results.
        """
        for at, others in self._found.items():
            name = self.header[at].strip()
            for other in others:
                if not chunk[at].equals(chunk[other]):
                    both = f"The columns {at + 1} and {other + 1} differ, but are both"
                    raise ValueError(f"{both} called {name!r}. Rename one.")
            is_workbook = not self.dialect and not self.schema
            if is_workbook and UncalculatedFormula in map(type, chunk[at]):
                raise ValueError(
                    f"Column {name!r} has formulas that were never calculated. Open "
                    "the file in a spreadsheet program, and save it again."
                )
        return chunk


class HeaderCandidate(NamedTuple):
    """A row that may be the header, and how well it fits."""

    n_matches: int  # how many of the wanted column names it has
    n_titles: int  # how many distinct non-empty cells it has
    row: int  # its position among the rows that were searched

    @property
    def rank(self) -> tuple[int, int]:
        """A sort key that is larger for a likelier header."""
        return self.n_matches, self.n_titles


def best_header(rows: Iterable[Any], wanted: Sequence[str]) -> HeaderCandidate:
    """Find the likeliest header among the first rows, each a list of cells.

    It has the most ``wanted`` column names. Ties go to the row with the most distinct
    cells, and then to the earliest.
    """
    candidates = []
    for row, cells in enumerate(itertools.islice(rows, MAX_TITLE_ROWS + 1)):
        titles = {normalize_name(cell) for cell in cells} - {""}
        n_matches = sum(normalize_name(name) in titles for name in wanted)
        candidates.append(HeaderCandidate(n_matches, len(titles), row))
    return max(candidates, key=lambda each: each.rank, default=HeaderCandidate(0, 0, 0))


def is_filled(cells: Iterable[Any]) -> bool:
    """Tell whether a row has a cell that is not blank."""
    return any(str(cell).strip() for cell in cells)


def _refuse_late_header(rows: Iterable[Any], wanted: Sequence[str], unit: str) -> None:
    """Raise ValueError if one of these (row number, cells) pairs is the header."""
    names = {*map(normalize_name, wanted)}
    longest_word = max(" ".join(names).split(), key=len, default="")
    for place, cells in rows:
        # The delimiter was inferred without the header, so it may be the wrong one.
        text = "\t".join(map(str, cells))
        if longest_word in text.casefold() and names <= {
            *map(normalize_name, re.split('[,;\t|"]', text))
        }:
            raise ValueError(
                f"The header is {unit} {place}, but at most {MAX_TITLE_ROWS} rows may "
                "stand above it. Remove them."
            )


def sheet_from_rows(rows: Iterator[Any], wanted: Sequence[str], unit: str) -> Sheet:
    """Build a Sheet from (row number, cells) pairs, skipping titles and empty rows.

    ``wanted`` has column names that identify the header. ``unit`` is "line" for a text
    file and "row" for a workbook.
    """
    filled = (row for row in rows if is_filled(row[1]))
    if not (first := list(itertools.islice(filled, MAX_TITLE_ROWS + 1))):
        raise ValueError("The file is empty.")
    n_matches, _, index = best_header((cells for _, cells in first), wanted)
    if n_matches < len(wanted):
        later = list(itertools.islice(filled, _ROWS_TO_SEARCH))
        _refuse_late_header(later, wanted, unit)
        first += later
    if index:
        note(f"The header is {unit} {first[index][0]}; what is above it was left out.")
    header = [str(cell) for cell in first[index][1]]
    body = itertools.chain(first[index + 1 :], filled)
    return Sheet(header, _chunks(body, header, unit))


def _chunks(rows: Iterator[Any], header: list[str], unit: str) -> Iterator[Any]:
    """Batch (row number, cells) pairs into DataFrames as wide as the header.

    Raises ValueError for a row with too many cells, or a line of text with too few.
    """
    width = len(header)
    # A workbook leaves out empty cells at the end of a row. A short line is damaged.
    min_cells = 0
    if unit == "line":
        min_cells = max(at for at, title in enumerate(header, 1) if title.strip())
    while batch := dict(itertools.islice(rows, max(_CELLS_A_CHUNK // width, 100))):
        for place, cells in batch.items():
            if len(cells) < min_cells or "".join(map(str, cells[width:])).strip():
                raise ValueError(
                    f"{unit.title()} {place} has {len(cells)} cell(s), but the header "
                    f"has {width}. Fix or remove it, or set --delimiter."
                )
            cells[width:] = [""] * (width - len(cells))
        yield pd.DataFrame([*batch.values()], pd.Index(batch, name=unit), dtype=object)
