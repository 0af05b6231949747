"""Encode the feature columns of X as one array of bins, and impute unseen values."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from skmc._binning._coding import (
    N_RANGES,
    UNKNOWN_BIN,
    CategoryCoding,
    Coding,
    RangeCoding,
    fine_coding,
    time_coding,
)
from skmc._binning._counts import (
    NumberCounts,
    ValueCounts,
    count_values,
    quantile_starts,
)
from skmc._binning._embeddings import ClusterCoding
from skmc._binning._neighbours import Neighbours
from skmc._frames._columns import NumericColumn, check_time_zone, time_zone_kind
from skmc._frames._table import Table
from skmc._utils._messages import short_list
from skmc._utils._threads import MANY_ROWS, Threads
from skmc._utils._warnings import warn
from skmc._versions import Fields, Record

# An unseen value is imputed by at most this many bins of its column.
_MAX_IMPUTED_BINS = 32
MAX_IMPUTATIONS = _MAX_IMPUTED_BINS**2
# With more combinations of bins than that, N_SAMPLED of them are chosen by a lattice
# rule of Korobov's (1959) form.
N_SAMPLED, _LATTICE_BASE = 1021, 76


@dataclass(frozen=True, eq=False)
class ColumnEncoder(Record, tag="features", in_files=True):
    """Bins the feature columns of X, given each one's position and fitted coding.

    One column of X may give several binned columns, which then share its position.
    """

    positions: list[int]
    codings: list[Coding]
    clocks: list[str]  # each column's time zone at fit: "utc", "naive" or "zoned"
    # By position: what turns an embedding into the numbers that its codings bin.
    embeddings: dict[int, Neighbours] = field(default_factory=dict)

    @classmethod
    def of(cls, positions: list[int], codings: list[Coding]) -> "ColumnEncoder":
        """Return an encoder that does not check for a change of time zone."""
        return cls(positions, codings, ["utc"] * len(codings))

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        return {"clocks": ["utc"] * len(stored["codings"])} | stored

    @staticmethod
    def _upgrade_from_2(stored: Fields) -> Fields:
        return {"embeddings": {}} | stored

    @property
    def names(self) -> list[str]:
        """The name of the column of X that each binned column comes from."""
        pairs = zip(self.positions, self.codings, strict=True)
        return [self.embeddings.get(at, coding).name for at, coding in pairs]

    @property
    def outputs(self) -> dict[int, int]:
        """The one output that a binned column is about, for those that have one."""
        return {
            self.positions.index(at) + index: output
            for at, each in self.embeddings.items()
            for index, output in enumerate(each.column_outputs())
            if output is not None
        }

    def plus(self, position: int, codings: list[Any]) -> "ColumnEncoder":
        """Return the encoder with more binned columns, all from one column of X."""
        return replace(
            self,
            positions=self.positions + [position] * len(codings),
            codings=self.codings + codings,
            clocks=self.clocks + ["utc"] * len(codings),
        )

    def encode(
        self, table: Table, threads: Threads, dtype: type = np.uint8
    ) -> np.ndarray:
        """Return the bins, of shape (n_columns, n_rows).

        Codings of more than 255 bins, as an audit may have, need ``dtype=np.int16``.
        """
        codes: np.ndarray = np.empty((len(self.codings), table.n_rows), dtype)

        def fill(index: int) -> None:
            at, coding = self.positions[index], self.codings[index]
            column: Any
            if at in derived:
                values = derived[at][index - self.positions.index(at)]
                column = NumericColumn(values.astype(float))
            elif isinstance(coding, ClusterCoding):
                length = len(coding.projection.mean)
                column = coding.clusters(table.vectors_of_length(at, length))
            else:
                column = table.column(at)
            codes[index] = coding.encode(column)
            check_time_zone(coding.name, self.clocks[index], column)

        table.fetch(self.positions)
        derived = {
            at: each.columns(table.vectors_of_length(at, len(each.projection.mean)))
            for at, each in self.embeddings.items()
        }
        n_categorical = sum(
            isinstance(coding, CategoryCoding) for coding in self.codings
        )
        run = threads.map if table.n_rows * max(n_categorical, 1) >= MANY_ROWS else map
        list(run(fill, range(len(codes))))
        return codes

    def report_unknown(self, table: Table, codes: np.ndarray, handling: str) -> None:
        """Warn of values unseen at fit, or raise if ``handling`` is "error"."""
        for index in np.flatnonzero((codes == UNKNOWN_BIN).any(axis=1)):
            values = table.raw(self.positions[index])[codes[index] == UNKNOWN_BIN]
            message = (
                f"Column {self.codings[index].name!r} has values that fit never saw: "
                f"{short_list(list(dict.fromkeys(map(str, values))))}."
            )
            if handling == "error":
                raise ValueError(f"{message} handle_unknown='neutral' accepts them.")
            warn(f"{message} They get an average correction.")

    def imputations(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bins to impute for unseen values in ``columns``, with weights.

        The bins have shape (n_columns, n_choices), and the weights (n_choices,). A row
        with unseen values gets the weighted mean of its predictions over the choices.
        These are all combinations of the columns' imputed bins, or a lattice sample if
        there are too many. Unlike a random sample, an export can reproduce a lattice.
        """
        bins, shares = zip(
            *(imputed_bins(self.codings[c]) for c in columns), strict=True
        )
        if len(bins) == 1:
            return bins[0][None].astype(np.uint8), shares[0]
        if math.prod(map(len, bins)) <= MAX_IMPUTATIONS:
            grid = np.array(np.meshgrid(*bins, indexing="ij"), np.uint8)
            return grid.reshape(len(bins), -1), reduce(np.kron, shares)
        steps = np.outer([*map(lattice_step, columns.tolist())], range(N_SAMPLED))
        points = (steps % N_SAMPLED + 0.5) / N_SAMPLED
        drawn = [
            column_bins[np.searchsorted(np.cumsum(share), point)]
            for column_bins, share, point in zip(bins, shares, points, strict=True)
        ]
        return np.array(drawn, np.uint8), np.full(N_SAMPLED, 1 / N_SAMPLED)


def lattice_step(column: int) -> int:
    """Return a column's multiplier in the lattice rule that samples imputations."""
    return pow(_LATTICE_BASE, column, N_SAMPLED)


def imputed_bins(coding: Coding) -> tuple[np.ndarray, np.ndarray]:
    """Return the bins to impute for a column's unseen value, and their weights.

    They are the commonest categories, or the middle bins of quantile ranges. The
    weights sum to 1.
    """
    shares = coding.shares
    if isinstance(coding, RangeCoding):
        filled = np.flatnonzero(shares)  # all but the bin of later times
        starts = quantile_starts(shares[filled], _MAX_IMPUTED_BINS)
        bins = filled[(starts + np.append(starts[1:], len(filled))) // 2]
        shares = np.add.reduceat(shares[filled], starts)
    else:
        bins = np.sort(np.argsort(-shares.round(12), kind="stable")[:_MAX_IMPUTED_BINS])
        shares = shares[bins]
    return bins, shares / shares.sum()


def count_columns(
    table: Table, positions: list[int], weight: np.ndarray | None, n_jobs: int | None
) -> list[ValueCounts]:
    """Return the weighted value counts of the column at each of ``positions``."""
    table.fetch(positions)
    with Threads(n_jobs if table.n_rows >= MANY_ROWS else 1) as threads:
        return threads.map(lambda at: count_values(table.column(at), weight), positions)


def make_encoder(
    table: Table,
    counts: dict[int, ValueCounts],
    times: Collection[int] = (),
    n_ranges: int = N_RANGES,
) -> ColumnEncoder:
    """Fit a ``ColumnEncoder`` from value counts, which are keyed by position in X.

    Columns whose categories are all rare are left out. Those at the positions
    ``times`` get a ``time_coding``. A numeric column has up to ``n_ranges`` groups.
    """
    codings: dict[int, Coding] = {}
    for at, each in counts.items():
        if at in times and isinstance(each, NumberCounts):
            codings[at] = time_coding(table.label(at), each, n_ranges)
        else:
            codings[at] = fine_coding(table.label(at), each, n_ranges=n_ranges)
    usable = {at: coding for at, coding in codings.items() if not coding.is_all_pooled}
    clocks = [
        time_zone_kind(table.column(at))
        if getattr(coding, "kind", "") == "date"
        else "utc"
        for at, coding in usable.items()
    ]
    return ColumnEncoder(list(usable), list(usable.values()), clocks)
