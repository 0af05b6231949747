"""``Dataset``: the one place where the rows that a user passes are read and split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skmc._dataset._cross_validation import make_splits
from skmc._dataset._duplicates import find_repeated_outcomes
from skmc._dataset._follow_up import first_title
from skmc._dataset._leaks import repeated_argument
from skmc._dataset._partition import (
    Partition,
    RawArguments,
    YReader,
    as_table,
    is_column_name,
    read_for_audit,
    read_for_fit,
)
from skmc._dataset._splits import Split
from skmc._dataset._summary import DatasetSummary, summarize
from skmc._frames._columns import NumericColumn
from skmc._frames._partitions import (
    InMemory,
    Partitions,
    align_partitions,
    hash_ids,
    is_partitioned,
    local_columns,
    only_partition,
)
from skmc._frames._table import Table
from skmc._utils._arrays import check_not_empty, check_total_weight
from skmc._utils._messages import USUAL_WORDING, Wording

REPEATED_OUTCOMES = (
    "Rows with equal scores nearly always share their outcome, as repeated forecasts "
    "of one event do. So each set of them was taken as one cluster. Give groups to say "
    "which rows belong together."
)
INFERRED_GROUPS = "rows with equal scores"
FIT_WORDING = Wording(
    y_pred="the score", use_amounts="set bounds, which may be None", columns="features="
)


@dataclass(frozen=True)
class Dataset:
    """Validated rows, in memory or on Dask, and where each argument came from.

    Audits and the monitor build one with ``of_predictions``; estimators with
    ``for_fit``. Weights, exposure and groups may be names of columns of X.
    """

    partitions: Partitions  # of ``Partition``
    columns: Table  # X; on Dask, it has the columns and no rows
    reserved: list[int]  # positions of the columns that hold weights, exposure or ids
    weight_name: str | None  # a column's name, or "given"; None without weights
    exposure_name: str | None
    groups_name: str | None
    trials_name: str | None
    y_title: str  # of the first column of y, if y has several
    score_titles: list[Any]  # of the columns of the predictions
    reordered: list[str]  # from ``_find_reordered``
    wording: Wording

    @classmethod
    def of_predictions(
        cls,
        X: Any,
        y: Any,
        y_pred: Any,
        sample_weight: Any = None,
        groups: Any = None,
        wording: Wording = USUAL_WORDING,
        *,
        read_y: YReader,
        exposure: Any = None,
        trials: Any = None,
        subgroups: Any = "auto",
        are_logits: bool = False,
    ) -> "Dataset":
        """Read rows that come with predictions. On Dask, read only ``subgroups``.

        If the predictions ``are_logits``, the scores are their probabilities.
        """
        if X is None and is_partitioned(y):
            X = y  # it gives the partitions, and a copy of y is never a subgroup
        if trials is not None and exposure is not None:
            raise ValueError(
                "Give only one of trials and exposure. Trials count cases, each of "
                "which is an event or not; exposure is a time or the like."
            )
        given = RawArguments(X, y, y_pred, sample_weight, exposure, groups, trials)
        read = partial(read_for_audit, read_y, wording, are_logits)
        if not any(map(is_partitioned, given)):
            partition = read(list(given))
            check_not_empty(partition.table.n_rows)
            titles = _score_titles(y_pred, len(partition.scores))
            return cls._of(given, InMemory(partition), partition.table, titles, wording)

        table = as_table(local_columns(X), y)
        needed = None
        if not are_auto(subgroups):
            needed = table.positions(subgroups, "subgroups") + _reserved(table, given)
        values = align_partitions(given._asdict(), needed)
        if groups is not None:  # sums by cluster need its rows in one partition
            split = partial(_split_by_cluster, read)
            values = values.regroup(split, _concatenate)
        titles = _score_titles(y_pred, 1 if y_pred.ndim == 1 else y_pred.shape[1])
        return cls._of(given, values.map(read), table, titles, wording)

    @classmethod
    def for_fit(
        cls,
        estimator_name: str,
        table: Table,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        read_y: YReader,
        exposure: Any = None,
        needed: list[int] | None = None,
    ) -> "Dataset":
        """Read the arguments of ``fit``, with scikit-learn's errors and warnings.

        ``table`` is X, already read. On Dask, only the columns at the positions
        ``needed`` are loaded; None loads all.
        """
        if y is None:
            raise ValueError(
                f"{estimator_name} requires y to be passed, but the target y is None."
            )
        given = RawArguments(X, y, None, sample_weight, exposure, groups)
        for argument, value in _optional(given).items():
            if isinstance(value, int):  # to scikit-learn, a weight and not a position
                raise ValueError(
                    f"{argument} must have one value for each row; got {value!r}."
                )
        if not any(map(is_partitioned, given)):
            check_not_empty(table.n_rows)
            partition = read_for_fit(read_y, table, list(given))
            return cls._of(given, InMemory(partition), table, [], FIT_WORDING)

        if needed is not None:
            needed = needed + _reserved(table, given)
        values = align_partitions(given._asdict(), needed)
        partitions = values.map(partial(read_for_fit, read_y, None))
        return cls._of(given, partitions, table, [], FIT_WORDING)

    @classmethod
    def _of(
        cls,
        given: RawArguments,
        partitions: Partitions,
        table: Table,
        score_titles: list[Any],
        wording: Wording,
    ) -> "Dataset":
        """Build a dataset from validated partitions and the arguments behind them."""
        return cls(
            partitions,
            table,
            reserved=_reserved(table, given),
            weight_name=_name_for_report(given.sample_weight),
            exposure_name=_name_for_report(given.exposure),
            groups_name=_name_for_report(given.groups),
            trials_name=_name_for_report(given.trials),
            y_title=first_title(given.y),
            score_titles=score_titles,
            reordered=_find_reordered(given),
            wording=wording,
        )

    @property
    def in_memory(self) -> bool:
        return self.partitions.in_memory

    @property
    def rows(self) -> Partition:
        """All rows of a dataset that is in memory."""
        assert self.in_memory
        return only_partition(self.partitions)

    @property
    def n_scores(self) -> int:
        """The number of columns of the predictions."""
        return len(self.score_titles)

    @property
    def has_exposure(self) -> bool:
        return self.exposure_name is not None

    @property
    def has_trials(self) -> bool:
        return self.trials_name is not None

    @property
    def has_clusters(self) -> bool:
        return self.groups_name is not None

    def exposure_column(self) -> str | None:
        """Return the name of the column of X that was given as the exposure, if any."""
        name = self.exposure_name
        if not self.columns.is_frame or name not in self.columns.names:
            return None
        position = self.columns.position(name, "exposure")
        if position in self.reserved or not self.in_memory:
            return name
        exposure = self.rows.exposure
        assert exposure is not None
        return name if self.columns.holds(position, exposure) else None

    def default_columns(self) -> list[int]:
        """Return the positions of the columns to use if the user names none.

        They are all but those named as weights, exposure or ids. A wide sparse matrix
        has none.
        """
        positions = self.columns.default_positions()
        return [position for position in positions if position not in self.reserved]

    def summarize(self, positions: Sequence[int], n_jobs: int | None) -> DatasetSummary:
        """Count the rows, the labels and these columns' values, in one pass."""
        summary = summarize(self.partitions, positions, n_jobs)
        check_not_empty(summary.n_rows)
        check_total_weight(summary.total_weight)
        return summary

    def columns_not_to_learn(self, positions: Sequence[int]) -> dict[int, str]:
        """Find those of the columns that repeat y, the weights, exposure or groups.

        Return the reason for each, by position. It is for rows in memory, and for
        callers that need no summary; ``DatasetSummary.repeats`` holds the same.
        """
        found = {at: repeated_argument(self.rows, at) for at in positions}
        return {position: reason for position, reason in found.items() if reason}

    def with_repeats_as_groups(self, score_position: int | None = None) -> "Dataset":
        """Return the dataset with groups, if its rows repeat forecasts of one outcome.

        See ``find_repeated_outcomes``. Rows on Dask, or with groups, stay as they are.
        """
        if not self.in_memory or self.has_clusters or self.has_trials:
            return self
        score = self.rows.scores[-1] if self.n_scores else None
        if score_position is not None:
            column = self.columns.column(score_position)
            score = column.values if isinstance(column, NumericColumn) else None
        if score is None:
            return self
        ids = find_repeated_outcomes(score, self.rows.y)
        if ids is None:
            return self
        partitions = InMemory(replace(self.rows, groups=ids))
        return replace(self, partitions=partitions, groups_name=INFERRED_GROUPS)

    def weighted_y(self, summary: DatasetSummary) -> tuple[np.ndarray, np.ndarray]:
        """Return y and its weights; on Dask, y's distinct values and their weights."""
        if self.in_memory:
            return self.rows.y, self.rows.weight_or_ones
        return summary.distinct_y()

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return the rows at these positions, of a dataset that is in memory."""
        partition = self.rows.take(rows)
        return replace(self, partitions=InMemory(partition), columns=partition.table)

    def split(
        self,
        cv: Any,
        seed: int,
        *,
        strata: np.ndarray | None = None,
        duplicates: np.ndarray | None = None,
        split_params: dict[str, Any] | None = None,
    ) -> list[Split]:
        """Return (train, test) positions. Groups and duplicates stay on one side.

        ``strata`` holds each row's class number, and ``duplicates`` the result of
        ``find_duplicates``. ``split_params`` replaces what ``cv.split`` is passed.
        """
        rows = self.rows
        if split_params is None:
            split_params = {"groups": rows.groups}
        weight = rows.weight_or_ones
        return make_splits(
            cv, rows.X, rows.y, strata, weight, split_params, duplicates, seed
        )


def are_auto(subgroups: Any) -> bool:
    """Tell whether ``subgroups`` is the string "auto", and not a list of columns."""
    return isinstance(subgroups, str) and subgroups == "auto"


def _optional(given: RawArguments) -> dict[str, Any]:
    """Return the arguments that may name a column of X, by their names."""
    names = "sample_weight", "exposure", "groups", "trials"
    return {name: getattr(given, name) for name in names}


def _reserved(table: Table, given: RawArguments) -> list[int]:
    """Return the positions of the columns named as weights, exposure or groups."""
    return [
        table.position(value, argument)
        for argument, value in _optional(given).items()
        if is_column_name(value)
    ]


def _score_titles(y_pred: Any, n_columns: int) -> list[Any]:
    """Return the column names of the predictions, or else their positions."""
    return list(getattr(y_pred, "columns", range(n_columns)))


def _name_for_report(value: Any) -> str | None:
    """Return an argument's column name, "given" if it has none, or None if absent."""
    if value is None:
        return None
    if hasattr(value, "chunks"):  # a Dask array's name is only a hash
        return "given"
    name = getattr(value, "name", value)
    return str(name) if is_column_name(name) and name != "" else "given"


def _find_reordered(given: RawArguments) -> list[str]:
    """Return the first pandas argument, and those whose index disagrees with its.

    The list is empty if all agree.
    """
    indexes = {
        name: value.index
        for name, value in given._asdict().items()
        if isinstance(value, pd.Series | pd.DataFrame)
    }
    if not indexes:
        return []
    first, *others = indexes
    found = [name for name in others if _is_reordered(indexes[first], indexes[name])]
    return [first, *found] if found else []


def _is_reordered(first: pd.Index, second: pd.Index) -> bool:
    """Tell whether two indexes label the same rows, but at different positions."""
    if len(first) != len(second) or first.nlevels != second.nlevels:
        return False
    if first.equals(second):
        return False
    is_shared = second.isin(first)
    if is_shared.all() and first.isin(second).all():
        return True
    # Two random splits of one frame share a part of their labels. An index that is in
    # order may be a new one, or belong to a series that was shifted on purpose.
    if first.is_monotonic_increasing or second.is_monotonic_increasing:
        return False
    return bool(is_shared.mean() > 0.1)


def _split_by_cluster(
    read: Any, values: list[Any], stride: int, n_parts: int
) -> list[list[Any]]:
    """Cut one partition's arguments into parts, by a hash of each row's group."""
    partition = read(values)  # so that an error names a bad row where it lies
    part = hash_ids(partition.groups) // stride % n_parts
    return [
        [v if v is None or is_column_name(v) else v[part == number] for v in values]
        for number in range(n_parts)
    ]


def _concatenate(parts: list[list[Any]]) -> list[Any]:
    """Join the parts that ``_split_by_cluster`` made, argument by argument."""
    joined = []
    for values in zip(*parts, strict=True):
        if values[0] is None or is_column_name(values[0]):
            joined.append(values[0])
        elif isinstance(values[0], np.ndarray):
            joined.append(np.concatenate(values))
        else:
            joined.append(pd.concat(values))
    return joined
