"""Proportional hazards in discrete time, with a factor for each group that needs one.

A row's hazard in period k is base[k] · risk. The base is that of Breslow (1972). The
risk is a product of ratios of observed to expected events, one for each column, which
are fitted in turn and shrunk towards 1 as by Clayton and Kaldor (1987).
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

_N_SWEEPS = 4
# The chance that a column which does not matter gets factors.
_LEVEL = 0.01
_N_PAIRED = 5
_MAX_CELLS = 400


class AtRisk(NamedTuple):
    """Survival data in discrete time: each row's periods at risk, event and weight.

    All rows are at risk from period 0 on. One independent row has a weight of 1.
    """

    n_periods: np.ndarray  # the number of periods in which each row is at risk
    has_event: np.ndarray  # whether the event happens in the last of these periods
    weight: np.ndarray

    def between(self, start: int, stop: int) -> "AtRisk":
        """Return the data for periods ``start`` to ``stop - 1``, renumbered from 0."""
        is_inside = (start < self.n_periods) & (self.n_periods <= stop)
        n_periods = self.n_periods.clip(start, stop) - start
        return AtRisk(n_periods, self.has_event & is_inside, self.weight)


class Hazards(NamedTuple):
    """A fitted proportional hazards model: hazard = base[period] · risk[row]."""

    base: np.ndarray  # the baseline hazard of each period
    risk: np.ndarray  # the relative risk of each row
    columns: list[int]  # indices of the columns with factors, the strongest first

    def of(self, rows: slice) -> np.ndarray:
        """Return the hazards of a slice of the rows, of shape (n_periods, n_rows)."""
        return np.outer(self.base, self.risk[rows])


def fit_hazards(
    rows: AtRisk, n_periods: int, columns: Sequence[np.ndarray], start: np.ndarray
) -> Hazards:
    """Fit a proportional hazards model, with a factor for each group of each column.

    ``columns`` holds each column's group codes, and ``start`` each row's initial
    relative risk. A column whose groups do not differ significantly gets no factors.
    """
    events = rows.weight * rows.has_event
    risk = start.copy()
    factors: dict[int, np.ndarray] = {}
    for _ in range(_N_SWEEPS if events.any() else 0):
        base = _baseline_hazard(rows, risk, n_periods)
        exposure = rows.weight * np.append(0, base.cumsum())[rows.n_periods]
        for at, groups in enumerate(columns):
            if at in factors:
                risk /= factors.pop(at)[groups]
            sums = np.bincount(groups, events), np.bincount(groups, exposure * risk)
            if (ratios := _shrunk_ratios(*sums)) is not None:
                factors[at] = ratios
                risk *= ratios[groups]
        if not factors:
            break
    strength = {at: np.log(each)[columns[at]].var() for at, each in factors.items()}
    strongest = sorted(strength, key=lambda at: -strength[at])
    return Hazards(_baseline_hazard(rows, risk, n_periods), risk, strongest)


def _baseline_hazard(rows: AtRisk, risk: np.ndarray, n_periods: int) -> np.ndarray:
    """Return Breslow's baseline hazard of each period, given the relative risks."""
    events, leaving = (
        np.bincount(rows.n_periods, rows.weight * each, n_periods + 1)[1:]
        for each in (rows.has_event, risk)
    )
    return events / (leaving[::-1].cumsum()[::-1] + 1e-300)


def _shrunk_ratios(observed: np.ndarray, expected: np.ndarray) -> np.ndarray | None:
    """Return each group's ratio of observed to expected events, shrunk towards 1.

    The ratio is (O + a)/(E + a), where 1/a is the variance of the true ratios, by the
    moments of Pearson's χ². Return None if the groups differ only by chance.
    """
    total = observed.sum()
    expected = expected * total / expected.sum()
    is_used = expected + observed > 0
    n_free = is_used.sum() - 1
    # Half an event keeps a tiny group with one event from deciding.
    chi2 = ((observed - expected) ** 2 / np.maximum(expected, 0.5))[is_used].sum()
    if n_free < 1 or chi2 < chdtri(n_free, _LEVEL):
        return None
    prior = max((total - expected @ expected / total) / (chi2 - n_free), 0.1)
    return (observed + prior) / (expected + prior)


def pairs_of(columns: Sequence[np.ndarray], strongest: list[int]) -> list[np.ndarray]:
    """Return interaction codes for each pair of the first few ``strongest`` columns.

    Pairs with too many combinations of groups are left out.
    """
    chosen = [columns[at].astype(np.intp) for at in strongest[:_N_PAIRED]]
    pairs = (a * (b.max() + 1) + b for a, b in combinations(chosen, 2))
    return [each for each in pairs if each.max() < _MAX_CELLS]
