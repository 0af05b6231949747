"""Translate the corrections of each auditor family into decision trees."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skmc._binning._coding import Coding, RangeCoding
from skmc._segments import Segment
from skmc.auditors._boosted_trees import BoostedTrees
from skmc.auditors._linear import Effects
from skmc.auditors._offsets import GroupOffsets
from skmc.auditors._patches import Patches
from skmc.export._language import (
    Forest,
    Language,
    Term,
    Tree,
    TreeSplit,
    lookup,
    staircase,
)


class CorrectionWriter:
    """Writes corrections as terms of a language, given the binned columns.

    ``bins`` has a term for each column. Unknown values must have been imputed already.
    """

    def __init__(
        self, language: Language, codings: Sequence[Coding], bins: list[Term]
    ) -> None:
        self.language, self.codings, self.bins = language, codings, bins
        # The missing bin is the last, but a tree may send it with the low bins. A
        # second coding, in which it is -1, makes that a threshold test too.
        recoded = {
            at: (bins[at] >= coding.n_values).choose(-1.0, bins[at])
            for at, coding in enumerate(codings)
            if isinstance(coding, RangeCoding) and len(coding.shares) > coding.n_values
        }
        kept = language.materialize([*recoded.values()])
        self.missing_first = dict(zip(recoded, kept, strict=True))

    def correct(self, corrections: list, score: Term, edges: np.ndarray) -> Term:
        """Return the values of corrections, as a term with a column for each chain.

        ``corrections`` has one for each chain, all of the same family. ``edges`` are
        the bin edges of ``score``.
        """
        first = corrections[0]
        if isinstance(first, GroupOffsets):  # one chain, which covers unknown values
            pairs = zip(first.columns, first.offsets, strict=True)
            forest = [lookup(self.bins[at], offsets) for at, offsets in pairs]
            return self.language.sum_forests([[forest or [0.0]]], score)[0]
        if isinstance(first, Effects):
            return self._effects(corrections, score, edges)
        write = self._trees if isinstance(first, BoostedTrees) else self._patches
        forests = [write(each, score, edges) for each in corrections]
        return self.language.sum_forests([forests], score)[0]

    def _effects(self, chains: list[Effects], score: Term, edges: np.ndarray) -> Term:
        """Write the "linear" family: offset(x) + slope(x) · the binned score."""

        def forest(columns: np.ndarray, effects: np.ndarray) -> Forest:
            return [
                lookup(self.bins[at], values[: len(self.codings[at].shares)])
                for at, values in zip(columns, effects, strict=True)
            ]

        forests = [[forest(each.columns, each.offsets) for each in chains]]
        if len(chains[0].score_values):
            forests.append([forest(each.columns, each.slopes) for each in chains])
            forests.append([[staircase(score, edges, c.score_values)] for c in chains])
            offset, slope, score_value = self.language.sum_forests(forests, score)
            return offset + slope * score_value
        return self.language.sum_forests(forests, score)[0]

    def _patches(self, patches: Patches, score: Term, edges: np.ndarray) -> Forest:
        """Write the "segments" family as a forest with a tree for each segment."""
        return [
            self._segment(segment, offset, score, edges)
            for segment, offset in patches.merged().items()
        ]

    def _segment(
        self, segment: Segment, offset: float, score: Term, edges: np.ndarray
    ) -> Tree:
        """Return a tree that gives ``offset`` inside a segment, and 0 outside."""
        tree = _restrict_to_bins(score, edges, *segment.scores, offset)
        for at, start, stop in segment.conditions:
            cuts = np.arange(1, len(self.codings[at].shares))
            if stop == start + 1:
                tree = TreeSplit(self.bins[at], "among", [start], tree, 0.0)
            else:
                tree = _restrict_to_bins(self.bins[at], cuts, start, stop, tree)
        return tree

    def _trees(self, trees: BoostedTrees, score: Term, edges: np.ndarray) -> Forest:
        """Convert the "trees" family from its arrays into ``TreeSplit`` nodes."""
        forest = []
        for parents, columns, members, values in zip(*trees.arrays, strict=True):
            # Split s moves some bins from leaf parents[s] to a new leaf s + 1. Going
            # through the splits backwards builds the tree from the bottom up.
            nodes: list[Tree] = values.tolist()
            for at in np.flatnonzero(columns >= 0)[::-1]:
                moved = np.unpackbits(members[at], bitorder="little").astype(bool)
                branches = nodes[at + 1], nodes[parents[at]]
                if columns[at] == len(self.bins):
                    node = _threshold_split(
                        score, edges, moved[: len(edges) + 1], *branches
                    )
                else:
                    node = self._column_split(columns[at], moved, *branches)
                assert node is not None  # the score has no missing values
                nodes[parents[at]] = node
            forest.append(nodes[0])
        return forest

    def _column_split(self, at: int, moved: np.ndarray, yes: Tree, no: Tree) -> Tree:
        """Return a split of column ``at`` that sends the bins ``moved`` to ``yes``.

        ``moved`` is a mask over the bins. The split is a threshold test if possible,
        and otherwise a test of membership in the smaller set of bins.
        """
        moved = moved[: len(self.codings[at].shares)]
        at_cut = partial(_threshold_split, yes=yes, no=no)
        node = at_cut(self.bins[at], np.arange(1, len(moved)), moved)
        if node is None and at in self.missing_first:
            cuts = np.arange(len(moved) - 1)
            node = at_cut(self.missing_first[at], cuts, np.roll(moved, 1))
        if node is not None:
            return node
        if moved.mean() > 0.5:
            moved, yes, no = ~moved, no, yes
        return TreeSplit(
            self.bins[at], "among", np.flatnonzero(moved).tolist(), yes, no
        )


def _threshold_split(
    term: Term, edges: np.ndarray, moved: np.ndarray, yes: Tree, no: Tree
) -> Tree | None:
    """Return a threshold split that sends the bins in the mask ``moved`` to ``yes``.

    Return None if no single edge separates the moved bins from the others, and just one
    branch if all bins go the same way.
    """
    first, second = (yes, no) if moved[0] else (no, yes)
    cuts = np.flatnonzero(np.diff(moved))
    if len(cuts) > 1:
        return None
    if len(cuts) == 0:
        return first
    return TreeSplit(term, "below", float(edges[cuts[0]]), first, second)


def _restrict_to_bins(
    term: Term, edges: np.ndarray, start: int, stop: int, tree: Tree
) -> Tree:
    """Return a tree that equals ``tree`` in bins [start, stop), and 0 elsewhere."""
    if stop <= len(edges):
        tree = TreeSplit(term, "below", float(edges[stop - 1]), tree, 0.0)
    if start > 0:
        tree = TreeSplit(term, "below", float(edges[start - 1]), 0.0, tree)
    return tree
