"""Which gaps are accepted, and what it takes to call one too large."""

from dataclasses import dataclass

import numpy as np

# Observed over expected. Beyond these, a small gap is no comfort.
RATIO_BAND = 0.8, 1.25


@dataclass(frozen=True)
class Tolerance:
    """The tolerance of one output."""

    absolute: float = 0.0
    relative: float = 0.0
    has_band: bool = False  # whether ``RATIO_BAND`` applies too
    is_probability: bool = False
    is_tested: bool = False  # whether a gap must be shown to exceed it

    def accepted(self, predicted: np.ndarray) -> np.ndarray:
        """Return the gap that is accepted at these mean predictions."""
        if self.is_probability:
            predicted = np.minimum(predicted, 1 - predicted)
        return np.maximum(self.absolute, self.relative * predicted)

    def accepted_within_band(self, predicted: np.ndarray) -> np.ndarray:
        """Return the accepted gaps, upward and downward, that keep to the band too.

        For a probability, the band holds for the event and for its absence alike.
        """
        accepted = np.array([self.accepted(predicted)] * 2)
        if not self.has_band:
            return accepted
        shares = np.array([RATIO_BAND[1] - 1, 1 - RATIO_BAND[0]])
        band = np.multiply.outer(shares, predicted)
        if self.is_probability:
            band = np.minimum(band, np.multiply.outer(shares[::-1], 1 - predicted))
        return np.clip(band, 0, accepted)
