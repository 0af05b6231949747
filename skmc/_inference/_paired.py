"""The change in mean loss between two predictions for the same rows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from skmc._inference._tails import effective_size, residual_sum_of_squares
from skmc._segments import AuditRows, BinnedData


class PairedChange(NamedTuple):
    """The mean losses of two predictions, and their difference with its interval."""

    before: float
    after: float
    change: float
    low: float
    high: float


def paired_change(
    first: BinnedData,
    second: BinnedData,
    losses: Callable[[AuditRows], np.ndarray],
    level: float,
) -> PairedChange:
    """Return the change in mean loss from ``first`` to ``second``, with its interval.

    Both samples hold the same rows. The interval is the paired t interval (Student,
    1908), whose units are the rows, or the clusters if there are any.

    With D and W a unit's sums of w·(change in loss) and w, and m the effective number
    of units, it is change ± t(m − 1) · √(Σ (D − change·W)² · m/(m − 1)) / Σ W.
    """
    pairs = first.rows.zip(second.rows)
    before, after, change2, cross, weight2 = pairs.sum(
        partial(_loss_sums, losses)
    ).tolist()
    weight = first.total_weight
    change = (after - before) / weight
    m = effective_size(weight, weight2)
    half_width = np.inf
    if m >= 2:
        squares = residual_sum_of_squares(change2, cross, weight2, change)
        standard_error = np.sqrt(squares * m / (m - 1)) / weight
        half_width = float(stdtrit(m - 1, 1 - level / 2) * standard_error)
    low, high = change - half_width, change + half_width
    return PairedChange(before / weight, after / weight, change, low, high)


def _loss_sums(
    losses: Callable[[AuditRows], np.ndarray], pair: tuple[AuditRows, AuditRows]
) -> np.ndarray:
    """Return the sums of one partition that a paired t interval of two losses needs.

    They are the weighted loss before, the weighted loss after, Σ D², Σ DW and Σ W². D
    and W are the weighted change in loss and the weight of a row, or of a cluster.
    """
    weight = pair[0].weight
    before, after = (weight * losses(rows) for rows in pair)
    change = after - before
    change, weight = pair[0].for_squares(np.array([change, weight]))
    if pair[0].clusters is not None:
        change = np.bincount(pair[0].clusters, change)
        weight = np.bincount(pair[0].clusters, weight)
    terms = before, after, change * change, change * weight, weight * weight
    return np.array([term.sum() for term in terms])
