"""``compare``, its result and its display, each of which can make the next."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from skmc._dataset._dataset import Dataset
from skmc._render import _comparisons, _html, _pictures
from skmc._render._result import Result
from skmc._utils._messages import Wording
from skmc._utils._options import check_integer
from skmc._versions import Versioned
from skmc.losses import Loss
from skmc.metrics._audit import AuditReport, run_audit
from skmc.metrics._changes import (
    AUC_FIELDS,
    RANK_BEFORE,
    auc_fields,
    loss_change,
    no_segment_changes,
    prepare_pair,
    segment_changes,
    with_same_inferred_groups,
)
from skmc.metrics._estimators import Display, predictions_of
from skmc.metrics._examination import examine
from skmc.metrics._settings import Settings

_WORDINGS = (
    Wording(
        y_pred="before",
        use_logit="pass score_scale=('logit', 'outcome'), or 'logit' for both scores",
        drop_logit="put 'outcome' first in the pair score_scale",
        use_rank=RANK_BEFORE,
    ),
    Wording(
        y_pred="after",
        use_logit="pass score_scale=('outcome', 'logit'), or 'logit' for both scores",
        drop_logit="pass a pair, such as score_scale=('logit', 'outcome')",
    ),
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result, Versioned):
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
        Each segment's gap, violation, status and miscalibrated range, before and after;
        with several classes, those of its most doubtful ``class``. It is empty for
        learned auditors, which find other regions each time.
    repaired : DataFrame
        The findings that were violated and are not now, class by class. A paired test,
        adjusted for the search, shows that their violation has shrunk.
    worsened : DataFrame
        The findings that are violated now, and that have grown by the same test.
    auc_before : float or None
        The AUC of the first predictions. This and the next four are None unless the
        outcome is one event, and some rows have it and some do not.
    auc_after : float or None
        The AUC of the second.
    auc_change : float or None
        After minus before, so that positive is better.
    auc_change_low : float or None
        The lower end of its paired confidence interval, by DeLong's method.
    auc_change_high : float or None
        The upper end.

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
    auc_before: float | None = None
    auc_after: float | None = None
    auc_change: float | None = None
    auc_change_low: float | None = None
    auc_change_high: float | None = None

    def _upgrade_from_2(self) -> None:
        vars(self).update(dict.fromkeys(AUC_FIELDS))

    def __repr__(self) -> str:
        return _comparisons.comparison_text(self)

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
        return ComparisonDisplay(self, n_segments=n_segments).plot(ax=ax)

    def _page(self, whole: bool) -> str:
        return _html.comparison_page(self, whole)


def compare(
    X: Any,
    y: Any,
    before: Any,
    after: Any,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    trials: Any = None,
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
    exposure : array-like of shape (n_samples,) or column, default=None
        See :func:`audit`.
    trials : array-like of shape (n_samples,) or column, default=None
        For a table of totals: the number of cases in each row, of which y counts the
        events. The report equals that of the cases, each in a row of its own.
    groups : array-like of shape (n_samples,) or column, default=None
        See :func:`audit`.
    score_scale : str or pair of str, default="outcome"
        "outcome", "logit" or "rank", for both or for each. A rank is mapped to
        outcomes on these same rows, which flatters its loss a little.
    loss : str or Loss, default="auto"
        "auto" is the log loss for classes, the Poisson deviance for counts, the Brier
        score with ``horizon``, the pinball loss with ``quantile``, the interval score
        with ``coverage``, and else the squared error.
    **options : dict
        The other options of :func:`audit`, such as ``subgroups`` and ``horizon``.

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
    datasets = [
        each.read(
            X,
            y,
            y_pred,
            sample_weight,
            groups,
            wording,
            exposure=exposure,
            trials=trials,
        )
        for each, y_pred, wording in zip(
            settings, (before, after), _WORDINGS, strict=True
        )
    ]
    return run_comparison(datasets, settings, loss, both_ranked=score_scale == "rank")


def run_comparison(
    datasets: list[Dataset],
    settings: list[Settings],
    loss: str | Loss = "auto",
    both_ranked: bool = False,
) -> Comparison:
    """Compare two datasets that differ only in their predictions."""
    level = settings[0].level
    datasets = with_same_inferred_groups(datasets)
    samples = prepare_pair(datasets, settings, both_ranked)
    name, losses = loss_change(datasets, samples, loss, level)
    if settings[0].is_learned:
        old, new = map(run_audit, datasets, settings, samples)
        tables = no_segment_changes()
    else:
        first, second = map(examine, samples, settings)
        old, new = map(run_audit, datasets, settings, samples, (first, second))
        tables = segment_changes(first, second, level)
    return Comparison(old, new, name, *losses, *tables, **auc_fields(old, new))


class ComparisonDisplay(Display):
    """The gaps of the leading segments, before and after a repair.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~skmc.compare`.
    n_segments : int, default=10
        How many segments to draw: any that got worse, then the worst before.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skmc.datasets import make_subgroup_gap
    >>> from skmc.metrics import ComparisonDisplay
    >>> data = make_subgroup_gap(20_000, random_state=0)
    >>> X, y = data.data, data.target
    >>> display = ComparisonDisplay.from_predictions(X, y, X["score"], data.probability)
    >>> display.comparison.before.verdict
    'violated'
    """

    def __init__(self, comparison: Comparison, *, n_segments: int = 10) -> None:
        check_integer(n_segments, "n_segments", 1)
        self.comparison = comparison
        self.n_segments = n_segments

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, before: Any = None, **options: Any
    ) -> Self:
        """Compare a fitted estimator with an earlier one, and draw the result.

        Parameters
        ----------
        estimator : estimator
            The fitted model after the change.
        X : frame or array-like of shape (n_samples, n_features)
            The estimators' input, which also holds the subgroups.
        y : array-like of shape (n_samples,)
            The outcomes.
        before : estimator, default=None
            The fitted model before it. None is a repaired model's own starting point.
        **options : dict
            The keywords of ``from_predictions``, such as ``ax``.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        new, new_options = predictions_of(estimator, X, y, options)
        staged = getattr(
            estimator,
            "staged_predict_proba",
            getattr(estimator, "staged_predict", None),
        )
        if before is not None:
            old, old_options = predictions_of(before, X, y, options)
        elif staged is not None:
            old, old_options = next(staged(X)), new_options
        else:
            raise ValueError(
                f"{type(estimator).__name__} has no stages. Give the earlier model as "
                "before=."
            )
        scales = tuple(
            each.get("score_scale", "outcome") for each in (old_options, new_options)
        )
        options = old_options | new_options | {"score_scale": scales}
        return cls.from_predictions(X, y, old, new, **options)

    @classmethod
    def from_predictions(
        cls,
        X: Any,
        y: Any,
        before: Any,
        after: Any,
        *,
        n_segments: int = 10,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Compare two sets of predictions, and draw the result.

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
        n_segments : int, default=10
            How many segments to draw.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            The options of :func:`~skmc.compare`.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        return cls(compare(X, y, before, after, **options), n_segments=n_segments).plot(
            ax=ax
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        return self._drawn_on(_pictures.changes(self.comparison, self.n_segments, ax))
