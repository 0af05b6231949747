"""Find an audit's columns in another X, and bin them as the audit did."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skmc._binning._coding import RangeCoding, numeric_values
from skmc._binning._encoder import ColumnEncoder
from skmc._frames._columns import time_zone_kind
from skmc._frames._table import Table
from skmc._utils._messages import did_you_mean, short_list
from skmc._utils._threads import Threads
from skmc._versions import Record

NO_GROUP = -1


@dataclass(frozen=True, eq=False)
class KnownColumns(Record, tag="known_columns"):
    """An encoder, and what it takes to find its columns in any X."""

    encoder: ColumnEncoder
    labels: list[str]  # of each of the encoder's columns in the audited X
    had_names: bool  # whether that X was a frame
    width: int  # its number of columns

    @classmethod
    def of(cls, encoder: ColumnEncoder, table: Table) -> "KnownColumns":
        """Remember the columns of ``table`` that ``encoder`` reads."""
        clocks = [
            time_zone_kind(table.column(at))
            if getattr(coding, "kind", "") == "date"
            else "utc"
            for at, coding in zip(encoder.positions, encoder.codings, strict=True)
        ]
        return cls(
            ColumnEncoder(encoder.positions, encoder.codings, clocks),
            [table.label(at) for at in encoder.positions],
            table.is_frame,
            len(table.names),
        )

    def find(self, table: Table, label: str, position: int) -> int | None:
        """Return where ``table`` has a column of the audited X; None if it has not.

        Frames match by name, and arrays by position. A frame and an array match by
        position only if they are equally wide.
        """
        labels = [table.label(at) for at in range(len(table.names))]
        if table.is_frame and label in labels:
            is_in_place = labels[position : position + 1] == [label]
            return position if is_in_place else labels.index(label)
        if table.is_frame and self.had_names:
            return None
        if table.is_frame or self.had_names:
            return position if len(labels) == self.width else None
        return position if position < len(labels) else None

    def encode(
        self, table: Table, columns: Sequence[int], dtype: type = np.int16
    ) -> np.ndarray:
        """Return the bins of the encoder's ``columns``: (len(columns), n_rows)."""
        encoder = ColumnEncoder(
            [self._position(table, column) for column in columns],
            [self.encoder.codings[column] for column in columns],
            [self.encoder.clocks[column] for column in columns],
        )
        with Threads(1) as threads:
            return encoder.encode(table, threads, dtype)

    def groups(self, table: Table, column: int) -> np.ndarray:
        """Return each row's group in one column.

        A group of one value, such as "children = 2", takes in no other value.
        """
        (codes,), coding = self.encode(table, [column]), self.encoder.codings[column]
        if isinstance(coding, RangeCoding) and coding.exact and coding.n_values:
            read = table.column(self._position(table, column))
            values = numeric_values(read, coding.name, coding.kind)
            named = coding.lows.take(codes, mode="clip")
            # A fraction may have been through a float32.
            is_fraction = (coding.kind == "number") & (named != named.round())
            is_near = np.isclose(values, named, 2.0**-22, 0) & is_fraction
            codes[~(np.isnan(values) | (values == named) | is_near)] = NO_GROUP
        return codes

    def _position(self, table: Table, column: int) -> int:
        """Return where ``table`` has one of the encoder's columns, or raise."""
        label = self.labels[column]
        found = self.find(table, label, self.encoder.positions[column])
        if found is not None:
            return found
        labels = [table.label(at) for at in range(len(table.names))]
        hint = did_you_mean(label, labels) or f"It has {short_list(labels)}."
        if not (table.is_frame and self.had_names):
            hint = (
                f"Without names, columns match by position: the audited X had "
                f"{self.width}, and this one has {len(labels)}."
            )
        raise ValueError(
            f"X lacks the column {label!r}, which the segment needs. {hint}"
        )
