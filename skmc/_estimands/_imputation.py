"""Read partitions for the models of censoring, and fit those on rows on Dask."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._counts import group_of_bin
from skmc._binning._encoder import ColumnEncoder
from skmc._dataset._partition import Partition
from skmc._dataset._sampling import sample_rows
from skmc._estimands._censoring import (
    UNKNOWN_WEIGHT,
    CensoredRows,
    Imputer,
    PseudoObservations,
    fit_imputer,
)
from skmc._estimands._covariates import Covariates, choose_covariates
from skmc._frames._partitions import Partitions
from skmc._frames._table import Table
from skmc._segments import AuditRows
from skmc._utils._threads import Threads

# So many rows choose the covariates and the periods, and give the models a first fit.
SAMPLED_ROWS = 200_000


class NamedColumns(NamedTuple):
    """What an audit or a repair has read of one partition's rows with weight."""

    rows: np.ndarray | slice  # selects them, in the order of the other fields
    codes: dict[int, np.ndarray]  # of each audited column or feature, by position
    score: np.ndarray


class FollowUpCounts(NamedTuple):
    """Totals of the rows with weight, in all partitions."""

    n_rows: int
    n_censored: int  # before the horizon
    event_share: float  # of the weight, that was seen to have the event by then


class PartitionImputer(NamedTuple):
    """Gives the rows of any partition their pseudo-observations."""

    covariates: Covariates
    imputer: Imputer

    def __call__(self, partition: Partition, named: NamedColumns) -> PseudoObservations:
        return self.imputer(_censored_rows(self.covariates, partition, named))


def count_follow_up(
    partitions: Partitions, event: int, horizon: float
) -> FollowUpCounts:
    """Count the rows, and those that are censored or have the event by the horizon."""
    n_rows, n_censored, events, total = partitions.sum(partial(_count, event, horizon))
    return FollowUpCounts(int(n_rows), int(n_censored), events / total)


def _count(event: int, horizon: float, partition: Partition) -> np.ndarray:
    """Count rows with weight and censored ones; sum the weight of events and of all."""
    weight, follow_up = partition.weight_or_ones, partition.follow_up
    is_used = weight > 0
    is_censored = is_used & follow_up.is_censored(horizon)
    events = weight[follow_up.has_event(event, horizon)].sum()
    return np.array([is_used.sum(), is_censored.sum(), events, weight.sum()])


def sample_with_weight(partitions: Partitions, n_rows: int) -> Partition:
    """Return about ``SAMPLED_ROWS`` of the ``n_rows`` with weight, or all of them."""
    return sample_rows(partitions.map(_with_weight), SAMPLED_ROWS / n_rows)


def _with_weight(partition: Partition) -> Partition:
    """Return a partition without its rows of zero weight."""
    weight = partition.weight_or_ones
    return partition if weight.all() else partition.take(np.flatnonzero(weight))


def fit_on_partitions(
    partitions: Partitions,
    read: Callable[[Partition], NamedColumns],
    event: int,
    horizon: float,
    is_risk: bool,
) -> PartitionImputer | None:
    """Fit the models of events and censoring. Return None if no row is censored."""
    n_rows, n_censored, _ = count_follow_up(partitions, event, horizon)
    if not n_censored:
        return None
    sample = sample_with_weight(partitions, n_rows)
    named = read(sample)
    covariates = choose_covariates(sample, named.rows, named.codes, horizon)
    all_rows = None
    if len(sample.y) < n_rows:
        all_rows = partitions.map(partial(_read_censored_rows, covariates, read))
    rows = _censored_rows(covariates, sample, named)
    imputer = fit_imputer(rows, all_rows, event, horizon, is_risk)
    return PartitionImputer(covariates, imputer)


def _read_censored_rows(
    covariates: Covariates,
    read: Callable[[Partition], NamedColumns],
    partition: Partition,
) -> CensoredRows:
    """Read a partition's named columns and score, and add the other covariates."""
    return _censored_rows(covariates, partition, read(partition))


def _censored_rows(
    covariates: Covariates, partition: Partition, named: NamedColumns
) -> CensoredRows:
    """Collect what the models read of one partition's rows with weight."""
    return CensoredRows(
        partition.follow_up.take(named.rows),
        covariates.codes(partition, named.rows, named.codes),
        named.score,
        partition.weight_or_ones[named.rows],
    )


def _audited_columns(
    audited: list[int], partition: Partition, rows: AuditRows
) -> NamedColumns:
    """Return the audited columns and the score, from a partition's binned rows."""
    codes = dict(zip(audited, rows.codes, strict=True))
    return NamedColumns(partition.order(), codes, rows.prediction[0])


def read_audited(
    encode: Callable[[Partition], AuditRows], audited: list[int], partition: Partition
) -> NamedColumns:
    """Bin a partition, and return its audited columns and its score."""
    return _audited_columns(audited, partition, encode(partition))


def imputed_audit_rows(
    encode: Callable[[Partition], AuditRows],
    audited: list[int],
    impute: Callable[[Partition, NamedColumns], PseudoObservations | None],
    partition: Partition,
) -> AuditRows:
    """Bin a partition, and replace its outcomes by pseudo-observations."""
    rows = encode(partition)
    found = impute(partition, _audited_columns(audited, partition, rows))
    if found is None:
        return rows
    weight = rows.weight * np.where(found.is_unknown, UNKNOWN_WEIGHT, 1)
    return replace(rows, y=found.y[None], weight=weight, censoring=np.array(found[1:]))


def feature_groups(encoder: ColumnEncoder, codes: np.ndarray) -> dict[int, np.ndarray]:
    """Merge each feature's bins into its groups, and return those by position."""
    features = zip(encoder.positions, encoder.codings, codes, strict=True)
    return {
        position: group_of_bin(coding.group_starts)[bins]
        for position, coding, bins in features
    }


def read_features(
    encoder: ColumnEncoder,
    read_scores: Callable[[Any, Table], np.ndarray],
    partition: Partition,
) -> NamedColumns:
    """Return the features' groups and the score, of a partition's rows with weight."""
    is_used = partition.weight_or_ones > 0
    codes, score = np.empty((len(encoder.codings), 0), np.uint8), np.empty(0)
    if is_used.any():  # a model may refuse an X without rows
        codes = encoder.encode(partition.table, Threads(1))[:, is_used]
        score = read_scores(partition.X, partition.table)[0, is_used]
    return NamedColumns(is_used, feature_groups(encoder, codes), score)


def count_unknown(
    read: Callable[[Partition], NamedColumns],
    impute: PartitionImputer,
    partition: Partition,
) -> int:
    """Count a partition's rows in groups whose follow-up ends before the horizon."""
    return int(impute(partition, read(partition)).is_unknown.sum())
