"""Parse dates with pandas, after settling whether the day or the month comes first.

pandas' own ``dayfirst`` is only a preference. It reads 2/13/2024 as February even if
the day was said to be first, and it swaps the day and month of 2024-03-02. So dates
that are all digits are handed to pandas with the year first and the day last.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timezone
from typing import NamedTuple

import numpy as np
import pandas as pd

from skmc._frames._dates import DATE_PATTERN, to_utc

# As in POSIX, 69 is 1969 and 68 is 2068. pandas' cut-off moves with the current year.
FIRST_YEAR = 1969
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d+)")


class DateText(NamedTuple):
    """The unparsed parts of a date. A part that is absent is ""."""

    date: str
    time: str
    zone: str

    @property
    def short_year(self) -> int | None:
        """The year if it is written with two digits, and else None."""
        return None if re.search(r"\d{4}", self.date) else int(self.date[-2:])

    @property
    def day_and_month(self) -> tuple[int, int] | None:
        """The first two numbers of a date such as 01/02/2024, in the order written.

        None for other forms, which leave no choice. 01.02.2024 has the day first.
        """
        match = _YEAR_LAST.fullmatch(self.date)
        if match is None or match[2] == ".":
            return None
        return int(match[1]), int(match[3])


def split_date(text: str) -> DateText | None:
    """Split text into its date, time and zone; None if it does not look like a date."""
    match = DATE_PATTERN.fullmatch(text)
    if match is None:
        return None
    return DateText(match["date"], match["time"] or "", match["zone"] or "")


def infer_date_order(dates: Iterable[DateText]) -> str | None:
    """Tell whether the day or the month comes first, from the first number over 12.

    Returns "dmy" or "mdy"; "" if both orders give the same dates; and None if they
    differ and no date shows which is meant.
    """
    is_ambiguous = False
    for first, second in filter(None, (date.day_and_month for date in dates)):
        if first > 12:
            return "dmy"
        if second > 12:
            return "mdy"
        is_ambiguous |= first != second
    return None if is_ambiguous else ""


def parse_dates(
    dates: Sequence[DateText | None],
    order: str,
    first_year: int = FIRST_YEAR,
    zone: str | None = None,
) -> pd.DatetimeIndex:
    """Return a timestamp for each date, and NaT for None or an impossible date.

    ``order`` is a result of `infer_date_order`. A year of two digits lies in the
    hundred years from ``first_year`` on. Times without a zone are in ``zone``, if that
    is given. The result is in that zone, or else in the first that a date names.
    """
    texts = [date and _unambiguous_text(date, order, first_year) for date in dates]
    parsed = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    utc = parsed.tz_localize(None).to_numpy("M8[us]", copy=True)
    for at in np.flatnonzero(parsed.isna()):  # pandas 2 parses only 1677 to 2262
        with suppress(ValueError, OverflowError):
            utc[at] = to_utc(texts[at])
    times = pd.DatetimeIndex(utc)
    has_zone = np.array([bool(date and date.zone) for date in dates], bool)
    if zone is not None:
        converted = times.tz_localize("UTC").tz_convert(zone)
        return converted.where(has_zone, localize(times, zone))
    for at in np.flatnonzero(has_zone & times.notna())[:1]:
        offset = pd.Timestamp(texts[at]).utcoffset()
        return times.tz_localize("UTC").tz_convert(timezone(offset))
    return times


def localize(times: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    """Put times in a zone. An hour that the clocks repeat is taken as the first."""
    is_summer = np.ones(len(times), bool)
    return times.tz_localize(zone, ambiguous=is_summer, nonexistent="shift_forward")


def _unambiguous_text(parts: DateText, order: str, first_year: int) -> str:
    """Rewrite a date with its century, and as year-month-day if it is all digits."""
    date = parts.date
    if (short_year := parts.short_year) is not None:
        date = f"{date[:-2]}{first_year + (short_year - first_year) % 100}"
    if match := _YEAR_LAST.fullmatch(date):
        day, mark, month, year = match.groups()
        if order == "mdy" and mark != ".":
            day, month = month, day
        date = f"{year}-{month}-{day}"
    time = parts.time.lower()
    if time and int(time.partition(":")[0]) > 12:
        time = time.rstrip(" .pm")  # pandas refuses "13:05 PM"
    return f"{date} {time} {parts.zone.upper()}".strip()
