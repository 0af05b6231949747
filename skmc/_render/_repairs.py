"""Write the text of a fitted repair's ``summary()``, and the notes in it."""

import textwrap
from typing import Any

from skmc._binning._ranks import FLAT_RANK, REVERSED_RANK
from skmc._utils._messages import short_list

_ABOUT_EMBEDDINGS = (
    "An embedding is read through numbers that are computed from it. The residual of a "
    "row's neighbours is positive if the model was too low for the most similar rows. "
    "The trend is the residual that a linear fit to the vectors expects. The distance "
    "is to the neighbours, and the components are principal components."
)


def repair_text(history: Any) -> str:
    """Summarise a repair's history: steps kept, columns read, and largest changes."""
    columns = history.columns
    read = f"the columns {short_list(columns, 40)}" if columns else "no column of X"
    notes = [f"Corrections were allowed to read {read}.", *history.notes]
    lines = _attempts(history.attempts) + [textwrap.fill(note, 88) for note in notes]
    if history.changes:
        lines.append("Largest corrections (mean prediction before -> after):")
    lines += [
        f"  {c.group} ({c.share:.0%} of rows): {c.before:.4g} -> {c.after:.4g}"
        for c in history.changes
    ]
    return "\n".join(lines)


def intervals_text(lower: Any, upper: Any, conformal: Any) -> str:
    """Summarise the repairs of both ends of an interval, and the conformal step."""
    parts = [
        f"{name} end, the {end.start.objective.loss.quantile:g} quantile\n"
        f"{end.summary()}"
        for name, end in (("Lower", lower), ("Upper", upper))
    ]
    way = "outwards" if conformal.widening >= 0 else "inwards"
    last = f"moved each end {way} by {abs(conformal.widening):.2%} of the width"
    if conformal.widening == float("inf"):
        last = "could show no interval short of the whole range"
    return "\n\n".join(
        [*parts, f"The conformal step, on {conformal.n_rows:,} rows, {last}."]
    )


def _attempts(attempts: list[Any]) -> list[str]:
    """Return lines on each kept correction's held-out loss, or say none was kept."""
    kept = [attempt for attempt in attempts if attempt.kept]
    if not kept:
        tried = ", ".join(dict.fromkeys(attempt.name for attempt in attempts))
        return [
            "No correction lowered the held-out loss by more than chance, so "
            f"predictions pass through. Tried: {tried}."
        ]
    steps = [f"  {a.name}: {a.before:.5g} -> {a.after:.5g}" for a in kept]
    return ["Corrections kept (held-out loss before -> after):", *steps]


def reading_notes(
    left_out: list[str],
    repeats: dict[str, str],
    has_columns: bool,
    n_unscored: int,
    n_unknown: int,
) -> list[str]:
    """Return notes on the columns and rows that a repair's fit could not use.

    ``repeats`` maps a column to the argument that it repeats, such as "y".
    """
    notes = [f"Left out, as a copy of {of}: {name!r}." for name, of in repeats.items()]
    if left_out:
        notes.append(
            f"Left out as ids, free text or nested values: {short_list(left_out)}."
        )
    elif not has_columns and not repeats:
        notes.append(
            "They used the score alone. Text and images have no columns, and a wide "
            "sparse matrix is read only where `features` names its columns."
        )
    if n_unscored:
        notes.append(
            f"{n_unscored} rows were never held out by cv, or only with all of their "
            "class, so they trained the wrapped model only."
        )
    if n_unknown:
        notes.append(
            f"{n_unknown:,} rows are in groups whose follow-up ends too early. Their "
            "risk cannot be estimated, so the corrections come from the other rows."
        )
    return notes


def repair_notes(repair: Any, is_total_unmatched: bool) -> list[str]:
    """Return notes on a repair's other steps: rank maps, rounding, matching totals."""
    notes = []
    if repair.start.rank_maps:
        notes.append("The score was read as a rank, and mapped to outcomes first.")
    if any(each.outcomes[0] > each.outcomes[-1] for each in repair.start.rank_maps):
        notes.append(REVERSED_RANK)
    if any(len(each.scores) == 1 for each in repair.start.rank_maps):
        notes.append(FLAT_RANK)
    if repair.features.embeddings:
        notes.append(_ABOUT_EMBEDDINGS)
    if is_total_unmatched:
        notes.append(
            "No last factor matches the observed total: it raised the held-out loss."
        )
    if repair.start.objective.rounds:
        notes.append("Every y was a whole number, so its quantiles are rounded too.")
    if repair.total_factor != 1:
        notes.append(
            f"A last factor of {repair.total_factor:.4f} matches the observed total."
        )
    return notes


def unused_embeddings(names: list[str]) -> str:
    """Return the note that embedding columns were tried, and did not help."""
    return (
        f"Left out, as embeddings that gained no more than chance: {short_list(names)}."
    )
