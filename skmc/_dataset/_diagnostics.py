"""Input diagnostics: signs that the data is not what the user takes it for.

Each is a small function of a ``CheckedInput`` that returns a message, or None if all
is well. ``DIAGNOSTICS`` lists them all. The message becomes a ``ValueError``, and so it
names the cause and the way to state each reading. Only a result that is right but weak
gets a warning.
"""

from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import NamedTuple

from skmc._dataset import _amount_checks, _follow_up_checks
from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._late_columns import find_late_columns
from skmc._dataset._sampling import sample_rows
from skmc._utils._messages import short_list
from skmc._utils._warnings import warn

_FEW_IDS = 20
_SAMPLED_ROWS = 200_000  # of rows on Dask


class Use(Enum):
    """A way in which a job uses the data. It decides which diagnostics are run."""

    ROWS = auto()  # every job
    AUDIT = auto()
    AMOUNTS = auto()  # y is read as amounts, and the user has not confirmed that
    SCORED_AMOUNTS = auto()  # the same, and ``scored_rows`` holds its predictions
    AUDITED_AMOUNTS = auto()  # the same, and they are judged as they are
    REPAIRED_AMOUNTS = auto()  # a repair learns from amounts
    RATES = auto()  # y is read as rates, with the weights as their exposure
    FOLLOW_UP = auto()  # y holds events and times
    RISKS = auto()  # the same, and the scores are read as risks


def index_in_another_order(data: CheckedInput) -> str | None:
    """Detect a pandas argument that was sorted, shuffled or split apart from X."""
    if not data.dataset.reordered:
        return None
    first, *others = data.dataset.reordered
    return (
        f"The index of {' and '.join(others)} has the labels of {first}'s in another "
        f"order. To match rows by label, pass {others[0]}.loc[{first}.index]. If the "
        f"positions are right, pass {others[0]}.to_numpy()."
    )


def column_known_only_afterwards(data: CheckedInput) -> str | None:
    """Detect a column that skmc chose itself, and that gives the label away."""
    if not data.chosen_columns:
        return None
    dataset, wording = data.dataset, data.dataset.wording
    rows = sample_rows(dataset.partitions, _SAMPLED_ROWS / data.summary.n_rows)
    found = find_late_columns(
        rows, data.chosen_columns, data.score_columns, data.are_logits, data.horizon
    )
    if not found:
        return None
    positions = sorted(found, key=lambda position: -found[position])
    names = [dataset.columns.label(position) for position in positions]
    message = (
        f"Column {names[0]!r} alone removes {found[positions[0]]:.0%} of the score's "
        "loss. It may have been filled in after the outcome, or it may mark rows that "
        "share one outcome."
    )
    if len(names) > 1:
        message += f" The same holds for {short_list(names[1:])}."
    message += (
        f" Name the columns to use with {wording.columns}, and include it only if it "
        "is known at the time of the prediction."
    )
    if not dataset.has_clusters:
        message += f" For rows that share an outcome, give it as {wording.groups}."
    return message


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


class Diagnostic(NamedTuple):
    """A check of the input, and the use of the data to which it applies."""

    check: Callable[[CheckedInput], str | None]
    use: Use
    only_warns: bool = False  # for a result that is right but weak


DIAGNOSTICS = [
    Diagnostic(index_in_another_order, Use.ROWS),
    Diagnostic(_amount_checks.y_and_score_swapped, Use.SCORED_AMOUNTS),
    Diagnostic(_amount_checks.labels_read_as_amounts, Use.SCORED_AMOUNTS),
    Diagnostic(_amount_checks.marker_among_amounts, Use.AMOUNTS),
    Diagnostic(_amount_checks.minus_one_among_counts, Use.SCORED_AMOUNTS),
    Diagnostic(_amount_checks.marker_among_scores, Use.SCORED_AMOUNTS),
    Diagnostic(_amount_checks.counts_given_as_rates, Use.RATES),
    Diagnostic(_amount_checks.score_in_another_unit, Use.AUDITED_AMOUNTS),
    Diagnostic(_follow_up_checks.event_column_marks_censoring, Use.FOLLOW_UP),
    Diagnostic(_follow_up_checks.censoring_coded_as_1, Use.FOLLOW_UP),
    Diagnostic(_follow_up_checks.marker_among_events, Use.FOLLOW_UP),
    Diagnostic(_follow_up_checks.marker_among_times, Use.FOLLOW_UP),
    Diagnostic(_follow_up_checks.horizon_in_another_unit, Use.RISKS),
    Diagnostic(column_known_only_afterwards, Use.ROWS),
    Diagnostic(few_group_ids, Use.AUDIT, only_warns=True),
    Diagnostic(_amount_checks.dominant_outlier, Use.REPAIRED_AMOUNTS, only_warns=True),
]


def run_diagnostics(data: CheckedInput, uses: Collection[Use]) -> None:
    """Run the diagnostics for these uses of the data, and raise or warn of any find."""
    for diagnostic in DIAGNOSTICS:
        message = diagnostic.check(data) if diagnostic.use in uses else None
        if message and diagnostic.only_warns:
            warn(message)
        elif message:
            raise ValueError(message)
