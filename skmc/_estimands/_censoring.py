"""Turn a censored outcome into one number a row, whose mean is the risk by a horizon.

Time is cut into periods, and rows are censored only between two of them. For a row
that starts period k, let Qₖ be its modelled risk from then on, and Gₖ its chance of
not having been censored. Let Vₖ be 1 if the period brings the event, 0 if it brings a
competing one, and else Qₖ₊₁. Over the periods that the row starts::

    y* = Q₀ + Σ (Vₖ − Qₖ) / Gₖ

This is the doubly robust transformation of Rubin and van der Laan (2007): its mean is
right if the model of censoring is, or if that of the events is. Both read the columns
and the score. Without censoring, y* is the outcome itself.

That needs some rows of every kind to reach the horizon. In a group whose follow-up ends
earlier, y* only extrapolates the model of the events, so it is marked as unknown.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from skmc._binning._counts import count_numbers, quantile_starts
from skmc._dataset._follow_up import FollowUp
from skmc._estimands._hazards import AtRisk, Hazards, fit_hazards, pairs_of

_N_CUTS = 48
_N_ERAS = 4
_N_SCORE_RANGES = 8
_CHUNK = 4096
# With fewer than this share of its rows left, a group's follow-up counts as ended.
LEAST_FOLLOWED = 0.05
# The chance that a group which is followed like the other rows is marked as unknown.
_LEVEL = 0.001
# The factor on the weight of an unknown outcome in an audit. It leaves the row no say
# beside known outcomes. Unlike 0, it keeps the row's own segments in the report.
UNKNOWN_WEIGHT = 1e-8


class PseudoObservations(NamedTuple):
    """Each row's pseudo-observation y*, and what censoring does to its noise."""

    y: np.ndarray
    inflation: np.ndarray  # the factor by which censoring multiplies the variance
    reach: np.ndarray  # the factor by which it multiplies the size of a jump in y*
    is_unknown: np.ndarray  # whether the row is in a group whose follow-up ends early
    follow_up: np.ndarray  # a group's sum is negative if too few reach the horizon


class _Ends(NamedTuple):
    """The period in which each row's follow-up ends, and the reason.

    No flag is set for a row that reaches the horizon without an event.
    """

    period: np.ndarray
    is_event: np.ndarray
    is_competing: np.ndarray
    is_censored: np.ndarray

    @property
    def is_followed(self) -> np.ndarray:
        """Whether each row reaches the horizon without an event."""
        return ~(self.is_event | self.is_competing | self.is_censored)


def pseudo_observations(
    follow_up: FollowUp,
    event: int,
    horizon: float,
    groups: Sequence[np.ndarray],
    score: np.ndarray,
    is_risk: bool,
    weight: np.ndarray,
) -> PseudoObservations | None:
    """Compute a pseudo-observation for each row, whose mean is the risk by ``horizon``.

    Return None if no row is censored before the horizon. The models of the events and
    of censoring read ``groups``, which holds each column's codes, and ``score``.
    ``is_risk`` tells whether the score is a probability, and not only a rank.
    """
    if not follow_up.is_censored(horizon).any():
        return None
    weight = weight * weight.sum() / (weight @ weight)
    ends, n_periods = _find_ends(follow_up, event, horizon, weight)
    columns = [*groups, _quantile_bins(score, weight, _N_SCORE_RANGES)[0]]
    is_unknown = _in_unfollowed_group(ends, n_periods, columns, weight)
    start = np.ones(len(weight))
    if is_risk:
        start = -np.log1p(-score.clip(1e-4, 1 - 1e-4))
    y = follow_up.has_event(event, horizon).astype(float)
    inflation, reach = np.ones((2, len(y)))
    # Each part has its own models, so that the unknown rows do not bend the others'.
    for part in is_unknown, ~is_unknown:
        if ends.is_censored[part].any():
            y[part], inflation[part], reach[part] = _impute(
                *_find_ends(follow_up.take(part), event, horizon, weight[part]),
                [column[part] for column in columns],
                start[part],
                weight[part],
            )
    # So large a variance that a segment of such rows can show no gap.
    inflation[is_unknown] = 1 / UNKNOWN_WEIGHT
    shortfall = ends.is_followed - LEAST_FOLLOWED * ends.is_censored
    return PseudoObservations(y, inflation, reach, is_unknown, shortfall)


def _in_unfollowed_group(
    ends: _Ends, n_periods: int, columns: list[np.ndarray], weight: np.ndarray
) -> np.ndarray:
    """Mark the rows of the groups whose follow-up ends before the horizon.

    The groups are those of each column, and of pairs of the columns that bear most on
    censoring. A pair is judged on the rows that no single column has marked.
    """
    at_risk = AtRisk(ends.period + ends.is_censored, ends.is_censored, weight)
    main = fit_hazards(at_risk, n_periods - 1, columns, np.ones(len(weight)))
    is_marked = np.zeros(len(weight), bool)
    # The strongest first: once a new site is marked, a group that is mostly in that
    # site is judged by its other rows.
    order = dict.fromkeys([*main.columns, *range(len(columns))])
    for groups in [columns[at] for at in order] + pairs_of(columns, main.columns):
        is_marked |= _is_unfollowed(ends, n_periods, groups, ~is_marked)[groups]
    return is_marked


def _is_unfollowed(
    ends: _Ends, n_periods: int, groups: np.ndarray, is_counted: np.ndarray
) -> np.ndarray:
    """Tell for each group whether its follow-up ends early, from the counted rows.

    Three things must hold. Under 5% of its rows without an event reach the horizon.
    That is significantly fewer than in the other rows, by a binomial test. And it is
    censoring that removed them, not events: the chance of staying uncensored is under
    5% by Kaplan and Meier (1958), with half a row added to each number at risk.
    """
    n_groups = int(groups.max()) + 1
    followed, censored = (
        np.bincount(groups[each & is_counted], minlength=n_groups)
        for each in (ends.is_followed, ends.is_censored)
    )
    free = followed + censored
    of_others = (followed.sum() - followed) / (free.sum() - free + 1)
    is_short = followed < LEAST_FOLLOWED * censored
    is_short &= bdtr(followed, free, of_others) < _LEVEL
    if not is_short.any():
        return is_short
    cells = groups.astype(np.intp) * n_periods + ends.period
    leaving, lost = (
        np.bincount(cells[each], minlength=n_groups * n_periods).reshape(n_groups, -1)
        for each in (is_counted, is_counted & ends.is_censored)
    )
    staying = leaving.sum(axis=1, keepdims=True) - leaving.cumsum(axis=1) + 0.5
    return is_short & ((staying / (staying + lost)).prod(axis=1) < LEAST_FOLLOWED)


def _impute(
    ends: _Ends,
    n_periods: int,
    columns: list[np.ndarray],
    start: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    """Fit the models of events and censoring, and return the result of ``_transform``.

    ``start`` is each row's relative risk of the event, before the columns are read.
    """
    ones = np.ones(len(weight))
    of_event, of_competing = (
        fit_hazards(AtRisk(ends.period + 1, has, weight), n_periods, columns, risk)
        for has, risk in ((ends.is_event, start), (ends.is_competing, ones))
    )
    at_risk = AtRisk(ends.period + ends.is_censored, ends.is_censored, weight)
    of_censoring = _fit_censoring(at_risk, n_periods - 1, columns)
    parts = [
        _transform(
            _Ends(*(each[rows] for each in ends)),
            of_event.of(rows),
            of_competing.of(rows),
            np.vstack([era.of(rows) for era in of_censoring]),
        )
        for rows in (slice(at, at + _CHUNK) for at in range(0, len(weight), _CHUNK))
    ]
    return np.hstack(parts)


def _quantile_bins(
    values: np.ndarray, weight: np.ndarray, n_ranges: int
) -> tuple[np.ndarray, np.ndarray]:
    """Bin values by weighted quantiles. Return each value's bin and each bin's mean."""
    counts = count_numbers(values, weight)
    n_values = len(counts.values)
    starts = np.arange(n_values)
    if n_values > n_ranges:
        starts = quantile_starts(counts.weights, n_ranges)
    lows = counts.values[starts]
    ranges = np.searchsorted(lows, values, "right") - 1
    above = np.bincount(ranges, weight * (values - lows[ranges]))
    return ranges, lows + above / np.bincount(ranges, weight)


def _find_ends(
    follow_up: FollowUp, event: int, horizon: float, weight: np.ndarray
) -> tuple[_Ends, int]:
    """Cut time into periods; return how each row ends, and the number of periods.

    Censoring times are binned by quantiles, and each bin's mean is a cut between two
    periods. An event exactly at a cut comes before the censoring.
    """
    is_censored = follow_up.is_censored(horizon)
    is_event = follow_up.has_event(event, horizon)
    is_competing = (follow_up.event > 0) & (follow_up.time <= horizon) & ~is_event
    censored_period, cuts = _quantile_bins(
        follow_up.time[is_censored], weight[is_censored], _N_CUTS
    )
    period = np.searchsorted(cuts, follow_up.time)
    period[is_censored] = censored_period
    return _Ends(period, is_event, is_competing, is_censored), len(cuts) + 1


def _fit_censoring(
    rows: AtRisk, n_cuts: int, columns: list[np.ndarray]
) -> list[Hazards]:
    """Fit the hazard of censoring, and return one model for each era of time.

    An era is a run of periods. Factors for columns and for pairs of columns are fitted
    over all of time, and then adjusted in each era, since a group that entered the
    study late is censored early.
    """
    main = fit_hazards(rows, n_cuts, columns, np.ones(len(rows.weight)))
    pairs = pairs_of(columns, main.columns)
    risk = fit_hazards(rows, n_cuts, pairs, main.risk).risk
    edges = np.unique(np.linspace(0, n_cuts, _N_ERAS + 1).astype(int))
    return [
        fit_hazards(rows.between(start, stop), stop - start, columns, risk)
        for start, stop in pairwise(edges.tolist())
    ]


def _transform(
    ends: _Ends, event: np.ndarray, competing: np.ndarray, censoring: np.ndarray
) -> np.ndarray:
    """Compute the pseudo-observations y* from the fitted hazards.

    ``event`` and ``competing`` are hazards of shape (n_periods, n_rows); ``censoring``
    has one period fewer. Return y*, ``inflation`` and ``reach`` (see
    ``PseudoObservations``), stacked with shape (3, n_rows).

    With Sₖ the chance of no event before period k, y* has the variance Σ Sₖ·var(Vₖ)/Gₖ.
    """
    excess = np.maximum(event + competing, 0.999) / 0.999
    event, stays = event / excess, 1 - (event + competing) / excess
    risks = np.zeros((len(event) + 1, event.shape[1]))
    for k in reversed(range(len(event))):
        risks[k] = event[k] + stays[k] * risks[k + 1]
    risk, later = risks[:-1], risks[1:]
    inverse = 1 / np.maximum(
        _cumulative_products(1 - censoring.clip(0, 1)), LEAST_FOLLOWED
    )

    period = np.arange(len(event))[:, None]
    has_ended = (period == ends.period) & (ends.is_event | ends.is_competing)
    increments = (np.where(has_ended, ends.is_event, later) - risk) * inverse
    y = risk[0] + increments.sum(axis=0, where=period <= ends.period)

    variance = np.maximum(event + stays * later**2 - risk**2, 0) + 1e-30
    variance *= _cumulative_products(stays[:-1])
    plain, inflated, reached = ((variance * inverse**n).sum(axis=0) for n in range(3))
    return np.array([y, inflated / plain, reached / inflated])


def _cumulative_products(chances: np.ndarray) -> np.ndarray:
    """Return cumulative products along the first axis, after a first row of ones."""
    return np.vstack([np.ones(chances.shape[1]), chances.cumprod(axis=0)])
