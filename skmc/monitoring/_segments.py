"""Number a monitor's segments, sum over their rows, and split the level among them."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from skmc._inference._wealth import N_RANGES
from skmc._segments import Columns, find_cells, sum_by_cell

MAX_SEGMENTS = 20_000
FIRST_SEGMENTS = MAX_SEGMENTS // 2  # which leaves room for new categories
_ALL_ROWS_SHARE = 0.05


def count_segments(sizes: list[int], max_depth: int) -> int:
    """Count the segments of up to ``max_depth`` columns, without listing them.

    ``sizes`` is the number of groups in each column.
    """
    by_depth = [1] + [0] * min(max_depth, len(sizes))
    for size in sizes:
        for depth in range(len(by_depth) - 1, 0, -1):
            by_depth[depth] += size * by_depth[depth - 1]
    return sum(by_depth)


def check_first_segments(sizes: list[int], max_depth: int, name: str) -> None:
    """Refuse too many segments. ``name`` is what messages call ``max_depth``."""
    if (n_segments := count_segments(sizes, max_depth)) > FIRST_SEGMENTS:
        found = f"{n_segments:,}" if n_segments < 10**12 else "over a trillion"
        raise ValueError(
            f"These columns give {found} segments, and a monitor can start with "
            f"{FIRST_SEGMENTS:,}. Name fewer subgroups, or lower {name}."
        )


def shares_of_new(n_old: int, n_new: int, n_expected: int) -> np.ndarray:
    """Return the fraction of the false-alarm level that each new segment gets.

    Some is always left for later segments. The first segment, all rows, gets a fixed
    share. With c = n_expected / 20, the next j together get j / (c + j) of the rest.
    Segments that appear in the same batch get equal shares.
    """
    if not n_old and n_new:
        return np.append(_ALL_ROWS_SHARE, shares_of_new(1, n_new - 1, n_expected))
    c, j = n_expected / 20, n_old - 1
    return np.full(n_new, (1 - _ALL_ROWS_SHARE) * c / (c + j) / (c + j + n_new))


class SegmentAdder:
    """Sums per-row terms by segment and score range, and numbers new segments."""

    def __init__(self, keys: np.ndarray, intersections: Sequence[Columns]) -> None:
        self.intersections = intersections
        self.width = keys.shape[1]
        self.numbers = {tuple(key): at for at, key in enumerate(keys.tolist())}
        self.parts: list[tuple[np.ndarray, np.ndarray]] = []
        self.is_full = False

    @property
    def keys(self) -> np.ndarray:
        """Each segment's (column, group) pairs, of shape (n_segments, 2 * max_depth).

        Segments of fewer columns are padded with −1.
        """
        return np.array(list(self.numbers), np.int32).reshape(
            len(self.numbers), self.width
        )

    def add(self, groups: np.ndarray, ranges: np.ndarray, terms: np.ndarray) -> None:
        """Add each row's terms to the sums of all segments that contain the row.

        ``groups`` has shape (n_columns, n_rows), ``ranges`` holds each row's score
        range, and ``terms`` has shape (n_rows, n_terms).
        """
        codes = (groups + 2).astype(np.int16)  # two groups have negative numbers
        sizes = codes.max(axis=1, initial=0).astype(np.int64) + 1
        for columns in self.intersections:
            positions = np.array(columns, np.int64)
            shape = sizes[positions].tolist()
            cells = find_cells(codes, positions, sizes[positions])
            found = np.arange(math.prod(shape))
            if len(found) > len(ranges) / 10:  # most cells are empty
                cells, found = pd.factorize(cells)
            cells = cells * N_RANGES + ranges
            sums = sum_by_cell(terms.T, cells, len(found) * N_RANGES).T
            sums = sums.reshape(len(found), N_RANGES, -1)
            has_rows = sums.any(axis=(1, 2))
            numbers = self._numbers_of(columns, found[has_rows], shape)
            self.parts.append((numbers, sums[has_rows]))

    def _numbers_of(
        self, columns: Columns, cells: np.ndarray, shape: list[int]
    ) -> np.ndarray:
        """Return the segment number of each cell in the cross of ``columns``.

        A cell that is new gets the next number, or −1 once ``MAX_SEGMENTS`` is reached.
        """
        keys = np.full((len(cells), self.width), -1)
        if columns:
            keys[:, : 2 * len(columns) : 2] = columns
            keys[:, 1 : 2 * len(columns) : 2] = (
                np.transpose(np.unravel_index(cells, shape)) - 2
            )
        listed = list(map(tuple, keys.tolist()))
        new = sorted(key for key in listed if key not in self.numbers)
        room = MAX_SEGMENTS - len(self.numbers)
        self.is_full |= len(new) > room
        self.numbers |= {
            key: at for at, key in enumerate(new[:room], len(self.numbers))
        }
        return np.array([self.numbers.get(key, -1) for key in listed])

    def sums(self) -> np.ndarray:
        """Return the sums, of shape (n_segments, 1 + N_RANGES, n_terms).

        Index 0 of the second axis is the total over all score ranges.
        """
        sums = np.zeros((len(self.numbers) + 1, *self.parts[0][1].shape[1:]))
        for numbers, part in self.parts:
            sums[numbers] += part  # number −1, over the limit, goes to a spare row
        return np.concatenate([sums.sum(axis=1, keepdims=True), sums], axis=1)[:-1]
