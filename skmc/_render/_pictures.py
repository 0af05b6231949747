"""Draw an audit's tables. Each function returns the axes that it drew on."""

from typing import Any

import numpy as np
import pandas as pd

from skmc._render import _axes as draw
from skmc._render._words import number

_STYLES = {
    "violated": (draw.RED, "o"),
    "inconclusive": (draw.GREY, "D"),
    "within_tolerance": (draw.BLUE, "s"),
}


def segments(report: Any, n_segments: int, ax: Any) -> Any:
    rows = report.segments.head(n_segments)
    names = rows["segment"]
    if "class" in rows:
        names = names + " (class " + rows["class"].astype(str) + ")"
    ax = draw.list_axes(ax, list(names), report.tolerance, report.units)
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
        ax, list(rows["segment"]), result.before.tolerance, result.before.units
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


def reliability(curves: pd.DataFrame, ax: Any) -> Any:
    ax = draw.axes(ax)
    shares = curves.groupby("group", sort=False)["share"].sum()
    largest = shares.nlargest(len(draw.GROUP_COLOURS)).index
    shown = curves[curves["group"].isin(largest)]
    ends = [shown["predicted"].min(), shown["predicted"].max()]
    ax.plot(ends, ends, ":", color=draw.GREY)
    groups = shown.groupby("group", sort=False)
    for (name, curve), colour, marker in zip(
        groups, draw.GROUP_COLOURS, "osD^vP", strict=False
    ):
        x = curve["predicted"]
        # The space keeps matplotlib from hiding a name that starts with "_".
        name = draw.label(name) if name[0] != "_" else " " + draw.label(name)
        ax.plot(
            x, curve["observed"], marker=marker, markersize=4, color=colour, label=name
        )
        band = ax.fill_between if len(curve) > 1 else ax.vlines
        band(
            x,
            curve["low"],
            curve["high"],
            color=colour,
            alpha=0.15 if len(curve) > 1 else 0.4,
        )
    ax.set(xlabel="Predicted", ylabel="Observed")
    if len(largest) < len(shares):
        ax.set_xlabel(f"Predicted (the {len(largest)} largest of {len(shares)} groups)")
    draw.legend(ax)
    return ax


def heat_map(table: pd.DataFrame, significant: pd.DataFrame, ax: Any) -> Any:
    ax = draw.axes(ax)
    gaps = table.to_numpy()
    limit = np.nanmax(np.abs(gaps), initial=1e-12)
    ax.set_facecolor("#bdbdbd")
    image = ax.imshow(gaps, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Observed minus predicted (* significant)")
    down, across = ([draw.label(name, 28) for name in names] for names in table.axes)
    ax.set_yticks(range(len(down)), down, fontsize=9, **draw.AS_TEXT)
    ax.set_xticks(
        range(len(across)), across, fontsize=9, rotation=30, ha="right", **draw.AS_TEXT
    )
    for row, column in np.argwhere(~np.isnan(gaps)):
        gap = gaps[row, column]
        star = "*" * bool(significant.iloc[row, column])
        text = (number(gap, limit, "+") if max(gaps.shape) <= 10 else "") + star
        colour = "white" if abs(gap) > 0.6 * limit else "black"
        ax.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
    return ax


def cumulative(segment: str, curve: pd.DataFrame, ax: Any) -> Any:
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
