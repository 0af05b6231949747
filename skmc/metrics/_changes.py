"""The steps of a comparison: two like samples, the loss, and each segment's change."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skmc._dataset._dataset import Arguments
from skmc._estimands._base import KINDS
from skmc._estimands._options import Coverage
from skmc._estimands._sample import Sample
from skmc._inference import VIOLATED, PairedChange, fault_is_smaller, paired_change
from skmc._segments import AuditRows
from skmc._utils._arrays import as_numbers
from skmc.losses import Loss, Tweedie
from skmc.losses._objective import Objective
from skmc.losses._proper import resolve_dual_form, resolve_loss
from skmc.metrics._examination import Examination
from skmc.metrics._settings import Settings

RANK_BEFORE = "pass score_scale=('rank', 'outcome'), for before and after"
_PAIRED = ["gap", "gap_low", "gap_high", "violation", "status", "tolerance"]
_PAIRED += ["range_gap", "score_low", "score_high"]
_LOSS_NAMES = {
    "log_loss": "log loss",
    "poisson": "Poisson deviance",
    "gamma": "Gamma deviance",
    "squared_error": "squared error",
    "brier": "Brier score",
    "pinball": "pinball loss",
    "interval": "interval score",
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
            stacklevel=4,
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
    arguments: Sequence[Arguments],
    samples: Sequence[Sample],
    loss: str | Loss,
    level: float,
) -> tuple[str, PairedChange]:
    """Return the loss's name, and its change."""
    first, second = samples
    outcome, is_auto = first.outcome, loss == "auto"
    loss = KINDS[outcome.kind].loss if is_auto else loss
    if isinstance(outcome, Coverage):
        if not is_auto:
            raise ValueError(f"loss does not apply to a {outcome.kind}. Leave it out.")
        first, second = (
            replace(own, rows=own.rows.zip(given.pieces).map(_as_given))
            for own, given in zip(samples, arguments, strict=True)
        )
        losses: Any = partial(_coverage_losses, outcome)
    elif outcome.kind == "survival":
        # Each side has pseudo-observations of its own, and the pairs need the same.
        first, second = (
            replace(own, rows=own.rows.zip(other.rows).map(_with_mean_outcome))
            for own, other in (samples, samples[::-1])
        )
        losses = partial(
            _risk_losses, resolve_dual_form("squared_error" if is_auto else loss)
        )
    else:
        losses = partial(_row_losses, resolve_loss(loss), float(first.y_std[0]))
    name = _LOSS_NAMES[loss] if isinstance(loss, str) else f"loss {loss!r}"
    return name, paired_change(first, second, losses, level)


def _as_given(pair: tuple[AuditRows, Any]) -> AuditRows:
    rows, piece = pair
    y, order = as_numbers(piece.y, "y"), piece.order()
    return replace(rows, y=y[None, order], prediction=piece.scores[:, order])


def _coverage_losses(outcome: Coverage, rows: AuditRows) -> np.ndarray:
    return outcome.losses(rows.y[0], rows.prediction)


def _with_mean_outcome(pair: tuple[AuditRows, AuditRows]) -> AuditRows:
    return replace(pair[0], y=(pair[0].y + pair[1].y) / 2)


def _risk_losses(loss: Loss, rows: AuditRows) -> np.ndarray:
    """Return a loss in the form that is linear in y, as pseudo-observations need."""
    (y,), (risk,) = rows.y, rows.prediction
    return y * loss(1.0, risk) + (1 - y) * loss(0.0, risk)


def _row_losses(loss: Loss, y_std: float, rows: AuditRows) -> np.ndarray:
    mean = rows.prediction
    for y in rows.y:
        loss._check_outcomes(y)
    if isinstance(loss, Tweedie):
        mean = np.maximum(mean, 1e-9 * y_std + 1e-300)
    return Objective(loss, "identity").row_losses(rows.y, mean)


def segment_changes(
    old: Examination, new: Examination, level: float
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return all segments before and after, the repaired ones, and the worsened."""
    outputs = range(min(len(old.measured), len(new.measured)))
    # Each segment is shown by one class, on both sides: the most doubtful on either.
    log_p = [
        np.minimum(*(each.by_output[o].strength.log_p for each in (old, new)))
        for o in outputs
    ]
    order = old.judged.order
    order = order[np.isin(order, list(old.repeats)).argsort(kind="stable")]
    both = _side_by_side(old, new, np.argmin(log_p, axis=0)[order], order)
    repaired = _side_by_side(old, new, *_smaller_faults(old, new, outputs, level))
    worsened = _side_by_side(old, new, *_smaller_faults(new, old, outputs, level))
    increase = worsened["violation_after"] - worsened["violation_before"]
    # A fault that has only moved to other scores is no worse.
    increase = increase[(worsened["status_before"] != VIOLATED) | (increase > 0)]
    return (
        both,
        repaired[repaired["status_after"] != VIOLATED].reset_index(drop=True),
        worsened.loc[increase.sort_values(ascending=False).index].reset_index(
            drop=True
        ),
    )


def no_segment_changes() -> tuple[pd.DataFrame, ...]:
    """Return the three tables with no rows."""
    paired = [f"{name}_{side}" for side in ("before", "after") for name in _PAIRED]
    return tuple(pd.DataFrame(columns=["segment", "n", *paired]) for _ in range(3))


def _smaller_faults(
    faulty: Examination, other: Examination, outputs: range, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the outputs and segments of the findings that the other has less of."""
    is_finding = ~np.isin(np.arange(len(faulty.segments)), list(faulty.repeats))
    chosen = [
        np.flatnonzero(is_finding & (faulty.by_output[o].evidence.status == VIOLATED))
        for o in outputs
    ]
    n_chosen = sum(map(len, chosen))
    found = []
    for output, at in enumerate(chosen):
        judged = faulty.by_output[output]
        pair = faulty.measured[output], other.measured[output]
        at = at[fault_is_smaller(*pair, judged, at, n_chosen, level)]
        found += [(judged.strength.log_p[i].round(7), output, i) for i in at]
    ranked = np.array([each[1:] for each in sorted(found)], int).reshape(-1, 2)
    return ranked[:, 0], ranked[:, 1]


def _side_by_side(
    old: Examination, new: Examination, outputs: np.ndarray, at: np.ndarray
) -> pd.DataFrame:
    table = {"segment": [old.segments[i].describe(old.sample.codings) for i in at]}
    if len(old.labels) > 1:
        table["class"] = np.array(old.labels, object)[outputs]
    table["n"] = old.judged.evidence.n[at]
    for side, found in (("before", old), ("after", new)):
        for name in _PAIRED:
            values = np.array(
                [getattr(each.evidence, name) for each in found.by_output]
            )
            table[f"{name}_{side}"] = values[outputs, at]
    return pd.DataFrame(table)
