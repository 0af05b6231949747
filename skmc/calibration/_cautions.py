"""Warn where a repair's rows or scores are not what it must assume."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from skmc import _data
from skmc._data import Partitions, brief
from skmc.calibration._pieces import Survey
from skmc.calibration._repair import Repair
from skmc.calibration._shards import Rows
from skmc.calibration._stages import Line
from skmc.calibration._targets import Target

_MANY_OUTCOMES = 20


def warn_of(*cautions: Iterator[str]) -> None:
    for caution in itertools.chain(*cautions):
        warnings.warn(caution, stacklevel=3)


def about_outcomes(found: Survey, target: Target) -> Iterator[str]:
    """Yield what is doubtful about y, whatever the score."""
    if target.classes is not None:
        if absent := target.classes[target.absent(found.weight)].tolist():
            yield (
                f"No row has the class {brief(absent)}, so the repair leaves its "
                "probability as it is."
            )
        return
    y, total = target.outcomes[0], target.outcomes[0] * found.weight
    if target.objective.link_name == "log" and _data.look_like_counts(found.moments):
        yield _data.COUNTS_FOR_RATES.format(**_data.USUAL_WORDING._asdict())
    is_spread = np.count_nonzero(total) >= _MANY_OUTCOMES and y.min() >= 0
    is_one_row = found.weight[total.argmax()] < found.weight.sum() / _MANY_OUTCOMES
    if is_spread and is_one_row and total.max() > total.sum() / 2:
        yield (
            f"The largest outcome, {y[total.argmax()]:g}, is over half of the total. "
            "Beside such an outlier, few corrections are beyond chance. Cap it."
        )


def about_scores(
    repair: Repair, found: Survey, target: Target, fixed_model: Any, rows: Partitions
) -> Iterator[str]:
    """Yield what is doubtful about a score that the fit did not train."""
    maps = repair.start.rank_maps
    if target.classes is None and not maps:
        labels = _data.count_numbers(target.outcomes[0], found.weight)
        if _data.doubt_about_amounts(labels, 0, 0):  # worth a pass over the rows
            n_below, n_above = rows.sum(_count_improbable)
            if doubt := _data.doubt_about_amounts(
                labels, n_below, n_above / found.n_rows
            ):
                yield f"y {doubt}."
    lines = [c[0] for c in repair.chains if c and isinstance(c[0], Line)]
    slope = float(np.mean([line.slope for line in lines])) if lines else 1.0
    if any(each.outcomes[0] > each.outcomes[-1] for each in maps):
        yield _data.REVERSED_RANK
    elif any(len(each.scores) == 1 for each in maps) and len(maps) == 1:
        yield _data.FALLING_RANK
    elif slope == 0:
        yield (
            "The outcome does not rise with the score. Check its sign and, for "
            "classes, which one it scores: classes= names that."
        )
    if fixed_model is not None and _has_memorised(
        repair, found, target, fixed_model, slope
    ):
        yield (
            "The frozen model is right on these rows far more often than it claims, as "
            "on rows that it was trained on. If it has seen them, the repair will harm "
            "it: fit on other rows."
        )


def _count_improbable(rows: Rows) -> np.ndarray:
    return np.array([(rows.scores < 0).sum(), (rows.scores > 1).sum()])


def _has_memorised(
    repair: Repair, found: Survey, target: Target, model: Any, slope: float
) -> bool:
    """Tell whether stretching a flexible model's score makes it nearly perfect."""
    if hasattr(_data.final_model(model), "coef_") or slope < 1.1:
        return False
    line = repair.history.attempts[0]
    constant = np.broadcast_to(repair.source.constant[:, None], target.outcomes.shape)
    losses = target.objective.row_losses(target.outcomes, constant)
    with_no_model = np.average(losses, weights=found.weight)
    return bool(line.after < 0.8 * line.before and line.after < 0.15 * with_no_model)
