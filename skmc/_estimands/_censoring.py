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

On Dask, a sample of the rows gives the periods and a first fit of both models. The
models are then refitted from sums of all rows, since the sample's error would show
beside the small noise of so many.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skmc._dataset._follow_up import FollowUp
from skmc._estimands._hazards import (
    AtRisk,
    Hazards,
    Pair,
    fit_hazards,
    pairs_of,
    refit_hazards,
    sum_for_refit,
    with_pairs,
)
from skmc._estimands._periods import Ends, Periods, bins_of, quantile_bins
from skmc._estimands._unfollowed import (
    LEAST_FOLLOWED,
    CodedRows,
    Unfollowed,
    find_unfollowed,
)
from skmc._frames._partitions import InMemory, Partitions

_N_ERAS = 4
_N_SCORE_RANGES = 8
_N_REFITS = 3  # each is a pass over all rows
_CHUNK = 4096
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


class CensoredRows(NamedTuple):
    """Rows with weight, and all that may explain their events and their censoring."""

    follow_up: FollowUp
    groups: Sequence[np.ndarray]  # each column's codes
    score: np.ndarray
    weight: np.ndarray


class _Coder(NamedTuple):
    """Turns ``CensoredRows`` into ``CodedRows``, alike in every partition."""

    score_lows: np.ndarray
    is_risk: bool
    weight_factor: float

    def encode(self, rows: CensoredRows) -> CodedRows:
        start = np.ones(len(rows.weight))
        if self.is_risk:
            start = -np.log1p(-rows.score.clip(1e-4, 1 - 1e-4))
        columns = [*rows.groups, bins_of(rows.score, self.score_lows)]
        weight = rows.weight * self.weight_factor
        return CodedRows(rows.follow_up, columns, start, weight)


class _PartModels(NamedTuple):
    """The models of one part of the rows: those of unfollowed groups, or the others."""

    periods: Periods
    pairs: list[Pair]
    # Of the event, of competing events, and then of censoring in each era.
    hazards: list[Hazards]

    def inputs(self, rows: CodedRows) -> list[tuple[Any, ...]]:
        """Return for each model its ``AtRisk``, columns, and initial relative risks."""
        ends, ones = self.periods.ends(rows.follow_up), np.ones(len(rows.weight))
        events, competing = (
            AtRisk(ends.period + 1, has, rows.weight)
            for has in (ends.is_event, ends.is_competing)
        )
        censoring = ends.at_risk_of_censoring(rows.weight)
        columns = with_pairs(rows.columns, self.pairs)
        return [
            (events, rows.columns, rows.start),
            (competing, rows.columns, ones),
            *((censoring.between(*era), columns, ones) for era in _eras(self.periods)),
        ]

    def impute(self, rows: CodedRows) -> np.ndarray:
        """Return the result of ``_transform`` for one or more rows."""
        ends = self.periods.ends(rows.follow_up)
        pairs = zip(self.hazards, self.inputs(rows), strict=True)
        models = [(model.base, model.risk(*own[1:])) for model, own in pairs]
        chunks = []
        for at in range(0, len(rows.weight), _CHUNK):
            cut = slice(at, at + _CHUNK)
            event, competing, *eras = (np.outer(b, risk[cut]) for b, risk in models)
            own = Ends(*(each[cut] for each in ends))
            chunks.append(_transform(own, event, competing, np.vstack(eras)))
        return np.hstack(chunks)


class Imputer(NamedTuple):
    """Fitted models of events and censoring, which give rows pseudo-observations."""

    coder: _Coder
    periods: Periods
    unfollowed: Unfollowed
    # By whether the rows are in unfollowed groups. Each part has its own models, so
    # that the unknown rows do not bend the others'. One without censoring needs none.
    parts: dict[bool, _PartModels]

    def __call__(self, given: CensoredRows) -> PseudoObservations:
        rows = self.coder.encode(given)
        ends, is_unknown = (
            self.periods.ends(rows.follow_up),
            self.unfollowed.marks(rows),
        )
        y = ends.is_event.astype(float)
        inflation, reach = np.ones((2, len(y)))
        for key, models in self.parts.items():
            if (part := is_unknown == key).any():
                y[part], inflation[part], reach[part] = models.impute(rows.take(part))
        # So large a variance that a segment of such rows can show no gap.
        inflation[is_unknown] = 1 / UNKNOWN_WEIGHT
        shortfall = ends.is_followed - LEAST_FOLLOWED * ends.is_censored
        return PseudoObservations(y, inflation, reach, is_unknown, shortfall)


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
    rows = CensoredRows(follow_up, groups, score, weight)
    return fit_imputer(rows, None, event, horizon, is_risk)(rows)


def fit_imputer(
    sample: CensoredRows,
    all_rows: Partitions | None,
    event: int,
    horizon: float,
    is_risk: bool,
) -> Imputer:
    """Fit the models on a sample, and refit them from the sums of ``all_rows``.

    ``all_rows`` holds ``CensoredRows``. It is None if the sample is all that there is.
    """
    unit = sample.weight.max()  # squares of the weights themselves may overflow
    weight = sample.weight / unit
    score_lows, _ = quantile_bins(sample.score, weight, _N_SCORE_RANGES)
    coder = _Coder(score_lows, is_risk, weight.sum() / (weight @ weight) / unit)
    rows = coder.encode(sample)
    coded = InMemory(rows) if all_rows is None else all_rows.map(coder.encode)
    periods = Periods.fit(rows.follow_up, event, horizon, rows.weight)
    unfollowed = find_unfollowed(rows, coded, periods)
    is_unknown = unfollowed.marks(rows)
    keys = [False, True] if unfollowed.groups else [False]
    samples = {key: rows.take(is_unknown == key) for key in keys}
    parts = {
        key: _fit_part(own, event, horizon)
        for key, own in samples.items()
        if all_rows is not None or own.follow_up.is_censored(horizon).any()
    }
    for _ in range(0 if all_rows is None else _N_REFITS):
        sums = coded.sum(partial(_sum_parts, unfollowed, parts))
        parts = {
            key: _refit_part(models, own, samples[key])
            for (key, models), own in zip(parts.items(), sums, strict=True)
        }
    return Imputer(coder, periods, unfollowed, parts)


def _fit_part(rows: CodedRows, event: int, horizon: float) -> _PartModels:
    """Fit the models of events and of censoring on these rows.

    For censoring, factors for columns and for pairs of columns are fitted over all of
    time, and then adjusted in each era, since a group that entered the study late is
    censored early.
    """
    periods = Periods.fit(rows.follow_up, event, horizon, rows.weight)
    n_cuts, columns, ones = len(periods.cuts), rows.columns, np.ones(len(rows.weight))
    hazards = [
        fit_hazards(at_risk, n_cuts + 1, columns, start)
        for at_risk, _, start in _PartModels(periods, [], []).inputs(rows)[:2]
    ]
    at_risk = periods.ends(rows.follow_up).at_risk_of_censoring(rows.weight)
    main = fit_hazards(at_risk, n_cuts, columns, ones)
    pairs, risk = pairs_of(columns, main.columns), main.risk(columns, ones)
    crossed = [pair.codes(columns) for pair in pairs]
    paired = fit_hazards(at_risk, n_cuts, crossed, risk)
    risk = paired.risk(crossed, risk)
    shared = main.factors + [(len(columns) + at, each) for at, each in paired.factors]
    for start, stop in _eras(periods):
        era = fit_hazards(at_risk.between(start, stop), stop - start, columns, risk)
        hazards.append(Hazards(era.base, shared + era.factors))
    return _PartModels(periods, pairs, hazards)


def _eras(periods: Periods) -> list[tuple[int, int]]:
    """Return the start and stop of a few runs of cuts, each with its own censoring."""
    edges = np.linspace(0, len(periods.cuts), _N_ERAS + 1).astype(int)
    return list(pairwise(np.unique(edges).tolist()))


def _sum_parts(
    unfollowed: Unfollowed, parts: dict[bool, _PartModels], rows: CodedRows
) -> list[Any]:
    """Return one partition's ``sum_for_refit``, for each model of each part."""
    is_unknown, sums = unfollowed.marks(rows), []
    for key, models in parts.items():
        inputs = models.inputs(rows.take(is_unknown == key))
        pairs = zip(models.hazards, inputs, strict=True)
        sums.append([sum_for_refit(model, *own) for model, own in pairs])
    return sums


def _refit_part(models: _PartModels, sums: list[Any], sample: CodedRows) -> _PartModels:
    """Refit each model of one part, from its sums over all rows."""
    each = zip(models.hazards, sums, models.inputs(sample), strict=True)
    hazards = [refit_hazards(model, own, *inputs) for model, own, inputs in each]
    return models._replace(hazards=hazards)


def _transform(
    ends: Ends, event: np.ndarray, competing: np.ndarray, censoring: np.ndarray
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
