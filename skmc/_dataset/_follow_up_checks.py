"""Input diagnostics for a y of events and times.

Each returns a message, or None if all is well. ``_diagnostics`` lists them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skmc._binning._counts import NumberCounts, count_numbers
from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._partition import Partition
from skmc._dataset._sampling import sample_rows
from skmc._utils._messages import short_list
from skmc._utils._names import normalize_name

_ROWS_FOR_MEDIAN = 20_000  # of rows on Dask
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
    codes = event_codes(data)
    if data.pos_label == 1 or codes[0] != 1 or len(codes) < 2:
        return None
    return (
        f"The events are {short_list(codes)}, and none is 0, which marks censoring. If "
        "1 marks censoring, subtract 1. If no row is censored, give the event at risk "
        f"the code 1, and name it with {data.dataset.wording.pos_label}."
    )


def marker_among_events(data: CheckedInput) -> str | None:
    """Detect an event code such as 99, far from the others."""
    codes = event_codes(data)
    for code in sorted(_UNKNOWN_CODES.intersection(codes) - {data.pos_label}):
        if code - 1 not in codes:
            return (
                f"The event {code} stands apart from the others. If it means unknown, "
                "leave its rows out. If it is a competing event, number the events 1, "
                "2 and so on."
            )
    return None


def event_codes(data: CheckedInput) -> list[int]:
    """Return the distinct event codes of a censored outcome, ascending."""
    return data.summary.distinct_y()[0].tolist()


def marker_among_times(data: CheckedInput) -> str | None:
    """Detect a time such as 9999, over ten times as long as any other."""
    time = data.dataset.partitions.sum(_longest_times).values
    longest = time.max()
    second = time[time < longest].max(initial=0)
    if longest not in _UNKNOWN_CODES or not longest > 10 * second > 0:
        return None
    return (
        f"The time {longest:g} is far beyond all others. If it means unknown, leave "
        "its rows out. If it means later than the horizon, replace it by such a time."
    )


def _longest_times(rows: Partition) -> NumberCounts:
    """Return a partition's two longest distinct times, in a form that adds up."""
    return count_numbers(np.unique(rows.follow_up.time)[-2:], None)


def horizon_in_another_unit(data: CheckedInput) -> str | None:
    """Detect a horizon in years beside times in days, and the like.

    The horizon is then far below the times, and the risks far above the events by it.
    """
    partitions = data.dataset.partitions
    n_events, n_predicted, n_not_risks = partitions.sum(
        partial(_sum_risks, data.horizon, data.score_columns, data.are_logits)
    )
    if n_not_risks or n_predicted <= 8 * n_events + 10:
        return None
    sample = sample_rows(partitions, _ROWS_FOR_MEDIAN / data.summary.n_rows)
    median = np.median(sample.follow_up.time)
    if data.horizon > median / 10:
        return None
    return (
        f"The horizon is {data.horizon:g} and the median time {median:g}. By the "
        f"horizon, {n_events:,} events are seen where {n_predicted:,.0f} are "
        "predicted. Give both in one unit. If they are, and the score is no risk, "
        f"{data.dataset.wording.use_rank}."
    )


def _sum_risks(
    horizon: float, score_columns: Sequence[int], are_logits: bool, rows: Partition
) -> list[float]:
    """Return the events by the horizon, the sum of the scores, and those not risks."""
    scores = rows.list_scores(score_columns, are_logits) if len(rows.y) else []
    score = scores[0] if scores else np.zeros(0)
    n_events = np.count_nonzero((rows.y > 0) & (rows.follow_up.time <= horizon))
    return [int(n_events), score.sum(), ((score < 0) | (score > 1)).sum()]
