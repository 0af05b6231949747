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
    """Say how the loss and the AUC changed, and how many segments did."""
    counts = (
        f"{count(len(comparison.repaired), 'segment')} repaired, "
        f"{len(comparison.worsened):,} worse."
    )
    before, after = (report.verdict for report in (comparison.before, comparison.after))
    if before == "violated" and after != "violated" and not len(comparison.repaired):
        counts += " No violation is left, but these rows cannot prove that one shrank."
    if comparison.after.leans_on is not None:
        counts = "Learned auditors have no segments in common, so none are compared."
    changes = [_change_words(comparison, "loss", comparison.loss, ".5g")]
    if comparison.auc_change is not None:
        changes.append(_change_words(comparison, "auc", "AUC", ".4f"))
    return " ".join([*changes, counts])


def _change_words(comparison: Any, field: str, name: str, style: str) -> str:
    """Say how the measure whose fields start with ``field`` moved, with an interval."""
    before, after, change, low, high = (
        getattr(comparison, f"{field}_{end}")
        for end in ("before", "after", "change", "change_low", "change_high")
    )
    if high < 0:
        moved = "fell"
    elif low > 0:
        moved = "rose"
    else:
        moved = "did not clearly change, going"
    words = f"The {name} {moved} from {before:{style}} to {after:{style}}"
    if not high > low:
        return f"{words}."
    change, low, high = (number(each, high - low, "+") for each in (change, low, high))
    return f"{words} (change {change}, interval {low} to {high})."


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
        choice = "The first predictions have the lower loss. If you use the second:"
    elif comparison.loss_change_high < 0 and not len(comparison.worsened):
        choice = "Prefer the second predictions to the first."
    else:
        choice = "If you use the second predictions:"
    return after._replace(next_step=f"{choice} {after.next_step}")


def comparison_facts(comparison: Any, with_measures: bool) -> dict[str, str]:
    """Return what changed, and on which rows, as {title: text}."""
    reports = comparison.before, comparison.after
    old, new = (
        each._rows.without_groups().measures()
        if with_measures and each._rows is not None
        else pd.DataFrame()
        for each in reports
    )
    found = {
        "Before": statement(comparison.before).headline,
        "Change": comparison_sentence(comparison),
    }
    if "ici" in old and "ici" in new:
        first, second = old["ici"].iloc[0], new["ici"].iloc[0]
        if first + second > 0:
            sizes = (gap_words(each, comparison.after) for each in (first, second))
            found["Calibration index"] = "{} before, and {} after".format(*sizes)
    return found | key_facts(comparison.after, new.filter(["n", "events", "exposure"]))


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
