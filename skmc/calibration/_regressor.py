"""Repair a model of amounts, rates, soft labels or a quantile."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skmc._dataset._dataset import Dataset
from skmc._estimands._regression import LossRegressorMixin
from skmc._estimands._target import Target
from skmc._utils._models import check_not_classifier
from skmc.calibration._outputs import MultiOutputRepair
from skmc.calibration._wrapped import ModelArguments
from skmc.losses._proper import resolve_loss


class MulticalibratedRegressor(LossRegressorMixin, MultiOutputRepair):
    """Correct a regressor wherever it is wrong for some group, at some score.

    A correction is kept only as far as it lowers the loss on held-out rows.

    Parameters
    ----------
    estimator : regressor, default=None
        The model to repair. Wrap a fitted one in ``FrozenEstimator``, and fit on
        rows that it has not seen. None is the constant model.
    score_column : column or list of columns, default=None
        In place of ``estimator``: the column of X that holds the predictions, or one
        for each output.
    score_scale : {"outcome", "logit", "rank"}, default="outcome"
        "rank" accepts any score that rises with the outcome, such as deciles or
        margins, and first maps it to outcomes. "logit" takes the expit of the score,
        for a y between 0 and 1.
    auditors : {"trees", "segments", "linear", "offsets"} or regressor, \
            default="trees"
        The family that finds and fixes miscalibration. "trees" is the most accurate.
        "segments" patches intersections of groups within ranges of the score.
        "linear" fits an offset, and a slope on the score, that are linear in the
        columns. "offsets" gives each group of each column one offset, and so makes a
        rate table. A regressor gets standardised numbers, one-hot categories and the
        score.
    features : list of columns, default=None
        The columns that corrections may read, by name or position. None is all
        that can be read, except the score.
    repair_groups : list of columns, default=None
        Columns whose groups and intersections get a last pass of their own.
    notion : {"multicalibration", "multiaccuracy"}, default="multicalibration"
        Under "multiaccuracy", corrections do not read the score, so they fix each
        group's mean only.
    loss : str or Loss, default="squared_error"
        "squared_error", "log_loss" (for y in [0, 1]), "poisson", "gamma", or a loss
        such as ``Tweedie(1.5)``. Under the last three, corrections multiply, and a
        last factor makes the predicted total equal the observed one, unless it
        raises the held-out loss by over 1%. "quantile" is the pinball loss.
    quantile : float, default=None
        With ``loss="quantile"``: the share of rows, in every group, whose y should be
        at or under the prediction. If every y is a whole number, so are predictions.
    bounds : "auto", (low, high) or None, default="auto"
        The range of predictions. "auto" is [0, 1] or [0, inf) if every y lies there.
        For a quantile, it also stops at a floor or cap where rows pile up.
    handle_unknown : {"neutral", "warn", "error"}, default="neutral"
        What to do with a category that fit never saw. "neutral" averages the
        prediction over the known categories, "warn" also warns, and "error" refuses.
    cv : int, splitter or list of splits, default=4
        The splits for the wrapped model and for the corrections. An integer gives
        shuffled folds, stratified for classes, and by group if ``groups`` is given.
    max_rounds : int, default=5
        The most rounds of ``auditors``. Each round bins the score as it then stands.
    monotonic_score : bool, default=False
        Whether, of two rows that differ only in the score, the higher score must never
        get the lower prediction. It needs one score and a built-in family.
    monotonic_cst : dict or list, default=None
        1 or -1 for columns of numbers or dates in which the prediction must never fall,
        or never rise, while the score is held fixed. Missing values are free.
    ensemble : bool, default=True
        Whether to average a chain of corrections for each split. False keeps one chain,
        fitted on all rows for as many steps, which is smaller and faster.
    n_jobs : int, default=None
        Threads for the corrections; None is every core that the process may use.
        A number also fits the wrapped model's folds in parallel.
    random_state : int, RandomState or None, default=None
        Seeds the trees, the folds of an integer ``cv``, and each ``random_state``
        among the wrapped model's parameters that is None.
    verbose : int, default=0
        Show a progress bar if it is not 0.

    Attributes
    ----------
    estimator_ : estimator or None
        The wrapped model, fitted on all rows; None if there is none.
    bounds_ : tuple of float
        The range of predictions; an open end is infinite. A list for several outputs.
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
    These hold for all the repairing estimators.

    **The wrapped model** gets X untouched, and a frozen one is copied. For text,
    images, precomputed kernels and sparse matrices of over 200 columns, corrections
    read the score alone, unless ``features`` names columns.

    **Other arguments of fit** go to the wrapped model. Those with a value for each row
    are split by fold, and the rest arrive whole. Under a loss that multiplies, an
    offset such as LightGBM's ``init_score`` counts as the logarithm of the exposure.
    Give CatBoost's ``cat_features`` as a tuple, since a list cannot be cloned. XGBoost
    needs every class in every fold.

    **Weights.** Given the same splits, a weight of 2 equals a repeated row, and 0 a
    removed one. If the wrapped model takes no weights, only the corrections are
    weighted, with a warning.

    **Duplicate rows**, as from a join or from oversampling, stay on one side of each
    split, unless ``cv`` is a list of splits.

    **Several outputs or labels** each get the corrections that they would get alone.
    The probabilities of several labels need not sum to 1.

    **Results** are the same on any number of threads, given one ``random_state``.

    Examples
    --------
    >>> from sklearn.metrics import mean_poisson_deviance
    >>> from sklearn.model_selection import train_test_split
    >>> from skmc import MulticalibratedRegressor
    >>> from skmc.datasets import load_rand_hie
    >>> X, y = load_rand_hie(return_X_y=True)
    >>> X["forecast"] = 2.0 + X["female"]
    >>> X_fit, X_new, y_fit, y_new = train_test_split(X, y, random_state=0)
    >>> model = MulticalibratedRegressor(
    ...     score_column="forecast", loss="poisson", random_state=0
    ... ).fit(X_fit, y_fit)
    >>> before = mean_poisson_deviance(y_new, X_new["forecast"])
    >>> mean_poisson_deviance(y_new, model.predict(X_new)) < 0.9 * before
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        score_column: Any = None,
        score_scale: str = "outcome",
        auditors: Any = "trees",
        features: Any = None,
        repair_groups: Any = None,
        notion: str = "multicalibration",
        loss: Any = "squared_error",
        quantile: float | None = None,
        bounds: Any = "auto",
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
        self.score_column = score_column
        self.score_scale = score_scale
        self.auditors = auditors
        self.features = features
        self.repair_groups = repair_groups
        self.notion = notion
        self.loss = loss
        self.quantile = quantile
        self.bounds = bounds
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
        check_not_classifier(self.estimator)
        self._check_loss()

    def _upgrade_from_1(self) -> None:
        self.quantile = None

    def _resolve_exposure(self, exposure: Any, for_model: ModelArguments) -> Any:
        if exposure is not None:
            return exposure
        is_log_link = self.quantile is None and resolve_loss(self.loss)._link == "log"
        return for_model.exposure_from_offset(is_log_link)

    @property
    def _may_misread_amounts(self) -> bool:
        return isinstance(self.bounds, str)

    def _read_target(self, y: np.ndarray, weight: np.ndarray, data: Dataset) -> Target:
        return self._target(y, weight)

    def predict(self, X: Any) -> np.ndarray:
        """Return the repaired predictions.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions; a lazy Dask array if X is on Dask.
        """
        return self._predict_one(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the predictions before any correction, and after each one.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Yields
        ------
        y : ndarray of shape (n_samples,)
            The predictions so far. The last are those of ``predict``.
        """
        for mean in self._staged_predict(X):
            yield mean.T if self._several else mean[0]
