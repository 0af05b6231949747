"""Find the bin of a category in SQL, whatever the type of its column.

A query is written without sight of the table. A column that was fitted as text may be
stored as booleans or numbers, and the reverse, so the query asks for its type.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from skmc._binning._coding import CategoryCoding
from skmc._frames._categories import canonical_value
from skmc._frames._columns import LARGEST_EXACT
from skmc._utils._messages import short_list
from skmc.export._deployed import category_bins, spellings
from skmc.export._sql_values import (
    POSTGRES_DIGITS,
    exact_literal,
    fill_template,
    nan_as_null,
)

# The words that databases read as booleans.
_BOOLEAN_WORDS = {"true": 1, "t": 1, "yes": 1, "y": 1}
_BOOLEAN_WORDS |= {"false": 0, "f": 0, "no": 0, "n": 0}
# A column as text. A cast alone keeps the collation, which may ignore letter case.
_AS_TEXT = {
    "duckdb": 'CAST(x AS TEXT) COLLATE "C"',
    "postgres": 'CAST(x AS TEXT) COLLATE "C"',
    "sqlite": "CAST(x AS TEXT) COLLATE BINARY",
}
# A column of booleans or numbers as a number, and any other as NULL. Text is left out
# because the codes "250.1" and "250.10" differ.
_AS_NUMBER = {
    "duckdb": "CASE WHEN NOT REGEXP_MATCHES(TYPEOF(x), '^(VARCHAR|ENUM)') "
    "THEN TRY_CAST(x AS DOUBLE) END",
    # COALESCE gives a domain's base type. Only text can be cast from every type.
    "postgres": "CAST(CASE WHEN CAST(PG_TYPEOF(COALESCE(x, NULL)) AS TEXT) IN "
    "('boolean', 'smallint', 'integer', 'bigint', 'real', 'double precision', "
    f"'numeric') THEN {POSTGRES_DIGITS} END AS DOUBLE PRECISION)",
    "sqlite": "CASE WHEN TYPEOF(x) IN ('integer', 'real') THEN x END",
}
# Values that PostgreSQL sends to Python otherwise than it casts them to text: char(n)
# loses its padding in a cast, and inet gains a netmask.
_CHANGED_BY_CAST = re.compile(
    r".* |\d+(\.\d+){3}|[0-9a-f]*(:[0-9a-f.]*){2,}", re.DOTALL
)
_TIME_WITH_FRACTION = re.compile(r"(.* )?\d\d:\d\d:\d\d\.\d*[1-9]0+")


def category_bin(
    column: Any,
    coding: CategoryCoding,
    dialect: str,
    results: Sequence[Any] = range(256),
) -> Any:
    """Return the SQL for ``results[bin]``, for each value in a categorical column."""
    bins, missing, other = category_bins(coding)
    bins = {category: results[code] for category, code in bins.items()}
    missing, other = results[missing], results[other]
    _check_storable(coding.name, [*bins])
    if any(isinstance(category, str) for category in bins):
        searches = _search_text(column, bins, missing, dialect)
    elif dialect == "sqlite":  # where any column may hold a number as text
        searches = _search(column, bins | _spelled(bins), dialect)
    elif {*bins} <= {0, 1}:  # which may be stored as booleans, or as words
        searches = _search_text(column, _spelled(bins), missing, dialect, bins)
    elif any(isinstance(x, int) and abs(x) >= LARGEST_EXACT for x in bins):
        searches = _search(column, bins, dialect)
    else:
        number = exp.cast(column, "double")
        searches, column = _search(number, bins, dialect), nan_as_null(number, dialect)
    if_missing = exp.If(this=column.is_(exp.null()), true=exp.Literal.number(missing))
    otherwise: Any = exp.Case(ifs=[if_missing], default=exp.Literal.number(other))
    if missing == other:
        otherwise = otherwise.args["default"]
    if not searches:
        return otherwise
    if len(searches) == 1:
        searches[0].set("default", otherwise)
        return searches[0]
    return exp.Anonymous(this="COALESCE", expressions=[*searches, otherwise])


def _check_storable(name: str, categories: list[Any]) -> None:
    """Raise ValueError if no SQL type can hold all of a column's categories."""
    texts = [category for category in categories if isinstance(category, str)]
    if any("\0" in text for text in texts) or 0 < len(texts) < len(categories):
        raise ValueError(
            f"Column {name!r} has categories that no SQL column holds: text among "
            f"numbers, or a NUL character. They are {short_list(categories)}."
        )
    if any(isinstance(x, int) and abs(x) >= 2**63 for x in categories):
        raise ValueError(f"Column {name!r} has codes past 2⁶³. Fit on it as text.")


def _spelled(bins: dict[Any, int]) -> dict[Any, int]:
    """Return the bin of each text that spells a numeric or boolean category."""
    texts = {text: code for each, code in bins.items() for text in spellings(each)}
    if {*bins} <= {0, 1}:
        for category, code in bins.items():
            word = str(bool(category))
            texts |= dict.fromkeys([word, word.lower(), word.upper()], code)
            texts[word[0].lower()] = code
    return texts


def _search_text(
    column: Any,
    texts: dict[str, int],
    missing: int,
    dialect: str,
    numbers: dict[Any, int] | None = None,
) -> list[Any]:
    """Return the searches for a value among ``texts``, and then among ``numbers``.

    By default, ``numbers`` are those that the texts spell.
    """
    searches = []
    if dialect == "postgres":
        sent = {x: code for x, code in texts.items() if _CHANGED_BY_CAST.fullmatch(x)}
        as_sent = fill_template('CONCAT(x) COLLATE "C"', column, dialect)
        searches += _search(as_sent, sent, dialect)
    # Python writes a time with six decimals, and databases with as few as they need.
    times = {x.rstrip("0"): texts[x] for x in texts if _TIME_WITH_FRACTION.fullmatch(x)}
    as_text = fill_template(_AS_TEXT[dialect], column, dialect)
    searches += _search(as_text, times | texts, dialect)
    numbers = _numbers_spelled_by(texts) if numbers is None else numbers
    if numbers and dialect != "sqlite":
        numbers = numbers | {np.nan: missing}
    as_number = fill_template(_AS_NUMBER[dialect], column, dialect)
    return searches + _search(as_number, numbers, dialect)


def _numbers_spelled_by(texts: dict[str, int]) -> dict[Any, int]:
    """Return the bin of each number that the texts of just one bin spell.

    True is 1 and false is 0. A word such as "F" counts only if all texts are booleans.
    """
    are_booleans = all(text.lower() in _BOOLEAN_WORDS for text in texts)
    codes: dict[float, set[int]] = {}
    for text, code in texts.items():
        value = _BOOLEAN_WORDS[text.lower()] if are_booleans else canonical_value(text)
        if isinstance(value, int | float) and abs(value) < LARGEST_EXACT:
            codes.setdefault(float(value), set()).add(code)
            if value % 1:  # canonical_value rounds a fraction to float32
                codes.setdefault(float(text), set()).add(code)
    return {number: min(own) for number, own in codes.items() if len(own) == 1}


def _search(value: Any, bins: dict[Any, int], dialect: str) -> list[Any]:
    """Return expressions, of which one gives the bin of ``value`` and the rest NULL.

    All give NULL for a value that is not in ``bins``.
    """
    members: dict[int, list[Any]] = {}
    for category, code in bins.items():
        members.setdefault(code, []).append(_category_literal(category, dialect))
    singles, lists = [], []
    for code, literals in members.items():
        found = exp.Literal.number(code)
        if len(literals) <= 3:
            singles += [exp.If(this=literal, true=found) for literal in literals]
        else:  # the rare categories, which may be thousands
            is_member = exp.In(this=value, expressions=literals)
            lists.append(exp.If(this=is_member, true=found))
    cases = exp.Case(this=value, ifs=singles), exp.Case(ifs=lists)
    return [case for case in cases if case.args["ifs"]]


def _category_literal(category: Any, dialect: str) -> Any:
    """Return a category as a SQL literal: a string, an integer or a float."""
    if isinstance(category, str):
        return exp.Literal.string(category)
    if isinstance(category, int):
        return exp.Literal.number(int(category))
    return exact_literal(category, dialect)
