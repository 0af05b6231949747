"""What an audit found, as data."""

import json
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skmc._files import write_text
from skmc._versions import Versioned
from skmc.metrics import _words

if TYPE_CHECKING:
    from skmc.metrics._displays import SegmentDisplay


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(Versioned):
    """The result of :func:`audit`. Print it, plot it, or write it as a page.

    An audit can show that predictions are off. It cannot show that they are fair.

    Attributes
    ----------
    violation : float
        The estimate of γ in the units of y: the largest sum of residuals over a
        segment and a range of scores, divided by the weight of all rows.
    lower_bound : float
        A confidence bound on γ from below.
    upper_bound : float or None
        A confidence bound on γ from above; None for learned auditors.
    p_value : float
        For "perfectly multicalibrated", adjusted for all that was searched.
    verdict : {"violated", "within_tolerance", "inconclusive"}
        "violated" if any segment is. "within_tolerance" if none is, and every
        one-column group is within the tolerance.
    segments : DataFrame
        One row for each finding, strongest evidence first. ``gap`` is observed
        minus predicted, with the interval ``gap_low`` to ``gap_high``. Scores from
        ``score_low`` to ``score_high`` are most at fault, by ``range_gap``.
    folded : DataFrame
        The segments that only repeat a finding, which ``same_as`` names.
    tolerance : float
        The gap that was accepted. With several classes, the largest of theirs.
    level : float
        The chance of a false alarm that was accepted.
    outcome : str
        The noise model: "binary", "multiclass", "count" or "continuous".
    classes : list
        The classes that were audited; empty if y has none.
    units : str
        What gaps are measured in.
    searched : str
        What was searched, in words.
    notes : list of str
        What was left out, and what was assumed.
    n_rows : int
        The number of rows with weight.
    n_segments : int
        The number of segments, folded ones included.
    n_unjudged : int
        How many of them are inconclusive.
    smallest_gap : float
        The smallest gap that any segment would have shown 80% of the time. The
        column ``detectable_gap`` has each segment's own.
    expected_calibration_error : float
        The mean absolute gap over at most 15 ranges of the score, for all rows.
        Noise alone keeps it above zero.
    leans_on : Series or None
        For learned auditors: each column's share in the auditor's values.

    Examples
    --------
    >>> from skmc import audit
    >>> from skmc.datasets import make_subgroup_gap
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> report = audit(X, y, X["score"])
    >>> report.verdict
    'violated'
    >>> report.segments.loc[0, "segment"]
    'sex = female and region = north'
    """

    violation: float
    lower_bound: float
    upper_bound: float | None
    p_value: float
    verdict: str
    segments: pd.DataFrame
    folded: pd.DataFrame
    tolerance: float
    level: float
    outcome: str
    classes: list[Any]
    units: str
    searched: str
    notes: list[str]
    n_rows: int
    n_segments: int
    n_unjudged: int
    smallest_gap: float
    expected_calibration_error: float
    leans_on: pd.Series | None = None
    # Reliability curves for the page: one frame for each of a few columns.
    _curves: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        return _words.report_text(self)

    def plot(self, *, n_segments: int = 10, ax: Any = None) -> "SegmentDisplay":
        """Draw the leading segments with their intervals.

        Parameters
        ----------
        n_segments : int, default=10
            How many to draw.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : SegmentDisplay
            The picture and its numbers.
        """
        from skmc.metrics._displays import SegmentDisplay

        return SegmentDisplay(self, n_segments=n_segments).plot(ax=ax)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return the report as one page that needs no network.

        Parameters
        ----------
        path : str or path, default=None
            Also write the page to this file.

        Returns
        -------
        page : str
            The HTML.
        """
        from skmc.metrics._html import report_page

        return write_text(report_page(self, whole=True), path)

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """Return every attribute as JSON, with tables as lists of rows.

        Parameters
        ----------
        path : str or path, default=None
            Also write the text to this file.

        Returns
        -------
        text : str
            The JSON. A number that is not finite is null.
        """
        return write_text(as_json(self), path)

    def _repr_html_(self) -> str:
        from skmc.metrics._html import report_page

        return report_page(self, whole=False)


def as_json(result: Any) -> str:
    """Write the public fields of a report or a comparison."""
    return json.dumps(_jsonable(result), indent=1, allow_nan=False)


def _jsonable(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        value = {
            f.name: getattr(value, f.name) for f in fields(value) if f.name[0] != "_"
        }
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict | pd.Series):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
