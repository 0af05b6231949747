"""Read numbers as people write them, and never guess at an ambiguous one."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

# These mean "missing" among numbers. Among words, "NA" may be a region.
NO_NUMBER = {
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "nil",
    "#n/a",
    "<na>",
    "-",
    "--",
    "–",
    "—",
    "?",
    ".",
    r"\n",
}
_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(
    r"[+-]?[1-9][0-9]{0,2}([, '’])(?:[0-9]{2}\1)*[0-9]{3}(?:\1[0-9]{3})*(?:\.[0-9]*)?"
)
_SWAP_MARKS = str.maketrans(".,", ",.")
_CURRENCY = re.compile(r"^([+-]?)[$€£¥] ?| ?[$€£¥]$")


def parse_number(text: str, decimal: str) -> float | None:
    """Return the number that ``text`` is with this decimal mark, if it is one."""
    text = text.translate(_SWAP_MARKS) if decimal == "," else text
    if _PLAIN.fullmatch(text):
        return float(text)
    text = text.replace("−", "-")
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    text, is_percent = (
        _CURRENCY.sub(r"\1", text.removesuffix("%").rstrip()),
        text.endswith("%"),
    )
    if _GROUPED.fullmatch(text):
        text = re.sub("[, '’]", "", text)
    if not _PLAIN.fullmatch(text):
        return None
    # Moving the point keeps 12.3% the very same float as 0.123.
    digits, _, power = text.lower().partition("e")
    return float(f"{digits}e{int(power[:9] or 0) - 2 * is_percent}")


def parse_numbers(texts: Sequence[str], decimal: str) -> np.ndarray:
    """Parse each text; NaN where it is no number."""
    return np.array([parse_number(text, decimal) for text in texts], float)


def proven_marks(texts: Iterable[str]) -> set[str]:
    """Return the decimal marks without which some of the texts are no numbers."""
    proven = set()
    for text in texts:
        if "." in text or "," in text:
            works = [mark for mark in ".," if parse_number(text, mark) is not None]
            proven.update(works if len(works) == 1 else [])
    return proven


def is_code(text: str) -> bool:
    """Tell whether digits would lose something as a number, as 007 does."""
    return (
        text.isascii()
        and text.isdigit()
        and ((text[0] == "0" and len(text) > 1) or len(text) > 15)
    )
