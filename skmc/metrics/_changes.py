"""The steps of ``compare``: prepare both samples, and compare losses and segments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skmc._dataset._dataset import Dataset
from skmc._estimands._choice import ESTIMANDS
from skmc._estimands._sample import Sample
from skmc._frames._partitions import InMemory
from skmc._inference import (
    VIOLATED,
    PairedChange,
    auc_change,
    paired_change,
    violation_is_smaller,
)
from skmc.losses import Loss
from skmc.metrics._audit import AuditReport
from skmc.metrics._examination import Examination
from skmc.metrics._settings import Settings

AUC_FIELDS = (
    "auc_before",
    "auc_after",
    "auc_change",
    "auc_change_low",
    "auc_change_high",
)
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


def with_same_inferred_groups(datasets: list[Dataset]) -> list[Dataset]:
    """Give both datasets the clusters that the first one's repeated scores show."""
    first, second = datasets
    grouped = first.with_repeats_as_groups()
    if grouped is first:
        return datasets
    rows = InMemory(replace(second.rows, groups=grouped.rows.groups))
    return [grouped, replace(second, partitions=rows, groups_name=grouped.groups_name)]


def prepare_pair(
    datasets: Sequence[Dataset], settings: Sequence[Settings], both_ranked: bool
) -> list[Sample]:
    """Return two samples with the same outcome and the same segments."""
    # The columns are checked for a leak once, against the first score.
    settings = [settings[0], replace(settings[1], trusts_columns=True)]
    first, second = map(Settings.prepare, settings, datasets)
    if both_ranked and _are_probabilities(second) and not _are_probabilities(first):
        raise ValueError(
            "score_scale='rank' also refits `after` to these outcomes, which flatters "
            f"it. If it holds probabilities, {RANK_BEFORE}; else ('rank', 'rank').",
        )
    if first.estimand != second.estimand:
        raise ValueError(
            "before and after predict different outcomes. Give both the same shape, "
            "and set outcome=."
        )
    if first.subgroups.encoder.positions == second.subgroups.encoder.positions:
        return [first, second]
    # One of the two is a column of X, and so is no subgroup for either.
    shared = sorted(
        {*first.subgroups.encoder.positions} & {*second.subgroups.encoder.positions}
    )
    names = [datasets[0].columns.names[position] for position in shared]
    settings = [replace(each, subgroups=names) for each in settings]
    return list(map(Settings.prepare, settings, datasets))


def _are_probabilities(sample: Sample) -> bool:
    """Tell whether a sample's scores are of classes and lie between 0 and 1."""
    in_range = all(bins.lows[0] >= 0 and bins.highs[-1] <= 1 for bins in sample.scores)
    return in_range and sample.estimand.has_classes


def loss_change(
    datasets: Sequence[Dataset],
    samples: Sequence[Sample],
    loss: str | Loss,
    level: float,
) -> tuple[str, PairedChange]:
    """Return the name of the loss, and its change from before to after."""
    estimand = samples[0].estimand
    losses = estimand.row_losses(loss, float(samples[0].y_std[0]))
    first, second = (
        replace(own, rows=estimand.rows_to_compare(own.rows, other.rows, dataset))
        for own, other, dataset in zip(samples, samples[::-1], datasets, strict=True)
    )
    if loss == "auto":
        loss = estimand.default_loss
    name = _LOSS_NAMES.get(loss, loss) if isinstance(loss, str) else f"loss {loss!r}"
    return name, paired_change(first, second, losses, level)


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
    repaired = _side_by_side(old, new, *_reduced_violations(old, new, outputs, level))
    worsened = _side_by_side(old, new, *_reduced_violations(new, old, outputs, level))
    increase = worsened["violation_after"] - worsened["violation_before"]
    # A violation that has only moved to other scores is no worse.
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


def _reduced_violations(
    violated: Examination, other: Examination, outputs: range, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find the violations in ``violated`` that are significantly smaller in ``other``.

    Return the indices of their outputs and of their segments.
    """
    is_finding = ~np.isin(np.arange(len(violated.segments)), list(violated.repeats))
    chosen = [
        np.flatnonzero(is_finding & (violated.by_output[o].evidence.status == VIOLATED))
        for o in outputs
    ]
    n_chosen = sum(map(len, chosen))
    found = []
    for output, at in enumerate(chosen):
        judged = violated.by_output[output]
        pair = violated.measured[output], other.measured[output]
        at = at[violation_is_smaller(*pair, judged, at, n_chosen, level)]
        found += [(judged.strength.log_p[i].round(7), output, i) for i in at]
    ranked = np.array([each[1:] for each in sorted(found)], int).reshape(-1, 2)
    return ranked[:, 0], ranked[:, 1]


def _side_by_side(
    old: Examination, new: Examination, outputs: np.ndarray, at: np.ndarray
) -> pd.DataFrame:
    """Return a table of the segments at ``at``, with their gaps before and after."""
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


def auc_fields(before: AuditReport, after: AuditReport) -> dict[str, Any]:
    """Return the fields of a ``Comparison`` on the AUC; None where there is none.

    Both reports keep the same rows. A rank that was read in reverse is turned round.
    """
    groups = []
    for report in before, after:
        rows = report._rows
        has_event = ESTIMANDS[report.outcome].has_net_benefit
        if rows is None or not has_event or rows.is_incomplete[0]:
            return dict.fromkeys(AUC_FIELDS)
        group = rows.everyone()
        groups.append(group._replace(score=-group.score) if rows.is_reversed else group)
    found = auc_change(groups[0], groups[1], after.level)
    return {
        name: None if np.isnan(value) else float(value)
        for name, value in zip(AUC_FIELDS, found, strict=True)
    }
