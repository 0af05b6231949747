"""Reports as self-contained pages. The templates escape every name."""

import base64
import functools
import io
import warnings
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from skmc.metrics import _drawing, _words
from skmc.metrics._compare import Comparison
from skmc.metrics._displays import ComparisonDisplay, SegmentDisplay
from skmc.metrics._group_displays import ReliabilityDisplay
from skmc.metrics._report import AuditReport

_N_DRAWN = 10
_N_LISTED = 15
_MAX_MORE = 300


@functools.cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("skmc.metrics")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template(name)


def _picture(display: Any, width: float, height: float) -> str:
    """Draw without pyplot, so that no window opens, and return a data URL."""
    figure, svg = Figure(figsize=(width, height), layout="constrained"), io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "skmc"}),
        warnings.catch_warnings(),
    ):
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Matplotlib currently does not support"
        )
        display.plot(ax=figure.add_subplot())
        figure.savefig(
            svg,
            format="svg",
            metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]),
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def report_page(report: AuditReport, whole: bool) -> str:
    """Return a whole page, or the part of it that a notebook shows."""
    leading, rest = report.segments.iloc[:_N_LISTED], report.segments.iloc[_N_LISTED:]
    # The other one-column groups, so that a reader can look up any level by name.
    more = rest[rest["depth"] <= 1].sort_values("segment")
    height = _drawing.list_height(min(len(leading), _N_DRAWN))
    return _template("report.html").render(
        whole=whole,
        title="Multicalibration audit",
        tone=report.verdict,
        sentence=_words.verdict_sentence(report),
        facts=_words.facts(report),
        notes=report.notes,
        tolerance=_words.number(report.tolerance),
        confidence=f"{100 * (1 - report.level):g}%",
        picture=_picture(SegmentDisplay(report, n_segments=_N_DRAWN), 7, height),
        rows=_words.segment_cells(leading, report),
        more=_words.segment_cells(more.head(_MAX_MORE), report),
        n_unlisted=len(rest) - min(len(more), _MAX_MORE),
        n_folded=len(report.folded),
        curves={
            title: _picture(ReliabilityDisplay(curves), 4.4, 3.6)
            for title, curves in report._curves.items()
        },
    )


def comparison_page(comparison: Comparison, whole: bool) -> str:
    """Return a whole page, or the part of it that a notebook shows."""
    tolerance, n_drawn = (
        comparison.before.tolerance,
        min(len(comparison.segments), _N_DRAWN),
    )
    display = ComparisonDisplay(comparison, n_segments=_N_DRAWN)
    return _template("comparison.html").render(
        whole=whole,
        title="Before and after",
        tone=comparison.after.verdict,
        sentence=_words.comparison_sentence(comparison),
        facts=_words.comparison_facts(comparison)
        | {"Searched": comparison.after.searched},
        notes=list(dict.fromkeys(comparison.before.notes + comparison.after.notes)),
        picture=n_drawn and _picture(display, 7, _drawing.list_height(n_drawn)),
        repaired=_words.change_cells(comparison.repaired.head(_N_LISTED), tolerance),
        worsened=_words.change_cells(comparison.worsened.head(_N_LISTED), tolerance),
    )
