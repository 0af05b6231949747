"""The binned rows of an audit, with what they stand for."""

from dataclasses import dataclass

import numpy as np

from skmc._dataset._subgroups import Subgroups
from skmc._estimands._base import Outcome
from skmc._inference import (
    BinaryNoise,
    CensoredNoise,
    Noise,
    fit_continuous_noise,
    fit_count_noise,
)
from skmc._segments import BinnedData
from skmc._utils._messages import Wording

# What stands for a class's label where the confidence is audited.
PREDICTED_CLASS = "predicted class"


@dataclass(frozen=True, kw_only=True)
class Sample(BinnedData):
    """Binned rows, with the outcome and the columns that they stand for."""

    outcome: Outcome
    subgroups: Subgroups
    is_rank: bool
    n_weightless: int
    y_std: np.ndarray  # of each output
    wording: Wording
    doubts: tuple[str, ...] = ()  # of whether y is what it was taken for


def fit_noise(sample: Sample) -> Noise:
    """Return the noise model that suits the outcome."""
    if sample.outcome.kind == "count":
        return fit_count_noise(sample)
    if sample.outcome.kind == "continuous":
        return fit_continuous_noise(sample)
    return CensoredNoise() if sample.n_censored else BinaryNoise()
