"""Check the arguments of an audit that hold rows, one partition at a time."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from skmc._data import (
    InMemory,
    Partitions,
    Table,
    as_array,
    as_scores,
    as_vector,
    check_not_empty,
    check_weights,
    hash_ids,
    is_dask,
)

_FEW_IDS = 20


@dataclass(frozen=True)
class Piece:
    """Rows as the user gave them, checked."""

    table: Table
    y: np.ndarray
    scores: np.ndarray  # (n_columns, n_rows)
    weight: np.ndarray | None
    clusters: np.ndarray | None  # the ids in ``groups``, numbered

    def order(self) -> np.ndarray | slice:
        """Select the rows that have weight, with each cluster's rows together."""
        if self.clusters is None:
            return (
                slice(None)
                if self.weight is None or self.weight.all()
                else self.weight > 0
            )
        order = np.argsort(self.clusters, kind="stable")
        return order if self.weight is None else order[self.weight[order] > 0]


@dataclass(frozen=True)
class Source:
    """The pieces, with what is known of them before any is read."""

    pieces: Partitions
    columns: Table  # for its names
    n_scores: int
    reserved: list[int]  # columns of X that hold the weights or the ids


def read_source(X: Any, y: Any, y_pred: Any, sample_weight: Any, groups: Any) -> Source:
    """Line the arguments up. Weights and ids may be names of columns of X."""
    if any(map(is_dask, (X, y, y_pred))):
        return _read_dask_source(X, y, y_pred, sample_weight, groups)
    piece = read_piece(X, y, y_pred, sample_weight, groups)
    check_not_empty(piece.table.n_rows)
    _warn_of_few_ids(piece.clusters)
    reserved = reserved_columns(piece.table, sample_weight, groups)
    return Source(InMemory(piece), piece.table, len(piece.scores), reserved)


def _warn_of_few_ids(clusters: np.ndarray | None) -> None:
    if clusters is not None and (n_ids := clusters.max() + 1) < _FEW_IDS:
        warnings.warn(
            f"groups holds only {n_ids} different ids, so the audit can show little. "
            "It marks rows of one person. Columns to audit go in subgroups.",
            stacklevel=4,
        )


def _read_dask_source(
    X: Any, y: Any, y_pred: Any, sample_weight: Any, groups: Any
) -> Source:
    from skmc._data._dask import empty_like, line_up

    X = y if X is None else X  # a copy of y is no subgroup
    parts = line_up(X=X, y=y, y_pred=y_pred, sample_weight=sample_weight, groups=groups)
    table = _as_table(empty_like(X), None)
    if groups is not None:  # a cluster's sums need its rows in one place
        column = table.position(groups, "groups") if is_name(groups) else None
        parts = parts.regroup(
            partial(_split_by_cluster, column), _join_arguments, len(parts.inputs)
        )
    n_scores = 1 if y_pred.ndim == 1 else y_pred.shape[1]
    return Source(
        parts.map(_read_arguments),
        table,
        n_scores,
        reserved_columns(table, sample_weight, groups),
    )


def _read_arguments(arguments: list[Any]) -> Piece:
    return read_piece(*arguments)


def _split_by_cluster(
    column: int | None, arguments: list[Any], n_parts: int
) -> list[list[Any]]:
    piece = read_piece(*arguments)  # so that a bad row is named where it lies
    part = (
        hash_ids(arguments[-1] if column is None else piece.table.raw(column)) % n_parts
    )
    return [
        [
            value
            if value is None or is_name(value)
            else _safe_indexing(value, part == index)
            for value in arguments
        ]
        for index in range(n_parts)
    ]


def _join_arguments(parts: list[list[Any]]) -> list[Any]:
    def join(values: tuple[Any, ...]) -> Any:
        if values[0] is None or is_name(values[0]):
            return values[0]
        return (
            np.concatenate(values)
            if isinstance(values[0], np.ndarray)
            else pd.concat(values)
        )

    return [join(values) for values in zip(*parts, strict=True)]


def reserved_columns(table: Table, sample_weight: Any, groups: Any) -> list[int]:
    named = {"sample_weight": sample_weight, "groups": groups}
    return [table.position(name, key) for key, name in named.items() if is_name(name)]


def is_name(value: Any) -> bool:
    return isinstance(value, str | int)


def read_piece(X: Any, y: Any, y_pred: Any, sample_weight: Any, groups: Any) -> Piece:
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

    def values(given: Any, argument: str) -> Any:
        return table.raw(table.position(given, argument)) if is_name(given) else given

    return Piece(
        table,
        as_vector(y, n_rows, "y"),
        as_scores(y_pred, n_rows, "y_pred"),
        check_weights(values(sample_weight, "sample_weight"), n_rows),
        None
        if groups is None
        else pd.factorize(as_vector(values(groups, "groups"), n_rows, "groups"))[0],
    )


def _as_table(X: Any, y: Any) -> Table:
    if X is None:
        return Table(np.empty((len(as_array(y, "y")), 0)))
    if isinstance(X, pd.Series):
        return Table(X.to_frame("x0" if X.name is None else X.name))
    if isinstance(
        series := nw.from_native(X, allow_series=True, pass_through=True), nw.Series
    ):
        return Table(series.to_frame().to_native())
    is_flat_list = (
        isinstance(X, list | tuple) and len(X) and (X[0] is None or np.isscalar(X[0]))
    )
    if is_flat_list or (isinstance(X, np.ndarray) and X.ndim == 1):
        return Table(as_array(X, "X")[:, None])
    return Table(X)
