"""Find the rows of totals and averages that a spreadsheet puts among its data."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skmc._utils._names import normalize_text
from skmc.cli.io._text import as_text, parse_number

_WORD = r"(?:sub-?)?total[es]?|sum|(?:zwischen)?summe|gesamt|\w*ergebnis|average|mean"
_ALONE = re.compile(rf"(?:grand )?(?:{_WORD}):?", re.I)
_AMONG_WORDS = re.compile(rf"\b(?:{_WORD})\b", re.I)
_LAST_ROWS = 5
_ROUNDING = 0.002


def find_totals(
    cells: pd.DataFrame, last: pd.DataFrame, summed: list[str], decimal: str
) -> np.ndarray:
    """Mark the rows that sum up others in the columns ``summed``.

    ``cells`` has the columns that are read, and ``last`` all cells of the last rows.
    """
    found = np.zeros(len(cells), bool)
    for back, row in enumerate(last.to_numpy()[::-1][:_LAST_ROWS], 1):
        words = {
            text for text in map(str, row) if _ALONE.fullmatch(normalize_text(text))
        }
        if not words or cells.iloc[:-back].isin(words).any(axis=None):
            break
        found[-back] = True
    for _, texts in cells.drop(columns=summed).select_dtypes(object).items():
        distinct = [text for text in texts.unique() if isinstance(text, str)]
        if _AMONG_WORDS.search("\n".join(distinct)):
            # "Total loss" may be a level, whose rows add up only by chance.
            levels = {*texts[texts == texts.shift()]}
            said = texts.isin({*filter(_AMONG_WORDS.search, distinct)} - levels).values
            proven = _sum_up_others(_numbers(cells[summed], decimal), said | found)
            found |= proven & said & (2 * proven[said].sum() > said.sum())
    for end in 0, len(cells) - 1:
        if not found[end] and _is_unnamed_total(cells[summed], found, end, decimal):
            found[end] = True
    return found


def _numbers(cells: pd.DataFrame, decimal: str) -> np.ndarray:
    def number(cell: Any) -> float:
        mark = "," if decimal == "," and isinstance(cell, str) else "."
        return parse_number(as_text(cell), mark) or 0.0

    return cells.astype(object).map(number).to_numpy(float)


def _sum_up_others(numbers: np.ndarray, said: np.ndarray) -> np.ndarray:
    """Mark each said row that is the sum or mean of the run above, below, or all."""
    rows = np.flatnonzero(said)
    plain = np.column_stack([numbers, np.ones(len(numbers))]) * ~said[:, None]
    sums = plain.cumsum(axis=0)
    runs = np.diff(sums[rows], axis=0, prepend=0, append=sums[-1:])
    proven = np.zeros(len(said), bool)
    for run in runs[:-1], runs[1:], sums[-1:]:
        total, count = run[:, :-1], run[:, -1:]
        for value in total, total / np.maximum(count, 1):
            is_close = np.isclose(numbers[rows], value, _ROUNDING) & (count > 0)
            proven[rows] |= is_close.all(axis=1)
    return proven


def _is_unnamed_total(
    cells: pd.DataFrame, found: np.ndarray, row: int, decimal: str
) -> bool:
    others = np.setdiff1d(np.flatnonzero(~found), row, assume_unique=True)
    total, *first = _numbers(cells.iloc[[row, *others[:10]]], decimal)
    if len(others) < 10 or (np.abs(total) <= np.abs(first).max(axis=0)).any():
        return False
    sums = _numbers(cells.iloc[others], decimal).sum(axis=0)
    return bool(np.allclose(sums, total, _ROUNDING))
