"""Turn the statistics' arrays into the tables of a report."""

from typing import Any

import numpy as np
import pandas as pd

from skmc._estimands._sample import Sample
from skmc._inference import VIOLATED, Judgement, Measurement, reliability
from skmc._render._words import class_name
from skmc._segments import Columns
from skmc.metrics._examination import Examination

_N_CURVES = 4
_POINTS_A_CURVE = 8
_POINTS_OVERALL = 10
_MAX_COLUMNS = 30
_MAX_GROUPS = 20


def evidence_table(
    found: Examination, judged: Judgement, at: np.ndarray
) -> pd.DataFrame:
    """Return a table of the segments at the indices ``at``, one row for each.

    Each field of ``Evidence`` becomes a column, and a few more describe the range.
    """
    segments = [found.segments[index] for index in at]
    names = [each.describe(found.sample.codings) for each in segments]
    columns: dict[str, Any] = {"segment": names}
    if len(found.labels) > 1:
        columns["class"] = np.array(found.labels, object)[judged.output[at]]
    columns |= {name: each[at] for name, each in judged.evidence._asdict().items()}
    columns["depth"] = [each.depth for each in segments]
    return pd.DataFrame(columns | _range_columns(found, judged, at), at)


def _range_columns(
    found: Examination, judged: Judgement, at: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the size and the means of each segment's reported range of scores."""
    n, predicted, observed = np.zeros((3, len(at)))
    for output in np.unique(judged.output[at]):
        own = judged.output[at] == output
        cells = judged.strength.reported_range[at[own]], at[own]
        totals = found.measured[output].scan.totals
        weight = totals.weight[cells]
        n[own] = totals.n[cells]
        predicted[own] = totals.predicted[cells] / weight
        observed[own] = predicted[own] + totals.tied[cells] / weight
    whole = found.measured[0].totals
    return {
        "range_n": n.round().astype(int),
        "range_predicted": predicted,
        "range_observed": observed + judged.evidence.range_gap[at],
        "short_follow_up": (whole.lacks_follow_up | whole.is_incomplete)[at],
    }


def segment_tables(found: Examination) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the findings, and the segments that repeat them, strongest first."""
    table = evidence_table(found, found.judged, found.judged.order)
    is_repeat = table.index.isin(list(found.repeats))
    same_as = table["segment"][[found.repeats[i] for i in table.index[is_repeat]]]
    folded = table[is_repeat].assign(same_as=same_as.to_numpy(object))
    return table[~is_repeat].reset_index(drop=True), folded.reset_index(drop=True)


def class_table(found: Examination) -> pd.DataFrame | None:
    """Return a table of each class's worst segment, strongest evidence first."""
    if len(found.labels) == 1:
        return None
    rows, keys = [], []
    for judged in found.by_output:
        is_fine = judged.evidence.status != VIOLATED
        at = judged.order[is_fine[judged.order].argmin()]
        rows.append(evidence_table(found, judged, np.array([at])))
        keys.append(judged.strength.log_p[at].round(7))
    return pd.concat(
        [rows[i] for i in np.argsort(keys, stable=True)], ignore_index=True
    )


def reliability_table(
    sample: Sample, measured: Measurement, columns: Columns, n_points: int, level: float
) -> pd.DataFrame:
    """Return a reliability curve for each group of one column, or for all rows."""
    curves = []
    bins = sample.scores[measured.subject.output]
    scores = sample.estimand.curve_scores(bins, measured.curve_starts)
    for index, segment in enumerate(measured.segments):
        if segment.depth == len(columns) and segment.columns == columns:
            n = measured.uncertainty.effective_n[index]
            sums = measured.curves[segment]
            points = reliability(sums, scores, n, n_points, sample.support, level)
            points["share"] = points["share"] / sample.total_weight
            name = segment.describe(sample.codings)
            curves.append(
                {"group": np.full(len(points["share"]), name, object)} | points
            )
    return pd.DataFrame(
        {key: np.concatenate([each[key] for each in curves]) for key in curves[0]}
    )


def page_curves(found: Examination, level: float) -> dict[str, pd.DataFrame]:
    """Return reliability curves for the columns with the strongest evidence."""
    curves: dict[str, pd.DataFrame] = {}
    sample, segments = found.sample, found.segments
    measured, judged = found.measured, found.judged
    for index in judged.order:
        segment = segments[index]
        if segment not in measured[0].curves or not segment.depth:
            continue
        output = judged.output[index]
        title = sample.codings[segment.columns[0]].name
        if len(measured) > 1:
            title += f", {class_name(found.labels[output])}"
        if title not in curves:
            curves[title] = reliability_table(
                found.samples[output],
                measured[output],
                segment.columns,
                _POINTS_A_CURVE,
                level,
            )
        if len(curves) == _N_CURVES:
            break
    return curves


def page_fields(found: Examination, level: float) -> dict[str, Any]:
    """Return the fields of an ``AuditReport`` that only its page draws."""
    overall = reliability_table(
        found.samples[-1], found.measured[-1], (), _POINTS_OVERALL, level
    )
    return {"_overall_curve": overall, "_group_means": _group_means(found)}


def _group_means(found: Examination) -> dict[str, pd.DataFrame]:
    """Return each column's predicted and observed means, for its largest groups.

    With several classes, a column shows the class with most evidence against it.
    """
    by_column: dict[int, list[int]] = {}
    for index, segment in enumerate(found.segments):
        if segment.depth == 1:
            by_column.setdefault(segment.columns[0], []).append(index)
    log_p, codings = found.judged.strength.log_p.round(7), found.sample.codings
    strongest = sorted(by_column, key=lambda column: log_p[by_column[column]].min())
    tables = {}
    for column in sorted(strongest[:_MAX_COLUMNS]):
        groups = np.array(by_column[column])
        output = found.judged.output[groups[log_p[groups].argmin()]]
        evidence = found.by_output[output].evidence
        known = groups[~evidence.too_small[groups]]
        at = np.sort(known[np.argsort(-evidence.n[known], stable=True)[:_MAX_GROUPS]])
        title = codings[column].name
        if len(found.labels) > 1:
            title += f", {class_name(found.labels[output])}"
        if len(at) < len(groups):
            title += f" ({len(at)} of {len(groups):,} groups)"
        if len(at):
            names = [found.segments[index].describe(codings) for index in at]
            predicted = evidence.predicted[at]
            means = {
                "group": [n.removeprefix(f"{codings[column].name} = ") for n in names],
                "predicted": predicted,
                "observed": evidence.observed[at],
                "low": predicted + evidence.gap_low[at],
                "high": predicted + evidence.gap_high[at],
            }
            tables[title] = pd.DataFrame(means)
    return tables
