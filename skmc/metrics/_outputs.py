"""Audit each of several outputs in its own units, and join the reports.

Each output's p-values and bounds are adjusted for the number of outputs, by
Bonferroni's inequality, which holds however the outputs are correlated. So a violation
in any output is one of the whole. A pass needs every output to pass, and such an
intersection-union test needs no adjustment (Berger, Technometrics 24, 1982).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skmc._dataset._dataset import Dataset
from skmc._estimands._outputs import (
    SeveralOutputs,
    find_copies,
    find_outputs,
    with_copies,
)
from skmc._estimands._sample import Sample
from skmc._frames._partitions import is_partitioned
from skmc._inference import INCONCLUSIVE, VIOLATED, WITHIN
from skmc._render._outputs import joined_notes, output_title
from skmc.metrics._masks import name_and_row
from skmc.metrics._settings import Settings


def read_outputs(
    settings: Settings, X: Any, y: Any, y_pred: Any, **rows: Any
) -> tuple[SeveralOutputs | None, Iterator[tuple[Dataset, Settings]]]:
    """Return y's outputs, if it has several, and the dataset and settings of each.

    ``rows`` holds the other arguments of ``Settings.read``.
    """
    outputs = find_outputs(y, settings.estimand)
    if outputs is None:
        return None, iter([(settings.read(X, y, y_pred, **rows), settings)])
    if any(map(is_partitioned, (X, y, y_pred))):
        outputs.require("audit on Dask")
    may_be_classes = settings.outcome in ("auto", "multiclass")
    if may_be_classes and not settings.estimand.options:
        positions = outputs.class_positions(y, y_pred)
        if positions is not None:
            classes = outputs.names if settings.classes is None else settings.classes
            labels = pd.Series(list(classes)).to_numpy()[positions]
            y = pd.Series(labels, y.index) if isinstance(y, pd.DataFrame) else labels
            scores = np.column_stack(outputs.split(y_pred, "y_pred"))
            settings = replace(settings, classes=list(classes))
            return read_outputs(settings, X, y, scores, **rows)
    return outputs, _each_output(outputs, settings, X, y, y_pred, rows)


def _each_output(
    outputs: SeveralOutputs,
    settings: Settings,
    X: Any,
    y: Any,
    y_pred: Any,
    rows: dict[str, Any],
) -> Iterator[tuple[Dataset, Settings]]:
    """Yield each output's dataset and settings; one at a time, to bound memory."""
    columns, scores = outputs.split(y, "y"), outputs.split(y_pred, "y_pred")
    copies = None
    for output, name in enumerate(outputs.names):
        with outputs.naming(output):
            dataset = settings.read(X, columns[output], scores[output], **rows)
        copies = find_copies(dataset, columns) if copies is None else copies
        own = replace(settings, n_outputs=len(columns), title=output_title(name))
        yield with_copies(dataset, copies), own


def for_each_output(
    outputs: SeveralOutputs,
    parts: Iterator[tuple[Dataset, Settings]],
    function: Callable[[Dataset, Settings, Sample], Any],
) -> tuple[list[Any], list[float]]:
    """Return what a function gives for each output, and their standard deviations."""
    results, scales = [], []
    for output, (dataset, settings) in enumerate(parts):
        with outputs.naming(output):
            sample = settings.prepare(dataset)
            results.append(function(dataset, settings, sample))
        scales.append(standard_deviation(sample))
    return results, scales


def standard_deviation(sample: Sample) -> float:
    """Return the unit in which one output is set beside others; 1 for a constant."""
    return float(sample.y_std.max()) or 1.0


def joined_fields(
    outputs: SeveralOutputs, reports: list[Any], scales: list[float], title: str | None
) -> dict[str, Any]:
    """Return the fields of the ``AuditReport`` that sums up each output's report."""
    by_output = dict(zip(outputs.names, reports, strict=True))
    first, verdicts = reports[0], {report.verdict for report in reports}

    def over_outputs(choose: Callable[[list[Any]], Any], name: str) -> Any:
        values = [getattr(report, name) for report in reports]
        return None if None in values else choose(values)

    def standardised(choose: Callable[[list[Any]], Any], name: str) -> Any:
        return over_outputs(lambda v: float(choose([*np.divide(v, scales)])), name)

    def in_any(name: str) -> list[str]:
        return list(dict.fromkeys(v for each in reports for v in getattr(each, name)))

    gaps = "violation", "lower_bound", "upper_bound", "tolerance", "gap_at_most"
    return {
        **{name: standardised(max, name) for name in gaps},
        "expected_calibration_error": standardised(max, "expected_calibration_error"),
        "smallest_gap": standardised(min, "smallest_gap"),
        "p_value": over_outputs(min, "p_value"),
        "verdict": next(v for v in (VIOLATED, INCONCLUSIVE, WITHIN) if v in verdicts),
        **{
            name: _stacked(by_output, name) for name in ("segments", "folded", "checks")
        },
        "level": first.level,
        "outcome": outputs.name,
        "classes": [],
        "units": outputs.units,
        "searched": f"in each of {len(reports):,} outputs, {first.searched}",
        "notes": joined_notes(by_output),
        "n_rows": first.n_rows,
        "n_segments": over_outputs(sum, "n_segments"),
        "n_unjudged": over_outputs(sum, "n_unjudged"),
        "rows_needed": over_outputs(max, "rows_needed"),
        "title": title,
        "columns": in_any("columns"),
        "small_groups": in_any("small_groups"),
        "options": first.options,
        "version": first.version,
        "by_output": by_output,
        "_scales": scales,
    }


def _stacked(by_output: dict[Any, Any], name: str) -> pd.DataFrame | None:
    """Join one table of each report, with the strongest evidence first."""
    tables, p_values = [], []
    for output, report in by_output.items():
        if (table := getattr(report, name)) is None:
            return None
        tables.append(table.copy())
        tables[-1].insert(1, "output", pd.Series([output] * len(table), dtype=object))
        # The running maximum keeps each output's own order.
        p_values += [*np.maximum.accumulate(table.get("p_value", np.ones(len(table))))]
    joined = pd.concat([t for t in tables if len(t)] or tables[:1], ignore_index=True)
    return joined.iloc[np.argsort(p_values, stable=True)].reset_index(drop=True)


def table_by_output(report: Any, table_of: Callable[[Any], Any]) -> pd.DataFrame:
    """Stack a table by group of each output's report, indexed by output and group."""
    tables = {name: table_of(each) for name, each in report.by_output.items()}
    return pd.concat(tables, names=["output", "group"])


def mask_of_output(report: Any, segment: Any, X: Any, y_pred: Any) -> Any:
    """Return ``AuditReport.mask``, from the output that the segment belongs to."""
    name, row = name_and_row(report.segments, segment)
    names = list(report.by_output)
    listed = pd.concat([report.segments, report.folded])
    candidates = [*listed.loc[listed["segment"] == name, "output"], names[0]]
    output = row.get("output", candidates[0])
    if y_pred is not None:
        parts = SeveralOutputs(tuple(names)).split(y_pred, "y_pred")
        y_pred = parts[names.index(output)]
    return report.by_output[output].mask(row if len(row) else name, X, y_pred=y_pred)
