"""Plotting helpers that all displays share. matplotlib is imported only to draw."""

import textwrap
from collections.abc import Sequence
from typing import Any

from skmc._render._words import printable

# Users' names are text, even when they hold dollar signs.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# Colours that people with colour blindness can tell apart.
RED, BLUE, GREY, PALE = "#c0392b", "#0072b2", "#6b6b6b", "#e3eef7"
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
    return 0.6 + 2 * _grid(n_panels)[0]


def panels(ax: Any, n_panels: int) -> list[Any]:
    """Divide ``ax`` into a grid of inset axes with shared scales, and return them.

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
        shared = dict.fromkeys(["sharex", "sharey"], found[0] if found else None)
        panel = ax.inset_axes([*corner, 0.93 / n_across, 0.78 / n_down], **shared)
        is_lowest = index + n_across >= n_panels
        panel.tick_params(labelsize=8, labelleft=not column, labelbottom=is_lowest)
        found.append(axes(panel))
    return found


def label(text: str, width: int = 38, n_lines: int = 3) -> str:
    """Wrap text for use as a plot label, and truncate it after ``n_lines`` lines."""
    return textwrap.fill(printable(text), width, max_lines=n_lines, placeholder=" …")


def list_height(n_rows: int) -> float:
    """Return the figure height, in inches, for a plot of ``n_rows`` segments."""
    return 1.5 + 0.42 * n_rows


def list_axes(ax: Any, names: Sequence[str], tolerance: Any, units: str) -> Any:
    """Set up axes with a row for each segment name, and the tolerance as a band."""
    ax = axes(ax, list_height(len(names)))
    lines = range(len(names))
    ax.use_sticky_edges = False
    ax.barh(
        lines, 2 * tolerance, 1, -tolerance, color=PALE, label="tolerance", zorder=0
    )
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    ax.set_yticks(lines, [label(name) for name in names], fontsize=9, **AS_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(f"Observed minus predicted\n({label(units, 50)})", **AS_TEXT)
    return ax


def intervals(ax: Any, at: Any, gap: Any, low: Any, high: Any, **style: Any) -> None:
    """Draw each gap with a horizontal error bar from low to high, at height ``at``."""
    ax.errorbar(
        gap,
        at,
        xerr=[(gap - low).clip(0), (high - gap).clip(0)],
        linestyle="",
        markersize=5,
        **style,
    )


def legend(ax: Any, above: bool = False) -> None:
    """Add a legend, inside or above the axes, whose labels are never parsed as math."""
    place: dict[str, Any] = {}
    if above:
        place.update(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    for text in ax.legend(fontsize=8, **place).get_texts():
        text.set(**AS_TEXT)


def size_axis(ax: Any, sizes: Any) -> None:
    """Label the x axis as model size, with a log scale if the sizes range widely."""
    if max(sizes) > 30 * max(min(sizes), 1):
        ax.set_xscale("log" if min(sizes) > 0 else "symlog")
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel("Size n")
