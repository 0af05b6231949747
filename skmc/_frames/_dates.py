"""Tell whether text looks like dates, and convert single dates of any year."""

import re
from typing import Any

import numpy as np
import pandas as pd

_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}"
_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_DATE_FORMS = [
    r"\d{4}(?P<mark>[-/.])\d\d?(?P=mark)\d\d?",  # 2024-12-31
    r"\d\d?\. ?\d\d?\. ?\d{4}",  # 31.12.2024
    r"\d\d\.\d\d\.\d\d",  # 31.12.24, but not a version such as 1.2.10
    rf"\d\d?(?:-\d\d?-|/\d\d?/){_YEAR}",  # 31/12/2024 or 12-31-24
    rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",  # 31 Dec 2024
    rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",  # December 31, 2024
]
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[ap]\.?m\.?)?"
_ZONE = r"Z|UTC|[+-]\d\d(?::?\d\d)?"

# The whole of a date, with the groups "date", "time" and "zone".
DATE_PATTERN = re.compile(
    rf"(?:{_WEEKDAY},? )?(?P<date>{'|'.join(_DATE_FORMS)})"
    rf"(?:,?[ T](?P<time>{_TIME}) ?(?P<zone>{_ZONE})?)?",
    re.IGNORECASE,
)


def look_like_dates(texts: pd.Series) -> bool:
    """Tell whether most of the first 100 non-empty strings have the form of a date."""
    first = texts[texts != ""].head(100)
    n_dates = sum(DATE_PATTERN.fullmatch(text) is not None for text in first)
    return n_dates > len(first) / 2


def to_utc(date: Any) -> np.datetime64:
    """Convert one date to microseconds in UTC; NaT if it is missing.

    Given many dates at once, pandas 2 counts nanoseconds, which span only the years
    1677 to 2262. Given one, it takes any year.
    """
    if pd.isna(date):
        return np.datetime64("NaT", "us")
    return pd.Timestamp(date).as_unit("us").to_datetime64()
