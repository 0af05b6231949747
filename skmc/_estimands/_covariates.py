"""Choose the columns of X that the models of events and of censoring read.

Any column that was known at time 0 may drive censoring, whether or not it is audited.
But a column that was filled in later, such as an exit date or a cause of death, tells
the models how the row ended, and they then correct for nothing. No test can prove when
a column was filled in, so this looks for the marks that such columns leave.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from skmc._binning._coding import group_coding
from skmc._binning._counts import count_values
from skmc._dataset._follow_up import FollowUp
from skmc._dataset._identifiers import looks_like_ids
from skmc._dataset._partition import Partition
from skmc._dataset._subgroups import MAX_AUTO_CATEGORIES
from skmc._frames._columns import Column, NumericColumn

_N_RANGES = 8
# Of the columns that nobody named, the models read at most so many.
_MAX_UNNAMED = 20
# A group "has none" of some endings if it has under this share of those expected, and
# enough were expected.
_NEXT_TO_NONE = 0.01
_MIN_EXPECTED = 10
_MAX_PARTIAL_CORRELATION = 0.8
_ROWS_FOR_CORRELATIONS = 2000


class Covariates(NamedTuple):
    """The columns of X that the models of events and of censoring read."""

    # By position: what cuts a column into groups, or None if it is a named one.
    coders: dict[int, Callable[[Any], np.ndarray] | None]

    def codes(
        self,
        partition: Partition,
        rows: np.ndarray | slice,
        named: dict[int, np.ndarray],
    ) -> list[np.ndarray]:
        """Return each column's group codes. See ``choose_covariates`` for the rest."""
        if not len(partition.y):
            return [np.empty(0, np.int16) for _ in self.coders]
        return [
            named[at]
            if coder is None
            else coder(partition.table.column(at))[rows].astype(np.int16)
            for at, coder in self.coders.items()
        ]


def choose_covariates(
    partition: Partition,
    rows: np.ndarray | slice,
    named: dict[int, np.ndarray],
    horizon: float,
) -> Covariates:
    """Choose the columns that the models of censoring should read.

    ``rows`` selects rows of the partition. ``named`` maps the position of each audited
    column, or feature, to its codes in those rows. The other columns of X are added,
    unless they hold ids, weights, clusters or the score, or reveal the event. A column
    that is the event, or reveals the time, is left out even if it is named.
    """
    follow_up = partition.follow_up.take(rows)
    endings = _Endings(follow_up, horizon)
    table = partition.table
    codes: dict[int, np.ndarray] = {}
    coders = {}
    numbers: dict[int, np.ndarray] = {}
    # An entry date may fix when a row is censored, but not when it has its event.
    timed = np.flatnonzero(endings.has_event)
    timed = timed[:: max(len(timed) // _ROWS_FOR_CORRELATIONS, 1)]
    for position in dict.fromkeys([*named, *table.default_positions()]):
        column = table.column(position)
        if column is None:
            continue
        if isinstance(column, NumericColumn):
            numbers[position] = column.values[rows][timed]
        groups = named.get(position)
        if groups is None:
            if (coder := _fit_coder(partition, position, column, rows)) is None:
                continue
            coders[position], groups = coder, coder(column)[rows].astype(np.int16)
            if endings.reveals_event(groups):
                continue
        if not (endings.is_event(groups) or endings.reveals_time(groups)):
            codes[position] = groups
    # The column may have been cut off at the horizon, so also try the events up to it.
    time = follow_up.time[timed]
    for chosen in time < np.inf, time <= horizon:
        own = {position: values[chosen] for position, values in numbers.items()}
        for position in _sums_with_time(own, time[chosen]):
            codes.pop(position, None)
    unnamed = [position for position in codes if position not in named]
    if len(unnamed) > _MAX_UNNAMED:
        unnamed.sort(key=lambda position: endings.p_value(codes[position]))
        for position in unnamed[_MAX_UNNAMED:]:
            del codes[position]
    return Covariates({position: coders.get(position) for position in codes})


def _fit_coder(
    partition: Partition, position: int, column: Column, rows: np.ndarray | slice
) -> Callable[[Any], np.ndarray] | None:
    """Return a function that cuts a column into the given rows' categories or ranges.

    Return None if it holds ids, or repeats another argument.
    """
    table = partition.table
    arguments = [partition.y, partition.time, partition.sample_weight, partition.groups]
    for values in [*arguments, *partition.given_scores]:
        if values is not None and table.holds(position, values):
            return None
    counts = count_values(column, partition.weight)
    name = table.label(position)
    if looks_like_ids(counts, table.n_rows):
        return None
    if isinstance(column, NumericColumn) and len(counts) > 2 * _N_RANGES:
        values = column.values[rows]
        ordered = np.sort(values[~np.isnan(values)])
        edges = ordered[np.arange(1, _N_RANGES) * len(ordered) // _N_RANGES]
        return partial(_ranges, edges)
    return group_coding(name, counts, MAX_AUTO_CATEGORIES).encode


def _ranges(edges: np.ndarray, column: Column) -> np.ndarray:
    """Return each value's range. Missing values get one of their own."""
    if not isinstance(column, NumericColumn):  # a partition of nulls may have any dtype
        return np.full(len(column.codes), _N_RANGES)
    ranges = np.searchsorted(edges, column.values, "right")
    return np.where(np.isnan(column.values), _N_RANGES, ranges)


class _Endings:
    """Compares how the rows of each group ended with how those of all groups did."""

    def __init__(self, follow_up: FollowUp, horizon: float) -> None:
        time = follow_up.time
        self.has_event = follow_up.event > 0
        kinds = self.has_event, follow_up.is_censored(horizon)
        # Each is a pair: who was seen to end so, and how many such endings each row
        # was expected to have.
        self.ever = [(kind, _cumulative_hazard(time, kind)) for kind in kinds]
        self.early = []
        for kind in kinds:
            if kind.any():
                is_early = kind & (time <= np.quantile(time[kind], 0.25))
                self.early.append((is_early, _cumulative_hazard(time, is_early)))

    def is_event(self, groups: np.ndarray) -> bool:
        """Tell whether a column restates the event: each group has only events or none.

        ``groups`` holds each row's group in that column.
        """
        share = np.bincount(groups, self.has_event) / np.bincount(groups).clip(1)
        return not (share % 1).any()

    def reveals_event(self, groups: np.ndarray) -> bool:
        """Tell whether a column says who had an event, as a cause of death does.

        It does if a group has no events, or nothing but events, or if the groups
        explain over half of the variance of having one.
        """
        observed, expected = _by_group(groups, *self.ever[0])
        if (_has_none(observed, expected) & (expected >= _MIN_EXPECTED)).any():
            return True
        sizes, share = np.bincount(groups), self.has_event.mean()
        expected_free = sizes * (1 - share)
        has_only = _has_none(sizes - observed, expected_free)
        if (has_only & (expected_free >= _MIN_EXPECTED)).any():
            return True
        within = (observed * (sizes - observed) / np.maximum(sizes - 1, 1)).sum()
        return bool(within < 0.5 * (sizes[sizes > 1].sum() * share * (1 - share)))

    def reveals_time(self, groups: np.ndarray) -> bool:
        """Tell whether a column says who stayed long, as a count of visits does.

        It does if a group has none of the earliest quarter of the events, and none of
        the earliest quarter of the censorings.
        """
        if len(self.early) < 2:
            return False
        events, censorings = (_by_group(groups, *each) for each in self.early)
        is_enough = (events[1] >= _MIN_EXPECTED / 2) & (
            events[1] + censorings[1] >= _MIN_EXPECTED
        )
        return bool((_has_none(*events) & _has_none(*censorings) & is_enough).any())

    def p_value(self, groups: np.ndarray) -> float:
        """Return the smaller p-value of two log-rank tests: of events, and censoring.

        Each is Σ (O − E)²/E over the groups, as a χ² (Peto and Peto, 1972).
        """
        p_values = []
        for each in self.ever:
            observed, expected = _by_group(groups, *each)
            chi2 = ((observed - expected) ** 2 / np.maximum(expected, 0.5)).sum()
            p_values.append(chdtrc(max(np.count_nonzero(expected) - 1, 1), chi2))
        return float(min(p_values))


def _cumulative_hazard(time: np.ndarray, has_ended: np.ndarray) -> np.ndarray:
    """Return the Nelson–Aalen cumulative hazard of an ending, at each row's time."""
    _, rank, counts = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = counts[::-1].cumsum()[::-1]
    return (np.bincount(rank, has_ended) / at_risk).cumsum()[rank]


def _by_group(
    groups: np.ndarray, has_ended: np.ndarray, hazard: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's observed and expected number of endings."""
    return np.bincount(groups, has_ended), np.bincount(groups, hazard)


def _has_none(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Mark the groups that have next to none of the endings that were expected."""
    return observed <= _NEXT_TO_NONE * expected


def _sums_with_time(numbers: dict[int, np.ndarray], time: np.ndarray) -> list[int]:
    """Return the positions of the columns that are about another column plus the time.

    An exit date and an age at exit are such. Alone they may say little, but their
    partial correlation with the time, given the entry date or age, is near 1. A column
    that is correlated as strongly by itself is returned too.
    """
    if not numbers or len(time) < 3 * _MIN_EXPECTED:
        return []
    values = np.array([time, *numbers.values()])
    is_known = np.isfinite(values)
    values = np.where(is_known, values, 0)
    values /= np.abs(values).max(axis=1, keepdims=True) + 1e-300
    n_known = np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    values = (values - values.sum(axis=1, keepdims=True) / n_known) * is_known
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-300
    with_time = values[1:] @ values[0]
    found = []
    for position, column, own in zip(numbers, values[1:], with_time, strict=True):
        between = values[1:] @ column
        spread = np.sqrt(np.maximum((1 - between**2) * (1 - with_time**2), 1e-9))
        partial = (own - between * with_time) / spread
        # A flag for a site with long follow-up may be as correlated, but is no time.
        is_flag = len(np.unique(numbers[position])) <= 3
        if max(own, partial.max()) > _MAX_PARTIAL_CORRELATION and not is_flag:
            found.append(position)
    return found
