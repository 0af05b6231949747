"""Word the audit of several outputs. Each finding is in its own output's units."""

import math
from typing import Any

from skmc._render import _text
from skmc._render._findings import Finding, leading_findings
from skmc._render._verdicts import Statement, short_tolerance, statement
from skmc._render._words import count, p_value, paragraph, text_table
from skmc._utils._messages import short_list

N_DETAILED = 10
_N_POINTS = 3
_VERDICTS = "violated", "inconclusive", "within_tolerance"


def output_title(name: Any) -> str:
    """Name an output at the start of a sentence, or as a heading."""
    return f"Output {name!r}"


def worst_first(report: Any) -> list[Any]:
    """Return the outputs' names: violated ones first, and then by their evidence."""
    reports = report.by_output
    return sorted(
        reports, key=lambda n: (_VERDICTS.index(reports[n].verdict), reports[n].p_value)
    )


def joined_notes(by_output: dict[Any, Any]) -> list[str]:
    """Return the notes of all outputs. One that only some have names those."""
    owners: dict[str, list[Any]] = {}
    for name, report in by_output.items():
        for note in dict.fromkeys(report.notes):
            owners.setdefault(note, []).append(name)
    return [
        note if len(names) == len(by_output) else f"{note} (For {short_list(names)}.)"
        for note, names in owners.items()
    ]


def joined_statement(report: Any) -> Statement:
    """Say in which outputs the verdict was reached, and what was found in each."""
    names = [
        name
        for name in worst_first(report)
        if report.by_output[name].verdict == report.verdict
    ]
    said = {name: statement(report.by_output[name]) for name in names[:_N_POINTS]}
    points = [
        " ".join([f"{output_title(name)}. {own.headline}", *own.points[:1]])
        for name, own in said.items()
    ]
    if len(names) > len(said):
        points.append(f"And {count(len(names) - len(said), 'more output')}.")
    verdict = report.verdict.replace("_", " ").capitalize()
    share = f"{len(names):,} of {len(report.by_output):,} outputs"
    headline = f"{verdict}: {share} ({short_list(names)})."
    leading = report.by_output[names[0]]
    if report.verdict == "inconclusive":  # the output that needs most rows settles it
        own = (report.by_output[name] for name in names)
        leading = max(own, key=lambda each: each.rows_needed or math.inf)
    return Statement(headline, points, statement(leading).next_step)


def output_cells(report: Any) -> list[dict[str, str]]:
    """Format each output's verdict as a table row, the worst first."""
    reports = {name: report.by_output[name] for name in worst_first(report)}
    return [
        {
            "output": str(name),
            "verdict": own.verdict.replace("_", " "),
            "p-value": p_value(own.p_value),
            "tolerance": short_tolerance(own),
        }
        for name, own in reports.items()
    ]


def joined_text(report: Any, in_full: bool) -> str:
    """Return the printed report; ``in_full``, with the leading outputs' summaries."""
    said = joined_statement(report)
    scope = (
        f"Audited {count(report.n_rows, 'row')} of {len(report.by_output):,} outputs, "
        "each in its own units. The p-values allow for all of them. Each output's "
        "report is in by_output."
    )
    parts = [
        [paragraph(report.title or "")],
        [paragraph(said.headline), _text.bullets(said.points)],
        [paragraph(scope), _text.note_lines(report.notes)],
        [paragraph(f"Next: {said.next_step}")],
    ]
    if in_full:
        parts.append(
            [text_table(output_cells(report), ["output", "verdict", "p-value"])]
        )
        leading = worst_first(report)[:N_DETAILED]
        parts += [[report.by_output[name].summary()] for name in leading]
    return _text.blocks(*parts)


def standardised_findings(report: Any, n_findings: int) -> list[Finding]:
    """Return the outputs' leading findings, in standard deviations, for one axis."""
    scales = dict(zip(report.by_output, report._scales, strict=True))
    gaps = "gap", "gap_low", "gap_high", "accepted_low", "accepted_high"
    ranked = []
    for name in worst_first(report)[:n_findings]:
        own = leading_findings(report.by_output[name], n_findings)
        for rank, found in enumerate(own):
            scaled = {gap: getattr(found, gap) / scales[name] for gap in gaps}
            found = found._replace(segment=f"{name}: {found.segment}", **scaled)
            ranked.append(((found.status != "violated", rank), found))
    ranked.sort(key=lambda pair: pair[0])
    return [found for _, found in ranked[:n_findings]]
