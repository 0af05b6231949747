"""The record of a fit that ``summary()`` prints: stages tried, and largest changes."""

from collections.abc import Sequence
from dataclasses import dataclass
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
    change: Change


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
    weight = weight / weight.sum()
    found: list[_RankedChange] = []
    for name, old, new in zip(output_names, before, after, strict=True):
        terms = np.column_stack([weight, weight * old, weight * new])
        mean_before, mean_after = terms[:, 1:].sum(axis=0).tolist()
        overall = Change(
            Segment().describe(codings) + name, 1.0, mean_before, mean_after
        )
        found.append(_RankedChange(abs(mean_after - mean_before), -1, overall))
        whole = sum_by_bin(codes, terms)
        high = sum_by_bin(codes, terms * (old > mean_before * (1 + 1e-9))[:, None])
        sums = np.stack([whole, whole - high, high], axis=2)
        for column, coding in enumerate(codings):
            by_group = np.add.reduceat(sums[column], coding.group_starts)
            share, was, now = by_group.transpose(2, 0, 1)
            size = np.abs(now - was) / np.sqrt(np.maximum(share, 1e-9)) * _PREFERENCE
            group, part = at = np.unravel_index(size.argmax(), size.shape)
            if len(share) > 1 and share[at] > 1e-9:
                segment = Segment(
                    (groups_of(column, coding)[group],), _SCORE_RANGES[part]
                )
                words = segment.describe(codings, [mean_before]) + name
                means = float(was[at] / share[at]), float(now[at] / share[at])
                change = Change(words, float(share[at]), *means)
                found.append(_RankedChange(size[at], column, change))
    best_of_column: dict[int, Change] = {}
    for candidate in sorted(found, key=lambda candidate: -candidate.size):
        if candidate.size > 0:
            best_of_column.setdefault(candidate.column, candidate.change)
    return list(best_of_column.values())[:_N_LISTED]
