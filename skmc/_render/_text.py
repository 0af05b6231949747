"""Format audits and comparisons as text, for the terminal and for HTML pages."""

import math
from typing import Any

import numpy as np
import pandas as pd

from skmc._render._notes import RANK_NOTE
from skmc._render._verdicts import (
    confidence,
    covers_all_scores,
    estimate,
    is_probability,
    leading_row,
    next_step,
    scale_of,
    score_range,
    tolerance_words,
    verdict_sentence,
    violated_first,
)
from skmc._render._words import (
    count,
    mean,
    number,
    p_value,
    paragraph,
    ratio,
    rounded_down,
    text_table,
)

_N_PRINTED = 8
_MEASURES = {
    "ratio": "ratio",
    "intercept": "intercept",
    "slope": "slope",
    "brier": "Brier score",
    "auc": "AUC",
}


def status(row: Any) -> str:
    """Return the text of a segment's status cell, such as "too small to judge"."""
    if row["too_small"]:
        return "too small to judge"
    if row.get("heavy_tail"):
        return "tail too heavy"
    is_shared = row.get("shared") and row["status"] == "violated"
    return "as all rows" if is_shared else row["status"].replace("_", " ")


def facts(report: Any) -> dict[str, str]:
    """Return an audit's main figures, such as its p-value, as {title: text}."""
    found = {}
    if report.verdict == "violated" and report.leans_on is None:
        found["Estimate there"] = estimate(leading_row(report), scale_of(report))
    found["Tolerance"] = tolerance_words(report)
    found["p-value"] = f"{p_value(report.p_value)}, adjusted for all that was searched"
    found["Segments"] = _status_counts(report)
    if report.leans_on is not None:
        leading = report.leans_on[report.leans_on >= 0.05].items()
        found["The auditor leans on"] = (
            ", ".join(f"{k} ({v:.0%})" for k, v in leading) or "no column"
        )
    return found


def _status_counts(report: Any) -> str:
    """Say how many segments are violated, within the tolerance and inconclusive."""
    every = pd.concat([report.segments, report.folded])
    counts = every["status"].value_counts()
    n_repeats = (report.folded["status"] == "violated").sum()
    n_repeats += np.sum(report.segments.query("status == 'violated'").get("shared", 0))
    repeats = f" (of which {n_repeats:,} only repeat another)" if n_repeats else ""
    words = (
        f"{counts.get('violated', 0):,} violated{repeats}, "
        f"{counts.get('within_tolerance', 0):,} within the tolerance, and "
        f"{report.n_unjudged:,} inconclusive"
    )
    n_small = every["too_small"].sum()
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
        "Smallest gap it could find": (
            f"{gap(report.smallest_gap)} at best, and {gap(typical)} in a "
            "typical segment"
        ),
        f"Largest gap × share of rows{of_class}": (
            f"{number(report.violation)} ({bounds}, with {confidence(report)} "
            "confidence). This is γ, which the tolerance does not apply to"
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
        return _range_words(row, scale) if row["p_value"] < report.level else ""

    def signed(value: float) -> str:
        return number(value, scale, "+")

    def cells(row: Any) -> dict[str, str]:
        least = row.get("gap_at_least")
        return {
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

    is_weighted = bool((segments["effective_n"] < 0.99 * segments["n"]).any())
    return without_empty_columns([cells(row) for row in segments.to_dict("records")])


def measure_cells(measures: pd.DataFrame) -> list[dict[str, str]]:
    """Format each group's measures, such as AUC, with intervals, as table rows."""

    def cell(row: Any, name: str) -> str:
        value, low, high = (
            row.get(name + end, math.nan) for end in ("", "_low", "_high")
        )
        if math.isnan(high - low):
            return "" if math.isnan(value) else f"{value:.3g}"
        value, low, high = (number(each, high - low) for each in (value, low, high))
        return f"{value} ({low} to {high})"

    return without_empty_columns(
        [
            {"group": str(group), "rows": f"{row['n']:,.0f}"}
            | {title: cell(row, name) for name, title in _MEASURES.items()}
            for group, row in measures.iterrows()
        ]
    )


def without_empty_columns(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """Drop the columns whose cell is empty in every row."""
    used = {title for row in rows for title, cell in row.items() if cell}
    return [{k: cell for k, cell in row.items() if k in used} for row in rows]


def report_text(report: Any) -> str:
    """Return an audit's whole report as plain text."""
    rows = segment_cells(violated_first(report.segments).head(_N_PRINTED), report)
    titles = ["segment", "class", "rows", "effective rows", "predicted", "observed"]
    if report.options.get("relative_tolerance") is not None:
        titles.append("ratio")
    titles += ["status", "gap at worst scores"]
    details = facts(report) | method_facts(report)
    lines = [f"{title}: {text}" for title, text in details.items()] + report.notes
    parts = [
        paragraph(report.title or ""),
        paragraph(f"{verdict_sentence(report)} {next_step(report)}"),
        text_table(rows, titles),
        "\n".join(paragraph(line, "  ") for line in lines),
    ]
    return "\n\n".join(filter(None, parts))


def comparison_sentence(comparison: Any) -> str:
    """Say how the loss changed, and how many segments were repaired or got worse."""
    low, high = comparison.loss_change_low, comparison.loss_change_high
    if high < 0:
        moved = "fell"
    elif low > 0:
        moved = "rose"
    else:
        moved = "did not clearly change, going"
    counts = (
        f"{count(len(comparison.repaired), 'segment')} repaired, "
        f"{len(comparison.worsened):,} worse."
    )
    before, after = (report.verdict for report in (comparison.before, comparison.after))
    if before == "violated" and after != "violated" and not len(comparison.repaired):
        counts += " No violation is left, but these rows cannot prove that one shrank."
    if comparison.after.leans_on is not None:
        counts = "Learned auditors have no segments in common, so none are compared."
    return (
        f"The {comparison.loss} {moved} from {comparison.loss_before:.5g} to "
        f"{comparison.loss_after:.5g} "
        f"(change {number(comparison.loss_change, high - low, '+')}, interval "
        f"{number(low, high - low, '+')} to {number(high, high - low, '+')}). {counts}"
    )


def comparison_facts(comparison: Any) -> dict[str, str]:
    """Return a comparison's two verdicts and its tolerance, as {title: text}."""
    return {
        "Before": verdict_sentence(comparison.before),
        "After": verdict_sentence(comparison.after),
        "Tolerance": tolerance_words(comparison.after),
    }


def change_cells(
    changes: pd.DataFrame, scale: float, side: str
) -> list[dict[str, str]]:
    """Format the gaps and statuses of segments, before and after, as table rows.

    ``side`` is "before" or "after": the audit whose worst range of scores is shown.
    ``scale`` is a typical gap, which sets the number of decimals.
    """

    def cells(row: Any) -> dict[str, str]:
        own = {name.removesuffix(f"_{side}"): value for name, value in row.items()}
        has_range = "range_gap" in own and not covers_all_scores(own)
        return {
            "segment": row["segment"],
            "class": str(row.get("class", "")),
            "rows": f"{row['n']:,}",
            "gap before": number(row["gap_before"], scale, "+"),
            "gap after": number(row["gap_after"], scale, "+"),
            f"at worst scores {side}": _range_words(own, scale) if has_range else "",
            "status before": row["status_before"].replace("_", " "),
            "status after": row["status_after"].replace("_", " "),
        }

    return without_empty_columns([cells(row) for row in changes.to_dict("records")])


def _range_words(row: Any, scale: float) -> str:
    """Format the gap in a segment's worst range of scores, and name that range."""
    scores = "overall" if covers_all_scores(row) else f"at {score_range(row)}"
    return f"{number(row['range_gap'], scale, '+')} {scores}"


def comparison_text(comparison: Any) -> str:
    """Return a whole comparison of two audits as plain text."""
    parts = [paragraph(title)] if (title := comparison.after.title) else []
    parts.append(paragraph(comparison_sentence(comparison)))
    lines = (f"{title}: {text}" for title, text in comparison_facts(comparison).items())
    parts.append("\n".join(paragraph(line, "  ") for line in lines))
    for title, changes, side in (
        ("Repaired", comparison.repaired, "before"),
        ("Worse", comparison.worsened, "after"),
    ):
        if len(changes):
            scale = scale_of(comparison.before)
            rows = change_cells(changes.head(_N_PRINTED), scale, side)
            titles = [
                name for name in rows[0] if not name.startswith(("rows", "status"))
            ]
            parts.append(f"{title}:\n{text_table(rows, titles)}")
    return "\n\n".join(parts)
