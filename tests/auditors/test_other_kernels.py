"""The segment and linear kernels, against slow and obvious twins."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from skmc._inference._kuiper import largest_sums
from skmc._inference._scan import strongest_runs
from skmc._segments import add_by_cell, find_cells, sum_by_cluster
from skmc.auditors._linear_kernels import add_effects, shrunken_effects, sweep_columns


def test_cells_and_their_sums(rng):
    codes = rng.integers([[2], [5], [3]], size=(3, 300), dtype=np.int16)
    bins, values = rng.integers(4, size=300, dtype=np.uint8), rng.normal(size=(2, 300))
    cells = find_cells(codes, np.array([0, 2]), np.array([2, 3]))
    assert_array_equal(cells, np.ravel_multi_index(codes[[0, 2]], (2, 3)))
    sums, expected = np.zeros((2, 6, 4, 2))
    add_by_cell(sums, cells, bins, values)
    np.add.at(expected, (cells, bins), values.T)
    assert_allclose(sums, expected)


RUNS = [(first, last) for first in range(12) for last in range(first, 12)]


def test_largest_sums_match_trying_every_range(rng):
    sums = rng.normal(size=(5, 12, 2))
    every = np.array([sums[:, a : b + 1].sum(axis=1) for a, b in RUNS])
    expected = [every[..., 1].max(axis=0), -every[..., 0].min(axis=0)]
    assert_allclose(largest_sums(sums), expected)


def test_strongest_runs_match_trying_every_range(rng):
    terms, inflation = rng.uniform(size=(20, 12, 6)), rng.uniform(0.5, 2, 20)
    terms[..., 0] -= 0.4

    def z(cell, run):
        total, model, jumps, floor, w, w2 = terms[cell, run[0] : run[1] + 1].sum(axis=0)
        variance = max(model * inflation[cell], floor)
        variance += np.sqrt(jumps / model) * abs(total) / 3
        return total / np.sqrt(variance) * (w**2 / w2 >= 1.5)

    expected = [max(RUNS, key=lambda run: z(cell, run)) for cell in range(20)]
    assert_allclose(strongest_runs(terms, inflation, 1.5).T, expected)


def test_cluster_sums_match_a_group_by(rng):
    cells, clusters = (
        rng.integers(3, size=200, dtype=np.uint32),
        np.sort(rng.integers(30, size=200)),
    )
    values = rng.normal(size=(3, 200))
    a, b, c = (pd.Series(v).groupby([cells, clusters]).sum() for v in values)
    expected = [
        term.groupby(level=0).sum() for term in (a * a, a * b, b * b, c * c, c**4, a**0)
    ]
    assert_allclose(sum_by_cluster(3, cells, clusters, values), np.transpose(expected))


def test_sweeps_reach_least_squares_when_noise_is_negligible(rng):
    codes = rng.integers([[4], [9]], size=(2, 500), dtype=np.uint8)
    y = rng.normal(size=4)[codes[0]] + codes[1] + rng.normal(size=500)
    hessian, columns = rng.uniform(1e8, 2e8, 500), np.arange(2)
    positions, effects, fitted = (
        np.tile(np.arange(256.0), (2, 1)),
        np.zeros((2, 256)),
        0,
    )
    for _ in range(20):
        shape = np.array([4, 9]), np.array([0, 9]), positions, np.zeros(2, int)
        fitted += sweep_columns(
            codes, columns, *shape, hessian * (y - fitted), hessian, effects
        )
    design, root = np.column_stack([np.eye(4)[codes[0]], codes[1]]), np.sqrt(hessian)
    expected = design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
    assert_allclose(fitted, expected, atol=1e-5)
    assert_allclose(add_effects(codes, columns, effects), fitted)


def test_effects_that_noise_explains_shrink_to_the_mean():
    out = np.empty(4)
    shrunken_effects(np.array([11.0, 9, 12, 8]), np.full(4, 100.0), np.empty(0), 0, out)
    assert_allclose(out, 0.1)
