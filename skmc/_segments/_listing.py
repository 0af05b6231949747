"""Choose the columns to intersect. Each cell of an intersection is a segment."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

# The columns of one intersection, ascending. () is all rows.
Columns = tuple[int, ...]

AUTO_DEPTH = 3
MAX_SEGMENTS = 1_000_000
MAX_SEGMENTS_IN_ONE = 150_000
MAX_INTERSECTIONS = 20_000
_AUTO_SEGMENTS = 20_000
_AUTO_INTERSECTIONS = 300


def count_cells(columns: Columns, sizes: Sequence[int]) -> int:
    """Count the cells of an intersection, given each column's number of groups."""
    return math.prod(sizes[column] for column in columns)


def auto_intersections(sizes: Sequence[int]) -> list[Columns]:
    """Choose the sets of columns to intersect, within a budget of 20,000 segments.

    ``sizes`` holds each column's number of groups. The empty set and every single
    column are always taken. Pairs are taken, fewest cells first, while the budget
    lasts. Triples are taken if all of them fit.
    """
    budget = _AUTO_SEGMENTS
    smallest = sorted(range(len(sizes)), key=sizes.__getitem__)[:_AUTO_INTERSECTIONS]
    chosen = [(), *((column,) for column in range(len(sizes)))]
    for depth in range(2, AUTO_DEPTH + 1):
        n_possible = math.comb(len(sizes), depth)
        if depth > 2 and n_possible > _AUTO_INTERSECTIONS:
            break
        cells = {
            columns: count_cells(columns, sizes)
            for columns in itertools.combinations(sorted(smallest), depth)
        }
        ranked = sorted(cells, key=cells.__getitem__)[:_AUTO_INTERSECTIONS]
        n_fitting = int((np.cumsum([cells[each] for each in ranked]) <= budget).sum())
        if n_fitting < n_possible:
            return chosen + (sorted(ranked[:n_fitting]) if depth == 2 else [])
        chosen += list(cells)
        budget -= sum(cells.values())
    return chosen


def list_intersections(
    sizes: Sequence[int], max_depth: int | str, name: str
) -> list[Columns]:
    """List all sets of up to ``max_depth`` columns, or choose them if it is "auto".

    ``sizes`` holds each column's number of groups. If there would be too many sets or
    segments, raise a ValueError that refers to ``max_depth`` as ``name``.
    """
    if isinstance(max_depth, str):
        return auto_intersections(sizes)
    depths = range(min(max_depth, len(sizes)) + 1)
    n_possible = sum(math.comb(len(sizes), depth) for depth in depths)
    advice = f"Lower {name}, leave it out, or name fewer subgroups."
    if n_possible > MAX_INTERSECTIONS:
        raise ValueError(
            f"{name} gives {n_possible:,} sets of columns; the limit is "
            f"{MAX_INTERSECTIONS:,}. {advice}"
        )
    chosen = [c for d in depths for c in itertools.combinations(range(len(sizes)), d)]
    counts = [count_cells(columns, sizes) for columns in chosen]
    if sum(counts) > MAX_SEGMENTS or max(counts) > MAX_SEGMENTS_IN_ONE:
        raise ValueError(
            f"{name} gives {sum(counts):,} segments, {max(counts):,} of them from one "
            f"set of columns; the limits are {MAX_SEGMENTS:,} and "
            f"{MAX_SEGMENTS_IN_ONE:,}. {advice}"
        )
    return chosen
