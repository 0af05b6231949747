"""The record of a fit that ``summary()`` prints: stages tried, and largest changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from skmc._binning._coding import Coding
from skmc._binning._kernels import sum_by_bin
from skmc._boosting._plan import Attempt
from skmc._segments import ALL_SCORES, Segment, groups_of
from skmc._versions import Record

_N_LISTED = 5
# The ranges of scores within a group: all, up to the mean, and above the mean. The
# last two are discounted, so that they are listed only if they moved clearly more.
_SCORE_RANGES = ALL_SCORES, (0, 1), (1, 2)
_PREFERENCE = np.array([1, 0.8, 0.8])


@dataclass(frozen=True)
class Change(Record, tag="change", in_files=True):
    """A group's share of the rows, and its mean prediction before and after repair.

    The predictions are those of held-out rows.
    """

    group: str
    share: float
    before: float
    after: float


@dataclass(frozen=True)
class History(Record, tag="record", in_files=True):
    """What ``summary()`` reports about a fit.

    That is the names of the columns used, notes for the user, the stages that were
    tried, and the groups whose predictions changed most.
    """

    columns: list[str]
    notes: list[str]
    attempts: list[Attempt]
    changes: list[Change]


class _RankedChange(NamedTuple):
    """A candidate for the summary's list of the largest changes."""

    size: float  # |change| · √share
    column: int  # that defines the segment, or -1 for all rows
    describe: Callable[[], Change]  # slow, so called only for those that are listed


def largest_changes(
    codings: Sequence[Coding],
    codes: np.ndarray,
    weight: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    output_names: Sequence[str],
) -> list[Change]:
    """Return the few segments whose mean prediction the repair changed most.

    A segment is all rows, or one group of one column, perhaps only its low or its high
    scores. Segments are ranked by |change| · √share, and each column gives at most one.
    ``before`` and ``after`` are predictions of shape (n_outputs, n_rows).
    """

    def describe(
        name: str, middle: float, column: int, group: int, part: int, sums: np.ndarray
    ) -> Change:
        conditions = (groups_of(column, codings[column])[group],) if column >= 0 else ()
        words = Segment(conditions, _SCORE_RANGES[part]).describe(codings, [middle])
        share, was, now = sums.tolist()
        return Change(words + name, share, was / share, now / share)

    weight = weight / weight.sum()
    found: list[_RankedChange] = []
    for name, old, new in zip(output_names, before, after, strict=True):
        terms = np.column_stack([weight, weight * old, weight * new])
        mean_before, mean_after = terms[:, 1:].sum(axis=0).tolist()
        change = partial(describe, name, mean_before)
        overall = partial(change, -1, 0, 0, np.array([1, mean_before, mean_after]))
        found.append(_RankedChange(abs(mean_after - mean_before), -1, overall))
        whole = sum_by_bin(codes, terms)
        high = sum_by_bin(codes, terms * (old > mean_before * (1 + 1e-9))[:, None])
        for column, coding in enumerate(codings):
            all_scores = np.add.reduceat(whole[column], coding.group_starts)
            above = np.add.reduceat(high[column], coding.group_starts)
            by_group = np.array([all_scores, all_scores - above, above]).swapaxes(0, 1)
            share, was, now = by_group.transpose(2, 0, 1)
            size = np.abs(now - was) / np.sqrt(np.maximum(share, 1e-9)) * _PREFERENCE
            at = divmod(int(size.argmax()), len(_PREFERENCE))
            if len(share) > 1 and share[at] > 1e-9:
                own = partial(change, column, *at, by_group[at])
                found.append(_RankedChange(size[at], column, own))
    best_of_column: dict[int, _RankedChange] = {}
    for candidate in sorted(found, key=lambda candidate: -candidate.size):
        if candidate.size > 0:
            best_of_column.setdefault(candidate.column, candidate)
    return [each.describe() for each in list(best_of_column.values())[:_N_LISTED]]
