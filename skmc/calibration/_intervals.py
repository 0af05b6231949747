"""Prediction intervals: a repaired quantile for each end, and a conformal step."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skmc._boosting._conformal import Conformal, fit_conformal
from skmc._boosting._learning import Task
from skmc._boosting._repair import Repair
from skmc._boosting._sources import ScoreSource
from skmc._dataset._dataset import Dataset
from skmc._dataset._duplicates import find_duplicates
from skmc._dataset._partition import Partition
from skmc._estimands._base import Estimand
from skmc._estimands._coverage import Interval
from skmc._estimands._target import Target, quantile_target
from skmc._frames._partitions import is_partitioned, number_ids
from skmc._frames._table import Table
from skmc._render._repairs import intervals_text
from skmc._utils._arrays import (
    as_numbers,
    as_target,
    check_total_weight,
    check_weights,
)
from skmc._utils._models import check_not_classifier
from skmc._utils._options import check_between
from skmc._utils._threads import Threads
from skmc._utils._warnings import warn
from skmc.calibration._base import BaseMulticalibrated
from skmc.calibration._conformal_rows import set_aside_on_dask
from skmc.calibration._wrapped import is_pairwise, slice_params
from skmc.losses._pinball import Pinball, interval_score

# With this many conformal rows, coverage strays from 90% by about 0.3 points.
_ENOUGH_ROWS = 10_000


class MulticalibratedIntervals(RegressorMixin, BaseMulticalibrated):
    """Give a regressor intervals that cover the promised share in every group.

    Each end is a quantile, repaired as by :class:`MulticalibratedRegressor`. A last,
    conformal step uses a quarter of the rows, or about 10,000 if that is fewer. It
    guarantees the coverage over all rows, if they are exchangeable with the new ones.
    Coverage in groups is estimated, not guaranteed: audit it.

    Parameters
    ----------
    estimator : regressor, default=None
        The model of the centre. Wrap a fitted one in ``FrozenEstimator``, and fit on
        rows that it has not seen. None is the constant model.
    confidence_level : float, default=0.9
        The share of outcomes that the intervals should cover.
    score_column : column, default=None
        In place of ``estimator``: the column of X that holds the predictions.
    score_scale : {"outcome", "rank"}, default="outcome"
        See :class:`MulticalibratedRegressor`.
    bounds : "auto", (low, high) or None, default="auto"
        The range of both ends. "auto" is [0, 1] or [0, inf) if every y lies there,
        and stops at a floor or cap where rows pile up.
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
        The wrapped model, fitted on all but the conformal rows; None if there is none.
    bounds_ : tuple of float
        The range of both ends; an open end is infinite.
    features_ : list of str
        The columns that corrections could read.
    n_rounds_ : int
        How many rounds were kept, for both ends together.
    n_features_in_ : int
        The number of columns of X, if it has columns.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    Notes
    -----
    ``predict`` gives the wrapped model's predictions within ``bounds``, and ``score``
    is based on the interval score. With too few rows for the conformal step, which is
    under 33 at 90%, ``fit`` warns, and each interval is the whole range.

    On Dask, the conformal rows are drawn from all partitions, as whole ``groups`` if
    those are given. At most about 50,000 are brought into memory. Duplicate rows stay
    together only within a partition.

    Examples
    --------
    The noise is three times as large in the second group, and so is its interval.

    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from skmc import MulticalibratedIntervals
    >>> X = np.tile([[0], [1]], (10_000, 1))
    >>> y = np.random.default_rng(0).normal(10, 1.2 + 2.4 * X[:, 0])
    >>> model = MulticalibratedIntervals(Ridge(), random_state=0).fit(X, y)
    >>> model.predict_interval([[0], [1]]).round()
    array([[ 8., 12.],
           [ 4., 16.]])
    """

    # The conformal step would undo them.
    monotonic_score = False
    monotonic_cst = None
    _conformal: Conformal

    def __init__(
        self,
        estimator: Any = None,
        *,
        confidence_level: float = 0.9,
        score_column: Any = None,
        score_scale: str = "outcome",
        bounds: Any = "auto",
        auditors: Any = "trees",
        features: Any = None,
        repair_groups: Any = None,
        notion: str = "multicalibration",
        handle_unknown: str = "neutral",
        cv: Any = 4,
        max_rounds: int = 5,
        ensemble: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.confidence_level = confidence_level
        self.score_column = score_column
        self.score_scale = score_scale
        self.bounds = bounds
        self.auditors = auditors
        self.features = features
        self.repair_groups = repair_groups
        self.notion = notion
        self.handle_unknown = handle_unknown
        self.cv = cv
        self.max_rounds = max_rounds
        self.ensemble = ensemble
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Set the conformal rows aside, learn both ends, and take the last step.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            The wrapped model gets its rows untouched. Corrections read its columns.
            A Dask frame needs a frozen model or a score column, and ``y`` on Dask too.
        y : array-like of shape (n_samples,)
            The outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter. The guarantee is exact only without them.
        **params : dict
            ``groups`` holds ids: rows that share one stay on one side of each split,
            and the guarantee is then approximate. The rest goes to the wrapped model.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_options()
        for name in "_repair", "_conformal":  # a fit that fails leaves neither
            self.__dict__.pop(name, None)
        dataset, for_model = self._read_dataset(
            X, y, sample_weight, params.pop("exposure", None), params
        )
        if not dataset.in_memory:
            seed = int(check_random_state(self.random_state).randint(2**31 - 1)) + 1
            others, aside, clusters = set_aside_on_dask(dataset, _ENOUGH_ROWS, seed)
            self._fit(others, for_model)
            self._conformalise(aside, clusters)
            return self
        rows = dataset.rows
        # Check all rows now, while an error can still name the user's position.
        y = as_numbers(rows.y, "y")
        check_total_weight(rows.weight_or_ones.sum())
        score_columns = self._roles(rows.table).score
        ScoreSource(None, score_columns, np.zeros(1)).read(None, X, rows.table)

        train, conformal, clusters = self._set_aside(dataset)
        params = slice_params(for_model.params, train, len(y))
        self._fit(dataset.take(train), replace(for_model, params=params))
        self._conformalise(rows.take(conformal), clusters)
        return self

    def _check_options(self) -> None:
        super()._check_options()
        check_between(self.confidence_level, "confidence_level", 0, 1)
        check_not_classifier(self.estimator)
        if not isinstance(self.cv, Integral) and not hasattr(self.cv, "split"):
            raise ValueError(
                "cv splits the rows that the conformal step leaves, so it cannot list "
                "rows. Give an integer or a splitter."
            )
        if is_pairwise(self.estimator):
            raise ValueError(
                "A precomputed kernel has a column for each conformal row too. Put the "
                "model's predictions in a score_column."
            )

    @property
    def _estimand(self) -> Estimand:
        return Interval(self.confidence_level)

    def _set_aside(self, dataset: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows that train, the conformal rows, and those rows' clusters."""
        rows = dataset.rows
        duplicates = find_duplicates(rows.table.whole_rows(), rows.y)
        n_parts = max(4, round(np.count_nonzero(rows.weight_or_ones) / _ENOUGH_ROWS))
        seed = int(check_random_state(self.random_state).randint(2**31 - 1)) + 1
        train, conformal = dataset.split(n_parts, seed, duplicates=duplicates)[0]
        if rows.groups is not None:
            clusters = rows.groups[conformal]
        elif duplicates is not None:
            clusters = duplicates[conformal]
        else:
            clusters = conformal
        return train, conformal, number_ids(clusters)

    @property
    def _may_misread_amounts(self) -> bool:
        return isinstance(self.bounds, str)

    def _read_target(self, y: np.ndarray, weight: np.ndarray, data: Dataset) -> Target:
        return quantile_target(y, weight, 0.5, self.bounds)

    def _tasks(self, task: Task) -> list[Task]:
        tail = (1 - self.confidence_level) / 2
        losses = Pinball(tail, rounds=False), Pinball(1 - tail, rounds=False)
        objectives = (replace(task.objective, loss=loss) for loss in losses)
        return [replace(task, objective=objective) for objective in objectives]

    def _install(self, repair: Repair, *others: Repair) -> None:
        super()._install(repair, *others)
        (self._upper,) = others

    def _conformalise(self, rows: Partition, clusters: np.ndarray) -> None:
        """Find how far both ends must move to cover the rows that were set aside."""
        X, table = rows.X, rows.table
        y, weight = as_numbers(rows.y, "y"), rows.weight_or_ones
        low, high = self.bounds_
        y = np.where((y < low) | (y > high), np.inf, y)  # no interval can cover these
        loss = self._repair.start.objective.loss
        assert isinstance(loss, Pinball)
        # Not through ``_inputs``: an unseen category is no error in these rows.
        scores = self._repair.source.read(self.estimator_, X, table)
        with Threads(self.n_jobs) as threads:
            codes = self._repair.features.encode(table, threads)
            ends = self._ends(table, scores, codes, threads)
        self._conformal = fit_conformal(
            ends, y, weight, clusters, self.confidence_level, loss.width
        )
        if self._conformal.widening == np.inf:
            warn(
                f"{len(y):,} conformal row(s), of which {np.isinf(y).sum():,} lie "
                "outside the bounds, cannot show the coverage. So each interval is the "
                "whole range. Give more rows, a lower confidence_level, or bounds.",
            )

    def _ends(
        self, table: Table, scores: np.ndarray, codes: np.ndarray, threads: Threads
    ) -> np.ndarray:
        """Return both repaired ends in order, before the conformal step.

        ``codes`` are the lower end's bins. With ids or embeddings, the upper's differ.
        """
        lower = self._repair.predict(scores, codes, threads)[0]
        if self._upper.features is not self._repair.features:
            codes = self._upper.features.encode(table, threads)
        return np.sort([lower, self._upper.predict(scores, codes, threads)[0]], axis=0)

    def predict_interval(self, X: Any) -> np.ndarray:
        """Return each row's interval.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Returns
        -------
        ends : ndarray of shape (n_samples, 2)
            The lower and the upper end, which both belong to the interval. It is a lazy
            Dask array if X is on Dask.
        """
        check_is_fitted(self, "_conformal")
        if is_partitioned(X):
            return self._lazily("predict_interval", X, np.empty((0, 2)))
        with Threads(self.n_jobs) as threads:
            table = self._new_table(X)
            ends = self._ends(table, *self._inputs(X, threads), threads)
        return self._conformal(ends).clip(*self.bounds_).T

    def predict(self, X: Any) -> np.ndarray:
        """Return the wrapped model's own predictions, within the bounds.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Where the model is far off, they may lie outside their intervals.
        """
        check_is_fitted(self)
        if is_partitioned(X):
            return self._lazily("predict", X, np.empty(0))
        return next(self._staged_predict(X))[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return 1 − the interval score over that of the best constant interval.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.
        y : array-like of shape (n_samples,)
            The outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter.

        Returns
        -------
        score : float
            1 at best. It falls with the widths, and with how far outcomes lie outside.
        """
        ends, level = self.predict_interval(X).T, self.confidence_level
        y = as_numbers(as_target(y, ends.shape[1], "score"), "y")
        weight = check_weights(sample_weight, len(y))
        tails = [(1 - level) / 2, (1 + level) / 2]
        constant = np.quantile(y, tails, weights=weight, method="inverted_cdf")
        own, plain = (
            np.average(interval_score(y, low, high, level), weights=weight)
            for low, high in (ends, constant)
        )
        return float(1 - own / plain) if plain else float(own == 0)

    def summary(self) -> str:
        """Say what each end's repair tried and changed, and what the last step did.

        Returns
        -------
        text : str
            The corrections that were kept, with their held-out pinball loss.
        """
        check_is_fitted(self, "_conformal")
        return intervals_text(self._repair, self._upper, self._conformal)

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each end's distance from the score among the columns.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Returns
        -------
        parts : DataFrame
            Under "lower" and "upper", the columns that the regressor's ``explain``
            has. They leave out the conformal step.
        """
        check_is_fitted(self)
        ends = {"lower": self._repair, "upper": self._upper}
        return pd.concat({k: self._explain(end, X) for k, end in ends.items()}, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the score is no R²
        return tags
