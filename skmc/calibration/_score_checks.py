"""Checks of a repair's target and scores, which need more than the dataset."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skmc._binning._ranks import FLAT_RANK
from skmc._boosting._repair import Repair
from skmc._boosting._shards import RepairRows
from skmc._boosting._sources import ScoreSource
from skmc._boosting._stages import Line
from skmc._boosting._start import Start
from skmc._dataset._checked_input import CheckedInput, ScoredRows
from skmc._dataset._dataset import Dataset
from skmc._dataset._diagnostics import Use, run_diagnostics
from skmc._dataset._logits import check_not_probabilities
from skmc._dataset._partition import Partition
from skmc._estimands._base import Estimand
from skmc._estimands._target import Target
from skmc._frames._partitions import Partitions
from skmc._utils._messages import short_list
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
        run_diagnostics(data, [Use.RATES, Use.REPAIRED_AMOUNTS])
    elif target.strata is None:
        run_diagnostics(data, [Use.REPAIRED_AMOUNTS])


def check_logits(dataset: Dataset, source: ScoreSource, model: Any) -> None:
    """Refuse scores that are said to be logits, but are ranks or probabilities."""
    if source.only_ranks(model):
        raise ValueError(
            "The wrapped model's scores only rank the rows, and are no logits. Leave "
            "out score_scale='logit'."
        )
    if source.classes is None or not hasattr(model, "decision_function"):
        given = dataset.partitions.map(partial(_given_scores, source, model))
        check_not_probabilities(given, dataset.wording._replace(y_pred="The score"))


def _given_scores(source: ScoreSource, model: Any, rows: Partition) -> np.ndarray:
    """Return a partition's scores, before logits become probabilities."""
    if not len(rows.y):
        return np.empty((1, 0))
    if model is None:
        return source.columns_of(rows.table)
    return source.output_of(model, rows.X, len(rows.y))


def check_amount_scores(data: CheckedInput, target: Target, rows: Partitions) -> None:
    """Refuse given scores of amounts that cannot be predictions of this y.

    Another unit alone is no error, since a repair rescales the score.
    """
    data = replace(data, scored_rows=rows.map(_as_scored_rows))
    run_diagnostics(data, [Use.SCORED_AMOUNTS])
    y, objective = data.spreads[0], target.objective
    limits = objective.low - y.std, objective.high + y.std
    if rows.sum(partial(_count_outside, *limits)) > data.summary.n_weighted / 5:
        is_share = objective.low >= 0 and objective.high <= 1
        logits = "If they are logits, pass score_scale='logit'. " if is_share else ""
        raise ValueError(
            f"Many scores lie far outside [{objective.low:g}, {objective.high:g}], "
            f"where y lies, and would be clipped. {logits}If they are in another unit "
            "or on another scale, convert them or pass score_scale='rank'. Otherwise "
            "set bounds."
        )


def _as_scored_rows(rows: RepairRows) -> ScoredRows:
    """Return the one output of a repair's rows, for the input diagnostics."""
    return ScoredRows(rows.y[0], rows.scores[0], rows.weight)


def check_scores(
    data: CheckedInput,
    estimand: Estimand,
    repair: Repair,
    target: Target,
    rows: Partitions,
    is_rate_table: bool,
) -> None:
    """Refuse given scores that the repair could only flatten; warn of useless ones.

    For a rate table, ``repair`` is a global line that was fitted for this check.
    """
    maps, slope = repair.start.rank_maps, global_slope(repair)
    if len(maps) == 1 and len(maps[0].scores) == 1:
        warn(FLAT_RANK)
        return
    n_rows = data.summary.n_weighted
    if slope < _FLATTENED and (n := _count_outliers(n_rows, target, repair, rows)):
        raise ValueError(
            f"{n:,} score(s) lie far outside the range of y, and the repair would "
            "flatten all others to make up for them. If they are errors, or mark an "
            "unknown score, remove their rows. Otherwise pass score_scale='rank'."
        )
    if slope > 0 or not target.objective.is_differentiable:  # a quantile may be flat
        return
    if _falls(rows.sum(partial(_cross_products, repair.start))):
        estimand.check_direction(-1, data.dataset.wording)
        raise ValueError(
            "The outcome falls as the score rises. Check its sign and, for classes, "
            "which one it scores: classes= names that. If it only ranks rows, pass "
            "score_scale='rank'."
        )
    if is_rate_table:
        warn(
            "The outcome does not rise with the score, which a rate table keeps as it "
            "is. Fit without the score, or pass score_scale='rank'."
        )
    else:
        warn("The outcome does not rise with the score, so the repair does not use it.")


def global_slope(repair: Repair) -> float:
    """Return the mean slope of the fold models' global lines; 1 if none was kept."""
    lines = [c[0] for c in repair.chains if c and isinstance(c[0], Line)]
    return float(np.mean([line.slope for line in lines])) if lines else 1.0


def _cross_products(start: Start, rows: RepairRows) -> np.ndarray:
    """Return the 3 × 3 sums of products of 1, the last prediction and its outcome."""
    terms = np.array(
        [np.ones(len(rows.weight)), start.mean(rows.scores)[-1], rows.y[-1]]
    )
    return np.einsum("in,jn", terms, terms)


def _falls(products: np.ndarray) -> bool:
    """Tell whether score and outcome correlate at 4 standard errors below 0."""
    n_rows = products[0, 0]
    cov = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / n_rows
    return bool(cov[0, 1] < 0 and cov[0, 1] ** 2 * n_rows > 16 * cov[0, 0] * cov[1, 1])


def check_new_scores(start: Start, scores: np.ndarray) -> None:
    """Refuse scores at prediction that lie far above a bound that ``fit`` inferred."""
    is_clipped = start.objective.is_high_guessed and not start.rank_maps
    if is_clipped and scores.max() > _FAR_ABOVE_ONE:
        raise ValueError(
            f"A score of {scores.max():.3g} would be clipped to 1, because every y at "
            "fit was below 1. Fit with bounds=(0, 1) if y is a probability or a share, "
            "and otherwise with bounds=(0, None)."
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
