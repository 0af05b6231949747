"""Check the arguments of an audit that hold rows, one partition at a time."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skmc._dataset._follow_up import FollowUp, is_structured, read_follow_up
from skmc._dataset._labels import as_scores
from skmc._frames._partitions import (
    Partitions,
    align_partitions,
    hash_ids,
    is_partitioned,
    local_columns,
    number_ids,
    only_partition,
)
from skmc._frames._table import Table
from skmc._utils._arrays import (
    as_array,
    as_rates,
    as_vector,
    check_not_empty,
    check_weights,
)
from skmc._utils._messages import USUAL_WORDING, Wording

_FEW_IDS = 20
HORIZON_ON_DASK = (
    "A horizon needs rows in memory, and not on Dask. Call compute() first, on a "
    "sample if need be."
)


@dataclass(frozen=True)
class Piece:
    """Rows as the user gave them, checked."""

    table: Table
    y: np.ndarray
    scores: np.ndarray  # (n_columns, n_rows)
    weight: np.ndarray | None
    clusters: np.ndarray | None  # the ids in ``groups``, numbered
    time: np.ndarray | None = None  # with which y holds the events

    @property
    def follow_up(self) -> FollowUp:
        assert self.time is not None
        return FollowUp(self.y, self.time)

    def order(self) -> np.ndarray | slice:
        """Select the rows that have weight, with each cluster's rows together."""
        if self.clusters is not None:
            order = np.argsort(self.clusters, kind="stable")
            return order if self.weight is None else order[self.weight[order] > 0]
        if self.weight is None or self.weight.all():
            return slice(None)
        return self.weight > 0


@dataclass(frozen=True)
class Arguments:
    """The pieces, with what is known of them before any is read."""

    pieces: Partitions
    columns: Table  # for its names
    score_titles: list[Any]  # of the columns of the predictions
    reserved: list[int]  # columns of X that hold the weights or the ids
    weight_name: str | None  # for the record: a column's name, or "given"
    groups_name: str | None
    exposure_name: str | None
    wording: Wording

    @property
    def n_scores(self) -> int:
        return len(self.score_titles)

    @property
    def has_clusters(self) -> bool:
        return self.groups_name is not None


def read_arguments(
    X: Any,
    y: Any,
    y_pred: Any,
    sample_weight: Any = None,
    groups: Any = None,
    wording: Wording = USUAL_WORDING,
    *,
    exposure: Any = None,
    subgroups: Any = "auto",
    has_times: bool = False,
) -> Arguments:
    """Line the arguments up. Weights, exposure and ids may be names of columns of X.

    Of a partitioned X, only those columns and the ``subgroups`` are read.
    """
    if has_times and any(map(is_partitioned, (X, y, y_pred))):
        raise ValueError(HORIZON_ON_DASK)
    if X is None and is_partitioned(y):
        X = y  # a copy of y is no subgroup
    named = {"sample_weight": sample_weight, "exposure": exposure, "groups": groups}
    needed = _needed(X, subgroups, named)
    given = align_partitions({"X": X, "y": y, "y_pred": y_pred, **named}, needed)
    if groups is not None and not given.in_memory:
        # A cluster's sums need its rows in one place.
        given = given.regroup(partial(_split_by_cluster, wording), _join, len(given))
    pieces = given.map(partial(_read_piece, wording, has_times=has_times))
    if pieces.in_memory:
        piece = only_partition(pieces)
        check_not_empty(piece.table.n_rows)
        _warn_of_few_ids(piece.clusters)
        table = piece.table
        n_scores = len(piece.scores)
    else:
        table = _as_table(local_columns(X), None)
        n_scores = 1 if y_pred.ndim == 1 else y_pred.shape[1]
    reserved = [table.position(v, key) for key, v in named.items() if _is_name(v)]
    weight_name, exposure_name, groups_name = map(_name_of, named.values())
    titles = list(getattr(y_pred, "columns", range(n_scores)))
    return Arguments(
        pieces,
        table,
        titles,
        reserved,
        weight_name,
        groups_name,
        exposure_name,
        wording,
    )


def are_auto(subgroups: Any) -> bool:
    return isinstance(subgroups, str) and subgroups == "auto"


def _needed(X: Any, subgroups: Any, named: dict[str, Any]) -> list[int] | None:
    """Return the positions of the columns to read from partitions; None is all."""
    if not is_partitioned(X) or are_auto(subgroups):
        return None
    table = _as_table(local_columns(X), None)
    others = [table.position(v, key) for key, v in named.items() if _is_name(v)]
    return table.positions(subgroups, "subgroups") + others


def _name_of(value: Any) -> str | None:
    if value is None:
        return None
    # A Dask array's name is only a hash.
    name = getattr(value, "name", value) if not hasattr(value, "chunks") else None
    return str(name) if _is_name(name) and name != "" else "given"


def _is_name(value: Any) -> bool:
    return isinstance(value, str | int)


def _values(table: Table, given: Any, argument: str) -> Any:
    return table.raw(table.position(given, argument)) if _is_name(given) else given


def _read_piece(wording: Wording, given: list[Any], has_times: bool = False) -> Piece:
    X, y, y_pred, weight, exposure, groups = given
    table = _as_table(X, y)
    n_rows = table.n_rows
    if (
        isinstance(groups, list)
        and len(groups) != n_rows
        and all(map(table.names.__contains__, groups))
    ):
        raise ValueError(
            "groups takes one id for each row. Columns to audit go in subgroups."
        )
    if is_structured(y) and not has_times:
        raise ValueError("y holds events and times. Give the horizon of the risk.")
    y, time = read_follow_up(y, n_rows, wording.y) if has_times else (y, None)
    y = as_vector(y, n_rows, wording.y)
    scores = as_scores(y_pred, n_rows, wording.y_pred)
    weight = _values(table, weight, "sample_weight")
    weight = check_weights(weight, n_rows, wording.sample_weight)
    if exposure is not None:
        y, weight = as_rates(y, weight, _values(table, exposure, "exposure"), wording.y)
    if groups is not None:
        groups = as_vector(_values(table, groups, "groups"), n_rows, "groups")
        groups = number_ids(groups)
    return Piece(table, y, scores, weight, groups, time)


def _as_table(X: Any, y: Any) -> Table:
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


def _warn_of_few_ids(clusters: np.ndarray | None) -> None:
    if clusters is not None and (n_ids := clusters.max() + 1) < _FEW_IDS:
        warnings.warn(
            f"groups holds only {n_ids} different ids, so the audit can show little. "
            "It marks rows of one person. Columns to audit go in subgroups.",
            stacklevel=4,
        )


def _split_by_cluster(
    wording: Wording, given: list[Any], index: int, n_parts: int
) -> list[list[Any]]:
    table = _read_piece(wording, given).table  # a bad row is named where it lies
    part = hash_ids(_values(table, given[-1], "groups")) % n_parts
    return [
        [v if v is None or _is_name(v) else v[part == number] for v in given]
        for number in range(n_parts)
    ]


def _join(parts: list[list[Any]]) -> list[Any]:
    def join(values: tuple[Any, ...]) -> Any:
        if values[0] is None or _is_name(values[0]):
            return values[0]
        is_array = isinstance(values[0], np.ndarray)
        return np.concatenate(values) if is_array else pd.concat(values)

    return [join(values) for values in zip(*parts, strict=True)]
