"""Choose the columns to audit, and the groups in each."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from skmc._binning._coding import Coding, group_coding
from skmc._binning._counts import SKETCH_SIZE, CategoryCounts, ValueCounts, count_values
from skmc._dataset._dataset import Arguments, Piece, are_auto
from skmc._dataset._diagnostics import can_restate_y, follows_y
from skmc._dataset._identifiers import looks_like_ids
from skmc._frames._columns import NumericColumn
from skmc._utils._threads import MANY_ROWS, Threads
from skmc._versions import Record

MAX_NAMED_CATEGORIES = 10_000
MAX_AUTO_CATEGORIES = 1000


@dataclass(frozen=True)
class Subgroups:
    """The columns of an audit, and those that were left out."""

    positions: list[int]
    codings: list[Coding]
    left_out: dict[str, list[str]] = field(default_factory=dict)  # by what they hold
    found_none: bool = False  # whether "auto" had no columns to choose from


@dataclass(frozen=True)
class ColumnSummary(Record, tag="survey", in_files=True):
    """What one column holds, in one piece or in several."""

    counts: ValueCounts
    is_nested: bool
    is_y: bool
    follows_y: bool
    is_score: bool

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        return ColumnSummary(
            self.counts + other.counts,
            self.is_nested or other.is_nested,
            self.is_y and other.is_y,
            self.follows_y and other.follows_y,
            self.is_score and other.is_score,
        )


def choose_subgroups(
    arguments: Arguments, subgroups: Any, n_rows: int, n_jobs: int | None
) -> Subgroups:
    """Find the named columns, or all usable ones, and cut each into groups."""
    table = arguments.columns
    pieces = arguments.pieces
    is_auto = are_auto(subgroups)
    wanted = wanted_columns(arguments, subgroups)
    surveys = pieces.sum(partial(summarize_columns, wanted, pieces.in_memory, n_jobs))
    max_categories = MAX_AUTO_CATEGORIES if is_auto else MAX_NAMED_CATEGORIES
    chosen = Subgroups([], [], found_none=is_auto and not table.default_positions())
    for position, survey in zip(wanted, surveys, strict=True):
        name = table.label(position)
        coding = group_coding(name, survey.counts, max_categories)
        reason = why_unusable(survey, n_rows) if is_auto else None
        if reason is None and coding.is_all_pooled:
            reason = f"over {max_categories:,} levels of one size"
        if reason:
            chosen.left_out.setdefault(reason, []).append(name)
        elif survey.is_nested:
            raise ValueError(
                f"Column {name!r} holds nested values. Leave it out of subgroups."
            )
        else:
            chosen.positions.append(position)
            chosen.codings.append(coding)
    return chosen


def wanted_columns(arguments: Arguments, subgroups: Any) -> list[int]:
    table = arguments.columns
    if are_auto(subgroups):
        return [at for at in table.default_positions() if at not in arguments.reserved]
    return table.positions(subgroups, "subgroups")


def summarize_columns(
    positions: list[int], whole: bool, n_jobs: int | None, piece: Piece
) -> list[ColumnSummary]:
    def survey(position: int) -> ColumnSummary:
        column = piece.table.column(position)
        if column is None:
            return ColumnSummary(CategoryCounts({}, 0.0), True, False, False, False)
        counts = count_values(column, piece.weight)
        return ColumnSummary(
            counts if whole else counts.thinned(SKETCH_SIZE),
            is_nested=False,
            is_y=any(
                piece.table.holds(position, each)
                for each in (piece.y, piece.time)
                if each is not None
            ),
            follows_y=follows_y(piece.table, position, piece.y),
            is_score=isinstance(column, NumericColumn)
            and any(piece.table.holds(position, score) for score in piece.scores),
        )

    with Threads(n_jobs if piece.table.n_rows >= MANY_ROWS else 1) as threads:
        return threads.map(survey, positions)


def why_unusable(survey: ColumnSummary, n_rows: int) -> str | None:
    counts = survey.counts
    if survey.is_nested:
        return "nested values"
    if survey.is_y or (survey.follows_y and can_restate_y(counts, n_rows)):
        return "a copy of y"
    if survey.is_score:
        return "a copy of the score"
    if len(counts) + (counts.missing > 0) < 2:
        return "constant"
    if looks_like_ids(counts, n_rows):
        return "ids or free text"
    return None
