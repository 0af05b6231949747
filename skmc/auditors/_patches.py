"""The "segments" family: intersections of groups, within a range of scores."""

import math
from dataclasses import dataclass

import numpy as np

from skmc._data import group_of_bin, quantile_starts
from skmc._segments import add_by_cell, auto_intersections, find_cells
from skmc._versions import Record
from skmc.auditors._protocol import Bins, Layout

_MAX_CELLS = 5000
_SCORE_RANGES = 12
_PATCHES_A_STEP = 6
_RATE = 0.7
_L2 = 5.0


@dataclass(frozen=True, eq=False)
class Patch(Record, tag="patch"):
    """A value for each cell of some columns, and each range of scores."""

    slots: np.ndarray
    sizes: np.ndarray
    values: np.ndarray  # (n_cells, n_score_ranges)

    def __call__(self, groups: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        return self.values[find_cells(groups, self.slots, self.sizes), ranges]


@dataclass(frozen=True, eq=False)
class Patches(Record, tag="patches"):
    """A sum of patches, with the maps from fine bins to their groups and ranges."""

    columns: np.ndarray
    group_of: np.ndarray  # (n_columns, 256)
    range_of: np.ndarray  # (256,)
    patches: list[Patch]
    cost = 40

    def coarsen(self, bins: Bins) -> tuple[np.ndarray, np.ndarray]:
        groups = np.take_along_axis(self.group_of, bins.columns[self.columns], axis=1)
        return groups, self.range_of[bins.score]

    def __call__(self, bins: Bins) -> np.ndarray:
        groups, ranges = self.coarsen(bins)
        return sum(
            (patch(groups, ranges) for patch in self.patches), np.zeros(len(ranges))
        )


class Segments:
    """Each step patches the worst range of scores in the cells of a few tuples."""

    name = "segments"
    max_steps = 30
    patience = 2
    is_single = False

    def search(self, bins: Bins, layout: Layout, seed: int) -> "_SegmentSearch":
        return _SegmentSearch(bins, layout)


class _SegmentSearch:
    def __init__(self, bins: Bins, layout: Layout) -> None:
        group_of = np.zeros((len(layout.readable), 256), np.int16)
        for slot, column in enumerate(layout.readable):
            group_of[slot] = group_of_bin(layout.codings[column].group_starts())
        shares = layout.score.shares if layout.score else np.ones(1)
        range_of = group_of_bin(quantile_starts(shares, _SCORE_RANGES)).astype(np.uint8)
        self.empty = Patches(
            np.array(layout.readable, np.int64), group_of, range_of, []
        )
        self.groups, self.ranges = self.empty.coarsen(bins)
        self.sizes = group_of[:, -1].astype(np.int64) + 1
        self.tuples = auto_intersections(self.sizes.tolist(), _MAX_CELLS)
        self.n_ranges = int(range_of[-1]) + 1
        self.starts, self.stops = np.triu_indices(self.n_ranges + 1, k=1)
        self.steps: list[list[Patch]] = []

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        pairs = np.array([residual, hessian])
        gains = np.array([self._patch(members, pairs)[1] for members in self.tuples])
        change = np.zeros(len(self.ranges))
        self.steps.append([])
        for index in np.argsort(-gains.round(7), kind="stable")[:_PATCHES_A_STEP]:
            patch, gain = self._patch(self.tuples[index], pairs)
            if gain > 0:
                values = patch(self.groups, self.ranges)
                pairs[0] -= hessian * values[: len(hessian)]
                change += values
                self.steps[-1].append(patch)
        return change

    def _patch(
        self, members: tuple[int, ...], pairs: np.ndarray
    ) -> tuple[Patch, float]:
        """Fit each cell's worst range, and return the gain beyond chance."""
        slots = np.array(members, np.int64)
        sizes = self.sizes[slots]
        sums = np.zeros((math.prod(sizes), self.n_ranges, 2))
        add_by_cell(sums, find_cells(self.groups, slots, sizes), self.ranges, pairs)
        cumulative = np.pad(sums.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        sum_residuals, sum_hessians = (
            cumulative[:, self.stops] - cumulative[:, self.starts]
        ).transpose(2, 0, 1)
        evidence = sum_residuals**2 / (sum_hessians + _L2)
        # The more was searched, the more evidence noise alone would give.
        is_part = self.stops - self.starts < self.n_ranges
        rivals = sum(len(other) <= len(members) for other in self.tuples)
        by_chance = 1 + 7 * is_part + (len(members) > 1) * 2 * np.log(rivals)
        best = (evidence - by_chance).round(7).argmax(axis=1)
        at_best = np.arange(len(sums)), best
        gain = np.maximum(evidence[at_best] - by_chance[best], 0)
        step = (
            _RATE
            * gain
            / (gain + by_chance[best])
            * (sum_residuals / (sum_hessians + _L2))[at_best]
        )
        ranges = np.arange(self.n_ranges)
        inside = (self.starts[best, None] <= ranges) & (ranges < self.stops[best, None])
        return Patch(slots, sizes, inside * step[:, None]), float(gain.sum())

    def correction(self, n_steps: int) -> Patches:
        patches = [patch for step in self.steps[:n_steps] for patch in step]
        return Patches(
            self.empty.columns, self.empty.group_of, self.empty.range_of, patches
        )
