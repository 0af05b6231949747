"""Numbers, counts and users' names as text."""

import math
import textwrap
from collections.abc import Sequence

from skmc._estimands._classes import PREDICTED_CLASS


def number(value: float, like: float | None = None, sign: str = "") -> str:
    """Write a number with as many decimals as ``like`` needs for two digits."""
    scale = abs(like or value)
    if not math.isfinite(value) or not 1e-7 < scale < 1e15:
        return f"{value:{sign}.3g}"
    return f"{value:{sign}z,.{max(1 - math.floor(math.log10(scale)), 0)}f}"


def mean(value: float, scale: float) -> str:
    """Write a mean as finely as gaps of this scale need, and a small one more so."""
    return number(value, min(scale, max(abs(value), scale / 100)) if value else scale)


def ratio(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.2f}"


def rounded_down(value: float) -> str:
    """Write two digits of a lower bound, so that what is written is still one."""
    if not 1e-300 < value < math.inf:
        return "0"
    unit = 10.0 ** min(math.floor(math.log10(value)) - 1, 0)
    return number(math.floor(value / unit) * unit)


def class_name(label: object) -> str:
    return f"the {label}" if label == PREDICTED_CLASS else f"class {label}"


def p_value(value: float) -> str:
    return "< 0.0001" if value < 1e-4 else f"{value:.2g}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def text_table(rows: Sequence[dict[str, str]], titles: Sequence[str]) -> str:
    """Line up the named cells. A long name in the first column wraps."""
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
    """Keep line breaks and terminal codes in a user's names from acting."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(printable(text), 88, subsequent_indent=indent)
