"""Warn where a repair's rows or scores are not what it must assume."""

import itertools
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from skmc._binning._counts import count_numbers
from skmc._binning._ranks import FALLING_RANK, REVERSED_RANK
from skmc._boosting._repair import Repair
from skmc._boosting._shards import RepairRows
from skmc._boosting._stages import Line
from skmc._boosting._start import Start
from skmc._dataset._diagnostics import (
    COUNTS_FOR_RATES,
    doubt_about_amounts,
    look_like_counts,
)
from skmc._frames._partitions import Partitions
from skmc._utils._messages import USUAL_WORDING, short_list
from skmc._utils._models import final_model
from skmc.calibration._pieces import FitSurvey
from skmc.calibration._targets import Target

_MANY_OUTCOMES = 20
_FLATTENED = 0.9
_FAR_ABOVE_ONE = 1.25


def warn_of(*cautions: Iterator[str]) -> None:
    for caution in itertools.chain(*cautions):
        warnings.warn(caution, stacklevel=3)


def about_outcomes(found: FitSurvey, target: Target) -> Iterator[str]:
    """Yield what is doubtful about y, whatever the score."""
    if target.classes is not None:
        if absent := target.classes[target.absent(found.weight)].tolist():
            yield (
                f"No row has the class {short_list(absent)}, so the repair leaves its "
                "probability as it is."
            )
        return
    y, total = target.outcomes[0], target.outcomes[0] * found.weight
    if target.objective.link_name == "log" and look_like_counts(found.moments):
        yield COUNTS_FOR_RATES.format(**USUAL_WORDING._asdict())
    is_spread = np.count_nonzero(total) >= _MANY_OUTCOMES and y.min() >= 0
    is_one_row = found.weight[total.argmax()] < found.weight.sum() / _MANY_OUTCOMES
    if is_spread and is_one_row and total.max() > total.sum() / 2:
        yield (
            f"The largest outcome, {y[total.argmax()]:g}, is over half of the total. "
            "Beside such an outlier, few corrections are beyond chance. Cap it."
        )


def about_scores(
    repair: Repair, found: FitSurvey, target: Target, fixed_model: Any, rows: Partitions
) -> Iterator[str]:
    """Yield what is doubtful about a score that the fit did not train."""
    maps = repair.start.rank_maps
    if target.classes is None and not maps and not repair.source.horizon:
        labels = count_numbers(target.outcomes[0], found.weight)
        if doubt_about_amounts(labels, 0, 0):  # worth a pass over the rows
            n_below, n_above = rows.sum(_count_improbable)
            if doubt := doubt_about_amounts(labels, n_below, n_above / found.n_rows):
                yield f"y {doubt}."
    lines = [c[0] for c in repair.chains if c and isinstance(c[0], Line)]
    slope = float(np.mean([line.slope for line in lines])) if lines else 1.0
    if any(each.outcomes[0] > each.outcomes[-1] for each in maps):
        yield REVERSED_RANK
    elif any(len(each.scores) == 1 for each in maps) and len(maps) == 1:
        yield FALLING_RANK
    elif slope < _FLATTENED and (n_wild := _count_wild(found, target, repair, rows)):
        yield (
            f"{n_wild:,} score(s) lie far outside the range of y, and the repair "
            "flattens all others to make up for them. If they are errors, or mark an "
            "unknown score, remove their rows."
        )
    elif slope == 0 and target.objective.is_differentiable:  # which may well be flat
        yield (
            "The outcome does not rise with the score. Check its sign and, for "
            "classes, which one it scores: classes= names that."
        )
    if fixed_model is not None and _has_memorised(
        repair, found, target, fixed_model, slope, rows
    ):
        yield (
            "The frozen model is right on these rows far more often than it claims, as "
            "on rows that it was trained on. If it has seen them, the repair will harm "
            "it: fit on other rows."
        )


def about_new_scores(start: Start, scores: np.ndarray) -> Iterator[str]:
    """Yield what is doubtful about scores at prediction."""
    is_cut = start.objective.is_high_guessed and not start.rank_maps
    if is_cut and scores.max() > _FAR_ABOVE_ONE:
        yield (
            f"A score of {scores.max():.3g} was cut to 1, because every y at fit was "
            "below 1. If y is no probability or share, set bounds=(0, None)."
        )


def _count_wild(
    found: FitSurvey, target: Target, repair: Repair, rows: Partitions
) -> int:
    """Count the scores more than y's range beyond that range, if they are few."""
    if repair.start.rank_maps or target.objective.link.high == 1:
        return 0
    low, high = target.outcomes.min(), target.outcomes.max()
    n_wild = rows.sum(partial(_count_outside, 2 * low - high, 2 * high - low))
    return int(n_wild) if n_wild < found.n_rows / _MANY_OUTCOMES else 0


def _count_outside(low: float, high: float, rows: RepairRows) -> int:
    return int(((rows.scores < low) | (rows.scores > high)).sum())


def _count_improbable(rows: RepairRows) -> np.ndarray:
    return np.array([(rows.scores < 0).sum(), (rows.scores > 1).sum()])


def _has_memorised(
    repair: Repair,
    found: FitSurvey,
    target: Target,
    model: Any,
    slope: float,
    rows: Partitions,
) -> bool:
    """Tell whether a flexible model's score gains from a stretch, as on its own rows.

    A timid model gains too. But on new rows it does not become nearly perfect, and its
    total is off by about one standard error, where training leaves next to none.
    """
    line = repair.history.attempts[0]
    if hasattr(final_model(model), "coef_") or slope < 1.05 or not line.kept:
        return False
    constant = np.broadcast_to(repair.source.constant[:, None], target.outcomes.shape)
    losses = target.objective.row_losses(target.outcomes, constant)
    with_no_model = np.average(losses, weights=found.weight)
    gain = 1 - line.after / line.before
    if gain > 0.2 and slope > 1.1 and line.after < 0.15 * with_no_model:
        return True
    if gain < 0.03 or repair.start.rank_maps:
        return False
    total, variance = rows.sum(partial(_sum_residuals, repair.start))
    # Bagging leaves more of the total than boosting, but tells how many rows it had.
    n_errors = 0.35 if gain > 0.15 and _n_bagged(model) == found.n_rows else 0.02
    return bool((total**2 < n_errors**2 * variance).all())


def _n_bagged(model: Any) -> int | None:
    bags = getattr(final_model(model), "estimators_samples_", None)
    return len(bags[0]) if bags else None


def _sum_residuals(start: Start, rows: RepairRows) -> np.ndarray:
    residuals = (rows.y - start.mean(rows.scores)) * rows.weight
    return np.array([residuals.sum(axis=1), (residuals**2).sum(axis=1)])
