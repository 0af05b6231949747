"""Choose the columns to audit, and cut each into groups."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skmc._binning._coding import UNKNOWN_BIN, Coding, group_coding
from skmc._binning._embeddings import cluster_coding
from skmc._binning._encoder import ColumnEncoder
from skmc._dataset._dataset import Dataset, are_auto
from skmc._dataset._identifiers import looks_like_ids
from skmc._dataset._leaks import match_is_beyond_chance
from skmc._dataset._sampling import sample_rows
from skmc._dataset._summary import ColumnSummary, DatasetSummary

MAX_NAMED_CATEGORIES = 10_000
MAX_AUTO_CATEGORIES = 1000
_ROWS_FOR_CLUSTERS = 20_000


@dataclass(frozen=True)
class Subgroups:
    """The encoder of an audit's columns, and the columns that were left out."""

    encoder: ColumnEncoder
    left_out: dict[str, list[str]] = field(default_factory=dict)  # names, by reason
    found_none: bool = False  # whether "auto" had no columns to choose from
    is_too_wide: bool = False  # whether that is because X is a wide sparse matrix


def wanted_columns(dataset: Dataset, subgroups: Any) -> list[int]:
    """Return the positions in X of the columns that ``subgroups`` asks for."""
    if are_auto(subgroups):
        return dataset.default_columns()
    return dataset.columns.positions(subgroups, "subgroups")


def choose_subgroups(
    dataset: Dataset, summary: DatasetSummary, is_auto: bool
) -> Subgroups:
    """Cut the summarized columns into groups. If ``is_auto``, skip unusable ones."""
    table = dataset.columns
    max_categories = MAX_AUTO_CATEGORIES if is_auto else MAX_NAMED_CATEGORIES
    codings: dict[int, Coding] = {}
    left_out: dict[str, list[str]] = {}
    for position, column in summary.columns.items():
        name = table.label(position)
        if column.is_nested and (clusters := _clusters(dataset, summary, position)):
            codings[position] = clusters
            continue
        coding = group_coding(name, column.counts, max_categories)
        reason = None
        if is_auto:
            reason = why_unusable(column, summary.n_rows, summary.n_cases)
        if reason is None and coding.is_all_pooled:
            reason = f"over {max_categories:,} categories of one size"
        if reason:
            left_out.setdefault(reason, []).append(name)
        elif column.is_nested:
            raise ValueError(
                f"Column {name!r} holds nested values that are no embedding: that "
                "needs vectors of one length. Leave it out of subgroups."
            )
        else:
            codings[position] = coding
    encoder = ColumnEncoder.of(list(codings), list(codings.values()))
    found_none = is_auto and not table.default_positions()
    return Subgroups(encoder, left_out, found_none, found_none and bool(table.names))


def _clusters(
    dataset: Dataset, summary: DatasetSummary, position: int
) -> Coding | None:
    """Return the clusters of a column that is an embedding; else None.

    On Dask they are those of a sample. A bin for missing vectors is added, since the
    other rows may have some.
    """
    rows = sample_rows(dataset.partitions, _ROWS_FOR_CLUSTERS / summary.n_rows)
    vectors = rows.table.vectors(position)
    if vectors is None:
        return None
    coding = cluster_coding(rows.table.label(position), vectors, rows.weight_or_ones)
    if coding and not dataset.in_memory and coding.missing_bin == UNKNOWN_BIN:
        return replace(coding, shares=np.append(coding.shares, 0.0))
    return coding


def why_unusable(column: ColumnSummary, n_rows: int, n_cases: int = 0) -> str | None:
    """Return the reason why a column cannot form groups, or None if it can.

    In a table of totals, the rows stand for ``n_cases`` cases.
    """
    counts = column.counts
    if column.is_nested:
        return "nested values"
    if column.is_y or (column.is_recoded_y and match_is_beyond_chance(counts, n_rows)):
        return "a copy of y"
    if column.is_score:
        return "a copy of the score"
    if len(counts) + (counts.missing > 0) < 2:
        return "constant"
    if looks_like_ids(counts, max(n_rows, n_cases)):
        return "ids or free text"
    return None
