"""Widen or narrow intervals so that, over all rows, they cover the promised share.

This is conformalised quantile regression (Romano, Patterson and Candès, 2019), with
misses measured in widths of the interval, as by Sesia and Candès (2020).
"""

from dataclasses import dataclass

import numpy as np

from skmc._versions import Record


@dataclass(frozen=True)
class Conformal(Record, tag="conformal", in_files=True):
    """A fitted conformal adjustment, which widens or narrows prediction intervals.

    Each end moves outwards by ``widening`` times the interval's width. A negative
    ``widening`` narrows the interval, at most to its midpoint. Intervals are given and
    returned as lower and upper ends, of shape (2, n_rows).
    """

    widening: float
    least_width: float  # added to each width, so that a width of 0 can grow too
    n_rows: int  # from which ``widening`` was estimated

    def __call__(self, ends: np.ndarray) -> np.ndarray:
        low, high = ends
        step = np.maximum(
            self.widening * (high - low + self.least_width), (low - high) / 2
        )
        # Rounding must not drop the many rows that may be tied with an end.
        step += 1e-15 * (np.abs(ends).max(axis=0) + np.abs(step))
        return np.array([low - step, high + step])


def fit_conformal(
    ends: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    clusters: np.ndarray,
    coverage: float,
    least_width: float,
) -> Conformal:
    """Find the widening at which intervals cover the share ``coverage`` of new rows.

    A row's miss is how far y lies outside its interval, in widths of the interval. The
    widening is the ⌈coverage · (n + 1)⌉-th smallest miss, or infinity if there are too
    few rows. With weights or clusters, the new row (the "+ 1") gets the weight of a
    typical cluster.
    """
    low, high = ends
    misses = np.maximum(low - y, y - high) / (high - low + least_width)
    sizes = np.bincount(clusters, weight / weight.max())
    widening = np.quantile(
        np.append(misses, np.inf),
        coverage * (1 - 1e-12),
        weights=np.append(weight / weight.max(), sizes @ sizes / sizes.sum()),
        method="inverted_cdf",
    )
    return Conformal(float(widening), least_width, len(y))
