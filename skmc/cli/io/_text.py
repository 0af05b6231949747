"""Read single numbers, dates, labels and names as people type them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from skmc._utils._names import normalize_text

# These mean "missing" among numbers. Among words, "NA" may be a region.
NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "nil", "#n/a", "<na>", r"\n"}
NO_NUMBER |= {"-", "--", "–", "—", "?", "."}
_PLAIN = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(
    r"[+-]?[1-9][0-9]{0,2}([, '’])(?:[0-9]{2}\1)*[0-9]{3}(?:\1[0-9]{3})*(?:\.[0-9]*)?"
)
_SWAP_MARKS = str.maketrans(".,", ",.")
# Keyboards for Chinese and Japanese type ASCII characters at full width.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_CURRENCY = re.compile(r"^([+-]?)[$€£¥] ?| ?[$€£¥]$")
# Digits that would lose something as a number, as 007 does.
CODE = re.compile("0[0-9]+|[0-9]{16,}")
_YES = "1|yes|y|true|t|ja|wahr|oui|vrai|sí|si|sim|verdadero"
_NO = "0|no|n|false|f|nein|falsch|non|faux|não|falso"
YES_OR_NO = dict.fromkeys(_YES.split("|"), 1.0) | dict.fromkeys(_NO.split("|"), 0.0)
YES_OR_NO |= dict.fromkeys(NO_NUMBER, np.nan)


def parse_number(text: str, decimal: str = ".") -> float | None:
    """Return the number that ``text`` is with this decimal mark, if it is one."""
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
    # Moving the point keeps 12.3% the very same float as 0.123.
    digits, _, power = text.lower().partition("e")
    return float(f"{digits}e{int(power[:9] or 0) - 2 * is_percent}")


def proven_marks(cells: Iterable[object]) -> set[str]:
    """Return the decimal marks without which some of the texts are no numbers."""
    texts = (cell.strip() for cell in cells if isinstance(cell, str))
    working = ([m for m in ".," if parse_number(t, m) is not None] for t in texts)
    return {marks[0] for marks in working if len(marks) == 1}


def spelling(text: str) -> str:
    """Return a word without its letter case, its width and a full stop after it."""
    return re.sub(r"(?<=[^\W\d])\.$", "", text.translate(_NARROW).casefold())


def _loosely(text: str) -> float | str:
    """Ignore letter case, and how a number is spelled, unless it is a code."""
    number = None if CODE.fullmatch(text) else parse_number(text)
    return spelling(text) if number is None else number


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return normalize_text(cell)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00")


def label_key(label: Any) -> str:
    number = parse_number(text := normalize_text(str(label)))
    return text.casefold() if number is None else f"{number:.15g}"


def match_categories(texts: Iterable[str], levels: Sequence[Any]) -> list[Any]:
    """Return the level that each text spells: exactly, or else loosely."""
    known = {normalize_text(str(level)): level for level in levels if level is not None}
    alike = {_loosely(text): level for text, level in known.items()}
    # A stranger takes the levels' type, so that it is new and not of a wrong type.
    is_text = any(isinstance(level, str) for level in levels)
    return [
        known.get(text, alike.get(_loosely(text), text if is_text else -np.inf))
        for text in texts
    ]
