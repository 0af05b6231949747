"""Grow trees from histograms that were added up over many shards of rows.

Each pass over the rows is costly, and a tree needs one pass for each level. So several
trees grow at once, each one level behind the last, and every pass finishes one. A
tree's early splits come from older residuals, but its values from the current ones.
"""

from typing import NamedTuple

import numpy as np

from skmc._utils._jit import kernel
from skmc.auditors._boosted_trees import BoostedTrees, TreeColumns
from skmc.auditors._protocol import Bins, Layout
from skmc.auditors._tree_kernels import MAX_LEAVES, TreeSettings, best_split

# How many leaves a tree may split in each of its passes.
_SPLITS_BY_PASS = 1, 2, 4, 4, 4
N_PASSES_FOR_A_TREE = len(_SPLITS_BY_PASS)
_SETTINGS = TreeSettings(
    rate=0.55, l2=10.0, min_hessian=0.3, category_smoothing=5.0, category_penalty=0.35
)
# Splits that gain little lead to interactions, so all are made. But the steps are long,
# so a leaf whose residual has the z-score z moves by only z² / (z² + this) of its step.
_HALF_STEP_AT = 20.0


class Sapling(NamedTuple):
    """A tree that is still growing. Its leaves' values are their numbers."""

    tree: BoostedTrees  # and a blank one, since trees are applied in pairs
    drawn: np.ndarray  # the columns that it may read

    @property
    def n_leaves(self) -> int:
        return 1 + int((self.tree.columns[0] >= 0).sum())

    def empty_histograms(self) -> np.ndarray:
        """Return zeros by leaf, drawn column and bin, for ``add_rows``."""
        # With 256 bins, all columns would compete for the same lines of the cache.
        return np.zeros((self.n_leaves, len(self.drawn), 257), complex)

    def add_rows(self, histograms: np.ndarray, bins: Bins, pairs: np.ndarray) -> None:
        """Add each row's residual + Hessian·i to the histograms."""
        leaves = self.tree(bins).astype(np.uint8)
        add_by_leaf(*bins, leaves, self.drawn, pairs, histograms)


class TreePipeline:
    """The trees that are growing for one output, and those that are finished."""

    def __init__(self, layout: Layout, seed: int) -> None:
        self.columns, self.rng = TreeColumns.of(layout), np.random.default_rng(seed)
        self.growing = [self._new_sapling()]  # the youngest first
        self.finished: list[BoostedTrees] = []

    def _new_sapling(self) -> Sapling:
        tree = BoostedTrees.blank(2)
        tree.values[0] = range(MAX_LEAVES)
        return Sapling(tree, self.columns.draw(self.rng, 1)[0])

    def step(self, histograms: list[np.ndarray]) -> None:
        """Grow each tree by one level, from its histograms. Finish the oldest."""
        grown = [
            self._grow(*each)
            for each in zip(self.growing, histograms, _SPLITS_BY_PASS, strict=False)
        ]
        self.growing = [self._new_sapling(), *(sapling for sapling, _ in grown)]
        if len(grown) == N_PASSES_FOR_A_TREE:
            tree, totals = self.growing.pop().tree, grown[-1][1]
            step = totals.real / (totals.imag + _SETTINGS.l2)
            z_squared = step * totals.real
            share = z_squared / (z_squared + _HALF_STEP_AT)
            tree.values[0] = _SETTINGS.rate * share * step
            self.finished.append(tree)

    def _grow(
        self, sapling: Sapling, histograms: np.ndarray, n_splits: int
    ) -> tuple[Sapling, np.ndarray]:
        """Split the leaves that gain most. Return the tree, and its leaves' sums."""
        drawn, n_leaves = sapling.drawn, sapling.n_leaves
        tree = BoostedTrees(*(each.copy() for each in sapling.tree.arrays))
        totals = np.zeros(MAX_LEAVES, complex)
        totals[:n_leaves] = histograms[:, 0].sum(axis=1)
        members, scratch = np.zeros((n_leaves, 32), np.uint8), np.empty(256, np.uint8)
        found = [
            best_split(own, drawn, *self.columns[1:], total, _SETTINGS, bits, scratch)
            for own, total, bits in zip(histograms, totals, members, strict=False)
        ]
        order = np.argsort([-gain for gain, _, _ in found], kind="stable")
        for child, leaf in enumerate(order[:n_splits], start=n_leaves):
            _, slot, moved = found[leaf]
            if slot < 0:
                break
            tree.parents[0, child - 1], tree.columns[0, child - 1] = leaf, drawn[slot]
            tree.members[0, child - 1] = members[leaf]
            totals[child], totals[leaf] = moved, totals[leaf] - moved
        return Sapling(tree, drawn), totals

    def correction(self, start: int, stop: int) -> BoostedTrees:
        """Return the sum of the finished trees from ``start`` up to ``stop``."""
        trees = self.finished[start:stop]
        joined = BoostedTrees.blank(len(trees) + len(trees) % 2)
        for at, tree in enumerate(trees):
            for array, own in zip(joined.arrays, tree.arrays, strict=True):
                array[at] = own[0]
        return joined


@kernel
def add_by_leaf(
    codes: np.ndarray,
    score: np.ndarray,
    leaves: np.ndarray,
    drawn: np.ndarray,
    pairs: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add ``pairs`` to ``sums``, which is indexed by leaf, ``drawn`` column and bin.

    Column ``len(codes)`` is the score.
    """

    def bins_of(slot: int) -> np.ndarray:
        return score if drawn[slot] == len(codes) else codes[drawn[slot]]

    # Four columns at a time keep the processor busy while each sum is in flight.
    n_in_fours = len(drawn) // 4 * 4
    for slot in range(0, n_in_fours, 4):
        a, b = bins_of(slot), bins_of(slot + 1)
        c, d = bins_of(slot + 2), bins_of(slot + 3)
        for row in range(len(pairs)):
            leaf, pair = leaves[row], pairs[row]
            sums[leaf, slot, a[row]] += pair
            sums[leaf, slot + 1, b[row]] += pair
            sums[leaf, slot + 2, c[row]] += pair
            sums[leaf, slot + 3, d[row]] += pair
    for slot in range(n_in_fours, len(drawn)):
        a = bins_of(slot)
        for row in range(len(pairs)):
            sums[leaves[row], slot, a[row]] += pairs[row]
