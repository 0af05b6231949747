"""What an audit searched, left out and assumed, in words."""

import math
from collections.abc import Sequence
from typing import Any

from skmc._binning._coding import CategoryCoding
from skmc._estimands._sample import Sample
from skmc._render._words import count, number
from skmc._segments import AUTO_DEPTH, Columns
from skmc._utils._messages import Wording, short_list

REGION_COLUMN = "auditor's view"
REGIONS = ["too high", "about right", "too low"]
RANK_NOTE = (
    "The score was read as a rank: its prediction is the mean outcome of all rows with "
    "that score."
)
# How the notes start that only record a detail. The short report leaves them out.
ROUTINE_NOTES = (
    "Outcomes were read as events over exposure",
    "Each class has its own tolerance",
    "The table groups one half",
)
ABOUT_REGIONS = (
    "The table groups one half of the rows by what the auditor says of them."
)


def searched_segments(
    names: list[str], depth: int, n_segments: int, n_rows: int, by_score: bool
) -> str:
    """Describe the segments that an audit searched, as a phrase for its report."""
    ranges = (
        "as a whole and in ranges of scores" if by_score else "at all scores together"
    )
    if depth == 0:
        return f"all {count(n_rows, 'row')} as one group, {ranges}"
    joined = f" and intersections of up to {depth} of them" if depth > 1 else ""
    return (
        f"{count(n_segments, 'segment')} of {count(n_rows, 'row')}, {ranges}: "
        f"the groups of {short_list(names, 20)}{joined}"
    )


def searched_by_halves(
    family: str, names: list[str], by_score: bool, n_rows: int
) -> str:
    """Describe the learned auditors that an audit used, as a phrase for its report."""
    inputs = short_list(names, 20) + (" and the score" if by_score else "")
    return (
        f"{family} auditors of {inputs}, each "
        f"found on one half of {n_rows:,} rows and measured on the other"
    )


def left_out(sample: Sample) -> list[str]:
    """Return notes on the categories, columns and rows that were pooled or skipped."""
    subgroups, n_weightless = sample.subgroups, sample.n_weightless
    notes = [*sample.reading_notes] + [
        f"{coding.name!r} has too many categories: all but its "
        f"{len(coding.categories):,} commonest were audited as one group."
        for coding in sample.codings
        if isinstance(coding, CategoryCoding) and coding.pooled
    ]
    for reason, names in subgroups.left_out.items():
        notes.append(f"Left out, as {reason}: {short_list(names)}.")
    if subgroups.found_none:
        notes.append(
            "X gave no columns, so this is plain calibration. A wide sparse matrix is "
            "read only where subgroups names its columns."
        )
    if n_weightless:
        notes.append(
            f"{n_weightless:,} rows have a weight of zero, and count for nothing."
        )
    return notes


def skipped_intersections(
    intersections: Sequence[Columns], n_columns: int, wording: Wording
) -> list[str]:
    """Return a note on the intersections that max_depth="auto" skipped, if any."""
    for depth in range(2, AUTO_DEPTH + 1):
        n_possible = math.comb(n_columns, depth)
        n_cut = n_possible - sum(len(each) == depth for each in intersections)
        if n_cut:
            cut = f"intersections of {depth} or more columns"
            if n_cut < n_possible:
                cut = f"{n_cut:,} of {n_possible:,} pairs of columns, and all triples"
            return [
                f"{wording.auto_depth} left out {cut}, to limit the search. Set "
                f"{wording.max_depth}, or name fewer subgroups."
            ]
    return []


def count_noise(dispersion: float, are_totals: bool) -> str:
    """Return a note on how much counts were taken to vary by chance."""
    if are_totals:
        return (
            "The rows are a few large totals, which cannot show their own dispersion. "
            "Events were taken to be independent, as Poisson counts are."
        )
    return (
        "Outcomes were read as events over exposure, with a dispersion of "
        f"{dispersion:.2f}, where Poisson counts have 1."
    )


def assumptions(is_rank: bool, has_clusters: bool, tolerances: Any) -> list[str]:
    """Return notes on an audit's assumptions about ranks, clusters and classes.

    ``tolerances`` holds each output's automatic tolerance, and is empty if one was set.
    """
    notes = []
    if is_rank:
        notes.append(RANK_NOTE)
    if has_clusters:
        notes.append(
            "Rows that share an id in `groups` were not taken to be independent."
        )
    if len(tolerances) > 1:
        notes.append(
            f"Each class has its own tolerance, from {min(tolerances):.2g} to "
            f"{max(tolerances):.2g}."
        )
    return notes


def short_follow_up(n_segments: int, groups: list[str]) -> list[str]:
    """Say how many segments were followed for too short a time to be judged."""
    named = f", among them {short_list(groups)}" if groups else ""
    note = (
        f"The horizon lies past the follow-up of {count(n_segments, 'segment')}"
        f"{named}. Such segments are inconclusive; an earlier horizon can judge them."
    )
    return [note] if n_segments else []


def unknown_outcomes(n_rows: int) -> list[str]:
    """Say how segments were judged that hold rows whose outcomes cannot be known."""
    note = (
        f"{n_rows:,} rows are in groups of X whose follow-up ends before the horizon, "
        "so their risk cannot be estimated. A segment that holds some of them is "
        "tested on its other rows. If they are over 1% of it, it has no measures, and "
        "cannot be within tolerance."
    )
    return [note] if n_rows else []


def heavy_tails(unseen_gap: float, n_withheld: int) -> list[str]:
    """Return notes on how a heavy tail of y weakens an audit's tests.

    ``unseen_gap`` is how far unobserved large values could move the overall mean.
    ``n_withheld`` counts the segments that are inconclusive for that reason.
    """
    notes = []
    if unseen_gap:
        notes.append(
            "y has a heavy tail: values too rare to have been seen could move a mean "
            f"by about {number(unseen_gap)}. Tests and intervals allow for that. To "
            "audit more sharply, cap the amounts, and predict the capped ones."
        )
    if n_withheld:
        notes.append(
            f"A heavy tail leaves {count(n_withheld, 'more segment')} inconclusive: "
            "where large outcomes are rare, predictions can look too high by chance. "
            "In report.segments, the column heavy_tail marks them."
        )
    return notes


def few_independent_rows(n_rows: int, effective_n: float, n_uneven: int) -> list[str]:
    """Return a note if weights or clusters make ``n_uneven`` segments too small."""
    if not n_uneven:
        return []
    return [
        f"Allowing for any weights and clusters, the {n_rows:,} rows are worth "
        f"{effective_n:,.0f} independent ones. That leaves "
        f"{count(n_uneven, 'segment')} too small to judge, and so inconclusive."
    ]


def sampled_measures(n_rows: int) -> list[str]:
    """Return a note that the validation measures come from a subsample of rows."""
    return [
        f"Intercept, slope, Brier score, AUC and net benefit come from {n_rows:,} rows "
        "drawn at random. All else comes from all rows."
    ]


def wrongly_certain(n_rows: int) -> list[str]:
    """Return a note if some rows had an outcome whose predicted probability was 0."""
    note = (
        f"In {count(n_rows, 'row')}, the outcome was one that had been given no chance "
        "at all. Such rows sway the calibration slope."
    )
    return [note] if n_rows else []
