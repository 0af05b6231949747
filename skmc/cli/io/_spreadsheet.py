"""Keep users' text from acting as a formula, in a text file or in a workbook."""

import datetime
import re
from decimal import Decimal
from typing import Any

import numpy as np

from skmc.cli.io._text import parse_number

# The characters that XML allows, up to Excel's limit on the length of a cell.
_XLSX_TEXT = re.compile("[\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]{,32767}")


def text_cell(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    is_risky = isinstance(value, str) and re.match(r"\s*[=+@-]", value) and value[1:]
    return f"'{value}" if is_risky and parse_number(value) is None else value


def xlsx_cell(worksheet: Any, is_untyped: bool, value: Any) -> Any:
    """Convert a value to what openpyxl should write. Text is never a formula.

    "" becomes an empty cell. ``is_untyped`` says that the value came from a text file;
    it then becomes a number if that number prints as the very same text.
    """
    from openpyxl.cell import WriteOnlyCell

    if is_untyped and isinstance(value, str) and "e" not in value:
        number = parse_number(value)
        if number is not None and value in (repr(number), f"{number:.15g}"):
            return number
    if _fits_excel(value):
        return value
    if not _XLSX_TEXT.fullmatch(text := str(value)):
        raise ValueError(f"An xlsx cell cannot hold {text[:40]!r}. Write CSV instead.")
    cell = WriteOnlyCell(worksheet, text)
    cell.data_type = "s"  # never a formula or an error
    return cell if text else None


def _fits_excel(value: Any) -> bool:
    """Tell whether Excel can store a value as a number or a time without harm.

    It cannot store integers of over 15 digits, NaN, infinity or time zones.
    """
    if isinstance(value, int | float | Decimal):
        return abs(float(value)) < (1e15 if isinstance(value, int) else np.inf)
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return is_time and getattr(value, "tzinfo", None) is None
