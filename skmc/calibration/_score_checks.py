"""Checks of a repair's target and scores, which need more than the dataset."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skmc._binning._ranks import FALLING_RANK, REVERSED_RANK
from skmc._boosting._repair import Repair
from skmc._boosting._shards import RepairRows
from skmc._boosting._stages import Line
from skmc._boosting._start import Start
from skmc._dataset._diagnostics import CheckedInput, run_diagnostics
from skmc._dataset._summary import ScoreRange
from skmc._estimands._target import Target
from skmc._frames._partitions import Partitions
from skmc._utils._messages import short_list
from skmc._utils._models import final_model
from skmc._utils._warnings import warn

_MANY_OUTCOMES = 20
_FLATTENED = 0.9
_FAR_ABOVE_ONE = 1.25


def check_target(data: CheckedInput, target: Target, weight: np.ndarray) -> None:
    """Run the diagnostics that depend on the loss, and warn of absent classes."""
    if target.classes is not None:
        if absent := target.classes[target.absent(weight)].tolist():
            warn(
                f"No row has the class {short_list(absent)}, so the repair leaves its "
                "probability as it is."
            )
    elif target.objective.link_name == "log":
        run_diagnostics(data, ["rates", "repair of amounts"])
    elif target.strata is None:
        run_diagnostics(data, ["repair of amounts"])


def check_scores(
    data: CheckedInput,
    repair: Repair,
    target: Target,
    frozen_model: Any,
    rows: Partitions,
) -> None:
    """Warn of problems with scores from a column or from a frozen model."""
    maps, n_rows = repair.start.rank_maps, data.summary.n_weighted
    if target.strata is None and not maps:
        scores = ScoreRange(*rows.sum(_score_range))
        summary = replace(data.summary, scores=scores)
        run_diagnostics(replace(data, summary=summary), ["amounts"])
    lines = [c[0] for c in repair.chains if c and isinstance(c[0], Line)]
    slope = float(np.mean([line.slope for line in lines])) if lines else 1.0
    if any(each.outcomes[0] > each.outcomes[-1] for each in maps):
        warn(REVERSED_RANK)
    elif len(maps) == 1 and len(maps[0].scores) == 1:
        warn(FALLING_RANK)
    elif slope < _FLATTENED and (n := _count_outliers(n_rows, target, repair, rows)):
        warn(
            f"{n:,} score(s) lie far outside the range of y, and the repair "
            "flattens all others to make up for them. If they are errors, or mark an "
            "unknown score, remove their rows."
        )
    elif slope == 0 and target.objective.is_differentiable:  # a quantile may be flat
        warn(
            "The outcome does not rise with the score. Check its sign and, for "
            "classes, which one it scores: classes= names that."
        )
    if frozen_model is not None and _has_memorised(
        data, repair, target, frozen_model, slope, rows
    ):
        warn(
            "The frozen model is right on these rows far more often than it claims, as "
            "on rows that it was trained on. If it has seen them, the repair will harm "
            "it: fit on other rows."
        )


def check_new_scores(start: Start, scores: np.ndarray) -> None:
    """Warn if scores at prediction lie far above a bound that ``fit`` inferred."""
    is_clipped = start.objective.is_high_guessed and not start.rank_maps
    if is_clipped and scores.max() > _FAR_ABOVE_ONE:
        warn(
            f"A score of {scores.max():.3g} was cut to 1, because every y at fit was "
            "below 1. If y is no probability or share, set bounds=(0, None)."
        )


def _count_outliers(
    n_rows: int, target: Target, repair: Repair, rows: Partitions
) -> int:
    """Count the scores more than y's range beyond that range; 0 if they are many."""
    if repair.start.rank_maps or target.objective.link.high == 1:
        return 0
    low, high = target.outcomes.min(), target.outcomes.max()
    n_outliers = rows.sum(partial(_count_outside, 2 * low - high, 2 * high - low))
    return int(n_outliers) if n_outliers < n_rows / _MANY_OUTCOMES else 0


def _count_outside(low: float, high: float, rows: RepairRows) -> int:
    """Count the scores below ``low`` or above ``high``."""
    return int(((rows.scores < low) | (rows.scores > high)).sum())


def _score_range(rows: RepairRows) -> list[int]:
    """Count the scores below 0, and those above 1."""
    return list(ScoreRange.of(rows.scores))


def _has_memorised(
    data: CheckedInput,
    repair: Repair,
    target: Target,
    model: Any,
    slope: float,
    rows: Partitions,
) -> bool:
    """Tell whether a frozen model seems to have been trained on these very rows.

    On its own rows, a flexible model's score gains from a calibration slope above 1.
    An underconfident model's gains too. But on new rows it does not become nearly
    perfect, and its total is off by about one standard error, not by next to none.
    """
    line = repair.history.attempts[0]
    if hasattr(final_model(model), "coef_") or slope < 1.05 or not line.kept:
        return False
    constant = np.broadcast_to(repair.source.constant[:, None], target.outcomes.shape)
    losses = target.objective.row_losses(target.outcomes, constant)
    _, weight = data.dataset.weighted_y(data.summary)
    with_no_model = np.average(losses, weights=weight)
    gain = 1 - line.after / line.before
    if gain > 0.2 and slope > 1.1 and line.after < 0.15 * with_no_model:
        return True
    if gain < 0.03 or repair.start.rank_maps:
        return False
    total, variance = rows.sum(partial(_sum_residuals, repair.start))
    # Bagging leaves more of the total than boosting, but tells how many rows it had.
    has_same_size = _n_bagged(model) == data.summary.n_weighted
    n_errors = 0.35 if gain > 0.15 and has_same_size else 0.02
    return bool((total**2 < n_errors**2 * variance).all())


def _n_bagged(model: Any) -> int | None:
    """Return the number of rows in a bagged model's bootstrap samples, or None."""
    bags = getattr(final_model(model), "estimators_samples_", None)
    return len(bags[0]) if bags else None


def _sum_residuals(start: Start, rows: RepairRows) -> np.ndarray:
    """Return each output's sum of weighted residuals, and the sum of their squares."""
    residuals = (rows.y - start.mean(rows.scores)) * rows.weight
    return np.array([residuals.sum(axis=1), (residuals**2).sum(axis=1)])
