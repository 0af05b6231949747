"""Proportional hazards in discrete time, with a factor for each group that needs one.

A row's hazard in period k is base[k] · risk. The base is that of Breslow (1972). The
risk is a product of ratios of observed to expected events, one for each column, which
are fitted in turn and shrunk towards 1 as by Clayton and Kaldor (1987).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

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
    # Each is the index of a column, and a factor on the risk for each of its groups.
    factors: list[tuple[int, np.ndarray]]

    @property
    def columns(self) -> list[int]:
        """The indices of the columns with factors; from a fit, the strongest first."""
        return [at for at, _ in self.factors]

    def risk(self, columns: Sequence[np.ndarray], start: np.ndarray) -> np.ndarray:
        """Return each row's relative risk. A group that the fit never saw gets 1."""
        risk = start.copy()
        for at, factors in self.factors:
            risk *= np.append(factors, 1).take(columns[at], mode="clip")
        return risk


@dataclass(frozen=True)
class GroupSums:
    """Sums whose last axis is the group. ``+`` pads those that lack the last groups."""

    values: np.ndarray

    def __add__(self, other: "GroupSums") -> "GroupSums":
        short, long = sorted([self.values, other.values], key=lambda a: a.shape[-1])
        total = long.astype(float)
        total[..., : short.shape[-1]] += short
        return GroupSums(total)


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
        exposure = _exposure(rows, base)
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
    base = _baseline_hazard(rows, risk, n_periods)
    return Hazards(base, [(at, factors[at]) for at in strongest])


def sum_for_refit(
    model: Hazards, rows: AtRisk, columns: Sequence[np.ndarray], start: np.ndarray
) -> list[Any]:
    """Return the sums that ``refit_hazards`` reads. They add up over partitions.

    They are the events and the risk set of each period, and then for each column its
    groups' observed and expected events.
    """
    risk = model.risk(columns, start)
    terms = rows.weight * rows.has_event, _exposure(rows, model.base) * risk
    return [
        _events_and_risk_sets(rows, risk, len(model.base)),
        *(GroupSums(np.array([np.bincount(c, t) for t in terms])) for c in columns),
    ]


def refit_hazards(
    model: Hazards,
    sums: list[Any],
    sample: AtRisk,
    columns: Sequence[np.ndarray],
    start: np.ndarray,
) -> Hazards:
    """Correct a model by the sums of all rows, without visiting those rows again.

    These are the sweeps of ``fit_hazards``. A new factor changes the expected events of
    the other columns' groups, and the sample only tells by what ratio. So the sample
    sets how fast repeated calls converge, and all rows set where they end.
    """
    (events, risk_sets), *by_column = sums
    old_risk = model.risk(columns, start)
    old_sets = _events_and_risk_sets(sample, old_risk, len(events))[1]
    old_expected = _exposure(sample, model.base) * old_risk
    risk = old_risk.copy()
    factors: dict[int, np.ndarray] = {}

    def baseline() -> np.ndarray:
        new_sets = _events_and_risk_sets(sample, risk, len(events))[1]
        return events / (risk_sets * _ratio(new_sets, old_sets) + 1e-300)

    for _ in range(_N_SWEEPS if model.base.any() else 0):
        exposure = _exposure(sample, baseline())
        for at, groups in enumerate(columns):
            if at in factors:
                risk /= factors.pop(at)[groups]
            observed, expected = by_column[at].values
            new, old = (
                np.bincount(groups, each, len(observed))
                for each in (exposure * risk, old_expected)
            )
            ratios = _shrunk_ratios(observed, expected * _ratio(new, old))
            if ratios is not None:
                # Rows that the sample lacks may be corrected by two columns at once,
                # so their groups take half a step.
                factors[at] = np.where(old > 0, ratios, np.sqrt(ratios))
                risk *= factors[at][groups]
    return Hazards(baseline(), [*model.factors, *factors.items()])


def _ratio(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Return new / old, or 1 where old is 0."""
    return np.divide(new, old, out=np.ones(len(old)), where=old > 0)


def _exposure(rows: AtRisk, base: np.ndarray) -> np.ndarray:
    """Return each row's weight times the baseline hazard of its periods at risk."""
    return rows.weight * np.append(0, base.cumsum())[rows.n_periods]


def _events_and_risk_sets(rows: AtRisk, risk: np.ndarray, n_periods: int) -> np.ndarray:
    """Return each period's events, and the summed risk of the rows that start it."""
    events, leaving = (
        np.bincount(rows.n_periods, rows.weight * each, n_periods + 1)[1:]
        for each in (rows.has_event, risk)
    )
    return np.array([events, leaving[::-1].cumsum()[::-1]])


def _baseline_hazard(rows: AtRisk, risk: np.ndarray, n_periods: int) -> np.ndarray:
    """Return Breslow's baseline hazard of each period, given the relative risks."""
    events, risk_sets = _events_and_risk_sets(rows, risk, n_periods)
    return events / (risk_sets + 1e-300)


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


class Pair(NamedTuple):
    """The indices of two columns that interact, and their numbers of groups."""

    first: int
    second: int
    n_first: int
    n_second: int

    def codes(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Number the combinations of groups. Those of unseen groups share one code."""
        a, b = columns[self.first].astype(np.intp), columns[self.second]
        is_seen = (a < self.n_first) & (b < self.n_second)
        return np.where(is_seen, a * self.n_second + b, self.n_first * self.n_second)


def pairs_of(columns: Sequence[np.ndarray], strongest: list[int]) -> list[Pair]:
    """Return each pair of the first few ``strongest`` columns.

    Pairs with too many combinations of groups are left out.
    """
    pairs = (
        Pair(a, b, int(columns[a].max()) + 1, int(columns[b].max()) + 1)
        for a, b in combinations(strongest[:_N_PAIRED], 2)
    )
    return [pair for pair in pairs if pair.codes(columns).max() < _MAX_CELLS]


def with_pairs(columns: Sequence[np.ndarray], pairs: list[Pair]) -> list[np.ndarray]:
    """Return the columns' codes, followed by those of the pairs."""
    return [*columns, *(pair.codes(columns) for pair in pairs)]
