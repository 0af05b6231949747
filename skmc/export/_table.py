"""A repair as a table of its steps, from which a reader can recompute it."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._coding import CategoryCoding, Coding, RangeCoding
from skmc._binning._encoder import imputed_bins
from skmc._binning._ids import IdCoding
from skmc._boosting._monotone import STRETCH_UNIT, Curve, TiltedRound
from skmc._boosting._repair import Repair
from skmc._boosting._stages import Line, PastOnly
from skmc._segments import Condition, Segment
from skmc.auditors._boosted_trees import BoostedTrees
from skmc.auditors._patches import Patches
from skmc.export._deployed import Deployed, may_be_unknown
from skmc.losses._links import LINKS

Row = dict[str, Any]
_COLUMNS = (
    "chain step kind class condition score_from score_to offset factor slope value"
)
_NO_EDGES = np.empty(0)


def write_table(deployed: Deployed) -> pd.DataFrame:
    """Return the table of ``to_table``. Refuse a repair made of boosted trees."""
    if any(isinstance(each, BoostedTrees) for each in deployed.corrections()):
        raise ValueError(
            "A repair with auditors='trees' has no table that anyone could read. Fit "
            "with auditors='segments' or 'linear', or with 'offsets' for a rate table. "
            "Or use explain, to_sql or to_onnx."
        )
    repair = deployed.repair
    writer = _StageWriter(repair)
    rows = [row | {"step": 0} for row in _initial_rows(deployed)]
    for chain, stages in enumerate(repair.chains, 1):
        for step, stage in enumerate(stages, 1):
            rows += [row | {"chain": chain, "step": step} for row in writer.rows(stage)]
    last = len(repair.chains[0]) + 1
    rows += [row | {"step": last} for row in _final_rows(repair)]
    if repair.chains[0]:
        rows += _column_rows(repair.features.codings, deployed.refuses_unknown)
    table = pd.DataFrame(rows, columns=_COLUMNS.split())
    numbers = dict.fromkeys(_COLUMNS.split()[5:], float)
    table = table.astype({"chain": "Int64", "step": "Int64"} | numbers)
    if writer.link.name != "identity":
        is_offset = table.kind == "offset"
        table.loc[is_offset, "factor"] = np.exp(table.offset[is_offset])
    table = table.fillna({"condition": "all rows"})
    return table if writer.link.name == "softmax" else table.drop(columns="class")


def output_classes(repair: Repair) -> list[Any]:
    """Return the class label of each output, or [None] if there is only one output."""
    is_softmax = repair.start.objective.link_name == "softmax"
    return np.asarray(repair.source.classes).tolist() if is_softmax else [None]


def _initial_rows(deployed: Deployed) -> Iterator[Row]:
    """Yield the table rows that turn the score into the first raw prediction.

    They cover a constant score, logits, rank maps, clipping and the link function.
    """
    repair, classes = deployed.repair, output_classes(deployed.repair)
    start, link = repair.start, repair.start.objective.link
    if not deployed.score_names:
        for label, value in zip(classes, repair.source.constant, strict=True):
            yield {"kind": "constant", "class": label, "value": value}
    if repair.source.are_logits:
        yield {"kind": "softmax" if len(deployed.score_names) > 1 else "expit"}
    if repair.source.is_of_first:
        yield {"kind": "line", "slope": -1, "offset": 1}
    for label, to_mean in zip(classes, start.rank_maps, strict=False):
        for score, outcome in zip(to_mean.scores, to_mean.outcomes, strict=True):
            yield {
                "kind": "rank",
                "class": label,
                "score_from": score,
                "value": outcome,
            }
    if link.name == "log":
        yield from _limits(start.clip_by, np.inf)
    yield from _limits(start.objective.low, start.objective.high)
    if repair.chains[0]:
        yield from _limits(link.low + start.clip_by, link.high - start.clip_by)
        yield {"kind": f"{link.name} link"}


def _final_rows(repair: Repair) -> Iterator[Row]:
    """Yield the table rows after the chains: average, round, scale and clip."""
    objective = repair.start.objective
    if repair.chains[0]:
        yield {"kind": "mean of chains"}
        yield from _limits(objective.low, objective.high)
    if objective.rounds:
        yield {"kind": "round"}
    if repair.total_factor != 1:
        yield {"kind": "total", "factor": repair.total_factor}
    if repair.has_postprocessing:
        yield from _limits(objective.low, objective.high)


def _limits(low: float, high: float) -> Iterator[Row]:
    """Yield a table row that clips the prediction, unless both limits are infinite."""
    if low > -np.inf or high < np.inf:
        yield {"kind": "limits"} | _range_cells(low, high)


def _range_cells(low: float, high: float) -> Row:
    """Return the cells ``score_from`` and ``score_to``, omitting an infinite end."""
    ends = {"score_from": low, "score_to": high}
    return {name: end for name, end in ends.items() if np.isfinite(end)}


def _column_rows(codings: list[Coding], refuses_unknown: bool) -> Iterator[Row]:
    """Yield the table rows that list rare categories, ids' bands, and imputations."""
    for coding in codings:
        for category in getattr(coding, "pooled", ()):
            named = "is any other" if category is None else f"= {category}"
            yield {"kind": "rare level", "condition": f"{coding.name} {named}"}
        if isinstance(coding, IdCoding):
            for each, band in zip(coding.categories, coding.bins, strict=True):
                condition = f"{coding.name} = {each}"
                yield {"kind": "band", "condition": condition, "value": band}
    if refuses_unknown:
        return
    for coding in filter(may_be_unknown, codings):
        for code, share in zip(*imputed_bins(coding), strict=True):
            condition = describe_bins(coding, code, code + 1)
            yield {"kind": "stand-in", "condition": condition, "value": share}


def describe_bins(coding: Coding, start: int, stop: int) -> str:
    """Return the condition for a column's bins [start, stop), such as "age < 30".

    Numeric ranges use the bin edges, so they also cover values that fit never saw.
    """
    if isinstance(coding, CategoryCoding) or start == coding.n_values:
        return coding.describe(start, stop)
    assert isinstance(coding, RangeCoding)
    if stop >= coding.n_values:
        end = f"≥ {coding.show_edge(start)}" if start else "is not missing"
        return f"{coding.name} {end}"
    below = f"{coding.name} < {coding.show_edge(stop)}"
    return f"{coding.show_edge(start)} ≤ {below}" if start else below


class _StageWriter:
    """Converts the boosting stages of a repair into rows of the exported table."""

    def __init__(self, repair: Repair) -> None:
        self.codings, self.classes = repair.features.codings, output_classes(repair)
        self.link = repair.start.objective.link

    def rows(self, stage: Any) -> Iterator[Row]:
        """Yield the table rows of one stage, as dicts from column name to cell."""
        if isinstance(stage, PastOnly):
            later = stage.later_bin
            condition = describe_bins(self.codings[stage.column], later, later + 1)
            yield {"kind": "skip", "condition": condition}
            yield from self.rows(stage.stage)
        elif isinstance(stage, Line):
            for label, (offset,) in zip(self.classes, stage.intercepts, strict=True):
                yield {
                    "kind": "line",
                    "class": label,
                    "slope": stage.slope,
                    "offset": offset,
                }
        elif isinstance(stage, Curve):
            yield from self._curve(stage)
        elif isinstance(stage, TiltedRound):
            yield {"kind": "centre", "value": stage.centre}
            for row in self._correction(stage.stretch, _NO_EDGES, STRETCH_UNIT):
                yield row | {
                    "kind": "stretch",
                    "slope": np.exp(row["offset"]),
                    "offset": None,
                }
            yield from self._correction(stage.offset, _NO_EDGES, stage.unit)
        else:
            outputs = zip(
                self.classes, stage.corrections, stage.score_edges, strict=True
            )
            for label, correction, edges in outputs:
                for row in self._correction(correction, edges, stage.unit):
                    yield row | {"class": label}

    def _curve(self, curve: Curve) -> Iterator[Row]:
        """Yield a "line" row for each piece of a piecewise linear curve."""
        anchors = np.append(curve.knots[0], curve.knots)
        offsets = curve(anchors, _NO_EDGES) - curve.slopes * anchors
        for at, (slope, offset) in enumerate(zip(curve.slopes, offsets, strict=True)):
            scores = self._score_cells(curve.knots, at, at + 1)
            yield {"kind": "line", "slope": slope, "offset": offset} | scores

    def _correction(
        self, correction: Any, edges: np.ndarray, unit: float
    ) -> Iterator[Row]:
        """Yield the table rows of a ``Patches`` or ``Effects``, times ``unit``.

        ``edges`` are the bin edges of the score, on the scale of the link.
        """
        if isinstance(correction, Patches):
            for segment, offset in sorted(correction.merged().items(), key=_by_depth):
                yield {"kind": "offset", "offset": unit * offset} | self._segment_cells(
                    segment, edges
                )
            return
        for kind, name, effects in (
            ("offset", "offset", correction.offsets),
            ("trend", "slope", correction.slopes),
        ):
            for column, values in zip(correction.columns, effects, strict=True):
                for condition, value in self._runs(column, values):
                    where = self._segment_cells(Segment((condition,)), edges)
                    yield {"kind": kind, name: unit * value} | where
        for at, value in enumerate(correction.score_values):
            yield {"kind": "trend score", "value": value} | self._score_cells(
                edges, at, at + 1
            )

    def _runs(
        self, column: int, values: np.ndarray
    ) -> Iterator[tuple[Condition, float]]:
        """Yield (condition, value) for the bins of a column whose value is not zero.

        Adjacent numeric bins with equal values are merged into one condition.
        """
        coding = self.codings[column]
        n_ordered = coding.n_values if isinstance(coding, RangeCoding) else 0
        bins = range(len(coding.shares))
        for (value, _), run in itertools.groupby(
            bins, lambda code: (values[code], -1 if code < n_ordered else code)
        ):
            if value:
                codes = [*run]
                yield Condition(column, codes[0], codes[-1] + 1), value

    def _segment_cells(self, segment: Segment, edges: np.ndarray) -> Row:
        """Return the cells that say where a segment applies: condition and scores."""
        words = [
            describe_bins(self.codings[at], *ends) for at, *ends in segment.conditions
        ]
        condition = {"condition": " and ".join(words) or "all rows"}
        return condition | self._score_cells(edges, *segment.scores)

    def _score_cells(self, edges: np.ndarray, start: int, stop: int) -> Row:
        """Return ``score_from`` and ``score_to`` for the score bins [start, stop).

        ``edges`` are on the scale of the link, and the cells on that of the prediction.
        """
        link = LINKS["logit"] if self.link.name == "softmax" else self.link
        ends = [-np.inf, *link.to_mean(edges), np.inf]
        return _range_cells(ends[start], ends[min(stop, len(edges) + 1)])


def _by_depth(patch: tuple[Segment, float]) -> tuple[Any, ...]:
    """Return the key that sorts (segment, offset) pairs, simplest segment first."""
    return patch[0].depth, patch[0].columns, patch[0]
