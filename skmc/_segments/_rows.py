"""The binned rows that every statistic of an audit reads."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._coding import Coding
from skmc._frames._partitions import Partitions


@dataclass(frozen=True)
class AuditRows:
    """One partition's rows that have weight. The last axis of each array is the row."""

    codes: np.ndarray  # (n_columns, n_rows), int16
    bins: np.ndarray  # of the score: (n_outputs, n_rows), uint8
    y: np.ndarray
    prediction: np.ndarray
    weight: np.ndarray
    clusters: np.ndarray | None  # ascending
    is_tied: np.ndarray | None = None  # with a quantile, or an end of an interval
    censoring: np.ndarray | None = (
        None  # the rest of ``PseudoObservations``, if any is censored
    )

    def take(self, chosen: Any) -> "AuditRows":
        arrays: list[Any] = [
            None if array is None else np.ascontiguousarray(array[..., chosen])
            for array in vars(self).values()
        ]
        return AuditRows(*arrays)


class ScoreBins(NamedTuple):
    """The quantile bins of one output's score."""

    edges: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    means: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True, kw_only=True)
class BinnedData:
    """The ``AuditRows`` of every partition, and what is known about all of them."""

    rows: Partitions
    codings: list[Coding]  # of each audited column
    scores: list[ScoreBins]  # of each output
    support: tuple[float, float]  # the range in which a mean outcome lies
    has_ratios: bool  # whether y is never negative
    has_clusters: bool
    n_rows: int  # that have a positive weight
    total_weight: float
    n_jobs: int | None
    n_tied: int = 0  # rows whose y equals their predicted quantile
    n_censored: int = 0  # rows that were censored before the horizon

    @property
    def sizes(self) -> list[int]:
        """The number of groups in each column."""
        return [len(coding.shares) for coding in self.codings]
