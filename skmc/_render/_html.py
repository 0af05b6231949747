"""Render reports as self-contained HTML pages. The templates escape every name."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jinja2
import pandas as pd

from skmc._render import _axes, _monitoring, _pictures, _text, _verdicts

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


def report_page(report: Any, whole: bool) -> str:
    """Render an audit as HTML: a ``whole`` page, or a fragment for a notebook."""
    ranked = _verdicts.violated_first(report.segments)
    leading, rest = ranked.iloc[:_N_LISTED], ranked.iloc[_N_LISTED:]
    # The other one-column groups, so that a reader can look up any category by name.
    more = rest[rest["depth"] <= 1].sort_values("segment")
    height = _axes.list_height(min(len(leading), _N_DRAWN))
    by_class = report.segments.head(0) if report.by_class is None else report.by_class
    # Measures take passes over the rows, which a notebook should not wait for.
    measures = report.measures.head(_MAX_TABLE_ROWS) if whole else pd.DataFrame()
    return _template("report.html").render(
        whole=whole,
        title=report.title or "Multicalibration audit",
        tone=report.verdict,
        sentence=_verdicts.verdict_sentence(report),
        next_step=_verdicts.next_step(report),
        facts=_text.facts(report),
        record=_text.method_facts(report) | _provenance(report),
        notes=report.notes,
        confidence=_verdicts.confidence(report),
        picture=_svg_url(partial(_pictures.segments, report, _N_DRAWN), 7, height),
        rows=_text.segment_cells(leading, report),
        by_class=_text.segment_cells(by_class.head(_MAX_TABLE_ROWS), report),
        measures=_text.measure_cells(measures),
        more=_text.segment_cells(more.head(_MAX_TABLE_ROWS), report),
        n_unlisted=len(rest) - min(len(more), _MAX_TABLE_ROWS),
        n_folded=len(report.folded),
        curves={
            title: _reliability_url(curves) for title, curves in report._curves.items()
        },
    )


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
    record = {"Searched": comparison.after.searched} | _provenance(comparison.after)
    if changed:
        record["Options that differed before"] = _options(changed)
    draw = partial(_pictures.changes, comparison, _N_DRAWN)
    return _template("comparison.html").render(
        whole=whole,
        title=comparison.after.title or "Before and after",
        tone=comparison.after.verdict,
        sentence=_text.comparison_sentence(comparison),
        next_step=_verdicts.next_step(comparison.after),
        facts=_text.comparison_facts(comparison),
        record=record,
        notes=list(dict.fromkeys(comparison.before.notes + comparison.after.notes)),
        picture=n_drawn and _svg_url(draw, 7, _axes.list_height(n_drawn)),
        repaired=_text.change_cells(
            comparison.repaired.head(_N_LISTED), scale, "before"
        ),
        worsened=_text.change_cells(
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
