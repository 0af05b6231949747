"""The page's plots of observed against predicted, and its decision curve."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skmc._render import _axes as draw
from skmc._render._findings import is_probability

_TRIMMED = 0.002
_N_BARS = 40
_N_THRESHOLDS = 30


def overall_curve(report: Any) -> pd.DataFrame | None:
    """Return the calibration curve of all rows: smooth if the report kept its rows."""
    if report._rows is not None:
        curve = _on_plotted_scale(report._rows).curve().dropna(subset="observed").copy()
        if is_probability(report):
            # Where all outcomes agree, a Wald band on the logit scale spans everything.
            is_at_end = abs(curve["observed"] - 0.5) > 0.495
            is_void = is_at_end & (curve["high"] - curve["low"] > 0.1)
            curve.loc[is_void, ["low", "high"]] = np.nan
        # A few extreme predictions would take most of the room, and show only noise.
        ends = np.quantile(report._rows.prediction, [_TRIMMED, 1 - _TRIMMED])
        first, last = np.searchsorted(curve["predicted"], ends)
        if len(curve):
            return curve.iloc[max(first - 1, 0) : last + 1]
    if report._overall_curve is not None:
        return report._overall_curve
    return report._curves.get("all rows")  # where earlier releases kept it


def _on_plotted_scale(rows: Any) -> Any:
    """Return the rows so that skewed amounts are smoothed on the log scale, as counts.

    By least squares, their few largest values would bend the curve everywhere.
    """
    is_amount = rows.kind == "continuous" and rows.y.min() >= 0
    is_skewed = is_amount and draw.crowds_near_zero(rows.prediction)
    return replace(rows, kind="count") if is_skewed else rows


def calibration(curves: dict[str, pd.DataFrame], report: Any, ax: Any) -> Any:
    """Draw one or two named calibration curves on a square, with their bands.

    A histogram of the scores of ``report`` runs along the bottom.
    """
    ax = draw.axes(ax)
    ax.set_box_aspect(1)
    every = pd.concat(curves.values())
    across = draw.frame_curve(ax, every, is_probability(report))
    colours = [draw.ORANGE, draw.BLUE][-len(curves) :]
    for (name, curve), colour in zip(curves.items(), colours, strict=True):
        draw.curve(ax, curve, across, colour, name)
    if report._rows is not None:
        _histogram(ax, report._rows)
    ax.set_xlabel(across.title())
    ax.set_ylabel("Share covered" if across == "score" else "Observed")
    draw.legend(ax)
    return ax


def _histogram(ax: Any, rows: Any) -> None:
    """Draw the distribution of the scores in a strip under the axes."""
    spaced = np.geomspace if ax.get_xscale() == "log" else np.linspace
    low, high = ax.get_xlim()
    edges = spaced(low, high, _N_BARS + 1)
    heights = np.asarray(rows.histogram(edges), float)
    ax.bar(
        edges[:-1],
        0.13 * heights / (heights.max() or 1),
        np.diff(edges),
        bottom=-0.15,
        align="edge",
        color="#a9a9a9",
        edgecolor="white",
        linewidth=0.3,
        transform=ax.get_xaxis_transform(),
        clip_on=False,
        label="histogram of predictions",
    )
    ax.spines["bottom"].set_position(("axes", -0.15))


def group_means(means: pd.DataFrame, as_percent: bool, ax: Any) -> Any:
    """Draw each group's observed mean with its interval, beside its mean prediction."""
    ax = draw.axes(ax)
    lines = np.arange(len(means))
    limits = (means[name] for name in ("observed", "low", "high"))
    draw.intervals(ax, lines, *limits, color=draw.BLUE, marker="o", label="observed")
    style = {"markersize": 11, "markeredgewidth": 2, "color": draw.ORANGE}
    ax.plot(means["predicted"], lines, "|", label="predicted", zorder=3, **style)
    names = [draw.label(name, 24, 2) for name in means["group"]]
    ax.set_yticks(lines, names, fontsize=9, **draw.AS_TEXT)
    ax.set_ylim(len(means) - 0.5, -0.5)
    points = means[["predicted", "observed"]].to_numpy()
    draw.limit_to(ax, points, means[["low", "high"]].to_numpy())
    draw.format_ticks(ax.xaxis, as_percent)
    draw.legend(ax, above=True)
    return ax


def decision_table(report: Any) -> pd.DataFrame:
    """Return the net benefit of all rows, at thresholds that span the predictions."""
    rows = report._rows.without_groups()
    top = max(np.quantile(rows.prediction, 0.99), 2 * rows.prediction.mean())
    thresholds = np.linspace(0, min(top, 0.95) or 0.5, _N_THRESHOLDS)
    return rows.net_benefit(thresholds).loc["all"].unstack()


def decision_curve(table: pd.DataFrame, ax: Any) -> Any:
    """Draw the net benefit of acting on the model, on everyone and on no one.

    This is the decision curve of Vickers and Elkin (2006).
    """
    ax = draw.axes(ax)
    at = table.index.to_numpy(float)
    ax.fill_between(at, table["low"], table["high"], color=draw.BLUE, alpha=0.2, lw=0)
    ax.plot(at, table["net_benefit"], color=draw.BLUE, label="act on the model")
    ax.plot(at, table["treat_all"], "--", color=draw.ORANGE, label="act on everyone")
    ax.axhline(0, color=draw.GREY, linestyle=":", label="act on no one")
    # Acting on everyone falls without limit, and would flatten the rest.
    top = table["net_benefit"].max() or 1
    ax.set(xlim=(0, at[-1]), ylim=(-0.25 * top, 1.1 * top))
    ax.set(xlabel="Risk at which you would act", ylabel="Net benefit")
    draw.format_ticks(ax.xaxis, as_percent=True)
    draw.legend(ax)
    return ax
