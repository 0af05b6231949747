"""What a monitor has found so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skmc._inference._wealth import Finding, kept_batches
from skmc._render import _html, _monitoring
from skmc._render._result import Result
from skmc._segments import ALL_SCORES, Condition, Segment
from skmc._utils._messages import short_list
from skmc._versions import RELEASE, Versioned
from skmc.monitoring._state import State
from skmc.monitoring._warmup import FIRST_ROWS

_N_TRACED = 10


@dataclass(frozen=True, eq=False, repr=False)
class MonitorReport(Result, Versioned):
    """The result of :meth:`Monitor.report`. Print it, or write it as a page.

    Attributes
    ----------
    alarm : bool
        Whether any segment is shown to be off by more than the tolerance.
    segments : DataFrame
        One row for each segment, with alarms first and then by evidence. ``alarm`` is
        the batch that raised it, or None. ``evidence`` is a base-10 logarithm, and an
        alarm needs that of 1 / ``level``. ``direction`` says whether predictions are
        "too low" or "too high" in the range ``scores``. ``n``, ``predicted``,
        ``observed`` and ``gap`` are of those rows in the batches from ``since`` to
        ``until``. After an alarm, all are as they were when the evidence was highest.
    history : DataFrame
        The evidence of the first 10 segments, after each of at most 200 batches.
    tolerance : float
        The gap that is accepted.
    level : float
        The most that the chance of ever raising a false alarm can be.
    outcome : str
        "binary", "count" or "continuous".
    units : str
        What gaps are measured in.
    n_batches : int
        How many batches were counted.
    n_rows : int
        How many rows they held.
    columns : list of str
        The columns that define groups.
    notes : list of str
        What was left out or assumed.
    options : dict
        The options of the monitor, as plain values.
    version : str
        The version of skmc that made the report.

    Examples
    --------
    >>> from skmc import Monitor
    >>> report = Monitor().update(None, [1] * 50, [0.5] * 50).report()
    >>> report.segments[["segment", "direction", "alarm", "gap"]]
        segment direction    alarm  gap
    0  all rows   too low  batch 1  0.5
    """

    alarm: bool
    segments: pd.DataFrame
    history: pd.DataFrame
    tolerance: float
    level: float
    outcome: str
    units: str
    n_batches: int
    n_rows: int
    columns: list[str]
    notes: list[str]
    options: dict[str, Any]
    version: str

    def __repr__(self) -> str:
        return _monitoring.text(self)

    def _page(self, whole: bool) -> str:
        return _html.monitor_page(self, whole)


def make_report(state: State, options: dict[str, Any]) -> MonitorReport:
    """Build the ``MonitorReport`` of a monitor's state and parameters."""
    segments = _segment_table(state)
    notes = state.notes + [each.note for each in state.waiting]
    if state.has_weights:
        notes.append("Gaps and means are weighted.")
    sums = state.history.dispersion_sums
    if sums.any() and (dispersion := state.rules.estimand.dispersion(sums, sums)) > 2:
        notes.append(
            f"The counts may have a variance of up to mean + {dispersion:.1f} × mean². "
            "That is allowed for, so predictions that are too high take longer to show."
        )
    if state.outset is not None:
        notes.append(f"Groups are watched once there are {FIRST_ROWS} rows.")
    if new := [c.coding.name for c in state.watched if c.n_new]:
        notes.append(
            f"New categories have appeared, and are watched, in {short_list(new)}."
        )
    return MonitorReport(
        alarm=bool(segments["alarm"].notna().any()),
        segments=segments.reset_index(drop=True),
        history=_history_table(state, segments["segment"].head(_N_TRACED)),
        tolerance=state.rules.tolerance.absolute,
        level=state.level,
        outcome=state.rules.outcome,
        units=state.rules.estimand.units,
        n_batches=state.wealth.n_batches,
        n_rows=state.n_rows,
        columns=[each.coding.name for each in state.watched],
        notes=notes,
        options=options,
        version=RELEASE,
    )


def _segment_table(state: State) -> pd.DataFrame:
    """Return the table ``MonitorReport.segments``, indexed by segment number."""
    wealth, name = state.wealth, state.log.name
    found = Finding(*wealth.findings.T)
    has_alarm = wealth.alarms >= 0
    exposure = np.where(found.exposure > 0, found.exposure, np.nan)
    table = pd.DataFrame(
        {
            "segment": [_describe_segment(state, key) for key in state.keys.tolist()],
            "alarm": pd.Series(
                [name(at) if at >= 0 else None for at in wealth.alarms], dtype=object
            ),
            "evidence": np.where(has_alarm, wealth.peak, wealth.evidence) / np.log(10),
            "direction": np.where(found.direction, "too high", "too low"),
            "scores": [
                _describe_range(state.score_edges_at(int(end)), int(at))
                for at, end in zip(found.range, found.end, strict=True)
            ],
            "since": [name(int(at)) for at in found.start],
            "until": [name(int(at)) for at in found.end],
            "n": found.rows.astype(int),
            "predicted": found.predicted / exposure,
            "observed": found.observed / exposure,
            "gap": (found.observed - found.predicted) / exposure,
            "depth": (state.keys[:, ::2] >= 0).sum(axis=1),
        }
    )
    # A segment that has just the rows of a wider one differs from it only in share.
    order = np.lexsort([table["depth"], -table["evidence"].round(3), ~has_alarm])
    return table.iloc[order]


def _describe_segment(state: State, key: list[int]) -> str:
    """Describe a segment in words, given its row of ``state.keys``."""
    pairs = zip(key[::2], key[1::2], strict=True)
    bins = [(at, state.columns[at].bin_of(group)) for at, group in pairs if at >= 0]
    segment = Segment(tuple(Condition(at, start, start + 1) for at, start in bins))
    return segment.describe([each.coding for each in state.columns])


def _describe_range(edges: np.ndarray, number: int) -> str:
    """Describe a range of scores in words. Range number 0 is "all"."""
    is_range = 0 < number <= len(edges) + 1
    segment = Segment(scores=(number - 1, number) if is_range else ALL_SCORES)
    return segment.describe([], edges).partition(", scores ")[2] or "all"


def _history_table(state: State, names: pd.Series) -> pd.DataFrame:
    """Return the table ``MonitorReport.history``: log10 evidence after each batch.

    ``names`` holds the descriptions of the segments, indexed by segment number.
    """
    batches = kept_batches(state.wealth.n_batches)
    return pd.DataFrame(
        {
            "segment": names.to_numpy().repeat(len(batches)),
            "number": np.tile(batches + 1, len(names)),
            "batch": [state.log.name(at) for at in batches] * len(names),
            "evidence": state.wealth.history[names.index].astype(float).ravel()
            / np.log(10),
        }
    )
