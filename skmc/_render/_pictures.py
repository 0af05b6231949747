"""Draw an audit's tables. Each function returns the axes that it drew on."""

from typing import Any

import numpy as np
import pandas as pd

from skmc._render import _axes as draw
from skmc._render._verdicts import violated_first
from skmc._render._words import class_name, number

MAX_PANELS = 12
_SQUARE = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]])
_STYLES = {
    "violated": (draw.RED, "o"),
    "inconclusive": (draw.GREY, "D"),
    "within_tolerance": (draw.BLUE, "s"),
}


def segments(report: Any, n_segments: int, ax: Any) -> Any:
    """Plot the gaps of an audit's leading segments with intervals, violated first."""
    rows = violated_first(report.segments).head(n_segments).reset_index(drop=True)
    names = rows["segment"]
    if "class" in rows:
        names = names + " (" + rows["class"].map(class_name) + ")"
    ax = draw.list_axes(
        ax, list(names), rows.get("tolerance", report.tolerance), report.units
    )
    for status, (colour, marker) in _STYLES.items():
        if len(part := rows[rows["status"] == status]):
            limits = part["gap"], part["gap_low"], part["gap_high"]
            draw.intervals(
                ax,
                part.index,
                *limits,
                color=colour,
                marker=marker,
                label=status.replace("_", " "),
            )
    # A segment can be right on average and wrong at some scores.
    off = rows[(rows["status"] == "violated") & (rows["range_gap"] != rows["gap"])]
    if len(off):
        ax.plot(
            off["range_gap"],
            off.index,
            "x",
            color=draw.RED,
            label="at its worst scores",
        )
    draw.legend(ax, above=True)
    return ax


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
    ax = draw.list_axes(
        ax,
        list(rows["segment"]),
        rows.get("tolerance_before", result.before.tolerance),
        result.before.units,
    )
    for side, shift, colour, marker in (
        ("before", -0.14, draw.RED, "o"),
        ("after", 0.14, draw.BLUE, "s"),
    ):
        limits = (rows[f"{name}_{side}"] for name in ("gap", "gap_low", "gap_high"))
        draw.intervals(
            ax,
            np.arange(len(rows)) + shift,
            *limits,
            color=colour,
            marker=marker,
            label=side,
        )
    draw.legend(ax, above=True)
    return ax


def reliability(curves: pd.DataFrame, ax: Any) -> tuple[Any, list[Any]]:
    """Draw each group's reliability curve in a panel. Return ``ax`` and the panels."""
    shares = curves.groupby("group", sort=False)["share"].sum()
    shown = curves[curves["group"].isin(shares.nlargest(MAX_PANELS).index)]
    groups = shown.groupby("group", sort=False)
    ax = draw.axes(ax, max(draw.panels_height(len(groups)), 3))
    panels = draw.panels(ax, len(groups))
    # A quantile or an interval predicts a constant coverage, so x is the score.
    across = "score" if "score" in curves else "predicted"
    ends = shown.iloc[[shown[across].argmin(), shown[across].argmax()]]
    for (name, curve), panel in zip(groups, panels, strict=True):
        x = curve[across]
        panel.plot(ends[across], ends["predicted"], ":", color=draw.GREY)
        panel.plot(x, curve["observed"], "o-", markersize=3, color=draw.BLUE)
        band = panel.fill_between if len(curve) > 1 else panel.vlines
        band(x, curve["low"], curve["high"], color=draw.BLUE, alpha=0.25)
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
