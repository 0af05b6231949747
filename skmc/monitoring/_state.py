"""The immutable state of a monitor, and the steps that update it with a batch.

Each update returns a new state, so a batch that fails leaves the old one intact.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._coding import score_coding
from skmc._binning._counts import NumberCounts, count_numbers
from skmc._dataset._dataset import Dataset, are_auto
from skmc._dataset._subgroups import wanted_columns, why_unusable
from skmc._dataset._summary import ColumnSummary, summarize_columns
from skmc._frames._dates import look_like_dates
from skmc._frames._table import Table
from skmc._inference._betting import geometric_tail
from skmc._inference._wealth import BETS, N_RANGES, TOTALS, Wealth
from skmc._segments import list_intersections
from skmc._utils._warnings import warn
from skmc._versions import Record
from skmc.monitoring._batches import Batch, BatchLog
from skmc.monitoring._betting_config import BettingConfig
from skmc.monitoring._columns import MAX_NEW_CATEGORIES, UNLISTED, MonitoredColumn
from skmc.monitoring._segments import (
    MAX_SEGMENTS,
    SegmentAdder,
    count_first_segments,
    shares_of_new,
)

FIRST_ROWS = 200  # the length of the warm-up, whose rows define the bins
_ROWS_AT_ONCE = 25_000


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
            summarize_columns(
                positions,
                True,
                None,
                replace(dataset.rows, weight=None),
            ),
            count_numbers(batch.prediction, batch.exposure),
        )

    def with_batch(self, dataset: Dataset, batch: Batch) -> "WarmupCounts":
        """Return the counts with another batch added."""
        positions = dataset.columns.positions(self.keys, "The monitor")
        new = self.of(dataset, positions, batch)
        # In a few rows at a time, any column seems to follow y.
        pairs = zip(self.surveys, new.surveys, strict=True)
        surveys = [replace(a + b, is_recoded_y=False) for a, b in pairs]
        predictions = self.predictions + new.predictions
        assert isinstance(predictions, NumberCounts)
        return replace(self, surveys=surveys, predictions=predictions)


@dataclass(frozen=True, eq=False)
class State(Record, tag="monitor", in_files=True):
    """Everything that a monitor keeps between batches.

    During the warm-up, ``outset`` holds the value counts, and the only segment that is
    tested is all rows, at all scores. Afterwards ``outset`` is None.
    """

    rules: BettingConfig
    max_depth: int
    level: float
    has_exposure: bool
    outset: WarmupCounts | None
    columns: list[MonitoredColumn]
    score_edges: np.ndarray
    n_expected: int  # segments, from the groups of the first rows
    keys: np.ndarray
    wealth: Wealth
    log: BatchLog
    n_rows: int
    notes: list[str]

    @classmethod
    def empty(
        cls,
        rules: BettingConfig,
        max_depth: int,
        level: float,
        has_exposure: bool,
    ) -> "State":
        """Return the state of a monitor that has seen no rows."""
        return cls(
            rules,
            max_depth,
            level,
            has_exposure,
            outset=None,
            columns=[],
            score_edges=np.empty(0),
            n_expected=1,
            keys=np.empty((0, 2 * max_depth), np.int32),
            wealth=Wealth.at_start(np.empty(0)),
            log=BatchLog([], np.empty(0, np.int64)),
            n_rows=0,
            notes=[],
        )

    @property
    def watched(self) -> list[MonitoredColumn]:
        """The columns in use, without those that were replaced by a binned version."""
        return [each for each in self.columns if not each.is_retired]

    @property
    def column_keys(self) -> list[Any]:
        """The columns that each batch must have."""
        return self.outset.keys if self.outset else [each.key for each in self.watched]

    def after(self, dataset: Dataset, batch: Batch, subgroups: Any) -> "State":
        """Return the state once this batch is counted."""
        self._check_names(dataset.columns)
        if self.n_rows < FIRST_ROWS:
            state = self._with_warmup_batch(dataset, batch, subgroups)
        else:
            state = self._with_new_ranges(dataset.columns)._with_scores_checked(batch)
        state, groups = state._with_new_categories(dataset.columns)
        return state._with_bets(batch, groups)._with_dispersion_checked(batch)

    def _check_names(self, table: Table) -> None:
        """Raise a ValueError if the batch lacks a column that is monitored."""
        if lacking := [key for key in self.column_keys if key not in table.names]:
            raise ValueError(
                f"X lacks the column {lacking[0]!r}. Give each batch the columns of "
                "the first, as a frame if that was one, and else as an array."
            )

    def _with_new_ranges(self, table: Table) -> "State":
        """Replace categorical codings by ranges where a column now has many numbers."""
        pairs = [(old, old.as_ranges(table)) for old in self.columns]
        columns = [replace(old, is_retired=True) if new else old for old, new in pairs]
        return replace(self, columns=columns + [new for _, new in pairs if new])

    def _with_scores_checked(self, batch: Batch) -> "State":
        """Warn if most of a batch's varied predictions fall in a single score range."""
        some = batch.prediction[:: len(batch.y) // 1000 + 1]
        ranges = np.searchsorted(
            self.score_edges, np.quantile(some, [0.1, 0.9]), "right"
        )
        if len(some) < FIRST_ROWS or np.ptp(ranges) or len(np.unique(some)) < N_RANGES:
            return self
        return self._with_warning(
            "Most predictions of a batch fell in one of the first batch's ranges. Gaps "
            "that cancel within it are not seen: if this lasts, start a new monitor."
        )

    def _with_warmup_batch(
        self, dataset: Dataset, batch: Batch, subgroups: Any
    ) -> "State":
        """Add a batch to the warm-up counts, and end the warm-up at ``FIRST_ROWS``."""
        if self.outset is None:
            outset = WarmupCounts.of(dataset, wanted_columns(dataset, subgroups), batch)
        else:
            outset = self.outset.with_batch(dataset, batch)
        n_rows, rules = self.n_rows + len(batch.y), self.rules
        if rules.is_automatic:
            usual = rules.usual_tolerance(outset.predictions, n_rows)
            rules = replace(rules, absolute=usual)
        state = replace(self, rules=rules, outset=outset)
        if n_rows < FIRST_ROWS:
            return state
        return state._with_warmup_ended(
            outset, n_rows, are_auto(subgroups), dataset.wording.max_depth
        )

    def _with_warmup_ended(
        self, outset: WarmupCounts, n_rows: int, is_auto: bool, depth_name: str
    ) -> "State":
        """End the warm-up: choose the columns, and fix their bins and score ranges."""
        columns, notes = [], []
        for key, label, summary in zip(
            outset.keys, outset.labels, outset.surveys, strict=True
        ):
            if is_auto and (reason := _why_unwatched(summary, n_rows)):
                notes.append(f"Left out, as {reason}: {label!r}.")
            elif summary.is_nested:
                raise ValueError(
                    f"Column {label!r} holds nested values. Leave it out of subgroups."
                )
            else:
                columns.append(MonitoredColumn.of(key, label, summary.counts))
        if self.n_rows:
            notes.append(
                f"The first {self.n_rows:,} rows were too few to cut groups from, and "
                "count only towards all rows."
            )
        sizes = [each.n_groups for each in columns]
        scores = outset.predictions
        return replace(
            self,
            outset=None,
            columns=columns,
            score_edges=score_coding(scores, N_RANGES).edges
            if len(scores)
            else np.empty(0),
            n_expected=count_first_segments(sizes, self.max_depth, depth_name),
            notes=self.notes + notes,
        )

    def _with_new_categories(self, table: Table) -> tuple["State", np.ndarray]:
        """Add a batch's unseen categories to the columns.

        Return the new state, and the rows' groups, of shape (n_columns, n_rows).
        """
        state, columns = self, []
        groups = np.zeros((len(self.columns), table.n_rows), np.int16)
        for at, old in enumerate(self.columns):
            if old.is_retired:
                columns.append(old)
                continue
            column, groups[at] = old.read(table)
            columns.append(column)
            if column.n_new == MAX_NEW_CATEGORIES and (groups[at] == UNLISTED).any():
                state = state._with_warning(
                    f"{column.coding.name!r} has gained {MAX_NEW_CATEGORIES} "
                    "categories. Any more are watched together, as rare categories."
                )
        return replace(state, columns=columns), groups

    def _with_bets(self, batch: Batch, groups: np.ndarray) -> "State":
        """Update each segment's wealth (its evidence) with a batch's payoffs."""
        intersections = list_intersections([1] * len(groups), self.max_depth, "")
        retired = {at for at, each in enumerate(self.columns) if each.is_retired}
        adder = SegmentAdder(self.keys, [*filter(retired.isdisjoint, intersections)])
        ranges = np.searchsorted(self.score_edges, batch.prediction, "right")
        for start in range(0, len(ranges), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            adder.add(groups[:, rows], ranges[rows], self.rules.terms(batch[rows]))
        sums = adder.sums()
        if not len(self.score_edges):
            sums[:, 1:] = 0  # no range is bet on before the ranges are known
        payoffs, totals = np.split(sums, [-len(TOTALS)], axis=2)
        n_old = len(self.keys)
        shares = shares_of_new(n_old, len(sums) - n_old, self.n_expected)
        wealth = self.wealth.with_segments(shares)
        state = replace(
            self,
            keys=adder.keys,
            wealth=wealth.after(payoffs.reshape(-1, *BETS), totals, self.level),
            n_rows=self.n_rows + len(ranges),
        )
        if not adder.is_full:
            return state
        return state._with_warning(
            f"The limit of {MAX_SEGMENTS:,} segments is reached, and new ones are not "
            "watched. Start a monitor with fewer subgroups."
        )

    def _with_dispersion_checked(self, batch: Batch) -> "State":
        """Warn if some counts are more dispersed than the test for counts allows."""
        if self.rules.outcome != "count":
            return self
        # Even at three times its prediction, a count should not be so far out.
        tails = geometric_tail(batch.y, 3 * batch.prediction * batch.exposure + 1)
        if tails.min() > 1e-12:
            return self
        return self._with_warning(
            "Some counts are far too large for their predictions. If y varies so "
            "widely, an alarm of 'too high' may be false: cap y, and give bounds."
        )

    def _with_warning(self, note: str) -> "State":
        """Issue a warning and record it in ``notes``, unless it is there already."""
        if note in self.notes:
            return self
        warn(note)
        return replace(self, notes=[*self.notes, note])


def _why_unwatched(summary: ColumnSummary, n_rows: int) -> str | None:
    """Return why subgroups="auto" leaves a column out, or None to watch it.

    Unlike in an audit, constant columns are kept, since they may gain categories. Dates
    are left out, since later batches fall outside the first ranges.
    """
    counts = summary.counts
    if isinstance(counts, NumberCounts):
        holds_dates = counts.kind == "date"
    else:
        holds_dates = look_like_dates(pd.Series(map(str, counts.weights), dtype=object))
    if holds_dates:
        return "dates"
    is_constant = len(counts) + (counts.missing > 0) < 2
    if is_constant and not summary.is_nested:
        return None
    return why_unusable(summary, n_rows)
