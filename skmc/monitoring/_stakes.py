"""Turn a batch into the terms that are summed over each segment."""

from dataclasses import dataclass

import numpy as np

from skmc._binning._counts import NumberCounts
from skmc._inference import Tolerance
from skmc._inference._betting import bounded_payoffs, shortfall_payoffs
from skmc._versions import Record
from skmc.monitoring._batches import Batch


@dataclass(frozen=True)
class BettingConfig(Record, tag="rules", in_files=True):
    """What is bet on: a kind of outcome, its range, and the gap that is accepted."""

    outcome: str
    low: float
    high: float
    absolute: float
    relative: float
    is_automatic: bool

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(
            self.absolute,
            self.relative,
            has_band=self.is_automatic and self.low >= 0,
            is_probability=self.outcome == "binary",
        )

    def usual_tolerance(self, predictions: NumberCounts, n_rows: int) -> float:
        """Return a tenth of y's standard deviation, as the predictions imply it.

        For amounts, that is the largest that their bounds allow.
        """
        values, weights = predictions.values, predictions.weights
        if not weights.sum():
            return 0.0
        mean = np.average(values, weights=weights)
        if self.outcome == "count":
            spread = np.average((values - mean) ** 2, weights=weights)
            return float(np.sqrt(spread + mean * n_rows / weights.sum()) / 10)
        return float(np.sqrt(max((mean - self.low) * (self.high - mean), 0)) / 10)

    def terms(self, batch: Batch) -> np.ndarray:
        """Return each row's payoffs in both directions, and then its TOTALS."""
        y, exposure = batch.y, batch.exposure
        expected = batch.prediction * exposure
        above, below = self.tolerance.accepted_within_band(batch.prediction) * exposure
        most, least = expected + above, expected - below
        if self.outcome == "count":
            unit = 1 + expected
            too_high = shortfall_payoffs(y, least, unit)
        else:
            unit = self._unit(expected)
            too_high = bounded_payoffs(least - y, self.high - least, unit)
        too_low = bounded_payoffs(y - most, most - self.low, unit)
        totals = np.array([np.ones(len(y)), exposure, expected, y])
        terms = np.empty((len(y), 2 * len(too_low) + len(totals)))  # rows are summed
        return np.concatenate([too_low.T, too_high.T, totals.T], axis=1, out=terms)

    def _unit(self, expected: np.ndarray) -> np.ndarray:
        """Amounts that are predicted near a bound mostly vary little: bet more."""
        if self.outcome == "binary":
            return np.ones(1)
        nearest = np.minimum(expected - self.low, self.high - expected)
        return np.asarray(np.maximum(2 * nearest, 1e-6 * (self.high - self.low)))
