"""Small helpers that every picture shares. matplotlib loads only when one is drawn."""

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
    """Return ``ax``, or the axes of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(text: str, width: int = 38) -> str:
    """Wrap a name to at most three lines."""
    return textwrap.fill(printable(text), width, max_lines=3, placeholder=" …")


def list_height(n_rows: int) -> float:
    return 1.5 + 0.42 * n_rows


def list_axes(ax: Any, names: Sequence[str], tolerance: float, units: str) -> Any:
    """Set up axes with a line for each segment, and the tolerance as a band."""
    ax = axes(ax, list_height(len(names)))
    ax.axvspan(-tolerance, tolerance, color=PALE, label="tolerance", zorder=0)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    ax.set_yticks(
        range(len(names)), [label(name) for name in names], fontsize=9, **AS_TEXT
    )
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(f"Observed minus predicted\n({label(units, 50)})", **AS_TEXT)
    return ax


def intervals(ax: Any, at: Any, gap: Any, low: Any, high: Any, **style: Any) -> None:
    ax.errorbar(
        gap,
        at,
        xerr=[(gap - low).clip(0), (high - gap).clip(0)],
        linestyle="",
        markersize=5,
        **style,
    )


def legend(ax: Any, above: bool = False) -> None:
    place = (
        {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3, "frameon": False}
        if above
        else {}
    )
    for text in ax.legend(fontsize=8, **place).get_texts():
        text.set(**AS_TEXT)


def size_axis(ax: Any, sizes: Any) -> None:
    """Label the axis of sizes, and make it logarithmic if they span much."""
    if max(sizes) > 30 * max(min(sizes), 1):
        ax.set_xscale("log" if min(sizes) > 0 else "symlog")
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel("Size n")
