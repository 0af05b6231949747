"""Draw an audit's tables. Each function returns the axes that it drew on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skmc._render import _axes as draw
from skmc._render._comparisons import finding_on_side
from skmc._render._findings import Finding, are_ratios, leading_findings
from skmc._render._outputs import standardised_findings
from skmc._render._words import number

MAX_PANELS = 12
_SQUARE = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]])
_STYLES = {
    "violated": (draw.RED, "o"),
    "inconclusive": (draw.GREY, "D"),
    "within_tolerance": (draw.BLUE, "s"),
}


def segments(report: Any, n_segments: int, ax: Any) -> Any:
    """Plot an audit's leading findings, each against its own tolerance."""
    select = standardised_findings if report.by_output else leading_findings
    found = select(report, n_segments)
    as_ratios = are_ratios(found, report)
    names = [_label(each) for each in found]
    ax = draw.list_axes(ax, names, report.units, as_ratios)
    table = _positions(found, as_ratios)
    _tolerance_bands(ax, table, 0.8, "tolerance")
    for status, (colour, marker) in _STYLES.items():
        part = table[[each.status == status for each in found]]
        _points(ax, part, colour, marker, status.replace("_", " "))
    _limit(ax, table)
    draw.legend(ax, above=True)
    return ax


def _label(found: Finding) -> str:
    """Name a finding in at most three lines, of which its range of scores keeps one."""
    name = draw.label(found._replace(scores="").name, n_lines=2 if found.scores else 3)
    return f"{name}\n{found.at_scores.strip()}".strip()


def _positions(found: Sequence[Finding], as_ratios: bool) -> pd.DataFrame:
    """Return where each finding's gap, interval and tolerance lie on the x axis."""
    table = pd.DataFrame(found)
    gaps = table[["gap", "gap_low", "gap_high", "accepted_low", "accepted_high"]]
    return (1 + gaps.div(table["predicted"], axis=0)).clip(0) if as_ratios else gaps


def _tolerance_bands(
    ax: Any, table: pd.DataFrame, height: float, name: str | None
) -> None:
    """Draw the accepted gaps of each row of ``_positions``, at the row's index."""
    table = table.dropna(subset="accepted_low")
    low, high = table["accepted_low"].to_numpy(), table["accepted_high"].to_numpy()
    at = table.index.to_numpy()
    ax.barh(at, high - low, height, low, color=draw.PALE, label=name, zorder=0)


def _points(ax: Any, table: pd.DataFrame, colour: str, marker: str, name: str) -> None:
    """Draw the gap and interval of each row of ``_positions``, at the row's index."""
    if len(table):
        limits = table["gap"], table["gap_low"], table["gap_high"]
        draw.intervals(
            ax, table.index, *limits, color=colour, marker=marker, label=name
        )


def _limit(ax: Any, table: pd.DataFrame) -> None:
    """Fit the x axis to the gaps and tolerances of ``_positions``."""
    points = table[["gap", "accepted_low", "accepted_high"]].to_numpy()
    draw.limit_to(ax, points, table[["gap_low", "gap_high"]].to_numpy())


def changes(result: Any, n_segments: int, ax: Any) -> Any:
    """Plot the gaps of a comparison's leading segments, before and after.

    Segments that got worse come first, and are given up to half of the rows.
    """
    if result.segments.empty:
        raise ValueError(
            "Learned auditors have no segments in common. Compare with "
            "auditors='segments'."
        )
    worse = result.segments["segment"].isin(
        result.worsened["segment"].head(n_segments // 2)
    )
    rows = result.segments.iloc[
        np.argsort(~worse.to_numpy(), kind="stable")[:n_segments]
    ]
    records = rows.to_dict("records")
    old, new = (
        [finding_on_side(row, side, result) for row in records]
        for side in ("before", "after")
    )
    as_ratios = are_ratios(old + new, result.after)
    names = [draw.label(each._replace(scores="").name) for each in old]
    ax = draw.list_axes(ax, names, result.before.units, as_ratios)
    for side, found, shift, colour, marker, band in (
        ("before", old, -0.2, draw.ORANGE, "o", "tolerance"),
        ("after", new, 0.2, draw.BLUE, "s", None),
    ):
        table = _positions(found, as_ratios).set_axis(np.arange(len(found)) + shift)
        _tolerance_bands(ax, table, 0.4, band)
        is_range = np.array([bool(each.scores) for each in found])
        _points(ax, table[~is_range], colour, marker, side)
        _points(ax, table[is_range], colour, "X", f"{side}, at its worst scores")
    _limit(ax, _positions(old + new, as_ratios))
    draw.legend(ax, above=True)
    return ax


def reliability(curves: pd.DataFrame, ax: Any) -> tuple[Any, list[Any]]:
    """Draw each group's reliability curve in a panel. Return ``ax`` and the panels."""
    shares = curves.groupby("group", sort=False)["share"].sum()
    shown = curves[curves["group"].isin(shares.nlargest(MAX_PANELS).index)]
    groups = shown.groupby("group", sort=False)
    ax = draw.axes(ax, max(draw.panels_height(len(groups)), 3))
    panels = draw.panels(ax, len(groups))
    for (name, curve), panel in zip(groups, panels, strict=True):
        across = draw.frame_curve(panel, curve, as_percent=False, n_ticks=4)
        draw.curve(panel, curve, across, draw.BLUE)
        panel.set_title(draw.label(name, 26, 2), fontsize=9, **draw.AS_TEXT)
    xlabel = across.title()
    if len(groups) < len(shares):
        xlabel += f" (the {len(groups)} largest of {len(shares)} groups)"
    ax.set_xlabel(xlabel)
    ax.set_ylabel("Share covered" if "score" in curves else "Observed")
    return ax, panels


def heat_map(table: pd.DataFrame, significant: pd.DataFrame, ax: Any) -> Any:
    """Draw a table of gaps as a heat map. Significant cells are framed and starred."""
    ax = draw.axes(ax)
    gaps = table.to_numpy()
    limit = np.nanmax(np.abs(gaps), initial=1e-12)
    ax.set_facecolor("#bdbdbd")
    image = ax.imshow(gaps, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    ax.figure.colorbar(
        image,
        ax=ax,
        label="Observed minus predicted\n(framed and starred: beyond chance)",
    )
    down, across = ([draw.label(name, 28) for name in names] for names in table.axes)
    ax.set_yticks(range(len(down)), down, fontsize=9, **draw.AS_TEXT)
    ax.set_xticks(
        range(len(across)), across, fontsize=9, rotation=30, ha="right", **draw.AS_TEXT
    )
    for row, column in np.argwhere(~np.isnan(gaps)):
        gap = gaps[row, column]
        star = "*" if significant.iloc[row, column] else ""
        text = (number(gap, limit, "+") if max(gaps.shape) <= 10 else "") + star
        colour = "white" if abs(gap) > 0.6 * limit else "black"
        ax.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
        if star:
            x, y = column + 0.47 * _SQUARE[0], row + 0.47 * _SQUARE[1]
            ax.fill(x, y, fill=False, edgecolor="black", linewidth=1.5)
    return ax


def cumulative(segment: str, curve: pd.DataFrame, ax: Any) -> Any:
    """Plot a segment's cumulative residual by score, in the band expected by chance."""
    ax = draw.axes(ax)
    share, residual, band = (
        np.append(0, curve[name]) for name in ("share", "residual", "band")
    )
    ax.fill_between(share, -band, band, color=draw.PALE, label="chance")
    ax.plot(share, residual, color=draw.RED, label="observed minus predicted")
    ticks = np.unique(np.searchsorted(share[1:], np.linspace(0, 1 - 1e-9, 6)))
    ax.set_xticks(
        share[1:][ticks], [f"{score:.3g}" for score in curve["score"].iloc[ticks]]
    )
    ax.set(
        xlabel="Score, spaced by the segment's rows",
        ylabel="Running sum, per row of all rows",
    )
    ax.set_title(draw.label(segment, 60), **draw.AS_TEXT)
    draw.legend(ax)
    return ax
