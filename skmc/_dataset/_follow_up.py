"""Read censored outcomes: which event ended each row's follow-up, and when."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skmc._frames._table import Table
from skmc._utils._arrays import as_array, as_numbers, check_length, refuse_rows
from skmc._utils._messages import DoubtfulInput, short_list

_MAX_EVENTS = 20
_UNKNOWN = {9, 88, 99, 999, 9999}
# Columns in which 1 means that there was no event. "cens" and "censor" go both ways.
_TITLES_OF_CENSORING = {"censored", "is_censored", "cnsr", "alive", "survived"}


class FollowUp(NamedTuple):
    """The event of each row, of which 0 is censoring, and its time."""

    event: np.ndarray
    time: np.ndarray

    def take(self, chosen: Any) -> "FollowUp":
        return FollowUp(self.event[chosen], self.time[chosen])

    def has_event(self, event: int, horizon: float) -> np.ndarray:
        return (self.event == event) & (self.time <= horizon)

    def is_censored(self, horizon: float) -> np.ndarray:
        """Mark the rows whose state at the horizon is unknown."""
        return (self.event == 0) & (self.time < horizon)

    def as_records(self) -> np.ndarray:
        """Return scikit-survival's structured array."""
        dtype = [("event", bool), ("time", float)]
        return np.asarray(np.rec.fromarrays([self.event, self.time], dtype))


def is_structured(y: Any) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def read_follow_up(y: Any, n_rows: int, name: str = "y") -> FollowUp:
    """Read a structured array, or two columns: the event, and then the time."""
    event, time = _two_columns(y, name)
    check_length(event, n_rows, name)
    if time.dtype.kind in "mM" or event.dtype.kind in "mM":
        raise ValueError(
            f"{name} holds dates or durations. Give the event, and then the time as a "
            "number in the horizon's unit, as in time / pd.Timedelta(days=365.25)."
        )
    event = as_numbers(event, f"The event of {name}")
    time = as_numbers(time, f"The time of {name}")
    if _are_events(time) and not _are_events(event) and time.min() <= 1:
        raise ValueError(
            f"{name} seems to hold the time first. Give the event, and then the time."
        )
    advice = "Give 0 for a censored row, and 1, 2 and so on for the kinds of event."
    refuse_rows(event, (event < 0) | (event % 1 > 0), f"The event of {name}", advice)
    refuse_rows(time, time < 0, f"The time of {name}", "It cannot be negative.")
    if event.max(initial=0) > _MAX_EVENTS and len(np.unique(event)) > _MAX_EVENTS:
        raise ValueError(f"{name} has over {_MAX_EVENTS} kinds of event. {advice}")
    title = next(
        iter(y.dtype.names if is_structured(y) else getattr(y, "columns", [0]))
    )
    if str(title).casefold() in _TITLES_OF_CENSORING:
        warnings.warn(
            f"In {title!r}, 1 was read as the event. If it marks censoring, give "
            "1 − the column, or --positive 0 on the command line; else rename it.",
            DoubtfulInput,
            stacklevel=2,
        )
    return FollowUp(event.astype(np.int64), time)


def _two_columns(y: Any, name: str) -> list[np.ndarray]:
    if is_structured(y):
        columns = [y[field] for field in y.dtype.names]
    elif (array := as_array(y, name)).ndim != 2:
        columns = [array]
    else:
        table = Table(y if hasattr(y, "columns") else array)  # each keeps its type
        columns = [np.asarray(table.raw(at)) for at in range(array.shape[1])]
    if len(columns) != 2:
        raise ValueError(
            f"With a horizon, {name} needs two columns, the event and then the time, "
            f"or scikit-survival's structured array. It has {len(columns)}."
        )
    return columns


def _are_events(values: np.ndarray) -> bool:
    return not (values % 1).any() and len(np.unique(values)) <= _MAX_EVENTS


def event_at_risk(
    follow_up: FollowUp, horizon: float, pos_label: Any
) -> tuple[int, tuple[str, ...]]:
    """Return the event whose risk is predicted, and any doubts, which it warns of."""
    found = np.unique(follow_up.event).tolist()
    event = 1 if pos_label is None else pos_label
    if event not in [*filter(None, found)] and (any(found) or event != 1):
        raise ValueError(
            f"No row has the event {event!r}: there are {short_list(found)}, and 0 is "
            "censoring. Name the event at risk with pos_label."
        )
    doubts = (*_about_events(found, pos_label), *_about_times(follow_up.time, horizon))
    for doubt in doubts:
        warnings.warn(doubt, DoubtfulInput, stacklevel=2)
    return int(event), doubts


def _about_events(found: list[int], pos_label: Any) -> Iterator[str]:
    if pos_label is None and found == [1, 2]:
        yield (
            "The events are 1 and 2, so no row was read as censored. If 1 marks "
            "censoring, subtract 1. If 2 is a competing event, pass pos_label=1."
        )
    for code in sorted(_UNKNOWN.intersection(found) - {pos_label}):
        if code - 1 not in found:
            yield (
                f"The event {code} was read as a competing event. If it means unknown, "
                "leave its rows out; else number the events 1, 2 and so on."
            )


def _about_times(time: np.ndarray, horizon: float) -> Iterator[str]:
    longest = time.max(initial=0)
    if longest in _UNKNOWN and longest > 10 * time[time < longest].max(initial=0) > 0:
        yield (
            f"The time {longest:g} is far beyond all others. If it means unknown, "
            "leave its rows out."
        )
    elif len(time) and np.quantile(time, 0.01) > horizon < np.median(time) / 100:
        yield (
            f"The horizon is {horizon:g}, and the median time {np.median(time):g}. "
            "Check that both are in one unit."
        )
