"""Parse single cells: numbers, labels and categories as people type them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from skmc._utils._names import normalize_text

# These mean "missing" among numbers. Among words, "NA" may be a region.
MISSING_MARKERS = {"", "na", "n/a", "nan", "null", "none", "nil", "#n/a", "<na>", r"\n"}
MISSING_MARKERS |= {"-", "--", "–", "—", "?", "."}
_PLAIN = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(
    r"[+-]?[1-9][0-9]{0,2}([, '’])(?:[0-9]{2}\1)*[0-9]{3}(?:\1[0-9]{3})*(?:\.[0-9]*)?"
)
_SWAP_MARKS = str.maketrans(".,", ",.")
# Keyboards for Chinese and Japanese type ASCII characters at full width.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_CURRENCY = re.compile(r"^([+-]?)[$€£¥] ?| ?[$€£¥]$")
# Digits that a float would not preserve: a leading zero, or 16 digits or more.
CODE_PATTERN = re.compile("0[0-9]+|[0-9]{16,}")
_YES = "1|yes|y|true|t|ja|wahr|oui|vrai|sí|si|sim|verdadero"
_NO = "0|no|n|false|f|nein|falsch|non|faux|não|falso"
YES_OR_NO = dict.fromkeys(_YES.split("|"), 1.0) | dict.fromkeys(_NO.split("|"), 0.0)
YES_OR_NO |= dict.fromkeys(MISSING_MARKERS, np.nan)


def parse_number(text: str, decimal: str = ".") -> float | None:
    """Parse text as a float with the given decimal mark; None if it is no number.

    Thousands separators, currency and percent signs, and parentheses for a negative
    amount are understood.
    """
    text = text if text.isascii() else text.translate(_NARROW)
    text = text.translate(_SWAP_MARKS) if decimal == "," else text
    if _PLAIN.fullmatch(text):
        return float(text)
    # An accountant writes -5 as (5).
    text = re.sub(r"^\((.*)\)$", r"-\1", text.replace("−", "-"))
    is_percent = text.endswith("%")
    text = _CURRENCY.sub(r"\1", text.removesuffix("%").rstrip())
    if _GROUPED.fullmatch(text):
        text = re.sub("[, '’]", "", text)
    if not _PLAIN.fullmatch(text):
        return None
    # Lowering the exponent, unlike dividing, makes 12.3% the same float as 0.123.
    digits, _, power = text.lower().partition("e")
    return float(f"{digits}e{int(power[:9] or 0) - 2 * is_percent}")


def proven_decimal_marks(cells: Iterable[object]) -> set[str]:
    """Return the decimal marks, of "." and ",", that some cell requires.

    A cell requires a mark if it parses as a number with that mark only. So "0,5"
    requires the comma, and "1,234" neither.
    """
    texts = (cell.strip() for cell in cells if isinstance(cell, str))
    working = ([m for m in ".," if parse_number(t, m) is not None] for t in texts)
    return {marks[0] for marks in working if len(marks) == 1}


def spelling(text: str) -> str:
    """Normalize a word: fold case and full-width characters, drop a final full stop."""
    return re.sub(r"(?<=[^\W\d])\.$", "", text.translate(_NARROW).casefold())


def _loose_key(text: str) -> float | str:
    """Return a key that is equal for different spellings of one category.

    It is a float for a number, and the normalized word otherwise. A code such as 007
    counts as a word.
    """
    number = None if CODE_PATTERN.fullmatch(text) else parse_number(text)
    return spelling(text) if number is None else number


def as_text(cell: Any) -> str:
    """Format a cell of any type as text, without ".0" or a time of midnight."""
    if isinstance(cell, str):
        return normalize_text(cell)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00")


def label_key(label: Any) -> str:
    """Return a key that is equal for spellings of one label, such as "1" and "1.0"."""
    number = parse_number(text := normalize_text(str(label)))
    return text.casefold() if number is None else f"{number:.15g}"


def match_categories(texts: Iterable[str], categories: Sequence[Any]) -> list[Any]:
    """Map each text to the category that it spells.

    An exact match is preferred to one that ignores letter case and number format. A
    text without a match is returned as it is, or as -inf if no category is a string.
    """
    known = {normalize_text(str(each)): each for each in categories if each is not None}
    by_loose_key = {_loose_key(text): category for text, category in known.items()}
    # An unseen category must have the fitted categories' type, or predict refuses it.
    is_text = any(isinstance(category, str) for category in categories)
    if not is_text:  # among numbers, a code such as 007 is 7
        return [
            known.get(t, by_loose_key.get(_number_or_word(t), -np.inf)) for t in texts
        ]
    return [known.get(t, by_loose_key.get(_loose_key(t), t)) for t in texts]


def _number_or_word(text: str) -> float | str:
    """Return the `_loose_key` of a text, without the leading zeros of a code."""
    return _loose_key(re.sub(r"^0+(?=[0-9]+$)", "", text))
