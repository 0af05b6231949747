"""A repair by offsets as a rate table: a base, and a factor for each group."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from skmc._binning._coding import UNKNOWN_BIN, CategoryCoding, Coding, RangeCoding
from skmc._binning._numbers import show_number
from skmc.export._deployed import Deployed
from skmc.export._table import Row, describe_bins, output_classes

_COLUMNS = "kind", "class", "column", "condition", "low", "high", "value"
_NEGLIGIBLE = 1e-8


def rates_of(
    deployed: Deployed, output: int
) -> tuple[float, list[tuple[Coding, np.ndarray]]]:
    """Return one output's base, and each column that has an effect, with its rates.

    A rate is a factor or, under the identity link, an addend. A column has one for
    each of 256 bins, of which ``UNKNOWN_BIN`` is for values that ``fit`` never saw.
    """
    repair = deployed.repair
    base, columns = np.log(repair.total_factor), []
    chain: list[Any] = repair.chains[0]
    if chain:
        base += chain[0].intercepts[output, 0]
        correction = chain[1].corrections[output]
        codings = [repair.features.codings[at] for at in correction.columns]
        columns = list(zip(codings, correction.offsets, strict=True))
    if repair.start.objective.link_name == "identity":
        return float(base), columns
    # The factors were rounded at fit. Twelve digits undo the error of exp(log(x)).
    factors = np.vectorize(lambda offset: float(f"{np.exp(offset):.12g}"))
    return float(np.exp(base)), [(coding, factors(own)) for coding, own in columns]


def score_limits(deployed: Deployed) -> tuple[float, float]:
    """Return the range to which the score is clipped, before any rate applies."""
    start, is_corrected = deployed.repair.start, bool(deployed.repair.chains[0])
    objective, link = start.objective, start.objective.link
    margin = start.clip_by if is_corrected or link.name == "log" else 0.0
    low, high = link.low + margin, link.high - margin
    return max(objective.low, low), min(objective.high, high)


def final_limits(deployed: Deployed) -> tuple[float, float]:
    """Return the prediction's bounds. One that the link keeps anyway is infinite."""
    objective = deployed.repair.start.objective
    return (
        objective.low if objective.low > objective.link.low else -np.inf,
        objective.high if objective.high < objective.link.high else np.inf,
    )


def ranges_of(coding: RangeCoding, rates: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the first bin and the stop of each run of bins that have the same rate."""
    for _, run in itertools.groupby(range(coding.n_values), rates.__getitem__):
        bins = list(run)
        yield bins[0], bins[-1] + 1


def write_rate_table(deployed: Deployed) -> pd.DataFrame:
    """Return the table of ``to_table`` for a repair by offsets."""
    objective = deployed.repair.start.objective
    rows = list(_score_rows(deployed))
    for output, label in enumerate(output_classes(deployed.repair)):
        base, columns = rates_of(deployed, output)
        rows.append({"kind": "base", "class": label, "rate": base})
        for coding, rates in columns:
            shared = {"kind": "group", "class": label, "column": coding.name}
            for code, cells in _groups(coding, rates):
                if code != UNKNOWN_BIN or not deployed.refuses_unknown:
                    rows.append(shared | cells | {"rate": rates[code]})
    rows += _limit_rows("limits", *final_limits(deployed))
    if objective.rounds:
        rows.append({"kind": "round"})
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "rate"])
    table = table.astype(dict.fromkeys(["low", "high", "value", "rate"], float))
    table["condition"] = table["condition"].where(table["kind"] == "group", "all rows")
    unused = [name for name in ("class", "value") if table[name].isna().all()]
    name = "addend" if objective.link_name == "identity" else "factor"
    return table.drop(columns=unused).rename(columns={"rate": name})


def _score_rows(deployed: Deployed) -> Iterator[Row]:
    """Yield the rows that turn the score into the prediction to which rates apply."""
    repair, classes = deployed.repair, output_classes(deployed.repair)
    if not deployed.score_names:
        for label, value in zip(classes, repair.source.constant, strict=True):
            yield {"kind": "constant", "class": label, "value": value}
    if repair.source.are_logits:
        yield {"kind": "expit" if len(deployed.score_names) == 1 else "softmax"}
    if repair.source.is_of_first:
        yield {"kind": "complement"}
    for label, to_mean in zip(classes, repair.start.rank_maps, strict=False):
        for score, outcome in zip(to_mean.scores, to_mean.outcomes, strict=True):
            yield {"kind": "rank", "class": label, "low": score, "value": outcome}
    # The usual margin, which only keeps the link finite, is not worth a row.
    link, (low, high) = repair.start.objective.link, score_limits(deployed)
    unit = 1.0 if link.high == 1 else abs(repair.source.constant[0])
    yield from _limit_rows(
        "score limits",
        low if low > link.low + _NEGLIGIBLE * unit else -np.inf,
        high if high < link.high - _NEGLIGIBLE * unit else np.inf,
    )


def _limit_rows(kind: str, low: float, high: float) -> Iterator[Row]:
    """Yield a row with the finite ones of two limits, if there are any."""
    ends = {"low": low, "high": high}
    if finite := {name: end for name, end in ends.items() if np.isfinite(end)}:
        yield {"kind": kind} | finite


def _groups(coding: Coding, rates: np.ndarray) -> Iterator[tuple[int, Row]]:
    """Yield a bin and the cells of each group. Every value is in exactly one."""
    missing = coding.missing_bin, {"condition": f"{coding.name} is missing"}
    if isinstance(coding, CategoryCoding):
        for category, code in coding.bin_of.items():
            if category is not None:
                shown = show_number(category) if type(category) is float else category
                yield code, {"condition": f"{coding.name} = {shown}"}
        unseen = coding.bin_of.get(None, UNKNOWN_BIN)
        if unseen == coding.missing_bin:
            yield unseen, {"condition": f"{coding.name} is unseen or missing"}
        else:
            yield from (missing, (unseen, {"condition": f"{coding.name} is unseen"}))
        return
    for start, stop in ranges_of(coding, rates):
        cells: Row = {"condition": describe_bins(coding, start, stop)}
        if coding.kind == "number" and start:
            cells["low"] = float(coding.show_edge(start))
        if coding.kind == "number" and stop < coding.n_values:
            cells["high"] = float(coding.show_edge(stop))
        yield start, cells
    yield missing
