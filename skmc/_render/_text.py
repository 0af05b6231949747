"""Reports in words, for the terminal and the page alike."""

from typing import Any

import pandas as pd

from skmc._render._words import count, number, p_value, paragraph, text_table

_N_PRINTED = 8


def status(row: Any) -> str:
    return "too small to judge" if row["too_small"] else row["status"].replace("_", " ")


def verdict_sentence(report: Any) -> str:
    """Say what the audit found in one or two plain sentences."""
    tolerance = number(report.tolerance)
    if report.outcome == "multiclass":  # each class may have its own
        tolerance = "the tolerance"
    if report.leans_on is not None:
        if report.verdict == "violated":
            return (
                "The predictions are off: an auditor trained on half of the rows found "
                "errors in the other half."
            )
        return (
            "Inconclusive: the auditor found no error that held up on other rows. A "
            "stronger one might."
        )
    if report.verdict == "violated":
        violated = report.segments[report.segments["status"] == "violated"]
        return (
            f"The predictions are off by more than {tolerance} in "
            f"{count(len(violated), 'segment')}. "
            f"The clearest is {finding(violated.iloc[0], report.tolerance)}."
        )
    if report.verdict == "within_tolerance":
        sentence = (
            f"No segment was found to be off by more than {tolerance}, and each "
            "group's mean prediction is within that of its outcomes."
        )
    else:
        sentence = (
            f"Inconclusive: no segment was shown to be off by more than {tolerance}, "
            "but some groups were not shown to be within that either."
        )
    if report.p_value < report.level:
        sentence += (
            " Smaller faults are real, so lower the tolerance if they matter. The "
            f"clearest is {finding(report.segments.iloc[0], report.tolerance)}."
        )
    return sentence


def finding(row: Any, tolerance: float) -> str:
    """Describe one violated segment."""
    name = row["segment"] + (f" (class {row['class']})" if "class" in row else "")
    if abs(row["gap"]) >= 0.6 * abs(row["range_gap"]):
        predicted, observed = (
            number(row[key], tolerance) for key in ("predicted", "observed")
        )
        return f"{name}: {predicted} predicted, {observed} observed"
    side = "low" if row["range_gap"] > 0 else "high"
    return (
        f"{name}: {number(abs(row['range_gap']), tolerance)} too {side} at scores "
        f"{score_range(row)}"
    )


def score_range(row: Any) -> str:
    low, high = (
        f"{v:,.0f}" if abs(v) >= 1000 else f"{v:.3g}"
        for v in (row["score_low"], row["score_high"])
    )
    return low if low == high else f"{low} to {high}"


def facts(report: Any) -> dict[str, str]:
    """Return the figures that go with the verdict, by their titles."""

    def gap(size: float) -> str:
        return "none" if report.classes and size > 1 else number(size)

    confidence = f"{100 * (1 - report.level):g}% confidence"
    typical = report.segments["detectable_gap"].median()
    bounds = f"at least {number(report.lower_bound, report.violation)}"
    if report.upper_bound is not None:
        bounds += f" and at most {number(report.upper_bound, report.violation)}"
    found = {
        "Violation": f"{number(report.violation)} ({bounds}, with {confidence})",
        "p-value": f"{p_value(report.p_value)}, adjusted for all that was searched",
        "Units": report.units,
        "Searched": report.searched,
        "Not judged": f"{report.n_unjudged:,} of {count(report.n_segments, 'segment')}",
        "Smallest gap it could find": (
            f"{gap(report.smallest_gap)} at best, and {gap(typical)} in a "
            "typical segment"
        ),
        "Expected calibration error": number(report.expected_calibration_error),
    }
    if report.leans_on is not None:
        leading = report.leans_on[report.leans_on >= 0.05].items()
        found["The auditor leans on"] = (
            ", ".join(f"{k} ({v:.0%})" for k, v in leading) or "no column"
        )
    return found


def segment_cells(segments: pd.DataFrame, report: Any) -> list[dict[str, str]]:
    """Return the cells of a table of segments, by their column titles."""

    tolerance = report.tolerance

    def fault(row: Any) -> str:
        # Every segment has a worst range. It is news only if chance cannot explain it.
        if row["p_value"] >= report.level:
            return ""
        return f"{signed(row['range_gap'])} at {score_range(row)}"

    def signed(value: float) -> str:
        return number(value, tolerance, "+")

    return [
        {
            "segment": row["segment"],
            **({"class": str(row["class"])} if "class" in row else {}),
            "rows": f"{row['n']:,}",
            "effective rows": f"{row['effective_n']:,.0f}",
            "predicted": number(row["predicted"], tolerance),
            "observed": number(row["observed"], tolerance),
            "gap": signed(row["gap"]),
            "interval": f"{signed(row['gap_low'])} to {signed(row['gap_high'])}",
            "gap at worst scores": fault(row),
            "p-value": p_value(row["p_value"]),
            "status": status(row),
        }
        for row in segments.to_dict("records")
    ]


def report_text(report: Any) -> str:
    shown = report.segments.head(_N_PRINTED)
    rows = segment_cells(shown, report)
    titles = ["segment", "class", "rows", "predicted", "observed", "status"]
    if (shown["effective_n"] < 0.99 * shown["n"]).any():
        titles.insert(3, "effective rows")
    if (shown["p_value"] < report.level).any():
        titles.append("gap at worst scores")
    lines = [f"{title}: {text}" for title, text in facts(report).items()] + report.notes
    details = "\n".join(paragraph(line, "  ") for line in lines)
    return "\n\n".join(
        [paragraph(verdict_sentence(report)), text_table(rows, titles), details]
    )


def comparison_sentence(comparison: Any) -> str:
    low, high = comparison.loss_change_low, comparison.loss_change_high
    moved = (
        "fell" if high < 0 else "rose" if low > 0 else "did not clearly change, going"
    )
    return (
        f"The {comparison.loss} {moved} from {comparison.loss_before:.5g} to "
        f"{comparison.loss_after:.5g} "
        f"(change {number(comparison.loss_change, high - low, '+')}, interval "
        f"{number(low, high - low, '+')} to {number(high, high - low, '+')}). "
        f"{count(len(comparison.repaired), 'segment')} repaired, "
        f"{len(comparison.worsened):,} worse."
    )


def comparison_facts(comparison: Any) -> dict[str, str]:
    return {
        title: (
            f"{report.verdict.replace('_', ' ')}, violation "
            f"{number(report.violation)}, p-value {p_value(report.p_value)}"
        )
        for title, report in (
            ("Before", comparison.before),
            ("After", comparison.after),
        )
    }


def change_cells(changes: pd.DataFrame, tolerance: float) -> list[dict[str, str]]:
    return [
        {
            "segment": row["segment"],
            "rows": f"{row['n']:,}",
            "gap before": number(row["gap_before"], tolerance, "+"),
            "gap after": number(row["gap_after"], tolerance, "+"),
            "violation before": number(row["violation_before"], tolerance / 10),
            "violation after": number(row["violation_after"], tolerance / 10),
            "status after": row["status_after"].replace("_", " "),
        }
        for row in changes.to_dict("records")
    ]


def comparison_text(comparison: Any) -> str:
    parts = [paragraph(comparison_sentence(comparison))]
    parts.append(
        "\n".join(
            f"{title}: {text}" for title, text in comparison_facts(comparison).items()
        )
    )
    if comparison.after.verdict == "violated":
        parts.append(paragraph(f"Afterwards: {verdict_sentence(comparison.after)}"))
    for title, changes in (
        ("Repaired", comparison.repaired),
        ("Worse", comparison.worsened),
    ):
        if len(changes):
            rows = change_cells(changes.head(_N_PRINTED), comparison.before.tolerance)
            titles = [name for name in rows[0] if name not in ("rows", "status after")]
            parts.append(f"{title}:\n{text_table(rows, titles)}")
    return "\n\n".join(parts)
