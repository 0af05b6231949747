"""Validate the rows of one partition: X, y, scores, weights, exposure and groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, column_or_1d, indexable

from skmc._dataset._follow_up import FollowUp
from skmc._dataset._labels import as_scores
from skmc._dataset._logits import to_probabilities
from skmc._frames._columns import NumericColumn
from skmc._frames._partitions import hash_ids, number_ids
from skmc._frames._table import Table
from skmc._utils._arrays import (
    as_array,
    as_numbers,
    as_rates,
    as_vector,
    check_weights,
    refuse_rows,
    to_plain_array,
)
from skmc._utils._messages import USUAL_WORDING, Wording

# Takes y, the number of rows and y's name. Returns y, and any times of follow-up.
YReader = Callable[[Any, int, str], tuple[np.ndarray, np.ndarray | None]]


class RawArguments(NamedTuple):
    """The arguments that have one value for each row, as the user gave them.

    The last four may also be None, or the name of a column of X.
    """

    X: Any
    y: Any
    y_pred: Any
    sample_weight: Any
    exposure: Any
    groups: Any
    trials: Any = None


@dataclass(frozen=True)
class Partition:
    """The validated rows of one partition. Data in memory is a single partition."""

    X: Any  # as the user gave it, for a wrapped model
    table: Table
    y: np.ndarray  # rates if there is an exposure; event codes if there are times
    totals: np.ndarray  # y before it is divided by any exposure
    time: np.ndarray | None  # of the event, or of the censoring
    scores: np.ndarray  # of shape (n_columns, n_rows); a fit has no columns
    sample_weight: np.ndarray | None
    exposure: np.ndarray | None
    weight: np.ndarray | None  # sample_weight times exposure
    groups: np.ndarray | None
    # In a table of totals, each row's number of cases. y is then the share of events
    # among them, and ``weight`` is that of all of them.
    trials: np.ndarray | None = None
    # If y is one of several outputs: the columns of X that repeat any of them.
    y_copies: frozenset[int] | None = None
    logits: np.ndarray | None = None  # from which ``scores`` were computed, if any

    @property
    def given_scores(self) -> np.ndarray:
        """The scores as the user gave them, and as a column of X may repeat them."""
        return self.scores if self.logits is None else self.logits

    def list_scores(self, positions: Sequence[int], are_logits: bool) -> list[Any]:
        """Return an audit's scores, or for a fit, the numeric columns at ``positions``.

        If those columns ``are_logits``, return their probabilities.
        """
        columns = map(self.table.column, positions)
        in_X = [each.values for each in columns if isinstance(each, NumericColumn)]
        if in_X and are_logits:
            return list(to_probabilities(np.array(in_X), "The score"))
        return [*self.scores, *in_X]

    @property
    def weight_or_ones(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weight is None else self.weight

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """The ids in ``groups``, numbered from 0."""
        return None if self.groups is None else number_ids(self.groups)

    @property
    def follow_up(self) -> FollowUp:
        """The events and times of a censored outcome."""
        assert self.time is not None
        return FollowUp(self.y, self.time)

    def order(self) -> np.ndarray | slice:
        """Return an index that drops rows of zero weight and sorts by cluster.

        With trials, a row is listed once for its events and once for its other cases.
        """
        return self._order() if self.trials is None else self.cases()[0]

    def cases(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Split each row of totals into its events and its other cases.

        Return, for each part that is not empty, its row, its y and its number of cases.
        """
        assert self.trials is not None
        rows = np.arange(len(self.y))[self._order()]
        events = self.totals[rows]
        counts = np.column_stack([events, self.trials[rows] - events]).ravel()
        y, is_filled = np.tile([1.0, 0.0], len(rows)), counts > 0
        return rows.repeat(2)[is_filled], y[is_filled], counts[is_filled]

    def _order(self) -> np.ndarray | slice:
        """Return ``order`` as it is without trials."""
        if self.clusters is not None:
            order = np.argsort(self.clusters, kind="stable")
            return order if self.weight is None else order[self.weight[order] > 0]
        if self.weight is None or self.weight.all():
            return slice(None)
        return self.weight > 0

    def take(self, rows: np.ndarray) -> "Partition":
        """Return a partition of the rows at these positions."""

        def cut(values: np.ndarray | None) -> Any:
            return None if values is None else values[..., rows]

        X = _safe_indexing(*indexable(self.X), rows)
        return Partition(
            X,
            Table(X),
            y=cut(self.y),
            totals=cut(self.totals),
            time=cut(self.time),
            scores=cut(self.scores),
            sample_weight=cut(self.sample_weight),
            exposure=cut(self.exposure),
            weight=cut(self.weight),
            groups=cut(self.groups),
            trials=cut(self.trials),
            logits=cut(self.logits),
        )

    def random_keys(self, seed: int, index: int) -> np.ndarray:
        """Return a random uint64 for each row, which the rows of a group share.

        ``index`` is this partition's number. A group has the same key in all of them.
        """
        if self.groups is None:
            rng = np.random.default_rng([seed, index])
            return rng.integers(2**62, size=len(self.y), dtype=np.uint64)
        return hash_ids(hash_ids(self.groups) + np.uint64(seed))


def read_for_audit(
    read_y: YReader, wording: Wording, are_logits: bool, values: list[Any]
) -> Partition:
    """Validate one partition's ``RawArguments``, which include predictions."""
    given = RawArguments(*values)
    table = as_table(given.X, given.y)
    _check_groups_are_ids(given.groups, table)
    y, time = read_y(given.y, table.n_rows, wording.y)
    scores = as_scores(given.y_pred, table.n_rows, wording.y_pred, are_logits)
    rows = _with_weights_and_groups(given, table, y, time, scores, wording)
    if not are_logits:
        return rows
    return replace(rows, scores=to_probabilities(scores, wording.y_pred), logits=scores)


def read_for_fit(read_y: YReader, table: Table | None, values: list[Any]) -> Partition:
    """Validate one partition's ``RawArguments``. ``table`` is X, if already read."""
    given = RawArguments(*values)
    table = table or Table(given.X)
    y = given.y if hasattr(given.y, "shape") else as_array(given.y, "y")
    if y.shape[1:] == (1,):
        y = column_or_1d(as_array(y, "y"), warn=True)  # as in scikit-learn
    y, time = read_y(y, table.n_rows, "y")
    no_scores = np.empty((0, table.n_rows))
    return _with_weights_and_groups(given, table, y, time, no_scores, USUAL_WORDING)


def _with_weights_and_groups(
    given: RawArguments,
    table: Table,
    y: np.ndarray,
    time: np.ndarray | None,
    scores: np.ndarray,
    wording: Wording,
) -> Partition:
    """Validate the weights, exposure and groups, and build the partition."""
    n_rows = table.n_rows
    sample_weight = column_or_values(table, given.sample_weight, "sample_weight")
    sample_weight = check_weights(sample_weight, n_rows, wording.sample_weight)
    totals, weight, exposure, groups = y, sample_weight, None, None
    if given.exposure is not None:
        exposure = column_or_values(table, given.exposure, "exposure")
        exposure = as_vector(exposure, n_rows, "exposure")
        if exposure.dtype.kind in "mM":
            raise ValueError(
                "exposure holds durations or dates. Give it as a number in the unit of "
                "the rates, as in exposure / pd.Timedelta(days=365.25)."
            )
        exposure = as_numbers(exposure, "exposure")
        y, weight = as_rates(y, sample_weight, exposure, wording.y)
    if given.groups is not None:
        groups = column_or_values(table, given.groups, "groups")
        groups = as_vector(groups, n_rows, "groups")
    trials = None
    if given.trials is not None:
        trials = column_or_values(table, given.trials, "trials")
        totals, trials = _check_trials(y, trials, wording)
        y, weight = as_rates(totals, sample_weight, trials, wording.y)
    return Partition(
        given.X,
        table,
        y,
        totals,
        time,
        scores,
        sample_weight,
        exposure,
        weight,
        groups,
        trials,
    )


def _check_trials(y: np.ndarray, trials: Any, wording: Wording) -> list[np.ndarray]:
    """Return the numbers of events and of cases, once they are whole and consistent."""
    y = as_numbers(y, wording.y)
    trials = as_numbers(as_vector(trials, len(y), "trials"), "trials")
    advice = "It must be a whole number of cases, and not negative."
    refuse_rows(trials, (trials < 0) | (trials % 1 > 0), "trials", advice)
    advice = "With trials, it is the number of events: whole, and from 0 to the trials."
    refuse_rows(y, (y < 0) | (y > trials) | (y % 1 > 0), wording.y, advice)
    return [y, trials]


def is_column_name(value: Any) -> bool:
    return isinstance(value, str | int)


def column_or_values(table: Table, given: Any, argument: str) -> Any:
    """Return the column of X that ``given`` names, or else ``given`` itself."""
    if is_column_name(given):
        return table.raw(table.position(given, argument))
    return given


def _check_groups_are_ids(groups: Any, table: Table) -> None:
    """Refuse a list of column names in ``groups``, which was meant as subgroups."""
    if not isinstance(groups, list) or len(groups) == table.n_rows:
        return
    if all(name in table.names for name in groups):
        raise ValueError(
            "groups takes one id for each row. Columns to audit go in subgroups."
        )


def as_table(X: Any, y: Any) -> Table:
    """Read the X of an audit, which may also be None or a single column."""
    X = to_plain_array(X)
    if X is None:
        return Table(np.empty((len(as_array(y, "y")), 0)))
    if isinstance(X, pd.Series):
        return Table(X.to_frame("x0" if X.name is None else X.name))
    series = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(series, nw.Series):
        return Table(series.to_frame().to_native())
    is_flat_list = (
        isinstance(X, list | tuple) and len(X) and (X[0] is None or np.isscalar(X[0]))
    )
    if is_flat_list or (isinstance(X, np.ndarray) and X.ndim == 1):
        return Table(as_array(X, "X")[:, None])
    return Table(X)
