"""Estimate how well the given score will do on new rows: the tables of ``metrics``."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from skmc._inference._doubly_robust import Reweighted, Shift, typical_jumps
from skmc._versions import Record

N_SCORE_BINS = 18_001
ENDS = ["estimate", "low", "high"]
_N_VARIANCE_BINS = 10
# A metric's value, and its slope in each bin's share of events.
_Metric = tuple[float, np.ndarray]


def score_bins(score: np.ndarray) -> np.ndarray:
    """Bin probabilities finely: by four decimals, and near 0 and 1 by their logits."""
    by_logit = np.floor(200 * logit(score).clip(-20, 20)) + 4000
    return (np.floor(score * 10_000 + 1e-7) + by_logit).astype(np.intp)


@dataclass(frozen=True, eq=False)
class BinaryPerformance(Record, tag="binary_performance"):
    """All that the metrics of a binary score need, as shares of the new rows by bin.

    Each metric is a function of the bins' shares of events. Its interval comes from its
    slope in those, by the delta method.
    """

    scores: np.ndarray  # the mean in each bin
    rows: np.ndarray
    events: np.ndarray  # that the repair expects
    outside_rows: np.ndarray
    outside_events: np.ndarray
    labelled: Reweighted
    labelled_bins: np.ndarray
    residual: np.ndarray
    n_new: float
    level: float

    def table(self, threshold: Any) -> pd.DataFrame:
        """Return the table of ``Estimate.metrics``."""
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise ValueError(f"threshold must be from 0 to 1; got {threshold!r}.")
        rows, scores = self.rows, self.scores
        is_selected = (scores >= float(threshold) * (1 - 1e-12)).astype(float)
        ranks = np.cumsum(rows) - rows / 2

        def accuracy(events: np.ndarray) -> _Metric:
            slope = 2 * is_selected - 1
            return rows @ (1 - is_selected) + slope @ events, slope

        def precision(events: np.ndarray) -> _Metric:
            slope = is_selected / (rows @ is_selected)
            return slope @ events, slope

        def recall(events: np.ndarray) -> _Metric:
            value = is_selected @ events / events.sum()
            return value, (is_selected - value) / events.sum()

        def brier(events: np.ndarray) -> _Metric:
            slope = 1 - 2 * scores
            return rows @ scores**2 + slope @ events, slope

        def auc(events: np.ndarray) -> _Metric:
            # Mann and Whitney's statistic, from the ranks of the events.
            rate = events.sum()
            pairs = rate * (1 - rate)
            value = (ranks @ events - rate**2 / 2) / pairs
            return value, (ranks - rate - value * (1 - 2 * rate)) / pairs

        metrics = accuracy, precision, recall, brier, auc
        with np.errstate(invalid="ignore", divide="ignore"):
            found = {each.__name__: self._estimate(each) for each in metrics}
        return pd.DataFrame(found, ENDS).T.clip(0, 1)

    def _estimate(self, metric: Callable[[np.ndarray], _Metric]) -> Shift:
        """Return one metric with its interval; NaN if it is not defined."""
        value, slope = metric(self.events)
        if not np.isfinite(slope).all():
            return Shift(np.nan, np.nan, np.nan)
        inside = 1 - self.outside_rows.sum()
        residual = inside * slope[self.labelled_bins] * self.residual
        jumps = typical_jumps(residual, self.labelled.weight)
        if not residual.any():  # no labelled row bears on it, as if none is selected
            jumps = (inside * np.abs(slope).max(),) * 2
        shift = self.labelled.shift(residual, jumps, self.n_new, self.level)
        known = self.events - self.outside_events
        worst, _ = metric(known + self.outside_rows * (slope < 0))
        best, _ = metric(known + self.outside_rows * (slope > 0))
        low, high = min(worst, value) + shift.low, max(best, value) + shift.high
        return with_point(value + shift.estimate, low, high)


def with_point(estimate: float, low: float, high: float) -> Shift:
    """Return an estimate with an interval that is widened, if need be, to hold it."""
    return Shift(estimate, min(low, estimate), max(high, estimate))


@dataclass(frozen=True)
class RowLosses:
    """The metrics that are means over rows: of several classes, or of amounts."""

    # Of amounts: the repaired predictions' ranges, and the residual variance in each.
    edges: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, repaired: np.ndarray, weight: np.ndarray) -> "RowLosses":
        """Estimate the variance of y around its cross-fitted predictions."""
        shares = np.arange(1, _N_VARIANCE_BINS) / _N_VARIANCE_BINS
        edges = np.unique(np.quantile(repaired[0], shares))
        bins = np.searchsorted(edges, repaired[0])
        squares = np.bincount(bins, weight * (y - repaired)[0] ** 2, len(edges) + 1)
        totals = np.bincount(bins, weight, len(edges) + 1)
        variances = np.full(len(totals), squares.sum() / totals.sum())
        np.divide(squares, totals, out=variances, where=totals > 0)
        return cls(edges, variances)

    def observed(self, y: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
        """Return each metric of each labelled row."""
        if len(y) == 1:
            return {"mse": (y - scores)[0] ** 2}
        return self.expected(y, scores)

    def expected(self, mean: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
        """Return what each metric is expected to be, where y has this mean."""
        if len(mean) == 1:
            variance = self.variances[np.searchsorted(self.edges, mean[0])]
            return {"mse": (mean - scores)[0] ** 2 + variance}
        chosen = scores.argmax(axis=0)[None]
        return {
            "accuracy": np.take_along_axis(mean, chosen, axis=0)[0],
            "brier": 1 + (scores * (scores - 2 * mean)).sum(axis=0),
        }

    def limits(self, name: str) -> tuple[float, float]:
        """Return the range of one metric."""
        return 0.0, {"accuracy": 1.0, "brier": 2.0, "mse": np.inf}[name]
