"""The binned rows that every statistic of an audit reads."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._coding import Coding
from skmc._frames._partitions import Partitions


@dataclass(frozen=True)
class AuditRows:
    """The binned rows of one partition, without those of zero weight.

    The last axis of each array is the row. ``y`` and ``prediction`` have shape
    (n_outputs, n_rows).
    """

    codes: np.ndarray  # each row's group in each column: (n_columns, n_rows), int16
    bins: np.ndarray  # of the score: (n_outputs, n_rows), uint8
    y: np.ndarray
    prediction: np.ndarray
    weight: np.ndarray
    clusters: np.ndarray | None  # each row's cluster, in ascending order
    # Whether y equals its predicted quantile, or an end of its predicted interval.
    is_tied: np.ndarray | None = None
    # The fields of ``PseudoObservations`` after y, if any row is censored: (4, n_rows).
    censoring: np.ndarray | None = None
    # Each row's exposure over the mean exposure, if y is a total per unit of exposure.
    exposure: np.ndarray | None = None
    # For a table of totals: how many identical, independent cases each row stands for.
    # ``weight`` is then that of all of them, so sums of w·x need no change. But a sum
    # of squares over cases is Σ (w·x)² / counts.
    counts: np.ndarray | None = None

    @property
    def counts_or_ones(self) -> np.ndarray:
        return np.ones(len(self.weight)) if self.counts is None else self.counts

    def for_squares(self, terms: np.ndarray) -> np.ndarray:
        """Scale weighted terms so that their squares add up over independent units.

        A unit is a cluster, whose terms must be summed first, or else a case.
        """
        if self.counts is None or self.clusters is not None:
            return terms
        return terms / np.sqrt(self.counts)

    def expanded(self) -> "AuditRows":
        """Return one row for each case."""
        if self.counts is None:
            return self
        rows = replace(self, weight=self.weight / self.counts, counts=None)
        return rows.take(np.arange(len(self.weight)).repeat(self.counts.astype(int)))

    @property
    def ties(self) -> np.ndarray | float:
        """``is_tied`` as a factor: the scalar 0 for an outcome that has no ties."""
        return 0.0 if self.is_tied is None else self.is_tied

    @property
    def exposure_or_ones(self) -> np.ndarray:
        return np.ones(len(self.weight)) if self.exposure is None else self.exposure

    def take(self, chosen: Any) -> "AuditRows":
        """Return the rows that a slice, a mask or an array of indices selects."""
        arrays: list[Any] = [
            None if array is None else np.ascontiguousarray(array[..., chosen])
            for array in vars(self).values()
        ]
        return AuditRows(*arrays)


class ScoreBins(NamedTuple):
    """The quantile bins of one output's score.

    ``edges`` separates the bins. The other arrays hold each bin's lowest, highest and
    mean score, and its share of the weight.
    """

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
    n_rows: int  # that have a positive weight; in a table of totals, their cases
    total_weight: float
    n_jobs: int | None
    has_exposure: bool = False
    n_tied: int = 0  # rows whose y equals their predicted quantile
    n_censored: int = 0  # rows that were censored before the horizon

    @property
    def sizes(self) -> list[int]:
        """The number of groups in each column."""
        return [len(coding.shares) for coding in self.codings]
