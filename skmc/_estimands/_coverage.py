"""Quantiles and intervals. Each is audited by the share of the rows that it covers."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from skmc._dataset._dataset import Dataset
from skmc._dataset._partition import Partition
from skmc._dataset._summary import DatasetSummary
from skmc._estimands._base import Estimand, Observed, RowLosses, call_method
from skmc._frames._partitions import Partitions
from skmc._inference import BinaryNoise, Noise
from skmc._segments import AuditRows, BinnedData, ScoreBins
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._utils._messages import Wording
from skmc._utils._models import final_model, final_step
from skmc.losses import Loss
from skmc.losses._pinball import interval_score, pinball_loss

# A prediction that misses y only by rounding is tied with it.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Coverage(Estimand):
    """A prediction that claims to cover y in a given ``share`` of the rows."""

    share: float

    support = (0, 1)
    has_measures = False
    # A quantile may rise steeply with a nearly constant score. A line that followed it
    # would magnify how the final model differs from those of the folds.
    max_slope = 4.0
    excluded_options = (
        "outcome",
        "classes",
        "pos_label",
        "score_scale",
        "exposure",
        "trials",
    )
    n_columns: ClassVar[int]
    columns_in_words: ClassVar[str]

    def resolve(
        self, dataset: Dataset, summary: DatasetSummary, is_rank: bool
    ) -> Estimand:
        self._check_n_scores(dataset, self.n_columns, self.columns_in_words)
        return self

    def read_scores(
        self, scores: np.ndarray, is_rank: bool, wording: Wording
    ) -> np.ndarray:
        """Return the quantile, or the interval's middle."""
        advice = "That is a lower end above its upper one. Give the lower end first."
        refuse_rows(scores[0], scores[0] > scores[-1], wording.y_pred, advice)
        return scores.mean(axis=0, keepdims=True)

    def check_model(self, model: Any, X: Any, is_rank: bool) -> None:
        """Accept any model: a repair can turn a mean into a quantile."""

    def observe(
        self, partition: Partition, score: np.ndarray, wording: Wording
    ) -> Observed:
        y, ends = as_numbers(partition.y, wording.y), partition.scores
        is_tied = np.isclose(y, ends, _ROUNDING, 0).any(axis=0)
        is_covered = self._is_inside(y, ends) | is_tied
        claimed = np.full(score.shape, self.share)
        return Observed(is_covered[None].astype(float), claimed, is_tied)

    def _is_inside(self, y: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Mark the rows whose y is strictly inside the prediction."""
        raise NotImplementedError

    def _losses(self, rows: AuditRows) -> np.ndarray:
        """Return each row's loss, from the rows of ``rows_to_compare``."""
        raise NotImplementedError

    def standard_deviation(self, mean: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return np.sqrt([self.share * (1 - self.share)])

    def typical_mean(self, observed: float) -> float:
        return self.share

    def fit_noise(self, data: BinnedData) -> Noise:
        return BinaryNoise()

    def curve_scores(self, bins: ScoreBins, starts: np.ndarray) -> np.ndarray | None:
        """Return the mean score at each point, since all claim the same share."""
        weighted = [bins.means * bins.shares, bins.shares]
        total, share = np.add.reduceat(weighted, starts, 1)
        return total / share

    def notes(self, data: BinnedData) -> list[str]:
        if not data.n_tied:
            return []
        return [
            f"In {data.n_tied:,} of {data.n_rows:,} rows, y equals a predicted limit. "
            "These ties count as covered. Extra coverage that comes from ties is no "
            "error, so it is not part of the gap."
        ]

    @classmethod
    def describe_gap(cls, is_positive: bool) -> str:
        direction = "high" if is_positive else "low"
        return f"the share that the {cls.name} covers is too {direction}"

    def rows_to_compare(
        self, rows: Partitions, other: Partitions, dataset: Dataset
    ) -> Partitions:
        return rows.zip(dataset.partitions).map(_with_raw_values)

    def row_losses(self, loss: str | Loss, y_std: float) -> RowLosses:
        if loss != "auto":
            raise ValueError(f"loss does not apply to a {self.name}. Leave it out.")
        return self._losses


@dataclass(frozen=True)
class Quantile(Coverage):
    """The value that a ``share`` of the outcomes do not exceed."""

    name = "quantile"
    default_loss = "pinball"
    n_columns = 1
    columns_in_words = "one number a row"

    @property
    def options(self) -> dict[str, float]:
        return {"quantile": self.share}

    @property
    def units(self) -> str:
        return "share of rows at or under the prediction"

    def _is_inside(self, y: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return y < ends[0]

    def _losses(self, rows: AuditRows) -> np.ndarray:
        return pinball_loss(rows.y[0], rows.prediction[0], self.share)


@dataclass(frozen=True)
class Interval(Coverage):
    """A lower and an upper end, between which a ``share`` of the outcomes lie."""

    name = "interval"
    default_loss = "interval"
    allows_outputs = False
    n_columns = 2
    columns_in_words = "two columns, the lower and the upper end"

    @property
    def options(self) -> dict[str, float]:
        return {"coverage": self.share}

    @property
    def units(self) -> str:
        return "share of rows within their interval"

    def predictions_of(self, model: Any, X: Any) -> tuple[Any, dict[str, Any]]:
        if not hasattr(final := final_model(model), "predict_interval"):
            raise ValueError(
                f"coverage is of intervals, and {type(final).__name__} has no "
                "predict_interval. Wrap it in MulticalibratedIntervals."
            )
        final, X = final_step(model, X)
        ends = call_method(final, "predict_interval", X)
        if isinstance(ends, tuple):  # MAPIE gives the points too, and a third axis
            ends = ends[1].reshape(len(ends[1]), -1)
        return ends, {}

    def _is_inside(self, y: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (ends[0] < y) & (y < ends[1])

    def _losses(self, rows: AuditRows) -> np.ndarray:
        lower, upper = rows.prediction
        return interval_score(rows.y[0], lower, upper, self.share)


def _with_raw_values(pair: tuple[AuditRows, Partition]) -> AuditRows:
    """Put the user's y and predictions in place of "is covered" and the share."""
    rows, partition = pair
    y, order = as_numbers(partition.y, "y"), partition.order()
    return replace(rows, y=y[None, order], prediction=partition.scores[:, order])
