"""Read the cells of an xlsx file as Excel shows them."""

import datetime
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils.datetime import from_excel

from skmc.cli.io._sheets import UncalculatedFormula

_MERGED = re.compile(rb"mergeCell ")
_HIDDEN_ROW = re.compile(rb"""row [^>]*hidden=["'](?:1|true)""")
# A number format that pads a code with zeros, such as 00000 or 000\-00\-0000.
_CODE_FORMAT = re.compile(r"0[0 -]*0")
# Excel counts days from 1900. These are 1927 to 2119, and exclude markers such as 9999.
_FIRST_SERIAL, _LAST_SERIAL = 10_000, 80_000
_UNCALCULATED = re.compile(
    rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>'
)


class Workbook:
    """An xlsx file whose worksheets can be read row by row.

    openpyxl's fast read-only mode does not show merged cells or hidden rows, and its
    values do not tell an uncalculated formula from an empty cell. So the raw XML is
    searched first, and the slower ways of loading are used only if needed.
    """

    def __init__(self, content: bytes) -> None:
        needs_layout = is_uncalculated = False
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                xml = archive.read(name) if name.startswith("xl/worksheets/") else b""
                needs_layout |= bool(_MERGED.search(xml))
                needs_layout |= b"hidden" in xml and bool(_HIDDEN_ROW.search(xml))
                is_uncalculated |= b"<f" in xml and bool(_UNCALCULATED.search(xml))
        # The first has the saved values. A second, if needed, has the formulas.
        self._books = [
            openpyxl.load_workbook(
                io.BytesIO(content), not needs_layout, data_only=values
            )
            for values in ([True, False] if is_uncalculated else [True])
        ]
        self.titles = [page.title for page in self._books[0].worksheets]

    def is_visible(self, title: str) -> bool:
        """Tell whether Excel shows a worksheet's tab."""
        return bool(self._books[0][title].sheet_state == "visible")

    def count_hidden_rows(self, title: str) -> int:
        """Count the filled rows of a worksheet that a filter or a person has hidden."""
        if self._books[0].read_only:
            return 0
        page = self._books[0][title]
        hidden = {at for at, row in page.row_dimensions.items() if row.hidden}
        return sum(
            at in hidden and any(value is not None for value in values)
            for at, values in enumerate(page.values, 1)
        )

    def rows(self, title: str) -> Iterator[list[Any]]:
        """Yield the rows of a worksheet as lists of values, with "" for empty cells."""
        pages = [book[title] for book in self._books]
        if self._books[0].read_only:
            for page in pages:
                page.reset_dimensions()  # some programs write wrong ones
        else:
            _fill_merged(pages[0])
        date_columns = _date_columns(pages[0])
        formulas = (page.values for page in pages[1:])
        for cells, *formula_row in zip(pages[0].rows, *formulas, strict=False):
            values = [_shown_value(cell) for cell in cells]
            for at in date_columns:
                if at < len(values) and _is_serial(values[at]):
                    values[at] = from_excel(float(values[at]), self._books[0].epoch)
            yield list(map(_cell, values, *formula_row))


def _shown_value(cell: Any) -> Any:
    """Return a cell's value; as text if it is a code shown with leading zeros."""
    value = cell.value
    if type(value) is not int or value < 0 or cell.number_format == "General":
        return value
    # A format may start with a locale in brackets, and quote or escape its dashes.
    form = re.sub(r'\[\$-[^]]*\]|[\\"]', "", cell.number_format or "")
    if not _CODE_FORMAT.fullmatch(form):
        return value
    digits = str(value).zfill(form.count("0"))
    n_extra = len(digits) - form.count("0")
    return digits[:n_extra] + form.replace("0", "{}").format(*digits[n_extra:])


def _is_serial(value: Any) -> bool:
    """Tell whether a number, or a text of five digits, could be Excel's day number."""
    if isinstance(value, str) and re.fullmatch("[0-9]{5}", value):
        value = int(value)
    return isinstance(value, int | float) and _FIRST_SERIAL <= value <= _LAST_SERIAL


def _date_columns(page: Any) -> list[int]:
    """Return the positions of the columns of dates, judged by the first 1,000 rows.

    Pasted cells often lose their format, and then hold the day's number. One or two
    dates, as in a title, do not make a column of amounts one of dates.
    """
    n_dates: Counter[int] = Counter()
    n_serials: Counter[int] = Counter()
    for row in itertools.islice(page.values, 1000):
        for at, value in enumerate(row):
            n_dates[at] += isinstance(value, datetime.date)
            n_serials[at] += _is_serial(value)
    return [at for at, n in n_dates.items() if n >= 10 or n > max(n_serials[at], 2)]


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
