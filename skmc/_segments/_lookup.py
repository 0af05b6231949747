"""Add up a value for each of many segments, with one look-up for each intersection."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmc._segments._listing import Columns
from skmc._segments._segment import Segment

# Far more than any fit gives. A file that asks for more is refused.
_MAX_CELLS = 10_000_000


class SegmentTable(NamedTuple):
    """A look-up table that gives each row the summed values of the segments it is in.

    All the segments have conditions on the same ``columns``. Their bounds cut these
    columns and the score into a grid, and ``values`` is the flattened grid.
    """

    columns: Columns
    # What each bin adds to the index into ``values``, for each column and then the
    # score: (len(columns) + 1, 257).
    cell_offsets: np.ndarray
    values: np.ndarray

    def __call__(self, codes: np.ndarray, score_bins: np.ndarray) -> np.ndarray:
        """Return each row's value. ``codes`` has shape (n_columns, n_rows)."""
        cells = self.cell_offsets[-1].take(score_bins)
        for column, cell_offsets in zip(self.columns, self.cell_offsets, strict=False):
            cells += cell_offsets.take(codes[column])
        return self.values.take(cells)


def segment_tables(
    segments: Sequence[Segment], values: np.ndarray
) -> list[SegmentTable]:
    """Build one look-up table for each set of columns among ``segments``.

    For any row, the tables' results add up to the sum of the ``values`` of the segments
    that the row is in.
    """
    by_columns: dict[Columns, list[int]] = {}
    for index, segment in enumerate(segments):
        by_columns.setdefault(segment.columns, []).append(index)
    return [
        _build_table(columns, [segments[index] for index in own], values[own])
        for columns, own in by_columns.items()
    ]


def _build_table(
    columns: Columns, segments: list[Segment], values: np.ndarray
) -> SegmentTable:
    """Build the look-up table of segments that all have conditions on ``columns``."""
    # The start and the stop on each axis, of shape (n_axes, n_segments, 2).
    boxes = np.array([[*(c[1:] for c in s.conditions), s.scores] for s in segments])
    boxes = boxes.transpose(1, 0, 2)
    # Each bin's position on each axis of the grid.
    place = np.array(
        [np.searchsorted(np.union1d(b, 0), range(257), "right") - 1 for b in boxes]
    )
    shape = (place[:, -1] + 1).tolist()
    if math.prod(shape) > _MAX_CELLS:
        raise ValueError(f"Segments of the columns {columns} form too many cells.")
    grid = np.zeros(shape)
    for box, value in zip(boxes.transpose(1, 0, 2), values, strict=True):
        inside = [slice(*own[ends]) for own, ends in zip(place, box, strict=True)]
        grid[tuple(inside)] += value
    strides = np.array(grid.strides) // grid.itemsize
    return SegmentTable(columns, place * strides[:, None], grid.ravel())
