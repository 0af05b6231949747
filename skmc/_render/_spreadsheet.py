"""Keep users' text from acting as a formula, in a text file or in a workbook."""

import datetime
import re
from decimal import Decimal
from typing import Any

import numpy as np

from skmc.cli.io._text import parse_number

# What XML allows, up to the length that Excel does.
_XLSX_TEXT = re.compile("[\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]{,32767}")


def text_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run."""
    is_risky = isinstance(value, str) and re.match(r"\s*[=+@-]", value) and value[1:]
    return f"'{value}" if is_risky and parse_number(value) is None else value


def xlsx_cell(worksheet: Any, is_untyped: bool, value: Any) -> Any:
    """Return what openpyxl is to write. "" is an empty cell.

    Untyped text becomes a number only if that is written back as the very same text.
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
    if isinstance(value, int | float | Decimal):
        return abs(float(value)) < (1e15 if isinstance(value, int) else np.inf)
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return is_time and getattr(value, "tzinfo", None) is None
