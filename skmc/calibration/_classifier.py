"""Repair a model of class probabilities."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from sklearn.base import ClassifierMixin
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmc._dataset._dataset import Dataset
from skmc._dataset._labels import (
    by_class,
    find_classes,
    needs_positive_label,
    sorted_labels,
)
from skmc._estimands._base import Estimand
from skmc._estimands._classes import Multiclass
from skmc._estimands._outputs import LABEL_VALUES, label_probabilities
from skmc._estimands._target import Target, class_target
from skmc._frames._partitions import is_partitioned
from skmc._utils._messages import short_list
from skmc._utils._models import class_scorer, find_threshold
from skmc.calibration._outputs import MultiOutputRepair

_THRESHOLD_INSIDE = (
    "The wrapped model sets a decision threshold, which would not apply to the "
    "repaired probabilities. Put the threshold outside, as in "
    "FixedThresholdClassifier(MulticalibratedClassifier(model))."
)


class MulticalibratedClassifier(ClassifierMixin, MultiOutputRepair):
    """Correct a classifier's probabilities wherever they are wrong for some group.

    A correction is kept only as far as it lowers the loss on held-out rows. The notes
    of :class:`MulticalibratedRegressor` cover the rare cases.

    Parameters
    ----------
    estimator : classifier, default=None
        The model to repair, through ``predict_proba`` or else ``decision_function``,
        which is read as a rank or as logits. Wrap a fitted one in ``FrozenEstimator``,
        and fit on rows that it has not seen. None is the constant model.
    score_column : column or list of columns, default=None
        In place of ``estimator``: the column of X that scores ``classes_[1]``, or
        one column for each class. Columns whose names each hold a label are matched
        by name, and others in sorted order. For several labels, one column for each.
    classes : list, default=None
        The class of each of the score columns. For one column, the last label is the
        one that it scores. ``classes_`` is sorted all the same.
    score_scale : {"outcome", "logit", "rank"}, default="outcome"
        "logit" takes the expit of one column, or the softmax of several; of a wrapped
        model, it reads ``decision_function`` if there is one. "rank" accepts any score
        that rises with the outcome, such as deciles, and first maps it to outcomes.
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
    loss : {"log_loss", "squared_error"} or Loss, default="log_loss"
        What the corrections lower. "squared_error" is the Brier score.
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
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``. For a y of
        several labels, a list with [0, 1] for each.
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
    >>> from sklearn.metrics import log_loss
    >>> from skmc import MulticalibratedClassifier
    >>> from skmc.datasets import make_subgroup_gap
    >>> X, y = make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> model = MulticalibratedClassifier(score_column="score", random_state=0)
    >>> model = model.fit(X[:10_000], y[:10_000])
    >>> X_new, y_new = X[10_000:], y[10_000:]
    >>> log_loss(y_new, model.predict_proba(X_new)) < log_loss(y_new, X_new["score"])
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        score_column: Any = None,
        classes: Any = None,
        score_scale: str = "outcome",
        auditors: Any = "trees",
        features: Any = None,
        repair_groups: Any = None,
        notion: str = "multicalibration",
        loss: Any = "log_loss",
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
        self.classes = classes
        self.score_scale = score_scale
        self.auditors = auditors
        self.features = features
        self.repair_groups = repair_groups
        self.notion = notion
        self.loss = loss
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
        if isinstance(find_threshold(self.estimator), FixedThresholdClassifier):
            raise ValueError(_THRESHOLD_INSIDE)
        if self.classes is not None and self.score_column is None:
            raise ValueError(
                "classes names the class of each score_column, and there is none. A "
                "model's own classes_ names its columns."
            )
        if self.classes is not None and not (
            is_list_like(self.classes) and len(self.classes)
        ):
            raise ValueError(f"classes must be a list of labels; got {self.classes!r}.")

    def _upgrade_from_1(self) -> None:
        self.classes = None

    @property
    def _estimand(self) -> Estimand:
        return Multiclass()

    @property
    def _classes(self) -> Any:
        return self.classes

    def _read_target(self, y: np.ndarray, weight: np.ndarray, data: Dataset) -> Target:
        if self._is_one_of_several:
            return class_target(y.astype(int), LABEL_VALUES, self.loss)
        known = None
        if self.estimator is not None and not self._trains_model:
            class_scorer(self.estimator)
            # A frozen model may know classes that these rows lack.
            known = getattr(self.estimator, "classes_", None)
        elif self.classes is not None and len(self.classes) > 1:
            known = sorted_labels(pd.Series(list(self.classes)).to_numpy())
        classes = find_classes(y, weight) if known is None else np.array(known)
        if self.classes is not None and list(self.classes)[-1] not in classes.tolist():
            raise ValueError(
                f"classes={self.classes!r} names none of "
                f"{short_list(classes.tolist())}."
            )
        is_one_column = len(self._roles(data.columns).score) == 1 and len(classes) == 2
        is_open = self.classes is None and needs_positive_label(classes.tolist())
        if is_one_column and is_open:
            raise ValueError(
                f"y holds {short_list(classes.tolist())}. Say which of them the score "
                "predicts, with classes=[label]."
            )
        return class_target(y, classes, self.loss)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the repaired probabilities.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Each row sums to 1, unless y had several labels: then each column is one
            label's probability. It is a lazy Dask array if X is on Dask.
        """
        if is_partitioned(X):
            check_is_fitted(self)
            return self._lazily("predict_proba", X, np.empty((0, len(self.classes_))))
        return self._probabilities(self._predict(X))

    def _probabilities(self, mean: np.ndarray) -> np.ndarray:
        """Turn the repair's means, a row for each output, into ``predict_proba``'s."""
        return label_probabilities(mean.T) if self._several else by_class(mean)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Returns
        -------
        labels : ndarray of shape (n_samples,) or (n_samples, n_labels)
            Labels from ``classes_``; for several labels, 0 or 1 for each.
        """
        if find_threshold(self.estimator) is not None:
            raise ValueError(_THRESHOLD_INSIDE)
        if self._several:
            return (self.predict_proba(X) > 0.5).astype(self._repair.dtype)
        if is_partitioned(X):
            return self._lazily("predict", X, self.classes_[:0])
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the probabilities before any correction, and after each one.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Yields
        ------
        probabilities : ndarray of shape (n_samples, n_classes)
            The probabilities so far. The last are those of ``predict_proba``.
        """
        yield from map(self._probabilities, self._staged_predict(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Several outputs must be labels of 0 or 1.
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        tags.target_tags.multi_output = False
        return tags
