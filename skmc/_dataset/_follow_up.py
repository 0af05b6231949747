"""Read censored outcomes: which event ended each row's follow-up, and when."""

from typing import Any, NamedTuple

import numpy as np

from skmc._frames._table import Table
from skmc._utils._arrays import (
    as_array,
    as_numbers,
    check_length,
    refuse_rows,
    to_plain_array,
)

_MAX_EVENTS = 20


class FollowUp(NamedTuple):
    """The event of each row, of which 0 is censoring, and its time."""

    event: np.ndarray
    time: np.ndarray

    def take(self, chosen: Any) -> "FollowUp":
        return FollowUp(self.event[chosen], self.time[chosen])

    def has_event(self, event: int, horizon: float) -> np.ndarray:
        """Mark the rows that were seen to have this event by the horizon."""
        return (self.event == event) & (self.time <= horizon)

    def is_censored(self, horizon: float) -> np.ndarray:
        """Mark the rows whose state at the horizon is unknown."""
        return (self.event == 0) & (self.time < horizon)

    def as_records(self) -> np.ndarray:
        """Return scikit-survival's structured array."""
        dtype = [("event", bool), ("time", float)]
        return np.asarray(np.rec.fromarrays([self.event, self.time], dtype))


def is_structured(y: Any) -> bool:
    """Tell whether y is a numpy structured array, as scikit-survival uses."""
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def read_follow_up(y: Any, n_rows: int, name: str = "y") -> FollowUp:
    """Read a structured array, or two columns: the event, and then the time."""
    event, time = _two_columns(to_plain_array(y), name)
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
    return FollowUp(event.astype(np.int64), time)


def _two_columns(y: Any, name: str) -> list[np.ndarray]:
    """Split y into its two columns, each with its own dtype, or raise an error."""
    if is_structured(y):
        columns = [y[field] for field in y.dtype.names]
    elif (array := as_array(y, name)).ndim != 2:
        columns = [array]
    else:
        table = Table(y if hasattr(y, "columns") else array)
        columns = [np.asarray(table.raw(at)) for at in range(array.shape[1])]
    if len(columns) != 2:
        raise ValueError(
            f"With a horizon, {name} needs two columns, the event and then the time, "
            f"or scikit-survival's structured array. It has {len(columns)}."
        )
    return columns


def _are_events(values: np.ndarray) -> bool:
    """Tell whether the values could be event codes: a few distinct whole numbers."""
    return not (values % 1).any() and len(np.unique(values)) <= _MAX_EVENTS


def first_title(y: Any) -> str:
    """Return the name of the first column of a frame or structured array, or ""."""
    names = y.dtype.names if is_structured(y) else getattr(y, "columns", [])
    return str(next(iter(names), ""))
