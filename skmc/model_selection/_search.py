"""Selection by loss + αn/k, for any family of models."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from skmc._dataset._labels import (
    allowed_sum_error,
    as_scores,
    check_probabilities,
    class_columns,
    class_numbers,
    sorted_labels,
)
from skmc._utils._arrays import as_array, as_numbers, as_vector, refuse_rows
from skmc._utils._messages import Wording
from skmc._utils._models import final_model, is_classifier, layers
from skmc._versions import Versioned
from skmc.losses import LogLoss, Loss
from skmc.losses._objective import Objective
from skmc.losses._proper import DualForm, resolve_dual_form, resolve_loss
from skmc.model_selection._path import size_path
from skmc.model_selection._refit import lowest_regularized_loss, size_of


class _LossScorer(BaseEstimator):
    """A scikit-learn scorer that returns minus the weighted mean of a proper loss."""

    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None
    ) -> float:
        _check_net_was_not_broadcast(estimator, X, y)
        return self.score(estimator, X, y, sample_weight)

    def score(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        y = as_vector(y, len(as_array(y, "y")), "y")
        if is_classifier(estimator):
            # A fold may hold a class that its model never saw; its probability is 0.
            known = np.asarray(estimator.classes_)
            classes = sorted_labels(np.concatenate([known, y]))
            mean = np.zeros((len(classes), len(y)))
            mean[class_numbers(known, classes)] = _probabilities(estimator, X).T
            y = class_columns(class_numbers(y, classes), len(classes))
        else:
            n_rows = len(y)
            y = as_numbers(y, "y")[None]
            mean = as_scores(estimator.predict(X), n_rows, "predict")
            self.loss._check_outcomes(y[0])
            if self.loss._link == "logit":
                mean = check_probabilities(mean, Wording(y_pred="predict"))
            if self.loss._link == "log":
                refuse_rows(
                    mean[0],
                    mean[0] <= 0,
                    "predict",
                    "This loss needs it to be positive.",
                )
        losses = Objective(self.loss, "identity").row_losses(y, mean[-len(y) :])
        return -float(np.average(losses, weights=sample_weight))


def _probabilities(classifier: Any, X: Any) -> np.ndarray:
    """Return ``predict_proba``, and refuse the logits that a skorch net may give."""
    probabilities = classifier.predict_proba(X)
    if _is_skorch_net(final_model(classifier)):
        totals = probabilities.sum(axis=1)
        refuse_rows(
            totals,
            np.abs(totals - 1) > allowed_sum_error(probabilities.shape[1]),
            "predict_proba, summed over classes,",
            "Probabilities must sum to 1. If the module returns logits, give the net "
            "criterion=torch.nn.CrossEntropyLoss.",
        )
    return probabilities


def _is_skorch_net(model: Any) -> bool:
    """Tell whether a model is a skorch net, without importing torch."""
    return hasattr(model, "module") and hasattr(model, "criterion")


def _check_net_was_not_broadcast(estimator: Any, X: Any, y: Any) -> None:
    """Refuse a skorch regressor if only one of its outputs and y is a column.

    torch's losses then compare each prediction with every y of its batch, and the net
    learns a constant. A loss of the user's own may reshape them, and is left alone.
    """
    net = final_model(estimator)
    if not _is_skorch_net(net) or is_classifier(net):
        return
    if any(isinstance(each, TransformedTargetRegressor) for each in layers(estimator)):
        return  # the net saw another y
    in_torch = type(net.criterion_).__module__.startswith("torch.")
    if not in_torch or not net.get_loss.__module__.startswith("skorch."):
        return
    shape = estimator.predict(X).shape
    if len(shape) != np.ndim(y):
        raise ValueError(
            f"The module's outputs have the shape {shape} and y {tuple(np.shape(y))}, "
            "so its loss compares each prediction with every y. Give y the same shape: "
            "y.reshape(-1, 1) for a column, or y.ravel() for a vector."
        )


def _winner_has(method: str) -> Callable[[Any], bool]:
    """Return a check for ``available_if``: does the best estimator have ``method``?

    Before fit, the check looks at the unfitted ``estimator``.
    """
    return lambda search: hasattr(
        getattr(search, "best_estimator_", search.estimator), method
    )


class SizeRegularizedSearch(MetaEstimatorMixin, Versioned, BaseEstimator):
    """A grid search that picks the least cross-validated loss + α·size/k.

    Suppose that adding an auditor to any model of the family gives another, larger by
    at most k. Then an exact minimiser has a violation of at most ``gamma_`` against
    those auditors (Theorem 3.3). A tree's depth adds up in this way; its number of
    leaves does not. A greedy learner only approaches the minimum.

    Parameters
    ----------
    estimator : estimator
        A regressor, or a classifier with ``predict_proba``. It may be a skorch net.
    param_grid : dict or list of dict
        The candidates, as for ``GridSearchCV``.
    size : str or callable
        The name of a parameter in the grid, or a function of a candidate's dict of
        parameters.
    alpha : float
        How much loss an auditor must save to be worth its size, in the loss's units.
    k : float
        How much the size grows when one auditor is added.
    loss : str or Loss, default="squared_error"
        A proper loss: "squared_error", "log_loss", "poisson", "gamma", or an object
        from ``skmc.losses``.
    cv : int, splitter or list of splits, default=None
        As for ``GridSearchCV``.
    n_jobs : int, default=None
        As for ``GridSearchCV``.
    verbose : int, default=0
        As for ``GridSearchCV``.

    Attributes
    ----------
    search_ : GridSearchCV
        The fitted search.
    best_estimator_ : estimator
        The winner, fitted on all rows.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its position in ``path_`` and ``cv_results_``.
    cv_results_ : dict
        The search's results. A score is minus a loss.
    path_ : DataFrame
        One row a candidate: its size ``n_nodes``, ``loss``, ``penalty``,
        ``objective`` and ``params``.
    size_ : float
        The winner's size.
    gamma_ : float or None
        The theorem's bound on the violation; None where it makes no promise.
    classes_ : ndarray
        The winner's classes, if it has any.
    n_features_in_ : int
        The winner's number of columns.
    feature_names_in_ : ndarray of str
        Their names, if it has them.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from skmc import SizeRegularizedSearch
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> search = SizeRegularizedSearch(
    ...     DecisionTreeRegressor(random_state=0),
    ...     {"max_depth": range(1, 10)},
    ...     size="max_depth",
    ...     alpha=4.0,
    ...     k=2,
    ... ).fit(X, y)
    >>> search.size_, search.gamma_
    (3, 2.0)
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        size: Any,
        alpha: float,
        k: float,
        loss: Any = "squared_error",
        cv: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.size = size
        self.alpha = alpha
        self.k = k
        self.loss = loss
        self.cv = cv
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Cross-validate every candidate, and fit the winner on all rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            The estimator's input.
        y : array-like of shape (n_samples,)
            The outcomes. A skorch net gets them as they are, so they may be a column.
        **params : dict
            As for ``GridSearchCV``, such as ``groups`` and ``sample_weight``.

        Returns
        -------
        self : object
            The fitted search.
        """
        sizes = [
            size_of(self.size, candidate)
            for candidate in ParameterGrid(self.param_grid)
        ]
        if y is None:
            raise ValueError(
                "A search requires y to be passed, but the target y is None."
            )
        # A torch module with one output needs y as a column.
        takes_column = _is_skorch_net(final_model(self.estimator))
        if as_array(y, "y").ndim == 2 and not takes_column:
            y = column_or_1d(y, warn=True)
        self.search_ = search = self._search().fit(X, y, **params)
        for name in ("best_estimator_", "best_params_", "best_index_", "cv_results_"):
            setattr(self, name, getattr(search, name))
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if hasattr(search.best_estimator_, name):
                setattr(self, name, getattr(search.best_estimator_, name))
        path = size_path(
            sizes, -search.cv_results_["mean_test_score"], self.alpha, self.k
        )
        self.path_ = path.assign(params=search.cv_results_["params"])
        self.size_ = sizes[search.best_index_]
        self.gamma_ = self._gamma()
        return self

    def _search(self) -> GridSearchCV:
        """Build the unfitted ``GridSearchCV``, which picks by loss + penalty."""
        has_classes = is_classifier(self.estimator)
        if has_classes and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                "A proper loss needs probabilities, and "
                f"{type(self.estimator).__name__} has no predict_proba. "
                "Wrap it in MulticalibratedClassifier."
            )
        return GridSearchCV(
            self.estimator,
            self.param_grid,
            scoring=_LossScorer(
                (resolve_dual_form if has_classes else resolve_loss)(self.loss)
            ),
            refit=lowest_regularized_loss(size=self.size, alpha=self.alpha, k=self.k),
            cv=self.cv,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            error_score="raise",
        )

    def _gamma(self) -> float | None:
        """Return the theorem's bound on the violation; None if it does not apply."""
        loss = resolve_loss(self.loss)
        is_multiclass = len(getattr(self, "classes_", ())) > 2
        if not isinstance(loss, DualForm) or (
            is_multiclass and not isinstance(loss, LogLoss)
        ):
            return None
        return loss.gamma(self.alpha)

    def predict(self, X: Any) -> np.ndarray:
        """Call the winner's ``predict``."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    @available_if(_winner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Call the winner's ``predict_proba``."""
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return minus the winner's mean loss, without the penalty."""
        check_is_fitted(self)
        return self.search_.scoring.score(self.best_estimator_, X, y, sample_weight)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the arguments of ``fit`` as ``GridSearchCV`` does."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(
            search=self._search(),
            method_mapping=MethodMapping().add(caller="fit", callee="fit"),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags = inner.classifier_tags
        tags.regressor_tags = inner.regressor_tags
        if tags.regressor_tags is not None:
            tags.regressor_tags.poor_score = True  # score is minus a loss, and not R²
        tags.target_tags.required = True
        return tags
