"""Rank segments, and fold those that only repeat another's finding."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import pandas as pd

from skmc.metrics._judge import VIOLATED
from skmc.metrics._measure import Segment
from skmc.metrics._sample import Rows, Sample

# Rows in both segments, as a share of the rows in either, that make them the same.
_SAME = 0.8
# One-column groups keep their own names unless they all but coincide.
_SAME_GROUP = 0.95
# What is left of a fault, in standard errors, below which another explains it.
_EXPLAINED = 3.5
_N_FINDINGS = 15
_MAX_COMPARED = 2000


def fold(
    sample: Sample, segments: Sequence[Segment], table: pd.DataFrame, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the distinct findings and the folded ones, strongest evidence first."""
    facts = {name: table[name].to_numpy() for name in table.columns}
    order = np.argsort(facts["_log_p"].round(7), kind="stable")
    folded_into = _fold_into_parents(segments, facts)
    waiting = [index for index in order.tolist() if index not in folded_into]
    folded_into |= _fold_into_stronger(
        sample, segments, facts, waiting[:_MAX_COMPARED], level
    )
    same_as = np.full(len(table), None)
    for index, head in folded_into.items():
        while head in folded_into:
            head = folded_into[head]
        same_as[index] = facts["segment"][head]
    public = table.loc[
        order, [name for name in table.columns if not name.startswith("_")]
    ]
    is_folded = pd.notna(same_as[order])
    folded = public[is_folded].assign(same_as=same_as[order][is_folded])
    return public[~is_folded].reset_index(drop=True), folded.reset_index(drop=True)


def _may_fold(facts: dict[str, np.ndarray], index: int, head: int) -> bool:
    return facts["status"][index] != VIOLATED or facts["status"][head] == VIOLATED


def _fold_into_parents(
    segments: Sequence[Segment], facts: dict[str, np.ndarray]
) -> dict[int, int]:
    """Fold an intersection that is most of a simpler segment into that one."""
    index_of = {segment: index for index, segment in enumerate(segments)}
    n, folded_into = facts["n"].tolist(), {}
    for index, segment in enumerate(segments):
        if len(segment) > 1:
            parents = (
                index_of[segment[:i] + segment[i + 1 :]] for i in range(len(segment))
            )
            parent = min(parents, key=n.__getitem__)
            if n[index] >= _SAME * n[parent] and _may_fold(facts, index, parent):
                folded_into[index] = parent
    return folded_into


def _fold_into_stronger(
    sample: Sample,
    segments: Sequence[Segment],
    facts: dict[str, np.ndarray],
    waiting: list[int],
    level: float,
) -> dict[int, int]:
    """Go down the ranking, and compare each segment with the findings above it."""
    heads: list[int] = []
    folded_into: dict[int, int] = {}
    significant = facts["p_value"] < level
    while waiting and (len(heads) < _N_FINDINGS or significant[waiting[0]]):
        is_full = len(heads) == _N_FINDINGS
        size = 500 if is_full else 16 + min(2 * len(folded_into), 100)
        batch, waiting = waiting[:size], waiting[size:]
        rivals = heads + ([] if is_full else batch)
        chosen = [segments[i] for i in batch], [segments[i] for i in rivals]
        for index, counts in zip(
            batch, sample.rows.sum(partial(_overlaps, *chosen)), strict=True
        ):
            shared = dict(zip(rivals, counts, strict=True))
            repeats = (
                h
                for h in heads
                if _repeats(segments, facts, significant, index, h, shared[h])
            )
            if (head := next(repeats, None)) is not None:
                folded_into[index] = head
            elif len(heads) < _N_FINDINGS:
                heads.append(index)
    return folded_into


def _repeats(
    segments: Sequence[Segment],
    facts: dict[str, np.ndarray],
    significant: np.ndarray,
    index: int,
    head: int,
    shared: int,
) -> bool:
    if not shared or not _may_fold(facts, index, head):
        return False
    n, fault = facts["n"], facts["_fault"]
    likeness = shared / (n[index] + n[head] - shared)
    if len(segments[index]) < 2:
        return likeness >= _SAME_GROUP and len(segments[head]) == 1
    if likeness >= _SAME:
        return True
    # A crossing is two faults, and a part of it may show either one.
    same_side = fault[index] * fault[head] > 0
    of_head = abs(fault[head] if same_side else facts["_other_fault"][head])
    alike = facts["_output"][index] == facts["_output"][head] and (
        same_side or of_head > _EXPLAINED * facts["_sd"][head]
    )
    left = abs(fault[index]) - of_head * shared / n[head]
    explained = significant[index] and alike and left < _EXPLAINED * facts["_sd"][index]
    return bool(explained and facts["violation"][index] < facts["violation"].max())


def _overlaps(first: list[Segment], second: list[Segment], rows: Rows) -> np.ndarray:
    """Count the rows that each of the first segments shares with each of the second."""

    def pack(mask: np.ndarray) -> np.ndarray:
        return np.packbits(np.pad(mask, (0, -len(mask) % 64))).view(np.uint64)

    groups = {group for segment in first + second for group in segment}
    bits = {(column, code): pack(rows.codes[column] == code) for column, code in groups}
    everyone = pack(np.ones(len(rows.weight), bool))

    def members(segment: Segment) -> np.ndarray:
        return reduce(np.bitwise_and, (bits[group] for group in segment), everyone)

    others = np.array([members(segment) for segment in second])
    return np.array(
        [np.bitwise_count(others & members(s)).sum(axis=1, dtype=int) for s in first]
    )
