"""Detect a frozen model that is repaired on the rows that it was trained on."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from skmc._boosting._repair import Repair
from skmc._boosting._shards import RepairRows
from skmc._boosting._start import Start
from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._labels import by_class
from skmc._dataset._partition import Partition
from skmc._estimands._target import Target
from skmc._frames._partitions import Partitions
from skmc._utils._models import final_model, final_step
from skmc.calibration._score_checks import global_slope

_FORESTS = (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
_TREES_CHECKED = 10
_MIN_SMALL_LEAVES = 100
# On new rows, a total lies this near to its prediction by a chance of 1.6%.
_EXACT_TOTAL = 0.02


def check_not_trained_on(
    data: CheckedInput, repair: Repair, target: Target, model: Any, rows: Partitions
) -> None:
    """Raise an error if a flexible frozen model has seen these rows.

    On its own rows such a model looks underconfident, so the repair would sharpen it.
    A model that truly is underconfident gains from that too, so more is required.
    """
    line = repair.history.attempts[0]
    gain = 1 - line.after / line.before if line.kept else 0.0
    is_sharpened = gain > 0.03 and global_slope(repair) > 1.05
    if hasattr(final_model(model), "coef_") or not is_sharpened:
        return
    seems_seen = False
    if data.dataset.in_memory and isinstance(final_model(model), _FORESTS):
        seems_seen = _forest_knows(model, data.dataset.rows)
    if not repair.start.rank_maps:
        z = _z_of_totals(repair.start, rows)
        seems_seen |= z < _EXACT_TOTAL
        # A booster that has converged is not underconfident on rows like its own.
        # Only where it is nearly perfect may sharpening still gain a large share.
        is_rough = line.before > 0.1 * _loss_of_constant(data, repair, target)
        is_converged = _has_converged(final_model(model))
        seems_seen |= is_converged and is_rough and z < 3 and gain > 0.05
        if target.classes is not None:
            seems_seen |= _is_unsure_but_never_wrong(repair.start, rows)
    if seems_seen:
        raise ValueError(
            "The frozen model fits these rows as it would those that it was trained "
            "on, and a repair on such rows would harm it. Fit on other rows. If it has "
            "not seen these, put its predictions in a score_column."
        )


def _loss_of_constant(data: CheckedInput, repair: Repair, target: Target) -> float:
    """Return the mean loss of predicting one constant for all rows."""
    constant = np.broadcast_to(repair.source.constant[:, None], target.outcomes.shape)
    losses = target.objective.row_losses(target.outcomes, constant)
    return float(np.average(losses, weights=data.dataset.weighted_y(data.summary)[1]))


def _forest_knows(model: Any, rows: Partition) -> bool:
    """Tell whether a forest's leaves show that it was trained on these rows.

    Its training rows fill every small leaf at least as the leaf's own sample did, which
    new rows do not. And a leaf of one row holds that row's very y.
    """
    forest, X = final_step(model, rows.X)
    trees = [each.tree_ for each in forest.estimators_[:_TREES_CHECKED]]
    leaves = forest.apply(X)
    if rows.y.dtype.kind == "f" and len(np.unique(rows.y)) > 0.9 * len(rows.y):
        is_exact = np.isclose(trees[0].value[leaves[:, 0], 0, 0], rows.y, 1e-12, 0)
        if is_exact.mean() > 0.2:
            return True
    share = len(leaves) / trees[0].weighted_n_node_samples[0]
    if share > 2:
        return False
    largest = 20 if share < 1.05 else 2
    n_small = 0
    for index, tree in enumerate(trees):
        is_small = (tree.children_left < 0) & (tree.n_node_samples <= largest)
        counts = np.bincount(leaves[:, index], minlength=tree.node_count)
        if (counts < tree.n_node_samples)[is_small].any():
            return False
        n_small += is_small.sum()
    return bool(n_small >= _MIN_SMALL_LEAVES)


def _has_converged(model: Any) -> bool:
    """Tell whether a model is a booster whose steps add up to many full ones."""
    n_steps = getattr(model, "n_iter_", None) or getattr(model, "n_estimators_", 0)
    rate = getattr(model, "learning_rate", None)
    return isinstance(rate, float) and rate * n_steps >= 5


def _z_of_totals(start: Start, rows: Partitions) -> float:
    """Return the largest |z| of an output's sum of residuals. Training makes it 0."""
    total, variance = rows.sum(partial(_sum_residuals, start))
    return float((np.abs(total) / np.sqrt(variance + 1e-300)).max())


def _sum_residuals(start: Start, rows: RepairRows) -> np.ndarray:
    """Return each output's sum of weighted residuals, and the sum of their squares."""
    residuals = (rows.y - start.mean(rows.scores)) * rows.weight
    return np.array([residuals.sum(axis=1), (residuals**2).sum(axis=1)])


def _is_unsure_but_never_wrong(start: Start, rows: Partitions) -> bool:
    """Tell whether a classifier claims many errors, at all confidences, and makes none.

    On new rows, even an underconfident model errs where it is least sure.
    """
    n_rows, claimed, squares, n_wrong = rows.sum(partial(_count_errors, start))
    mean = claimed / n_rows
    is_spread = squares / n_rows - mean**2 > 0.05**2
    return bool(is_spread and mean > 0.07 and claimed > 15 + 100 * n_wrong)


def _count_errors(start: Start, rows: RepairRows) -> np.ndarray:
    """Return n, the sum of the chances of an error, their squares, and the errors."""
    chances, y = by_class(start.mean(rows.scores)), by_class(rows.y)
    doubt = 1 - chances.max(axis=1)
    n_wrong = np.count_nonzero(chances.argmax(axis=1) != y.argmax(axis=1))
    return np.array([len(doubt), doubt.sum(), (doubt**2).sum(), n_wrong])
