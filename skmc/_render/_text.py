"""Format audits as text, for the terminal and for HTML pages."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skmc._render._findings import (
    Finding,
    are_ratios,
    covers_all_scores,
    is_probability,
    is_rate,
    violated_first,
)
from skmc._render._notes import RANK_NOTE, ROUTINE_NOTES
from skmc._render._verdicts import (
    confidence,
    leaning,
    scale_of,
    scope_words,
    short_tolerance,
    statement,
    tolerance_words,
    widest_first,
)
from skmc._render._words import (
    mean,
    number,
    p_value,
    paragraph,
    ratio,
    rounded_down,
    score_span,
    text_table,
)

DEFINITIONS = (
    "A segment is a group of rows, or an intersection of groups. Its gap is observed "
    "minus predicted, so a negative gap means that predictions are too high. Its ratio "
    "is observed over predicted."
)
_N_PRINTED = 8
_MAX_CHECKS = 100
_MEASURES = {
    "ratio": "ratio",
    "intercept": "intercept",
    "slope": "slope",
    "brier": "Brier score",
    "auc": "AUC",
    "ici": "ICI",
}


def status(row: Any) -> str:
    """Return the text of a segment's status cell, such as "too small to judge"."""
    if row.get("short_follow_up") and row["status"] != "violated":
        return "short follow-up"
    if row["too_small"]:
        return "too small to judge"
    if row.get("heavy_tail"):
        return "tail too heavy"
    is_shared = row.get("shared") and row["status"] == "violated"
    return "as all rows" if is_shared else row["status"].replace("_", " ")


def key_facts(report: Any, measures: pd.DataFrame) -> dict[str, str]:
    """Return the rows, events and main measures for the top of a page."""
    found = {"Cases" if report.options.get("trials") else "Rows": f"{report.n_rows:,}"}
    overall = measure_cells(measures.head(1))[0] if len(measures) else {}
    if "events" in overall:
        title = "Events" if report.by_class is None else "Classified rightly"
        found[title] = overall["events"]
    if "exposure" in measures:
        found["Exposure"] = number(measures["exposure"].iloc[0])
    found["Predictions"] = report.units
    found["Tolerance"] = short_tolerance(report)
    titles = {"ratio": "Observed / predicted"}
    # The least-squares slope of amounts can rest on a few large ones.
    if is_probability(report) or is_rate(report):
        titles["slope"] = "Calibration slope"
    if report.by_class is None:
        titles["AUC"] = "AUC"
    return found | {v: overall[k] for k, v in titles.items() if k in overall}


def facts(report: Any) -> dict[str, str]:
    """Return an audit's main figures, such as its p-value, as {title: text}."""
    found = {"Tolerance": tolerance_words(report)}
    found["p-value"] = f"{p_value(report.p_value)}, adjusted for all that was searched"
    found["Segments"] = _status_counts(report)
    if report.leans_on is not None:
        found["The auditor leans on"] = leaning(report)
    return found


def _status_counts(report: Any) -> str:
    """Say how many segments are violated, within the tolerance and inconclusive."""
    every = pd.concat([report.segments, report.folded])
    counts = every["status"].value_counts()
    n_repeats = (report.folded["status"] == "violated").sum()
    n_repeats += np.sum(report.segments.query("status == 'violated'").get("shared", 0))
    repeats = (
        f" (of which {n_repeats:,} only repeat another finding)" if n_repeats else ""
    )
    words = (
        f"{counts.get('violated', 0):,} violated{repeats}, "
        f"{counts.get('within_tolerance', 0):,} within the tolerance, and "
        f"{report.n_unjudged:,} inconclusive"
    )
    small = every[every["too_small"]]
    n_small = sum(
        status(row) == "too small to judge" for row in small.to_dict("records")
    )
    return words + (f", of which {n_small:,} too small to judge" if n_small else "")


def method_facts(report: Any) -> dict[str, str]:
    """Return what an audit searched, its power and overall errors, as {title: text}."""

    def gap(size: float) -> str:
        return "none" if is_probability(report) and size > 1 else number(size)

    typical = report.segments["detectable_gap"].median()
    bounds = f"at least {number(report.lower_bound, report.violation)}"
    if report.upper_bound is not None:
        bounds += f" and at most {number(report.upper_bound, report.violation)}"
    of_class = ", in one class" if report.outcome == "multiclass" else ""
    found = {
        "Units": report.units,
        "Searched": report.searched,
        "Smallest gap these rows could reveal": (
            f"{gap(report.smallest_gap)} at best, and {gap(typical)} in a "
            "typical segment"
        ),
        f"Largest gap × share of rows{of_class}": (
            f"{number(report.violation)} ({bounds}, with {confidence(report)} "
            "confidence). This is the violation γ, for comparing models"
        ),
    }
    # A rank is first calibrated on all rows, which makes this error zero by design.
    if RANK_NOTE not in report.notes:
        found["Expected calibration error"] = number(report.expected_calibration_error)
    return found


def segment_cells(segments: pd.DataFrame, report: Any) -> list[dict[str, str]]:
    """Format a table of segments, with a dict {column title: text} for each row."""
    scale = scale_of(report)

    def worst_range(row: Any) -> str:
        # Every segment has a worst range of scores. Show it only if it is significant.
        return range_words(row, scale) if row["p_value"] < report.level else ""

    def signed(value: float) -> str:
        return number(value, scale, "+")

    def cells(row: Any) -> dict[str, str]:
        least = row.get("gap_at_least")
        found = {
            "segment": row["segment"],
            "class": str(row.get("class", "")),
            "rows": f"{row['n']:,}",
            "effective rows": f"{row['effective_n']:,.0f}" if is_weighted else "",
            "predicted": mean(row["predicted"], scale),
            "observed": mean(row["observed"], scale),
            "gap": signed(row["gap"]),
            "interval": f"{signed(row['gap_low'])} to {signed(row['gap_high'])}",
            "ratio": ratio(row.get("ratio", math.nan)),
            "gap at worst scores": worst_range(row),
            "at least": rounded_down(least) if least else "",
            "p-value": p_value(row["p_value"]),
            "status": status(row),
        }
        if found["status"] == "short follow-up":
            found |= dict.fromkeys(["observed", "gap", "interval", "ratio"], "")
        return found

    is_weighted = bool((segments["effective_n"] < 0.99 * segments["n"]).any())
    return without_empty_columns([cells(row) for row in segments.to_dict("records")])


def range_words(row: Any, scale: float) -> str:
    """Format the gap in a segment's worst range of scores, and name that range."""
    scores = f"at {score_span(row['score_low'], row['score_high'])}"
    where = "overall" if covers_all_scores(row) else scores
    return f"{number(row['range_gap'], scale, '+')} {where}"


def finding_cells(findings: Sequence[Finding], report: Any) -> list[dict[str, str]]:
    """Format findings as table rows, each beside its own tolerance; rates as ratios."""

    def cells(found: Finding) -> dict[str, str]:
        scale = min(found.accepted_high, -found.accepted_low)
        scale = scale if scale > 0 else scale_of(report)

        def size(gap: float) -> str:
            if as_ratios:
                return ratio(max(1 + gap / found.predicted, 0))
            return number(gap, scale, "+")

        def span(low: float, high: float) -> str:
            return "" if math.isnan(low) else f"{size(low)} to {size(high)}"

        is_known = not math.isnan(found.predicted)
        return {
            "segment": found.name,
            "rows": f"{found.n:,.0f}" if is_known else "",
            "predicted": mean(found.predicted, scale) if is_known else "",
            "observed": mean(found.observed, scale) if is_known else "",
            "ratio" if as_ratios else "gap": size(found.gap),
            "interval": span(found.gap_low, found.gap_high),
            "accepted": span(found.accepted_low, found.accepted_high),
            "status": found.status.replace("_", " "),
        }

    as_ratios = are_ratios(findings, report)
    return without_empty_columns([cells(found) for found in findings])


def measure_cells(measures: pd.DataFrame) -> list[dict[str, str]]:
    """Format each group's measures, such as AUC, with intervals, as table rows."""

    def cell(row: Any, name: str) -> str:
        value, low, high = (
            row.get(name + end, math.nan) for end in ("", "_low", "_high")
        )
        if math.isnan(high - low):
            return "" if math.isnan(value) else number(value, value / 10)
        value, low, high = (number(each, high - low) for each in (value, low, high))
        return f"{value} ({low} to {high})"

    return without_empty_columns(
        [
            {"group": str(group), "rows": f"{row['n']:,.0f}"}
            | {"events": events_words(row.get("events", math.nan))}
            | {title: cell(row, name) for name, title in _MEASURES.items()}
            for group, row in measures.iterrows()
        ]
    )


def events_words(n_events: float) -> str:
    """Format a number of events. NaN becomes ""."""
    return "" if math.isnan(n_events) else f"{n_events:,.0f}"


def without_empty_columns(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """Drop the columns whose cell is empty in every row."""
    used = {title for row in rows for title, cell in row.items() if cell}
    return [{k: cell for k, cell in row.items() if k in used} for row in rows]


def check_cells(report: Any) -> dict[bool, list[dict[str, str]]]:
    """Format what a pass needs as table rows, keyed by whether it was shown."""
    if report.checks is None:
        return {False: [], True: []}

    def cells(row: Any) -> dict[str, str]:
        scale, bound = row["tolerance"], row["gap_at_most"]
        sign = "" if row["kind"] == "small groups" else "+"
        return {
            "check": row["check"],
            "class": str(row.get("class", "")),
            "rows": f"{row['n']:,}",
            "gap": "" if math.isnan(row["gap"]) else number(row["gap"], scale, sign),
            "at most": number(bound, scale) if bound < math.inf else "unknown",
            "tolerance": number(scale),
        }

    ordered = widest_first(report.checks)
    tables = {key: ordered[ordered["is_shown"] == key] for key in (False, True)}
    return {
        key: without_empty_columns(
            [cells(row) for row in table.head(_MAX_CHECKS).to_dict("records")]
        )
        for key, table in tables.items()
    }


def bullets(points: Sequence[str]) -> str:
    """Format sentences as a list with dashes."""
    return "\n".join(paragraph(f"- {point}", "  ") for point in points)


def note_lines(notes: Sequence[str]) -> str:
    """Format the notes that change how a result must be read."""
    kept = (note for note in notes if not note.startswith(ROUTINE_NOTES))
    return "\n".join(paragraph(f"Note: {note}", "  ") for note in kept)


def blocks(*groups: Sequence[str]) -> str:
    """Join groups of lines, with a blank line between groups. Skip what is empty."""
    joined = ("\n".join(filter(None, lines)) for lines in groups)
    return "\n\n".join(filter(None, joined))


def report_text(report: Any) -> str:
    """Return an audit's verdict, main findings and next step as plain text."""
    said = statement(report)
    more = "For details, use summary() or to_html()."
    return blocks(
        [paragraph(report.title or "")],
        [paragraph(said.headline), bullets(said.points)],
        [paragraph(f"{scope_words(report)} {more}"), note_lines(report.notes)],
        [paragraph(f"Next: {said.next_step}")],
    )


def report_summary(report: Any) -> str:
    """Return an audit's tables, definitions and notes as plain text."""
    said = statement(report)
    rows = segment_cells(violated_first(report.segments).head(_N_PRINTED), report)
    titles = ["segment", "class", "rows", "effective rows", "predicted", "observed"]
    if is_rate(report) or report.options.get("relative_tolerance") is not None:
        titles.append("ratio")
    titles += ["status", "gap at worst scores"]
    open_checks = check_cells(report)[False]
    details = facts(report) | method_facts(report)
    lines = [f"{title}: {text}" for title, text in details.items()] + report.notes
    obstacles = []
    if open_checks:
        columns = ["check", "class", "rows", "gap", "at most", "tolerance"]
        table = text_table(open_checks[:_N_PRINTED], columns)
        obstacles = ["Not shown to lie within the tolerance:", table]
    return blocks(
        [paragraph(report.title or "")],
        [paragraph(said.headline), bullets(said.points)],
        [paragraph(f"Next: {said.next_step}")],
        [text_table(rows, titles)],
        obstacles,
        [paragraph(line, "  ") for line in [DEFINITIONS, *lines]],
    )
