"""Which gaps are accepted, and what it takes to call one too large."""

from dataclasses import dataclass

import numpy as np

# The accepted ratios of observed to predicted. They matter for rare outcomes, where a
# large ratio is still a small gap.
RATIO_BAND = 0.8, 1.25


@dataclass(frozen=True)
class Tolerance:
    """How large a gap between observed and predicted is accepted, for one output.

    It is the larger of ``absolute``, and ``relative`` times the mean prediction.
    """

    absolute: float = 0.0
    relative: float = 0.0
    has_band: bool = False  # whether ``RATIO_BAND`` applies too
    is_probability: bool = False
    # Whether a violation must be significantly above the tolerance.
    is_tested: bool = False

    def accepted(self, predicted: np.ndarray) -> np.ndarray:
        """Return the largest accepted |gap| at each of these mean predictions.

        For a probability p, the relative tolerance applies to min(p, 1 − p).
        """
        if self.is_probability:
            predicted = np.minimum(predicted, 1 - predicted)
        return np.maximum(self.absolute, self.relative * predicted)

    def accepted_within_band(self, predicted: np.ndarray) -> np.ndarray:
        """Return the largest accepted |gap| by direction, also within ``RATIO_BAND``.

        The result has shape ``(2, *predicted.shape)``. For a probability, the band
        holds for the event and for its absence alike.
        """
        accepted = np.array([self.accepted(predicted)] * 2)
        if not self.has_band:
            return accepted
        shares = np.array([RATIO_BAND[1] - 1, 1 - RATIO_BAND[0]])
        band = np.multiply.outer(shares, predicted)
        if self.is_probability:
            band = np.minimum(band, np.multiply.outer(shares[::-1], 1 - predicted))
        return np.clip(band, 0, accepted)
