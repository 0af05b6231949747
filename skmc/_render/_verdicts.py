"""A report's verdict in words. Each sentence claims only what was shown."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from skmc._render._findings import (
    fault_words,
    finding_words,
    gap_words,
    is_probability,
    is_rate,
    means_words,
    rows_words,
    segment_row,
    violations,
    whole_segment,
    worst_part,
)
from skmc._render._words import class_name, count, number

_N_POINTS = 3
_N_NAMED = 5


class Statement(NamedTuple):
    """What a reader must know of an audit, in plain sentences."""

    headline: str
    points: list[str]  # the few findings, or checks, behind the headline
    next_step: str


def statement(report: Any) -> Statement:
    """Say what an audit found, and what to do about it."""
    if report.leans_on is not None:
        return _of_learned_auditor(report)
    if report.verdict == "violated":
        return _of_violation(report)
    if report.verdict == "within_tolerance":
        return _of_pass(report)
    return _of_open_question(report)


def _of_violation(report: Any) -> Statement:
    """Name the strongest violations."""
    rows = violations(report)
    found = [worst_part(row, report) for row in rows[:_N_POINTS]]
    points = [finding_words(each, report) for each in found]
    if len(rows) > _N_POINTS:
        points.append(f"And {count(len(rows) - _N_POINTS, 'more violation')}.")
    if rows[0]["depth"] == 0:
        advice = "Do not use these predictions as they are. Repair the model"
    else:
        advice = (
            "Do not rely on the predictions for these groups. Check their data, repair "
            "the model"
        )
    return Statement(
        f"Violated: {fault_words(found[0], report)}.",
        points,
        f"{advice}, and audit the result on other rows.",
    )


def _of_pass(report: Any) -> Statement:
    """Say what a pass rests on, and what it leaves out."""
    if report.checks is None:
        points = ["Checked: the mean gap of each one-column group."]
    else:
        points = [f"Checked: {_covered(report)}.", *_not_covered(report)]
    bound = ""
    if report.gap_at_most is not None:
        bound = (
            f", and the gaps checked are at most {_bound(report.gap_at_most, report)}"
        )
    return Statement(
        f"Within tolerance: no violation was found{bound}.",
        points + _real_fault(report),
        "The predictions can be taken at face value in what was checked. Audit "
        "again when the model or the population changes.",
    )


def _covered(report: Any) -> str:
    """List the kinds of checks that a pass rests on."""
    checks = report.checks.drop_duplicates("check")
    counts = checks["kind"].value_counts()
    parts = ["all rows together"]
    if n_ranges := counts.get("scores", 0):
        parts.append(
            "low, middle and high scores" if n_ranges == 3 else "low and high scores"
        )
    if n_groups := counts.get("segment", 1) - 1:
        share = f"{100 * report.options['min_share']:g}%"
        parts.append(f"the {count(n_groups, 'group')} with a share of {share} or more")
    if counts.get("small groups", 0):
        pooled = checks.loc[checks["kind"] == "small groups", "check"]
        names = _listed([name.removeprefix("the small groups of ") for name in pooled])
        parts.append(f"the smaller groups taken together (of {names})")
    each_class = "; each for every class" if "class" in checks else ""
    return "; ".join(parts) + each_class


def _not_covered(report: Any) -> list[str]:
    """List the small groups that a pass does not vouch for one by one."""
    unfollowed = _unfollowed(report)
    small = [name for name in report.small_groups if name not in unfollowed]
    reasons = {"Too small to judge": small, "Followed too briefly to judge": unfollowed}
    return [
        f"{why}: {_listed(names, '; ')}." for why, names in reasons.items() if names
    ]


def _unfollowed(report: Any) -> list[str]:
    """Return the groups whose follow-up ends too early for them to be judged.

    Groups that only hold some rows of these are named if there is no other.
    """
    table = pd.concat([report.segments, report.folded]).query("depth < 2")
    table = table[table["short_follow_up"].astype(bool)]
    causes = table[table["too_small"].astype(bool)]
    return list((causes if len(causes) else table)["segment"])


def _real_fault(report: Any) -> list[str]:
    """Name the strongest gap that is beyond chance, although it is no violation."""
    if report.p_value >= report.level:
        return []
    row = report.segments.iloc[0]
    found = worst_part(row, report)
    is_small = found.accepted_low <= found.gap <= found.accepted_high
    return [
        f"{'Some gaps within the tolerance' if is_small else 'Some gaps'} are real: "
        f"{fault_words(found, report)} ({means_words(found, report)})."
    ]


def _of_open_question(report: Any) -> Statement:
    """Say how large a gap could still be, why, and what would settle it."""
    start = "Inconclusive: no violation was found, but"
    if report.checks is None:
        return Statement(
            f"{start} not every group was shown to lie within the tolerance.",
            _real_fault(report),
            "This is not a pass. Audit again to learn how many rows would settle it.",
        )
    checks = widest_first(report.checks[~report.checks["is_shown"]])
    named, points = checks, []
    if unfollowed := _unfollowed(report):
        # That is why other checks have no bound, so it is said once, and first.
        named = checks[checks["gap_at_most"] < math.inf]
        points = [f"Follow-up ends too early to judge {_listed(unfollowed, '; ')}."]
    records = named.head(_N_POINTS - len(points)).to_dict("records")
    points += [_obstacle(check, report) for check in records]
    if len(checks) > len(records):
        points.append(
            f"A pass needs {len(report.checks):,} groups and ranges of scores to be "
            f"within the tolerance; {len(checks):,} are undecided."
        )
    if _is_unbounded(report.gap_at_most, report):
        headline = f"{start} these rows cannot bound every gap."
    else:
        largest = _bound(report.gap_at_most, report)
        if _has_one_tolerance(report) and report.gap_at_most > report.tolerance:
            largest += f", where {gap_words(report.tolerance, report)} would pass"
        else:
            largest += _where_largest(report, records)
        headline = f"{start} a gap could still be as large as {largest}."
    advice = _how_to_settle(checks, report)
    return Statement(
        headline, points + _real_fault(report), f"This is not a pass. {advice}"
    )


def _where_largest(report: Any, listed: list[dict[str, Any]]) -> str:
    """Name the check with the largest bound, unless it is among those ``listed``."""
    checks = report.checks
    name = checks["check"].iloc[checks["gap_at_most"].argmax()]
    return "" if name in [check["check"] for check in listed] else f", for {name}"


def widest_first(checks: pd.DataFrame) -> pd.DataFrame:
    """Sort checks by their upper bound over their tolerance, the largest first."""
    excess = (checks["gap_at_most"] / checks["tolerance"]).round(9)
    return checks.loc[excess.sort_values(ascending=False, kind="stable").index]


def _obstacle(check: dict[str, Any], report: Any) -> str:
    """Say why one check for a pass is still open."""
    if check["kind"] == "columns":
        return "None of the columns of X could be read, so no group was checked."
    label, rows = check.get("class"), rows_words(check["n"], report)
    name = check["check"] + ("" if label is None else f" ({class_name(label)})")
    row = segment_row(report, check["check"]) or {}
    if not math.isfinite(check["gap_at_most"]):
        why = "are too few" if row.get("too_small") else "hold too little information"
        return f"{name}: its {rows} {why} to judge."
    if row and row.get("class") == label:
        seen = means_words(whole_segment(row, report), report)
    elif check["kind"] == "small groups":
        size = f"a root mean squared gap of {gap_words(check['gap'], report)}"
        seen = f"{size if check['gap'] else 'no gap beyond chance'}, in {rows}"
    else:
        seen = f"a gap of {gap_words(check['gap'], report, '+')}, in {rows}"
    if check["gap_at_most"] <= check["tolerance"]:
        why = (
            "its tail is too heavy"
            if row.get("heavy_tail")
            else "it is near a violation"
        )
        return f"{name}: {seen}; {why}."
    bound = f"the true gap could be as large as {_bound(check['gap_at_most'], report)}"
    if not _has_one_tolerance(report):
        bound += f", where {gap_words(check['tolerance'], report)} would pass"
    return f"{name}: {seen}; {bound}."


def _how_to_settle(open_checks: pd.DataFrame, report: Any) -> str:
    """Say what would turn an inconclusive audit into a verdict."""
    if (open_checks["kind"] == "columns").any():
        return "Give columns of categories or numbers, and audit again."
    if report.rows_needed is None:
        if report.segments["short_follow_up"].any():
            return "Audit at an earlier horizon, or wait for longer follow-up."
        if not report.tolerance and not report.options["relative_tolerance"]:
            return "No rows can show a tolerance of zero. Set a wider one."
        return (
            "These rows cannot tell how many more would settle it. Set a wider "
            "tolerance, or, for amounts with a heavy tail, audit capped ones."
        )
    needed = rows_words(report.rows_needed, report)
    if report.rows_needed <= report.n_rows:
        return (
            f"A correct model would usually pass on {needed}, so you have enough. "
            "These gaps are close to the tolerance: decide whether you can accept "
            "them, or repair the model further."
        )
    advice = (
        f"Audit about {needed} in all, where a correct model has an 80% chance to pass"
    )
    is_over = (open_checks["gap_at_most"] > open_checks["tolerance"]).all()
    if is_over and not _is_unbounded(report.gap_at_most, report):
        largest = _bound(report.gap_at_most, report)
        advice += f"; or use the model only if a gap of {largest} is acceptable"
    return advice + "."


def _of_learned_auditor(report: Any) -> Statement:
    """Say what an auditor that was trained on half of the rows found in the rest."""
    if report.verdict != "violated":
        shown = "error" if report.p_value >= report.level else "gap above the tolerance"
        return Statement(
            f"Inconclusive: on held-out rows, the auditor showed no {shown}.",
            [],
            "This is not a pass: a learned auditor can only find gaps. To bound the "
            "gaps of named groups, audit their segments.",
        )
    points = []
    for side, sign in ("too high", -1), ("too low", 1):
        row = segment_row(report, f"auditor's view = {side}")
        if row and sign * row["gap"] > 0:
            found = whole_segment(row, report)
            found = found._replace(segment=f"Where it expects predictions to be {side}")
            points.append(finding_words(found, report))
    return Statement(
        "Violated: an auditor trained on half of the rows found errors in the other "
        "half.",
        [*points, f"The auditor leans on {leaning(report)}."],
        "Check the data of these columns, repair the model, and audit the result on "
        "other rows.",
    )


def leaning(report: Any) -> str:
    """List the columns that a learned auditor uses most, with their shares."""
    leading = report.leans_on[report.leans_on >= 0.05].items()
    return ", ".join(f"{k} ({v:.0%})" for k, v in leading) or "no column"


def _has_one_tolerance(report: Any) -> bool:
    """Tell whether the same gap is accepted in all of a report's checks."""
    return bool((report.checks["tolerance"] == report.tolerance).all())


def _is_unbounded(gap: float, report: Any) -> bool:
    """Tell whether an upper bound on a gap says nothing."""
    return not gap < (1 if is_probability(report) else math.inf)


def _bound(gap: float, report: Any) -> str:
    """Format an upper bound on a gap, rounded up so that it is still a bound."""
    if gap > 1e-300:
        unit = 10.0 ** min(math.floor(math.log10(gap)) - 1, 0)
        gap = math.ceil(gap / unit - 1e-9) * unit
    return gap_words(gap, report)


def _listed(names: Sequence[str], separator: str | None = None) -> str:
    """Join names as in a sentence. Of many, name the first few and count the rest.

    Groups take a ``separator``, since "and" would read as their intersection.
    """
    if len(names) > _N_NAMED + 1:
        names = [*names[:_N_NAMED], f"{len(names) - _N_NAMED:,} more"]
    if separator:
        return separator.join(names)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def scope_words(report: Any) -> str:
    """Say which rows and columns were audited, of what, and with which tolerance."""
    by = f" by {_listed(report.columns)}" if report.columns else ""
    return (
        f"Audited {rows_words(report.n_rows, report)}{by}. Units: {report.units}. "
        f"Tolerance: {short_tolerance(report)}."
    )


def short_tolerance(report: Any) -> str:
    """Say in a few words which gaps were accepted."""
    options = report.options
    if report.leans_on is not None and options.get("test_against") != "tolerance":
        return "none, since a learned auditor counts any real error"
    size = gap_words(report.tolerance, report).replace("points", "percentage points")
    words = f"a gap of {size}"
    if options.get("relative_tolerance") is not None:
        relative = _relative_tolerance(report)
        return f"{words} or {relative}, if more" if report.tolerance else relative
    if options.get("tolerance") == "auto" and report.by_class is not None:
        largest = gap_words(report.by_class["tolerance"].max(), report)
        words = f"a gap of at most {largest}, depending on the class"
    if band := options.get("ratio_band"):
        words += f", and observed/predicted from {band[0]} to {band[1]}"
    return words


def _relative_tolerance(report: Any) -> str:
    """Say of what the relative tolerance is a share."""
    base = "the mean prediction"
    if is_probability(report):
        base = "the smaller of p and 1 − p"
    return f"{100 * report.options['relative_tolerance']:g}% of {base}"


def tolerance_words(report: Any) -> str:
    """Say which gaps were accepted, why, and how that was tested."""
    options = report.options
    is_automatic = options.get("tolerance") == "auto"
    words = f"a gap of {number(report.tolerance)}"
    if options.get("relative_tolerance") is not None:
        relative = _relative_tolerance(report)
        words = (
            f"a gap of {relative}"
            if is_automatic
            else f"{words} or {relative}, if more"
        )
    elif is_automatic:
        if report.outcome == "multiclass":
            words = "for each class, a gap of its own"
        words += f". That is {_automatic_rule(report)}"
        if band := options["ratio_band"]:
            words += (
                ". A smaller gap counts too, if observed over predicted is shown to "
                f"lie outside {band[0]} to {band[1]}"
            )
    rule = "is beyond both chance and this tolerance"
    if options.get("test_against") == "tolerance":
        rule = "is shown to exceed this tolerance"
    elif report.leans_on is not None:
        return f"{words}. That is for the table: the verdict counts any real error"
    return f"{words}. A segment is violated if its gap {rule}"


def _automatic_rule(report: Any) -> str:
    """Say how the automatic tolerance was chosen."""
    rule = "a tenth of the outcome's standard deviation"
    # Earlier releases, which did not record min_share, had no other rule.
    if "min_share" not in report.options or not report.options["ratio_band"]:
        return rule
    if is_rate(report):
        return "a tenth of the mean rate"
    base = "its mean"
    if is_probability(report):
        base = "the rarer outcome's share"
    return f"{rule}, or a quarter of {base} if that is less"


def confidence(report: Any) -> str:
    """Return a report's confidence as text, such as "95%"."""
    return f"{100 * (1 - report.level):g}%"


def scale_of(report: Any) -> float:
    """Return the size of a gap that matters, used to choose the decimals to print."""
    own = report.segments.get("tolerance", pd.Series([0.0])).median()
    return own or report.tolerance or report.smallest_gap
