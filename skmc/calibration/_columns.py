"""Which columns of X hold the score, and which the corrections may read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from skmc._binning._coding import N_RANGES
from skmc._binning._encoder import ColumnEncoder, make_encoder
from skmc._boosting._rate_table import N_FINE_RANGES
from skmc._dataset._dataset import Dataset
from skmc._dataset._identifiers import looks_like_ids
from skmc._dataset._summary import DatasetSummary
from skmc._frames._table import Table
from skmc._utils._messages import short_list


@dataclass(frozen=True)
class ColumnRoles:
    """The positions in X of a repair's score columns, features and repair groups."""

    labels: list[str]  # of all columns
    score: list[int]
    features: list[int]
    repair_groups: list[int]
    named: list[int]  # those that the user asked for, and that must be readable

    @property
    def wanted(self) -> list[int]:
        """The columns that corrections may read."""
        return sorted({*self.features, *self.repair_groups})

    @property
    def unnamed(self) -> list[int]:
        """The features that skmc chose itself."""
        return [position for position in self.wanted if position not in self.named]

    def without(self, positions: Collection[int]) -> "ColumnRoles":
        """Return the roles with these columns taken out of the features."""
        return replace(self, features=[p for p in self.features if p not in positions])

    def make_encoder(
        self,
        table: Table,
        summary: DatasetSummary,
        times: Collection[int],
        read_otherwise: Collection[int],
        is_rate_table: bool,
    ) -> ColumnEncoder:
        """Bin the wanted columns. Skip ids, unless the user named them.

        The columns at ``times`` get a bin for values later than any at fit. Those in
        ``read_otherwise`` are embeddings, or ids that get offsets, and need no bins. A
        rate table has finer ranges, and lists each id just once, by its offset.
        """
        counts = {}
        for position in self.wanted:
            if is_rate_table and position in read_otherwise:
                continue
            column = summary.columns[position]
            is_named = position in self.named
            if not column.is_nested and (
                is_named or not looks_like_ids(column.counts, summary.n_weighted)
            ):
                counts[position] = column.counts
        n_ranges = N_FINE_RANGES if is_rate_table else N_RANGES
        encoder = make_encoder(table, counts, times, n_ranges)
        read = {*encoder.positions, *read_otherwise}
        if lost := [self.labels[p] for p in self.named if p not in read]:
            raise ValueError(
                f"Corrections cannot read {short_list(lost)}: free text, nested values "
                "and ids that do not repeat form no groups. An embedding needs vectors "
                "of one length, in memory. Leave them out of features and "
                "repair_groups."
            )
        return encoder

    def in_encoder(self, features: ColumnEncoder) -> tuple[list[int], list[int]]:
        """Return the features and the repair groups, as indices into the encoder."""
        place = {position: index for index, position in enumerate(features.positions)}
        readable = [place[p] for p in self.features if p in place]
        return readable, [place[p] for p in self.repair_groups if p in place]

    def embeddings(self, dataset: Dataset, summary: DatasetSummary) -> list[int]:
        """Return the wanted columns that hold vectors. On Dask, none is read."""
        nested = [p for p in self.wanted if summary.columns[p].is_nested]
        if not nested or not dataset.in_memory:
            return []
        return [p for p in nested if dataset.rows.table.vectors(p) is not None]

    def left_out(self, read: Collection[int]) -> list[str]:
        """Return the names of the wanted columns that are not among those ``read``."""
        return [self.labels[p] for p in self.wanted if p not in read]


def assign_roles(
    table: Table, score_column: Any, features: Any, repair_groups: Any
) -> ColumnRoles:
    """Find the columns that the options name. By default, all others are features."""

    def find(names: Any, argument: str) -> list[int]:
        return [] if names is None else table.positions(names, argument)

    score = find(score_column, "score_column")
    if score_column is not None and not score:
        raise ValueError("score_column is empty. Name the column that holds the score.")
    groups = find(repair_groups, "repair_groups")
    chosen = find(features, "features")
    default = [
        position for position in table.default_positions() if position not in score
    ]
    labels = [table.label(position) for position in range(len(table.names))]
    return ColumnRoles(
        labels, score, default if features is None else chosen, groups, chosen + groups
    )
