"""Input diagnostics for a y of events and times, which is always in memory.

Each returns a message, or None if all is well. ``_diagnostics`` lists them.
"""

import numpy as np

from skmc._dataset._checked_input import CheckedInput
from skmc._utils._messages import short_list
from skmc._utils._names import normalize_name

_UNKNOWN_CODES = {9, 88, 99, 999, 9999, 99999}
# Columns in which 1 means that there was no event. "cens" and "censor" go both ways.
_TITLES_OF_CENSORING = {"censored", "is censored", "cnsr", "alive", "survived"}


def event_column_marks_censoring(data: CheckedInput) -> str | None:
    """Detect an event column whose title, such as "alive", says that 1 is no event."""
    title = data.dataset.y_title
    if data.pos_label is not None or normalize_name(title) not in _TITLES_OF_CENSORING:
        return None
    return (
        f"The event column is called {title!r}. If 1 marks censoring, give 1 − the "
        "column under another name, or --positive 0 on the command line. If 1 is the "
        f"event, say so with {data.dataset.wording.pos_label}."
    )


def censoring_coded_as_1(data: CheckedInput) -> str | None:
    """Detect a status that starts at 1, as in R, where 1 is censoring."""
    codes = _event_codes(data)
    if data.pos_label == 1 or codes[0] != 1 or len(codes) < 2:
        return None
    return (
        f"The events are {short_list(codes)}, and none is 0, which marks censoring. If "
        "1 marks censoring, subtract 1. If no row is censored, give the event at risk "
        f"the code 1, and name it with {data.dataset.wording.pos_label}."
    )


def marker_among_events(data: CheckedInput) -> str | None:
    """Detect an event code such as 99, far from the others."""
    codes = _event_codes(data)
    for code in sorted(_UNKNOWN_CODES.intersection(codes) - {data.pos_label}):
        if code - 1 not in codes:
            return (
                f"The event {code} stands apart from the others. If it means unknown, "
                "leave its rows out. If it is a competing event, number the events 1, "
                "2 and so on."
            )
    return None


def _event_codes(data: CheckedInput) -> list[int]:
    """Return the distinct event codes of a censored outcome, ascending."""
    return np.unique(data.dataset.rows.y).tolist()


def marker_among_times(data: CheckedInput) -> str | None:
    """Detect a time such as 9999, over ten times as long as any other."""
    time = data.dataset.rows.follow_up.time
    longest = time.max()
    second = time[time < longest].max(initial=0)
    if longest not in _UNKNOWN_CODES or not longest > 10 * second > 0:
        return None
    return (
        f"The time {longest:g} is far beyond all others. If it means unknown, leave "
        "its rows out. If it means later than the horizon, replace it by such a time."
    )


def horizon_in_another_unit(data: CheckedInput) -> str | None:
    """Detect a horizon in years beside times in days, and the like.

    The horizon is then far below the times, and the risks far above the events by it.
    """
    rows = data.dataset.rows
    median = np.median(rows.follow_up.time)
    n_events = np.count_nonzero((rows.y > 0) & (rows.follow_up.time <= data.horizon))
    scores = rows.list_scores(data.score_columns, data.are_logits)
    if not scores or data.horizon > median / 10:
        return None
    are_risks = scores[0].min() >= 0 and scores[0].max() <= 1
    if not are_risks or scores[0].sum() <= 8 * n_events + 10:
        return None
    return (
        f"The horizon is {data.horizon:g} and the median time {median:g}. By the "
        f"horizon, {n_events:,} events are seen where {scores[0].sum():,.0f} are "
        "predicted. Give both in one unit. If they are, and the score is no risk, "
        f"{data.dataset.wording.use_rank}."
    )
