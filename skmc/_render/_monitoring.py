"""Render a monitor's report as text, as table cells and as a plot."""

import math
from typing import Any

from skmc._render import _axes
from skmc._render._words import count, mean, number, paragraph, text_table

_N_PRINTED = 5
_PRINTED = "segment", "alarm", "scores", "since", "predicted", "observed"


def sentence(report: Any) -> str:
    """Say whether the monitor has raised an alarm, and for which segment first."""
    if not report.alarm:
        return (
            f"No alarm after {_batch_count(report)}: no segment is shown to be off by "
            "more than the tolerance."
        )
    first = report.segments.iloc[0]
    n_others = int(report.segments["alarm"].notna().sum()) - 1
    others = ""
    if n_others:
        others = f" Also off: {count(n_others, 'segment')}, which may overlap it."
    return (
        f"Alarm at {first['alarm']}: predictions are {first['direction']} for "
        f"{_segment_and_scores(first)}, by about {number(abs(first['gap']))}. "
        f"The gap probably began at {first['since']}.{others}"
    )


def next_step(report: Any) -> str:
    """Return advice on what to do, with or without an alarm."""
    if not report.alarm:
        return "Go on adding batches. A quiet monitor does not prove that all is well."
    return (
        "Check this group's data, and that its columns are known before the outcome. "
        "Then repair the model, and start a new monitor."
    )


def _batch_count(report: Any) -> str:
    """Format the number of batches, such as "1 batch" or "3 batches"."""
    return f"{report.n_batches:,} batch{'' if report.n_batches == 1 else 'es'}"


def _segment_and_scores(row: Any) -> str:
    """Name a row's segment, with its range of scores unless that is all scores."""
    if row["scores"] == "all":
        return row["segment"]
    return f"{row['segment']}, at scores {row['scores']}"


def _alarm_threshold(report: Any) -> float:
    """Return the evidence at which an alarm is raised: log₁₀(1 / level)."""
    return -math.log10(report.level)


def _nearest_alarm_fact(report: Any) -> dict[str, str]:
    """Describe the segment that is nearest to an alarm, as {title: text}.

    The result is empty if an alarm has been raised, or if no segment has rows.
    """
    if report.alarm or not (rows := cells(report, 1)):
        return {}
    row = rows[0]
    return {
        "Nearest to an alarm": f"{_segment_and_scores(row)}, since {row['since']}, "
        f"with {row['predicted']} predicted and {row['observed']} observed. Chance may "
        f"explain that. Its evidence is {row['evidence']}, and an alarm is raised when "
        f"that rises to {_alarm_threshold(report):.1f}"
    }


def facts(report: Any) -> dict[str, str]:
    """Return the tolerance, units, coverage and false-alarm rate as {title: text}."""
    absolute, relative = report.tolerance, report.options["relative_tolerance"]
    accepted = []
    if absolute > 0 or not relative:
        accepted.append(f"a gap of {absolute:.2g}")
    if relative:
        accepted.append(f"{100 * relative:g}% of the prediction")
    tolerance = ", or if it is more, ".join(accepted)
    bounds = report.options["bounds"]
    has_ratios = not bounds or bounds[0] >= 0
    if report.options["tolerance"] == "auto" and relative is None and has_ratios:
        tolerance += ", or less where that would be a ratio outside 0.8 to 1.25"
    watched = (
        f"{count(len(report.segments), 'segment')} of "
        f"{count(report.n_rows, 'row')} in {_batch_count(report)}"
    )
    if report.columns:
        watched += f": the groups of {', '.join(map(repr, report.columns))}"
    return _nearest_alarm_fact(report) | {
        "Tolerance": tolerance,
        "Units": report.units,
        "Watched": watched,
        "Chance of any false alarm": f"at most {100 * report.level:g}%, for all time",
    }


def cells(report: Any, n_rows: int) -> list[dict[str, str]]:
    """Format the first ``n_rows`` non-empty segments, each as {column title: text}."""
    return [
        {
            "segment": row.segment,
            "alarm": row.alarm or "none",
            "evidence": f"{row.evidence:.1f}",
            "scores": row.scores,
            "since": row.since,
            "until": row.until,
            "rows": f"{row.n:,}",
            "predicted": mean(row.predicted, abs(row.gap)),
            "observed": mean(row.observed, abs(row.gap)),
            "gap": number(row.gap, sign="+"),
        }
        for row in report.segments[report.segments["n"] > 0].head(n_rows).itertuples()
    ]


def text(report: Any) -> str:
    """Return a monitor's whole report as plain text."""
    parts = [paragraph(f"{sentence(report)} {next_step(report)}")]
    if report.alarm:
        n_alarms = int(report.segments["alarm"].notna().sum())
        parts.append(text_table(cells(report, min(n_alarms, _N_PRINTED)), _PRINTED))
    lines = [f"{name}: {fact}" for name, fact in facts(report).items()] + report.notes
    return "\n\n".join([*parts, "\n".join(paragraph(line, "  ") for line in lines)])


def evidence(report: Any, ax: Any = None) -> Any:
    """Plot the leading segments' evidence by batch, with the threshold for an alarm."""
    from matplotlib.ticker import MaxNLocator

    ax, history = _axes.axes(ax), report.history
    lines = history.groupby("segment", sort=False)
    for (name, line), colour in zip(lines, _axes.GROUP_COLOURS, strict=False):
        ax.plot(
            line["number"],
            line["evidence"],
            color=colour,
            marker="." if len(line) < 30 else "",
            label=" " + _axes.label(name, 48),  # a leading _ would hide it
        )
    ax.axhline(_alarm_threshold(report), color=_axes.RED, ls="--", lw=1, label="alarm")
    if history["evidence"].max() > 20:
        ax.set_yscale("symlog", linthresh=10)
        ax.yaxis.set_major_formatter("{x:g}")
    names = history.drop_duplicates("number")
    places = MaxNLocator(5, integer=True).tick_values(0, max(len(names) - 1, 1))
    ticks = names.iloc[[int(at) for at in places if 0 <= at < len(names)]]
    labels = [_axes.label(each, 14, 2) for each in ticks["batch"]]
    ax.set_xticks(ticks["number"], labels, fontsize=9, **_axes.AS_TEXT)
    ax.set_ylabel("Evidence (log₁₀)")
    _axes.legend(ax)
    return ax
