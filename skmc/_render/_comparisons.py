"""Format a comparison of two audits as text, for the terminal and for its page."""

from typing import Any

import pandas as pd

from skmc._render._findings import (
    Finding,
    covers_all_scores,
    finding_of,
    gap_words,
    means_words,
    segment_row,
    worst_part,
)
from skmc._render._text import (
    blocks,
    bullets,
    key_facts,
    note_lines,
    range_words,
    without_empty_columns,
)
from skmc._render._verdicts import Statement, scope_words, statement
from skmc._render._words import count, number, paragraph

_N_POINTS = 2


def comparison_sentence(comparison: Any) -> str:
    """Say how the loss changed, and how many segments were repaired or got worse."""
    low, high = comparison.loss_change_low, comparison.loss_change_high
    if high < 0:
        moved = "fell"
    elif low > 0:
        moved = "rose"
    else:
        moved = "did not clearly change, going"
    counts = (
        f"{count(len(comparison.repaired), 'segment')} repaired, "
        f"{len(comparison.worsened):,} worse."
    )
    before, after = (report.verdict for report in (comparison.before, comparison.after))
    if before == "violated" and after != "violated" and not len(comparison.repaired):
        counts += " No violation is left, but these rows cannot prove that one shrank."
    if comparison.after.leans_on is not None:
        counts = "Learned auditors have no segments in common, so none are compared."
    return (
        f"The {comparison.loss} {moved} from {comparison.loss_before:.5g} to "
        f"{comparison.loss_after:.5g} "
        f"(change {number(comparison.loss_change, high - low, '+')}, interval "
        f"{number(low, high - low, '+')} to {number(high, high - low, '+')}). {counts}"
    )


def side_of(row: dict[str, Any], side: str, comparison: Any) -> dict[str, Any]:
    """Return a compared segment's row in the audit "before" or "after"."""
    own = {name.removesuffix(f"_{side}"): value for name, value in row.items()}
    return (
        segment_row(getattr(comparison, side), row["segment"], row.get("class")) or own
    )


def finding_on_side(row: dict[str, Any], side: str, comparison: Any) -> Finding:
    """Return what the audit "before" or "after" found in a compared segment."""
    return finding_of(side_of(row, side, comparison), getattr(comparison, side))


def change_points(comparison: Any) -> list[str]:
    """Name the segments that got worse and those that were repaired, a few of each."""
    points = []
    for title, changes, side, other in (
        ("Worse", comparison.worsened, "after", "before"),
        ("Repaired", comparison.repaired, "before", "after"),
    ):
        report = getattr(comparison, side)
        for row in changes.head(_N_POINTS).to_dict("records"):
            found = worst_part(side_of(row, side, comparison), report)
            gap = gap_words(row[f"gap_{other}"], report, "+")
            which = "a gap over all scores" if found.scores else "a gap"
            points.append(
                f"{title}: {found.name}. {side.title()}, {means_words(found, report)}; "
                f"{other}, {which} of {gap}."
            )
    return points


def comparison_statement(comparison: Any) -> Statement:
    """Say what changed, what the second audit found, and what to do."""
    after = statement(comparison.after)
    if comparison.loss_change_low > 0:
        choice = "The first predictions have the lower loss. As for the second:"
    elif comparison.loss_change_high < 0 and not len(comparison.worsened):
        choice = "Prefer the second predictions to the first."
    else:
        choice = "As for the second predictions:"
    return after._replace(next_step=f"{choice} {after.next_step}")


def comparison_facts(comparison: Any) -> dict[str, str]:
    """Return what changed, and on which rows, as {title: text}."""
    return {
        "Before": statement(comparison.before).headline,
        "Change": comparison_sentence(comparison),
    } | key_facts(comparison.after, pd.DataFrame())


def change_cells(
    changes: pd.DataFrame, scale: float, side: str
) -> list[dict[str, str]]:
    """Format the gaps and statuses of segments, before and after, as table rows.

    ``side`` is "before" or "after": the audit whose worst range of scores is shown.
    ``scale`` is a typical gap, which sets the number of decimals.
    """

    def cells(row: Any) -> dict[str, str]:
        own = {name.removesuffix(f"_{side}"): value for name, value in row.items()}
        has_range = "range_gap" in own and not covers_all_scores(own)
        return {
            "segment": row["segment"],
            "class": str(row.get("class", "")),
            "rows": f"{row['n']:,}",
            "gap before": number(row["gap_before"], scale, "+"),
            "gap after": number(row["gap_after"], scale, "+"),
            f"at worst scores {side}": range_words(own, scale) if has_range else "",
            "status before": row["status_before"].replace("_", " "),
            "status after": row["status_after"].replace("_", " "),
        }

    return without_empty_columns([cells(row) for row in changes.to_dict("records")])


def comparison_text(comparison: Any) -> str:
    """Return what changed between two audits, and the next step, as plain text."""
    said = comparison_statement(comparison)
    notes = list(dict.fromkeys(comparison.before.notes + comparison.after.notes))
    return blocks(
        [paragraph(comparison.after.title or "")],
        [
            paragraph(comparison_sentence(comparison)),
            bullets(change_points(comparison)),
        ],
        [
            paragraph(f"Before: {statement(comparison.before).headline}", "  "),
            paragraph(f"After: {said.headline}", "  "),
            bullets(said.points),
        ],
        [paragraph(scope_words(comparison.after)), note_lines(notes)],
        [paragraph(f"Next: {said.next_step}")],
    )
