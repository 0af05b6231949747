"""The tree kernels, against slow and obvious twins."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmc.auditors._boosted_trees import BoostedTrees
from skmc.auditors._protocol import Bins
from skmc.auditors._tree_kernels import (
    MAX_LEAVES,
    TreeSettings,
    grow_trees,
    list_rows,
    split_unordered,
)

SETTINGS = TreeSettings(
    rate=0.3, l2=2.0, min_hessian=1.0, category_smoothing=1.0, category_penalty=0.1
)


def slow_apply(forest, bins):
    codes = np.vstack(bins)
    total = np.zeros(len(bins.score))
    for parents, columns, members, values in zip(*forest.arrays, strict=True):
        leaves = np.zeros(len(total), int)
        for split in np.flatnonzero(columns >= 0):
            is_member = np.unpackbits(members[split], bitorder="little") == 1
            leaves[(leaves == parents[split]) & is_member[codes[columns[split]]]] = (
                split + 1
            )
        total += values[leaves]
    return total


def fit_of(residual, hessian, rows):
    return residual[rows].sum() ** 2 / (hessian[rows].sum() + SETTINGS.l2)


def slow_tree(codes, residual, hessian):
    """Grow one best-first tree on ordered columns by trying every split."""
    leaves = [np.ones(len(residual), bool)]
    while len(leaves) < MAX_LEAVES:
        options = [
            (
                sum(fit_of(residual, hessian, s) for s in sides)
                - fit_of(residual, hessian, rows),
                index,
                sides,
            )
            for index, rows in enumerate(leaves)
            for column in codes
            for cut in range(column.max())
            for sides in [(rows & (column <= cut), rows & (column > cut))]
            if min(hessian[side].sum() for side in sides) >= SETTINGS.min_hessian
        ]
        gain, index, sides = max(options, key=lambda option: option[0])
        if gain <= 0:
            break
        leaves[index : index + 1] = sides
    return sum(
        rows
        * SETTINGS.rate
        * residual[rows].sum()
        / (hessian[rows].sum() + SETTINGS.l2)
        for rows in leaves
    )


def grow(codes, n_ordered, residual, hessian, n_trees):
    forest, bins = BoostedTrees.blank(n_trees), Bins(codes[:-1], codes[-1])
    draws = np.tile(np.arange(len(codes)), (n_trees, 1))
    n_bins = codes.max(axis=1).astype(int) + 1
    pairs = residual + 1j * hessian
    return (
        forest,
        bins,
        grow_trees(
            *bins,
            n_bins,
            np.array(n_ordered),
            0 * n_bins,
            pairs,
            draws,
            SETTINGS,
            *forest.arrays,
        ),
    )


def test_growing_matches_an_exhaustive_search(rng):
    codes = rng.integers(6, size=(5, 400), dtype=np.uint8)
    residual, hessian = (
        rng.normal(size=400) + codes[0] * (codes[4] > 2),
        rng.uniform(0.1, 1, 400),
    )
    first = slow_tree(codes, residual, hessian)
    second = slow_tree(codes, residual - hessian * first, hessian)
    assert_allclose(grow(codes, [6] * 5, residual, hessian, 2)[2], first + second)


@pytest.mark.parametrize("n_rows", [1, 16, 17, 9000])
def test_applying_matches_a_walk_down_each_tree(n_rows, rng):
    codes = rng.integers([[200], [255], [3]], size=(3, 9000), dtype=np.uint8)
    residual = rng.normal(size=200)[codes[0]] + codes[1] / 100 - codes[2]
    forest, bins, change = grow(codes, [0, 254, 3], residual[:6000], np.ones(6000), 4)
    assert_allclose(change, slow_apply(forest, bins))
    few = Bins(np.ascontiguousarray(bins.columns[:, :n_rows]), bins.score[:n_rows])
    assert_allclose(forest(few), change[:n_rows])
    assert_array_equal(forest(few), forest(bins)[:n_rows])


def test_missing_values_can_join_the_low_side():
    codes = np.tile(np.arange(4, dtype=np.uint8), (1, 50))
    change = grow(
        codes, [3], np.where(np.isin(codes[0], [0, 3]), 1.0, -1.0), np.ones(200), 2
    )[2]
    assert change[0] == change[3] > 0 > change[1] == change[2]


def test_categories_are_split_nearly_as_well_as_by_trying_every_set(rng):
    hessian = rng.uniform(20, 50, 8)
    residual = hessian * rng.normal(size=8)
    sums, chosen = residual + 1j * hessian, np.zeros(256, np.uint8)
    found = split_unordered(sums, sums.sum(), SETTINGS.l2, 1.0, 1.0, chosen)

    def fit(side):
        return fit_of(residual, hessian, side) + fit_of(residual, hessian, ~side)

    assert_allclose(found, fit(chosen[:8] == 1))
    assert found > 0.8 * max(
        fit(np.array(side)) for side in itertools.product([False, True], repeat=8)
    )


def test_list_rows_is_flatnonzero(rng):
    leaves, rows = rng.integers(3, size=1000, dtype=np.uint8), np.empty(1001, np.uint32)
    count = list_rows(leaves, 2, np.zeros(1024, np.uint8), rows)
    assert_array_equal(rows[:count], np.flatnonzero(leaves == 2))


@pytest.mark.parametrize("n_bounds", [0, 1, 2, 7, 40, 200])
def test_any_set_of_bins_is_applied_alike_to_few_rows_and_to_many(n_bounds):
    rng, forest = np.random.default_rng(n_bounds), BoostedTrees.blank(20)
    forest.columns[:] = rng.integers(2, size=forest.columns.shape)
    forest.parents[:] = rng.integers(
        1 + np.arange(MAX_LEAVES - 1), size=forest.parents.shape
    )
    forest.values[:] = rng.normal(size=forest.values.shape)
    for members in forest.members.reshape(-1, 32):
        bounds = rng.choice(
            [0, 1, 63, 64, 65, 128, 255, *rng.integers(256, size=n_bounds)], n_bounds
        )
        inside = np.bincount(bounds, minlength=256).cumsum() % 2 == rng.integers(2)
        members[:] = np.packbits(inside, bitorder="little")
    codes = rng.integers(256, size=(2, 3000), dtype=np.uint8)
    many = forest(Bins(codes[:1], codes[1]))
    assert_allclose(many, slow_apply(forest, Bins(codes[:1], codes[1])), atol=1e-12)
    assert_array_equal(forest(Bins(codes[:1, :9].copy(), codes[1, :9])), many[:9])
