"""Turn the arguments of an audit into the binned sample that every statistic reads."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skmc._binning._coding import score_coding
from skmc._binning._counts import (
    SKETCH_SIZE,
    NumberCounts,
    count_numbers,
)
from skmc._binning._kernels import find_bins
from skmc._binning._ranks import REVERSED_RANK, falls_with_score, fit_rank_map
from skmc._dataset._checked_input import CheckedInput, ScoredRows
from skmc._dataset._dataset import INFERRED_GROUPS, REPEATED_OUTCOMES, Dataset, are_auto
from skmc._dataset._diagnostics import Use
from skmc._dataset._partition import Partition
from skmc._dataset._subgroups import Subgroups, choose_subgroups, wanted_columns
from skmc._estimands._base import Estimand, Observed
from skmc._estimands._classes import PREDICTED_CLASS, Binary
from skmc._estimands._sample import Sample
from skmc._segments import AuditRows, ScoreBins
from skmc._utils._arrays import as_numbers
from skmc._utils._messages import Wording
from skmc._utils._threads import Threads

ScoreReader = Callable[[np.ndarray], np.ndarray]
# Fourth powers of residuals must not overflow.
_WIDEST = 1e60


def prepare_sample(
    dataset: Dataset,
    estimand: Estimand,
    *,
    subgroups: Any,
    is_rank: bool,
    are_logits: bool,
    is_outcome_stated: bool,
    trusts_columns: bool,
    n_jobs: int | None,
) -> Sample:
    """Check the rows, and bin their columns and scores.

    Unless ``trusts_columns``, an automatic column that gives y away is refused.
    """
    partitions, wording = dataset.partitions, dataset.wording
    summary = dataset.summarize(wanted_columns(dataset, subgroups), n_jobs)
    estimand = estimand.resolve(dataset, summary, is_rank)
    if are_logits:
        estimand.check_takes_logits(dataset, summary)
    chosen = choose_subgroups(dataset, summary, are_auto(subgroups))
    is_checked = are_auto(subgroups) and not trusts_columns and not dataset.has_trials
    scored_rows = None
    if not estimand.has_classes:
        scored_rows = partitions.map(partial(_scored_rows, wording))
    checked = CheckedInput(
        dataset,
        summary,
        chosen_columns=chosen.encoder.positions if is_checked else (),
        scored_rows=scored_rows,
    )
    uses = [Use.ROWS, Use.AUDIT]
    if not is_outcome_stated:
        uses += estimand.uses_unless_stated(is_rank)
    estimand.diagnose(checked, uses, is_rank)
    summary.columns.clear()  # their counts can take twice the memory of X
    read_scores = partial(estimand.read_scores, is_rank=is_rank, wording=wording)
    counts = partitions.sum(partial(_count_scores, read_scores, partitions.in_memory))
    scores = [_score_bins(each) for each in counts]
    n_rows = summary.n_cases
    # Exposure has units of its own. Other weights are ratios.
    unit = 1.0 if estimand.has_exposure else summary.total_weight / n_rows
    observe = partial(estimand.observe, wording=wording)
    encode = partial(_encode, observe, read_scores, chosen, scores, unit, n_jobs)
    rows = estimand.audit_rows(partitions, encode, chosen.encoder.positions, is_rank)
    if dataset.has_exposure:
        mean_exposure = partitions.sum(_sum_exposure) / n_rows
        rows = rows.map(partial(_with_relative_exposure, mean_exposure))
    by_bin = rows.sum(_sum_by_score)
    weight, total = by_bin.sum(axis=2).T
    squares, weight_of_squares, n_negative, n_tied, n_censored = rows.sum(
        partial(_deviations, total / weight)
    )
    if not (squares < _WIDEST**2 * weight).all():
        raise ValueError(
            f"{wording.y} spreads by over {_WIDEST:g}. Give it larger units."
        )
    notes = []
    if dataset.groups_name == INFERRED_GROUPS:
        notes.append(REPEATED_OUTCOMES)
    is_falling = dataset.n_scores == 1 and falls_with_score(by_bin[0], squares[0])
    if is_rank:
        pairs = zip(scores, by_bin, strict=True)
        outcomes = [_rank_outcomes(bins, sums, is_falling) for bins, sums in pairs]
        rows = rows.map(partial(_map_ranks, np.clip(outcomes, *estimand.support)))
        notes += [REVERSED_RANK] if is_falling else []
    elif dataset.n_scores == 1:
        is_rising = falls_with_score(by_bin[0, :, ::-1], squares[0])
        estimand.check_direction(is_rising - is_falling, wording)
    return Sample(
        rows=rows,
        estimand=estimand,
        subgroups=chosen,
        codings=chosen.encoder.codings,
        support=estimand.support,
        scores=scores,
        is_rank=is_rank,
        has_clusters=dataset.has_clusters,
        n_rows=n_rows,
        n_weightless=summary.n_rows - summary.n_weighted,
        total_weight=float(weight[0]),
        y_std=estimand.standard_deviation(
            total / weight, np.sqrt(squares / weight_of_squares)
        ),
        y_mean=total / weight,
        # Weights of counts are their exposure too.
        has_rates=dataset.has_exposure
        or (estimand.has_exposure and bool(dataset.weight_name)),
        has_exposure=dataset.has_exposure,
        has_ratios=not n_negative or estimand.support[0] == 0,
        n_jobs=n_jobs,
        wording=wording,
        reading_notes=tuple(notes),
        n_tied=n_tied,
        n_censored=n_censored,
    )


def _scored_rows(wording: Wording, partition: Partition) -> ScoredRows:
    """Return a partition's numeric y with its score, for the input diagnostics."""
    y = as_numbers(partition.y, wording.y)
    return ScoredRows(y, partition.scores[0], partition.weight_or_ones)


def confidence_sample(sample: Sample) -> Sample:
    """Return the binary problem "is the likeliest class right?" (Guo et al., 2017)."""
    rows = sample.rows.map(_of_likeliest_class)
    bins = _score_bins(rows.sum(partial(_count_predictions, rows.in_memory)))
    rows = rows.map(partial(_rebinned, bins))
    accuracy = rows.sum(_sum_by_score)[:, 1].sum(axis=1) / sample.total_weight
    return replace(
        sample,
        rows=rows,
        estimand=Binary((None, PREDICTED_CLASS)),
        scores=[bins],
        y_mean=accuracy,
        y_std=np.sqrt(np.maximum(accuracy * (1 - accuracy), 0)),
    )


def _of_likeliest_class(rows: AuditRows) -> AuditRows:
    """Keep, for each row, only the output whose predicted probability is highest."""
    likeliest = rows.prediction.argmax(axis=0)[None]
    y, prediction, bins = (
        np.take_along_axis(each, likeliest, axis=0)
        for each in (rows.y, rows.prediction, rows.bins)
    )
    return replace(rows, y=y, prediction=prediction, bins=bins)


def _count_predictions(is_exact: bool, rows: AuditRows) -> NumberCounts:
    """Count the first output's predictions; unless ``is_exact``, in a fixed size."""
    counts = count_numbers(rows.prediction[0], rows.weight)
    return counts if is_exact else counts.thinned(SKETCH_SIZE)


def _rebinned(bins: ScoreBins, rows: AuditRows) -> AuditRows:
    """Bin the rows' predictions anew, by the edges of ``bins``."""
    return replace(rows, bins=find_bins(rows.prediction[0], bins.edges, 0)[None])


def _count_scores(
    read: ScoreReader, is_exact: bool, partition: Partition
) -> list[NumberCounts]:
    """Count each output's scores; unless ``is_exact``, in a fixed size."""
    counts = [
        count_numbers(score, partition.weight) for score in read(partition.scores)
    ]
    return counts if is_exact else [each.thinned(SKETCH_SIZE) for each in counts]


def _score_bins(counts: NumberCounts) -> ScoreBins:
    """Cut one output's scores into bins of about equal weight."""
    coding = score_coding(counts)
    lasts = np.append(np.searchsorted(counts.values, coding.edges), len(counts)) - 1
    return ScoreBins(
        coding.edges, coding.lows, counts.values[lasts], coding.means, coding.shares
    )


def _encode(
    observe: Callable[[Partition, np.ndarray], Observed],
    read_scores: ScoreReader,
    subgroups: Subgroups,
    scores: list[ScoreBins],
    unit: float,
    n_jobs: int | None,
    partition: Partition,
) -> AuditRows:
    """Bin one partition's columns and scores, and divide its weights by ``unit``."""
    n_rows = len(partition.y)
    with Threads(n_jobs) as threads:
        codes = subgroups.encoder.encode(partition.table, threads, np.int16)
    score = read_scores(partition.scores)
    bins = np.array(
        [find_bins(p, s.edges, 0) for p, s in zip(score, scores, strict=True)]
    )
    weight = np.ones(n_rows) if partition.weight is None else partition.weight / unit
    if partition.trials is not None:
        order, y, counts = partition.cases()
        rows = AuditRows(codes, bins, score, score, weight, partition.clusters).take(
            order
        )
        weight = rows.weight * counts / partition.trials[order]
        return replace(rows, y=y[None], weight=weight, counts=counts)
    y, prediction, is_tied = observe(partition, score)
    rows = AuditRows(codes, bins, y, prediction, weight, partition.clusters, is_tied)
    return replace(rows, exposure=partition.exposure).take(partition.order())


def _sum_exposure(partition: Partition) -> float:
    """Return the total exposure of the rows that have a weight."""
    assert partition.exposure is not None
    return float(partition.exposure[partition.weight_or_ones > 0].sum())


def _with_relative_exposure(mean_exposure: float, rows: AuditRows) -> AuditRows:
    """Divide the rows' exposures by the mean exposure."""
    return replace(rows, exposure=rows.exposure_or_ones / mean_exposure)


def _sum_by_score(rows: AuditRows) -> np.ndarray:
    """Return the sums of w and wy, with shape (n_outputs, 2, 256)."""
    w = rows.weight
    sums = [
        [np.bincount(bins, term, 256) for term in (w, w * y)]
        for bins, y in zip(rows.bins.astype(np.intp), rows.y, strict=True)
    ]
    return np.array(sums, float)


def _deviations(means: np.ndarray, rows: AuditRows) -> list[Any]:
    """Return each output's Σ we(y − mean)² and Σ we; count negative, tied, censored y.

    e is the exposure, or 1. Without it, the huge rate of one claim on a policy of one
    day would decide the standard deviation.
    """
    weight = rows.weight * rows.exposure_or_ones
    deviations = rows.y - means[:, None]
    squares = np.einsum("on,on,n->o", deviations, deviations, weight)
    n_tied = int(np.count_nonzero(rows.ties))
    n_censored = 0 if rows.censoring is None else int((rows.censoring[-1] < 0).sum())
    return [squares, weight.sum(), np.count_nonzero(rows.y < 0), n_tied, n_censored]


def _rank_outcomes(bins: ScoreBins, sums: np.ndarray, is_falling: bool) -> np.ndarray:
    """Return the prediction for each bin of a rank: its isotonic step's mean outcome.

    Interpolating between steps would be a guess, which an audit would report as a gap.
    """
    filled = np.flatnonzero(sums[0])
    scores = bins.means[filled]
    if is_falling:
        filled, scores = filled[::-1], -scores[::-1]
    rank_map, steps = fit_rank_map(scores, *sums[:, filled])
    outcomes = np.zeros(256)
    outcomes[filled] = rank_map.outcomes[steps]
    return outcomes


def _map_ranks(outcomes: np.ndarray, rows: AuditRows) -> AuditRows:
    """Replace each rank by its bin's prediction, from ``_rank_outcomes``."""
    return replace(rows, prediction=np.take_along_axis(outcomes, rows.bins, axis=1))
