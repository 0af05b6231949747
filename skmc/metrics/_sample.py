"""Turn the user's rows into the binned sample that every audit statistic reads."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from skmc._data import (
    FALLING_RANK,
    MANY_ROWS,
    MAX_BINS,
    SKETCH_SIZE,
    Coding,
    Partitions,
    check_not_empty,
    check_total_weight,
    find_bins,
    read_column,
    score_coding,
    tally_column,
    tally_numbers,
)
from skmc._jit import Threads
from skmc.metrics._outcomes import Outcome, resolve_outcome
from skmc.metrics._pieces import Piece, Source
from skmc.metrics._subgroups import Subgroups, choose_subgroups


@dataclass(frozen=True)
class Rows:
    """One partition's rows that have weight. The last axis of each array is the row."""

    codes: np.ndarray  # (n_columns, n_rows), int16
    bins: np.ndarray  # (n_outputs, n_rows), uint8
    y: np.ndarray
    prediction: np.ndarray
    weight: np.ndarray
    clusters: np.ndarray | None  # ascending

    def take(self, chosen: Any) -> "Rows":
        arrays = self.codes, self.bins, self.y, self.prediction, self.weight
        codes, bins, y, prediction, weight = (
            np.ascontiguousarray(a[..., chosen]) for a in arrays
        )
        clusters = None if self.clusters is None else self.clusters[chosen]
        return Rows(codes, bins, y, prediction, weight, clusters)


@dataclass(frozen=True)
class ScoreBins:
    """The quantile bins of one output's score."""

    edges: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class Sample:
    """Binned rows, and what their codes stand for."""

    rows: Partitions
    outcome: Outcome
    subgroups: Subgroups
    scores: list[ScoreBins]
    is_rank: bool
    has_clusters: bool
    n_rows: int
    total_weight: float
    y_spread: np.ndarray  # the standard deviation of each output
    notes: list[str]
    n_jobs: int | None

    @property
    def codings(self) -> list[Coding]:
        return self.subgroups.codings

    @property
    def sizes(self) -> list[int]:
        return [len(coding.shares) for coding in self.codings]


def prepare_sample(
    source: Source,
    *,
    subgroups: Any,
    outcome: str,
    score_scale: str,
    classes: Any,
    pos_label: Any,
    n_jobs: int | None,
) -> Sample:
    """Check the rows, and bin their columns and scores."""
    pieces, is_rank = source.pieces, score_scale == "rank"
    labels, n_rows, n_weightless, weight, n_improbable, n_grouped = pieces.sum(_profile)
    check_not_empty(n_rows)
    check_total_weight(weight)
    kind = resolve_outcome(
        outcome,
        labels,
        source.n_scores,
        is_rank or not n_improbable,
        classes,
        pos_label,
    )
    chosen = choose_subgroups(source, subgroups, n_rows, n_jobs)
    tallies = pieces.sum(partial(_tally_scores, kind, is_rank, pieces.in_memory))
    scores = [_score_bins(tally) for tally in tallies]
    # Exposure has units of its own. Other weights are ratios.
    unit = 1.0 if kind.kind == "count" else weight / (n_rows - n_weightless)
    rows = pieces.map(partial(_encode, kind, is_rank, chosen, scores, unit, n_jobs))
    by_bin = rows.sum(_sum_by_score)
    notes = [*chosen.notes]
    if n_weightless:
        notes.append(
            f"{n_weightless:,} rows have a weight of zero, and count for nothing."
        )
    if is_rank:
        rows = rows.map(partial(_map_ranks, [_rank_outcomes(sums) for sums in by_bin]))
    if source.n_scores == 1 and _falls_with_score(by_bin[0]):
        _warn_of_reversal(kind, is_rank, pos_label)
    mass, mean, square = by_bin.sum(axis=2).T
    spread = np.sqrt(np.maximum(square / mass - (mean / mass) ** 2, 0))
    return Sample(
        rows,
        kind,
        chosen,
        scores,
        is_rank,
        n_grouped > 0,
        n_rows - n_weightless,
        weight / unit,
        spread,
        notes,
        n_jobs,
    )


def _profile(piece: Piece) -> list[Any]:
    column = read_column(piece.y)
    if column is None:
        raise ValueError("y must hold numbers or labels.")
    n_rows, weight = len(piece.y), piece.weight
    return [
        tally_column(column, None).thinned(SKETCH_SIZE),
        n_rows,
        0 if weight is None else int((weight == 0).sum()),
        float(n_rows if weight is None else weight.sum()),
        int(((piece.scores < 0) | (piece.scores > 1)).sum()),
        int(piece.clusters is not None),
    ]


def _tally_scores(
    outcome: Outcome, is_rank: bool, whole: bool, piece: Piece
) -> list[Any]:
    tallies = [
        tally_numbers(s, piece.weight)
        for s in outcome.read_scores(piece.scores, is_rank)
    ]
    return tallies if whole else [tally.thinned(SKETCH_SIZE) for tally in tallies]


def _score_bins(tally: Any) -> ScoreBins:
    coding = score_coding(tally, MAX_BINS + 1)
    lasts = np.append(np.searchsorted(tally.values, coding.edges), len(tally)) - 1
    return ScoreBins(coding.edges, coding.lows, tally.values[lasts], coding.shares)


def _encode(
    outcome: Outcome,
    is_rank: bool,
    subgroups: Subgroups,
    scores: list[ScoreBins],
    unit: float,
    n_jobs: int | None,
    piece: Piece,
) -> Rows:
    n_rows = len(piece.y)
    codes = np.empty((len(subgroups.codings), n_rows), np.int16)

    def fill(index: int) -> None:
        column = piece.table.column(subgroups.positions[index])
        codes[index] = subgroups.codings[index].encode(column)

    with Threads(n_jobs if n_rows >= MANY_ROWS else 1) as threads:
        threads.map(fill, range(len(codes)))
    prediction = outcome.read_scores(piece.scores, is_rank)
    bins = np.array(
        [find_bins(p, s.edges, 0) for p, s in zip(prediction, scores, strict=True)]
    )
    weight = np.ones(n_rows) if piece.weight is None else piece.weight / unit
    rows = Rows(
        codes, bins, outcome.read_y(piece.y), prediction, weight, piece.clusters
    )
    return rows.take(piece.order())


def _sum_by_score(rows: Rows) -> np.ndarray:
    """Return the sums of w, wy and wy², with shape (n_outputs, 3, 256)."""
    return np.array(
        [
            [
                np.bincount(bins, term, 256)
                for term in (rows.weight, rows.weight * y, rows.weight * y * y)
            ]
            for bins, y in zip(rows.bins.astype(np.intp), rows.y, strict=True)
        ],
        float,
    )


def _rank_outcomes(sums: np.ndarray) -> np.ndarray:
    """Return the mean outcome of each bin, pooled until it rises with the score."""
    outcomes, filled = np.zeros(256), sums[0] > 0
    mass = sums[0, filled]
    outcomes[filled] = isotonic_regression(sums[1, filled] / mass, weights=mass).x
    return outcomes


def _map_ranks(outcomes: list[np.ndarray], rows: Rows) -> Rows:
    return replace(
        rows, prediction=np.take_along_axis(np.array(outcomes), rows.bins, axis=1)
    )


def _falls_with_score(sums: np.ndarray) -> bool:
    mass, outcomes, squares = sums
    rank = (np.cumsum(mass) - mass / 2) / mass.sum() - 0.5
    scatter = max(
        squares.sum() - outcomes.sum() ** 2 / mass.sum(), 1e-9 * squares.sum()
    )
    return bool((rank * outcomes).sum() < -4 * np.sqrt(scatter / 12))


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
