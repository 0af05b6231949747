"""A report's findings, each with its own tolerance, in the units that readers use."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from skmc._estimands._choice import ESTIMANDS
from skmc._estimands._classes import PREDICTED_CLASS
from skmc._render._words import class_name, count, mean, number, score_span


class Finding(NamedTuple):
    """A segment, or the range of its scores that is at fault, as a reader sees it.

    A number that the report did not record is NaN.
    """

    segment: str
    label: Any  # its class; None unless there are several
    scores: str  # the range, such as "0.2 to 0.4"; empty for the whole segment
    status: str
    n: float
    predicted: float
    observed: float
    gap: float
    gap_low: float
    gap_high: float
    accepted_low: float  # the most negative gap that is accepted here
    accepted_high: float

    @property
    def name(self) -> str:
        """The segment, with its class and its range of scores."""
        of_class = "" if self.label is None else f" ({class_name(self.label)})"
        return self.segment + of_class + self.at_scores

    @property
    def at_scores(self) -> str:
        """The range of scores as the end of a phrase, or ""."""
        return f" at scores {self.scores}" if self.scores else ""


def is_probability(report: Any) -> bool:
    """Tell whether a report's predictions are probabilities or proportions."""
    return ESTIMANDS[report.outcome].support == (0, 1)


def is_rate(report: Any) -> bool:
    """Tell whether a report's predictions are rates, which are read as ratios."""
    return ESTIMANDS[report.outcome].has_exposure


def are_ratios(findings: Sequence[Finding], report: Any) -> bool:
    """Tell whether findings are shown as observed over predicted, and not as gaps."""
    return is_rate(report) and all(found.predicted > 0 for found in findings)


def covers_all_scores(row: Any) -> bool:
    """Tell whether a finding covers its whole segment, and not one range of scores."""
    return abs(row["range_gap"] - row["gap"]) <= 1e-9 * abs(row["gap"])


def violated_first(segments: pd.DataFrame) -> pd.DataFrame:
    """Move the violated segments to the top of a table, keeping the order otherwise."""
    return segments.sort_values("status", key=lambda s: s != "violated", kind="stable")


def segment_row(report: Any, segment: str, label: Any = None) -> dict[str, Any] | None:
    """Return the row of a segment and class, if one of the report's tables has it."""
    for table in report.segments, report.folded, report.by_class:
        if table is not None:
            for row in table[table["segment"] == segment].to_dict("records"):
                if label is None or row.get("class") == label:
                    return row
    return None


def whole_segment(row: Any, report: Any) -> Finding:
    """Return a row of a table of segments as a finding about all of its scores."""
    predicted = row.get("predicted", math.nan)
    return Finding(
        row["segment"],
        row.get("class"),
        "",
        row["status"],
        row["n"],
        predicted,
        row.get("observed", math.nan),
        row["gap"],
        row["gap_low"],
        row["gap_high"],
        *_accepted(row, predicted, report),
    )


def worst_part(row: Any, report: Any) -> Finding:
    """Return the range of scores in which a segment is most at fault.

    That is the whole segment if it is beyond the tolerance and nearly as far off, which
    is easier to read and less flattered by the search.
    """
    whole = whole_segment(row, report)
    if "range_gap" not in row or covers_all_scores(row):
        return _never_accepted(whole)
    is_beyond = not whole.accepted_low <= whole.gap <= whole.accepted_high
    if is_beyond and whole.gap * row["range_gap"] >= 0.7 * row["range_gap"] ** 2:
        return whole
    predicted = row.get("range_predicted", math.nan)
    low, high = _accepted(row, predicted, report)
    part = whole._replace(
        scores=score_span(row["score_low"], row["score_high"]),
        n=row.get("range_n", math.nan),
        predicted=predicted,
        observed=row.get("range_observed", math.nan),
        gap=row["range_gap"],
        gap_low=math.nan,
        gap_high=math.nan,
        accepted_low=low,
        accepted_high=high,
    )
    return _never_accepted(part)


def finding_of(row: Any, report: Any) -> Finding:
    """Return the part of a segment that its status is about."""
    is_violated = row["status"] == "violated"
    return (worst_part if is_violated else whole_segment)(row, report)


def _accepted(row: Any, predicted: float, report: Any) -> tuple[float, float]:
    """Return the lowest and the highest gap that is accepted at a mean prediction.

    The band of ratios can make a violation, but a pass is not held to it.
    """
    own = row.get("tolerance", report.tolerance)
    if math.isnan(predicted):
        return -own, own
    # For a probability, shares apply to the event and to its absence alike.
    absent = 1 - predicted if is_probability(report) else math.inf
    if share := report.options.get("relative_tolerance"):
        own = max(report.tolerance, share * min(predicted, absent))
    band = report.options.get("ratio_band")
    if not band or row["status"] != "violated":
        return -own, own
    down, up = 1 - band[0], band[1] - 1
    below = min(own, down * predicted, up * absent)
    above = min(own, up * predicted, down * absent)
    return -max(below, 0), max(above, 0)


def _never_accepted(found: Finding) -> Finding:
    """Forget a tolerance that is not the one which a violation broke.

    Reports of earlier releases lack the mean prediction that it depends on.
    """
    is_inside = found.accepted_low <= found.gap <= found.accepted_high
    if found.status == "violated" and is_inside and math.isnan(found.predicted):
        return found._replace(accepted_low=math.nan, accepted_high=math.nan)
    return found


def violations(report: Any) -> list[dict[str, Any]]:
    """Return the rows of the distinct violations, with the strongest evidence first.

    A fault in the confidence of the predicted class leads, since it sums up the others.
    """
    table = report.segments
    is_own = ~table["shared"] if "shared" in table else True
    is_violated = table["status"] == "violated"
    rows = table[is_violated & is_own].to_dict("records")
    rows = rows or table[is_violated].to_dict("records")
    if report.by_class is not None:
        of_classes = report.by_class[report.by_class["status"] == "violated"]
        named = {(row["segment"], row["class"]) for row in rows}
        for row in of_classes.to_dict("records"):
            if (row["segment"], row["class"]) not in named:
                rows.append(row)
        for at, row in enumerate(rows):
            if row["class"] == PREDICTED_CLASS:
                rows.insert(0, rows.pop(at))
                break
    return rows


def leading_findings(report: Any, n_findings: int) -> list[Finding]:
    """Return the distinct violations, and then the segments with most evidence."""
    rows = violations(report)[:n_findings]
    named = {(row["segment"], row.get("class")) for row in rows}
    # The gap of a segment that cannot be judged is noise, and would set the scale.
    judged = report.segments[~report.segments["too_small"]]
    table = judged if len(judged) else report.segments
    others = violated_first(table).head(2 * n_findings).to_dict("records")
    rows += [row for row in others if (row["segment"], row.get("class")) not in named]
    return [finding_of(row, report) for row in rows[:n_findings]]


def rows_words(n: float, report: Any) -> str:
    """Count rows, or the cases of a table of totals: "2,000 rows"."""
    return count(round(n), "case" if report.options.get("trials") else "row")


def gap_words(gap: float, report: Any, sign: str = "") -> str:
    """Format a gap; between probabilities, in percentage points."""
    if is_probability(report):
        return f"{number(100 * gap, sign=sign)} points"
    return number(gap, sign=sign)


def _mean_words(value: float, gap: float, report: Any) -> str:
    """Format a mean so that ``gap`` shows in it; a probability, as a percentage."""
    scale = max(abs(gap), abs(value) / 100)
    if not is_probability(report):
        return mean(value, scale)
    # Near 100%, it is the complement that must show.
    scale = max(abs(gap), min(value, 1 - value) / 10)
    return mean(100 * value, min(100 * scale, 9.9) or 1) + "%"


def means_words(found: Finding, report: Any) -> str:
    """Say what was predicted and observed: "predicted 12.8%, observed 9.6%, in ..."."""
    if math.isnan(found.predicted):
        return f"observed minus predicted is {gap_words(found.gap, report, '+')}"
    predicted, observed = (
        _mean_words(value, found.gap, report)
        for value in (found.predicted, found.observed)
    )
    words = f"predicted {predicted}, observed {observed}"
    if is_rate(report) and found.predicted > 0:
        words += f" ({found.observed / found.predicted:,.2f} times as much)"
    return f"{words}, in {rows_words(found.n, report)}"


def finding_words(found: Finding, report: Any) -> str:
    """Name a finding, and give its numbers."""
    return f"{found.name}: {means_words(found, report)}."


def fault_words(found: Finding, report: Any) -> str:
    """Say which way a finding is off, and where: "predictions are too low for ..."."""
    is_low = found.gap > 0
    subject = ESTIMANDS[report.outcome].describe_gap(is_low)
    if found.label == PREDICTED_CLASS:
        side = "under" if is_low else "over"
        subject = f"the model is {side}confident in the predicted class"
    elif found.label is not None:
        subject = subject.replace(" are", f" of {class_name(found.label)} are", 1)
    if found.segment == "all rows":
        return subject + (found.at_scores or " overall")
    return f"{subject}{found.at_scores} for {found.segment}"
