"""Input diagnostics: signs that the data is not what the user takes it for.

Each is a small function that returns a message, or None if all is well. To add one,
write it here and list it in ``DIAGNOSTICS``, under the use of the data that it bears
on. Audits, repairs, networks, the monitor and the command then all run it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._counts import NumberCounts, count_numbers
from skmc._dataset._dataset import Dataset
from skmc._dataset._leaks import is_recoded_y, match_is_beyond_chance
from skmc._dataset._summary import DatasetSummary
from skmc._utils._arrays import as_numbers
from skmc._utils._messages import DoubtfulInput, short_list
from skmc._utils._warnings import warn

# Numbers that often stand for an unknown value.
MARKERS = (-1, -9, -99, -999, -9999, -99999)
_UNKNOWN_CODES = {9, 88, 99, 999, 9999}
# Columns in which 1 means that there was no event. "cens" and "censor" go both ways.
_TITLES_OF_CENSORING = {"censored", "is_censored", "cnsr", "alive", "survived"}
_MAX_CLASS_IDS = 20
_FEW_IDS = 20
_MANY_OUTCOMES = 20


@dataclass(frozen=True)
class CheckedInput:
    """What a diagnostic looks at: the data, and how the caller will use it."""

    dataset: Dataset
    summary: DatasetSummary
    features: Sequence[int] = ()  # columns that a fit learns from, and nobody named
    horizon: float = np.inf
    pos_label: Any = None


def index_in_another_order(data: CheckedInput) -> str | None:
    """Detect a pandas argument that was sorted or shuffled apart from X."""
    found = data.dataset.reordered
    if not found:
        return None
    return (
        f"The index of {' and '.join(found)} has the labels of X's in another "
        "order, but rows match by position. To match by label, pass "
        f"{found[0]}.loc[X.index]; if the positions are right, {found[0]}.values."
    )


def few_group_ids(data: CheckedInput) -> str | None:
    """Detect a column such as sex that was passed as ``groups``, not ``subgroups``."""
    if not data.dataset.in_memory or data.dataset.rows.clusters is None:
        return None
    n_ids = data.dataset.rows.clusters.max() + 1
    if n_ids >= _FEW_IDS:
        return None
    return (
        f"groups holds only {n_ids} different ids, so the audit can show little. "
        "It marks rows of one person. Columns to audit go in subgroups."
    )


def labels_read_as_amounts(data: CheckedInput) -> str | None:
    """Detect class ids, or labels with a marker, beside scores like probabilities."""
    summary, wording = data.summary, data.dataset.wording
    labels = summary.labels
    if not isinstance(labels, NumberCounts) or not 3 <= len(labels) <= _MAX_CLASS_IDS:
        return None
    scores = summary.scores
    if scores.n_below_0 or scores.n_above_1 >= 0.05 * summary.n_rows:
        return None
    if not np.isfinite(labels.values).all():
        return None
    values = [int(v) if v.is_integer() else v for v in labels.values.tolist()]
    others = [value for value in values if value not in (0, 1)]
    is_other = (labels.values != 0) & (labels.values != 1)
    is_rare = labels.weights @ is_other < 0.01 * labels.weights.sum()
    # Counts go on with 2, 3 or 4, and soft labels are not rare.
    is_apart = others[0] < 0 or others[0] > 4 or (others[0] % 1 and is_rare)
    way_out = f"If it is amounts, {wording.use_amounts}."
    if len(others) == len(values) - 2 and is_apart:
        return (
            f"{wording.y} holds 0 and 1, and also {short_list(others)}, which makes it "
            "amounts. If that marks an unknown outcome or is a total, remove its "
            f"rows. {way_out}"
        )
    if values == list(range(1, len(values) + 1)):
        return (
            f"{wording.y} holds {short_list(values)}, and was read as amounts, but the "
            "predictions look like probabilities. If these are classes, name the one "
            f"predicted. {way_out}"
        )
    return None


def marker_among_amounts(data: CheckedInput) -> str | None:
    """Detect a value such as −999 in a y that is otherwise never negative."""
    labels = data.summary.labels
    if not isinstance(labels, NumberCounts) or len(labels) < 3:
        return None
    if data.summary.scores.n_below_0 or labels_read_as_amounts(data):
        return None
    return _negative_marker(data, labels)


def large_marker_among_amounts(data: CheckedInput) -> str | None:
    """Detect a marker as ``marker_among_amounts`` does, unless it is −1."""
    labels = data.summary.labels
    if not isinstance(labels, NumberCounts) or len(labels) < 3:
        return None
    return None if labels.values[0] == -1 else _negative_marker(data, labels)


def _negative_marker(data: CheckedInput, labels: NumberCounts) -> str | None:
    """Return a message if y's only negative value is one of the usual markers."""
    wording = data.dataset.wording
    lowest, second = labels.values[:2]
    if lowest not in MARKERS or second < 0:
        return None
    return (
        f"{wording.y} has {lowest:g} as its only negative value. If that marks an "
        f"unknown outcome, remove its rows. If it is amounts, {wording.use_amounts}."
    )


def counts_given_as_rates(data: CheckedInput) -> str | None:
    """Detect a y of whole numbers that grow with the weights, as rates do not.

    The elasticity, cov(y, w) / var(w) · mean(w) / mean(y), is 1 for counts and 0 for
    rates. It must be above ½, and the correlation 4 standard errors above zero.
    """
    moments, wording = data.summary.moments, data.dataset.wording
    n_rows, n_fractions = moments[0, 0], moments[0, 3]
    if n_fractions or not n_rows or not np.abs(moments).max() < 1e100:
        return None
    _, mean_y, mean_w, _ = mean = moments[0] / n_rows
    cov = moments / n_rows - np.outer(mean, mean)
    var_y, var_w, cov_yw = cov[1, 1], cov[2, 2], cov[1, 2]
    if var_w <= 1e-9 * mean_w**2 or cov_yw * mean_w <= var_w * mean_y / 2:
        return None
    if cov_yw**2 * n_rows <= 16 * var_y * var_w:
        return None
    return (
        f"{wording.y} holds whole numbers that grow with {wording.sample_weight}, as "
        f"counts do with their exposure. With weights, {wording.y} must hold rates. "
        f"Give counts with {wording.exposure} instead."
    )


def dominant_outlier(data: CheckedInput) -> str | None:
    """Detect one row whose amount is over half of the total of y."""
    y, weight = data.dataset.weighted_y(data.summary)
    y = as_numbers(y, "y")
    totals = y * weight
    largest = totals.argmax()
    if np.count_nonzero(totals) < _MANY_OUTCOMES or y.min() < 0:
        return None
    if weight[largest] >= weight.sum() / _MANY_OUTCOMES:
        return None
    if totals[largest] <= totals.sum() / 2:
        return None
    return (
        f"The largest outcome, {y[largest]:g}, is over half of the total. "
        "Beside such an outlier, few corrections are beyond chance. Cap it."
    )


def y_left_in_x(data: CheckedInput) -> str | None:
    """Detect a feature from which y can be read off."""
    summary = data.summary
    for position in summary.revealing:
        counts = summary.columns[position].counts
        if position in data.features and match_is_beyond_chance(
            counts, summary.n_weighted
        ):
            return _leak_message(data, position, "y")
    return None


def time_left_in_x(data: CheckedInput) -> str | None:
    """Detect a feature that is the time of the event or of the censoring."""
    table, time = data.dataset.columns, data.dataset.rows.follow_up.time
    if not data.features or not table.is_frame:
        return None
    if match_is_beyond_chance(count_numbers(time, None), len(time)):
        for position in data.features:
            if is_recoded_y(table, position, time):
                return _leak_message(data, position, "y's time")
    return None


def _leak_message(data: CheckedInput, position: int, source: str) -> str:
    """Say that the column at ``position`` repeats ``source``, and what to do."""
    return (
        f"Column {data.dataset.columns.label(position)!r} is a copy of {source}, and "
        "the fit will learn from it. Drop it from X, or name the features."
    )


def event_column_marks_censoring(data: CheckedInput) -> str | None:
    """Detect an event column whose title, such as "alive", says that 1 is no event."""
    title = data.dataset.y_title
    if title.casefold() not in _TITLES_OF_CENSORING:
        return None
    return (
        f"In {title!r}, 1 was read as the event. If it marks censoring, give "
        "1 − the column, or --positive 0 on the command line; else rename it."
    )


def status_coded_1_and_2(data: CheckedInput) -> str | None:
    """Detect R's convention, in which 1 is censoring and 2 is the event."""
    if data.pos_label is not None or _event_codes(data) != [1, 2]:
        return None
    return (
        "The events are 1 and 2, so no row was read as censored. If 1 marks "
        "censoring, subtract 1. If 2 is a competing event, pass pos_label=1."
    )


def marker_among_events(data: CheckedInput) -> str | None:
    """Detect an event code such as 99, far from the others."""
    codes = _event_codes(data)
    for code in sorted(_UNKNOWN_CODES.intersection(codes) - {data.pos_label}):
        if code - 1 not in codes:
            return (
                f"The event {code} was read as a competing event. If it means unknown, "
                "leave its rows out; else number the events 1, 2 and so on."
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
        f"The time {longest:g} is far beyond all others. If it means unknown, "
        "leave its rows out."
    )


def horizon_in_another_unit(data: CheckedInput) -> str | None:
    """Detect a horizon far below the times, as in years beside times in days."""
    first_percentile, median = np.quantile(
        data.dataset.rows.follow_up.time, [0.01, 0.5]
    )
    if data.horizon >= min(first_percentile, median / 100):
        return None
    return (
        f"The horizon is {data.horizon:g}, and the median time {median:g}. "
        "Check that both are in one unit."
    )


class Diagnostic(NamedTuple):
    """A check of the input, and the use of the data to which it applies."""

    check: Callable[[CheckedInput], str | None]
    use: str
    is_doubt: bool = True  # whether the input may have been misread


DIAGNOSTICS = [
    # Every job.
    Diagnostic(index_in_another_order, "rows", is_doubt=False),
    # An audit, or a fit.
    Diagnostic(few_group_ids, "audit", is_doubt=False),
    Diagnostic(y_left_in_x, "fit"),
    # y is read as amounts, though the user has not said so, and scores are known.
    Diagnostic(labels_read_as_amounts, "amounts"),
    Diagnostic(marker_among_amounts, "amounts"),
    Diagnostic(large_marker_among_amounts, "amounts without scores"),
    # A repair learns from amounts.
    Diagnostic(dominant_outlier, "repair of amounts", is_doubt=False),
    # y is read as rates, with the weights as their exposure.
    Diagnostic(counts_given_as_rates, "rates"),
    # y holds events and times.
    Diagnostic(event_column_marks_censoring, "follow-up"),
    Diagnostic(status_coded_1_and_2, "follow-up"),
    Diagnostic(marker_among_events, "follow-up"),
    Diagnostic(marker_among_times, "follow-up"),
    Diagnostic(horizon_in_another_unit, "follow-up"),
    Diagnostic(time_left_in_x, "follow-up"),
]


def run_diagnostics(data: CheckedInput, uses: Collection[str]) -> tuple[str, ...]:
    """Warn of what the diagnostics for these uses find. Return the doubts among it."""
    doubts = []
    for diagnostic in DIAGNOSTICS:
        message = diagnostic.check(data) if diagnostic.use in uses else None
        if message and diagnostic.is_doubt:
            warn(message, DoubtfulInput)
            doubts.append(message)
        elif message:
            warn(message)
    return tuple(doubts)
