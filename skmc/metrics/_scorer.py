"""An audit as a scikit-learn scorer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skmc._dataset._dataset import Dataset
from skmc._estimands._outputs import SeveralOutputs
from skmc._estimands._rate import exposure_for_scoring
from skmc._estimands._sample import Sample
from skmc._frames._partitions import is_partitioned, local_columns
from skmc._frames._table import Table
from skmc._inference import largest_violation, mean_squared_gap
from skmc._utils._arrays import as_array
from skmc._utils._options import check_option
from skmc._versions import Versioned
from skmc.metrics._audit import AuditReport, audit_outputs, run_audit
from skmc.metrics._estimators import predictions_of
from skmc.metrics._outputs import for_each_output, read_outputs
from skmc.metrics._settings import Settings

_STATISTICS = {"violation": largest_violation, "squared_gap": mean_squared_gap}


class MCAuditor(Versioned, BaseEstimator):
    """A scorer that returns minus a measure of miscalibration: greater is better.

    Tuning on the violation alone can favour a model that predicts little more than
    group means. Pair it with a loss, as :func:`lowest_loss_within` does.

    With several outputs, each is measured in its own standard deviations. The score is
    then of the largest violation, or of the mean of the squared gaps.

    Parameters
    ----------
    subgroups : "auto" or list of columns, default="auto"
        The columns of X to look at.
    statistic : {"violation", "squared_gap"}, default="violation"
        "violation" is the estimate of γ, which on small folds is mostly noise.
        "squared_gap" is an unbiased estimate of the mean squared gap, in the squared
        units of y. For true predictions it is zero in the mean, at any fold size.
    weight_column : column, default=None
        The column of X that holds the weights. ``cross_val_score`` hands a scorer no
        weights unless metadata routing is on.
    exposure_column : column, default=None
        The column of X that holds the exposure. Then y holds counts or totals, and
        the estimator predicts rates.
    trials : column, default=None
        For a table of totals: the column of X with each row's number of cases, of which
        y counts the events.
    groups : column, default=None
        The column of X whose ids mark rows that are not independent.
    horizon : float, default=None
        See :func:`audit`. A scikit-survival model's risk is read at this time. If this
        and the next two are None, they are taken from an estimator of skmc's.
    quantile : float, default=None
        See :func:`audit`.
    coverage : float, default=None
        See :func:`audit`. The estimator needs ``predict_interval``.
    auditors : {"segments", "trees", "linear", "offsets"} or regressor, \
            default="segments"
        See :func:`audit`.
    notion : {"multicalibration", "multiaccuracy"}, default="multicalibration"
        See :func:`audit`.
    outcome : {"auto", "binary", "multiclass", "count", "continuous"}, default="auto"
        See :func:`audit`.
    score_scale : {"outcome", "logit", "rank"}, default="outcome"
        See :func:`audit`. "logit" reads a classifier's ``decision_function``, if it has
        one. Otherwise that is read only if there is no ``predict_proba``, as a rank.
    classes : list, default=None
        See :func:`audit`. None is the estimator's ``classes_``. The same labels in
        another order are matched with those by name.
    pos_label : label, default=None
        See :func:`audit`.
    max_depth : int or "auto", default="auto"
        See :func:`audit`.
    tolerance : float or "auto", default="auto"
        See :func:`audit`. It bears on ``report``, not on the score.
    relative_tolerance : float, default=None
        See :func:`audit`. It bears on ``report``, not on the score.
    test_against : {"zero", "tolerance"}, default="zero"
        See :func:`audit`. It bears on ``report``, not on the score.
    min_share : float, default=0.05
        See :func:`audit`. It bears on ``report``, not on the score.
    level : float, default=0.05
        See :func:`audit`. It bears on ``report``, not on the score.
    title : str, default=None
        See :func:`audit`. It bears on ``report``, not on the score.
    n_jobs : int, default=None
        See :func:`audit`.
    random_state : int, RandomState or None, default=None
        See :func:`audit`.

    Notes
    -----
    "squared_gap" averages over the groups of each column and pair of columns, each
    crossed with 1, 2, 4 and 8 ranges of the score. One fold may score above zero. Ranks
    are refused, since mapping them to a fold's own outcomes would bias it.

    Weights also arrive by metadata routing, and from a search's ``sample_weight`` on
    scikit-learn 1.7 and later.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from skmc import MCAuditor, MulticalibratedClassifier
    >>> from skmc.datasets import make_subgroup_gap
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> model = MulticalibratedClassifier(score_column="score", random_state=0)
    >>> scores = cross_val_score(model, X, y, scoring=MCAuditor(["sex", "region"]))
    >>> bool(scores.mean() > -0.02)
    True
    """

    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    def __init__(
        self,
        subgroups: Any = "auto",
        *,
        statistic: str = "violation",
        weight_column: Any = None,
        exposure_column: Any = None,
        trials: Any = None,
        groups: Any = None,
        horizon: float | None = None,
        quantile: float | None = None,
        coverage: float | None = None,
        auditors: Any = "segments",
        notion: str = "multicalibration",
        outcome: str = "auto",
        score_scale: str = "outcome",
        classes: Any = None,
        pos_label: Any = None,
        max_depth: int | str = "auto",
        tolerance: float | str = "auto",
        relative_tolerance: float | None = None,
        test_against: str = "zero",
        min_share: float = 0.05,
        level: float = 0.05,
        title: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.subgroups = subgroups
        self.statistic = statistic
        self.weight_column = weight_column
        self.exposure_column = exposure_column
        self.trials = trials
        self.groups = groups
        self.horizon = horizon
        self.quantile = quantile
        self.coverage = coverage
        self.auditors = auditors
        self.notion = notion
        self.outcome = outcome
        self.score_scale = score_scale
        self.classes = classes
        self.pos_label = pos_label
        self.max_depth = max_depth
        self.tolerance = tolerance
        self.relative_tolerance = relative_tolerance
        self.test_against = test_against
        self.min_share = min_share
        self.level = level
        self.title = title
        self.n_jobs = n_jobs
        self.random_state = random_state
        # A search turns a scorer's error into NaN, so refuse bad options at once.
        self._settings()

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None
    ) -> float:
        """Return minus the statistic; see :meth:`score`."""
        return self.score(estimator, X, y, sample_weight)

    def score(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return minus the statistic of a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            A fitted regressor or classifier.
        X : frame or array-like of shape (n_samples, n_features)
            The estimator's input, which also holds the subgroups.
        y : array-like of shape (n_samples,)
            The outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights. With ``weight_column``, they must be that column's.

        Returns
        -------
        score : float
            Zero at best. Minus the squared gap may be above zero by chance.
        """
        outputs, parts = self._read(estimator, X, y, sample_weight, None)
        if outputs is None:
            dataset, settings = next(parts)
            return -self._measure(dataset, settings, settings.prepare(dataset))
        values, scales = for_each_output(outputs, parts, self._measure)
        if self.statistic == "squared_gap":
            return -float(np.mean(np.divide(values, np.square(scales))))
        return -float(np.max(np.divide(values, scales)))

    def _measure(self, dataset: Dataset, settings: Settings, sample: Sample) -> float:
        """Return the statistic of one output, in its own units."""
        if settings.is_learned:
            return run_audit(dataset, settings, sample).violation
        intersections = settings.intersections(sample)
        if sample.is_rank and self.statistic == "squared_gap":
            raise ValueError(
                "A rank is mapped to the outcomes of the rows that are scored, so its "
                "squared gap would be too low. Score probabilities, or use "
                "statistic='violation'.",
            )
        return _STATISTICS[self.statistic](sample, intersections, settings.by_score)

    def report(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
    ) -> AuditReport:
        """Audit a fitted estimator in full.

        Parameters
        ----------
        estimator : estimator
            A fitted regressor or classifier.
        X : frame or array-like of shape (n_samples, n_features)
            The estimator's input, which also holds the subgroups.
        y : array-like of shape (n_samples,)
            The outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights. With ``weight_column``, they must be that column's.
        groups : array-like of shape (n_samples,), default=None
            Ids of rows that are not independent, in place of the scorer's column.

        Returns
        -------
        report : AuditReport
            The verdict, the violation with its bounds, and a table of segments.
        """
        outputs, parts = self._read(estimator, X, y, sample_weight, groups)
        return audit_outputs(outputs, parts, self.title)

    def _accept_sample_weight(self) -> bool:
        # A search with a dict of scorers asks this of each, and has no public way.
        return True

    def _settings(self, **changes: Any) -> Settings:
        """Validate the parameters, and return them as an audit's ``Settings``."""
        options = self.get_params(deep=False) | changes
        for name in "statistic", "weight_column", "exposure_column", "trials", "groups":
            del options[name]
        settings = Settings(**options, trusts_columns=True)
        check_option(self.statistic, "statistic", tuple(_STATISTICS))
        if settings.is_learned and self.statistic != "violation":
            raise ValueError(
                f"statistic={self.statistic!r} is of segments. Use auditors='segments'."
            )
        return settings

    def _upgrade_from_1(self) -> None:
        self.statistic, self.test_against = "violation", "zero"
        self.relative_tolerance = self.title = self.exposure_column = None
        self.horizon = self.quantile = self.coverage = None

    def _upgrade_from_2(self) -> None:
        self.trials, self.min_share = None, 0.05

    def _read(
        self, estimator: Any, X: Any, y: Any, weight: Any, groups: Any
    ) -> tuple[SeveralOutputs | None, Iterator[tuple[Dataset, Settings]]]:
        """Predict with ``estimator``, and return what ``read_outputs`` does."""
        y_pred, options = predictions_of(estimator, X, y, self.get_params(deep=False))
        if self.weight_column is not None:
            self._check_weight_column(X, weight)
            weight = self.weight_column
        exposure = self.exposure_column
        if weight is None and exposure is None and self.trials is None:
            way_out = "set exposure_column"
            exposure = exposure_for_scoring(estimator, X, y, y_pred, way_out)
        settings = self._settings(**options)
        groups = self.groups if groups is None else groups
        rows = {"sample_weight": weight, "groups": groups, "exposure": exposure}
        return read_outputs(settings, X, y, y_pred, **rows, trials=self.trials)

    def _check_weight_column(self, X: Any, weight: Any) -> None:
        """Raise a ValueError if a given ``weight`` differs from the weight column."""
        table = Table(local_columns(X))
        position = table.position(self.weight_column, "weight_column")
        if weight is not None and (
            is_partitioned(X)
            or not np.array_equal(
                as_array(weight, "sample_weight"), table.raw(position)
            )
        ):
            raise ValueError(
                "sample_weight differs from weight_column. Give only one of them."
            )
