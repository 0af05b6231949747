"""Turn the arguments of an audit into the binned sample that every statistic reads."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._coding import score_coding
from skmc._binning._counts import (
    SKETCH_SIZE,
    NumberCounts,
    ValueCounts,
    count_numbers,
    count_values,
)
from skmc._binning._kernels import find_bins
from skmc._binning._ranks import FALLING_RANK, falls_with_score, fit_rank_map
from skmc._dataset._dataset import Arguments, Piece
from skmc._dataset._diagnostics import (
    COUNTS_FOR_RATES,
    count_totals,
    doubt_about_amounts,
    look_like_counts,
    weight_moments,
)
from skmc._dataset._subgroups import Subgroups, choose_subgroups
from skmc._estimands._base import AMOUNTS, KINDS, Observed, Outcome, resolve_outcome
from skmc._estimands._censoring import pseudo_observations
from skmc._estimands._options import Estimand, Survival
from skmc._estimands._sample import PREDICTED_CLASS, Sample
from skmc._frames._columns import read_column
from skmc._segments import AuditRows, ScoreBins
from skmc._utils._arrays import check_not_empty, check_total_weight
from skmc._utils._messages import DoubtfulInput, Wording
from skmc._utils._threads import MANY_ROWS, Threads

ScoreReader = Callable[[np.ndarray], np.ndarray]
# Fourth powers of residuals must not overflow.
_WIDEST = 1e60


class _Overview(NamedTuple):
    labels: ValueCounts
    n_rows: int
    n_weightless: int
    weight: float
    n_below: int  # scores under 0
    n_above: int  # scores over 1
    moments: np.ndarray  # of y and the weights
    totals: np.ndarray  # how many of weight × y are 0, are 1 or 2, and are no counts


def prepare_sample(
    arguments: Arguments,
    *,
    subgroups: Any,
    outcome: str,
    score_scale: str,
    classes: Any,
    pos_label: Any,
    estimand: Estimand,
    n_jobs: int | None,
) -> Sample:
    """Check the rows, and bin their columns and scores."""
    pieces = arguments.pieces
    wording = arguments.wording
    is_rank = score_scale == "rank"
    has_exposure = arguments.exposure_name is not None
    survey = partial(_overview, outcome == "count" and not has_exposure, has_exposure)
    overview = _Overview(*pieces.sum(survey))
    check_not_empty(overview.n_rows)
    check_total_weight(overview.weight)
    if estimand.name:
        resolved, doubts = estimand.outcome(arguments, pos_label)
    else:
        resolved = _resolve(outcome, arguments, overview, is_rank, classes, pos_label)
        is_guessed = outcome == "auto" and not has_exposure
        doubts = _doubts(overview, resolved, is_guessed, wording)
    chosen = choose_subgroups(arguments, subgroups, overview.n_rows, n_jobs)
    read_scores = partial(resolved.read_scores, is_rank=is_rank, wording=wording)
    counts = pieces.sum(partial(_count_scores, read_scores, pieces.in_memory))
    scores = [_score_bins(each) for each in counts]
    n_rows = overview.n_rows - overview.n_weightless
    # Exposure has units of its own. Other weights are ratios.
    unit = 1.0 if KINDS[resolved.kind].has_exposure else overview.weight / n_rows
    observe = partial(resolved.observe, wording=wording)
    rows = pieces.map(
        partial(_encode, observe, read_scores, chosen, scores, unit, n_jobs)
    )
    if isinstance(resolved, Survival):
        rows = rows.zip(pieces).map(partial(_fill_in_censored, resolved, is_rank))
    by_bin = rows.sum(_sum_by_score)
    if is_rank:
        outcomes = np.clip(list(map(_rank_outcomes, scores, by_bin)), *resolved.support)
        rows = rows.map(partial(_map_ranks, outcomes))
    weight, total = by_bin.sum(axis=2).T
    squares, n_negative, n_tied, n_censored = rows.sum(
        partial(_deviations, total / weight)
    )
    if not (squares < _WIDEST**2 * weight).all():
        raise ValueError(
            f"{wording.y} spreads by over {_WIDEST:g}. Give it larger units."
        )
    if arguments.n_scores == 1 and falls_with_score(by_bin[0], squares[0]):
        _warn_of_reversal(resolved, is_rank, pos_label)
    return Sample(
        rows=rows,
        outcome=resolved,
        subgroups=chosen,
        codings=chosen.codings,
        support=resolved.support,
        scores=scores,
        is_rank=is_rank,
        has_clusters=arguments.has_clusters,
        n_rows=n_rows,
        n_weightless=overview.n_weightless,
        total_weight=overview.weight / unit,
        y_std=resolved.standard_deviation(total / weight, np.sqrt(squares / weight)),
        has_ratios=not n_negative or resolved.support[0] == 0,
        n_jobs=n_jobs,
        wording=wording,
        doubts=doubts,
        n_tied=n_tied,
        n_censored=n_censored,
    )


def _resolve(
    kind: str,
    arguments: Arguments,
    overview: _Overview,
    is_rank: bool,
    classes: Any,
    pos_label: Any,
) -> Outcome:
    """Settle the outcome whose mean is predicted."""
    has_exposure = arguments.exposure_name is not None
    resolved = resolve_outcome(
        _kind_of_rates(kind, arguments, overview) if has_exposure else kind,
        overview.labels,
        arguments.n_scores,
        is_rank or not overview.n_below + overview.n_above,
        classes,
        pos_label,
        arguments.wording,
    )
    return resolved.with_titles(arguments.score_titles) if classes is None else resolved


def _kind_of_rates(outcome: str, arguments: Arguments, overview: _Overview) -> str:
    """Settle the noise model of a y that comes with its exposure."""
    if outcome not in ("auto", *AMOUNTS):
        raise ValueError(f"exposure is for counts and totals, not outcome={outcome!r}.")
    n_zeros, n_small, n_others = overview.totals
    # Whole amounts of money leap from 0 to large values, and counts do not.
    leaps = n_zeros > 0 and n_small < (overview.n_rows - n_zeros) / 100
    are_counts = not n_others and not leaps and arguments.weight_name is None
    return outcome if outcome != "auto" else "count" if are_counts else "continuous"


def _doubts(
    overview: _Overview, outcome: Outcome, is_guessed: bool, wording: Wording
) -> tuple[str, ...]:
    """Warn of a y that seems to be something else, and return the warnings."""
    doubts = []
    is_open = is_guessed and not outcome.classes
    if is_open and (
        doubt := doubt_about_amounts(
            overview.labels, overview.n_below, overview.n_above / overview.n_rows
        )
    ):
        doubts.append(f"{wording.y} {doubt}. If it is amounts, {wording.use_amounts}.")
    if look_like_counts(overview.moments):
        doubts.append(COUNTS_FOR_RATES.format(**wording._asdict()))
    for doubt in doubts:
        warnings.warn(doubt, DoubtfulInput, stacklevel=5)
    return tuple(doubts)


def confidence_sample(sample: Sample) -> Sample:
    """Return the binary problem "is the likeliest class right?" (Guo et al., 2017)."""
    rows = sample.rows.map(_of_likeliest_class)
    bins = _score_bins(rows.sum(partial(_count_predictions, rows.in_memory)))
    rows = rows.map(partial(_rebinned, bins))
    accuracy = rows.sum(_sum_by_score)[:, 1].sum(axis=1) / sample.total_weight
    return replace(
        sample,
        rows=rows,
        outcome=Outcome("binary", [None, PREDICTED_CLASS], [1]),
        scores=[bins],
        y_std=np.sqrt(np.maximum(accuracy * (1 - accuracy), 0)),
    )


def _of_likeliest_class(rows: AuditRows) -> AuditRows:
    likeliest = rows.prediction.argmax(axis=0)[None]
    y, prediction, bins = (
        np.take_along_axis(each, likeliest, axis=0)
        for each in (rows.y, rows.prediction, rows.bins)
    )
    return replace(rows, y=y, prediction=prediction, bins=bins)


def _count_predictions(whole: bool, rows: AuditRows) -> NumberCounts:
    counts = count_numbers(rows.prediction[0], rows.weight)
    return counts if whole else counts.thinned(SKETCH_SIZE)


def _rebinned(bins: ScoreBins, rows: AuditRows) -> AuditRows:
    return replace(rows, bins=find_bins(rows.prediction[0], bins.edges, 0)[None])


def _overview(has_counts: bool, has_exposure: bool, piece: Piece) -> list[Any]:
    column = read_column(piece.y)
    if column is None:
        raise ValueError("y must hold numbers or labels.")
    weight = piece.weight
    overview = _Overview(
        labels=count_values(column, None).thinned(SKETCH_SIZE),
        n_rows=len(piece.y),
        n_weightless=0 if weight is None else int((weight == 0).sum()),
        weight=float(len(piece.y) if weight is None else weight.sum()),
        n_below=int((piece.scores < 0).sum()),
        n_above=int((piece.scores > 1).sum()),
        moments=weight_moments(piece.y, weight if has_counts else None),
        totals=count_totals(piece.y, weight if has_exposure else None),
    )
    return list(overview)


def _count_scores(read: ScoreReader, whole: bool, piece: Piece) -> list[NumberCounts]:
    counts = [count_numbers(score, piece.weight) for score in read(piece.scores)]
    return counts if whole else [each.thinned(SKETCH_SIZE) for each in counts]


def _score_bins(counts: NumberCounts) -> ScoreBins:
    coding = score_coding(counts)
    lasts = np.append(np.searchsorted(counts.values, coding.edges), len(counts)) - 1
    return ScoreBins(
        coding.edges, coding.lows, counts.values[lasts], coding.means, coding.shares
    )


def _encode(
    observe: Callable[[Piece, np.ndarray], Observed],
    read_scores: ScoreReader,
    subgroups: Subgroups,
    scores: list[ScoreBins],
    unit: float,
    n_jobs: int | None,
    piece: Piece,
) -> AuditRows:
    n_rows = len(piece.y)
    codes = np.empty((len(subgroups.codings), n_rows), np.int16)

    def fill(index: int) -> None:
        column = piece.table.column(subgroups.positions[index])
        codes[index] = subgroups.codings[index].encode(column)

    with Threads(n_jobs if n_rows >= MANY_ROWS else 1) as threads:
        threads.map(fill, range(len(codes)))
    score = read_scores(piece.scores)
    bins = np.array(
        [find_bins(p, s.edges, 0) for p, s in zip(score, scores, strict=True)]
    )
    weight = np.ones(n_rows) if piece.weight is None else piece.weight / unit
    y, prediction, is_tied = observe(piece, score)
    rows = AuditRows(codes, bins, y, prediction, weight, piece.clusters, is_tied)
    return rows.take(piece.order())


def _fill_in_censored(
    outcome: Survival, is_rank: bool, pair: tuple[AuditRows, Piece]
) -> AuditRows:
    rows, piece = pair
    found = pseudo_observations(
        piece.follow_up.take(piece.order()),
        outcome.event,
        outcome.horizon,
        list(rows.codes),
        rows.prediction[0],
        not is_rank,
        rows.weight,
    )
    if found is None:
        return rows
    return replace(rows, y=found.y[None], censoring=np.array(found[1:]))


def _sum_by_score(rows: AuditRows) -> np.ndarray:
    """Return the sums of w and wy, with shape (n_outputs, 2, 256)."""
    w = rows.weight
    sums = [
        [np.bincount(bins, term, 256) for term in (w, w * y)]
        for bins, y in zip(rows.bins.astype(np.intp), rows.y, strict=True)
    ]
    return np.array(sums, float)


def _deviations(means: np.ndarray, rows: AuditRows) -> list[Any]:
    """Return each output's Σ w(y − mean)², and count negative, tied and censored y."""
    deviations = rows.y - means[:, None]
    squares = np.einsum("on,on,n->o", deviations, deviations, rows.weight)
    n_tied = 0 if rows.is_tied is None else int(rows.is_tied.sum())
    n_censored = 0 if rows.censoring is None else int((rows.censoring[-1] < 0).sum())
    return [squares, np.count_nonzero(rows.y < 0), n_tied, n_censored]


def _rank_outcomes(bins: ScoreBins, sums: np.ndarray) -> np.ndarray:
    """Return the rank map at the centre of each bin's step.

    Between the centres it is only a guess, which an audit would report as a gap.
    """
    filled = np.flatnonzero(sums[0])
    rank_map, steps = fit_rank_map(bins.means[filled], *sums[:, filled])
    outcomes = np.zeros(256)
    outcomes[filled] = rank_map.outcomes[steps]
    return outcomes


def _map_ranks(outcomes: np.ndarray, rows: AuditRows) -> AuditRows:
    return replace(rows, prediction=np.take_along_axis(outcomes, rows.bins, axis=1))


def _warn_of_reversal(outcome: Outcome, is_rank: bool, pos_label: Any) -> None:
    if pos_label is None and isinstance(outcome.labels[0], str):
        # The score of "fraud" was read as that of "ok", which sorts last.
        warnings.warn(
            f"y_pred was read as the score of {outcome.labels[0]!r}, but it falls as "
            "that class grows likelier. Did you mean "
            f"pos_label={outcome.classes[0]!r}?",
            stacklevel=4,
        )
    elif is_rank:
        warnings.warn(FALLING_RANK, stacklevel=4)
    elif isinstance(outcome, Survival):
        warnings.warn(
            "Events grow rarer as the prediction rises. It must be the risk by the "
            "horizon: of a chance of survival, give 1 − survival.",
            stacklevel=4,
        )
