"""A file as a header and chunks of cells, whatever its format."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import pandas as pd

from skmc._data import brief

MAX_COLUMNS = 10_000
MAX_TITLE_ROWS = 50
_CELLS_A_CHUNK = 1_000_000

# A row's number in the file, and its cells.
Row = tuple[int, Sequence[Any]]


@dataclass(frozen=True)
class Dialect:
    """How a text file was written, so that its copy can be written alike."""

    delimiter: str = ","
    newline: str = "\n"
    encoding: str = "utf-8"


@dataclass
class Sheet:
    """A table. A chunk has numbered columns, and places in the file as its index."""

    header: list[str]
    chunks: Iterator[pd.DataFrame]
    unit: str = "row"  # what a place in the file is called
    dialect: Dialect | None = None
    schema: Any = None  # a Parquet file's own types
    notes: list[str] = field(default_factory=list)

    def find(self, name: str) -> int:
        """Return a column's position; spaces and letter case matter only in a tie."""
        for matches in (
            [i for i, title in enumerate(self.header) if title.strip() == name.strip()],
            [
                i
                for i, title in enumerate(self.header)
                if simplified(title) == simplified(name)
            ],
        ):
            if len(matches) > 1:
                raise ValueError(
                    f"The columns {matches[0] + 1} and {matches[1] + 1} are both "
                    f"called {name!r}. Rename one."
                )
            if matches:
                return matches[0]
        raise no_column(name, self.header)


def tidy(text: str) -> str:
    """Drop invisible characters, and spaces that are doubled or at the ends."""
    return " ".join(
        unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", text)).split()
    )


def simplified(title: Any) -> str:
    return tidy(re.sub("[_-]", " ", str(title))).casefold()


def no_column(name: str, header: Sequence[Any], advice: str = "") -> ValueError:
    titles = [tidy(str(title)) for title in header if title is not None]
    close = get_close_matches(name, titles, n=1) if len(titles) > 1 else []
    hint = (
        f"Did you mean {close[0]!r}?"
        if close
        else f"The header seems to be {brief([t[:40] for t in titles], 20)}.{advice}"
    )
    if "," in name and all(part.strip() in titles for part in name.split(",")):
        hint = "Put spaces between names, not commas."
    return ValueError(f"The file has no column {name!r}. {hint}")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def header_merit(cells: Sequence[Any], wanted: Sequence[str]) -> tuple[int, int]:
    """Rate a row as the header: by the wanted names in it, and then by its width."""
    titles = {simplified(cell) for cell in cells if not is_blank(cell)}
    return sum(simplified(name) in titles for name in wanted), len(titles)


def find_header(
    rows: Sequence[Row], wanted: Sequence[str]
) -> tuple[tuple[int, int], int]:
    """Return the merit and the index of the best header among the first rows."""
    merits = [header_merit(cells, wanted) for _, cells in rows] or [(0, 0)]
    return max(merits), merits.index(max(merits))


def sheet_of(
    rows: Iterable[Row], wanted: Sequence[str], unit: str, advice: str = ""
) -> Sheet:
    """Find the header among the rows, and serve what follows it."""
    rows = iter(rows)
    first = list(itertools.islice(rows, MAX_TITLE_ROWS))
    (_, width), index = find_header(first, wanted)
    if not width:
        raise ValueError("The file is empty.")
    header = ["" if cell is None else str(cell) for cell in first[index][1]]
    check_width(len(header))
    for name in wanted:
        if not header_merit(header, [name])[0]:
            raise no_column(name, header, advice)
    sheet = Sheet(header, iter(()), unit)
    if any(not is_blank(cell) for _, cells in first[:index] for cell in cells):
        sheet.notes.append(
            f"The header is {unit} {first[index][0]}; what is above it was left out."
        )
    sheet.chunks = _chunks(itertools.chain(first[index + 1 :], rows), header, unit)
    return sheet


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"The file has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Remove some."
        )


def _chunks(
    rows: Iterator[Row], header: list[str], unit: str
) -> Iterator[pd.DataFrame]:
    width = len(header)
    n_named = (
        max(position for position, title in enumerate(header) if title.strip()) + 1
    )
    filled = (row for row in rows if not all(map(is_blank, row[1])))
    while batch := list(itertools.islice(filled, max(_CELLS_A_CHUNK // width, 100))):
        for index, (place, cells) in enumerate(batch):
            if len(cells) == width:
                continue
            # A spreadsheet leaves out empty cells at the end. In text, a line is cut.
            if not all(map(is_blank, cells[width:])) or (
                unit == "line" and len(cells) < n_named
            ):
                raise ValueError(
                    f"{unit.capitalize()} {place} has {len(cells)} cell(s), but the "
                    f"header has {width}: "
                    f"{brief([str(cell)[:30] for cell in cells], 4)}. Mend or remove "
                    "it, or set --delimiter."
                )
            batch[index] = place, [*cells[:width], *[None] * (width - len(cells))]
        places, table = zip(*batch, strict=True)
        yield pd.DataFrame(list(table), index=list(places), dtype=object)
