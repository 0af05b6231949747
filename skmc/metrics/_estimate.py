"""``estimate``, its result and its display."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from skmc._dataset._dataset import Dataset
from skmc._dataset._partition import as_table
from skmc._frames._partitions import is_partitioned, local_columns
from skmc._render import _estimates, _html
from skmc._render._result import Result
from skmc._utils._options import check_integer
from skmc._versions import Versioned
from skmc.metrics._settings import Settings
from skmc.metrics._shift import _new_rows
from skmc.metrics._shift._estimation import estimate_fields
from skmc.metrics._shift._performance import BinaryPerformance


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result, Versioned):
    """The result of :func:`estimate`.

    Attributes
    ----------
    means : DataFrame
        For "all" and each one-column group: ``n`` new rows, and the ``estimate`` of
        their mean outcome, from ``low`` to ``high``. With several classes, the index
        has a second level, the class.
    score_means : Series
        The plain mean of ``y_pred_new``, with the same index.
    outside : Series
        The share of the new rows in each group that no labelled row covers.
    outside_share : float
        The share in any of those. The intervals allow them any outcome; for amounts,
        any in the labelled rows' range.
    n_labelled : int
        The number of labelled rows.
    n_effective : float
        How many independent rows they are worth, once they resemble the new rows.
    outcome : str
        "binary", "multiclass", "count" or "continuous".
    units : str
        What a mean is, in words.
    columns : list of str
        The columns on which the outcome is assumed to depend as it did before.
    level : float
        The chance that an interval misses.
    notes : list of str
        What was left out or assumed.
    version : str
        The release of skmc.

    Examples
    --------
    >>> from skmc import datasets, estimate
    >>> X, y = datasets.make_subgroup_gap(8_000, return_X_y=True, random_state=0)
    >>> old, new = X[:4000], X[4000:]
    >>> rows = old, y[:4000], old["score"], new, new["score"]
    >>> result = estimate(*rows, random_state=0)
    >>> list(result.means.columns)
    ['n', 'estimate', 'low', 'high']
    """

    means: pd.DataFrame
    score_means: pd.Series
    outside: pd.Series
    outside_share: float
    n_labelled: int
    n_effective: float
    outcome: str
    units: str
    columns: list[str]
    level: float
    notes: list[str]
    version: str
    _performance: BinaryPerformance | pd.DataFrame | None  # None for a rank

    def __repr__(self) -> str:
        return _estimates.estimate_text(self)

    def metrics(self, threshold: float = 0.5) -> pd.DataFrame:
        """Estimate how well the given score, not a repaired one, does on the new rows.

        Parameters
        ----------
        threshold : float, default=0.5
            For two classes: a row is predicted positive if its probability is at least
            this. Other outcomes take no threshold.

        Returns
        -------
        table : DataFrame
            The columns are ``estimate``, ``low`` and ``high``. The rows are accuracy,
            precision, recall, brier and auc for two classes; accuracy and brier for
            more; and mse, the mean squared error, for amounts and rates.
        """
        if self._performance is None:
            raise ValueError(
                "A rank has no threshold and no loss. Give probabilities or amounts."
            )
        if isinstance(self._performance, BinaryPerformance):
            return self._performance.table(threshold)
        if threshold != 0.5:
            raise ValueError("threshold is for two classes. Leave it out.")
        return self._performance.copy()

    def plot(self, *, n_groups: int = 15, ax: Any = None) -> "EstimateDisplay":
        """Draw the estimates beside the plain means of the score.

        Parameters
        ----------
        n_groups : int, default=15
            How many to draw: all rows, and the groups whose score is most clearly off.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : EstimateDisplay
            The picture and its numbers.
        """
        return EstimateDisplay(self, n_groups=n_groups).plot(ax)

    def _page(self, whole: bool) -> str:
        return _html.estimate_page(self, whole)

    def _json_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Give the tables their indexes as columns, and add the metrics."""
        fields["means"] = self.means.assign(
            score=fields.pop("score_means")
        ).reset_index()
        if self._performance is not None:
            fields["metrics"] = self.metrics().reset_index(names="metric")
        return fields


class EstimateDisplay:
    """The estimated mean outcomes of new rows, beside the plain means of their score.

    Parameters
    ----------
    estimate : Estimate
        The result of :func:`~skmc.estimate`.
    n_groups : int, default=15
        How many groups to draw.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skmc import datasets, estimate
    >>> X, y = datasets.make_subgroup_gap(2_000, return_X_y=True, random_state=0)
    >>> result = estimate(X, y, X["score"], X, X["score"], random_state=0)
    >>> len(result.plot(n_groups=3).ax_.get_yticks())
    3
    """

    def __init__(self, estimate: Estimate, *, n_groups: int = 15) -> None:
        check_integer(n_groups, "n_groups", 1)
        self.estimate = estimate
        self.n_groups = n_groups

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
        self.ax_ = _estimates.draw_means(self.estimate, self.n_groups, ax)
        self.figure_ = self.ax_.figure
        return self


def estimate(
    X: Any,
    y: Any,
    y_pred: Any,
    X_new: Any,
    y_pred_new: Any,
    *,
    subgroups: Any = "auto",
    features: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    groups: Any = None,
    outcome: str = "auto",
    score_scale: str = "outcome",
    classes: Any = None,
    pos_label: Any = None,
    level: float = 0.05,
    random_state: Any = None,
) -> Estimate:
    """Estimate the outcomes of new rows, and a score's performance on them.

    The score is repaired on labelled rows, and averaged over the new ones. What the
    repair leaves is measured on the labelled rows, reweighted to resemble the new ones.

    This assumes that the outcome depends on the columns and the score as it did in the
    labelled rows. It cannot see a change in that; :class:`Monitor` can.

    Parameters
    ----------
    X : frame or array-like of shape (n_samples, n_features)
        The labelled rows, in memory. The model must not have trained on them.
    y : array-like of shape (n_samples,)
        Their labels, classes, amounts or counts.
    y_pred : array-like of shape (n_samples,) or (n_samples, n_classes)
        Their scores. Predicted labels of 0 and 1 will do.
    X_new : frame or array-like of shape (n_new, n_features)
        The rows whose outcomes are unknown, in memory or on Dask. The columns of
        frames match by name.
    y_pred_new : array-like of shape (n_new,) or (n_new, n_classes)
        Their scores, from the same model.
    subgroups : list of columns or "auto", default="auto"
        The columns whose groups get a mean. "auto" is all of ``features``.
    features : list of columns, default=None
        The columns on which the outcome may depend, besides the score and the named
        ``subgroups``. None is all that both X and X_new have, but ids and time.
    sample_weight : array-like of shape (n_samples,) or column, default=None
        The weights. Name a column that X_new has too, and its rows are weighted too.
    exposure : array-like of shape (n_samples,) or column, default=None
        With it, y holds counts or totals, and scores and means are rates. Name a
        column that X_new has too, or each new row counts the same.
    groups : array-like of shape (n_samples,) or column, default=None
        Ids of labelled rows that are not independent. The new rows are taken to be
        clustered as much.
    outcome : str, default="auto"
        See :func:`audit`.
    score_scale : {"outcome", "logit", "rank"}, default="outcome"
        See :func:`audit`. A rank gives ``means``, and no ``metrics``.
    classes : array-like, default=None
        See :func:`audit`.
    pos_label : label, default=None
        See :func:`audit`.
    level : float, default=0.05
        The chance that each interval misses the new rows' own mean.
    random_state : int, RandomState or None, default=None
        Seeds the folds.

    Returns
    -------
    result : Estimate
        Its ``means`` and ``metrics`` come with intervals.

    Examples
    --------
    >>> from skmc import datasets, estimate
    >>> X, y = datasets.make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> old, new = X[:8000], X[8000:].query("region == 'north'")
    >>> rows = old, y[:8000], old["score"], new, new["score"]
    >>> result = estimate(*rows, random_state=0)
    >>> _, _, low, high = result.means.loc["all"]
    >>> bool(low < y[new.index].mean() < high), bool(low < new["score"].mean() < high)
    (True, False)
    """
    settings = Settings(
        subgroups=[],
        outcome=outcome,
        score_scale=score_scale,
        classes=classes,
        pos_label=pos_label,
        level=level,
        random_state=random_state,
    )
    if any(map(is_partitioned, (X, y, y_pred))):
        raise ValueError("The labelled rows must be in memory. Call compute() on them.")
    read = {"read_y": settings.estimand.y_reader("estimate"), "exposure": exposure}
    labelled = Dataset.of_predictions(
        X, y, y_pred, sample_weight, groups, are_logits=score_scale == "logit", **read
    )
    new_names = as_table(local_columns(X_new), local_columns(y_pred_new)).names
    new = _new_rows.read_new_rows(labelled, settings, X_new, y_pred_new, new_names)
    return Estimate(**estimate_fields(labelled, new, settings, subgroups, features))
