"""Sum repaired scores over the new rows, and correct the sums by labelled rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skmc._binning._coding import MAX_BINS, UNKNOWN_BIN, Coding, group_coding
from skmc._binning._counts import count_values
from skmc._binning._embeddings import cluster_coding
from skmc._binning._encoder import ColumnEncoder
from skmc._binning._kernels import sum_by_bin
from skmc._boosting._repair import Repair
from skmc._frames._table import Table
from skmc._inference._doubly_robust import Reweighted, Shift, typical_jumps
from skmc._utils._threads import Threads
from skmc.metrics._shift._new_rows import ScoredFrame
from skmc.metrics._shift._overlap import Pooled
from skmc.metrics._shift._performance import (
    ENDS,
    N_SCORE_BINS,
    BinaryPerformance,
    RowLosses,
    score_bins,
    with_point,
)


class NewSums(NamedTuple):
    """Sums over new rows, weighted by v. They add up across partitions."""

    # For all rows, and then each column: (1 + n_columns, 256, 3 + 2 n_outputs). The
    # terms are 1, v, v², and then v times each repaired and each given score.
    by_group: np.ndarray
    # For a binary score, v, v·score and v·repaired in each of its bins. Otherwise v
    # times each metric that is a mean over rows.
    for_metrics: np.ndarray


@dataclass(frozen=True)
class Summer:
    """Repairs the scores of new rows, and adds them up."""

    repair: Repair
    groups: ColumnEncoder
    losses: RowLosses | None  # None for a binary score
    n_jobs: int | None

    def repaired(self, rows: ScoredFrame, table: Table) -> np.ndarray:
        """Return the repaired scores, of shape (n_outputs, n_rows)."""
        with Threads(self.n_jobs) as threads:
            codes = self.repair.features.encode(table, threads)
            return self.repair.predict(rows.scores, codes, threads)

    def codes(self, table: Table) -> np.ndarray:
        """Return each row's group: 0 for "all", and then one in each column."""
        with Threads(self.n_jobs) as threads:
            codes = self.groups.encode(table, threads)
        return np.vstack([np.zeros(table.n_rows, np.uint8), codes])

    def __call__(self, rows: ScoredFrame) -> list[Any]:
        """Return one partition's ``NewSums``."""
        if not len(rows.weight):
            return [0.0, 0.0]
        table, v = Table(rows.frame), rows.weight
        repaired = self.repaired(rows, table)
        terms = [np.ones(len(v)), v, v * v, *v * repaired, *v * rows.scores]
        if self.losses is None:
            bins = score_bins(rows.scores[0].clip(0, 1))
            sums = [np.bincount(bins, terms[at], N_SCORE_BINS) for at in (1, 4, 3)]
        else:
            expected = self.losses.expected(repaired, rows.scores)
            sums = [(v * each).sum() for each in expected.values()]
        return [_sum_by_group(self.codes(table), terms), np.array(sums)]


def _sum_by_group(codes: np.ndarray, terms: list[np.ndarray]) -> np.ndarray:
    """Return each term's sum by column and code: (n_columns, 256, n_terms)."""
    padded = terms + terms[:1] * 2  # the kernel adds up three terms at a time
    parts = [
        sum_by_bin(codes, np.column_stack(padded[at : at + 3]))
        for at in range(0, len(terms), 3)
    ]
    return np.concatenate(parts, axis=2)[..., : len(terms)]


def group_encoder(pooled: Pooled, columns: list[str]) -> ColumnEncoder:
    """Cut the columns into groups, as an audit of the pooled rows would."""
    table = Table(pooled.frame)
    codings: dict[int, Coding | None] = {}
    for name in columns:
        at = table.names.index(name)
        if (vectors := table.vectors(at)) is not None:
            codings[at] = cluster_coding(name, vectors, pooled.weight)
            continue
        counts = count_values(table.column(at), pooled.weight)
        if len(counts) + (counts.missing > 0) > 1:
            codings[at] = group_coding(name, counts, MAX_BINS - 1)
    kept = {at: c for at, c in codings.items() if c and not c.is_all_pooled}
    return ColumnEncoder.of(list(kept), list(kept.values()))


class Outside(NamedTuple):
    """The rows of the sample of new rows that the labelled rows do not cover."""

    rows: ScoredFrame
    repaired: np.ndarray
    codes: np.ndarray
    shares: np.ndarray  # of each row in each of its groups' weight: like ``codes``

    @classmethod
    def of(cls, sample: ScoredFrame, mask: np.ndarray, summer: Summer) -> "Outside":
        """Take the rows of the sample that a mask marks."""
        table = Table(sample.frame)
        codes = summer.codes(table)
        totals = _sum_by_group(codes, [sample.weight])[..., 0]
        shares = sample.weight / np.take_along_axis(totals, codes, axis=1)
        rows, repaired = sample.take(mask), sample.scores[:, :0]
        if mask.any():
            repaired = summer.repaired(rows, Table(rows.frame))
        return cls(rows, repaired, codes[:, mask], shares[:, mask])


@dataclass(frozen=True)
class Combiner:
    """Combines the sums over new rows with the residuals of the labelled rows."""

    summer: Summer
    sums: NewSums
    outside: Outside
    labelled: ScoredFrame
    y: np.ndarray  # (n_outputs, n_labelled)
    repaired: np.ndarray  # cross-fitted
    reweighted: Reweighted
    support: tuple[float, float]
    level: float

    @property
    def _n_new(self) -> float:
        """The effective number of new rows."""
        _, weight, squares = self.sums.by_group[0, 0, :3]
        return float(weight**2 / squares)

    def means(self) -> pd.DataFrame:
        """Return a table with a row for each group and output."""
        residuals = self.y - self.repaired
        weight, n_outputs = self.labelled.weight, len(self.y)
        jumps = [typical_jumps(each, weight) for each in residuals]
        ranges = [(each.min(), each.max()) for each in self.y]
        if self.support == (0, 1):
            jumps, ranges = [(1.0, 1.0)] * n_outputs, [(0.0, 1.0)] * n_outputs
        codes = self.summer.codes(Table(self.labelled.frame))
        found = []
        for column, by_code in enumerate(self.sums.by_group):
            for code in np.flatnonzero(by_code[:UNKNOWN_BIN, 0]).tolist():
                n_rows, total, squares, *totals = by_code[code]
                rows = np.flatnonzero(codes[column] == code)
                reweighted = self.reweighted.take(rows)
                shares = self.outside.shares[column] * (
                    self.outside.codes[column] == code
                )
                for output in range(n_outputs):
                    shift = reweighted.shift(
                        residuals[output, rows],
                        jumps[output],
                        total**2 / squares,
                        self.level,
                    )
                    outside = shares.sum(), shares @ self.outside.repaired[output]
                    ends = _combined(
                        totals[output] / total, shift, outside, ranges[output]
                    )
                    score = totals[n_outputs + output] / total
                    name = self._name(column, code)
                    bounded = np.clip(ends, *self.support)
                    found.append((name, output, round(n_rows), *bounded, score))
        return pd.DataFrame(found, columns=["group", "output", "n", *ENDS, "score"])

    def _name(self, column: int, code: int) -> str:
        if column == 0:
            return "all"
        return self.summer.groups.codings[column - 1].describe(code, code + 1)

    def performance(self) -> BinaryPerformance | pd.DataFrame:
        """Return the table of metrics or, if it needs a threshold, what makes it."""
        total, shares = self.sums.by_group[0, 0, 1], self.outside.shares[0]
        losses, scores = self.summer.losses, self.labelled.scores
        if losses is None:
            return self._binary_performance(self.sums.for_metrics / total, shares)
        observed = losses.observed(self.y, scores)
        expected = losses.expected(self.repaired, scores)
        of_outside = losses.expected(self.outside.repaired, self.outside.rows.scores)
        found = {}
        for name, mean in zip(expected, self.sums.for_metrics / total, strict=True):
            residual = observed[name] - expected[name]
            jumps = typical_jumps(residual, self.labelled.weight)
            shift = self.reweighted.shift(residual, jumps, self._n_new, self.level)
            low, high = losses.limits(name)
            seen = low, high if high < np.inf else observed[name].max()
            outside = shares.sum(), shares @ of_outside[name]
            found[name] = np.clip(_combined(mean, shift, outside, seen), low, high)
        return pd.DataFrame(found, ENDS).T

    def _binary_performance(
        self, sums: np.ndarray, shares: np.ndarray
    ) -> BinaryPerformance:
        """Keep the score's bins that hold any new or labelled row."""
        score = self.labelled.scores[0].clip(0, 1)
        bins = score_bins(score)
        counts = np.bincount(bins, minlength=N_SCORE_BINS)
        used = np.flatnonzero(sums[0] + counts)
        rows, total_score, events = sums[:, used]
        means = np.bincount(bins, score, N_SCORE_BINS)[used] / counts[used].clip(1)
        np.divide(total_score, rows, out=means, where=rows > 0)
        outside = np.searchsorted(
            used, score_bins(self.outside.rows.scores[0].clip(0, 1))
        )
        by_bin = partial(np.bincount, outside, minlength=len(used))
        return BinaryPerformance(
            means,
            rows,
            events,
            by_bin(shares),
            by_bin(shares * self.outside.repaired[0]),
            self.reweighted,
            np.searchsorted(used, bins),
            (self.y - self.repaired)[0],
            self._n_new,
            self.level,
        )


def _combined(
    mean: float, shift: Shift, outside: tuple[float, float], seen: tuple[float, float]
) -> Shift:
    """Add the labelled rows' correction to the mean prediction of some new rows.

    ``outside`` holds the share of those rows that no labelled row covers, and their
    part of ``mean``. The interval allows them any outcome in the range ``seen``.
    """
    share, part = outside
    if not np.isfinite(shift.low):  # no labelled row is in the group
        return with_point(mean, *seen)
    inside = 1 - share
    low = mean + inside * shift.low + min(share * seen[0] - part, 0)
    high = mean + inside * shift.high + max(share * seen[1] - part, 0)
    return with_point(mean + inside * shift.estimate, low, high)
