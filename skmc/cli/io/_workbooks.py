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
    """Streams its rows, unless they have merged cells: a stream does not show those."""

    def __init__(self, content: bytes) -> None:
        is_merged = is_uncalculated = False
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                xml = archive.read(name) if name.startswith("xl/worksheets/") else b""
                is_merged |= bool(_MERGED.search(xml))
                is_uncalculated |= b"<f" in xml and bool(_UNCALCULATED.search(xml))
        self._books = [
            openpyxl.load_workbook(io.BytesIO(content), not is_merged, data_only=shown)
            for shown in ([True, False] if is_uncalculated else [True])
        ]
        self.titles = [page.title for page in self._books[0].worksheets]

    def rows(self, title: str) -> Iterator[list[Any]]:
        pages = [book[title] for book in self._books]
        if self._books[0].read_only:
            for page in pages:
                page.reset_dimensions()  # some programs write wrong ones
        else:
            _fill_merged(pages[0])
        for shown, *typed in zip(*(page.values for page in pages), strict=False):
            yield list(map(_cell, shown, *typed))


def _fill_merged(page: Any) -> None:
    """Repeat a merged cell's value in each of its rows."""
    for merged in list(page.merged_cells.ranges):
        page.unmerge_cells(merged.coord)
        for row, column in merged.left:
            page.cell(row, column, page.cell(merged.min_row, merged.min_col).value)


def _cell(shown: Any, typed: Any = None) -> Any:
    if shown is None:
        return "" if typed is None else UncalculatedFormula(typed)
    return shown
