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
    y_std: np.ndarray  # of each output
    wording: Wording
    reading_notes: tuple[str, ...] = ()  # on input that was not read as it came

    def fit_noise(self) -> Noise:
        """Return the model of how residuals vary when the predictions are right."""
        return self.estimand.fit_noise(self)
