"""The rate of events per unit of exposure."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmc._binning._counts import NumberCounts
from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._diagnostics import Use, run_diagnostics
from skmc._dataset._partition import Partition
from skmc._estimands._base import MONITOR_OUTCOMES, Estimand, EstimandMixin
from skmc._frames._partitions import is_partitioned, local_columns
from skmc._frames._table import Table
from skmc._inference import Noise, fit_count_noise
from skmc._inference._betting import (
    dispersion_range,
    dispersion_sums,
    shortfall_payoffs,
)
from skmc._segments import AuditRows, BinnedData
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._utils._messages import Wording
from skmc._utils._models import final_model


@dataclass(frozen=True)
class Rate(Estimand):
    """The mean of a count over its exposure. The weights are that exposure."""

    name = "count"
    support = (0, np.inf)
    default_loss = "poisson"
    link_name = "log"
    has_exposure = True

    def diagnose(self, data: CheckedInput, uses: list[Use], is_rank: bool) -> None:
        run_diagnostics(data, [*uses, Use.RATES])

    @property
    def units(self) -> str:
        return "events per unit of exposure"

    def events(self, rows: AuditRows, partition: Partition) -> np.ndarray:
        if partition.exposure is None:  # y holds rates, and the weights are exposure
            return rows.y[0] * rows.weight
        return as_numbers(partition.totals, "y")[partition.order()]

    def fit_noise(self, data: BinnedData) -> Noise:
        return fit_count_noise(data)

    def read_batch(
        self, partition: Partition, bounds: tuple[float, float], wording: Wording
    ) -> tuple[np.ndarray, np.ndarray]:
        y = as_numbers(partition.totals, wording.y)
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

    def check_inferred_outcome(
        self, y: np.ndarray, expected: np.ndarray, wording: Wording
    ) -> None:
        """Refuse whole numbers that are as large and as varied as amounts of money."""
        if not (y.any() and expected.any()) or np.median(y[y > 0]) < 20:
            return
        expected = expected * y.sum() / expected.sum()
        squares = ((y - expected) ** 2).sum()
        # Ten times the variance of Poisson counts, and a deviation of a fifth of y.
        if squares > 10 * y.sum() and squares > (expected**2).sum() / 25:
            raise ValueError(
                f"{wording.y} holds whole numbers that are large and vary widely, as "
                "amounts of money do. If they are amounts, start a monitor with "
                "bounds=(low, high) or --bounds, multiply the predictions by the "
                f"exposure, and leave out {wording.exposure}. If they are counts, set "
                "outcome='count' or --outcome count."
            )

    def dispersion_sums(self, y: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return dispersion_sums(y, expected)

    def dispersion(self, all_sums: np.ndarray, batch_sums: np.ndarray) -> float:
        """Return an upper estimate of α in Var y = μ + αμ², and at least 1.

        It includes the batch that is bet on, so that a first batch is covered too. That
        does no harm while it is above the true α, since a larger α lowers every payoff.
        """
        _, highest = dispersion_range(all_sums)
        lowest_now, _ = dispersion_range(batch_sums)  # in case it has just risen
        return float(max(1, highest, lowest_now))

    def bet_unit(self, expected: np.ndarray, bounds: tuple[float, float]) -> Any:
        return 1 + expected

    def payoffs_if_too_high(
        self,
        y: np.ndarray,
        least: np.ndarray,
        unit: Any,
        high: float,
        dispersion: float,
    ) -> np.ndarray:
        return shortfall_payoffs(y, least, unit, dispersion)


def exposure_for_scoring(
    model: Any, X: Any, y: Any, y_pred: Any, way_out: str
) -> str | None:
    """Return the column of X with the exposure, for a score that was given none.

    A model that was fitted with an exposure predicts rates. If that exposure was a
    column that X has too, it is used again. Otherwise each row counts as one unit of
    exposure, and an error is raised if the totals contradict that.
    """
    final = final_model(model)
    if not isinstance(final, EstimandMixin) or not final._predicts_rates:
        return None
    column = final._exposure_column
    if column is not None and column in Table(local_columns(X)).names:
        return column
    if is_partitioned(y):
        y, y_pred = y.compute(), y_pred.compute()
    y, y_pred = as_numbers(y, "y").ravel(), as_numbers(y_pred, "y_pred").ravel()
    excess = y - y_pred
    is_beyond_chance = abs(excess.sum()) > 3 * np.sqrt(len(y)) * excess.std()
    if is_beyond_chance and abs(excess.sum()) > 0.1 * abs(y_pred.sum()):
        raise ValueError(
            "The model was fitted with an exposure, so it predicts rates. Their mean "
            f"is {y_pred.mean():.4g}, but that of y is {y.mean():.4g}. If y holds "
            f"counts or totals, {way_out}. If it holds rates, give sample_weight."
        )
    return None
