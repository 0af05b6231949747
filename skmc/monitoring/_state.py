"""The immutable state of a monitor, and the steps that update it with a batch.

Each update returns a new state, so a batch that fails leaves the old one intact.
"""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skmc._binning._coding import score_coding
from skmc._dataset._dataset import Dataset, are_auto
from skmc._dataset._subgroups import wanted_columns
from skmc._frames._table import Table
from skmc._inference._wealth import BETS, N_RANGES, TOTALS, Wealth
from skmc._utils._warnings import warn
from skmc._versions import Fields, Record
from skmc.monitoring._batches import Batch
from skmc.monitoring._betting_config import BettingConfig
from skmc.monitoring._columns import MAX_NEW_CATEGORIES, UNLISTED, MonitoredColumn
from skmc.monitoring._history import History
from skmc.monitoring._repeats import BatchLog
from skmc.monitoring._segments import (
    FIRST_SEGMENTS,
    MAX_SEGMENTS,
    SegmentAdder,
    check_first_segments,
    count_segments,
    shares_of_new,
)
from skmc.monitoring._warmup import FIRST_ROWS, Candidate, WarmupCounts, columns_to_hash

_ROWS_AT_ONCE = 25_000
_ROWS_TO_COUNT_GROUPS = 50  # in fewer, each value of a number or an id is a group
_TOLERANCE_DRIFT = 1.2  # the factor by which the automatic tolerance may be out of date


@dataclass(frozen=True, eq=False)
class State(Record, tag="monitor", in_files=True):
    """Everything that a monitor keeps between batches.

    During the warm-up, ``outset`` holds the value counts, and the only segment that is
    tested is all rows, at all scores. Afterwards ``outset`` is None.

    Groups, ranges of scores and the automatic tolerance follow the columns and the
    predictions. Those are known before the outcomes, so the bets stay fair.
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
    has_weights: bool = False
    neg_label: Any = None  # the label that means no, once one has been seen
    history: History = field(default_factory=History)
    waiting: list[Candidate] = field(default_factory=list)
    hashed_columns: list[Any] = field(default_factory=list)  # to tell repeated rows
    # Earlier ``score_edges``, by the number of the first batch that no longer had them.
    old_score_edges: dict[int, np.ndarray] = field(default_factory=dict)

    @staticmethod
    def _upgrade_from_2(stored: Fields) -> Fields:
        return stored | {
            "has_weights": False,
            "neg_label": None,
            "history": History(),
            "waiting": [],
            "hashed_columns": [*dict.fromkeys(each.key for each in stored["columns"])],
            "old_score_edges": {},
        }

    @classmethod
    def empty(
        cls,
        rules: BettingConfig,
        max_depth: int,
        level: float,
        dataset: Dataset,
    ) -> "State":
        """Return the state before the first batch, which is ``dataset``."""
        max_depth = min(max_depth, len(dataset.columns.names))
        return cls(
            rules,
            max_depth,
            level,
            dataset.has_exposure,
            outset=None,
            columns=[],
            score_edges=np.empty(0),
            n_expected=1,
            keys=np.empty((0, 2 * max_depth), np.int32),
            wealth=Wealth.at_start(np.empty(0)),
            log=BatchLog(),
            n_rows=0,
            notes=[],
            has_weights=dataset.weight_name is not None,
        )

    @property
    def watched(self) -> list[MonitoredColumn]:
        """The columns in use, without those that were replaced."""
        return [each for each in self.columns if not each.is_retired]

    @property
    def column_keys(self) -> list[Any]:
        """The columns that each batch must have."""
        return self.outset.keys if self.outset else [each.key for each in self.watched]

    def score_edges_at(self, batch: int) -> np.ndarray:
        """Return the edges of the ranges of scores that held for a batch's bets."""
        later = [until for until in self.old_score_edges if batch < until]
        return self.old_score_edges[min(later)] if later else self.score_edges

    def after(self, dataset: Dataset, batch: Batch, subgroups: Any) -> "State":
        """Return the state once this batch is counted."""
        table, estimand = dataset.columns, self.rules.estimand
        self._check_names(table)
        sums = estimand.dispersion_sums(batch.y, batch.prediction * batch.exposure)
        state = replace(self, history=self.history.with_batch(batch, sums))
        if self.n_rows < FIRST_ROWS:
            state = state._with_warmup_batch(dataset, batch, subgroups)
            columns = [each.with_sample(table) for each in state.columns]
            state = replace(state, columns=columns)
        else:
            state = state._with_recoded_columns(table)
            state = state._with_candidates(
                [c.with_batch(dataset) for c in self.waiting]
            )
            state = state._with_new_score_ranges()._with_new_tolerance()
        state, groups = state._with_new_categories(table)
        dispersion = estimand.dispersion(state.history.dispersion_sums, sums)
        return state._with_bets(batch, groups, dispersion)

    def _check_names(self, table: Table) -> None:
        """Raise a ValueError if the batch lacks a column that is monitored."""
        if lacking := [key for key in self.column_keys if key not in table.names]:
            raise ValueError(
                f"X lacks the column {lacking[0]!r}. Give each batch the columns of "
                "the first, as a frame if that was one, and else as an array."
            )

    def _with_recoded_columns(self, table: Table) -> "State":
        """Replace each column whose groups no longer suit its values."""
        state, columns, added = self, [], []
        for old in self.columns:
            if not old.is_retired:
                old = old.with_sample(table)
                if new := old.recoded(table):
                    old = replace(old, is_retired=True)
                    added.append(new)
                    state = state._with_note(
                        f"The values of {new.coding.name!r} have changed, so it was "
                        "cut into new groups."
                    )
            columns.append(old)
        return replace(state, columns=columns + added)

    def _with_new_score_ranges(self) -> "State":
        """Cut the scores anew if one range holds far more than its share of them."""
        sample = self.history.scores
        edges = score_coding(sample.counts, N_RANGES).edges
        if not sample.prefers(edges, self.score_edges):
            return self
        until = self.wealth.n_batches
        return replace(
            self,
            score_edges=edges,
            old_score_edges=self.old_score_edges | {until: self.score_edges},
            wealth=self.wealth.restarted(slice(1, None)),
        )._with_note("The predictions have moved, so they were cut into new ranges.")

    def _with_new_tolerance(self) -> "State":
        """Update an automatic tolerance that no longer suits the predictions so far."""
        old, n_rows = self.rules.absolute, int(self.history.moments[0])
        if not self.rules.is_automatic or n_rows < FIRST_ROWS:
            return self
        new = self.rules.usual_tolerance(self.history.predictions, n_rows)
        if old / _TOLERANCE_DRIFT <= new <= old * _TOLERANCE_DRIFT:
            return self
        # Evidence of a gap beyond the old tolerance says nothing about a wider one.
        wealth = self.wealth.restarted(slice(None)) if new > old else self.wealth
        state = replace(self, rules=replace(self.rules, absolute=new), wealth=wealth)
        return state._with_note(
            "The automatic tolerance has changed with the predictions. Each alarm is "
            "for the tolerance of its time."
        )

    def _with_warmup_batch(
        self, dataset: Dataset, batch: Batch, subgroups: Any
    ) -> "State":
        """Add a batch to the warm-up counts, and end the warm-up at ``FIRST_ROWS``."""
        is_auto, state = are_auto(subgroups), self
        if self.outset is None:
            outset = WarmupCounts.of(dataset, _positions(dataset, subgroups), batch)
            state = replace(self, hashed_columns=columns_to_hash(outset, batch))
        else:
            outset = self.outset.with_batch(dataset, batch)
        n_rows, rules = self.n_rows + len(batch.y), self.rules
        if rules.is_automatic:
            usual = rules.usual_tolerance(outset.predictions, n_rows)
            rules = replace(rules, absolute=usual)
        state = replace(state, rules=rules, outset=outset)
        if self.n_rows and n_rows < FIRST_ROWS:
            return state
        ended = state._with_first_columns(outset, n_rows, is_auto, not np.ptp(batch.y))
        if not self.n_rows and n_rows >= _ROWS_TO_COUNT_GROUPS:
            sizes = [each.n_groups for each in ended.columns]
            check_first_segments(sizes, self.max_depth, dataset.wording.max_depth)
        return state if n_rows < FIRST_ROWS else ended._with_warmup_ended(outset)

    def _with_first_columns(
        self, outset: WarmupCounts, n_rows: int, is_auto: bool, is_y_constant: bool
    ) -> "State":
        """Choose the columns to watch, and cut them into groups."""
        found = zip(outset.keys, outset.labels, outset.surveys, strict=True)
        candidates = [Candidate(*each, n_rows, is_y_constant) for each in found]
        if is_auto:
            return self._with_candidates(candidates)
        if nested := [each.label for each in candidates if each.summary.is_nested]:
            raise ValueError(
                f"Column {nested[0]!r} holds nested values. Leave it out of subgroups."
            )
        return replace(self, columns=[_watched(each) for each in candidates])

    def _with_candidates(self, candidates: list[Candidate]) -> "State":
        """Watch each candidate, or leave it out, or let it wait for more rows."""
        columns, waiting, notes = [*self.columns], [], [*self.notes]
        for candidate in candidates:
            if candidate.reason is None:
                columns.append(_watched(candidate))
            elif candidate.must_wait:
                waiting.append(candidate)
            else:
                notes.append(candidate.note)
        return replace(self, columns=columns, waiting=waiting, notes=notes)

    def _with_warmup_ended(self, outset: WarmupCounts) -> "State":
        """Cut the ranges of scores, and lower the depth if there are too many segments.

        A first batch with too many is refused, but a few rows may not have shown them.
        """
        state, depth = self, self.max_depth
        sizes = [each.n_groups for each in self.columns]
        while depth > 1 and count_segments(sizes, depth) > FIRST_SEGMENTS:
            depth -= 1
        if depth < self.max_depth:
            state = state._with_warning(
                f"A monitor can start with {FIRST_SEGMENTS:,} segments, so max_depth "
                f"was lowered to {depth}. For more, start one with fewer subgroups."
            )
        if self.n_rows:
            state = state._with_note(
                f"The first {self.n_rows:,} rows were too few to define groups, so "
                "they count only in the overall test."
            )
        scores = outset.predictions
        edges = score_coding(scores, N_RANGES).edges if len(scores) else np.empty(0)
        return replace(
            state,
            outset=None,
            max_depth=depth,
            keys=self.keys[:, : 2 * depth],
            score_edges=edges,
            n_expected=count_segments(sizes, depth),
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

    def _with_bets(
        self, batch: Batch, groups: np.ndarray, dispersion: float
    ) -> "State":
        """Update each segment's wealth (its evidence) with a batch's payoffs."""
        in_use = [at for at, each in enumerate(self.columns) if not each.is_retired]
        intersections = itertools.chain.from_iterable(
            itertools.combinations(in_use, depth) for depth in range(self.max_depth + 1)
        )
        adder = SegmentAdder(
            self.keys, [*itertools.islice(intersections, MAX_SEGMENTS)]
        )
        ranges = np.searchsorted(self.score_edges, batch.prediction, "right")
        for start in range(0, len(ranges), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            terms = self.rules.terms(batch[rows], dispersion, self.history.max_weight)
            adder.add(groups[:, rows], ranges[rows], terms)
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

    def _with_note(self, note: str) -> "State":
        """Add a sentence to the report's notes, unless it is there already."""
        return self if note in self.notes else replace(self, notes=[*self.notes, note])

    def _with_warning(self, note: str) -> "State":
        """Warn, once, that the monitor sees less than was asked, and note that."""
        if note not in self.notes:
            warn(note)
        return self._with_note(note)


def _watched(candidate: Candidate) -> MonitoredColumn:
    """Cut a candidate into groups, by its counts so far."""
    return MonitoredColumn.of(candidate.key, candidate.label, candidate.summary.counts)


def _positions(dataset: Dataset, subgroups: Any) -> list[int]:
    """Return the positions of the subgroups. "auto" skips the weights and exposure."""
    positions, table = wanted_columns(dataset, subgroups), dataset.columns
    if not are_auto(subgroups):
        return positions
    given = dataset.rows.sample_weight, dataset.rows.exposure
    names = dataset.weight_name, dataset.exposure_name
    return [
        at
        for at in positions
        if not any(
            values is not None and table.label(at) == name and table.holds(at, values)
            for name, values in zip(names, given, strict=True)
        )
    ]
