"""The "trees" family: sums of small boosted trees."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skmc._binning._coding import RangeCoding
from skmc._utils._threads import out_of_turn
from skmc._versions import Record
from skmc.auditors._protocol import Bins, Layout
from skmc.auditors._tree_kernels import (
    MAX_LEAVES,
    TreeSettings,
    apply_trees,
    grow_trees,
)

# Sizes are sums of Hessians: a row with balanced labels has 0.25.
_SETTINGS = TreeSettings(
    rate=0.17, l2=10.0, min_hessian=0.3, category_smoothing=5.0, category_penalty=0.35
)
_COLUMN_SHARE = 0.6
# Early steps are short, since a good model needs only a few trees.
_TREES_BY_STEP = (4, 4, 6, 8)


@dataclass(frozen=True, eq=False)
class BoostedTrees(Record, tag="forest", in_files=True):
    """A fitted sum of small trees, which maps binned rows to a correction.

    The first axis of each array is the tree. ``_tree_kernels`` describes the layout.
    """

    parents: np.ndarray  # the leaf that each split divides
    columns: np.ndarray  # the column that each split reads, or -1 if it is unused
    members: np.ndarray  # the bins that each split moves to its new leaf, as 256 bits
    values: np.ndarray  # of each leaf

    @classmethod
    def blank(cls, n_trees: int) -> "BoostedTrees":
        """Allocate trees with no splits and zero values, for ``grow_trees`` to fill."""
        splits = (n_trees, MAX_LEAVES - 1)
        return cls(
            np.zeros(splits, np.uint8),
            np.full(splits, -1, np.int32),
            np.zeros((*splits, 32), np.uint8),
            np.zeros((n_trees, MAX_LEAVES)),
        )

    @property
    def cost(self) -> int:
        return len(self.values)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The four arrays, in the order in which the kernels take them."""
        return self.parents, self.columns, self.members, self.values

    def __call__(self, bins: Bins) -> np.ndarray:
        with out_of_turn():
            return apply_trees(*bins, *self.arrays)

    def scaled(self, factor: float) -> "BoostedTrees":
        return replace(self, values=factor * self.values)

    def with_one_more_column(self, n_columns: int) -> "BoostedTrees":
        """Return the trees for bins that have a new column after the ``n_columns``.

        Splits name the score as the column after the last, so its number changes.
        """
        return replace(self, columns=self.columns + (self.columns == n_columns))


class Trees:
    """The auditor family of gradient-boosted trees.

    Each step adds a few small trees, each on a random subset of the columns.
    """

    name = "trees"
    max_steps = 100
    patience = 2
    is_single = False

    def search(self, bins: Bins, layout: Layout, seed: int) -> "_TreeSearch":
        return _TreeSearch(bins, layout, seed)


class TreeColumns(NamedTuple):
    """What the kernels need to know of the columns. The score is the last."""

    readable: np.ndarray
    n_bins: np.ndarray
    n_ordered: np.ndarray  # 0 for categories
    signs: np.ndarray

    @classmethod
    def of(cls, layout: Layout) -> "TreeColumns":
        codings, readable = list(layout.codings), list(layout.readable)
        if layout.score is not None:
            readable.append(len(codings))
            codings.append(layout.score)
        return cls(
            np.array(readable),
            np.array([len(coding.shares) for coding in codings]),
            np.array(
                [c.n_values if isinstance(c, RangeCoding) else 0 for c in codings]
            ),
            np.array([layout.signs.get(c, 0) for c in range(len(codings))]),
        )

    def draw(self, rng: np.random.Generator, n_trees: int) -> np.ndarray:
        """Draw about 60% of the readable columns for each tree: (n_trees, n_drawn)."""
        # The kernel reads four columns in the time of one.
        n_drawn = 4 * max(round(_COLUMN_SHARE * len(self.readable) / 4 + 0.01), 1)
        order = rng.random((n_trees, len(self.readable))).argsort(axis=1)
        return self.readable[order[:, :n_drawn]]


class _TreeSearch:
    """The state of boosting trees on fixed binned rows. Each step grows a few more."""

    def __init__(self, bins: Bins, layout: Layout, seed: int) -> None:
        self.bins, self.rng = bins, np.random.default_rng(seed)
        self.columns = TreeColumns.of(layout)
        self.steps: list[BoostedTrees] = []

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        pairs = np.empty(len(residual), complex)
        pairs.real, pairs.imag = residual, hessian
        n_trees = _TREES_BY_STEP[min(len(self.steps), len(_TREES_BY_STEP) - 1)]
        trees = BoostedTrees.blank(n_trees)
        draws = self.columns.draw(self.rng, n_trees)
        self.steps.append(trees)
        shape = self.columns[1:]
        with out_of_turn():
            return grow_trees(
                *self.bins, *shape, pairs, draws, _SETTINGS, *trees.arrays
            )

    def correction(self, n_steps: int) -> BoostedTrees:
        parts = zip(*(trees.arrays for trees in self.steps[:n_steps]), strict=True)
        return BoostedTrees(*map(np.concatenate, parts))
