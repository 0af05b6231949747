"""A report's verdict in words. Each sentence claims only what was shown."""

from typing import Any

import numpy as np
import pandas as pd

from skmc._estimands._choice import ESTIMANDS
from skmc._estimands._classes import PREDICTED_CLASS
from skmc._render._words import (
    class_name,
    mean,
    number,
    ratio,
    rounded_down,
    score_span,
)


def confidence(report: Any) -> str:
    """Return a report's confidence as text, such as "95%"."""
    return f"{100 * (1 - report.level):g}%"


def is_probability(report: Any) -> bool:
    """Tell whether a report's predictions are probabilities or proportions."""
    return ESTIMANDS[report.outcome].support == (0, 1)


def scale_of(report: Any) -> float:
    """Return the size of a gap that matters, used to choose the decimals to print."""
    own = report.segments.get("tolerance", pd.Series([0.0])).median()
    return own or report.tolerance or report.smallest_gap


def violated_first(segments: pd.DataFrame) -> pd.DataFrame:
    """Move the violated segments to the top of a table, keeping the order otherwise."""
    return segments.sort_values("status", key=lambda s: s != "violated", kind="stable")


def leading_row(report: Any) -> Any:
    """Return the table row of the finding that the verdict sentence names.

    That is the top-label confidence if it is violated, else the first violated segment.
    """
    if report.by_class is not None:
        for row in report.by_class.to_dict("records"):
            if (row["class"], row["status"]) == (PREDICTED_CLASS, "violated"):
                return row
    return violated_first(report.segments).iloc[0]


def verdict_sentence(report: Any) -> str:
    """Say what the audit found in one sentence."""
    if report.leans_on is not None:
        if report.verdict == "violated":
            return (
                "Violated: an auditor trained on half of the rows found errors in the "
                "other half."
            )
        shown = "error" if report.p_value >= report.level else "gap above the tolerance"
        return f"Inconclusive: on held-out rows, the auditor showed no {shown}."
    if report.verdict == "violated":
        violated = report.segments[report.segments["status"] == "violated"]
        n_own = len(violated) - np.sum(violated.get("shared", 0))
        others = f", one of {n_own:,} distinct violations" if n_own > 1 else ""
        return f"Violated: {finding(leading_row(report), report.outcome)}{others}."
    if report.verdict == "within_tolerance":
        return (
            "Within tolerance: each group's mean gap was shown to lie within it, and "
            "no segment is violated."
        )
    return (
        "Inconclusive: no segment is violated, but not every group was shown to lie "
        "within the tolerance."
    )


def next_step(report: Any) -> str:
    """Say what to do about the verdict."""
    if report.verdict == "violated":
        is_overall = report.leans_on is None and leading_row(report)["depth"] == 0
        repair = (
            "Recalibrate" if is_overall else "Check the data of these groups, repair"
        )
        return f"{repair} the model, and audit the result on other rows."
    if report.leans_on is not None:
        return "This is no pass: a stronger auditor, or more rows, might show one."
    advice = "Audit again when the model or the population changes."
    if report.verdict == "inconclusive":
        advice = (
            "This is no pass: add rows, or join the smallest groups, and audit again."
        )
    if report.p_value < report.level:
        row = report.segments.iloc[0]
        is_small = row["status"] == "within_tolerance" and covers_all_scores(row)
        faults = "Smaller faults" if is_small else "Some faults"
        found = finding(row, report.outcome)
        real = f"{faults} are real, so decide whether they matter: {found}."
        advice = f"{real} {advice}"
    return advice


def finding(row: Any, outcome: str) -> str:
    """Describe in words the miscalibration in one row of a table of segments.

    The size given is a lower bound, which holds for all searched segments at once.
    """
    is_low = row["range_gap"] > 0
    subject = ESTIMANDS[outcome].describe_gap(is_low)
    if row.get("class") == PREDICTED_CLASS:
        side = "under" if is_low else "over"
        subject = f"the model is {side}confident in the predicted class"
    elif "class" in row:
        subject = subject.replace(" are", f" of {class_name(row['class'])} are", 1)
    least = row.get("gap_at_least")
    size = f" by at least {rounded_down(least)}" if least else ""
    scores = "" if covers_all_scores(row) else f" at scores {score_range(row)}"
    return f"{subject}{scores}{size} for {row['segment']}"


def covers_all_scores(row: Any) -> bool:
    """Tell whether a finding covers its whole segment, and not one range of scores."""
    return abs(row["range_gap"] - row["gap"]) <= 1e-9 * abs(row["gap"])


def estimate(row: Any, scale: float) -> str:
    """Describe a finding's predicted and observed means in words.

    The gap is a little overstated, since the finding was selected for its size.
    """
    predicted, observed = (mean(row[key], scale) for key in ("predicted", "observed"))
    words = f"{predicted} predicted and {observed} observed"
    if of_means := ratio(row.get("ratio", float("nan"))):
        words += f", a ratio of {of_means}"
    if covers_all_scores(row):
        return words
    return f"a gap of {number(row['range_gap'], sign='+')}; over all scores, {words}"


def score_range(row: Any) -> str:
    """Format a finding's range of scores, such as "0.2 to 0.4"."""
    return score_span(row["score_low"], row["score_high"])


def tolerance_words(report: Any) -> str:
    """Say which gaps were accepted, and how that was tested."""
    options = report.options
    is_automatic = options.get("tolerance") == "auto"
    words = f"a gap of {number(report.tolerance)}"
    if (share := options.get("relative_tolerance")) is not None:
        base = (
            "the smaller of p and 1 − p"
            if is_probability(report)
            else "the mean prediction"
        )
        relative = f"{100 * share:g}% of {base}"
        words = (
            f"a gap of {relative}"
            if is_automatic
            else f"{words} or {relative}, if more"
        )
    elif is_automatic:
        if report.outcome == "multiclass":
            words = "for each class, a gap of a tenth of its standard deviation"
        else:
            words += " (a tenth of the outcome's standard deviation)"
        if band := options["ratio_band"]:
            words += (
                f", unless observed over predicted is shown to lie "
                f"outside {band[0]} to {band[1]}"
            )
    rule = "is beyond chance, and its estimate exceeds that"
    if options.get("test_against") == "tolerance":
        rule = "is shown to exceed that"
    elif report.leans_on is not None:
        return f"{words}. That is for the table: the verdict counts any real error"
    return f"{words}. A segment is violated if its gap {rule}"
