"""The "segments" family: an offset for each of some segments that an audit lists."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._counts import group_of_bin, quantile_starts
from skmc._segments import (
    Columns,
    Condition,
    Segment,
    SegmentTable,
    add_by_cell,
    auto_intersections,
    find_cells,
    groups_of,
    segment_tables,
)
from skmc._versions import Fields, Record
from skmc.auditors._protocol import Bins, Layout

_SCORE_RANGES = 12
_INTERSECTIONS_PER_STEP = 6
_RATE = 0.7
_L2 = 5.0


@dataclass(frozen=True, eq=False)
class Patches(Record, tag="patches", in_files=True):
    """A fitted correction that adds an offset to the rows of each of some segments.

    A patch is one segment with its offset. A row in several gets the sum.
    """

    segments: list[Segment]
    offsets: np.ndarray
    cost = 40

    @cached_property
    def _tables(self) -> list[SegmentTable]:
        """Look-up tables that apply all the offsets, one for each set of columns."""
        return segment_tables(self.segments, self.offsets)

    def __call__(self, bins: Bins) -> np.ndarray:
        return sum((table(*bins) for table in self._tables), np.zeros(len(bins.score)))

    def scaled(self, factor: float) -> "Patches":
        return Patches(self.segments, factor * self.offsets)

    def merged(self) -> dict[Segment, float]:
        """Return each segment once, with the sum of its offsets."""
        sums: dict[Segment, float] = {}
        for segment, offset in zip(self.segments, self.offsets.tolist(), strict=True):
            sums[segment] = sums.get(segment, 0.0) + offset
        return sums

    def to_stored(self) -> Fields:
        segments = [segment.to_numbers() for segment in self.segments]
        return {"segments": segments, "offsets": self.offsets}

    @classmethod
    def from_stored(cls, stored: Fields) -> Fields:
        segments = [Segment.from_numbers(numbers) for numbers in stored["segments"]]
        return stored | {"segments": segments}

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        """Convert the stored tables of version 1 to segments and offsets."""
        found = [
            each for p in stored["patches"] for each in _read_version_1_patch(p, stored)
        ]
        return {
            "segments": [segment.to_numbers() for segment, _ in found],
            "offsets": np.array([offset for _, offset in found], float),
        }


def _read_version_1_patch(
    patch: Any, stored: Fields
) -> Iterator[tuple[Segment, float]]:
    """Yield the segments and offsets of one patch that was stored by version 1.

    Such a patch is a table with a value for each cell and each range of scores.
    Adjacent ranges of equal value become one segment, and zeros are left out.
    """

    def bins(group_of: np.ndarray, first: Any, last: Any) -> tuple[int, int]:
        """Return the start and stop bin of the groups from ``first`` to ``last``."""
        start, stop = np.searchsorted(group_of, [first, last + 1]).tolist()
        return start, stop

    for cell in np.flatnonzero(patch.values.any(axis=1)):
        groups = np.unravel_index(cell, (1, *patch.sizes))[1:]
        conditions = tuple(
            Condition(
                int(stored["columns"][slot]), *bins(stored["group_of"][slot], g, g)
            )
            for slot, g in zip(patch.slots, groups, strict=True)
        )
        first = 0
        for offset, run in itertools.groupby(patch.values[cell].tolist()):
            last = first + len(list(run)) - 1
            if offset:
                yield Segment(conditions, bins(stored["range_of"], first, last)), offset
            first = last + 1


class Segments:
    """The auditor family of offsets on segments.

    Each step picks a few intersections, and patches the most miscalibrated range of
    scores in each of their cells.
    """

    name = "segments"
    max_steps = 30
    patience = 2
    is_single = False

    def search(self, bins: Bins, layout: Layout, seed: int) -> "_SegmentSearch":
        return _SegmentSearch(bins, layout)


class _RangeAxis:
    """The candidate intervals of a patch, along the score or a monotonic column.

    The bins are joined into ranges that begin at ``starts``, and ``ranges`` holds each
    row's range. Candidate i is the run of ranges from ``firsts[i]`` up to ``stops[i]``.
    ``penalty[i]`` is taken off its gain, for having been searched. ``column`` is None
    for the score.
    """

    def __init__(
        self, codes: np.ndarray, starts: np.ndarray, end: int, column: int | None = None
    ) -> None:
        self.ranges = group_of_bin(starts).astype(np.uint8)[codes]
        self.bounds, self.column = [*starts.tolist(), end], column
        self.firsts, self.stops = np.triu_indices(len(self.bounds), k=1)
        self.signs = np.zeros(len(self.firsts))  # that each run's offset must have
        is_whole = self.stops - self.firsts == len(starts)
        self.penalty = np.where(is_whole, 0, 7)

    @classmethod
    def of_column(cls, bins: Bins, layout: Layout, column: int) -> "_RangeAxis":
        """Return the axis of a column in which the correction must be monotonic.

        The only runs are the values below a cut, the values above a cut, and the
        missing values. The offsets of the first two must have the sign that keeps the
        order.
        """
        coding = layout.codings[column]
        axis = cls(
            bins.columns[column], coding.group_starts, len(coding.shares), column
        )
        n_groups = np.searchsorted(coding.group_starts, coding.n_values)
        is_low, is_high = axis.firsts == 0, axis.stops == n_groups
        is_missing = axis.firsts == n_groups
        kept = ((is_low != is_high) & (axis.stops <= n_groups)) | is_missing
        axis.signs = layout.signs[column] * (is_high * 1.0 - is_low)[kept]
        axis.firsts, axis.stops = axis.firsts[kept], axis.stops[kept]
        axis.penalty = np.full(kept.sum(), 4)
        return axis

    def segment(self, conditions: list[Condition], run: int) -> Segment:
        """Return the segment of the rows in ``run`` that meet ``conditions``."""
        ends = self.bounds[self.firsts[run]], self.bounds[self.stops[run]]
        if self.column is None:
            return Segment(tuple(conditions), ends)
        return Segment(tuple(sorted([*conditions, Condition(self.column, *ends)])))


class _BestPatches(NamedTuple):
    """The best patch in each cell of an intersection, in arrays of shape (n_cells,)."""

    gains: np.ndarray  # beyond what chance would give; 0 if the cell needs no patch
    runs: np.ndarray  # the index of the run along the ``_RangeAxis``
    offsets: np.ndarray


class _SegmentSearch:
    """The state of greedily patching miscalibrated segments, on fixed binned rows.

    ``choices`` lists the pairs of an intersection and an axis that a step may patch. An
    intersection is given by *slots*, which are positions among the readable columns
    that have no monotonic constraint.
    """

    def __init__(self, bins: Bins, layout: Layout) -> None:
        self.bins = bins
        free = [column for column in layout.readable if column not in layout.signs]
        self.conditions = [groups_of(c, layout.codings[c]) for c in free]
        self.sizes = np.array([len(each) for each in self.conditions], np.int64)
        self.groups = np.empty((len(self.sizes), len(bins.score)), np.int16)
        for slot, column in enumerate(free):
            group_of = group_of_bin(layout.codings[column].group_starts)
            self.groups[slot] = group_of[bins.columns[column]]
        self.intersections = auto_intersections(self.sizes.tolist())
        shares = layout.score.shares if layout.score else np.ones(1)
        by_score = _RangeAxis(bins.score, quantile_starts(shares, _SCORE_RANGES), 256)
        self.choices = [(slots, by_score) for slots in self.intersections]
        for column in sorted({*layout.readable} - {*free}):
            axis = _RangeAxis.of_column(bins, layout, column)
            self.choices += [
                (s, axis) for s in self.intersections if len(s) < 2 and len(axis.firsts)
            ]
        self.steps: list[list[tuple[Segment, float]]] = []

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        pairs = np.array([residual, hessian])
        gains = np.array(
            [self._best_patches(*each, pairs).gains.sum() for each in self.choices]
        )
        change = np.zeros(len(self.bins.score))
        self.steps.append([])
        for index in np.argsort(-gains.round(7), kind="stable")[
            :_INTERSECTIONS_PER_STEP
        ]:
            slots, axis = self.choices[index]
            gain, runs, offsets = self._best_patches(slots, axis, pairs)
            cells = np.flatnonzero(gain)
            segments = [
                axis.segment(self._conditions_of_cell(slots, cell), runs[cell])
                for cell in cells.tolist()
            ]
            values = Patches(segments, offsets[cells])(self.bins)
            pairs[0] -= hessian * values[: len(hessian)]
            change += values
            self.steps[-1] += zip(segments, offsets[cells], strict=True)
        return change

    def _best_patches(
        self, slots: Columns, axis: _RangeAxis, pairs: np.ndarray
    ) -> _BestPatches:
        """Find the best run along ``axis`` to patch in each cell of one intersection.

        ``pairs`` holds the residuals and Hessians, with shape (2, n_train).

        With the sums R and H of a run, its gain is R² / (H + λ), and Newton's step is R
        / (H + λ). The step shrinks by the share of the gain that chance explains.
        """
        columns = np.array(slots, np.int64)
        sums = np.zeros((math.prod(self.sizes[columns]), len(axis.bounds) - 1, 2))
        cells = find_cells(self.groups, columns, self.sizes[columns])
        add_by_cell(sums, cells, axis.ranges, pairs)
        cumulative = np.pad(sums.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        by_run = cumulative[:, axis.stops] - cumulative[:, axis.firsts]
        sum_residuals, sum_hessians = by_run.transpose(2, 0, 1)
        newton = (
            sum_residuals / (sum_hessians + _L2) * (sum_residuals * axis.signs >= 0)
        )
        # The more was searched, the more noise alone would gain.
        n_searched = bisect_right(self.intersections, len(slots), key=len)
        by_chance = 1.0 + axis.penalty
        if len(slots) > 1:
            by_chance += 2 * np.log(n_searched)
        excess = sum_residuals * newton - by_chance
        runs = excess.round(7).argmax(axis=1)
        at_best = np.arange(len(sums)), runs
        gain = np.maximum(excess[at_best], 0)
        offsets = _RATE * gain / (gain + by_chance[runs]) * newton[at_best]
        return _BestPatches(gain, runs, offsets)

    def _conditions_of_cell(self, slots: Columns, cell: int) -> list[Condition]:
        """Return the conditions that define one cell of the intersection ``slots``."""
        conditions: list[Condition] = []
        for slot in reversed(slots):
            cell, group = divmod(cell, self.sizes[slot])
            conditions.insert(0, self.conditions[slot][group])
        return conditions

    def correction(self, n_steps: int) -> Patches:
        found = [patch for step in self.steps[:n_steps] for patch in step]
        offsets = np.array([offset for _, offset in found], float)
        return Patches([segment for segment, _ in found], offsets)
