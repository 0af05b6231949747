"""Find the rows of totals and averages that a spreadsheet puts among its data.

A word such as "Total" or "Average" only makes a row a candidate, since it may be a
category. A row counts as a total only if its numbers are the sums or means of other
rows. A candidate that is neither provably a total nor plausibly data is an error.
"""

import re
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from skmc._frames._vectors import starts_with_vector
from skmc._utils._names import normalize_text
from skmc.cli.io._text import as_text, parse_number

_WORD = r"(?:sub-?)?total[es]?|sum|(?:zwischen)?summe|gesamt|\w*ergebnis|average|mean"
_ALONE = re.compile(rf"(?:grand )?(?:{_WORD}):?", re.I)
_AMONG_WORDS = re.compile(rf"\b(?:{_WORD})\b", re.I)
_MAX_FOOTER_ROWS = 5
# The rows and their total may have been rounded separately.
_RTOL = 0.002


def find_totals(
    cells: pd.DataFrame, last: pd.DataFrame, summed: list[str], decimal: str
) -> np.ndarray:
    """Return a mask of the rows that are totals, subtotals or averages of other rows.

    ``cells`` has all rows of the columns that the command reads, and ``last`` has all
    columns of the file's last rows. ``summed`` names the label and score columns, whose
    numbers must add up. ``decimal`` is the decimal mark. Raises ValueError for a row
    that is named like a total, does not add up, and does not pass for data.
    """
    footer = _footer_candidates(cells, last)
    in_footer = np.isin(np.arange(len(cells)), list(footer))
    is_total = np.zeros(len(cells), bool)
    for _, texts in cells.drop(columns=summed).select_dtypes(object).items():
        if not starts_with_vector(texts.array):
            is_total |= _find_subtotals(texts, cells[summed], in_footer, decimal)
    # A total in the first row must be known before the footer is added up.
    is_total[0] |= _is_sum_of_rest(cells[summed], is_total | in_footer, 0, decimal)
    for row, word in sorted(footer.items()):
        above = cells.iloc[:row][~is_total[:row]]
        is_total[row] = _is_footer_total(
            cells.iloc[[row]], above, word, summed, decimal
        )
    for row in 0, len(cells) - 1:
        is_total[row] |= _is_sum_of_rest(cells[summed], is_total, row, decimal)
    return is_total


def _footer_candidates(cells: pd.DataFrame, last: pd.DataFrame) -> dict[int, str]:
    """Map the position of each final row that has a cell such as "Total" to that cell.

    The search goes up from the last row. It stops at a row without such a cell, or
    whose word is a category because an earlier row has it too.
    """
    candidates = {}
    for n_back, row in enumerate(last.to_numpy()[::-1][:_MAX_FOOTER_ROWS], 1):
        words = [x for x in map(str, row) if _ALONE.fullmatch(normalize_text(x))]
        earlier = cells.iloc[:-n_back], last.iloc[:-n_back]
        if not words or any(
            x.astype(object).isin(words).any(axis=None) for x in earlier
        ):
            break
        candidates[len(cells) - n_back] = words[0]
    return candidates


def _is_footer_total(
    row: pd.DataFrame, above: pd.DataFrame, word: str, summed: list[str], decimal: str
) -> bool:
    """Tell whether a final row that holds ``word`` sums or averages the rows above.

    Returns False if the row passes for data, and raises ValueError if it is unclear.
    """
    if above.empty:
        return False
    label = row[summed[0]].iloc[0]
    has_known_label = as_text(label) != "" and above[summed[0]].isin([label]).any()
    if has_known_label and np.isnan(_to_numbers(row[summed[:1]], decimal)).all():
        return False  # a class such as "yes" is no sum
    # A total may leave the label and scores blank, and add up other columns.
    is_blank = np.isnan(_to_numbers(row[summed], decimal)).all()
    columns = list(row) if is_blank else summed
    values, others = (_to_numbers(x[columns], decimal) for x in (row, above))
    comparable = ~np.isnan(values[0]) & ~np.isnan(others).all(axis=0)
    values, others = values[0, comparable], others[:, comparable]
    texts = list(map(as_text, row[columns].to_numpy()[0, comparable]))
    if len(values) and _matches_sums_or_means(values, texts, others):
        return True
    # In a column that is not read, the word may be a category of any earlier row.
    is_unique_word = row.astype(object).isin([word]).any(axis=None)
    could_be_data = has_known_label or not is_unique_word
    if could_be_data and _resembles_rows(values, others):
        return False
    _raise_unclear(row.index, 0, word)


def _matches_sums_or_means(
    values: np.ndarray, texts: list[str], others: np.ndarray
) -> bool:
    """Tell whether each value is the sum or mean of its column of ``others``.

    ``values`` has shape (n_columns,), and ``texts`` shows how they were rounded.
    ``others`` has shape (n_rows, n_columns). A match proves nothing, and the result is
    False, if one of those rows matches as closely.
    """
    sums, means = np.nansum(others, axis=0), np.nanmean(others, axis=0)
    expected = np.where(abs(values - sums) < abs(values - means), sums, means)
    errors = abs(values - expected)
    tolerance = np.maximum(_RTOL * abs(expected), list(map(_rounding_error, texts)))
    is_as_close = (abs(others - expected) <= errors).all(axis=1)
    return bool((errors <= tolerance).all() and not is_as_close.any())


def _rounding_error(text: str) -> float:
    """Return just over half a unit of the last decimal, or 0 for a whole number."""
    match = re.search(r"[.,](\d*)\D*$", text)
    n_decimals = (len(match[1]) if match else 0) + 2 * text.endswith("%")
    return 0.501 * 10.0**-n_decimals if n_decimals else 0.0


def _resembles_rows(values: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether ``values`` could be one more row of ``others``.

    Each must lie near the range of its column, and be whole if the column is.
    """
    if len(others) < 10:  # too few to show a range
        return True
    low, high = np.nanmin(others, axis=0), np.nanmax(others, axis=0)
    margin = np.maximum(high - low, 1)
    is_near = (low - margin <= values) & (values <= high + margin)
    may_be_fraction = (others % 1 > 0).any(axis=0)
    return bool((is_near & (may_be_fraction | (values % 1 == 0))).all())


def _find_subtotals(
    texts: pd.Series, summed: pd.DataFrame, in_footer: np.ndarray, decimal: str
) -> np.ndarray:
    """Return a mask of the rows that the column ``texts`` names as (sub)totals.

    Most of the rows so named must add up, or else the names are categories. If most
    do and one does not, ValueError is raised. Rows ``in_footer`` are ignored.
    """
    none = np.zeros(len(texts), bool)
    distinct = [text for text in texts.unique() if isinstance(text, str)]
    if not _AMONG_WORDS.search("\n".join(distinct)):
        return none
    # A name in two successive rows, such as "Total loss", is a category.
    categories = set(texts[texts == texts.shift()])
    names = set(filter(_AMONG_WORDS.search, distinct)) - categories
    is_named = texts.isin(names).to_numpy() & ~in_footer
    if not is_named.any():
        return none
    numbers = np.nan_to_num(_to_numbers(summed, decimal))
    adds_up = _match_adjacent_runs(numbers, is_named | in_footer)
    # A row that repeats a data row is the mean of like rows by chance, so it is no
    # evidence. It may still be the subtotal of a group of one.
    data_rows = set(map(tuple, numbers[~is_named]))
    evidence = [
        adds_up[row]
        for row in np.flatnonzero(is_named)
        if tuple(numbers[row]) not in data_rows
    ]
    if 2 * sum(evidence) <= len(evidence) or adds_up[is_named].mean() <= 0.5:
        return none
    for row in np.flatnonzero(is_named & ~adds_up).tolist():
        _raise_unclear(texts.index, row, texts.iloc[row])
    return is_named


def _match_adjacent_runs(numbers: np.ndarray, is_named: np.ndarray) -> np.ndarray:
    """Return a mask of the named rows whose numbers are sums or means of data rows.

    ``numbers`` has shape (n_rows, n_columns). The named rows split the others into
    runs. Each is compared with the run above it, the run below it, and all runs.
    """
    adds_up = np.zeros(len(is_named), bool)
    if is_named.all():
        return adds_up
    rows = np.flatnonzero(is_named)
    # The column of ones counts the rows of a run.
    data = np.column_stack([numbers, np.ones(len(numbers))]) * ~is_named[:, None]
    cumulative = data.cumsum(axis=0)
    runs = np.diff(cumulative[rows], axis=0, prepend=0, append=cumulative[-1:])
    # In a column that hardly varies, any row would be within _RTOL of a mean.
    max_error = 0.05 * numbers[~is_named].std(axis=0) + 1e-9
    for run in runs[:-1], runs[1:], cumulative[-1:]:
        sums, count = run[:, :-1], run[:, -1:]
        means = sums / np.maximum(count, 1)
        is_sum = np.isclose(numbers[rows], sums, _RTOL) & (count > 1)
        is_mean = np.isclose(numbers[rows], means, _RTOL) & (count > 0)
        is_mean &= abs(numbers[rows] - means) <= max_error
        adds_up[rows] |= is_sum.all(axis=1) | is_mean.all(axis=1)
    return adds_up


def _is_sum_of_rest(
    summed: pd.DataFrame, is_skipped: np.ndarray, row: int, decimal: str
) -> bool:
    """Tell whether a row, whatever its name, sums the 10 or more others not skipped."""
    others = np.setdiff1d(np.flatnonzero(~is_skipped), row, assume_unique=True)
    if len(others) < 10:
        return False
    # Ten rows rule out most files, without parsing the rest.
    total, *first = np.nan_to_num(
        _to_numbers(summed.iloc[[row, *others[:10]]], decimal)
    )
    if (np.abs(total) <= np.abs(first).max(axis=0)).any():
        return False
    sums = np.nansum(_to_numbers(summed.iloc[others], decimal), axis=0)
    return bool(np.allclose(sums, total, _RTOL))


def _to_numbers(cells: pd.DataFrame, decimal: str) -> np.ndarray:
    """Parse cells as an array of floats, with NaN where a cell is not a number."""

    def to_number(cell: Any) -> float:
        mark = "," if decimal == "," and isinstance(cell, str) else "."
        number = parse_number(as_text(cell), mark)
        return np.nan if number is None else number

    return cells.astype(object).map(to_number).to_numpy(float)


def _raise_unclear(places: pd.Index, row: int, word: str) -> NoReturn:
    """Raise the error for a row that is named like a total, but does not add up."""
    raise ValueError(
        f"{str(places.name).title()} {places[row]} has {word!r}, like a row of totals, "
        "but its numbers are not the sums or means of other rows. If it is a total, "
        "remove the row. If it is data, give that cell another name."
    )
