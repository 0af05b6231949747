"""Find the groups whose follow-up ends before the horizon, from counts of all rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from skmc._dataset._follow_up import FollowUp
from skmc._estimands._hazards import (
    GroupSums,
    Pair,
    fit_hazards,
    pairs_of,
    with_pairs,
)
from skmc._estimands._periods import Periods
from skmc._frames._partitions import Partitions

# With fewer than this share of its rows left, a group's follow-up counts as ended.
LEAST_FOLLOWED = 0.05
# The chance that a group which is followed like the other rows is marked as unknown.
_LEVEL = 0.001


class CodedRows(NamedTuple):
    """Rows with weight, as the models of events and of censoring read them."""

    follow_up: FollowUp
    columns: list[np.ndarray]  # the group codes of each covariate, and of the score
    start: np.ndarray  # the relative risk of the event, before the columns are read
    weight: np.ndarray  # one independent row has 1

    def take(self, chosen: np.ndarray) -> "CodedRows":
        return CodedRows(
            self.follow_up.take(chosen),
            [column[chosen] for column in self.columns],
            self.start[chosen],
            self.weight[chosen],
        )


class Unfollowed(NamedTuple):
    """The groups whose follow-up ends early."""

    pairs: list[Pair]
    groups: dict[int, np.ndarray]  # their codes, by the index of a column or pair

    def marks(self, rows: CodedRows) -> np.ndarray:
        """Mark the rows that are in any of the groups."""
        is_marked = np.zeros(len(rows.weight), bool)
        columns = with_pairs(rows.columns, self.pairs) if self.groups else []
        for at, codes in self.groups.items():
            is_marked |= np.isin(columns[at], codes)
        return is_marked


def find_unfollowed(
    sample: CodedRows, all_rows: Partitions, periods: Periods
) -> Unfollowed:
    """Find the groups whose follow-up ends before the horizon.

    The groups are those of each column, and of pairs of the columns that bear most on
    censoring in the sample. Each is judged on those of ``all_rows`` that no earlier
    column has marked. That takes one pass, and one more for each column that marks any.
    """
    at_risk = periods.ends(sample.follow_up).at_risk_of_censoring(sample.weight)
    ones = np.ones(len(sample.weight))
    strongest = fit_hazards(at_risk, len(periods.cuts), sample.columns, ones).columns
    found = Unfollowed(pairs_of(sample.columns, strongest), {})
    # The strongest first: once a new site is marked, a group that is mostly in that
    # site is judged by its other rows.
    order = [*strongest, *range(len(sample.columns) + len(found.pairs))]
    counts = None
    for at in dict.fromkeys(order):
        counts = counts or all_rows.sum(partial(_count_endings, periods, found))
        if (is_unfollowed := _is_unfollowed(counts[at].values)).any():
            groups = found.groups | {at: np.flatnonzero(is_unfollowed)}
            found, counts = Unfollowed(found.pairs, groups), None
    return found


def _count_endings(
    periods: Periods, found: Unfollowed, rows: CodedRows
) -> list[GroupSums]:
    """Count the unmarked rows of each column and pair: (3, n_periods, n_groups).

    The first axis is the ending: any event, censoring, or reaching the horizon.
    """
    rows = rows.take(~found.marks(rows)) if found.groups else rows
    ends, n_periods = periods.ends(rows.follow_up), len(periods.cuts) + 1
    cells = (ends.is_censored + 2 * ends.is_followed) * n_periods + ends.period
    sums = []
    for groups in with_pairs(rows.columns, found.pairs):
        n_groups = int(groups.max(initial=0)) + 1
        counts = np.bincount(cells * n_groups + groups, None, 3 * n_periods * n_groups)
        sums.append(GroupSums(counts.reshape(3, n_periods, n_groups)))
    return sums


def _is_unfollowed(counts: np.ndarray) -> np.ndarray:
    """Tell for each group whether its follow-up ends early, from ``_count_endings``.

    Three things must hold. Under 5% of its rows without an event reach the horizon.
    That is significantly fewer than in the other rows, by a binomial test. And it is
    censoring that removed them, not events: the chance of staying uncensored is under
    5% by Kaplan and Meier (1958), with half a row added to each number at risk.
    """
    _, censored, followed = counts.sum(axis=1).astype(np.int64)
    free = followed + censored
    of_others = (followed.sum() - followed) / (free.sum() - free + 1)
    is_short = followed < LEAST_FOLLOWED * censored
    is_short &= bdtr(followed, free, of_others) < _LEVEL
    leaving, lost = counts.sum(axis=0), counts[1]
    staying = leaving.sum(axis=0) - leaving.cumsum(axis=0) + 0.5
    return is_short & ((staying / (staying + lost)).prod(axis=0) < LEAST_FOLLOWED)
