"""Reports as self-contained pages. The templates escape every name."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jinja2

from skmc._render import _axes, _pictures, _text, _words

_N_DRAWN = 10
_N_LISTED = 15
_MAX_MORE = 300


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("skmc._render")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template(name)


def _picture(draw: Callable[[Any], Any], width: float, height: float) -> str:
    """Draw without pyplot, so that no window opens, and return a data URL."""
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
    """Return a whole page, or the part of it that a notebook shows."""
    leading = report.segments.iloc[:_N_LISTED]
    rest = report.segments.iloc[_N_LISTED:]
    # The other one-column groups, so that a reader can look up any level by name.
    more = rest[rest["depth"] <= 1].sort_values("segment")
    height = _axes.list_height(min(len(leading), _N_DRAWN))
    return _template("report.html").render(
        whole=whole,
        title="Multicalibration audit",
        tone=report.verdict,
        sentence=_text.verdict_sentence(report),
        facts=_text.facts(report),
        notes=report.notes,
        tolerance=_words.number(report.tolerance),
        confidence=f"{100 * (1 - report.level):g}%",
        picture=_picture(partial(_pictures.segments, report, _N_DRAWN), 7, height),
        rows=_text.segment_cells(leading, report),
        more=_text.segment_cells(more.head(_MAX_MORE), report),
        n_unlisted=len(rest) - min(len(more), _MAX_MORE),
        n_folded=len(report.folded),
        curves={
            title: _picture(partial(_pictures.reliability, curves), 4.4, 3.6)
            for title, curves in report._curves.items()
        },
    )


def comparison_page(comparison: Any, whole: bool) -> str:
    """Return a whole page, or the part of it that a notebook shows."""
    tolerance = comparison.before.tolerance
    n_drawn = min(len(comparison.segments), _N_DRAWN)
    draw = partial(_pictures.changes, comparison, _N_DRAWN)
    return _template("comparison.html").render(
        whole=whole,
        title="Before and after",
        tone=comparison.after.verdict,
        sentence=_text.comparison_sentence(comparison),
        facts=_text.comparison_facts(comparison)
        | {"Searched": comparison.after.searched},
        notes=list(dict.fromkeys(comparison.before.notes + comparison.after.notes)),
        picture=n_drawn and _picture(draw, 7, _axes.list_height(n_drawn)),
        repaired=_text.change_cells(comparison.repaired.head(_N_LISTED), tolerance),
        worsened=_text.change_cells(comparison.worsened.head(_N_LISTED), tolerance),
    )
