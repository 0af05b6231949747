"""Repair the risk of an event by a horizon, from censored outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmc._binning._counts import group_of_bin
from skmc._binning._encoder import ColumnEncoder
from skmc._boosting._shards import RepairRows
from skmc._dataset._dataset import HORIZON_ON_DASK
from skmc._dataset._follow_up import FollowUp, event_at_risk, read_follow_up
from skmc._estimands._censoring import pseudo_observations
from skmc._estimands._options import Estimand
from skmc._frames._partitions import Partitions
from skmc._frames._table import Table
from skmc._utils._arrays import check_not_empty, check_weights
from skmc._utils._models import is_classifier
from skmc._utils._options import check_between
from skmc._utils._threads import Threads
from skmc.calibration._base import BaseMulticalibrated
from skmc.calibration._cautions import warn_of
from skmc.calibration._columns import ColumnRoles
from skmc.calibration._pieces import FitPiece, FitSurvey
from skmc.calibration._targets import Target
from skmc.calibration._wrapped import Training
from skmc.losses import LogLoss
from skmc.losses._objective import Objective


@dataclass(frozen=True)
class _Censored(Training):
    """Rows whose y is a ``FollowUp``."""

    event: int
    horizon: float

    def flat_y(self) -> np.ndarray:
        return self.y.event

    def for_model(self, piece: FitPiece, target: Target) -> tuple[Any, Any, dict]:
        """To a model of one event, the competing ones are censoring."""
        own = FollowUp(self.y.event == self.event, self.y.time)
        return own.as_records(), piece.given_weight, self.params

    def completed(
        self,
        rows: RepairRows,
        chosen: np.ndarray,
        features: ColumnEncoder,
        is_rank: bool,
    ) -> RepairRows:
        pairs = zip(features.codings, rows.codes, strict=True)
        groups = [group_of_bin(c.group_starts)[bins] for c, bins in pairs]
        y = self.outcomes(chosen, groups, rows.scores[0], not is_rank, rows.weight)
        return replace(rows, y=y[None])

    def outcomes(self, chosen: np.ndarray, *known: Any) -> np.ndarray:
        """Return pseudo-observations, given the columns, the score and the weights."""
        follow_up = self.y.take(chosen)
        found = pseudo_observations(follow_up, self.event, self.horizon, *known)
        if found is None:
            return follow_up.has_event(self.event, self.horizon).astype(float)
        if found.follow_up @ known[-1] < 0:
            raise ValueError(
                f"horizon={self.horizon:g} lies past the follow-up of nearly all rows; "
                f"the longest is {follow_up.time.max():g}. Give an earlier one, in the "
                "unit of the times."
            )
        return found.y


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
    score_scale : {"outcome", "rank"}, default="outcome"
        "rank" accepts any score that rises with the risk, such as a hazard ratio.
    auditors : {"trees", "segments", "linear"} or regressor, default="trees"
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
    def _estimand(self) -> Estimand:
        return Estimand(horizon=float(self.horizon))

    def _check_partitioned(self, params: dict[str, Any]) -> None:
        raise ValueError(HORIZON_ON_DASK)

    def _training(self, table: Table, y: Any, *others: Any) -> _Censored:
        check_not_empty(table.n_rows)
        follow_up = read_follow_up(y, table.n_rows)
        event, _ = event_at_risk(follow_up, self.horizon, self.pos_label)
        weight, exposure, params = others
        given = self.estimator, follow_up, weight, exposure, params
        return _Censored(*given, event, self.horizon)

    def _pieces(
        self, X: Any, table: Table, roles: ColumnRoles, training: Training
    ) -> Partitions:
        warn_of(roles.copies_of_time(table, training.y.time))
        return super()._pieces(X, table, roles, training)

    def _read_target(self, found: FitSurvey, training: Any) -> Target:
        """Start from the outcomes as they are if censoring depends on nothing."""
        counts = found.weight > 0
        weight, y = found.weight[counts], np.zeros(len(counts))
        y[counts] = training.outcomes(counts, [], np.zeros(len(weight)), False, weight)
        has_event = training.y.has_event(training.event, self.horizon)
        if not has_event[counts].any():
            raise ValueError(
                f"No row has the event {training.event} by horizon={self.horizon:g}. "
                "Give a later one, in the unit of the times."
            )
        objective = Objective(LogLoss(), "logit")
        return Target(found.y, y[None], objective, strata=has_event.astype(int))

    def predict(self, X: Any) -> np.ndarray:
        """Return the repaired risk of the event by the horizon.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows with the columns that fit saw.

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
            Rows with the columns that fit saw.

        Yields
        ------
        risk : ndarray of shape (n_samples,)
            The risks so far. The last are those of ``predict``.
        """
        for risk in self._staged_predict(X):
            yield risk[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return 1 − the Brier score over that of the best constant.

        This is the index of prediction accuracy of Kattan and Gerds (2018).

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows with the columns that fit saw.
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
        weight = check_weights(sample_weight, risk.size)
        weight = np.ones(risk.size) if weight is None else weight
        follow_up, event = read_follow_up(y, risk.size), self.pos_label or 1
        censored = _Censored(None, follow_up, None, None, {}, event, self.horizon)
        # The score before repair, so that repairs of one model face the same outcomes.
        rows = RepairRows(codes, self._repair.start.mean(scores), risk, weight).take(
            weight > 0
        )
        filled = censored.completed(rows, weight > 0, self._repair.features, False)
        p, y = rows.y[0], filled.y[0]
        brier, mean = np.average([y * (1 - 2 * p) + p**2, y], 1, rows.weight)
        return float(1 - brier / (mean * (1 - mean))) if 0 < mean < 1 else np.nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
