"""Validate a loaded repair, since compiled kernels check no shapes or indices."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skmc._binning._coding import MAX_BINS, Coding, RangeCoding
from skmc._binning._embeddings import MAX_POINTS
from skmc._binning._ids import IdCoding
from skmc._binning._neighbours import Neighbours
from skmc._boosting._conformal import Conformal
from skmc._boosting._monotone import Curve, TiltedRound
from skmc._boosting._repair import Repair
from skmc._boosting._stages import Line, PastOnly, Round
from skmc.auditors._boosted_trees import BoostedTrees
from skmc.auditors._linear import Effects
from skmc.auditors._offsets import GroupOffsets
from skmc.auditors._patches import Patches
from skmc.auditors._protocol import Bins
from skmc.auditors._tree_kernels import MAX_LEAVES
from skmc.losses._links import LINKS


def require(holds: Any, what: str) -> None:
    """Raise a ValueError saying that ``what`` is not valid, unless ``holds``."""
    if not holds:
        raise ValueError(f"{what} is not valid")


def check_clocks(clocks: Iterable[Any]) -> None:
    """Check what a loaded model says of its columns' time zones."""
    require(all(each in ("utc", "naive", "zoned") for each in clocks), "a time zone")


def check_array(
    array: np.ndarray,
    what: str,
    dtype: type,
    shape: tuple[Any, ...],
    low: float = -1e200,
    high: float = 1e200,
) -> None:
    """Check an array's dtype, shape and range. None in ``shape`` is any length."""
    require(array.dtype == dtype and array.ndim == len(shape), f"the type of {what}")
    require(
        all(n in (None, size) for n, size in zip(shape, array.shape, strict=True)),
        f"the shape of {what}",
    )
    require(((array >= low) & (array <= high)).all(), f"a value of {what}")


def check_edges(edges: np.ndarray, what: str) -> None:
    """Check that bin edges are a sorted float64 vector, shorter than ``MAX_BINS``."""
    check_array(edges, what, np.float64, (None,), -np.inf, np.inf)
    require(len(edges) < MAX_BINS and (edges[1:] >= edges[:-1]).all(), what)


def check_repair(repair: Repair, n_features: int) -> None:
    """Raise a ValueError unless a loaded repair's parts are valid and consistent."""
    start = repair.start
    features = repair.features
    source = repair.source
    classes = source.classes
    objective = start.objective
    require(
        classes is None
        or (classes.ndim == 1 and len(set(classes.tolist())) == len(classes) > 1),
        "the list of classes",
    )
    n_outputs = 1 if classes is None or len(classes) == 2 else len(classes)
    links = (
        LINKS.keys() - {"softmax"}
        if classes is None
        else {"logit" if n_outputs == 1 else "softmax"}
    )
    require(objective.link_name in links and objective.low < objective.high, "the loss")
    require(
        0 <= start.clip_by < (0.5 if objective.link.high == 1 else np.inf), "the clip"
    )
    require(start.clip_by > 0 or objective.link_name == "identity", "the clip")
    require(0 < repair.total_factor < np.inf, "the last factor")
    require(len(start.rank_maps) in (0, n_outputs), "the number of rank maps")
    for rank_map in start.rank_maps:
        check_array(
            rank_map.scores, "a rank map", np.float64, (max(rank_map.scores.size, 1),)
        )
        check_array(
            rank_map.outcomes,
            "a rank map",
            np.float64,
            rank_map.scores.shape,
            objective.link.low,
            objective.link.high,
        )
    check_array(source.constant, "the constant", np.float64, (n_outputs,))
    require(
        len(source.positions)
        in (0, n_outputs, n_outputs if classes is None else len(classes)),
        "the score",
    )
    require(
        all(0 <= p < n_features for p in source.positions + features.positions),
        "a column's position",
    )
    require(
        len(features.positions) == len(features.codings) == len(features.clocks),
        "the list of columns",
    )
    check_clocks(features.clocks)
    for coding in features.codings:
        check_coding(coding)
    for position, neighbours in features.embeddings.items():
        _check_neighbours(neighbours, n_outputs)
        n_columns = len(neighbours.column_outputs())
        own = [i for i, at in enumerate(features.positions) if at == position]
        require(own and own == [*range(own[0], own[0] + n_columns)], "an embedding")
    require(
        len({len(chain) for chain in repair.chains}) == 1, "the list of fold models"
    )
    for stage in (stage for chain in repair.chains for stage in chain):
        _check_stage(stage, objective.link_name, n_outputs, len(features.codings))
    if repair.is_rate_table:
        kinds = [[type(stage) for stage in chain[:2]] for chain in repair.chains]
        require(kinds == [[Line, Round]], "the rate table")


def _check_neighbours(neighbours: Any, n_outputs: int) -> None:
    """Check the shapes and values of what a loaded repair keeps of an embedding."""
    what = "an embedding"
    require(isinstance(neighbours, Neighbours), what)
    projection = neighbours.projection
    check_array(neighbours.references, what, np.int16, (None, None), -2047, 2047)
    n_references, n_components = neighbours.references.shape
    require(2 <= n_references <= MAX_POINTS and 0 < projection.scale < 1e200, what)
    check_array(projection.mean, what, np.float64, (None,))
    n_numbers = len(projection.mean)
    check_array(projection.axes, what, np.float32, (n_numbers, n_components), -2, 2)
    check_array(neighbours.sums, what, np.float64, (n_references, 2, n_outputs))
    check_array(neighbours.slopes, what, np.float64, (n_numbers, n_outputs))


def check_intervals(lower: Repair, upper: Any, conformal: Any, n_features: int) -> None:
    """Check the upper repair and the conformal step of a loaded interval model."""
    require(isinstance(upper, Repair) and upper.source.classes is None, "the upper end")
    check_repair(upper, n_features)
    require(upper.source.positions == lower.source.positions, "the upper end")
    require(isinstance(conformal, Conformal), "the conformal step")
    is_valid = conformal.widening >= -1 and 0 < conformal.least_width < 1e200
    require(is_valid, "the conformal step")


def check_coding(coding: Coding) -> None:
    """Check a loaded column coding: its bins' shares, and its edges or categories."""
    what = f"the coding of {coding.name!r}"
    check_array(coding.shares, what, np.float64, (None,), 0, 1)
    require(
        coding.n_values <= MAX_BINS and len(coding.shares) - coding.n_values in (0, 1),
        what,
    )
    require(abs(coding.shares.sum() - 1) < 1e-6, what)
    if isinstance(coding, IdCoding):
        shape = (len(coding.categories),)
        check_array(coding.bins, what, np.uint8, shape, 0, coding.n_values - 1)
    if isinstance(coding, RangeCoding):
        check_edges(coding.edges, what)
        require(
            len(coding.edges) == max(coding.n_values - 1, 0)
            and coding.kind in ("number", "date", "duration"),
            what,
        )
    else:
        require(
            all(
                isinstance(category, str | int | float | None)
                for category in coding.categories + coding.pooled
            ),
            what,
        )


def _check_stage(stage: Any, link_name: str, n_outputs: int, n_columns: int) -> None:
    """Check the shapes and values in one stage of a loaded repair."""
    if isinstance(stage, PastOnly):
        require(0 <= stage.column < n_columns and 0 < stage.later_bin < 255, "a stage")
        stage = stage.stage
    if isinstance(stage, Line):
        require(0 <= stage.slope < 1e200, "a slope")
        check_array(stage.intercepts, "the intercepts", np.float64, (n_outputs, 1))
        return
    if isinstance(stage, Curve):
        check_edges(stage.knots, "a curve")
        check_array(
            stage.slopes, "a curve", np.float64, (len(stage.knots) + 1,), 0, 1e200
        )
        require(n_outputs == 1 and abs(stage.intercept) < 1e200, "a curve")
        return
    if isinstance(stage, TiltedRound):
        is_finite = abs(stage.centre) < 1e200 and 0 < stage.unit < 1e200
        require(n_outputs == 1 and is_finite, "a stage")
        for correction in stage.offset, stage.stretch:
            _check_correction(correction, n_columns, 1)
        return
    require(
        isinstance(stage, Round)
        and stage.link_name == link_name
        and 0 < stage.unit < 1e200,
        "a stage",
    )
    require(len(stage.score_edges) == len(stage.corrections) == n_outputs, "a round")
    for edges, correction in zip(stage.score_edges, stage.corrections, strict=True):
        check_edges(edges, "the score's bins")
        _check_correction(correction, n_columns, len(edges) + 1)


def _check_correction(correction: Any, n_columns: int, n_score_bins: int) -> None:
    """Check a loaded correction with the function for its type in ``CORRECTIONS``."""
    require(type(correction) in CORRECTIONS, "a correction")
    CORRECTIONS[type(correction)](correction, n_columns, n_score_bins)


def _check_trees(trees: BoostedTrees, n_columns: int, n_score_bins: int) -> None:
    """Check the shapes and index ranges in the arrays of loaded boosted trees."""
    check_array(trees.values, "the leaves", np.float64, (None, MAX_LEAVES))
    splits = len(trees.values), MAX_LEAVES - 1
    require(len(trees.values) % 2 == 0, "the number of trees")
    check_array(trees.parents, "the splits", np.uint8, splits, 0, MAX_LEAVES - 1)
    check_array(trees.columns, "the splits' columns", np.int32, splits, -1, n_columns)
    check_array(trees.members, "the splits' bins", np.uint8, (*splits, 32), 0, 255)


def _check_effects(effects: Effects, n_columns: int, n_score_bins: int) -> None:
    """Check the column indices and lookup tables of a loaded linear correction."""
    check_array(
        effects.columns, "the effects' columns", np.int64, (None,), 0, n_columns - 1
    )
    for table in (effects.offsets, effects.slopes):
        check_array(table, "the effects", np.float64, (len(effects.columns), 256))
    check_array(
        effects.score_values,
        "the score's values",
        np.float64,
        (n_score_bins if effects.score_values.size else 0,),
    )


def _check_patches(patches: Patches, n_columns: int, n_score_bins: int) -> None:
    """Check the segments and offsets of loaded patches, and try them on one row."""
    check_array(patches.offsets, "the offsets", np.float64, (len(patches.segments),))
    for segment in patches.segments:
        numbers = segment.to_numbers()
        require(all(type(n) is int and n >= 0 for n in numbers), "a segment")
        ranges = [segment.scores, *(each[1:] for each in segment.conditions)]
        require(all(start < stop <= 256 for start, stop in ranges), "a segment's range")
        require(all(c < n_columns for c in segment.columns), "a segment's column")
    patches(Bins(np.zeros((n_columns, 1), np.uint8), np.zeros(1, np.uint8)))


CORRECTIONS: dict[Any, Any] = {
    BoostedTrees: _check_trees,
    Effects: _check_effects,
    GroupOffsets: _check_effects,
    Patches: _check_patches,
}
