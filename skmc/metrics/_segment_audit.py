"""The audit of the "segments" family, from a sample to a report."""

import numpy as np
import pandas as pd

from skmc._data import brief
from skmc.metrics._curves import expected_calibration_error, reliability
from skmc.metrics._folding import fold
from skmc.metrics._judge import INCONCLUSIVE, VIOLATED, WITHIN, judge
from skmc.metrics._measure import Measurement, measure
from skmc.metrics._noise import CountNoise, Noise, fit_noise
from skmc.metrics._report import AuditReport
from skmc.metrics._sample import Sample
from skmc.metrics._settings import Settings
from skmc.metrics._subgroups import choose_search
from skmc.metrics._sums import Members
from skmc.metrics._words import count

_N_CURVES = 4
_MAX_CURVE_GROUPS = 60


def audit_segments(sample: Sample, settings: Settings) -> AuditReport:
    """Measure, judge and rank every segment."""
    tuples, cuts = choose_search(sample.sizes, settings.max_depth)
    noise, sizes = fit_noise(sample), sample.sizes

    def keeps_curves(members: Members) -> bool:
        return not members or (
            len(members) == 1 and sizes[members[0]] <= _MAX_CURVE_GROUPS
        )

    measured = [
        measure(sample, tuples, output, noise, settings.by_score, keeps_curves)
        for output in range(len(sample.scores))
    ]
    tolerances = settings.tolerances(sample)
    judged = judge(sample, measured, settings.by_score, tolerances, settings.level)
    table = judged.table
    segments, folded = fold(sample, measured[0].segments, table, settings.level)
    is_group = np.array([len(segment) < 2 for segment in measured[0].segments])
    return AuditReport(
        violation=float(table["violation"].max()),
        lower_bound=judged.lower_bound,
        upper_bound=judged.upper_bound,
        p_value=float(table["p_value"].min()),
        verdict=_verdict(table["status"].to_numpy(), is_group),
        segments=segments,
        folded=folded,
        tolerance=float(tolerances.max()),
        level=settings.level,
        outcome=sample.outcome.kind,
        classes=[label for label in sample.outcome.labels if label is not None],
        units=_units(sample),
        searched=_searched(sample, tuples, len(table), settings.by_score),
        notes=[*sample.notes, *cuts, *_assumptions(sample, noise, settings)],
        n_rows=sample.n_rows,
        n_segments=len(table),
        n_unjudged=int((table["status"] == INCONCLUSIVE).sum()),
        smallest_gap=float(table["detectable_gap"].min()),
        expected_calibration_error=max(map(expected_calibration_error, measured)),
        _curves=_page_curves(sample, measured, table, settings.level),
    )


def _verdict(status: np.ndarray, is_group: np.ndarray) -> str:
    if (status == VIOLATED).any():
        return VIOLATED
    return WITHIN if (status[is_group] == WITHIN).all() else INCONCLUSIVE


def _units(sample: Sample) -> str:
    labels = sample.outcome.labels
    return {
        "binary": f"probability of class {labels[0]}",
        "multiclass": f"probability of each of the classes {brief(labels)}",
        "count": "events per unit of exposure",
        "continuous": "the units of y",
    }[sample.outcome.kind]


def _searched(
    sample: Sample, tuples: list[Members], n_segments: int, by_score: bool
) -> str:
    ranges = "in every range of scores" if by_score else "at all scores together"
    depth, names = max(map(len, tuples)), brief([c.name for c in sample.codings], 20)
    if depth == 0:
        return f"all {count(sample.n_rows, 'row')} as one group, {ranges}"
    joined = f" and intersections of up to {depth} of them" if depth > 1 else ""
    return (
        f"{count(n_segments, 'segment')} of {count(sample.n_rows, 'row')}, {ranges}: "
        f"the groups of {names}{joined}"
    )


def _assumptions(sample: Sample, noise: Noise, settings: Settings) -> list[str]:
    notes = []
    if sample.is_rank:
        notes.append(
            "The score was read as a rank: its prediction is the outcome of all rows "
            "with that score."
        )
    if isinstance(noise, CountNoise):
        notes.append(
            "y was read as events divided by the weight, with a dispersion of "
            f"{noise.dispersion:.2f}, where Poisson counts have 1."
        )
    if sample.has_clusters:
        notes.append(
            "Rows that share an id in `groups` were not taken to be independent."
        )
    if len(sample.scores) > 1 and settings.tolerance == "auto":
        least, most = np.sort(settings.tolerances(sample))[[0, -1]]
        notes.append(
            f"Each class has its own tolerance, from {least:.2g} to {most:.2g}."
        )
    return notes


def _page_curves(
    sample: Sample, measured: list[Measurement], table: pd.DataFrame, level: float
) -> dict[str, pd.DataFrame]:
    """Return reliability curves for the columns with the strongest evidence."""
    curves: dict[str, pd.DataFrame] = {}
    outputs, segments = table["_output"].to_numpy(), measured[0].segments
    for index in np.argsort(table["_log_p"].to_numpy().round(7), kind="stable"):
        segment, output = segments[index], outputs[index]
        if segment in measured[0].curves and (segment or len(segments) == 1):
            column = segment[0][0] if segment else None
            title = "all rows" if column is None else sample.codings[column].name
            if len(measured) > 1:
                title += f", class {sample.outcome.labels[output]}"
            if title not in curves:
                curves[title] = reliability(sample, measured[output], column, 8, level)
            if len(curves) == _N_CURVES:
                break
    return curves
