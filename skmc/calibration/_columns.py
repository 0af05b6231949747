"""Which columns of X hold the score, and which the corrections may read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmc._binning._counts import ValueCounts, count_numbers
from skmc._binning._encoder import ColumnEncoder, make_encoder
from skmc._dataset._diagnostics import can_restate_y, follows_y
from skmc._dataset._identifiers import looks_like_ids
from skmc._frames._table import Table
from skmc._utils._messages import short_list
from skmc.calibration._pieces import FitSurvey

_COPY = (
    "Column {!r} is a copy of {}, and corrections will learn from it. Drop it from X, "
    "or name the features."
)


@dataclass(frozen=True)
class ColumnRoles:
    """Positions in X."""

    labels: list[str]
    score: list[int]
    features: list[int]
    repair_groups: list[int]
    named: list[int]  # those that the user asked for, and that must be readable

    @property
    def wanted(self) -> list[int]:
        return sorted({*self.features, *self.repair_groups})

    def make_encoder(
        self, table: Table, counts: list[ValueCounts], n_rows: int
    ) -> ColumnEncoder:
        """Bin the wanted columns, whose values are counted."""
        kept = {
            position: own
            for position, own in zip(self.wanted, counts, strict=True)
            if position in self.named or not looks_like_ids(own, n_rows)
        }
        features = make_encoder(table, kept)
        if lost := [self.labels[p] for p in self.named if p not in features.positions]:
            raise ValueError(
                f"Corrections cannot read {short_list(lost)}: ids, free text and nested "
                "values form no groups. Leave them out of features and repair_groups."
            )
        return features

    def copies_of_y(self, found: FitSurvey) -> Iterator[str]:
        """Catch the outcome being left in a frame, where corrections would read it."""
        for at, own, differs in zip(
            self.wanted, found.counts, found.unlike_y, strict=True
        ):
            if (
                not differs
                and at not in self.named
                and can_restate_y(own, found.n_rows)
            ):
                yield _COPY.format(self.labels[at], "y")

    def copies_of_time(self, table: Table, time: np.ndarray) -> Iterator[str]:
        """Catch the time of follow-up being left in a frame."""
        if table.is_frame and can_restate_y(count_numbers(time, None), len(time)):
            for at in set(self.wanted) - set(self.named):
                if follows_y(table, at, time):
                    yield _COPY.format(self.labels[at], "y's time")

    def among(self, features: ColumnEncoder) -> tuple[list[int], list[int]]:
        """Return the features and the repair groups, by place among binned columns."""
        place = {position: index for index, position in enumerate(features.positions)}
        readable = [place[p] for p in self.features if p in place]
        return readable, [place[p] for p in self.repair_groups]

    def left_out(self, features: ColumnEncoder) -> list[str]:
        return [self.labels[p] for p in self.wanted if p not in features.positions]


def assign_roles(
    table: Table, score_column: Any, features: Any, repair_groups: Any
) -> ColumnRoles:
    """Find the columns that the arguments name."""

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
