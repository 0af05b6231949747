"""Turn a batch into the terms that are summed over each segment."""

from dataclasses import dataclass

import numpy as np

from skmc._binning._counts import NumberCounts
from skmc._estimands._base import Estimand
from skmc._estimands._choice import ESTIMANDS
from skmc._inference import Tolerance
from skmc._inference._betting import bounded_payoffs, weighted_payoffs
from skmc._versions import Record
from skmc.monitoring._batches import Batch


@dataclass(frozen=True)
class BettingConfig(Record, tag="rules", in_files=True):
    """A monitor's test settings: the kind of outcome, its bounds and the tolerance."""

    outcome: str  # the estimand's name
    low: float
    high: float
    absolute: float
    relative: float
    is_automatic: bool  # whether the tolerance is derived from the predictions

    @property
    def estimand(self) -> Estimand:
        return ESTIMANDS[self.outcome]()

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(
            self.absolute,
            self.relative,
            has_band=self.is_automatic and self.low >= 0,
            is_probability=self.estimand.has_classes,
        )

    def usual_tolerance(self, predictions: NumberCounts, n_rows: int) -> float:
        """Return the automatic tolerance: a tenth of y's standard deviation.

        The deviation is the one that the predictions imply. For continuous outcomes, it
        is the largest that the bounds allow.
        """
        if not predictions.weights.sum():
            return 0.0
        variance = self.estimand.implied_variance(predictions, n_rows, self.bounds)
        return float(np.sqrt(variance) / 10)

    def terms(
        self, batch: Batch, dispersion: float = 1.0, max_weight: float = 1.0
    ) -> np.ndarray:
        """Return what each row adds to its segments' sums, of shape (n_rows, n_terms).

        The columns are the payoffs of the bets that predictions are too low, then of
        the bets that they are too high, then the ``TOTALS``. ``dispersion`` is the
        estimand's, and no row has a weight above ``max_weight``.
        """
        y, exposure = batch.y, batch.exposure
        expected = batch.prediction * exposure
        above, below = self.tolerance.accepted_within_band(batch.prediction) * exposure
        most, least = expected + above, expected - below
        unit = self.estimand.bet_unit(expected, self.bounds)
        too_high = self.estimand.payoffs_if_too_high(
            y, least, unit, self.high, dispersion
        )
        too_low = bounded_payoffs(y - most, most - self.low, unit)
        totals = np.array([np.ones(len(y)), exposure, expected, y])
        if batch.weight is not None:
            too_low = weighted_payoffs(too_low, batch.weight / max_weight)
            too_high = weighted_payoffs(too_high, batch.weight / max_weight)
            totals[0] = batch.weight > 0
            totals[1:] *= batch.weight
        terms = np.empty((len(y), 2 * len(too_low) + len(totals)))  # rows are summed
        return np.concatenate([too_low.T, too_high.T, totals.T], axis=1, out=terms)
