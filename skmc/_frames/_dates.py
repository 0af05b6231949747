"""Read dates as people type them, and never guess which number is the day."""

import re
from collections.abc import Iterable

import pandas as pd

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?P<name>{_MONTHS})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:,?[ T](?P<time>\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?)(?: ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)
_FORMS = [
    re.compile(
        rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?{form}{_TIME}", re.I
    )
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2{_YEAR}",
        rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
    )
]
# As POSIX has it, 69 is 1969 and 68 is 2068.
FIRST_OLD_YEAR = 69

Parts = dict[str, str]


def split_date(text: str) -> Parts | None:
    """Return the named parts of a text that has the form of a date."""
    found = (form.fullmatch(text) for form in _FORMS if len(text) < 64)
    match = next(filter(None, found), None)
    return match and {name: part for name, part in match.groupdict().items() if part}


def look_like_dates(texts: pd.Series) -> bool:
    """Tell whether most of the first texts that are filled have the form of a date."""
    first = texts[texts != ""].head(100)
    return sum(split_date(text) is not None for text in first) > len(first) / 2


def proven_order(dates: Iterable[Parts]) -> str | None:
    """Return "dmy" or "mdy" as the first number over 12 shows; None if it is open."""
    is_open = False
    for parts in dates:
        first, second = (int(parts.get(name, 0)) for name in ("first", "second"))
        if max(first, second) > 12:
            return "dmy" if first > 12 else "mdy"
        is_open |= first != second
    return None if is_open else ""


def as_times(dates: list[Parts | None], order: str) -> pd.DatetimeIndex:
    """Return the times, NaT where there is none, in the first zone that is named."""
    texts = [parts and _iso(parts, order) for parts in dates]
    times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    pairs = zip(texts, dates, times.notna(), strict=True)
    zoned = (
        text for text, parts, is_valid in pairs if is_valid and "zone" in (parts or ())
    )
    return times.tz_convert(pd.Timestamp(next(zoned, "2000")).tz)


def _iso(parts: Parts, order: str) -> str:
    day, month = parts.get("day"), parts.get("month")
    if "name" in parts:
        month = str(_MONTHS.index(parts["name"].lower()) // 4 + 1)
    elif "first" in parts:
        day, month = [parts["first"], parts["second"]][:: -1 if order == "mdy" else 1]
    if len(year := parts["year"]) == 2:
        year = ("19" if int(year) >= FIRST_OLD_YEAR else "20") + year
    hour, rest = parts.get("time", "0:00").split(":", 1)
    if "half" in parts:
        hour = str(int(hour) % 12 + 12 * (parts["half"] in "pP"))
    zone = parts.get("zone", "").upper().replace("UTC", "Z")
    return f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{rest}{zone}"
