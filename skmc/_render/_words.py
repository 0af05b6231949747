"""Format numbers, counts, names and tables as plain text."""

import math
import textwrap
from collections.abc import Sequence

from skmc._estimands._classes import PREDICTED_CLASS


def number(value: float, like: float | None = None, sign: str = "") -> str:
    """Format a number with the decimals that show two significant digits of ``like``.

    ``like`` defaults to the value itself. ``sign="+"`` always writes the sign.
    """
    scale = abs(like or value)
    if not math.isfinite(value) or not 1e-7 < scale < 1e15:
        return f"{value:{sign}.3g}"
    return f"{value:{sign}z,.{max(1 - math.floor(math.log10(scale)), 0)}f}"


def mean(value: float, scale: float) -> str:
    """Format a mean with enough decimals to show a gap of size ``scale``.

    A mean that is smaller than ``scale`` gets up to two more decimals.
    """
    return number(value, min(scale, max(abs(value), scale / 100)) if value else scale)


def ratio(value: float) -> str:
    """Format a ratio with two decimals. NaN becomes ""."""
    return "" if math.isnan(value) else f"{value:,.2f}"


def rounded_down(value: float) -> str:
    """Format a lower bound, rounded down so that the text is still a lower bound.

    It keeps two significant digits, or all the digits before the decimal point.
    """
    if not 1e-300 < value < math.inf:
        return "0"
    unit = 10.0 ** min(math.floor(math.log10(value)) - 1, 0)
    return number(math.floor(value / unit) * unit)


def class_name(label: object) -> str:
    """Name a class for use in a sentence, such as "class 2"."""
    return f"the {label}" if label == PREDICTED_CLASS else f"class {label}"


def p_value(value: float) -> str:
    """Format a p-value with two significant digits, or as "< 0.0001"."""
    return "< 0.0001" if value < 1e-4 else f"{value:.2g}"


def count(n: int, noun: str) -> str:
    """Format a number with its noun, such as "1 row" or "2,000 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def text_table(rows: Sequence[dict[str, str]], titles: Sequence[str]) -> str:
    """Lay out the columns ``titles`` of ``rows`` as an aligned plain-text table.

    Titles that the rows lack are skipped. Long text in the first column is wrapped.
    """
    titles = [title for title in titles if title in rows[0]]
    lines = [titles]
    for row in rows:
        name, *cells = (printable(row[title]) for title in titles)
        first, *more = textwrap.wrap(name, 36, subsequent_indent="  ") or [""]
        lines += [[first, *cells], *([part, *[""] * len(cells)] for part in more)]
    first_width, *widths = (
        max(map(len, column)) for column in zip(*lines, strict=True)
    )
    return "\n".join(
        "  ".join([name.ljust(first_width), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in lines
    )


def printable(text: str) -> str:
    """Escape unprintable characters, such as line breaks and terminal codes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def paragraph(text: str, indent: str = "") -> str:
    """Escape and wrap text to 88 columns. Lines after the first get ``indent``."""
    return textwrap.fill(
        printable(text), 88, subsequent_indent=indent, break_on_hyphens=False
    )


def score_span(lowest: float, highest: float) -> str:
    """Format a range of scores, such as "0.2 to 0.4"."""
    low, high = (
        f"{v:,.0f}" if abs(v) >= 1000 else f"{v:.3g}" for v in (lowest, highest)
    )
    return low if low == high else f"{low} to {high}"
