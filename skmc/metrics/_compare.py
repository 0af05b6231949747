"""What a repair changed."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from skmc._files import write_text
from skmc._versions import Versioned
from skmc.losses import Loss, Tweedie
from skmc.losses._objective import Objective
from skmc.losses._proper import resolve_loss
from skmc.metrics import _words
from skmc.metrics._audit import audit_sample
from skmc.metrics._judge import VIOLATED
from skmc.metrics._pieces import Source, read_source
from skmc.metrics._report import AuditReport, as_json
from skmc.metrics._sample import Rows, Sample
from skmc.metrics._settings import Settings

if TYPE_CHECKING:
    from skmc.metrics._displays import ComparisonDisplay

_PAIR_ADVICE = "pass score_scale=('rank', 'outcome'), for before and after."
_DEFAULT_LOSS = {
    "binary": "log_loss",
    "multiclass": "log_loss",
    "count": "poisson",
    "continuous": "squared_error",
}
_LOSS_NAMES = {
    "log_loss": "log loss",
    "poisson": "Poisson deviance",
    "gamma": "Gamma deviance",
    "squared_error": "squared error",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Versioned):
    """The result of :func:`compare`.

    Attributes
    ----------
    before : AuditReport
        The audit of the first predictions.
    after : AuditReport
        The audit of the second.
    loss : str
        The name of the loss.
    loss_before : float
        The mean loss of the first predictions.
    loss_after : float
        The mean loss of the second.
    loss_change : float
        After minus before, so that negative is better.
    loss_change_low : float
        The lower end of its confidence interval.
    loss_change_high : float
        The upper end.
    segments : DataFrame
        Each segment's gap, violation and status, before and after. It is empty for
        learned auditors, which find other regions each time.
    repaired : DataFrame
        The findings that were violated, are not now, and have lost at least a quarter
        of their violation.
    worsened : DataFrame
        The findings that are violated now, and have a higher violation.

    Examples
    --------
    >>> from skmc import compare
    >>> from skmc.datasets import make_subgroup_gap
    >>> data = make_subgroup_gap(20_000, random_state=0)
    >>> result = compare(data.data, data.target, data.data["score"], data.probability)
    >>> result.repaired.loc[0, "segment"]
    'sex = female and region = north'
    """

    before: AuditReport
    after: AuditReport
    loss: str
    loss_before: float
    loss_after: float
    loss_change: float
    loss_change_low: float
    loss_change_high: float
    segments: pd.DataFrame
    repaired: pd.DataFrame
    worsened: pd.DataFrame

    def __repr__(self) -> str:
        return _words.comparison_text(self)

    def plot(self, *, n_segments: int = 10, ax: Any = None) -> "ComparisonDisplay":
        """Draw the leading segments' gaps, before and after.

        Parameters
        ----------
        n_segments : int, default=10
            How many to draw.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : ComparisonDisplay
            The picture and its numbers.
        """
        from skmc.metrics._displays import ComparisonDisplay

        return ComparisonDisplay(self, n_segments=n_segments).plot(ax=ax)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return the comparison as one page that needs no network.

        Parameters
        ----------
        path : str or path, default=None
            Also write the page to this file.

        Returns
        -------
        page : str
            The HTML.
        """
        from skmc.metrics._html import comparison_page

        return write_text(comparison_page(self, whole=True), path)

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """Return every attribute as JSON, both reports included.

        Parameters
        ----------
        path : str or path, default=None
            Also write the text to this file.

        Returns
        -------
        text : str
            The JSON.
        """
        return write_text(as_json(self), path)

    def _repr_html_(self) -> str:
        from skmc.metrics._html import comparison_page

        return comparison_page(self, whole=False)


def compare(
    X: Any,
    y: Any,
    before: Any,
    after: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    score_scale: str | tuple[str, str] = "outcome",
    loss: str | Loss = "auto",
    **options: Any,
) -> Comparison:
    """Audit two sets of predictions on the same rows, and say what changed.

    Use rows that neither model trained on.

    Parameters
    ----------
    X : frame or array-like of shape (n_samples, n_features)
        The columns that define groups.
    y : array-like of shape (n_samples,)
        The outcomes.
    before : array-like of shape (n_samples,) or (n_samples, n_classes)
        The first predictions.
    after : array-like of shape (n_samples,) or (n_samples, n_classes)
        The second predictions.
    sample_weight : array-like of shape (n_samples,) or column, default=None
        See :func:`audit`.
    groups : array-like of shape (n_samples,) or column, default=None
        See :func:`audit`.
    score_scale : str or pair of str, default="outcome"
        "outcome" or "rank", for both or for each. A rank is mapped to outcomes on
        these same rows, which flatters its loss a little.
    loss : str or Loss, default="auto"
        "auto" is the log loss for classes, the Poisson deviance for counts, and else
        the squared error.
    **options : dict
        The other options of :func:`audit`, such as ``subgroups`` and ``tolerance``.

    Returns
    -------
    comparison : Comparison
        The change in loss, both reports, and the segments that got better or worse.

    Examples
    --------
    >>> from skmc import compare
    >>> from skmc.datasets import make_subgroup_gap
    >>> data = make_subgroup_gap(20_000, random_state=0)
    >>> result = compare(data.data, data.target, data.data["score"], data.probability)
    >>> result.loss_change_high < 0
    True
    """
    scales = [score_scale] * 2 if isinstance(score_scale, str) else list(score_scale)
    if len(scales) != 2:
        raise ValueError(
            f"score_scale must be one scale or a pair; got {score_scale!r}."
        )
    settings = [Settings(score_scale=scale, **options) for scale in scales]
    sources = [
        read_source(X, y, y_pred, sample_weight, groups) for y_pred in (before, after)
    ]
    first, second = map(_prepare, ("before", "after"), settings, sources)
    if score_scale == "rank" and _are_chances(second) and not _are_chances(first):
        warnings.warn(
            "score_scale='rank' also refits `after` to these outcomes, which flatters "
            f"it. If it holds probabilities, {_PAIR_ADVICE}",
            stacklevel=2,
        )
    if first.outcome != second.outcome:
        raise ValueError(
            "before and after predict different outcomes. Give both the same shape, "
            "and set outcome=."
        )
    if first.subgroups.positions != second.subgroups.positions:
        # One of the two is a column of X, and so is no subgroup for either.
        shared = [
            sources[0].columns.names[p]
            for p in first.subgroups.positions
            if p in second.subgroups.positions
        ]
        first, second = (
            replace(each, subgroups=shared).prepare(s)
            for each, s in zip(settings, sources, strict=True)
        )
    loss = _DEFAULT_LOSS[first.outcome.kind] if loss == "auto" else loss
    losses = _loss_change(first, second, resolve_loss(loss), settings[0].level)
    old, new = map(audit_sample, sources, (first, second), settings)
    name = _LOSS_NAMES[loss] if isinstance(loss, str) else f"loss {loss!r}"
    return Comparison(old, new, name, *losses, *_segment_changes(old, new))


def _prepare(name: str, settings: Settings, source: Source) -> Sample:
    try:
        return settings.prepare(source)
    except ValueError as error:
        message = str(error).replace("y_pred", name)
        if name == "before":
            message = message.replace("pass score_scale='rank'.", _PAIR_ADVICE)
        raise ValueError(message) from None


def _are_chances(sample: Sample) -> bool:
    in_range = all(bins.lows[0] >= 0 and bins.highs[-1] <= 1 for bins in sample.scores)
    return in_range and bool(sample.outcome.classes)


def _row_losses(loss: Loss, scale: float, rows: Rows) -> np.ndarray:
    mean = rows.prediction
    for y in rows.y:
        loss._check_outcomes(y)
    if isinstance(loss, Tweedie):
        mean = np.maximum(mean, 1e-9 * scale + 1e-300)
    return Objective(loss, "identity").row_losses(rows.y, mean)


def _loss_sums(loss: Loss, scale: float, pair: tuple[Rows, Rows]) -> np.ndarray:
    rows = pair[0]
    old, new = (rows.weight * _row_losses(loss, scale, each) for each in pair)
    change, weight = new - old, rows.weight
    if rows.clusters is not None:
        change, weight = (
            np.bincount(rows.clusters, values) for values in (change, weight)
        )
    terms = old, new, change * change, change * weight, weight * weight
    return np.array([term.sum() for term in terms])


def _loss_change(
    first: Sample, second: Sample, loss: Loss, level: float
) -> tuple[float, float, float, float, float]:
    """Return both losses, and their paired difference with its interval."""
    old, new, square, cross, weight2 = first.rows.zip(second.rows).sum(
        partial(_loss_sums, loss, float(first.y_spread[0]))
    )
    total = first.total_weight
    change, freedom = (new - old) / total, total**2 / weight2 - 1
    scatter = max(square - 2 * change * cross + change**2 * weight2, 0)
    margin = np.inf
    if freedom >= 1:
        margin = (
            stdtrit(freedom, 1 - level / 2)
            * np.sqrt(scatter * (1 + 1 / freedom))
            / total
        )
    return (
        float(old / total),
        float(new / total),
        float(change),
        float(change - margin),
        float(change + margin),
    )


def _segment_changes(
    old: AuditReport, new: AuditReport
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    kept = ["gap", "gap_low", "gap_high", "violation", "status"]

    def everything(report: AuditReport) -> pd.DataFrame:
        table = pd.concat([report.segments, report.folded])[["segment", "n", *kept]]
        return table if report.leans_on is None else table.head(0)

    both = everything(old).merge(
        everything(new), on=["segment", "n"], suffixes=("_before", "_after")
    )
    was, now = (both[f"status_{side}"] == VIOLATED for side in ("before", "after"))
    rise = both["violation_after"] - both["violation_before"]
    # Slipping just below significance is no repair.
    fell = rise <= -both["violation_before"] / 4
    repaired = was & ~now & fell & both["segment"].isin(old.segments["segment"])
    worsened = (
        now
        & (rise > 1e-9 * both["violation_before"])
        & both["segment"].isin(new.segments["segment"])
    )
    worst_first = rise[worsened].sort_values(ascending=False).index
    return (
        both,
        both[repaired].reset_index(drop=True),
        both.loc[worst_first].reset_index(drop=True),
    )
