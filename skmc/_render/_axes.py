"""Plotting helpers that all displays share. matplotlib is imported only to draw."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skmc._render._words import printable

# Users' names are text, even when they hold dollar signs.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# Colours that people with colour blindness can tell apart.
RED, BLUE, GREY, PALE = "#c0392b", "#0072b2", "#6b6b6b", "#e3eef7"
ORANGE = "#d55e00"
GROUP_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]


def axes(ax: Any, height: float = 4.5) -> Any:
    """Return ``ax``, or the axes of a new figure, without the top and right spines."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _grid(n_panels: int) -> tuple[int, int]:
    """Return the numbers of rows and columns of a grid of ``n_panels`` subplots."""
    n_across = 2 if n_panels == 4 else min(n_panels, 3)
    return -(-n_panels // n_across), n_across


def panels_height(n_panels: int) -> float:
    """Return the figure height, in inches, for a grid of ``n_panels`` subplots."""
    return 0.6 + 2.2 * _grid(n_panels)[0]


def panels(ax: Any, n_panels: int) -> list[Any]:
    """Divide ``ax`` into a grid of inset axes, and return them.

    If ``n_panels`` is 1, return ``[ax]``.
    """
    if n_panels == 1:
        return [ax]
    # Invisible ticks keep the outer axis labels clear of the panels' tick labels.
    ax.set(frame_on=False)
    ax.set_xticks([0.5], ["0"], color="none")
    ax.set_yticks([0.5], ["0.000"], color="none")
    ax.tick_params(length=0)
    n_down, n_across = _grid(n_panels)
    found: list[Any] = []
    for index in range(n_panels):
        row, column = divmod(index, n_across)
        corner = column / n_across, 1 - (row + 1) / n_down
        panel = ax.inset_axes([*corner, 0.74 / n_across, 0.7 / n_down])
        panel.tick_params(labelsize=8)
        found.append(axes(panel))
    return found


def label(text: str, width: int = 38, n_lines: int = 3) -> str:
    """Wrap text for use as a plot label, and truncate it after ``n_lines`` lines."""
    return textwrap.fill(printable(text), width, max_lines=n_lines, placeholder=" …")


def list_height(n_rows: int) -> float:
    """Return the figure height, in inches, for a plot of ``n_rows`` segments."""
    return 1.5 + 0.42 * n_rows


def list_axes(ax: Any, names: Sequence[str], units: str, as_ratios: bool) -> Any:
    """Set up axes with a row for each name, and a line where predictions are right."""
    ax = axes(ax, list_height(len(names)))
    ax.use_sticky_edges = False
    ax.axvline(int(as_ratios), color=GREY, linewidth=0.8, zorder=1)
    ax.set_yticks(range(len(names)), names, fontsize=9, **AS_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)
    measure = "Observed over predicted" if as_ratios else "Observed minus predicted"
    ax.set_xlabel(f"{measure}\n({label(units, 50, 2)})", **AS_TEXT)
    format_ticks(ax.xaxis, as_percent=False)
    return ax


def limit_to(ax: Any, points: np.ndarray, ends: np.ndarray) -> None:
    """Show all ``points`` on the x axis, and ``ends`` as far as they leave room.

    One long interval would otherwise squeeze everything else into a corner.
    """
    points, ends = (each[np.isfinite(each)] for each in (points, ends))
    low, high = points.min(), points.max()
    reach = max(high - low, np.median(abs(ends - points.mean())) if len(ends) else 0)
    low = max(ends.min(initial=low), low - reach)
    high = min(ends.max(initial=high), high + reach)
    margin = 0.05 * ((high - low) or abs(high) or 1)
    ax.set_xlim(low - margin, high + margin)


def format_ticks(axis: Any, as_percent: bool, n_ticks: int = 6) -> None:
    """Give an axis a few ticks, labelled as plain numbers or as percentages."""
    from matplotlib import ticker

    def text(value: float, position: int) -> str:
        return f"{100 * value:z.6g}%" if as_percent else f"{value:z,.6g}"

    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        steps = (1, 3) if high < 50 * n_ticks * low and n_ticks > 4 else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=n_ticks - 1))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set_major_locator(ticker.MaxNLocator(n_ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(text)


def crowds_near_zero(values: np.ndarray) -> bool:
    """Tell whether positive values would fill only a corner of a linear axis."""
    least, middle, most = np.quantile(values, [0, 0.5, 1])
    return bool(0 < least < most / 20 and middle < most / 6)


def frame_curve(
    ax: Any, points: pd.DataFrame, as_percent: bool, n_ticks: int = 6
) -> str:
    """Fit the axes to a calibration curve, and draw where true predictions lie.

    Return the column of ``points`` that goes across. Predictions that crowd near zero,
    such as those of rare events and of skewed amounts, get logarithmic axes.
    """
    style = {"color": GREY, "linestyle": ":", "label": "perfect calibration"}
    # A quantile or an interval predicts a constant coverage, so x is the score.
    if "score" in points:
        ax.axhline(points["predicted"].mean(), **style)
        if crowds_near_zero(points["score"].to_numpy()):
            ax.set_xscale("log")
            ax.set_xlim(points["score"].min() / 1.2, points["score"].max() * 1.2)
        format_ticks(ax.xaxis, False, n_ticks)
        format_ticks(ax.yaxis, True, n_ticks)
        return "score"
    predicted, observed = points["predicted"], points["observed"]
    least, most = predicted.min(), predicted.max()
    if crowds_near_zero(predicted.to_numpy()):
        ax.set(xscale="log", yscale="log")
        low = max(min(least, observed.min()), least / 5) / 1.2
        high = max(most, observed.max()) * 1.2
    else:
        low, high = min(least, observed.min()), max(most, observed.max())
        # With a single prediction, it is the band that gives the scale.
        width = np.nan_to_num((points["high"] - points["low"]).to_numpy())
        reach = max(high - low, 5 * np.median(width))
        margin = 0.06 * (reach or abs(high) or 1) * (1 if least < most else 4)
        low, high = max(low - margin, 0 if low >= 0 else -np.inf), high + margin
    high = min(high, 1.01) if as_percent else high
    ax.plot([low, high], [low, high], **style)
    ax.set(xlim=(low, high), ylim=(low, high))
    for axis in ax.xaxis, ax.yaxis:
        format_ticks(axis, as_percent, n_ticks)
    return "predicted"


def curve(
    ax: Any, points: pd.DataFrame, across: str, colour: str, name: str | None = None
) -> None:
    """Draw a calibration curve with its band. A few points are marked one by one."""
    floor = ax.get_ylim()[0] if ax.get_yscale() == "log" else -np.inf
    x = points[across].to_numpy()
    y, low, high = points[["observed", "low", "high"]].to_numpy().T.clip(floor)
    ax.plot(x, y, "o-" if len(x) <= 20 else "-", markersize=3, color=colour, label=name)
    if len(x) > 1:
        ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    else:
        ax.vlines(x, low, high, color=colour, alpha=0.5)


def intervals(ax: Any, at: Any, gap: Any, low: Any, high: Any, **style: Any) -> None:
    """Draw each gap with a horizontal error bar from low to high, at height ``at``."""
    gap, low, high = (np.asarray(each, float) for each in (gap, low, high))
    ax.errorbar(
        gap,
        np.asarray(at),
        xerr=np.array([gap - low, high - gap]).clip(0),
        linestyle="",
        markersize=5,
        **style,
    )


def legend(ax: Any, above: bool = False) -> None:
    """Add a legend, inside or above the axes, whose labels are never parsed as math."""
    place: dict[str, Any] = {}
    if above:
        place.update(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False)
    for text in ax.legend(fontsize=8, **place).get_texts():
        text.set(**AS_TEXT)


def size_axis(ax: Any, sizes: Any) -> None:
    """Label the x axis as model size, with a log scale if the sizes range widely."""
    if max(sizes) > 30 * max(min(sizes), 1):
        ax.set_xscale("log" if min(sizes) > 0 else "symlog")
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel("Size n")
