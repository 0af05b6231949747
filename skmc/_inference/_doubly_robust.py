"""The doubly robust estimate of a mean over new rows, whose outcomes are unknown.

It is the mean of a prediction over the new rows, plus Σwe ÷ Σw over labelled rows. Here
e is the prediction's cross-fitted residual, and w is a row's weight times the ratio of
the new rows' density to the labelled rows' (Robins, Rotnitzky and Zhao, 1994). Its bias
is the product of the errors in the prediction and in the ratio.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from skmc._versions import Record

_FEW_ROWS = 10


class Shift(NamedTuple):
    """What to add to the new rows' mean prediction, and the ends of its interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Reweighted(Record, tag="reweighted"):
    """Labelled rows, weighted to resemble the new rows."""

    weight: np.ndarray  # as the user gave it
    ratio: np.ndarray  # of the densities
    clusters: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Reweighted":
        """Return the rows at these positions."""
        clusters = None if self.clusters is None else self.clusters[rows]
        return Reweighted(self.weight[rows], self.ratio[rows], clusters)

    @property
    def shares(self) -> np.ndarray:
        """Each row's w ÷ Σw."""
        weight = self.weight * self.ratio
        return weight / weight.sum()

    @property
    def n_effective(self) -> float:
        """The number of equally weighted clusters that would say as much (Kish)."""
        return float(1 / (self._by_cluster(self.shares) ** 2).sum())

    def _by_cluster(self, values: np.ndarray) -> np.ndarray:
        return values if self.clusters is None else np.bincount(self.clusters, values)

    def shift(
        self,
        residual: np.ndarray,
        jumps: tuple[float, float],
        n_new: float,
        level: float,
    ) -> Shift:
        """Estimate the mean residual of the new rows, whose effective number is n_new.

        The variance is that of Σwe ÷ Σw, plus that of the new rows' own mean. Few rows
        may lack a rare outcome, and so show no variance. So each side of the interval
        also allows for z² unseen residuals of the size in ``jumps``, as Wilson's does.
        """
        n_effective = self.n_effective if len(residual) else 0.0
        if n_effective < 1.5:
            return Shift(0.0, -np.inf, np.inf)
        shares = self.shares
        mean = float(shares @ residual)
        terms = shares * (residual - mean)
        of_labelled = (self._by_cluster(terms) ** 2).sum()
        design_effect = of_labelled / max((terms**2).sum(), 1e-300)
        of_one_row = np.average((residual - mean) ** 2, weights=shares * self.weight)
        variance = of_labelled + design_effect * of_one_row / n_new
        variance *= n_effective / (n_effective - 1)

        t, z = stdtrit([n_effective - 1, np.inf], 1 - level / 2)
        unseen = z**2 * np.hypot((shares**2).sum(), 1 / n_new)
        below, above = (np.hypot(t * np.sqrt(variance), unseen * j) for j in jumps)
        return Shift(
            _shrunk(mean, of_labelled, n_effective), mean - below, mean + above
        )


def _shrunk(mean: float, variance: float, n_effective: float) -> float:
    """Shrink a mean residual that may be chance. The interval is not shrunk.

    A repair stops where what is left is about as large as the noise, so half of the
    mean is kept, and more if it is clearly beyond chance. A few rows count for less.
    """
    share = max(0.5, 1 - 2 * variance / mean**2) if mean else 0.0
    return mean * share * n_effective / (n_effective + _FEW_ROWS)


def typical_jumps(residual: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Return the size of a large negative and of a large positive residual.

    Each is Σ|we|³ ÷ Σ(we)² over the residuals of its sign, for weights of mean 1.
    """
    terms = residual * weight / weight.mean()
    below, above = np.maximum(-terms, 0), np.maximum(terms, 0)
    sizes = [(each**3).sum() / max((each**2).sum(), 1e-300) for each in (below, above)]
    return float(sizes[0]), float(sizes[1])
