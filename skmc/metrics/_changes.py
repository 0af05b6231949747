"""The steps of a comparison: two like samples, the loss, and each segment's change."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from skmc._data import KINDS, Arguments, Rows, Sample
from skmc._inference import VIOLATED, PairedChange, paired_change
from skmc.losses import Loss, Tweedie
from skmc.losses._objective import Objective
from skmc.losses._proper import resolve_loss
from skmc.metrics._audit import AuditReport
from skmc.metrics._settings import Settings

RANK_BEFORE = "pass score_scale=('rank', 'outcome'), for before and after"
_LOSS_NAMES = {
    "log_loss": "log loss",
    "poisson": "Poisson deviance",
    "gamma": "Gamma deviance",
    "squared_error": "squared error",
}


def prepare_pair(
    arguments: Sequence[Arguments], settings: Sequence[Settings], both_ranked: bool
) -> list[Sample]:
    """Return two samples with the same outcome and the same segments."""
    first, second = map(Settings.prepare, settings, arguments)
    if both_ranked and _are_chances(second) and not _are_chances(first):
        warnings.warn(
            "score_scale='rank' also refits `after` to these outcomes, which flatters "
            f"it. If it holds probabilities, {RANK_BEFORE}.",
            stacklevel=3,
        )
    if first.outcome != second.outcome:
        raise ValueError(
            "before and after predict different outcomes. Give both the same shape, "
            "and set outcome=."
        )
    if first.subgroups.positions == second.subgroups.positions:
        return [first, second]
    # One of the two is a column of X, and so is no subgroup for either.
    shared = sorted({*first.subgroups.positions} & {*second.subgroups.positions})
    names = [arguments[0].columns.names[position] for position in shared]
    settings = [replace(each, subgroups=names) for each in settings]
    return list(map(Settings.prepare, settings, arguments))


def _are_chances(sample: Sample) -> bool:
    in_range = all(bins.lows[0] >= 0 and bins.highs[-1] <= 1 for bins in sample.scores)
    return in_range and bool(sample.outcome.classes)


def loss_change(
    samples: Sequence[Sample], loss: str | Loss, level: float
) -> tuple[str, PairedChange]:
    """Return the loss's name, and its change."""
    first, second = samples
    loss = KINDS[first.outcome.kind].loss if loss == "auto" else loss
    losses = partial(_row_losses, resolve_loss(loss), float(first.y_std[0]))
    name = _LOSS_NAMES[loss] if isinstance(loss, str) else f"loss {loss!r}"
    return name, paired_change(first, second, losses, level)


def _row_losses(loss: Loss, y_std: float, rows: Rows) -> np.ndarray:
    mean = rows.prediction
    for y in rows.y:
        loss._check_outcomes(y)
    if isinstance(loss, Tweedie):
        mean = np.maximum(mean, 1e-9 * y_std + 1e-300)
    return Objective(loss, "identity").row_losses(rows.y, mean)


def segment_changes(
    old: AuditReport, new: AuditReport
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return all segments before and after, the repaired ones, and the worsened."""
    kept = ["segment", "n", "gap", "gap_low", "gap_high", "violation", "status"]

    def everything(report: AuditReport) -> pd.DataFrame:
        table = pd.concat([report.segments, report.folded])[kept]
        return table if report.leans_on is None else table.head(0)

    both = everything(old).merge(
        everything(new), on=["segment", "n"], suffixes=("_before", "_after")
    )
    was_violated = both["status_before"] == VIOLATED
    is_violated = both["status_after"] == VIOLATED
    increase = both["violation_after"] - both["violation_before"]
    # Slipping just below significance is no repair.
    fell = increase <= -both["violation_before"] / 4
    rose = increase > 1e-9 * both["violation_before"]
    was_finding = both["segment"].isin(old.segments["segment"])
    is_finding = both["segment"].isin(new.segments["segment"])
    repaired = both[was_violated & ~is_violated & fell & was_finding]
    worsened = increase[is_violated & rose & is_finding].sort_values(ascending=False)
    return (
        both,
        repaired.reset_index(drop=True),
        both.loc[worsened.index].reset_index(drop=True),
    )
