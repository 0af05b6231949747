"""Sum residuals by segment and score bin. The sums add up across partitions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skmc._data import MANY_ROWS
from skmc._jit import Threads
from skmc.auditors._segment_kernels import add_by_cell, find_cells, sum_by_cluster
from skmc.metrics._noise import Noise, Totals, row_terms
from skmc.metrics._sample import Rows, Sample

Members = tuple[int, ...]

# No power of two, or the terms of one row would fight for one set of the cache.
_CHUNK = 15_000
_MAX_CUBE_CELLS = 1024
_CELLS_A_PASS = 5000
_BY_BIN = [
    Totals._fields.index(name)
    for name in ("residual", "weight", "predicted", "variance")
]


@dataclass(frozen=True)
class CellSums:
    """The sums for the occupied cells of one tuple of columns."""

    members: Members
    cells: np.ndarray
    # (n_cells, n_bins, terms): residual and weight, then prediction and variance.
    by_bin: np.ndarray
    totals: np.ndarray  # (n_cells, terms of Totals)
    clusters: np.ndarray | None


def sum_segments(
    sample: Sample, tuples: Sequence[Members], output: int, noise: Noise | None
) -> Iterator[CellSums]:
    """Yield each tuple's sums; without ``noise``, only residuals and weights."""
    sizes, n_bins = np.array(sample.sizes, np.int64), len(sample.scores[output].shares)
    terms = partial(_terms, noise, output)
    with_clusters = sample.has_clusters and noise is not None
    for batch in _batches(_cubes(tuples, sizes, sample.n_rows), sizes):
        cubes = list(batch)
        sums = sample.rows.sum(
            partial(_sum_cubes, cubes, sizes, output, n_bins, terms, sample.n_jobs)
        )
        inside = [members for cube in cubes for members in batch[cube]]
        clusters = (
            sample.rows.sum(partial(_sum_clusters, inside, sizes, terms))
            if with_clusters
            else []
        )
        for cube, both in zip(cubes, sums, strict=True):
            margins = {cube: both}
            for members in batch[cube]:
                by_bin, totals = _margin(margins, cube, members, sizes)
                cells = np.flatnonzero(totals[:, 0, 0])
                of_clusters = (
                    clusters[inside.index(members)][cells] if with_clusters else None
                )
                yield CellSums(
                    members, cells, by_bin[cells], totals[cells, 0], of_clusters
                )


def _count(members: Members, sizes: np.ndarray) -> int:
    return math.prod(int(sizes[column]) for column in members)


def _cubes(
    tuples: Sequence[Members], sizes: np.ndarray, n_rows: int
) -> dict[Members, list[Members]]:
    """Gather tuples under wider ones, so that one pass over the rows serves several."""
    most = min(_MAX_CUBE_CELLS, n_rows // 500)
    cubes: dict[Members, list[Members]] = {}
    smallest_first = np.argsort(sizes, kind="stable")[:10].tolist()
    for members in sorted(tuples, key=len, reverse=True):
        recent = list(cubes)[-50:]
        cube = next(
            (c for c in recent if set(members) <= set(c) and _count(c, sizes) <= most),
            None,
        )
        if cube is None:
            cube = members
            for column in smallest_first:
                if column not in cube and _count(cube, sizes) * sizes[column] <= most:
                    cube = tuple(sorted((*cube, column)))
        cubes.setdefault(cube, []).append(members)
    return cubes


def _batches(
    cubes: dict[Members, list[Members]], sizes: np.ndarray
) -> Iterator[dict[Members, list[Members]]]:
    batch: dict[Members, list[Members]] = {}
    n_cells = 0
    for cube, inside in cubes.items():
        if batch and n_cells + _count(cube, sizes) > _CELLS_A_PASS:
            yield batch
            batch, n_cells = {}, 0
        batch[cube] = inside
        n_cells += _count(cube, sizes)
    yield batch


def _margin(
    known: dict[Members, list[np.ndarray]],
    cube: Members,
    members: Members,
    sizes: np.ndarray,
) -> list[np.ndarray]:
    """Sum out the cube's other columns one by one, keeping each step for reuse."""
    if members not in known:
        last = max(set(cube) - set(members))
        n_before = _count(tuple(c for c in members if c < last), sizes)
        known[members] = [
            sums.reshape(n_before, sizes[last], -1)
            .sum(axis=1)
            .reshape(-1, *sums.shape[1:])
            for sums in _margin(known, cube, tuple(sorted((*members, last))), sizes)
        ]
    return known[members]


def _terms(
    noise: Noise | None, output: int, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms to sum by cell and bin, and those to sum by cell."""
    if noise is None:
        residual = rows.weight * (rows.y[output] - rows.prediction[output])
        return np.array([residual, rows.weight]), rows.weight[None]
    terms = row_terms(noise, rows, output)
    return terms[_BY_BIN], terms


Terms = Callable[[Rows], tuple[np.ndarray, np.ndarray]]


def _cells(rows: Rows, members: Members, sizes: np.ndarray) -> np.ndarray:
    columns = np.array(members, np.int64)
    return find_cells(rows.codes, columns, sizes[columns])


def _sum_cubes(
    cubes: list[Members],
    sizes: np.ndarray,
    output: int,
    n_bins: int,
    terms: Terms,
    n_jobs: int | None,
    rows: Rows,
) -> list[list[np.ndarray]]:
    binned, whole = terms(rows.take(slice(0)))
    sums = [
        [np.zeros((n_cells, n_bins, len(binned))), np.zeros((n_cells, 1, len(whole)))]
        for n_cells in (_count(cube, sizes) for cube in cubes)
    ]

    def add(chunk: Rows, values: tuple[np.ndarray, np.ndarray], index: int) -> None:
        cells = _cells(chunk, cubes[index], sizes)
        add_by_cell(sums[index][0], cells, chunk.bins[output], values[0])
        add_by_cell(sums[index][1], cells, np.zeros(len(cells), np.uint8), values[1])

    with Threads(n_jobs if len(rows.weight) >= MANY_ROWS else 1) as threads:
        for start in range(0, len(rows.weight), _CHUNK):
            chunk = rows.take(slice(start, start + _CHUNK))
            threads.map(partial(add, chunk, terms(chunk)), range(len(cubes)))
    return sums


def cluster_terms(terms: np.ndarray) -> np.ndarray:
    """Return the three values a row that ``sum_by_cluster`` takes."""
    named = Totals(*terms)
    return np.array([named.residual, named.weight, np.sqrt(named.variance)])


def _sum_clusters(
    tuples: list[Members], sizes: np.ndarray, terms: Terms, rows: Rows
) -> list[np.ndarray]:
    values = cluster_terms(terms(rows)[1])
    return [
        sum_by_cluster(
            _count(members, sizes), _cells(rows, members, sizes), rows.clusters, values
        )
        for members in tuples
    ]
