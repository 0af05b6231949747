"""Read the cells of an xlsx file as Excel shows them."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl

from skmc.cli.io._sheets import UncalculatedFormula

_MERGED = re.compile(rb"mergeCell ")
_UNCALCULATED = re.compile(
    rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>'
)


class Workbook:
    """An xlsx file whose worksheets can be read row by row.

    openpyxl's fast read-only mode does not show merged cells, and its values do not
    tell an uncalculated formula from an empty cell. So the raw XML is searched for both
    first, and the slower ways of loading are used only if needed.
    """

    def __init__(self, content: bytes) -> None:
        is_merged = is_uncalculated = False
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                xml = archive.read(name) if name.startswith("xl/worksheets/") else b""
                is_merged |= bool(_MERGED.search(xml))
                is_uncalculated |= b"<f" in xml and bool(_UNCALCULATED.search(xml))
        # The first has the saved values. A second, if needed, has the formulas.
        self._books = [
            openpyxl.load_workbook(io.BytesIO(content), not is_merged, data_only=values)
            for values in ([True, False] if is_uncalculated else [True])
        ]
        self.titles = [page.title for page in self._books[0].worksheets]

    def rows(self, title: str) -> Iterator[list[Any]]:
        """Yield the rows of a worksheet as lists of values, with "" for empty cells."""
        pages = [book[title] for book in self._books]
        if self._books[0].read_only:
            for page in pages:
                page.reset_dimensions()  # some programs write wrong ones
        else:
            _fill_merged(pages[0])
        for value_row, *formula_row in zip(
            *(page.values for page in pages), strict=False
        ):
            yield list(map(_cell, value_row, *formula_row))


def _fill_merged(page: Any) -> None:
    """Unmerge a worksheet's merged cells, and repeat each value down its rows."""
    for merged in list(page.merged_cells.ranges):
        page.unmerge_cells(merged.coord)
        for row, column in merged.left:
            page.cell(row, column, page.cell(merged.min_row, merged.min_col).value)


def _cell(value: Any, formula: Any = None) -> Any:
    """Return a cell's saved value, or else its UncalculatedFormula, or else ""."""
    if value is None:
        return "" if formula is None else UncalculatedFormula(formula)
    return value
