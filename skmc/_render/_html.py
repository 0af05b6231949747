"""Render reports as self-contained HTML pages. The templates escape every name."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jinja2
import pandas as pd

from skmc._estimands._choice import ESTIMANDS
from skmc._render import (
    _axes,
    _calibration,
    _comparisons,
    _estimates,
    _findings,
    _monitoring,
    _outputs,
    _pictures,
    _text,
    _verdicts,
)
from skmc._render._notes import RANK_NOTE, ROUTINE_NOTES

_N_DRAWN = 10
_N_LISTED = 15
_MAX_TABLE_ROWS = 300


@cache
def _template(name: str) -> jinja2.Template:
    """Load a Jinja template of this package, with autoescaping."""
    loader = jinja2.PackageLoader("skmc._render")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template(name)


def _svg_url(draw: Callable[[Any], Any], width: float, height: float) -> str:
    """Call ``draw(ax)`` on a new figure, and return it as an SVG data URL.

    pyplot is not used, so no window opens.
    """
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    svg = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "skmc"}),
        warnings.catch_warnings(),
    ):
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Matplotlib currently does not support"
        )
        draw(figure.add_subplot())
        figure.savefig(
            svg,
            format="svg",
            metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]),
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def outputs_page(report: Any, whole: bool) -> str:
    """Render an audit of several outputs: one verdict, and then each output's page."""
    said = _outputs.joined_statement(report)
    leading = _outputs.worst_first(report)[: _outputs.N_DETAILED]
    draw = partial(_pictures.segments, report, _N_DRAWN)
    return _template("outputs.html").render(
        whole=whole,
        title=report.title or "Multicalibration audit",
        tone=report.verdict,
        sentence=said.headline,
        points=said.points,
        next_step=said.next_step,
        facts={"Rows": f"{report.n_rows:,}", "Outputs": f"{len(report.by_output):,}"},
        record={"Searched": report.searched} | _provenance(report),
        notes=report.notes,
        outputs=_outputs.output_cells(report),
        picture=_svg_url(draw, 7, _axes.list_height(_N_DRAWN)),
        parts=[report_page(report.by_output[name], whole, True) for name in leading],
    )


def report_page(report: Any, whole: bool, is_part: bool = False) -> str:
    """Render an audit as HTML: a ``whole`` page, or a fragment for a notebook.

    If it ``is_part`` of another page, it has no head of its own.
    """
    found = _findings.leading_findings(report, _N_DRAWN)
    ranked = _findings.violated_first(report.segments)
    leading, rest = ranked.iloc[:_N_LISTED], ranked.iloc[_N_LISTED:]
    # The other one-column groups, so that a reader can look up any category by name.
    more = rest[rest["depth"] <= 1].sort_values("segment").head(_MAX_TABLE_ROWS)
    by_class = report.segments.head(0) if report.by_class is None else report.by_class
    # Measures take passes over the rows, which a notebook should not wait for.
    measures = report.measures.head(_MAX_TABLE_ROWS) if whole else pd.DataFrame()
    checks = _text.check_cells(report)
    draw = partial(_pictures.segments, report, _N_DRAWN)
    return _template("report.html").render(
        _top({"observed": report}, _verdicts.statement(report)),
        whole=whole and not is_part,
        title=report.title or "Multicalibration audit",
        facts=_text.key_facts(report, measures),
        record=_text.facts(report) | _text.method_facts(report) | _provenance(report),
        confidence=_verdicts.confidence(report),
        definitions=_text.DEFINITIONS,
        left_means=ESTIMANDS[report.outcome].describe_gap(False),
        as_ratios=_findings.are_ratios(found, report),
        picture=_svg_url(draw, 7, _axes.list_height(len(found))),
        findings=_text.finding_cells(found, report),
        open_checks=checks[False] if report.verdict == "inconclusive" else [],
        passed_checks=checks[True] if report.verdict == "within_tolerance" else [],
        columns=_column_urls(report) if whole else {},
        decision=whole and _decision_url(report),
        rows=_text.segment_cells(pd.concat([leading, more]), report),
        by_class=_text.segment_cells(by_class.head(_MAX_TABLE_ROWS), report),
        measures=_text.measure_cells(measures),
        n_unlisted=len(rest) - len(more),
        n_folded=len(report.folded),
        curves={
            title: _reliability_url(curves)
            for title, curves in report._curves.items()
            if title != "all rows"
        },
    )


def _top(reports: dict[str, Any], said: _verdicts.Statement) -> dict[str, Any]:
    """Return what the first screen shows: the last report's verdict, and all curves."""
    report = [*reports.values()][-1]
    notes = list(dict.fromkeys(n for each in reports.values() for n in each.notes))
    curves = {name: _calibration.overall_curve(r) for name, r in reports.items()}
    known = {name: curve for name, curve in curves.items() if curve is not None}
    draw = partial(_calibration.calibration, known, report)
    caption = f"All rows, with a {_verdicts.confidence(report)} band."
    if report.by_class is not None and report._rows is not None:
        caption += " Confidence in the predicted class, against how often it is right."
    elif report.by_class is not None:
        caption += f" Of class {report.classes[-1]}."
    if RANK_NOTE in notes:
        caption += (
            " A rank is first mapped to outcomes, so its curve lies on the diagonal."
        )
    elif report.verdict == "violated":
        caption += " The gaps of groups can cancel here."
    return {
        "tone": report.verdict,
        "sentence": said.headline,
        "points": said.points,
        "next_step": said.next_step,
        "notes": notes,
        "cautions": [note for note in notes if not note.startswith(ROUTINE_NOTES)],
        "calibration": known and _svg_url(draw, 4.4, 4.8),
        "caption": caption,
    }


def _column_urls(report: Any) -> dict[str, str]:
    """Draw the group means of each column, and return SVG data URLs by title."""
    as_percent = _findings.is_probability(report)
    return {
        title: _svg_url(
            partial(_calibration.group_means, means, as_percent),
            4.4,
            0.8 + 0.27 * len(means),
        )
        for title, means in (report._group_means or {}).items()
    }


def _decision_url(report: Any) -> str:
    """Draw the decision curve as an SVG data URL; "" if the report can have none."""
    if report._rows is None or not ESTIMANDS[report.outcome].has_net_benefit:
        return ""
    if report._rows.is_incomplete[0]:
        return ""
    table = _calibration.decision_table(report)
    return _svg_url(partial(_calibration.decision_curve, table), 5.5, 3.4)


def _reliability_url(curves: pd.DataFrame) -> str:
    """Draw a reliability curve for each group, and return an SVG data URL."""
    n_panels = min(curves["group"].nunique(), _pictures.MAX_PANELS)
    height = _axes.panels_height(n_panels)
    return _svg_url(partial(_pictures.reliability, curves), 7, height)


def _options(options: dict[str, Any]) -> str:
    """Format options as keyword arguments, such as "level=0.05, max_depth=2"."""
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def _provenance(report: Any) -> dict[str, str]:
    """Return the rows, columns, options and skmc version of a report, as text.

    The keys are titles. A reader needs these facts to repeat the audit.
    """
    record = {
        "Rows used": f"{report.n_rows:,}",
        "Columns used": ", ".join(report.columns),
        "Options": _options(report.options),
    }
    if report.version:  # a report from an old pickle has no version and no columns
        record["Columns used"] = record["Columns used"] or "none"
        record["Made with"] = f"skmc {report.version}"
    return {title: text for title, text in record.items() if text}


def comparison_page(comparison: Any, whole: bool) -> str:
    """Render a comparison as HTML: a ``whole`` page, or a fragment for a notebook."""
    scale = _verdicts.scale_of(comparison.before)
    n_drawn = min(len(comparison.segments), _N_DRAWN)
    old, new = comparison.before.options, comparison.after.options
    changed = {name: value for name, value in old.items() if value != new[name]}
    record = {
        "Tolerance": _verdicts.tolerance_words(comparison.after),
        "Searched": comparison.after.searched,
    } | _provenance(comparison.after)
    if changed:
        record["Options that differed before"] = _options(changed)
    reports = {"before": comparison.before, "after": comparison.after}
    said = _comparisons.comparison_statement(comparison)
    draw = partial(_pictures.changes, comparison, _N_DRAWN)
    return _template("comparison.html").render(
        _top(reports, said._replace(headline=f"After: {said.headline}")),
        whole=whole,
        title=comparison.after.title or "Before and after",
        facts=_comparisons.comparison_facts(comparison, whole),
        changes=_comparisons.change_points(comparison),
        record=record,
        picture=n_drawn and _svg_url(draw, 7, _axes.list_height(n_drawn)),
        repaired=_comparisons.change_cells(
            comparison.repaired.head(_N_LISTED), scale, "before"
        ),
        worsened=_comparisons.change_cells(
            comparison.worsened.head(_N_LISTED), scale, "after"
        ),
    )


def monitor_page(report: Any, whole: bool) -> str:
    """Render a monitor's report as HTML: a ``whole`` page, or a notebook's fragment."""
    return _template("monitor.html").render(
        whole=whole,
        title="Multicalibration monitor",
        tone="violated" if report.alarm else "inconclusive",
        sentence=_monitoring.sentence(report),
        next_step=_monitoring.next_step(report),
        facts=_monitoring.facts(report),
        record=_provenance(report),
        notes=report.notes,
        picture=_svg_url(partial(_monitoring.evidence, report), 7, 4.5),
        rows=_monitoring.cells(report, _N_LISTED),
    )


def estimate_page(result: Any, whole: bool) -> str:
    """Render an estimate as HTML: a ``whole`` page, or a notebook's fragment."""
    n_drawn = min(len(result.means), _N_LISTED)
    draw = partial(_estimates.draw_means, result, n_drawn)
    return _template("estimate.html").render(
        whole=whole,
        title="Estimate for new rows",
        tone="inconclusive",
        sentence=_estimates.headline(result),
        points=_estimates.points(result),
        next_step=f"{_estimates.ASSUMPTION} {_estimates.NEXT_STEP}",
        facts={"Basis": _estimates.basis(result)},
        record={
            "Columns used": ", ".join(result.columns) or "none",
            "Made with": f"skmc {result.version}",
        },
        notes=result.notes,
        picture=_svg_url(draw, 7, _axes.list_height(n_drawn)),
        metrics=_estimates.metric_cells(result),
        metrics_title=_estimates.metrics_title(result),
        rows=_estimates.mean_cells(result, _MAX_TABLE_ROWS),
    )
