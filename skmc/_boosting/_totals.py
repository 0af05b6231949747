"""Scale a repair's predictions so that they add up to the observed total."""

from dataclasses import replace
from functools import partial

import numpy as np

from skmc._boosting._rate_table import with_total_in_base
from skmc._boosting._repair import Repair
from skmc._boosting._shards import RepairRows
from skmc._frames._partitions import Partitions
from skmc._utils._threads import Threads
from skmc.losses._objective import Objective

_MAX_TOTAL_PASSES = 20


def with_total_matched(repair: Repair, rows: Partitions, n_jobs: int | None) -> Repair:
    """Return the repair with predictions that sum to y: by a factor, or by its base."""
    match = _with_base_matched if repair.is_rate_table else _with_factor_matched
    return match(repair, rows, n_jobs)


def _with_factor_matched(
    repair: Repair, rows: Partitions, n_jobs: int | None
) -> Repair:
    """Return the repair with a ``total_factor`` that makes predictions sum to y.

    Clipping to the bounds changes the sum, so the factor is found by iteration.
    """
    objective = repair.start.objective
    predicted = rows.map(partial(_with_predictions, repair, n_jobs))
    is_unbounded = objective.low <= 0 and objective.high == np.inf
    factor = 1.0
    for _ in range(_MAX_TOTAL_PASSES):
        observed, free, bounded = predicted.sum(partial(_totals, objective, factor))
        if not free > 0 or not observed > bounded:
            break  # the bounds leave no way to match
        ratio = (observed - bounded) / free
        factor *= ratio
        if is_unbounded or abs(ratio - 1) < 1e-12:
            break
    return replace(repair, total_factor=float(factor))


def _with_base_matched(repair: Repair, rows: Partitions, n_jobs: int | None) -> Repair:
    """Return a rate table whose base makes predictions sum to y.

    The base comes before the bounds, so where they bind it takes several passes.
    """
    for _ in range(_MAX_TOTAL_PASSES):
        matched = _with_factor_matched(repair, rows, n_jobs)
        if abs(matched.total_factor - 1) < 1e-10:
            break
        repair = with_total_in_base(matched)
    return repair


def _with_predictions(
    repair: Repair, n_jobs: int | None, rows: RepairRows
) -> RepairRows:
    """Return the rows with their scores replaced by the repair's predictions."""
    with Threads(n_jobs) as threads:
        return replace(rows, scores=repair.predict(rows.scores, rows.codes, threads))


def _totals(objective: Objective, factor: float, rows: RepairRows) -> np.ndarray:
    """Return three weighted sums: of y, of unclipped and of clipped predictions.

    The predictions are ``factor * rows.scores``, clipped to the objective's bounds.
    """
    scaled = factor * rows.scores[0]
    mean = objective.bound(scaled)
    terms = rows.y[0], mean * (mean == scaled), mean * (mean != scaled)
    return np.array([(rows.weight * term).sum() for term in terms])
