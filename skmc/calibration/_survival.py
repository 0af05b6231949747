"""Repair the risk of an event by a horizon, from censored outcomes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmc._dataset._dataset import Dataset
from skmc._dataset._follow_up import read_follow_up
from skmc._estimands._risk import Risk
from skmc._estimands._target import Target
from skmc._utils._models import is_classifier
from skmc._utils._options import check_between
from skmc._utils._threads import Threads
from skmc.calibration._base import BaseMulticalibrated


class MulticalibratedSurvival(BaseMulticalibrated):
    """Correct the risk of an event by a horizon, where some rows are censored.

    y is scikit-survival's structured array, or two columns: the event, of which 0 is
    censoring, and its time. Censoring may depend on the features and on the score.

    Parameters
    ----------
    estimator : estimator, default=None
        The model to repair. Its risk is read from ``predict_survival_function``, or
        else from ``predict`` as a rank. Wrap a fitted one in ``FrozenEstimator``; that
        may also be a classifier or a regressor of the risk. None is the constant model.
    horizon : float
        The time by which the risk is predicted, in the unit of y's times.
    score_column : column, default=None
        In place of ``estimator``: the column of X that holds the risks.
    pos_label : int, default=None
        The event at risk; None is 1. Any others compete with it.
    score_scale : {"outcome", "logit", "rank"}, default="outcome"
        "logit" reads the score as the log-odds of the event by the horizon. "rank"
        accepts any score that rises with the risk, such as a hazard ratio.
    auditors : {"trees", "segments", "linear", "offsets"} or regressor, \
            default="trees"
        See :class:`MulticalibratedRegressor`.
    features : list of columns, default=None
        See :class:`MulticalibratedRegressor`.
    repair_groups : list of columns, default=None
        See :class:`MulticalibratedRegressor`.
    notion : {"multicalibration", "multiaccuracy"}, default="multicalibration"
        See :class:`MulticalibratedRegressor`.
    handle_unknown : {"neutral", "warn", "error"}, default="neutral"
        See :class:`MulticalibratedRegressor`.
    cv : int or splitter, default=4
        See :class:`MulticalibratedRegressor`.
    max_rounds : int, default=5
        See :class:`MulticalibratedRegressor`.
    monotonic_score : bool, default=False
        See :class:`MulticalibratedRegressor`.
    monotonic_cst : dict or list, default=None
        See :class:`MulticalibratedRegressor`.
    ensemble : bool, default=True
        See :class:`MulticalibratedRegressor`.
    n_jobs : int, default=None
        See :class:`MulticalibratedRegressor`.
    random_state : int, RandomState or None, default=None
        See :class:`MulticalibratedRegressor`.
    verbose : int, default=0
        See :class:`MulticalibratedRegressor`.

    Attributes
    ----------
    estimator_ : estimator or None
        The wrapped model, fitted on all rows; None if there is none.
    features_ : list of str
        The columns that corrections could read.
    n_rounds_ : int
        How many rounds were kept.
    n_features_in_ : int
        The number of columns of X, if it has columns.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    Notes
    -----
    An event at the horizon counts. A wrapped model is trained with competing events as
    censoring, so it overstates the risk; the repair corrects that too. A horizon past
    the model's last time is refused.

    Examples
    --------
    Half of the smokers have the event by time 7, and a fifth of the others.

    >>> import numpy as np, pandas as pd
    >>> from skmc import MulticalibratedSurvival
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"smokes": [0, 1] * 5000, "risk": 0.3})
    >>> onset, exit = rng.exponential(30 - 20 * X["smokes"]), rng.uniform(0, 20, 10_000)
    >>> y = np.column_stack([onset <= exit, np.minimum(onset, exit)])
    >>> model = MulticalibratedSurvival(horizon=7, score_column="risk", random_state=0)
    >>> model.fit(X, y).predict(X[:2]).round(1)
    array([0.2, 0.5])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        horizon: float,
        score_column: Any = None,
        pos_label: int | None = None,
        score_scale: str = "outcome",
        auditors: Any = "trees",
        features: Any = None,
        repair_groups: Any = None,
        notion: str = "multicalibration",
        handle_unknown: str = "neutral",
        cv: Any = 4,
        max_rounds: int = 5,
        monotonic_score: bool = False,
        monotonic_cst: Any = None,
        ensemble: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.horizon = horizon
        self.score_column = score_column
        self.pos_label = pos_label
        self.score_scale = score_scale
        self.auditors = auditors
        self.features = features
        self.repair_groups = repair_groups
        self.notion = notion
        self.handle_unknown = handle_unknown
        self.cv = cv
        self.max_rounds = max_rounds
        self.monotonic_score = monotonic_score
        self.monotonic_cst = monotonic_cst
        self.ensemble = ensemble
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_options(self) -> None:
        super()._check_options()
        check_between(self.horizon, "horizon", 0, np.inf)
        if self._trains_model and is_classifier(self.estimator):
            raise ValueError(
                "A classifier cannot be trained on censored outcomes. Give a survival "
                "model, or wrap a fitted classifier in FrozenEstimator."
            )

    @property
    def _estimand(self) -> Risk:
        return Risk(float(self.horizon), self.pos_label)

    def _read_target(self, y: np.ndarray, weight: np.ndarray, data: Dataset) -> Target:
        return self._estimand.target(data, len(y))

    def predict(self, X: Any) -> np.ndarray:
        """Return the repaired risk of the event by the horizon.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Returns
        -------
        risk : ndarray of shape (n_samples,)
            Probabilities; a lazy Dask array if X is on Dask.
        """
        return self._predict_one(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the risks before any correction, and after each one.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Yields
        ------
        risk : ndarray of shape (n_samples,)
            The risks so far. The last are those of ``predict``.
        """
        for risk in self._staged_predict(X):
            yield risk[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return 1 − the Brier score over that of the best constant.

        This is the index of prediction accuracy of Kattan and Gerds (2018). A group
        whose follow-up ends before the horizon does not count.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.
        y : structured array, or array-like of shape (n_samples, 2)
            The events and their times.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter.

        Returns
        -------
        score : float
            1 at best, and 0 for a constant. NaN if the outcomes are all alike.
        """
        check_is_fitted(self)
        with Threads(self.n_jobs) as threads:
            scores, codes = self._inputs(X, threads)
            risk = self._repair.predict(scores, codes, threads)
        rows = Dataset.for_fit(
            "score", self._new_table(X), X, y, sample_weight, read_y=read_follow_up
        ).rows
        is_used = rows.weight_or_ones > 0
        # The score before repair, so that repairs of one model face the same outcomes.
        start = self._repair.start.mean(scores)[:, is_used]
        p, encoder = risk[0, is_used], self._repair.features
        (y,) = self._estimand.complete_repair_outcomes(
            rows.y, rows, is_used, encoder, codes[:, is_used], start, is_rank=False
        )
        is_known = ~np.isnan(y)
        y, p, weight = y[is_known], p[is_known], rows.weight_or_ones[is_used][is_known]
        brier, mean = np.average([y * (1 - 2 * p) + p**2, y], 1, weight)
        return float(1 - brier / (mean * (1 - mean))) if 0 < mean < 1 else np.nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
