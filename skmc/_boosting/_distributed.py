"""Boost on more rows than one machine holds, by deciding from the sums of all rows.

The workers keep their rows binned. In each pass they add up histograms of the
residuals, and one place picks the splits. A sample in memory sets the global line, the
score's bins and the scale of the noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from skmc._boosting._ensemble import Ensemble
from skmc._boosting._loop import Stage
from skmc._boosting._repair import run_chain
from skmc._boosting._shards import KeyedRows
from skmc._boosting._stages import Round, bins_by_output
from skmc._boosting._start import Start
from skmc._frames._partitions import Partitions
from skmc.auditors._protocol import Bins, Family
from skmc.auditors._summed_trees import N_PASSES_FOR_A_TREE, Sapling, TreePipeline
from skmc.losses._objective import Objective

# Temporary arrays must stay under 128 kB. Dask's workers return larger ones to the
# system, and getting that memory back takes longer than the sums.
_BLOCK_ROWS = 16_000
_MAX_TREES = 300  # of one round
# A round ends after this many trees without a gain. The more trees have helped, the
# likelier there are interactions that take a while to find.
_MIN_PATIENCE, _MAX_PATIENCE = 3 * N_PASSES_FOR_A_TREE, 6 * N_PASSES_FOR_A_TREE
# Until they are added to the kept predictions, new trees are applied in every pass.
_MAX_PENDING_TREES = 16


@dataclass(frozen=True)
class _Block:
    """Binned rows that all train, or are all held out, with their raw predictions."""

    is_held_out: bool
    bins: list[Bins]  # for each output; they share the columns
    y: np.ndarray
    weight: np.ndarray
    raw: np.ndarray

    def __sizeof__(self) -> int:
        # A cluster asks, to know what it must spill to disk.
        scores = (each.score for each in self.bins)
        arrays = self.bins[0].columns, self.y, self.weight, self.raw, *scores
        return sum(array.nbytes for array in arrays)

    def plus(self, trees: Round) -> "_Block":
        """Return the block with trees added, which read the score as it was binned."""
        pairs = zip(trees.corrections, self.bins, strict=True)
        change = np.array([correct(bins) for correct, bins in pairs])
        return replace(self, raw=self.raw + trees.unit * change)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Return the values in the smallest dtype that holds them exactly."""
    for dtype in np.uint8, np.float32:
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = values.astype(dtype)
        if (narrow == values).all():
            return narrow
    return values


def _to_blocks(
    start: Start,
    stages: list[Stage],
    edges: list[np.ndarray],
    held_out: int,
    shard: KeyedRows,
) -> list[_Block]:
    """Predict a shard's rows by these stages, and bin the predictions at ``edges``."""
    blocks = []
    for is_held_out in False, True:
        chosen = np.flatnonzero((shard.tenths == held_out) == is_held_out)
        for first in range(0, len(chosen), _BLOCK_ROWS):
            rows = shard.rows.at(chosen[first : first + _BLOCK_ROWS])
            raw = run_chain(start.raw(start.mean(rows.scores)), rows.codes, stages)
            bins = bins_by_output(start.objective.link_name, edges, raw, rows.codes)
            y, weight = _narrowed(rows.y), _narrowed(rows.weight)
            blocks.append(_Block(is_held_out, bins, y, weight, raw))
    return blocks


def _with_trees(trees: Round, blocks: list[_Block]) -> list[_Block]:
    return [block.plus(trees) for block in blocks]


def _one_pass(
    objective: Objective,
    pending: Round,
    growing: list[list[Sapling]],
    factors: tuple[float, float],
    blocks: list[_Block],
) -> list[Any]:
    """Return a shard's held-out loss and weight, and each growing tree's histograms.

    ``factors`` put the residuals and the Hessians on the auditors' scale.
    """
    loss = held_out_weight = 0.0
    sums = [[each.empty_histograms() for each in saplings] for saplings in growing]
    buffer = np.empty(_BLOCK_ROWS, complex)
    for block in blocks:
        y, weight = block.y.astype(float), block.weight.astype(float)
        mean = objective.predict(block.plus(pending).raw)
        if block.is_held_out:
            loss += (objective.row_losses(y, mean) * weight).sum()
            held_out_weight += weight.sum()
            continue
        residuals, hessians = objective.newton(y, mean)
        pairs = buffer[: len(weight)]
        for output, bins in enumerate(block.bins):
            np.multiply(residuals[output], weight, out=pairs.real)
            np.multiply(hessians[output], weight, out=pairs.imag)
            for sapling, histograms in zip(growing[output], sums[output], strict=True):
                sapling.add_rows(histograms, bins, pairs)
    for histograms in chain.from_iterable(sums):
        histograms.real *= factors[0]
        histograms.imag *= factors[1]
    return [loss, held_out_weight, sums]


class SummedEnsemble(Ensemble):
    """One model, whose rounds are trees that are grown on all the shards.

    Its one fold holds the sample. ``held_out`` is the tenth of all rows that tests each
    tree, and ``unit_weight`` is what a sample weight of 1 weighs in the fold.
    """

    shards: Partitions  # of ``KeyedRows``
    start: Start
    held_out: int
    unit_weight: float

    def add_round(
        self,
        family: Family,
        readable: Sequence[int],
        reads_score: bool,
        least_gain: float,
    ) -> tuple[float, float]:
        """Try a round of trees, whatever the family, until the held-out loss stalls."""
        (fold,), scale = self.folds, self.scale
        layouts = self._layouts(readable, reads_score)
        edges = [each.score.edges if each.score else np.empty(0) for each in layouts]
        pipelines = [
            TreePipeline(each, int(self.rng.integers(2**31))) for each in layouts
        ]
        unit = self.unit_weight / scale.dispersion
        factors = unit * scale.unit, unit * scale.unit**2

        def trees(first: int, stop: int) -> Round:
            corrections: list[Any] = [p.correction(first, stop) for p in pipelines]
            return Round(self.objective.link_name, edges, corrections, scale.unit)

        prepare = partial(_to_blocks, self.start, [*fold.stages], edges, self.held_out)
        blocks, n_added = self.shards.map(prepare).persist(), 0
        losses: dict[int, float] = {}  # by the number of trees
        n_trees = last_gain = 0
        n_earlier = sum(stage.cost for stage in fold.stages)
        patience = min(_MIN_PATIENCE + n_earlier, _MAX_PATIENCE)
        while n_trees < min(last_gain + patience, _MAX_TREES):
            n_trees = len(pipelines[0].finished)
            if n_trees - n_added >= _MAX_PENDING_TREES:
                add = partial(_with_trees, trees(n_added, n_trees))
                blocks, n_added = blocks.map(add).persist(), n_trees
            growing = [each.growing for each in pipelines]
            pending = trees(n_added, n_trees)
            losses[n_trees], weight, histograms = blocks.sum(
                partial(_one_pass, self.objective, pending, growing, factors)
            )
            for pipeline, own in zip(pipelines, histograms, strict=True):
                pipeline.step(own)
            if (losses[last_gain] - losses[n_trees]) * unit > 1:
                last_gain = n_trees
                patience = min(patience + 1, _MAX_PATIENCE)
            self.on_step()

        best = min(losses, key=losses.__getitem__)
        if not (losses[0] - losses[best]) * unit > least_gain:
            return losses[0] / weight, losses[0] / weight
        fold.stages.append(trees(0, best))
        fold.raw = fold.stages[-1](fold.raw, fold.codes)
        self._update_scale()
        return losses[0] / weight, losses[best] / weight
