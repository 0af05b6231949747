"""Cut the time up to a horizon into periods, and find in which each row ends."""

from typing import NamedTuple

import numpy as np

from skmc._binning._counts import count_numbers, quantile_starts
from skmc._dataset._follow_up import FollowUp
from skmc._estimands._hazards import AtRisk

_N_CUTS = 48


class Ends(NamedTuple):
    """The period in which each row's follow-up ends, and the reason.

    No flag is set for a row that reaches the horizon without an event.
    """

    period: np.ndarray
    is_event: np.ndarray
    is_competing: np.ndarray
    is_censored: np.ndarray

    @property
    def is_followed(self) -> np.ndarray:
        """Whether each row reaches the horizon without an event."""
        return ~(self.is_event | self.is_competing | self.is_censored)

    def at_risk_of_censoring(self, weight: np.ndarray) -> AtRisk:
        """Return the rows as survival data in which censoring is the event."""
        return AtRisk(self.period + self.is_censored, self.is_censored, weight)


class Periods(NamedTuple):
    """Periods of time, between which rows are censored.

    Censoring times are binned by quantiles, and each bin's mean is a cut between two
    periods. An event exactly at a cut comes before the censoring.
    """

    event: int
    horizon: float
    lows: np.ndarray  # the earliest censoring time of each bin
    cuts: np.ndarray

    @classmethod
    def fit(
        cls, follow_up: FollowUp, event: int, horizon: float, weight: np.ndarray
    ) -> "Periods":
        """Place the cuts where these rows are censored; evenly if none of them is."""
        is_censored = follow_up.is_censored(horizon)
        if not is_censored.any():
            lows = np.arange(_N_CUTS) * horizon / _N_CUTS
            return cls(event, horizon, lows, lows + horizon / _N_CUTS / 2)
        times = follow_up.time[is_censored]
        return cls(event, horizon, *quantile_bins(times, weight[is_censored], _N_CUTS))

    def ends(self, follow_up: FollowUp) -> Ends:
        """Return how each row ends, and in which period."""
        is_censored = follow_up.is_censored(self.horizon)
        is_event = follow_up.has_event(self.event, self.horizon)
        has_any = (follow_up.event > 0) & (follow_up.time <= self.horizon)
        period = np.searchsorted(self.cuts, follow_up.time)
        period[is_censored] = bins_of(follow_up.time[is_censored], self.lows)
        return Ends(period, is_event, has_any & ~is_event, is_censored)


def quantile_bins(
    values: np.ndarray, weight: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """Bin values by weighted quantiles. Return each bin's lowest value and its mean."""
    counts = count_numbers(values, weight)
    lows = counts.values[quantile_starts(counts.weights, n_bins)]
    bins = bins_of(values, lows)
    above = np.bincount(bins, weight * (values - lows[bins]))
    return lows, lows + above / np.bincount(bins, weight)


def bins_of(values: np.ndarray, lows: np.ndarray) -> np.ndarray:
    """Return each value's bin. The first also takes values below its lowest."""
    return np.searchsorted(lows[1:], values, "right")
