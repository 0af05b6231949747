"""Turn a censored outcome into one number a row, whose mean is the risk by a horizon.

Time is cut into periods, and rows are censored only between two of them. For a row
that starts period k, let Qₖ be its modelled risk from then on, and Gₖ its chance of
not having been censored. Let Vₖ be 1 if the period brings the event, 0 if it brings a
competing one, and else Qₖ₊₁. Over the periods that the row starts::

    y* = Q₀ + Σ (Vₖ − Qₖ) / Gₖ

This is the doubly robust transformation of Rubin and van der Laan (2007): its mean is
right if the model of censoring is, or if that of the events is. Both read the columns
and the score. Without censoring, y* is the outcome itself.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skmc._binning._counts import count_numbers, quantile_starts
from skmc._dataset._follow_up import FollowUp
from skmc._estimands._hazards import AtRisk, Hazards, fit_hazards, pairs_of

_N_CUTS = 48
_N_ERAS = 4
_N_SCORE_RANGES = 8
_CHUNK = 4096
# With fewer than this share of its rows left, a group's follow-up counts as ended.
LEAST_FOLLOWED = 0.05


class PseudoObservations(NamedTuple):
    """Each row's pseudo-observation y*, and what censoring does to its noise."""

    y: np.ndarray
    inflation: np.ndarray  # the factor by which censoring multiplies the variance
    reach: np.ndarray  # the factor by which it multiplies the size of a jump in y*
    follow_up: np.ndarray  # a group's sum is negative if too few reach the horizon


class _Ends(NamedTuple):
    """The period in which each row's follow-up ends, and the reason.

    No flag is set for a row that reaches the horizon without an event.
    """

    period: np.ndarray
    is_event: np.ndarray
    is_competing: np.ndarray
    is_censored: np.ndarray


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
    ones = np.ones(len(weight))
    start = -np.log1p(-score.clip(1e-4, 1 - 1e-4)) if is_risk else ones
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
    is_followed = ~(ends.is_event | ends.is_competing | ends.is_censored)
    y, inflation, reach = np.hstack(parts)
    return PseudoObservations(
        y, inflation, reach, is_followed - LEAST_FOLLOWED * ends.is_censored
    )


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
