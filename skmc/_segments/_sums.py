"""Sum terms by segment and score bin. The sums add up across partitions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from skmc._segments._kernels import add_by_cell, find_cells, sum_by_cluster
from skmc._segments._listing import Columns, count_cells
from skmc._segments._rows import AuditRows, BinnedData
from skmc._segments._segment import Condition, Segment
from skmc._utils._threads import MANY_ROWS, Threads

_WORDS_PER_BLOCK = 1000  # of 64 rows each, so that a count fits in 16 bits
# Not a power of two, or all the terms of one row would map to one set of the CPU cache.
_ROWS_PER_CHUNK = 15_000
_MAX_CUBE_CELLS = 1024
_CELLS_PER_PASS = 5000
_ONE_STEP = np.zeros(256, np.uint8)

# A cube is an intersection whose sums are computed from the rows. It maps to the
# intersections of some of its columns, whose sums are marginals of the cube's.
Cubes = dict[Columns, list[Columns]]
# Returns the terms to sum by score bin, and the terms to sum by step, each of shape
# (n_terms, n_rows). The first term by step must be positive: it tells the empty cells.
Terms = Callable[[AuditRows], tuple[np.ndarray, np.ndarray]]
# The three terms that ``sum_by_cluster`` takes.
ClusterTerms = Callable[[AuditRows], np.ndarray]


@dataclass(frozen=True)
class SegmentSums:
    """The sums for the cells of one intersection that have rows."""

    columns: Columns
    sizes: Sequence[int]  # the number of groups of every audited column
    cells: np.ndarray  # the indices of the cells that have rows
    by_bin: np.ndarray  # (n_cells, n_bins, n_terms)
    by_step: np.ndarray  # (n_cells, n_steps, n_terms)
    by_cluster: np.ndarray | None  # (n_cells, 6), from ``sum_by_cluster``

    @cached_property
    def segments(self) -> list[Segment]:
        """The ``Segment`` of each of ``cells``."""
        if not self.columns:
            return [Segment()]
        shape = [self.sizes[column] for column in self.columns]
        conditions = [
            [Condition(column, group, group + 1) for group in groups.tolist()]
            for column, groups in zip(
                self.columns, np.unravel_index(self.cells, shape), strict=True
            )
        ]
        return [Segment(each) for each in zip(*conditions, strict=True)]


def sum_by_segment(
    sample: BinnedData,
    intersections: Sequence[Columns],
    output: int,
    terms: Terms,
    step_of_bin: np.ndarray = _ONE_STEP,
    cluster_terms: ClusterTerms | None = None,
) -> Iterator[SegmentSums]:
    """Sum the rows' ``terms`` in each cell, and yield the sums of each intersection.

    The intersections come in no fixed order. Terms are summed by the score bins of
    ``output``, and by steps, which are the runs of bins that ``step_of_bin`` gives.
    """
    sizes = sample.sizes
    steps = step_of_bin[: len(sample.scores[output].shares)].astype(np.uint8)
    sum_cubes = partial(_sum_cubes, sizes, output, steps, terms, sample.n_jobs)
    for cubes in _split_into_passes(
        _group_into_cubes(intersections, sizes, sample.n_rows), sizes
    ):
        cube_sums = sample.rows.sum(partial(sum_cubes, list(cubes)))
        served = [columns for inside in cubes.values() for columns in inside]
        of_clusters = {}
        if cluster_terms:
            found = sample.rows.sum(
                partial(_sum_clusters, served, sizes, cluster_terms)
            )
            of_clusters = dict(zip(served, found, strict=True))
        for cube, sums in zip(cubes, cube_sums, strict=True):
            known = {cube: sums}
            for columns in cubes[cube]:
                by_bin, by_step = _marginal_sums(known, cube, columns, sizes)
                cells = np.flatnonzero(by_step[:, :, 0].any(axis=1))
                clusters = of_clusters[columns][cells] if cluster_terms else None
                yield SegmentSums(
                    columns, sizes, cells, by_bin[cells], by_step[cells], clusters
                )


def _group_into_cubes(
    intersections: Sequence[Columns], sizes: list[int], n_rows: int
) -> Cubes:
    """Group the intersections under wider ones, so that fewer are summed from rows.

    Return a dict from each wide intersection, or cube, to the given intersections whose
    columns it contains. Their sums are marginals of the cube's sums.
    """
    max_cells = min(_MAX_CUBE_CELLS, n_rows // 500)
    cubes: Cubes = {}
    smallest_first = np.argsort(sizes, kind="stable")[:10].tolist()
    for columns in sorted(intersections, key=len, reverse=True):
        for cube in list(cubes)[-50:]:
            if set(columns) <= set(cube) and count_cells(cube, sizes) <= max_cells:
                break
        else:
            cube = columns
            for column in smallest_first:
                if (
                    column not in cube
                    and count_cells((*cube, column), sizes) <= max_cells
                ):
                    cube = tuple(sorted((*cube, column)))
        cubes.setdefault(cube, []).append(columns)
    return cubes


def _split_into_passes(cubes: Cubes, sizes: list[int]) -> Iterator[Cubes]:
    """Yield the cubes in batches of about 5,000 cells at most, to bound memory.

    Each batch is summed in one pass over the rows.
    """
    batch: Cubes = {}
    n_cells = 0
    for cube, inside in cubes.items():
        if batch and n_cells + count_cells(cube, sizes) > _CELLS_PER_PASS:
            yield batch
            batch = {}
            n_cells = 0
        batch[cube] = inside
        n_cells += count_cells(cube, sizes)
    yield batch


def _marginal_sums(
    known: dict[Columns, list[np.ndarray]],
    cube: Columns,
    columns: Columns,
    sizes: list[int],
) -> list[np.ndarray]:
    """Return the sums by bin and by step of ``columns``, as marginals of a cube's.

    The cube's other columns are summed out one at a time. ``known`` must hold the sums
    of ``cube``, and caches every intermediate result.
    """
    if columns not in known:
        last = max(set(cube) - set(columns))
        n_before = count_cells(tuple(c for c in columns if c < last), sizes)
        wider = _marginal_sums(known, cube, tuple(sorted((*columns, last))), sizes)
        known[columns] = [
            sums.reshape(n_before, sizes[last], -1)
            .sum(axis=1)
            .reshape(-1, *sums.shape[1:])
            for sums in wider
        ]
    return known[columns]


def cells_of(rows: AuditRows, columns: Columns, sizes: list[int]) -> np.ndarray:
    """Return the index of each row's cell in the intersection of ``columns``."""
    own_sizes = np.array([sizes[column] for column in columns], np.int64)
    return find_cells(rows.codes, np.array(columns, np.int64), own_sizes)


def sum_by_cell(values: np.ndarray, cells: np.ndarray, n_cells: int) -> np.ndarray:
    """Sum ``values`` of shape (n_terms, n_rows) by cell, to (n_terms, n_cells)."""
    sums = np.zeros((n_cells, 1, len(values)))
    one_bin = np.zeros(len(cells), np.uint8)
    add_by_cell(sums, cells.astype(np.uint32, copy=False), one_bin, values)
    return sums[:, 0].T


def _sum_cubes(
    sizes: list[int],
    output: int,
    steps: np.ndarray,
    terms_of: Terms,
    n_jobs: int | None,
    cubes: list[Columns],
    rows: AuditRows,
) -> list[list[np.ndarray]]:
    """Sum one partition's terms in the cells of each intersection in ``cubes``.

    Each gets two arrays, of shapes (n_cells, n_bins, n_terms) and
    (n_cells, n_steps, n_terms). ``steps`` maps score bins to steps. Rows are added in
    chunks, on up to ``n_jobs`` threads.
    """
    by_bin, by_step = terms_of(rows.take(slice(0)))
    shapes = (len(steps), len(by_bin)), (int(steps[-1]) + 1, len(by_step))
    sums = [
        [np.zeros((count_cells(cube, sizes), *shape)) for shape in shapes]
        for cube in cubes
    ]

    def prepare(start: int) -> list[Any]:
        """Return the jobs that add one chunk of rows."""
        chunk = rows.take(slice(start, start + _ROWS_PER_CHUNK))
        bins, terms = chunk.bins[output], terms_of(chunk)
        codes = bins, steps.take(bins)
        cells = [cells_of(chunk, cube, sizes) for cube in cubes]
        return [
            partial(add_by_cell, own[kind], own_cells, codes[kind], terms[kind])
            for kind in range(2)
            for own, own_cells in zip(sums, cells, strict=True)
        ]

    with Threads(n_jobs if len(rows.weight) >= MANY_ROWS else 1) as threads:
        jobs = prepare(0)
        for start in range(0, len(rows.weight), _ROWS_PER_CHUNK):
            # The next chunk's terms are computed while this one's are added. The two
            # ends of the list start first, so the longest jobs go there.
            ahead = partial(prepare, start + _ROWS_PER_CHUNK)
            jobs = threads.map(lambda job: job(), [ahead, *jobs])[0]
    return sums


def _sum_clusters(
    intersections: list[Columns], sizes: list[int], terms: ClusterTerms, rows: AuditRows
) -> list[np.ndarray]:
    """Return one partition's sums for cluster-robust variances, by intersection.

    Each is a result of ``sum_by_cluster``, of shape (n_cells, 6).
    """
    values = terms(rows)
    return [
        sum_by_cluster(
            count_cells(each, sizes), cells_of(rows, each, sizes), rows.clusters, values
        )
        for each in intersections
    ]


def sum_clusters_in_ranges(
    sample: BinnedData,
    output: int,
    limits: dict[Columns, np.ndarray],
    terms: ClusterTerms,
) -> list[np.ndarray]:
    """Return the sums for cluster-robust variances, in ranges of scores of each cell.

    ``limits[columns]`` holds the start and stop bin of some ranges for each cell of an
    intersection, with shape (n_ranges, 2, n_cells). Each intersection gets results of
    ``sum_by_cluster``, of shape (n_ranges, n_cells, 6).
    """
    work = partial(_sum_clusters_in_ranges, sample.sizes, output, limits, terms)
    return sample.rows.sum(work)


def _sum_clusters_in_ranges(
    sizes: list[int],
    output: int,
    limits: dict[Columns, np.ndarray],
    terms: ClusterTerms,
    rows: AuditRows,
) -> list[np.ndarray]:
    """Return one partition's part of ``sum_clusters_in_ranges``."""
    values, bins = terms(rows), rows.bins[output]
    found = []
    for columns, ranges in limits.items():
        cells, n_cells = cells_of(rows, columns, sizes), ranges.shape[-1]
        sums = []
        for start, stop in ranges:
            is_inside = (start[cells] <= bins) & (bins < stop[cells])
            # The rows outside the range go to one more cell, which is thrown away.
            own = np.where(is_inside, cells, np.uint32(n_cells))
            sums.append(sum_by_cluster(n_cells + 1, own, rows.clusters, values)[:-1])
        found.append(np.array(sums))
    return found


def count_shared_rows(
    sample: BinnedData, first: list[Segment], second: list[Segment]
) -> np.ndarray:
    """Count the rows that each segment of ``first`` shares with each of ``second``.

    Ranges of scores are ignored. The result has shape ``(len(first), len(second))``.
    """
    return sample.rows.sum(partial(_count_shared, first, second))


def _count_shared(
    first: list[Segment], second: list[Segment], rows: AuditRows
) -> np.ndarray:
    """Count the rows or cases of one partition in each pair of segments."""
    if rows.counts is None:
        return _count_marked(first, second, rows, np.ones(len(rows.weight), bool))
    # A number of cases is a sum of powers of two, each of which marks some rows.
    cases = rows.counts.astype(np.int64)
    counts = np.zeros((len(first), len(second)), int)
    for power in range(int(cases.max(initial=0)).bit_length()):
        has_power = (cases >> power) % 2 == 1
        counts += 2**power * _count_marked(first, second, rows, has_power)
    return counts


def _count_marked(
    first: list[Segment], second: list[Segment], rows: AuditRows, is_marked: np.ndarray
) -> np.ndarray:
    """Count the marked rows in each pair of segments, using bit sets."""

    def pack(mask: np.ndarray) -> np.ndarray:
        return np.packbits(np.pad(mask, (0, -len(mask) % 64))).view(np.uint64)

    conditions = {each for segment in first + second for each in segment.conditions}
    bits = {each: pack(each.rows(rows.codes)) for each in conditions}
    everyone = pack(is_marked)

    def members(segment: Segment, block: slice) -> np.ndarray:
        """Return the bit set of a segment's rows, in one block of 64-bit words."""
        own = (bits[condition][block] for condition in segment.conditions)
        return reduce(np.bitwise_and, own, everyone[block])

    counts = np.zeros((len(first), len(second)), int)
    # In blocks that stay in the processor's cache, while each pair is counted.
    for start in range(0, len(everyone), _WORDS_PER_BLOCK):
        block = slice(start, start + _WORDS_PER_BLOCK)
        others = np.array([members(segment, block) for segment in second])
        for own, segment in zip(counts, first, strict=True):
            both = np.bitwise_count(others & members(segment, block))
            own += both.sum(axis=1, dtype=np.uint16)
    return counts
