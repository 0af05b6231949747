"""Turn the statistics' arrays into the tables of a report."""

import numpy as np
import pandas as pd

from skmc._data import Sample
from skmc._inference import Judgement, Measurement, reliability
from skmc._segments import Columns, Segment

_N_CURVES = 4
_POINTS_A_CURVE = 8


def segment_tables(
    sample: Sample, segments: list[Segment], judged: Judgement, repeats: dict[int, int]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the findings, and the segments that repeat them, strongest first.

    Each field of ``Evidence`` becomes a column.
    """
    names = [segment.describe(sample.codings) for segment in segments]
    table = pd.DataFrame({"segment": names, **judged.evidence._asdict()})
    if len(sample.scores) > 1:
        table.insert(1, "class", np.array(sample.outcome.labels, object)[judged.output])
    table["depth"] = [segment.depth for segment in segments]
    table = table.take(judged.order)
    is_repeat = table.index.isin(list(repeats))
    same_as = [names[repeats[index]] for index in table.index[is_repeat]]
    folded = table[is_repeat].assign(same_as=np.array(same_as, object))
    return table[~is_repeat].reset_index(drop=True), folded.reset_index(drop=True)


def reliability_table(
    sample: Sample, measured: Measurement, columns: Columns, n_points: int, level: float
) -> pd.DataFrame:
    """Return the points of each group of one column, or of all rows."""
    curves = []
    for index, segment in enumerate(measured.segments):
        if segment.depth == len(columns) and segment.columns == columns:
            n = measured.uncertainty.effective_n[index]
            sums = measured.curves[segment]
            points = reliability(sums, n, n_points, sample.outcome.support, level)
            points["share"] = points["share"] / sample.total_weight
            name = segment.describe(sample.codings)
            curves.append(
                {"group": np.full(len(points["share"]), name, object)} | points
            )
    return pd.DataFrame(
        {key: np.concatenate([each[key] for each in curves]) for key in curves[0]}
    )


def page_curves(
    sample: Sample, measured: list[Measurement], judged: Judgement, level: float
) -> dict[str, pd.DataFrame]:
    """Return reliability curves for the columns with the strongest evidence."""
    curves: dict[str, pd.DataFrame] = {}
    segments = measured[0].segments
    for index in judged.order:
        segment = segments[index]
        if segment not in measured[0].curves or (
            len(segments) > 1 and not segment.depth
        ):
            continue
        output = judged.output[index]
        title = sample.codings[segment.columns[0]].name if segment.depth else "all rows"
        if len(measured) > 1:
            title += f", class {sample.outcome.labels[output]}"
        if title not in curves:
            curves[title] = reliability_table(
                sample, measured[output], segment.columns, _POINTS_A_CURVE, level
            )
        if len(curves) == _N_CURVES:
            break
    return curves
