"""Count what a dataset holds, in one pass. The counts add up over partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._counts import SKETCH_SIZE, CategoryCounts, ValueCounts, count_values
from skmc._dataset._leaks import is_recoded_y, repeated_argument
from skmc._dataset._partition import Partition
from skmc._frames._columns import NumericColumn, read_column
from skmc._frames._partitions import Partitions
from skmc._utils._threads import MANY_ROWS, Threads
from skmc._versions import Record

# A label whose rows have no weight is still a class, so it is counted with this one.
_TINY_WEIGHT = 1e-300


@dataclass(frozen=True)
class ColumnSummary(Record, tag="survey", in_files=True):
    """The value counts of one column of X, and whether it repeats y or the score."""

    counts: ValueCounts
    is_nested: bool  # its cells are lists, dicts or the like
    is_y: bool
    is_recoded_y: bool = field(metadata={"stored_as": "follows_y"})
    is_score: bool

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        return ColumnSummary(
            self.counts + other.counts,
            self.is_nested or other.is_nested,
            self.is_y and other.is_y,
            self.is_recoded_y and other.is_recoded_y,
            self.is_score and other.is_score,
        )


class ScoreRange(NamedTuple):
    """How many scores cannot be probabilities."""

    n_below_0: int
    n_above_1: int

    @classmethod
    def of(cls, scores: np.ndarray) -> "ScoreRange":
        return cls(int((scores < 0).sum()), int((scores > 1).sum()))


class TotalCounts(NamedTuple):
    """What y holds before it is divided by its exposure: numbers of rows."""

    n_zeros: int
    n_ones_and_twos: int
    n_not_counts: int  # negative, or not whole


@dataclass(frozen=True)
class DatasetSummary:
    """Counts over all rows of a dataset, small enough to collect from a cluster."""

    n_rows: int
    n_weighted: int  # rows with a positive weight
    n_cases: int  # the same, or with trials, the cases in those rows
    total_weight: float
    labels: ValueCounts  # of y
    scores: ScoreRange
    totals: TotalCounts
    moments: np.ndarray  # from ``_weight_moments``
    columns: dict[int, ColumnSummary]  # by position in X
    # For a fit: the columns that repeat another argument, and that argument's name.
    repeats: dict[int, str]

    def distinct_y(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct values of y and their weights, to stand for all rows."""
        labels = self.labels
        if isinstance(labels, CategoryCounts):
            values = np.array(list(labels.weights))
            weights = np.array(list(labels.weights.values()))
        else:
            values, weights = labels.values, labels.weights
            if not (values % 1).any():
                values = values.astype(int)
        return values, weights * (weights > _TINY_WEIGHT**0.5)


def summarize(
    partitions: Partitions, positions: Sequence[int], n_jobs: int | None
) -> DatasetSummary:
    """Summarize y, the weights, the scores and the columns at ``positions``."""
    count = partial(_count, positions, partitions.in_memory, n_jobs)
    sizes, labels, scores, totals, moments, columns, repeats = partitions.sum(count)
    n_rows, n_weighted, total_weight, n_cases = sizes
    return DatasetSummary(
        n_rows,
        n_weighted,
        n_cases,
        total_weight,
        labels,
        ScoreRange(*scores),
        TotalCounts(*totals),
        moments,
        dict(zip(positions, columns, strict=True)),
        {
            position: names[0]
            for position, names in zip(positions, repeats, strict=True)
            if len(set(names)) == 1 and names[0]
        },
    )


def _count(
    positions: Sequence[int], is_exact: bool, n_jobs: int | None, partition: Partition
) -> list[Any]:
    """Return one partition's share of the summary, as lists that add up by item.

    Unless ``is_exact``, the value counts of a column are thinned to a fixed size.
    """
    y, weight = partition.y, partition.weight
    labels = read_column(y)
    if labels is None:
        raise ValueError("y must hold numbers or labels.")
    sizes = [len(y), len(y), float(len(y))]
    label_weight = None
    if weight is not None:
        sizes = [len(y), int(np.count_nonzero(weight)), float(weight.sum())]
        if not is_exact:
            label_weight = np.maximum(weight, _TINY_WEIGHT)
    trials = partition.trials
    if trials is None:
        sizes.append(sizes[1])
    else:
        sizes.append(int(trials[partition.weight_or_ones > 0].sum()))
    columns = summarize_columns(positions, is_exact, n_jobs, partition)
    return [
        sizes,
        count_values(labels, label_weight).thinned(SKETCH_SIZE),
        list(ScoreRange.of(partition.scores)),
        list(_count_totals(partition)),
        _weight_moments(partition),
        columns,
        [_repeats_in(partition, position) for position in positions],
    ]


def summarize_columns(
    positions: Sequence[int], is_exact: bool, n_jobs: int | None, partition: Partition
) -> list[ColumnSummary]:
    """Summarize some columns of a partition. Unless ``is_exact``, thin the counts."""
    table = partition.table
    outcomes = [each for each in (partition.y, partition.time) if each is not None]
    if partition.trials is not None:
        outcomes += [
            partition.totals,
            partition.trials,
            partition.trials - partition.totals,
        ]

    def summarize_column(position: int) -> ColumnSummary:
        column = table.column(position)
        if column is None:
            return ColumnSummary(CategoryCounts({}, 0.0), True, False, False, False)
        counts = count_values(column, partition.weight)
        return ColumnSummary(
            counts if is_exact else counts.thinned(SKETCH_SIZE),
            is_nested=False,
            is_y=position in (partition.y_copies or ())
            or any(table.holds(position, each) for each in outcomes),
            is_recoded_y=is_recoded_y(table, position, partition.y),
            is_score=isinstance(column, NumericColumn)
            and any(table.holds(position, score) for score in partition.given_scores),
        )

    table.fetch(positions)
    with Threads(n_jobs if table.n_rows >= MANY_ROWS else 1) as threads:
        return threads.map(summarize_column, positions)


def _repeats_in(partition: Partition, position: int) -> tuple[str | None, ...]:
    """Return the argument of a fit that a column repeats, in a tuple: those add up.

    The tuple is empty if the partition cannot tell, or belongs to an audit.
    """
    if len(partition.scores) or len(partition.y) < 2:
        return ()
    return (repeated_argument(partition, position),)


def _weight_moments(partition: Partition) -> np.ndarray:
    """Return the 4 × 4 sums of products of 1, y, the weight and "y is not whole"."""
    y, weight = partition.y, partition.weight
    if weight is None or partition.exposure is not None or y.dtype.kind not in "iuf":
        return np.zeros((4, 4))
    y, weight = y[weight > 0], weight[weight > 0]
    with np.errstate(all="ignore"):  # a y that is too large is refused later
        terms = np.array([np.ones(len(y)), y, weight, y != y.round()])
        return np.einsum("in,jn", terms, terms)


def _count_totals(partition: Partition) -> TotalCounts:
    """Classify each row's rate × exposure. Without an exposure, all counts are 0."""
    if partition.exposure is None:
        return TotalCounts(0, 0, 0)
    totals = partition.y * partition.weight
    counts = np.maximum(totals, 0).round()
    return TotalCounts(
        int((totals == 0).sum()),
        int(((counts == 1) | (counts == 2)).sum()),
        int((~np.isclose(totals, counts, 1e-12, 0)).sum()),
    )
