"""A file as a header and chunks of cells, whatever its format."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from skmc._utils._messages import did_you_mean, short_list
from skmc._utils._names import normalize_name, normalize_text
from skmc.cli.io._messages import note

MAX_COLUMNS = 10_000
MAX_TITLE_ROWS = 50
_CELLS_A_CHUNK = 1_000_000


class UncalculatedFormula(str):
    """A workbook's formula that was saved without its result."""


@dataclass
class Sheet:
    """A table. A chunk has numbered columns, and places in the file as its index."""

    header: list[str]
    chunks: Iterable[pd.DataFrame] = ()
    dialect: dict[str, str] | None = None  # only of text, whose cells have no types
    schema: Any = None  # a Parquet file's own types

    def __post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            raise ValueError(f"Too many columns: the limit is {MAX_COLUMNS:,}.")
        self._positions: dict[str, list[int]] = {}
        for position, title in enumerate(self.header):
            self._positions.setdefault(normalize_name(title), []).append(position)
        self._found: dict[int, list[int]] = {}  # with the others of the same name
        self.chunks = map(self._checked, self.chunks)

    def find(self, name: str) -> int:
        """Return a column's position; spaces and letter case matter only in a tie."""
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
        """Refuse what makes a column that was asked for unclear."""
        for at, others in self._found.items():
            name = self.header[at].strip()
            for other in others:
                if not chunk[at].equals(chunk[other]):
                    both = f"The columns {at + 1} and {other + 1} differ, but are both"
                    raise ValueError(f"{both} called {name!r}. Rename one.")
            if (
                not self.dialect
                and not self.schema
                and UncalculatedFormula in map(type, chunk[at])
            ):
                raise ValueError(
                    f"Column {name!r} has formulas that were never calculated. Open "
                    "the file in a spreadsheet program, and save it again."
                )
        return chunk


def best_header(rows: Iterable[Any], wanted: Sequence[str]) -> tuple[int, int, int]:
    """Return the wanted names, the width and minus the index of the best header."""
    titles = ({normalize_name(cell) for cell in cells} - {""} for cells in rows)
    merits = (
        (sum(normalize_name(name) in own for name in wanted), len(own), -index)
        for index, own in enumerate(itertools.islice(titles, MAX_TITLE_ROWS))
    )
    return max(merits, default=(0, 0, 0))


def sheet_of(rows: Iterator[Any], wanted: Sequence[str], unit: str) -> Sheet:
    """Find the header among pairs of a place and cells, and serve what follows it."""
    filled = (row for row in rows if any(str(cell).strip() for cell in row[1]))
    if not (first := list(itertools.islice(filled, MAX_TITLE_ROWS))):
        raise ValueError("The file is empty.")
    index = -best_header((cells for _, cells in first), wanted)[2]
    if index:
        note(f"The header is {unit} {first[index][0]}; what is above it was left out.")
    header = [str(cell) for cell in first[index][1]]
    body = itertools.chain(first[index + 1 :], filled)
    return Sheet(header, _chunks(body, header, unit))


def _chunks(rows: Iterator[Any], header: list[str], unit: str) -> Iterator[Any]:
    width = len(header)
    least = max(at for at, x in enumerate(header, 1) if x.strip()) * (unit == "line")
    while batch := dict(itertools.islice(rows, max(_CELLS_A_CHUNK // width, 100))):
        for place, cells in batch.items():
            # A workbook leaves out empty cells at the end. In text, a line is cut.
            if len(cells) < least or "".join(map(str, cells[width:])).strip():
                raise ValueError(
                    f"{unit.title()} {place} has {len(cells)} cell(s), but the header "
                    f"has {width}. Mend or remove it, or set --delimiter."
                )
            cells[width:] = [""] * (width - len(cells))
        yield pd.DataFrame([*batch.values()], pd.Index(batch, name=unit), dtype=object)
