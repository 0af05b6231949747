"""Put an estimate into words, tables and a picture."""

from typing import Any

import numpy as np
import pandas as pd

from skmc._render import _axes as draw
from skmc._render._text import blocks, bullets, note_lines
from skmc._render._words import number, paragraph, text_table
from skmc._utils._messages import short_list

_N_POINTS = 3
_SHARE_TO_MENTION = 0.001
_PROBABILITIES = "binary", "multiclass"
ASSUMPTION = (
    "This assumes that the outcome depends on the columns and the score as it did in "
    "the labelled rows."
)
NEXT_STEP = (
    "An estimate cannot see a change in that. When labels arrive, check them with a "
    "Monitor."
)


def column_notes(
    absent: list[str], lacks_weight: Any, lacks_exposure: Any
) -> list[str]:
    """Return notes on what the labelled rows have, and the new rows lack."""
    notes = [f"Left out, as the new rows lack them: {short_list(absent)}."] * bool(
        absent
    )
    for lacks, name in (lacks_weight, "weights"), (lacks_exposure, "exposure"):
        if lacks:
            notes.append(
                f"The new rows have no column of {name}, so each counts the same."
            )
    return notes


def time_notes(times: list[str]) -> list[str]:
    """Return a note on the columns of time in which the new rows come later."""
    if not times:
        return []
    return [f"Left out, since the new rows have later dates: {short_list(times)}."]


def unread_notes(unread: list[str]) -> list[str]:
    """Return a note on the columns that the repair could not read."""
    if not unread:
        return []
    return [f"Left out as ids, free text or nested values: {short_list(unread)}."]


def _kinds(shares: pd.Series) -> str:
    """List the largest groups that are outside, with their shares."""
    return ", ".join(f"{name} ({share:.1%})" for name, share in shares.head(4).items())


def refusal(share: float, shares: pd.Series) -> str:
    """Say why no estimate is made: most new rows are unlike the labelled ones."""
    return (
        f"{share:.0%} of the new rows are unlike any labelled row: {_kinds(shares)}. "
        "Label some such rows. If that column does not bear on the outcome, as an id "
        "does not, name the features without it."
    )


def _table(result: Any) -> pd.DataFrame:
    """Return the means with the score's, and with a name for each row."""
    table = result.means.assign(score=result.score_means).reset_index()
    table["name"] = table["group"].replace("all", "all rows")
    if "class" in table:
        table["name"] += " (class " + table["class"].astype(str) + ")"
    return table


def _leading(result: Any, n_rows: int) -> pd.DataFrame:
    """Return all rows, and then the groups whose mean score is most clearly off."""
    table = _table(result)
    width = (table["high"] - table["low"]).clip(lower=1e-300)
    table["miss"] = (table["estimate"] - table["score"]).abs() / width
    table["is_group"] = table["group"] != "all"
    table = table.sort_values(["is_group", "miss"], ascending=[True, False])
    return table.head(n_rows)


def _shown(value: float, row: Any, result: Any) -> str:
    """Format a mean with the digits that its interval warrants."""
    width = row["high"] - row["low"]
    if result.outcome in _PROBABILITIES:
        return f"{number(100 * value, min(max(100 * width, 0.01), 9))}%"
    return number(value, width)


def _mean_words(row: Any, result: Any) -> str:
    """Say a row's estimate and interval, and what the score alone would give."""
    mean, low, high, score = (
        _shown(row[name], row, result) for name in ("estimate", "low", "high", "score")
    )
    words = f"{mean} ({low} to {high})"
    return words if result._performance is None else f"{words}; the score says {score}"


def headline(result: Any) -> str:
    """Say the estimate for all new rows."""
    row = _leading(result, 1).iloc[0]
    what = f"share of class {row['class']}" if "class" in row else "mean outcome"
    return f"Estimated {what} in {row['n']:,} new rows: {_mean_words(row, result)}."


def points(result: Any) -> list[str]:
    """Name the groups whose score is clearly off, and those that are outside."""
    table = _leading(result, len(result.means))[1:]
    is_off = (table["score"] < table["low"]) | (table["score"] > table["high"])
    rows = table[is_off].head(_N_POINTS * (result._performance is not None))
    found = [f"{r['name']}: {_mean_words(r, result)}." for r in rows.to_dict("records")]
    if result.outside_share >= _SHARE_TO_MENTION:
        found.append(
            f"{result.outside_share:.1%} of the new rows are unlike any labelled row: "
            f"{_kinds(result.outside)}. The intervals allow for any outcome in them, "
            "so labelling some would narrow the intervals."
        )
    return found


def metric_cells(result: Any) -> list[dict[str, str]]:
    """Format the given score's metrics as table rows."""
    if result._performance is None:
        return []
    cells = []
    for name, row in result.metrics().dropna().iterrows():
        width = row["high"] - row["low"]
        cells.append({"metric": name} | {k: number(v, width) for k, v in row.items()})
    return cells


def metrics_title(result: Any) -> str:
    """Say what the table of metrics is about."""
    threshold = ", at a threshold of 0.5" if result.outcome == "binary" else ""
    return f"How the score does on the new rows{threshold}"


def mean_cells(result: Any, n_rows: int) -> list[dict[str, str]]:
    """Format the table of means."""
    names = "estimate", "low", "high", "score"
    return [
        {"group": row["name"], "rows": f"{row['n']:,}"}
        | {name: _shown(row[name], row, result) for name in names}
        for row in _table(result).head(n_rows).to_dict("records")
    ]


def basis(result: Any) -> str:
    """Say what the estimate rests on."""
    return (
        f"From {result.n_labelled:,} labelled rows, which are worth "
        f"{result.n_effective:,.0f} after reweighting to the new rows. Means are in "
        f"{result.units}, with {100 * (1 - result.level):g}% intervals."
    )


def estimate_text(result: Any) -> str:
    """Return an estimate as a few lines of plain text."""
    cells = metric_cells(result)
    metrics = (
        [f"{metrics_title(result)}:", text_table(cells, [*cells[0]])] if cells else []
    )
    return blocks(
        [paragraph(headline(result)), bullets(points(result))],
        metrics,
        [paragraph(basis(result)), note_lines(result.notes)],
        [paragraph(f"{ASSUMPTION} {NEXT_STEP}")],
    )


def draw_means(result: Any, n_groups: int, ax: Any) -> Any:
    """Plot the leading groups' estimates with intervals, and their mean scores."""
    table = _leading(result, n_groups).reset_index(drop=True)
    ax = draw.axes(ax, draw.list_height(len(table)))
    ends = table["estimate"], table["low"], table["high"]
    draw.intervals(
        ax, table.index, *ends, color=draw.BLUE, marker="o", label="estimate"
    )
    if result._performance is not None:
        ax.plot(table["score"], table.index, "x", color=draw.RED, label="mean score")
    ax.set_yticks(
        table.index,
        [draw.label(name) for name in table["name"]],
        fontsize=9,
        **draw.AS_TEXT,
    )
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel(f"Mean ({draw.label(result.units, 50, 2)})", **draw.AS_TEXT)
    points = table[
        ["estimate"] if result._performance is None else ["estimate", "score"]
    ]
    draw.limit_to(ax, points.to_numpy().ravel(), np.ravel(ends[1:]))
    draw.format_ticks(ax.xaxis, result.outcome in _PROBABILITIES)
    draw.legend(ax, above=True)
    return ax
