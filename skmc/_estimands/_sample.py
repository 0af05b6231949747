"""The binned rows of an audit, with what they stand for."""

from dataclasses import dataclass

import numpy as np

from skmc._dataset._subgroups import Subgroups
from skmc._estimands._base import Estimand
from skmc._inference import Noise
from skmc._segments import BinnedData
from skmc._utils._messages import Wording


@dataclass(frozen=True, kw_only=True)
class Sample(BinnedData):
    """Binned rows, with the estimand and the columns that they stand for."""

    estimand: Estimand
    subgroups: Subgroups
    is_rank: bool
    n_weightless: int  # rows of zero weight, which were dropped
    y_mean: np.ndarray  # of each output
    y_std: np.ndarray
    has_rates: bool  # whether y is per unit of exposure
    wording: Wording
    reading_notes: tuple[str, ...] = ()  # on input that was not read as it came

    def automatic_tolerance(self, output: int) -> float:
        """Return the gap that is accepted of one output, if the user sets none.

        It is a tenth of y's standard deviation, and at most a quarter of its mean. For
        rates it is a tenth of the mean, which does not depend on how the exposure is
        cut into rows.
        """
        std = float(self.y_std[output])
        mean = self.estimand.typical_mean(float(self.y_mean[output]))
        if not self.has_ratios:
            return std / 10
        if self.has_rates:
            return mean / 10
        if self.support == (0, 1):
            mean = min(mean, 1 - mean)
        return max(min(std / 10, mean / 4), 0.0)

    def fit_noise(self) -> Noise:
        """Return the model of how residuals vary when the predictions are right."""
        return self.estimand.fit_noise(self)
