"""The rate of events per unit of exposure."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmc._binning._counts import NumberCounts
from skmc._dataset._diagnostics import CheckedInput, run_diagnostics
from skmc._dataset._partition import Partition
from skmc._estimands._base import MONITOR_OUTCOMES, Estimand, EstimandMixin
from skmc._inference import Noise, fit_count_noise
from skmc._inference._betting import shortfall_payoffs
from skmc._segments import BinnedData
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._utils._messages import Wording
from skmc._utils._models import final_model
from skmc._utils._warnings import warn


@dataclass(frozen=True)
class Rate(Estimand):
    """The mean of a count over its exposure. The weights are that exposure."""

    name = "count"
    support = (0, np.inf)
    default_loss = "poisson"
    link_name = "log"
    has_exposure = True

    def diagnose(
        self, data: CheckedInput, uses: list[str], is_stated: bool = True
    ) -> tuple[str, ...]:
        return run_diagnostics(data, [*uses, "rates"])

    @property
    def units(self) -> str:
        return "events per unit of exposure"

    def fit_noise(self, data: BinnedData) -> Noise:
        return fit_count_noise(data)

    def read_batch(
        self, partition: Partition, bounds: tuple[float, float], wording: Wording
    ) -> tuple[np.ndarray, np.ndarray]:
        y = as_numbers(partition.y, wording.y) * partition.weight_or_ones
        is_no_count = (y < 0) | ~np.isclose(y, y.round(), 1e-9)
        refuse_rows(y, is_no_count, wording.y, MONITOR_OUTCOMES)
        prediction = partition.scores[-1]
        refuse_rows(prediction, prediction < 0, wording.y_pred, "No rate is negative.")
        return y.round(), prediction

    def implied_variance(
        self, predictions: NumberCounts, n_rows: int, bounds: tuple[float, float]
    ) -> float:
        """Return the variance of the predicted rates, plus their Poisson variance."""
        rates, exposure = predictions.values, predictions.weights
        mean = np.average(rates, weights=exposure)
        between = np.average((rates - mean) ** 2, weights=exposure)
        return float(between + mean * n_rows / exposure.sum())

    def bet_unit(self, expected: np.ndarray, bounds: tuple[float, float]) -> Any:
        return 1 + expected

    def payoffs_if_too_high(
        self, y: np.ndarray, least: np.ndarray, unit: Any, high: float
    ) -> np.ndarray:
        return shortfall_payoffs(y, least, unit)


def warn_if_scored_on_counts(model: Any, y: Any, way_out: str) -> None:
    """Warn if a model that was fitted with an exposure is scored against counts."""
    final = final_model(model)
    if not isinstance(final, EstimandMixin) or not final._predicts_rates:
        return
    if not np.any(np.asarray(y, float) % 1):
        warn(
            "The model was fitted with an exposure, so it predicts rates, but y holds "
            f"whole numbers. If they are counts, {way_out}."
        )
