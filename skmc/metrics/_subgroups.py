"""Choose the columns to audit, the groups in each, and their intersections."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from skmc._data import (
    MANY_ROWS,
    SKETCH_SIZE,
    Coding,
    LevelCoding,
    LevelTally,
    Numbers,
    Tally,
    brief,
    group_coding,
    tally_column,
)
from skmc._jit import Threads
from skmc.auditors._segments import AUTO_DEPTH, choose_tuples
from skmc.metrics._pieces import Piece, Source

MAX_NAMED_LEVELS = 10_000
MAX_AUTO_LEVELS = 1000
MAX_SEGMENTS = 1_000_000
MAX_TUPLE_SEGMENTS = 150_000
MAX_TUPLES = 20_000
_AUTO_SEGMENTS = 20_000
_AUTO_TUPLES = 300


@dataclass(frozen=True)
class Subgroups:
    """The columns of an audit, with a note for whatever was left out."""

    positions: list[int]
    codings: list[Coding]
    notes: list[str]


@dataclass(frozen=True)
class _Survey:
    """What one column holds, and in how many pieces it is unfit to audit."""

    tally: Tally
    unreadable: int
    not_y: int
    not_score: int

    def __add__(self, other: "_Survey") -> "_Survey":
        return _Survey(
            self.tally + other.tally,
            self.unreadable + other.unreadable,
            self.not_y + other.not_y,
            self.not_score + other.not_score,
        )


def choose_subgroups(
    source: Source, subgroups: Any, n_rows: int, n_jobs: int | None
) -> Subgroups:
    """Find the named columns, or all usable ones, and cut each into groups."""
    table = source.columns
    is_auto = isinstance(subgroups, str) and subgroups == "auto"
    if is_auto:
        wanted = [p for p in table.default_positions() if p not in source.reserved]
    else:
        wanted = table.positions(subgroups, "subgroups")
    surveys = source.pieces.sum(
        partial(_survey, wanted, source.pieces.in_memory, n_jobs)
    )
    chosen = Subgroups([], [], [])
    left_out: dict[str, list[str]] = {}
    for position, survey in zip(wanted, surveys, strict=True):
        name = table.label(position)
        if survey.unreadable and not is_auto:
            raise ValueError(
                f"Column {name!r} holds nested values. Leave it out of subgroups."
            )
        if is_auto and (reason := _why_unusable(survey, n_rows)):
            left_out.setdefault(reason, []).append(name)
            continue
        coding = group_coding(
            name, survey.tally, MAX_AUTO_LEVELS if is_auto else MAX_NAMED_LEVELS
        )
        if isinstance(coding, LevelCoding) and coding.pooled:
            chosen.notes.append(
                f"{name!r} has too many levels: all but its {len(coding.levels):,} "
                "commonest were audited as one group."
            )
        chosen.positions.append(position)
        chosen.codings.append(coding)
    chosen.notes.extend(
        f"Left out, as {why}: {brief(names)}." for why, names in left_out.items()
    )
    if is_auto and not table.default_positions():
        chosen.notes.append(
            "X gave no columns, so this is plain calibration. A wide sparse matrix is "
            "read only where subgroups names its columns."
        )
    return chosen


def _survey(
    positions: list[int], whole: bool, n_jobs: int | None, piece: Piece
) -> list[_Survey]:
    def survey(position: int) -> _Survey:
        column = piece.table.column(position)
        if column is None:
            return _Survey(LevelTally({}, 0.0), 1, 1, 1)
        tally = tally_column(column, piece.weight)
        is_y = piece.table.holds(position, piece.y)
        is_score = isinstance(column, Numbers) and any(
            piece.table.holds(position, score) for score in piece.scores
        )
        return _Survey(
            tally if whole else tally.thinned(SKETCH_SIZE), 0, not is_y, not is_score
        )

    with Threads(n_jobs if piece.table.n_rows >= MANY_ROWS else 1) as threads:
        return threads.map(survey, positions)


def _why_unusable(survey: _Survey, n_rows: int) -> str | None:
    tally = survey.tally
    if survey.unreadable:
        return "nested values"
    if not survey.not_y:
        return "a copy of y"
    if not survey.not_score:
        return "a copy of the score"
    if len(tally) + (tally.missing > 0) < 2:
        return "constant"
    if isinstance(tally, LevelTally) and len(tally) > max(
        20, min(n_rows / 2, SKETCH_SIZE - 1)
    ):
        return "ids or free text"
    return None


def choose_search(
    sizes: Sequence[int], max_depth: Any
) -> tuple[list[tuple[int, ...]], list[str]]:
    """Return the tuples of columns to intersect, and a note if the search is cut."""
    if not isinstance(max_depth, str):
        return _all_tuples(sizes, min(max_depth, len(sizes))), []
    tuples = choose_tuples(sizes, _AUTO_SEGMENTS, _AUTO_TUPLES)
    for depth in range(2, AUTO_DEPTH + 1):
        taken, possible = (
            sum(len(t) == depth for t in tuples),
            math.comb(len(sizes), depth),
        )
        if taken < possible:
            cut = f"intersections of {depth} or more columns"
            if taken:
                cut = (
                    f"{possible - taken:,} of {possible:,} pairs of columns, and all "
                    "triples"
                )
            return tuples, [
                f"max_depth='auto' left out {cut}, for size. Set max_depth, or name "
                "fewer subgroups."
            ]
    return tuples, []


def _all_tuples(sizes: Sequence[int], max_depth: int) -> list[tuple[int, ...]]:
    depths = range(max_depth + 1)
    n_tuples = sum(math.comb(len(sizes), depth) for depth in depths)
    advice = "Lower max_depth, name fewer subgroups, or use max_depth='auto'."
    if n_tuples > MAX_TUPLES:
        raise ValueError(
            f"max_depth gives {n_tuples:,} sets of columns; the limit is "
            f"{MAX_TUPLES:,}. {advice}"
        )
    tuples = [
        t for depth in depths for t in itertools.combinations(range(len(sizes)), depth)
    ]
    counts = [math.prod(sizes[column] for column in members) for members in tuples]
    if sum(counts) > MAX_SEGMENTS or max(counts) > MAX_TUPLE_SEGMENTS:
        raise ValueError(
            f"max_depth gives {sum(counts):,} segments, {max(counts):,} of them from "
            "one set of "
            f"columns; the limits are {MAX_SEGMENTS:,} and {MAX_TUPLE_SEGMENTS:,}. "
            f"{advice}"
        )
    return tuples
