"""Segments: sets of rows, defined by conditions on binned columns and on the score."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._coding import Coding

ALL_SCORES = (0, 256)


class Condition(NamedTuple):
    """A condition on one column: that a row's bin is in ``range(start, stop)``."""

    column: int  # among the binned columns
    start: int
    stop: int

    def rows(self, codes: np.ndarray) -> np.ndarray:
        """Return the mask of the rows that meet it, from bins (n_columns, n_rows)."""
        bins = codes[self.column]
        return (bins >= self.start) & (bins < self.stop)


class Segment(NamedTuple):
    """The rows that meet every condition, within a range of the score's bins."""

    conditions: tuple[Condition, ...] = ()
    scores: tuple[int, int] = ALL_SCORES

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(condition.column for condition in self.conditions)

    @property
    def depth(self) -> int:
        return len(self.conditions)

    def parents(self) -> list["Segment"]:
        """Return the segments that have all the conditions but one."""
        return [
            Segment(self.conditions[:at] + self.conditions[at + 1 :], self.scores)
            for at in range(self.depth)
        ]

    def rows(self, codes: np.ndarray, score_bins: np.ndarray) -> np.ndarray:
        """Return the mask of its rows. ``codes`` has shape (n_columns, n_rows)."""
        inside = (score_bins >= self.scores[0]) & (score_bins < self.scores[1])
        for condition in self.conditions:
            inside &= condition.rows(codes)
        return inside

    def describe(self, codings: Sequence[Coding], score_edges: Any = ()) -> str:
        """Return the segment's name, such as "town = b, scores above 0.5".

        ``score_edges[b]`` is where the score's bin b + 1 starts.
        """
        groups = [codings[c.column].describe(c.start, c.stop) for c in self.conditions]
        words = " and ".join(groups) or "all rows"
        start, stop = self.scores
        limits = [f"above {score_edges[start - 1]:.3g}"] if start else []
        if stop <= len(score_edges):
            limits.append(f"up to {score_edges[stop - 1]:.3g}")
        return f"{words}, scores {' and '.join(limits)}" if limits else words

    def to_numbers(self) -> list[int]:
        """Return the range of scores, and then each condition, as plain numbers."""
        return [*self.scores, *(number for each in self.conditions for number in each)]

    @classmethod
    def from_numbers(cls, numbers: Sequence[int]) -> "Segment":
        """Rebuild a segment from the result of ``to_numbers``."""
        starts = range(2, len(numbers), 3)
        conditions = tuple(Condition(*numbers[at : at + 3]) for at in starts)
        return cls(conditions, (numbers[0], numbers[1]))


def groups_of(column: int, coding: Coding) -> list[Condition]:
    """Return one ``Condition`` for each group of a binned column."""
    bounds = [*coding.group_starts.tolist(), len(coding.shares)]
    return [Condition(column, *pair) for pair in itertools.pairwise(bounds)]
