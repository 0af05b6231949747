"""Count the values of a monitor's first rows, and choose the columns to watch."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._counts import NumberCounts, count_numbers
from skmc._dataset._dataset import Dataset
from skmc._dataset._subgroups import MAX_AUTO_CATEGORIES, why_unusable
from skmc._dataset._summary import ColumnSummary, summarize_columns
from skmc._frames._dates import look_like_dates
from skmc._versions import Record
from skmc.monitoring._batches import Batch

FIRST_ROWS = 200  # the length of the warm-up, whose rows define the first bins


def _summaries(dataset: Dataset, positions: list[int]) -> list[ColumnSummary]:
    """Count the rows, and not the weights, of each value of these columns."""
    return summarize_columns(positions, True, None, replace(dataset.rows, weight=None))


@dataclass(frozen=True, eq=False)
class WarmupCounts(Record, tag="outset", in_files=True):
    """Value counts of the columns and predictions during a monitor's warm-up.

    They are collected until there are ``FIRST_ROWS`` rows, and then define the bins.
    """

    keys: list[Any]
    labels: list[str]
    surveys: list[ColumnSummary]
    predictions: NumberCounts

    @classmethod
    def of(cls, dataset: Dataset, positions: list[int], batch: Batch) -> "WarmupCounts":
        """Count one batch's predictions, and its columns at ``positions``."""
        table = dataset.columns
        return cls(
            [table.names[at] for at in positions],
            [table.label(at) for at in positions],
            _summaries(dataset, positions),
            count_numbers(batch.prediction, batch.exposure),
        )

    def with_batch(self, dataset: Dataset, batch: Batch) -> "WarmupCounts":
        """Return the counts with another batch added."""
        positions = dataset.columns.positions(self.keys, "The monitor")
        new = self.of(dataset, positions, batch)
        surveys = [
            _joined(*pair) for pair in zip(self.surveys, new.surveys, strict=True)
        ]
        predictions = self.predictions + new.predictions
        assert isinstance(predictions, NumberCounts)
        return replace(self, surveys=surveys, predictions=predictions)


def _joined(old: ColumnSummary, new: ColumnSummary) -> ColumnSummary:
    """Add up two summaries of a column. It follows y if it does so in the new rows.

    In a few rows at a time any column seems to follow y, so there must be 50.
    """
    weights = new.counts.weights
    n_rows = sum(weights.values()) if isinstance(weights, dict) else weights.sum()
    return replace(old + new, is_recoded_y=bool(new.is_recoded_y and n_rows >= 50))


@dataclass(frozen=True, eq=False)
class Candidate(Record, tag="candidate_column", in_files=True):
    """A column that subgroups="auto" may watch, with the counts of its ``n_rows``.

    Few rows can mislead: 300 stores look like ids in 200 rows, and while y is constant,
    a copy of y looks like any constant column. Such a column waits for more rows.
    """

    key: Any
    label: str
    summary: ColumnSummary
    n_rows: int
    may_be_y: bool  # whether y was constant in the last batch of the warm-up

    def with_batch(self, dataset: Dataset) -> "Candidate":
        """Return the candidate with a batch's values, if the batch has this column."""
        table = dataset.columns
        if self.key not in table.names:
            return self
        (new,) = _summaries(dataset, [table.position(self.key, "The monitor")])
        summary = _joined(self.summary, new)
        return replace(self, summary=summary, n_rows=self.n_rows + table.n_rows)

    @property
    def _is_constant(self) -> bool:
        counts = self.summary.counts
        return len(counts) + (counts.missing > 0) < 2 and not self.summary.is_nested

    @property
    def reason(self) -> str | None:
        """Why the column is left out, or None if it is to be watched.

        Unlike in an audit, constant columns are kept, since they may gain categories.
        Dates are left out, since later batches fall outside the first ranges.
        """
        if holds_dates(self.summary):
            return "dates"
        if self._is_constant:
            return "constant like y" if self.may_be_y else None
        return why_unusable(self.summary, self.n_rows)

    @property
    def must_wait(self) -> bool:
        """Whether more rows could change the ``reason`` to leave the column out."""
        summary = self.summary
        if holds_dates(summary) or summary.is_nested:
            return False
        if self._is_constant:
            return True
        is_copy = summary.is_y or summary.is_recoded_y or summary.is_score
        return not is_copy and len(summary.counts) <= MAX_AUTO_CATEGORIES

    @property
    def note(self) -> str:
        """The report's sentence on a column that is left out."""
        return f"Left out, as {self.reason}: {self.label!r}."


def columns_to_hash(first: WarmupCounts, batch: Batch) -> list[Any]:
    """Return the columns that help to tell a repeated row, judging by the first batch.

    A column may differ between two copies of a row, as the date of the extract does. So
    dates are not used, and no column is if unrounded predictions tell the rows apart.
    """
    scores = np.unique(batch.prediction)
    n_unrounded = np.sum(~np.isclose(scores, scores.round(4), 1e-6, 0))
    if n_unrounded > max(0.9 * len(batch.y), 20):
        return []
    pairs = zip(first.keys, first.surveys, strict=True)
    return [key for key, summary in pairs if not holds_dates(summary)]


def holds_dates(summary: ColumnSummary) -> bool:
    """Tell whether a column holds dates, as such or as text."""
    counts = summary.counts
    if isinstance(counts, NumberCounts):
        return counts.kind == "date"
    return look_like_dates(pd.Series(map(str, counts.weights), dtype=object))
