"""Collapse the fold models of a repair by offsets into one short rate table.

Their stages only add to the raw prediction, and they are averaged on the link's scale.
So the whole repair is a base, plus one offset for each bin of each column.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from skmc._binning._coding import Coding, RangeCoding
from skmc._boosting._repair import Repair
from skmc._boosting._stages import Line, PastOnly, Round
from skmc.auditors._offsets import GroupOffsets

# A numeric column is cut into this many round ranges, which ``_simplified`` then joins.
N_FINE_RANGES = 32
# A difference is dropped if its squared z-score is below this.
_LEAST_DIFFERENCE = 0.5
_FACTOR_DIGITS = 4
_CERTAIN = 1e100


def collapsed(repair: Repair) -> Repair:
    """Return the repair as one chain: a ``Line`` of slope 1, and one ``Round``.

    Each column's offsets have a mean of 0 over the rows of the fit, but for rounding.
    A value that ``fit`` never saw has the offset 0, which is thus the average.
    """
    if not repair.chains[0]:
        return repair
    codings, link = repair.features.codings, repair.start.objective.link_name
    base, offsets, hessians = _summed_stages(repair)
    corrections: list[Any] = []
    for output, (own, own_hessians) in enumerate(zip(offsets, hessians, strict=True)):
        table = np.zeros_like(own)
        for column, coding in enumerate(codings):
            n_bins = len(coding.shares)
            values = _simplified(own[column], own_hessians[column], coding)
            if np.ptp(values) == 0:
                base[output] += values[0]
                continue
            base[output] += (mean := values @ coding.shares)
            table[column, :n_bins] = values - mean
        table = table if link == "identity" else _rounded(table)
        kept = np.flatnonzero(table.any(axis=1)).astype(np.int64)
        corrections.append(GroupOffsets.of(kept, table[kept], own_hessians[kept]))
    no_edges = [np.empty(0) for _ in corrections]
    chain: list[Any] = [Line(1.0, base), Round(link, no_edges, corrections, 1.0)]
    return replace(repair, chains=[chain])


def with_total_in_base(repair: Repair) -> Repair:
    """Return a collapsed repair with its ``total_factor`` moved into its base."""
    chain: list[Any] = repair.chains[0]
    line = Line(1.0, chain[0].intercepts + np.log(repair.total_factor))
    return replace(repair, chains=[[line, *chain[1:]]], total_factor=1.0)


def _summed_stages(repair: Repair) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the chains' mean intercepts and offsets, and the Hessians behind these.

    The intercepts have shape (n_outputs, 1), and the others (n_outputs, n_columns,
    256). All are on the link's scale.
    """
    base = np.zeros((len(repair.source.constant), 1))
    offsets, hessians = np.zeros((2, len(base), len(repair.features.codings), 256))
    stage: Any
    for stage in (stage for chain in repair.chains for stage in chain):
        if isinstance(stage, Line):
            base += stage.intercepts
            continue
        applies = np.ones(256)
        if isinstance(stage, PastOnly):  # which reads its column of time alone
            applies[stage.later_bin], stage = 0, stage.stage
        for output, correction in enumerate(stage.corrections):
            at = output, correction.columns
            offsets[at] += stage.unit * correction.offsets * applies
            if isinstance(correction, GroupOffsets):
                own = correction.hessians / stage.unit**2
                hessians[at] = np.maximum(hessians[at], own)
            else:  # the offsets of ids, which have passed a test of their own
                hessians[at] = _CERTAIN
    return base / len(repair.chains), offsets / len(repair.chains), hessians


def _simplified(
    offsets: np.ndarray, hessians: np.ndarray, coding: Coding
) -> np.ndarray:
    """Return a column's offsets without the differences that are too small to list.

    The result has a value for each of the coding's bins.
    """
    values = offsets[: len(coding.shares)].copy()
    hessians = hessians[: len(values)] + 1e-9 * hessians.max() + 1e-300
    seen = coding.shares > 0  # all but the bin of later times, which keeps its 0
    if isinstance(coding, RangeCoding):
        ranges = np.flatnonzero(seen[: coding.n_values])
        values[ranges] = joined_ranges(values[ranges], hessians[ranges])
    mean = np.average(values[seen], weights=hessians[seen])
    if hessians[seen] @ (values[seen] - mean) ** 2 < _LEAST_DIFFERENCE:
        values[seen] = mean
    return values


def joined_ranges(values: np.ndarray, hessians: np.ndarray) -> np.ndarray:
    """Give neighbouring ranges their weighted mean value, if they hardly differ.

    This is the clustering of Ward (1963), between neighbours. Joining a and b costs the
    squared z-score (a − b)² / (1/H_a + 1/H_b), and the cheapest pair goes first. Values
    that rise or fall still do so afterwards.
    """
    starts = np.flatnonzero(np.diff(values, prepend=np.nan))
    while len(starts):
        weights = np.add.reduceat(hessians, starts)
        means = np.add.reduceat(hessians * values, starts) / weights
        costs = np.diff(means) ** 2 / (1 / weights[1:] + 1 / weights[:-1])
        if costs.min(initial=np.inf) >= _LEAST_DIFFERENCE:
            return np.repeat(means, np.diff(starts, append=len(values)))
        starts = np.delete(starts, costs.argmin() + 1)
    return values


def _rounded(offsets: np.ndarray) -> np.ndarray:
    """Move offsets so that their factors have few digits, and print exactly."""
    distinct, where = np.unique(offsets, return_inverse=True)
    factors = [float(f"{each:.{_FACTOR_DIGITS}g}") for each in np.exp(distinct)]
    return np.log(factors)[where].reshape(offsets.shape)
